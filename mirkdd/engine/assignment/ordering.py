"""The order of a line-up: the players of one instrument run from the first, or highest, to the last."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mirkdd import instruments
from mirkdd.engine.assignment.players import Assignment
from mirkdd.engine.multipitch.tracks import Tracks
from mirkdd.notes import KnownNote, Player

_ROMAN_NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X")


def _parse_part_numbers(part: str | None) -> list[int]:
    """Return the Arabic and Roman numbers in a part name: ``Violin II`` and ``violin_2`` both give ``[2]``."""
    words = re.findall(r"\d{1,9}|[^\W\d_]+", (part or "").upper())
    return [
        int(word) if word.isdecimal() else _ROMAN_NUMERALS.index(word) + 1
        for word in words
        if word.isdecimal() or word in _ROMAN_NUMERALS
    ]


def derive_lineup(notes: Sequence[KnownNote]) -> tuple[list[KnownNote], tuple[Player, ...]]:
    """Create a player for each part of each instrument, with the instruments in alphabetical order.

    Returns
    -------
    notes, lineup
        The notes in their input order, each with `KnownNote.player` set to an index into the line-up.
    """
    parts = sorted({(note.instrument, note.part or "") for note in notes})
    index_by_part = {part: index for index, part in enumerate(parts)}
    lineup = tuple(
        Player(name, instruments.get_instrument(name).family, 1.0, 0, part=part or None) for name, part in parts
    )
    return [replace(note, player=index_by_part[note.instrument, note.part or ""]) for note in notes], lineup


def assign_known_notes(notes: Sequence[KnownNote], lineup: Sequence[Player]) -> Assignment:
    """Assign each note to ``lineup[note.player]``, with that player's confidence. Omit players without notes."""
    active, player, note_counts = np.unique(
        np.array([note.player for note in notes], int), return_inverse=True, return_counts=True
    )
    players = tuple(replace(lineup[index], notes=int(count)) for index, count in zip(active, note_counts, strict=True))
    return Assignment(player, np.array([member.confidence for member in players], float)[player], players)


def sort_players_by_pitch(assignment: Assignment, tracks: Tracks) -> Assignment:
    """Reorder the players of each instrument among themselves, by descending mean pitch.

    Parts with numbered names are sorted by those numbers instead, and a player without notes comes last.
    """
    lineup = assignment.lineup
    midi_sums = np.bincount(assignment.player, tracks.midi * tracks.length, len(lineup))
    frame_counts = np.bincount(assignment.player, tracks.length, len(lineup))
    mean_midi = midi_sums / np.maximum(frame_counts, 1)
    names = np.array([member.instrument for member in lineup])
    ranked = sorted(range(len(lineup)), key=lambda i: (names[i], _parse_part_numbers(lineup[i].part), -mean_midi[i]))
    order = np.empty(len(lineup), int)
    order[names.argsort(kind="stable")] = ranked
    return Assignment(order.argsort()[assignment.player], assignment.confidence, tuple(lineup[i] for i in order))
