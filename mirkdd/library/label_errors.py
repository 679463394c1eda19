"""Detection of label errors by cross-validation.

Each file is scored by a logistic regression that was fitted to other files. The store's classifier is unsuitable,
because it was trained on the wrong labels too.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from mirkdd.progress import Progress

_FOLD_COUNT = 4
_MIN_TRAINING_SOUNDS = 5
"""A label is tested only if other files have at least this many sounds with it."""

_MAX_TRAINING_SOUNDS = 500  # per instrument, which bounds the fitting time in a large store
_PRIOR_LOG_ODDS = 3.0  # the prior log odds, in nats, that a label is correct
_ALPHA = 1 / 0.03  # the strength of the L2 penalty
_FULL_PENALTY_ROW_COUNT = 250  # with fewer rows the penalty is scaled down, or no score would reach the threshold


def find_label_errors(
    profiles: np.ndarray,
    labels: np.ndarray,
    file_ids: np.ndarray,
    is_tested: np.ndarray,
    is_trainable: np.ndarray,
    progress: Progress | None = None,
) -> Iterator[tuple[np.ndarray, str, float]]:
    """Find the labels that are more probably wrong than correct. A file's sounds with one label are scored together.

    Parameters
    ----------
    profiles
        The feature vectors, shape (sounds, features).
    labels, file_ids
        The instrument and the file of each sound, shape (sounds,).
    is_tested, is_trainable
        Boolean masks, shape (sounds,), of the sounds to test and the sounds to fit to.

    Yields
    ------
    rows, predicted_label, score
        The indices of a file's sounds that share a suspect label, the most probable label, and a score from 0.5 to
        1.
    """
    profiles = profiles - profiles.mean(axis=0)
    folds = np.where(is_tested, np.unique(file_ids, return_inverse=True)[1] % _FOLD_COUNT, -1)
    for fold in range(_FOLD_COUNT):
        if progress:
            progress("checking labels", fold, _FOLD_COUNT)
        training_rows = _sample_training_rows(labels, is_trainable & (folds != fold))
        classes = np.unique(labels[training_rows])
        rows = np.flatnonzero((folds == fold) & np.isin(labels, classes))
        if len(classes) < 2 or not len(rows):
            continue
        alpha = _ALPHA * min(len(training_rows) / _FULL_PENALTY_ROW_COUNT, 1)
        model = LogisticRegression(alpha=alpha, class_weight="balanced", tol=1e-3, max_iter=1000)
        model.fit(profiles[training_rows], labels[training_rows])
        log_probabilities = np.log(model.predict_proba(profiles[rows]) + 1e-6)
        codes = classes.searchsorted(labels[rows])
        _, first_rows, group = np.unique(file_ids[rows] * len(classes) + codes, return_index=True, return_inverse=True)
        order, counts = group.argsort(kind="stable"), np.bincount(group)
        starts = counts.cumsum() - counts
        means = np.add.reduceat(log_probabilities[order], starts) / counts[:, None]
        log_odds = means.max(axis=1) - means[np.arange(len(means)), codes[first_rows]] - _PRIOR_LOG_ODDS
        for i in np.flatnonzero(log_odds > 0):
            group_rows = rows[order[starts[i] :][: counts[i]]]
            yield group_rows, str(classes[means[i].argmax()]), float(expit(log_odds[i]))


def _sample_training_rows(labels: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Return a random sample of the `allowed` row indices, for each label that has enough of them."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(allowed))
    names, codes, counts = np.unique(labels[rows], return_inverse=True, return_counts=True)
    samples = [
        rows[codes == code][:_MAX_TRAINING_SOUNDS] for code in range(len(names)) if counts[code] >= _MIN_TRAINING_SOUNDS
    ]
    return np.concatenate([rows[:0], *samples])
