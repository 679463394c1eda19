"""Write notated parts as MusicXML, with music21."""

import re
from collections.abc import Sequence
from fractions import Fraction
from itertools import groupby
from pathlib import Path

from music21 import (
    beam,
    chord,
    clef,
    expressions,
    instrument,
    interval,
    key,
    layout,
    metadata,
    meter,
    note,
    pitch,
    stream,
    tempo,
    tie,
)
from music21.bar import Barline
from music21.musicxml.m21ToXml import ScoreExporter

from mirkdd import instruments
from mirkdd.notation import (
    TICKS_PER_QUARTER,
    Grid,
    NotatedPart,
    Pitch,
    StaffBar,
    Symbol,
    get_alteration,
    get_beat_ticks,
    get_missing_ticks,
    get_written_octave,
    lay_out_part,
)
from mirkdd.notes import Note, Player
from mirkdd.rhythm import Bar, Key, Metre, Rhythm, fifth_to_name

_EMPTY_RHYTHM = Rhythm([Bar(1, 4.0, Metre(4, 4), Key())])
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_CONNECTION_TYPES = {(False, True): "start", (True, True): "continue", (True, False): "stop"}
"""The type of a tie or a beam, by whether it connects to the previous note and to the next."""


def write_musicxml(path: Path, notes: Sequence[Note], lineup: Sequence[Player], rhythm: Rhythm, title: str) -> None:
    """Write a score with a staff for each player, or two for a keyboard, in score order and at written pitch.

    Parameters
    ----------
    path
        The output file, which is overwritten. The same arguments give the same bytes.
    notes
        At sounding pitch. `Note.player` indexes `lineup`.
    lineup
        The players. If it is empty, one empty staff is written.
    rhythm
        The bars, and the tempo map by which the notes are quantised. If it has no bars, one bar of 4/4 is written.
    title
        The movement title. Control characters in it, and in part names, become spaces.
    """
    grid = Grid.from_rhythm(rhythm if rhythm.bars else _EMPTY_RHYTHM)
    score = stream.Score()
    score.metadata = metadata.Metadata(movementName=_INVALID_XML_CHARACTERS.sub(" ", title), composer="")
    players = lineup or [Player("unknown", "other", 0.0, 0)]
    for player_index in _order_players(players, notes):
        player = players[player_index]
        part = lay_out_part(player.instrument, _select_notes(notes, player_index), grid)
        staves = [_build_staff(staff_bars, grid.rhythm.bars, len(part.staves) > 1) for staff_bars in part.staves]
        for staff_index, staff in enumerate(staves):
            _set_instrument(staff, player, part, f"{player_index + 1}-{staff_index + 1}")
            score.insert(0, staff)
        if len(staves) > 1:
            score.insert(0, layout.StaffGroup(staves, symbol="brace", barTogether=True))
    if mark := _build_metronome_mark(grid.rhythm):
        score.parts[0].getElementsByClass(stream.Measure)[0].insert(0, mark)
    exporter = ScoreExporter(score, makeNotation=False)
    for encoding in exporter.parse().iter("encoding"):  # without the date, the output is reproducible
        encoding[:] = [entry for entry in encoding if entry.tag != "encoding-date"]
    path.write_bytes(exporter.asBytes())


def _select_notes(notes: Sequence[Note], player_index: int) -> list[Note]:
    return [candidate for candidate in notes if candidate.player == player_index]


def _order_players(players: Sequence[Player], notes: Sequence[Note]) -> list[int]:
    """Return player indices in the order of a provided score, or else by descending pitch with keyboards last."""

    def get_sort_key(index: int) -> tuple[bool, float]:
        midi = [player_note.midi for player_note in _select_notes(notes, index)]
        return players[index].family == "keyboard", -sum(midi) / max(len(midi), 1)

    return sorted(range(len(players)), key=None if all(player.part for player in players) else get_sort_key)


def _set_instrument(staff: stream.Part, player: Player, part: NotatedPart, staff_id: str) -> None:
    """Set the part name, the MIDI program and the transposition of `staff`."""
    suffix = player.name.removeprefix(player.instrument).replace("_", " ") if player.name else ""
    instrument_title = part.convention.title or player.instrument.replace("_", " ").title()
    element = instrument.Instrument(instrument_title)
    element.partId, element.instrumentId = f"P{staff_id}", f"I{staff_id}"
    element.midiProgram = instruments.get_instrument(player.instrument).program
    if part.convention.semitones:
        element.transposition = interval.Interval(-part.convention.semitones)
    staff.partName = element.partName = _INVALID_XML_CHARACTERS.sub(" ", player.part or instrument_title + suffix)
    staff.atSoundingPitch = False
    staff.insert(0, element)


def _build_metronome_mark(rhythm: Rhythm) -> tempo.MetronomeMark | None:
    """Return the median tempo in notated beats, or None if `rhythm` has no tempo."""
    if not (rhythm.metre and rhythm.tempo_bpm):
        return None
    beat_quarters = get_beat_ticks(rhythm.metre) / TICKS_PER_QUARTER
    tempo_bpm = round(rhythm.tempo_bpm * rhythm.metre.beat_quarters / beat_quarters)
    mark = tempo.MetronomeMark(number=max(tempo_bpm, 1), referent=note.Note(quarterLength=beat_quarters))
    mark.placement = "above"  # type: ignore[assignment]  # music21 declares it as None
    return mark


def _build_staff(staff_bars: list[StaffBar], bars: Sequence[Bar], is_braced: bool) -> stream.Part:
    """Return the measures of one staff, with a clef, key and time signature wherever they change."""
    staff = stream.PartStaff() if is_braced else stream.Part()
    offset, metres = 0.0, _choose_time_signatures(bars)
    for index, (content, bar) in enumerate(zip(staff_bars, bars, strict=True)):
        measure = _build_measure(content, bar)
        if not index or content.clef != staff_bars[index - 1].clef:
            measure.clef = clef.clefFromString(content.clef)
        if not index or content.key != staff_bars[index - 1].key:
            measure.keySignature = key.KeySignature(content.key.fifths).asKey("minor" if content.key.minor else "major")
        if not index or metres[index] != metres[index - 1]:
            measure.timeSignature = meter.TimeSignature(str(metres[index]))
        staff.coreInsert(offset, measure, ignoreSort=True)  # `insert` scans all earlier measures
        offset += bar.quarters
    staff.coreElementsChanged()
    measure.rightBarline = Barline("final")
    return staff


def _choose_time_signatures(bars: Sequence[Bar]) -> list[Metre]:
    """Resize the metre of each irregular bar, except for a pickup and the short bar that a pickup completes."""
    section_end_flags = [*(bar.pickup for bar in bars[1:]), True]
    return [
        bar.metre
        if bar.pickup or (ends_section and bar.quarters < bar.metre.bar_quarters)
        else bar.metre.resize(bar.quarters)
        for bar, ends_section in zip(bars, section_end_flags, strict=True)
    ]


def _build_measure(content: StaffBar, bar: Bar) -> stream.Measure:
    measure = stream.Measure(number=bar.number)
    measure.paddingLeft = bar.missing_quarters
    if bar.pickup:
        measure.showNumber = stream.enums.ShowNumber.NEVER
    accidentals = _find_accidentals(content)
    for voice_index, symbols in enumerate(content.voices):
        voice = stream.Voice(id=str(voice_index + 1)) if len(content.voices) > 1 else measure
        events = [_build_event(symbol, accidentals) for symbol in symbols]
        for symbol, event in zip(symbols, events, strict=True):
            if voice is not measure and isinstance(event, note.NotRest):
                event.stemDirection = "down" if voice_index else "up"
            if isinstance(event, note.Rest):  # by default, music21 searches the staff for each rest's time signature
                event.fullMeasure = len(events) == 1
            voice.insert(Fraction(symbol.start, TICKS_PER_QUARTER), event)
        _add_beams(symbols, events, bar)
        if voice is not measure:
            measure.insert(0, voice)
    return measure


def _find_accidentals(content: StaffBar) -> set[tuple[int, Pitch]]:
    """Return the start and pitch of the notes that need an accidental, which applies to all voices of the bar."""
    signature = {fifth % 7: fifth for fifth in range(content.key.fifths - 1, content.key.fifths + 6)}  # by letter
    current_spellings: dict[tuple[int, int], int] = {}  # by letter and octave
    accidentals = set()
    symbols = (symbol for voice in content.voices for symbol in voice if not symbol.is_tied_to_previous)
    for start, spelling in sorted((symbol.start, spelling) for symbol in symbols for spelling in symbol.pitches):
        letter, octave = spelling.fifth % 7, get_written_octave(*spelling)
        if spelling.fifth != current_spellings.get((letter, octave), signature[letter]):
            accidentals.add((start, spelling))
        current_spellings[letter, octave] = spelling.fifth
    return accidentals


def _build_event(symbol: Symbol, accidentals: set[tuple[int, Pitch]]) -> note.GeneralNote:
    """Convert `symbol` to a music21 note, chord or rest."""
    pitches = []
    for spelling in symbol.pitches:
        converted = pitch.Pitch(f"{fifth_to_name(spelling.fifth)[0]}{get_written_octave(*spelling)}")
        converted.accidental = pitch.Accidental(get_alteration(spelling.fifth))
        converted.accidental.displayStatus = (symbol.start, spelling) in accidentals
        pitches.append(converted)
    event = chord.Chord(pitches) if len(pitches) > 1 else note.Note(pitches[0]) if pitches else note.Rest()
    event.quarterLength = Fraction(symbol.ticks, TICKS_PER_QUARTER)
    if tie_type := _CONNECTION_TYPES.get((symbol.is_tied_to_previous, symbol.is_tied_to_next)):
        event.tie = tie.Tie(tie_type)
    if symbol.has_fermata:
        event.expressions.append(fermata := expressions.Fermata())
        fermata.type = "upright"
    if symbol.is_hidden:
        event.style.hideObjectOnPrint = True
    return event


def _add_beams(symbols: list[Symbol], events: list[note.GeneralNote], bar: Bar) -> None:
    """Beam the short notes of each beat, and bracket its triplets."""
    beat_ticks, missing_ticks = get_beat_ticks(bar.metre), get_missing_ticks(bar)
    pairs = zip(symbols, events, strict=True)
    for _, beat_pairs in groupby(pairs, lambda pair: (pair[0].start + missing_ticks) // beat_ticks):
        beat_events = [event for _, event in beat_pairs]
        if len(triplets := [event.duration.tuplets[0] for event in beat_events if event.duration.tuplets]) > 1:
            triplets[0].type, triplets[-1].type = "start", "stop"
        beams = beam.Beams.naiveBeams(beat_events)
        beam_counts = [0, *(len(event_beams or ()) for event_beams in beams), 0]
        for index, (event, event_beams) in enumerate(zip(beat_events, beams, strict=True)):
            previous_count, next_count = beam_counts[index], beam_counts[index + 2]
            if event_beams and (previous_count or next_count) and isinstance(event, note.NotRest):
                hook = "partial-left" if previous_count else "partial-right"
                for level in event_beams.getNumbers():
                    beam_type = _CONNECTION_TYPES.get((previous_count >= level, next_count >= level), hook)
                    event_beams.setByNumber(level, beam_type)
                event.beams = event_beams
