"""Adding audio files. A file is identified by its content hash, which distinguishes a copy, a move and a change."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Literal

import numpy as np
from duckdb import DuckDBPyConnection as Connection

from mirkdd.store.edits import Removed, modify_index_rows, remove_where
from mirkdd.store.opening import Store
from mirkdd.store.sounds import Sound, add_sounds
from mirkdd.store.transaction import Edit, Transaction, open_transaction

_FINGERPRINT_COLUMNS = (
    "start_s",
    "end_s",
    "level_db",
    "spectral_centroid_hz",
    "spectrum_spread_oct",
    "temporal_centroid_s",
)
"""Columns that depend only on the samples, and not on any label or correction."""


@dataclass(frozen=True)
class SourceFile:
    """A file to add. `path` is absolute, or None for an array. `sounds` may be empty if the content is stored."""

    path: str | None
    content_hash: str
    size_bytes: int | None = None
    mtime_ns: int | None = None
    sounds: Sequence[Sound] = ()


@dataclass(frozen=True)
class StoredFile:
    """A row of ``files``."""

    id: int
    path: str | None
    content_hash: str
    size_bytes: int | None
    mtime_ns: int | None
    duplicate_of: int | None


@dataclass(frozen=True)
class FileOutcome:
    """The result of adding one file."""

    status: Literal["added", "changed", "unchanged", "moved", "duplicate", "undescribed"]
    """``undescribed``: it was passed without sounds, but its content is no longer stored. Add it again with them."""
    file_id: int | None
    """The id of the file that its sounds are listed under."""
    other_path: str | None = None
    """Its previous path if it moved, or the path of the file that it duplicates."""


def find_stored_files(store: Store, paths: Collection[str]) -> dict[str, StoredFile]:
    """Return, by path, the rows of those `paths` that have been ingested."""
    with store.read(views=False) as con:
        return {str(file.path): file for file in look_up_files(con, "path", paths)}


def find_stored_hashes(store: Store, hashes: Collection[str]) -> set[str]:
    """Return those `hashes` that have been ingested. The starter's are excluded, so a user's copy can be added."""
    with store.read(views=False) as con:
        return {file.content_hash for file in look_up_files(con, "content_hash", hashes)}


def find_missing_originals(store: Store, hashes: Collection[str]) -> set[str]:
    """Return those `hashes` whose sounds are listed under a file that is missing or has changed in size."""
    with store.read(views=False) as con:
        files = look_up_files(con, "content_hash", hashes)
    return {file.content_hash for file in files if not file.duplicate_of and _is_missing_or_resized(file)}


def add_files(store: Store, files: Sequence[SourceFile], edit: Edit | None = None) -> list[FileOutcome]:
    """Add `files` with their sounds in one commit, and return an outcome for each.

    The files are compared with the stored ones under the lock, so concurrent writers may pass the same files. Replacing
    the sounds of a changed file is recorded in `edit`, so that it can be undone.
    """
    if not files:
        return []
    with open_transaction(store) as changes:
        file_table = _FileTable(changes, files)
        outcomes = [file_table.add_file(file) for file in files]
        file_table.save(edit)
    return outcomes


def remove_files(changes: Transaction, paths: Collection[str]) -> Removed:
    """Remove the files at `paths` and their sounds. If a duplicate remains listed, it inherits the sounds instead."""
    return _FileTable(changes, [SourceFile(path, content_hash="") for path in paths]).save(changes.edit)


def replace_file_rows(changes: Transaction, files: Sequence[StoredFile], deleted_ids: Collection[int] = ()) -> None:
    """Write `files` over the rows with their ids, and delete the rows `deleted_ids`."""
    ids = [*(file.id for file in files), *deleted_ids]
    changes.execute("DELETE FROM idx.files WHERE id IN (SELECT unnest(?::BIGINT[]))", [ids])
    changes.insert("files", [_file_to_row(file) for file in files])


def look_up_files(
    con: Connection, column: Literal["path", "content_hash"], values: Collection[str]
) -> list[StoredFile]:
    """Return the ingested files that have one of `values` in `column`, sorted by id."""
    requested_values = set(values)
    sql = f"SELECT rowid FROM idx.files WHERE {column}_key IN (SELECT unnest(?::UINTEGER[]))"
    if not (candidate_rows := con.execute(sql, [list(map(_compute_lookup_key, requested_values))]).fetchall()):
        return []
    sql = """SELECT id, path, content_hash, size_bytes, mtime_ns, duplicate_of FROM idx.files
        WHERE origin = 'recorded' AND rowid IN (SELECT unnest(?)) ORDER BY id"""
    rows = con.execute(sql, [[row for (row,) in candidate_rows]]).fetchall()
    return [file for file in starmap(StoredFile, rows) if getattr(file, column) in requested_values]


def _file_to_row(file: StoredFile) -> dict:
    keys = {
        "path_key": file.path and _compute_lookup_key(file.path),
        "content_hash_key": _compute_lookup_key(file.content_hash),
    }
    return vars(file) | keys | {"origin": "recorded"}


def _compute_lookup_key(text: str) -> int:
    """Return the 32-bit key by which a path or a hash is looked up: see ``files.path_key`` in ``schema/``."""
    return int(hashlib.sha256(text.encode()).hexdigest()[:8], 16)


def _is_missing_or_resized(file: StoredFile) -> bool:
    try:
        return file.path is None or Path(file.path).stat().st_size != file.size_bytes
    except OSError:
        return True


class _FileTable:
    """The rows of ``files`` that a batch can affect, edited in memory and then saved together."""

    def __init__(self, changes: Transaction, batch: Sequence[SourceFile]) -> None:
        self.changes = changes
        at_paths = look_up_files(changes.con, "path", [file.path for file in batch if file.path])
        hashes = [file.content_hash for file in batch] + [file.content_hash for file in at_paths]
        rows = look_up_files(changes.con, "content_hash", hashes)
        self.stored_rows = set(rows)
        self.copies_by_hash: dict[str, list[StoredFile]] = {}
        """The files with each content hash. The sounds are listed under the first."""
        self.hash_by_path = {file.path: file.content_hash for file in self.stored_rows if file.path}
        self.new_sounds_by_hash: dict[str, Sequence[Sound]] = {}
        [(self.last_id,)] = changes.execute("SELECT last_file_id FROM idx.store")
        self.last_stored_id = self.last_id
        for row in rows:
            self.copies_by_hash.setdefault(row.content_hash, []).append(row)
        self.vacated_paths: dict[int, str | None] = {}
        """By file id, the paths that now hold different content."""
        self.changed_paths = set()
        for file in batch:  # before any file is added, so that two files that swapped names count as moved
            old_hash = self.hash_by_path.get(file.path or "", file.content_hash)
            if old_hash != file.content_hash:
                self.vacated_paths |= {
                    old.id: old.path for old in self.copies_by_hash[old_hash] if old.path == file.path
                }
                self.changed_paths.add(file.path)

    def add_file(self, file: SourceFile) -> FileOutcome:
        """Update the rows in memory for `file`, and return its outcome."""
        copies = self.copies_by_hash.setdefault(file.content_hash, [])
        if not copies and not file.sounds:
            return FileOutcome("undescribed", None)
        if copies and file.path is None:
            return FileOutcome("unchanged", copies[0].id)
        if not copies and self._is_only_retagged(file):
            copies.append(replace(self.copies_by_hash.pop(self.hash_by_path[file.path or ""])[0], path=file.path))
        row = StoredFile(0, file.path, file.content_hash, file.size_bytes, file.mtime_ns, None)
        if copies[1:] and copies[0].path != file.path and self._is_missing(copies[0]):
            copies[1:] = [copy for copy in copies[1:] if copy.path != file.path]  # it replaces the missing original
        same_path_indices = [index for index, copy in enumerate(copies) if copy.path == file.path]
        for index in same_path_indices or (index for index, copy in enumerate(copies) if self._is_missing(copy)):
            previous = copies[index]
            copies[index] = replace(row, id=previous.id, duplicate_of=previous.duplicate_of)
            self.vacated_paths.pop(previous.id, None)
            if same_path_indices and index:
                return FileOutcome("duplicate", copies[0].id, copies[0].path)
            return (
                FileOutcome("unchanged", copies[0].id)
                if same_path_indices
                else FileOutcome("moved", copies[0].id, previous.path)
            )
        self.last_id += 1
        copies.append(replace(row, id=self.last_id, duplicate_of=copies[0].id if copies else None))
        if len(copies) > 1:
            return FileOutcome("duplicate", copies[0].id, copies[0].path)
        self.new_sounds_by_hash[file.content_hash] = file.sounds
        return FileOutcome("changed" if file.path in self.changed_paths else "added", self.last_id)

    def save(self, edit: Edit | None) -> Removed:
        """Write the rows and the new sounds, and remove, as part of `edit`, the sounds that no longer have a file."""
        new_rows, replaced_ids = set(), []
        for copies in filter(None, self.copies_by_hash.values()):
            present = [copy for copy in copies if copy.id not in self.vacated_paths]
            if present:  # if the original is missing, a duplicate inherits its id, and therefore its sounds
                new_rows |= {replace(present[0], id=copies[0].id, duplicate_of=None), *present[1:]}
            else:
                replaced_ids.append(int(copies[0].id))
        removed = Removed(0, 0, 0)
        if replaced_ids:
            replaced_paths = {self.vacated_paths[file_id] for file_id in replaced_ids}
            successor_ids = [file.id for file in new_rows - self.stored_rows if file.path in replaced_paths]
            with self.changes.record_undo(edit):
                removed = remove_where(self.changes, f"file_id IN ({', '.join(map(str, replaced_ids))})")
                self.changes.save_added_ids("added_files", [id_ for id_ in successor_ids if id_ > self.last_stored_id])
        if outdated_ids := [str(int(file.id)) for file in self.stored_rows - new_rows]:
            modify_index_rows(self.changes, "files", f"id IN (SELECT unnest([{', '.join(outdated_ids)}]))")
        if inserted_rows := sorted(new_rows - self.stored_rows, key=lambda file: file.id):
            self.changes.insert("files", [_file_to_row(file) for file in inserted_rows])
            self.changes.execute("UPDATE idx.store SET last_file_id = ?", [self.last_id])
        if self.new_sounds_by_hash:
            add_sounds(
                self.changes,
                [
                    {**sound, "origin": "recorded", "file_id": self.copies_by_hash[hash_][0].id}
                    for hash_, sounds in self.new_sounds_by_hash.items()
                    for sound in sounds
                ],
            )
        return removed

    def _is_missing(self, copy: StoredFile) -> bool:
        return copy.id in self.vacated_paths or _is_missing_or_resized(copy)

    def _is_only_retagged(self, file: SourceFile) -> bool:
        """Return whether a changed file has the same audio as before, and no copy of its previous bytes remains."""
        previous_copies = (
            self.copies_by_hash.get(self.hash_by_path[file.path or ""]) if file.path in self.changed_paths else None
        )
        if not previous_copies or not all(map(self._is_missing, previous_copies)):
            return False
        stored_fingerprint = np.array(self._fingerprints.get(previous_copies[0].id, []), float)
        new_fingerprint = np.array([[sound.get(name) for name in _FINGERPRINT_COLUMNS] for sound in file.sounds], float)
        return stored_fingerprint.shape == new_fingerprint.shape and np.allclose(
            stored_fingerprint, new_fingerprint, rtol=1e-4, atol=1e-3
        )

    @cached_property
    def _fingerprints(self) -> dict[int, list]:
        """By file id, the `_FINGERPRINT_COLUMNS` of the stored sounds of each changed file."""
        ids = sorted(
            {int(file.duplicate_of or file.id) for file in self.stored_rows if file.path in self.changed_paths}
        )
        sql = f"""SELECT file_id, list([{", ".join(_FINGERPRINT_COLUMNS)}] ORDER BY id)
            FROM {self.changes.scan("sounds")} WHERE file_id IN ({", ".join(map(str, ids))}) GROUP BY file_id"""
        return dict(self.changes.execute(sql))
