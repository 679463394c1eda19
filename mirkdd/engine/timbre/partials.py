"""The partials of notes in a spectrum, and the overlaps between the partials of different notes."""

from functools import cached_property

import numpy as np

from mirkdd.engine.dsp.spectrum import BIN_COUNT, BIN_HZ, FFT_SIZE, MAX_PARTIAL_HZ, RANGE_DB, WINDOW, Spectrum
from mirkdd.engine.multipitch.tracks import Tracks, concatenate_ranges

HARMONIC_COUNT = 40
"""The number of partials that are measured per note."""
MODELED_PARTIAL_COUNT = 16
"""The number of partials per note that the stems model as sinusoids. The higher ones are separated by masks."""
HARMONIC_NUMBERS = np.arange(1, HARMONIC_COUNT + 1, dtype=np.float32)
GENERIC_TEMPLATE_DB = -20 * np.log10(HARMONIC_NUMBERS)
"""The template for a note with no match, shape (harmonics,). The amplitude of harmonic h is 1 / h."""
BAND_HZ = np.geomspace(150, 7000, 22).astype(np.float32)
"""The centres of the bands in which spectral envelopes and noise are measured, about four per octave."""

_BAND_DISTANCE = np.abs(np.arange(BIN_COUNT)[:, None] * BIN_HZ / BAND_HZ - 1) / np.log(BAND_HZ[1] / BAND_HZ[0])
# Each triangular band has a wide, low skirt, which supplies the noise level if partials cover the entire triangle.
_BAND_WEIGHTS = (np.maximum(1 - _BAND_DISTANCE, 0) + 0.02 * np.maximum(1 - _BAND_DISTANCE / 4, 0)).astype(np.float32)
_BAND_WEIGHTS /= _BAND_WEIGHTS.sum(axis=0)
_MAX_PARTIAL_RADIUS_BINS = 5  # around a partial, which are excluded from the noise
_INHARMONICITIES = np.array([0, 1e-4, 2e-4, 4e-4, 7e-4, 1.2e-3, 2.5e-3], np.float32)  # candidate coefficients B
_STRETCHED_RATIOS = HARMONIC_NUMBERS * np.sqrt(
    (1 + _INHARMONICITIES[:, None] * HARMONIC_NUMBERS**2) / (1 + _INHARMONICITIES[:, None] * 9)
)
_MAX_F0_CORRECTION = 0.015  # a quarter of a semitone, by which inharmonicity may make the tracked f0 sharp
_OVERLAP_RADIUS_BINS = 2.2  # within which two partials share a main lobe


def power_to_db(power: np.ndarray) -> np.ndarray:
    """Convert `power` to dB. A power of 0 gives -240 dB."""
    return 10 * np.log10(power + np.float32(1e-24))


def db_to_power(level_db: np.ndarray) -> np.ndarray:
    """Convert `level_db` to power, ``10 ** (level_db / 10)``."""
    return np.exp(level_db * np.float32(np.log(10) / 10))


def _estimate_partial_ratios(spectrum: Spectrum, tracks: Tracks, frame: np.ndarray) -> np.ndarray:
    """Return the partial frequencies over f0, shape (notes, harmonics), for each note's best-fitting inharmonicity."""
    probe_cells = (tracks.first_cell[:, None] + tracks.length[:, None] * np.array([2, 3, 5]) // 8).ravel()
    hz = tracks.f0_hz[probe_cells, None, None] * _STRETCHED_RATIOS[:, 3:20]
    bins = (hz / BIN_HZ + 0.5).clip(0, BIN_COUNT - 1).astype(np.intp)
    prominence_db = spectrum.prominence_db.take(bins + BIN_COUNT * frame[probe_cells, None, None]).clip(0, np.inf)
    audible_prominence_db = prominence_db * (hz[:, :1] < MAX_PARTIAL_HZ)
    score = audible_prominence_db.reshape(len(tracks), 3, len(_INHARMONICITIES), -1).sum(axis=(1, 3))
    score[:, 0] *= 1.35  # a prior for exactly harmonic partials
    return _STRETCHED_RATIOS[score.argmax(axis=1)]


class Partials:
    """The partials of notes in a spectrum. Arrays have shape (cells, harmonics) unless stated otherwise.

    Parameters
    ----------
    tracks
        The notes, which must be within the frames of `spectrum`.
    stem
        Shape (notes,): a stem index for each note. Notes of one stem do not interfere with each other. By default,
        each note is a separate stem.
    frames
        The frames at which `tracks` were sampled, if they are the result of `Tracks.sample_frames`.

    Attributes
    ----------
    frame
        Shape (cells,): the frame of each cell, relative to ``spectrum.start``.
    hz
        The predicted frequency of each partial.
    audible
        Whether `hz` is below `MAX_PARTIAL_HZ`.
    index, offset_bins
        The spectral peak near `hz`, as returned by `Spectrum.find_peaks`.
    floor_db
        Shape (cells, 1): the lower limit of the spectrum's dynamic range.
    level_db, power
        The level of the peak, or `floor_db` where the partial is not `audible`; and its squared amplitude.
    """

    def __init__(
        self, spectrum: Spectrum, tracks: Tracks, stem: np.ndarray | None = None, frames: np.ndarray | None = None
    ) -> None:
        self.spectrum, self.tracks = spectrum, tracks
        self.frame = (tracks.frame if frames is None else frames[tracks.frame]) - spectrum.start
        self.hz = tracks.f0_hz[:, None] * _estimate_partial_ratios(spectrum, tracks, self.frame)[tracks.note]
        self.audible = self.hz < MAX_PARTIAL_HZ
        self.index, level_db, self.offset_bins = spectrum.find_peaks(self.frame, self.hz)
        self.floor_db = spectrum.reference_db[self.frame, None] - np.float32(RANGE_DB)
        self.level_db = np.where(self.audible, level_db, self.floor_db)
        self.power = db_to_power(self.level_db)
        self._find_overlaps(tracks.note if stem is None else stem[tracks.note])

    def _find_overlaps(self, cell_stem: np.ndarray) -> None:
        """Store the ordered pairs (target, source) of unresolved partials of different stems, as flat indices."""
        (flat_index,) = np.nonzero(self.audible.ravel())
        cell = flat_index // HARMONIC_COUNT
        position = self.frame[cell] * (2.0 * BIN_COUNT) + self.hz.ravel()[flat_index] / BIN_HZ
        order = position.argsort(kind="stable")
        flat_index, position, stem = flat_index[order], position[order], cell_stem[cell[order]]
        targets, sources, gaps = [], [], []
        for step in (1, 2, 3):
            gap_bins = position[step:] - position[:-step]
            (lower,) = np.nonzero((gap_bins < _OVERLAP_RADIUS_BINS) & (stem[step:] != stem[:-step]))
            targets += [flat_index[lower], flat_index[lower + step]]
            sources += [flat_index[lower + step], flat_index[lower]]
            gaps += [gap_bins[lower], -gap_bins[lower]]
        self._target, self._source = np.concatenate(targets), np.concatenate(sources)
        self._gap_bins = np.concatenate(gaps).astype(np.float32)
        # The level of a partial is the maximum of three bins, so the source is effectively half a bin nearer.
        effective_gap = np.maximum(np.abs(self._gap_bins) - 0.5, 0) * (WINDOW / FFT_SIZE)
        self._leakage = np.exp(-1.35 * effective_gap**2)

    def compute_interference(self, power: np.ndarray, moment: int = 0, cells: np.ndarray | None = None) -> np.ndarray:
        """Return the power that leaks into each partial from the partials of other stems.

        Parameters
        ----------
        power
            Shape (cells, harmonics): the assumed power of the partials of all cells.
        moment
            Each term is multiplied by the signed distance in bins to its source, raised to this exponent.
        cells
            The indices of the cells to compute, by default all. The cost is proportional to their number.

        Returns
        -------
        np.ndarray
            Shape (selected cells, harmonics).
        """
        pairs, output_index = (slice(None), self._target) if cells is None else self._select_pairs(cells)
        leakage = self._leakage[pairs] * self._gap_bins[pairs] ** moment if moment else self._leakage[pairs]
        leaked_power = np.zeros((len(power if cells is None else cells), HARMONIC_COUNT), np.float32)
        np.add.at(leaked_power.ravel(), output_index, power.take(self._source[pairs]) * leakage)
        return leaked_power

    def _select_pairs(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs whose target is in `cells`, and each target's flat index among those cells' partials."""
        order, offsets = self._pairs_by_cell
        counts = offsets[cells + 1] - offsets[cells]
        pairs = order[concatenate_ranges(offsets[cells], counts)]
        return pairs, HARMONIC_COUNT * np.arange(len(cells)).repeat(counts) + self._target[pairs] % HARMONIC_COUNT

    @cached_property
    def _pairs_by_cell(self) -> tuple[np.ndarray, np.ndarray]:
        """The pair indices sorted by target cell, and each cell's offset into them, shape (cells + 1,)."""
        cell = self._target // HARMONIC_COUNT
        order = cell.astype(np.min_scalar_type(len(self.hz))).argsort(kind="stable")  # radix sort for small integers
        return order, np.append(0, np.bincount(cell, minlength=len(self.hz)).cumsum())

    def compute_power_fractions(self, power: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
        """Return each partial's fraction, 0 to 1, of the total power at its frequency.

        `power`, `cells` and the shape of the result are as in `compute_interference`.
        """
        target_power = power if cells is None else power[cells]
        return target_power / (target_power + self.compute_interference(power, cells=cells) + np.float32(1e-24))

    def refine_frequencies(self, reliability: np.ndarray) -> None:
        """Refit `hz` and `offset_bins` in place to the reliable partials of each cell, since shared ones bias its f0.

        `reliability` has shape (cells, harmonics).
        """
        prominence_weight = np.square(np.maximum(self.spectrum.prominence_db.take(self.index), 0) / 15)
        weight = reliability * prominence_weight / (1 + np.square(np.square(self.offset_bins)))
        f0_shift_bins = (weight * self.offset_bins) @ HARMONIC_NUMBERS / (weight @ HARMONIC_NUMBERS**2 + 3)
        shift_bins = f0_shift_bins[:, None] * HARMONIC_NUMBERS
        self.hz += shift_bins * np.float32(BIN_HZ)
        self.offset_bins -= shift_bins
        self._gap_bins += shift_bins.take(self._source) - shift_bins.take(self._target)

    def estimate_f0_ratio(self, reliability: np.ndarray) -> np.ndarray:
        """Return the frequency of each note's first partial over its tracked f0, shape (notes,).

        The tracker assumes exact harmonics, so it overestimates the f0 of a stiff string. Partial k of such a string is
        near k f (1 + B (k² - 1) / 2). f and B are fitted to the peaks of the first eight, weighted by `reliability`,
        shape (cells, harmonics).
        """
        tracks, harmonics = self.tracks, HARMONIC_NUMBERS[:8]
        offset_bins = self.offset_bins[:, :8]
        stretch = (self.hz[:, :8] + offset_bins * BIN_HZ) / (tracks.f0_hz[:, None] * harmonics) - 1
        prominence_db = np.maximum(self.spectrum.prominence_db.take(self.index[:, :8]), 0)
        weight = reliability[:, :8] * (prominence_db / 15) ** 2 / (1 + np.square(offset_bins * offset_bins))
        basis = np.stack([np.ones(8), harmonics**2 - 1])
        normal_matrix = np.einsum("nk,ik,jk->nij", tracks.sum_by_note(weight), basis, basis) + 0.1 * np.eye(2)
        right_hand_side = (tracks.sum_by_note(weight * stretch) @ basis.T)[..., None]
        coefficients = np.linalg.solve(normal_matrix, right_hand_side)
        return 1 + np.clip(coefficients[:, 0, 0], -_MAX_F0_CORRECTION, 0)

    def fit_template(self, template_db: np.ndarray, level_db: np.ndarray, reliability: np.ndarray) -> np.ndarray:
        """Return the power of `template_db` at the gain per cell that best fits `level_db`, weighted by `reliability`.

        The parameters and the result have shape (cells, harmonics).
        """
        weight = (reliability + np.float32(0.01)) * db_to_power(0.4 * template_db)
        gain_db = (weight * (level_db - template_db)).sum(axis=1) / weight.sum(axis=1)
        return db_to_power(template_db + gain_db[:, None])

    @cached_property
    def noise_floor(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean level in dB of the bins between all partials, and the fraction of such bins; (frames, bands)."""
        is_active = self.audible & (self.tracks.activation[:, None] > 0.3)
        radius_bins = np.clip(0.3 / BIN_HZ * self.tracks.f0_hz, 1, _MAX_PARTIAL_RADIUS_BINS)
        # A grey-scale dilation: `coverage` falls by 1 per bin from each partial, and is 0 beyond its radius.
        coverage = np.zeros(self.spectrum.level_db.size, np.int8)
        coverage[self.index[is_active]] = radius_bins.repeat(is_active.sum(axis=1)) + 1
        for _ in range(_MAX_PARTIAL_RADIUS_BINS):
            np.maximum(coverage[1:-1], np.maximum(coverage[:-2], coverage[2:]) - 1, out=coverage[1:-1])
        bin_weight = (coverage == 0).reshape(-1, BIN_COUNT) + np.float32(0.003)
        free_fraction = bin_weight @ _BAND_WEIGHTS
        weighted_db = np.multiply(bin_weight, self.spectrum.level_db, out=bin_weight)
        return weighted_db @ _BAND_WEIGHTS / free_fraction, free_fraction

    def read_interharmonic_db(self, cells: np.ndarray, harmonics: np.ndarray) -> np.ndarray:
        """Return the level midway between each of the harmonic numbers `harmonics` and the next, in `cells`.

        Breath and bow noise are measurable there. The shape is (len(cells), len(harmonics)).
        """
        bins = np.minimum(self.tracks.f0_hz[cells, None] * ((harmonics + 0.5) / BIN_HZ) + 0.5, MAX_PARTIAL_HZ / BIN_HZ)
        return self.spectrum.level_db.take(bins.astype(np.intp) + BIN_COUNT * self.frame[cells, None])
