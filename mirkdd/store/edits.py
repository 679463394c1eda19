"""Correcting and removing sounds, together with the rows derived from them. The affected parts are rewritten.

If it is passed an `Edit`, each function first saves the rows that it changes, so that `undo_edit` can restore them.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from mirkdd.errors import InputError
from mirkdd.store.conditions import select_matching_ids
from mirkdd.store.matches import refresh_matches
from mirkdd.store.opening import Store
from mirkdd.store.parts import list_part_names
from mirkdd.store.sounds import Sound, add_family, sounds_to_table
from mirkdd.store.transaction import Edit, Transaction, open_transaction

_INHERITED_COLUMNS = {"sounds": ("instrument", "family", "library", "technique"), "examples": ("instrument",)}


@dataclass(frozen=True)
class Removed:
    """The numbers of rows that a removal deleted."""

    sounds: int
    derived: int
    """Residual objects that were made from those sounds."""
    examples: int
    runs: int = 0

    def __add__(self, other: Removed) -> Removed:
        return Removed(*(count + vars(other)[name] for name, count in vars(self).items()))


def select_ids(store: Store, where: str) -> list[int]:
    """Return the sorted ids of the sounds that meet the SQL condition `where`."""
    with store.read() as con:
        return select_matching_ids(con, where).tolist()


def update_sounds(store: Store, updates: Sequence[Sound], edit: Edit | None = None) -> int:
    """Set columns of stored sounds in one commit.

    A new instrument propagates to the sound's residual objects and examples, and setting it to None removes them. They
    always inherit their instrument, so an update that sets the instrument of a derived sound is skipped.

    Parameters
    ----------
    updates
        For each sound, its ``id`` and the new values by column name.

    Returns
    -------
    int
        The number of sounds that were updated. Unknown ids are ignored.

    Raises
    ------
    InputError
        If an update sets a lineage column, such as ``file_id``.
    """
    with open_transaction(store, edit) as changes:
        return apply_sound_updates(changes, updates)


def apply_sound_updates(changes: Transaction, updates: Sequence[Sound]) -> int:
    """Do `update_sounds` as part of a larger commit."""
    groups: dict[frozenset[str], dict[int, Sound]] = {}
    for update in map(add_family, updates):
        groups.setdefault(frozenset(update), {})[int(update["id"])] = update
    updated_count = 0
    schema = changes.get_schema("sounds")
    for keys, group in groups.items():
        if lineage_columns := keys & {"origin", "file_id", "run_id", "step", "source_id"}:
            raise InputError(f"{min(lineage_columns)} cannot be changed: it records the lineage of a sound")
        table = sounds_to_table(list(group.values()), pa.schema(field for field in schema if field.name in keys))
        if keys & {"timbre", "shape"}:
            changes.require_compatible(table)
        if "instrument" in keys:
            derived_ids = changes.fetch_table(f"SELECT id FROM {changes.scan('sounds')} WHERE source_id IS NOT NULL")
            table = table.filter(pc.invert(pc.is_in(table["id"], derived_ids["id"].combine_chunks())))
        updated_count += apply_updates(changes, table)
    if any(not name.startswith("predicted_") for keys in groups for name in keys - {"id"}):
        refresh_matches(changes, stale=True)
    return updated_count


def remove_sounds(store: Store, ids: Collection[int], edit: Edit | None = None) -> Removed:
    """Remove the sounds `ids` with their residual objects and examples, and each file that has no sound left."""
    with open_transaction(store, edit) as changes:
        changes.con.register("selected_ids", pa.table({"id": pa.array(list(ids), pa.int64())}))
        return remove_where(changes, "id IN (FROM selected_ids)")


def remove_where(changes: Transaction, condition: str) -> Removed:
    """Do `remove_sounds` for the sounds that meet the trusted SQL `condition`, as part of a larger commit."""
    removed_rows = changes.fetch_table(f"SELECT id, file_id, run_id FROM {changes.scan('sounds')} WHERE {condition}")
    if not len(removed_rows):
        return Removed(0, 0, 0)
    changes.con.register("removed_rows", removed_rows)
    is_derived = "source_id IN (SELECT id FROM removed_rows)"
    sound_count = delete_rows(changes, "sounds", f"id IN (SELECT id FROM removed_rows) OR {is_derived}")
    example_count = delete_rows(changes, "examples", is_derived)
    for column in ("match_id", "stem_match_id"):
        modify_index_rows(changes, "steps", f"{column} IN (SELECT id FROM removed_rows)", f"{column} = NULL")
    modify_index_rows(changes, "runs", "id IN (SELECT run_id FROM removed_rows)", "key = NULL")
    emptied_files_sql = f"SELECT file_id FROM removed_rows EXCEPT SELECT file_id FROM {changes.scan('sounds')}"
    modify_index_rows(changes, "files", f"coalesce(duplicate_of, id) IN ({emptied_files_sql})")
    refresh_matches(changes, stale=True)
    return Removed(len(removed_rows), sound_count - len(removed_rows), example_count)


def modify_index_rows(changes: Transaction, table: str, condition: str, assignment: str | None = None) -> None:
    """Apply the SQL `assignment` to the rows of the index `table` that meet `condition`; if None, delete them."""
    changes.save_for_undo(table, f"FROM idx.{table} WHERE {condition}")
    statement = f"UPDATE idx.{table} SET {assignment}" if assignment else f"DELETE FROM idx.{table}"
    changes.execute(f"{statement} WHERE {condition}")


def apply_updates(changes: Transaction, updates: pa.Table) -> int:
    """Do `update_sounds` for a table of ``id`` and the new values, as part of a larger commit."""
    changes.con.register("updates", updates)
    columns = ", ".join(f'"{name}"' for name in updates.column_names)
    changes.save_for_undo(
        "corrections", f"SELECT {columns} FROM {changes.scan('sounds')} WHERE id IN (SELECT id FROM updates)"
    )
    for kind, inherited in _INHERITED_COLUMNS.items():
        if "instrument" in updates.column_names:
            delete_rows(changes, kind, "source_id IN (SELECT id FROM updates WHERE instrument IS NULL)")
        _copy_update_columns(changes, kind, "source_id", [name for name in inherited if name in updates.column_names])
    return _copy_update_columns(changes, "sounds", "id", [name for name in updates.column_names if name != "id"])


def _copy_update_columns(changes: Transaction, kind: str, key: str, columns: list[str]) -> int:
    """Copy `columns` from ``updates`` to the rows whose column `key` is the id of an update."""
    if not columns:
        return 0
    values = ", ".join(f'CASE WHEN u.id IS NULL THEN p."{name}" ELSE u."{name}" END AS "{name}"' for name in columns)
    query_template = f"SELECT p.* REPLACE ({values}) FROM {{}} p LEFT JOIN updates u ON u.id = p.{key}"
    return _rewrite_matching_parts(changes, kind, f"{key} IN (SELECT id FROM updates)", query_template)


def delete_rows(changes: Transaction, kind: str, condition: str) -> int:
    """Delete the rows of `kind` (sounds or examples) that meet `condition`, without cascading. Return their number."""
    return _rewrite_matching_parts(changes, kind, condition, f"FROM {{}} WHERE ({condition}) IS NOT TRUE", save=True)


def _rewrite_matching_parts(
    changes: Transaction, kind: str, condition: str, query_template: str, *, save: bool = False
) -> int:
    """Rewrite each part that has rows meeting `condition`, and return the number of those rows.

    `query_template` selects a part's new rows, with ``{}`` for the old ones. `save` keeps the matching rows for undo.
    """
    total_count = 0
    for name in list_part_names(changes.con, kind):
        matching_rows_sql = f"FROM {changes.scan(kind, name)} WHERE {condition}"
        [(row_count,)] = changes.execute(f"SELECT count(*) {matching_rows_sql}")
        if row_count:
            if save:
                changes.save_for_undo(kind, matching_rows_sql)
            changes.rewrite_part(kind, name, query_template.format)
        total_count += row_count
    return total_count
