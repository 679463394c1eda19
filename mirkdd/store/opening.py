"""Locating, creating and reading a store."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import pyarrow as pa
lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd.errors import StoreError
from mirkdd.paths import validate_path
from mirkdd.resources import STARTER_DIRECTORY
from mirkdd.store.connection import connect, create_index
from mirkdd.store.layout import INDEX_FILENAME, PART_SUFFIXES, sync_to_disk
from mirkdd.store.read_only_query import run_read_only, select_read_only

_UNSUPPORTED_PATH_CHARACTERS = re.compile(r"[?\\\ud800-\udfff]")  # DuckDB misinterprets them


@dataclass(frozen=True)
class Store:
    """A handle to a store's directory. It holds no connection, so it can be long-lived and sent to other processes."""

    root: Path

    @property
    def is_starter(self) -> bool:
        return self.root == STARTER_DIRECTORY.resolve()

    @property
    def is_writable(self) -> bool:
        """Whether this process may write to it. A store that does not exist yet counts as writable."""
        paths = [path for path in (self.root, self.root / INDEX_FILENAME) if path.exists()]
        return not self.is_starter and all(os.access(path, os.W_OK) for path in paths)

    def require_writable(self) -> Store:
        """Return this store, or raise `StoreError` if it is the starter or this process may not write to it."""
        if self.is_starter:
            raise StoreError("the built-in starter is read-only: name a store of your own with --store or MIRKDD_STORE")
        if not self.is_writable:
            raise StoreError(
                f"{self.root} is read-only: copy it to a writable directory, or give `separate` the option --read-only"
            )
        return self

    def read(self, *, views: bool = True) -> AbstractContextManager[Connection]:
        """Open a read-only connection to one committed state, optionally with the views. It blocks writers."""
        return connect(self.root, views=views)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> pa.Table:
        """Run a read-only query on the views, and return its result as an Arrow table."""
        with self.read() as con:
            return select_read_only(con, sql, list(parameters))

    def fetch_rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple]:
        """Run a read-only query on the views, and return its rows as tuples."""
        with self.read() as con:
            return run_read_only(con, sql, lambda: con.execute(sql, parameters).fetchall())


def resolve_store_path(store: Store | str | Path | None) -> Path | None:
    """Return the absolute path of `store`, or else of ``MIRKDD_STORE``; None if neither is set. It may not exist."""
    if isinstance(store, Store):
        return store.root
    path = (os.environ.get("MIRKDD_STORE") or None) if store is None else store
    return None if path is None else validate_path(path, "the path of the store").expanduser().resolve()


def open_store(store: Store | str | Path | None = None, *, create: bool = False, empty: bool = False) -> Store:
    """Return the store at a path; for None, the one in ``MIRKDD_STORE``, or else the built-in starter.

    Parameters
    ----------
    create
        Create the store if it is missing. Its parent directory must exist.
    empty
        Create it without sounds or a model, instead of as a copy of the starter.

    Raises
    ------
    StoreError
        If the path is unsupported or is not a store, or if `create` is set and the store cannot be written.
    """
    root = resolve_store_path(store) or STARTER_DIRECTORY.resolve()
    if _UNSUPPORTED_PATH_CHARACTERS.search(root.as_posix()):
        raise StoreError(f"the path of a store must be UTF-8, without ? or a backslash: rename {str(root)!r}")
    if create:
        Store(root).require_writable()
    if not (root / INDEX_FILENAME).exists():
        if not create:
            problem = f"is not a store: it has no {INDEX_FILENAME}" if root.exists() else "does not exist"
            raise StoreError(f"{root} {problem}; `mirkdd ingest` and `mirkdd separate --store` create one")
        _create_store(root, empty)
    return Store(root)


def open_starter() -> Store:
    """Return the built-in starter, regardless of ``MIRKDD_STORE``."""
    return open_store(STARTER_DIRECTORY)


def _create_store(root: Path, empty: bool) -> None:
    """Build a store in a staging directory and move it to `root`, so that its creation is atomic."""
    if not root.parent.is_dir():
        raise StoreError(f"cannot create the store {root}: the directory {root.parent} does not exist")
    if root.exists() and not (root.is_dir() and all(_is_allowed_before_creation(path) for path in root.iterdir())):
        raise StoreError(f"{root} exists and is not a store; name a new or empty directory")
    with tempfile.TemporaryDirectory(
        prefix=".mirkdd-", dir=root if root.exists() else root.parent
    ) as temporary_directory:
        staging_root = Path(temporary_directory) / "store"
        staging_root.mkdir()
        if empty:
            create_index(staging_root)
        else:
            starter = open_starter().root
            for path in [starter / INDEX_FILENAME, *starter.glob("*/*")]:
                copy = staging_root / path.relative_to(starter)
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(path, copy)  # without permissions, since an installation may be read-only
        for path in staging_root.rglob("*"):
            sync_to_disk(path)
        if not root.exists():
            with suppress(OSError):
                staging_root.rename(root)
        if not (root / INDEX_FILENAME).exists():
            _move_into_directory(staging_root, root)
    sync_to_disk(root.parent)


def _is_allowed_before_creation(path: Path) -> bool:
    """Return whether a directory with `path` counts as empty: a concurrent or killed creation may have left it."""
    if path.name in PART_SUFFIXES and path.is_dir():
        return all((STARTER_DIRECTORY / path.name / part.name).exists() for part in path.iterdir())
    return path.name.startswith(".") or path.name == INDEX_FILENAME


def _move_into_directory(staging_root: Path, root: Path) -> None:
    """Move a new store into the existing directory `root`. The index is last, and never replaces another."""
    for path in staging_root.glob("*/*"):
        (root / path.parent.name).mkdir(exist_ok=True)
        path.replace(root / path.relative_to(staging_root))
    try:
        os.link(staging_root / INDEX_FILENAME, root / INDEX_FILENAME)
    except OSError:
        if not (root / INDEX_FILENAME).exists():  # a file system without hard links
            (staging_root / INDEX_FILENAME).rename(root / INDEX_FILENAME)
