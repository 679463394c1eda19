"""The rows that `export` turns into clips, from a table or from a saved CSV file."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from mirkdd.errors import InputError
from mirkdd.paths import validate_path
from mirkdd.query import REFERENCE_COLUMNS, convert_to_arrow
from mirkdd.tables import read_table

_COLUMN_NAMES = [option for name, alternatives in REFERENCE_COLUMNS.items() for option in (name, *alternatives)]


def load_rows(rows: Any) -> pa.Table:
    """Return `rows`, which is an Arrow table, a DataFrame or the path of a CSV file, as an Arrow table."""
    table = _read_csv(validate_path(rows)) if isinstance(rows, str | os.PathLike) else convert_to_arrow(rows, "rows")
    if not len(table):
        raise InputError("rows (--rows) has no rows, so there is nothing to export")
    return table


def _read_csv(path: Path) -> pa.Table:
    """Read the reference columns as numbers or paths, and the other columns as text."""
    records = [
        {name: row.get_text(name) if name == "path" else row.parse_number(name) for name in row.cells} | dict(row.extra)
        for row in read_table(path, dict.fromkeys(_COLUMN_NAMES, ()), required=())
    ]
    names = dict.fromkeys(name for record in records for name in record)
    return pa.table({name: [record.get(name) for record in records] for name in names})
