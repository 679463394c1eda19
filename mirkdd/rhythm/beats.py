"""Beat tracking from the network's predictions, by dynamic programming over start frame and period."""

from functools import cache

import numpy as np

from mirkdd.rhythm.features import Chords
from mirkdd.rhythm.network import PERIODS_S, PHASE_COUNT, RhythmPredictions

_FRAME_S = 0.02
_PERIODS = np.arange(14, 101)
"""The candidate beat durations, in frames."""
_MAX_PERIOD = int(_PERIODS[-1])
_PHASE_BIN_COUNT = 96
_JITTER_S, _JITTER_BEATS = 0.018, 0.02
"""The two components of a chord's deviation from its position in an evenly divided beat."""
_OUTLIER_FRACTION = 0.03
"""Of the chords, whose predicted phase is entirely wrong."""
_PERIOD_WEIGHT = 0.3
_PREFERRED_PERIOD_S, _PERIOD_PRIOR_WEIGHT = 0.6, 0.4
"""Of two pulses that both fit, listeners tap the one nearer to this period."""
_LINEAR_CHANGE_COST, _QUADRATIC_CHANGE_COST, _MAX_CHANGE_COST = 12.0, 50.0, 30.0
"""The cost of a tempo change is a capped polynomial in the absolute log ratio of consecutive periods."""
_FERMATA_COST, _FERMATA_COST_PER_S = 3.0, 0.5
_SNAP_RADIUS_S = 0.06


def track_beats(chords: Chords, predictions: RhythmPredictions) -> np.ndarray:
    """Return the times in seconds of two or more beats, from one at or before the first chord to one after the last."""
    origin_s = chords.time_s[0] - _MAX_PERIOD * _FRAME_S
    chord_frames = np.round((chords.time_s - origin_s) / _FRAME_S).astype(int)
    beat_frames = _decode_beats(_score_beats(chord_frames, predictions), chord_frames)
    beats_s = _snap_beats(origin_s + _FRAME_S * beat_frames, chords, predictions)
    return beats_s[np.searchsorted(beats_s[1:-1], chords.time_s[0] + _SNAP_RADIUS_S) :]


def _snap_beats(beats_s: np.ndarray, chords: Chords, predictions: RhythmPredictions) -> np.ndarray:
    """Move each beat to the weighted mean onset of the notes on it, which need not be exactly synchronous."""
    nearest_beat = np.searchsorted((beats_s[1:] + beats_s[:-1]) / 2, chords.time_s)
    delays_s, on_beat = chords.time_s - beats_s[nearest_beat], predictions.phase[:, 0]
    is_near = (np.abs(delays_s) < _SNAP_RADIUS_S) | ((np.abs(delays_s) < 2 * _SNAP_RADIUS_S) & (on_beat > 0.4))
    weights = is_near * chords.sizes * (on_beat + 0.01)
    delay_sums_s = np.bincount(nearest_beat, weights * delays_s, len(beats_s))
    weight_sums = np.bincount(nearest_beat, weights, len(beats_s))
    return beats_s + delay_sums_s / np.where(weight_sums, weight_sums, 1)


def _score_beats(chord_frames: np.ndarray, predictions: RhythmPredictions) -> np.ndarray:
    """Return the log likelihood of the chords within each candidate beat, shape (start frames, periods)."""
    log_periods = np.log(_PERIODS * _FRAME_S)
    period_kernel = np.exp(-0.5 * ((np.log(PERIODS_S)[:, None] - log_periods) / 0.1) ** 2)
    period_scores = _PERIOD_WEIGHT * np.log(predictions.period @ period_kernel + 0.01)
    period_scores -= _PERIOD_PRIOR_WEIGHT * (log_periods - np.log(_PREFERRED_PERIOD_S)) ** 2

    # The kernels spread each phase class over the phase bins, and have shape (period classes, phases, bins).
    jitters = np.hypot(_JITTER_S / PERIODS_S, _JITTER_BEATS)[:, None, None]
    bin_phases, class_phases = (
        np.arange(_PHASE_BIN_COUNT) / _PHASE_BIN_COUNT,
        np.arange(PHASE_COUNT)[:, None] / PHASE_COUNT,
    )
    phase_errors = (bin_phases - class_phases + 0.5) % 1 - 0.5
    kernels = (1 + (phase_errors / jitters) ** 2 / 5) ** -3  # Student's t
    kernels /= kernels.mean(axis=2, keepdims=True)

    # The phase bin of a chord by its lag after the beat's start, and by the period. An extra bin is outside the beat.
    lags = np.arange(_MAX_PERIOD)[::-1, None]
    wrapped_bins = np.round(_PHASE_BIN_COUNT * lags / _PERIODS).astype(int) % _PHASE_BIN_COUNT
    bins = np.where(lags < _PERIODS, wrapped_bins, _PHASE_BIN_COUNT)
    in_beat_mask = (bins < _PHASE_BIN_COUNT).astype(np.float32)
    scores = np.zeros((chord_frames[-1] + 1, len(_PERIODS)), np.float32)
    bin_scores = np.zeros(_PHASE_BIN_COUNT + 1, np.float32)
    period_classes = predictions.period.argmax(axis=1)
    rows = zip(chord_frames, predictions.phase, period_classes, period_scores.astype(np.float32), strict=True)
    for frame, phase, period_class, period_score in rows:
        bin_scores[:-1] = np.log(phase[:-1] @ kernels[period_class] + phase[-1] + _OUTLIER_FRACTION)
        scores[frame - _MAX_PERIOD + 1 : frame + 1] += bin_scores.take(bins) + in_beat_mask * period_score
    return scores


@cache
def _get_transition_scores() -> np.ndarray:
    """Return the negative cost of each tempo change, shape (periods, periods)."""
    log_ratios = np.abs(np.log(_PERIODS[:, None] / _PERIODS))
    costs = _LINEAR_CHANGE_COST * log_ratios + _QUADRATIC_CHANGE_COST * log_ratios**2
    return -np.minimum(costs, _MAX_CHANGE_COST).astype(np.float32)


def _decode_beats(scores: np.ndarray, chord_frames: np.ndarray) -> np.ndarray:
    """Return the frames of the best beat sequence. `scores` is overwritten with the best path score of each beat.

    A beat may also be delayed until the next chord and then resume the previous tempo, as after a fermata.
    """
    columns, min_period, transition_scores = np.arange(len(_PERIODS)), int(_PERIODS[0]), _get_transition_scores()
    delays: dict[int, np.ndarray] = {}  # by chord frame, the best fermata length for each previous period
    chord = 1

    def get_scores_ending_at(end_frames: np.ndarray) -> np.ndarray:
        return scores[end_frames[:, None] - _PERIODS, columns]

    scores[0] = -np.inf  # the longest beat from frame 0 would end on the first chord, and not contain it
    for start in range(_MAX_PERIOD + 1, len(scores), min_period):
        stop = min(start + min_period, len(scores))
        incoming = get_scores_ending_at(np.arange(start, stop))
        while chord < len(chord_frames) and (frame := chord_frames[chord]) < stop:
            gap_frames = np.arange(max(chord_frames[chord - 1] + min_period, frame - _MAX_PERIOD), frame)
            if len(gap_frames):
                duration_costs = _FERMATA_COST_PER_S * _FRAME_S * (frame - gap_frames)[:, None]
                fermata_scores = get_scores_ending_at(gap_frames) - _FERMATA_COST - duration_costs
                is_better = fermata_scores.max(axis=0) > incoming[frame - start]
                delays[frame] = is_better * (frame - gap_frames[fermata_scores.argmax(axis=0)])
                incoming[frame - start, is_better] = fermata_scores.max(axis=0)[is_better]
            chord += 1
        scores[start:stop] += (incoming[:, :, None] + transition_scores).max(axis=1)

    contains_last_chord = np.arange(_MAX_PERIOD)[::-1, None] < _PERIODS
    final_scores = np.where(contains_last_chord, scores[-_MAX_PERIOD:], -np.inf)
    row, column = divmod(int(final_scores.argmax()), len(_PERIODS))
    frame = len(scores) - _MAX_PERIOD + row
    path = [frame + _PERIODS[column], frame]
    while frame > _MAX_PERIOD:
        delay = delays.get(frame, np.zeros_like(columns))
        starts = frame - delay - _PERIODS
        fermata_costs = (delay > 0) * _FERMATA_COST + _FERMATA_COST_PER_S * _FRAME_S * delay
        column = int((scores[starts, columns] - fermata_costs + transition_scores[column]).argmax())
        path.append(frame := starts[column])
    return np.array(path[::-1])
