"""Opening a store for an API function that needs its vectors or models to be from this release's networks."""

import atexit
import logging
import shutil
import tempfile
from functools import cache
from pathlib import Path

from mirkdd.store import Store, copy_store, find_outdated_timbre_hash, open_store, read_commit_stamp
lazy from mirkdd.upgrading.upgrading import upgrade

_log = logging.getLogger("mirkdd")


def open_upgraded(store: Store | str | Path | None = None, *, read_only: bool = False) -> Store:
    """Open a store like `open_store`, upgrading it first if it was made with other networks.

    A function that writes passes ``open_store(store).require_writable()``, so that it never receives a copy.

    Parameters
    ----------
    read_only
        Never write to the store. That is also assumed if this process may not write to it.

    Returns
    -------
    Store
        The store itself; or, if it needs an upgrade and is read-only, an upgraded temporary copy, which is deleted
        when the process exits.
    """
    store = open_store(store)
    if store.is_starter:  # it cannot be upgraded, and using it must not import DuckDB
        return store
    with store.read(views=False) as con:
        if not find_outdated_timbre_hash(con):
            return store
    if read_only or not store.is_writable:
        return _upgrade_temporary_copy(store, read_commit_stamp(store))
    _log.warning("Upgrading %s to this release's engine. This is done once, and may take some minutes.", store.root)
    _log.warning("%s", upgrade(store).summary())
    return store


@cache
def _upgrade_temporary_copy(store: Store, _commit_stamp: tuple[str, ...]) -> Store:
    """Return an upgraded copy of `store`. It is reused for as long as `_commit_stamp` stays the same."""
    _log.warning(
        "%s is from an earlier engine and is left unchanged, so a temporary copy is upgraded, which may take some "
        "minutes. To do that only once, run `mirkdd upgrade` on the store or on a writable copy.",
        store.root,
    )
    directory = Path(tempfile.mkdtemp(prefix="mirkdd-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    copy = copy_store(store, directory / store.root.name)
    upgrade(copy)
    return copy
