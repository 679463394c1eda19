"""Hyperparameter search and calibration by grouped cross-validation."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.model_selection import GroupKFold

from mirkdd.classify.klr import (
    DEFAULT_LANDMARK_COUNT,
    DEFAULT_PENALTY,
    SPARSE_TOL,
    KernelLogisticRegression,
    compute_default_gamma,
)
from mirkdd.classify.model import Model, apply_temperature

_FOLD_COUNT = 3
_MAX_SEARCH_ROWS = 6000
_SEARCH_LANDMARK_COUNT = 256
_GAMMA_FACTOR, _PENALTY_FACTOR, _MAX_SEARCH_STEPS = 2.0, 5.0, 2
"""The search multiplies or divides the estimator's defaults by these factors, each at most this many times."""
_MIN_RELATIVE_IMPROVEMENT = 0.01
"""The fraction by which a search step must lower the loss. Smaller changes are noise."""
_TEMPERATURE_BOUNDS = (0.3, 10.0)

type _Fold = tuple[np.ndarray, np.ndarray]
"""The indices of the training rows and of the test rows."""


@dataclass(frozen=True)
class Hyperparameters:
    """The hyperparameters of an RBF model that cross-validation selects. `Model` and `Kernel` describe the fields."""

    gamma: float | None = None
    penalty: float = DEFAULT_PENALTY
    temperature: float = 1.0
    usual_distances: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def from_model(cls, model: Model) -> Hyperparameters:
        """Return the hyperparameters that `model` was fitted with."""
        return cls(model.kernel.gamma, model.penalty, model.temperature, model.usual_distances)

    def fit(
        self,
        vectors: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None,
        *,
        n_landmarks: int = DEFAULT_LANDMARK_COUNT,
    ) -> Model:
        """Fit a model with these hyperparameters to `vectors` (rows, features), `labels` and `weights` (rows,)."""
        estimator = KernelLogisticRegression(gamma=self.gamma, penalty=self.penalty, tol=SPARSE_TOL)
        model = estimator.set_params(n_landmarks=n_landmarks).fit(vectors, labels, weights).model_
        return replace(model, temperature=self.temperature, usual_distances=self.usual_distances)


def fit_model(
    vectors: np.ndarray,
    labels: np.ndarray,
    *,
    groups: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    seed: int = 0,
) -> Model:
    """Fit a calibrated RBF model to all rows, after calling `tune_hyperparameters` with the same arguments."""
    return tune_hyperparameters(vectors, labels, groups=groups, weights=weights, seed=seed).fit(
        vectors, labels, weights
    )


def tune_hyperparameters(
    vectors: np.ndarray,
    labels: np.ndarray,
    *,
    groups: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    seed: int = 0,
) -> Hyperparameters:
    """Select γ, λ, the temperature and the distance quantiles, by cross-validating small models on a sample of rows.

    Parameters
    ----------
    vectors : (rows, features)
    labels, weights : (rows,)
    groups : (rows,)
        Rows of one group are held out together, so the model is tuned for unseen groups. Pass the library to
        calibrate for other players, or the source note for the same players. None holds out individual rows.
    seed
        Seeds the sampling of rows.

    Returns
    -------
    Hyperparameters
        The defaults if no class occurs in two groups, because nothing can then be held out.
    """
    weights = np.ones(len(labels)) if weights is None else np.asarray(weights)
    groups = np.arange(len(labels)) if groups is None else np.asarray(groups)
    rows = np.random.default_rng(seed).permutation(len(labels))[:_MAX_SEARCH_ROWS]
    class_indices = np.unique(np.asarray(labels)[rows], return_inverse=True)[1]
    folds = _split_folds(class_indices, groups[rows])
    if not folds:
        return Hyperparameters()
    return _search_hyperparameters(np.asarray(vectors)[rows], class_indices, weights[rows], folds)


def _split_folds(labels: np.ndarray, groups: np.ndarray) -> list[_Fold]:
    """Split by group. A test row whose class has no training rows cannot be predicted correctly, and is dropped."""
    fold_count = min(_FOLD_COUNT, len(np.unique(groups)))
    splits = GroupKFold(fold_count).split(labels, groups=groups) if fold_count > 1 else ()
    folds = [(train, test[np.isin(labels[test], labels[train])]) for train, test in splits]
    return [(train, test) for train, test in folds if len(test) and len(np.unique(labels[train])) > 1]


def _search_hyperparameters(
    vectors: np.ndarray, class_indices: np.ndarray, weights: np.ndarray, folds: list[_Fold]
) -> Hyperparameters:
    """Minimise the calibrated log loss by coordinate descent from the defaults, first in λ and then in γ."""
    test_rows = np.concatenate([test for _, test in folds])
    base_gamma = compute_default_gamma(vectors, weights)
    # A fold may hold out most of a class. The final model trains on all of it, so such test rows are down-weighted:
    # otherwise they would make it underconfident.
    class_weights = np.bincount(class_indices, weights)
    train_fractions = [
        np.bincount(class_indices[train], weights[train])[class_indices[test]] / class_weights[class_indices[test]]
        for train, test in folds
    ]
    test_weights = weights[test_rows] * np.concatenate(train_fractions) ** 2

    @cache
    def cross_validate(penalty_steps: int, gamma_steps: int) -> tuple[float, Hyperparameters]:
        candidate = Hyperparameters(
            base_gamma * _GAMMA_FACTOR**gamma_steps, DEFAULT_PENALTY * _PENALTY_FACTOR**penalty_steps
        )
        probabilities, distances = [], []
        for train, test in folds:
            model = candidate.fit(
                vectors[train], class_indices[train], weights[train], n_landmarks=_SEARCH_LANDMARK_COUNT
            )
            to_all_classes = np.eye(class_indices.max() + 1)[model.classes_]
            probabilities.append(model.predict_proba(vectors[test]) @ to_all_classes)
            distances.append(model.compute_landmark_distances(vectors[test]))
        temperature, loss = _fit_temperature(np.concatenate(probabilities), class_indices[test_rows], test_weights)
        distance_quantiles = np.quantile(np.concatenate(distances), np.linspace(0, 1, 201))
        return loss, replace(candidate, temperature=temperature, usual_distances=distance_quantiles)

    position = np.zeros(2, int)
    for step in np.array([(1, 0), (-1, 0), (0, -1), (0, 1)]):
        while np.abs(position + step).max() <= _MAX_SEARCH_STEPS and (
            cross_validate(*position + step)[0] < cross_validate(*position)[0] * (1 - _MIN_RELATIVE_IMPROVEMENT)
        ):
            position += step
    return cross_validate(*position)[1]


def _fit_temperature(probabilities: np.ndarray, class_indices: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the temperature that minimises the log loss, and that loss.

    The targets are smoothed as in Platt scaling, so that a small set without errors does not cause overconfidence.
    """
    smoothing = 1 / (len(class_indices) + 2)
    is_possible = probabilities > 0
    targets = smoothing * is_possible / is_possible.sum(axis=1, keepdims=True)
    targets[np.arange(len(class_indices)), class_indices] += 1 - smoothing

    def compute_loss(log_temperature: float) -> float:
        log_probabilities = np.log(apply_temperature(probabilities, np.exp(log_temperature)) + 1e-300)
        return -float(np.average((targets * log_probabilities).sum(axis=1), weights=weights))

    result = minimize_scalar(
        compute_loss, bounds=np.log(_TEMPERATURE_BOUNDS), method="bounded", options={"xatol": 0.01}
    )
    return float(np.exp(result.x)), float(result.fun)
