"""Score positions for notes that have only a bar number and a beat, as in a CSV file that was written by hand."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median, median_low, mode
from typing import NamedTuple

from mirkdd.rhythm.model import Metre

_DEFAULT_BEAT_S = 0.5
_MIN_REPEAT_BEATS = 1.5
"""Notes of one bar number whose downbeats are further apart than this belong to different passes of a repeat."""
_MIN_PASS_FRACTION = 1 / 3
"""A pass with at most this fraction of the notes of its bar's largest pass consists of notes that were moved."""
MAX_BEATS_PER_BAR = 64
_MAX_BARS_PER_S = 4
_TEMPO_RADIUS = 12
"""The local tempo is the median of this many intervals between onsets on each side."""


class BarRow(NamedTuple):
    """The position that one row of a notes file states."""

    onset_s: float
    bar: int
    beat: float
    metre: Metre | None


def infer_bars(rows: Sequence[BarRow]) -> list[tuple[float, Metre] | None]:
    """Unfold the repeats, count the bars without notes, and infer any missing metre from the beats and their times.

    Parameters
    ----------
    rows
        Sorted by onset.

    Returns
    -------
    list
        For each row, its position in quarter notes from the first bar line and its bar's metre; None for a row that
        is far from the others of its bar. An inferred metre counts quarter notes.
    """
    beat_s = _estimate_beat_durations(rows)
    downbeats_s = [row.onset_s - (row.beat - 1) * duration_s for row, duration_s in zip(rows, beat_s, strict=True)]
    passes = _split_passes(rows, downbeats_s, beat_s)
    numbers = [rows[members[0]].bar for members in passes]
    # The distance to the next downbeat, in beats: the last onset's beat, plus the time that remains after it.
    spans = [
        rows[members[-1]].beat - 1 + (downbeats_s[following[0]] - rows[members[-1]].onset_s) / beat_s[members[-1]]
        for members, following in pairwise(passes)
    ]
    metres = _infer_metres(rows, passes, spans)

    located: list[tuple[float, Metre] | None] = [None] * len(rows)
    # Bar 0 is an upbeat, so the first bar line is at its first note.
    downbeat = -(min(rows[i].beat for i in passes[0]) - 1) * metres[0].beat_quarters if numbers[0] == 0 else 0.0
    for index, (members, metre) in enumerate(zip(passes, metres, strict=True)):
        for member in members:
            located[member] = round(downbeat + (rows[member].beat - 1) * metre.beat_quarters, 4), metre
        if index < len(spans):
            by_number = numbers[index + 1] - numbers[index]
            by_time = max(round(spans[index] * metre.beat_quarters / metre.bar_quarters), 1)
            # A forward jump, such as to a second ending, skips numbers in less time than their bars would take.
            is_plausible = by_number == 1 or 0 < by_number <= 1.3 * by_time
            gap_s = rows[passes[index + 1][0]].onset_s - rows[members[0]].onset_s
            downbeat += metre.bar_quarters * min(
                by_number if is_plausible else by_time, 1 + math.floor(_MAX_BARS_PER_S * gap_s)
            )
    return located


def _estimate_beat_durations(rows: Sequence[BarRow]) -> list[float]:
    """Return the local duration of a beat at each row, in seconds, from successive onsets within a bar."""
    durations_s: list[float] = []
    offsets = [0]
    for before, after in pairwise(rows):
        if after.bar == before.bar and after.beat > before.beat + 0.2 and after.onset_s > before.onset_s:
            durations_s.append((after.onset_s - before.onset_s) / (after.beat - before.beat))
        offsets.append(len(durations_s))
    if not durations_s:  # one chord a bar, which is assumed to be 4/4
        steps = ((a, b) for a, b in pairwise(rows) if b.bar == a.bar + 1 and b.onset_s > a.onset_s)
        return [median([(b.onset_s - a.onset_s) / 4 for a, b in steps] or [_DEFAULT_BEAT_S])] * len(rows)
    return [median(durations_s[max(offset - _TEMPO_RADIUS, 0) : offset + _TEMPO_RADIUS]) for offset in offsets]


def _split_passes(rows: Sequence[BarRow], downbeats_s: list[float], beat_s: list[float]) -> list[list[int]]:
    """Return the row indices of each time that a bar is played, in playing order."""
    passes_by_number: dict[int, list[list[int]]] = defaultdict(list)
    for index, row in enumerate(rows):
        passes = passes_by_number[row.bar]
        previous = passes[-1][-1] if passes else index
        delay_beats = (downbeats_s[index] - downbeats_s[previous]) / beat_s[index]
        # A fermata also delays the implied downbeat, but then the beat advances and no other bar intervenes.
        is_interrupted = any(rows[between].bar != row.bar for between in (index - 1, (previous + index) // 2))
        if not passes or (delay_beats > _MIN_REPEAT_BEATS and (row.beat <= rows[previous].beat or is_interrupted)):
            passes.append([])
        passes[-1].append(index)
    retained = []
    for passes in passes_by_number.values():
        min_size = _MIN_PASS_FRACTION * max(map(len, passes))
        retained += [members for members in passes if len(members) > min_size]
    return sorted(retained, key=lambda members: median(rows[index].onset_s for index in members))


def _infer_metres(rows: Sequence[BarRow], passes: list[list[int]], spans: list[float]) -> list[Metre]:
    """Return the stated metre of each pass, or else the number of beats that its neighbourhood suggests."""
    min_counts = [math.floor(max(rows[index].beat for index in members)) for members in passes]
    timed = {
        index: min(max(round(span), min_counts[index]), MAX_BEATS_PER_BAR)
        for index, span in enumerate(spans)
        if rows[passes[index + 1][0]].bar == rows[passes[index][0]].bar + 1
    }
    # Timing overestimates a bar with a fermata, so no bar gets more beats than are stated anywhere, or are usual.
    usual_count = mode(timed.values()) if timed else max(min_counts)
    max_count = max(usual_count, *min_counts)
    metres: list[Metre] = []
    for index, members in enumerate(passes):
        neighbors = [timed[other] for other in (index - 1, index, index + 1) if other in timed] or [usual_count]
        count = min(max(median_low(neighbors), min_counts[index]), max_count)
        # `Metre` reads 6/4 as two dotted beats, so six beats must be dotted ones.
        inferred = Metre(3 * count, 8) if Metre(count, 4).is_compound else Metre(count, 4)
        metres.append(mode(rows[member].metre for member in members) or inferred)
    return metres
