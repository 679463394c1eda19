"""Locating and reading the audio from which stored sounds were measured."""

import math
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from mirkdd import audio
from mirkdd.errors import AudioError
from mirkdd.store.layout import compute_content_hash

MAX_SOUND_DURATION_S = 60.0
"""Only this much of a longer sound is described."""
SOURCE_COLUMNS = ("path", "copies", "content_hash", "size_bytes", "start_s", "end_s")
"""The arguments of `open_source`, followed by those of `cut_sound`."""
FILE_JOIN_SQL = """LEFT JOIN idx.files f ON f.id = s.file_id LEFT JOIN (
    SELECT duplicate_of, list(path ORDER BY id) AS copies FROM idx.files WHERE duplicate_of IS NOT NULL GROUP BY ALL
    ) d ON d.duplicate_of = s.file_id"""
"""SQL that joins the `SOURCE_COLUMNS` to a relation of sounds named ``s``."""

type Samples = tuple[np.ndarray, int]
"""Mono samples, shape (frames,), and their sample rate in Hz."""


def find_source(path: str | None, copies: list[str] | None, expected_hash: str, size_bytes: int | None) -> Path | None:
    """Return the first of `path` and `copies` that has the stored content, or None.

    A stored path is untrusted, and may be from another machine, so the file's SHA-256 must be `expected_hash`. Files
    whose size is not `size_bytes` are skipped without hashing; None accepts any size.
    """
    for source, _ in _find_files_with_size(path, copies, size_bytes):
        with suppress(OSError):
            if compute_content_hash(source) == expected_hash:
                return source
    return None


def open_source(
    path: str | None, copies: list[str] | None, expected_hash: str, size_bytes: int | None, **time_range: float
) -> audio.Recording | None:
    """Load the file that `find_source` returns; None if there is none or it cannot be decoded.

    `time_range` (``start_s`` and ``end_s``) is passed to `audio.load`. A run has one, but no `size_bytes`.
    """
    with suppress(AudioError):
        if source := find_source(path, copies, expected_hash, size_bytes):
            return audio.load(source, None, **time_range)
    return None


def read_sound(
    path: str | None,
    copies: Collection[str] | None,
    expected_hash: str,
    size_bytes: int | None,
    *,
    mtime_ns: int | None,
    start_s: float,
    end_s: float,
) -> Samples | None:
    """Read one sound, in time that does not grow with its file (see `audio.load_excerpt`); None if no file has it.

    The positional arguments are those of `find_source`. As in `ingest`, a file with the stored size and `mtime_ns` is
    not hashed. Any other is hashed once per process.
    """
    for source, status in _find_files_with_size(path, copies, size_bytes):
        with suppress(OSError, AudioError):
            if (
                status.st_mtime_ns == mtime_ns
                or _compute_cached_hash(source, status.st_mtime_ns, status.st_ctime_ns) == expected_hash
            ):
                recording = audio.load_excerpt(source, start_s, end_s)
                return recording.read_mono(), recording.rate
    return None


def _find_files_with_size(
    path: str | None, copies: Collection[str] | None, size_bytes: int | None
) -> Iterator[tuple[Path, os.stat_result]]:
    for candidate in (path or "", *(() if copies is None else copies)):
        # os.stat is much faster than pathlib for a missing file, and a store may list a million of them.
        with suppress(OSError, ValueError):
            status = os.stat(candidate)  # noqa: PTH116
            is_file = stat.S_ISREG(status.st_mode) and status.st_size
            if is_file and size_bytes in (status.st_size, None) and (source := Path(candidate)).is_absolute():
                yield source, status


@lru_cache(maxsize=4096)
def _compute_cached_hash(path: Path, *_times_ns: int) -> str:
    """Return the hash of a file. `_times_ns` are only part of the cache key."""
    return compute_content_hash(path)


def cut_sound(recording: audio.Recording | None, start_s: float | None, end_s: float | None) -> Samples | None:
    """Return the samples of `recording` between `start_s` and `end_s` (None for its ends); None without a recording."""
    if recording is None:
        return None
    stop = recording.frames if end_s is None else min(math.ceil(end_s * recording.rate), recording.frames)
    start = min(max(round((start_s or 0) * recording.rate), 0), stop)
    return recording.read_mono(start, stop), recording.rate
