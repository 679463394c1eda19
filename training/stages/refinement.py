"""Trains the refinement network, on the squared error of the stems' complex spectra."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from mirkdd.audio import Recording
from mirkdd.engine import Matches
from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.engine.dsp.stft import Stft, choose_hop, columns_to_samples
from mirkdd.engine.stems.initial_estimate import InitialEstimate
from mirkdd.engine.stems.refinement import LoudBins
from mirkdd.engine.stems.template_fit import TemplateFit
from mirkdd.nn import Features, SparseConvNet
from mirkdd.store.knowledge import load_knowledge
from training.optimization import fitting, initialization
from training.optimization.dataset import Dataset, sample_batch
from training.simulation.scenes import SceneGenerator
from training.stages.shares import RenderingExample
from training.workspace import Workspace

_BINS_PER_SCENE = 2000
_ERROR_FLOOR = 0.02  # relative to a stem's energy; limits the weight of stems that are already clean


def _compute_stft(samples: np.ndarray) -> Stft:
    recording, hop = Recording.from_array(samples, RATE), choose_hop(RATE)
    columns = range(len(samples) // hop)
    return Stft(recording.read(*columns_to_samples(columns, hop)), recording, columns)


def _split_complex(values: np.ndarray) -> np.ndarray:
    return np.stack([values.real, values.imag], axis=-1)


def _make_rows(matches: Matches, generator: SceneGenerator, seed: int) -> dict[str, Dataset]:
    """Return a row for each stem in a random subset of the loud bins, ordered by bin. Louder bins are likelier."""
    if not (example := RenderingExample.from_seed(generator, matches, seed)):
        return {}
    stft, sources, stem_count = _compute_stft(example.recording.read_mono()), example.sources, len(example.stems)
    if not (
        fit := TemplateFit.from_spectrum(
            example.spectrum, stft.analysis_frames, sources.tracks, example.stem_of_note, sources.templates
        )
    ):
        return {}
    loud = LoudBins(
        InitialEstimate.from_template_fit(
            stft, fit, fit.estimate_power(), stem_count, sources.settings.sinusoid_iterations
        )
    )
    stems = np.array([_compute_stft(stem).values[0, loud.column, loud.bin] for stem in example.stems]) * loud.scale
    initial_estimate = loud.sinusoids + loud.masks * (loud.mixture - loud.sinusoids.sum(axis=0))
    # Divided by a stem's current error, a change in its squared error is proportional to the change in its SDR.
    error, energy = (np.square(np.abs(part)).sum(axis=1, keepdims=True) for part in (initial_estimate - stems, stems))
    weight = 1 / (error + _ERROR_FLOOR * energy + 1e-3 * energy.sum()) / stem_count

    magnitude = np.sqrt(np.square(np.abs([loud.mixture, *loud.sinusoids, *stems])).sum(axis=0)) + 1e-9
    probability = np.minimum(magnitude**1.3 * (_BINS_PER_SCENE / (magnitude**1.3).sum()), 1)
    (drawn,) = np.nonzero(np.random.default_rng(seed).random(len(magnitude)) < probability)
    columns = {
        "first": np.arange(stem_count)[:, None] == 0,
        "mixture": loud.mixture / magnitude,
        "sinusoid": loud.sinusoids / magnitude,
        "stem": stems / magnitude,
        "log_claim": np.log(loud.stem_weights / loud.residual_weight + 1e-9),
        "weight": weight * magnitude**2 / probability * len(drawn) * stem_count,
    }
    rows = (drawn[:, None] + np.arange(stem_count) * len(magnitude)).ravel()
    columns = {name: np.broadcast_to(values, stems.shape).ravel()[rows] for name, values in columns.items()}
    columns |= {name: _split_complex(columns[name]) for name in ("mixture", "sinusoid", "stem")}
    features = loud.compute_features()
    return {"refinement": Dataset.from_features(Features(features.values[rows], features.layout), **columns)}


def _compute_error(rows: Dataset, logits: torch.Tensor) -> torch.Tensor:
    """Return the weighted error of the stems that `logits` refine. That of the initial stems is slightly under 1."""
    mixture, sinusoid, stem, log_claim, weight = (
        torch.from_numpy(rows[name]).float() for name in ("mixture", "sinusoid", "stem", "log_claim", "weight")
    )
    bin_index = torch.from_numpy(rows["first"].cumsum())

    def sum_over_stems(values: torch.Tensor) -> torch.Tensor:
        return (
            torch.zeros(len(bin_index) + 1, *values.shape[1:])
            .index_add(0, bin_index, values)
            .index_select(0, bin_index)
        )

    claim = (log_claim + logits[:, 0].clamp(max=20)).exp()
    sinusoid = sinusoid * 2 * logits[:, 1:].sigmoid()
    estimate = sinusoid + (claim / (sum_over_stems(claim) + 1))[:, None] * (mixture - sum_over_stems(sinusoid))
    return (weight * (estimate - stem).square().sum(dim=1)).mean()


def _sample_complete_bins(rng: np.random.Generator, shards: Sequence[Dataset], sequence_count: int) -> Dataset:
    """Return random sequences of rows, each trimmed to the bins for which it has every stem."""
    parts = (sample_batch(rng, shards, 1, 128) for _ in range(sequence_count))
    return Dataset.concatenate([part.select_rows(slice(*np.flatnonzero(part["first"])[[0, -1]])) for part in parts])


def _compute_loss(
    shards: Sequence[Dataset], networks: Sequence[SparseConvNet], rng: np.random.Generator
) -> torch.Tensor:
    rows = _sample_complete_bins(rng, shards, 64)
    return _compute_error(rows, networks[0].compute_logits(rows.features))


def _format_metrics(rows: Dataset, networks: Sequence[SparseConvNet]) -> str:
    logits = torch.from_numpy(networks[0].compute_logits(rows.features))
    return f"the validation error is {_compute_error(rows, logits):.3f}, from {_compute_error(rows, 0 * logits):.3f}"


def write_refinement_data(workspace: Workspace) -> None:
    """Write the dataset of ``refinement.npz``, which depends on the current ``shares.npz``."""
    workspace.write_splits(
        "refinement", partial(_make_rows, load_knowledge().matches), training_count=900, validation_count=40
    )


def train_refinement(workspace: Workspace) -> None:
    """Train ``refinement.npz``."""
    shards = workspace.read_dataset("refinement", "training", "refinement")
    validation = Dataset.concatenate(workspace.read_dataset("refinement", "validation", "refinement"))
    network = initialization.initialize_conv_net(
        np.random.default_rng(workspace.seed), validation.layout, [48, 24], ("odds", "trust")
    )
    network, schedule = workspace.apply_warm_start("refinement", network), fitting.Schedule(workspace.scale_count(3000))
    workspace.train_networks(
        ["refinement"], [network], partial(_compute_loss, shards), schedule, partial(_format_metrics, validation)
    )
