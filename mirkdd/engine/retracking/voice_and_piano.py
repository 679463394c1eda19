"""Retracks the notes of a single singer, or of a solo piano, with a network for that instrument."""

import numpy as np

from mirkdd import instruments
from mirkdd.engine.assignment.players import Assignment
from mirkdd.engine.assignment.streaming import UNASSIGNED
from mirkdd.engine.dsp.passages import Passages
from mirkdd.engine.multipitch import piano, singing
from mirkdd.engine.multipitch.salience import Cells
from mirkdd.engine.multipitch.tracks import Tracks


def retrack_voice_or_piano(
    passages: Passages, cells: Cells, proposals: Tracks, assignment: Assignment
) -> dict[int, Tracks]:
    """Return the new notes of a solo piano or of the only singer, by player index. For other line-ups it is empty."""
    players = [instruments.get_instrument(member.instrument) for member in assignment.lineup]
    if [player.name for player in players] == ["piano"]:
        return {0: piano.track_piano_notes(passages, cells)}
    singers = [index for index, player in enumerate(players) if player.family == "voice"]
    # With several singers, too many notes are assigned to the wrong one for a contour to be traced.
    if len(singers) != 1 or not (is_sung := assignment.player == singers[0]).any():
        return {}
    accompaniment = proposals.take(np.flatnonzero(~is_sung & (assignment.player != UNASSIGNED)))
    contour = singing.trace_contour(cells, proposals.take(np.flatnonzero(is_sung)), accompaniment, passages.frame_count)
    # An unaccompanied singer's tuning is estimated better from the sung notes than from the spectrum.
    return {singers[0]: singing.track_sung_notes(passages, contour, passages.tuning * (len(players) > 1))}
