"""Melodic intervals as tokens: their information content, and an index of their n-grams."""

from dataclasses import dataclass

import numpy as np

from mirkdd.discovery.voices import Voices

_DIATONIC_STEPS = np.array([0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 6, 6, 7, 8])
"""The usual number of scale steps in 0 to 12 semitones, and in more. Major and minor forms get the same number."""
_STEP_BITS = np.array([1.0, 1.6, 2.4, 3.0, 3.0, 3.4, 3.4, 2.4, 2.4])
_RHYTHM_BITS = 1.2
_PREDICTABLE_BITS = 0.3
_MIN_RHYTHM_RATIO = 1.45
_MIN_RHYTHM_DIFFERENCE_S = 0.045
_FIGURATION_PERIODS = (2, 3, 4, 6, 8)
_TOKEN_COUNT = 3 * (2 * _DIATONIC_STEPS[-1] + 1)


@dataclass(frozen=True)
class Intervals:
    """The interval into each note of `Voices` from the note before it. Each array has shape (notes,)."""

    token: np.ndarray
    """Three times the number of scale steps, plus a class for a shorter, equal or longer inter-onset interval."""
    bits: np.ndarray
    """The information content. It is low in scales, arpeggios and periodic figuration, and 0 at a voice's start."""


class NgramIndex:
    """An inverted index of the sequences of `length` intervals within a voice, invariant to key and tempo."""

    def __init__(self, voices: Voices, intervals: Intervals, length: int) -> None:
        self.starts = np.flatnonzero(voices.voice[length:] == voices.voice[:-length])
        keys = intervals.token[self.starts + 1].astype(np.int64) // 3  # The first rhythm class depends on context.
        for offset in range(2, length + 1):
            keys = keys * _TOKEN_COUNT + intervals.token[self.starts + offset]
        order = np.argsort(keys, kind="stable")
        self.starts = self.starts[order]
        _, self.key_offsets, self.key_ids, self.key_counts = np.unique(
            keys[order], return_index=True, return_inverse=True, return_counts=True
        )
        self._ranks = np.full(len(voices.voice), -1)
        self._ranks[self.starts] = np.arange(len(self.starts))

    def find_matches(self, start: int, max_count: int) -> np.ndarray:
        """Return the first notes of the n-grams that equal the one at the note `start`, which is included.

        Of more than `max_count`, the nearest to `start` are returned, so those of its own run come first.
        """
        if (rank := self._ranks[start]) < 0:
            return self.starts[:0]
        offset, count = self.key_offsets[self.key_ids[rank]], self.key_counts[self.key_ids[rank]]
        first = max(offset, min(rank - max_count // 2, offset + count - max_count))
        return self.starts[first : first + min(count, max_count)]


def count_diatonic_steps(semitones: np.ndarray) -> np.ndarray:
    """Return the signed number of scale steps in each interval of `semitones`."""
    return np.sign(semitones) * _DIATONIC_STEPS[np.minimum(np.abs(semitones), len(_DIATONIC_STEPS) - 1)]


def describe_intervals(voices: Voices) -> Intervals:
    """Tokenize the intervals of `voices`, and estimate their information content by a fixed model."""

    def has_history(note_count: int) -> np.ndarray:
        return (np.roll(voices.voice, note_count) == voices.voice) & (np.arange(len(voices.voice)) >= note_count)

    steps = count_diatonic_steps(voices.midi - np.roll(voices.midi, 1))
    duration_s = voices.time_s - np.roll(voices.time_s, 1)
    previous_s = np.roll(duration_s, 1)
    is_longer = duration_s > np.maximum(previous_s * _MIN_RHYTHM_RATIO, previous_s + _MIN_RHYTHM_DIFFERENCE_S)
    is_shorter = previous_s > np.maximum(duration_s * _MIN_RHYTHM_RATIO, duration_s + _MIN_RHYTHM_DIFFERENCE_S)
    rhythm = (is_longer.astype(int) - is_shorter) * has_history(2)
    token = 3 * (steps + _DIATONIC_STEPS[-1]) + rhythm + 1

    is_predictable = (np.abs(steps) <= 1) & (steps == np.roll(steps, 1)) & has_history(2)
    is_predictable |= _detect_arpeggios(voices.midi, steps) & has_history(3)
    is_rhythm_predictable = (rhythm == 0) | ((rhythm == np.roll(rhythm, 2)) & has_history(4))
    for period in _FIGURATION_PERIODS:
        repeats = (steps == np.roll(steps, period)) & has_history(period + 1)
        is_periodic = repeats & np.roll(repeats, 1) & (np.roll(repeats, 2) | (period == 2))
        is_predictable |= is_periodic
        is_rhythm_predictable |= is_periodic & (rhythm == np.roll(rhythm, period))
    bits = np.where(is_predictable, _PREDICTABLE_BITS, _STEP_BITS[np.abs(steps)])
    bits += _RHYTHM_BITS * ~is_rhythm_predictable
    return Intervals(token.astype(np.int8), (bits * has_history(1)).astype(np.float32))


def _detect_arpeggios(midi: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return whether each note is reached by a leap, and lies in one triad or seventh chord with the three before."""
    chords = [
        sum(1 << (root + degree) % 12 for degree in degrees)
        for degrees in ((0, 4, 7, 10), (0, 3, 7), (0, 3, 6, 9))
        for root in range(12)
    ]
    is_chord = ((np.arange(1 << 12)[:, None] & ~np.array(chords)) == 0).any(axis=1)
    pitch_classes = 1 << (midi % 12)
    recent = np.bitwise_or.reduce([np.roll(pitch_classes, lag) for lag in range(4)])
    return is_chord[recent] & (np.abs(steps) != 1)
