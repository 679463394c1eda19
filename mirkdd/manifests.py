"""Resolving the ``path`` column of a manifest, a table with a row for each audio file."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from mirkdd.errors import InputError
from mirkdd.tables import Row, read_table

_PATH_COLUMN = {"path": ("file", "filename", "file_name", "filepath", "file_path")}


def read_manifest_rows[Entry](
    manifest: Path,
    columns: Mapping[str, Sequence[str]],
    parse_row: Callable[[Row], Entry],
    files: Iterable[Path] | None,
    directories: Sequence[Path] = (),
    *,
    unmatched_message: str | None = None,
) -> tuple[dict[Path, Entry], list[str]]:
    """Read a manifest, and match each row with the file that it names.

    Parameters
    ----------
    columns
        The columns other than ``path``, with their alternative headings, as in `tables.read_table`.
    parse_row
        Converts a matched row. Two rows for one file must give equal entries.
    files
        The absolute paths to match, which need not exist. A row that matches only another file on disk is skipped.
        None matches any file on disk.
    directories
        The directories in which `files` were found. A relative path may start at one of them, at the manifest's
        directory, or at a parent of either.
    unmatched_message
        If given, every row that matches none of `files` is reported, with this text before its path.

    Returns
    -------
    entries, problems
        The entry of each matched file, and at most one message about the rows that match no file at all.

    Raises
    ------
    InputError
        If the table is malformed, a row is ambiguous, or no row matches.
    """
    resolver = PathResolver(files or (), [manifest.parent.resolve(), *directories])
    entries: dict[Path, Entry] = {}
    unmatched: list[Row] = []
    shadowed: list[Row] = []

    def add_entry(file: Path, row: Row) -> None:
        entry = parse_row(row)
        if entries.setdefault(file, entry) != entry:
            raise row.make_error(f"{row.cells['path']!r} is listed twice, and the rows differ")

    for row in read_table(manifest, _PATH_COLUMN | dict(columns), required=["path"]):
        if not row.cells["path"]:
            continue
        nearest = resolver.find_nearest(row.cells["path"])
        if nearest and files is None:
            add_entry(nearest.parent.resolve() / nearest.name, row)
        elif file := resolver.get_known_file(nearest) if nearest else resolver.match_row(row):
            add_entry(file, row)
        elif nearest:
            shadowed.append(row)
        else:
            unmatched.append(row)
    # These rows name a file outside `files`. They may mean one of the same name, unless that has a separate row.
    matched = set(entries)
    for row in shadowed:
        if file := resolver.match_row(row, excluded=matched):
            add_entry(file, row)
        elif unmatched_message:
            unmatched.append(row)
    problems = []
    if unmatched:
        row, *others = unmatched
        problem = f"{unmatched_message or 'there is no audio file'} {row.cells['path']!r}"
        problems.append(str(row.make_error(problem + f" (nor for {len(others)} more)" * bool(others))))
    if not entries:
        raise InputError(problems[0] if problems else f"{manifest} lists none of the files under the given paths")
    return entries, problems


class PathResolver:
    """Resolves a manifest's paths against known `files`. A path may start at or above any of `bases`."""

    def __init__(self, files: Iterable[Path], bases: Sequence[Path]) -> None:
        self._bases = list(dict.fromkeys([*bases, *(parent for base in bases for parent in base.parents)]))
        self._files_by_key = {_normalize_path(file): file for file in files}
        self._keys_by_name = defaultdict(list)
        for key in self._files_by_key:
            self._keys_by_name[key.rpartition("/")[2]].append(key)

    def find_nearest(self, path: str) -> Path | None:
        """Return `path` under the first base where it is a known file or a file on disk."""
        for candidate in self._list_candidates(path):
            if _normalize_path(candidate) in self._files_by_key or os.path.isfile(candidate):  # noqa: PTH113 (never raises)
                return candidate
        return None

    def get_known_file(self, path: Path) -> Path | None:
        """Return the known file at `path`, following links to directories."""
        if file := self._files_by_key.get(_normalize_path(path)):
            return file
        return self._files_by_key.get(_normalize_path(Path(os.path.realpath(path.parent), path.name)))

    def match_row(self, row: Row, excluded: Collection[Path] = ()) -> Path | None:
        """Return the known file, outside `excluded`, that has the row's path under a base, or else as its suffix."""
        path = row.cells["path"]
        suffix = "/" + _normalize_path(path).removeprefix("./")
        same_name = self._keys_by_name.get(suffix.rpartition("/")[2], ())
        keys = [key for key in same_name if self._files_by_key[key] not in excluded]
        if not keys:
            return None
        for file in map(self.get_known_file, self._list_candidates(path)):
            if file and file not in excluded:
                return file
        keys = [key for key in keys if f"/{key}".endswith(suffix)]
        if len(keys) > 1:
            raise row.make_error(f"{path!r} could be {keys[0]} or {keys[1]}; add its directory")
        return self._files_by_key[keys[0]] if keys else None

    def _list_candidates(self, path: str) -> Iterable[Path]:
        path = path.replace("\\", "/")
        spellings = dict.fromkeys([path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD", "NFKC"))])
        return (base / spelling for base in self._bases for spelling in spellings)


def _normalize_path(path: str | Path) -> str:
    """Return one spelling of `path`, whichever system wrote its separators, spaces and accents."""
    return unicodedata.normalize("NFKC", str(path)).replace("\\", "/")
