"""The paths in a store's directory, and durable writing and deletion of its parts."""

import hashlib
import os
import re
import uuid
from collections.abc import Callable, Collection
from pathlib import Path

lazy import numpy as np

from mirkdd.errors import StoreError

INDEX_FILENAME = "index.duckdb"
PART_SUFFIXES = {"sounds": "parquet", "examples": "parquet", "matches": "parquet", "models": "npz", "undo": "parquet"}
"""The file suffix of each kind of part. A kind's parts are in the directory of the same name."""
PART_NAME_PATTERN = re.compile(r"[0-9a-f]{32}\.(parquet|npz)")
_PENDING_SUFFIX = ".pending"

type PartKeys = set[tuple[str, str]]
"""The (kind, file name) of each part."""


def compute_content_hash(path: str | Path) -> str:
    """Return the SHA-256 of a file's bytes, in hexadecimal."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_array_hash(samples: np.ndarray, rate: int | None) -> str:
    """Return the content hash of audio in an array. It covers `rate`, dtype, shape and values."""
    digest = hashlib.sha256(f"{rate} {samples.dtype} {samples.shape}".encode())
    digest.update(samples.data if samples.flags.c_contiguous else samples.tobytes())
    return digest.hexdigest()


def join_inside_store(root: Path, *names: str) -> Path:
    """Return `root` joined with `names`. Raise `StoreError` if one is a symbolic link, which could lead outside."""
    path = root
    for name in names:
        path = path / name
        if path.is_symlink():
            raise StoreError(f"{path} is a symbolic link, which a store may not contain; replace it by its target")
    return path


def get_part_paths(root: Path, kind: str, names: Collection[str]) -> list[Path]:
    """Return the paths of the parts `names`. The index is untrusted, so an invalid name raises `StoreError`."""
    for name in names:
        if kind not in PART_SUFFIXES or not PART_NAME_PATTERN.fullmatch(name):
            raise StoreError(f"{root} is damaged: its index lists {kind!r}/{name!r}, which is not the name of a part")
    directory = join_inside_store(root, kind)
    return [join_inside_store(directory, name) for name in names]


def get_part_path(root: Path, kind: str, name: str) -> Path:
    """Return the path of one part, validated as by `get_part_paths`."""
    return get_part_paths(root, kind, [name])[0]


def read_stamp(path: Path) -> str:
    """Return the size, mtime and ctime of a file as text, which changes whenever it is written or replaced."""
    if not path.is_file():
        raise StoreError(f"{path} is missing; restore it from a backup of the store")
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def verify_checksum(path: Path, expected_hash: str) -> Path:
    """Return `path`, or raise `StoreError` if the file is missing or its SHA-256 is not `expected_hash`."""
    read_stamp(path)  # raises if the file is missing
    if (actual_hash := compute_content_hash(path)) != expected_hash:
        raise StoreError(
            f"checksum mismatch for {path}: expected {expected_hash}, got {actual_hash}; "
            "restore it from a backup of the store"
        )
    return path


def write_part(root: Path, kind: str, write: Callable[[Path], object], name: str | None = None) -> Path:
    """Create a part of `kind`, marked as pending, and return its path.

    `write` is called with a staging path. The file is synced to disk before it is renamed to `name`, which is random by
    default.
    """
    path = get_part_path(root, kind, name or f"{uuid.uuid4().hex}.{PART_SUFFIXES[kind]}")
    path.parent.mkdir(exist_ok=True)
    join_inside_store(path.parent, _get_marker_path(path).name).touch()
    staging_path = _get_staging_path(path)
    try:
        write(staging_path)
        sync_to_disk(staging_path)
        staging_path.rename(path)
    finally:
        staging_path.unlink(missing_ok=True)
    sync_to_disk(path.parent)
    return path


def find_unlisted_parts(root: Path, listed: PartKeys, retired: PartKeys) -> tuple[list[Path], list[Path]]:
    """Find the parts on disk that are not in `listed`.

    Returns
    -------
    orphans
        Those that may be deleted: they are in `retired`, or still have the pending marker of an uncommitted write.
    unknown_parts
        The others, whose origin is unknown. A newer index may list them.
    """
    orphans, unknown_parts = [], []
    for path in _list_parts_on_disk(root):
        if (key := (path.parent.name, path.name)) not in listed:
            if key in retired or _get_marker_path(path).exists():
                orphans.append(path)
            elif path.exists():
                unknown_parts.append(path)
    return orphans, unknown_parts


def delete_orphan_files(root: Path, listed: PartKeys, retired: PartKeys) -> None:
    """Delete the pending markers of the `listed` parts, and then the orphans that `find_unlisted_parts` finds."""
    for kind, name in listed:
        _get_marker_path(get_part_path(root, kind, name)).unlink(missing_ok=True)
    for path in find_unlisted_parts(root, listed, retired)[0]:
        for file in (path, _get_staging_path(path), _get_marker_path(path)):
            file.unlink(missing_ok=True)


def _list_parts_on_disk(root: Path) -> list[Path]:
    """Return the path of each part that has a file, a staging file or a marker. Other files are ignored."""
    directories = [join_inside_store(root, kind) for kind in PART_SUFFIXES]
    files = [path for directory in directories if directory.is_dir() for path in directory.iterdir()]
    names = {(path.parent, path.name.removeprefix(".").removesuffix(_PENDING_SUFFIX)) for path in files}
    return sorted(directory / name for directory, name in names if PART_NAME_PATTERN.fullmatch(name))


def _get_staging_path(path: Path) -> Path:
    return path.with_name(f".{path.name}")


def _get_marker_path(path: Path) -> Path:
    return path.with_name(f".{path.name}{_PENDING_SUFFIX}")


def sync_to_disk(path: Path) -> None:
    """Block until a file, or a directory's entries, have been written to disk."""
    if path.is_dir() and os.name == "nt":
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
