"""Merges the fragments that are assigned to each player into notes, and computes the notes' times."""

from collections.abc import Sequence

import numpy as np

from mirkdd import instruments
from mirkdd.engine.assignment.players import Assignment
from mirkdd.engine.assignment.streaming import UNASSIGNED
from mirkdd.engine.dsp.spectrum import FRAME_RATE
from mirkdd.engine.multipitch.tracks import Tracks, merge_fragments
from mirkdd.notes import Player


def merge_player_fragments(tracks: Tracks, assignment: Assignment, has_onset: np.ndarray) -> tuple[Tracks, np.ndarray]:
    """Merge each player's fragments into notes, and discard the unassigned fragments.

    Parameters
    ----------
    has_onset
        Shape (fragments,): whether each of `tracks` starts a new note.

    Returns
    -------
    notes, longest_fragment
        The merged notes, sorted by onset, and for each the index of its longest fragment in `tracks`.
    """
    players = [instruments.get_instrument(member.instrument) for member in assignment.lineup]
    (assigned,) = np.nonzero(assignment.player != UNASSIGNED)
    if not len(assigned):
        return Tracks.create_empty(), assigned
    merged, longest = merge_fragments(tracks.take(assigned), assignment.player[assigned], has_onset[assigned])
    # A struck or plucked note needs an onset. Without one, it is sympathetic resonance or reverberation.
    is_struck = np.array([player.plays_chords and player.name != instruments.UNKNOWN for player in players])
    starts_at_onset = np.isin(merged.start * 256 + merged.midi, (tracks.start * 256 + tracks.midi)[has_onset])
    starts_at_onset |= merged.start <= 1  # the recording may begin during the attack
    (valid,) = np.nonzero(starts_at_onset | ~is_struck[assignment.player[assigned[longest]]])
    return merged.take(valid), assigned[longest[valid]]


def compute_note_spans(tracks: Tracks, player: np.ndarray, lineup: Sequence[Player], duration_s: float) -> np.ndarray:
    """Return the onsets and offsets in seconds, shape (notes, 2), clipped to the recording's `duration_s`.

    `player` has each note's index into `lineup`. A monophonic player's note ends at the next onset at the latest. So
    does that of a player of double stops, unless the two notes overlap by more than 8 frames.
    """
    stop = tracks.stop.copy()
    for index, member in enumerate(lineup):
        (notes,) = np.nonzero(player == index)
        previous, next_start = notes[:-1], tracks.start[notes[1:]]
        max_trimmed_frames = {1: np.inf, 2: 8}.get(instruments.get_instrument(member.instrument).max_notes, 0)
        is_trimmed = (stop[previous] - next_start <= max_trimmed_frames) & (next_start - tracks.start[previous] > 2)
        stop[previous[is_trimmed]] = np.minimum(stop[previous], next_start)[is_trimmed]
    return np.clip((np.stack([tracks.start, stop], axis=1) - 0.5) / FRAME_RATE, 0, duration_s)
