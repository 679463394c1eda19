"""Voice separation: polyphonic notes as monophonic voices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

lazy from mirkdd.query import RunNotes

MIN_ONSET_INTERVAL_S = 0.045
"""Notes whose onsets are closer than this belong to one chord."""

_CANDIDATE_COUNT = 24
_MATCHING_ROUNDS = 4
_MAX_LINK_COST = 22.0
_PLAYER_CHANGE_COST = 7.0
_REST_COST = 3.0
_OVERLAP_COST = 2.0
_SKIP_COST = 2.0
_RUN_SEPARATION_S = 1000.0


@dataclass(frozen=True)
class Voices:
    """The notes of several runs, ordered by run, voice and onset. Each array has shape (notes,)."""

    run_index: np.ndarray
    note_index: np.ndarray
    """The position of the note in its run's arrays."""
    voice: np.ndarray
    """The number of its voice, which is unique among all runs."""
    time_s: np.ndarray
    """Its onset on one time axis, on which the runs follow one another at a distance."""
    midi: np.ndarray
    time_order: np.ndarray
    """The indices that sort `time_s`."""
    sorted_time_s: np.ndarray


def separate_voices(runs: Sequence[RunNotes]) -> Voices:
    """Split the notes of each of `runs`, of which there is at least one, into voices, in linear time."""
    columns = []
    voice_count, start_s = 0, 0.0
    for run_index, notes in enumerate(runs):
        sources, targets = _link_notes(notes)
        links = coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(len(notes), len(notes)))
        count, voice = connected_components(links, directed=False)
        order = np.argsort(voice, kind="stable")
        time_s = notes.onset_s[order] + start_s
        columns.append((np.full(len(notes), run_index), order, voice[order] + voice_count, time_s, notes.midi[order]))
        voice_count, start_s = voice_count + count, time_s.max() + _RUN_SEPARATION_S
    run_indices, note_indices, voices, times_s, pitches = map(np.concatenate, zip(*columns, strict=True))
    time_order = np.argsort(times_s, kind="stable")
    return Voices(run_indices, note_indices, voices, times_s, pitches, time_order, times_s[time_order])


def _link_notes(notes: RunNotes) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of notes and of their successors, by greedy matching of mutually cheapest links."""
    rows = np.arange(len(notes))
    first = np.searchsorted(notes.onset_s, notes.onset_s + MIN_ONSET_INTERVAL_S)
    candidates = np.minimum(first[:, None] + np.arange(_CANDIDATE_COUNT), len(notes) - 1)
    costs = _compute_link_costs(notes, candidates)
    successors = np.full(len(notes), -1)
    has_predecessor = np.zeros(len(notes), bool)
    for _ in range(_MATCHING_ROUNDS):
        best_column = costs.argmin(axis=1)
        best_target, best_cost = candidates[rows, best_column], costs[rows, best_column]
        min_incoming_cost = np.full(len(notes), np.inf)
        np.minimum.at(min_incoming_cost, candidates.ravel(), costs.ravel())
        mutual = np.flatnonzero((best_cost < _MAX_LINK_COST) & (best_cost <= min_incoming_cost[best_target]))
        targets, unique = np.unique(best_target[mutual], return_index=True)
        successors[mutual[unique]], has_predecessor[targets] = targets, True
        costs[(successors >= 0)[:, None] | has_predecessor[candidates]] = np.inf
    sources = np.flatnonzero(successors >= 0)
    return sources, successors[sources]


def _compute_link_costs(notes: RunNotes, candidates: np.ndarray) -> np.ndarray:
    """Return the cost in semitones of each note's link to each of its `candidates`, shape (notes, candidates)."""
    onset_interval_s = notes.onset_s[candidates] - notes.onset_s[:, None]
    is_later = onset_interval_s >= MIN_ONSET_INTERVAL_S
    onset_interval_s = np.maximum(onset_interval_s, MIN_ONSET_INTERVAL_S)
    duration_s = np.maximum(notes.offset_s - notes.onset_s, MIN_ONSET_INTERVAL_S)[:, None]
    legato = np.log2(onset_interval_s / duration_s)
    leap = np.abs(notes.midi[candidates] - notes.midi[:, None])
    is_other_player = notes.player[candidates] != notes.player[:, None]
    # A link that skips a note of the same player and register would split one voice into two interleaved ones.
    starts_chord = np.diff(onset_interval_s, axis=1, prepend=0) >= MIN_ONSET_INTERVAL_S
    proximity = np.clip(1.5 - leap / 12, 0, 1) * ~is_other_player
    skipped = np.maximum.accumulate(np.where(starts_chord, np.cumsum(proximity, axis=1) - proximity, 0), axis=1)
    costs = (
        leap
        + _REST_COST * np.maximum(legato, 0)
        + _OVERLAP_COST * np.maximum(-legato, 0)
        + _SKIP_COST * skipped
        + _PLAYER_CHANGE_COST * is_other_player
    )
    return np.where(is_later, costs, np.inf)
