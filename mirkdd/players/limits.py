"""Limits on the players and notes of one separation. Each is far above the needs of chamber music."""

from collections.abc import Sequence

import numpy as np

from mirkdd.engine import FRAME_RATE
from mirkdd.errors import InputError
from mirkdd.notes import KnownNote
from mirkdd.score import PlayedNote

MAX_PLAYERS = 100
MAX_SIMULTANEOUS_NOTES = 128
"""The subtraction loop needs one round for each simultaneous note."""
MAX_ONSETS_PER_WINDOW, ONSET_WINDOW_S = 2000, 10


def validate_player_count(count: int, source: str) -> None:
    """Raise `InputError` if `count` exceeds `MAX_PLAYERS`. `source` names the players' origin in the message."""
    if count > MAX_PLAYERS:
        raise InputError(f"there are {count:,} players in {source}, and the limit is {MAX_PLAYERS}")


def validate_note_density(notes: Sequence[KnownNote | PlayedNote], source: str) -> None:
    """Raise `InputError` if `notes` exceed `MAX_SIMULTANEOUS_NOTES` or `MAX_ONSETS_PER_WINDOW`.

    Each note counts as at least one engine frame long. `source` names the notes' origin in the message.
    """
    onsets_s = np.sort([note.onset_s for note in notes])
    offsets_s = np.sort([max(note.offset_s, note.onset_s + 1 / FRAME_RATE) for note in notes])
    indices = np.arange(len(notes))
    for counts, limit, description in (
        (
            onsets_s.searchsorted(onsets_s + ONSET_WINDOW_S) - indices,
            MAX_ONSETS_PER_WINDOW,
            f"start within {ONSET_WINDOW_S} s of",
        ),
        (indices + 1 - offsets_s.searchsorted(onsets_s, "right"), MAX_SIMULTANEOUS_NOTES, "sound together at"),
    ):
        if counts.max(initial=0) > limit:
            raise InputError(
                f"{counts.max():,} notes of {source} {description} {onsets_s[counts.argmax()]:.2f} s, and the limit is "
                f"{limit:,}; check their times, and omit parts that double others"
            )
