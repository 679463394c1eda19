"""Parse the ``<measure>`` elements of one part into notes at concert pitch.

``<pitch>`` already includes key signatures, accidentals, octave clefs and octave shifts, so only ``<transpose>`` is
applied to it.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from xml.etree.ElementTree import Element

from mirkdd.errors import InputError
from mirkdd.formats.musicxml.chords import expand_voice
from mirkdd.formats.musicxml.document import get_note_value, get_number, get_text
from mirkdd.formats.musicxml.harmonics import resolve_harmonics
from mirkdd.formats.musicxml.model import Chord, Measure, MeasureNote, Notehead
from mirkdd.formats.musicxml.similes import SimileExpander
from mirkdd.rhythm import Key, Metre
from mirkdd.score import MAX_BAR_QUARTERS, MAX_SCORE_NOTES, Part, transpose_key, validate_metre

_STEP_SEMITONES = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}
_ORNAMENT_TAG = re.compile("trill-mark|wavy-line|turn|mordent|shake|schleifer|haydn")
_HARMONIC_ROLES = ("base-pitch", "touching-pitch", "sounding-pitch")
_INDEFINITE_NOTEHEADS = ("none", "slash", "x", "cross")
_MAX_VALUE_RATIO = 100
"""Tuplets change a note's printed value by far less, even in a cadenza that is compressed into one beat."""


class PartParser:
    """The parser state of one part: the attributes in force, and the measures parsed so far.

    Parameters
    ----------
    location
        The file and the part, as a prefix for error messages.
    part
        The part, whose instrument determines its natural harmonics.
    max_note_count
        How many notes the part may have once tremolos and repeated bars are expanded.
    """

    def __init__(self, location: str, part: Part, max_note_count: int) -> None:
        self._location = location
        self._instrument = part.instrument or part.likely_instrument
        self._remaining_note_count = max_note_count
        self._measures: list[Measure] = []
        self._similes = SimileExpander()
        self._divisions = 1.0
        self._metre = Metre(4, 4)
        self._key = Key()
        # Keyed by staff number. The transposition of the key None applies to all other staves.
        self._transpositions: dict[str | None, int] = {None: 0}
        self._doublings: dict[str | None, int] = {None: 0}  # the semitones of <double>, keyed likewise
        self._staff_types: dict[str, str] = {}
        self._clefs: dict[str, str] = {}

    def parse_measures(self, elements: Iterable[Element], section_starts: Collection[int]) -> list[Measure]:
        """Parse the part's measures. `section_starts` has the indices of those that a jump may precede."""
        for index, element in enumerate(elements):
            location = f"{self._location}, bar {element.get('number', index + 1)}"
            try:
                self._parse_measure(element, location, starts_section=index in section_starts)
            except ValueError as error:
                raise InputError(f"{location} cannot be read as MusicXML: {error}") from None
        return self._measures

    def _parse_measure(self, element: Element, location: str, *, starts_section: bool) -> None:
        voices: dict[str, list[Chord]] = defaultdict(list)
        chord = None
        position = printed_end = padded_end = 0.0
        for child in element:
            if child.tag == "attributes":
                self._parse_attributes(child, location, position)
            elif child.tag == "backup":
                position = max(round(position - self._parse_duration(child), 9), 0.0)
            elif child.tag == "forward":
                position = round(position + self._parse_duration(child), 9)
            elif child.tag == "note":
                length = self._parse_duration(child)
                if chord is None or child.find("chord") is None:
                    chord = _create_chord(child, position, length)
                    voices[chord.voice].append(chord)
                    position = round(position + length, 9)
                    printed_end = printed_end if _is_padding(child, chord) else max(printed_end, position)
                self._parse_note(child, chord, length)
            padded_end = max(padded_end, position)
        if printed_end > MAX_BAR_QUARTERS:
            raise ValueError(f"it lasts {printed_end:,.0f} quarter notes, and the limit is {MAX_BAR_QUARTERS:,}")
        self._validate_divisions([chord for chords in voices.values() for chord in chords])
        semitones = self._transpositions.get("1", self._transpositions[None])
        padded_end = min(padded_end, self._metre.bar_quarters)
        key = transpose_key(self._key, semitones)
        self._measures.append(Measure([], printed_end, padded_end, self._metre, key, semitones % 12 != 0))
        for chords in voices.values():
            for chord in chords:
                if any(head.harmonic_role for head in chord.noteheads):
                    chord.noteheads = resolve_harmonics(chord.noteheads, self._instrument)
            self._add_notes(self._add_doublings(expand_voice(chords, starts_section=starts_section)))
        measure = self._measures[-1]
        note_count = len(measure.notes)
        self._add_notes(self._similes.copy_notes(self._measures))
        if len(measure.notes) > note_count:
            measure.printed_quarters = measure.quarters  # the rests under the sign stand for music

    def _validate_divisions(self, chords: Iterable[Chord]) -> None:
        """Raise `ValueError` if every note of a bar is far longer, or far shorter, than its printed value."""
        ratios = [
            chord.length / chord.note_value for chord in chords if chord.noteheads and chord.note_value and chord.length
        ]
        if len(ratios) > 1 and (min(ratios) > _MAX_VALUE_RATIO or max(ratios) < 1 / _MAX_VALUE_RATIO):
            raise ValueError(
                f"at <divisions> {self._divisions:.15g}, its notes last {ratios[0]:.3g} times their printed values; "
                "correct <divisions>"
            )

    def _add_doublings(self, notes: Iterable[MeasureNote]) -> Iterator[MeasureNote]:
        """Yield each note, and its octave if its staff has ``<double>``, as in a part for cello and double bass."""
        for note in notes:
            yield note
            semitones = self._doublings.get(note.staff, self._doublings[None])
            if semitones and 0 <= note.midi + semitones <= 127:
                yield note._replace(midi=note.midi + semitones)

    def _add_notes(self, notes: Iterable[MeasureNote]) -> None:
        for note in islice(notes, self._remaining_note_count + 1):
            self._remaining_note_count -= 1
            if note.length > 0:
                self._measures[-1].notes.append(note)
        if self._remaining_note_count < 0:
            raise InputError(
                f"{self._location}: with tremolos and repeated bars written out, the score exceeds the limit of "
                f"{MAX_SCORE_NOTES:,} notes; give one movement at a time"
            )

    def _parse_duration(self, element: Element) -> float:
        """Return the length in quarter notes of a ``<note>``, ``<backup>`` or ``<forward>``."""
        if element.find("grace") is not None:
            return 0.0
        duration = get_number(element, "duration", 0)
        quarters = duration / self._divisions
        if not 0 <= quarters <= MAX_BAR_QUARTERS:
            raise ValueError(
                f"<duration> {duration:.15g} at <divisions> {self._divisions:.15g} is {quarters:,.15g} quarter notes, "
                f"and must be 0 to {MAX_BAR_QUARTERS:,}; correct one of the two values"
            )
        return quarters

    def _parse_attributes(self, attributes: Element, location: str, position: float) -> None:
        self._divisions = get_number(attributes, "divisions", self._divisions)
        if self._divisions <= 0:
            raise ValueError(f"<divisions> must be positive, got {self._divisions:g}")
        if (time := attributes.find("time")) is not None and (metre := _parse_metre(time)):
            self._metre = validate_metre(location, metre)
        if (key := attributes.find("key")) is not None and get_text(key, "fifths"):
            fifths = round(get_number(key, "fifths"))
            self._key = Key(fifths if abs(fifths) <= 7 else (fifths + 5) % 12 - 5, get_text(key, "mode") == "minor")
        for transpose in attributes.iterfind("transpose"):
            if transpose.get("number") is None:
                self._transpositions.clear()
                self._doublings.clear()
            semitones = get_number(transpose, "chromatic", 0) + 12 * get_number(transpose, "octave-change", 0)
            self._transpositions[transpose.get("number")] = round(min(max(semitones, -128), 128))
            double = transpose.find("double")
            doubling = 0 if double is None else 12 if double.get("above") == "yes" else -12
            self._doublings[transpose.get("number")] = doubling
        for details in attributes.iterfind("staff-details[staff-type]"):
            self._staff_types[details.get("number", "1")] = get_text(details, "staff-type")
        for clef in attributes.iterfind("clef"):
            self._clefs[clef.get("number", "1")] = get_text(clef, "sign")
        for style in attributes.iterfind("measure-style"):
            self._similes.read_style(style, position, self._metre.beat_quarters)

    def _parse_note(self, note: Element, chord: Chord, length: float) -> None:
        """Add the note's pitch and ornaments to `chord`, unless it is a rest, a drum or a duplicate in tablature."""
        pitch, staff = note.find("pitch"), get_text(note, "staff") or "1"
        staff_type = self._staff_types.get(staff)
        is_hidden, is_cue = note.get("print-object") == "no", note.find("cue") is not None
        if (
            pitch is None
            or staff_type == "alternate"
            or self._clefs.get(staff) == "percussion"
            or (is_hidden and is_cue)
        ):
            return
        shape, note_type = _parse_notehead_shape(note), note.find("type")
        is_small = note_type is not None and note_type.get("size") == "cue" and not chord.grace
        head = Notehead(
            midi=_parse_pitch(pitch, self._transpositions.get(staff, self._transpositions[None])),
            length=length,
            staff=staff,
            tied=any(tie.get("type") in ("stop", "continue") for tag in ("tie", "tied") for tie in note.iter(tag)),
            optional=is_cue
            or is_small
            or is_hidden
            or shape in _INDEFINITE_NOTEHEADS
            or staff_type in ("ossia", "cue"),
            harmonic_role="touching-pitch" if shape == "diamond" else None,
        )
        chord.noteheads.append(head)
        for notations in note.findall("notations"):
            for mark in notations.iter():
                if mark.tag in _HARMONIC_ROLES and (shape != "diamond" or mark.tag == "sounding-pitch"):
                    head.harmonic_role = mark.tag
                elif mark.tag == "string" and (mark.text or "").strip().isdecimal():
                    head.string_number = int(mark.text or 0)
                elif mark.tag == "tremolo":
                    chord.tremolo_type = mark.get("type", "single")
                    chord.tremolo_stroke = _get_stroke_value(note, mark)
                elif _ORNAMENT_TAG.search(mark.tag):
                    chord.ornament = True


def _create_chord(note: Element, start: float, length: float) -> Chord:
    grace = note.find("grace")
    slashed = grace is not None and grace.get("slash") == "yes"
    return Chord(
        start, length, get_text(note, "voice"), grace is not None, slashed, get_note_value(note, "type", "dot")
    )


def _parse_notehead_shape(note: Element) -> str:
    """Return the ``<notehead>`` value. MuseScore writes some diamonds as ``other``, with the name of a SMuFL glyph."""
    glyph = note.find("notehead[@smufl]")
    is_diamond = glyph is not None and glyph.attrib["smufl"].startswith("noteheadDiamond")
    return "diamond" if is_diamond else get_text(note, "notehead")


def _is_padding(note: Element, chord: Chord) -> bool:
    """Return whether `note` is a hidden or whole-bar rest, whose duration need not be that of the bar."""
    rest = note.find("rest")
    return rest is not None and (
        note.get("print-object") == "no" or rest.get("measure") == "yes" or not (chord.start or chord.note_value)
    )


def _parse_pitch(pitch: Element, transposition: int) -> int:
    """Return the sounding MIDI pitch. A microtone is rounded to a semitone."""
    step = get_text(pitch, "step").upper()
    if step not in _STEP_SEMITONES:
        raise ValueError(f"<step> must be a letter from A to G, got {step[:40]!r}")
    octave, alter = get_number(pitch, "octave"), get_number(pitch, "alter", 0)
    midi = 12 * (octave + 1) + _STEP_SEMITONES[step] + round(alter) + transposition
    if not 0 <= midi <= 127:
        raise ValueError(
            f"{step}{octave:g} with <alter> {alter:g} and <transpose> {transposition} is outside MIDI's 0 to 127"
        )
    return round(midi)


def _parse_metre(time: Element) -> Metre | None:
    """Sum an additive or composite time signature, such as 3+2/8 or 2/4+3/8. Return None if it has no numbers."""
    terms = [
        (sum(map(int, re.findall(r"\d+", beats.text or ""))), sum(map(int, re.findall(r"\d+", unit.text or ""))))
        for beats, unit in zip(time.iterfind("beats"), time.iterfind("beat-type"), strict=False)
    ]
    if not terms or not all(count and unit for count, unit in terms):
        return None
    denominator = max(unit for _, unit in terms)
    return Metre(sum(count * denominator // unit for count, unit in terms), denominator)


def _get_stroke_value(note: Element, tremolo: Element) -> float:
    """Return the printed value of one stroke, or 0 if unmeasured. The note's own flags add to the tremolo's marks."""
    mark_count = (tremolo.text or "").strip()
    if tremolo.get("type") == "unmeasured" or mark_count not in ("1", "2"):
        return 0.0
    return min(get_note_value(note, "type") or 1.0, 1.0) / 2 ** int(mark_count)
