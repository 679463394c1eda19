"""Pairwise coupling (Hastie and Tibshirani): class probabilities from one-vs-one log-odds."""

import numpy as np

_MAX_LOG_ODDS = 20.0
"""Log-odds are clipped to this magnitude, so that no probability underflows in single precision."""
_MAX_ITERATIONS = 200
_DAMPING, _MOMENTUM = 0.9, 0.3
"""The weights of the full update and of the previous step in each step of log p. Momentum halves the iterations."""


def couple_log_odds(log_odds: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    """Find the probabilities p whose ratios μ_ij = p_i/(p_i + p_j) are closest to the pairwise probabilities r_ij.

    The solution satisfies Σ_j n_ij·μ_ij = Σ_j n_ij·r_ij. The paper's update converges slowly when one class is nearly
    certain, so the same equation is iterated in the form p_i = Σ_j n_ij·r_ij·μ_ji / Σ_j n_ij·r_ji/(p_i + p_j). The
    initial value is already exact if the r_ij are consistent.

    Parameters
    ----------
    log_odds : (rows, pairs)
        log(r_ij / r_ji) for i < j, in the order of `np.triu_indices`.
    class_sizes : (classes,)
        The total training weight of each class; n_ij is the sum for classes i and j.

    Returns
    -------
    (rows, classes)
        Probabilities that sum to 1 in each row.
    """
    class_count = len(class_sizes)
    first_class, second_class = np.triu_indices(class_count, 1)
    odds = np.exp(np.clip(log_odds.T, -_MAX_LOG_ODDS, _MAX_LOG_ODDS))
    # r_ji / r_ij. Rows are the last axis, so that NumPy's inner loops are long.
    inverse_odds = np.zeros((class_count, class_count, len(log_odds)), odds.dtype)
    inverse_odds[first_class, second_class], inverse_odds[second_class, first_class] = 1 / odds, odds
    p = 1 / (1 + inverse_odds.sum(axis=1))
    p /= p.sum(axis=0)

    pair_sizes = (class_sizes[:, None] + class_sizes) * (1 - np.eye(class_count)) / class_sizes.sum()
    weighted_r = pair_sizes.astype(odds.dtype)[:, :, None] / (1 + inverse_odds)  # n_ij·r_ij
    result, step, rows = np.empty(p.shape), np.zeros_like(p), np.arange(len(log_odds))
    tolerance = 3 * np.sqrt(np.finfo(p.dtype).eps)
    for _ in range(_MAX_ITERATIONS):
        terms = weighted_r / (p[:, None] + p)
        log_update = np.log(np.einsum("ijn,jn->in", terms, p) / (terms.sum(axis=0) * p))
        is_active = np.abs(log_update).max(axis=0) > tolerance
        if not (active_count := np.count_nonzero(is_active)):
            break
        # A converged row is frozen, so that its result does not depend on the other rows.
        step = (_DAMPING * log_update + _MOMENTUM * step) * is_active
        p *= np.exp(step)
        p /= p.sum(axis=0)
        if 2 * active_count <= len(rows):
            result[:, rows] = p
            rows, p, step, weighted_r = (values.compress(is_active, axis=-1) for values in (rows, p, step, weighted_r))
    result[:, rows] = p
    return (result / result.sum(axis=0)).T
