"""Frame-level descriptors of a signal of any length, computed in chunks of a few seconds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mirkdd.descriptors.framing import FRAME_SAMPLES, HOP_SAMPLES, prepare_signal, view_frames
from mirkdd.descriptors.periodicity import HISTORY_SAMPLES, MIN_PERIODIC_RATIO, measure_periodicity
from mirkdd.descriptors.spectrum import SpectrumSeries, compute_power_spectra, measure_spectrum

_CHUNK_FRAMES = 330


@dataclass(frozen=True)
class FrameSeries(SpectrumSeries):
    """All frame-level descriptors: those of `SpectrumSeries`, and three periodicity descriptors."""

    harmonic_ratio: np.ndarray
    """HarmonicRatio: the highest normalised autocorrelation peak at lags up to 40 ms."""
    fundamental_hz: np.ndarray
    """AudioFundamentalFrequency. `harmonic_ratio` is its confidence."""
    harmonic_limit_oct: np.ndarray
    """UpperLimitOfHarmonicity in octaves from 1 kHz: 4 for a fully harmonic spectrum, -5 for noise."""

    @property
    def pitch_hz(self) -> np.ndarray:
        """`fundamental_hz` in the periodic frames, and NaN in the others."""
        return np.where(self.harmonic_ratio >= MIN_PERIODIC_RATIO, self.fundamental_hz, np.nan)


def spectrum_series(samples: np.ndarray, rate: int) -> SpectrumSeries:
    """Compute `frame_series` without the slow periodicity descriptors."""
    return _concatenate_series([spectrum for spectrum, _, _ in _measure_chunks(prepare_signal(samples, rate))])


def frame_series(samples: np.ndarray, rate: int) -> FrameSeries:
    """Compute all frame-level descriptors, every 10 ms, of `samples` (frames,) or (frames, channels) at `rate` Hz."""
    return measure_frames(prepare_signal(samples, rate))


def measure_frames(signal: np.ndarray) -> FrameSeries:
    """Compute `frame_series` for a signal from `prepare_signal`."""
    chunks = []
    for spectrum, power, start in _measure_chunks(signal):
        segment = signal[max(start - HISTORY_SAMPLES, 0) : start + (len(power) - 1) * HOP_SAMPLES + FRAME_SAMPLES]
        if start < HISTORY_SAMPLES:
            segment = np.concatenate([np.zeros(HISTORY_SAMPLES - start, np.float32), segment])
        is_silent = np.isnan(spectrum.spectrum_centroid_oct)
        ratio, f0_hz, limit_oct = (
            np.where(is_silent, np.nan, values) for values in measure_periodicity(segment, power)
        )
        chunks.append(
            FrameSeries(**vars(spectrum), harmonic_ratio=ratio, fundamental_hz=f0_hz, harmonic_limit_oct=limit_oct)
        )
    return _concatenate_series(chunks)


def _measure_chunks(signal: np.ndarray) -> Iterator[tuple[SpectrumSeries, np.ndarray, int]]:
    """Yield the spectrum descriptors, the power spectra and the first sample index of each chunk of frames."""
    for start in range(0, len(signal) - FRAME_SAMPLES + 1, _CHUNK_FRAMES * HOP_SAMPLES):
        segment = signal[start : start + (_CHUNK_FRAMES - 1) * HOP_SAMPLES + FRAME_SAMPLES]
        power = compute_power_spectra(view_frames(segment, FRAME_SAMPLES, HOP_SAMPLES))
        yield measure_spectrum(segment, power, start // HOP_SAMPLES), power, start


def _concatenate_series[Series: SpectrumSeries](chunks: list[Series]) -> Series:
    if len(chunks) == 1:
        return chunks[0]
    arrays = {name: np.concatenate([vars(chunk)[name] for chunk in chunks]) for name in vars(chunks[0])}
    return type(chunks[0])(**arrays)
