"""A written score: its parts, notes and bars, and the jumps that its repeat signs allow."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mirkdd.errors import InputError
from mirkdd.instruments import SECTION_FAMILIES
from mirkdd.rhythm import Metre, Rhythm

MAX_SCORE_NOTES = 200_000
MAX_SCORE_BARS = 20_000
MAX_PARTS = 100
MAX_BAR_QUARTERS = 1_000
"""The longest bar, in quarter notes. A cadenza or an unmeasured prelude may be written as one bar."""
MAX_SCORE_QUARTERS = 100_000
_MAX_METRE_DENOMINATOR = 128
_MAX_METRE_QUARTERS = 256

NOTE_DTYPE = np.dtype(
    [
        ("start", float),
        ("length", float),
        ("midi", int),
        ("part", int),
        ("tied", bool),
        ("grace", bool),
        ("ornament", bool),
        ("optional", bool),
        ("tremolo", bool),
    ]
)
"""A written note. `start` and `length` are in quarter notes, `midi` is the sounding pitch, and `part` an index.

A `tied` note continues the previous one. An `ornament` has a trill, turn, mordent or tremolo sign.
An `optional` note is cue-sized, hidden or on an ossia staff: only the recording shows whether it is played.
A `tremolo` note spans a whole unmeasured tremolo and is also an `ornament`; both pitches of a two-note tremolo span it.
A measured tremolo, whose strokes are 16th notes or longer, is expanded to plain notes instead.
"""


@dataclass(frozen=True)
class Part:
    """One player's music. The two staves of a piano are one part."""

    name: str | None
    instrument: str | None = None
    """None if the score does not specify it."""
    family: str | None = None
    """The instrument's family, if the score specifies only that."""
    likely_instrument: str | None = None
    """The instrument of the file's default MIDI program, which is only a hint."""


@dataclass(frozen=True)
class Movement:
    """A movement, which lasts until the next one starts. Its number is its position in `Score.movements`, from 1."""

    first_bar_index: int
    """An index into `Score.written_rhythm.bars`. For MusicXML, also the index of the ``<measure>`` in its part."""
    title: str | None = None


@dataclass(frozen=True, eq=False)
class Score:
    """A score with its repeats not unfolded."""

    name: str
    """Identifies the score in messages."""
    parts: tuple[Part, ...]
    notes: np.ndarray
    """Of `NOTE_DTYPE`, in order of their starts."""
    written_rhythm: Rhythm
    """Each bar once, at the tempo that the score states."""
    jumps: tuple[tuple[int, int], ...] = ()
    """Pairs of bar indices (source, target): after the source bar, the players may continue at the target."""
    has_true_bars: bool = True
    """Whether the bar lines are musical. False for a MIDI file that was recorded without a metronome."""
    movements: tuple[Movement, ...] = (Movement(0),)


def create_part(title: str | None, instrument: str | None, sound: str | None) -> Part:
    """Create a part. Without an `instrument`, the `sound` of its MIDI program gives its family or likely instrument."""
    if instrument:
        return Part(title or None, instrument)
    family = SECTION_FAMILIES.get(sound or "")
    return Part(title or None, None, family, None if family else sound)


def build_note_array(rows: Iterable[tuple]) -> np.ndarray:
    """Build a `NOTE_DTYPE` array, sorted by start, from tuples of its fields. Omitted trailing flags are False."""
    padded = [(*row, *[False] * (len(NOTE_DTYPE.descr) - len(row))) for row in rows]
    return np.sort(np.array(padded, NOTE_DTYPE), order=["start", "part", "midi"])


def validate_score_size(name: str, note_count: int, bar_count: float) -> None:
    """Raise `InputError` if the score `name` has too many notes or bars. A whole symphony is within the limits."""
    for count, limit, unit in ((note_count, MAX_SCORE_NOTES, "notes"), (bar_count, MAX_SCORE_BARS, "bars")):
        if count > limit:
            raise InputError(f"{name} has {count:,.0f} {unit}, and the limit is {limit:,}; give one movement at a time")


def validate_metre(location: str, metre: Metre) -> Metre:
    """Return `metre`, or raise `InputError`, with the prefix `location`, if no real time signature is that large."""
    if metre.denominator > _MAX_METRE_DENOMINATOR or metre.bar_quarters > _MAX_METRE_QUARTERS:
        raise InputError(
            f"{location}: the time signature is {metre}, and the limits are a denominator of {_MAX_METRE_DENOMINATOR} "
            f"and {_MAX_METRE_QUARTERS} quarter notes a bar; correct the time signature"
        )
    return metre


def validate_part_count(name: str, part_count: int) -> None:
    """Raise `InputError` if the score `name` has more than `MAX_PARTS` parts."""
    if part_count > MAX_PARTS:
        raise InputError(f"{name} has {part_count} parts, and the limit is {MAX_PARTS}")
