"""Unfold a score into the order in which it was played."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mirkdd.rhythm import Bar, Rhythm
from mirkdd.score.coarse_alignment import SLICE_FRAMES, Segment
from mirkdd.score.model import Score

_EPSILON = 1e-6
_BOUNDARY_TOLERANCE_FRAMES = 3 * SLICE_FRAMES  # the error of the coarse alignment at the ends of a segment


@dataclass(frozen=True, eq=False)
class UnfoldedScore:
    """A score in playing order. Positions count quarter notes from the start of the first bar that is played."""

    notes: np.ndarray
    """Of `NOTE_DTYPE`, with ties joined."""
    nominal_rhythm: Rhythm
    """The bars in playing order, at the tempo that the score states."""
    positions: np.ndarray
    frames: np.ndarray
    """The approximate frame at which each of `positions` is played."""
    segment_starts: np.ndarray
    """The position at which each segment starts."""
    restart_positions: np.ndarray
    """The positions at which the playing resumes after sound that is not in the score."""
    is_uncertain: np.ndarray
    """For each note, whether it is near a point where the playing starts or stops mid-score, so may not be played."""


def unfold_score(score: Score, segments: Sequence[Segment]) -> UnfoldedScore:
    """Concatenate the notes and bars of one or more `segments` of `score`."""
    rhythm = score.written_rhythm
    bars: list[Bar] = []
    notes, positions, segment_starts, restart_positions, uncertain_spans = [], [], [], [], []
    anchors, anchors_s = [np.zeros(1)], [np.zeros(1)]
    for segment, (start, stop) in zip(segments, _adjust_spans(score, segments), strict=True):
        # A segment that continues no other includes its whole first bar, so that its beats are numbered correctly.
        origin = start if segment.is_continuation else rhythm.bar_lines[rhythm.find_bar_indices(start)]
        shift = anchors[-1][-1] - origin
        segment_starts.append(start + shift)
        if not segment.is_continuation:
            restart_positions.append(start + shift)
        notes.append(_extract_notes(score.notes, start, stop, shift, include_sustained=not segment.is_continuation))
        # A span exceeds its segment by the boundary tolerance, and the error may equally lie inside the segment.
        if start < segment.start and not segment.is_continuation and segment.start > score.notes["start"][0]:
            uncertain_spans.append((start + shift - _EPSILON, 2 * segment.start - start + shift))
        if stop > segment.stop and segment.stop < score.notes["start"][-1]:
            uncertain_spans.append((3 * segment.stop - 2 * stop + shift, stop + shift))
        bars += _extract_bars(rhythm, origin, stop)
        positions.append(np.clip(segment.positions, start, stop) + shift)
        tempo_changes = rhythm.anchors_quarters
        is_inside = (tempo_changes > origin + _EPSILON) & (tempo_changes < stop - _EPSILON)
        segment_anchors = np.append(tempo_changes[is_inside], stop)
        anchors_s.append(anchors_s[-1][-1] + rhythm.seconds(segment_anchors) - rhythm.seconds(origin))
        anchors.append(segment_anchors + shift)
    unique_positions, first_indices = np.unique(np.concatenate(positions), return_index=True)
    joined_notes = _join_ties(np.concatenate(notes))
    note_starts = joined_notes["start"][:, None]
    uncertain_starts, uncertain_stops = np.reshape(uncertain_spans, (-1, 2)).T
    return UnfoldedScore(
        notes=joined_notes,
        nominal_rhythm=Rhythm(tuple(bars), np.concatenate(anchors_s), np.concatenate(anchors)),
        positions=unique_positions,
        frames=np.concatenate([segment.frames for segment in segments])[first_indices],
        segment_starts=np.array(segment_starts),
        restart_positions=np.array(restart_positions),
        is_uncertain=((note_starts > uncertain_starts) & (note_starts < uncertain_stops)).any(axis=1),
    )


def _adjust_spans(score: Score, segments: Sequence[Segment]) -> list[list[float]]:
    """Return the start and stop of each segment, corrected for the resolution of the coarse alignment.

    An end that adjoins no other segment is extended by the tolerance. The target of an unmarked jump snaps to the
    source's offset in its bar, if that is within the tolerance.
    """
    bar_lines = score.written_rhythm.bar_lines
    spans = [[segment.start, segment.stop] for segment in segments]
    tolerances = [
        _BOUNDARY_TOLERANCE_FRAMES
        * (segment.stop - segment.start)
        / (segment.frames[-1] - segment.frames[0] + SLICE_FRAMES)
        for segment in segments
    ]
    for index, (segment, span, tolerance) in enumerate(zip(segments, spans, tolerances, strict=True)):
        if not segment.is_continuation:
            span[0] = max(span[0] - tolerance, 0)
        if index + 1 == len(segments) or not segments[index + 1].is_continuation:
            span[1] = min(span[1] + tolerance, bar_lines[-1])
    for (previous_span, span), segment, tolerance in zip(pairwise(spans), segments[1:], tolerances[1:], strict=True):
        source, target = previous_span[1], span[0]
        if segment.is_continuation and not np.isin([source, target], bar_lines).all():
            offset_in_bar = source - bar_lines[score.written_rhythm.find_bar_indices(source)]
            snapped = bar_lines[np.abs(bar_lines + offset_in_bar - target).argmin()] + offset_in_bar
            if abs(snapped - target) < tolerance and snapped < span[1] - _EPSILON:
                span[0] = snapped
    return spans


def _extract_notes(
    notes: np.ndarray, start: float, stop: float, shift: float, *, include_sustained: bool
) -> np.ndarray:
    """Return the notes that start in a span, moved by `shift`, and optionally the tails of those sustained into it."""
    ends = notes["start"] + notes["length"]
    is_after_start = (ends > start + _EPSILON) if include_sustained else (notes["start"] > start - _EPSILON)
    is_selected = (notes["start"] < stop - _EPSILON) & is_after_start
    selected = notes[is_selected]
    selected["start"] = np.maximum(selected["start"], start)
    selected["length"] = ends[is_selected] - selected["start"]
    selected["start"] += shift
    return selected


def _extract_bars(rhythm: Rhythm, start: float, stop: float) -> Iterator[Bar]:
    """Yield the bars that overlap a span, truncated to it. A bar that loses its beginning becomes a pickup."""
    bar_lines = rhythm.bar_lines
    for index in range(rhythm.find_bar_indices(start), rhythm.find_bar_indices(stop - 3 * _EPSILON) + 1):
        bar, starts_mid_bar = rhythm.bars[index], start > bar_lines[index] + _EPSILON
        quarters = float(min(stop, bar_lines[index + 1]) - max(start, bar_lines[index]))
        yield replace(bar, quarters=quarters, pickup=bar.pickup or bool(starts_mid_bar))


def _join_ties(notes: np.ndarray) -> np.ndarray:
    """Merge tied notes. A tied note without a predecessor becomes a new note.

    This must follow the unfolding, since a tie may lead into a second ending.
    """
    notes = np.sort(notes, order=["part", "midi", "start", "length"])
    ends = notes["start"] + notes["length"]
    has_same_pitch = (np.diff(notes["part"]) == 0) & (np.diff(notes["midi"]) == 0)
    is_tied = notes["tied"][1:] & (notes["start"][1:] < ends[:-1] + 0.01)
    is_unison = np.diff(notes["start"]) < _EPSILON  # two voices of one part on the same key are one note
    is_merged = has_same_pitch & (is_tied | is_unison)
    (group_starts,) = np.nonzero(np.append(True, ~is_merged)[: len(notes)])
    joined = notes[group_starts]
    joined["length"] = np.maximum.reduceat(ends, group_starts) - joined["start"]
    for flag, ufunc in (("ornament", np.logical_or), ("tremolo", np.logical_or), ("optional", np.logical_and)):
        joined[flag] = ufunc.reduceat(notes[flag], group_starts)
    return np.sort(joined, order=["start", "part", "midi"])
