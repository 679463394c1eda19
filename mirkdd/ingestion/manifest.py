"""The manifest of an ingest: a table with a row of labels for each file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mirkdd.instruments import validate_label
from mirkdd.manifests import read_manifest_rows
from mirkdd.pitch import parse_midi
from mirkdd.tables import Row

_COLUMNS = {
    "instrument": ("instrument_in_full", "instrument_name", "label"),
    "midi": ("pitch_id", "midi_note", "midi_pitch", "pitch"),
    "library": (),
    "technique": ("technique_in_full", "articulation"),
}


@dataclass(frozen=True, slots=True)
class FileLabels:
    """The labels of one file, from a manifest row or the options. None is an empty cell or a missing column."""

    instrument: str | None = None
    midi: int | None = None
    library: str | None = None
    technique: str | None = None
    extra: Mapping[str, str] = field(default_factory=dict)


def read_manifest(
    manifest: Path, files: Iterable[Path], directories: Sequence[Path]
) -> tuple[dict[Path, FileLabels], list[str]]:
    """Match the rows of `manifest` with `files`, which were found under `directories`.

    A row that matches only a file outside `files` is skipped.

    Returns
    -------
    entries, problems
        The labels of each listed file, and at most one message about the rows whose file does not exist.
    """
    return read_manifest_rows(manifest, _COLUMNS, _parse_row, files, directories)


def _parse_row(row: Row) -> FileLabels:
    instrument, midi = row.parse_cell("instrument", validate_label), row.parse_cell("midi", parse_midi)
    return FileLabels(instrument, midi, row.get_text("library"), row.get_text("technique"), row.extra)
