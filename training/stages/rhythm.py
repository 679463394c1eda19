"""Trains the rhythm network and the key profiles on MusicNet's performed scores."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from mirkdd.nn import NETWORK_DIRECTORY, BidirectionalGru, SparseConvNet, write_network
from mirkdd.rhythm.features import compute_chord_features
from mirkdd.rhythm.network import CLASSES, HEAD_SIZES
from training import manifest
from training.optimization import fitting
from training.optimization.initialization import initialize_gru
from training.optimization.torch_backend import convert_to_torch
from training.rhythm.examples import IGNORED_TARGET, make_example
from training.rhythm.keys import fit_profiles
from training.rhythm.passages import Passage, is_held_out, read_performances, split_passages
from training.workspace import Workspace

_BATCH_SIZE, _SEQUENCE_LENGTH = 48, 96  # the length is in chords
_AUGMENTATION_COUNT = 6  # random versions of each passage
_LOSS_WEIGHTS = (1.0, 0.4, 0.7, 0.4)  # of the output heads


def _build_dataset(source: Sequence[Passage], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the features, shape (chords, features), and targets, shape (chords, heads), of augmented passages."""
    examples = [augmented for index in rng.permutation(len(source)) if (augmented := make_example(source[index], rng))]
    features = np.concatenate([compute_chord_features(augmented.chords).astype(np.float16) for augmented in examples])
    return features, np.concatenate([augmented.targets for augmented in examples])


def _compute_loss(
    features: np.ndarray, targets: np.ndarray, networks: Sequence[BidirectionalGru], rng: np.random.Generator
) -> torch.Tensor:
    """Return the weighted cross-entropy of the output heads, on one random batch of chord sequences."""
    rows = (rng.integers(len(features), size=(_BATCH_SIZE, 1)) + np.arange(_SEQUENCE_LENGTH)) % len(features)
    logits = networks[0](torch.from_numpy(features[rows]).float())
    heads = zip(logits.flatten(0, 1).split(HEAD_SIZES, dim=1), torch.from_numpy(targets[rows.ravel()]).T, strict=True)
    losses = torch.stack([cross_entropy(*head, ignore_index=IGNORED_TARGET).nan_to_num() for head in heads])
    return losses @ torch.tensor(_LOSS_WEIGHTS)


def train_rhythm(workspace: Workspace) -> None:
    """Train ``rhythm.npz``. The works that `is_held_out` selects are the validation split."""
    rng = np.random.default_rng(workspace.seed)
    splits: dict[bool, list[Passage]] = {False: [], True: []}
    for piece in read_performances(workspace.audio_directory / manifest.SCORES_PATH):
        splits[is_held_out(piece["title"][0])] += split_passages(piece)
    features, targets = _build_dataset(splits[False] * workspace.scale_count(_AUGMENTATION_COUNT), rng)
    validation = _build_dataset(splits[True] or splits[False], rng)

    def validate(networks: Sequence[BidirectionalGru]) -> str:
        loss = _compute_loss(*validation, [convert_to_torch(networks[0])], np.random.default_rng(0))
        return f"validation loss {loss:.3f}"

    network = initialize_gru(rng, (("chord", features.shape[1]),), CLASSES, input_width=96, width=64, layer_count=2)
    schedule = fitting.Schedule(workspace.scale_count(1800), learning_rate=0.02, weight_decay=0.02)
    replace(workspace, warm=False).train_networks(
        ["rhythm"], [network], partial(_compute_loss, features, targets), schedule, validate
    )


def fit_key_model(workspace: Workspace) -> None:
    """Fit ``key.npz``, a linear model that scores the major and the minor key on each tonic."""
    pieces = read_performances(workspace.audio_directory / manifest.SCORES_PATH)
    weight = fit_profiles(piece for piece in pieces if not is_held_out(piece["title"][0]))
    network = SparseConvNet(
        {"output.weight": weight, "output.bias": np.zeros(2)},
        inputs=(("pitch_class_profiles", len(weight)),),
        classes=("major", "minor"),
        provenance="Fitted by logistic regression to the keys in the titles of MusicNet's performed scores.",
    )
    write_network(network, NETWORK_DIRECTORY / "key.npz")
