"""The initial estimate of a passage's stems: each stem's sinusoids, and its mask for what no sinusoid explains."""

from dataclasses import dataclass

import numpy as np

from mirkdd.engine.dsp.stft import Stft
from mirkdd.engine.stems import spatial
from mirkdd.engine.stems.masks import compute_soft_masks
from mirkdd.engine.stems.sinusoids import SinusoidalModel
from mirkdd.engine.stems.template_fit import TemplateFit


@dataclass(frozen=True)
class InitialEstimate:
    """The notes of a `TemplateFit`, fitted to the columns of an STFT."""

    stft: Stft
    fit: TemplateFit
    power: np.ndarray
    """The power that each note contributes to each of its partials, shape (cells, harmonics)."""
    mixture_power: np.ndarray
    """The recording's power below the engine's maximum frequency, shape (columns, bins)."""
    masks: np.ndarray
    """Shape (stems, columns, bins)."""
    covariances: np.ndarray | None
    """The result of `spatial.estimate_covariances`."""
    sinusoids: SinusoidalModel
    amplitudes: np.ndarray
    """The complex amplitudes of the sinusoids, shape (channels, points)."""
    stem_of_point: np.ndarray
    """The stem index of each point of `sinusoids`."""

    @classmethod
    def from_template_fit(
        cls, stft: Stft, fit: TemplateFit, power: np.ndarray, stem_count: int, iteration_count: int
    ) -> InitialEstimate:
        """Compute the masks and the sinusoids of `stem_count` stems.

        Parameters
        ----------
        fit
            The notes, fitted at the frames of the columns of `stft`.
        power
            The power of each note's partials, shape (cells, harmonics).
        iteration_count
            The number of conjugate-gradient steps that fit the sinusoids.
        """
        partials = fit.partials
        stem_of_cell, fractional_bin = fit.stem[partials.tracks.note], partials.hz / np.float32(stft.bin_hz)
        mixture_power = np.square(np.abs(stft.values)).mean(axis=0)
        column = partials.tracks.frame
        masks = compute_soft_masks(power, fractional_bin, stem_of_cell, column, stem_count, mixture_power)
        covariances = spatial.estimate_covariances(stft.values, masks)

        sinusoids = SinusoidalModel(stft, partials, power)
        stem_of_point = stem_of_cell[sinusoids.cell]
        point_covariances = None if covariances is None else covariances[stem_of_point, :, sinusoids.bin].T.copy()
        amplitudes = sinusoids.fit_amplitudes(fit.expected_power, point_covariances, iteration_count)
        return cls(stft, fit, power, mixture_power, masks, covariances, sinusoids, amplitudes, stem_of_point)
