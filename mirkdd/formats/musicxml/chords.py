"""Expand the chords of one voice to timed notes, with grace notes and tremolos."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mirkdd.formats.musicxml.model import Chord, MeasureNote

_GRACE_QUARTERS = 0.125
_MAX_APPOGGIATURA_QUARTERS = 0.5
_MIN_MEASURED_STROKE_QUARTERS = 0.25


def expand_voice(chords: Sequence[Chord], *, starts_section: bool) -> Iterator[MeasureNote]:
    """Yield the notes of one voice in one bar.

    Parameters
    ----------
    chords
        The voice's chords and rests, in document order.
    starts_section
        Whether a jump or a movement boundary may precede the bar, so that no grace note may lie before its bar line.
    """
    timed = [chord for chord in chords if not chord.grace]
    _time_grace_notes(chords, starts_section=starts_section)
    yield from (note for chord in chords if chord.grace for note in _expand_chord(chord))
    index = 0
    while index < len(timed):
        is_pair = [chord.tremolo_type for chord in timed[index : index + 2]] == ["start", "stop"]
        group = timed[index : index + 1 + is_pair]
        yield from _expand_tremolo(group) if group[0].tremolo_type else _expand_chord(group[0])
        index += len(group)


def _time_grace_notes(chords: Sequence[Chord], *, starts_section: bool) -> None:
    """Set the start and length of grace notes in place: before the beat, or on it for a single unslashed one."""
    groups = defaultdict(list)
    for chord in chords:
        if chord.grace:
            groups[chord.start].append(chord)
    principals = {chord.start: chord for chord in chords if not chord.grace and chord.noteheads}
    for position, group in groups.items():
        is_appoggiatura = len(group) == 1 and not group[0].slashed
        step, start = _GRACE_QUARTERS, position - _GRACE_QUARTERS * len(group)
        if (principal := principals.get(position)) and (is_appoggiatura or (starts_section and start < 0)):
            if is_appoggiatura:
                step = min(group[0].note_value or _MAX_APPOGGIATURA_QUARTERS, _MAX_APPOGGIATURA_QUARTERS)
            step, start = min(step, principal.length / 2 / len(group)), position
            principal.start += step * len(group)
            principal.length -= step * len(group)
            for head in principal.noteheads:
                head.length -= step * len(group)
        for index, chord in enumerate(group):
            chord.start = max(start, 0) + index * step if starts_section else start + index * step
            for head in chord.noteheads:
                head.length = step


def _expand_chord(chord: Chord) -> Iterator[MeasureNote]:
    for head in chord.noteheads:
        flags = head.tied, chord.grace, chord.ornament, head.optional, False
        yield MeasureNote(chord.start, head.length, head.midi, head.staff, *flags)


def _expand_tremolo(chords: Sequence[Chord]) -> Iterator[MeasureNote]:
    """Yield each stroke of a measured tremolo on one or two chords, or one long note a pitch for an unmeasured one."""
    first = chords[0]
    span = chords[-1].start + chords[-1].length - first.start
    if first.tremolo_stroke < _MIN_MEASURED_STROKE_QUARTERS:
        for note in (note for chord in chords for note in _expand_chord(chord)):
            yield note._replace(start=first.start, length=span, ornament=True, tremolo=True)
        return
    # Each chord of a two-note tremolo is printed with the value of the whole span.
    stroke_count = max(round((first.note_value or span) / first.tremolo_stroke), len(chords))
    length = span / stroke_count
    for index in range(stroke_count):
        for note in _expand_chord(chords[index % len(chords)]):
            yield note._replace(start=first.start + index * length, length=length, tied=note.tied and not index)
