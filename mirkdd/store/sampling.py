"""Splitting, subsampling and weighting the training rows."""

import numpy as np

from mirkdd.engine import Classifier
from mirkdd.store.training import TrainingData

MAX_TRAINING_ROWS = 150_000
"""The maximum number of rows that a model is fitted to."""
HELD_OUT_DIVISOR = 5
USER_WEIGHT = 4.0
"""The weight of a user's library relative to a starter library with as many notes."""
PSEUDO_LABEL_WEIGHTS = {"named": 0.5, "blind": 0.125}
"""The same for pseudo-labels, by the mode of their run. The line-up of a named run is provided by the user."""
NEW_INSTRUMENT_WEIGHT = 2.0
"""The relative weight of an instrument that the starter lacks, which the timbre networks confuse with others."""
SOURCE_ROW_WEIGHT = 5.0
"""The weight of a note relative to each row derived from it, so that synthetic rows do not dominate real ones."""


def select_rows(data: TrainingData, rows: np.ndarray) -> TrainingData:
    """Return the rows of `data` that `rows`, a boolean mask or an array of indices, selects."""
    return TrainingData(**{name: column[rows] for name, column in vars(data).items()})


def concatenate_rows(first: TrainingData, second: TrainingData) -> TrainingData:
    """Return the rows of `first` followed by those of `second`."""
    return TrainingData(**{name: np.concatenate([column, vars(second)[name]]) for name, column in vars(first).items()})


def compute_group_ids(*columns: np.ndarray) -> np.ndarray:
    """Return a group id from 0 for each row, shape (rows,). Rows that are equal in all `columns` share an id."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, value_indices = np.unique(column, return_inverse=True)
        codes = codes * len(values) + value_indices
    return np.unique(codes, return_inverse=True)[1]


def group_by_player(data: TrainingData) -> np.ndarray:
    """Return a group id for each row, shape (rows,), by player: one instrument in one library."""
    return compute_group_ids(data.instrument, data.library, data.origin)


def group_by_note(data: TrainingData) -> np.ndarray:
    """Return a group id for each row, shape (rows,), by note.

    A note is one pitch of one recording, however often it is stored, with all rows derived from it. A split into
    training and test rows must keep each group together.
    """
    return compute_group_ids(data.file_id, data.midi)


def mark_held_out(data: TrainingData) -> np.ndarray:
    """Return a mask, shape (rows,), of a fifth of each player's notes, or of one note if it has two to four.

    The selection depends only on the notes, so adding residual objects does not change it.
    """
    note_ids = group_by_note(data)
    first_rows = np.unique(note_ids, return_index=True)[1]
    player_ids = group_by_player(data)[first_rows]
    note_counts = np.bincount(player_ids)
    quotas = np.maximum(note_counts // HELD_OUT_DIVISOR, note_counts > 1)
    is_held_out = _rank_within_groups(player_ids, data.source_id[first_rows]) < quotas[player_ids]
    return is_held_out[note_ids]


def mark_subsample(data: TrainingData, max_rows: int) -> np.ndarray:
    """Return a mask, shape (rows,), of about `max_rows` rows at most. Only the largest players lose rows."""
    ranks = _rank_within_groups(group_by_player(data), data.id)
    return ranks <= np.sort(ranks)[:max_rows][-1]


def compute_row_weights(data: TrainingData) -> np.ndarray:
    """Return a weight for each row, shape (rows,), with a mean of 1.

    The starter's instruments have equal total weights. Within an instrument, a player's weight is the square root of
    its number of notes, regardless of the rows derived from them, times `USER_WEIGHT` for the user's players. So 12
    notes of the user weigh as much as 192 of the starter.
    """
    player_ids, instrument_ids = group_by_player(data), compute_group_ids(data.instrument)
    source_rows = np.unique(data.source_id, return_index=True)[1]
    source_counts = np.bincount(player_ids[source_rows])
    weight = np.where(data.kind == "sound", SOURCE_ROW_WEIGHT, 1)
    weight *= (np.sqrt(source_counts) / np.bincount(player_ids, weight))[player_ids]
    origin_weights = {"starter": 1.0, **PSEUDO_LABEL_WEIGHTS}
    weight *= np.select(
        [data.origin == origin for origin in origin_weights], list(origin_weights.values()), USER_WEIGHT
    )
    weight /= np.bincount(instrument_ids, weight)[instrument_ids]
    is_starter_instrument = np.isin(instrument_ids, instrument_ids[data.origin == "starter"])
    weight *= np.where(is_starter_instrument, 1, NEW_INSTRUMENT_WEIGHT)
    return weight / weight.mean()


def compute_weighted_accuracy(
    classifier: Classifier, test: TrainingData, allowed_classes: np.ndarray | None = None
) -> float:
    """Return the accuracy on `test`, weighted as in training. `allowed_classes` restricts the predictions."""
    is_allowed = True if allowed_classes is None else np.isin(classifier.classes_, allowed_classes)
    predicted = classifier.classes_[(classifier.predict_proba(test.timbre) * is_allowed).argmax(axis=1)]
    return float(np.average(predicted == test.instrument, weights=compute_row_weights(test)))


def _rank_within_groups(groups: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return each row's rank in its group by id·φ modulo 1, so that the lowest ranks are spread evenly over the ids."""
    order = np.lexsort((ids * (np.sqrt(5) - 1) / 2 % 1, groups))
    ranks = np.empty(len(ids), int)
    ranks[order] = np.arange(len(ids)) - np.searchsorted(groups[order], groups[order])
    return ranks
