"""The validation that decides whether a retrained model replaces the default one.

The default model was fitted to most held-out notes, so its accuracy on them would be optimistic. Both models are
therefore compared through proxies: smaller models with the same settings and rows, excluding the held-out rows.
"""

from dataclasses import dataclass

import numpy as np

from mirkdd.classify import Hyperparameters, Model
from mirkdd.store import TrainingData, compute_row_weights, compute_weighted_accuracy, concatenate_rows, select_rows

PROXY_LANDMARK_COUNT = 512
ACCURACY_TOLERANCE = 0.005
"""Fits to nearly identical data differ by chance, so a smaller loss of accuracy does not count as a regression."""
MAX_FORGETTING = 0.03
"""New notes have a high weight, so a mislabelled library can raise the accuracy. The loss on old notes reveals it."""


@dataclass(frozen=True)
class ValidationResult:
    """Accuracies on held-out notes. Each is None if nothing could be held out, or there is no previous model."""

    passed: bool
    accuracy: float | None = None
    previous_accuracy: float | None = None
    forgotten: float | None = None
    """The loss of accuracy on the previous model's notes, with predictions restricted to its instruments."""


def validate_model(
    data: TrainingData,
    is_held_out: np.ndarray,
    settings: Hyperparameters,
    is_previous_row: np.ndarray,
    previous_settings: Hyperparameters | None,
) -> ValidationResult:
    """Compare a model of all of `data` with the previous default model.

    Parameters
    ----------
    is_held_out, is_previous_row
        Boolean masks of shape (rows,): the validation rows, and the rows that the previous model was fitted to.
    settings, previous_settings
        The hyperparameters of the new and the previous model; the latter is None if there is no previous model.
    """
    new_proxy = _fit_proxy(settings, select_rows(data, ~is_held_out))
    if new_proxy is None or not is_held_out.any():
        return ValidationResult(passed=True)
    validation_data = select_rows(data, is_held_out)
    new_accuracy = compute_weighted_accuracy(new_proxy, validation_data)
    old_proxy = None
    if previous_settings:
        old_proxy = _fit_proxy(previous_settings, select_rows(data, is_previous_row & ~is_held_out))
    if old_proxy is None:
        return ValidationResult(True, new_accuracy)
    old_accuracy = compute_weighted_accuracy(old_proxy, validation_data)
    forgotten, sampling_error = 0.0, 1.0
    if (is_held_out & is_previous_row).any():
        old_data = select_rows(data, is_held_out & is_previous_row)
        retained_accuracy = compute_weighted_accuracy(new_proxy, old_data, allowed_classes=old_proxy.classes_)
        forgotten = compute_weighted_accuracy(old_proxy, old_data) - retained_accuracy
        sampling_error = len(np.unique(old_data.source_id)) ** -0.5  # bounds two standard errors of a proportion
    passed = new_accuracy >= old_accuracy - ACCURACY_TOLERANCE and forgotten <= max(MAX_FORGETTING, sampling_error)
    return ValidationResult(passed, new_accuracy, old_accuracy, forgotten)


def validate_pseudo_labels(
    pseudo_labeled: TrainingData,
    data: TrainingData,
    is_held_out: np.ndarray,
    settings: Hyperparameters,
    result: ValidationResult,
) -> bool:
    """Return whether adding the rows `pseudo_labeled` to `data` preserves the accuracy on the held-out rows.

    `result` is computed without them, so that wrong pseudo-labels cannot block a model of correct labels.
    """
    if not len(pseudo_labeled.id) or result.accuracy is None:
        return False
    proxy = _fit_proxy(settings, concatenate_rows(select_rows(data, ~is_held_out), pseudo_labeled))
    min_accuracy = max(result.accuracy, result.previous_accuracy or 0) - ACCURACY_TOLERANCE
    return proxy is not None and compute_weighted_accuracy(proxy, select_rows(data, is_held_out)) >= min_accuracy


def _fit_proxy(settings: Hyperparameters, data: TrainingData) -> Model | None:
    """Fit a small model, or return None if `data` has fewer than two instruments."""
    if len(np.unique(data.instrument)) < 2:
        return None
    return settings.fit(data.timbre, data.instrument, compute_row_weights(data), n_landmarks=PROXY_LANDMARK_COUNT)
