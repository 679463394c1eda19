"""The tables that the API returns: Arrow tables that a notebook displays with audio players.

`pyarrow.Table` cannot be subclassed, and Arrow's own functions reject a wrapper. So a result is a plain table whose
schema metadata identifies its store, and IPython gets a formatter for such tables. The metadata survives ``filter``,
``slice`` and ``sort_by``.
"""

import hashlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import pyarrow as pa

from mirkdd.errors import InputError
from mirkdd.store import Store, open_store
lazy from mirkdd.query.notebook import render_table

DISPLAYED_ROW_COUNT = 10

_STORE_KEY = b"mirkdd.store"
_stores: dict[bytes, Store] = {}
"""The stores by the digest of their path. The metadata holds only the digest, since it is saved in Parquet files."""


@dataclass(frozen=True)
class TableDisplay:
    """HTML that any notebook displays."""

    html: str

    def _repr_html_(self) -> str:
        return self.html


def build_result(table: pa.Table, store: Store) -> pa.Table:
    """Mark a table as a result from `store`, so that IPython displays it with audio players.

    Parameters
    ----------
    table
        The rows. `clip_selection.select_rows` lists the columns that identify audio.
    store
        The store that the ids and paths in `table` refer to.

    Returns
    -------
    pyarrow.Table
        The same columns, without a copy.
    """
    digest = hashlib.sha256(os.fsencode(store.root)).hexdigest()[:16].encode()
    _stores[digest] = store
    if (ipython := sys.modules.get("IPython")) and (shell := ipython.get_ipython()):
        shell.display_formatter.formatters["text/html"].for_type(pa.Table, _format_result)
    return table.replace_schema_metadata({**(table.schema.metadata or {}), _STORE_KEY: digest})


def show(table: Any, store: Store | str | Path | None = None, *, limit: int = DISPLAYED_ROW_COUNT) -> TableDisplay:
    """Render the first rows of a table as HTML, with an audio player for each sound, note or passage.

    In Jupyter, a result displays itself this way. Call this for more rows, for a DataFrame, or in another notebook.

    Parameters
    ----------
    table
        An Arrow table, or a pandas or Polars DataFrame.
    store
        The store that the rows refer to. By default, the one that returned `table`, or else ``MIRKDD_STORE``.
    limit
        The maximum number of rows to display.

    Returns
    -------
    TableDisplay
        An object that a notebook displays. Its ``html`` embeds the audio, and needs no script.
    """
    if limit < 1:
        raise InputError(f"limit must be at least 1, got {limit}")
    table = convert_to_arrow(table, "table")
    return TableDisplay(render_table(table, open_store(store or get_result_store(table)), limit))


def convert_to_arrow(table: Any, parameter_name: str) -> pa.Table:
    """Convert a DataFrame or a dictionary of columns to an Arrow table. An error names `parameter_name`."""
    try:
        return pa.table(table)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{parameter_name} must be an Arrow table or a DataFrame, got {type(table).__name__} ({error})"
        ) from None


def get_result_store(table: pa.Table) -> Store | None:
    """Return the store that `table` came from, or None if it is not a result of this process."""
    return _stores.get((table.schema.metadata or {}).get(_STORE_KEY, b""))


def _format_result(table: pa.Table) -> str | None:
    """Render a result. For any other Arrow table return None, so that IPython displays it as text."""
    store = get_result_store(table)
    return render_table(table, store, DISPLAYED_ROW_COUNT) if store else None
