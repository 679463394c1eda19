"""Erasing what was removed or corrected: the undo data, the models fitted to it, and the index's free blocks."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from mirkdd.classify import Model
from mirkdd.instruments import UNKNOWN
from mirkdd.store.edits import apply_updates
from mirkdd.store.models import insert_default_model, read_default_model_row, set_default_model
from mirkdd.store.opening import Store
from mirkdd.store.transaction import Transaction, open_transaction

type Refit = Callable[[Transaction, Mapping[str, Any]], tuple[Model, dict[str, Any]] | None]
"""Fits a replacement for a row of ``models``, and returns it with its columns; None if too few sounds remain."""

_log = logging.getLogger("mirkdd")


def purge_edits(store: Store, refit: Refit) -> int:
    """Make every edit final in one commit, and return the number of edits.

    `refit` is called only if the default model has to be deleted.
    """
    with open_transaction(store, scrub=True) as changes:
        edit_count = changes.finalize_edits()
        default_model = read_default_model_row(changes)
        deleted_ids = _delete_stale_models(changes)
        outcome = "The default model is unchanged."
        if default_model and default_model["id"] in deleted_ids:
            [(ancestor_id,)] = changes.execute("SELECT default_model_id FROM idx.store")
            if refitted := refit(changes, default_model):
                model_id = insert_default_model(changes, refitted[0], parent_id=ancestor_id, **refitted[1])
                outcome = f"Model {model_id}, fitted to the remaining sounds, is the default."
            else:
                set_default_model(changes, None)
                outcome = "The store has no default model now: run `mirkdd train`."
        _clear_references(changes)
    if deleted_ids:
        model_list = ", ".join(map(str, deleted_ids))
        _log.warning("Deleted the models that were fitted to removed or corrected sounds: %s. %s", model_list, outcome)
    return edit_count


def _delete_stale_models(changes: Transaction) -> list[int]:
    """Delete the models that hold removed or corrected sounds, and return their ids.

    A reference to one, as a parent or as the default, moves to its nearest remaining ancestor.
    """
    sounds = changes.scan("sounds")
    stale_ids = changes.execute(
        f"""SELECT id FROM idx.models WHERE is_stale
        UNION SELECT model_id FROM (SELECT id AS model_id, unnest(trained_on) AS id FROM idx.models)
            ANTI JOIN {sounds} USING (id)
        UNION SELECT id FROM (SELECT id, unnest(instruments) AS instrument FROM idx.models) m
            ANTI JOIN {sounds} USING (instrument)
        ORDER BY ALL"""
    )
    # Until one has been purged, only a starter's model has no parent.
    starter_parts = [
        part
        for (part,) in changes.execute(
            "SELECT part FROM idx.models, idx.store WHERE parent_id IS NULL AND purged_starter_model IS NULL"
        )
    ]
    for (model_id,) in stale_ids:
        [(parent_id, part)] = changes.execute(
            "DELETE FROM idx.models WHERE id = ? RETURNING parent_id, part", [model_id]
        )
        changes.retire_part("models", part)
        changes.execute("UPDATE idx.models SET parent_id = ? WHERE parent_id = ?", [parent_id, model_id])
        changes.execute("UPDATE idx.store SET default_model_id = ? WHERE default_model_id = ?", [parent_id, model_id])
        if part in starter_parts:
            changes.execute("UPDATE idx.store SET purged_starter_model = ?", [part])
    return [model_id for (model_id,) in stale_ids]


def _clear_references(changes: Transaction) -> None:
    """Clear what the remaining rows record about removed sounds, and predictions of a removed instrument."""
    sounds = changes.scan("sounds")
    changes.execute("UPDATE idx.steps SET match_instrument = NULL, match_midi = NULL WHERE match_id IS NULL")
    changes.execute(f"DELETE FROM idx.mapped WHERE id NOT IN (SELECT id FROM {sounds})")
    predictions = changes.fetch_table(
        f"""SELECT id, NULL::VARCHAR AS predicted_instrument, NULL::FLOAT AS predicted_probability FROM {sounds}
        WHERE origin <> 'residual' AND predicted_instrument <> '{UNKNOWN}'
        AND predicted_instrument NOT IN (SELECT instrument FROM {sounds} WHERE instrument IS NOT NULL)"""
    )
    apply_updates(changes, predictions)
