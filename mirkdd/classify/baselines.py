"""Baseline classifiers for comparison with KLR: the four of Lewis, Zhang and Raś, k-NN and an SVM.

scikit-learn has no Bayesian network and no locally weighted learning, so those two are implemented here.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data


class _Classifier(ClassifierMixin, BaseEstimator):
    """Input validation and label encoding. Subclasses receive float64 vectors and class indices from 0."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        vectors, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        self._fit(vectors, class_indices)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self._predict_proba(validate_data(self, X, dtype=np.float64, reset=False))

    def predict(self, X: ArrayLike) -> np.ndarray:
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _fit(self, vectors: np.ndarray, class_indices: np.ndarray) -> None:
        raise NotImplementedError

    def _predict_proba(self, vectors: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class BayesianNetwork(_Classifier):
    """A tree-augmented network: each feature is Gaussian, given the class and one other feature, its parent.

    The parents form the spanning tree with the strongest within-class correlations. `smoothing` is the fraction of
    a feature's overall variance that is added to its variance in each class.
    """

    def __init__(self, smoothing: float = 0.01) -> None:
        self.smoothing = smoothing

    def _fit(self, vectors: np.ndarray, class_indices: np.ndarray) -> None:
        class_sizes = np.bincount(class_indices)
        class_mean_weights = np.eye(len(class_sizes))[class_indices].T / class_sizes[:, None]
        self.log_priors_, self.means_ = np.log(class_sizes), class_mean_weights @ vectors
        centered = vectors - self.means_[class_indices]
        added_variance = self.smoothing * vectors.var(axis=0) + 1e-12
        standardized = centered / np.sqrt(centered.var(axis=0) + added_variance)
        tree = minimum_spanning_tree(2 - np.abs(standardized.T @ standardized) / len(vectors))
        self.parents_ = np.maximum(breadth_first_order(tree, 0, directed=False)[1], 0)
        parent_values = centered[:, self.parents_]
        covariances = class_mean_weights @ (centered * parent_values)
        parent_variances = class_mean_weights @ parent_values**2 + added_variance[self.parents_]
        self.slopes_ = covariances / parent_variances
        self.slopes_[:, 0] = 0  # the root
        errors = centered - self.slopes_[class_indices] * parent_values
        self.variances_ = class_mean_weights @ errors**2 + added_variance

    def _predict_proba(self, vectors: np.ndarray) -> np.ndarray:
        deviances = []  # −2 × the log-likelihood under each class, up to a constant
        for mean, slope, variance in zip(self.means_, self.slopes_, self.variances_, strict=True):
            centered = vectors - mean
            errors = centered - slope * centered[:, self.parents_]
            deviances.append((errors**2 / variance + np.log(variance)).sum(axis=1))
        return softmax(self.log_priors_ - np.transpose(deviances) / 2, axis=1)


class LocallyWeighted(_Classifier):
    """For each query, a ridge regression of the class indicators on its neighbours, weighted by proximity."""

    def __init__(self, n_neighbors: int = 50, penalty: float = 0.1) -> None:
        self.n_neighbors = n_neighbors
        self.penalty = penalty

    def _fit(self, vectors: np.ndarray, class_indices: np.ndarray) -> None:
        self.vectors_, self.indicators_ = vectors, np.eye(len(self.classes_))[class_indices]
        self.index_ = NearestNeighbors(n_neighbors=min(self.n_neighbors, len(vectors))).fit(vectors)

    def _predict_proba(self, vectors: np.ndarray) -> np.ndarray:
        neighbors = self.index_.kneighbors(vectors, return_distance=False)
        scores = np.maximum([self._predict_scores(*query) for query in zip(vectors, neighbors, strict=True)], 1e-6)
        return scores / scores.sum(axis=1, keepdims=True)

    def _predict_scores(self, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the class scores at `query` of a regression on the training `rows`, solved in its dual form."""
        offsets, targets = self.vectors_[rows] - query, self.indicators_[rows]
        offsets /= np.linalg.norm(offsets, axis=1).max() + 1e-12
        weights = 1.01 - np.linalg.norm(offsets, axis=1)
        mean_offset = np.average(offsets, axis=0, weights=weights)
        mean_target = np.average(targets, axis=0, weights=weights)
        offsets -= mean_offset
        regularized_gram = offsets @ offsets.T + np.diag(self.penalty / weights)
        dual_coefficients = np.linalg.solve(regularized_gram, targets - mean_target)
        return mean_target - offsets @ mean_offset @ dual_coefficients


_BASELINES = {
    "tree": DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=0),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)),
    "bayes": BayesianNetwork(),
    "lwl": LocallyWeighted(),
    "knn": KNeighborsClassifier(3, weights="distance"),
    "svm": SVC(C=10),
}


def create_baseline(name: str) -> BaseEstimator:
    """Return an unfitted estimator. `name` is ``tree``, ``logistic``, ``bayes``, ``lwl``, ``knn`` or ``svm``."""
    return clone(_BASELINES[name])
