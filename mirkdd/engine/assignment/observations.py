"""The measurements of the proposed notes before they are assigned to players, and the relations between notes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mirkdd.engine.multipitch.tracks import Tracks
from mirkdd.engine.timbre.measurements import PARTIAL_MEASUREMENT_COUNT
from mirkdd.engine.timbre.vector import LEARNED_COLUMNS
from mirkdd.nn import Features

_LINKS_PER_NOTE = 20
_MAX_GAP_FRAMES = 150  # between two linked notes
_BLOCK_SIZE = 256  # notes whose links are searched at once
_MAX_LANDMARKS = 300  # notes that serve as kernel centres in the regression


def count_voices_around(tracks: Tracks, presence: np.ndarray, frame: np.ndarray, midi: np.ndarray) -> np.ndarray:
    """Count the notes of `tracks` that sound above and below some cells, each note weighted by its `presence`.

    `frame` and `midi` have shape (cells,). The result has shape (2, cells): the counts above, then those below.
    """
    keys = tracks.frame * 256 + tracks.midi[tracks.note]
    order = keys.argsort()
    edges = keys[order].searchsorted(frame * 256 + np.stack(np.broadcast_arrays(0, midi, midi + 1, 256)))
    cumulative_presence = np.append(0, np.cumsum(presence[tracks.note][order]))
    at_frame_start, below_pitch, through_pitch, at_frame_end = cumulative_presence[edges]
    return np.stack([at_frame_end - through_pitch, below_pitch - at_frame_start])


def average_voice_counts(tracks: Tracks, presence: np.ndarray) -> np.ndarray:
    """Return the mean number of notes that sound above and below each note, shape (notes, 2)."""
    counts = count_voices_around(tracks, presence, tracks.frame, tracks.midi[tracks.note])
    return tracks.sum_by_note(counts.T) / tracks.length[:, None]


@dataclass(frozen=True)
class Observations:
    """The proposed notes, sorted by onset. Every field has a row for each note."""

    tracks: Tracks
    presence: np.ndarray
    level_db: np.ndarray
    timbre: np.ndarray
    panning: np.ndarray
    probabilities: np.ndarray
    """The classifier's probability of each instrument, shape (notes, classes)."""

    @cached_property
    def weight(self) -> np.ndarray:
        """The weight of each note's timbre as evidence. It grows with the square root of the duration, up to a cap."""
        return np.minimum(np.sqrt(self.tracks.length / 20), 1.6) * self.presence

    @cached_property
    def log_likelihood(self) -> np.ndarray:
        """The logarithm of `probabilities`, with a floor, so that one note never excludes an instrument."""
        return np.log(self.probabilities + 0.004)

    @cached_property
    def voice_counts(self) -> np.ndarray:
        """The mean number of notes above and below each note, shape (notes, 2)."""
        return average_voice_counts(self.tracks, self.presence)

    @cached_property
    def link_indices(self) -> np.ndarray:
        """The indices of each note's nearest notes in time and pitch, shape (notes, links), padded with len(tracks)."""
        start, stop, midi = self.tracks.start, self.tracks.stop, self.tracks.midi
        note_count = len(start)
        links = np.full((note_count, _LINKS_PER_NOTE), note_count)
        for first in range(0, note_count, _BLOCK_SIZE):
            block = np.arange(first, min(first + _BLOCK_SIZE, note_count))[:, None]
            min_stop, max_start = start[first] - _MAX_GAP_FRAMES, stop[block].max() + _MAX_GAP_FRAMES
            (nearby,) = np.nonzero((stop > min_stop) & (start < max_start))
            gap = np.maximum(np.maximum(start[nearby] - stop[block], start[block] - stop[nearby]), 0)
            cost = np.sqrt(gap) + 0.15 * np.abs(midi[nearby] - midi[block]) - 2 * self.presence[nearby]
            cost[(gap > _MAX_GAP_FRAMES) | (nearby == block)] = np.inf
            nearest = cost.argsort(axis=1, kind="stable")[:, :_LINKS_PER_NOTE]
            is_valid = np.isfinite(np.take_along_axis(cost, nearest, axis=1))
            links[block[:, 0], : nearest.shape[1]] = np.where(is_valid, nearby[nearest], note_count)
        return links

    def compute_link_features(self, notes: slice) -> Features:
        """Compute the input of the network ``links``: a row for each link of the selected `notes`, ordered by note."""
        tracks, other = self.tracks, np.minimum(self.link_indices[notes], len(self.tracks) - 1)
        note = np.broadcast_to(np.arange(len(tracks))[notes, None], other.shape)

        def get_difference(values: np.ndarray) -> np.ndarray:
            return values[other] - values[note]

        overlap_start = np.maximum(tracks.start[note], tracks.start[other])
        overlap_frames = np.minimum(tracks.stop[note], tracks.stop[other]) - overlap_start
        interval, sqrt_probabilities = get_difference(tracks.midi), np.sqrt(self.probabilities, dtype=np.float32)
        blocks = {
            "shared_frames": np.arcsinh(overlap_frames / 2),
            "share_of_own": np.maximum(overlap_frames, 0) / tracks.length[note] * 2,
            "share_of_other": np.maximum(overlap_frames, 0) / tracks.length[other] * 2,
            "onset_step": np.arcsinh(get_difference(tracks.start) / 3) / 1.5,
            "offset_step": np.arcsinh(get_difference(tracks.stop) / 3) / 1.5,
            "interval": np.arcsinh(interval / 2),
            "distance": np.abs(interval) / 6 - 1,
            "unison": 2.0 * (interval == 0),
            "semitone": 2.0 * (np.abs(interval) == 1),
            "partial": 2.0 * np.isin(np.abs(interval), (12, 19, 24, 28)) * np.sign(interval),
            "own_length": np.log(tracks.length[note]) - 2.5,
            "other_length": np.log(tracks.length[other]) - 2.5,
            "own_presence": self.presence[note] * 4 - 3,
            "other_presence": self.presence[other] * 4 - 3,
            "own_attack": tracks.onset_strength[note] * 3 - 1.5,
            "other_attack": tracks.onset_strength[other] * 3 - 1.5,
            "level_step": get_difference(self.level_db) / 6,
            "voices_above_step": get_difference(self.voice_counts[:, 0]),
            "voices_below_step": get_difference(self.voice_counts[:, 1]),
            "timbre_distance": np.linalg.norm(get_difference(self.timbre[:, 1:39]), axis=2) / 2 - 2,
            "agreement": np.einsum("nlk,nk->nl", sqrt_probabilities[other], sqrt_probabilities[notes]) * 4 - 2,
        }
        return Features.from_blocks({name: block.ravel() for name, block in blocks.items()}, limit=5)

    @cached_property
    def regression_factors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Leave-one-out kernel ridge regression among the notes, by timbre, position in the chord, level and panning.

        The factors are ``left`` (notes, landmarks), ``right`` (landmarks, notes) and ``diagonal`` (notes, 1). For a
        column ``y`` with a value for each note, ``left @ (right @ y) - diagonal * y`` predicts each value from all the
        others. That shows which notes resemble a player's, whether or not the classifier knows that player's timbre.
        """
        blocks = [
            self.timbre[:, :PARTIAL_MEASUREMENT_COUNT],
            0.4 * self.timbre[:, LEARNED_COLUMNS],
            1.5 * np.minimum(self.voice_counts, 3),
        ]
        embedding = np.column_stack([*blocks, self.level_db / 6, 8 * self.panning]).astype(np.float32)
        embedding -= embedding.mean(axis=0)
        landmarks = embedding[:: -(-len(embedding) // _MAX_LANDMARKS)]
        distance = (embedding**2).sum(axis=1)[:, None] + (landmarks**2).sum(axis=1) - 2 * embedding @ landmarks.T
        basis = np.exp(-distance / (distance.mean() + 1e-6))
        weight = self.weight.astype(np.float32)
        basis -= weight @ basis / weight.sum()
        weighted_basis = basis * weight[:, None]
        influence = basis @ np.linalg.inv(basis.T @ weighted_basis + 0.3 * np.eye(len(landmarks), dtype=np.float32))
        leverage = np.vecdot(influence, weighted_basis)[:, None]
        return influence / (1 - leverage), weighted_basis.T, leverage / (1 - leverage)
