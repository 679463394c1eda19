"""Parsing the instrument, pitch and technique of a sound from its file name and directories."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from mirkdd import instruments
from mirkdd.pitch import note_name_to_midi

_MAX_ALIAS_WORD_COUNT = 3
_ENSEMBLE_WORDS = {"and", "duo", "duet", "trio", "quartet", "quintet", "sonata", "concerto", "mix", "mixture"}
_PHRASE_WORDS = {"phrase", "run", "scale", "arpeggio", "arp", "melody", "riff", "lick", "loop", "chromatic"}
_TECHNIQUES = {
    "ordinary": ("ord", "ordinario", "arco", "normal", "sus", "sustain"),
    "staccato": ("stac", "stacc", "spic", "spiccato"),
    "muted": ("mute", "sord", "sordino"),
    "harmonic": ("harmonics", "flageolet"),
    "flutter_tongue": ("flutter", "fluttertonguing", "flatterzunge"),
    "glissando": ("gliss",),
    "trill": (),
    "tremolo": ("trem",),
    "pizzicato": ("pizz",),
}
"""The aliases of each technique. If a name has several techniques, the last in this mapping takes precedence."""

_ACCIDENTAL_OCTAVE = r"[#♯sb♭]?\d"
_PITCH_PATTERNS = (
    re.compile(
        rf"(?<![A-Z\d])([A-G]{_ACCIDENTAL_OCTAVE})(?:-?([A-G]{_ACCIDENTAL_OCTAVE}))?(?![\d])"
    ),  # Viola.sulG.C4, CelloC4v2, C3Eb3
    re.compile(rf"(?<![^\W_])([a-g]{_ACCIDENTAL_OCTAVE})()(?![^\W_v])"),  # cor_anglais-b3
)
_MIDI_PATTERN = re.compile(r"(?<=_\d{3}-)\d{3}(?=-\d{3}$)|(?<=midi)\d+|(?<=midi[-_ ])\d+", re.IGNORECASE)


@dataclass(frozen=True)
class PathLabels:
    """The labels parsed from a path. A label that the path does not contain is None."""

    instrument: str | None = None
    pitches: range | None = None
    """One MIDI number, or the chromatic run that a name like ``C3Eb3`` denotes."""
    technique: str | None = None
    phrase: bool = False
    """Whether the name indicates several notes."""


def parse_path_labels(path: Path, root: Path) -> PathLabels:
    """Parse the labels from the absolute `path` of a file that was found under the directory `root`.

    The directories above `root` are not part of the library, so one is used only if its entire name is an instrument
    name. The user's home directory is never used.
    """
    stem = unicodedata.normalize("NFC", path.stem)
    directory_names = _list_directory_names(path.parent, root)
    return PathLabels(
        instrument=_parse_instrument([stem, *directory_names]),
        pitches=_parse_pitches(stem),
        technique=parse_technique(stem) or parse_technique(path.parent.name),
        phrase=not _PHRASE_WORDS.isdisjoint(_split_words(stem)),
    )


def parse_technique(text: str) -> str | None:
    """Return the canonical name of the playing technique in a file name or a manifest cell, or None."""
    words = set(_split_words(text))
    return next((name for name, aliases in reversed(_TECHNIQUES.items()) if words & {name, *aliases}), None)


@lru_cache(maxsize=64)
def _list_directory_names(directory: Path, root: Path) -> list[str]:
    """Return the names of the directories that may hold labels, innermost first."""
    home = Path.home()
    return [
        ancestor.name
        for ancestor in (directory, *directory.parents)
        if not home.is_relative_to(ancestor)
        and (ancestor.is_relative_to(root) or instruments.find_alias([ancestor.name.lower()]))
    ]


def _parse_instrument(names: Sequence[str]) -> str | None:
    """Return the first instrument that `names` state explicitly, or else the first ambiguous match."""
    fallback = None
    for index, name in enumerate(names):
        explicit, ambiguous, has_several_players = _find_instruments(name)
        if has_several_players:
            break
        parent_names = names[index + 1 : index + 2]
        parent_instrument = (
            instruments.load_aliases().get(instruments.find_alias(_split_words(parent_names[0])) or "")
            if parent_names
            else None
        )
        if (
            explicit
            and parent_instrument
            and (parent_instrument.endswith(f"_{explicit}") or (explicit == "piano" and index > 0))
        ):
            return parent_instrument  # "Bass Clarinet/clarinet_C3.wav", and "cello/piano/C3.wav" beside "cello/forte/"
        if explicit:
            return explicit
        fallback = fallback or ambiguous
    return fallback


@lru_cache(maxsize=256)
def _find_instruments(name: str) -> tuple[str | None, str | None, bool]:
    """Return the explicit and the ambiguous instrument in `name`, and whether it denotes several players."""
    words = _split_words(name)
    fields = [field.strip(" 0123456789") for field in re.split(r"[-_.]", name.casefold())]
    explicit, ambiguous = [], []
    for position, alias in _find_aliases(words):
        instrument = instruments.load_aliases()[alias]
        if alias == "piano" and not all(map(str.isdigit, words[:position])):  # also a dynamic
            ambiguous.append(instrument)
        elif alias not in instruments.get_instrument(instrument).abbreviations:
            explicit.append(instrument)
        elif alias in fields:  # "Fl-ord-C4", and not "FL Studio"
            ambiguous.append(instrument)
    is_ensemble = "&" in name or not _ENSEMBLE_WORDS.isdisjoint(words)
    has_several_players = len(set(explicit)) > 1 or (is_ensemble and bool(explicit or ambiguous))
    return next(iter(explicit), None), next(iter(ambiguous), None), has_several_players


def _find_aliases(words: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yield the position and text of each alias in `words`, by longest match: ``bass clarinet`` is one instrument."""
    start = 0
    while start < len(words):
        for length in range(min(_MAX_ALIAS_WORD_COUNT, len(words) - start), 0, -1):
            if alias := instruments.find_alias(words[start : start + length]):
                yield start, alias
                break
        start += length


@lru_cache(maxsize=256)
def _split_words(name: str) -> list[str]:
    """Split `name` into lower-case words and numbers; ``CamelCase`` is two words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFC", name))
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def _parse_pitches(stem: str) -> range | None:
    if (number := _MIDI_PATTERN.search(stem)) and int(number[0]) < 128:
        return range(int(number[0]), int(number[0]) + 1)
    for pattern in _PITCH_PATTERNS:
        if pitch_match := pattern.search(stem):
            lowest, highest = sorted(note_name_to_midi(name or pitch_match[1]) for name in pitch_match.groups())
            return range(lowest, highest + 1) if highest < 128 else None
    return None
