"""Running SQL that contains user input: it may only read, Ctrl-C interrupts it, and its errors are `InputError`."""

import re
import threading
from collections.abc import Callable
from typing import Any

lazy import duckdb
lazy import pyarrow as pa
lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd.errors import InputError
from mirkdd.store.connection import summarize_error
from mirkdd.text import is_utf8


def run_read_only[Result](con: Connection, sql: str, run: Callable[[], Result]) -> Result:
    """Return the result of `run`, which executes `sql` on `con`, after checking that `sql` only reads.

    Raises
    ------
    InputError
        If `sql` is empty or invalid, would write, or accesses a file outside the store.
    """
    try:
        _require_read_only(con, sql)
        return _run_in_worker_thread(con, run)
    except duckdb.PermissionException:
        raise InputError("a query can read only the store's own views, not other files") from None
    except duckdb.IOException:
        raise
    except duckdb.Error as error:
        message = summarize_error(error)
        if (missing_column := re.search('Referenced column (".+?") not found', message)) and missing_column[1] in sql:
            message += f". If it is text, it goes in single quotes: '{missing_column[1][1:-1]}'"
        raise InputError(message) from None


def select_read_only(con: Connection, sql: str, parameters: list[Any] | None = None) -> pa.Table:
    """Run `sql` with the checks of `run_read_only`, and return its result as an Arrow table."""
    return run_read_only(con, sql, lambda: con.sql(sql, params=parameters or None).to_arrow_table())


def _require_read_only(con: Connection, sql: str) -> None:
    if not is_utf8(sql):
        raise InputError(f"the query is not UTF-8: {sql!r}")
    statements = con.extract_statements(sql)
    if not statements:
        raise InputError("the query is empty")
    if any(statement.type != duckdb.StatementType.SELECT for statement in statements):
        try:  # DuckDB gives PIVOT another statement type; whatever parses as a FROM clause is read-only
            con.extract_statements(f"FROM ({sql.strip().rstrip(';')}\n)")
        except duckdb.ParserException:
            raise InputError("a store is read-only to SQL: give one SELECT query") from None


def _run_in_worker_thread[Result](con: Connection, run: Callable[[], Result]) -> Result:
    """Call `run` in another thread: DuckDB misses signals while it waits for its own threads."""
    results: list[Result] = []
    errors: list[Exception] = []
    done = threading.Event()

    def run_and_record() -> None:
        try:
            results.append(run())
        except Exception as error:
            errors.append(error)
        finally:
            done.set()

    threading.Thread(target=run_and_record, daemon=True).start()
    try:
        while not done.wait(0.05):  # on Windows, Ctrl-C does not interrupt a wait without a timeout
            pass
    finally:
        while not done.is_set():
            con.interrupt()
            done.wait(0.05)
    if errors:
        raise errors[0]
    return results[0]
