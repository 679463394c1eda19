"""Combines the retracked notes with the first-pass notes of the other players."""

from dataclasses import replace

import numpy as np

from mirkdd import instruments
from mirkdd.engine.assignment.fragments import merge_player_fragments
from mirkdd.engine.assignment.players import Assignment
from mirkdd.engine.assignment.streaming import UNASSIGNED
from mirkdd.engine.multipitch.tracks import Tracks

# Semitones to a proposal that can mask a note, by priority: one in unison, then one that has the note as a partial.
_MASKING_INTERVALS = (0,), (-12, -19, -24)


def _find_origins(notes: Tracks, proposals: Tracks, is_eligible: np.ndarray, intervals: tuple[int, ...]) -> np.ndarray:
    """Return for each note the eligible proposal, at one of `intervals` from it, that overlaps it longest, or -1."""
    (cells,), proposal_keys = np.nonzero(is_eligible[proposals.note]), proposals.compute_keys()
    cells = cells[proposal_keys[cells].argsort()]
    sorted_keys = np.append(proposal_keys[cells], -1)  # the sentinel matches no query
    query_keys = np.concatenate([notes.compute_keys(interval) for interval in intervals])
    positions = sorted_keys[:-1].searchsorted(query_keys)
    (hits,) = np.nonzero(sorted_keys[positions] == query_keys)
    pairs = np.tile(notes.note, len(intervals))[hits] * len(proposals) + proposals.note[cells[positions[hits]]]
    pairs, overlap_frames = np.unique(pairs, return_counts=True)
    note, proposal = np.divmod(pairs[overlap_frames.argsort(kind="stable")], len(proposals))
    origin = np.full(len(notes), -1)
    origin[note] = proposal  # of repeated indices the last is written, and it has the longest overlap
    return origin


def combine_notes(
    proposals: Tracks, assignment: Assignment, has_onset: np.ndarray, retracked: dict[int, Tracks]
) -> tuple[Tracks, np.ndarray, Assignment]:
    """Combine the `retracked` notes with the merged proposals of the other players.

    Parameters
    ----------
    proposals, assignment
        The proposed notes of the first pass, and their players.
    has_onset
        Shape (proposals,): whether each proposal starts a new note.
    retracked
        The notes that replace a player's proposals, by player index.

    Returns
    -------
    notes : Tracks
        All notes, sorted by onset.
    origin : np.ndarray
        For each note, the index of the proposal whose measurements it inherits. That may be another player's proposal,
        or one that has the note as a partial. A retracked note without any such proposal is omitted.
    assignment : Assignment
        The player of each note.
    """
    is_replaced = np.isin(assignment.player, list(retracked))
    remaining = replace(assignment, player=np.where(is_replaced, UNASSIGNED, assignment.player))
    merged, origin = merge_player_fragments(proposals, remaining, has_onset)
    groups = [(merged, origin, assignment.player[origin])]
    for player_index, notes in retracked.items():
        is_eligible = (assignment.player == player_index) | (len(assignment.lineup) == 1)
        if instruments.get_instrument(assignment.lineup[player_index].instrument).family == "voice":
            origin = _find_origins(notes, proposals, is_eligible, (0, -1, 1))
        else:
            origin = _find_origins(notes, proposals, is_eligible, (0,))
            for intervals in _MASKING_INTERVALS:
                masking = _find_origins(notes, proposals, np.ones_like(is_eligible), intervals)
                origin = np.where(origin < 0, masking, origin)
        (matched,) = np.nonzero(origin >= 0)
        groups.append((notes.take(matched), origin[matched], np.full(len(matched), player_index)))
    group_tracks, group_origins, group_players = zip(*groups, strict=True)
    tracks, origin, player = (
        Tracks.concatenate(group_tracks),
        np.concatenate(group_origins),
        np.concatenate(group_players),
    )
    player_confidence = np.array([member.confidence for member in assignment.lineup])
    masked_confidence = tracks.average_by_note(tracks.activation) * player_confidence[player]
    confidence = np.where(assignment.player[origin] == player, assignment.confidence[origin], masked_confidence)
    order = np.lexsort((tracks.midi, tracks.start))
    return tracks.take(order), origin[order], replace(assignment, player=player, confidence=confidence).take(order)
