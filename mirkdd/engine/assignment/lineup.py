"""Line-up estimation: a score for each line-up, from how the instrument probabilities divide the chords.

A network scores every subset of the most probable instruments, and every player count of each. Its features are
fractions and means only, so that the result does not depend on the recording's duration. It sees no instrument name.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from mirkdd.engine.assignment.observations import Observations
from mirkdd.engine.assignment.streaming import get_kind_flags
from mirkdd.instruments import Instrument
from mirkdd.nn import Features, SparseConvNet, Tensor

SHORTLIST_SIZE = 7
"""The number of instruments from which line-ups are composed."""
MAX_PLAYERS = 8
MAX_PER_INSTRUMENT = 4
OUTPUTS = (
    *(f"{count} of it" for count in range(1, MAX_PER_INSTRUMENT + 1)),
    *(f"{count} lines" for count in range(MAX_PLAYERS + 1)),
)
"""The network's logits: one for each player count of the instrument, then for each count of non-chordal players."""

_MAX_SMALL_LINEUP = 5  # players; larger line-ups have at most two players of each instrument
_SAMPLED_FRAME_COUNT = 200  # for up to 30 s of notes; it grows slowly beyond that


@cache
def enumerate_lineups(instrument_count: int) -> np.ndarray:
    """Return every allowed line-up as the player count of each instrument, shape (line-ups, instrument_count)."""
    small = np.zeros((1, 0), int)
    for _ in range(instrument_count):
        extensions = product(small.tolist(), range(MAX_PER_INSTRUMENT + 1))
        small = np.array([(*row, count) for row, count in extensions if sum(row) + count <= _MAX_SMALL_LINEUP])
    large = np.indices((3,) * instrument_count).reshape(instrument_count, -1).T
    player_counts = large.sum(axis=1)
    return np.vstack([small[1:], large[(player_counts > _MAX_SMALL_LINEUP) & (player_counts <= MAX_PLAYERS)]])


def select_shortlist(observations: Observations) -> np.ndarray:
    """Return the probability columns of the `SHORTLIST_SIZE` instruments that explain the most notes, best first."""
    return np.argsort(-(observations.weight @ observations.probabilities**2), kind="stable")[:SHORTLIST_SIZE]


def _enumerate_subsets(size: int) -> np.ndarray:
    """Return the non-empty subsets of `size` items as flags, shape (subsets, size). Row n holds the bits of n + 1."""
    return (np.arange(1, 2**size)[:, None] >> np.arange(size) & 1).astype(bool)


def _sample_presence(observations: Observations) -> tuple[np.ndarray, np.ndarray]:
    """Sample active frames evenly. Return the notes that sound in them, and their presence, shape (notes, frames)."""
    tracks = observations.tracks
    active_frames = np.flatnonzero(np.bincount(tracks.frame, observations.presence[tracks.note]) > 0.45)
    sample_count = min(len(active_frames), round(_SAMPLED_FRAME_COUNT * max(len(active_frames) / 1500, 1) ** 0.3))
    # Steps of the golden ratio do not alias with a rhythm, or with a section that repeats.
    frames = active_frames[(np.arange(sample_count) * 0.6180339887 % 1 * len(active_frames)).astype(int)]
    is_sounding = (tracks.start[:, None] <= frames) & (tracks.stop[:, None] > frames)
    (notes,) = np.nonzero(is_sounding.any(axis=1))
    return notes, (is_sounding[notes] * observations.presence[notes, None]).astype(np.float32)


def compute_lineup_features(
    observations: Observations, instruments: Sequence[Instrument], columns: np.ndarray
) -> Features:
    """Compute the input of the network ``lineup``.

    Parameters
    ----------
    instruments, columns
        The shortlisted instruments, and their columns in ``observations.probabilities``.

    Returns
    -------
    Features
        A row for each member of each non-empty subset of `instruments`, ordered by subset.
    """
    notes, sampled_presence = _sample_presence(observations)
    subsets, kind = _enumerate_subsets(len(columns)), get_kind_flags(instruments)
    subset, member = np.nonzero(subsets)
    weight = np.sqrt(sampled_presence.sum(axis=1) * observations.presence[notes], dtype=np.float32)
    weight /= weight.sum()
    probabilities = observations.probabilities[notes][:, columns].T.astype(np.float32) + np.float32(0.004)
    subset_probability = subsets.astype(np.float32) @ probabilities
    responsibility = probabilities[member] / subset_probability[subset]  # of the member for each note, in its subset
    fraction = responsibility @ weight
    line_responsibility = (subsets & ~kind[:, 2]).astype(np.float32) @ probabilities / subset_probability
    pitch = observations.tracks.midi[notes].astype(np.float32) / 6 - 10
    families = np.array([instrument.family for instrument in instruments])

    def compute_polyphony(note_weights: np.ndarray, max_count: int) -> np.ndarray:
        """Return the scaled fraction of frames in which at least 1, 2, ... `max_count` weighted notes sound."""
        counts = note_weights @ sampled_presence
        fractions = (np.clip(1.7 * (counts - count) - 0.5, 0, 1).mean(axis=-1) for count in range(max_count))
        return np.stack([3 * np.sqrt(frame_fraction) - 1 for frame_fraction in fractions], -1)

    def average_by_member(values: np.ndarray) -> np.ndarray:
        return (responsibility * values) @ weight / fraction

    max_log_probability = np.log(observations.probabilities[notes].max(axis=1), dtype=np.float32)
    confident = [4 * np.sqrt((probabilities > threshold) @ weight) - 1 for threshold in (0.4, 0.75)]
    unexplained = [4 * np.sqrt((subset_probability < threshold) @ weight) - 1 for threshold in (0.06, 0.25)]
    blocks = {
        "share": 4 * np.sqrt(fraction) - 2,
        "mass": np.log(probabilities @ weight)[member] + 2,
        "own_probability": 5 * average_by_member(probabilities[member]) - 2,
        "own_margin": 2 * average_by_member((np.log(probabilities) - max_log_probability)[member]) + 1,
        "gain": np.log(-np.log(1.01 - responsibility) @ weight + 0.02) + 1,
        "clear": np.stack(confident, 1)[member],
        "clear_share": 4 * np.sqrt((responsibility > 0.7) @ weight) - 2,
        "own_polyphony": compute_polyphony(responsibility, 4),
        "spread": np.sqrt(np.abs(average_by_member(pitch**2) - average_by_member(pitch) ** 2)) * 2 - 2,
        "kind": 2.0 * kind[member],
        "kin": (subsets @ (families[:, None] == families).astype(int))[subset, member] - 1,
        "explained": 2 * (np.log(subset_probability) @ weight)[subset] + 1,
        "unexplained": np.stack(unexplained, 1)[subset],
        "kinds": (subsets @ kind.astype(int))[subset] - 1,
        "line_polyphony": compute_polyphony(line_responsibility, 6)[subset],
        "polyphony": np.tile(compute_polyphony(np.ones(len(notes), np.float32), 6), (len(member), 1)),
        "certainty": np.full(len(member), 3 * max_log_probability @ weight + 2),
        "notes": np.full(len(member), np.log(min(observations.presence.sum(), 60) + 1) - 3),
    }
    return Features.from_blocks(blocks, limit=5)


def score_lineups(network: SparseConvNet, inputs: Features, instruments: Sequence[Instrument]) -> Tensor:
    """Return the logit of each line-up of `enumerate_lineups`, shape (line-ups,), on the network's backend.

    `inputs` is the result of `compute_lineup_features`. A line-up's logit is the sum, over its instruments, of the
    outputs for their player counts and for the number of non-chordal players.
    """
    counts, subsets = enumerate_lineups(len(instruments)), _enumerate_subsets(len(instruments))
    feature_row = np.cumsum(subsets).reshape(subsets.shape) - 1
    subset = (counts > 0) @ (1 << np.arange(len(instruments))) - 1
    row_offset = feature_row[subset] * len(OUTPUTS)
    line_output = MAX_PER_INSTRUMENT + counts @ ~get_kind_flags(instruments)[:, 2]
    logits = network.compute_logits(inputs).reshape(-1, 1)
    indices = np.hstack([row_offset + counts - 1, row_offset + line_output[:, None]])
    indices = np.where(np.tile(counts > 0, 2), indices, len(logits))  # an absent instrument gathers a zero
    return network.backend.gather_rows(logits, indices).sum(1)[:, 0]
