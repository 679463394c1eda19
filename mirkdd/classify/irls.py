"""Iteratively reweighted least squares (IRLS) for all pairs of classes at once.

Each pair minimises Σ w·log(1 + exp(−margin)) + λ/2·‖β‖² over its two classes' rows. A step solves Liu and Xu's
equation 6 by conjugate gradients, so no Hessian is formed, and one pass over a class's rows serves all of its pairs.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit

_MAX_CG_ITERATIONS = 100
_MAX_STEP_HALVINGS = 30


class _PairwiseDesign:
    """The design matrices of all one-vs-one problems, as a linear operator on coefficients of shape (pairs, features).

    Margins, and other values per row and opposing class, are lists with one (rows, classes − 1) array per class.
    """

    def __init__(self, features: list[np.ndarray]) -> None:
        self.features = features
        first_class, second_class = np.triu_indices(len(features), 1)
        self.pair_count = len(first_class)
        self.pairs_by_class = [np.flatnonzero((first_class == c) | (second_class == c)) for c in range(len(features))]
        self.signs = [
            np.where(first_class[pairs] == c, 1, -1).astype(np.int8)[:, None]
            for c, pairs in enumerate(self.pairs_by_class)
        ]

    def compute_margins(self, beta: np.ndarray) -> list[np.ndarray]:
        """Return the log-odds of each row's true class against each other class."""
        classes = zip(self.features, self.pairs_by_class, self.signs, strict=True)
        return [x @ (sign * beta[pairs]).T for x, pairs, sign in classes]

    def apply_transpose(self, values: Iterable[np.ndarray]) -> np.ndarray:
        """Apply the transpose of `compute_margins` to `values`. The result has shape (pairs, features)."""
        return self.sum_by_pair(sign * (v.T @ x) for x, v, sign in zip(self.features, values, self.signs, strict=True))

    def sum_by_pair(self, terms_by_class: Iterable[np.ndarray]) -> np.ndarray:
        """Sum the terms of each pair's two classes, from one (classes − 1, ...) array per class to (pairs, ...)."""
        terms = list(terms_by_class)
        sums = np.zeros((self.pair_count, *terms[0].shape[1:]), terms[0].dtype)
        for pairs, class_terms in zip(self.pairs_by_class, terms, strict=True):
            sums[pairs] += class_terms
        return sums


def fit_pairs(
    features: list[np.ndarray], weights: list[np.ndarray], *, penalty: float, tol: float, max_iter: int
) -> tuple[np.ndarray, int, bool]:
    """Fit a logistic regression without intercept for each pair of classes.

    Parameters
    ----------
    features, weights
        For each class, its rows (rows, features) and their weights (rows,).
    penalty
        The L2 regularisation strength λ.
    tol
        Stop when the predicted decrease of the summed objectives is at most this fraction of their value.
    max_iter
        The maximum number of Newton steps.

    Returns
    -------
    beta : (pairs, features)
        The coefficients, in the order of `np.triu_indices`.
    iteration_count : int
    converged : bool
    """
    design = _PairwiseDesign(features)
    beta = np.zeros((design.pair_count, features[0].shape[1]), features[0].dtype)

    def compute_objective(beta: np.ndarray, margins: list[np.ndarray]) -> np.ndarray:
        losses = (w @ (np.log1p(np.exp(-np.abs(m))) - np.minimum(m, 0)) for w, m in zip(weights, margins, strict=True))
        return design.sum_by_pair(losses) + penalty / 2 * _dot_rows(beta, beta)

    margins = design.compute_margins(beta)
    objective = compute_objective(beta, margins)
    rounding_factor = 1 + 100 * np.finfo(beta.dtype).eps
    for iteration in range(1, max_iter + 1):
        errors = [expit(-m) for m in margins]
        weighted_errors = (w[:, None] * e for w, e in zip(weights, errors, strict=True))
        negative_gradient = design.apply_transpose(weighted_errors) - penalty * beta
        curvatures = [w[:, None] * e * (1 - e) for w, e in zip(weights, errors, strict=True)]
        step = _solve_newton_step(design, curvatures, penalty, negative_gradient)
        for _ in range(_MAX_STEP_HALVINGS):
            margins = design.compute_margins(beta + step)
            new_objective = compute_objective(beta + step, margins)
            has_increased = new_objective > objective * rounding_factor
            if not has_increased.any():
                break
            step[has_increased] /= 2
        beta, objective = beta + step, new_objective
        if _dot_rows(negative_gradient, step).sum() / 2 <= tol * objective.sum():
            return beta, iteration, True
    return beta, max_iter, False


def _solve_newton_step(
    design: _PairwiseDesign, curvatures: list[np.ndarray], penalty: float, negative_gradient: np.ndarray
) -> np.ndarray:
    """Solve (XᵀWX + λI)·step = −gradient approximately for each pair, by Jacobi-preconditioned conjugate gradients."""
    diagonal_terms = (c.T @ np.square(x) for x, c in zip(design.features, curvatures, strict=True))
    diagonal = design.sum_by_pair(diagonal_terms) + penalty
    tiny = np.finfo(negative_gradient.dtype).tiny
    step, residual = np.zeros_like(negative_gradient), negative_gradient.copy()
    direction = residual / diagonal
    squared_norm = _dot_rows(residual, direction)
    tolerance = 0.03 * squared_norm.sum()
    for _ in range(_MAX_CG_ITERATIONS):
        weighted_margins = (c * m for c, m in zip(curvatures, design.compute_margins(direction), strict=True))
        hessian_product = design.apply_transpose(weighted_margins) + penalty * direction
        step_length = (squared_norm / (_dot_rows(direction, hessian_product) + tiny))[:, None]
        step += step_length * direction
        residual -= step_length * hessian_product
        preconditioned = residual / diagonal
        squared_norm, previous_squared_norm = _dot_rows(residual, preconditioned), squared_norm
        if squared_norm.sum() <= tolerance:
            break
        direction = preconditioned + (squared_norm / (previous_squared_norm + tiny))[:, None] * direction
    return step


def _dot_rows(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)
