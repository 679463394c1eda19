"""Undoing an edit from the rows that it saved. Everything else that was written since then is preserved.

``saved.source`` says what a saved part holds:

- the name of a table: its previous rows;
- ``corrections``: the id and the previous values of the changed columns of sounds;
- ``run_metadata``: the previous ``runs.extra`` of recordings, by content hash;
- ``added_runs``, ``added_files``: the ids of what replaced the saved rows, which undoing removes.
"""

import pyarrow as pa

from mirkdd.errors import InputError
from mirkdd.store.edits import apply_updates, remove_where
from mirkdd.store.label_conflicts import list_runs_of_sounds, resolve_label_conflicts
from mirkdd.store.matches import refresh_matches
from mirkdd.store.metadata import merge_metadata, metadata_to_table, read_run_metadata, replace_run_metadata
from mirkdd.store.opening import Store
from mirkdd.store.runs import RUN_TABLES, remove_runs
from mirkdd.store.transaction import UNDO_RETENTION_DAYS, Transaction, open_transaction

_REPLACEMENT_KEYS = dict.fromkeys(RUN_TABLES, "run_id") | {"files": "id", "steps": "(run_id, step)"}
"""For each table of the index, the key by which saved rows replace the current ones."""


def undo_edit(store: Store) -> str:
    """Undo the latest edit that is not final, and return its description. Raise `InputError` if there is none."""
    with open_transaction(store) as changes:
        saved = changes.execute(
            """SELECT description, source, part FROM idx.saved
            WHERE edit_id = (SELECT arg_max(edit_id, position) FROM idx.saved) ORDER BY position DESC"""
        )
        if not saved:
            raise InputError(
                f"there is nothing to undo in {store.root}: an edit is kept for {UNDO_RETENTION_DAYS} days"
            )
        restored_sound_ids = []
        # An added run is removed last, since the saved rows may include some of its rows.
        for _, source, part in sorted(saved, key=lambda row: row[1] == "added_runs"):
            rows = changes.fetch_table(f"FROM {changes.scan('undo', part)}")
            changes.drop_undo_data("part = ?", [part])
            _restore_rows(changes, source, rows)
            if source in ("sounds", "corrections"):
                restored_sound_ids += rows["id"].to_pylist()
        _deduplicate_files(changes)
        _remove_orphans(changes)
        resolve_label_conflicts(changes, list_runs_of_sounds(changes, restored_sound_ids))
        refresh_matches(changes, stale=True)
    return saved[0][0]


def _restore_rows(changes: Transaction, source: str, rows: pa.Table) -> None:
    changes.con.register("restored", rows)
    if source == "corrections":
        apply_updates(changes, rows)
    elif source == "run_metadata":
        replace_run_metadata(changes, rows)
    elif source == "added_runs":
        remove_runs(changes, rows["id"].to_pylist())
    elif source == "added_files":
        remove_where(changes, "file_id IN (FROM restored)")
    elif source == "runs":  # of a run that still exists, an edit changes only the run hash; its path may be newer
        changes.execute("UPDATE idx.runs r SET key = restored.key FROM restored WHERE restored.id = r.id")
        _reinsert_runs(changes)
    elif source in _REPLACEMENT_KEYS:
        key = _REPLACEMENT_KEYS[source]
        changes.execute(f"DELETE FROM idx.{source} WHERE {key} IN (SELECT {key} FROM restored)")
        changes.execute(f"INSERT INTO idx.{source} BY NAME FROM restored")
    else:
        changes.append("examples" if source == "examples" else "sounds", rows)


def _reinsert_runs(changes: Transaction) -> None:
    """Insert the removed runs of ``restored``. Their metadata overrides that of runs of the recording added since."""
    removed_runs_sql = "FROM restored ANTI JOIN idx.runs USING (id)"
    restored = dict(changes.execute(f"SELECT content_hash, extra {removed_runs_sql} WHERE content_hash NOT NULL"))
    current = read_run_metadata(changes, list(restored))
    changes.execute(f"INSERT INTO idx.runs BY NAME {removed_runs_sql}")
    replace_run_metadata(
        changes,
        metadata_to_table(
            {
                content_hash: merge_metadata(metadata, restored[content_hash] or {})
                for content_hash, metadata in current.items()
                if metadata != restored[content_hash]
            }
        ),
    )


def _deduplicate_files(changes: Transaction) -> None:
    """If a removed file has been ingested again, prefer the restored sounds, which have their corrections."""
    changes.execute(
        """UPDATE idx.files f SET duplicate_of = first.id
        FROM (SELECT origin, content_hash, min(id) AS id FROM idx.files WHERE duplicate_of IS NULL
            GROUP BY ALL HAVING count(*) > 1) first
        WHERE f.origin = first.origin AND f.content_hash = first.content_hash AND f.id <> first.id"""
    )
    same_path_sql = (
        "SELECT 1 FROM idx.files g WHERE g.path = f.path AND g.origin = 'recorded' AND f.origin = 'recorded'"
    )
    changes.execute(
        f"DELETE FROM idx.files f WHERE EXISTS ({same_path_sql} AND g.id < f.id AND g.content_hash = f.content_hash)"
    )
    changes.execute(
        f"UPDATE idx.files f SET path = NULL, path_key = NULL WHERE EXISTS ({same_path_sql} AND g.id > f.id)"
    )


def _remove_orphans(changes: Transaction) -> None:
    """Remove restored rows whose file has changed since the edit, and files that have no sounds."""
    has_no_file = "file_id NOT IN (SELECT id FROM idx.files WHERE duplicate_of IS NULL) AND file_id IS NOT NULL"
    remove_where(changes, f"{has_no_file} OR source_id NOT IN (SELECT id FROM {changes.scan('sounds')})")
    changes.execute(
        f"""DELETE FROM idx.files f
        WHERE NOT EXISTS (FROM {changes.scan("sounds")} s WHERE s.file_id = coalesce(f.duplicate_of, f.id))"""
    )
