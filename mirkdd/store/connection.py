"""Short-lived, sandboxed connections to a store's index.

A connection holds the store's lock, so no other process can change or delete a part while it is open. It must never be
held during a long computation.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy import duckdb
lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd.errors import StoreError
from mirkdd.resources import SCHEMA_DIRECTORY
from mirkdd.store import formats
from mirkdd.store.layout import INDEX_FILENAME, join_inside_store, read_stamp
from mirkdd.store.locking import attach_with_retry
from mirkdd.store.parts import build_scan_sql, escape_glob, quote_literal

_DUCKDB_CONFIG: dict = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
_THREAD_LOCK = threading.RLock()  # a file lock belongs to the process, so it does not exclude other threads


def summarize_error(error: Exception) -> str:
    """Return the first paragraph of a DuckDB error as one line."""
    return " ".join(str(error).split("\n\n")[0].split())


def create_index(root: Path) -> None:
    """Write the index of an empty store in the directory `root`."""
    with _translate_errors(root), _Sandbox(root).database as con:
        options = f"STORAGE_VERSION '{formats.DUCKDB_STORAGE_VERSION}', BLOCK_SIZE 16384"
        con.execute(f"ATTACH {quote_literal(root / INDEX_FILENAME)} AS idx ({options})")
        con.begin()
        formats.migrate_index(con, 0)
        con.execute("COMMIT; CHECKPOINT idx")


@contextmanager
def connect(root: Path, *, write: bool = False, views: bool = False) -> Iterator[Connection]:
    """Yield a connection with the index attached as ``idx``, in the current format. It can access only files in `root`.

    Parameters
    ----------
    write
        Take the lock exclusively and begin a transaction, which the caller commits. The migration of an older format is
        part of it, so a failed write leaves the format unchanged.
    views
        Also define the views of ``schema/views.sql``.

    Raises
    ------
    StoreError
        If the index is missing, corrupt, unsafe or too new, or if the lock is not acquired in time.
    """
    with _THREAD_LOCK, _translate_errors(root):
        sandbox = None if write else _idle_sandboxes.pop(os.getpid(), None)
        if sandbox is None or sandbox.root != root:
            sandbox = _Sandbox(root)
        is_reusable = False
        try:
            with sandbox.database.cursor() as con, _interrupt_on_error(con):
                con.execute("SET enable_progress_bar = false")
                _attach_index(con, root, write)
                version = sandbox.validate_index(con)
                if write:
                    con.begin()
                if is_outdated := version < max(formats.load_migrations()):
                    if not write:
                        formats.copy_to_memory(con, version)
                    formats.migrate_index(con, version)
                if views:
                    sandbox.define_views(con)
                yield con
            if not (write or is_outdated or sandbox.has_stale_footers):
                sandbox.database.execute("DETACH idx")
                is_reusable = True
        finally:
            if is_reusable:
                _idle_sandboxes[os.getpid()] = sandbox
            else:
                sandbox.database.close()


class _Sandbox:
    """An in-memory database whose file access is restricted to one store's directory."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.scans: dict[str, str] = {}
        self.has_stale_footers = False
        self._validated: tuple[list[str], int] = [], 0
        self.database = duckdb.connect(config=_DUCKDB_CONFIG)
        self.database.execute(
            f"""SET allowed_directories = [{quote_literal(root)}, {quote_literal(escape_glob(root))}];
            SET enable_external_access = false; SET GLOBAL parquet_metadata_cache = true"""
        )

    def validate_index(self, con: Connection) -> int:
        """Call `formats.validate_index`, caching its result until the index or a write-ahead log changes."""
        stamps = [read_stamp(path) for path in sorted(self.root.glob(f"{INDEX_FILENAME}*")) if path.is_file()]
        if stamps != self._validated[0]:
            self._validated = stamps, formats.validate_index(con, self.root)
        return self._validated[1]

    def define_views(self, con: Connection) -> None:
        """Define the views of ``schema/views.sql`` over the currently committed parts."""
        scans = {kind: build_scan_sql(con, self.root, kind) for kind in ("sounds", "examples")}
        if scans == self.scans:
            return
        con.execute("CREATE SCHEMA IF NOT EXISTS parts")
        for kind, scan_sql in scans.items():
            con.execute(f"CREATE OR REPLACE VIEW parts.{kind} AS FROM {scan_sql}")
        if not self.scans:
            con.execute((SCHEMA_DIRECTORY / "views.sql").read_text(encoding="utf-8"))
        self.has_stale_footers = bool(self.scans)
        self.scans = scans


_idle_sandboxes: dict[int, _Sandbox] = {}
"""The last reader's sandbox, by process id in case of a fork. It caches views and footers, and holds no lock."""


@contextmanager
def _translate_errors(root: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise StoreError(f"cannot use the store {root}: {summarize_error(error)}") from error


@contextmanager
def _interrupt_on_error(con: Connection) -> Iterator[None]:
    """On Ctrl-C DuckDB raises RuntimeError but continues the query, and closing would block until it ends."""
    try:
        yield
    except BaseException as error:
        con.interrupt()
        if isinstance(error, RuntimeError) and str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


def _attach_index(con: Connection, root: Path, write: bool) -> None:
    for path in root.glob(f"{INDEX_FILENAME}*"):  # also its write-ahead logs
        join_inside_store(root, path.name)
    if not (root / INDEX_FILENAME).is_file():
        raise StoreError(f"{root} is not a store: it has no {INDEX_FILENAME}")
    attach = f"ATTACH {quote_literal(root / INDEX_FILENAME)} AS idx (TYPE duckdb{'' if write else ', READ_ONLY'})"
    attach_with_retry(root, write, lambda: con.execute(attach))
