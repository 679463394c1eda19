"""Correct the beat phase in afterbeat accompaniments, whose chords fall between the beats.

The network associates chords with beats, so its beats in such a passage are half a beat late. The bass then appears to
be off the beat throughout, and to anticipate each change of harmony. Real off-beat basses follow the harmony instead.
"""

import numpy as np

from mirkdd.rhythm.features import Chords, compute_row_cosines, sum_in_window
from mirkdd.rhythm.network import BAR_POSITIONS, PHASE_COUNT, RhythmPredictions

_HALF_BEAT = PHASE_COUNT // 2
_PASSAGE_RADIUS_S = 8.0
_BASS_RADIUS_S = 1.3  # within which the lowest pitch defines the bass register
_BASS_SPREAD_SEMITONES = 6.0
_HARMONY_SPAN_S = 0.8
_ACCENT_WEIGHT = 3.0  # log odds of a downbeat, per unit of harmonic anticipation in the bass
_MIN_OFFBEAT_EXCESS, _MIN_ANTICIPATION, _MIN_CHORD_FRACTION = 0.0, 0.07, 0.45


def correct_afterbeats(chords: Chords, predictions: RhythmPredictions) -> RhythmPredictions:
    """Move the beats of afterbeat passages half a beat earlier, onto the bass.

    Parameters
    ----------
    chords
        The notes of a recording.
    predictions
        The network's probabilities for each of the `chords`.

    Returns
    -------
    RhythmPredictions
        With `phase` and `bar_position` shifted for the chords of those passages, and unchanged elsewhere.
    """
    is_shifted = _detect_afterbeats(chords, predictions)
    if not is_shifted.any():
        return predictions
    phase = predictions.phase.copy()
    phase[is_shifted, :PHASE_COUNT] = np.roll(phase[is_shifted, :PHASE_COUNT], _HALF_BEAT, axis=1)
    bar_position = np.where(is_shifted[:, None], _shift_bar_positions(chords, predictions), predictions.bar_position)
    return predictions._replace(phase=phase, bar_position=bar_position)


def _shift_bar_positions(chords: Chords, predictions: RhythmPredictions) -> np.ndarray:
    """Return `bar_position` with the bar lines moved half a beat, preferably onto a bass that starts a harmony."""
    advanced, delayed = (
        predictions.bar_position[
            :, [BAR_POSITIONS.index((count, (beat - step) % count)) for count, beat in BAR_POSITIONS]
        ]
        for step in (1, -1)
    )
    # Either direction is possible: chords late in their beat enter the next beat, or early ones the previous beat.
    is_late = predictions.phase[:, _HALF_BEAT:PHASE_COUNT].sum(axis=1, keepdims=True) > 0.5
    bar_position = predictions.bar_position + np.where(is_late, advanced, delayed)
    lowest_midi = np.minimum.reduceat(chords.midi, chords.first_note)
    accent = _compute_bass_weights(lowest_midi, chords.time_s) * _measure_anticipation(chords, lowest_midi)
    bar_position *= np.exp(_ACCENT_WEIGHT * np.outer(accent, [beat == 0 for _, beat in BAR_POSITIONS]))
    return bar_position / bar_position.sum(axis=1, keepdims=True)


def _detect_afterbeats(chords: Chords, predictions: RhythmPredictions) -> np.ndarray:
    """Return whether each chord is in a passage whose predicted beats are half a beat late, shape (chords,)."""

    def average_locally(values: np.ndarray | float, weights: np.ndarray) -> np.ndarray:
        """Return the weighted mean over the passage, shrunk towards 0 where the total weight is small."""
        sums = sum_in_window(
            np.column_stack([values * weights, weights]), chords.time_s, -_PASSAGE_RADIUS_S, _PASSAGE_RADIUS_S
        )
        return sums[:, 0] / (sums[:, 1] + 1)

    lowest_midi = np.minimum.reduceat(chords.midi, chords.first_note)
    bass_weight = _compute_bass_weights(lowest_midi, chords.time_s)
    bass_entry = bass_weight * (np.diff(lowest_midi, prepend=0) != 0)
    on_beat, off_beat = predictions.phase[:, 0], predictions.phase[:, _HALF_BEAT]
    offbeat_excess = average_locally(
        (off_beat - on_beat) / (off_beat + on_beat + 1e-9), bass_entry * (off_beat + on_beat)
    )
    anticipation = average_locally(_measure_anticipation(chords, lowest_midi), bass_entry * off_beat)
    chord_fraction = average_locally((1 - bass_weight) * (chords.sizes > 1), on_beat)
    is_afterbeat = (offbeat_excess > _MIN_OFFBEAT_EXCESS) & (anticipation > _MIN_ANTICIPATION)
    is_afterbeat &= chord_fraction > _MIN_CHORD_FRACTION
    return average_locally(is_afterbeat, np.ones(len(is_afterbeat))) > 0.5  # a majority vote, so the phase is stable


def _compute_bass_weights(lowest_midi: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """Return how close each chord's lowest pitch is to the lowest one nearby, from 0 to 1."""
    windows = times_s.searchsorted(times_s[:, None] + [-_BASS_RADIUS_S, _BASS_RADIUS_S])
    floor_midi = np.array([lowest_midi[start:stop].min() for start, stop in windows])
    return np.exp(-(((lowest_midi - floor_midi) / _BASS_SPREAD_SEMITONES) ** 2))


def _measure_anticipation(chords: Chords, lowest_midi: np.ndarray) -> np.ndarray:
    """Return how much better each chord's lowest pitch class fits the following notes than the preceding, -1 to 1."""
    pitch_classes = np.add.reduceat(np.eye(12)[chords.midi % 12], chords.first_note)
    following, preceding = (
        compute_row_cosines(np.eye(12)[lowest_midi % 12], sum_in_window(pitch_classes, chords.time_s, *window_s))
        for window_s in ((1e-6, _HARMONY_SPAN_S), (-_HARMONY_SPAN_S, 0.0))
    )
    return following - preceding
