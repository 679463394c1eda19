"""Quantisation: snap each onset of one player to the simplest position in a beat that its timing allows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from math import gcd

import numpy as np

from mirkdd.notation.grid import TICKS_PER_QUARTER, Grid, is_dotted
from mirkdd.rhythm import Chords, TimedNote, decode_viterbi

_BINARY_COSTS = {1: 0.0, 2: 0.7, 4: 2.0, 8: 5.0}
_TRIPLET_COSTS = {3: 2.0, 6: 4.0, 2: 2.0}
_DOTTED_COSTS = {1: 0.0, 3: 0.7, 6: 1.8, 2: 1.8, 12: 5.5, 4: 5.5}
"""The cost of a position, by its denominator as a fraction of the beat."""
_TRIPLET_BEAT_COST = 3.5
_SYNCOPATION_COST = 1.5
_MERGE_COST, _RETRIGGER_MERGE_COST = 5.0, 1.0
"""Of quantising two onsets to one tick. A retrigger repeats the same pitch within `_MAX_RETRIGGER_S`."""
_MAX_RETRIGGER_S = 0.13
_RARE_SUBDIVISION_COST, _MIN_SUBDIVISION_FRACTION = 3.0, 0.08
"""A subdivision of the beat with less than this fraction of a player's onsets is probably uneven playing."""
_JITTER_S, _RELATIVE_JITTER = 0.025, 0.09
"""The timing error's constant component, and that relative to the length: long notes start less precisely."""
_ERROR_CORRELATION = 0.5
"""Between consecutive onsets: a player who is late on one note tends to be late on the next."""
_CANDIDATE_COUNT = 10


@dataclass(frozen=True)
class QuantizedNote:
    """A note with its onset snapped to the grid, at the tick `start`."""

    start: int
    release: float
    """The unquantised tick at which its sound ended."""
    midi: int
    onset_s: float
    offset_s: float


def quantize_notes(notes: Sequence[TimedNote], grid: Grid) -> list[QuantizedNote]:
    """Quantise one or more `notes` of a player, in any order. The result is sorted by `QuantizedNote.start`."""
    chords = Chords.from_notes(notes)
    intervals_s = np.diff(chords.time_s, append=np.inf)
    candidates_by_chord = [
        _list_candidates(time_s, interval_s, grid)
        for time_s, interval_s in zip(chords.time_s, intervals_s, strict=True)
    ]
    is_retrigger = (np.diff(chords.midi[chords.first_note]) == 0) & (intervals_s[:-1] < _MAX_RETRIGGER_S)
    merge_costs = np.where(is_retrigger, _RETRIGGER_MERGE_COST, _MERGE_COST)

    def decode_path(costs: Iterable[np.ndarray]) -> list[tuple[_Candidates, int]]:
        pairs = candidates_by_chord[:-1], candidates_by_chord[1:]
        transition_costs = map(_compute_transition_costs, *pairs, merge_costs, strict=True)
        return list(zip(candidates_by_chord, decode_viterbi(costs, transition_costs), strict=True))

    # The first pass finds the player's common subdivisions, and the second penalises all others.
    path = decode_path(candidates.cost for candidates in candidates_by_chord)
    unit_counts = np.bincount([candidates.unit[index] for candidates, index in path])
    common_units = np.flatnonzero(unit_counts >= _MIN_SUBDIVISION_FRACTION * len(candidates_by_chord))
    base_unit = np.gcd.reduce([TICKS_PER_QUARTER // 2, *common_units])
    path = decode_path(
        candidates.cost + _RARE_SUBDIVISION_COST * (candidates.unit % base_unit > 0)
        for candidates in candidates_by_chord
    )
    starts = np.repeat([candidates.tick[index] for candidates, index in path], chords.sizes)
    releases = grid.rhythm.quarters(chords.offset_s) * TICKS_PER_QUARTER
    columns = starts, releases, chords.midi, chords.onset_s, chords.offset_s
    quantized = map(QuantizedNote, *(column.tolist() for column in columns), strict=True)
    return sorted(quantized, key=lambda note: note.start)


@dataclass(frozen=True)
class _Candidates:
    """The candidate positions of one onset. Each array has shape (candidates,)."""

    tick: np.ndarray
    unit: np.ndarray
    """The ticks of the coarsest subdivision of the beat that contains the position."""
    is_triplet: np.ndarray
    beat_start: np.ndarray
    """The tick at which the beat starts, or -1 for a position on a beat."""
    cost: np.ndarray
    error: np.ndarray
    """The timing error in standard deviations."""


def _list_candidates(time_s: float, interval_s: float, grid: Grid) -> _Candidates:
    """Return the nearest and simplest positions for an onset at `time_s`, which the next follows after `interval_s`."""
    played_tick = float(grid.rhythm.quarters(time_s)) * TICKS_PER_QUARTER
    start, beat_ticks = grid.find_beat(played_tick)
    offsets, is_triplet, costs = _get_beat_positions(beat_ticks)
    allowed = np.flatnonzero(start + offsets < grid.bar_lines[-1])
    distances = np.abs(start + offsets[allowed] - played_tick) + costs[allowed] * beat_ticks / 30
    selected = allowed[np.argsort(distances)[:_CANDIDATE_COUNT]]
    offsets = offsets[selected]
    times_s = grid.rhythm.seconds(np.append(start + offsets, [start, start + beat_ticks]) / TICKS_PER_QUARTER)
    candidates_s, beat_length_s = times_s[:-2], times_s[-1] - times_s[-2]
    errors = (time_s - candidates_s) / np.hypot(_JITTER_S, _RELATIVE_JITTER * min(interval_s, beat_length_s))
    return _Candidates(
        tick=start + offsets,
        unit=np.gcd(offsets, beat_ticks),
        is_triplet=is_triplet[selected],
        beat_start=np.where(offsets % beat_ticks, start, -1),
        cost=costs[selected] + 0.1 * errors**2,
        error=errors,
    )


@cache
def _get_beat_positions(beat_ticks: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the tick offsets of the positions in a beat, its end included, whether each is a triplet, and its cost."""
    tables = [_DOTTED_COSTS] if is_dotted(beat_ticks) else [_BINARY_COSTS, _TRIPLET_COSTS]
    positions = [
        (tick, table is _TRIPLET_COSTS, table[denominator])
        for table in tables
        for tick in range(beat_ticks + 1)
        if (denominator := beat_ticks // gcd(tick, beat_ticks)) in table
        and tick % (4 if table is _TRIPLET_COSTS else 6) == 0
    ]
    offsets, is_triplet, costs = zip(*positions, strict=True)
    return np.array(offsets), np.array(is_triplet), np.array(costs)


def _compute_transition_costs(previous: _Candidates, current: _Candidates, merge_cost: float) -> np.ndarray:
    """Return the costs for two consecutive onsets, shape (previous candidates, current candidates)."""
    is_same_beat = (previous.beat_start[:, None] == current.beat_start) & (current.beat_start >= 0)
    costs = 0.5 * (current.error - _ERROR_CORRELATION * previous.error[:, None]) ** 2
    costs += np.where(previous.tick[:, None] == current.tick, merge_cost - current.cost + 0.1 * current.error**2, 0)
    outlasts_unit = current.tick > (previous.tick + previous.unit)[:, None]
    costs += _SYNCOPATION_COST * (outlasts_unit & (previous.unit < TICKS_PER_QUARTER // 3)[:, None])
    costs += _TRIPLET_BEAT_COST * (current.is_triplet & ~is_same_beat)
    is_backward = previous.tick[:, None] > current.tick
    mixes_subdivisions = is_same_beat & (previous.is_triplet[:, None] != current.is_triplet)
    return costs + 1e6 * (is_backward | mixes_subdivisions)
