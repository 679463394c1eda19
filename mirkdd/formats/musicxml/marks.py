"""Collect the marks that apply to a whole bar, from all parts: barlines, jump signs, headings and tempo."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from mirkdd.formats.musicxml.document import get_note_value, get_text

_MIN_BPM, _MAX_BPM = 10, 1000
_SOUND_ATTRIBUTES = ("dacapo", "dalsegno", "segno", "coda", "tocoda", "fine", "forward-repeat")
_TEXT_SIGNS = {
    "dacapo": re.compile(r"\bD\. ?C\b|^DC\b|(?i:\bda ?capo\b)|\U0001d10a|\ue046"),
    "dalsegno": re.compile(r"\bD\. ?S\b|^DS\b|(?i:\bdal ?segno\b)|\U0001d109|\ue045"),
    "tocoda": re.compile(r"^\W*(to|al|alla|zur) (coda|[\U0001d10c\ue048Ø])", re.IGNORECASE),
    "fine": re.compile(r"^\W*(fine|fin|ende)\W*$", re.IGNORECASE),
    # The symbols in Unicode, in SMuFL, and in the music fonts of Sibelius and Finale.
    "segno": re.compile(r"^[\U0001d10b\ue047$%]$"),
    "coda": re.compile(r"^[\U0001d10c\ue048ØÞ]$|^\W*coda\W*$", re.IGNORECASE),
    "subsection": re.compile(
        r"^\W*(trio|alternativo|minore|maggiore|double|coda|var|variation|variazione|m[ei]nuett?o? (ii|2))\b",
        re.IGNORECASE,
    ),
}
_MARKUP = re.compile(r"<[^<>]*>")  # MuseScore leaves its own font tags in <words>


@dataclass
class BarMarks:
    """The marks of one bar, merged over all parts."""

    label: str = ""
    """The ``number`` attribute, such as ``12``, ``12a`` or ``X1``."""
    signs: set[str] = field(default_factory=set)
    """The keys of `_TEXT_SIGNS`, and ``forward-repeat``, ``backward-repeat``, ``ending-start``, ``ending-stop``,
    ``double-barline``, ``final-barline`` and ``time-signature``."""
    texts: list[str] = field(default_factory=list)
    tempo_text: str = ""
    bpm: float | None = None
    """Quarter notes a minute."""

    @property
    def ends_section(self) -> bool:
        """Whether the bar ends with a double barline, a final barline or a repeat sign."""
        return not self.signs.isdisjoint(("double-barline", "final-barline", "backward-repeat"))


def collect_marks(parts: Sequence[Element]) -> list[BarMarks]:
    """Return the marks of each bar of the longest of the ``<part>`` elements."""
    measure_lists = [part.findall("measure") for part in parts]
    bars = [BarMarks(measure.get("number", "").strip()) for measure in max(measure_lists, key=len, default=[])]
    padded = [BarMarks(), *bars, BarMarks()]
    for measures in measure_lists:
        for index, measure in enumerate(measures):
            previous, current, following = padded[index : index + 3]
            for element in measure:
                if element.tag == "barline":
                    location = element.get("location", "right")
                    before, after = (previous, current) if location == "left" else (current, following)
                    _read_barline(element, current, before, after)
                elif element.tag in ("direction", "sound"):
                    _read_direction(element, current)
                elif element.tag == "attributes" and element.find("time") is not None:
                    current.signs.add("time-signature")
    return bars


def _read_barline(barline: Element, current: BarMarks, before: BarMarks, after: BarMarks) -> None:
    """Add a barline's signs to the bar that contains it, or to the bar `before` or `after` it."""
    for element in barline:
        if element.tag == "repeat" and element.get("direction") == "forward":
            after.signs.add("forward-repeat")
        elif element.tag == "repeat":
            before.signs.add("backward-repeat")
        elif element.tag == "ending":
            current.signs.add("ending-start" if element.get("type") == "start" else "ending-stop")
        elif element.tag in ("segno", "coda"):
            after.signs.add(element.tag)
    if (style := get_text(barline, "bar-style")) in ("light-light", "light-heavy", "heavy-heavy"):
        before.signs.add("final-barline" if style == "light-heavy" else "double-barline")


def _read_direction(direction: Element, bar: BarMarks) -> None:
    words = "".join(element.text or "" for element in direction.iter() if element.tag in ("words", "rehearsal"))
    signs = {element.tag for element in direction.iter() if element.tag in ("segno", "coda")}
    if text := " ".join(_MARKUP.sub("", words).split()):
        bar.texts.append(text)
        signs |= {sign for sign, pattern in _TEXT_SIGNS.items() if pattern.search(text)}
    tempos = [
        (get_note_value(metronome, "beat-unit", "beat-unit-dot") or 0) * _find_number(get_text(metronome, "per-minute"))
        for metronome in direction.iter("metronome")
    ]
    for sound in direction.iter("sound"):
        signs |= {name for name in _SOUND_ATTRIBUTES if sound.get(name, "no") != "no"}
        tempos.append(_find_number(sound.get("tempo", "")))
    if signs & {"dacapo", "dalsegno", "tocoda"}:
        signs -= {"segno", "coda"}  # the symbol is part of the instruction, not its target
    bar.signs |= signs
    if bar.bpm is None and (valid_tempos := [bpm for bpm in tempos if _MIN_BPM <= bpm <= _MAX_BPM]):
        bar.bpm, bar.tempo_text = valid_tempos[-1], text


def _find_number(text: str) -> float:
    """Return the first number in a text such as ``c. 60-66``, or 0."""
    match = re.search(r"\d+(\.\d+)?", text)
    return float(match[0]) if match else 0.0
