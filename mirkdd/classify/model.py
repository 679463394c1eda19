"""A fitted kernel logistic regression, stored as arrays. Prediction requires only NumPy."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import IO

import numpy as np

from mirkdd.classify.coupling import couple_log_odds
from mirkdd.classify.kernel import Kernel, compute_squared_distances

MIN_INLIER_P_VALUE = 0.01
"""A sound whose value from `Model.compute_inlier_p_values` is below this is classified as unknown."""
_BLOCK_ROWS = 512


def apply_temperature(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Divide the log-probabilities (rows, classes) by `temperature` and renormalise. The ranking is unchanged."""
    powers = (probabilities / probabilities.max(axis=1, keepdims=True)) ** (1 / temperature)
    return powers / powers.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Model:
    """One-vs-one kernel logistic regression. Methods take vectors of shape (rows, features)."""

    classes_: np.ndarray
    class_sizes: np.ndarray
    """(classes,): the total training weight of each class."""
    kernel: Kernel
    landmarks: np.ndarray
    """(landmarks, features): the points at which the kernel is evaluated."""
    coefficients: np.ndarray
    """(landmarks, pairs): the α of each pair of classes i < j, in the order of `np.triu_indices`."""
    penalty: float
    """The L2 regularisation strength λ of the fit."""
    temperature: float = 1.0
    """Calibrates the probabilities; see `apply_temperature`."""
    usual_distances: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Evenly spaced quantiles of the distance from held-out rows to their nearest landmark; empty without such rows."""

    def compute_log_odds(self, vectors: np.ndarray) -> np.ndarray:
        """Return log(r_ij / r_ji) for each pair of classes, of shape (rows, pairs)."""
        return self.kernel(np.asarray(vectors, self.landmarks.dtype), self.landmarks) @ self.coefficients

    def predict_proba(self, vectors: np.ndarray, /) -> np.ndarray:
        """Return the probability of each of `classes_`, of shape (rows, classes)."""
        coupled = [
            couple_log_odds(self.compute_log_odds(block), self.class_sizes) for block in self._split_blocks(vectors)
        ]
        return apply_temperature(np.concatenate(coupled), self.temperature)

    def predict(self, vectors: np.ndarray) -> np.ndarray:
        """Return the most probable class of each row."""
        return self.classes_[self.predict_proba(vectors).argmax(axis=1)]

    def compute_landmark_distances(self, vectors: np.ndarray) -> np.ndarray:
        """Return the distance from each row to its nearest landmark."""
        squared = [
            compute_squared_distances(block, self.landmarks).min(axis=1) for block in self._split_blocks(vectors)
        ]
        return np.sqrt(np.concatenate(squared))

    def compute_inlier_p_values(self, vectors: np.ndarray) -> np.ndarray:
        """Return, for each row, the fraction of held-out rows that were farther from their nearest landmark.

        The value is about 0.5 for a typical note and 0 for an outlier. It is 1 if no rows were held out.
        """
        if not len(self.usual_distances):
            return np.ones(len(vectors))
        tail_fractions = np.linspace(1, 0, len(self.usual_distances))
        return np.interp(self.compute_landmark_distances(vectors), self.usual_distances, tail_fractions)

    def save(self, file: str | Path | IO[bytes]) -> None:
        """Write the model as an .npz file without pickled objects."""
        arrays = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "kernel"}
        arrays["classes_"] = np.array(self.classes_.tolist())  # an array of dtype object would be pickled
        np.savez(file, **arrays, **asdict(self.kernel))

    @classmethod
    def load(cls, file: str | Path | IO[bytes]) -> Model:
        """Read a model from an .npz file that `save` wrote."""
        with np.load(file, allow_pickle=False) as archive:
            values = {name: array if array.ndim else array.item() for name, array in archive.items()}
        kernel = Kernel(**{item.name: values.pop(item.name) for item in fields(Kernel)})
        return cls(kernel=kernel, **values)

    def _split_blocks(self, vectors: np.ndarray) -> Iterator[np.ndarray]:
        vectors = np.asarray(vectors, self.landmarks.dtype)
        return (vectors[start : start + _BLOCK_ROWS] for start in range(0, max(len(vectors), 1), _BLOCK_ROWS))
