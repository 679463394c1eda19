"""Player names, as used by stems, options and the store: ``violin_1``, ``violin_2`` and ``viola``."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import count

from mirkdd import instruments
from mirkdd.errors import InputError
from mirkdd.notes import Player
from mirkdd.players.limits import validate_player_count
from mirkdd.players.part_names import extract_part_name, get_range_rank, parse_player_number

type Names = str | Sequence[str]
"""Instruments or players, as a list or as a comma-separated string."""

_COUNT_WORDS = {"two": 2, "three": 3, "four": 4} | {str(number): number for number in range(2, 10)}
_COUNT_PREFIX = re.compile(rf"({'|'.join(_COUNT_WORDS)}) *(x(?!y)| ) *(.+)", re.IGNORECASE)


def split_names(names: Names) -> list[str]:
    """Return the stripped, non-empty names. Raise `InputError` if there are none."""
    stripped = [name.strip() for name in (names.split(",") if isinstance(names, str) else names) if name.strip()]
    if not stripped:
        raise InputError("the list of instruments is empty; give names such as violin,violin,cello")
    return stripped


def expand_count(name: str) -> list[str]:
    """Return one name per player: ``2 violins`` and ``2x violin`` give two.

    Raises
    ------
    InputError
        For ``2 violin``, where the number may be a count or a player number.
    """
    if not (match := _COUNT_PREFIX.fullmatch(name)):
        return [name]
    number, separator, instrument = match.groups()
    if separator == " " and not re.search("[^s]s$", instrument.lower()):
        raise InputError(f"is {name!r} one player or several? Give one name per player, such as violin,violin,cello")
    return [instrument] * _COUNT_WORDS[number.lower()]


def create_player(instrument: str, part: str | None) -> Player:
    """Return an unnamed player with confidence 1 and no notes, for an instrument that the user specified."""
    return Player(instrument, instruments.get_instrument(instrument).family, 1.0, 0, part=part)


def parse_lineup(names: Names, known_instruments: Collection[str]) -> tuple[Player, ...]:
    """Parse the option `instruments` into named players, in the same order.

    Parameters
    ----------
    names
        One name per player. A name such as ``Violin II`` or ``alto`` is also the name of the part.
    known_instruments
        The classes of the classifier.

    Raises
    ------
    InputError
        For an unknown instrument, an empty list or too many players.
    """
    entries = [
        (text, instruments.resolve_known_name(text, known_instruments))
        for name in split_names(names)
        for text in expand_count(name)
    ]
    validate_player_count(len(entries), "--instruments")
    players = [create_player(name, extract_part_name(text, name)) for text, name in entries]
    order = sorted(
        range(len(players)), key=lambda index: get_range_rank(players[index].part, players[index].instrument)
    )
    player_by_index = dict(zip(order, assign_player_names(players[index] for index in order), strict=True))
    return tuple(player_by_index[index] for index in range(len(players)))


def assign_player_names(lineup: Iterable[Player]) -> tuple[Player, ...]:
    """Return the players with `Player.name` set: the instrument, plus a number from 1 if it has several players.

    A player keeps the number that the part states. The others take the unused numbers in line-up order.
    """
    players = list(lineup)
    player_counts = Counter(player.instrument for player in players)
    names: dict[int, str] = {}
    for index, player in enumerate(players):
        name = (
            f"{player.instrument}_{number}" if (number := parse_player_number(player.part, player.instrument)) else None
        )
        if player_counts[player.instrument] == 1:
            names[index] = player.instrument
        elif name and name not in (*names.values(), *player_counts):
            names[index] = name
    for index, player in enumerate(players):
        if index not in names:
            candidates = (f"{player.instrument}_{number}" for number in count(1))
            names[index] = next(name for name in candidates if name not in (*names.values(), *player_counts))
    return tuple(replace(player, name=names[index]) for index, player in enumerate(players))


def sort_players(lineup: Iterable[Player]) -> list[Player]:
    """Return the players sorted by instrument and then by number, so ``violin_2`` precedes ``violin_10``."""
    return sorted(lineup, key=lambda player: (player.instrument, len(player.name), player.name))


def name_estimated_players(estimated: Sequence[Player], provided: Sequence[Player]) -> tuple[Player, ...]:
    """Name the players that the engine assigned notes to, after the `provided` line-up if there is one.

    The engine lists the players of an instrument from the highest to the lowest, which is used as the order of their
    numbers.
    """
    if not provided:
        return assign_player_names(estimated)
    unused = sort_players(provided)
    players = []
    for player in estimated:
        match = next(candidate for candidate in unused if candidate.instrument == player.instrument)
        unused.remove(match)
        players.append(replace(player, name=match.name, part=match.part))
    return tuple(players)


def format_player(player: Player) -> str:
    """Return the player's name, followed by the part's name if that differs: ``violin_2 (Anna)``."""
    return f"{player.name} ({player.part})" if player.part and player.part.casefold() != player.name else player.name
