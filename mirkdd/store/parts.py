"""Reading the parts that the index lists. A part whose stamp has changed is verified against its checksum first."""

from collections.abc import Sequence
from pathlib import Path

lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd.store.formats import has_part_column_changes
from mirkdd.store.layout import PartKeys, get_part_paths, read_stamp, verify_checksum

_verified_parts: set[tuple[Path, str, str]] = set()
"""The (path, hash, stamp) of the parts that this process has verified. A reader cannot record them in the index."""


def quote_literal(text: object) -> str:
    """Return `text` as an SQL string literal, for statements that accept no bound parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def escape_glob(path: Path) -> str:
    """Return a glob pattern that matches only `path`. DuckDB interprets every path as a pattern."""
    return str(path).replace("[", "[[]").replace("*", "[*]")


def _read_part_rows(con: Connection, kind: str) -> list[tuple[str, str, str]]:
    """Return the (name, hash, last verified stamp) of each committed part of `kind`, oldest rows first."""
    sql = f"SELECT first_id, name, content_hash, stamp FROM idx.parts WHERE kind = {quote_literal(kind)}"
    rows = sorted(con.execute(sql).fetchall(), key=lambda row: row[0] or 0)  # faster than ORDER BY
    return [row[1:] for row in rows]


def list_part_names(con: Connection, kind: str) -> list[str]:
    """Return the file names of the committed parts of `kind`, oldest rows first."""
    return [name for name, *_ in _read_part_rows(con, kind)]


def read_part_keys(con: Connection) -> tuple[PartKeys, PartKeys]:
    """Return the parts that the index lists, and those that its latest commit replaced."""
    listed, retired = (con.execute(f"SELECT kind, name FROM idx.{table}").fetchall() for table in ("parts", "retired"))
    return set(listed), set(retired)


def get_verified_parts(con: Connection, root: Path, kind: str, names: Sequence[str] | None = None) -> list[Path]:
    """Return the paths of the parts `names`, by default all of `kind`. A corrupt one raises `StoreError`."""
    rows = _read_part_rows(con, kind)
    listed = {name: (expected_hash, last_stamp) for name, expected_hash, last_stamp in rows}
    paths = get_part_paths(root, kind, [name for name, *_ in rows] if names is None else names)
    for path in paths:
        expected_hash, last_stamp = listed.get(path.name, ("", None))
        current_stamp = read_stamp(path)
        if current_stamp != last_stamp and (path, expected_hash, current_stamp) not in _verified_parts:
            _verified_parts.add((verify_checksum(path, expected_hash), expected_hash, current_stamp))
    return paths


def build_scan_sql(con: Connection, root: Path, kind: str, names: Sequence[str] | None = None) -> str:
    """Return an SQL relation with the rows of the parts `names`, by default all of `kind`, after verifying them."""
    empty_relation = f"(FROM idx.{'examples' if kind == 'examples' else 'sounds'} LIMIT 0)"
    if not (paths := get_verified_parts(con, root, kind, names)):
        return empty_relation
    globs = ", ".join(quote_literal(escape_glob(path)) for path in paths)
    if kind == "undo" or not has_part_column_changes():
        return f"read_parquet([{globs}], hive_partitioning = false)"
    # This is slower, but yields NULL for a column that was added after a part was written.
    parts = f"read_parquet([{globs}], hive_partitioning = false, union_by_name = true)"
    return f"({empty_relation} UNION ALL BY NAME FROM {parts})"
