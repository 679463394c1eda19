"""A coarse filter bank of overlapping triangular bands, centred every `width` bins. Frequency is the last axis."""

from functools import cache

import numpy as np


@cache
def _get_ramps(width: int) -> np.ndarray:
    """Return the falling and the rising half of a triangular band, shape (2, width)."""
    rising = np.arange(width, dtype=np.float32) / width
    return np.stack([1 - rising, rising])


def sum_bands(values: np.ndarray, width: int) -> np.ndarray:
    """Return the weighted sum of `values`, shape (..., bins), in each band; shape (..., bins / width + 1).

    The number of bins must be a multiple of `width`.
    """
    half_sums = values.reshape(*values.shape[:-1], -1, width) @ _get_ramps(width).T
    sums = np.zeros((*values.shape[:-1], half_sums.shape[-2] + 1), np.float32)
    sums[..., :-1] = half_sums[..., 0]
    sums[..., 1:] += half_sums[..., 1]
    return sums


def average_bands(values: np.ndarray, width: int) -> np.ndarray:
    """Return the weighted mean of `values`, shape (..., bins), in each band; shape (..., bins / width + 1)."""
    return sum_bands(values, width) / sum_bands(np.ones(values.shape[-1], np.float32), width)


def interpolate_bands(bands: np.ndarray, width: int) -> np.ndarray:
    """Interpolate `bands`, shape (..., bands), linearly to bins; shape (..., (bands - 1) * width)."""
    pairs = np.stack([bands[..., :-1], bands[..., 1:]], axis=-1)
    return (pairs.reshape(-1, 2) @ _get_ramps(width)).reshape(*bands.shape[:-1], pairs.shape[-2] * width)
