"""Trains the network that segments a singer's pitch contour into notes."""

from dataclasses import replace
from itertools import compress

import numpy as np

from mirkdd import synthesis
from mirkdd.engine.dsp.spectrum import FRAME_RATE
from mirkdd.engine.multipitch import singing as engine
from mirkdd.engine.multipitch.salience import find_cells
from mirkdd.engine.multipitch.tracks import link_cells
from mirkdd.synthesis import ground_truth, rooms, scenes
from mirkdd.synthesis.performer import Performer
from training.optimization.dataset import Dataset
from training.simulation import singer
from training.simulation.scenes import SCENE_LENGTH, SceneGenerator
from training.simulation.spectrum import compute_spectrum
from training.stages import multipitch
from training.workspace import Workspace

_TAPS = [(0, -frames, frames) for frames in (1, 2, 4, 8, 1, 3, 9, 1)]
_ACCOMPANIMENT_PROBABILITIES = {(): 0.62, ("piano",): 0.24, ("guitar",): 0.08, ("violin", "cello"): 0.06}
_SAMPLED_VOICE_PROBABILITIES = 0.1, 0.35  # of recorded vowels: unaccompanied, and accompanied
_MAX_MISASSIGNED_FRACTION = 0.25  # of the proposed notes


def _generate_scene(rng: np.random.Generator, generator: SceneGenerator) -> synthesis.Scene:
    """Return a solo or accompanied singer, mostly with a close microphone. Instruments without samples are skipped."""
    lineups, probabilities = zip(*_ACCOMPANIMENT_PROBABILITIES.items(), strict=True)
    accompaniment = lineups[rng.choice(len(lineups), p=probabilities)]
    takes, performers = [], []
    for name in ("voice", *accompaniment):
        sample_sets = [samples for samples in generator.sample_sets if samples[0].instrument == name]
        if name == "voice" and (not sample_sets or rng.random() > _SAMPLED_VOICE_PROBABILITIES[bool(accompaniment)]):
            takes.append(singer.render_song(rng, rng.uniform(46, 75), SCENE_LENGTH))
        elif sample_sets:
            performers.append(Performer(rng, sample_sets[rng.integers(len(sample_sets))], 0.0))
    room = rooms.Room.from_random_decay(
        rng, rng.uniform(-28, -3) if rng.random() < 0.65 else rng.uniform(-3, 10), generator.decays
    )
    return scenes.mix_takes(rng, takes + scenes.render_random_piece(rng, performers, SCENE_LENGTH), SCENE_LENGTH, room)


def _make_rows(generator: SceneGenerator, seed: int) -> dict[str, Dataset]:
    """Return a row for each frame of a scene. A track within a semitone of a sung note mostly goes to the singer."""
    rng = np.random.default_rng(seed)
    scene = _generate_scene(rng, generator)
    spectrum, is_solo = compute_spectrum(scene.mixture), len(scene.players) == 1
    cells = find_cells(spectrum, 0.0)
    tracks = link_cells(cells)
    if not tracks or "voice" not in scene.players:
        return {}
    strength, is_sung = (
        tracks.average_by_note(tracks.activation),
        np.array([note.instrument == "voice" for note in scene.notes]),
    )
    overlaps = [
        ground_truth.compute_overlaps(scene, tracks.midi + step, tracks.start, tracks.stop) for step in (0, -1, 1)
    ]
    overlap = overlaps[0] + 0.6 * (overlaps[1] + overlaps[2])
    is_singer = is_solo | (overlap @ is_sung > overlap @ ~is_sung)
    is_misassigned = rng.random(len(tracks)) < rng.uniform(0, _MAX_MISASSIGNED_FRACTION) * np.where(is_singer, 1, 0.5)
    is_singer ^= is_misassigned & (not is_solo)
    is_strong = strength > 0.4
    is_singer &= tracks.mark_dominant_notes(strength * is_singer)
    singer_tracks, other_tracks = (
        tracks.take(np.flatnonzero(is_strong & notes)) for notes in (is_singer, ~is_singer & (not is_solo))
    )
    if not singer_tracks:
        return {}
    frames = np.arange(spectrum.frame_count)
    features = engine.compute_singing_features(
        spectrum, engine.trace_contour(cells, singer_tracks, other_tracks, spectrum.frame_count)
    )
    # The onset target peaks in a note's first frame, and the reported onset is half a frame earlier.
    notes = [replace(note, onset_s=note.onset_s + 0.5 / FRAME_RATE) for note in compress(scene.notes, is_sung)]
    targets = multipitch.compute_frame_targets(notes, frames)
    return {"singing": Dataset.from_features(features, position=frames, truth=targets)}


def write_singing_data(workspace: Workspace) -> None:
    """Write the dataset of ``singing.npz``."""
    workspace.write_splits("singing", _make_rows, training_count=1600, validation_count=50)


def train_singing(workspace: Workspace) -> None:
    """Train ``singing.npz``."""
    multipitch.train_activation_network(
        workspace, "singing", [80, 48], _TAPS, steps=2000, sequence_count=12, sequence_length=200
    )
