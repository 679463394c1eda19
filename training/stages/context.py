"""Trains the context networks, which classify each note while attending to the notes around it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from mirkdd.engine.timbre.context import (
    ENSEMBLE_MODEL_NAMES,
    MIN_ATTENDED_ACTIVATION,
    RELATION_COUNT,
    VOICE_LAYOUT,
    NoteBatch,
    compute_context_logits,
    run_context_network,
)
from mirkdd.nn import Features, Transformer
from training.optimization import fitting, initialization, torch_backend
from training.optimization.dataset import Dataset
from training.simulation.scenes import KIND_WEIGHTS
from training.stages.timbre import CLASSES, MAX_PLAYERS, compute_class_loss, compute_class_weights, format_accuracy
from training.workspace import Workspace

_SIZES = {"embedding_width": 256, "width": 96, "block_count": 2, "head_count": 4, "relation_count": RELATION_COUNT}
_SEQUENCE_COUNT, _SEQUENCE_LENGTH = 16, 96  # sequences per batch, and consecutive notes per sequence
_DROPOUT = 0.1
_MAX_OFFSET_SCALE = 1.0  # of another player's feature offset, when added to a player
_COMMON_LINEUP_NOTES = 1500  # a line-up with more notes is sampled less often
_ISOLATED_KIND = list(KIND_WEIGHTS).index("notes")


def make_note_batch(notes: Dataset, group: np.ndarray) -> NoteBatch:
    """Return `notes` as a batch with the shape of `group`, (sequences, notes)."""
    columns = {name: notes[name].reshape(group.shape) for name in ("start", "length", "midi", "activation")}
    return NoteBatch(**columns, group=group)


def _get_player_ids(notes: Dataset) -> np.ndarray:
    """Return an id for each note's scene and player. A scene's notes without a player share one extra id."""
    player = np.where(notes["share"].max(axis=1) > 0.3, notes["share"].argmax(axis=1), MAX_PLAYERS)
    return notes["scene"].astype(int) * (MAX_PLAYERS + 1) + player


def compute_player_offsets(notes: Dataset) -> np.ndarray:
    """Return each player's mean features after regressing out instrument, pitch, length and room."""
    notes = notes.select_rows(np.flatnonzero(notes["share"].max(axis=1) > 0.6)[-200_000:])
    values, octave = notes.features.values, (notes["midi"][:, None] - 60) / 12
    instrument = np.eye(len(CLASSES))[notes["lineup"][np.arange(len(notes)), notes["share"].argmax(axis=1)]]
    regressors = np.hstack(
        [instrument, instrument * octave, octave**2, np.log(notes["length"][:, None]), values[:, -1:]]
    )
    gram = regressors.T @ regressors + np.eye(regressors.shape[1])
    residuals = values - regressors @ np.linalg.solve(gram, regressors.T @ values)
    _, player, counts = np.unique(_get_player_ids(notes), return_inverse=True, return_counts=True)
    means = np.add.reduceat(residuals[player.argsort()], counts.cumsum() - counts) / counts[:, None]
    return means[counts >= min(12, counts.max())].astype(np.float32)


def add_player_offsets(notes: Dataset, offsets: np.ndarray, rng: np.random.Generator) -> Features:
    """Return the features of `notes` with a random one of `offsets` added per player, as the players are few."""
    players, player = np.unique(_get_player_ids(notes), return_inverse=True)
    scale = _MAX_OFFSET_SCALE * rng.uniform(-1, 1, (len(players), 1))
    shift = scale * rng.choice(offsets, len(players)) + rng.normal(0, 0.12, (len(players), offsets.shape[1]))
    return Features(notes.features.values + shift.astype(np.float32)[player], notes.layout)


@dataclass(frozen=True)
class _TrainingSet:
    notes: Dataset

    @cached_property
    def _player_offsets(self) -> np.ndarray:
        return compute_player_offsets(self.notes)

    @cached_property
    def _class_weights(self) -> np.ndarray:
        return compute_class_weights([self.notes])

    @cached_property
    def _sampling_cdf(self) -> np.ndarray:
        """The cumulative probability of each note. Common line-ups are drawn less, so that the audio decides."""
        _, lineup, counts = np.unique(np.sort(self.notes["lineup"]), axis=0, return_inverse=True, return_counts=True)
        is_solo = self.notes["lineup"][:, 1] < 0
        cumulative_weights = np.where(is_solo, 1, np.minimum(_COMMON_LINEUP_NOTES / counts[lineup], 1) ** 0.5).cumsum()
        return cumulative_weights / cumulative_weights[-1]

    def compute_loss(self, networks: Sequence[Transformer], rng: np.random.Generator) -> torch.Tensor:
        """Return the classification loss, plus a term that makes two heads attend to the same player's notes."""
        start = self._sampling_cdf.searchsorted(rng.random((_SEQUENCE_COUNT, 1))) - _SEQUENCE_LENGTH // 2
        notes = self.notes.select_rows((start + np.arange(_SEQUENCE_LENGTH)).ravel() % len(self.notes))
        shape = (_SEQUENCE_COUNT, _SEQUENCE_LENGTH)
        is_isolated = (notes["kind"] == _ISOLATED_KIND).reshape(shape) & (rng.random((_SEQUENCE_COUNT, 1)) < 0.7)
        group = np.where(is_isolated, -1 - np.arange(_SEQUENCE_LENGTH), notes["scene"].reshape(shape))
        note_batch = make_note_batch(notes, group)
        values = add_player_offsets(notes, self._player_offsets, rng).values
        values = np.where(rng.random(values.shape, np.float32) > _DROPOUT, values, values.mean(axis=0))
        with torch_backend.use_half_precision():
            *logits, attention = run_context_network(
                networks[0], torch.from_numpy(values.reshape(*shape, -1)), note_batch
            )
        # Weight long notes more, and isolated notes too, since a scene holds few of them.
        weight = np.minimum(notes["length"], 100) ** 0.5 * (1 + 2 * (notes["kind"] == _ISOLATED_KIND))
        weight *= np.where((notes["presence"] > 0.4) | (notes["presence"] < 0), 1, 0.3)
        context_loss, single_note_loss = (
            compute_class_loss(head_logits.flatten(0, 1).float(), notes["allowed"], weight, self._class_weights)
            for head_logits in logits
        )
        player = _get_player_ids(notes).reshape(shape)
        is_same_player = (
            (player[:, None] == player[..., None]) & note_batch.attention_mask & ~np.eye(_SEQUENCE_LENGTH, dtype=bool)
        )
        has_target = torch.from_numpy(is_same_player.any(axis=2) & (player % (MAX_PLAYERS + 1) < MAX_PLAYERS))
        same_player_attention = (attention[:, :2] * torch.from_numpy(is_same_player[:, None])).sum(-1) + 1e-3
        log_attention = (same_player_attention.log().mean(1) * has_target).sum()
        return context_loss + 0.3 * single_note_loss - 0.3 * log_attention / (has_target.sum() + 1)


def compute_scene_logits(notes: Dataset, features: Features, networks: Sequence[Transformer] = ()) -> np.ndarray:
    """Return the logits of the `notes` of one scene, shape (notes, classes), by default from the current networks."""
    return compute_context_logits(features, make_note_batch(notes, np.zeros((1, len(notes)))), networks)


def train_context(workspace: Workspace) -> None:
    """Train ``context_*.npz``. Larger networks or longer runs overfit the few players and generalise no better."""
    notes, validation = (
        Dataset.concatenate(workspace.read_dataset("timbre", split, "summary")) for split in ("training", "validation")
    )
    scenes = [validation.select_rows(validation["scene"] == scene) for scene in dict.fromkeys(validation["scene"])]

    def validate(networks: Sequence[Transformer]) -> str:
        logits = [compute_scene_logits(scene_notes, scene_notes.features, networks) for scene_notes in scenes]
        return format_accuracy(validation, np.concatenate(logits))

    training_set = _TrainingSet(notes.select_rows(notes["activation"] > MIN_ATTENDED_ACTIVATION))
    schedule = fitting.Schedule(workspace.scale_count(2500), learning_rate=0.01, weight_decay=0.1)
    for seed, name in enumerate(ENSEMBLE_MODEL_NAMES, start=workspace.seed):
        network = initialization.initialize_transformer(
            np.random.default_rng(seed), notes.layout + VOICE_LAYOUT, CLASSES, **_SIZES
        )
        replace(workspace, seed=seed, warm=False).train_networks(
            [name], [network], training_set.compute_loss, schedule, validate
        )
