"""Updating the paths of stored files and runs whose audio has moved. No sound is added or removed."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import takewhile
from pathlib import Path, PureWindowsPath

import pyarrow as pa

from mirkdd.store.files import StoredFile, look_up_files, replace_file_rows
from mirkdd.store.opening import Store
from mirkdd.store.sources import find_source
from mirkdd.store.transaction import open_transaction

type Locations = Mapping[str, Sequence[str]]
"""For each content hash, the absolute paths that hold that content now."""


def list_separated_hashes(store: Store, content_hashes: Collection[str]) -> set[str]:
    """Return those of `content_hashes` that have a run."""
    return {content_hash for content_hash, _ in _read_run_paths(store, content_hashes)}


def relink_runs(store: Store, locations: Locations) -> set[str]:
    """Assign a path from `locations` to each run whose stored path no longer has its content. Return their hashes.

    The store is written only if there is such a run.
    """
    moves = [
        {"content_hash": content_hash, "old_path": path, "path": _choose_path(path, locations[content_hash])}
        for content_hash, path in _read_run_paths(store, locations)
        if not _has_content(locations, path, content_hash)
    ]
    if moves:
        with open_transaction(store) as changes:
            changes.con.register("moves", pa.Table.from_pylist(moves))
            changes.execute(
                """UPDATE idx.runs r SET path = m.path FROM moves m
                WHERE r.content_hash = m.content_hash AND r.path = m.old_path"""
            )
    return {move["content_hash"] for move in moves}


def relink_files(store: Store, locations: Locations) -> int:
    """Assign a path from `locations` to each file whose stored path no longer has its content. Return their number."""
    has_content = cache(partial(_has_content, locations))
    with store.read(views=False) as con:
        files = look_up_files(con, "content_hash", locations)
    if not _plan_file_moves(files, locations, has_content)[0]:  # this also does the hashing, before the lock is taken
        return 0
    with open_transaction(store) as changes:
        files = look_up_files(changes.con, "content_hash", locations)
        moved, redundant_ids = _plan_file_moves(files, locations, has_content)
        replaced_ids = {*(file.id for file in moved), *redundant_ids}
        # A path is listed once, so a file that was overwritten by one of those that moved has no path any more.
        overwritten = [
            replace(file, path=None)
            for file in look_up_files(changes.con, "path", [str(file.path) for file in moved])
            if file.id not in replaced_ids
        ]
        replace_file_rows(changes, [*moved, *overwritten], redundant_ids)
    return len(moved)


def list_missing_paths(store: Store) -> list[str]:
    """Return the paths of the user's files and runs at which there is no file, sorted."""
    paths = store.fetch_rows(
        "SELECT path FROM files WHERE origin = 'recorded' UNION SELECT path FROM runs ORDER BY path"
    )
    return [path for (path,) in paths if path and not os.path.isfile(path)]  # noqa: PTH113 (never raises)


def _read_run_paths(store: Store, content_hashes: Collection[str]) -> list[tuple[str, str]]:
    sql = """SELECT DISTINCT content_hash, path FROM idx.runs
        WHERE path IS NOT NULL AND content_hash IN (SELECT unnest(?::VARCHAR[]))"""
    with store.read(views=False) as con:
        return con.execute(sql, [list(content_hashes)]).fetchall()


def _plan_file_moves(
    files: Sequence[StoredFile], locations: Locations, has_content: Callable[[str | None, str], bool]
) -> tuple[list[StoredFile], list[int]]:
    """Return the new rows of the files that moved, and the ids of the duplicates whose path their original takes."""
    copies_by_hash = defaultdict(list)
    for file in files:
        copies_by_hash[file.content_hash].append(file)
    moved, redundant_ids = [], []
    for content_hash, copies in copies_by_hash.items():
        present = {file.path: file.id for file in copies if has_content(file.path, content_hash)}
        free_paths = [path for path in locations[content_hash] if path not in present]
        for file in sorted(copies, key=lambda file: file.duplicate_of is not None):
            if file.path in present or (file.duplicate_of and not free_paths):
                continue
            path = _choose_path(file.path, free_paths or locations[content_hash])
            with suppress(OSError):  # it has moved again
                status = Path(path).stat()
                moved.append(replace(file, path=path, size_bytes=status.st_size, mtime_ns=status.st_mtime_ns))
                if free_paths:
                    free_paths.remove(path)
                else:
                    redundant_ids.append(present[path])
    return moved, redundant_ids


def _has_content(locations: Locations, path: str | None, content_hash: str) -> bool:
    return path in locations[content_hash] or find_source(path, None, content_hash, None) is not None


def _choose_path(old_path: str | None, candidates: Sequence[str]) -> str:
    """Return the first of `candidates` that shares the most final components with `old_path`, of any platform."""

    def count_common_components(path: str) -> int:
        pairs = zip(*(reversed(PureWindowsPath(text).parts) for text in (path, old_path or "")), strict=False)
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    return max(candidates, key=count_common_components)
