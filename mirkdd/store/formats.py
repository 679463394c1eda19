"""The formats of the index. Each numbered file in ``schema/`` migrates the previous format to that number."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd.errors import StoreError
from mirkdd.resources import SCHEMA_DIRECTORY

DUCKDB_STORAGE_VERSION = "v1.0.0"
"""DuckDB's file format of the index. Any DuckDB since 1.1 opens it, and it cannot hold triggers."""


@cache
def load_migrations() -> Mapping[int, str]:
    """Return the SQL of each schema file by format number, in ascending order."""
    paths = sorted(SCHEMA_DIRECTORY.glob("[0-9][0-9][0-9]_*.sql"))
    return {int(path.name[:3]): path.read_text(encoding="utf-8") for path in paths}


def has_part_column_changes() -> bool:
    """Return whether any migration changes the columns of the parts, so that older parts may lack some."""
    return any(re.search("ALTER TABLE (sounds|examples)", sql) for sql in load_migrations().values())


def find_executable_objects(con: Connection) -> list[str]:
    """Return the names of the objects in the index that DuckDB would evaluate when its tables are used.

    Macros need no check: the index is never on the search path, so only one of these objects could call a macro.
    """
    [(executable_objects,)] = con.execute(
        f"""SELECT coalesce(list(lower(name)), []) FROM (
        SELECT view_name AS name FROM duckdb_views() WHERE database_name = 'idx' AND NOT internal
        UNION ALL SELECT table_name FROM duckdb_tables() WHERE database_name = 'idx'
            AND (index_count > 0 OR regexp_matches(sql, '\\b(GENERATED|DEFAULT|CHECK)\\b'))
        UNION ALL SELECT 'storage version' FROM duckdb_databases()
            WHERE database_name = 'idx'
            AND NOT starts_with(tags['storage_version'], '{DUCKDB_STORAGE_VERSION}'))"""
    ).fetchall()
    return executable_objects


def validate_index(con: Connection, root: Path) -> int:
    """Return the format version of the index. Raise `StoreError` if it is unknown, or if the index could run code."""
    executable_objects = find_executable_objects(con)
    if "store" not in executable_objects:
        [(version,)] = con.execute("SELECT coalesce(max(format_version), 0)::INTEGER FROM idx.store").fetchall()
        if version > (current_version := max(load_migrations())):
            raise StoreError(
                f"{root} has format {version}, from a newer release; this one reads up to format {current_version}: "
                "upgrade mirkdd"
            )
        if version not in load_migrations():
            raise StoreError(f"{root} has format {version}, which no release wrote; restore it from a backup")
    if executable_objects:
        raise StoreError(
            f"{root} is refused: {executable_objects[0]!r} in its index could run code, and mirkdd did not create it"
        )
    return version


def migrate_index(con: Connection, version: int) -> None:
    """Migrate the index from format `version` (0 if it is blank) to the current one, in the caller's transaction."""
    con.execute("USE idx")
    _apply_migrations(con, version, max(load_migrations()))
    con.execute("UPDATE store SET format_version = ?", [max(load_migrations())])
    con.execute("USE memory")


def copy_to_memory(con: Connection, version: int) -> None:
    """Replace the attached index of format `version` by an in-memory copy, so that a reader can migrate it."""
    con.execute("ALTER DATABASE idx SET ALIAS TO on_disk; ATTACH ':memory:' AS idx; USE idx")
    _apply_migrations(con, 0, version)
    for table in _list_tables(con):
        con.execute(f"DELETE FROM {table}; INSERT INTO {table} FROM on_disk.{table}")


def scrub_index(con: Connection) -> None:
    """Erase deleted rows from the index file in place. It cannot be replaced, since it is the store's lock.

    DuckDB only marks rows as deleted, so the tables are recreated. It does not clear the blocks that this frees, so
    they are then overwritten by a temporary table of incompressible values.
    """
    # After one pass, metadata blocks that are still partly in use can hold the old column statistics, which include
    # the first bytes of a text column's minimum and maximum. The second pass frees those blocks.
    _recreate_tables(con)
    _recreate_tables(con)
    sql = "SELECT free_blocks * block_size FROM pragma_database_size() WHERE database_name = 'idx'"
    [(free_bytes,)] = con.execute(sql).fetchall()
    con.execute(f"CREATE TABLE noise AS SELECT hash(range) FROM range({free_bytes // 8 + 1}); CHECKPOINT idx")
    con.execute("DROP TABLE noise; CHECKPOINT idx; USE memory")


def _recreate_tables(con: Connection) -> None:
    con.execute("USE idx; BEGIN; DROP TABLE IF EXISTS noise")
    tables = _list_tables(con)
    for table in tables:
        con.execute(f'CREATE TEMP TABLE "backup_{table}" AS FROM "{table}"; DROP TABLE "{table}"')
    _apply_migrations(con, 0, max(load_migrations()))
    for table in tables:
        con.execute(f'DELETE FROM "{table}"; INSERT INTO "{table}" FROM "backup_{table}"')
        con.execute(f'DROP TABLE "backup_{table}"')
    con.execute("COMMIT; CHECKPOINT idx")


def _apply_migrations(con: Connection, from_version: int, to_version: int) -> None:
    for number, sql in load_migrations().items():
        if from_version < number <= to_version:
            con.execute(sql)


def _list_tables(con: Connection) -> list[str]:
    sql = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'idx' AND table_name SIMILAR TO '\\w+'"
    return [name for (name,) in con.execute(sql).fetchall()]
