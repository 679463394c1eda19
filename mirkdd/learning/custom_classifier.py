"""A user-provided classifier that replaces a store's model, and the rows to fit it to."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy from sklearn.base import clone
lazy from sklearn.pipeline import Pipeline
lazy from sklearn.utils.validation import has_fit_parameter

from mirkdd import instruments
from mirkdd.engine import Classifier, Matches
from mirkdd.errors import InputError, StoreError
from mirkdd.store import (
    MAX_TRAINING_ROWS,
    Store,
    StoredKnowledge,
    compute_row_weights,
    load_knowledge,
    load_matches,
    load_training_data,
    mark_subsample,
    select_rows,
)
from mirkdd.upgrading import open_upgraded

_PROBABILITY_FLOOR = 1e-4
"""Added to each probability, because a tree or k-NN returns exact zeros and the engine takes logarithms."""
_PROBE_COUNT = 256
_FIT_HINT = "fit it to the rows of mirkdd.training_set(), or pass it unfitted"


class TrainingSet(NamedTuple):
    """The three arguments of a scikit-learn classifier's ``fit``."""

    timbre: np.ndarray
    """Shape (rows, features)."""
    instrument: np.ndarray
    """Shape (rows,)."""
    weight: np.ndarray
    """Shape (rows,)."""


def training_set(store: Store | str | Path | None = None, *, where: str | None = None) -> TrainingSet:
    """Return the timbre vectors, instruments and weights that `train` would fit a model to, without pseudo-labels.

    Parameters
    ----------
    store
        The store, which is not changed; by default the built-in starter.
    where
        An SQL condition on the view ``sounds``. It selects labelled notes, and the examples and residual objects
        derived from them are included.

    Raises
    ------
    InputError
        If the selection has fewer than two instruments.
    """
    db = open_upgraded(store)
    data = load_training_data(db, where)
    if len(names := np.unique(data.instrument)) < 2:
        actual = (f"only {names[0]}" if len(names) else "none") + (f" with where={where!r}" if where else "")
        raise InputError(f"a classifier needs labelled notes of two instruments or more; {db.root} has {actual}")
    data = select_rows(data, mark_subsample(data, MAX_TRAINING_ROWS))
    return TrainingSet(data.timbre, data.instrument, compute_row_weights(data))


def load_custom_knowledge(classifier: Any, store: Store | str | Path | None) -> StoredKnowledge:
    """Return the matches of `store` together with `classifier`, which replaces the store's model.

    If `classifier` is unfitted, a clone of it is fitted to the store's `training_set`.

    Raises
    ------
    InputError
        If `classifier` cannot predict instrument probabilities from timbre vectors.
    StoreError
        If the store has no labelled notes.
    """
    _require_probabilities(classifier)
    db = open_upgraded(store)
    matches = load_knowledge(db).matches if db.is_starter else load_matches(db)
    if not len(matches.id):
        raise StoreError(f"{db.root} has no labelled notes to subtract: ingest some, or use another store")
    estimator = classifier if hasattr(classifier, "classes_") else _fit_clone(classifier, training_set(db))
    adapter = CustomClassifier.from_estimator(estimator, matches.timbre.shape[1])
    new_instruments = set(adapter.classes_.tolist()) - set(matches.instrument.tolist())
    matches = replace(
        matches, user_instruments=matches.user_instruments | new_instruments
    )  # the engine treats them as user instruments
    model_name = adapter.compute_fingerprint(matches)
    return StoredKnowledge(adapter, matches, model_id=None, model_name=model_name, blend_networks=False)


@dataclass(frozen=True)
class CustomClassifier:
    """Adapts a fitted estimator to the engine: class names are canonical, and no probability is zero."""

    estimator: Classifier
    classes_: np.ndarray

    @classmethod
    def from_estimator(cls, estimator: Any, feature_count: int) -> CustomClassifier:
        """Wrap `estimator`. Raise `InputError` unless it maps `feature_count` features to instrument probabilities."""
        _require_probabilities(estimator)
        if not hasattr(estimator, "classes_"):
            raise InputError("classifier has not been fitted: it has no classes_")
        if (input_count := getattr(estimator, "n_features_in_", feature_count)) != feature_count:
            raise InputError(
                f"classifier takes {input_count} features, but a timbre vector has {feature_count}; {_FIT_HINT}"
            )
        labels = list(estimator.classes_)
        if invalid_labels := [label for label in labels if not isinstance(label, str)]:
            raise InputError(f"classifier.classes_ must be instrument names, got {invalid_labels[0]}; {_FIT_HINT}")
        names = [instruments.canonicalize_name(label, labels) for label in labels]
        if len(set(names)) < max(len(names), 2):
            raise InputError(f"classifier.classes_ must be two or more distinct instruments, got {', '.join(names)}")
        return cls(estimator, np.array(names))

    def predict_proba(self, timbre: np.ndarray, /) -> np.ndarray:
        """Return the probability of each of `classes_`, shape (rows, classes), for `timbre` (rows, features)."""
        try:
            output = np.asarray(self.estimator.predict_proba(timbre), float)
        except ValueError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"classifier failed on timbre vectors of {timbre.shape[1]} features: {cause}") from error
        if output.shape != (len(timbre), len(self.classes_)) or not (np.isfinite(output) & (output >= 0)).all():
            raise InputError("classifier.predict_proba must return, per row, one probability for each of classes_")
        smoothed = output + _PROBABILITY_FLOOR
        return smoothed / smoothed.sum(axis=1, keepdims=True)

    def compute_fingerprint(self, matches: Matches) -> str:
        """Return the estimator's type and a hash of its predictions, which identify it in a batch or a store.

        The probes are means of pairs of `matches`, because very different classifiers agree on the notes themselves.
        """
        pairs = np.random.default_rng(0).integers(len(matches.id), size=(2, _PROBE_COUNT))
        probabilities = self.predict_proba(matches.timbre[pairs].mean(axis=0)).round(6)
        digest = hashlib.sha256(self.classes_.tobytes() + probabilities.tobytes()).hexdigest()
        return f"{type(self.estimator).__name__}-{digest[:16]}"


def _require_probabilities(classifier: Any) -> None:
    if isinstance(classifier, type | str):
        raise InputError(f"classifier must be an instance, such as LogisticRegression(), got {classifier!r}")
    if not hasattr(classifier, "predict_proba"):
        raise InputError(
            f"classifier must provide probabilities, but {type(classifier).__name__} has no predict_proba; "
            "wrap it in sklearn.calibration.CalibratedClassifierCV"
        )


def _fit_clone(classifier: Any, data: TrainingSet) -> Any:
    """Fit a clone, with sample weights if it accepts them. A pipeline passes them to its final step."""
    estimator = clone(classifier, safe=False)
    final_step, weight_keyword = estimator, "sample_weight"
    if isinstance(estimator, Pipeline):
        final_step, weight_keyword = estimator[-1], f"{estimator.steps[-1][0]}__sample_weight"
    fit_parameters = {weight_keyword: data.weight} if has_fit_parameter(final_step, "sample_weight") else {}
    estimator.fit(data.timbre, data.instrument, **fit_parameters)
    return estimator
