"""Each note's position in the bars, as ``notes.csv`` carries it, and the rhythm that such positions describe."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median, mode
from typing import NamedTuple

import numpy as np

from mirkdd.notes import KnownNote, Note
from mirkdd.rhythm.bar_numbering import BarRow, infer_bars
from mirkdd.rhythm.estimation import estimate_rhythm
from mirkdd.rhythm.model import Bar, Key, Metre, Rhythm, interpolate_linearly
from mirkdd.text import format_count

_KEYS = {str(key).casefold(): key for fifths in range(-7, 8) for key in (Key(fifths, False), Key(fifths, True))}
_BAR_LINE_GRID = 24
"""Bar lines are rounded to this many steps per quarter note, which undoes the rounding of the column ``beat``."""
_EPSILON = 1e-3
_MAX_QUARTERS_PER_S = 20
_MAX_TRAILING_BARS = 4
_TAIL_ANCHORS = 16
_ASYNCHRONY_S = 0.3
"""A note this close to the time of its position, or within half a quarter note, keeps that position."""
_MIN_POSITIONED_FRACTION = 0.5
_MIN_QUANTIZED_FRACTION = 0.6
"""Positions come from a score if this fraction of them lies on a subdivision of the beat. By chance, 0.2 do."""


class NotePosition(NamedTuple):
    """The cells of a row of ``notes.csv`` that locate a note in the music. Any but the first two may be missing."""

    bar: int
    beat: float
    """From 1; 2.5 is midway between the second beat and the third."""
    quarters: float | None = None
    """The onset in quarter notes from the start of the first bar, in playing order, so with repeats unfolded."""
    total_quarters: float | None = None
    """The length of all bars together, which fixes the last bars even if no note starts in them."""
    metre_numerator: int | None = None
    """The metre has two columns because a spreadsheet would convert ``3/4`` to a date."""
    metre_denominator: int | None = None
    key: str | None = None
    """Such as ``F# minor``."""


@dataclass(frozen=True)
class RestoredRhythm:
    """The result of `restore_rhythm`."""

    rhythm: Rhythm
    quarters: tuple[float, ...] | None
    """The written position of each note in `rhythm`; None unless the positions are those of a score."""
    remarks: tuple[str, ...] = ()


class _Row(NamedTuple):
    """A note with a complete position."""

    note_index: int
    onset_s: float
    quarters: float
    downbeat: float
    """The position of beat 1 of its bar, which for an upbeat precedes the bar's start."""
    bar: int
    metre: Metre
    key: Key | None


def locate_notes(notes: Sequence[Note], rhythm: Rhythm, quarters: Sequence[float] | None) -> list[NotePosition]:
    """Return the position of each note in `rhythm`: the written one if `quarters` gives it, else where it sounds."""
    onsets_s = [note.onset_s for note in notes] if quarters is None else rhythm.seconds(quarters)
    starts = rhythm.quarters(onsets_s)
    indices = rhythm.find_bar_indices(starts)
    total_quarters = round(float(rhythm.bar_lines[-1]), 4)
    positions = []
    for (number, beat), index, start in zip(
        rhythm.locate_onsets(onsets_s), indices.tolist(), starts.tolist(), strict=True
    ):
        if index + 1 < len(rhythm.bars) and _is_in_next_bar(rhythm, index, start, number, beat):
            index += 1
        bar, start = rhythm.bars[index], max(start, float(rhythm.bar_lines[index]))
        numerator, denominator = bar.metre
        positions.append(
            NotePosition(number, beat, round(start, 4), total_quarters, numerator, denominator, str(bar.key))
        )
    return positions


def _is_in_next_bar(rhythm: Rhythm, index: int, quarters: float, number: int, beat: float) -> bool:
    """Whether `Rhythm.places` moved a note in the bar at `index`, which is slightly early, into the next bar."""
    bar = rhythm.bars[index]
    beat_in_bar = 1 + (bar.missing_quarters + max(quarters - rhythm.bar_lines[index], 0)) / bar.metre.beat_quarters
    return number != bar.number or abs(beat - beat_in_bar) > 0.01


def restore_rhythm(notes: Sequence[Note | KnownNote], positions: Sequence[NotePosition | None]) -> RestoredRhythm:
    """Rebuild the bars and the tempo map from the notes' positions, or estimate them if too few notes have one.

    A position that is missing, or that contradicts the note's onset, is replaced by the one at which the note sounds.

    Parameters
    ----------
    notes
        In any order, with times in seconds from the start of the recording's file.
    positions
        One for each note, or None where it is unknown.
    """
    rows = _complete_rows(notes, positions) if any(positions) else []
    anchors = _find_anchors(rows)
    if len(anchors) > 1:
        anchors_quarters, anchors_s = np.transpose(anchors)
        rows = _drop_moved_notes(rows, anchors_s, anchors_quarters)
    if len(anchors) < 2 or len(rows) < _MIN_POSITIONED_FRACTION * len(notes):
        remark = "Too few notes have a bar and a beat that fit their times, so the bars were estimated from the times."
        return RestoredRhythm(estimate_rhythm(notes), None, (remark,) if any(positions) else ())

    starts = interpolate_linearly([note.onset_s for note in notes], anchors_s, anchors_quarters)
    starts[[row.note_index for row in rows]] = [row.quarters for row in rows]
    # The tempo of a single interval is too noisy to extrapolate over the last notes.
    last_offset_s, tail = max(note.offset_s for note in notes), slice(-_TAIL_ANCHORS, None)
    tempo = np.ptp(anchors_quarters[tail]) / np.ptp(anchors_s[tail])
    last_offset = anchors_quarters[-1] + min(tempo, _MAX_QUARTERS_PER_S) * (last_offset_s - anchors_s[-1])
    end = _get_stated_end(
        positions, float(starts.max()), last_offset + _MAX_TRAILING_BARS * rows[-1].metre.bar_quarters
    )
    last_offset = min(last_offset, end or math.inf)
    if last_offset_s > anchors_s[-1] and last_offset > anchors_quarters[-1] + _EPSILON:
        anchors_quarters, anchors_s = np.append(anchors_quarters, last_offset), np.append(anchors_s, last_offset_s)

    key = next((row.key for row in rows if row.key), None) or estimate_rhythm(notes).key or Key()
    bar_starts, bars = _locate_bars_with_onsets(rows, key)
    if end is None:  # whole bars, of which the last may have a note that rings on for half a bar more
        bar_quarters, nominal_end = bars[-1].metre.bar_quarters, bar_starts[-1] + bars[-1].quarters
        excess = max(starts.max() + _EPSILON, last_offset - bar_quarters / 2) - nominal_end
        end = nominal_end + bar_quarters * max(math.ceil(excess / bar_quarters), 0)
    origin, all_bars = _prepend_bars(_add_empty_bars(bar_starts, bars, end), bar_starts[0], float(starts.min()))
    rhythm = Rhythm(all_bars, anchors_s, anchors_quarters - origin)

    beats = np.array([(row.quarters - row.downbeat) / row.metre.beat_quarters for row in rows])
    distance = np.minimum(*(np.abs(beats - np.rint(beats * steps) / steps) for steps in (8, 12)))
    is_from_score = np.mean(distance < 0.006) >= _MIN_QUANTIZED_FRACTION
    replaced_count = len(notes) - len(rows)
    remark = f"Placed in the bars by time, for lack of a fitting bar and beat: {format_count(replaced_count, 'note')}."
    quarters = tuple((starts - origin).clip(0).tolist()) if is_from_score else None
    return RestoredRhythm(rhythm, quarters, (remark,) if replaced_count else ())


def _complete_rows(notes: Sequence[Note | KnownNote], positions: Sequence[NotePosition | None]) -> list[_Row]:
    """Return a row for each usable position, by onset. Infer the columns that most positions lack."""
    positioned = sorted((notes[index].onset_s, index, position) for index, position in enumerate(positions) if position)
    metres = [Metre(p.metre_numerator, p.metre_denominator or 4) if p.metre_numerator else None for *_, p in positioned]
    located = [
        (p.quarters, metre) if p.quarters is not None and metre else None
        for (*_, p), metre in zip(positioned, metres, strict=True)
    ]
    if 2 * sum(map(bool, located)) < len(positioned):
        located = infer_bars(
            [BarRow(onset_s, p.bar, p.beat, metre) for (onset_s, _, p), metre in zip(positioned, metres, strict=True)]
        )
    rows = []
    for (onset_s, index, position), location in zip(positioned, located, strict=True):
        if location:
            quarters, metre = location
            downbeat = (
                round((quarters - (position.beat - 1) * metre.beat_quarters) * _BAR_LINE_GRID, 0) / _BAR_LINE_GRID
            )
            key = _KEYS.get((position.key or "").casefold())
            rows.append(_Row(index, onset_s, quarters, downbeat, position.bar, metre, key))
    return _drop_inconsistent_rows(rows)


def _drop_inconsistent_rows(rows: list[_Row]) -> list[_Row]:
    """Drop rows that imply an impossible tempo, or a bar line that most rows of their bar contradict."""
    if not rows:
        return []
    median_s, median_quarters = np.median([(row.onset_s, row.quarters) for row in rows], axis=0)
    rows = [
        row
        for row in rows
        if abs(row.quarters - median_quarters) < _MAX_QUARTERS_PER_S * (abs(row.onset_s - median_s) + 10)
    ]
    # Two occurrences of one bar number overlap only if one of them comes from an edited cell.
    spans: dict[int, list[tuple[float, float]]] = defaultdict(list)
    accepted = set()
    for (number, downbeat), members in sorted(_group_by_bar(rows).items(), key=lambda item: -len(item[1])):
        last = max(row.quarters for row in members)
        if all(downbeat > other_last or last < other_downbeat for other_downbeat, other_last in spans[number]):
            spans[number].append((downbeat, last))
            accepted.add((number, downbeat))
    return [row for row in rows if (row.bar, row.downbeat) in accepted]


def _group_by_bar(rows: Iterable[_Row]) -> dict[tuple[int, float], list[_Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.bar, row.downbeat].append(row)
    return groups


def _find_anchors(rows: Iterable[_Row]) -> list[tuple[float, float]]:
    """Return (quarters, seconds) for the longest strictly increasing subsequence of the chords' median onsets."""
    onsets_by_position = defaultdict(list)
    for row in rows:
        onsets_by_position[row.quarters].append(row.onset_s)
    chords = [(quarters, median(onsets_s)) for quarters, onsets_s in sorted(onsets_by_position.items())]
    tails: list[int] = []
    predecessors = []
    for index, (_, time_s) in enumerate(chords):
        length = bisect_left(tails, time_s, key=lambda tail: chords[tail][1])
        predecessors.append(tails[length - 1] if length else -1)
        tails[length : length + 1] = [index]
    anchors, index = [], tails[-1] if tails else -1
    while index >= 0:
        anchors.append(chords[index])
        index = predecessors[index]
    return anchors[::-1]


def _drop_moved_notes(rows: list[_Row], anchors_s: np.ndarray, anchors_quarters: np.ndarray) -> list[_Row]:
    onsets_s, quarters = np.transpose([(row.onset_s, row.quarters) for row in rows])
    is_near = np.abs(interpolate_linearly(quarters, anchors_quarters, anchors_s) - onsets_s) <= _ASYNCHRONY_S
    is_near |= np.abs(interpolate_linearly(onsets_s, anchors_s, anchors_quarters) - quarters) <= 0.5
    return [row for row, keep in zip(rows, is_near, strict=True) if keep]


def _get_stated_end(positions: Iterable[NotePosition | None], last_onset: float, max_end: float) -> float | None:
    """Return the usual `NotePosition.total_quarters`; None if notes were added after it, or the last bars removed."""
    end = mode(position.total_quarters for position in positions if position)
    return end if end is not None and last_onset + _EPSILON < end <= max_end else None


def _add_empty_bars(starts: list[float], bars: list[Bar], end: float) -> list[Bar]:
    """Return the bars with their true lengths, and with bars in the gaps between them and before `end`."""
    next_numbers = [*(bar.number for bar in bars[1:]), None]
    spans = zip(bars, pairwise([*starts, end]), next_numbers, strict=True)
    return [filled for bar, (start, stop), number in spans for filled in _fill_span(bar, stop - start, number)]


def _locate_bars_with_onsets(rows: list[_Row], default_key: Key) -> tuple[list[float], list[Bar]]:
    """Return the start of each bar in which a note starts, and that bar as it would be if no other cut it short."""
    groups = sorted(_group_by_bar(rows).values(), key=lambda members: median(row.quarters for row in members))
    starts: list[float] = []
    bars: list[Bar] = []
    previous_last = -math.inf
    for members in _drop_renumbered_groups(groups):
        downbeat, metre = members[0].downbeat, mode(row.metre for row in members)
        first, last = min(row.quarters for row in members), max(row.quarters for row in members)
        if not bars:
            start = min(max(downbeat, 0), first)
        elif downbeat <= previous_last or abs(first - starts[-1] - bars[-1].quarters) < _EPSILON:
            start = first  # an upbeat in mid-piece, unless the first note is on the downbeat
        else:
            start = min(downbeat, first)
        # A cadenza has more beats than its metre.
        end = downbeat + max(metre.bar_quarters, metre.beat_quarters * ((last - downbeat) // metre.beat_quarters + 1))
        key = mode(row.key for row in members) or (bars[-1].key if bars else default_key)
        starts.append(start)
        bars.append(Bar(members[0].bar, end - start, metre, key, pickup=start > downbeat + 1 / _BAR_LINE_GRID))
        previous_last = last
    return starts, bars


def _drop_renumbered_groups(groups: list[list[_Row]]) -> list[list[_Row]]:
    """Drop the rows that form a bar of their own only because their bar number was edited."""
    retained: list[list[_Row]] = []
    for members in groups:
        first = min(row.quarters for row in members)
        # Of two bars whose notes interleave, keep the larger.
        while retained and max(row.quarters for row in retained[-1]) >= first and len(retained[-1]) < len(members):
            retained.pop()
        if len(retained) > 1:
            before, middle, after = retained[-2][0], retained[-1][0], members[0]
            interrupts_numbering = before.bar + 1 == after.bar and middle.bar not in (before.bar, after.bar)
            if interrupts_numbering and middle.downbeat in (before.downbeat, after.downbeat):
                retained.pop()
        if not retained or max(row.quarters for row in retained[-1]) < first:
            retained.append(members)
    return retained


def _fill_span(bar: Bar, quarters: float, next_number: int | None) -> list[Bar]:
    """Return `bar` and the bars without onsets that follow it, with a total length of `quarters`."""
    metre, bar_quarters = bar.metre, bar.metre.bar_quarters
    remainder = quarters - bar.quarters
    skipped_count = 0 if next_number is None else next_number - bar.number - 1
    if remainder < _EPSILON or next_number == bar.number + 1:  # a full or an irregular bar
        lengths = []
    elif 0 < skipped_count <= remainder and (
        skipped_count == 1 or remainder <= skipped_count * bar_quarters + _EPSILON
    ):
        lengths = [remainder / skipped_count] * skipped_count
        metre = bar.metre if abs(lengths[0] - bar_quarters) < _EPSILON else bar.metre.resize(lengths[0])
    else:  # a repeat, a jump or the end, where the numbers do not count the bars
        lengths = [
            min(remainder - index * bar_quarters, bar_quarters)
            for index in range(math.ceil((remainder - _EPSILON) / bar_quarters))
        ]
    empty_bars = [Bar(bar.number + offset, length, metre, bar.key) for offset, length in enumerate(lengths, 1)]
    return [bar, *empty_bars] if empty_bars else [replace(bar, quarters=quarters)]


def _prepend_bars(bars: list[Bar], origin: float, first_onset: float) -> tuple[float, tuple[Bar, ...]]:
    """Extend the bars backwards, by whole beats, to a note that was added before them. Return the new origin too."""
    first, beat = bars[0], bars[0].metre.beat_quarters
    missing = beat * max(math.ceil((origin - first_onset) / beat - 0.25), 0)
    origin -= missing
    if growth := min(missing, first.missing_quarters):
        bars[0] = replace(first, quarters=first.quarters + growth, pickup=growth < first.missing_quarters)
    bar_quarters, added = first.metre.bar_quarters, []
    for index in range(math.ceil((missing - growth) / bar_quarters - _EPSILON)):
        length = min(missing - growth - index * bar_quarters, bar_quarters)
        added.append(Bar(first.number - 1 - index, length, first.metre, first.key, pickup=length < bar_quarters))
    return origin, (*added[::-1], *bars)
