"""Refines the initial estimate of the stems in its loud bins, which contain nearly all of its error.

The initial estimate uses only the notes. The network ``refinement`` also sees each stem's recent power, which may still
reverberate, and the error of its sinusoids, which is large in a hall. It outputs a correction to each stem's mask, and
a gain for its sinusoids.
"""

from itertools import pairwise

import numpy as np

from mirkdd.engine.stems.initial_estimate import InitialEstimate
from mirkdd.nn import Features, load_network, sigmoid

_BINS_PER_COLUMN = 26  # that are refined, on average
_DECAYS = np.array([0.85, 0.75], np.float32)  # of power per column, forwards and backwards in time
_CONTEXT_RADIUS = 3  # bins and columns to the furthest neighbour in the features
_PRESENCE_DECAY_COLUMNS = 12  # over which a stem's presence falls to 1 / e
_PRESENCE_WEIGHT = 0.02  # added to the mask of a present stem, so that the network can give it a missed note
_EPSILON = np.float32(1e-12)


def _scale_ratio(ratio: np.ndarray) -> np.ndarray:
    """Scale a ratio of powers for the network: -30 dB and less give about -2, and 0 dB gives 1."""
    return np.log10(ratio + np.float32(1e-3)) + 1


def _normalize_over_stems(values: np.ndarray) -> np.ndarray:
    return values / (values.sum(axis=0) + _EPSILON)


def _compute_decayed_sums(power: np.ndarray) -> np.ndarray:
    """Sum the exponentially decayed columns before each column, and those after it; shape (columns, 2, stems, bins)."""
    power = power.swapaxes(0, 1)
    sums = np.zeros((len(power) + 1, len(_DECAYS), *power.shape[1:]), np.float32)
    sums[1:, 0], sums[1:, 1] = power, power[::-1]
    for previous, current in pairwise(sums):
        current += _DECAYS[:, None, None] * previous
    sums[:-1, 1] = sums[-2::-1, 1]
    return sums[:-1]


class LoudBins:
    """The loud and ambiguous bins of an initial estimate, in the mono mix.

    Attributes
    ----------
    column, bin
        Shape (loud bins,): the position of each in the STFT.
    scale
        The gain that has been applied to all amplitudes here.
    mixture
        Shape (loud bins,): the complex values of the recording.
    sinusoids, masks
        Shape (stems, loud bins): the complex values of each stem's sinusoids, and its mask.
    stem_weights, residual_weight
        Shapes (stems, loud bins) and (loud bins,). The network's odds multiply the stem weights, and a refined mask is
        a stem's fraction of the sum of all weights.
    """

    def __init__(self, estimate: InitialEstimate) -> None:
        self._estimate = estimate
        stft, sinusoids = estimate.stft, estimate.sinusoids
        stem_count, column_count, _ = estimate.masks.shape
        self.scale = 1 / np.sqrt(estimate.mixture_power.max() + np.float32(1e-30))
        self._power = power = estimate.mixture_power * self.scale**2
        self._column_power = power.sum(axis=1) + _EPSILON
        ambiguity = 1.05 - np.einsum("stf,stf->tf", estimate.masks, estimate.masks)
        priority = (power * ambiguity / self._column_power[:, None] ** 0.7)[:, _CONTEXT_RADIUS:-_CONTEXT_RADIUS]
        threshold = np.quantile(priority[::3], 1 - _BINS_PER_COLUMN / priority.shape[1])
        column, cropped_bin = np.divmod(np.flatnonzero(priority > threshold), priority.shape[1])
        self.column, self.bin = column, cropped_bin + _CONTEXT_RADIUS

        # A tap is one bin of one point of the sinusoidal model. Only the taps in loud bins are used here.
        loud_index = np.full(stft.values[0].shape, -1, np.int32)
        loud_index[self.column, self.bin] = np.arange(len(column))
        loud_index_of_tap = loud_index.take(sinusoids.index)
        self._taps = np.nonzero(loud_index_of_tap >= 0)
        self._point = self._taps[1]
        self._output_index = estimate.stem_of_point[self._point] * len(column) + loud_index_of_tap[self._taps]
        self._lobes = sinusoids.lobes[self._taps]
        self._tap_values = (stft.downmix @ estimate.amplitudes * self.scale)[self._point] * self._lobes
        self.sinusoids = self._sum_taps(self._tap_values)
        self.mixture = stft.downmix @ stft.gather_values(self._get_flat_index()) * self.scale
        self.masks = self._get_masks()

        tracks = estimate.fit.partials.tracks
        self._activation = np.zeros((stem_count, column_count), np.float32)
        np.maximum.at(self._activation, (estimate.fit.stem[tracks.note], tracks.frame), tracks.activation)
        column_distance = np.abs(np.arange(column_count) - np.arange(column_count)[:, None])
        self._time_kernel = np.exp(-column_distance / _PRESENCE_DECAY_COLUMNS, dtype=np.float32)
        self._presence = (self._activation @ self._time_kernel / (2 * _PRESENCE_DECAY_COLUMNS))[:, self.column]
        self.stem_weights = self.masks + _PRESENCE_WEIGHT * self._presence
        self.residual_weight = np.maximum(1 - self.masks.sum(axis=0), 1e-3)

    def _get_flat_index(self, column_offset: int = 0, bin_offset: int = 0) -> np.ndarray:
        column_count, bin_count = self._power.shape
        return np.clip(self.column + column_offset, 0, column_count - 1) * bin_count + self.bin + bin_offset

    def _get_power(self, column_offset: int = 0, bin_offset: int = 0) -> np.ndarray:
        return self._power.take(self._get_flat_index(column_offset, bin_offset))

    def _get_masks(self, column_offset: int = 0, bin_offset: int = 0) -> np.ndarray:
        masks = self._estimate.masks
        return masks.reshape(len(masks), -1).take(self._get_flat_index(column_offset, bin_offset), axis=1)

    def _sum_taps(self, values: np.ndarray) -> np.ndarray:
        """Sum `values`, one for each tap, by stem and loud bin."""
        sums = np.zeros((len(self._estimate.masks), len(self.bin)), values.dtype)
        np.add.at(sums.ravel(), self._output_index, values)
        return sums

    def _sum_by_column(self, values: np.ndarray) -> np.ndarray:
        """Sum `values` of shape (stems, loud bins) to shape (stems, columns)."""
        return np.array([np.bincount(self.column, row, len(self._power)) for row in values], np.float32)

    def _compute_stem_features(self, power: np.ndarray, remainder: np.ndarray) -> dict[str, np.ndarray]:
        """Describe each stem's masks and notes. `remainder` is the mixture minus all sinusoids."""
        fit, sinusoids, masks = self._estimate.fit, self._estimate.sinusoids, self.masks
        unique_bins, bin_index = np.unique(self.bin, return_inverse=True)
        bin_masks = self._estimate.masks.take(unique_bins, axis=2)
        stem_power, bin_reliability = bin_masks * self._power[:, unique_bins], np.square(bin_masks * bin_masks)
        decayed_sums = _compute_decayed_sums(stem_power)[self.column, ..., bin_index].transpose(1, 2, 0)
        past_power, future_power = decayed_sums * (1 - _DECAYS[:, None, None])
        mean_power = np.einsum("stf,stf->sf", stem_power, bin_reliability) / (bin_reliability.sum(axis=1) + 0.1)

        lower_power, upper_power = self._get_power(0, -1), self._get_power(0, 1)
        adjacent_stem_power = self._get_masks(0, -1) * lower_power + self._get_masks(0, 1) * upper_power
        reliability = np.square(masks * masks)
        local_error, local_power = (
            self._sum_by_column(reliability * values) @ self._time_kernel for values in (np.abs(remainder) ** 2, power)
        )

        tap_magnitude, cell = np.abs(self._tap_values), sinusoids.cell[self._point]
        normalizer = 1 / (self._sum_taps(tap_magnitude) + _EPSILON)
        tracks = fit.partials.tracks
        stem, midi = fit.stem[tracks.note], tracks.midi[tracks.note]
        register = (midi - np.bincount(stem, midi)[stem] / np.bincount(stem)[stem]).astype(np.float32) / 6
        tap_features = {
            "since_onset": np.arcsinh(fit.age, dtype=np.float32)[cell] - 2,
            "since_offset": np.arcsinh(fit.since_offset, dtype=np.float32)[cell] / 2,
            "register": register[cell],
            "activation": tracks.activation[cell] * 2,
            "harmonic": np.log(sinusoids.harmonic[self._point] + 1, dtype=np.float32) - 1,
        }
        return {
            "mask": masks * 3 - 1,
            "log_mask": _scale_ratio(masks),
            "rivals": np.sqrt(np.maximum(np.square(masks).sum(axis=0) - np.square(masks), 0)) * 3 - 1,
            "mask_beside": 3 * adjacent_stem_power / (lower_power + upper_power + _EPSILON) - 1,
            "mask_before": self._get_masks(-2) * 3 - 1,
            "mask_after": self._get_masks(2) * 3 - 1,
            "echo": _scale_ratio(past_power / power),
            "echo_share": _normalize_over_stems(past_power) * 3 - 1,
            "sequel": _scale_ratio(future_power / power),
            "usual_level": _scale_ratio(mean_power[:, bin_index] / power),
            "usual_share": _normalize_over_stems(stem_power.sum(axis=1))[:, bin_index] * 3 - 1,
            "column_share": _scale_ratio(self._sum_by_column(masks * power) / self._column_power)[:, self.column],
            "playing": self._activation[:, self.column] * 2 - 1,
            "presence": self._presence * 3 - 2,
            "misfit": (_scale_ratio(local_error / (local_power + _EPSILON)) * 2)[:, self.column],
            **{name: self._sum_taps(tap_magnitude * values) * normalizer for name, values in tap_features.items()},
        }

    def compute_features(self) -> Features:
        """Compute the input of the network ``refinement``: a row for each stem and loud bin, ordered by stem."""
        power, magnitude = self._get_power() + _EPSILON, np.abs(self.mixture) + _EPSILON
        remainder, sinusoid_power = self.mixture - self.sinusoids.sum(axis=0), np.square(np.abs(self.sinusoids))
        gain = 3 / np.sqrt(power + sinusoid_power.sum(axis=0))
        rotation = self.mixture.conj() * (gain / magnitude)  # makes phases relative to the mixture's
        radius = _CONTEXT_RADIUS
        neighbors = {"earlier": (-radius, 0), "later": (radius, 0), "lower": (0, -radius), "higher": (0, radius)}
        sinusoids = self._estimate.sinusoids
        partial_index = sinusoids.cell[self._point], sinusoids.harmonic[self._point]
        prior, template = (
            self._sum_taps(np.sqrt(partial_power[partial_index]) * np.abs(self._lobes)) * (gain * self.scale)
            for partial_power in (self._estimate.power, self._estimate.fit.expected_power)
        )
        blocks = self._compute_stem_features(power, remainder) | {
            "in_phase": (self.sinusoids * rotation).real,
            "sinusoid": np.sqrt(sinusoid_power) * gain,
            "other_sinusoids": np.sqrt(np.maximum(sinusoid_power.sum(axis=0) - sinusoid_power, 0)) * gain,
            "prior": prior,
            "other_priors": np.sqrt(np.maximum(np.square(prior).sum(axis=0) - np.square(prior), 0)),
            "template": template,
            "mixture": magnitude * gain - 2,
            "left": np.abs(remainder) * gain - 1,
            "left_in_phase": (remainder * rotation).real - 1,
            "unclaimed": _scale_ratio(self.residual_weight),
            "level": _scale_ratio(power / self._column_power[self.column]) + 1,
            **{name: 2 * _scale_ratio(self._get_power(*offsets) / power) - 2 for name, offsets in neighbors.items()},
            "frequency": np.log2(self.bin * np.float32(self._estimate.stft.bin_hz / 600)),
        }
        values = np.empty((len(blocks), *self.masks.shape), np.float32)
        for row, block in zip(values, blocks.values(), strict=True):
            np.clip(block, -5, 5, out=row)
        return Features(values.reshape(len(blocks), -1).T, tuple((name, 1) for name in blocks))

    def refine(self) -> None:
        """Correct the masks and the sinusoids of the initial estimate, in place."""
        logits = load_network("refinement").compute_logits(self.compute_features())
        log_odds, gain_logits = logits.T.reshape(2, *self.masks.shape)
        weights = self.stem_weights * np.exp(np.minimum(log_odds, 20))
        self._estimate.masks[:, self.column, self.bin] = weights / (weights.sum(axis=0) + self.residual_weight)
        self._estimate.sinusoids.lobes[self._taps] *= 2 * sigmoid(gain_logits).take(self._output_index)
