"""Within-class whitening, which down-weights the directions in which the notes of one instrument vary."""

import numpy as np

_SHRINKAGE = 1.0
"""The fraction of the mean variance that is added to each variance, so that tiny variances are not amplified."""


def compute_whitening_matrix(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Compute the whitening matrix (S + shrinkage)^(−1/2), where S is the within-class covariance.

    Adjacent spectral bands are strongly correlated through pitch and dynamics, and would otherwise dominate distances.

    Parameters
    ----------
    vectors : (rows, features)
    labels : (rows,)

    Returns
    -------
    (features, features)
        A symmetric matrix, to be applied as ``vectors @ matrix``.
    """
    centered = vectors.astype(np.float64)
    for label in np.unique(labels):
        centered[labels == label] -= centered[labels == label].mean(axis=0)
    variances, eigenvectors = np.linalg.eigh(centered.T @ centered / len(centered))
    added_variance = _SHRINKAGE * variances.mean() or 1.0
    return (eigenvectors / np.sqrt(variances + added_variance) @ eigenvectors.T).astype(vectors.dtype)
