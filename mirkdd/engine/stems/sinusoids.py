"""A sinusoidal model that resolves overlapping partials by their phases.

A mask can only divide the observed magnitude, but two partials near one frequency add or cancel as their phases drift.
The phases of all partials of a note advance together, so its unshared partials predict the phase of a shared one. Each
partial is modelled as that carrier times a slowly changing complex gain, and all gains are fitted at once to the STFT.
"""

from collections.abc import Callable

import numpy as np

from mirkdd.engine.dsp.stft import Stft
from mirkdd.engine.multipitch.tracks import concatenate_ranges
from mirkdd.engine.stems import spatial
from mirkdd.engine.timbre.partials import HARMONIC_NUMBERS, MODELED_PARTIAL_COUNT, Partials

_TAPS = np.arange(-1, 3)  # the bins of a sinusoid's main lobe, relative to the bin below its frequency
_STEPS_PER_BIN = 64  # to which a frequency is quantised
_TAP_DISTANCES = _TAPS[:, None] - (np.arange(_STEPS_PER_BIN) + 0.5) / _STEPS_PER_BIN
_LOBES = (np.sinc(_TAP_DISTANCES) / (1 - _TAP_DISTANCES**2)).astype(np.float32)  # the main lobe of a Hann window
_LOBE_ENERGY = 1.5
_MIN_ENERGY_FRACTION = 0.002  # of its note's energy: a weaker partial is rendered by the masks only
_GAIN_KERNELS = {12: 0.75, 3: 0.25}  # for each component of the gain: its radius in columns, and its variance fraction
_SMOOTHING_RADIUS = 6  # columns over which a partial's fraction of its note's power is averaged
_TEMPLATE_WEIGHT = 0.25  # of the stored match in a partial's expected level
# The model's error variance in a bin, as fractions of the partials' power and of the observed power.
_MODEL_ERROR, _OBSERVATION_ERROR = 0.05, 0.15
_COARSE_ITERATION_COUNT = 3  # conjugate-gradient steps of the first fit
_EPSILON = np.float32(1e-24)


def _get_centering_signs(bins: np.ndarray) -> np.ndarray:
    """Return the signs that make the phase of each bin relative to the centre of its window."""
    return (1 - 2 * (bins & 1)).astype(np.float32)


def _estimate_phase_advances(values: np.ndarray, expected_radians: np.ndarray, reliability: np.ndarray) -> np.ndarray:
    """Estimate each partial's phase advance into each cell: `expected_radians`, corrected by the reliable partials.

    `values` are the partials' complex STFT values. All arrays have shape (cells, harmonics).
    """
    harmonics, two_pi = HARMONIC_NUMBERS[:MODELED_PARTIAL_COUNT], np.float32(2 * np.pi)
    advances = (expected_radians + np.roll(expected_radians, 1, axis=0)) / 2
    angles, weight = np.angle(values), np.sqrt(np.abs(values)) * (reliability + np.float32(1e-3))
    error = angles - np.roll(angles, 1, axis=0) - advances
    weight *= np.roll(weight, 1, axis=0) / np.sqrt(harmonics)
    for _ in range(2):
        error -= two_pi * np.rint(error / two_pi)
        robust_weight = weight / (1 + error**2)
        f0_correction = (robust_weight * error) @ harmonics / (robust_weight @ harmonics**2 + _EPSILON)
        correction = f0_correction[:, None] * harmonics
        advances += correction
        error -= correction
    return advances


class SinusoidalModel:
    """The strong partials of some notes, as sinusoids in an STFT. A *point* is one such partial in one column.

    Parameters
    ----------
    partials
        The notes' partials. Their frames are the columns of `stft`.
    power
        The approximate power of each partial, shape (cells, harmonics).

    Attributes
    ----------
    cell, harmonic, column, bin
        Shape (points,): each point's indices in `partials` and in `stft`.
    lobes, index
        Shape (taps, points). A point adds its amplitude times `lobes` to the flattened STFT at `index`.
    """

    def __init__(self, stft: Stft, partials: Partials, power: np.ndarray) -> None:
        self._stft, self._partials, self._power = stft, partials, power
        tracks, max_bin = partials.tracks, stft.low_bin_count - 3
        fractional_bin = np.minimum(partials.hz[:, :MODELED_PARTIAL_COUNT] / np.float32(stft.bin_hz), max_bin)
        self._nearest_bin = (fractional_bin + 0.5).astype(int)
        is_in_band = np.maximum.reduceat(fractional_bin, tracks.first_cell) < max_bin
        energy = tracks.sum_by_note(power[:, :MODELED_PARTIAL_COUNT]) * is_in_band
        note, harmonic = np.nonzero(energy > _MIN_ENERGY_FRACTION * energy.sum(axis=1, keepdims=True))
        length = tracks.length[note]
        self.cell = concatenate_ranges(tracks.first_cell[note], length)
        self.harmonic = harmonic.repeat(length)
        self._partial_index = self.cell, self.harmonic
        # The points of one partial are consecutive. Each point knows the range of its partial's points.
        self._partial_stop = length.cumsum().repeat(length)
        self._partial_start = self._partial_stop - length.repeat(length)

        point_bin = fractional_bin[self._partial_index]
        self.column, self.bin = tracks.frame[self.cell], point_bin.astype(int)
        tap_bins = self.bin + _TAPS[:, None]
        lobe_index = ((point_bin - self.bin) * _STEPS_PER_BIN).astype(int)
        self.lobes = _LOBES.take(lobe_index, axis=1) * _get_centering_signs(tap_bins)
        self.index = self.column * stft.values.shape[2] + tap_bins
        # The fit works on the support, which is the set of bins that some tap covers.
        support_index = np.zeros(stft.values[0].size, np.int32)
        support_index[self.index] = 1
        self._support = np.flatnonzero(support_index > 0)
        support_index[self._support] = np.arange(len(self._support))
        self._support_index = support_index.take(self.index).astype(np.intp)

    def fit_amplitudes(
        self, template_power: np.ndarray, covariances: np.ndarray | None, iteration_count: int
    ) -> np.ndarray:
        """Fit the complex amplitudes of the points to the STFT.

        A coarse fit comes first: with the other notes subtracted, even a note that shares every partial has a
        measurable phase.

        Parameters
        ----------
        template_power
            The power that the templates predict, shape (cells, harmonics).
        covariances
            The spatial covariance at each point, shape (4, points), or None to fit the channels independently.
        iteration_count
            The number of conjugate-gradient steps.

        Returns
        -------
        np.ndarray
            Shape (channels, points).
        """
        stft, partials, partial_index = self._stft, self._partials, self._partial_index
        note_power = self._power.sum(axis=1)[self.cell]
        blended = (
            self._power[partial_index] ** (1 - _TEMPLATE_WEIGHT) * template_power[partial_index] ** _TEMPLATE_WEIGHT
        )
        sum_window, window_size = self._build_moving_sum(_SMOOTHING_RADIUS)
        mean_fraction = np.abs(sum_window(blended / (note_power + _EPSILON).astype(float))) / window_size
        magnitude = np.sqrt(mean_fraction * note_power, dtype=np.float32)
        reliability = np.square(partials.compute_power_fractions(self._power)[:, :MODELED_PARTIAL_COUNT])
        expected_radians = partials.hz[:, :MODELED_PARTIAL_COUNT] * np.float32(2 * np.pi * stft.hop_s)

        def build_carrier(values: np.ndarray) -> np.ndarray:
            """Return each point's expected magnitude, with the phase that the `values` of its note's partials imply."""
            advances = _estimate_phase_advances(values, expected_radians, reliability)
            phase = advances[partial_index].cumsum(dtype=float) % (2 * np.pi)
            return magnitude * (np.cos(phase, dtype=np.float32) + 1j * np.sin(phase, dtype=np.float32))

        observed = stft.gather_values(self._support)
        nearest = stft.gather_values(partials.tracks.frame[:, None] * stft.low_bin_count + self._nearest_bin)
        mono, partial_values = (np.tensordot(stft.downmix, channels, 1) for channels in (observed, nearest))
        partial_values *= _get_centering_signs(self._nearest_bin)
        coarse = self._solve_amplitudes(mono[None], build_carrier(partial_values), None, _COARSE_ITERATION_COUNT)
        unexplained = self._gather_taps(mono - self._scatter_taps(coarse)) / _LOBE_ENERGY
        partial_values[partial_index] = (coarse + unexplained)[0]
        return self._solve_amplitudes(observed, build_carrier(partial_values), covariances, iteration_count)

    def add_to_stft(self, amplitudes: np.ndarray, points: np.ndarray, values: np.ndarray, first_column: int) -> None:
        """Add the sinusoids with the indices `points` to `values`, in place.

        `amplitudes` has shape (channels, len(points)). `values` has shape (channels, columns, bins), and starts at
        `first_column` of the STFT.
        """
        index = (self.column[points] - first_column) * values.shape[2] + self.bin[points] + _TAPS[:, None]
        lobes = self.lobes[:, points]
        for channel_values, channel_amplitudes in zip(values, amplitudes, strict=True):
            np.add.at(channel_values.ravel(), index.ravel(), (lobes * channel_amplitudes).ravel())

    def _scatter_taps(self, amplitudes: np.ndarray) -> np.ndarray:
        """Synthesise the support from the points' `amplitudes`; shape (channels, support)."""
        values = np.zeros((len(amplitudes), len(self._support)), amplitudes.dtype)
        for channel_values, channel_amplitudes in zip(values, amplitudes, strict=True):
            np.add.at(channel_values, self._support_index.ravel(), (self.lobes * channel_amplitudes).ravel())
        return values

    def _gather_taps(self, values: np.ndarray) -> np.ndarray:
        """Apply the transpose of `_scatter_taps`. An isolated sinusoid gives `_LOBE_ENERGY` times its amplitude."""
        taps = values.take(self._support_index, axis=1)
        taps *= self.lobes
        return taps.sum(axis=1)

    def _build_moving_sum(self, radius: int) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
        """Return a function that sums each partial's points within `radius` columns, and the size of each window."""
        points = np.arange(len(self.cell))
        start = np.maximum(points - radius, self._partial_start)
        stop = np.minimum(points + radius + 1, self._partial_stop)

        def sum_window(values: np.ndarray) -> np.ndarray:
            sums = np.zeros((*values.shape[:-1], len(points) + 1), values.dtype)
            np.cumsum(values, axis=-1, out=sums[..., 1:])
            return sums.take(stop, axis=-1) - sums.take(start, axis=-1)

        return sum_window, (stop - start).astype(np.float32)

    def _solve_amplitudes(
        self, observed: np.ndarray, carrier: np.ndarray, covariances: np.ndarray | None, iteration_count: int
    ) -> np.ndarray:
        """Estimate the amplitudes from the `observed` support, modelling each as its `carrier` times a smooth gain.

        This is Gaussian process regression, by conjugate gradients with the prior covariance as the preconditioner.
        """
        variance = np.square(np.abs(observed)).mean(axis=0) * np.float32(_OBSERVATION_ERROR) + _EPSILON
        np.add.at(variance, self._support_index.ravel(), np.tile(_MODEL_ERROR * np.square(np.abs(carrier)), len(_TAPS)))
        precision = 1 / variance
        kernels = []
        for radius, variance_fraction in _GAIN_KERNELS.items():
            sum_window, window_size = self._build_moving_sum(radius)
            modulator = carrier * np.sqrt(variance_fraction / window_size)
            kernels.append((sum_window, modulator, modulator.conj()))

        def apply_prior(values: np.ndarray) -> np.ndarray:
            smoothed = np.add(
                *(smooth(smooth(values * demodulator)) * modulator for smooth, modulator, demodulator in kernels)
            )
            return smoothed if covariances is None else 2 * spatial.apply_covariance(covariances, smoothed)

        residual = self._gather_taps(observed * precision)
        # `direction` is the prior covariance times `dual_direction`, so the prior never has to be inverted.
        amplitudes, dual_direction, direction = np.zeros((3, *residual.shape), residual.dtype)
        norm = np.float32(np.inf)
        for _ in range(iteration_count):
            preconditioned = apply_prior(residual)
            norm, previous_norm = np.vdot(residual, preconditioned).real + _EPSILON, norm
            dual_direction = residual + norm / previous_norm * dual_direction
            direction = preconditioned + norm / previous_norm * direction
            residual_change = dual_direction + self._gather_taps(self._scatter_taps(direction) * precision)
            step_size = norm / (np.vdot(direction, residual_change).real + _EPSILON)
            amplitudes += step_size * direction
            residual -= step_size * residual_change
        return amplitudes
