"""The frame-level waveform and spectrum descriptors of MPEG-7."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from mirkdd.audio import SILENCE_THRESHOLD
from mirkdd.descriptors.columns import ENVELOPE_BAND_COUNT, FLATNESS_BAND_COUNT
from mirkdd.descriptors.framing import (
    FRAME_SAMPLES,
    HOP_SAMPLES,
    HOPS_PER_FRAME,
    RATE,
    compute_magnitudes,
    repeat_strided_values,
    view_frames,
)

_FFT_SIZE = 2048
BIN_WIDTH_HZ = RATE / _FFT_SIZE
_BIN_FREQUENCIES_HZ = np.arange(_FFT_SIZE // 2 + 1) * BIN_WIDTH_HZ
BIN_OCTAVES = np.log2(np.where(_BIN_FREQUENCIES_HZ < 62.5, 31.25, _BIN_FREQUENCIES_HZ) / 1000)
"""The frequency of each bin in octaves from 1 kHz. Bins below 62.5 Hz count as 31.25 Hz."""

_HAMMING = np.hamming(FRAME_SAMPLES)
_WINDOW = (_HAMMING * np.sqrt(2 * _FFT_SIZE / np.sum(_HAMMING**2))).astype(np.float32)
_FIRST_HIGH_BIN, _FIRST_HIGH_BAND = 187, 25
"""The first bin and the first envelope band above 4 kHz."""


@dataclass(frozen=True)
class SpectrumSeries:
    """Arrays with one row per 30 ms frame, every 10 ms. Values that are undefined in a silent frame are NaN."""

    time_s: np.ndarray
    """Start time of the frame."""
    waveform_min: np.ndarray
    """AudioWaveform: the minimum sample of the frame's first 10 ms."""
    waveform_max: np.ndarray
    """AudioWaveform: the maximum sample of the same 10 ms."""
    power: np.ndarray
    """AudioPower: mean square of the same 10 ms."""
    spectrum_envelope: np.ndarray
    """AudioSpectrumEnvelope, shape (frames, 34): power below 62.5 Hz, in quarter octaves to 16 kHz, and above."""
    spectrum_centroid_oct: np.ndarray
    """AudioSpectrumCentroid: power-weighted mean of log2(f / 1 kHz)."""
    spectrum_spread_oct: np.ndarray
    """AudioSpectrumSpread: power-weighted standard deviation of log2(f / 1 kHz)."""
    spectrum_flatness: np.ndarray
    """AudioSpectrumFlatness, shape (frames, 24): geometric over arithmetic mean, in quarter octaves from 250 Hz."""
    spectral_centroid_hz: np.ndarray
    """Power-weighted mean frequency."""


def compute_power_spectra(frames: np.ndarray) -> np.ndarray:
    """Return Hamming-windowed power spectra, shape (frames, 1025). Each sums to the mean square of a steady signal."""
    power = compute_magnitudes(frames, _WINDOW, _FFT_SIZE)
    power *= power
    power[:, :: _FFT_SIZE // 2] /= 2
    return power


def measure_spectrum(segment: np.ndarray, power: np.ndarray, first_frame: int) -> SpectrumSeries:
    """Compute the descriptors of a signal segment from its samples and its `power` spectra, shape (frames, 1025).

    `first_frame` is the index, in the whole signal, of the segment's first frame.
    """
    frame_count = len(power)
    hops = view_frames(segment, HOP_SAMPLES, HOP_SAMPLES)
    hop_min, hop_max = hops.min(axis=1), hops.max(axis=1)
    peak_to_peak = view_frames(hop_max, frame_count, 1).max(axis=0) - view_frames(hop_min, frame_count, 1).min(axis=0)
    is_silent = peak_to_peak <= SILENCE_THRESHOLD
    # Most bins are above 4 kHz, where only the last few columns have non-zero weights.
    bin_weights = _build_bin_weights()
    sums = power[:, :_FIRST_HIGH_BIN] @ bin_weights[:_FIRST_HIGH_BIN]
    sums[:, _FIRST_HIGH_BAND:] += power[:, _FIRST_HIGH_BIN:] @ bin_weights[_FIRST_HIGH_BIN:, _FIRST_HIGH_BAND:]
    envelope = sums[:, :ENVELOPE_BAND_COUNT]
    total_power = np.where(is_silent, np.nan, envelope.sum(axis=1))
    centroid_oct, second_moment, centroid_hz = sums[:, ENVELOPE_BAND_COUNT:].T / total_power
    flatness = repeat_strided_values(_compute_flatness(power[::HOPS_PER_FRAME]), frame_count)
    flatness[is_silent | repeat_strided_values(is_silent[::HOPS_PER_FRAME], frame_count)] = np.nan
    return SpectrumSeries(
        time_s=np.arange(first_frame, first_frame + frame_count) * HOP_SAMPLES / RATE,
        waveform_min=hop_min[:frame_count],
        waveform_max=hop_max[:frame_count],
        power=np.vecdot(hops, hops)[:frame_count] / HOP_SAMPLES,
        spectrum_envelope=envelope,
        spectrum_centroid_oct=centroid_oct,
        spectrum_spread_oct=np.sqrt(np.maximum(second_moment - centroid_oct**2, 0)),
        spectrum_flatness=flatness,
        spectral_centroid_hz=centroid_hz,
    )


@cache
def _build_bin_weights() -> np.ndarray:
    """Return the (bins, 37) matrix that sums the 34 envelope bands, which split a bin by overlap, and three moments."""
    edges_hz = 62.5 * 2 ** (np.arange(ENVELOPE_BAND_COUNT - 1) / 4)
    fraction_below_edge = np.clip((edges_hz - _BIN_FREQUENCIES_HZ[:, None]) / BIN_WIDTH_HZ + 0.5, 0, 1)
    band_weights = np.diff(fraction_below_edge, prepend=0, append=1)
    return np.column_stack([band_weights, BIN_OCTAVES, BIN_OCTAVES**2, _BIN_FREQUENCIES_HZ]).astype(np.float32)


def _compute_flatness(power: np.ndarray) -> np.ndarray:
    """Return AudioSpectrumFlatness, shape (frames, 24), for power spectra of shape (frames, 1025)."""
    group_bins, band_weights = _build_flatness_groups()
    power_by_bin = power.T.copy()
    power_by_bin[0] = 0  # bin 0 is in no band, so it serves as padding for the smaller groups
    group_power = power_by_bin.take(group_bins, axis=0).sum(axis=0).T + np.finfo(np.float32).tiny
    geometric_mean = np.exp(np.log(group_power) @ band_weights)
    return np.minimum(geometric_mean / (group_power @ band_weights), 1)


@cache
def _build_flatness_groups() -> tuple[np.ndarray, np.ndarray]:
    """Group adjacent bins for flatness. The group size doubles with each octave above 1 kHz.

    Returns
    -------
    group_bins : (largest group size, groups)
        The bin indices of each group, padded with 0.
    band_weights : (groups, 24)
        The weights that average the groups of each band.
    """
    groups = []
    for band in range(FLATNESS_BAND_COUNT):
        quarter_octave = band - 8
        first_bin = round(950 * 2 ** (quarter_octave / 4) / BIN_WIDTH_HZ)
        bin_count = round(1050 * 2 ** ((quarter_octave + 1) / 4) / BIN_WIDTH_HZ) - first_bin + 1
        size = 2 ** (quarter_octave // 4 + 1) if quarter_octave >= 0 else 1
        groups += [(band, first_bin + index * size, size) for index in range(int(bin_count / size + 0.5))]
    bands, first_bins, sizes = np.array(groups).T
    is_in_band = bands[:, None] == np.arange(FLATNESS_BAND_COUNT)
    offsets = np.arange(sizes.max())[:, None]
    return (first_bins + offsets) * (offsets < sizes), (is_in_band / is_in_band.sum(axis=0)).astype(np.float32)
