"""The intermediate representation of a MusicXML part. Positions and lengths are in quarter notes from the bar line."""

from dataclasses import dataclass, field
from typing import NamedTuple

from mirkdd.rhythm import Key, Metre


@dataclass(slots=True)
class Notehead:
    """One ``<note>`` with a ``<pitch>``, transposed to concert pitch."""

    midi: int
    length: float
    staff: str
    tied: bool
    optional: bool
    harmonic_role: str | None = None
    """``base-pitch``, ``touching-pitch`` or ``sounding-pitch``."""
    string_number: int = 0


@dataclass(slots=True)
class Chord:
    """The noteheads on one stem. A rest has none."""

    start: float
    length: float
    voice: str
    grace: bool
    slashed: bool
    note_value: float | None
    """The printed value with its dots, before any tuplet ratio."""
    noteheads: list[Notehead] = field(default_factory=list)
    ornament: bool = False
    tremolo_type: str | None = None
    """``single``, ``start``, ``stop`` or ``unmeasured``."""
    tremolo_stroke: float = 0.0
    """The printed value of one stroke."""


class MeasureNote(NamedTuple):
    """A note as it is played, with the flags of `mirkdd.score.model.NOTE`."""

    start: float
    length: float
    midi: int
    staff: str
    tied: bool
    grace: bool
    ornament: bool
    optional: bool
    tremolo: bool


@dataclass(slots=True)
class Measure:
    """One bar of one part."""

    notes: list[MeasureNote]
    printed_quarters: float
    """The end of the last note or printed rest."""
    padded_quarters: float
    """The end with whole-bar rests, hidden rests and ``<forward>``, up to the length of the metre."""
    metre: Metre
    key: Key
    """At concert pitch."""
    transposing: bool
    """Whether the part is written in another key than it sounds."""

    @property
    def quarters(self) -> float:
        """The length with padding."""
        return max(self.printed_quarters, self.padded_quarters)
