"""Frame-level multi-pitch estimation.

A *cell* is one pitch in one frame. A harmonic-sum salience function estimates the f0 of each cell. A small screening
network selects the few cells that may contain a note. A larger network convolves those over time and pitch, and outputs
a frame activation and an onset activation for each. A *pitch index* is a MIDI number minus `LOWEST_MIDI`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mirkdd.engine.dsp.spectrum import (
    BIN_COUNT,
    BIN_HZ,
    MAX_PARTIAL_HZ,
    RANGE_DB,
    RATE,
    SHORT_WINDOW,
    Spectrum,
    compute_running_max,
)
from mirkdd.nn import Features, load_network, sigmoid
from mirkdd.pitch import hz_to_midi, midi_to_hz

LOWEST_MIDI = 21
PITCH_COUNT = 88
FRAME_STEP = 128
"""The position of a cell in the multi-pitch network's convolutions is ``frame * FRAME_STEP + pitch index``."""
SCREEN_STRIDE = 2
"""The screening network runs on every second frame."""

_STEPS_PER_SEMITONE = 10  # of the grid of f0 candidates
_STEPS_PER_OCTAVE = 12 * _STEPS_PER_SEMITONE
_GRID_MIDI = LOWEST_MIDI - 1.5 + np.arange((PITCH_COUNT + 2) * _STEPS_PER_SEMITONE + 1) / _STEPS_PER_SEMITONE
_SUMMED_HARMONIC_COUNT = 10
# The multiples of f0 at which features read the spectrum. The non-integer ones reveal whether the harmonics belong to
# another note, an octave or a fifth below.
_SCREEN_RATIOS = np.array([1 / 3, 1 / 2, 2 / 3, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9], np.float32)
_RATIOS = np.array([*range(1, 19), 1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 4 / 3, 1.5, 5 / 3, 2.5, 3.5, 4.5], np.float32)
_SHORT_RATIOS = np.array([*range(1, 13), 0.5, 1.5, 2.5, 3.5, 5.5], np.float32)
# The intervals in semitones at which features read the output of the screening network.
_INTERVALS = np.array([0, 1, 2, 3, 4, 5, 7, 12, 19, 24, -1, -2, -3, -4, -5, -7, -12, -19, -24, -28, -31])
_PITCH_PADDING = 36  # semitones; larger than any of `_INTERVALS`
_SHORT_BAND_EDGES = np.array([1, 4, 8, 16, 32, 64, 128, 192, 243])  # in bins of the short window
_SCREEN_THRESHOLD = 0.06
_SCREEN_MARGIN_FRAMES = 5  # selected on each side of a cell above `_SCREEN_THRESHOLD`


def compute_cell_keys(midi: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Return a unique integer key for each pair of `midi` and `frame`. Keys sort by pitch and then by time."""
    return midi.astype(np.int64) * 2**32 + frame


@dataclass(frozen=True)
class Cells:
    """The cells that passed screening, sorted by pitch and then by time. Every field has shape (cells,)."""

    midi: np.ndarray
    frame: np.ndarray
    f0_hz: np.ndarray
    activation: np.ndarray
    """The probability that a note sounds."""
    onset_activation: np.ndarray
    """The probability that a note starts."""

    @cached_property
    def keys(self) -> np.ndarray:
        """The key of each cell from `compute_cell_keys`, in ascending order."""
        return compute_cell_keys(self.midi, self.frame)

    def take(self, cells: np.ndarray) -> Cells:
        """Return the subset that `cells`, an index array or a boolean mask, selects."""
        return Cells(*(getattr(self, name)[cells] for name in Cells.__annotations__))

    @classmethod
    def concatenate(cls, parts: Sequence[Cells]) -> Cells:
        """Concatenate the cells of consecutive time spans, and sort them stably by pitch."""
        cells = cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__annotations__))
        return cells.take(cells.midi.astype(np.int16).argsort(kind="stable"))

    def to_activation_grid(self, start: int, stop: int) -> np.ndarray:
        """Return the activations of the frames `start` to `stop`, shape (frames, pitches). Absent cells are 0."""
        boundary_keys = compute_cell_keys(LOWEST_MIDI + np.arange(PITCH_COUNT)[:, None], np.array([start, stop]))
        index = np.concatenate([np.arange(*bounds) for bounds in self.keys.searchsorted(boundary_keys)])
        activations = np.zeros((stop - start, PITCH_COUNT), np.float32)
        activations[self.frame[index] - start, self.midi[index] - LOWEST_MIDI] = self.activation[index]
        return activations


@cache
def _get_comb_weights() -> np.ndarray:
    """Return the weights, shape (bins, grid), that sum a spectrum over the harmonics of each f0 of the grid."""
    weights = np.zeros((BIN_COUNT, len(_GRID_MIDI)), np.float32)
    for harmonic in range(1, _SUMMED_HARMONIC_COUNT + 1):
        position = midi_to_hz(_GRID_MIDI) * harmonic / BIN_HZ
        (column,) = np.nonzero(position < MAX_PARTIAL_HZ / BIN_HZ)
        lower_bin, fraction = np.divmod(position[column], 1)
        weights[lower_bin.astype(int), column] += (1 - fraction) / harmonic**0.5
        weights[lower_bin.astype(int) + 1, column] += fraction / harmonic**0.5
    return weights


def _get_summed_bins(grid_hz: np.ndarray) -> slice:
    """Return the bins from the first of the ascending `grid_hz` to the highest summed harmonic of the last."""
    return slice(int(grid_hz[0] / BIN_HZ) - 1, int(grid_hz[-1] * _SUMMED_HARMONIC_COUNT / BIN_HZ) + 3)


class Salience:
    """The harmonic sums of a spectrum, and the network features of its cells.

    Parameters
    ----------
    tuning
        In semitones above A = 440 Hz, within ±0.5.
    pitches
        The pitch indices to compute. With fewer than all, only `estimate_f0_hz` is valid.
    """

    def __init__(self, spectrum: Spectrum, tuning: float, pitches: range = range(PITCH_COUNT)) -> None:
        self.spectrum, self.tuning, self._min_pitch = spectrum, tuning, pitches.start
        offset = round((tuning + 1) * _STEPS_PER_SEMITONE)
        grid = slice(offset + pitches.start * _STEPS_PER_SEMITONE, offset + pitches.stop * _STEPS_PER_SEMITONE + 1)
        self._grid_hz = midi_to_hz(_GRID_MIDI[grid]).astype(np.float32)
        used_bins = np.s_[:, : _get_summed_bins(self._grid_hz).stop]
        # From 0 at the floor of the dynamic range to 1 at the reference level.
        self._level = (spectrum.level_db[used_bins] - spectrum.reference_db[:, None]) * np.float32(1 / RANGE_DB) + 1
        peak_strength = spectrum.prominence_db[used_bins].clip(0, np.inf)
        peak_strength *= self._level
        self._harmonic_sums = np.empty((spectrum.frame_count, len(self._grid_hz)), np.float32)
        for start in range(0, len(self._grid_hz), _STEPS_PER_OCTAVE):
            octave = slice(start, start + _STEPS_PER_OCTAVE)
            bins = _get_summed_bins(self._grid_hz[octave])
            self._harmonic_sums[:, octave] = peak_strength[:, bins] @ _get_comb_weights()[bins, grid][:, octave]

    def compute_screen_features(self) -> Features:
        """Return the input of the screening network: one row per pitch of every second frame, in frame-major order."""
        frames = slice(None, None, SCREEN_STRIDE)
        # Each ratio is read from the strongest bin within a quarter tone of the nearest semitone.
        intervals = np.rint(12 * np.log2(_SCREEN_RATIOS)).astype(int)
        midi = np.arange(intervals.min(), PITCH_COUNT + intervals.max() + 1) + LOWEST_MIDI + self.tuning
        edges = np.minimum(np.rint(midi_to_hz(midi - 0.5) / BIN_HZ).astype(int), BIN_COUNT - 1)
        level, prominence = (
            np.maximum.reduceat(values[frames], edges, axis=1) for values in (self._level, self.spectrum.prominence_db)
        )
        windows = sliding_window_view(self._harmonic_sums[frames].T, _STEPS_PER_SEMITONE + 1, axis=0)
        semitone_windows = windows[::_STEPS_PER_SEMITONE][:PITCH_COUNT]
        salience = np.ascontiguousarray(semitone_windows.transpose(2, 1, 0)).max(axis=0) / 40
        planes = [
            values[:, offset : offset + PITCH_COUNT]
            for values in (level * 4 - 2, prominence / 12 - 1)
            for offset in intervals - intervals.min()
        ]
        planes += [np.roll(salience, interval, axis=1) for interval in (0, 1, -1, 12, -12, 19, -19)]
        planes += [salience.max(axis=1, keepdims=True), np.linspace(-2, 2, PITCH_COUNT, dtype=np.float32)]
        widths = {"level": len(intervals), "prominence": len(intervals), "salience": 7, "frame_salience": 1, "pitch": 1}
        return Features(np.stack(np.broadcast_arrays(*planes)).reshape(len(planes), -1).T, tuple(widths.items()))

    def screen_cells(self) -> np.ndarray:
        """Return the screening network's probability of a note in every cell, shape (frames, pitches)."""
        logits = load_network("screen").compute_logits(self.compute_screen_features())
        return sigmoid(logits).reshape(-1, PITCH_COUNT).repeat(SCREEN_STRIDE, axis=0)[: self.spectrum.frame_count]

    def estimate_f0_hz(self, pitch: np.ndarray, frame: np.ndarray) -> np.ndarray:
        """Return the f0 of cells, shape (cells,), from their `pitch` index and their `frame` within the spectrum.

        The most salient f0 of the grid is refined by a weighted least-squares fit to the peaks near 8 harmonics.
        """
        first_step = (pitch - self._min_pitch) * _STEPS_PER_SEMITONE
        candidate_sums = sliding_window_view(self._harmonic_sums, _STEPS_PER_SEMITONE + 1, axis=1)[frame, first_step]
        f0_hz = self._grid_hz[first_step + candidate_sums.argmax(axis=1)]
        harmonics = _RATIOS[:8]
        hz = f0_hz[:, None] * harmonics
        index, _, offset_bins = self.spectrum.find_peaks(frame, hz)
        weight = np.maximum(self.spectrum.prominence_db.ravel().take(index), 0) * (hz < MAX_PARTIAL_HZ)
        weight /= 1 + np.square(np.square(offset_bins / (0.5 + hz / 2000)))
        correction_hz = np.float32(BIN_HZ) * ((weight * offset_bins) @ harmonics) / (weight @ harmonics**2 + 20)
        return f0_hz + correction_hz

    def compute_cell_features(self, screened: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, Features]:
        """Select the cells that pass screening, and compute the input of the multi-pitch network for them.

        The cells are in frame-major order, so that each frame's spectrum is read while it is in the CPU cache.

        Parameters
        ----------
        screened
            Shape (frames, pitches): the probability of a note in each cell, as from `screen_cells`.

        Returns
        -------
        pitch, frame, f0_hz
            Shape (cells,): the pitch index, the frame within the spectrum, and the fundamental frequency.
        features
            One row per cell.
        """
        spectrum = self.spectrum
        is_selected = compute_running_max(screened > _SCREEN_THRESHOLD, _SCREEN_MARGIN_FRAMES)
        frame, pitch = np.divmod(np.flatnonzero(is_selected), PITCH_COUNT)
        f0_hz = self.estimate_f0_hz(pitch, frame)
        hz = f0_hz[:, None] * _RATIOS
        index, _, offset_bins = spectrum.find_peaks(frame, hz)
        audible = (hz < MAX_PARTIAL_HZ).astype(np.float32)

        short_level = (spectrum.short_db - spectrum.reference_db[:, None]) * np.float32(4 / RANGE_DB) + 2
        short_bin = np.minimum(f0_hz[:, None] * (_SHORT_RATIOS * (SHORT_WINDOW / RATE)) + 0.5, SHORT_WINDOW // 2)
        short_index = short_bin.astype(np.intp) + (frame * short_level.shape[1])[:, None]
        band_sums = np.add.reduceat(short_level, _SHORT_BAND_EDGES, axis=1)[:, :-1]
        band_means = band_sums / np.diff(_SHORT_BAND_EDGES).astype(np.float32)
        flux = np.maximum(np.diff(short_level, axis=0, prepend=short_level[:1]), 0).mean(axis=1)

        def compute_rise(levels: np.ndarray, flat_index: np.ndarray, lag_frames: int) -> np.ndarray:
            """Return the change of `levels` at `flat_index`, from `lag_frames` earlier to the next frame."""
            steps = np.minimum(spectrum.frame_count - 1 - frame, 1), -np.minimum(frame, lag_frames)
            after, before = (levels.take(flat_index + (step * levels.shape[1])[:, None]) for step in steps)
            return after - before

        padded_screened = np.pad(screened, ((0, 0), (_PITCH_PADDING, _PITCH_PADDING)))
        padded_index = frame * padded_screened.shape[1] + pitch + _PITCH_PADDING
        notes_below = screened.cumsum(axis=1)
        blocks = {
            "level": self._level.ravel().take(index) * audible * 4 - 2,
            "prominence": spectrum.prominence_db.ravel().take(index) * audible / 12,
            "peak_distance": np.minimum(np.abs(offset_bins), 1.5) * audible * 2 - 1,
            "peak_offset": offset_bins[:, :6] * audible[:, :6],
            "short_level": short_level.take(short_index),
            "short_bands": band_means[frame],
            "screened": padded_screened.ravel().take(padded_index[:, None] + _INTERVALS) * 3,
            "pitch": (pitch - 44) / 22,
            "detuning": (hz_to_midi(f0_hz) - self.tuning - LOWEST_MIDI - pitch) * 4,
            "notes_below": notes_below[frame, pitch] / 2,
            "notes_above": (notes_below[frame, -1] - notes_below[frame, pitch]) / 2,
            "spectral_flux": flux[frame] * 5,
            "rise": np.tanh(compute_rise(self._level, index[:, :12], 2) * 6) * 2 * audible[:, :12],
            "short_rise": np.tanh(compute_rise(short_level, short_index[:, :8], 1) * 2) * 2,
            "softness": (spectrum.reference_db[frame] - spectrum.reference_db.max()) / 20,
            "dryness": spectrum.dryness_db[frame] / 10 - 2,
        }
        return pitch, frame, f0_hz, Features.from_blocks(blocks)


def find_cells(spectrum: Spectrum, tuning: float, network: str = "notes", first_pass: Cells | None = None) -> Cells:
    """Return the cells of `spectrum` that may contain a note, with frames counted from the start of the recording.

    Parameters
    ----------
    tuning
        In semitones above A = 440 Hz, within ±0.5.
    network
        The name of the multi-pitch network: ``"notes"`` or ``"piano"``.
    first_pass
        The cells of an earlier pass, whose activations replace the output of the screening network.
    """
    salience = Salience(spectrum, tuning)
    screened = (
        salience.screen_cells() if first_pass is None else first_pass.to_activation_grid(spectrum.start, spectrum.stop)
    )
    pitch, frame, f0_hz, features = salience.compute_cell_features(screened)
    outputs = sigmoid(load_network(network).compute_logits(features, frame * FRAME_STEP + pitch))
    return Cells.concatenate([Cells(pitch + LOWEST_MIDI, frame + spectrum.start, f0_hz, outputs[:, 0], outputs[:, 1])])
