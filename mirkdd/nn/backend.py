"""The array operations whose spelling differs between NumPy and PyTorch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

type Tensor = Any
"""An array of the `Backend` in use."""


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Return the logistic function of each element. The tanh form cannot overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Return probabilities that sum to 1 along the last axis of `logits`."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


class Backend:
    """The NumPy backend. Training subclasses it for PyTorch."""

    @staticmethod
    def from_numpy(values: np.ndarray) -> Tensor:
        """Convert `values` to this backend's array type, without a copy."""
        return values

    @staticmethod
    def relu(values: Tensor) -> Tensor:
        """Set negative elements to zero. `values` may be overwritten."""
        return values.clip(0, np.inf, out=values)  # three times as fast as `maximum`

    @staticmethod
    def tanh(values: Tensor) -> Tensor:
        """Return the hyperbolic tangent of each element."""
        return np.tanh(values)

    @staticmethod
    def softmax(logits: Tensor) -> Tensor:
        """Return probabilities that sum to 1 along the last axis."""
        return softmax(logits)

    @staticmethod
    def concatenate(blocks: Sequence[Tensor]) -> Tensor:
        """Concatenate `blocks` along their last axis."""
        return np.concatenate(blocks, axis=-1)

    @staticmethod
    def stack(blocks: Sequence[Tensor]) -> Tensor:
        """Stack `blocks` along a new first axis."""
        return np.stack(blocks)

    @staticmethod
    def flip(values: Tensor) -> Tensor:
        """Reverse the first axis."""
        return values[::-1]

    @staticmethod
    def gather_rows(matrix: Tensor, indices: np.ndarray) -> Tensor:
        """Return ``matrix[indices]``, shape (*indices.shape, columns). The index ``len(matrix)`` gives zeros."""
        return np.concatenate([matrix, np.zeros((1, matrix.shape[1]), matrix.dtype)]).take(indices, axis=0)
