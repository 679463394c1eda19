"""Beats, bars, metre and key."""

lazy from mirkdd.rhythm.bar_numbering import MAX_BEATS_PER_BAR
lazy from mirkdd.rhythm.estimation import estimate_rhythm
lazy from mirkdd.rhythm.features import Chords, TimedNote
lazy from mirkdd.rhythm.key import estimate_key
lazy from mirkdd.rhythm.model import Bar, Beat, Key, Metre, Rhythm, fifth_to_name, interpolate_linearly
lazy from mirkdd.rhythm.note_positions import NotePosition, RestoredRhythm, locate_notes, restore_rhythm
lazy from mirkdd.rhythm.viterbi import decode_viterbi

__all__ = [
    "MAX_BEATS_PER_BAR",
    "Bar",
    "Beat",
    "Chords",
    "Key",
    "Metre",
    "NotePosition",
    "RestoredRhythm",
    "Rhythm",
    "TimedNote",
    "decode_viterbi",
    "estimate_key",
    "estimate_rhythm",
    "fifth_to_name",
    "interpolate_linearly",
    "locate_notes",
    "restore_rhythm",
]
