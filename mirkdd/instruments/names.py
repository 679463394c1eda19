"""Canonicalisation and validation of the instrument names in user input."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import cache

from mirkdd.errors import InputError
from mirkdd.instruments.definitions import RESIDUAL, UNKNOWN, load_aliases, load_table
from mirkdd.text import to_snake_case

NEW_PREFIX_PATTERN = re.compile("^new:", re.IGNORECASE)
"""The prefix that declares a name to be a new instrument, even if it looks like a typo."""
MAX_NAME_LENGTH = 60

_RESERVED_NAMES = {RESIDUAL: "the unexplained part of a recording", UNKNOWN: "sounds that are not recognised"}
_ACCENT_PATTERN = re.compile("[\u0300-\u036f]")
_PART_OR_KEY_PATTERN = re.compile(r"\d+(st|nd|rd|th)?|i{1,3}|iv|first|second|third|fourth|solo|in|[a-g]b?|flat")
_NON_NAME_PATTERN = re.compile(
    r"(?:(?:[a-z]{1,2}|div|false|name|num|part|ref|rest|staff|track|true|value)(?![a-z])|[\d_])+"
)
"""Matches numbers, note names, spreadsheet errors and default track titles, in lower snake case."""
_MIN_TYPO_SIMILARITY = 0.82


@cache
def _index_aliases() -> dict[str, str]:
    """Map the singular and the plural of each alias, without underscores, to the alias."""
    singulars = {alias.replace("_", ""): alias for alias in load_aliases()}
    plurals = {word + ("es" if word[-1] in "sx" else "s"): alias for word, alias in singulars.items() if len(word) > 2}
    return plurals | singulars


def find_alias(words: Sequence[str]) -> str | None:
    """Return the alias that the lower-case `words` spell, ignoring word boundaries, accents and plurals, or None."""
    return _index_aliases().get(strip_accents("".join(words)))


def strip_accents(text: str) -> str:
    """Return `text` in Unicode form NFKD, without combining diacritical marks."""
    return _ACCENT_PATTERN.sub("", unicodedata.normalize("NFKD", text))


def canonicalize_name(text: str, known: Collection[str] = ()) -> str:
    """Return the canonical instrument name, in lower snake case, for the user input `text`.

    Aliases are resolved, and the part number and key of an instrument in the table are dropped: ``Horn 2 in F`` is
    ``horn``. Other names are only converted to snake case.

    Parameters
    ----------
    known
        The canonical names that are already in use, as in a store. A part name such as ``soprano`` resolves to its
        instrument unless it is in `known`.

    Raises
    ------
    InputError
        If the name is empty, longer than `MAX_NAME_LENGTH`, or reserved and not in `known`.
    """
    name = to_snake_case(NEW_PREFIX_PATTERN.sub("", text).replace("♭", "b"))
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InputError(f"{text!r} is not an instrument name: it must have 1 to {MAX_NAME_LENGTH} letters or digits")
    if name in _RESERVED_NAMES and name not in known:
        raise InputError(f"{text!r} cannot be an instrument name: it is reserved for {_RESERVED_NAMES[name]}")
    words = re.findall(r"\d+(?:st|nd|rd|th)?|[^\W\d_]+", name)
    base_words = [word for word in words if not _PART_OR_KEY_PATTERN.fullmatch(word)]
    if alias := find_alias(words) or find_alias(base_words):
        return load_aliases()[alias]
    instrument_by_part = {part.replace("_", ""): row.name for row in load_table().values() for part in row.part_names}
    return name if name in known else instrument_by_part.get("".join(base_words).removesuffix("s"), name)


def validate_label(text: str, known: Collection[str] = ()) -> str:
    """Return the canonical name for a training label, which may introduce a new instrument.

    Raises
    ------
    InputError
        As `canonicalize_name` does, or if a name that is neither in the table nor in `known` looks like a typo, a list
        of instruments or a value of another column. The prefix ``new:`` disables these checks.
    """
    name = canonicalize_name(text, known)
    if name in load_table() or name in known or NEW_PREFIX_PATTERN.match(text):
        return name
    if message := _diagnose_new_name(text, name, frozenset(known)):
        raise InputError(f"{message} For a new instrument of that name, write new:{name}")
    return name


def resolve_known_name(text: str, known: Collection[str]) -> str:
    """Return the canonical name for `text`, which must be ``unknown`` or one of the canonical names in `known`.

    Raises
    ------
    InputError
        For any other name. The message suggests the closest name in `known`.
    """
    name = canonicalize_name(text, {*known, UNKNOWN})
    if name in known or name == UNKNOWN:
        return name
    if name in load_table():
        raise InputError(f"the store has not learnt {name!r}: ingest a few of its notes, if you have not, and train")
    name_by_spelling = {alias: target for alias, target in load_aliases().items() if target in known}
    name_by_spelling |= {known_name: known_name for known_name in known}
    matches = difflib.get_close_matches(name, name_by_spelling, n=1, cutoff=0.0)
    hint = f"; did you mean {name_by_spelling[matches[0]]!r}?" if matches else ""
    raise InputError(f"unknown instrument {text!r}{hint}")


@cache
def _diagnose_new_name(text: str, name: str, known: frozenset[str]) -> str | None:
    """Return a message if the new canonical name `name`, entered as `text`, is probably an input error."""
    if _NON_NAME_PATTERN.fullmatch(name):
        return f"{text!r} does not look like an instrument."
    list_items = map(to_snake_case, re.split("[,;/+&]| or | and ", text))
    if sum(bool(find_alias(item.split("_"))) for item in list_items) > 1:
        return f"{text!r} names several instruments; specify one."
    name_by_spelling = {alias: row.name for row in load_table().values() for alias in (row.name, *row.aliases)}
    name_by_spelling |= {known_name: known_name for known_name in sorted(known)}
    # A name with an additional word, like "my_clarinet", is not a typo.
    candidates = [spelling for spelling in name_by_spelling if abs(len(spelling) - len(name)) <= 2]
    matches = difflib.get_close_matches(name, candidates, 1, _MIN_TYPO_SIMILARITY)
    matches = matches or [candidate for candidate in candidates if _is_single_typo(name, candidate)]
    return f"unknown instrument {text!r}; did you mean {name_by_spelling[matches[0]]!r}?" if matches else None


def _is_single_typo(actual: str, expected: str) -> bool:
    """Return whether the strings differ by one substitution or one swap, which difflib misses in short words."""
    mismatches = [(a, b) for a, b in zip(actual, expected, strict=False) if a != b]
    is_swap = len(mismatches) == 2 and mismatches[0] == mismatches[1][::-1]
    return len(actual) == len(expected) > 3 and (len(mismatches) == 1 or is_swap)
