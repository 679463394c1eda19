"""A two-channel Wiener filter, from each stem's spatial covariance.

A covariance is stored as four real values: LL, RR, Re LR and Im LR.
"""

from collections.abc import Callable

import numpy as np

_BAND_BINS = 16  # that share a covariance
_SHRINKAGE = 0.15  # towards the covariance over all bands
_DIAGONAL_LOADING = 0.003
_MIN_COVARIANCE_STD = 0.02  # between the stems; below it, the channels do not help to separate them
_EPSILON = np.float32(1e-20)


def _compute_outer_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Stack the four covariance values of the `left` and `right` channels along a new first axis."""
    cross = left * right.conj()
    return np.stack([np.abs(left) ** 2, np.abs(right) ** 2, cross.real, cross.imag])


def _normalize_peak(spectra: np.ndarray) -> np.ndarray:
    return spectra * (1 / (np.abs(spectra).max() + _EPSILON))


def estimate_covariances(spectra: np.ndarray, masks: np.ndarray) -> np.ndarray | None:
    """Estimate each stem's spatial covariance from the bins that it dominates.

    Parameters
    ----------
    spectra
        The complex STFT of the mixture, shape (channels, columns, bins).
    masks
        Shape (stems, columns, bins).

    Returns
    -------
    np.ndarray or None
        Shape (stems, 4, bins). None unless there are two channels, and the stems' covariances differ.
    """
    if len(spectra) != 2 or len(masks) < 2:
        return None
    spectra, masks, bin_count = spectra[:, ::2], masks[:, ::2], masks.shape[2]  # adjacent columns are redundant
    products = _compute_outer_products(*_normalize_peak(spectra))
    power = products[0] + products[1]
    weight = np.square(masks * masks * masks) / np.sqrt(np.sqrt(power + _EPSILON))
    bin_sums = np.einsum("stf,ptf->spf", weight, products)
    band_sums = np.add.reduceat(bin_sums, np.arange(0, bin_count, _BAND_BINS), axis=2)
    trace, broadband = band_sums[:, :1] + band_sums[:, 1:2], band_sums.sum(axis=2, keepdims=True)
    broadband /= broadband[:, :1] + broadband[:, 1:2] + _EPSILON
    prior_weight = _SHRINKAGE * (trace + 0.02 * trace.mean(axis=2, keepdims=True)) + _EPSILON
    band_covariances = (band_sums + prior_weight * broadband) / (trace + prior_weight)
    covariances = band_covariances.repeat(_BAND_BINS, axis=2)[..., :bin_count]
    if covariances.var(axis=0).sum(axis=0) @ power.sum(axis=0) <= _MIN_COVARIANCE_STD**2 * power.sum():
        return None
    covariances[:, :2] += _DIAGONAL_LOADING
    return covariances


def apply_covariance(covariance: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """Multiply `channels`, shape (2, ...), by `covariance`, shape (4, ...). The trailing axes broadcast."""
    (left, right), cross = channels, covariance[2] + 1j * covariance[3]
    product = channels * covariance[:2].reshape(2, *[1] * (channels.ndim - covariance.ndim), *covariance.shape[1:])
    product[0] += cross * right
    product[1] += cross.conj() * left
    return product


def _whiten_mixture(covariances: np.ndarray, power: np.ndarray, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the inverse of the mixture's covariance, and its product with `spectra`."""
    left, right, real, imaginary = np.einsum("spf,stf->ptf", covariances, power)
    inverse = np.stack([right, left, -real, -imaginary]) / (left * right - real**2 - imaginary**2 + _EPSILON)
    return inverse, apply_covariance(inverse, spectra)


def build_wiener_filter(
    spectra: np.ndarray, masks: np.ndarray, covariances: np.ndarray | None
) -> Callable[[int], np.ndarray]:
    """Return a function from a stem index to that stem's part of `spectra`, shape (channels, columns, bins).

    `masks` and `covariances` are as in `estimate_covariances`. If `covariances` is None, only the masks are applied.
    """
    if covariances is None:
        return lambda stem: spectra * masks[stem]
    power = masks + np.float32(1e-3)
    # One multiplicative update raises a stem's power in the bins whose direction agrees with its covariance.
    inverse, whitened = _whiten_mixture(covariances, power, _normalize_peak(spectra))
    trace_weights = covariances * np.array([[1], [1], [2], [2]], np.float32)  # off-diagonal values count twice
    observed, expected = (
        np.einsum("spf,ptf->stf", trace_weights, matrix) for matrix in (_compute_outer_products(*whitened), inverse)
    )
    power *= np.sqrt(observed.clip(0, np.inf) / (expected + _EPSILON) + _EPSILON)
    power /= power.sum(axis=0)
    _, whitened = _whiten_mixture(covariances, power, spectra * masks.sum(axis=0))
    return lambda stem: apply_covariance(covariances[stem], whitened) * power[stem]
