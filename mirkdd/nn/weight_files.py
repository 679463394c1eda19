"""The one file format of all networks.

A weight file is an ``.npz`` archive with a float16 array for each named parameter, in forward order. Its ``metadata``
is a JSON object with the keys ``architecture``, ``inputs``, ``classes``, ``taps`` and ``provenance``.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mirkdd.errors import MirkddError
from mirkdd.nn.convolution import SparseConvNet
from mirkdd.nn.gru import BidirectionalGru
from mirkdd.nn.network import Network
from mirkdd.nn.transformer import Transformer
from mirkdd.resources import DATA_DIRECTORY

NETWORK_DIRECTORY = DATA_DIRECTORY / "networks"
_ARCHITECTURES = {
    architecture.__name__: architecture for architecture in (SparseConvNet, Transformer, BidirectionalGru)
}


def write_network(network: Network, path: Path) -> None:
    """Write a `network` with NumPy parameters to `path`, rounded to float16."""
    metadata = {
        "architecture": type(network).__name__,
        "inputs": dict(network.inputs),
        "classes": network.classes,
        "taps": network.taps,
        "provenance": network.provenance,
    }
    arrays = {name: values.astype(np.float16) for name, values in network.parameters.items()}
    np.savez(path, metadata=json.dumps(metadata), **arrays)


def read_network(path: Path) -> Network:
    """Read a weight file as its architecture's class, with float32 parameters.

    Raises
    ------
    MirkddError
        If an entry is missing, or the inputs and classes do not match the parameter shapes.
    """
    try:
        with np.load(path) as archive:
            metadata = json.loads(archive["metadata"].item())
            parameters = {name: archive[name].astype(np.float32) for name in archive if name != "metadata"}
        network = _ARCHITECTURES[metadata["architecture"]](
            parameters=parameters,
            inputs=tuple(metadata["inputs"].items()),
            classes=tuple(metadata["classes"]),
            taps={layer: tuple(taps) for layer, taps in metadata["taps"].items()},
            provenance=metadata["provenance"],
        )
        output_width = len(parameters["output.bias"])
    except KeyError as error:
        raise MirkddError(f"{path} is not a complete weight file ({error.args[0]}): reinstall mirkdd") from error
    if (sum(metadata["inputs"].values()), len(network.classes)) != (network.input_width, output_width):
        raise MirkddError(f"the inputs and classes of {path} do not match its parameter shapes: reinstall mirkdd")
    return network


@cache
def load_network(name: str) -> Any:
    """Return the built-in network ``data/networks/<name>.npz``, as its architecture's class. It is read once."""
    return read_network(NETWORK_DIRECTORY / f"{name}.npz")
