"""The notes of one round of the subtraction loop: the levels and the reliability of their partials over time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mirkdd.engine.dsp.spectrum import BIN_COUNT
from mirkdd.engine.multipitch.tracks import Tracks
from mirkdd.engine.timbre.partials import BAND_HZ, HARMONIC_COUNT, Partials, db_to_power, power_to_db
from mirkdd.pitch import hz_to_midi

PARTIAL_RANGE_DB = 60.0
"""Partial levels are clipped at this distance below the note's loudness."""
ONSET_LEAD_FRAMES = 3
"""This many frames before an onset, the analysis window does not overlap the note."""
_NOISE_HARMONICS = np.array([0, 1, 2, 3, 5, 8], np.float32)  # the noise is read half a harmonic above each


@dataclass(frozen=True)
class NoteView:
    """A subset of the notes of `partials`, in the round in which the subtraction loop processes them.

    Values per cell have shape (cells,), and values per partial (cells, harmonics), over the cells of these notes only.
    """

    partials: Partials
    notes: np.ndarray
    """The indices of the notes in ``partials.tracks``."""
    remaining_db: np.ndarray
    """The level of each partial after the subtraction of louder notes."""
    reliability: np.ndarray
    """The estimated fraction of each partial that belongs to the note, from 0 to 1."""

    @cached_property
    def cells(self) -> np.ndarray:
        """The indices of the notes' cells in `partials`."""
        return self.partials.tracks.get_cell_indices(self.notes)

    @cached_property
    def tracks(self) -> Tracks:
        """The tracks of `notes`."""
        return self.partials.tracks.take(self.notes)

    @cached_property
    def frames_since_onset(self) -> np.ndarray:
        """The number of frames from the note's onset to each cell."""
        return self.tracks.frame - self.tracks.start[self.tracks.note]

    @cached_property
    def loudness_db(self) -> np.ndarray:
        """The total level of each cell, with its partials weighted by their reliability."""
        return power_to_db((db_to_power(self.remaining_db) * np.sqrt(self.reliability + 0.01)).sum(axis=1))

    @cached_property
    def envelope_db(self) -> np.ndarray:
        """The loudness of each cell relative to the maximum of its note."""
        return self.loudness_db - np.maximum.reduceat(self.loudness_db, self.tracks.first_cell)[self.tracks.note]

    @cached_property
    def relative_db(self) -> np.ndarray:
        """The level of each partial relative to the loudness of its cell."""
        level_db = np.maximum(self.remaining_db - self.loudness_db[:, None], -PARTIAL_RANGE_DB)
        return np.where(self.partials.audible[self.cells], level_db, np.float32(-PARTIAL_RANGE_DB))

    @cached_property
    def interharmonic_db(self) -> np.ndarray:
        """The level midway between selected partials, relative to the loudness of the cell; shape (cells, 6)."""
        level_db = self.partials.read_interharmonic_db(self.cells, _NOISE_HARMONICS)
        return np.maximum(level_db - self.loudness_db[:, None], -PARTIAL_RANGE_DB)

    @cached_property
    def prominence_db(self) -> np.ndarray:
        """The `Spectrum.prominence_db` of the first 16 partials, shape (cells, 16). It is low for a masked partial."""
        index, audible = (values[self.cells, :16] for values in (self.partials.index, self.partials.audible))
        return self.partials.spectrum.prominence_db.take(index) * audible

    @cached_property
    def rise_db(self) -> np.ndarray:
        """The level of the first 12 partials above that of the same bins before the onset, shape (cells, 12).

        It is low for a reverberant tail.
        """
        index, level_db = self.partials.index[self.cells, :12], self.partials.spectrum.level_db
        frame, lag_frames = self.partials.frame[self.cells], self.frames_since_onset + ONSET_LEAD_FRAMES
        before_db = level_db.take(index - BIN_COUNT * np.minimum(lag_frames, frame)[:, None])
        # A recording that begins with an attack is assumed to follow silence.
        follows_silence = (lag_frames > frame) & (self.tracks.onset_strength > 0.4)[self.tracks.note]
        return level_db.take(index) - np.where(follows_silence[:, None], self.partials.floor_db[self.cells], before_db)

    @cached_property
    def bend(self) -> np.ndarray:
        """The deviation of each cell from the mean pitch of its note, in semitones."""
        midi = hz_to_midi(self.tracks.f0_hz)
        return midi - self.tracks.average_by_note(midi)[self.tracks.note]

    @cached_property
    def mean_db(self) -> np.ndarray:
        """The weighted mean of `relative_db` over each note, shape (notes, harmonics)."""
        return self.pool_cells(self.relative_db, self.reliability)

    @cached_property
    def noise_floor_db(self) -> np.ndarray:
        """The noise level during each note, relative to its loudness; shape (notes, bands)."""
        level_db, free_fraction = (values[self.partials.frame[self.cells]] for values in self.partials.noise_floor)
        return self.pool_cells(level_db - self.loudness_db[:, None], free_fraction)

    @cached_property
    def fluctuation(self) -> np.ndarray:
        """The log mean absolute deviation of the first 12 partials in level, then in frequency; shape (notes, 24).

        It is highest for a partial that beats with another sound.
        """
        flutter_db = self.relative_db[:, :12] - self.mean_db[self.tracks.note, :12]
        deviation = np.hstack([flutter_db / 2, self.partials.offset_bins[self.cells, :12] * 10])
        return np.log(self.pool_cells(np.abs(deviation)) + 0.05)

    @cached_property
    def cell_weights(self) -> np.ndarray:
        """The weight of each cell in `pool_cells`, shape (cells, 1). It increases with loudness."""
        return db_to_power(0.4 * self.envelope_db)[:, None]

    def compute_deltas(self, values: np.ndarray) -> np.ndarray:
        """Return the first difference of `values`, shape (cells, ...), in time. It is 0 in a note's first cell."""
        deltas = np.diff(values, axis=0, prepend=values[:1])
        deltas[self.tracks.first_cell] = 0
        return deltas

    def pool_cells(self, values: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
        """Return the weighted mean of `values`, shape (cells, n), over each note; shape (notes, n).

        The weights are `cell_weights`, multiplied by `weight`, shape (cells, n), if it is provided.
        """
        weight = self.cell_weights if weight is None else (weight + np.float32(1e-3)) * self.cell_weights
        return self.tracks.sum_by_note(values * weight) / self.tracks.sum_by_note(weight)


def interpolate_at_bands(values: np.ndarray, f0_hz: np.ndarray) -> np.ndarray:
    """Interpolate `values`, shape (rows, harmonics), at the frequencies `BAND_HZ`; shape (rows, bands).

    `f0_hz` has shape (rows,). Formants are at fixed frequencies, so the result shows them independently of pitch.
    """
    position = np.clip(BAND_HZ / f0_hz[:, None].astype(np.float32) - 1, 0, HARMONIC_COUNT - 1.001)
    lower_harmonic = position.astype(np.int32)
    index = lower_harmonic + np.arange(0, values.size, HARMONIC_COUNT)[:, None]
    lower, upper = values.ravel().take(index), values.ravel().take(index + 1)
    return lower + (position - lower_harmonic.astype(np.float32)) * (upper - lower)
