"""A melody query: typed pitches, or the top line of a MIDI or MusicXML file."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mirkdd.errors import InputError
from mirkdd.pitch import parse_midi
lazy from mirkdd.formats import read_score

MIN_PITCH_COUNT = 4
MAX_NOTE_COUNT = 200

type MelodySource = str | Path | Sequence[int | str]

_CHORD_SPREAD_QUARTERS = 0.06


@dataclass(frozen=True, eq=False)
class Melody:
    """A line in which consecutive notes of one pitch are grouped. The arrays have shape (pitches,)."""

    midi: np.ndarray
    counts: np.ndarray
    """Number of notes in each group."""
    durations: np.ndarray
    """Time from each group to the next, in any unit. Without a rhythm, each note counts as 1."""
    has_rhythm: bool

    def __len__(self) -> int:
        return len(self.midi)

    @classmethod
    def from_notes(cls, midi: np.ndarray, durations: np.ndarray | None = None) -> Melody:
        """Group notes, given their pitches and optionally the time from each to the next."""
        starts = np.flatnonzero(np.diff(midi, prepend=-1))
        if len(starts) < MIN_PITCH_COUNT:
            raise InputError(
                f"the melody must have at least {MIN_PITCH_COUNT} notes, not counting immediate repetitions, "
                f"got {len(starts)}; give a longer phrase"
            )
        if len(midi) > MAX_NOTE_COUNT:
            raise InputError(f"the melody has {len(midi)} notes, and the limit is {MAX_NOTE_COUNT}; give one phrase")
        counts = np.diff(starts, append=len(midi))
        totals = counts.astype(float) if durations is None else np.add.reduceat(durations, starts)
        return cls(midi[starts], counts, totals, durations is not None)


def read_melody(source: MelodySource) -> Melody:
    """Read a melody from pitches such as ``"G4 D4 G4 B4"`` or ``[67, 62, 67, 71]``, or from a score file.

    Raises
    ------
    InputError
        If a pitch or the file is invalid, or the melody is too short or too long.
    """
    if isinstance(source, os.PathLike) or (isinstance(source, str) and re.search(r"\.[A-Za-z]+$", source)):
        return _read_top_line(source)
    names = re.findall(r"[^\s,;]+", source) if isinstance(source, str) else source
    return Melody.from_notes(np.array([parse_midi(str(name)) for name in names], int))


def _read_top_line(path: str | Path) -> Melody:
    """Take the highest note of each chord, unless a higher note is held through most of it."""
    notes = read_score(path, ()).notes
    notes = notes[~notes["grace"]]
    chord = (np.diff(notes["start"], prepend=-np.inf) > _CHORD_SPREAD_QUARTERS).cumsum()
    notes = notes[np.lexsort((-notes["midi"], chord))][np.diff(chord, prepend=0) > 0]
    line: list[tuple[float, int]] = []
    held_until = -np.inf
    for start, length, midi, is_tied in notes[["start", "length", "midi", "tied"]].tolist():
        if line and midi < line[-1][1] and start + length / 2 < held_until:
            continue
        if not (is_tied and line and midi == line[-1][1]):
            line.append((start, midi))
        held_until = start + length
    starts, pitches = np.array(line).reshape(-1, 2).T
    return Melody.from_notes(pitches.astype(int), np.diff(starts, append=held_until).clip(_CHORD_SPREAD_QUARTERS))
