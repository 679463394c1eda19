"""Soft time-frequency masks: the fraction of each bin of an STFT that belongs to each stem."""

import numpy as np

from mirkdd.engine.dsp import bands
from mirkdd.engine.dsp.stft import COARSE_BAND_BINS

_LOBE_POWERS = (0.15, 0.006)  # a partial's relative power one and two bins away
_SKIRT_POWER = 3e-3  # its relative power further away, from its noise and reverberation
_ADJACENT_COLUMN_POWER = 0.5  # its relative power one column away
_NOTE_WEIGHT = 2  # of the notes' power, against the residual
_NOISE_QUANTILE_DIVISOR = 8  # the stationary noise is the 1 / 8 quantile of the spectral floor over the columns
_NOISE_WEIGHT = 12  # of the stationary noise's power, for the residual
_UNEXPLAINED_RATIO = 200.0  # a bin whose power exceeds the notes' by this factor goes mostly to the residual


def _build_band_kernels(band_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two matrices over the coarse bands: one that spreads power into skirts, and one that averages locally."""
    distance = np.abs(np.arange(band_count) - np.arange(band_count)[:, None]).astype(np.float32)
    triangle = np.maximum(1 - distance / 4, 0)
    return _SKIRT_POWER / (1 + (distance * COARSE_BAND_BINS / 12) ** 2) ** 1.2, triangle / triangle.sum(axis=0)


def _rasterize_partials(
    power: np.ndarray, fractional_bin: np.ndarray, stem: np.ndarray, column: np.ndarray, shape: tuple[int, int, int]
) -> np.ndarray:
    """Add each partial to its stem's two nearest bins, and smooth over adjacent columns. See `compute_soft_masks`."""
    _, column_count, bin_count = shape
    cell, harmonic = np.nonzero((power > 0) & (fractional_bin < bin_count - 1))
    power, fractional_bin = _NOTE_WEIGHT * power[cell, harmonic], fractional_bin[cell, harmonic]
    index = (stem[cell] * column_count + column[cell]) * bin_count + fractional_bin.astype(int)
    spectrograms = np.zeros(shape, np.float32)
    upper_weight = fractional_bin - np.floor(fractional_bin)
    np.add.at(spectrograms.ravel(), index, power * (1 - upper_weight))
    np.add.at(spectrograms.ravel(), index + 1, power * upper_weight)
    for spectrogram in spectrograms:
        spectrogram[1:-1] += np.float32(_ADJACENT_COLUMN_POWER) * (spectrogram[:-2] + spectrogram[2:])
    return spectrograms


def compute_soft_masks(
    power: np.ndarray,
    fractional_bin: np.ndarray,
    stem: np.ndarray,
    column: np.ndarray,
    stem_count: int,
    mixture_power: np.ndarray,
) -> np.ndarray:
    """Compute the mask of each stem from the partials of its notes.

    Parameters
    ----------
    power, fractional_bin
        Shape (cells, harmonics): the power of each partial, and its frequency in bins.
    stem, column
        Shape (cells,): the stem index and the column of each cell.
    mixture_power
        The power of the recording, shape (columns, bins).

    Returns
    -------
    np.ndarray
        Shape (stem_count, columns, bins). The residual's mask is 1 minus their sum.
    """
    column_count, bin_count = mixture_power.shape
    model = _rasterize_partials(power, fractional_bin, stem, column, (stem_count, column_count, bin_count))

    # The spectral floor between the partials goes to the notes as far as their skirts explain it. The excess from
    # noise, drums and applause stays in the residual, as does the stationary noise that even the quietest columns have.
    skirt_kernel, mean_kernel = _build_band_kernels(bin_count // COARSE_BAND_BINS + 1)
    floor = np.exp(bands.average_bands(np.log(mixture_power + np.float32(1e-30)), COARSE_BAND_BINS) @ mean_kernel)
    skirts = bands.sum_bands(model, COARSE_BAND_BINS) @ skirt_kernel
    total_skirt = skirts.sum(axis=0) + np.float32(1e-30)
    skirts *= np.minimum(4 * floor, total_skirt) / total_skirt
    for spectrogram, skirt in zip(model, skirts, strict=True):
        leakage = bands.interpolate_bands(skirt, COARSE_BAND_BINS).ravel()
        for distance, weight in enumerate(_LOBE_POWERS, start=1):
            lobe = spectrogram.ravel() * np.float32(weight)
            leakage[distance:] += lobe[:-distance]
            leakage[:-distance] += lobe[distance:]
        spectrogram += leakage.reshape(spectrogram.shape)
    noise_rank = column_count // _NOISE_QUANTILE_DIVISOR
    noise = np.partition(floor, noise_rank, axis=0)[noise_rank]
    unexplained = bands.interpolate_bands(
        3 * floor * (floor / (floor + total_skirt)) + _NOISE_WEIGHT * noise, COARSE_BAND_BINS
    )
    unexplained += mixture_power / np.float32(_UNEXPLAINED_RATIO)
    model *= 1 / (model.sum(axis=0) + unexplained + np.float32(1e-30))
    return model
