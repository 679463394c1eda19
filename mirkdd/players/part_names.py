"""Parse part names: ``Violin II (Anna)`` states an instrument, a player number and a qualifier."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache

from mirkdd import instruments
from mirkdd.errors import InputError
from mirkdd.text import to_snake_case

_RANGE_ORDER = ("piccolo", "soprano", "mezzo", "alto", "", "tenor", "baritone", "bass")
"""Voice ranges and instrument sizes, from the highest to the lowest. The empty string is the standard size."""
_MAX_ALIAS_WORDS = 3
NUMERALS = {
    word: number
    for series in (
        "i ii iii iv v vi vii viii",
        "first second third fourth fifth sixth seventh eighth",
        "primo secondo terzo quarto",
        "prima seconda terza quarta",
    )
    for number, word in enumerate(series.split(), 1)
}


def split_words(text: str) -> list[str]:
    """Split `text` into lower-case words and numbers: ``Vln.2`` gives ``vln`` and ``2``."""
    return re.findall(r"\d+(?:st|nd|rd|th)?|[^\W\d_]+", to_snake_case(text))


def match_instrument_name(text: str, known_instruments: Collection[str] = ()) -> str | None:
    """Return the instrument if `text` is only its name, with at most a number or a key; else None.

    The instrument must be built in, be among `known_instruments`, or have the prefix ``new:``.
    """
    with suppress(InputError):
        name = instruments.canonicalize_name(text, known_instruments)
        if name in instruments.load_table() or name in known_instruments or instruments.NEW_PREFIX_PATTERN.match(text):
            return name
    return None


def find_instrument(text: str, known_instruments: Collection[str] = ()) -> str | None:
    """Return the one instrument that `text` names, possibly among other words; None if it names none or several."""
    if name := match_instrument_name(text, known_instruments):
        return name
    words, start = split_words(text), 0
    full_matches: set[str] = set()
    abbreviated_matches: set[str] = set()
    while start < len(words):
        for stop in range(min(start + _MAX_ALIAS_WORDS, len(words)), start, -1):
            if (phrase := "_".join(words[start:stop])) in known_instruments:
                full_matches.add(phrase)
                break
            if alias := instruments.find_alias(words[start:stop]):
                row = instruments.get_instrument(instruments.load_aliases()[alias])
                (abbreviated_matches if alias in row.abbreviations else full_matches).add(row.name)
                break
        start = stop
    matches = full_matches or abbreviated_matches
    return matches.pop() if len(matches) == 1 else None


def parse_player_numbers(part: str | None, instrument: str) -> tuple[int, ...]:
    """Return the numbers that the name `part` gives its player among the players of `instrument`.

    ``Violin 2``, ``2nd violin`` and ``II`` state one. ``Track 2``, ``2``, ``02 Violin`` and ``Violin (take 2)`` do not.
    """
    text = re.sub(r"\(\D[^)]*\d\)", "", part or "")
    words = [word for word in split_words(text) if word not in split_words(instrument)]
    if find_instrument(text, [instrument]) != instrument and (len(words) != 1 or words[0].isdecimal()):
        return ()
    digits = (re.fullmatch(r"([1-9]\d?)(st|nd|rd|th)?", word) for word in words)
    numbers = (int(match[1]) if match else NUMERALS.get(word) for word, match in zip(words, digits, strict=True))
    return tuple(number for number in numbers if number)


def parse_player_number(part: str | None, instrument: str) -> int | None:
    """Return the first of `parse_player_numbers`, or None."""
    return next(iter(parse_player_numbers(part, instrument)), None)


def find_range_words(text: str, instrument: str) -> frozenset[str]:
    """Return the words of `text` that name a voice range, or a size of `instrument`."""
    words = {word if word == "bass" else word.removesuffix("s") for word in split_words(text)}
    return frozenset(words & {*_RANGE_ORDER, *instruments.get_instrument(instrument).part_names}).difference(
        [""], split_words(instrument)
    )


def get_range_rank(part: str | None, instrument: str) -> int:
    """Return a sort key that orders a soprano before an alto, and a trombone before a bass trombone."""
    ranges = find_range_words(part or "", instrument)
    return max((rank for rank, word in enumerate(_RANGE_ORDER) if word in ranges), default=_RANGE_ORDER.index(""))


def find_qualifiers(text: str, instrument: str) -> frozenset[str]:
    """Return the words, except numbers, that distinguish a player of `instrument`: ``solo``, ``alto``, ``anna``."""
    if match_instrument_name(text, [instrument]):
        return find_range_words(text, instrument) | {"solo"}.intersection(split_words(text))
    words = (word for word in split_words(text) if not (word[0].isdecimal() or word in NUMERALS))
    other_words = {word for word in words if not instruments.find_alias([word])}.difference(split_words(instrument))
    return find_range_words(text, instrument) | other_words


def get_part_key(part: str, instrument: str) -> object:
    """Return a hashable key that is equal for two spellings of one part, such as ``Violin II`` and ``vln 2``."""
    numbers = parse_player_numbers(part, instrument)
    return (numbers, find_qualifiers(part, instrument)) if numbers else to_snake_case(part) or part


@cache
def extract_part_name(text: str, instrument: str) -> str | None:
    """Return `text`, a spelling of `instrument`, if it also names a part, as ``Violin II`` does; else None."""
    return text if parse_player_numbers(text, instrument) or find_qualifiers(text, instrument) else None
