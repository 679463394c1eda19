"""Runs the forward passes of `mirkdd.nn` on PyTorch tensors, so that they have gradients."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from mirkdd.nn import Backend, Network, Tensor


class TorchBackend(Backend):
    """The operations of `Backend`, in PyTorch."""

    @staticmethod
    def from_numpy(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values)

    @staticmethod
    def relu(values: Tensor) -> Tensor:
        return values.relu()

    @staticmethod
    def tanh(values: Tensor) -> Tensor:
        return values.tanh()

    @staticmethod
    def softmax(logits: Tensor) -> Tensor:
        return torch.softmax(logits, -1)

    @staticmethod
    def concatenate(blocks: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(blocks), -1)

    @staticmethod
    def stack(blocks: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(blocks))

    @staticmethod
    def flip(values: Tensor) -> Tensor:
        return values.flip(0)

    @staticmethod
    def gather_rows(matrix: Tensor, indices: np.ndarray) -> Tensor:
        padded = torch.nn.functional.pad(matrix, (0, 0, 0, 1))
        return padded.index_select(0, torch.from_numpy(indices.ravel())).view(*indices.shape, -1)


def use_half_precision() -> torch.autocast:
    """Return a context that multiplies matrices in bfloat16 if the CPU supports it, which is five times as fast."""
    return torch.autocast("cpu", torch.bfloat16, enabled=bool(torch.cpu.get_capabilities().get("avx512_bf16")))


def convert_to_torch[N: Network](network: N) -> N:
    """Return a copy of `network` whose parameters are tensors that require gradients."""
    parameters = {name: torch.tensor(values, requires_grad=True) for name, values in network.parameters.items()}
    return replace(network, parameters=parameters, backend=TorchBackend)


def convert_to_numpy[N: Network](network: N) -> N:
    """Return a copy of a `network` from `convert_to_torch`, with NumPy parameters."""
    parameters = {name: tensor.detach().numpy().copy() for name, tensor in network.parameters.items()}
    return replace(network, parameters=parameters, backend=Backend)
