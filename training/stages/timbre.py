"""Trains the timbre network, which convolves a note's cells over time, on notes as the subtraction loop measures them.

The same pass over the scenes writes the dataset of the later stages: each note's summary features and true player.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from mirkdd import instruments, synthesis
from mirkdd.engine.dsp.spectrum import FRAME_RATE
from mirkdd.engine.multipitch.salience import find_cells
from mirkdd.engine.multipitch.tracks import Tracks, link_cells
from mirkdd.engine.subtraction.loop import run_rounds
from mirkdd.engine.timbre import vector
from mirkdd.engine.timbre.measurements import compute_measurements
from mirkdd.engine.timbre.partials import Partials
from mirkdd.engine.timbre.view import NoteView
from mirkdd.nn import SparseConvNet
from mirkdd.synthesis import ground_truth
from training.optimization import fitting, initialization, torch_backend
from training.optimization.dataset import Dataset, sample_batch
from training.simulation.scenes import KIND_WEIGHTS, KNOWN_INSTRUMENTS, SceneGenerator
from training.simulation.spectrum import compute_spectrum
from training.workspace import Workspace

CLASSES = (*KNOWN_INSTRUMENTS, instruments.UNKNOWN)
MAX_PLAYERS = 9
_LABEL_SMOOTHING = 0.05
_DROPOUT = 0.1
_KIND_OVERRIDES = {"score": 0.55, "improvised": 0.24, "solo": 0.2, "chords": 0.08, "notes": 0.16, "song": 0.02}


def get_class_index(name: str) -> int:
    """Return the index of the instrument `name` in `CLASSES`, or that of ``unknown``."""
    return CLASSES.index(name) if name in CLASSES else len(KNOWN_INSTRUMENTS)


def _compute_targets(scene: synthesis.Scene, kind: str, tracks: Tracks) -> dict[str, np.ndarray]:
    """Return the target columns of the proposed notes, including each player's overlap and a bit mask of classes.

    A real recording is labelled only with its line-up, so a strong note may belong to any player whose range has it.
    """
    classes = np.array([get_class_index(name) for name in scene.players], int)
    overlap = np.zeros((len(tracks), max(len(classes), MAX_PLAYERS)))
    if scene.notes:
        player_mask = np.array([note.player for note in scene.notes])[:, None] == np.arange(overlap.shape[1])
        overlap = np.minimum(
            ground_truth.compute_overlaps(scene, tracks.midi, tracks.start, tracks.stop) @ player_mask, 1
        )
    is_allowed = overlap[:, : len(classes)] > 0.55
    if kind == "recording":
        ranges = np.array(
            [(row.lowest_midi - 2, row.highest_midi + 2) for row in map(instruments.get_instrument, scene.players)]
        )
        is_in_range = (tracks.midi[:, None] >= ranges[:, 0]) & (tracks.midi[:, None] <= ranges[:, 1])
        is_allowed = is_in_range & (tracks.average_by_note(tracks.activation) > 0.62)[:, None]
    else:  # a falsely detected tail or partial must not suggest an instrument outside the line-up
        is_allowed |= (~is_allowed.any(axis=1) & (tracks.average_by_note(tracks.activation) > 0.35))[:, None]
    lineup = np.pad(classes, (0, MAX_PLAYERS), constant_values=-1)[:MAX_PLAYERS]
    onset, midi = np.array([(note.onset_s * FRAME_RATE, note.midi) for note in scene.notes]).reshape(-1, 2).T
    return {
        "starts": ((np.abs(tracks.start[:, None] - 0.5 - onset) < 4.5) & (tracks.midi[:, None] == midi)).any(axis=1),
        "share": overlap[:, :MAX_PLAYERS],
        "allowed": np.bitwise_or.reduce(is_allowed * (1 << classes), axis=1),
        "presence": np.minimum(overlap.sum(axis=1), 1) - (kind == "recording"),  # negative if unknown
        "lineup": np.tile(lineup.astype(np.int8), (len(tracks), 1)),
    }


def _make_rows(generator: SceneGenerator, kind_weights: dict[str, float], seed: int) -> dict[str, Dataset]:
    """Return the proposed notes of a scene, by cell (``timbre``) and by note (``summary``)."""
    scene, kind = generator.generate_scene(seed, kind_weights=kind_weights)
    spectrum = compute_spectrum(scene.mixture)
    if not len(tracks := link_cells(find_cells(spectrum, 0.0))):
        return {}
    targets, by_cell, by_note = _compute_targets(scene, kind, tracks), [], []

    def collect_rows(view: NoteView) -> tuple[np.ndarray, np.ndarray]:
        note = view.notes[view.tracks.note]
        cell_targets = {name: targets[name][note] for name in ("allowed", "presence")}
        position, emphasis = tracks.position[view.cells], view.cell_weights[:, 0]
        by_cell.append(
            Dataset.from_features(
                vector.compute_cell_features(view), position=position, emphasis=emphasis, **cell_targets
            )
        )
        by_note.append(
            Dataset.from_features(vector.compute_note_features(view, compute_measurements(view)), position=view.notes)
        )
        return np.zeros((len(view.notes), 0)), view.tracks.average_by_note(view.tracks.activation)

    extraction = run_rounds(Partials(spectrum, tracks), None, collect_rows)
    cell_rows, note_rows = (
        rows.select_rows(rows["position"].argsort()) for rows in map(Dataset.concatenate, (by_cell, by_note))
    )
    notes = {name: getattr(tracks, name) for name in ("midi", "start", "length")} | targets
    notes |= {
        "activation": tracks.average_by_note(tracks.activation),
        "onset": tracks.onset_strength,
        "level_db": extraction.level_db,
    }
    notes |= {"scene": np.full(len(tracks), seed % 10**6), "kind": np.full(len(tracks), list(KIND_WEIGHTS).index(kind))}
    return {
        "timbre": cell_rows,
        "summary": Dataset.from_features(note_rows.features, position=note_rows["position"], **notes),
    }


def write_timbre_data(workspace: Workspace) -> None:
    """Write the datasets of the stages ``timbre``, ``context``, ``streaming`` and ``lineup``."""
    for split, scene_count in {"validation": 400, "training": 16_000}.items():
        kind_weights = KIND_WEIGHTS | _KIND_OVERRIDES | {"recording": 0.5 if split == "validation" else 0.2}
        generator = workspace.make_generator(split, exact_notes=False)
        workspace.write_dataset("timbre", split, scene_count, partial(_make_rows, generator, kind_weights))


def _unpack_class_mask(allowed: np.ndarray) -> np.ndarray:
    """Expand bit masks to booleans, shape (rows, classes)."""
    return (allowed[:, None] >> np.arange(len(CLASSES)) & 1).astype(bool)


def compute_class_weights(shards: Sequence[Dataset]) -> np.ndarray:
    """Return a loss weight for each class, which partly compensates for its frequency in `shards`."""
    masks = (_unpack_class_mask(shard["allowed"]) for shard in shards)
    counts = sum(mask[mask.sum(axis=1) == 1].sum(axis=0) for mask in masks) + 10
    return np.minimum((np.median(counts) / counts) ** 0.7, 1.5)


def compute_class_loss(
    logits: torch.Tensor, allowed: np.ndarray, weight: np.ndarray, class_weights: np.ndarray
) -> torch.Tensor:
    """Return the weighted cross-entropy of the set of allowed classes, for `logits` of shape (rows, classes).

    `allowed` is a bit mask and `weight` a factor for each row. Rows without an allowed class are ignored.
    """
    is_allowed, log_probabilities = _unpack_class_mask(allowed), torch.log_softmax(logits, 1)
    loss = -torch.logsumexp(log_probabilities - torch.from_numpy(~is_allowed * np.float32(50)), 1)
    weight = weight * (is_allowed @ class_weights) / np.maximum(is_allowed.sum(axis=1), 1)
    loss = loss.lerp(-log_probabilities.mean(1), _LABEL_SMOOTHING)
    return loss @ torch.from_numpy(weight / (weight.sum() + 1e-6)).float()


def _compute_dropout_logits(
    network: SparseConvNet, rows: Dataset, rng: np.random.Generator, position: np.ndarray
) -> torch.Tensor:
    """Return the logits with random features of each note replaced by their mean, so that no class relies on few."""
    note = np.cumsum(np.diff(position, prepend=position[0]) != 1) - 1
    keep_mask = rng.random((note[-1] + 1, rows["features"].shape[1]), np.float32) > _DROPOUT
    values = rows.features.values
    with torch_backend.use_half_precision():
        return network(torch.from_numpy(np.where(keep_mask[note], values, values.mean(axis=0))), position).float()


def _compute_loss(
    shards: Sequence[Dataset], class_weights: np.ndarray, networks: Sequence[SparseConvNet], rng: np.random.Generator
) -> torch.Tensor:
    rows = sample_batch(rng, shards, 96, 48)
    position = rows.position
    logits, is_first_cell = _compute_dropout_logits(networks[0], rows, rng, position), np.diff(position, prepend=0) != 1
    note, emphasis = np.cumsum(is_first_cell) - 1, rows["emphasis"].astype(np.float32) + 1e-3
    length, cell_weight = np.bincount(note), torch.from_numpy(emphasis / np.bincount(note, emphasis)[note]).float()
    weighted_logits = logits[:, 1:] * cell_weight[:, None]
    note_logits = torch.zeros(len(length), len(CLASSES)).index_add(0, torch.from_numpy(note), weighted_logits)
    presence = torch.from_numpy(rows["presence"]).float()
    return (
        binary_cross_entropy_with_logits(logits[:, 0], presence.clamp(0), (presence >= 0).float())
        + 0.5 * compute_class_loss(logits[:, 1:], rows["allowed"], length[note] ** -0.5, class_weights)
        + 0.5 * compute_class_loss(note_logits, rows["allowed"][is_first_cell], length**0.5, class_weights)
    )


def compute_note_logits(network: SparseConvNet, cells: Dataset, notes: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Pool the outputs for `cells` by note. Return the presence, shape (notes,), and logits, (notes, classes)."""
    logits = network.compute_logits(cells.features, cells.position)
    first_cell = np.cumsum(notes["length"]) - notes["length"]
    emphasis = cells["emphasis"].astype(np.float32)[:, None] + 1e-6
    presence = np.add.reduceat(1 / (1 + np.exp(-logits[:, 0])), first_cell) / notes["length"]
    return presence, np.add.reduceat(logits[:, 1:] * emphasis, first_cell) / np.add.reduceat(emphasis, first_cell)


def format_accuracy(notes: Dataset, logits: np.ndarray) -> str:
    """Return the accuracy on single notes and on whole solos, averaged over instruments, as a line for the log."""
    is_allowed, scores = _unpack_class_mask(notes["allowed"]), []
    is_recording = notes["kind"] == list(KIND_WEIGHTS).index("recording")
    for is_real in (False, True):
        is_scored = (is_allowed.sum(axis=1) == 1) & (is_recording == is_real)
        by_note, by_solo = defaultdict(list), defaultdict(list)
        for scene in np.unique(notes["scene"][is_scored]):
            (rows,) = np.nonzero(is_scored & (notes["scene"] == scene))
            for label, predicted in zip(is_allowed[rows].argmax(axis=1), logits[rows].argmax(axis=1), strict=True):
                by_note[label].append(label == predicted)
            if notes["lineup"][rows[0], 1] < 0:
                by_solo[label].append((np.sqrt(notes["length"][rows]) @ logits[rows]).argmax() == label)
        note_accuracy, solo_accuracy = (
            np.mean([np.mean(hits) for hits in hits_by_class.values()] or [0]) for hits_by_class in (by_note, by_solo)
        )
        scores.append(f"{'real' if is_real else 'simulated'} notes {note_accuracy:.3f}, solos {solo_accuracy:.3f}")
    return "validation: " + "; ".join(scores)


def train_timbre(workspace: Workspace) -> None:
    """Train ``timbre.npz``."""
    shards = workspace.read_dataset("timbre", "training", "timbre")
    class_weights = compute_class_weights(workspace.read_dataset("timbre", "training", "summary"))
    cells, notes = (workspace.read_dataset("timbre", "validation", name) for name in ("timbre", "summary"))
    taps = [(0, -frames, frames) for frames in (1, 2, 4, 8)]
    network = initialization.initialize_conv_net(
        np.random.default_rng(workspace.seed), shards[0].layout, [192, 80], ("presence", *CLASSES), taps
    )

    def validate(networks: Sequence[SparseConvNet]) -> str:
        logits = [compute_note_logits(networks[0], *rows)[1] for rows in zip(cells, notes, strict=True)]
        return format_accuracy(Dataset.concatenate(notes), np.concatenate(logits))

    schedule = fitting.Schedule(workspace.scale_count(14_000), weight_decay=0.08)
    replace(workspace, warm=False).train_networks(
        ["timbre"], [network], partial(_compute_loss, shards, class_weights), schedule, validate
    )
