"""Acquiring a store's lock, which is DuckDB's lock on the index: shared by readers, and exclusive for a writer."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
lazy import fcntl

lazy import duckdb

from mirkdd.store.layout import INDEX_FILENAME

LOCK_TIMEOUT_S = 300.0
_POLL_INTERVAL_S = 0.005
_MAX_UNCONTENDED_FAILURES = 20
"""After this many consecutive failures with the lock free, it is not the cause. Fewer may be a race."""


def attach_with_retry(root: Path, write: bool, attach: Callable[[], object]) -> None:
    """Retry `attach` until the index lock is acquired (exclusively if `write`) or `LOCK_TIMEOUT_S` expires.

    The last `duckdb.IOException` is raised on timeout, or if it is not caused by the lock.
    """
    deadline = time.monotonic() + LOCK_TIMEOUT_S
    uncontended_failures = 0
    with _hold_queue_lock(root, deadline):
        while True:
            try:
                attach()
                return
            except duckdb.IOException:
                uncontended_failures = 0 if _is_locked(root / INDEX_FILENAME, write) else uncontended_failures + 1
                if uncontended_failures == _MAX_UNCONTENDED_FAILURES or time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_INTERVAL_S)


def _is_locked(index_path: Path, write: bool) -> bool:
    """Return whether another process holds a conflicting lock. DuckDB's error says so only in localized text."""
    try:
        with index_path.open("r+b" if write else "rb") as file:  # on Windows, opening a locked file already fails
            if sys.platform != "win32":
                fcntl.lockf(file, (fcntl.LOCK_EX if write else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError, PermissionError:
        return os.access(index_path, os.W_OK if write else os.R_OK)
    except OSError:
        pass
    return False


@contextmanager
def _hold_queue_lock(root: Path, deadline: float) -> Iterator[None]:
    """Block later processes while this one waits, so that readers cannot starve a writer. It is only for fairness."""
    if sys.platform == "win32":
        yield
        return
    directory_descriptor = os.open(root, os.O_RDONLY)
    try:
        while time.monotonic() < deadline:
            try:
                fcntl.flock(directory_descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(_POLL_INTERVAL_S)
            except OSError:  # some network file systems cannot lock a directory
                break
        yield
    finally:
        os.close(directory_descriptor)
