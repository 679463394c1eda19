"""Kernel logistic regression as a scikit-learn estimator."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mirkdd.classify.irls import fit_pairs
from mirkdd.classify.kernel import KERNEL_NAMES, Kernel
from mirkdd.classify.landmarks import choose_landmarks
from mirkdd.classify.model import Model

DEFAULT_PENALTY = 0.03
"""The default L2 regularisation strength λ."""
DEFAULT_LANDMARK_COUNT = 1024
_EXACT_TOL, SPARSE_TOL = 1e-18, 1e-2
_FLOAT_DTYPES = (np.float64, np.float32)
_BLOCK_ROWS = 1024


class KernelLogisticRegression(ClassifierMixin, BaseEstimator):
    """Liu and Xu's classifier: a kernel logistic regression for each pair of classes, combined by pairwise coupling.

    Each pair minimises Σ w·log(1 + exp(∓f(x))) + λ/2·‖f‖², with f(x) = Σ α_l·k(landmark_l, x) and no intercept. Up to
    `n_landmarks` rows, every row is a landmark and the fit is the paper's. Beyond that it is sparse: the landmarks are
    cluster centres, and time and memory grow linearly with the rows. `tuning.fit_model` selects `gamma` and `penalty`.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly"}
    gamma
        γ of `Kernel`. None selects the inverse of the data's total variance.
    degree
        The degree of the polynomial kernel.
    penalty
        The L2 regularisation strength λ, which is `alpha` in scikit-learn's `LogisticRegression`.
    n_landmarks
        The maximum number of landmarks.
    tol
        IRLS stops when an iteration lowers the objective by less than this fraction. None selects the limit of double
        precision when every row is a landmark, and 0.01 for the sparse form, which is approximate anyway.
    max_iter
        The maximum number of IRLS iterations.
    random_state
        Seeds the choice of landmarks.

    Attributes
    ----------
    model_ : Model
        The fitted model, which predicts without scikit-learn.
    classes_, n_features_in_, n_iter_
    """

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        gamma: float | None = None,
        degree: int = 2,
        penalty: float = DEFAULT_PENALTY,
        n_landmarks: int = DEFAULT_LANDMARK_COUNT,
        tol: float | None = None,
        max_iter: int = 100,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.penalty = penalty
        self.n_landmarks = n_landmarks
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to `X` (rows, features) and the labels `y` (rows,). A `sample_weight` of 2 equals a duplicated row."""
        self._check_parameters()
        vectors, labels = validate_data(self, X, y, dtype=_FLOAT_DTYPES)
        check_classification_targets(labels)
        weights = _validate_weights(sample_weight, len(labels))
        if not weights.all():
            vectors, labels, weights = vectors[weights > 0], labels[weights > 0], weights[weights > 0]
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y contains only one class; at least two are required")

        is_exact = len(vectors) <= self.n_landmarks
        dtype = np.float64 if is_exact else vectors.dtype
        vectors_by_class = [vectors[class_indices == c].astype(dtype, copy=False) for c in range(len(self.classes_))]
        weights_by_class = [weights[class_indices == c].astype(dtype) for c in range(len(self.classes_))]
        kernel = Kernel(self.kernel, float(self.gamma or compute_default_gamma(vectors, weights)), int(self.degree))
        if is_exact:
            landmarks = vectors.astype(dtype)
        else:
            landmarks = choose_landmarks(
                vectors_by_class, weights_by_class, self.n_landmarks, check_random_state(self.random_state)
            )

        basis = _compute_orthonormal_basis(kernel, landmarks)
        features = [_project_vectors(class_vectors, kernel, landmarks, basis) for class_vectors in vectors_by_class]
        tol = self.tol if self.tol is not None else _EXACT_TOL if is_exact else SPARSE_TOL
        beta, self.n_iter_, converged = fit_pairs(
            features, weights_by_class, penalty=float(self.penalty), tol=tol, max_iter=self.max_iter
        )
        if not converged:
            message = f"IRLS did not converge in max_iter={self.max_iter} steps; scale X, or raise penalty or max_iter"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        class_sizes = np.bincount(class_indices, weights)
        self.model_ = Model(self.classes_, class_sizes, kernel, landmarks, basis @ beta.T, float(self.penalty))
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each of `classes_`, of shape (rows, classes)."""
        check_is_fitted(self)
        return self.model_.predict_proba(validate_data(self, X, dtype=_FLOAT_DTYPES, reset=False))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class of each row."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _check_parameters(self) -> None:
        if self.kernel not in KERNEL_NAMES:
            raise ValueError(f"kernel must be one of {', '.join(KERNEL_NAMES)}, got {self.kernel!r}")
        for name in ("gamma", "degree", "penalty", "n_landmarks", "max_iter"):
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise ValueError(f"{name} must be positive, got {value!r}")


def compute_default_gamma(vectors: np.ndarray, weights: np.ndarray) -> float:
    """Return the inverse total variance of `vectors` (rows, features) under `weights` (rows,), or 1 if that is 0.

    With this γ, the RBF kernel of two typical rows is about exp(−2).
    """
    normalized_weights = (weights / weights.sum()).astype(vectors.dtype)
    variance = float((normalized_weights @ np.square(vectors - normalized_weights @ vectors)).sum())
    return 1 / variance if variance else 1.0


def _validate_weights(sample_weight: ArrayLike | None, row_count: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(row_count)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, ensure_non_negative=True)
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, expected ({row_count},)")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one weight must be positive")
    return weights


def _compute_orthonormal_basis(kernel: Kernel, landmarks: np.ndarray) -> np.ndarray:
    """Return B with Bᵀ·K·B = I. With α = B·β the penalty αᵀKα is ‖β‖², as in ordinary logistic regression."""
    landmarks_float64 = landmarks.astype(np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(kernel(landmarks_float64, landmarks_float64))
    is_significant = eigenvalues > eigenvalues[-1] * 10 * np.finfo(landmarks.dtype).eps
    return (eigenvectors[:, is_significant] / np.sqrt(eigenvalues[is_significant])).astype(landmarks.dtype)


def _project_vectors(vectors: np.ndarray, kernel: Kernel, landmarks: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return the kernel features of `vectors` in `basis`, shape (rows, basis vectors)."""
    features = np.empty((len(vectors), basis.shape[1]), basis.dtype)
    for start in range(0, len(vectors), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        np.matmul(kernel(vectors[block], landmarks), basis, out=features[block])
    return features
