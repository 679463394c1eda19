"""Cross-validation of a classifier on a selection of a store's sounds."""

import re
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, clone
lazy from matplotlib.figure import Figure

from mirkdd import descriptors, engine, instruments
from mirkdd.classify import compute_whitening_matrix, create_baseline, fit_model
from mirkdd.errors import InputError
from mirkdd.evaluation import CLASSIFIERS, DEFAULT_FOLD_COUNT, FEATURE_SETS, SPLITS
from mirkdd.evaluation.html_tables import render_confusion_table, render_html_table
from mirkdd.evaluation.metrics import compute_calibration_error
from mirkdd.evaluation.plots import plot_confusion_matrix
from mirkdd.evaluation.splitting import build_folds, build_predefined_folds, find_strictest_split, get_groups
from mirkdd.progress import Progress
from mirkdd.store import (
    Store,
    TrainingData,
    compute_row_weights,
    load_training_data,
    read_extra_metadata,
    read_sound_columns,
    select_ids,
    select_rows,
)
from mirkdd.text import to_snake_case
from mirkdd.upgrading import open_upgraded


@dataclass(frozen=True)
class Evaluation:
    """The out-of-fold predictions of a cross-validation, and their scores."""

    classifier: str
    by: str
    """The grouping that defined the folds: one of `SPLITS`, or a manifest column."""
    predictions: pa.Table
    """One row per sound: id, fold, instrument, predicted, and probability (NULL if the classifier provides none)."""
    untested: int
    """The number of sounds that were not tested because no other fold contains their instrument."""
    without_fold: int = 0
    """The number of sounds excluded from fitting and testing because their manifest column `by` is empty."""

    @property
    def accuracy(self) -> float:
        """The fraction of tested sounds with the correct instrument."""
        true, predicted = self._get_labels()
        return float(np.mean(true == predicted))

    @property
    def family_accuracy(self) -> float:
        """The fraction of tested sounds with the correct instrument family."""
        true, predicted = map(_get_families, self._get_labels())
        return float(np.mean(true == predicted))

    @property
    def calibration_error(self) -> float | None:
        """The expected calibration error over ten bins; None if the classifier provides no probabilities."""
        probability = self.predictions["probability"]
        if probability.null_count:
            return None
        return compute_calibration_error(np.equal(*self._get_labels()), probability.to_numpy())

    def scores(self) -> pa.Table:
        """Return the accuracies for each instrument, each family, each fold of a manifest column, and overall.

        The columns are ``level``, ``name``, ``sounds``, ``accuracy`` and ``family_accuracy``.
        """
        true, predicted = self._get_labels()
        family = _get_families(true)
        is_correct, is_family_correct = true == predicted, family == _get_families(predicted)
        folds = {} if self.by in SPLITS else {"fold": np.array(self.predictions["fold"].to_pylist())}
        levels = {"instrument": true, "family": family, **folds, "all": np.full(len(true), "all")}
        return pa.Table.from_pylist(
            [
                {
                    "level": level,
                    "name": name,
                    "sounds": int(np.sum(column == name)),
                    "accuracy": is_correct[column == name].mean(),
                    "family_accuracy": is_family_correct[column == name].mean(),
                }
                for level, column in levels.items()
                for name in np.unique(column).tolist()
            ]
        )

    def confusion(self) -> tuple[list[str], np.ndarray]:
        """Return the instrument names, sorted by family, and the counts, of shape (true, predicted)."""
        true, predicted = self._get_labels()
        names = sorted(
            {*true.tolist(), *predicted.tolist()}, key=lambda name: (instruments.get_instrument(name).family, name)
        )
        true_one_hot, predicted_one_hot = (np.equal.outer(names, labels).astype(int) for labels in (true, predicted))
        return names, true_one_hot @ predicted_one_hot.T

    def figure(self) -> Figure:
        """Plot the confusion matrix with matplotlib. The figure's `savefig` writes it to a file."""
        title = f"{self.classifier}, by {self.by}: accuracy {self.accuracy:.1%}"
        return plot_confusion_matrix(*self.confusion(), title)

    def _repr_html_(self) -> str:
        heading = f"<p>Split by {escape(self.by)}.</p>"
        return heading + render_html_table(self.scores().to_pylist()) + render_confusion_table(*self.confusion())

    def _get_labels(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.predictions["instrument"].to_pylist()), np.array(self.predictions["predicted"].to_pylist())


def evaluate(
    store: str | Path | None = None,
    *,
    where: str | None = None,
    by: str | None = None,
    classifier: str | BaseEstimator = CLASSIFIERS[0],
    features: str = FEATURE_SETS[0],
    folds: int = DEFAULT_FOLD_COUNT,
    seed: int = 0,
    progress: Progress | None = None,
) -> Evaluation:
    """Cross-validate a classifier on a store's labelled, pitched sounds. The store is not changed.

    A residual object is always in the fold of its source note.

    Parameters
    ----------
    store
        The store's directory; by default the built-in starter.
    where
        An SQL condition on the view ``sounds``.
    by : {"note", "pitch", "library"} or a manifest column
        The groups that are held out together. Each library is one fold. The default is the strictest grouping that
        tests at least half of the sounds: library, else pitch, else note. `Evaluation.by` reports the choice.
        With ``fold`` or ``extra['fold']``, each value of that column is a fold, and sounds without one are excluded.
    classifier : {"klr", "tree", "logistic", "bayes", "lwl", "knn", "svm"} or a scikit-learn classifier
        A built-in classifier receives features whitened on its training folds; an estimator receives them unchanged.
    features : {"all", "timbre", "descriptors", "clip"}
        The timbre vector without its learned columns, the descriptors, their 48 values of Liu and Xu (``clip``), or
        descriptors and timbre together (``all``).
    folds
        The number of folds when splitting by note or pitch.

    Returns
    -------
    Evaluation
        The out-of-fold predictions and their scores.

    Raises
    ------
    InputError
        If an argument is invalid, or the selected sounds cannot be split.
    """
    builtin_name = classifier if isinstance(classifier, str) else None
    _require_choice("features", features, FEATURE_SETS)
    _require_choice("classifier", builtin_name or CLASSIFIERS[0], CLASSIFIERS)
    if folds < 2:
        raise InputError(f"folds (--folds) must be 2 or more, got {folds}")
    db = open_upgraded(store)
    data = select_labeled_sounds(db, where)
    selected_count = len(data.id)
    by = by or find_strictest_split(data, folds, seed)
    if by in SPLITS:
        groups, splits = get_groups(data, by), build_folds(data, by, folds, seed)
    else:
        fold_names = _read_manifest_folds(db, data, by)
        has_fold = fold_names != ""
        data, groups = select_rows(data, has_fold), fold_names[has_fold]
        splits = build_predefined_folds(data, groups)
    if not splits:
        raise InputError(f"the selection cannot be split by {by}: it needs two instruments, one in more than one {by}")

    vectors = build_feature_vectors(db, data, features)
    fold_predictions = []
    for index, (fold_name, train_mask, test_mask) in enumerate(splits):
        if progress:
            progress("evaluating", index, len(splits))
        inputs = (
            vectors @ compute_whitening_matrix(vectors[train_mask], data.instrument[train_mask])
            if builtin_name
            else vectors
        )
        train_data, test_data = select_rows(data, train_mask), select_rows(data, test_mask)
        model = _fit_classifier(classifier, inputs[train_mask], train_data, groups[train_mask], seed)
        fold_predictions.append(_predict_fold(model, inputs[test_mask], test_data, fold_name))
    predictions = pa.concat_tables(fold_predictions).sort_by("id")
    untested, without_fold = len(data.id) - len(predictions), selected_count - len(data.id)
    return Evaluation(builtin_name or type(classifier).__name__, by, predictions, untested, without_fold)


def select_labeled_sounds(store: Store, where: str | None) -> TrainingData:
    """Return the labelled, pitched rows of ``sounds`` that satisfy the SQL condition `where`.

    Raises `InputError` if there are none.
    """
    ids = select_ids(store, where or "true")
    data = load_training_data(store)
    data = select_rows(data, (data.kind != "example") & np.isin(data.id, ids))
    if not len(data.id):
        predicate = f"satisfies where={where!r}" if where else "is stored"
        raise InputError(f"no sound with a known instrument and a pitch {predicate}")
    return data


def build_feature_vectors(store: Store, data: TrainingData, features: str) -> np.ndarray:
    """Return a feature vector for each row of `data`, of shape (rows, features).

    Parameters
    ----------
    features : {"all", "timbre", "descriptors", "clip"}
        ``timbre`` is the engine's timbre vector without the learned columns, which were trained on all of the
        starter's notes and would leak their labels. ``descriptors`` is the descriptors' feature matrix, and ``clip``
        its 48 values of Liu and Xu. ``all`` is descriptors and timbre, scaled to equal total variance.
    """
    timbre = np.delete(data.timbre, engine.LEARNED_COLUMNS, axis=1)
    if features == "timbre":
        return timbre
    columns = ["clip_vector"] if features == "clip" else descriptors.FEATURE_COLUMNS
    vectors_by_id = descriptors.feature_matrix(read_sound_columns(store, data.id.tolist(), columns), columns)
    id_ranks = data.id.argsort().argsort()
    descriptor_vectors = vectors_by_id[id_ranks]
    if features != "all":
        return descriptor_vectors
    return np.hstack([block / (np.sqrt(block.var(axis=0).sum()) or 1) for block in (descriptor_vectors, timbre)])


def _require_choice(parameter: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{parameter} (--{parameter}) must be one of {', '.join(choices)}, got {value!r}")


def _read_manifest_folds(store: Store, data: TrainingData, by: str) -> np.ndarray:
    """Return each row's value in the manifest column `by`, or "". A residual object inherits that of its source."""
    column = to_snake_case(re.sub(r"^extra\[(.*)]$", r"\1", by))
    source_ids = data.source_id.tolist()
    extras = read_extra_metadata(store, source_ids)
    fold_names = np.array([extras.get(source_id, {}).get(column) or "" for source_id in source_ids])
    if not (fold_names != "").any():
        columns = ", ".join(sorted({name for extra in extras.values() for name in extra})) or "they have none"
        raise InputError(
            f"by (--by) must be one of {', '.join(SPLITS)}, or a manifest column of these sounds ({columns}), "
            f"got {by!r}"
        )
    return fold_names


def _fit_classifier(classifier: Any, vectors: np.ndarray, data: TrainingData, groups: np.ndarray, seed: int) -> Any:
    if classifier == "klr":
        return fit_model(vectors, data.instrument, groups=groups, weights=compute_row_weights(data), seed=seed)
    estimator = create_baseline(classifier) if isinstance(classifier, str) else clone(classifier)
    return estimator.fit(vectors, data.instrument)


def _predict_fold(model: Any, vectors: np.ndarray, data: TrainingData, fold_name: str) -> pa.Table:
    confidence = model.predict_proba(vectors).max(axis=1) if hasattr(model, "predict_proba") else [None] * len(vectors)
    return pa.table(
        {
            "id": data.id,
            "fold": [fold_name] * len(vectors),
            "instrument": data.instrument,
            "predicted": model.predict(vectors),
            "probability": pa.array(confidence, pa.float64()),
        }
    )


def _get_families(names: np.ndarray) -> np.ndarray:
    return np.array([instruments.get_instrument(name).family for name in names.tolist()])
