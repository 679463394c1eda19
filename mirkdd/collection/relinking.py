"""The API function `relink`: finding moved audio by its content."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mirkdd.audio import find_files
from mirkdd.errors import format_error
from mirkdd.progress import Progress
from mirkdd.store import Store, compute_content_hash, list_missing_paths, open_store, relink_files, relink_runs
from mirkdd.text import is_utf8


@dataclass(frozen=True)
class Relinked:
    """What `relink` changed."""

    recording_count: int
    """Separated recordings whose runs have a new path."""
    file_count: int
    """Ingested files that have a new path."""
    missing_paths: tuple[str, ...]
    """The stored paths at which there is still no file."""
    failures: tuple[str, ...]
    """A message for each file or directory that could not be read."""


def relink(
    directory: str | Path | Iterable[str | Path],
    *,
    store: Store | str | Path | None = None,
    progress: Progress | None = None,
) -> Relinked:
    """Find moved audio by the SHA-256 of its bytes, and update the paths of runs and ingested files.

    No sound is added or removed. A stored path that still holds its content is kept. The stored paths may come from
    another machine or operating system.

    Parameters
    ----------
    directory
        One or more directories to search to any depth, or audio files.
    """
    store = open_store(store).require_writable()
    failures: list[str] = []
    files = find_files(directory, lambda _, problem: failures.append(problem))
    locations = defaultdict(list)
    for index, file in enumerate(files):
        if progress:
            progress("hashing", index, len(files))
        path = str(file.parent.resolve() / file.name)
        if not is_utf8(path):
            failures.append(f"{path!a}: its path is not UTF-8 text; rename it")
        elif file.is_file():  # reading a named pipe would block
            try:
                digest = compute_content_hash(path)
                locations[digest].append(path)
            except OSError as error:
                failures.append(format_error(error))
    recording_count, file_count = len(relink_runs(store, locations)), relink_files(store, locations)
    return Relinked(recording_count, file_count, tuple(list_missing_paths(store)), tuple(failures))
