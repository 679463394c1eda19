"""Trains the screen and the multi-pitch network: which pitches sound in each frame, and which start."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from mirkdd.engine.dsp.spectrum import FRAME_RATE, Spectrum, compute_running_max
from mirkdd.engine.multipitch.salience import FRAME_STEP, LOWEST_MIDI, PITCH_COUNT, SCREEN_STRIDE, Salience
from mirkdd.nn import Features, SparseConvNet
from mirkdd.synthesis.performer import PlayedNote
from training.optimization import fitting, initialization, torch_backend
from training.optimization.dataset import Dataset, sample_batch
from training.simulation.scenes import SceneGenerator
from training.simulation.spectrum import compute_spectrum
from training.workspace import Workspace

_PITCH_TAPS = [sign * step for step in (1, 2, 3, 4, 5, 7, 8, 9, 12, 19, 24, 28) for sign in (1, -1)]
"""The offsets in semitones of a convolution within a frame: melodic steps, and partials."""
_TIME_TAPS = [(0, -frames * FRAME_STEP, frames * FRAME_STEP) for frames in (1, 2, 4, 8, 16, 1)]
TAPS = [*_TIME_TAPS[:3], _PITCH_TAPS, *_TIME_TAPS[3:5], _PITCH_TAPS, _TIME_TAPS[1], _TIME_TAPS[5]]
_ONSET_WEIGHT = 2.0


def compute_frame_targets(notes: Iterable[PlayedNote], frames: np.ndarray) -> np.ndarray:
    """Return the activation and onset targets of `train_notes` in each of `frames`, from 0 to 1, shape (frames, 2)."""
    activation, onset_strength = truth = np.zeros((2, len(frames)), np.float32)
    for onset, offset in ((note.onset_s * FRAME_RATE, note.offset_s * FRAME_RATE) for note in notes):
        activation += np.clip(np.minimum(frames - onset, offset - frames) + 0.5, 0, 1)
        np.maximum(onset_strength, 1.25 - np.abs(frames - onset) / 2, out=onset_strength)
    return np.minimum(truth.T, 1)


def compute_cell_targets(notes: Sequence[PlayedNote], spectrum: Spectrum) -> np.ndarray:
    """Return the activation and onset targets of each cell of `spectrum`, shape (frames, pitches, 2)."""
    frames, pitches = np.arange(spectrum.start, spectrum.stop), LOWEST_MIDI + np.arange(PITCH_COUNT)
    return np.stack(
        [compute_frame_targets([note for note in notes if note.midi == midi], frames) for midi in pitches.tolist()], 1
    )


def make_cell_rows(salience: Salience, screened: np.ndarray, notes: Sequence[PlayedNote]) -> Dataset:
    """Return a row for each cell that the mask `screened` selects, ordered by frame and pitch."""
    pitch, frame, _, features = salience.compute_cell_features(screened)
    truth = compute_cell_targets(notes, salience.spectrum)[frame, pitch]
    cells = Dataset.from_features(features, position=frame * FRAME_STEP + pitch, truth=truth)
    return cells.select_rows(cells["position"].argsort())


def _make_screen_rows(generator: SceneGenerator, seed: int) -> dict[str, Dataset]:
    """Return the rows of every fourth screened frame of a scene."""
    scene, _ = generator.generate_scene(seed)
    salience = Salience(compute_spectrum(scene.mixture), 0.0)
    truth = compute_cell_targets(scene.notes, salience.spectrum)
    features = salience.compute_screen_features()
    width = features.values.shape[1]
    values = features.values.reshape(-1, PITCH_COUNT, width)[::4].reshape(-1, width)
    activation = compute_running_max(truth[..., 0], 1)[:: 4 * SCREEN_STRIDE].reshape(-1, 1)
    return {
        "screen": Dataset.from_features(
            Features(values, features.layout), position=np.arange(len(values)), truth=activation
        )
    }


def _make_note_rows(generator: SceneGenerator, seed: int) -> dict[str, Dataset]:
    scene, _ = generator.generate_scene(seed)
    salience = Salience(compute_spectrum(scene.mixture), 0.0)
    return {"notes": make_cell_rows(salience, salience.screen_cells(), scene.notes)}


def compute_activation_loss(
    shards: Sequence[Dataset],
    sequence_count: int,
    sequence_length: int,
    networks: Sequence[SparseConvNet],
    rng: np.random.Generator,
) -> torch.Tensor:
    """Return the cross-entropy of a random batch. Onsets, in the optional second column, have a higher weight."""
    rows = sample_batch(rng, shards, sequence_count, sequence_length)
    truth = torch.from_numpy(rows["truth"]).float()
    weight = torch.tensor([1, _ONSET_WEIGHT][: truth.shape[1]])
    with torch_backend.use_half_precision():
        logits = networks[0].compute_logits(rows.features, rows.position).float()
    return cross_entropy(logits, truth, weight)


def _format_metrics(rows: Dataset, networks: Sequence[SparseConvNet]) -> str:
    """Return the cross-entropy and the F-measure of each output, over cells."""
    logits, truth = networks[0].compute_logits(rows.features, rows.position), rows["truth"].astype(np.float32)
    loss = (np.logaddexp(0, logits) - truth * logits).mean(axis=0)
    estimated, reference = logits > 0, truth > 0.5
    f_measure = 2 * (estimated & reference).sum(axis=0) / (estimated.sum(axis=0) + reference.sum(axis=0) + 1)
    return f"validation loss {loss.round(4)}, F {f_measure.round(3)}"


def train_activation_network(
    workspace: Workspace,
    name: str,
    widths: Sequence[int],
    taps: list,
    steps: int,
    sequence_count: int,
    sequence_length: int,
) -> None:
    """Train the network `name` on the dataset of the same name, with dense `widths` and convolution `taps`."""
    shards = workspace.read_dataset(name, "training", name)
    validation = sample_batch(
        np.random.default_rng(0), workspace.read_dataset(name, "validation", name), 16 * sequence_count, sequence_length
    )
    classes = ("activation", "onset")[: validation["truth"].shape[1]]
    network = initialization.initialize_conv_net(
        np.random.default_rng(workspace.seed), validation.layout, widths, classes, taps
    )
    network, shards = workspace.apply_warm_start(name, network), workspace.apply_distillation(name, network, shards)
    schedule = fitting.Schedule(workspace.scale_count(steps), learning_rate=0.005)
    workspace.train_networks(
        [name],
        [network],
        partial(compute_activation_loss, shards, sequence_count, sequence_length),
        schedule,
        partial(_format_metrics, validation),
    )


def write_screen_data(workspace: Workspace) -> None:
    """Write the dataset of ``screen.npz``."""
    workspace.write_splits("screen", _make_screen_rows, training_count=600, validation_count=50)


def train_screen(workspace: Workspace) -> None:
    """Train ``screen.npz``, which selects the cells that the multi-pitch network evaluates."""
    train_activation_network(
        workspace, "screen", [48, 24], [], steps=3000, sequence_count=48, sequence_length=2 * PITCH_COUNT
    )


def write_notes_data(workspace: Workspace) -> None:
    """Write the dataset of ``notes.npz``."""
    workspace.write_splits("notes", _make_note_rows, training_count=3000, validation_count=100)


def train_notes(workspace: Workspace) -> None:
    """Train ``notes.npz``, the multi-pitch network."""
    train_activation_network(workspace, "notes", [160, 80], TAPS, steps=8000, sequence_count=5, sequence_length=1400)
