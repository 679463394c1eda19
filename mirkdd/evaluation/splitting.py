"""The folds of a cross-validation: which sounds are used for training, and which for testing."""

from typing import NamedTuple

import numpy as np

from mirkdd.evaluation import SPLITS
from mirkdd.store import TrainingData, group_by_note


class Fold(NamedTuple):
    """A named split into two boolean masks, each of shape (rows,)."""

    name: str
    train_mask: np.ndarray
    test_mask: np.ndarray


def get_groups(data: TrainingData, by: str) -> np.ndarray:
    """Return each row's note, pitch or library, as `by` selects. The rows of a group are held out together."""
    return {"note": group_by_note(data), "pitch": data.midi, "library": data.library}[by]


def build_folds(data: TrainingData, by: str, fold_count: int, seed: int) -> list[Fold]:
    """Return up to `fold_count` folds grouped by `by`, or one fold per library.

    A row is tested only if its instrument occurs in the fold's training rows.
    """
    groups = get_groups(data, by)
    if by == "library":
        return build_predefined_folds(data, groups)
    return _build_masks(data, _assign_folds(groups, data.instrument, fold_count, seed), exclude_test_files=False)


def build_predefined_folds(data: TrainingData, fold_names: np.ndarray) -> list[Fold]:
    """Return a fold for each distinct value of `fold_names`, which has shape (rows,).

    A file that occurs in two folds is excluded from training while either is tested.
    """
    return _build_masks(data, fold_names, exclude_test_files=True)


def find_strictest_split(data: TrainingData, fold_count: int, seed: int) -> str:
    """Return the strictest of `SPLITS` that tests at least half of the rows, so that its score is representative."""
    for by in reversed(SPLITS[1:]):
        tested_count = sum(fold.test_mask.sum() for fold in build_folds(data, by, fold_count, seed))
        if 2 * tested_count >= len(data.id):
            return by
    return SPLITS[0]


def _build_masks(data: TrainingData, fold_names: np.ndarray, *, exclude_test_files: bool) -> list[Fold]:
    folds = []
    for name in np.unique(fold_names):
        train_mask = fold_names != name
        if exclude_test_files:
            train_mask &= ~np.isin(data.file_id, data.file_id[~train_mask])
        test_mask = (fold_names == name) & np.isin(data.instrument, data.instrument[train_mask])
        if test_mask.any() and len(np.unique(data.instrument[train_mask])) > 1:
            folds.append(Fold(str(name), train_mask, test_mask))
    return folds


def _assign_folds(groups: np.ndarray, instrument: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Return each row's fold number, from 1. Groups are assigned round-robin, stratified by instrument."""
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    shuffle_keys = np.random.default_rng(seed).random(len(first_rows))
    group_ranks = np.lexsort((shuffle_keys, instrument[first_rows])).argsort()
    return (group_ranks % fold_count + 1)[group_indices]
