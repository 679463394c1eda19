"""The index for melody queries: a sorted posting list of the four-pitch sequences in a recording's likely lines.

A posting is a 32-bit integer. From the highest bits down, it holds the sequence's three intervals modulo the octave
and its first pitch class (15 bits), the block of `BLOCK_S` in which it starts (13), whether it is in the lead line (1),
and its player modulo 8 (3).
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mirkdd.retrieval.events import select_layer
from mirkdd.retrieval.melody import Melody
from mirkdd.retrieval.melody_matching import compute_repeat_features
from mirkdd.retrieval.voice_leading import EventGraph, LeadLine, Texture, compute_weighted_sum

POSTING = np.dtype("<u4")
BLOCK_S = 4.0

_LENGTH = 4
_PLAYER_BITS = 3
_BLOCK_SHIFT = _PLAYER_BITS + 1
_BLOCK_BITS = 13
_KEY_SHIFT = _BLOCK_SHIFT + _BLOCK_BITS
_POSTINGS_PER_EVENT = 2.0
_BRANCH_COUNT = 2
_CHUNK_EVENTS = 20_000
_SKIP_WEIGHT = 0.5
_SECONDS_PER_NOTE = 0.8


@dataclass(frozen=True)
class Regions:
    """Passages that may hold a melody. Each field has shape (regions,), and times count from the start of the run."""

    run_index: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray
    transposition: np.ndarray
    """Semitones from the melody up to the region, from 0 to 11."""


def compute_postings(events: np.ndarray, start_s: float) -> np.ndarray:
    """Return the sorted postings of a run that begins at `start_s`."""
    postings = [np.zeros(0, POSTING)]
    for graph_type in (Texture, LeadLine):
        layer = select_layer(events, is_lead=graph_type.is_lead)
        for start in range(0, len(layer), _CHUNK_EVENTS):
            chunk = layer[start : start + _CHUNK_EVENTS + 200]  # chunks overlap, so that no sequence is lost
            paths = _find_sequences(graph_type(chunk, chunk["onset_s"].astype(float)))
            midi, first = chunk["midi"][paths].astype(int), chunk[paths[:, 0]]
            block = np.clip((first["onset_s"] - start_s) // BLOCK_S, 0, 2**_BLOCK_BITS - 1).astype(int)
            key = _encode_intervals(midi) * 12 + midi[:, 0] % 12
            source = graph_type.is_lead << _PLAYER_BITS | first["player"] % 2**_PLAYER_BITS
            postings.append((key << _KEY_SHIFT | block << _BLOCK_SHIFT | source).astype(POSTING))
    return np.unique(np.concatenate(postings))


def find_regions(
    melody: Melody,
    postings: Sequence[np.ndarray],
    players: Sequence[Collection[int] | None],
    count: int,
    *,
    is_lead: bool = False,
) -> Regions:
    """Return the passages that share the most, and the rarest, sequences with a melody in one transposition.

    Parameters
    ----------
    postings
        The postings of each run.
    players
        For each run, the players whose sequences count, or None for all.
    count
        Maximum number of regions.
    is_lead
        Whether the sequences of the lead line count, or those of the whole texture.
    """
    notes, is_contiguous = _list_query_sequences(melody)
    first_key = _encode_intervals(melody.midi[notes]) * 12
    bounds = (np.column_stack([first_key, first_key + 12]) << _KEY_SHIFT).astype(POSTING)
    ranges = np.array([run.searchsorted(bounds) for run in postings])
    lengths = ranges[..., 1] - ranges[..., 0]
    first_rows = np.cumsum([0, *map(len, postings)])
    run_index, sequence = np.divmod(np.arange(lengths.size).repeat(lengths.ravel()), len(notes))
    starts = (ranges[..., 0] + first_rows[:-1, None]).ravel() - (lengths.cumsum() - lengths.ravel())
    hits = np.concatenate(postings)[starts.repeat(lengths.ravel()) + np.arange(len(run_index))].astype(np.int64)

    masks = np.array([-1 if ids is None else sum({1 << id_ % 2**_PLAYER_BITS for id_ in ids}) for ids in players])
    is_selected = masks[run_index] >> (hits & 2**_PLAYER_BITS - 1) & 1 == 1
    is_selected &= hits >> _PLAYER_BITS & 1 == is_lead
    hits, run_index, sequence = hits[is_selected], run_index[is_selected], sequence[is_selected]
    transposition = ((hits >> _KEY_SHIFT) - melody.midi[notes[sequence, 0]]) % 12
    block = hits >> _BLOCK_SHIFT & 2**_BLOCK_BITS - 1

    # Windows are two steps long, so that each hit falls in two of them.
    step = max(round(melody.counts.sum() * _SECONDS_PER_NOTE / 2 / BLOCK_S), 1)
    window = ((run_index * 12 + transposition) << _BLOCK_BITS + 1) + block // step
    pairs = np.sort(np.concatenate([window, window + 1]) * len(notes) + np.tile(sequence, 2))
    window, sequence = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(notes))
    rarity = np.log((1 + first_rows[-1]) / (1 + lengths.sum(axis=0))) * np.where(is_contiguous, 1, _SKIP_WEIGHT)
    is_first = np.diff(window, prepend=-1) > 0
    best = np.argsort(-np.bincount(is_first.cumsum() - 1, rarity[sequence]))[:count]
    line, position = np.divmod(window[is_first][best], 2 ** (_BLOCK_BITS + 1))
    step_s = step * BLOCK_S
    return Regions(line // 12, (position - 1.75) * step_s, (position + 2.25) * step_s, line % 12)


def _encode_intervals(midi: np.ndarray) -> np.ndarray:
    return np.diff(midi, axis=1) % 12 @ np.array([144, 12, 1])


def _list_query_sequences(melody: Melody) -> tuple[np.ndarray, np.ndarray]:
    """Return indices into the melody, shape (sequences, 4), and whether each has no gap. One pitch may be skipped."""
    patterns = [(0, *rest) for rest in combinations(range(1, _LENGTH + 1), _LENGTH - 1)]
    notes = (np.array(patterns)[:, None] + np.arange(len(melody))[:, None]).reshape(-1, _LENGTH)
    notes = notes[notes[:, -1] < len(melody)]
    keys = _encode_intervals(melody.midi[notes]) * 12 + melody.midi[notes[:, 0]] % 12
    notes = notes[np.unique(keys, return_index=True)[1]]
    return notes, notes[:, -1] - notes[:, 0] == _LENGTH - 1


def _find_sequences(graph: EventGraph) -> np.ndarray:
    """Return the event indices of the most likely sequences of four pitches, shape (sequences, 4)."""
    size = len(graph)
    event_score = compute_weighted_sum(graph.compute_event_features(), graph.weights["event"])
    earlier, later = graph.find_links()
    score = (
        compute_weighted_sum(graph.compute_link_features(earlier, later), graph.weights["link"]) + event_score[later]
    )
    successors, gains = np.zeros((size, 2 * _BRANCH_COUNT), int), np.full((size, 2 * _BRANCH_COUNT), -np.inf)
    for rank in range(_BRANCH_COUNT):
        np.maximum.at(gains[:, rank], earlier, score)
        is_best = score == gains[earlier, rank]
        successors[earlier[is_best], rank] = later[is_best]
        earlier, later, score = earlier[~is_best], later[~is_best], score[~is_best]

    # A repeated pitch may continue with a successor of its repetitions.
    earlier, later = graph.find_repeats()
    repeat_score = compute_weighted_sum(compute_repeat_features(graph, earlier, later), graph.weights["repeat"]).clip(
        max=0
    )
    for _ in range(4):
        successors[earlier, _BRANCH_COUNT:] = successors[later, :_BRANCH_COUNT]
        gains[earlier, _BRANCH_COUNT:] = gains[later, :_BRANCH_COUNT] + repeat_score[:, None]
        order = np.argsort(-gains, axis=1, kind="stable")
        successors, gains = (np.take_along_axis(values, order, axis=1) for values in (successors, gains))
        is_duplicate = successors[:, 1] == successors[:, 0]
        successors[is_duplicate, 1], gains[is_duplicate, 1] = successors[is_duplicate, 2], gains[is_duplicate, 2]

    paths, total = np.arange(size)[:, None], event_score.astype(float)
    for _ in range(_LENGTH - 1):
        total = (total[:, None] + gains[paths[:, -1], :_BRANCH_COUNT]).ravel()
        paths = np.column_stack([paths.repeat(_BRANCH_COUNT, axis=0), successors[paths[:, -1], :_BRANCH_COUNT].ravel()])
    best = np.argsort(-total, kind="stable")[: round(size * _POSTINGS_PER_EVENT) + 100]
    return paths[best[np.isfinite(total[best])]]
