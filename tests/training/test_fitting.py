"""Tests of the training loop: backend agreement, resuming, warm starts, distillation and batching."""

from functools import partial

import numpy as np
import pytest
from scipy.special import expit

torch = pytest.importorskip("torch")

from mirkdd.nn import (  # noqa: E402
    NETWORK_DIRECTORY,
    Features,
    SparseConvNet,
    Transformer,
    load_network,
)
from training.optimization import fitting, initialization, torch_backend  # noqa: E402
from training.optimization.dataset import Dataset, sample_batch  # noqa: E402
from training.workspace import Workspace  # noqa: E402

LAYOUT = (("a", 2), ("b", 1))


@pytest.mark.parametrize("name", sorted(path.stem for path in NETWORK_DIRECTORY.glob("*.npz")))
def test_torch_backend_matches_numpy_backend(name):
    network, rng = load_network(name), np.random.default_rng(0)
    values = rng.standard_normal((2, 60, network.input_width), np.float32)

    def compute_logits(network):
        inputs = network.backend.from_numpy(values)
        if isinstance(network, Transformer):
            relations = np.arange(2 * 60 * 60).reshape(2, 60, 60) % 200
            return network(inputs, relations, relations % 3 > 0).logits
        return network(inputs[0], 7 * np.arange(60) % 101) if isinstance(network, SparseConvNet) else network(inputs)

    actual = compute_logits(torch_backend.convert_to_torch(network)).detach().numpy()
    np.testing.assert_allclose(actual, compute_logits(network), rtol=1e-3, atol=1e-3)


def _compute_loss(continue_flags, networks, rng):
    """The target is the first feature of the previous row. A false flag, popped at each step, interrupts the run."""
    if continue_flags and not continue_flags.pop():
        raise KeyboardInterrupt
    values = rng.normal(size=(64, 3)).astype(np.float32)
    outputs = networks[0].compute_logits(Features(values, LAYOUT), np.arange(64))
    return (outputs[1:, 0] - torch.from_numpy(values[:-1, 0])).square().mean()


def _fit_network(checkpoint, continue_flags=()):
    network = initialization.initialize_conv_net(np.random.default_rng(0), LAYOUT, [16], ["y"], [(0, -1, 1)])
    options = {"checkpoint_path": checkpoint, "seed": 0, "validate": lambda networks: ""}
    return fitting.fit_networks(
        [network], partial(_compute_loss, list(continue_flags)), fitting.Schedule(300, 0.03), **options
    )[0]


def test_fit_networks_resumes_to_identical_weights(tmp_path):
    uninterrupted = _fit_network(tmp_path / "whole")
    assert _compute_loss([], [torch_backend.convert_to_torch(uninterrupted)], np.random.default_rng(1)) < 0.05
    with pytest.raises(KeyboardInterrupt):
        _fit_network(tmp_path / "stopped", continue_flags=[False] + [True] * 100)
    assert _fit_network(tmp_path / "stopped").digest == uninterrupted.digest


def test_transfer_weights_preserves_outputs_with_new_inputs_and_layers():
    rng = np.random.default_rng(0)
    old = initialization.initialize_conv_net(rng, LAYOUT, [16], ["x", "y"], [(0, -1, 1)])
    wider = (("b", 1), ("new", 2), ("a", 2))
    new = initialization.transfer_weights(
        initialization.initialize_conv_net(rng, wider, [16], ["y"], [(0, -1, 1), (0, -2, 2)]), old
    )
    values, position = rng.normal(size=(50, 5)).astype(np.float32), np.arange(50)
    np.testing.assert_allclose(new(values, position)[:, 0], old(values[:, [3, 4, 0]], position)[:, 1], atol=0.02)


@pytest.mark.parametrize(
    ("widths", "warm", "distilled"), [([8], True, True), ([8], False, False), ([48, 24], True, False)]
)
def test_apply_distillation_relabels_only_for_smaller_network(tmp_path, widths, warm, distilled):
    rng, screen = np.random.default_rng(0), load_network("screen")
    features = Features(rng.normal(size=(40, screen.input_width)), screen.inputs)
    rows = Dataset.from_features(features, position=np.arange(40), truth=np.ones((40, 1)))
    network = initialization.initialize_conv_net(rng, screen.inputs, widths, screen.classes)
    [relabeled] = Workspace(tmp_path, tmp_path, None, warm=warm).apply_distillation("screen", network, [rows])
    expected = expit(screen.compute_logits(rows.features)) if distilled else 1
    np.testing.assert_allclose(relabeled["truth"], expected, atol=1e-3)


def test_sample_batch_separates_sequence_positions(tmp_path):
    Dataset.from_features(Features.from_blocks({"x": np.linspace(-5, 5, 100)}), position=np.arange(100)).save(
        tmp_path / "rows.npz"
    )
    rows = sample_batch(
        np.random.default_rng(0), [Dataset.load(tmp_path / "rows.npz")], sequence_count=5, sequence_length=10
    )
    np.testing.assert_allclose(rows.features.values[:, 0], np.linspace(-5, 5, 100)[rows["position"]], atol=0.03)
    np.testing.assert_array_equal(np.diff(rows.position) == 1, np.diff(rows["position"]) == 1)
