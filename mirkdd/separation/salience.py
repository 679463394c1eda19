"""Frame-level pitch salience: the multipitch network's output before it is segmented into notes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mirkdd.engine import FRAME_RATE, LOWEST_MIDI, PITCH_COUNT, Cells, Passages


@dataclass(frozen=True, eq=False)
class Salience:
    """The probability that a note sounds, for each frame and each semitone."""

    activation: np.ndarray
    """Float32, of shape (frames, pitches). It is 0 where the engine's screening step rejected the cell."""
    times_s: np.ndarray
    """The centre of each frame, in seconds from the start of the file."""
    midi: np.ndarray
    """The MIDI pitch of each column, in the same tuning as the notes."""
    frequencies_hz: np.ndarray
    """The frequency of each column, in the recording's tuning."""

    def save(self, path: str | Path) -> None:
        """Write the four arrays as a compressed ``.npz`` file."""
        np.savez_compressed(path, **vars(self))


def build_salience(passages: Passages, cells: Cells, tuning_hz: float, start_s: float) -> Salience:
    """Convert the sparse `cells` of a recording to a dense `Salience`.

    Parameters
    ----------
    tuning_hz
        The transcription's frequency of A4.
    start_s
        The offset of the recording in its file.
    """
    shift = round(12 * np.log2(tuning_hz / 440) - passages.tuning)  # at 415 Hz, an A sounds in the cell of G sharp
    midi = LOWEST_MIDI + np.arange(PITCH_COUNT) - shift
    times_s = start_s + np.arange(passages.frame_count) / FRAME_RATE
    return Salience(
        cells.to_activation_grid(0, passages.frame_count), times_s, midi, tuning_hz * 2 ** ((midi - 69) / 12)
    )
