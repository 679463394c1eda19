"""HarmonicRatio, AudioFundamentalFrequency and UpperLimitOfHarmonicity, from normalised autocorrelation."""

from functools import cache

import numpy as np

from mirkdd.descriptors.framing import (
    FRAME_SAMPLES,
    HOP_SAMPLES,
    HOPS_PER_FRAME,
    RATE,
    compute_fft,
    repeat_strided_values,
    view_frames,
)
from mirkdd.descriptors.spectrum import BIN_OCTAVES, BIN_WIDTH_HZ, compute_power_spectra

MIN_PERIODIC_RATIO = 0.8
"""The minimum harmonic ratio of a frame that counts as pitched."""

_MAX_LAG_HOPS = 4
_DELAY_FILTER_TAPS = 12
HISTORY_SAMPLES = _MAX_LAG_HOPS * HOP_SAMPLES + _DELAY_FILTER_TAPS
"""The number of samples required before the first frame."""

_UPSAMPLED_LAG_COUNT = 96
"""The correlation is upsampled below this lag, where its peaks are too narrow for parabolic interpolation."""
_UPSAMPLING_RADIUS = 48
_UPSAMPLING_FACTOR = 4
_DELAY_STEPS_PER_SAMPLE = 64
"""The resolution to which fractional delays are rounded."""
_DELAY_BLOCK_SAMPLES = 27  # divides FRAME_SAMPLES
_NO_HARMONICS_OCT = BIN_OCTAVES[0]


def measure_periodicity(segment: np.ndarray, power: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Measure the three periodicity descriptors of each frame.

    Parameters
    ----------
    segment : (samples,)
        The signal that the frames cover, preceded by `HISTORY_SAMPLES` samples.
    power : (frames, 1025)
        The power spectra of the frames.

    Returns
    -------
    harmonic_ratio, fundamental_hz, harmonic_limit_oct : (frames,)
        As in `FrameSeries`. The fundamental is NaN where the correlation has no peak.
    """
    decimation = _choose_decimation(np.ones(len(power), np.float32) @ power)
    correlation = _compute_correlation(segment[_DELAY_FILTER_TAPS::decimation].copy(), HOP_SAMPLES // decimation)
    harmonic_ratio, lag = _pick_correlation_peaks(correlation)
    period = lag * np.float64(decimation)
    limit_oct = _measure_harmonic_limit(segment, power[::HOPS_PER_FRAME], period[::HOPS_PER_FRAME])
    return harmonic_ratio, RATE / period, repeat_strided_values(limit_oct, len(power))


def _choose_decimation(spectrum: np.ndarray) -> int:
    """Return 7 or 3 if `spectrum` has so little treble that decimating changes the correlation by under 0.01, or 1."""
    for decimation, cutoff_hz, max_fraction in (7, 2200, 0.003), (3, 6000, 0.01):
        if spectrum[round(cutoff_hz / BIN_WIDTH_HZ) :].sum() < max_fraction * spectrum.sum():
            return decimation
    return 1


def _compute_correlation(signal: np.ndarray, hop: int) -> np.ndarray:
    """Return the normalised correlation of each frame with the signal up to four hops earlier, shape (frames, lags).

    Each hop is correlated once, by overlap-save in four partitions, and is reused by the three frames that contain it.
    """
    fft_size = 900 * hop // HOP_SAMPLES
    padded: np.ndarray = np.zeros((len(signal) // hop, fft_size), np.float32)
    padded[:, :hop] = view_frames(signal, hop, hop)
    hop_spectra = compute_fft(padded)
    delayed_spectra = hop_spectra * _build_delay_phasors(hop, fft_size)
    pair_spectra = hop_spectra[:-1]  # each hop followed by the next, computed in place
    pair_spectra += delayed_spectra[1:]
    np.conj(pair_spectra, out=pair_spectra)
    current_spectra = delayed_spectra[_MAX_LAG_HOPS:]
    current_spectra *= fft_size**2
    products, hop_correlation = np.empty_like(current_spectra), padded[_MAX_LAG_HOPS:]
    correlation = np.empty((len(current_spectra) - 2, _MAX_LAG_HOPS * hop), np.float32)
    for index, partition in enumerate(np.split(correlation, _MAX_LAG_HOPS, axis=1)):
        np.multiply(current_spectra, pair_spectra[_MAX_LAG_HOPS - 1 - index :][: len(current_spectra)], out=products)
        np.fft.irfft(products, fft_size, out=hop_correlation)
        np.add(hop_correlation[:-2, :hop] + hop_correlation[1:-1, :hop], hop_correlation[2:, :hop], out=partition)

    cumulative_energy = np.zeros(len(signal) + 1)
    np.cumsum(np.square(signal), dtype=np.float64, out=cumulative_energy[1:])
    frame_length = HOPS_PER_FRAME * hop
    reversed_energy = (cumulative_energy[frame_length:] - cumulative_energy[:-frame_length])[::-1].astype(np.float32)
    # The floor prevents FFT rounding errors from being amplified where the lagged frame is almost silent.
    inverse_norm = 1 / np.sqrt(reversed_energy + (1e-9 * reversed_energy.max() + 1e-30))
    inverse_norm_by_lag = view_frames(inverse_norm, _MAX_LAG_HOPS * hop, hop)[: len(correlation)][::-1]
    correlation *= inverse_norm_by_lag
    correlation *= inverse_norm_by_lag[:, :1]
    return correlation


@cache
def _build_delay_phasors(delay: int, fft_size: int) -> np.ndarray:
    """Return the factors by which a spectrum is multiplied to delay its signal by `delay` samples."""
    return np.exp(-2j * np.pi * delay / fft_size * np.arange(fft_size // 2 + 1)).astype(np.complex64)


def _pick_correlation_peaks(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's highest peak after the first zero crossing, and the shortest lag within 3 % of it or NaN."""
    frame_count, lags = len(correlation), _build_lag_grid(correlation.shape[1])
    upsampled = np.empty((frame_count, len(lags)), np.float32)
    short_lags = correlation[:, : _UPSAMPLED_LAG_COUNT + _UPSAMPLING_RADIUS]
    np.matmul(short_lags, _build_upsampling_matrix(), out=upsampled[:, : _UPSAMPLED_LAG_COUNT * _UPSAMPLING_FACTOR])
    upsampled[:, _UPSAMPLED_LAG_COUNT * _UPSAMPLING_FACTOR :] = correlation[:, _UPSAMPLED_LAG_COUNT:]

    flat = upsampled.ravel()
    is_rising = flat[1:] > flat[:-1]
    peak_index = np.flatnonzero(is_rising[:-1] > is_rising[1:]) + 1
    frame, column = np.divmod(peak_index, len(lags))
    zero_crossing = (upsampled < 0).argmax(axis=1)
    zero_crossing[zero_crossing == 0] = len(lags)
    is_candidate = (column > zero_crossing[frame]) & (column < len(lags) - 1)
    peak_index, frame, column = peak_index[is_candidate], frame[is_candidate], column[is_candidate]

    # Parabolic interpolation through three points that may be unevenly spaced, because the lag grid has two step sizes.
    lag_steps = np.diff(lags)
    left_step, right_step, middle = lag_steps[column - 1], lag_steps[column], flat[peak_index]
    left_slope, right_slope = (middle - flat[peak_index - 1]) / left_step, (flat[peak_index + 1] - middle) / right_step
    half_curvature = (right_slope - left_slope) / (left_step + right_step)
    slope = left_slope + half_curvature * left_step
    shift = -slope / (2 * half_curvature)
    height = middle + slope * shift / 2

    harmonic_ratio = np.zeros(frame_count, np.float32)
    np.maximum.at(harmonic_ratio, frame, height)
    np.minimum(harmonic_ratio, 1, out=harmonic_ratio)
    is_near_max = height >= 0.97 * harmonic_ratio[frame]
    lag = np.full(frame_count, np.inf, np.float32)
    np.minimum.at(lag, frame[is_near_max], lags[column[is_near_max]] + shift[is_near_max])
    return harmonic_ratio, np.where(lag < np.inf, lag, np.nan)


@cache
def _build_lag_grid(integer_lag_count: int) -> np.ndarray:
    """Return the lags of the upsampled correlation: quarter samples below `_UPSAMPLED_LAG_COUNT`, then integers."""
    fractional_lags = np.arange(0, _UPSAMPLED_LAG_COUNT, 1 / _UPSAMPLING_FACTOR)
    return np.concatenate([fractional_lags, np.arange(_UPSAMPLED_LAG_COUNT, integer_lag_count)], dtype=np.float32)


def _evaluate_sinc(distance: np.ndarray, radius: float) -> np.ndarray:
    """Evaluate a Hann-windowed sinc interpolation kernel that ends at ±`radius` samples."""
    return (np.sinc(distance) * np.cos(np.pi / 2 * np.clip(distance / radius, -1, 1)) ** 2).astype(np.float32)


@cache
def _build_upsampling_matrix() -> np.ndarray:
    """Return the matrix that interpolates quarter-sample lags from integer lags. Negative lags mirror positive ones."""
    integer_lags = np.arange(_UPSAMPLED_LAG_COUNT + _UPSAMPLING_RADIUS)[:, None]
    fractional_lags = np.arange(0, _UPSAMPLED_LAG_COUNT, 1 / _UPSAMPLING_FACTOR)
    mirrored_weights = (integer_lags > 0) * _evaluate_sinc(fractional_lags + integer_lags, _UPSAMPLING_RADIUS)
    return _evaluate_sinc(fractional_lags - integer_lags, _UPSAMPLING_RADIUS) + mirrored_weights


@cache
def _build_delay_filters() -> np.ndarray:
    """Return the fractional-delay filter matrices for one block, shape (delay steps, input samples, output samples)."""
    input_positions = np.arange(_DELAY_BLOCK_SAMPLES + _DELAY_FILTER_TAPS - 1)[:, None]
    distance = np.arange(_DELAY_BLOCK_SAMPLES) - input_positions + _DELAY_FILTER_TAPS // 2 - 1
    fractions = np.arange(_DELAY_STEPS_PER_SAMPLE)[:, None, None] / _DELAY_STEPS_PER_SAMPLE
    return _evaluate_sinc(distance + fractions, _DELAY_FILTER_TAPS / 2)


def _interpolate_frames(signal: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the frames at the fractional positions `starts`. Each is filtered in blocks, by a small matrix product."""
    integer_start, delay_step = np.divmod(
        np.rint(starts * _DELAY_STEPS_PER_SAMPLE).astype(int), _DELAY_STEPS_PER_SAMPLE
    )
    block_offsets = np.arange(0, FRAME_SAMPLES, _DELAY_BLOCK_SAMPLES) - _DELAY_FILTER_TAPS // 2 + 1
    blocks = view_frames(signal, _DELAY_BLOCK_SAMPLES + _DELAY_FILTER_TAPS - 1, 1)[
        integer_start[:, None] + block_offsets
    ]
    return (blocks @ _build_delay_filters()[delay_step]).reshape(-1, FRAME_SAMPLES)


def _measure_harmonic_limit(segment: np.ndarray, power: np.ndarray, period: np.ndarray) -> np.ndarray:
    """Return the highest bin up to 16 kHz above which a comb filter removes half of the power, in octaves from 1 kHz.

    `power` and `period` (in samples, or NaN) have one row for each non-overlapping frame of `segment`.
    """
    frames = view_frames(segment[HISTORY_SAMPLES:], FRAME_SAMPLES, FRAME_SAMPLES)
    has_period = ~np.isnan(period)
    # A very short period is replaced by a multiple, so that the interpolation needs no sample after the frame.
    delay = np.where(has_period, period * np.ceil(_DELAY_FILTER_TAPS / 2 / period), _DELAY_FILTER_TAPS)
    delayed = _interpolate_frames(segment, HISTORY_SAMPLES + FRAME_SAMPLES * np.arange(len(frames)) - delay)
    gain = np.vecdot(frames, delayed) / (np.vecdot(delayed, delayed) + 1e-30)
    delayed *= gain[:, None]
    excess_power = compute_power_spectra(np.subtract(frames, delayed, out=delayed))
    excess_power -= power / 2
    max_bin = int(16_000 / BIN_WIDTH_HZ)
    excess_power[:, max_bin] = excess_power[:, max_bin:].sum(axis=1)
    limit_oct = np.where(has_period, BIN_OCTAVES[max_bin], _NO_HARMONICS_OCT)
    is_noisy = has_period & (excess_power[:, max_bin] >= 0)  # cumulative sums are slow, and most frames need none
    is_harmonic = excess_power[is_noisy, max_bin::-1].cumsum(axis=1) < 0
    limit_bin = max_bin - is_harmonic.argmax(axis=1)
    limit_oct[is_noisy] = np.where(is_harmonic.any(axis=1), BIN_OCTAVES[limit_bin], _NO_HARMONICS_OCT)
    return limit_oct
