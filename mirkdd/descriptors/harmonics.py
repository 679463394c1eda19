"""The harmonic timbre descriptors of MPEG-7, tristimulus, and the power fractions of even and odd harmonics."""

import numpy as np

from mirkdd.descriptors.framing import FRAME_SAMPLES, RATE, compute_magnitudes, pad_to_length, view_frames
from mirkdd.descriptors.series import FrameSeries

_PERIODS_PER_FRAME = 8
_SEARCH_RADIUS = 0.1
"""The maximum distance of a peak from a harmonic's expected frequency, as a fraction of the fundamental."""
_RELATIVE_AMPLITUDE_FLOOR = 1e-3
_BLACKMAN_HARRIS_COEFFICIENTS = (0.35875, -0.48829, 0.14128, -0.01168)


def measure_harmonics(signal: np.ndarray, f0_hz: float, series: FrameSeries) -> tuple[np.ndarray, np.ndarray]:
    """Measure the harmonics of a signal from `prepare_signal`, in half-overlapping frames of 8 periods.

    The search follows the pitch in `series` wherever that is within two semitones of `f0_hz`.

    Returns
    -------
    frequency_hz, amplitude : (frames, harmonics)
        Amplitudes are clipped to 60 dB below the frame's strongest, and are 0 after the last harmonic above that floor.
    """
    frame_length = round(_PERIODS_PER_FRAME * RATE / f0_hz) | 1
    frames = view_frames(pad_to_length(signal, frame_length), frame_length, frame_length // 2)
    pitch_hz = series.pitch_hz
    is_near_f0 = np.abs(np.log2(pitch_hz / f0_hz)) < 2 / 12
    frame_f0_hz = np.full(len(frames), f0_hz)
    if is_near_f0.any():
        centers_s = (np.arange(len(frames)) + 1) * (frame_length // 2) / RATE
        frame_f0_hz = np.interp(centers_s, series.time_s[is_near_f0] + FRAME_SAMPLES / 2 / RATE, pitch_hz[is_near_f0])
    harmonic_numbers = np.arange(1, max(int(RATE / 2 / f0_hz), 1) + 1, dtype=np.float32)
    frequency_hz, amplitude = _find_harmonic_peaks(frames, frame_f0_hz.astype(np.float32), harmonic_numbers)
    floor = _RELATIVE_AMPLITUDE_FLOOR * amplitude.max(axis=0)
    last_harmonic = ((amplitude > floor) * harmonic_numbers[:, None]).max(axis=0)
    amplitude = np.maximum(amplitude, floor) * (harmonic_numbers[:, None] <= last_harmonic)
    harmonic_count = max(int(last_harmonic.max()), 1)
    return frequency_hz[:harmonic_count].T, amplitude[:harmonic_count].T


def _find_harmonic_peaks(
    frames: np.ndarray, f0_hz: np.ndarray, harmonic_numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return frequencies in Hz and amplitudes, shape (harmonics, frames), by parabolic log-magnitude interpolation."""
    frame_length = frames.shape[1]
    size_step = 2 ** (frame_length.bit_length() - 3)
    fft_size = min(multiple * size_step for multiple in (5, 6, 8) if multiple * size_step >= frame_length)
    phase = np.linspace(0, 2 * np.pi, frame_length, dtype=np.float32)
    cosines = np.cos(np.arange(4, dtype=np.float32)[:, None] * phase)
    window = np.array(_BLACKMAN_HARRIS_COEFFICIENTS, np.float32) @ cosines
    magnitude = compute_magnitudes(frames, window * (2 * fft_size / window.sum()), fft_size).ravel()

    f0_bins = f0_hz * (fft_size / RATE)
    expected_bin = harmonic_numbers[:, None] * f0_bins
    frame_offset = np.arange(len(frames)) * (fft_size // 2 + 1)
    nearest_index = np.rint(expected_bin).clip(2, fft_size // 2 - 2).astype(np.intp) + frame_offset
    left, middle, right = (magnitude.take(nearest_index + offset) for offset in (-1, 0, 1))
    peak_index = nearest_index + (right > np.maximum(left, middle)) - (left > np.maximum(middle, right))

    left, middle, right = (np.log(magnitude.take(peak_index + offset) + 1e-20) for offset in (-1, 0, 1))
    slope, curvature = (right - left) / 2, np.minimum(left - 2 * middle + right, -1e-6)
    peak_bin = (peak_index - frame_offset).astype(np.float32)
    vertex_bin = peak_bin + (-slope / curvature).clip(-0.5, 0.5)
    radius_bins = _SEARCH_RADIUS * f0_bins
    refined_bin = np.clip(vertex_bin, expected_bin - radius_bins, expected_bin + radius_bins)
    shift = (refined_bin - peak_bin).clip(-1, 1)
    amplitude = np.exp(middle + shift * (slope + curvature * shift / 2)) * (expected_bin < fft_size / 2)
    return refined_bin * (RATE / fft_size), amplitude


def summarize_harmonics(frequency_hz: np.ndarray, amplitude: np.ndarray) -> dict[str, float]:
    """Compute `HARMONIC_COLUMNS` from the result of `measure_harmonics`, omitting those that are undefined.

    Each value is a mean over the frames within 20 dB of the loudest.
    """
    frequency_hz, amplitude = frequency_hz.T, amplitude.T / (amplitude.max() + 1e-30)
    power = amplitude**2
    frame_power = power.sum(axis=0) + 1e-30
    present = (amplitude > 0).astype(np.float32)
    is_loud = frame_power > 0.01 * frame_power.max()
    if not present.any():
        return {}

    centroid_hz = (frequency_hz * amplitude).sum(axis=0) / (amplitude.sum(axis=0) + 1e-30)
    spread_hz = np.sqrt((power * (frequency_hz - centroid_hz) ** 2).sum(axis=0) / frame_power)
    smoothed = _sum_with_neighbors(amplitude) / np.maximum(_sum_with_neighbors(present), 1)
    log_ratio = np.log((amplitude + 1e-30) / (smoothed + 1e-30))
    total_deviation = (np.abs(log_ratio) * present).sum(axis=0)
    # With exactly five frames, OpenBLAS's AVX-512 kernel also sums uninitialised memory. It discards that sum, but
    # may set the floating-point error flags.
    with np.errstate(invalid="ignore", over="ignore"):
        power_fractions = power @ (is_loud / frame_power).astype(np.float32) / is_loud.sum()
    row = {
        "harmonic_centroid_hz": centroid_hz[is_loud].mean(),
        "harmonic_spread": (spread_hz[is_loud] / centroid_hz[is_loud]).mean(),
        "harmonic_deviation": (total_deviation[is_loud] / present.sum(axis=0)[is_loud]).mean(),
        "tristimulus_1": power_fractions[0],
        "tristimulus_2": power_fractions[1:4].sum(),
        "tristimulus_3": power_fractions[4:].sum(),
        "even_share": power_fractions[1::2].sum(),
        "odd_share": power_fractions[2::2].sum(),
    }
    if (is_loud_pair := is_loud[1:] & is_loud[:-1]).any():
        # The cosine similarity of consecutive frames, over the harmonics that are present in both.
        earlier_power = (power[:, :-1] * present[:, 1:]).sum(axis=0)[is_loud_pair]
        later_power = (power[:, 1:] * present[:, :-1]).sum(axis=0)[is_loud_pair]
        dot_product = (amplitude[:, 1:] * amplitude[:, :-1]).sum(axis=0)[is_loud_pair]
        cosine = dot_product / np.sqrt(earlier_power * later_power)
        row["harmonic_variation"] = max(1 - cosine.mean(), 0)
    return row


def _sum_with_neighbors(values: np.ndarray) -> np.ndarray:
    """Return the sum of each row and its adjacent rows."""
    sums = values.copy()
    sums[1:] += values[:-1]
    sums[:-1] += values[1:]
    return sums
