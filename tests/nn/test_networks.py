"""The architectures agree with independent implementations, and weight files preserve and validate a network."""

from dataclasses import replace

import numpy as np
import pytest

from mirkdd import engine
from mirkdd.engine import hashes
from mirkdd.engine.timbre.context import ENSEMBLE_MODEL_NAMES
from mirkdd.errors import MirkddError
from mirkdd.nn import NETWORK_DIRECTORY, Features, SparseConvNet, load_network, read_network, write_network


@pytest.mark.parametrize("path", sorted(NETWORK_DIRECTORY.glob("*.npz")), ids=lambda path: path.stem)
def test_weight_file_round_trips(path, tmp_path):
    network = read_network(path)
    write_network(network, tmp_path / "copy.npz")
    copy = read_network(tmp_path / "copy.npz")
    assert network.provenance
    assert (type(copy), copy.digest, copy.provenance) == (type(network), network.digest, network.provenance)


def test_sparse_convolution_equals_dense_convolution_with_zeros():
    rng = np.random.default_rng(0)
    positions, values, kernel = np.array([9, 0, 1, 2, 4, 5]), rng.normal(size=(6, 1)), rng.normal(size=3)
    parameters = {"conv0.weight": kernel[:, None], "conv0.bias": 0, "output.weight": np.eye(1), "output.bias": 0}
    network = SparseConvNet(parameters, (("x", 1),), ("y",), {"conv0": (-1, 0, 1)})
    dense = np.correlate(np.bincount(positions, values[:, 0]), kernel, "same")
    expected = values[:, 0] + np.maximum(dense[positions], 0)
    np.testing.assert_allclose(network(values, positions)[:, 0], expected)


@pytest.mark.parametrize("name", ["notes", "screen", "shares"])
def test_blockwise_forward_pass_equals_direct_pass(name, monkeypatch):
    rng, network = np.random.default_rng(0), load_network(name)
    values = rng.standard_normal((2500, network.input_width), np.float32)
    positions = rng.permutation(6000)[:2500]
    blockwise = network(values, positions)
    monkeypatch.setattr("mirkdd.nn.convolution._BLOCK_ROWS", len(values))
    np.testing.assert_allclose(blockwise, network(values, positions), rtol=1e-3, atol=1e-3)


def test_gru_matches_pytorch_module():
    torch = pytest.importorskip("torch")
    network = load_network("rhythm")
    reference = torch.nn.GRU(96, 64, num_layers=2, bidirectional=True, batch_first=True)
    for name, tensor in reference.named_parameters():
        kind, source, layer, *reverse = name.split("_")
        projection = {"ih": "input_proj", "hh": "state_proj"}[source]
        direction = "backward" if reverse else "forward"
        tensor.data = torch.tensor(network.parameters[f"gru{layer[1:]}.{direction}.{projection}.{kind}"].T)
    values = np.random.default_rng(0).standard_normal((3, 40, network.input_width), np.float32)
    states = reference(torch.from_numpy(network.apply_linear("input", values)).relu())[0].detach().numpy()
    np.testing.assert_allclose(network(values), network.apply_linear("output", states), atol=1e-3)


def test_timbre_networks_share_instrument_classes():
    assert {("presence", *load_network(name).classes) for name in ENSEMBLE_MODEL_NAMES} == {
        load_network("timbre").classes
    }


@pytest.mark.parametrize("change", [{"classes": ("a", "b")}, {"inputs": (("level", 3),)}])
def test_read_raises_on_metadata_shape_mismatch(tmp_path, change):
    write_network(replace(load_network("screen"), **change), tmp_path / "bad.npz")
    with pytest.raises(MirkddError, match="do not match its parameter shapes"):
        read_network(tmp_path / "bad.npz")


def test_read_raises_on_missing_metadata(tmp_path):
    np.savez(tmp_path / "bare.npz", np.zeros((3, 1)))
    with pytest.raises(MirkddError, match="metadata"):
        read_network(tmp_path / "bare.npz")


def test_compute_logits_raises_on_reordered_features():
    network = load_network("screen")
    blocks = {name: np.zeros((2, width)) for name, width in network.inputs}
    assert network.compute_logits(Features.from_blocks(blocks)).shape == (2, 1)
    with pytest.raises(MirkddError, match="was trained on"):
        network.compute_logits(Features.from_blocks(dict(reversed(blocks.items()))))


@pytest.mark.parametrize(
    ("name", "field", "expected_changes"),
    [
        ("timbre", "classes", [True, True]),
        ("context_1", "inputs", [True, True]),
        ("context_3", "parameters", [True, True]),
        ("notes", "parameters", [False, True]),
        ("timbre", "provenance", [False, False]),
    ],
)
def test_hashes_change_only_with_covered_fields(monkeypatch, name, field, expected_changes):
    before = np.array([engine.timbre_hash(), engine.engine_hash()])
    value = getattr(load_network(name), field)
    value = value | {"output.bias": value["output.bias"] + 1} if field == "parameters" else value[1:] + value[:1]
    modified = replace(load_network(name), **{field: value})
    monkeypatch.setattr(hashes, "load_network", lambda other: modified if other == name else load_network(other))
    assert (before != [engine.timbre_hash(), engine.engine_hash()]).tolist() == expected_changes
