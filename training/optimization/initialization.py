"""The initial parameters of each architecture: random, or transferred from a trained network."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mirkdd.nn import BidirectionalGru, Layout, Network, SparseConvNet, Transformer
from mirkdd.nn.gru import DIRECTIONS

_OUTPUT_GAIN = 0.01
_MAX_TAPS_WITHOUT_BOTTLENECK = 3


def count_parameters(network: Network) -> int:
    """Return the number of scalar parameters."""
    return sum(values.size for values in network.parameters.values())


def _count_features(inputs: Layout) -> int:
    return sum(width for _, width in inputs)


def _sample_matrix(rng: np.random.Generator, rows: int, columns: int, gain: float) -> np.ndarray:
    return rng.normal(0, (gain / rows) ** 0.5, (rows, columns)).astype(np.float32)


def _sample_layer(rng: np.random.Generator, name: str, rows: int, columns: int, gain: float) -> dict[str, np.ndarray]:
    return {f"{name}.weight": _sample_matrix(rng, rows, columns, gain), f"{name}.bias": np.zeros(columns, np.float32)}


def initialize_conv_net(
    rng: np.random.Generator,
    inputs: Layout,
    widths: Sequence[int],
    classes: Sequence[str],
    taps: Sequence[Sequence[int]] = (),
    bottleneck_width: int = 8,
) -> SparseConvNet:
    """Return a random `SparseConvNet`.

    Parameters
    ----------
    widths
        The output width of each dense layer.
    taps
        The position offsets of each convolution. The convolutions follow the dense layers.
    bottleneck_width
        The channels that each tap reads, in a convolution with more than three taps.
    """
    parameters: dict[str, np.ndarray] = {}
    for index, shape in enumerate(pairwise([_count_features(inputs), *widths])):
        parameters |= _sample_layer(rng, f"dense{index}", *shape, gain=1.5)
    width, taps_by_layer = widths[-1], {f"conv{index}": tuple(offsets) for index, offsets in enumerate(taps)}
    for layer, offsets in taps_by_layer.items():
        has_bottleneck = len(offsets) > _MAX_TAPS_WITHOUT_BOTTLENECK
        bottleneck = {f"{layer}.bottleneck": _sample_matrix(rng, width, bottleneck_width, 1)} if has_bottleneck else {}
        channel_count = bottleneck_width if has_bottleneck else width
        parameters |= _sample_layer(rng, layer, len(offsets) * channel_count, width, 0.2) | bottleneck
    parameters |= _sample_layer(rng, "output", width, len(classes), _OUTPUT_GAIN)
    return SparseConvNet(parameters, inputs, tuple(classes), taps_by_layer)


def initialize_transformer(
    rng: np.random.Generator,
    inputs: Layout,
    classes: Sequence[str],
    *,
    embedding_width: int,
    width: int,
    block_count: int,
    head_count: int,
    relation_count: int,
) -> Transformer:
    """Return a random `Transformer`. Its feed-forward layers are twice as wide as the model's `width`."""
    shapes = {"embed_in": (_count_features(inputs), embedding_width), "embed_out": (embedding_width, width)}
    for index in range(block_count):
        shapes |= {f"block{index}.qkv_proj": (width, 3 * width), f"block{index}.out_proj": (width, width)}
        shapes |= {f"block{index}.ffn_in": (width, 2 * width), f"block{index}.ffn_out": (2 * width, width)}
    parameters: dict[str, np.ndarray] = {}
    for layer, shape in shapes.items():
        parameters |= _sample_layer(rng, layer, *shape, gain=0.35)
    parameters |= _sample_layer(rng, "output", width, len(classes), _OUTPUT_GAIN)
    parameters["attention_bias"] = _sample_matrix(rng, relation_count, head_count, 1)
    return Transformer(parameters, inputs, tuple(classes))


def initialize_gru(
    rng: np.random.Generator, inputs: Layout, classes: Sequence[str], *, input_width: int, width: int, layer_count: int
) -> BidirectionalGru:
    """Return a random `BidirectionalGru`, whose state has `width` values in each direction."""
    parameters = _sample_layer(rng, "input", _count_features(inputs), input_width, 1)
    for index in range(layer_count):
        for prefix in (f"gru{index}.{direction}" for direction in DIRECTIONS):
            parameters |= _sample_layer(
                rng, f"{prefix}.input_proj", 2 * width if index else input_width, 3 * width, 0.5
            )
            parameters |= _sample_layer(rng, f"{prefix}.state_proj", width, 3 * width, 0.3)
    parameters |= _sample_layer(rng, "output", 2 * width, len(classes), _OUTPUT_GAIN)
    return BidirectionalGru(parameters, inputs, tuple(classes))


def transfer_weights(network: SparseConvNet, trained: SparseConvNet) -> SparseConvNet:
    """Return the random `network` with the parameters of `trained`, matched by feature, layer shape and class.

    New features start at zero and new layers near it, so the outputs start close to those of `trained`. If a layer of
    `trained` has no counterpart, `network` is returned unchanged.
    """
    parameters, source = dict(network.parameters), trained.parameters
    remaining = list(trained.layer_names[1:-1])
    for layer in network.layer_names[1:-1]:
        if remaining and _get_signature(trained, remaining[0]) == _get_signature(network, layer):
            prefix = f"{remaining.pop(0)}."
            parameters |= {f"{layer}.{k.removeprefix(prefix)}": v for k, v in source.items() if k.startswith(prefix)}
        else:
            parameters[f"{layer}.weight"] = parameters[f"{layer}.weight"] * np.float32(0.05)
    width = len(source["dense0.bias"])
    if remaining or len(parameters["dense0.bias"]) != width:
        return network

    block_ends = np.cumsum([block_width for _, block_width in trained.inputs])
    rows_by_block = dict(zip(trained.inputs, np.split(source["dense0.weight"], block_ends[:-1]), strict=True))
    blocks = [rows_by_block.get(block, np.zeros((block[1], width), np.float32)) for block in network.inputs]
    parameters |= {"dense0.weight": np.vstack(blocks), "dense0.bias": source["dense0.bias"]}
    for name in ("output.weight", "output.bias"):
        parameters[name] = parameters[name].copy()
        for class_name in set(network.classes) & set(trained.classes):
            parameters[name][..., network.classes.index(class_name)] = source[name][
                ..., trained.classes.index(class_name)
            ]
    return replace(network, parameters=parameters)


def _get_signature(network: Network, layer: str) -> tuple[tuple[int, ...] | None, tuple[int, ...]]:
    return network.taps.get(layer), network.parameters[f"{layer}.weight"].shape
