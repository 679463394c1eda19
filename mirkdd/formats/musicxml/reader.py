"""Read a MusicXML file into a `Score`, by walking its element tree."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from mirkdd.errors import InputError
from mirkdd.formats.musicxml.auxiliary_parts import find_auxiliary_parts, merge_auxiliary_parts
from mirkdd.formats.musicxml.document import get_text, open_musicxml
from mirkdd.formats.musicxml.jumps import list_jumps
from mirkdd.formats.musicxml.marks import BarMarks, collect_marks
from mirkdd.formats.musicxml.model import Measure
from mirkdd.formats.musicxml.movements import detect_movements, parse_bar_numbers
from mirkdd.formats.musicxml.parts import PartParser
from mirkdd.instruments import load_aliases
from mirkdd.players import PartDescription, get_program_sounds, identify_instrument, resolve_ranges
from mirkdd.rhythm import Bar, Rhythm
from mirkdd.score import MAX_SCORE_NOTES, Score, build_note_array, create_part, validate_part_count

_DEFAULT_BPM = 100.0
_ROUNDING_QUARTERS = 0.03
"""Exporters round the durations of tuplets, so a full bar may differ from its metre by this much."""
_MIN_LYRIC_FRACTION = 0.3


def read_musicxml(path: Path, known_instruments: Collection[str]) -> Score:
    """Read a MusicXML file.

    Parameters
    ----------
    path
        A ``.musicxml``, ``.xml`` or ``.mxl`` file.
    known_instruments
        The instruments that the store has learnt, which part names may refer to.

    Returns
    -------
    Score
        The parts that have pitched notes, at concert pitch, with one bar for each ``<measure>``.

    Raises
    ------
    InputError
        If the file is malformed, exceeds a limit, or has no pitched notes.
    """
    root = open_musicxml(path)
    elements = [part for part in root.iterfind("part") if part.find("measure/note/pitch") is not None]
    if not elements:
        raise InputError(f"{path} holds no notes (drums do not count)")
    validate_part_count(str(path), len(elements))
    marks = collect_marks(root.findall("part"))
    movements = detect_movements(marks, get_text(root, "movement-title"))
    movement_starts = {movement.first_bar_index for movement in movements}
    jumps = list_jumps(marks, movements)
    section_starts = movement_starts | {index for source, target in jumps for index in (source + 1, target)}

    entries_by_id = {entry.get("id"): entry for entry in root.iter("score-part")}
    entries = [entries_by_id.get(part.get("id"), Element("score-part")) for part in elements]
    descriptions = list(map(_describe_part, entries, elements, strict=True))
    parts = [
        create_part(
            description.title, instrument or identify_instrument(description, known_instruments), description.sound
        )
        for description, instrument in zip(descriptions, resolve_ranges(descriptions), strict=True)
    ]
    measure_lists, remaining_note_count = [], MAX_SCORE_NOTES
    for number, (element, part) in enumerate(zip(elements, parts, strict=True), 1):
        parser = PartParser(f"{path}, part {part.name or number}", part, remaining_note_count)
        measure_lists.append(parser.parse_measures(element.iterfind("measure"), section_starts))
        remaining_note_count -= sum(len(measure.notes) for measure in measure_lists[-1])

    rhythm = _apply_tempo(tuple(_build_bars(measure_lists, marks, movement_starts)), marks)
    notes = build_note_array(
        (max(round(bar_line + min(note.start, measure.quarters), 9), 0), note.length, note.midi, index, *note[4:])
        for index, measures in enumerate(measure_lists)
        for bar_line, measure in zip(rhythm.bar_lines.tolist(), measures, strict=False)
        for note in measure.notes
    )
    auxiliary_indices = find_auxiliary_parts(parts, entries, measure_lists, known_instruments)
    notes = _remove_doubled_cues(merge_auxiliary_parts(notes, parts, auxiliary_indices))
    part_indices, notes["part"] = np.unique(notes["part"], return_inverse=True)
    return Score(str(path), tuple(parts[index] for index in part_indices), notes, rhythm, jumps, movements=movements)


def _describe_part(entry: Element, part: Element) -> PartDescription:
    syllable_count = sum(any(map(str.isalpha, text.text or "")) for text in part.iterfind("measure/note/lyric/text"))
    is_sung = syllable_count > _MIN_LYRIC_FRACTION * sum(1 for _ in part.iter("pitch"))
    return PartDescription(
        title=get_text(entry, "part-name"),
        sound=_identify_sound(entry),
        instrument_name=get_text(entry, "*/instrument-name"),
        has_lyrics=is_sung and get_text(part, "measure/attributes/staves") in ("", "1"),
    )


def _identify_sound(entry: Element) -> str | None:
    """Return the instrument or section of a part's MIDI program, or else of a sound id like ``wind.reed.oboe``."""
    if re.fullmatch(r"\d{1,3}", program := get_text(entry, "midi-instrument/midi-program")):
        return get_program_sounds().get(int(program) - 1)
    family, *names = get_text(entry, "*/instrument-sound").split(".")
    if family == "voice":
        return "voice"
    words = names[1:2] if family == "wind" else names[:1]
    return load_aliases().get("".join(words).replace("-", "_"))


def _build_bars(
    measure_lists: Sequence[list[Measure]], marks: Sequence[BarMarks], movement_starts: Collection[int]
) -> Iterator[Bar]:
    """Yield each bar, with the first metre that fits its length and the key of the first non-transposing part."""
    numbers = parse_bar_numbers(marks)
    follows_incomplete_bar = False
    for index, number in enumerate(numbers):
        # A percussion part may have more measures than any pitched part.
        measures = [part_measures[index] for part_measures in measure_lists if index < len(part_measures)] or [
            max(measure_lists, key=len)[-1]
        ]
        key = min(measures, key=lambda measure: measure.transposing).key
        opens_section = index in movement_starts or (marks[index - 1].ends_section and not marks[index].ends_section)
        # Finale pads even a pickup or a split bar to the length of its metre.
        is_split = follows_incomplete_bar or numbers[index + 1 : index + 2] == [number]
        quarters = _get_bar_length(measures, may_be_short=opens_section or is_split or marks[index].ends_section)
        metre = min((measure.metre for measure in measures), key=lambda metre: metre.bar_quarters != quarters)
        is_short = quarters < metre.bar_quarters
        pickup = is_short and (opens_section or follows_incomplete_bar)
        follows_incomplete_bar = is_short and not pickup
        yield Bar(number, round(quarters, 8), metre, key, pickup)


def _get_bar_length(measures: Sequence[Measure], *, may_be_short: bool) -> float:
    """Return the length in quarter notes of a bar, from its measure in each part. Padding counts in a regular bar."""
    quarters = max(
        measure.printed_quarters for measure in [candidate for candidate in measures if candidate.notes] or measures
    )
    if not (quarters and may_be_short):
        quarters = max(quarters, *(measure.padded_quarters for measure in measures))
    nominal = measures[0].metre.bar_quarters
    return nominal if quarters < _ROUNDING_QUARTERS or abs(quarters - nominal) < _ROUNDING_QUARTERS else quarters


def _apply_tempo(bars: tuple[Bar, ...], marks: Sequence[BarMarks]) -> Rhythm:
    """Time the bars. A tempo mark applies from the start of its bar, and the first one also to the bars before it."""
    bpm = next((mark.bpm for mark in marks if mark.bpm), _DEFAULT_BPM)
    durations_s = [0.0]
    for bar, mark in zip(bars, marks, strict=True):
        bpm = mark.bpm or bpm
        durations_s.append(bar.quarters * 60 / bpm)
    return Rhythm(bars, np.cumsum(durations_s), Rhythm(bars).bar_lines)


def _remove_doubled_cues(notes: np.ndarray) -> np.ndarray:
    """Resolve the optional notes that have the onset and pitch of a required note, which no recording can decide.

    In the same part, such a note is a second voice's unison and becomes required. In another part, it is a cue.
    """
    required = notes[~notes["optional"]]
    keys = notes["start"].round(6) + 1j * notes["midi"]
    required_keys = required["start"].round(6) + 1j * required["midi"]
    notes["optional"] &= ~np.isin(keys + 1000j * notes["part"], required_keys + 1000j * required["part"])
    return notes[~(notes["optional"] & np.isin(keys, required_keys))]
