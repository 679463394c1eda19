"""Copying one committed state of a store."""

import shutil
from pathlib import Path

from mirkdd.store.layout import INDEX_FILENAME, get_part_path, read_stamp
from mirkdd.store.opening import Store, open_store
from mirkdd.store.parts import read_part_keys


def read_commit_stamp(store: Store) -> tuple[str, ...]:
    """Return a value that changes with every commit to `store`."""
    return tuple(read_stamp(path) for path in _list_index_files(store))


def copy_store(store: Store, destination: Path) -> Store:
    """Copy the index and the committed parts of `store` to the new directory `destination`, without permissions."""
    destination.mkdir()
    with store.read(views=False) as con:
        parts = [get_part_path(store.root, kind, name) for kind, name in read_part_keys(con)[0]]
        # The index is last: closing any descriptor of a file releases this process's POSIX lock on it.
        for path in [*parts, *reversed(_list_index_files(store))]:
            copy = destination / path.relative_to(store.root)
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, copy)
    return open_store(destination)


def _list_index_files(store: Store) -> list[Path]:
    """Return the index, followed by any write-ahead logs."""
    return [path for path in sorted(store.root.glob(f"{INDEX_FILENAME}*")) if path.is_file()]
