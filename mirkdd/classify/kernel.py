"""The linear, polynomial and RBF kernels of Liu and Xu."""

from dataclasses import dataclass

import numpy as np

KERNEL_NAMES = ("linear", "poly", "rbf")


def compute_squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return ‖a_i − b_j‖² for the rows of `a` and `b`, shape (len(a), len(b))."""
    squared = a @ (-2 * b.T)
    squared += np.einsum("ij,ij->i", a, a)[:, None]
    squared += np.einsum("ij,ij->i", b, b)
    return np.maximum(squared, 0, out=squared)


@dataclass(frozen=True)
class Kernel:
    """x·y (`linear`), (γ·x·y + 1)^degree (`poly`) or exp(−γ·‖x − y‖²) (`rbf`, where γ = 1/2σ²)."""

    name: str
    gamma: float
    degree: int

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the kernel matrix of the rows of `a` and `b`, shape (len(a), len(b))."""
        if self.name == "rbf":
            exponents = compute_squared_distances(a, b)
            exponents *= -self.gamma
            return np.exp(exponents, out=exponents)
        products = a @ b.T
        return products if self.name == "linear" else (self.gamma * products + 1) ** self.degree
