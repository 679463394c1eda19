"""The result of the first pass over a recording, and the statistics of each player that retracking uses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mirkdd.engine.assignment.players import Assignment
from mirkdd.engine.multipitch.salience import Cells
from mirkdd.engine.multipitch.tracks import Tracks
from mirkdd.engine.subtraction.loop import Extraction
from mirkdd.engine.timbre.partials import HARMONIC_COUNT
from mirkdd.instruments import UNKNOWN, Instrument, get_instrument

EXPECTED_PARTIAL_COUNT = 10
"""The number of partials in `FirstPassResult.expected_levels_db`."""
_RANGE_MARGIN_SEMITONES = 5  # by which a retracked line may exceed its pitch range in the first pass


def is_line_instrument(instrument: Instrument) -> bool:
    """Return whether `instrument` is a known wind or string instrument, whose line can be retracked."""
    return not instrument.plays_chords and instrument.family != "voice" and instrument.name != UNKNOWN


@dataclass(frozen=True)
class FirstPassResult:
    """The proposed notes after the subtraction loop and the assignment. The arrays have a row for each proposal."""

    cells: Cells
    proposals: Tracks
    extraction: Extraction
    assignment: Assignment
    belief: np.ndarray
    """The probability of each player, and in the last column that of no player; shape (proposals, players + 1)."""
    onset_probability: np.ndarray
    """The probability that a proposal has an onset, and so does not continue an earlier one."""

    @property
    def player(self) -> np.ndarray:
        """Each proposal's index into the line-up, or UNASSIGNED."""
        return self.assignment.player

    @cached_property
    def player_instruments(self) -> list[Instrument]:
        """The instrument of each player."""
        return [get_instrument(member.instrument) for member in self.assignment.lineup]

    @cached_property
    def _frame_counts(self) -> np.ndarray:
        """Each proposal's length in its player's row, and 0 in the others; shape (players, proposals)."""
        is_assigned = self.player == np.arange(len(self.player_instruments))[:, None]
        return is_assigned * self.proposals.length.astype(np.float32)

    @cached_property
    def lines(self) -> list[int]:
        """The indices of the players whose lines are retracked. A soloist's line is not."""
        active = np.flatnonzero(self._frame_counts.any(axis=1)).tolist()
        return [index for index in active if is_line_instrument(self.player_instruments[index]) and len(active) > 1]

    def average_by_player(self, values: np.ndarray) -> np.ndarray:
        """Average `values`, shape (proposals,), over each player's proposals, weighted by their lengths."""
        return self._frame_counts @ values / (self._frame_counts.sum(axis=1) + 1e-3)

    @cached_property
    def expected_levels_db(self) -> np.ndarray:
        """Each player's expected partial levels at each pitch, shape (players, 128, EXPECTED_PARTIAL_COUNT)."""
        sustain_db = self.extraction.template[:, HARMONIC_COUNT:][:, :EXPECTED_PARTIAL_COUNT]
        level_db = sustain_db + self.extraction.level_db[:, None]
        frames_by_pitch = self._frame_counts[:, None] * (self.proposals.midi == np.arange(128)[:, None])
        pitches = np.arange(128, dtype=np.float32)
        kernel = 1 / (1 + np.subtract.outer(pitches, pitches) ** 2) ** 2
        return kernel @ (frames_by_pitch @ level_db) / (kernel @ frames_by_pitch.sum(axis=2, keepdims=True) + 1e-12)

    @cached_property
    def pitch_ranges(self) -> np.ndarray:
        """The lowest and the highest MIDI pitch at which each player is retracked, shape (2, players)."""
        midi = np.ma.array(np.broadcast_to(self.proposals.midi, self._frame_counts.shape), mask=self._frame_counts == 0)
        lowest_midi, highest_midi = midi.min(axis=1).filled(128), midi.max(axis=1).filled(0)
        return np.stack([lowest_midi - _RANGE_MARGIN_SEMITONES, highest_midi + _RANGE_MARGIN_SEMITONES])
