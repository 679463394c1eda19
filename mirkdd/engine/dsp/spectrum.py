"""The analysis STFT: log-magnitude spectra of the mono mix at 16 kHz, 50 frames per second."""

from collections.abc import Sequence
from copy import copy
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mirkdd.audio import Recording, resample
from mirkdd.engine.dsp import bands

RATE = 16_000
"""The sample rate of the analysis, in Hz. `HOP`, `FFT_SIZE` and the window lengths are in samples at this rate."""
HOP = 320
FRAME_RATE = RATE // HOP
FFT_SIZE = 2048
BIN_COUNT = FFT_SIZE // 2 + 1
BIN_HZ = RATE / FFT_SIZE
MAX_PARTIAL_HZ = 7600.0
"""Partials above this frequency are ignored, since resamplers roll off there."""
WINDOW = 1792
"""The length of the Hann window: 112 ms, which is long enough to resolve the partials of a tuba."""
SHORT_WINDOW = 512
"""The length of a second Hann window: 32 ms, which is short enough to resolve an attack."""
RANGE_DB = 80.0
"""The dynamic range: levels are clipped at this distance below `Spectrum.reference_db`."""

_NOISE_BANDWIDTH_BINS = 1.5 * FFT_SIZE / WINDOW  # over which the window spreads the power of a sine
_MARGIN_FRAMES = 4  # of audio beyond each end, which the windows overlap
_PROMINENCE_BAND_BINS = 16
_TILE_FRAMES = 64  # frames per FFT call, few enough to stay in the CPU cache


def count_frames(recording: Recording) -> int:
    """Return the number of analysis frames that cover `recording`. Frame t is centred on t / 50 s."""
    return recording.frames * FRAME_RATE // recording.rate + 1


@cache
def get_hann_window(length: int) -> np.ndarray:
    """Return the periodic Hann window of `length` samples. The float32 array is cached and must not be modified."""
    return np.hanning(length + 1)[:-1].astype(np.float32)


def compute_running_max(values: np.ndarray, radius: int) -> np.ndarray:
    """Return the maximum of `values` within `radius` rows of each row, along axis 0. The shape is unchanged."""
    result = values.copy()
    covered_radius = 0
    while covered_radius < radius:
        step = min(covered_radius + 1, radius - covered_radius)
        previous = result.copy()
        np.maximum(result[step:], previous[:-step], out=result[step:])
        np.maximum(result[:-step], previous[step:], out=result[:-step])
        covered_radius += step
    return result


def _convert_to_db_inplace(amplitudes: np.ndarray) -> np.ndarray:
    amplitudes += 1e-12
    np.log10(amplitudes, out=amplitudes)
    amplitudes *= 20
    return amplitudes


def _estimate_dryness_db(level_db: np.ndarray, reference_db: np.ndarray) -> float:
    """Return the 95th percentile of the decay of strong spectral peaks over 160 ms."""
    peaks_db = np.maximum.reduce([level_db[::4, first_bin:528:8] for first_bin in range(16, 24)])
    is_strong = peaks_db[:-2] > reference_db[::4, None][:-2] - 25
    decay_db = peaks_db[:-2] - peaks_db[2:]
    sorted_db = np.sort(np.append(decay_db[is_strong], np.float32(0)))
    return float(np.interp(0.95 * (len(sorted_db) - 1), np.arange(len(sorted_db)), sorted_db))  # `np.quantile` is slow


class Spectrum:
    """The analysis STFT of the frames `start` to `stop` (exclusive) of a recording.

    Levels are in dB relative to a full-scale sine. Row 0 of each array is the frame `start`.

    Attributes
    ----------
    frame_count
        ``stop - start``.
    level_db
        Shape (frames, BIN_COUNT): the level of each bin, clipped at `RANGE_DB` below `reference_db`.
    prominence_db
        Shape (frames, BIN_COUNT): the level of each bin above the mean level of the surrounding 250 Hz.
    short_db
        Shape (frames, 257): the level of each bin under `SHORT_WINDOW`.
    loudness_db
        Shape (frames,): the total level of each frame.
    reference_db
        Shape (frames,): the level of the strongest partial within one second. Features are relative to it, which makes
        them invariant to gain.
    dryness_db
        Shape (frames,), constant: the fastest decay of strong partials in 160 ms. Reverberation lowers it.
    """

    def __init__(self, recording: Recording, start: int, stop: int) -> None:
        self.start, self.stop, self.frame_count = start, stop, stop - start
        start_sample = (start - _MARGIN_FRAMES) * recording.rate // FRAME_RATE
        stop_sample = (stop + _MARGIN_FRAMES) * recording.rate // FRAME_RATE
        samples = resample(recording.read_mono(start_sample, stop_sample), recording.rate, RATE)
        amplitudes = self._compute_amplitudes(samples, WINDOW, FFT_SIZE)
        frame_power = np.einsum("tf,tf->t", amplitudes, amplitudes) / _NOISE_BANDWIDTH_BINS
        self.loudness_db = 10 * np.log10(frame_power + 1e-24)

        self.level_db = _convert_to_db_inplace(amplitudes)
        peak_db = self.level_db[:, 3:].max(axis=1)
        self.reference_db = np.maximum(compute_running_max(peak_db, FRAME_RATE), max(peak_db.max() - 55, -140))
        floor_db = self.reference_db[:, None] - RANGE_DB
        np.maximum(self.level_db, floor_db, out=self.level_db)

        self.prominence_db = np.zeros(self.level_db.shape, np.float32)
        band_db = bands.average_bands(self.level_db[:, :-1], _PROMINENCE_BAND_BINS)
        local_mean_db = bands.interpolate_bands(band_db, _PROMINENCE_BAND_BINS)
        np.subtract(self.level_db[:, :-1], local_mean_db, out=self.prominence_db[:, :-1])

        short_db = _convert_to_db_inplace(self._compute_amplitudes(samples, SHORT_WINDOW, SHORT_WINDOW))
        self.short_db = np.maximum(short_db, floor_db)
        self.dryness_db = np.full(self.frame_count, _estimate_dryness_db(self.level_db, self.reference_db), np.float32)

    @staticmethod
    def concatenate(parts: Sequence[Spectrum]) -> Spectrum:
        """Concatenate spectra in time. The result starts at frame 0."""
        result = copy(parts[0])
        for name, value in vars(parts[0]).items():
            if isinstance(value, np.ndarray):
                setattr(result, name, np.concatenate([getattr(part, name) for part in parts]))
        result.frame_count = sum(part.frame_count for part in parts)
        result.start, result.stop = 0, result.frame_count
        return result

    def _compute_amplitudes(self, samples: np.ndarray, window_length: int, fft_size: int) -> np.ndarray:
        """Return the magnitude STFT, shape (frames, fft_size / 2 + 1), scaled so that a sine peaks at its amplitude."""
        first_sample = _MARGIN_FRAMES * HOP - window_length // 2
        segments = sliding_window_view(samples[first_sample:], window_length)[::HOP][: self.frame_count]
        window = get_hann_window(window_length) * np.float32(4 * fft_size / window_length)
        amplitudes = np.empty((self.frame_count, fft_size // 2 + 1), np.float32)
        padded = np.zeros((_TILE_FRAMES, fft_size), np.float32)
        for start in range(0, self.frame_count, _TILE_FRAMES):
            tile = segments[start : start + _TILE_FRAMES]
            np.multiply(tile, window, out=padded[: len(tile), :window_length])
            # Without `norm`, NumPy computes in double precision.
            np.abs(np.fft.rfft(padded[: len(tile)], norm="forward"), out=amplitudes[start : start + _TILE_FRAMES])
        return amplitudes

    def find_peaks(self, frame: np.ndarray, hz: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find the spectral peak near each of the frequencies `hz`.

        Parameters
        ----------
        frame
            Shape (cells,): the frame of each cell, relative to `start`.
        hz
            Shape (cells, n): the frequencies at which to search in that frame.

        Returns
        -------
        index
            Shape (cells, n): the strongest of the three nearest bins, as a flat index into `level_db`.
        level_db
            Shape (cells, n): the level of that bin.
        offset_bins
            Shape (cells, n): the offset from `hz` to the vertex of a parabola through that bin, within ±2.5 bins.
        """
        position = np.clip(hz * np.float32(1 / BIN_HZ), 2, BIN_COUNT - 3)
        nearest_bin = np.rint(position)
        index = nearest_bin.astype(np.intp)
        index += (frame * BIN_COUNT - 1)[:, None]  # until the end, `index` addresses the lowest of three adjacent bins
        shifted_levels = [self.level_db.ravel()[shift:] for shift in range(3)]
        lower, center, upper = (levels.take(index) for levels in shifted_levels)
        is_upper_max, is_lower_max = upper > np.maximum(center, lower), lower > np.maximum(center, upper)
        step = is_upper_max.view(np.int8) - is_lower_max.view(np.int8)
        index += step
        lower, center, upper = (levels.take(index) for levels in shifted_levels)
        curvature = (2 * center - upper - lower).clip(1e-3, np.inf)
        vertex = np.clip((upper - lower) / (2 * curvature), -1, 1)
        index += 1
        return index, center, nearest_bin - position + step + vertex
