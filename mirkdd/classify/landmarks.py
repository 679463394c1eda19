"""Selection of the landmarks that approximate the training set in the sparse (Nyström) form."""

import numpy as np

from mirkdd.classify.kernel import compute_squared_distances

_KMEANS_ITERATIONS = 3
"""More iterations move the centres, but do not improve the classifier."""


def choose_landmarks(
    vectors_by_class: list[np.ndarray],
    weights_by_class: list[np.ndarray],
    landmark_count: int,
    rng: np.random.RandomState,
) -> np.ndarray:
    """Return about `landmark_count` cluster centres, shape (landmarks, features).

    They are divided equally among the classes, with at least one per class and at most one per row. Rows with a large
    weight attract more centres, so that even a few user notes get dedicated landmarks.

    Parameters
    ----------
    vectors_by_class, weights_by_class
        For each class, its rows (rows, features) and their weights (rows,).
    """
    centers: list[np.ndarray] = []
    remaining_count = landmark_count
    for rank, class_index in enumerate(np.argsort([len(vectors) for vectors in vectors_by_class], kind="stable")):
        vectors, weights = vectors_by_class[class_index], weights_by_class[class_index]
        cluster_count = min(len(vectors), max(remaining_count // (len(vectors_by_class) - rank), 1))
        centers.append(_run_kmeans(vectors, weights, cluster_count, rng))
        remaining_count -= cluster_count
    return np.concatenate(centers)


def _run_kmeans(vectors: np.ndarray, weights: np.ndarray, cluster_count: int, rng: np.random.RandomState) -> np.ndarray:
    """Return the centres of weighted k-means, initialised by weighted sampling without replacement."""
    sampling_keys = rng.exponential(size=len(vectors)) / weights
    centers = vectors[np.argsort(sampling_keys)[:cluster_count]]
    for _ in range(_KMEANS_ITERATIONS):
        nearest_center = compute_squared_distances(vectors, centers).argmin(axis=1)
        member_weights = np.zeros((cluster_count, len(vectors)), vectors.dtype)
        member_weights[nearest_center, np.arange(len(vectors))] = weights
        cluster_weights = member_weights.sum(axis=1, keepdims=True)
        np.divide(member_weights @ vectors, cluster_weights, out=centers, where=cluster_weights > 0)
    return centers
