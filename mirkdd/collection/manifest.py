"""The manifest of a collection: a table with a row for each recording."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mirkdd.audio import find_files
from mirkdd.manifests import PathResolver, read_manifest_rows
from mirkdd.paths import validate_path, validate_paths
from mirkdd.tables import Row

_COLUMNS: dict[str, tuple[str, ...]] = {"instruments": (), "score": ()}


@dataclass(frozen=True)
class RecordingEntry:
    """One row of a recordings manifest. None represents an empty cell or a missing column."""

    path: Path
    """The absolute path of the recording."""
    instruments: str | None
    """The text of the cell, as `separate` takes it."""
    score: Path | None
    """The absolute path of the score. It may not exist."""
    extra: Mapping[str, str]
    """The other cells that are not empty, by their headings in lower snake case."""


def read_recordings_manifest(
    manifest: str | Path, paths: str | Path | Iterable[str | Path] = ()
) -> tuple[list[RecordingEntry], list[str]]:
    """Read a manifest with the column ``path``, optionally ``instruments`` and ``score``, and any others.

    Parameters
    ----------
    paths
        Audio files and directories. If there are any, only the rows for recordings among them are returned, and a row
        may contain only a suffix of a path. Otherwise every row whose file exists is returned.

    Returns
    -------
    entries, problems
        The entries in the manifest's order, and at most one message about the rows whose file does not exist.

    Raises
    ------
    InputError
        If the table is malformed, a row is ambiguous, or no row names an existing recording.
    """
    if not (roots := validate_paths(paths)):
        return match_manifest_rows(manifest, None)
    files = [file.parent.resolve() / file.name for file in find_files(roots)]
    return match_manifest_rows(manifest, files, [root.resolve() for root in roots if root.is_dir()])


def match_manifest_rows(
    manifest: str | Path,
    files: Iterable[Path] | None,
    directories: Sequence[Path] = (),
    *,
    unmatched_message: str | None = None,
) -> tuple[list[RecordingEntry], list[str]]:
    """Do `read_recordings_manifest` with the other arguments of `manifests.read_manifest_rows`."""
    manifest = validate_path(manifest, "the path of the manifest")
    manifest_directory = manifest.parent.resolve()
    score_resolver = PathResolver((), [manifest_directory, *directories])

    def parse_row(row: Row) -> tuple[str | None, Path | None, Mapping[str, str]]:
        score = row.get_text("score")
        score_path = (score_resolver.find_nearest(score) or manifest_directory / score) if score else None
        return row.get_text("instruments"), score_path, row.extra

    rows, problems = read_manifest_rows(
        manifest, _COLUMNS, parse_row, files, directories, unmatched_message=unmatched_message
    )
    return [RecordingEntry(path, *cells) for path, cells in rows.items()], problems
