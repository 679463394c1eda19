"""Derive the line-up from the parts and player numbers of provided notes."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean, mode
from typing import NamedTuple

from mirkdd.errors import InputError
from mirkdd.notes import KnownNote, Player
from mirkdd.players import part_names
from mirkdd.players.limits import validate_note_density, validate_player_count
from mirkdd.players.lineup import assign_player_names, create_player, sort_players
from mirkdd.text import format_count

_MAX_MISLABELED_FRACTION = 1 / 3
"""A group of notes is mislabelled if it is at most this fraction of both its part and its instrument's largest part."""


@dataclass(frozen=True)
class PlayerAssignment:
    """Known notes in order of onset. `KnownNote.id` is the index in the input, and `KnownNote.player` in `lineup`."""

    notes: tuple[KnownNote, ...]
    lineup: tuple[Player, ...]
    remarks: tuple[str, ...]


class _PlayerKey(NamedTuple):
    """The fields that identify a player in the provided notes."""

    instrument: str
    part: str | None = None
    number: int | None = None

    @property
    def label(self) -> str | None:
        """The part's name, else the player's number; None if the notes state neither."""
        return self.part or (None if self.number is None else str(self.number))


def assign_players(notes: Sequence[KnownNote], *, strict: bool) -> PlayerAssignment:
    """Create a player for each part of each instrument, and assign the notes to the players.

    A note without a part is assigned to the only player of its instrument.

    Parameters
    ----------
    notes
        Notes with canonical instrument names.
    strict
        If a note has no part and its instrument has several players, whether to raise instead of merging them.

    Raises
    ------
    InputError
        If the notes exceed a limit, or if `strict` is set and a note's player is ambiguous.
    """
    validate_note_density(notes, "--notes")
    keys, remarks = _clear_mislabeled_keys(_derive_player_keys(_normalize_part_spellings(notes)))
    keys_by_instrument = defaultdict(set)
    for key in keys:
        keys_by_instrument[key.instrument].add(key)
    merged: dict[str, _PlayerKey] = {}
    for instrument, instrument_keys in keys_by_instrument.items():
        unlabeled = _PlayerKey(instrument)
        if unlabeled not in instrument_keys or not (others := instrument_keys - {unlabeled}):
            continue
        if len(others) == 1 and not _implies_other_player((other := others.pop()).part, instrument):
            merged[instrument] = other
            continue
        onset_s = min(note.onset_s for note, key in zip(notes, keys, strict=True) if key == unlabeled)
        ambiguity = f"the player of the {instrument} note at {onset_s:g} s is ambiguous"
        if strict:
            raise InputError(f"{ambiguity}; set its `part` or `player`")
        remarks.append(f"All {instrument} parts count as one player, since {ambiguity}.")
        numbers = [key.number for key in instrument_keys if key.number is not None]
        merged[instrument] = _PlayerKey(instrument, None, min(numbers, default=None))
    keys = [merged.get(key.instrument, key) for key in keys]
    players = _name_players(notes, keys)
    index_by_key = {key: index for index, key in enumerate(players)}
    assigned = [
        replace(note, part=key.part, player=index_by_key[key], id=index)
        for index, (note, key) in enumerate(zip(notes, keys, strict=True))
    ]
    assigned.sort(key=lambda note: (note.onset_s, note.midi, note.offset_s, note.instrument, note.player))
    # In a file without the column `part`, a `player` that equals the line-up index is not a part name.
    named_players = [
        replace(player, part=None) if player.part == str(index) else player
        for index, player in enumerate(players.values())
    ]
    return PlayerAssignment(tuple(assigned), tuple(named_players), tuple(remarks))


def _implies_other_player(part: str | None, instrument: str) -> bool:
    """Return whether `part`, such as ``Violin II`` or ``Solo violin``, implies another player of `instrument`."""
    qualifiers = part and part_names.match_instrument_name(part) and part_names.find_qualifiers(part, instrument)
    return bool(qualifiers) or part_names.parse_player_number(part, instrument) not in (None, 1)


def _normalize_part_spellings(notes: Iterable[KnownNote]) -> list[KnownNote]:
    """Return the notes with each part spelt as in its first note."""
    first_spellings: dict[tuple[str, object], str] = {}

    @cache
    def get_spelling(part: str, instrument: str) -> str:
        return first_spellings.setdefault((instrument, part_names.get_part_key(part, instrument)), part)

    return [replace(note, part=get_spelling(note.part, note.instrument) if note.part else None) for note in notes]


def _derive_player_keys(notes: Sequence[KnownNote]) -> list[_PlayerKey]:
    """Return each note's key. A part's name overrides the player's number, which an edit may have left stale.

    The number separates two players whose parts have the same name, such as ``Horn in F``, unless that name states a
    number itself. It also completes a row whose part was left empty.
    """
    labels_by_number = defaultdict(list)
    numbers_by_label = defaultdict(list)
    for note in notes:
        if note.player is not None:
            labels_by_number[note.player].append((note.instrument, note.part))
            numbers_by_label[note.instrument, note.part].append(note.player)
    usual_label = {number: mode(labels) for number, labels in labels_by_number.items()}

    @cache
    def derive_key(instrument: str, part: str | None, number: int | None) -> _PlayerKey:
        usual_instrument, usual_part = (None, None) if number is None else usual_label[number]
        if part is None and usual_instrument == instrument:
            part = usual_part
        if part is None:
            return _PlayerKey(instrument, None, number)
        if (usual_instrument, usual_part) != (instrument, part) or part_names.parse_player_number(part, instrument):
            number = mode(numbers_by_label[instrument, part] or [None])
        return _PlayerKey(instrument, part, number)

    return [derive_key(note.instrument, note.part, note.player) for note in notes]


def _clear_mislabeled_keys(keys: list[_PlayerKey]) -> tuple[list[_PlayerKey], list[str]]:
    """Clear the part of the few notes whose instrument was corrected, so that they create no extra player."""
    note_counts = Counter(key for key in keys if key.label)
    unlabeled_instruments = {key.instrument for key in keys} - {key.instrument for key in note_counts}
    validate_player_count(len(note_counts) + len(unlabeled_instruments), "the notes")

    def is_mislabeled(key: _PlayerKey) -> bool:
        part_note_count = max(count for other, count in note_counts.items() if other.label == key.label)
        instrument_note_count = max(count for other, count in note_counts.items() if other.instrument == key.instrument)
        is_shared = any(other.label == key.label and other.instrument != key.instrument for other in note_counts)
        return is_shared and note_counts[key] <= _MAX_MISLABELED_FRACTION * min(part_note_count, instrument_note_count)

    mislabeled = [key for key in note_counts if is_mislabeled(key)]
    remarks = [
        f"Removed from the part {key.label!r}, which belongs to another instrument: "
        f"{format_count(note_counts[key], f'{key.instrument} note')}."
        for key in mislabeled
    ]
    return [_PlayerKey(key.instrument) if key in mislabeled else key for key in keys], remarks


def _name_players(notes: Sequence[KnownNote], keys: Sequence[_PlayerKey]) -> dict[_PlayerKey, Player]:
    """Return the named line-up: the numbered players in the order of their numbers, then the others by instrument.

    Players of one instrument whose parts state no number are numbered in that order, else by any digits in their parts,
    else from the highest mean pitch down.
    """
    pitches = defaultdict(list)
    for note, key in zip(notes, keys, strict=True):
        pitches[key].append(note.midi)

    def get_number(key: _PlayerKey) -> float:
        if key.number is not None:
            return key.number
        return float(key.part) if key.part and key.part.isdecimal() else math.inf

    def get_rank(key: _PlayerKey) -> tuple[float, list[int], float, str]:
        digits = [int(match) for match in re.findall(r"\d{1,9}", key.part or "")]
        return math.inf if key.number is None else key.number, digits, -fmean(pitches[key]), key.part or ""

    ranked = sorted(pitches, key=get_rank)
    players = assign_player_names(create_player(key.instrument, key.part) for key in ranked)
    key_by_name = {player.name: key for player, key in zip(players, ranked, strict=True)}
    pairs = [(key_by_name[player.name], player) for player in sort_players(players)]
    return dict(sorted(pairs, key=lambda pair: get_number(pair[0])))
