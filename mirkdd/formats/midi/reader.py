"""Read a MIDI file as a `Score`."""

import struct
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mirkdd.errors import InputError
from mirkdd.formats.midi.events import MidiSequence, read_sequence
from mirkdd.formats.midi.notes import extract_notes
from mirkdd.formats.midi.parser import Kind
from mirkdd.instruments import SECTION_FAMILIES, UNKNOWN
from mirkdd.rhythm import Bar, Key, Metre, Rhythm
from mirkdd.score import Score, build_note_array, create_part, validate_metre, validate_part_count, validate_score_size

_MAX_SIZE_MB = 3
_MIN_ON_BEAT_FRACTION = 0.4
"""If the ticks count the music's beats, at least this fraction of the notes, by length, starts on an eighth note."""


def read_midi_score(path: Path, known_instruments: Collection[str]) -> Score:
    """Read a MIDI file as a score.

    Parameters
    ----------
    path
        A Standard MIDI File of type 0 or 1.
    known_instruments
        The instruments that the store has learnt, which track names may refer to.

    Raises
    ------
    InputError
        If the file is malformed, exceeds a limit, or has no pitched notes.
    """
    sequence = read_sequence(path, _MAX_SIZE_MB)
    timed_notes = extract_notes(path, sequence, known_instruments, default_instrument=UNKNOWN)
    if not timed_notes:
        raise InputError(f"{path} holds no notes (drums do not count)")
    validate_score_size(str(path), len(timed_notes), 0)
    quarters, first_indices = np.unique([event.quarters for event in sequence.conductor], return_index=True)
    tempo_map = Rhythm((), np.array([event.time_s for event in sequence.conductor])[first_indices], quarters)
    starts, stops = tempo_map.quarters([(note.onset_s, note.offset_s) for note in timed_notes]).T.round(6)

    players = dict.fromkeys((note.part, note.instrument) for note in timed_notes)
    validate_part_count(str(path), len(players))
    part_indices = {player: index for index, player in enumerate(players)}
    parts = tuple(
        create_part(title, None, "piano")
        if sound == UNKNOWN
        else create_part(title, None if sound in SECTION_FAMILIES else sound, sound)
        for title, sound in players
    )
    notes = build_note_array(
        (start, max(stop - start, 1e-3), note.midi, part_indices[note.part, note.instrument])
        for note, start, stop in zip(timed_notes, starts, stops, strict=True)
    )
    on_beat = np.abs(notes["start"] * 2 - np.rint(notes["start"] * 2)) < 0.1
    barred = bool(np.average(on_beat, weights=np.minimum(notes["length"], 2)) >= _MIN_ON_BEAT_FRACTION)
    bars = tuple(_build_bars(path, sequence, max(stops.max(), 1e-3)))
    return Score(str(path), parts, notes, replace(tempo_map, bars=bars), has_true_bars=barred)


def _collect_signatures(path: Path, sequence: MidiSequence, end: float) -> tuple[dict[float, Metre], dict[float, Key]]:
    """Return the time and key signatures by position in quarter notes, skipping those that the standard forbids."""
    metres, keys = {0.0: Metre(4, 4)}, {0.0: Key()}
    for quarters, _, kind, data in sequence.conductor:
        if kind == Kind.TIME_SIGNATURE and len(data) >= 2 and data[0] and quarters < end:
            metres[quarters] = validate_metre(str(path), Metre(data[0], 2 ** data[1]))
        elif kind == Kind.KEY_SIGNATURE and len(data) >= 2:
            fifths, mode = struct.unpack_from("bB", data)
            if abs(fifths) <= 7:
                keys[quarters] = Key(fifths, mode == 1)
    return metres, keys


def _build_bars(path: Path, sequence: MidiSequence, end: float) -> Iterator[Bar]:
    """Yield the bars up to the position `end`. Each time signature starts a bar.

    Notation programs write a pickup as a first time signature that lasts for one short bar.
    """
    metres, keys = _collect_signatures(path, sequence, end)
    spans = list(zip(metres, [*list(metres)[1:], end], metres.values(), strict=True))
    validate_score_size(str(path), 0, sum(max((stop - start) / metre.bar_quarters, 1) for start, stop, metre in spans))
    if len(spans) > 1 and spans[0][1] <= spans[0][2].bar_quarters and spans[0][1] < spans[1][2].bar_quarters:
        yield Bar(0, spans.pop(0)[1], spans[0][2], keys[0.0], pickup=True)
    key_positions, key_values = np.array(list(keys)), list(keys.values())
    bar_lines = (
        (bar_line, stop, metre)
        for start, stop, metre in spans
        for bar_line in np.arange(start, stop - 1e-6, metre.bar_quarters)
    )
    for number, (bar_line, stop, metre) in enumerate(bar_lines, 1):
        quarters = metre.bar_quarters if stop == end else min(metre.bar_quarters, stop - bar_line)
        yield Bar(number, float(quarters), metre, key_values[key_positions.searchsorted(bar_line + 1e-6) - 1])
