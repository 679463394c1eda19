"""Checking that a store's descriptors have one version, and that its vectors come from one set of networks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy from duckdb import DuckDBPyConnection as Connection

from mirkdd.errors import StoreError
from mirkdd.store.opening import Store
lazy from mirkdd import descriptors, engine


def get_current_versions() -> dict[str, str]:
    """Return this release's ``descriptors_version`` and ``timbre_hash``, by column of the table ``store``."""
    return {"descriptors_version": str(descriptors.VERSION), "timbre_hash": engine.timbre_hash()}


def require_versions(con: Connection, root: Path, *columns: str) -> None:
    """Raise `StoreError` if the stored versions differ from this release's in `columns`, by default in any."""
    [row] = con.execute(f"SELECT {', '.join(get_current_versions())} FROM idx.store").fetchall()
    for (column, current), stored in zip(get_current_versions().items(), row, strict=True):
        if stored not in (None, current) and column in (columns or (column,)):
            raise StoreError(f"{root} was measured with {column} {stored}, and this release has {current}")


def read_timbre_hash(con: Connection) -> str | None:
    """Return the hash of the networks behind the store's vectors; None if it has never had any."""
    return con.execute("SELECT timbre_hash FROM idx.store").fetchall()[0][0]


def find_outdated_timbre_hash(con: Connection) -> str | None:
    """Return the timbre hash of the store's vectors or default model if it is not this release's, or else None."""
    hashes = con.execute(
        """SELECT timbre_hash FROM idx.store
        UNION ALL SELECT m.timbre_hash FROM idx.models m JOIN idx.store ON id = default_model_id"""
    ).fetchall()
    return next((hash_ for (hash_,) in hashes if hash_ not in (None, get_current_versions()["timbre_hash"])), None)


def describe_hash_mismatch(store: Store, stored_hash: str) -> str:
    """Return the error message, with its remedy, for a store whose timbre hash is the outdated `stored_hash`."""
    subject = "the built-in starter" if store.is_starter else store.root
    remedy = "install mirkdd again" if store.is_starter else f"run `mirkdd upgrade --store {store.root}`"
    current_hash = get_current_versions()["timbre_hash"]
    return f"{subject} was made with the networks {stored_hash}, and the engine has {current_hash}: {remedy}"


@contextmanager
def read_current(store: Store, *, views: bool = False) -> Iterator[Connection]:
    """Do `Store.read` for a caller that uses vectors or models. Raise `StoreError` if they are from other networks.

    The API's entry points prevent that with `upgrading.open_upgraded`.
    """
    with store.read(views=views) as con:
        if stored_hash := find_outdated_timbre_hash(con):
            raise StoreError(describe_hash_mismatch(store, stored_hash))
        yield con
