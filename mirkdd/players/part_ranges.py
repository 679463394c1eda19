"""Check aligned notes against the ranges of their instruments, so that a misnamed part gives no labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mirkdd import instruments
from mirkdd.notes import KnownNote, Player
from mirkdd.pitch import midi_to_note_name

_TOLERANCE_SEMITONES = 2  # allows for scordatura and extension keys
_MAX_OUT_OF_RANGE_FRACTION = 0.2


class RangeCheck(NamedTuple):
    """The result of `check_ranges`."""

    is_playable: list[bool]
    """For each note, whether it is in range and its part is not misnamed."""
    remarks: list[str]
    """One message for each misnamed part."""


def check_ranges(notes: Sequence[KnownNote], lineup: Sequence[Player]) -> RangeCheck:
    """Find the notes that their instrument cannot play, and the parts that have too many of them.

    Parameters
    ----------
    notes
        At sounding pitch, with `KnownNote.player` set.
    lineup
        The players that `KnownNote.player` indexes.

    Returns
    -------
    RangeCheck
        A part is misnamed if over 20 % of its notes are more than 2 semitones outside its instrument's range.
    """
    midi, player_indices = np.array([note.midi for note in notes]), np.array([note.player for note in notes])
    is_playable, remarks = np.ones(len(notes), bool), []
    for index in np.unique(player_indices):
        player, in_part = lineup[index], player_indices == index
        instrument, pitches = instruments.get_instrument(player.instrument), midi[in_part]
        lowest, highest = instrument.lowest_midi, instrument.highest_midi
        out_of_range = np.abs(pitches - pitches.clip(lowest, highest)) > _TOLERANCE_SEMITONES
        is_misnamed = out_of_range.mean() > _MAX_OUT_OF_RANGE_FRACTION
        is_playable[in_part] = ~(out_of_range | is_misnamed)
        if is_misnamed:
            remarks.append(
                f"The part {player.part or player.name} is out of the {instrument.name.replace('_', ' ')}'s range "
                f"({midi_to_note_name(lowest)} to {midi_to_note_name(highest)}) "
                f"in {out_of_range.sum()} of its {len(pitches)} notes "
                f"({midi_to_note_name(pitches.min())} to {midi_to_note_name(pitches.max())}), so it gives no labels. "
                "Correct its instrument in the score, or name all parts with --instruments."
            )
    return RangeCheck(is_playable.tolist(), remarks)
