"""Trains the share network, which estimates the amplitude of each partial of a note in its player's stem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from mirkdd.audio import Recording
from mirkdd.engine import Matches
from mirkdd.engine.dsp.passages import Passages
from mirkdd.engine.dsp.spectrum import RATE, Spectrum
from mirkdd.engine.multipitch.proposals import propose_notes, track_known_notes
from mirkdd.engine.multipitch.tracks import Tracks
from mirkdd.engine.stems.template_fit import SourceModel, TemplateFit
from mirkdd.engine.timbre.partials import GENERIC_TEMPLATE_DB, MODELED_PARTIAL_COUNT, Partials, db_to_power, power_to_db
from mirkdd.engine.timbre.templates import STAGE_TIMES_S
from mirkdd.nn import SparseConvNet, sigmoid
from mirkdd.store.knowledge import load_knowledge
from mirkdd.synthesis import Scene, ground_truth
from training.optimization import fitting, initialization
from training.optimization.dataset import Dataset, sample_batch
from training.simulation.scenes import SceneGenerator
from training.simulation.spectrum import compute_spectrum
from training.workspace import Workspace

_KIND_WEIGHTS = {"score": 0.55, "improvised": 0.27, "real": 0.15, "solo": 0.03}
_ANECHOIC_PROBABILITY = 0.25  # that a scene has no reverberation
_PROVIDED_NOTES_PROBABILITY = 0.5  # that a scene's notes are provided, not detected
_MATCHED_TEMPLATE_PROBABILITY = 0.3  # that a player's templates come from their stem
_MISASSIGNED_FRACTION = 0.04  # of the detected notes, which go to a random player
_OMITTED_STEM_PROBABILITY = 0.12  # that one stem and its notes are omitted
_MAX_ROWS_PER_SCENE = 2400  # so that keyboards do not dominate the dataset
_TAPS = [(0, -columns, columns) for columns in (1, 2, 4, 8)]


def _track_provided_notes(rng: np.random.Generator, scene: Scene, passages: Passages) -> tuple[Tracks, np.ndarray]:
    """Return the tracks of the played notes, with timing errors, and the player index of each."""
    midi, onset_s, offset_s, player = np.array([(n.midi, n.onset_s, n.offset_s, n.player) for n in scene.notes]).T
    std_s = rng.uniform(0.005, 0.03)
    onset_s, offset_s = onset_s + rng.normal(0, std_s, len(midi)), offset_s + rng.normal(0, 2 * std_s, len(midi))
    return track_known_notes(passages, midi.astype(int), onset_s, offset_s, 0.0), player.astype(int)


def _detect_notes(rng: np.random.Generator, scene: Scene, passages: Passages) -> tuple[Tracks, np.ndarray]:
    """Return the proposed tracks and their player indices: those of the nearest played notes, with some errors."""
    tracks = propose_notes(passages)
    if not len(tracks):
        return _track_provided_notes(rng, scene, passages)
    overlap = ground_truth.compute_overlaps(scene, tracks.midi, tracks.start, tracks.stop)
    tail_overlap = ground_truth.compute_overlaps(scene, tracks.midi, tracks.start - 30, tracks.stop)
    player = np.array([note.player for note in scene.notes])[(overlap + 0.1 * tail_overlap).argmax(axis=1)]
    is_misassigned = ~tail_overlap.any(axis=1) | (rng.random(len(tracks)) < _MISASSIGNED_FRACTION)
    player = np.where(is_misassigned, rng.integers(len(scene.players), size=len(tracks)), player)
    (selected,) = np.nonzero(tracks.average_by_note(tracks.activation) > np.where(overlap.sum(axis=1) > 0.6, 0.2, 0.65))
    return tracks.take(selected), player[selected]


def _make_matched_templates(rng: np.random.Generator, spectrum: Spectrum, tracks: Tracks) -> np.ndarray:
    """Return, for each track of one stem, the perturbed template of the other track that is nearest in pitch."""
    power = tracks.sum_by_note(Partials(spectrum, tracks, np.zeros(len(tracks))).power)
    level_db = np.maximum(power_to_db(power / power.sum(axis=1, keepdims=True)), -60)
    distance = np.abs(tracks.midi - tracks.midi[:, None]) + 99 * np.eye(len(tracks))
    level_db = level_db[distance.argmin(axis=1)] + rng.normal(0, rng.uniform(1, 4), level_db.shape)
    return np.tile(level_db, len(STAGE_TIMES_S))


@dataclass(frozen=True)
class RenderingExample:
    """The inputs of the stem renderer for one scene, and the reference `stems`, shape (stems, samples)."""

    recording: Recording
    sources: SourceModel
    stem_of_note: np.ndarray
    stems: np.ndarray

    @property
    def spectrum(self) -> Spectrum:
        return Spectrum(self.recording, 0, self.sources.passages.frame_count)

    @classmethod
    def from_seed(cls, generator: SceneGenerator, matches: Matches, seed: int) -> RenderingExample | None:
        """Draw provided or detected notes and their templates. Return None if the scene has no notes."""
        rng = np.random.default_rng([seed, 1])
        if rng.random() < _ANECHOIC_PROBABILITY:
            decay_db = np.full_like(generator.decays[:1], -100)
            decay_db[..., :2] = 0
            generator = replace(generator, decays=decay_db)
        scene, _ = generator.generate_scene(seed, kind_weights=_KIND_WEIGHTS)
        if not scene.notes:
            return None
        passages = Passages(recording := Recording.from_array(scene.mixture, RATE))
        make_tracks = _track_provided_notes if rng.random() < _PROVIDED_NOTES_PROBABILITY else _detect_notes
        tracks, player = make_tracks(rng, scene, passages)
        if not len(tracks):
            return None

        names = np.array(scene.players)
        distance = np.abs(matches.midi - tracks.midi[:, None]) + rng.uniform(0, 3, len(matches.midi))
        templates = matches.shape[(distance + 20 * (matches.instrument != names[player, None])).argmin(axis=1)]
        if rng.random() < 0.05:
            templates[:] = np.tile(GENERIC_TEMPLATE_DB, len(STAGE_TIMES_S))
        for i in np.unique(player):
            (player_notes,) = np.nonzero(player == i)
            if len(player_notes) > 1 and rng.random() < _MATCHED_TEMPLATE_PROBABILITY:
                templates[player_notes] = _make_matched_templates(
                    rng, compute_spectrum(scene.stems[i]), tracks.take(player_notes)
                )

        _, stem = np.unique(names if rng.random() < 0.7 else np.arange(len(names)), return_inverse=True)
        stems = np.array([scene.stems[stem == i].sum(axis=0) for i in range(stem.max() + 1)])
        # If the last stem is omitted, its audio belongs in the residual.
        stems = stems[: len(stems) - (rng.random() < _OMITTED_STEM_PROBABILITY)]
        (selected,) = np.nonzero(stem[player] < len(stems))
        sources = SourceModel(passages, tracks.take(selected), templates[selected])
        return cls(recording, sources, stem[player[selected]], stems) if len(selected) else None


def _make_rows(matches: Matches, generator: SceneGenerator, seed: int) -> dict[str, Dataset]:
    """Return a row for each cell: each partial's amplitude in its stem relative to the ceiling, and its loss weight."""
    if not (example := RenderingExample.from_seed(generator, matches, seed)):
        return {}
    spectrum, sources, stems = example.spectrum, example.sources, example.stems
    frames = np.arange(0, spectrum.frame_count, 2)
    if not (
        fit := TemplateFit.from_spectrum(spectrum, frames, sources.tracks, example.stem_of_note, sources.templates)
    ):
        return {}
    tracks, index = fit.partials.tracks, fit.partials.index[:, :MODELED_PARTIAL_COUNT]
    stem = fit.stem[tracks.note]
    level_by_stem_db = np.stack([compute_spectrum(samples).level_db.take(index) for samples in stems])
    level_db = level_by_stem_db[stem, np.arange(len(stem))]
    amplitude = np.sqrt(np.minimum(db_to_power(level_db) / fit.max_power, 1))
    # Weight an error by the partial's power relative to its stem's, so that all stems count equally.
    loudness = np.array(
        [samples @ samples / max((np.abs(samples) > 0.1 * samples.std()).sum(), 1) for samples in stems]
    )
    relative_power = np.minimum(fit.max_power / 3 / loudness[stem, None], 6)
    weight = relative_power**0.7 * (len(frames) / len(stem) * len(stems)) ** 0.5
    rows = Dataset.from_features(fit.compute_features(), position=tracks.position, amplitude=amplitude, weight=weight)
    return {"shares": rows.select_rows(slice(_MAX_ROWS_PER_SCENE))}


def _compute_loss(
    shards: Sequence[Dataset], networks: Sequence[SparseConvNet], rng: np.random.Generator
) -> torch.Tensor:
    rows = sample_batch(rng, shards, sequence_count=48, sequence_length=48)
    amplitude, weight = (torch.from_numpy(rows[name]).float() for name in ("amplitude", "weight"))
    # The squared error would neglect faint partials, whose ratios still determine the masks.
    return cross_entropy(networks[0].compute_logits(rows.features, rows.position), amplitude, weight)


def _format_metrics(rows: Dataset, networks: Sequence[SparseConvNet]) -> str:
    amplitude, weight = (rows[name].astype(np.float32) for name in ("amplitude", "weight"))
    error = sigmoid(networks[0].compute_logits(rows.features, rows.position)) - amplitude
    snr_db = power_to_db((weight * amplitude**2).sum() / (weight * error**2).sum())
    return f"the validation amplitudes have an SNR of {snr_db:.2f} dB"


def write_shares_data(workspace: Workspace) -> None:
    """Write the dataset of ``shares.npz``."""
    workspace.write_splits(
        "shares", partial(_make_rows, load_knowledge().matches), training_count=7000, validation_count=40
    )


def train_shares(workspace: Workspace) -> None:
    """Train ``shares.npz``."""
    shards = workspace.read_dataset("shares", "training", "shares")
    validation = sample_batch(
        np.random.default_rng(0), workspace.read_dataset("shares", "validation", "shares"), 300, 96
    )
    classes = [f"partial_{number + 1}" for number in range(MODELED_PARTIAL_COUNT)]
    network = initialization.initialize_conv_net(
        np.random.default_rng(workspace.seed), validation.layout, [192, 96], classes, _TAPS
    )
    schedule = fitting.Schedule(workspace.scale_count(14_000), learning_rate=0.004)
    network = workspace.apply_warm_start("shares", network)
    workspace.train_networks(
        ["shares"], [network], partial(_compute_loss, shards), schedule, partial(_format_metrics, validation)
    )
