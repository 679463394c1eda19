"""Lay out a player's notes as a notated part of staves, bars, voices and symbols, independent of any file format."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from mirkdd import instruments
from mirkdd.notation.conventions import Convention, choose_clefs, choose_convention
from mirkdd.notation.grid import TICKS_PER_QUARTER, Grid, get_beat_ticks, get_missing_ticks
from mirkdd.notation.note_values import split_into_note_values
from mirkdd.notation.quantization import QuantizedNote, quantize_notes
from mirkdd.notation.spelling import spell_pitches
from mirkdd.notation.voices import Chord, build_one_voice, build_two_voices, split_hands
from mirkdd.rhythm import Bar, Key, TimedNote


class Pitch(NamedTuple):
    """A written pitch: its MIDI number, and its spelling as an index on the line of fifths."""

    midi: int
    fifth: int


@dataclass(frozen=True)
class Symbol:
    """A note, a chord or, with no pitches, a rest. `start` counts ticks from the start of its bar."""

    start: int
    ticks: int
    pitches: Sequence[Pitch] = ()
    is_tied_to_previous: bool = False
    is_tied_to_next: bool = False
    has_fermata: bool = False
    is_hidden: bool = False


@dataclass(frozen=True)
class StaffBar:
    """One bar of one staff, with its clef and its written key."""

    clef: str
    key: Key
    voices: list[list[Symbol]]
    """One voice, or an upper and a lower. Each fills the bar."""


@dataclass(frozen=True)
class NotatedPart:
    """The notation of one player."""

    convention: Convention
    staves: list[list[StaffBar]]
    """From the top staff down, each with an entry per bar of the grid."""


def lay_out_part(instrument: str, notes: Sequence[TimedNote], grid: Grid) -> NotatedPart:
    """Quantise and spell the notes of one player, and distribute them over staves, bars and voices.

    Parameters
    ----------
    instrument
        The player's instrument name, which determines the staves, the clefs and the transposition.
    notes
        At sounding pitch, in any order. It may be empty.
    grid
        The bars and beats of the recording.

    Returns
    -------
    NotatedPart
        At written pitch.
    """
    convention = choose_convention(instrument, [note.midi for note in notes])
    quantized = quantize_notes(notes, grid) if notes else []
    keys = [_transpose_signature(bar.key, convention.fifths) for bar in grid.rhythm.bars]
    written_midi = [note.midi + convention.semitones for note in quantized]
    note_bars = grid.rhythm.find_bar_indices([note.start / TICKS_PER_QUARTER for note in quantized])
    fifths = spell_pitches(written_midi, [keys[index] for index in note_bars]) if quantized else []
    pitches = dict(zip(quantized, map(Pitch, written_midi, fifths, strict=True), strict=True))

    staff_count = len(convention.staves)
    notes_by_staff = split_hands(quantized) if quantized and staff_count == 2 else [quantized] * staff_count
    build_voices = build_two_voices if instruments.get_instrument(instrument).plays_chords else build_one_voice
    staves = []
    for clefs, staff_notes in zip(convention.staves, notes_by_staff, strict=True):
        bars = list(_split_into_bars(build_voices(staff_notes, grid), grid, pitches))
        midi_by_bar = [[pitch.midi for voice in bar for symbol in voice for pitch in symbol.pitches] for bar in bars]
        staves.append(list(map(StaffBar, choose_clefs(clefs, midi_by_bar), keys, bars, strict=True)))
    return NotatedPart(convention, staves)


def _transpose_signature(key: Key, fifths: int) -> Key:
    """Add `fifths` sharps. A result with more than six sharps or flats is replaced by its enharmonic equivalent."""
    total = key.fifths + fifths
    return Key(total if abs(total) <= 6 or not fifths else (total + 6) % 12 - 6, key.minor)


def _split_into_bars(
    voices: list[list[Chord]], grid: Grid, pitches: Mapping[QuantizedNote, Pitch]
) -> Iterator[list[list[Symbol]]]:
    """Yield the symbols of each bar, by voice. Voices that do not overlap in a bar are merged there."""
    voices_by_bar: list[list[list[Chord]]] = [[[] for _ in voices] for _ in grid.rhythm.bars]
    for voice_index, voice in enumerate(voices):
        for chord in voice:
            first_bar, last_bar = grid.bar_lines.searchsorted([chord.start, chord.end - 1], side="right") - 1
            for bar_index in range(first_bar, last_bar + 1):
                voices_by_bar[bar_index][voice_index].append(chord)
    fermatas = grid.detect_fermatas()
    for bar, start, bar_voices in zip(grid.rhythm.bars, grid.bar_lines.tolist(), voices_by_bar, strict=False):
        merged = sorted((chord for voice in bar_voices for chord in voice), key=lambda chord: chord.start)
        if all(earlier.end <= later.start for earlier, later in pairwise(merged)):
            bar_voices = [merged]
        symbols = [list(_build_symbols(voice, bar, start, grid, pitches)) for voice in bar_voices]
        end = start + bar.quarters * TICKS_PER_QUARTER
        fermata_offsets = [tick - start for tick in fermatas[slice(*fermatas.searchsorted([start, end]))]]
        symbols[0] = [
            replace(symbol, has_fermata=any(0 <= offset - symbol.start < symbol.ticks for offset in fermata_offsets))
            for symbol in symbols[0]
        ]
        yield symbols if len(symbols) == 1 else _hide_redundant_rests(symbols[0], symbols[1], bar)


def _hide_redundant_rests(upper: list[Symbol], lower: list[Symbol], bar: Bar) -> list[list[Symbol]]:
    """Hide each rest, unless the whole staff is silent or the rest's voice enters later in the same beat."""
    beat_ticks, missing_ticks = get_beat_ticks(bar.metre), get_missing_ticks(bar)

    def is_required(rest: Symbol, voice: list[Symbol]) -> bool:
        beat_end = rest.start + beat_ticks - (rest.start + missing_ticks) % beat_ticks
        if any(symbol.pitches and rest.start < symbol.start < beat_end for symbol in voice):
            return True
        gaps = [symbol for symbol in lower if not symbol.pitches] if voice is upper else []
        return any(gap.start < rest.start + rest.ticks and gap.start + gap.ticks > rest.start for gap in gaps)

    return [
        [replace(symbol, is_hidden=not (symbol.pitches or is_required(symbol, voice))) for symbol in voice]
        for voice in (upper, lower)
    ]


def _build_symbols(
    chords: list[Chord], bar: Bar, start: int, grid: Grid, pitches: Mapping[QuantizedNote, Pitch]
) -> Iterator[Symbol]:
    """Yield one voice of the bar that begins at tick `start`, with rests between its chords."""
    end = start + round(bar.quarters * TICKS_PER_QUARTER)
    origin = start - get_missing_ticks(bar)
    if not chords and bar.quarters == bar.metre.bar_quarters:
        yield Symbol(0, end - start)
        return
    edges = [start, *(min(max(tick, start), end) for chord in chords for tick in (chord.start, chord.end)), end]
    triplet_beats = {grid.find_beat(tick)[0] - origin for tick in edges if (tick - origin) % 3}
    for index, (span_start, span_end) in enumerate(pairwise(edges)):  # the spans alternate between rests and chords
        if span_start == span_end:
            continue
        chord = chords[index // 2] if index % 2 else None
        span = span_start - origin, span_end - origin
        lengths = split_into_note_values(*span, bar.metre, triplet_beats, is_rest=not chord)
        for tick, length in zip(accumulate(lengths, initial=span_start), lengths, strict=False):
            if chord:
                chord_pitches = [pitches[note] for note in chord.notes]
                yield Symbol(tick - start, length, chord_pitches, tick > chord.start, tick + length < chord.end)
            else:
                yield Symbol(tick - start, length)
