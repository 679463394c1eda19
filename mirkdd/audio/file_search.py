"""Recursive search for audio files."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from mirkdd.errors import InputError
from mirkdd.paths import validate_paths

AUDIO_SUFFIXES = frozenset(
    {".aac", ".ac3", ".aif", ".aifc", ".aiff", ".amr", ".ape", ".au", ".bwf", ".caf", ".flac", ".m4a", ".mka", ".mp2"}
    | {".m4b", ".mp3", ".oga", ".ogg", ".opus", ".rf64", ".snd", ".w64", ".wav", ".wave", ".weba", ".wma", ".wv"}
    | {".3gp", ".asf", ".avi", ".m4v", ".mkv", ".mov", ".mp4", ".ogv", ".webm", ".wmv"}
)
"""The lower-case suffixes of audio and video files that a directory search returns."""
_SKIPPED_PREFIXES = ".", "$RECYCLE.BIN", "System Volume Information", "lost+found"


def find_files(
    paths: str | Path | Iterable[str | Path], on_unreadable: Callable[[Path, str], object] | None = None
) -> list[Path]:
    """Return the audio files in `paths` without duplicates, in argument order and sorted within each directory.

    Parameters
    ----------
    paths
        Files and directories. A directory is searched recursively for `AUDIO_SUFFIXES`, skipping hidden entries. A
        file is included regardless of its suffix, unless it is a ``._*`` AppleDouble file from macOS.
    on_unreadable
        Called with the path and an error message for each directory that cannot be listed. The other directories
        are still searched.

    Raises
    ------
    InputError
        If a path does not exist, there are no audio files, or a directory is unreadable and `on_unreadable` is None.
    """
    input_paths = validate_paths(paths)
    files: dict[Path, Path] = {}  # by absolute path
    visited: set[Path] = set()
    read_errors: dict[Path, str] = {}
    for path in input_paths:
        try:
            path.stat()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        for file in _walk_directory(path, visited, read_errors) if path.is_dir() else [path]:
            if not file.name.startswith("._"):
                files.setdefault(file.absolute(), file)
    for directory, message in read_errors.items():
        if not (on_unreadable and files):
            raise InputError(message)
        on_unreadable(directory, message)
    if not files:
        raise InputError(f"no audio files in {', '.join(map(str, input_paths)) or 'an empty list of paths'}")
    return list(files.values())


def _walk_directory(directory: Path, visited: set[Path], read_errors: dict[Path, str]) -> Iterator[Path]:
    """Yield the audio files below `directory`, following symbolic links but entering no directory twice."""
    resolved = directory.resolve()
    if resolved in visited:
        return
    visited.add(resolved)
    try:
        # Sort by stem, so that "a.wav" precedes "a copy.wav" and is treated as the original.
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name.rsplit(".", 1))
    except OSError as error:
        read_errors[directory] = f"{directory}: the directory cannot be read ({error.strerror})"
        return
    for entry in entries:
        path = directory / entry.name
        if entry.name.startswith(_SKIPPED_PREFIXES):
            continue
        try:
            is_directory = entry.is_dir()
        except OSError as error:  # a symbolic link into an inaccessible directory
            read_errors[path] = f"{path}: cannot be read ({error.strerror})"
            continue
        if is_directory:
            yield from _walk_directory(path, visited, read_errors)
        elif path.suffix.lower() in AUDIO_SUFFIXES:
            yield path
