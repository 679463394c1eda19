"""AudioSpectrumBasis and AudioSpectrumProjection: a low-dimensional representation of spectrum envelopes."""

import numpy as np

from mirkdd.descriptors.columns import ENVELOPE_BAND_COUNT
from mirkdd.errors import InputError


def power_to_db(power: np.ndarray) -> np.ndarray:
    """Convert power to dB, with a floor of −120 dB."""
    return 10 * np.log10(power + 1e-12)


def normalize_envelope(envelope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert a spectrum envelope to dB, and return its row norms (frames,) and its unit-length rows (frames, 34)."""
    if np.ndim(envelope) != 2 or np.shape(envelope)[1] != ENVELOPE_BAND_COUNT or not np.all(envelope >= 0):
        raise InputError(
            f"envelope must contain non-negative powers, not dB, and have shape (frames, {ENVELOPE_BAND_COUNT}); "
            f"its shape is {np.shape(envelope)}"
        )
    levels_db = power_to_db(envelope)
    norm = np.sqrt(np.vecdot(levels_db, levels_db))
    return norm, levels_db / np.maximum(norm, 1e-12)[:, None]


def spectrum_basis(envelope: np.ndarray, *, size: int = 8) -> np.ndarray:
    """Compute AudioSpectrumBasis: the leading right singular vectors of the normalised, uncentred envelope in dB.

    Parameters
    ----------
    envelope : (frames, 34)
        The stacked `spectrum_envelope` of the training notes, as power.
    size
        The number of basis vectors, from 1 to 34.

    Returns
    -------
    (34, size)
        Orthonormal columns. The entry of largest magnitude in each is positive.

    Raises
    ------
    InputError
        If `size` is out of range, or `envelope` has another shape or a negative value.
    """
    if not 1 <= size <= ENVELOPE_BAND_COUNT:
        raise InputError(f"size must be between 1 and {ENVELOPE_BAND_COUNT}, got {size}")
    direction = normalize_envelope(envelope)[1].astype(np.float64)
    basis = np.linalg.eigh(direction.T @ direction).eigenvectors[:, ::-1][:, :size]
    largest_entries = basis[np.abs(basis).argmax(axis=0), np.arange(size)]
    return basis * np.sign(largest_entries)


def spectrum_projection(envelope: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Compute AudioSpectrumProjection. It depends on gain, so normalise the level of the notes first.

    Parameters
    ----------
    envelope : (frames, 34)
        A `spectrum_envelope`, as power.
    basis : (34, size)
        The result of `spectrum_basis`.

    Returns
    -------
    (frames, 1 + size)
        Each frame's norm in dB, followed by its coordinates in `basis`.
    """
    norm, direction = normalize_envelope(envelope)
    return np.column_stack([norm, direction @ basis])
