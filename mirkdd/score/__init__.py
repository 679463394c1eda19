"""The data model of a score, and its note-by-note alignment with a recording."""

lazy from mirkdd.score.alignment import Alignment, PlayedNote, compute_alignment
lazy from mirkdd.score.evidence import Evidence
lazy from mirkdd.score.fit import MIN_NOTE_COUNT, detect_mismatch
lazy from mirkdd.score.keys import resolve_opening_key, transpose_key
lazy from mirkdd.score.model import (
    MAX_BAR_QUARTERS,
    MAX_SCORE_NOTES,
    MAX_SCORE_QUARTERS,
    Movement,
    Part,
    Score,
    build_note_array,
    create_part,
    validate_metre,
    validate_part_count,
    validate_score_size,
)

__all__ = [
    "MAX_BAR_QUARTERS",
    "MAX_SCORE_NOTES",
    "MAX_SCORE_QUARTERS",
    "MIN_NOTE_COUNT",
    "Alignment",
    "Evidence",
    "Movement",
    "Part",
    "PlayedNote",
    "Score",
    "build_note_array",
    "compute_alignment",
    "create_part",
    "detect_mismatch",
    "resolve_opening_key",
    "transpose_key",
    "validate_metre",
    "validate_part_count",
    "validate_score_size",
]
