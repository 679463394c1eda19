"""Fine alignment of two runs: the onsets that correspond, along a coarse path."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from mirkdd.discovery.chroma_alignment import DEFAULT_MAX_FRAMES, TEMPO_RATIOS, ChromaAlignment, align_chroma
lazy from mirkdd.query import RunNotes

_CHORD_SPREAD_S = 0.06
_SEARCH_RADIUS_S = 2.0
_MAX_FRAMES = 5000
_KEY_SEARCH_FRAMES = 240
_PREDECESSOR_EVENTS = 10
_OCTAVE_WEIGHT = 0.5
_MIN_GAIN = 0.25
_TEMPO_PENALTY = 0.9
_TIMING_SLACK_S = 0.15
_RESTART_PENALTY = 2.0
_SLOPE_RADIUS_S = 3.0


@dataclass(frozen=True)
class OnsetAlignment:
    """The passages of run A that run B has too."""

    score: float
    """The `ChromaAlignment.score` of the shorter run."""
    min_score: float
    transposition: int
    """The semitones by which B lies above A, from -5 to 6."""
    intervals_s: np.ndarray
    """From one matched onset to the next: start and end in A, then in B. Shape (intervals, 4), in A's order.

    It is empty if the runs are not the same music.
    """


@dataclass(frozen=True)
class _Events:
    """Notes that start together."""

    time_s: np.ndarray
    pitches: np.ndarray
    """Unit vectors of their pitches and pitch classes, shape (events, features)."""


def align_onsets(a: RunNotes, b: RunNotes) -> OnsetAlignment:
    """Align two runs in any key and tempo. A passage that only A repeats is matched each time."""

    def align_shorter(transposition: int, tempo_ratio: float, max_frames: int) -> ChromaAlignment:
        if a.duration_s <= b.duration_s * tempo_ratio:
            return align_chroma(a, b, transposition, tempo_ratio, max_frames=max_frames)
        return align_chroma(b, a, -transposition, 1 / tempo_ratio, max_frames=max_frames)

    hypotheses = product(range(-5, 7), TEMPO_RATIOS[::2])
    transposition, _ = max(hypotheses, key=lambda pair: align_shorter(pair[0], pair[1], _KEY_SEARCH_FRAMES).score)
    alignments = {ratio: align_shorter(transposition, ratio, DEFAULT_MAX_FRAMES) for ratio in TEMPO_RATIOS}
    tempo_ratio, best = max(alignments.items(), key=lambda item: item[1].score)
    intervals_s = [np.empty((0, 4))]
    if best.is_match:
        octaves = round((np.mean(b.midi) - np.mean(a.midi) - transposition) / 12)
        a_events, b_events = _group_onsets(a, 0), _group_onsets(b, transposition + 12 * octaves)
        segments = align_chroma(a, b, transposition, tempo_ratio, max_frames=_MAX_FRAMES).segments
        # The coarse path begins and ends inexactly, so each passage extends up to the middle of the gap beside it.
        limits_s = [-np.inf, *((left[-1, 0] + right[0, 0]) / 2 for left, right in pairwise(segments)), np.inf]
        for segment, (min_s, max_s) in zip(segments, pairwise(limits_s), strict=False):
            start_s = max(min_s, segment[0, 0] - _SEARCH_RADIUS_S)
            end_s = min(max_s, segment[-1, 0] + _SEARCH_RADIUS_S)
            anchors_s = _match_events(a_events, b_events, segment, start_s, end_s)
            intervals_s.append(np.column_stack([anchors_s[:-1], anchors_s[1:]])[:, [0, 2, 1, 3]])
    return OnsetAlignment(best.score, best.min_score, transposition, np.vstack(intervals_s))


def _group_onsets(notes: RunNotes, transposition: int) -> _Events:
    event_of_note, event, first_onset_s = np.empty(len(notes), int), -1, -np.inf
    for index, onset_s in enumerate(notes.onset_s.tolist()):
        if onset_s - first_onset_s > _CHORD_SPREAD_S:
            event, first_onset_s = event + 1, onset_s
        event_of_note[index] = event
    pitches = np.zeros((event + 1, 128 + 12), np.float32)
    midi = notes.midi - transposition
    pitches[event_of_note, midi.clip(0, 127)] = 1
    pitches[event_of_note, 128 + midi % 12] = _OCTAVE_WEIGHT**0.5
    time_s = np.bincount(event_of_note, notes.onset_s) / np.bincount(event_of_note)
    return _Events(time_s, pitches / np.linalg.norm(pitches, axis=1, keepdims=True))


def _match_events(a: _Events, b: _Events, segment: np.ndarray, start_s: float, end_s: float) -> np.ndarray:
    """Return the times of the best monotonic chain of similar events near `segment`, shape (anchors, 2).

    Each match gains the similarity of its pitches, and pays for the deviation of its tempo from the coarse path's.
    """
    a_indices = np.arange(*np.searchsorted(a.time_s, [start_s, end_s]))
    a_s = a.time_s[a_indices]
    left_s, right_s = (
        np.clip(a_s + offset_s, *segment[[0, -1], 0]) for offset_s in (-_SLOPE_RADIUS_S, _SLOPE_RADIUS_S)
    )
    slopes = (np.interp(right_s, *segment.T) - np.interp(left_s, *segment.T)) / np.maximum(right_s - left_s, 0.1)
    expected_s = np.interp(a_s, *segment.T) + (a_s - a_s.clip(*segment[[0, -1], 0])) * slopes
    lows, highs = (np.searchsorted(b.time_s, expected_s + sign * _SEARCH_RADIUS_S) for sign in (-1, 1))

    # A row of these arrays is a pair of events with the best chain that ends in it. Row 0 is the empty chain.
    # `offsets` delimits the rows of the last events of A; of the rows before them, only `best_expired` is continued.
    capacity = int((highs - lows).sum()) + 1
    times_s, totals, parents = np.full((capacity, 2), -np.inf), np.zeros(capacity), np.zeros(capacity, int)
    offsets = deque([1])
    best_expired = 0
    for index, time_s, slope, low, high in zip(a_indices, a_s, slopes, lows, highs, strict=True):
        similarity = b.pitches[low:high] @ a.pitches[index]
        (matches,) = np.nonzero(similarity > _MIN_GAIN)
        if not len(matches):
            continue
        b_s, first, last = b.time_s[low + matches], offsets[0], offsets[-1]
        elapsed_s = b_s[:, None] - times_s[first:last, 1]
        expected_elapsed_s = slope * (time_s - times_s[first:last, 0])
        deviation = np.log((np.abs(elapsed_s) + _TIMING_SLACK_S) / (expected_elapsed_s + _TIMING_SLACK_S))
        chained = np.where(elapsed_s > 0, totals[first:last] - _TEMPO_PENALTY * np.abs(deviation), -np.inf)
        restarted = np.where(b_s > times_s[best_expired, 1], max(totals[best_expired] - _RESTART_PENALTY, 0), 0)
        options = np.column_stack([restarted, chained])
        choice = options.argmax(axis=1)
        new = slice(last, last + len(matches))
        parents[new] = np.where(choice > 0, first + choice - 1, best_expired * (restarted > 0))
        totals[new] = options.max(axis=1) + similarity[matches]
        times_s[new, 0], times_s[new, 1] = time_s, b_s
        offsets.append(new.stop)
        if len(offsets) > _PREDECESSOR_EVENTS + 1:
            best_expired = max(best_expired, *range(offsets.popleft(), offsets[0]), key=totals.item)

    chain, row = [], int(totals.argmax())
    while row:
        chain.append(row)
        row = parents[row]
    return times_s[chain[::-1]]
