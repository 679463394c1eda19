"""Evidence for triple or duple metre from repetition, which is nearly the only cue in an unaccompanied melody."""

import numpy as np

from mirkdd.rhythm.features import Chords

_TRIPLE_LAGS, _DUPLE_LAGS = (3, 6, 9, 12), (2, 4, 8, 10)
_RADIUS_BEATS = 150
"""Of the window over which the autocorrelation is averaged."""
_PRIOR_BEAT_COUNT = 48
"""A pseudo-count of beats with zero evidence, which shrinks the result for a short passage."""


def score_triple_repetition(chords: Chords, beat_index: np.ndarray, beat_count: int) -> np.ndarray:
    """Return the local autocorrelation of rhythm and contour at triple lags, minus that at duple lags.

    Parameters
    ----------
    chords
        The notes of a recording.
    beat_index
        The beat of each chord, non-decreasing, shape (chords,).
    beat_count
        The number of beats.

    Returns
    -------
    np.ndarray
        Shape (beat_count,). Positive values indicate triple metre.
    """
    chord_counts = np.bincount(beat_index, minlength=beat_count)
    high_midi, low_midi = (ufunc.reduceat(chords.midi, chords.first_note) for ufunc in (np.maximum, np.minimum))
    high_steps, low_steps = (np.diff(line, prepend=line[0]) for line in (high_midi, low_midi))
    max_lengths_s = np.minimum(np.maximum.reduceat(chords.offset_s - chords.onset_s, chords.first_note), 4)
    chord_columns = [chords.sizes, np.log(max_lengths_s), np.tanh(high_steps / 3), np.abs(high_steps) > 2]
    chord_columns.append(np.tanh(low_steps / 6))

    # A beat is described by its chord count, and by its first two chords.
    first_chord = np.minimum(np.searchsorted(beat_index, np.arange(beat_count)), len(beat_index) - 1)
    second_chord = np.minimum(first_chord + 1, len(beat_index) - 1)
    beat_columns = (column[indices] for column in chord_columns for indices in (first_chord, second_chord))
    features = np.column_stack([np.log1p(chord_counts), *beat_columns])
    features = (features - features.mean(axis=0)) / (features.std(axis=0) + 0.05)
    triple, duple = (
        np.mean([features * np.roll(features, lag, axis=0) for lag in lags], axis=(0, 2))
        for lags in (_TRIPLE_LAGS, _DUPLE_LAGS)
    )
    window_sums, window_sizes = (
        np.convolve(values, np.ones(2 * _RADIUS_BEATS + 1))[_RADIUS_BEATS:-_RADIUS_BEATS]
        for values in (triple - duple, np.ones(beat_count))
    )
    return window_sums / (window_sizes + _PRIOR_BEAT_COUNT)
