"""What all architectures share: named parameters, named inputs and outputs, and a digest."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from mirkdd.errors import MirkddError
from mirkdd.nn.backend import Backend, Tensor
from mirkdd.nn.features import Layout


@dataclass(frozen=True)
class Network:
    """The parameters of a network. Each subclass is an architecture, whose ``__call__`` is the forward pass."""

    parameters: Mapping[str, Tensor]
    """In forward order. A layer has ``<layer>.weight``, shape (inputs, outputs), and ``<layer>.bias``."""
    inputs: Layout
    """The features that the network was trained on."""
    classes: tuple[str, ...]
    """The name of each output of the last layer, which is called ``output``."""
    taps: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For each convolutional layer, the position offsets of its kernel."""
    provenance: str = ""
    """How the network was trained, and on what."""
    backend: type[Backend] = Backend

    @cached_property
    def layer_names(self) -> tuple[str, ...]:
        """The names of the layers, in forward order."""
        return tuple(name.removesuffix(".weight") for name in self.parameters if name.endswith(".weight"))

    @cached_property
    def input_width(self) -> int:
        """The number of features that the first layer takes."""
        return len(self.parameters[f"{self.layer_names[0]}.weight"])

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the parameter values, inputs, classes and taps. It excludes the provenance."""
        taps = [self.taps.get(layer, ()) for layer in self.layer_names]
        metadata = {"inputs": dict(self.inputs), "classes": self.classes, "taps": taps}
        digest = hashlib.sha256(json.dumps(metadata).encode())
        for values in self.parameters.values():
            digest.update(values.astype("<f4").tobytes())
        return digest.hexdigest()

    def check_layout(self, layout: Layout) -> None:
        """Raise `MirkddError` unless `layout` equals the `inputs` that the network was trained on."""
        if layout != self.inputs:
            raise MirkddError(
                f"a network was trained on the features {dict(self.inputs)}, but the engine computes "
                f"{dict(layout)}: reinstall mirkdd, or retrain the network"
            )

    def apply_linear(self, layer: str, values: Tensor) -> Tensor:
        """Return ``values @ weight + bias`` of the named `layer`, for `values` of shape (..., inputs)."""
        outputs = values @ self.parameters[f"{layer}.weight"]
        outputs += self.parameters[f"{layer}.bias"]
        return outputs
