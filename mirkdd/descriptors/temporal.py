"""The amplitude envelope of a note, with its onset, peak, release and offset."""

from dataclasses import dataclass

import numpy as np

from mirkdd.audio import SILENCE_THRESHOLD
from mirkdd.descriptors.columns import INTERVAL_COUNT
from mirkdd.descriptors.framing import RATE, prepare_signal, view_frames

_HOP_SAMPLES = 44
_HOP_S = _HOP_SAMPLES / RATE
_HOPS_PER_WINDOW = 25


@dataclass(frozen=True)
class Envelope:
    """The RMS in a centred 25 ms window, every millisecond, and its landmarks. Times count from the first sample."""

    time_s: np.ndarray
    amplitude: np.ndarray
    onset_s: float
    """The first time at which the envelope exceeds 2 % of its peak."""
    peak_s: float
    release_s: float
    """The last time at which it is at least 75 % of its peak."""
    offset_s: float
    """The last time at which it exceeds 2 % of its peak."""
    log_attack_time: float
    """LogAttackTime: log10 of the seconds from onset to peak, with a floor of 1 ms."""
    temporal_centroid_s: float
    """TemporalCentroid: the mean time, weighted by the envelope."""
    by_interval: np.ndarray
    """The mean envelope relative to its peak, in each of seven equal intervals from onset to offset."""


def amplitude_envelope(samples: np.ndarray, rate: int) -> Envelope | None:
    """Compute the `Envelope` of a note, shape (frames,) or (frames, channels), at `rate` Hz; None if it is silent."""
    return measure_envelope(prepare_signal(samples, rate))


def measure_envelope(signal: np.ndarray) -> Envelope | None:
    """Compute `amplitude_envelope` for a signal from `prepare_signal`."""
    amplitude = _compute_moving_rms(signal)
    peak_index = int(amplitude.argmax())
    if amplitude[peak_index] <= SILENCE_THRESHOLD / 2:
        return None
    normalized = amplitude / amplitude[peak_index]
    onset_index, offset_index = np.flatnonzero(normalized > 0.02)[[0, -1]].tolist()
    release_index = int(np.flatnonzero(normalized >= 0.75)[-1])
    time_s = (np.arange(len(amplitude)) + 0.5) * _HOP_S
    interval_edges = np.linspace(onset_index, offset_index + 1, INTERVAL_COUNT + 1)
    integral = np.concatenate([[0], normalized.cumsum()])
    integral_at_edges = np.interp(interval_edges, np.arange(len(integral)), integral)
    return Envelope(
        time_s=time_s,
        amplitude=amplitude,
        onset_s=onset_index * _HOP_S,
        peak_s=(peak_index + 0.5) * _HOP_S,
        release_s=(release_index + 1) * _HOP_S,
        offset_s=(offset_index + 1) * _HOP_S,
        log_attack_time=float(np.log10(max((peak_index - onset_index) * _HOP_S, 0.001))),
        temporal_centroid_s=float(time_s @ normalized / normalized.sum()),
        by_interval=np.diff(integral_at_edges) / np.diff(interval_edges),
    )


def _compute_moving_rms(signal: np.ndarray) -> np.ndarray:
    """Return the RMS about the local mean in a window centred on each hop, shape (hops,)."""
    hops = view_frames(signal, _HOP_SAMPLES, _HOP_SAMPLES)
    hop_sums = np.zeros((2, len(hops) + _HOPS_PER_WINDOW))  # of the samples and of their squares, zero-padded
    first_hop = _HOPS_PER_WINDOW // 2 + 1
    hop_sums[:, first_hop : first_hop + len(hops)] = hops @ np.ones(_HOP_SAMPLES, np.float32), np.vecdot(hops, hops)
    cumulative_sums = hop_sums.cumsum(axis=1)
    window_sums = cumulative_sums[:, _HOPS_PER_WINDOW:] - cumulative_sums[:, :-_HOPS_PER_WINDOW]
    mean, mean_square = window_sums / (_HOPS_PER_WINDOW * _HOP_SAMPLES)
    return np.sqrt(np.maximum(mean_square - mean**2, 0))
