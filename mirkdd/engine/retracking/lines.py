"""The last round: retracks the line of each wind and string player, conditional on the other players' notes.

A convolutional network follows the line through time. It recovers notes that were masked by a unison or by another
note's partials, reassigns notes of the wrong player, and ends each note at the next onset. Its input is the mixture,
since subtracting the other players first does not improve the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mirkdd.engine.dsp.passages import Passage, Passages
from mirkdd.engine.dsp.spectrum import MAX_PARTIAL_HZ, Spectrum, compute_running_max
from mirkdd.engine.multipitch.salience import Cells
from mirkdd.engine.multipitch.tracks import Tracks, merge_fragments, segment_notes
from mirkdd.engine.retracking.first_pass import EXPECTED_PARTIAL_COUNT, FirstPassResult
from mirkdd.engine.timbre.partials import HARMONIC_NUMBERS
from mirkdd.instruments import Instrument
from mirkdd.nn import Features, load_network, sigmoid

FRAME_STRIDE = 160
"""A cell's position for the network is ``frame * FRAME_STEP + midi``. The players' frames are concatenated."""

_MIN_CELL_ACTIVATION = 0.06  # a cell is a candidate if it, or one near it, exceeds this in the first pass
_ONSET_THRESHOLD = 0.35
_MIN_NOTE_ACTIVATION = 0.45  # the mean over a note's cells
_MIN_UNISON_ACTIVATION = 0.75  # the same, for a note that is stronger in another line
_PLAYER_GAP_FRAMES = 64  # between two players' positions; no convolution spans it
_MAX_LOOKBACK_FRAMES = 200  # the distance that stands for "no earlier note"
_CONTEXT_INTERVALS = np.array([0, 1, -1, 12, 19, 24, -12])  # semitones down to the other players' notes in the features


def _scale_probability(probability: np.ndarray) -> np.ndarray:
    """Return half the logit of `probability`, bounded at both ends."""
    return np.log((probability + 0.01) / (1.01 - probability)) / 2


def _find_last_true(flags: np.ndarray) -> np.ndarray:
    """Return for each index along axis 1 the last index up to it whose flag is set, or -_MAX_LOOKBACK_FRAMES."""
    indices = np.arange(flags.shape[1], dtype=np.int16).reshape(-1, *[1] * (flags.ndim - 2))
    return np.maximum.accumulate(np.where(flags, indices, np.int16(-_MAX_LOOKBACK_FRAMES)), axis=1)


@dataclass(frozen=True)
class LineCandidates:
    """The cells of one spectrum that may belong to each line. There is a row for each pair of a player and a cell."""

    first_pass: FirstPassResult
    spectrum: Spectrum

    @cached_property
    def rows(self) -> tuple[np.ndarray, Cells]:
        """The player index and the cell of each row, sorted by player, pitch and frame."""
        cells, line_players = self.first_pass.cells, np.array(self.first_pass.lines, int)
        (indices,) = np.nonzero((cells.frame >= self.spectrum.start) & (cells.frame < self.spectrum.stop))
        indices = indices[compute_running_max(cells.activation[indices] > _MIN_CELL_ACTIVATION, 2)]
        lowest_midi, highest_midi = self.first_pass.pitch_ranges[:, line_players, None]
        line, cell = np.nonzero((cells.midi[indices] >= lowest_midi) & (cells.midi[indices] <= highest_midi))
        return line_players[line], cells.take(indices[cell])

    @cached_property
    def _frame(self) -> np.ndarray:
        """The frame of each row, relative to the start of `spectrum`."""
        return self.rows[1].frame - self.spectrum.start

    @property
    def position(self) -> np.ndarray:
        """The position of each row for the network's convolutions; see `FRAME_STRIDE`."""
        player, cells = self.rows
        return (player * (self.spectrum.frame_count + _PLAYER_GAP_FRAMES) + self._frame) * FRAME_STRIDE + cells.midi

    @cached_property
    def _proposal_cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The proposal index, the relative frame and the pitch of each cell of the proposals in `spectrum`."""
        indices, cropped = self.first_pass.proposals.crop_to_frames(self.spectrum.start, self.spectrum.stop)
        return indices[cropped.note], cropped.frame - self.spectrum.start, cropped.midi[cropped.note]

    @cached_property
    def _piano_roll(self) -> np.ndarray:
        """Whether the first pass assigned each cell to each player, shape (players, frames, pitches)."""
        proposal, frame, midi = self._proposal_cells
        roll = np.zeros((len(self.first_pass.player_instruments) + 1, self.spectrum.frame_count, 128), bool)
        roll[self.first_pass.player[proposal], frame, midi] = True
        return roll[:-1]  # the last plane received the unassigned proposals

    def _compute_proposal_features(self) -> dict[str, np.ndarray]:
        """Describe the first pass's results for the proposal that contains each cell; zeros if none does."""
        first_pass, (player, cells) = self.first_pass, self.rows
        proposal, frame, midi = self._proposal_cells
        proposal_by_cell = np.full((self.spectrum.frame_count, 128), -1, np.int32)
        proposal_by_cell[frame, midi] = proposal
        proposal = proposal_by_cell[self._frame, cells.midi]
        age = cells.frame - first_pass.proposals.start[proposal]
        columns = [
            np.ones(len(proposal)),
            _scale_probability(first_pass.belief[proposal, player]),
            _scale_probability(first_pass.belief[proposal, -1]),
            _scale_probability(first_pass.extraction.presence[proposal]),
            (age == 0) * (1 + 2 * first_pass.onset_probability[proposal]),
            np.log(np.maximum(age, 0) + 1) - 2,
            np.log(first_pass.proposals.length[proposal]) - 3,
        ]
        return {"proposal": np.stack(columns, axis=1) * (proposal >= 0)[:, None]}

    def _compute_line_features(self) -> dict[str, np.ndarray]:
        """Describe how each cell would fit into its player's line."""
        first_pass, (player, cells), frame, roll = self.first_pass, self.rows, self._frame, self._piano_roll
        is_playing, pitch, last_frame = roll.max(axis=2), roll.argmax(axis=2), self.spectrum.frame_count - 1
        # The neighbours are the player's nearest notes in time whose pitch differs from the current one.
        is_note_end = is_playing & (np.diff(pitch, append=0) != 0)
        is_note_start = is_playing & (np.diff(pitch, prepend=0) != 0)
        previous_end = _find_last_true(is_note_end)[player, np.maximum(frame - 1, 0)]
        next_start = last_frame - _find_last_true(is_note_start[:, ::-1])[player, np.maximum(last_frame - frame - 1, 0)]
        leaps = [
            (cells.midi - pitch[player, neighbor.clip(0, last_frame)]) * ((neighbor >= 0) & (neighbor <= last_frame))
            for neighbor in (previous_end, next_start)
        ]
        leap_columns = [column for leap in leaps for column in (leap / 6, np.abs(leap) / 4 - 1, leap == 0)]
        neighbor_distances = np.stack([frame - previous_end, next_start - frame], axis=1)
        is_assigned, is_busy = roll[player, frame, cells.midi], is_playing[player, frame]
        mean_midi = first_pass.average_by_player(first_pass.proposals.midi)
        midi_variance = np.maximum(first_pass.average_by_player(first_pass.proposals.midi**2) - mean_midi**2, 0)
        return {
            "own": 2.0 * is_assigned,
            "busy": 2.0 * (is_busy & ~is_assigned),
            "from_sounding": np.arcsinh((cells.midi - pitch[player, frame]) / 3) * is_busy,
            "leaps": np.stack(leap_columns, 1),
            "waits": np.log(neighbor_distances.clip(0, _MAX_LOOKBACK_FRAMES) + 1) - 2.5,
            "since_own": np.log(frame - _find_last_true(roll)[player, frame, cells.midi] + 1) / 2 - 1,
            "from_middle": (cells.midi - mean_midi[player]) / np.sqrt(midi_variance + 4)[player],
            "usual_length": np.log(first_pass.average_by_player(first_pass.proposals.length) + 1)[player] - 3,
            "share_played": is_playing.mean(axis=1)[player] * 4 - 3,
            "bowed": 2.0 * np.array([row.max_notes == 2 for row in first_pass.player_instruments])[player],
        }

    def _compute_chord_features(self) -> dict[str, np.ndarray]:
        """Describe the other players' notes around each cell, and the cell's position in the chord."""
        (player, cells), frame, roll = self.rows, self._frame, self._piano_roll
        others_roll = roll.sum(axis=0, dtype=np.int8) > roll
        cumulative = others_roll.cumsum(axis=2, dtype=np.int8)
        counts = np.stack([cumulative - others_roll, cumulative[..., -1:] - cumulative])  # notes below, and above
        mean_counts = (counts * roll).sum(axis=(2, 3)) / (roll.sum(axis=(1, 2)) + 1)
        cell_counts = counts[:, player, frame, cells.midi]
        changes = np.diff(others_roll.view(np.int8), axis=1, prepend=0)
        context_midi = (cells.midi[:, None] - _CONTEXT_INTERVALS).clip(0, 127)
        return {
            "others": 2.0 * others_roll[player[:, None], frame[:, None], context_midi],
            "since_others": np.log(frame - _find_last_true(others_roll)[player, frame, cells.midi] + 1) / 2 - 1,
            "place": np.minimum(cell_counts, 4).T - 1,
            "out_of_place": (cell_counts - mean_counts[:, player]).T * 1.5,
            "others_change": np.stack([np.sqrt((changes == sign).sum(axis=2))[player, frame] for sign in (1, -1)], 1),
        }

    def _compute_spectral_features(self) -> dict[str, np.ndarray]:
        """Describe each cell's partials, and compare their levels with those expected of its player."""
        (player, cells), spectrum = self.rows, self.spectrum
        partial_hz = cells.f0_hz[:, None] * HARMONIC_NUMBERS[:EXPECTED_PARTIAL_COUNT]
        index, level_db, offset_bins = spectrum.find_peaks(self._frame, partial_hz)
        is_in_band = partial_hz < MAX_PARTIAL_HZ
        return {
            "level": (level_db - self.first_pass.expected_levels_db[player, cells.midi]) * is_in_band / 8,
            "prominence": spectrum.prominence_db.take(index[:, :8]) * is_in_band[:, :8] / 10 - 1,
            "peak_distance": np.minimum(np.abs(offset_bins[:, :4]), 1.5) * 2 - 1,
            "dryness": spectrum.dryness_db[self._frame] / 10 - 2,
        }

    def compute_features(self) -> Features:
        """Compute the input of the network ``lines``, with a row for each of `rows`."""
        cells = self.rows[1]
        blocks = {
            "activation": _scale_probability(cells.activation),
            "onset": _scale_probability(cells.onset_activation) + 1,
            "pitch": (cells.midi - 60) / 12,
            **self._compute_proposal_features(),
            **self._compute_line_features(),
            **self._compute_chord_features(),
            **self._compute_spectral_features(),
        }
        return Features.from_blocks(blocks, limit=5)


def _decode_line(cells: Cells, instrument: Instrument) -> Tracks:
    """Segment one player's cells into notes. A monophonic `instrument` keeps only one at a time."""
    notes = segment_notes(cells, _ONSET_THRESHOLD, is_struck=False)
    if len(notes):
        notes, _ = merge_fragments(notes, np.zeros(len(notes)), notes.onset_strength > _ONSET_THRESHOLD)
        notes = notes.take(np.flatnonzero(notes.average_by_note(notes.activation) > _MIN_NOTE_ACTIVATION))
    if len(notes) and instrument.max_notes == 1:
        notes = notes.take(np.flatnonzero(notes.mark_dominant_notes(notes.average_by_note(notes.activation))))
    return notes


def _remove_false_unisons(lines: Sequence[Tracks]) -> list[Tracks]:
    """Remove the weak notes that are stronger in another line. One note of uncertain player is not a unison."""
    notes = Tracks.concatenate(lines)
    strength = notes.average_by_note(notes.activation)
    keys, key_index = np.unique(notes.compute_keys(), return_inverse=True)
    max_strength = np.zeros(len(keys), strength.dtype)
    np.maximum.at(max_strength, key_index, strength[notes.note])
    dominated_fraction = notes.average_by_note(1.0 * (max_strength[key_index] > strength[notes.note]))
    is_valid = (strength > _MIN_UNISON_ACTIVATION) | (dominated_fraction < 0.5)
    masks = np.split(is_valid, np.cumsum([len(line) for line in lines])[:-1])
    return [line.take(np.flatnonzero(mask)) for line, mask in zip(lines, masks, strict=True)]


def retrack_lines(passages: Passages, first_pass: FirstPassResult) -> dict[int, Tracks]:
    """Return the new notes of each player in ``first_pass.lines``, by player index."""
    if not first_pass.lines:
        return {}

    def estimate_line_cells(passage: Passage) -> list[Cells]:
        candidates = LineCandidates(first_pass, passage.spectrum)
        player, cells = candidates.rows
        if len(player):
            activations = sigmoid(
                load_network("lines").compute_logits(candidates.compute_features(), candidates.position)
            )
            cells = Cells(cells.midi, cells.frame, cells.f0_hz, *activations.T)
        is_in_passage = (cells.frame >= passage.start) & (cells.frame < passage.stop)
        return [cells.take(np.flatnonzero(is_in_passage & (player == line))) for line in first_pass.lines]

    cells_by_line = map(Cells.concatenate, zip(*passages.map(estimate_line_cells), strict=True))
    lines = [
        _decode_line(cells, first_pass.player_instruments[player])
        for player, cells in zip(first_pass.lines, cells_by_line, strict=True)
    ]
    return dict(zip(first_pass.lines, _remove_false_unisons(lines), strict=True))
