"""Trains the second-pass network for solo piano."""

from dataclasses import replace

import numpy as np

from mirkdd.audio import Recording
from mirkdd.engine.dsp.spectrum import RATE, Spectrum, count_frames
from mirkdd.engine.multipitch.proposals import LEADING_SILENCE_FRAMES
from mirkdd.engine.multipitch.salience import Salience, find_cells
from mirkdd.synthesis import rooms, scenes
from mirkdd.synthesis.performer import Performer, PlayedNote
from training.optimization.dataset import Dataset
from training.simulation.scenes import SCENE_LENGTH, SceneGenerator
from training.sources import scores
from training.sources.performances import Performance
from training.sources.scores import Part
from training.stages import multipitch
from training.workspace import Workspace

_KIND_PROBABILITIES = {"score": 0.48, "accompaniment": 0.35, "improvised": 0.1, "real": 0.07}
_CHORDS = ((0, 4, 7), (0, 3, 7), (0, 4, 7, 10), (0, 3, 8), (0, 4, 9), (0, 5, 9), (0, 3, 6, 9))
_DAMPING_S = 0.04  # from the release of a key, where a pianist's note ends, to the end of a simulated note


def _draw_excerpt(rng: np.random.Generator, generator: SceneGenerator) -> np.ndarray:
    """Return the notes of an excerpt of a piano part, sometimes staccato or transposed by octaves."""
    parts = [part for score in generator.scores for part in score if part.instrument == "piano"]
    (part,) = scores.draw_excerpt(rng, [parts[rng.integers(len(parts))]], SCENE_LENGTH / RATE, rng.uniform(0.75, 1.6))
    onset_s, offset_s, midi = part.notes.T
    if rng.random() < 0.3:
        offset_s = np.minimum(offset_s, onset_s + rng.uniform(0.05, 0.25) * rng.uniform(0.8, 1.2, len(midi)))
    return np.column_stack([onset_s, offset_s, midi + rng.choice([0, -12, 12, 24], p=(0.8, 0.08, 0.06, 0.06))])


def _draw_accompaniment(rng: np.random.Generator) -> np.ndarray:
    """Return alternating bass notes and chords, whose shared partials hide octaves and mimic a repeated bass."""
    beat_s, beats_per_bar, held_fraction, notes = rng.uniform(0.16, 0.5), rng.integers(2, 5), rng.uniform(0.4, 1), []
    for beat, onset_s in enumerate(np.arange(rng.uniform(0, 0.4), SCENE_LENGTH / RATE - 0.6, beat_s)):
        if beat % beats_per_bar == 0:
            bass, chord = rng.integers(31, 55), _CHORDS[rng.integers(len(_CHORDS))]
            pitches = bass + np.array([0, 12][: 1 + (rng.random() < 0.3)])
        else:
            arpeggio = bass + np.add.outer(12 * np.arange(5), chord).ravel()
            tones = arpeggio[rng.integers(2, 7) :][: rng.integers(3, 7)]
            pitches = tones[rng.random(len(tones)) < 0.8]
        notes += [(onset_s, onset_s + held_fraction * beat_s, midi) for midi in pitches]
    return np.array(notes)


def _render_notes(rng: np.random.Generator, performer: Performer, notes: np.ndarray) -> scenes.Take:
    """Render `notes` (onset in s, offset in s, MIDI pitch), with a random level for each line."""
    part = Part("piano", notes)
    lines = (
        scores.arrange_part(rng, part, "piano", performer.lowest_midi, performer.highest_midi).split_lines()
        if len(notes)
        else []
    )
    samples = np.zeros(SCENE_LENGTH, np.float32)
    played: list[PlayedNote] = []
    for take in (scenes.render_take(performer, [line], SCENE_LENGTH) for line in lines):
        samples += take.samples * 10 ** rng.normal(0, 0.12)
        played += take.notes
    return scenes.Take("piano", samples, played)


def _draw_take(rng: np.random.Generator, generator: SceneGenerator) -> scenes.Take:
    """Return a real or simulated take, whose notes end when their keys, or the pedal, are released."""
    kind = rng.choice(list(_KIND_PROBABILITIES), p=list(_KIND_PROBABILITIES.values()))
    if kind == "real" and (solos := [solo for solo in generator.performances if solo.players == ("piano",)]):
        return Performance.draw_take(rng, solos, SCENE_LENGTH)
    pianos = [samples for samples in generator.sample_sets if samples[0].instrument == "piano"]
    weights = np.sqrt([len(samples) for samples in pianos])
    performer = Performer(rng, pianos[rng.choice(len(weights), p=weights / weights.sum())], rng.normal(0, 0.06))
    if kind == "improvised":
        (take,) = scenes.render_random_piece(rng, [performer], SCENE_LENGTH)
    else:
        take = _render_notes(
            rng, performer, _draw_accompaniment(rng) if kind == "accompaniment" else _draw_excerpt(rng, generator)
        )
    notes = [replace(note, offset_s=max(note.offset_s - _DAMPING_S, note.onset_s + 0.04)) for note in take.notes]
    return replace(take, notes=notes)


def _make_rows(generator: SceneGenerator, seed: int) -> dict[str, Dataset]:
    """Return the rows of the cells that the first pass keeps, for a scene that is preceded by silence."""
    rng = np.random.default_rng(seed)
    room = rooms.Room.from_random_decay(rng, rng.uniform(-35, 10), generator.decays)
    scene = scenes.mix_takes(rng, [_draw_take(rng, generator)], SCENE_LENGTH, room, generator.disturbances)
    recording = Recording.from_array(scene.mixture, RATE)
    spectrum = Spectrum(recording, -LEADING_SILENCE_FRAMES, count_frames(recording))
    cells = find_cells(spectrum, 0.0)
    screened = cells.take(cells.frame >= 0).to_activation_grid(spectrum.start, spectrum.stop)
    return {"piano": multipitch.make_cell_rows(Salience(spectrum, 0.0), screened, scene.notes)}


def write_piano_data(workspace: Workspace) -> None:
    """Write the dataset of ``piano.npz``, which depends on the current ``notes.npz``."""
    workspace.write_splits("piano", _make_rows, training_count=1400, validation_count=40)


def train_piano(workspace: Workspace) -> None:
    """Train ``piano.npz``."""
    multipitch.train_activation_network(
        workspace, "piano", [112, 48], multipitch.TAPS, steps=2500, sequence_count=6, sequence_length=900
    )
