"""Measure vibrato by fitting a sinusoid to short windows of a pitch contour, so that its rate and centre may drift."""

from functools import cache

import numpy as np

from mirkdd.engine import FRAME_RATE, concatenate_ranges

_RATES_HZ = np.arange(3, 10.01, 0.125)
"""A best fit at either end of this range is treated as drift or jitter."""
_WINDOW_FRAMES, _HOP_FRAMES = 18, 3
_EDGE_FRAMES = 2  # skipped at each end of a note, where the analysis window overlaps the adjacent note
_MIN_EXPLAINED_VARIANCE = 0.75
"""The fraction of a detrended window's variance that the sinusoid must explain."""
_MIN_DEPTH_CENTS = 4
_MIN_WINDOW_FRACTION = 1 / 3
"""Of a note's windows that must have vibrato. Players often begin a note without it."""


@cache
def _get_fit_matrices() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the matrix that detrends a window, and the factors Q and inverse R of each rate's detrended sinusoids."""
    time_s = np.arange(_WINDOW_FRAMES) / FRAME_RATE
    trend_basis = np.vander(time_s, 2)
    detrend = np.eye(_WINDOW_FRAMES) - trend_basis @ np.linalg.pinv(trend_basis)
    phase = 2 * np.pi * np.outer(_RATES_HZ, time_s)
    q_factors, r_factors = np.linalg.qr(detrend @ np.stack([np.cos(phase), np.sin(phase)], axis=2))
    return detrend, q_factors.transpose(2, 1, 0).copy(), np.linalg.inv(r_factors)


def measure_vibrato(cents: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Measure the vibrato of each note.

    Parameters
    ----------
    cents
        The concatenated pitch contours of the notes, with a value per frame.
    lengths
        The number of frames of each note, shape (notes,).

    Returns
    -------
    rate_hz, depth_cents : np.ndarray
        Means over the windows that have vibrato, shape (notes,). The depth is the amplitude of the sinusoid. Without
        vibrato the rate is NaN and the depth 0. For a note shorter than 0.44 s, both are NaN.
    """
    window_counts = np.maximum((lengths - 2 * _EDGE_FRAMES - _WINDOW_FRAMES) // _HOP_FRAMES + 1, 0)
    note_index = np.repeat(np.arange(len(lengths)), window_counts)
    index_in_note = concatenate_ranges(np.zeros_like(window_counts), window_counts)
    starts = (lengths.cumsum() - lengths)[note_index] + _EDGE_FRAMES + _HOP_FRAMES * index_in_note
    detrend, q_factors, r_inverses = _get_fit_matrices()
    windows = cents[starts[:, None] + np.arange(_WINDOW_FRAMES)] @ detrend
    projections = windows @ q_factors  # shape (2, windows, rates)
    explained_energy = np.square(projections).sum(axis=0)
    rows, best_rate = np.arange(len(starts)), explained_energy.argmax(axis=1)
    depth_cents = np.hypot(*np.einsum("sij,js->is", r_inverses[best_rate], projections[:, rows, best_rate]))

    is_periodic = explained_energy[rows, best_rate] > _MIN_EXPLAINED_VARIANCE * np.square(windows).sum(axis=1)
    has_vibrato = is_periodic & (depth_cents >= _MIN_DEPTH_CENTS) & (best_rate > 0) & (best_rate < len(_RATES_HZ) - 1)
    counts, rate_sums, depth_sums = (
        np.bincount(note_index, has_vibrato * value, len(lengths)) for value in (1, _RATES_HZ[best_rate], depth_cents)
    )
    counts = np.where(counts >= np.maximum(_MIN_WINDOW_FRACTION * window_counts, 1), counts, np.nan)
    return rate_sums / counts, np.where(window_counts > 0, np.nan_to_num(depth_sums / counts), np.nan)
