"""Reading the rows of a starter, and the updates by which `upgrade` merges them into a store."""

from dataclasses import dataclass

import pyarrow as pa

from mirkdd.resources import DATA_DIRECTORY
from mirkdd.store.edits import apply_updates, delete_rows
from mirkdd.store.opening import Store, open_starter
from mirkdd.store.transaction import MAX_PART_ROWS, Transaction
from mirkdd.store.versions import read_current

FORMER_STARTERS = DATA_DIRECTORY / "former_starters"
"""The `read_starter_notes` of each released starter, in a Parquet file named after its timbre hash."""
STARTER_ENCODING = {"compression": "zstd", "use_dictionary": True}
"""Parquet options for a starter's rows, whose quantized columns have few distinct values."""

_NOTES_SQL = """SELECT s.id, content_hash, start_s, instrument, timbre, shape
    FROM parts.sounds s JOIN files f ON f.id = file_id WHERE s.origin = 'starter' ORDER BY s.id"""


@dataclass(frozen=True)
class StarterRows:
    """The rows of the built-in starter, each table sorted by id."""

    notes: pa.Table
    """The result of `read_starter_notes`, with a row for each of `sounds`."""
    sounds: pa.Table
    examples: pa.Table
    files: pa.Table


def read_starter_rows() -> StarterRows:
    """Return the rows of the built-in starter."""
    queries = (_NOTES_SQL, "FROM parts.sounds ORDER BY id", "FROM examples ORDER BY id", "FROM files ORDER BY id")
    with read_current(open_starter(), views=True) as con:
        return StarterRows(*(con.sql(query).to_arrow_table() for query in queries))


def read_starter_notes(store: Store) -> pa.Table:
    """Return the sounds of `store` that came from a starter, sorted by id.

    The columns are ``id``, ``content_hash``, ``start_s``, ``instrument``, ``timbre`` and ``shape``.
    """
    return store.query(_NOTES_SQL)


def list_starter_sound_ids(changes: Transaction) -> list[int]:
    """Return the ids of the sounds that came from a starter, including the changes of the open transaction."""
    return [id_ for (id_,) in changes.execute(f"SELECT id FROM {changes.scan('sounds')} WHERE origin = 'starter'")]


def reset_shared_notes(changes: Transaction, shared_sounds: pa.Table) -> None:
    """Delete the examples of `shared_sounds`, and copy their labels and pitches unless the user has corrected them.

    `shared_sounds` are the new starter's rows for the notes that the store already has, under the store's ids.
    """
    changes.con.register("shared", shared_sounds)
    delete_rows(changes, "examples", "source_id IN (SELECT id FROM shared)")
    corrections = changes.fetch_table(
        f"""SELECT id, new.instrument, new.family, new.midi, new.f0_hz FROM shared new
        JOIN {changes.scan("sounds")} old USING (id) WHERE old.label_source IS DISTINCT FROM 'user'
        AND (old.instrument, old.midi, old.f0_hz) IS DISTINCT FROM (new.instrument, new.midi, new.f0_hz)"""
    )
    apply_updates(changes, corrections)


def relabel_examples(changes: Transaction, examples: pa.Table) -> pa.Table:
    """Return those `examples` whose source is stored with a label, under that label and sorted by id."""
    changes.con.register("new_examples", examples)
    return changes.fetch_table(
        f"""SELECT e.* REPLACE (s.instrument AS instrument) FROM new_examples e
        JOIN {changes.scan("sounds")} s ON s.id = e.source_id WHERE s.instrument IS NOT NULL"""
    ).sort_by("id")


def append_starter_rows(changes: Transaction, kind: str, table: pa.Table) -> None:
    """Append `table` to the parts of `kind`, ``sounds`` or ``examples``, with `STARTER_ENCODING`."""
    changes.require_compatible(table)
    for start in range(0, len(table), MAX_PART_ROWS):
        changes.add_table(kind, table.slice(start, MAX_PART_ROWS), **STARTER_ENCODING)
