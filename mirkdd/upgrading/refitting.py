"""Replacing a store's default model, by the starter's or by one that is refitted to the previous model's sounds."""

import shutil
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from mirkdd.classify import Model
from mirkdd.store import (
    MAX_TRAINING_ROWS,
    Connection,
    Transaction,
    compute_row_weights,
    concatenate_rows,
    get_part_path,
    group_by_note,
    has_received_model,
    insert_default_model,
    insert_model,
    list_starter_sound_ids,
    load_default_model_row,
    load_model,
    mark_subsample,
    open_starter,
    read_default_model_row,
    read_last_row_ids,
    read_uncommitted_pseudo_labels,
    read_uncommitted_training_data,
    select_rows,
    set_default_model,
    update_model_timbre_hash,
    update_purged_starter_model,
)
lazy from mirkdd.classify import Hyperparameters, tune_hyperparameters


def has_starter_model(con: Connection) -> bool:
    """Return whether a store has received this release's starter, whose model keeps its file name in every store."""
    return has_received_model(con, load_default_model_row(open_starter())["part"])


def replace_default_model(changes: Transaction) -> int | None:
    """Replace the store's default model, if it has one, by one for the current vectors. Return its id if it is new.

    A model that the user trained is refitted to the same sounds, and not to all: the user may have rolled back from a
    later model, or validation may have rejected it. The starter's model is also stored, as a rollback target, unless
    `purge` deleted its predecessor: it contains the notes that the user removed.
    """
    if (old_row := read_default_model_row(changes)) is None:
        return None
    starter_row = load_default_model_row(open_starter())
    starter_ids = list_starter_sound_ids(changes)
    is_purged = update_purged_starter_model(changes, starter_row["part"])
    is_trained = old_row["parent_id"] is not None or not starter_ids or is_purged
    refitted = refit_model(changes, old_row) if is_trained else None
    default_id = None
    if not is_purged and (starter_ids or not refitted):
        default_id = _add_starter_model(changes, starter_row, starter_ids)
    if refitted:
        model, columns = refitted
        return insert_default_model(changes, model, parent_id=default_id, **columns)
    set_default_model(changes, default_id)
    return None if default_id == old_row["id"] else default_id


def _add_starter_model(changes: Transaction, row: dict, starter_ids: list[int]) -> int:
    """Return the id of the starter's model, which is added, without a parent, if the store lacks it."""
    if (model_id := update_model_timbre_hash(changes, row["part"], row["timbre_hash"])) is not None:
        return model_id
    copy_file = partial(shutil.copyfile, get_part_path(open_starter().root, "models", row["part"]))
    settings = {name: value for name, value in row["settings"] if name != "tuned_with_model"}
    return insert_model(
        changes,
        changes.add_part("models", copy_file, name=row["part"]),
        parent_id=None,
        instruments=row["instruments"],
        trained_on=starter_ids,
        objects=row["objects"],
        scores=dict(row["scores"]),
        settings=settings | read_last_row_ids(changes),
    )


def refit_model(changes: Transaction, old_row: Mapping[str, Any]) -> tuple[Model, dict[str, Any]] | None:
    """Fit a model to the store's starter notes and to the remaining sounds of `old_row`, a row of ``models``.

    Returns
    -------
    model, columns
        The model, with its columns for `insert_default_model`; or None if fewer than two instruments remain.
    """
    data = read_uncommitted_training_data(changes)
    data = select_rows(data, np.isin(data.source_id, old_row["trained_on"] or []) | (data.origin == "starter"))
    if len(instruments := np.unique(data.instrument)) < 2:
        return None
    training_rows = data = select_rows(data, mark_subsample(data, MAX_TRAINING_ROWS))
    if (data.origin == "starter").any() and (starter_model := load_model(open_starter())):
        settings = Hyperparameters.from_model(starter_model)
    else:
        groups, weights = group_by_note(data), compute_row_weights(data)
        settings = tune_hyperparameters(data.timbre, data.instrument, groups=groups, weights=weights)
    if old_row["settings"].get("guesses", "0") != "0":
        pseudo_labels = read_uncommitted_pseudo_labels(changes, instruments.tolist())
        training_rows = concatenate_rows(data, pseudo_labels) if len(pseudo_labels.id) else data
    model = settings.fit(training_rows.timbre, training_rows.instrument, compute_row_weights(training_rows))
    hyperparameters = {"gamma": model.kernel.gamma, "penalty": model.penalty, "temperature": model.temperature}
    return model, {
        "trained_on": np.unique(data.source_id),
        "objects": len(training_rows.id),
        "settings": hyperparameters
        | {"guesses": len(training_rows.id) - len(data.id), "refitted_from_model": old_row["id"]},
    }
