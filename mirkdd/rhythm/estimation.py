"""Estimate beats, bars, metre and key from notes alone."""

from collections.abc import Sequence

import numpy as np

from mirkdd.rhythm.afterbeats import correct_afterbeats
from mirkdd.rhythm.bars import track_bars
from mirkdd.rhythm.beats import track_beats
from mirkdd.rhythm.features import Chords, TimedNote, compute_chord_features
from mirkdd.rhythm.key import estimate_key
from mirkdd.rhythm.model import Bar, Rhythm
from mirkdd.rhythm.network import predict_positions

_MAX_FINAL_BEATS = 8
"""The maximum duration of the last notes."""
_BEAT_TOLERANCE_S = 0.12


def estimate_rhythm(notes: Sequence[TimedNote]) -> Rhythm:
    """Estimate the rhythm of a recording, in time and memory linear in its duration.

    Parameters
    ----------
    notes
        In any order.

    Returns
    -------
    Rhythm
        With an anchor at each beat and one key for all bars. It has no bars if `notes` is empty.
    """
    return estimate_rhythm_from_chords(Chords.from_notes(notes)) if notes else Rhythm()


def estimate_rhythm_from_chords(chords: Chords) -> Rhythm:
    """Estimate the rhythm as `estimate_rhythm` does, from notes that are already grouped into `chords`."""
    predictions = correct_afterbeats(chords, predict_positions(compute_chord_features(chords)))
    beats_s = track_beats(chords, predictions)
    tracked_bars = track_bars(beats_s[:-1], chords, predictions)
    key = estimate_key(chords)

    first_bar, last_bar = tracked_bars[0], tracked_bars[-1]
    bar_lengths = [len(bar.beats) * bar.beat_quarters for bar in tracked_bars]
    has_pickup = len(tracked_bars) > 1 and bar_lengths[0] < first_bar.metre.bar_quarters
    beat_indices = [beat for bar in tracked_bars for beat in bar.beats]
    anchors_s = _interpolate_empty_beats(beats_s[beat_indices], chords.time_s).tolist()
    beat_lengths = [bar.beat_quarters for bar in tracked_bars for _ in bar.beats]

    # The last bar is completed. Its notes are sustained at the tempo of the last beats, and may fill further bars.
    period_s, full_bar_quarters = float(np.median(np.diff(beats_s[-4:]))), last_bar.metre.bar_quarters
    final_beat_count = int(np.clip(round((chords.offset_s.max() - anchors_s[-1]) / period_s), 1, _MAX_FINAL_BEATS))
    bar_lengths[-1] = max(bar_lengths[-1], full_bar_quarters)
    overflow_quarters = sum(beat_lengths) + (final_beat_count - 1) * last_bar.beat_quarters - sum(bar_lengths)
    bar_lengths += [full_bar_quarters] * max(round(overflow_quarters / full_bar_quarters), 0)
    extra_beat_count = max(final_beat_count - 1, len(anchors_s) == 1)  # a tempo map needs two anchors
    anchors_s += [anchors_s[-1] + period_s * (beat + 1) for beat in range(extra_beat_count)]
    beat_lengths += [last_bar.beat_quarters] * extra_beat_count

    metres = [bar.metre for bar in tracked_bars] + [last_bar.metre] * (len(bar_lengths) - len(tracked_bars))
    bars = tuple(
        Bar(index + (not has_pickup), length, metre, key, has_pickup and not index)
        for index, (length, metre) in enumerate(zip(bar_lengths, metres, strict=True))
    )
    return Rhythm(bars, np.array(anchors_s), np.cumsum([0.0, *beat_lengths[:-1]]))


def _interpolate_empty_beats(beats_s: np.ndarray, onsets_s: np.ndarray) -> np.ndarray:
    """Space evenly the beats that have no onset between their neighbours, as under a long chord or a fermata."""
    window_starts = np.searchsorted(onsets_s, beats_s[:-2] + _BEAT_TOLERANCE_S)
    window_stops = np.searchsorted(onsets_s, beats_s[2:] - _BEAT_TOLERANCE_S)
    fixed_beats = np.flatnonzero(np.pad(window_stops > window_starts, 1, constant_values=True)[: len(beats_s)])
    return np.interp(np.arange(len(beats_s)), fixed_beats, beats_s[fixed_beats])
