"""Identify the instrument of a part in a MusicXML or MIDI file, from its title, its program and the other parts."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from mirkdd import instruments
from mirkdd.instruments import SECTION_FAMILIES
from mirkdd.players import part_names

_SECTION_PROGRAMS = {"strings": (44, 45, 48, 49, 50, 51), "brass": (61, 62, 63)}
"""General MIDI programs, such as pizzicato, that specify only the family."""
_WORK_TITLE_WORDS = frozenset(
    ["sonata", "sonate", "sonatina", "concerto", "suite", "partita", "duo", "duet", "trio", "quartet", "quintet"]
)
"""A title with one of these words names the piece, not the part: a flute sonata also has a piano."""
_RANGE_WORDS = {
    word: voice_range
    for voice_range, words in {
        "soprano": "soprano soprani sopran sopraan sopraano szopran сопрано ソプラノ mezzo mezzosoprano mezzosopran "
        "canto cantus superius discantus diskant dessus tiple",
        "alto": "alto alti alt altus altto альт アルト contralto contralti contratenor countertenor",
        "tenor": "tenor tenore tenori tenoren тенор テノール quinto quintus baritone bariton baritono baryton баритон",
        "bass": "bass basso bassi bassus basse bas bajo baixo baix basszus бас バス",
        "any": "voice voce voix voz stimme singstimme gesang chant zang голос choir chor coro choeur chœur chorus koor",
    }.items()
    for word in instruments.strip_accents(words).split()
}
_RANGE_ABBREVIATIONS = {"s": "soprano", "sop": "soprano", "a": "alto", "t": "tenor", "ten": "tenor", "b": "bass"}


class PartDescription(NamedTuple):
    """What a file states about a part."""

    title: str
    sound: str | None
    """The instrument or section of its General MIDI program."""
    instrument_name: str = ""
    has_lyrics: bool = False

    @property
    def solo_instrument(self) -> str | None:
        """The instrument of its program, unless that is a section."""
        return None if self.sound in SECTION_FAMILIES else self.sound


@cache
def get_program_sounds() -> dict[int, str]:
    """Return the instrument or section of each General MIDI program, counted from 0."""
    rows = [row for row in reversed(instruments.load_table().values()) if row.pitched]
    sounds = {program: row.name for row in rows for program in (row.program, *row.other_programs)}
    return sounds | {program: section for section, programs in _SECTION_PROGRAMS.items() for program in programs}


def find_title_instrument(
    title: str, program_instrument: str | None, known_instruments: Collection[str], *, is_file_title: bool = False
) -> str | None:
    """Return the instrument that `title` names, or None if it names none or `program_instrument` is more reliable.

    Parameters
    ----------
    title
        The name of a part or track.
    program_instrument
        The solo instrument of its General MIDI program, if it has one.
    known_instruments
        The instruments that the store has learnt.
    is_file_title
        Whether `title` may be that of the whole piece, as in a MIDI file of type 0.
    """
    words = set(part_names.split_words(title))
    instrument = part_names.find_instrument(title, known_instruments)
    names_range = instrument and (part_names.find_range_words(title, instrument) or "bass" in words)
    is_ambiguous = is_file_title or (names_range and instrument in ("voice", "double_bass"))
    # Program 0, the piano, is the default of sequencers.
    prefers_program = words & _WORK_TITLE_WORDS or (is_ambiguous and program_instrument != "piano")
    return None if program_instrument and prefers_program else instrument


def identify_instrument(part: PartDescription, known_instruments: Collection[str]) -> str | None:
    """Return a part's instrument by its title, lyrics, instrument name or program, in that order; else None.

    A piano counts only in the title, because notation programs give it to every new staff. `known_instruments` are the
    classes of the classifier.
    """
    if instrument := find_title_instrument(part.title, part.solo_instrument, known_instruments):
        return instrument
    if part.has_lyrics:
        return "voice"
    candidates = (
        find_title_instrument(part.instrument_name, part.solo_instrument, known_instruments),
        part.solo_instrument,
    )
    return next((instrument for instrument in candidates if instrument not in (None, "piano")), None)


def resolve_ranges(parts: Sequence[PartDescription]) -> list[str | None]:
    """Identify the parts whose title is only a voice range, such as ``Bass`` or ``Alto``, by the other parts.

    Parameters
    ----------
    parts
        All parts of the file.

    Returns
    -------
    list of str or None
        For each part, ``voice``, ``viola`` (the French ``Alto`` among violins), or None if the context does not decide.
    """
    ranges = [_parse_range(part.title, _RANGE_WORDS | _RANGE_ABBREVIATIONS) for part in parts]
    may_sing = [part.has_lyrics or part.sound in (None, "piano", "voice") for part in parts]
    sung_ranges = {voice_range for voice_range, possible in zip(ranges, may_sing, strict=True) if possible}
    is_choir = bool(sung_ranges & {"soprano", "tenor"}) and len(set(ranges) - {None, "any"}) > 1
    has_violins = any(part_names.find_instrument(part.title) == "violin" for part in parts)
    resolved: list[str | None] = []
    for part, voice_range, possible in zip(parts, ranges, may_sing, strict=True):
        # Programs assign an instrumental bass by the title alone, so a choir's only bass sings whatever its program.
        is_only_bass = voice_range == "bass" and ranges.count("bass") == 1 and {"soprano", "alto"} <= sung_ranges
        is_unambiguous = _parse_range(part.title, _RANGE_WORDS) in ("soprano", "tenor", "any")
        if voice_range and (part.has_lyrics or is_only_bass or (possible and (is_choir or is_unambiguous))):
            resolved.append("voice")
        else:
            is_viola = voice_range == "alto" and has_violins and part.solo_instrument in (None, "piano")
            resolved.append(
                "viola" if is_viola and part_names.split_words(part.title)[0] in ("alto", "altos") else None
            )
    return resolved


def _parse_range(title: str, vocabulary: dict[str, str]) -> str | None:
    """Return the voice range of a title that has only words of `vocabulary` and part numbers; else None."""
    ranges = []
    for word in part_names.split_words(title):
        if not (word[0].isdecimal() or word in part_names.NUMERALS or word == "solo"):
            stem = instruments.strip_accents(word)
            ranges.append(next((vocabulary[w] for w in (stem, stem.removesuffix("s")) if w in vocabulary), None))
    return None if None in ranges else min(ranges, key=lambda voice_range: voice_range == "any", default=None)
