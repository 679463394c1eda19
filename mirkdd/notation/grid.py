"""Score positions as integer ticks, and the beats within which rhythms are notated."""

from dataclasses import dataclass

import numpy as np

from mirkdd.rhythm import Bar, Metre, Rhythm

TICKS_PER_QUARTER = 96
_BEAT_DENOMINATORS = (1, 2, 4, 8, 16, 32)


def get_beat_ticks(metre: Metre) -> int:
    """Return the ticks that are beamed together: the beat, but a quarter in 2/2 or 4/8, and the whole bar in 3/8."""
    if metre.denominator not in _BEAT_DENOMINATORS:  # not a standard note value, or one too short to subdivide
        return TICKS_PER_QUARTER
    if metre.denominator >= 8 and metre.numerator % 3 == 0:
        return 12 * TICKS_PER_QUARTER // metre.denominator
    return TICKS_PER_QUARTER if metre.bar_quarters % 1 == 0 else 4 * TICKS_PER_QUARTER // metre.denominator


def get_missing_ticks(bar: Bar) -> int:
    """Return the ticks that a pickup lacks at its start, or 0 for any other bar."""
    return round(bar.missing_quarters * TICKS_PER_QUARTER)


def is_dotted(ticks: int) -> bool:
    """Return whether a beat of length `ticks` is a dotted note."""
    return ticks % 9 == 0


@dataclass(frozen=True)
class Grid:
    """The bars and beats of a rhythm, in ticks."""

    rhythm: Rhythm
    bar_lines: np.ndarray
    """The start of each bar, and the end of the last."""
    beat_lines: np.ndarray
    """The start of each beat, and the end of the last."""

    @classmethod
    def from_rhythm(cls, rhythm: Rhythm) -> Grid:
        """Build the grid of a `rhythm` that has at least one bar."""
        bar_lines = np.round(rhythm.bar_lines * TICKS_PER_QUARTER).astype(int)
        beat_starts = [
            np.arange(start - get_missing_ticks(bar), end, get_beat_ticks(bar.metre)).clip(start)
            for bar, start, end in zip(rhythm.bars, bar_lines, bar_lines[1:], strict=False)
        ]
        return cls(rhythm, bar_lines, np.unique(np.concatenate([*beat_starts, bar_lines])))

    def find_beat(self, tick: float) -> tuple[int, int]:
        """Return the start and the length, in ticks, of the beat that contains `tick`, or else of the nearest beat."""
        index = np.searchsorted(self.beat_lines[1:-1], tick, side="right")
        return int(self.beat_lines[index]), int(self.beat_lines[index + 1] - self.beat_lines[index])

    def detect_fermatas(self) -> np.ndarray:
        """Return the start ticks of the beats that are played much more slowly than the local median tempo."""
        seconds_per_tick = np.diff(self.rhythm.seconds(self.beat_lines / TICKS_PER_QUARTER)) / np.diff(self.beat_lines)
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(seconds_per_tick, 3, mode="reflect"), 7)
        return self.beat_lines[:-1][seconds_per_tick > 1.6 * np.median(windows, axis=1)]
