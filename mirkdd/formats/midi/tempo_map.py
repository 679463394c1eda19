"""The tempo map of a MIDI file whose bars are the music's, and whose time 0 is the start of the recording."""

from collections.abc import Iterator
from dataclasses import dataclass

import mido
import numpy as np
from numpy.typing import ArrayLike

from mirkdd.rhythm import Key, Metre, Rhythm, interpolate_linearly

TICKS_PER_QUARTER = 960
_MAX_TEMPO_US = 2**24 - 1
"""The longest quarter note that MIDI can represent, in microseconds."""


@dataclass(frozen=True)
class TempoMap:
    """The events of the conductor track, and the piecewise linear map between ticks and seconds."""

    events: list[tuple[int, mido.MetaMessage]]
    """Tempos, time signatures and keys, with their ticks, in order."""
    ticks: np.ndarray
    times_s: np.ndarray
    """The playback time of each of `ticks`."""

    @classmethod
    def from_rhythm(cls, rhythm: Rhythm) -> TempoMap:
        """Create a map with one tempo per beat of `rhythm`."""
        origin = _find_origin(rhythm)
        beats = rhythm.quarters([beat.time_s for beat in rhythm.beats])
        positions = np.concatenate([[origin], rhythm.bar_lines, beats] if rhythm.bars else [[0, 1]])
        ticks = np.unique(np.round((positions.clip(origin) - origin) * TICKS_PER_QUARTER)).astype(int)
        targets_s = rhythm.seconds(origin + ticks[1:] / TICKS_PER_QUARTER)
        events, times_s = list(_generate_signature_events(rhythm, origin)), [0.0]
        for tick, quarters, target_s in zip(
            ticks.tolist(), np.diff(ticks) / TICKS_PER_QUARTER, targets_s, strict=False
        ):
            tempo_us = min(max(round(1e6 * (target_s - times_s[-1]) / quarters), 1), _MAX_TEMPO_US)
            events.append((tick, mido.MetaMessage("set_tempo", tempo=tempo_us)))
            times_s.append(times_s[-1] + tempo_us * quarters / 1e6)
        return cls(sorted(events, key=lambda event: event[0]), ticks, np.array(times_s))

    def seconds_to_ticks(self, times_s: ArrayLike) -> list:
        """Convert times in the recording to the nearest ticks, as nested lists of the same shape."""
        return np.rint(interpolate_linearly(times_s, self.times_s, self.ticks)).astype(int).tolist()


def _find_origin(rhythm: Rhythm) -> float:
    """Return the position of time 0 in quarter notes, rounded to whole beats before bar 1, or else to sixteenths."""
    position = float(rhythm.quarters(0.0))
    step = rhythm.metre.beat_quarters if rhythm.metre and position < -0.7 * rhythm.metre.beat_quarters else 0.25
    return step * round(position / step)


def _generate_signature_events(rhythm: Rhythm, origin: float) -> Iterator[tuple[int, mido.MetaMessage]]:
    """Yield time and key signatures. MIDI has no pickups, so each irregular bar gets a separate time signature."""
    if not rhythm.bars:
        return
    first_bar, bar_lines = rhythm.bars[0], rhythm.bar_lines
    lead_in_starts = np.arange(-first_bar.missing_quarters, origin, -first_bar.metre.bar_quarters)[::-1]
    starts = np.concatenate([[origin], lead_in_starts, bar_lines[1:]]).clip(origin)
    bars = [*[first_bar] * len(lead_in_starts), *rhythm.bars]
    metre: Metre | None = None
    key: Key | None = None
    for bar, start, quarters in zip(bars, starts[:-1], np.diff(starts), strict=True):
        if quarters < 1e-6:
            continue
        tick = round((start - origin) * TICKS_PER_QUARTER)
        if metre != (metre := bar.metre.resize(quarters)):
            yield tick, mido.MetaMessage("time_signature", numerator=metre.numerator, denominator=metre.denominator)
        if key != (key := bar.key) and abs(key.fifths) <= 7:
            yield tick, mido.MetaMessage("key_signature", key=key.tonic + "m" * key.minor)
