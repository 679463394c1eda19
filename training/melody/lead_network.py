"""Train the lead network, and write it to OUTPUT. The built-in one is ``mirkdd/data/networks/search/lead.npz``.

    python -m training.melody.lead_network CORPUS RECORDINGS SOUNDFONT WORK OUTPUT [--hold-out REGEX]

RECORDINGS is a checkout of matchmaker-benchmark-data, and SOUNDFONT is TimGM6mb.sf2. The directory WORK caches the
examples and the checkpoints.
"""

import argparse
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import torch

from mirkdd.audio import Recording
from mirkdd.engine import FRAME_RATE, RATE, Passages, Spectrum, estimate_cells
from mirkdd.nn import Layout, SparseConvNet, write_network
from mirkdd.retrieval.lead_line import FRAME_STEP, STRIDE, compute_features
from training.melody.excerpts import DURATION_S, KINDS, Sources, draw_excerpt
from training.optimization.fitting import Schedule, fit_networks
from training.optimization.initialization import initialize_conv_net
from training.optimization.torch_backend import use_half_precision

_CROP_COUNT = 10
_CROP_FRAMES = 50
_CROP_SPACING = _CROP_FRAMES + 10
_INITIAL_BIAS = -3
_DROPOUT = 0.08
_ONSET_WEIGHT = 1.5
_TOLERANCE_S = 0.3
_NEAR_WEIGHT = 0.15
"""In a song, whose notes are loosely aligned, a pitch within `_TOLERANCE_S` of its note counts as this much right."""
_PROVENANCE = (
    "python -m training.melody.lead_network, on the Schubert Winterreise Dataset (HU33), Vienna 4x22, ChoraleBricks, "
    "the Choral Singing Dataset, Bach by K. Ishizaka, J. Garner and M. Kim, and MusicNet's scores rendered by TimGM6mb"
)


@dataclass(frozen=True)
class Example:
    """The cells of one excerpt, in order of frame."""

    name: str
    layout: Layout
    values: np.ndarray
    """The features, shape (cells, features)."""
    frame: np.ndarray
    """Shape (cells,), in frames of the network."""
    midi: np.ndarray
    targets: np.ndarray
    """Shape (cells, 2): how far the cell counts as the lead, and as one of its onsets."""


def build_example(sources: Sources, seed: int) -> Example:
    """Draw an excerpt, and compute the features and the targets of its cells."""
    kind = KINDS[seed % len(KINDS)]
    excerpt = draw_excerpt(np.random.default_rng(seed), sources, kind)
    recording = Recording.from_array(excerpt.samples, RATE)
    passages, spectrum = Passages(recording), Spectrum(recording, 0, DURATION_S * FRAME_RATE)
    cells, features = compute_features(spectrum, estimate_cells(passages), passages.tuning)
    onset_s, offset_s, midi = excerpt.line[(excerpt.line[:, 1] > 0) & (excerpt.line[:, 0] < DURATION_S)].T
    time_s, is_same_pitch = cells.frame[:, None] / FRAME_RATE, cells.midi[:, None] == midi
    distance_s = np.maximum(onset_s - time_s, time_s - offset_s).min(axis=1, where=is_same_pitch, initial=np.inf)
    onset_distance_s = np.abs(onset_s - time_s).min(axis=1, where=is_same_pitch, initial=np.inf)
    lead = np.select([distance_s < 0.01, distance_s < _TOLERANCE_S], [1, _NEAR_WEIGHT * (kind == "song")])
    targets = np.column_stack([lead, (1.25 - onset_distance_s / 0.06).clip(0, 1)]).astype(np.float32)
    order = cells.frame.argsort(kind="stable")
    values = features.values[order].astype(np.float16)
    return Example(
        excerpt.name, features.layout, values, cells.frame[order] // STRIDE, cells.midi[order], targets[order]
    )


def initialize_network(layout: Layout) -> SparseConvNet:
    """Return a random network that sees about 0.75 s to each side."""

    def list_taps(lag: int, intervals: Sequence[int] = (0,)) -> list[int]:
        return [0, *(sign * lag * FRAME_STEP + interval for sign in (-1, 1) for interval in intervals)]

    taps = [list_taps(1), [*list_taps(1, (-1, 1)), -12, -1, 1, 12], list_taps(2), list_taps(4)]
    taps += [list_taps(2, (-2, -1, 1, 2)), list_taps(8), list_taps(1)]
    network = initialize_conv_net(np.random.default_rng(0), layout, [96, 48], ["lead", "onset"], taps)
    network.parameters["output.bias"][:] = _INITIAL_BIAS
    return network


def compute_loss(
    examples: Sequence[Example], networks: Sequence[SparseConvNet], rng: np.random.Generator
) -> torch.Tensor:
    """Return the loss on random crops: a softmax over each frame's cells and "no lead", and the onsets' log loss."""
    crops = []
    for index, example_index in enumerate(rng.integers(len(examples), size=_CROP_COUNT)):
        example, start = examples[int(example_index)], rng.integers(DURATION_S * FRAME_RATE // STRIDE - _CROP_FRAMES)
        rows = slice(*example.frame.searchsorted([start, start + _CROP_FRAMES]))
        is_kept = rng.random(example.values.shape[1]) > _DROPOUT
        values = example.values[rows].astype(np.float32) * (is_kept / np.float32(1 - _DROPOUT))
        frame = example.frame[rows].astype(np.int64) - start + index * _CROP_SPACING
        crops.append((values, frame, example.midi[rows], example.targets[rows]))
    values, frame, midi, targets = map(np.concatenate, zip(*crops, strict=True))
    with use_half_precision():
        logits = networks[0](torch.from_numpy(values), frame * FRAME_STEP + midi).float()

    def sum_by_frame(terms: torch.Tensor) -> torch.Tensor:
        return torch.zeros(_CROP_COUNT * _CROP_SPACING).index_add(0, torch.from_numpy(frame), terms)

    odds, (lead, onset) = logits[:, 0].clamp(max=30).exp(), torch.from_numpy(targets).T
    is_rest = sum_by_frame((lead == 1).float()) == 0
    lead_loss = (1 + sum_by_frame(odds)).log() - (is_rest + sum_by_frame(odds * lead) + 1e-9).log()
    onset_loss = torch.nn.functional.binary_cross_entropy_with_logits(logits[:, 1], onset, reduction="sum")
    return (lead_loss.sum() + _ONSET_WEIGHT * onset_loss) / (_CROP_COUNT * _CROP_FRAMES)


def measure_accuracy(examples: Sequence[Example], networks: Sequence[SparseConvNet]) -> str:
    """Return the fraction of the frames with a lead in which its cell has the highest logit."""
    is_right: list[bool] = []
    for example in examples:
        logits = networks[0](example.values.astype(np.float32), example.frame * FRAME_STEP + example.midi)[:, 0]
        is_lead, order = example.targets[:, 0] == 1, np.lexsort((-logits, example.frame))
        best = order[np.diff(example.frame[order], prepend=-1) > 0]
        is_right.extend(is_lead[best[np.isin(example.frame[best], example.frame[is_lead])]])
    return f"held-out accuracy {np.mean(is_right):.3f}" if is_right else "nothing is held out"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("corpus", "recordings", "soundfont", "work", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--hold-out", default="^$", help="exclude the source files whose names match")
    parser.add_argument("--examples", type=int, default=720)
    parser.add_argument("--steps", type=int, default=3400)
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    sources = Sources(args.corpus, args.recordings, args.soundfont)
    args.work.mkdir(parents=True, exist_ok=True)
    if not (examples_path := args.work / f"examples-{args.examples}.joblib").exists():
        tasks = (joblib.delayed(build_example)(sources, seed) for seed in range(args.examples))
        joblib.dump(joblib.Parallel(-1, backend="multiprocessing")(tasks), examples_path)
    examples: list[Example] = joblib.load(examples_path)
    held_out = [example for example in examples if re.search(args.hold_out, example.name)]
    [network] = fit_networks(
        [initialize_network(examples[0].layout)],
        partial(compute_loss, [example for example in examples if not re.search(args.hold_out, example.name)]),
        Schedule(args.steps, weight_decay=0.08),
        checkpoint_path=args.work / f"{args.output.stem}.pt",
        seed=0,
        validate=partial(measure_accuracy, held_out[:16]),
    )
    write_network(replace(network, provenance=_PROVENANCE), args.output)


if __name__ == "__main__":
    main()
