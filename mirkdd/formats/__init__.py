"""File formats: reading and writing notes and scores."""

lazy from mirkdd.formats.jams import write_jams
lazy from mirkdd.formats.midi.writer import write_midi
lazy from mirkdd.formats.musicxml.writer import write_musicxml
lazy from mirkdd.formats.note_files import (
    NOTE_COLUMNS,
    generate_note_rows,
    read_notes,
    read_notes_with_positions,
    write_beats,
    write_contours,
    write_labels,
    write_notes_csv,
)
lazy from mirkdd.formats.receipt import NOTES_FILE, RECEIPT_FILE, STEM_FILES_KEY, is_stem, read_receipt
lazy from mirkdd.formats.score_files import read_score
lazy from mirkdd.formats.sfz import PEAK_AMPLITUDE, Region, format_sfz, measure_max_level_db

__all__ = [
    "NOTES_FILE",
    "NOTE_COLUMNS",
    "PEAK_AMPLITUDE",
    "RECEIPT_FILE",
    "STEM_FILES_KEY",
    "Region",
    "format_sfz",
    "generate_note_rows",
    "is_stem",
    "measure_max_level_db",
    "read_notes",
    "read_notes_with_positions",
    "read_receipt",
    "read_score",
    "write_beats",
    "write_contours",
    "write_jams",
    "write_labels",
    "write_midi",
    "write_musicxml",
    "write_notes_csv",
]
