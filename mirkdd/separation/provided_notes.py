"""Load and validate the option `notes`."""

import os
from collections.abc import Collection, Sequence
from numbers import Integral
from pathlib import Path

from mirkdd.errors import InputError
from mirkdd.formats import read_notes_with_positions
from mirkdd.instruments import validate_label
from mirkdd.notes import KnownNote, Note
from mirkdd.players import extract_part_name
from mirkdd.rhythm import NotePosition

type Notes = str | Path | Sequence[KnownNote | Note]
"""A CSV or MIDI file, objects with the fields of `KnownNote`, or the notes of an earlier result."""


def load_notes(notes: Notes, known_instruments: Collection[str]) -> tuple[list[KnownNote], list[NotePosition | None]]:
    """Read or validate `notes`.

    Parameters
    ----------
    known_instruments
        The classes of the classifier.

    Returns
    -------
    notes : list of KnownNote
        With canonical instrument names.
    positions : list of NotePosition or None
        Each note's position in the bars, if the file states it.

    Raises
    ------
    InputError
        If there are no notes, or a note is invalid.
    """
    if isinstance(notes, str | os.PathLike):
        loaded, positions = read_notes_with_positions(notes, known_instruments)
        if not loaded:
            raise InputError(f"{notes} holds no notes (drums do not count); omit --notes to have them detected")
        return loaded, positions
    if not notes:
        raise InputError("`notes` is empty; omit it to have the notes detected")
    return [_to_known_note(note, known_instruments) for note in notes], [None] * len(notes)


def _to_known_note(note: KnownNote | Note, known_instruments: Collection[str]) -> KnownNote:
    if not (0 <= note.onset_s < note.offset_s and note.midi in range(128)):
        raise InputError(
            "a note must have 0 <= onset_s < offset_s and an integer midi from 0 to 127, "
            f"got onset_s={note.onset_s}, offset_s={note.offset_s}, midi={note.midi}"
        )
    instrument = validate_label(note.instrument, known_instruments)
    part, player = (getattr(note, field, None) for field in ("part", "player"))
    number = int(player) if isinstance(player, Integral) else None
    labels = (str(value).strip() for value in (part, player if number is None else None) if value is not None)
    part = next(filter(None, labels), None) or extract_part_name(note.instrument, instrument)
    return KnownNote(float(note.onset_s), float(note.offset_s), int(note.midi), instrument, part, player=number)
