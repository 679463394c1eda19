"""Number the bars and detect the movements of a file. MusicXML has no element for a movement boundary."""

import re
from collections.abc import Sequence

from mirkdd.formats.musicxml.marks import BarMarks
from mirkdd.score import Movement

_NUMBERED_HEADING = re.compile(
    r"(?:(?:Movement|Mvt\.?|No\.?|Nr\.?) ?(?:\d+|[IVX]+)|[IVX]+)(?:[.:] ?|$| (?=[A-Z][a-z]))"
)
_TEMPO_SUFFIX = re.compile(r"[\s(\[=\ue000-\uf8ff].{0,3}=.*|[\s(\[\ue000-\uf8ff]+$")


def parse_bar_numbers(bars: Sequence[BarMarks]) -> list[int]:
    """Return each bar's number. An uncounted bar, labelled like ``X1``, has the number of the bar before it."""
    numbers = [0]
    for bar in bars:
        match = re.match(r"\d{1,9}", bar.label)
        numbers.append(int(match[0]) if match else numbers[-1] + (not bar.label))
    return numbers[1:]


def detect_movements(bars: Sequence[BarMarks], file_title: str) -> tuple[Movement, ...]:
    """Split the bars into movements.

    A movement starts where the bar numbers restart, or after a final barline with a heading such as ``II.``. In a file
    whose bar numbers never restart, a final barline followed by a time signature suffices. A trio, a variation and the
    music after a Fine continue their movement, unless they have a numbered heading.

    Parameters
    ----------
    bars
        The marks of each bar; at least one.
    file_title
        The text of ``<movement-title>``, which titles a file with a single movement.
    """
    numbers = parse_bar_numbers(bars)
    restarts = {index for index in range(1, len(bars)) if numbers[index] <= 1 < numbers[index - 1]}
    for index in sorted(restarts):
        if numbers[index] == 1 and not bars[index - 1].label[:1].isdecimal() and bars[index - 2].ends_section:
            restarts ^= {index, index - 1}  # the movement starts with an uncounted pickup
    starts = [0]
    for index in range(1, len(bars)):
        previous, signs = bars[index - 1].signs, bars[index].signs
        if _find_heading(bars[index]):
            is_start = index in restarts or "final-barline" in previous
        elif "subsection" in signs or "fine" in previous:
            is_start = False
        elif restarts:
            is_start = index in restarts
        else:
            is_start = "final-barline" in previous and "backward-repeat" not in previous and "time-signature" in signs
        if is_start:
            starts.append(index)
    if len(starts) == 1 and file_title:
        return (Movement(0, file_title),)
    return tuple(Movement(index, _build_title(bars[index])) for index in starts)


def _find_heading(bar: BarMarks) -> str:
    return next((text for text in bar.texts if _NUMBERED_HEADING.match(text)), "")


def _build_title(bar: BarMarks) -> str | None:
    """Join the numbered heading and the tempo text, without its metronome mark: ``III. Menuetto Allegro``."""
    texts = dict.fromkeys((_find_heading(bar), bar.tempo_text))
    return " ".join(_TEMPO_SUFFIX.sub("", text) for text in texts).strip() or None
