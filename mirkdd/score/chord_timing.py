"""Align each chord of the unfolded score to a frame. A chord is a group of notes that start together.

This is a semi-Markov search around the coarse alignment. A chord's score is the log odds of the attacks of its notes
at its start, plus that of the activations of all sounding notes until the next chord, minus a penalty for a duration
that deviates from the local tempo.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mirkdd.engine import PITCH_COUNT, compute_running_max, concatenate_ranges
from mirkdd.score.evidence import Evidence, midi_to_row
from mirkdd.score.unfolding import UnfoldedScore

_CHORD_RESOLUTION_FRAMES = 1.0
_PASSES = ((60, 0.25), (30, 0.15))  # the search radius in frames, and the scale of the log duration's deviation
_ACTIVATION_WEIGHT = 0.3
_NEUTRAL_ACTIVATION = 0.25  # has log odds of 0
_ACTIVATION_FLOOR = 0.15
_ATTACK_WEIGHT = 1.5
_ATTACK_FLOOR = 0.15
_TEMPO_WEIGHT = 3.0
_DURATION_SLACK_FRAMES = 3.0  # added to both durations of a ratio, to relax the penalty for very short chords
_TEMPO_STEP_FRAMES, _TEMPO_RADIUS_STEPS = 20, 5  # of the median filter that gives the local tempo


@dataclass(frozen=True)
class ChordTiming:
    """The start of each chord and the end of the last, as increasing arrays of shape (chords + 1,)."""

    positions: np.ndarray
    """In quarter notes of the unfolded score."""
    frames: np.ndarray
    """Including the margin."""
    chord_index: np.ndarray
    """The chord of each note, shape (notes,)."""


def align_chords(unfolded: UnfoldedScore, evidence: Evidence) -> ChordTiming:
    """Group the notes of `unfolded` into chords, and refine its coarse alignment to a frame for each."""
    notes, rhythm = unfolded.notes, unfolded.nominal_rhythm
    starts_s, stops_s = rhythm.seconds(notes["start"]), rhythm.seconds(notes["start"] + notes["length"])
    anchors_s = rhythm.seconds(unfolded.positions)
    frames_per_second = (np.ptp(unfolded.frames) + 1) / (np.ptp(anchors_s) + 0.02)  # per second of the score
    quantized_starts = np.rint(starts_s * frames_per_second / _CHORD_RESOLUTION_FRAMES)
    _, first_notes, chord_index = np.unique(quantized_starts, return_index=True, return_inverse=True)
    chords_s = np.append(starts_s[first_notes], stops_s.max())
    positions = rhythm.quarters(chords_s)

    # There may be a pause between two anchors, so a chord is extrapolated from the previous anchor, not interpolated.
    previous = np.maximum(anchors_s.searchsorted(chords_s + 1e-6) - 1, 0)
    frames = np.maximum.accumulate(unfolded.frames[previous] + frames_per_second * (chords_s - anchors_s[previous]))
    onset_roll = np.zeros((len(first_notes), PITCH_COUNT + 1), np.float32)
    onset_roll[chord_index, midi_to_row(notes["midi"])] = 1
    sustain_roll = _build_sustain_roll(notes["midi"], chord_index, stops_s, chords_s)
    precedes_restart = np.isin(np.arange(1, len(chords_s)), positions.searchsorted(unfolded.restart_positions - 1e-6))
    scorer = _ChordScorer(evidence, onset_roll, sustain_roll)
    for radius, scale in _PASSES:
        expected_durations = _estimate_durations(chords_s, frames)
        scales = np.where(precedes_restart, np.inf, scale)
        frames = _decode_frames(scorer, frames[:-1], expected_durations, scales, radius)
        frames = np.append(frames, frames[-1] + expected_durations[-1])
    return ChordTiming(positions, frames + np.arange(len(frames)) * 1e-6, chord_index)


def _build_sustain_roll(
    midi: np.ndarray, chord_index: np.ndarray, stops_s: np.ndarray, chords_s: np.ndarray
) -> np.ndarray:
    """Return the fraction of each chord's duration in which each pitch sounds, shape (chords, pitches + 1)."""
    chord_counts = np.maximum(chords_s.searchsorted(stops_s - 1e-6) - chord_index, 1)
    overlapped_chords = concatenate_ranges(chord_index, chord_counts)
    roll = np.zeros((len(chords_s) - 1, PITCH_COUNT + 1), np.float32)
    fractions = (stops_s.repeat(chord_counts) - chords_s[overlapped_chords]) / np.diff(chords_s)[overlapped_chords]
    np.maximum.at(roll, (overlapped_chords, midi_to_row(midi).repeat(chord_counts)), np.minimum(fractions, 1))
    return roll


def _estimate_durations(chords_s: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return each chord's duration in frames at the local median tempo, which a nearby fermata does not affect."""
    grid_s = np.linspace(chords_s[0], chords_s[-1], int(np.ptp(frames) / _TEMPO_STEP_FRAMES) + 2)
    frames_per_second = np.diff(np.interp(grid_s, chords_s, frames)) / np.diff(grid_s)
    padded = np.pad(frames_per_second, _TEMPO_RADIUS_STEPS, "symmetric")
    smoothed = np.median(sliding_window_view(padded, 2 * _TEMPO_RADIUS_STEPS + 1), axis=1)
    grid_frames = np.append(0, (smoothed * np.diff(grid_s)).cumsum())
    return np.diff(np.interp(chords_s, grid_s, grid_frames))


class _ChordScorer:
    """The log odds that a chord starts in a frame, and that it sounds in a frame."""

    def __init__(self, evidence: Evidence, onset_roll: np.ndarray, sustain_roll: np.ndarray) -> None:
        self._onset_roll, self._sustain_roll = onset_roll, sustain_roll
        # Players are not exactly synchronous, so an attack also counts in the adjacent frames.
        attack = evidence.attack.T
        self._attack_odds = _ATTACK_WEIGHT * np.log1p((attack + compute_running_max(attack, 1)) / (2 * _ATTACK_FLOOR))
        odds = (evidence.activation.T + _ACTIVATION_FLOOR) / (_NEUTRAL_ACTIVATION + _ACTIVATION_FLOOR)
        self._activation_odds = np.log(odds, out=odds)
        # Silence has zero weight. Otherwise it would be assigned to the chord with the fewest notes.
        self._activation_odds *= _ACTIVATION_WEIGHT * evidence.max_activation[:, None]
        self.frame_count = len(attack)

    def score_onsets(self, chord: int, start: int, stop: int) -> np.ndarray:
        """Return the log odds that `chord` starts in each frame from `start` to `stop`, shape (stop - start,)."""
        return self._attack_odds[start:stop] @ self._onset_roll[chord]

    def accumulate_sustain(self, chord: int, start: int, stop: int) -> np.ndarray:
        """Return the cumulative log odds that `chord` sounds from frame `start` on, shape (stop - start + 1,)."""
        log_odds = self._activation_odds[start:stop] @ self._sustain_roll[chord]
        return np.cumulative_sum(log_odds, dtype=float, include_initial=True)


def _decode_frames(
    scorer: _ChordScorer, initial_frames: np.ndarray, expected_durations: np.ndarray, scales: np.ndarray, radius: int
) -> np.ndarray:
    """Return the best start frame of each chord within `radius` of `initial_frames`, by dynamic programming."""
    width = 2 * radius + 1
    window_starts = np.clip(np.rint(initial_frames).astype(int) - radius, 0, scorer.frame_count - width)
    window_starts = np.maximum.accumulate(window_starts)
    offset_changes, offsets = np.arange(1 - width, width), np.arange(width)
    backpointers = np.zeros((len(window_starts), width), np.uint8)
    totals = scorer.score_onsets(0, window_starts[0], window_starts[0] + width)
    for chord, (start, next_start) in enumerate(pairwise(window_starts.tolist())):
        sustain = scorer.accumulate_sustain(chord, start, next_start + width - 1)
        durations = next_start - start + offset_changes
        expected = expected_durations[chord] + _DURATION_SLACK_FRAMES
        deviations = np.log((np.maximum(durations, 0) + _DURATION_SLACK_FRAMES) / expected) / scales[chord]
        # Student's t: a fermata costs more than rubato, but not much more.
        costs = np.where(durations < 0, np.inf, _TEMPO_WEIGHT * np.log1p(deviations**2))
        candidates = (totals - sustain[:width]) - sliding_window_view(costs, width)[:, ::-1]  # (next offset, offset)
        backpointers[chord + 1] = best = candidates.argmax(axis=1)
        totals = candidates[offsets, best] + sustain[-width:]
        totals += scorer.score_onsets(chord + 1, next_start, next_start + width)
    # The last chord ends wherever its cumulative log odds are highest.
    sustain = scorer.accumulate_sustain(-1, window_starts[-1], window_starts[-1] + 2 * width)
    max_later_sustain = np.maximum.accumulate(sustain[::-1])[::-1]
    offset = int((totals + max_later_sustain[:width] - sustain[:width]).argmax())
    frames = window_starts.copy()
    for chord in reversed(range(len(window_starts))):
        frames[chord] += offset
        offset = int(backpointers[chord, offset])
    return frames.astype(float)
