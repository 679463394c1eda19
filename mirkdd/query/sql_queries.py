"""Read-only SQL queries on a store's views."""

import os
import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from mirkdd.errors import InputError
from mirkdd.paths import validate_path
from mirkdd.query.results import build_result, convert_to_arrow
from mirkdd.store import Store, open_store, run_read_only, select_read_only, summarize_error

_BATCH_ROWS = 16_384
_SPOOL_ROWS = 1024
_MAX_IN_MEMORY_BYTES = 32 * 2**20


def sql(
    query: str,
    store: Store | str | Path | None = None,
    *,
    parameters: Sequence[Any] = (),
    tables: Mapping[str, Any] | None = None,
) -> pa.Table:
    """Run a read-only query on the views of a store, which docs/sql.md lists.

    Parameters
    ----------
    query
        DuckDB SQL. Each ``?`` in it stands for one of `parameters`.
    store
        By default ``MIRKDD_STORE``, or else the built-in starter.
    tables
        Further tables that `query` may read, by name: results of other functions, Arrow tables or DataFrames.

    Returns
    -------
    pyarrow.Table
        The rows. Jupyter displays them with audio players, and ``to_pandas()`` converts them to a DataFrame.
    """
    store = open_store(store)
    arrow_tables = {name: convert_to_arrow(table, f"tables[{name!r}]") for name, table in (tables or {}).items()}
    with store.read() as connection:
        for name, table in arrow_tables.items():
            connection.register(name, table)
        return build_result(select_read_only(connection, query, list(parameters)), store)


def export_parquet(
    query: str, out: str | Path, store: Store | str | Path | None = None, *, overwrite: bool = False
) -> int:
    """Write the result of `query` atomically to the Parquet file `out`, and return the number of rows.

    Raises
    ------
    InputError
        If `query` fails, or if `out` lacks the suffix ``.parquet``, is inside the store, or exists without
        `overwrite`.
    """
    store, out = open_store(store), validate_path(out)
    if out.suffix.lower() != ".parquet":
        raise InputError(f"{out} must end in .parquet; for text, use --format csv or json and redirect it")
    if not out.parent.is_dir():
        raise InputError(f"cannot write {out}: the directory {out.parent} does not exist")
    if out.resolve().is_relative_to(store.root):
        raise InputError(f"{out} is inside the store; choose another directory")
    if os.path.lexists(out) and not overwrite:
        raise InputError(f"{out} exists; choose another name, or pass overwrite (--overwrite)")
    with tempfile.TemporaryDirectory(prefix=".mirkdd-", dir=out.parent) as staging_directory:
        staging_path = Path(staging_directory) / out.name
        with store.read() as connection:
            row_count = run_read_only(
                connection,
                query,
                lambda: _write_parquet(connection.sql(query).to_arrow_reader(_BATCH_ROWS), staging_path),
            )
        staging_path.replace(out)
    return row_count


@contextmanager
def spool_query(
    query: str, store: Store | str | Path | None = None, *, limit: int | None = None
) -> Iterator[tuple[list[str], Iterator[tuple]]]:
    """Run `query` without importing Arrow, which is slow to load, and buffer its rows in a private temporary file.

    The buffer keeps memory constant, and a slow pager does not hold the store's lock.

    Parameters
    ----------
    limit
        Stop after the batch that reaches this number of rows. None fetches all rows.

    Yields
    ------
    columns, rows
        The unique column names, and an iterator over the rows that is valid inside the context.
    """

    def fetch_batches() -> tuple[list[str], int]:
        columns, batch_count = [name for name, *_ in connection.execute(query).description], 0
        while (limit is None or batch_count * _SPOOL_ROWS < limit) and (batch := connection.fetchmany(_SPOOL_ROWS)):
            pickle.dump(batch, spool)
            batch_count += 1
        return columns, batch_count

    with tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES) as spool:
        with open_store(store).read() as connection:
            columns, batch_count = run_read_only(connection, query, fetch_batches)
        spool.seek(0)
        yield _deduplicate_names(columns), (row for _ in range(batch_count) for row in pickle.load(spool))


def _write_parquet(batches: pa.RecordBatchReader, path: Path) -> int:
    schema = batches.schema.empty_table().rename_columns(_deduplicate_names(batches.schema.names)).schema
    row_count = 0
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for batch in _translate_errors(batches):
            writer.write_batch(batch.rename_columns(schema.names))
            row_count += len(batch)
    return row_count


def _deduplicate_names(names: list[str]) -> list[str]:
    """Number repeated column names, as in ``id``, ``id_1``, since JSON and Parquet readers would drop them."""
    result: list[str] = []
    for name in names:
        result.append(next(new for n in count() if (new := f"{name}_{n}" if n else name) not in result))
    return result


def _translate_errors(batches: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Yield `batches`, converting the `OSError` by which Arrow reports a failed query to `InputError`."""
    try:
        yield from batches
    except OSError as error:
        raise InputError(summarize_error(error)) from None
