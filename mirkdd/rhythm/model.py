"""Musical time: bars with their metre and key, and the map between seconds and score position.

A score position counts quarter notes from the start of the first bar, in playing order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_BAR_LINE_TOLERANCE_S = 0.06
"""A note up to this long before a bar line belongs to the new bar."""


class Metre(NamedTuple):
    """A time signature."""

    numerator: int
    denominator: int

    @property
    def is_compound(self) -> bool:
        """Whether the beat is a dotted note, as in 6/8."""
        return self.numerator > 3 and self.numerator % 3 == 0

    @property
    def beat_quarters(self) -> float:
        """The length of a beat in quarter notes."""
        return (12 if self.is_compound else 4) / self.denominator

    @property
    def bar_quarters(self) -> float:
        """The length of a full bar in quarter notes."""
        return 4 * self.numerator / self.denominator

    def resize(self, quarters: float) -> Metre:
        """Return the time signature of a bar of `quarters` quarter notes, with the same denominator if possible."""
        denominator = 1 << (self.denominator - 1).bit_length()
        while denominator < 64 and abs((count := quarters * denominator / 4) - round(count)) > 1e-6:
            denominator *= 2
        return Metre(min(max(round(quarters * denominator / 4), 1), 255), denominator)

    def __str__(self) -> str:
        return f"{self.numerator}/{self.denominator}"


class Key(NamedTuple):
    """A key, by its signature: `fifths` counts sharps, or flats if it is negative."""

    fifths: int = 0
    minor: bool = False

    @property
    def tonic(self) -> str:
        """The name of the tonic, such as ``F#`` or ``Bb``."""
        return fifth_to_name(self.fifths + 3 * self.minor)

    def __str__(self) -> str:
        return f"{self.tonic} {'minor' if self.minor else 'major'}"


def fifth_to_name(fifth: int) -> str:
    """Return the name of the note at index `fifth` on the line of fifths: 1 is ``G``, 6 is ``F#`` and -2 is ``Bb``."""
    sharps, letter = divmod(fifth + 1, 7)
    return "FCGDAEB"[letter] + "#" * sharps + "b" * -sharps


@dataclass(frozen=True)
class Bar:
    """One bar as it is played. A bar that is repeated occurs twice, with the same number."""

    number: int
    quarters: float
    """Its actual length in quarter notes, which differs from the metre's in a pickup or an irregular bar."""
    metre: Metre
    key: Key
    pickup: bool = False
    """Whether a short bar lacks its first beats, not its last."""

    @property
    def missing_quarters(self) -> float:
        """The quarter notes that a pickup lacks at its start, or 0 for any other bar."""
        return self.metre.bar_quarters - self.quarters if self.pickup else 0.0


class Beat(NamedTuple):
    """A row of ``beats.csv``. The first beat of a full bar is 1."""

    time_s: float
    bar: int
    beat: int


@dataclass(frozen=True, eq=False)
class Rhythm:
    """The bars of a performance, and when each score position sounds.

    The anchors are two or more pairs of a time and a score position, both strictly increasing. They may be the beats,
    or every aligned onset of a score. The tempo is constant between them, and is extrapolated beyond the first and the
    last. A recording without notes has no bars.
    """

    bars: Sequence[Bar] = field(default=(), repr=False)
    anchors_s: np.ndarray = field(default_factory=lambda: np.array([0.0, 0.5]), repr=False)
    anchors_quarters: np.ndarray = field(default_factory=lambda: np.array([0.0, 1.0]), repr=False)

    @cached_property
    def bar_lines(self) -> np.ndarray:
        """The score position of each bar's start, and of the last one's end."""
        return np.cumsum([0.0, *(bar.quarters for bar in self.bars)])

    @property
    def metre(self) -> Metre | None:
        """The metre at the start."""
        return self.bars[0].metre if self.bars else None

    @property
    def key(self) -> Key | None:
        """The key at the start."""
        return self.bars[0].key if self.bars else None

    @cached_property
    def beats(self) -> tuple[Beat, ...]:
        """Every beat from the first anchor to the last."""
        min_position, max_position = self.anchors_quarters[0] - 1e-6, self.anchors_quarters[-1] + 1e-6
        rows = [
            (position, bar.number, beat)
            for bar, start in zip(self.bars, self.bar_lines, strict=False)
            for beat, offset in enumerate(
                np.arange(-bar.missing_quarters, bar.quarters - 1e-6, bar.metre.beat_quarters), start=1
            )
            if offset > -1e-6 and min_position < (position := start + offset) < max_position
        ]
        times_s = self.seconds([position for position, _, _ in rows]).tolist()
        beats = (Beat(time_s, bar, beat) for time_s, (_, bar, beat) in zip(times_s, rows, strict=True))
        return tuple(beat for beat in beats if beat.time_s >= 0)

    @property
    def tempo_bpm(self) -> float | None:
        """The median tempo in beats per minute, or None if there are fewer than two beats."""
        return 60 / float(np.median(np.diff([beat.time_s for beat in self.beats]))) if len(self.beats) > 1 else None

    def quarters(self, times_s: ArrayLike) -> np.ndarray:
        """Convert times in seconds to score positions in quarter notes. The result has the shape of `times_s`."""
        return interpolate_linearly(times_s, self.anchors_s, self.anchors_quarters)

    def seconds(self, quarters: ArrayLike) -> np.ndarray:
        """Convert score positions in quarter notes to times in seconds. The result has the shape of `quarters`."""
        return interpolate_linearly(quarters, self.anchors_quarters, self.anchors_s)

    def find_bar_indices(self, quarters: ArrayLike) -> np.ndarray:
        """Return the index in `bars` of each score position, clipped to the first and the last bar."""
        return np.searchsorted(self.bar_lines[1:-1], np.asarray(quarters) + 1e-6)

    def locate_onsets(self, onsets_s: ArrayLike) -> list[tuple[int, float]]:
        """Return the bar number and the beat of each onset. Beat 2.5 is midway between the second and third beat."""
        indices = self.find_bar_indices(self.quarters(np.asarray(onsets_s) + _BAR_LINE_TOLERANCE_S))
        offsets = np.maximum(self.quarters(onsets_s) - self.bar_lines[indices], 0).tolist()
        bars = [self.bars[index] for index in indices]
        beats = [
            (bar.missing_quarters + offset) / bar.metre.beat_quarters for bar, offset in zip(bars, offsets, strict=True)
        ]
        return [(bar.number, round(1 + beat, 2)) for bar, beat in zip(bars, beats, strict=True)]


def interpolate_linearly(values: ArrayLike, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Interpolate linearly like `np.interp`, but extrapolate with the first and the last slope.

    Parameters
    ----------
    values
        The coordinates at which to evaluate, of any shape.
    x, y
        Two or more data points, with `x` strictly increasing.

    Returns
    -------
    np.ndarray
        The shape of `values`.
    """
    queries = np.asarray(values, dtype=float)
    left = np.searchsorted(x[1:-1], queries, side="right")
    return y[left] + (queries - x[left]) * (y[left + 1] - y[left]) / (x[left + 1] - x[left])
