"""The measured part of the timbre vector, scaled so that Euclidean distance is meaningful."""

import numpy as np

from mirkdd.engine.timbre.partials import BAND_HZ
from mirkdd.engine.timbre.view import PARTIAL_RANGE_DB, NoteView, interpolate_at_bands

PARTIAL_MEASUREMENT_COUNT = 84
"""The number of leading measurements that describe the note's partials."""
MEASUREMENT_COUNT = PARTIAL_MEASUREMENT_COUNT + len(BAND_HZ)
"""The number of all measurements. Those after the partials' describe the noise, which simultaneous notes share."""

_GROUPED_PARTIAL_COUNT = 20
_PARTIAL_GROUP_STARTS = np.array([0, 1, 2, 3, 5, 8, 12])
_TRIPLE_GROUP_STARTS = np.array([0, 2, 5, 9, 14, 21, 29])  # a triple is three adjacent partials
_NEIGHBOR_BANDS = np.clip(np.arange(len(BAND_HZ))[:, None] + np.arange(-3, 4), 0, len(BAND_HZ) - 1)


def _measure_spectral_shape(view: NoteView) -> list[np.ndarray]:
    """Measure the partial levels by number and by frequency, the slopes of the first five, and the noise between."""
    level_db = view.mean_db
    return [
        level_db[:, :16] / 16 + 1.5,
        interpolate_at_bands(level_db, view.tracks.average_by_note(view.tracks.f0_hz)) / 20 + 1.5,
        np.diff(level_db[:, :5], axis=1) / 16,
        view.pool_cells(view.interharmonic_db) / 30 + 1.5,
    ]


def _measure_irregularity(view: NoteView) -> np.ndarray:
    """Measure spectral irregularity, the deviation of partials from their neighbours' mean. That of brass is low."""
    level_db = view.mean_db
    partial_weight = view.pool_cells(view.reliability) * np.clip((level_db + PARTIAL_RANGE_DB) / 10, 0, 1)
    triple_weight = partial_weight[:, :-2] * partial_weight[:, 1:-1] * partial_weight[:, 2:]
    deviation = triple_weight * np.abs(np.diff(level_db, 2)) / 2
    # Each group is shrunk towards the mean of the note, which dominates where the group has little weight.
    prior_db = (deviation.sum(axis=1, keepdims=True) + 0.3) / (triple_weight.sum(axis=1, keepdims=True) + 0.1)
    group_deviation = np.add.reduceat(deviation, _TRIPLE_GROUP_STARTS, axis=1)
    group_weight = np.add.reduceat(triple_weight, _TRIPLE_GROUP_STARTS, axis=1)
    deviation_db = (group_deviation + 0.3 * prior_db) / (group_weight + 0.3)
    return 1.5 * np.log(deviation_db + 0.5) - 2


def _measure_spectral_variation(view: NoteView) -> list[np.ndarray]:
    """Measure, for groups of partials, the flutter, the regression slope on loudness, and the offset in the attack."""
    tracks, reliability = view.tracks, view.reliability[:, :_GROUPED_PARTIAL_COUNT]
    deviation_db = view.relative_db[:, :_GROUPED_PARTIAL_COUNT] - view.mean_db[tracks.note, :_GROUPED_PARTIAL_COUNT]
    envelope_db = (view.envelope_db - tracks.average_by_note(view.envelope_db)[tracks.note]).astype(np.float32)[:, None]
    attack_reliability = reliability * (view.frames_since_onset < 4)[:, None]
    cell_terms = [
        deviation_db * envelope_db * reliability,
        (envelope_db**2 + 2) * reliability,
        deviation_db * attack_reliability,
        attack_reliability,
    ]
    group_sums = np.add.reduceat(tracks.sum_by_note(np.stack(cell_terms, axis=1)), _PARTIAL_GROUP_STARTS, axis=2)
    covariance, variance, attack_deviation, attack_weight = group_sums.transpose(1, 0, 2)
    partial_flutter_db = view.pool_cells(np.abs(deviation_db), reliability)
    group_sizes = np.diff([*_PARTIAL_GROUP_STARTS, _GROUPED_PARTIAL_COUNT])
    flutter_db = np.add.reduceat(partial_flutter_db, _PARTIAL_GROUP_STARTS, axis=1) / group_sizes
    return [flutter_db / 5, 3 * covariance / (variance + 10), attack_deviation / (attack_weight + 0.5) / 5]


def _measure_temporal_shape(view: NoteView) -> list[np.ndarray]:
    """Measure vibrato and tremolo, and the loudness and brightness in the attack and towards the end."""
    tracks = view.tracks
    bend_delta, loudness_delta = view.compute_deltas(view.bend), view.compute_deltas(view.loudness_db)
    modulation = np.abs(np.stack([view.bend, bend_delta, loudness_delta / 10], axis=1))
    brightness_db = view.relative_db[:, 2:10].mean(axis=1)
    brightness_db -= tracks.average_by_note(brightness_db)[tracks.note]
    is_attack, is_ending = view.frames_since_onset < 3, view.frames_since_onset >= 0.6 * tracks.length[tracks.note]
    segment_masks = np.stack([is_attack, is_ending], axis=1, dtype=np.float32)
    segment_lengths = np.maximum(tracks.sum_by_note(segment_masks), 1)
    segment_means = [
        tracks.sum_by_note(values[:, None] * segment_masks) / segment_lengths / 10
        for values in (view.envelope_db, brightness_db)
    ]
    return [np.log(view.pool_cells(modulation) + 0.01) + 2.5, *segment_means]


def _measure_resonances(view: NoteView) -> np.ndarray:
    """Measure the resonances in the noise. Bow and breath excite the body at all frequencies, regardless of pitch."""
    return (view.noise_floor_db - view.noise_floor_db[:, _NEIGHBOR_BANDS].mean(axis=2)) / 2.5


def compute_measurements(view: NoteView) -> np.ndarray:
    """Return the measurements of the notes of `view`: float32, shape (notes, MEASUREMENT_COUNT)."""
    blocks = [
        (view.tracks.midi[:, None] - 60) / 6,
        *_measure_spectral_shape(view),
        _measure_irregularity(view),
        *_measure_spectral_variation(view),
        *_measure_temporal_shape(view),
        _measure_resonances(view),
    ]
    return np.concatenate(blocks, axis=1, dtype=np.float32)
