"""Resolve the names in ``--stems`` and ``--without`` to instruments and players."""

from collections.abc import Collection, Iterable, Sequence

from mirkdd.errors import InputError
from mirkdd.instruments import resolve_known_name
from mirkdd.notes import Player
from mirkdd.players import part_names
from mirkdd.players.lineup import Names, expand_count, format_player, split_names
from mirkdd.text import to_snake_case


def validate_selection(names: Names, lineup: Sequence[Player], known_instruments: Collection[str]) -> tuple[str, ...]:
    """Validate a selection before the recording is analysed, and return its distinct names.

    Parameters
    ----------
    names
        The value of ``--stems`` or ``--without``.
    lineup
        The players, if they are known; the result is then that of `resolve_selection`.
    known_instruments
        The classes of the classifier. Without `lineup`, only the instrument of each name is validated against them,
        and a name of a single player is returned unchanged.

    Raises
    ------
    InputError
        If a name is unknown or ambiguous.
    """
    parts = {to_snake_case(player.part) for player in lineup if player.part}
    entries = split_names(
        [names] if isinstance(names, str) and to_snake_case(names) in parts else names
    )  # "Oboe, solo"
    texts = [name if to_snake_case(name) in parts else expand_count(name)[0] for name in entries]
    if lineup:
        return resolve_selection(texts, lineup)
    instrument_names = [
        resolve_known_name(part_names.find_instrument(text, known_instruments) or text, known_instruments)
        for text in texts
    ]
    return tuple(
        dict.fromkeys(
            name if _selects_whole_section(text, name) else text
            for text, name in zip(texts, instrument_names, strict=True)
        )
    )


def may_select_single_player(names: Names | None, known_instruments: Collection[str]) -> bool:
    """Return whether any of `names` may refer to one player rather than to all players of an instrument."""
    instrument_by_text = {
        text: part_names.match_instrument_name(text, known_instruments)
        for text in (split_names(names) if names else ())
    }
    return not all(
        instrument and _selects_whole_section(text, instrument) for text, instrument in instrument_by_text.items()
    )


def resolve_selection(texts: Iterable[str], lineup: Sequence[Player]) -> tuple[str, ...]:
    """Return the distinct instruments and player names that `texts` refer to.

    Raises
    ------
    InputError
        If a text matches no player of `lineup`, or is ambiguous.
    """
    return tuple(dict.fromkeys(_resolve_name(text, lineup) for text in texts))


def _resolve_name(text: str, lineup: Sequence[Player]) -> str:
    if (normalized := to_snake_case(text)) in {name for player in lineup for name in (player.name, player.instrument)}:
        return normalized
    instrument = part_names.find_instrument(text, {player.instrument for player in lineup})
    section = [player for player in lineup if player.instrument == instrument]
    matches = [player for player in lineup if player.part and to_snake_case(player.part) == normalized]
    if instrument and _selects_whole_section(text, instrument) and section:
        if all(player in section for player in matches):
            return instrument
        matches += [player for player in section if player not in matches]
    elif not matches:
        matches = [player for player in section if _matches_player(text, player, is_only_player=len(section) == 1)]
        matches += [player for player in lineup if not instrument and _matches_qualifiers(text, player)]
    if len(matches) == 1:
        return matches[0].name
    if matches:
        raise InputError(
            f"{text!r} is ambiguous: it matches {' and '.join(map(format_player, matches))}; give one of those names"
        )
    available = ", ".join(map(format_player, lineup)) or "no players"
    advice = (
        "give one of those names" if any(player.part for player in lineup) else "name the players with --instruments"
    )
    raise InputError(f"{text!r} matches no player; the line-up has {available}; {advice}")


def _selects_whole_section(text: str, instrument: str) -> bool:
    """Return whether `text` has no number or qualifier, and so refers to all players of `instrument`."""
    numbers = part_names.parse_player_numbers(text, instrument) or _parse_digits(text, instrument)
    return not (numbers or part_names.find_qualifiers(text, instrument))


def _parse_digits(text: str, instrument: str) -> set[int]:
    """Return all numbers in `text`, including invalid player numbers, so that ``violin_0`` differs from ``violin``."""
    words = set(part_names.split_words(text)).difference(part_names.split_words(instrument))
    return {int(word) for word in words if word.isdecimal()}


def _matches_qualifiers(text: str, player: Player) -> bool:
    """Return whether `text` equals the qualifiers of the player's part, as ``Anna`` does for ``Violin 2 (Anna)``."""
    words = part_names.find_qualifiers(player.part or "", player.instrument)
    return bool(words) and words == set(part_names.split_words(text))


def _matches_player(text: str, player: Player, *, is_only_player: bool) -> bool:
    """Return whether `player` has the number and qualifiers of `text`. An instrument's only player is number 1."""
    instrument, part = player.instrument, player.part or ""
    player_number = (
        part_names.parse_player_number(part, instrument) or part_names.parse_player_number(player.name, instrument) or 1
    )
    requested, qualifiers = part_names.find_qualifiers(text, instrument), part_names.find_qualifiers(part, instrument)
    has_qualifiers = requested <= qualifiers or (
        is_only_player and not qualifiers and bool(part_names.match_instrument_name(text, [instrument]))
    )
    return has_qualifiers and {
        *part_names.parse_player_numbers(text, instrument),
        *_parse_digits(text, instrument),
    } <= {player_number}
