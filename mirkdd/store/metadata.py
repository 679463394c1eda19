"""Metadata: ``sounds.extra``, and ``runs.extra``, which is the same in all runs with one content hash."""

from collections.abc import Mapping

import pyarrow as pa

from mirkdd.store.edits import apply_sound_updates
from mirkdd.store.opening import Store
from mirkdd.store.transaction import Edit, Transaction, open_transaction

type Metadata = Mapping[str, str]
"""Text values by lower snake case key. In an update, an empty value deletes its key."""

_SCHEMA = pa.schema({"content_hash": pa.string(), "extra": pa.map_(pa.string(), pa.string())})
_STORED_METADATA_SQL = """SELECT content_hash, arg_max(extra, id) AS extra FROM idx.runs
    WHERE content_hash IN ({}) GROUP BY ALL"""


def merge_metadata(stored: Metadata | None, update: Metadata) -> dict[str, str]:
    """Return `stored` with the keys of `update` set, and without those whose new value is empty."""
    return {key: value for key, value in {**(stored or {}), **update}.items() if value}


def read_run_metadata(changes: Transaction, content_hashes: list[str]) -> dict[str, Metadata | None]:
    """Return ``runs.extra`` for each of `content_hashes` that has a run; None where it has never been set."""
    return dict(changes.execute(_STORED_METADATA_SQL.format("SELECT unnest(?::VARCHAR[])"), [content_hashes]))


def update_run_metadata(store: Store, updates: Mapping[str, Metadata], edit: Edit) -> int:
    """Merge `updates`, by content hash, into ``runs.extra`` in one undoable commit.

    Returns
    -------
    int
        The number of recordings whose metadata changed. A hash that has no run is ignored.
    """
    with open_transaction(store, edit) as changes:
        return apply_run_metadata(changes, updates)


def update_metadata(
    store: Store, run_updates: Mapping[str, Metadata], file_updates: Mapping[int, Metadata], edit: Edit
) -> tuple[int, int]:
    """Merge `run_updates`, by content hash, into ``runs.extra``, and `file_updates`, by file id, into ``sounds.extra``.

    Returns
    -------
    recording_count, sound_count
        How many of each changed. It is one undoable commit.
    """
    with open_transaction(store, edit) as changes:
        sql = f"SELECT id, file_id, extra FROM {changes.scan('sounds')} WHERE file_id IN (SELECT unnest(?::BIGINT[]))"
        sound_updates = [
            {"id": sound_id, "extra": merged}
            for sound_id, file_id, stored in changes.execute(sql, [list(file_updates)])
            if (merged := merge_metadata(stored, file_updates[file_id])) != (stored or {})
        ]
        return apply_run_metadata(changes, run_updates), apply_sound_updates(changes, sound_updates)


def list_stored_paths(store: Store) -> list[tuple[str, str | None, int | None]]:
    """Return (path, content hash, None) for each separated recording, and (path, None, file id) for each ingested file.

    The file id is the one that the sounds are listed under.
    """
    return store.fetch_rows(
        """SELECT path, content_hash, NULL FROM runs WHERE path IS NOT NULL UNION
        SELECT path, NULL, coalesce(duplicate_of, id) FROM files WHERE path IS NOT NULL AND origin = 'recorded'"""
    )


def apply_run_metadata(changes: Transaction, updates: Mapping[str, Metadata]) -> int:
    """Do `update_run_metadata` as part of a larger commit."""
    changed = {
        content_hash: merged
        for content_hash, stored in read_run_metadata(changes, list(updates)).items()
        if (merged := merge_metadata(stored, updates[content_hash])) != (stored or {})
    }
    if changed:
        replace_run_metadata(changes, metadata_to_table(changed))
    return len(changed)


def metadata_to_table(metadata: Mapping[str, Metadata]) -> pa.Table:
    """Convert metadata by content hash to the table that `replace_run_metadata` takes."""
    return pa.table([list(metadata), list(metadata.values())], schema=_SCHEMA)


def replace_run_metadata(changes: Transaction, metadata: pa.Table) -> None:
    """Replace ``runs.extra`` from a table of ``content_hash`` and ``extra``, saving the previous values for undo."""
    changes.con.register("new_metadata", metadata)
    changes.save_for_undo("run_metadata", _STORED_METADATA_SQL.format("SELECT content_hash FROM new_metadata"))
    changes.execute("UPDATE idx.runs r SET extra = n.extra FROM new_metadata n WHERE n.content_hash = r.content_hash")
