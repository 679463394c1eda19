"""Score a directory of results, piece by piece, against a directory of references."""

from dataclasses import dataclass
from pathlib import Path, PurePath
from statistics import fmean

import pyarrow as pa

from mirkdd.errors import InputError, MirkddError, format_error
from mirkdd.evaluation.html_tables import render_html_table
from mirkdd.evaluation.separation_scores import is_mixture, require_references, score_separation
from mirkdd.formats import NOTES_FILE
from mirkdd.paths import validate_path
from mirkdd.progress import Progress

_NOTE_SUFFIXES = (".csv", ".mid", ".midi")
"""In order of preference."""


@dataclass(frozen=True)
class Scores:
    """The scores of a batch of results against their references."""

    pieces: pa.Table
    """One row per scored piece: ``piece``, and the metrics of `score_separation`."""
    failed: dict[str, str]
    """The error message of each piece that has a result but could not be scored."""
    without_result: tuple[str, ...]
    """The pieces that have reference notes but no result."""

    @property
    def mean(self) -> dict[str, float]:
        """The mean of each metric over the scored pieces, not weighted by duration."""
        return {name: fmean(values) for name, values in self.pieces.drop_columns("piece").to_pydict().items()}

    def _repr_html_(self) -> str:
        return render_html_table([*self.pieces.to_pylist(), {"piece": "mean", **self.mean}])


def score_all(
    results: str | Path,
    *,
    notes: str | Path | None = None,
    stems: str | Path | None = None,
    progress: Progress | None = None,
) -> Scores:
    """Apply `score_separation` to each result under a directory.

    A piece is named by its result's path within `results`. A result ``x/mix`` falls back to the references of ``x``.

    Parameters
    ----------
    results
        A directory of results at any depth, such as the output directory of `separate_all`.
    notes
        A directory with ``PIECE.csv`` or ``PIECE/notes.csv`` for each piece, or aligned MIDI under the same names.
    stems
        A directory with a subdirectory ``PIECE`` of reference stems for each piece. It may be the same as `notes`.

    Returns
    -------
    Scores
        The metrics of each piece. A piece that cannot be scored is listed in ``failed``, and does not stop the others.

    Raises
    ------
    InputError
        If a reference is not a directory, or no piece can be scored.
    """
    require_references(notes, stems)
    root = validate_path(results)
    pieces = [path.parent.relative_to(root) for path in _list_visible_files(root) if path.name == NOTES_FILE]
    if not pieces:
        raise InputError(f"{root} contains no {NOTES_FILE}; pass an output directory of `mirkdd separate`")
    notes_root, stems_root = (None if path is None else validate_path(path) for path in (notes, stems))
    for reference_root in filter(None, (notes_root, stems_root)):
        if not reference_root.is_dir():
            raise InputError(
                f"{reference_root} is not a directory; {root} contains several results, and each needs a reference"
            )
    note_paths = _index_note_files(notes_root) if notes_root else {}

    rows, failed = [], {}
    for index, piece in enumerate(pieces):
        if progress:
            progress("Scoring", index, len(pieces))
        try:
            piece_notes = notes_root and _find_reference_notes(piece, note_paths, notes_root)
            piece_stems = stems_root and _find_reference_stems(piece, stems_root)
            scores = score_separation(root / piece, notes=piece_notes, stems=piece_stems)
            rows.append({"piece": piece.as_posix(), **scores})
        except (MirkddError, OSError) as error:
            failed[piece.as_posix()] = format_error(error)
    if not rows:
        name, cause = next(iter(failed.items()))
        raise InputError(f"no result in {root} could be scored. {name}: {cause}")
    names_with_result = {name for piece in pieces for name in _list_reference_names(piece)}
    without_result = tuple(name.as_posix() for name in sorted(note_paths) if name not in names_with_result)
    return Scores(pa.Table.from_pylist(rows), failed, without_result)


def _list_visible_files(root: Path) -> list[Path]:
    """List files recursively, sorted. Hidden paths are skipped: they include staging directories of killed runs."""
    paths = (path for path in root.rglob("*") if not any(part.startswith(".") for part in path.relative_to(root).parts))
    return sorted(path for path in paths if path.is_file())


def _index_note_files(root: Path) -> dict[PurePath, Path]:
    """Map each piece to its notes file. Siblings of a file called ``notes``, such as a score or beats, are skipped."""
    paths = [path for suffix in _NOTE_SUFFIXES for path in _list_visible_files(root) if path.suffix.lower() == suffix]
    piece_directories = {path.parent for path in paths if path.stem == "notes"}
    note_paths: dict[PurePath, Path] = {}
    for path in paths:
        if path.stem == "notes":
            note_paths.setdefault(path.parent.relative_to(root), path)
        elif path.parent not in piece_directories:
            note_paths.setdefault(path.with_suffix("").relative_to(root), path)
    return note_paths


def _list_reference_names(piece: PurePath) -> list[PurePath]:
    """Return the names under which the references of `piece` are looked up, in order of preference."""
    return [piece, piece.parent] if piece.parent.name and is_mixture(piece.name) else [piece]


def _find_reference_notes(piece: PurePath, note_paths: dict[PurePath, Path], root: Path) -> Path:
    for name in _list_reference_names(piece):
        if name in note_paths:
            return note_paths[name]
    raise InputError(f"no reference notes: {root} has no {piece}.csv, {piece}.mid or {piece / NOTES_FILE}")


def _find_reference_stems(piece: PurePath, root: Path) -> Path:
    for name in _list_reference_names(piece):
        if (root / name).is_dir():
            return root / name
    raise InputError(f"no reference stems: {root} has no directory {piece}")
