"""Convert the notation of string harmonics to the pitches that sound."""

from collections.abc import Sequence
from dataclasses import replace

from mirkdd.formats.musicxml.model import Notehead

_PARTIAL_SEMITONES = {7: 19, 5: 24, 4: 28, 9: 28, 12: 12, 3: 31}
"""Semitones from the string's pitch to the touched node, and to the partial that sounds; the most common node first."""
_OPEN_STRINGS = {
    "violin": (76, 69, 62, 55),
    "viola": (69, 62, 55, 48),
    "cello": (57, 50, 43, 36),
    "double_bass": (43, 38, 33, 28),
    "guitar": (64, 59, 55, 50, 45, 40),
}
"""MIDI pitches in the order of MusicXML's string numbers."""


def resolve_harmonics(noteheads: Sequence[Notehead], instrument: str | None) -> list[Notehead]:
    """Replace each touched node of a chord, and the stopped note below it, by the partial that sounds.

    Parameters
    ----------
    noteheads
        The noteheads of one chord, at concert pitch.
    instrument
        The part's instrument, whose open strings determine a natural harmonic.

    Returns
    -------
    list of Notehead
        One notehead for each sounding pitch. A diamond that is no known node, such as a silently depressed piano key,
        keeps its pitch and becomes optional.
    """
    sounding = [head for head in noteheads if head.harmonic_role == "sounding-pitch"]
    others = [head for head in noteheads if head.harmonic_role in (None, "base-pitch")]
    if sounding:
        return sounding + [head for head in others if head.harmonic_role is None]
    for node in (head for head in noteheads if head.harmonic_role == "touching-pitch"):
        strings = _OPEN_STRINGS.get(instrument or "", ())
        can_play_harmonics = bool(strings) or instrument is None or any(head.harmonic_role for head in others)
        stopped = {head.midi: head for head in others} if can_play_harmonics else {}
        if 0 < node.string_number <= len(strings):
            strings = (strings[node.string_number - 1],)
        candidates = (
            (node.midi - interval, partial)
            for fundamentals in (stopped, strings)
            for interval, partial in _PARTIAL_SEMITONES.items()
            if node.midi - interval in fundamentals
        )
        if (match := next(candidates, None)) is None:
            sounding.append(replace(node, optional=True))
            continue
        fundamental, partial = match
        sounding.append(replace(stopped.get(fundamental, node), midi=fundamental + partial))
        # The sounding pitch is often printed as a third notehead.
        others = [head for head in others if head.midi not in (fundamental, fundamental + partial)]
    return sounding + others
