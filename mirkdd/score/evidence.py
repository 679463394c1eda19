"""The engine's activations as two piano rolls: the probability that each pitch sounds, and starts, in each frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mirkdd.engine import LOWEST_MIDI, PITCH_COUNT, Cells, Passages, Tracks, estimate_cells, link_cells
from mirkdd.progress import Progress

MARGIN_FRAMES = 200
"""Silent padding before and after the recording, to which the alignment may assign notes that were not recorded."""

_RISE_RADIUS_FRAMES = 3  # a rise in activation is measured between this many frames on each side
_RISE_WEIGHT = 0.25


def midi_to_row(midi: np.ndarray) -> np.ndarray:
    """Return the piano-roll row of each pitch. Pitches outside the engine's range map to a last, silent row."""
    return np.where((midi >= LOWEST_MIDI) & (midi < LOWEST_MIDI + PITCH_COUNT), midi - LOWEST_MIDI, PITCH_COUNT)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The activations of a recording, against which a score is aligned.

    The piano rolls have shape (pitches + 1, frame_count + 2 * `MARGIN_FRAMES`). Pitch is the first axis, so that the
    frames of a note are contiguous in memory.
    """

    cells: Cells
    frame_count: int
    tuning: float = 0.0
    """In semitones above A = 440 Hz, within ±0.5."""

    @classmethod
    def from_passages(
        cls, passages: Passages, progress: Progress | None = None, cells: Cells | None = None
    ) -> Evidence:
        """Estimate the evidence for the `passages` of a recording, or reuse the `cells` of an earlier step."""
        return cls(cells or estimate_cells(passages, progress), passages.frame_count, passages.tuning)

    @cached_property
    def activation(self) -> np.ndarray:
        """The piano roll of frame activations, from 0 to 1."""
        return self._build_roll(self.cells.activation)

    @cached_property
    def attack(self) -> np.ndarray:
        """The piano roll of onset activations, plus the rise in frame activation, which also marks a slurred onset."""
        roll, radius = np.zeros_like(self.activation), _RISE_RADIUS_FRAMES
        for lag in range(1, radius + 1):
            roll[:, radius:-radius] += self.activation[:, radius + lag : roll.shape[1] - radius + lag]
            roll[:, radius:-radius] -= self.activation[:, radius - lag : -radius - lag]
        np.maximum(roll, 0, out=roll)
        roll *= roll * (_RISE_WEIGHT / radius**2)
        roll += self._build_roll(self.cells.onset_activation)
        return roll

    @cached_property
    def max_activation(self) -> np.ndarray:
        """The maximum activation over all pitches in each frame, which estimates whether any note sounds."""
        return self.activation.max(axis=0)

    @cached_property
    def detected_notes(self) -> Tracks:
        """The notes that are confidently detected without a score. Their frame indices exclude the margin."""
        tracks = link_cells(self.cells)
        return tracks.take(np.flatnonzero(tracks.average_by_note(tracks.activation) > 0.5)) if len(tracks) else tracks

    def find_max_attack(self, midi: np.ndarray, frame: np.ndarray, radius: int) -> np.ndarray:
        """Return the maximum `attack` of each pitch within `radius` frames of its `frame`. The arrays broadcast."""
        frames = np.rint(frame).astype(int)[..., None] + np.arange(-radius, radius + 1)
        return self.attack[midi_to_row(midi)[..., None], frames.clip(0, self.attack.shape[1] - 1)].max(axis=-1)

    def _build_roll(self, values: np.ndarray) -> np.ndarray:
        """Scatter one value per cell into a piano roll."""
        roll = np.zeros((PITCH_COUNT + 1, self.frame_count + 2 * MARGIN_FRAMES), np.float32)
        roll[self.cells.midi - LOWEST_MIDI, self.cells.frame + MARGIN_FRAMES] = values
        return roll


class SpanAverager:
    """Averages a piano roll over the spans of notes, in constant time per span."""

    def __init__(self, roll: np.ndarray) -> None:
        self._prefix_sums = np.zeros((len(roll), roll.shape[1] + 1), np.float32)
        roll.cumsum(axis=1, out=self._prefix_sums[:, 1:])

    def compute_means(self, midi: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return the mean of each pitch from frame `start` to `stop`, over at least one frame. The arrays broadcast."""
        frame_count, rows = self._prefix_sums.shape[1] - 1, midi_to_row(midi)
        start = np.rint(start).astype(int).clip(0, frame_count - 1)
        stop = np.rint(stop).astype(int).clip(start + 1, frame_count)
        return (self._prefix_sums[rows, stop] - self._prefix_sums[rows, start]) / (stop - start)
