"""The integrity check of a store: part checksums and the consistency of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd.errors import StoreError
from mirkdd.store import (
    Store,
    describe_hash_mismatch,
    find_outdated_timbre_hash,
    find_unlisted_parts,
    get_part_path,
    open_store,
    read_model,
    read_part_keys,
    verify_checksum,
)
lazy from mirkdd.progress import Progress

_ID_TABLES = {"sound": "parts.sounds", "example": "examples", "file": "files", "run": "runs", "model": "models"}
_INTEGRITY_RULES = {
    **{
        f"{entity}s whose id is used twice or was never given": f"""SELECT id FROM {table} GROUP BY id
            HAVING count(*) > 1 OR id > (SELECT last_{entity}_id FROM idx.store)"""
        for entity, table in _ID_TABLES.items()
    },
    "sounds whose file is not listed": """SELECT id FROM sounds s WHERE origin <> 'residual'
        AND NOT EXISTS (FROM files f WHERE f.id = s.file_id AND duplicate_of IS NULL)""",
    "files without sounds": """SELECT id FROM files f
        WHERE NOT EXISTS (FROM sounds s WHERE s.file_id = coalesce(f.duplicate_of, f.id))""",
    "files whose content is stored twice": """SELECT max(id) FROM files WHERE duplicate_of IS NULL
        GROUP BY origin, content_hash HAVING count(*) > 1""",
    "files whose path is listed twice": """SELECT max(id) FROM files WHERE path IS NOT NULL AND origin = 'recorded'
        GROUP BY path HAVING count(*) > 1""",
    "residual objects without their run or step": """SELECT id FROM sounds s WHERE origin = 'residual'
        AND (NOT EXISTS (FROM runs r WHERE r.id = s.run_id)
            OR step IS NOT NULL AND NOT EXISTS (FROM steps t WHERE t.run_id = s.run_id AND t.step = s.step))""",
    **{
        f"{name} without a source of the same instrument": f"""SELECT id FROM {table} d WHERE source_id IS NOT NULL
            AND NOT EXISTS (FROM sounds s WHERE s.id = d.source_id AND s.instrument = d.instrument)"""
        for name, table in {"residual objects": "sounds", "examples": "examples"}.items()
    },
    "runs that have lost notes or steps": """SELECT DISTINCT run_id
        FROM idx.notes n FULL JOIN steps t USING (run_id, step)
        WHERE n.step IS NULL OR t.step IS NULL OR run_id NOT IN (SELECT id FROM runs)""",
    "search index rows without their run": """SELECT run_id FROM idx.search_index
        WHERE run_id NOT IN (SELECT id FROM runs)""",
    "models without their file": "SELECT id FROM models WHERE part NOT IN (SELECT name FROM idx.parts)",
    "default models that are not stored": """SELECT default_model_id FROM idx.store
        WHERE default_model_id IS NOT NULL AND default_model_id NOT IN (SELECT id FROM models)""",
}
"""The description of each integrity violation, and a query for the ids of the violating rows."""


@dataclass(frozen=True)
class Checked:
    """The result of a check."""

    parts: int
    problems: tuple[str, ...]
    leftovers: tuple[Path, ...]
    """Files of a write that did not finish. They are harmless, and the next write deletes them."""
    strays: tuple[Path, ...]
    """Other parts that the index does not list, as when an older index was restored. Nothing reads or deletes them."""

    @property
    def ok(self) -> bool:
        return not self.problems


def check(store: Store | str | Path | None = None, *, progress: Progress | None = None) -> Checked:
    """Verify the checksum of every part, the lineage of every row, and the hash of the networks.

    The store is not modified, so one that needs an upgrade fails the check.

    Returns
    -------
    Checked
        The number of parts, a message for each problem, and the files that the index does not list.
    """
    store = open_store(store)
    problems = []
    with store.read(views=False) as connection:
        parts = connection.execute("SELECT kind, name, content_hash FROM idx.parts").fetchall()
        for checked_count, (kind, name, hash_) in enumerate(parts, 1):
            try:
                path = verify_checksum(get_part_path(store.root, kind, name), hash_)
                if kind == "models":
                    read_model(path)
            except StoreError as error:
                problems.append(str(error))
            if progress:
                progress("checking", checked_count, len(parts))
        leftovers, strays = find_unlisted_parts(store.root, *read_part_keys(connection))
        stored_hash = find_outdated_timbre_hash(connection)
    if not problems:
        with store.read() as connection:
            problems += _find_violations(connection)
    if stored_hash:
        problems.append(describe_hash_mismatch(store, stored_hash))
    return Checked(len(parts), tuple(problems), tuple(leftovers), tuple(strays))


def _find_violations(connection: Connection) -> Iterator[str]:
    for description, query in _INTEGRITY_RULES.items():
        [(count, first_id)] = connection.execute(f"SELECT count(*), min(id) FROM ({query}) violations(id)").fetchall()
        if count:
            yield f"{description}: {count}, the first with id {first_id}"
