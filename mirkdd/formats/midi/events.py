"""Time the events of a MIDI file in seconds, and pair them into notes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mirkdd.formats.midi.parser import Kind, RawEvent, parse_midi
from mirkdd.tables import decode_text

DRUM_CHANNEL = 9
DEFAULT_TEMPO_US = 500_000
"""Microseconds a quarter note: MIDI's default of 120 beats a minute."""

_MAX_SIZE_MB = 20
_SUSTAIN_PEDAL, _ALL_SOUND_OFF, _RESET_CONTROLLERS, _ALL_NOTES_OFF = 64, 120, 121, 123


class TrackChannel(NamedTuple):
    """One channel of one track."""

    track: int
    port: int
    channel: int


class Event(NamedTuple):
    """A channel event. Events sort into playback order."""

    time_s: float
    track: int
    position: int
    kind: Kind
    number: int
    """The pitch, controller or program."""
    value: int


class ConductorEvent(NamedTuple):
    """A tempo, time signature or key signature event, or the end of the file."""

    quarters: float
    time_s: float
    kind: Kind
    data: bytes = b""


@dataclass(frozen=True)
class MidiSequence:
    """A file's timed events, without the drum channel."""

    channels: dict[TrackChannel, list[Event]]
    titles: list[str]
    """The name of each track. In a file of type 0, this is often the name of the piece."""
    instrument_names: list[str]
    """The instrument name event of each track, which few have."""
    single_track: bool
    end_s: float
    conductor: list[ConductorEvent]
    """In order, from position 0 to one quarter note past the end."""


def read_sequence(path: Path, max_size_mb: int = _MAX_SIZE_MB) -> MidiSequence:
    """Read a file of type 0 or 1 of at most `max_size_mb` megabytes, and apply its tempo map."""
    file = parse_midi(path, max_size_mb)
    merged = sorted(
        (event.tick, track, position, event)
        for track, events in enumerate(file.tracks)
        for position, event in enumerate(events)
    )
    channels: dict[TrackChannel, list[Event]] = defaultdict(list)
    ports: dict[int, int] = {}
    time_s, previous_tick, tempo_us = 0.0, 0, DEFAULT_TEMPO_US
    conductor = [ConductorEvent(0.0, 0.0, Kind.TEMPO)]
    for tick, track, position, (_, kind, channel, data) in merged:
        time_s += (tick - previous_tick) * (tempo_us * 1e-6 / file.ticks_per_quarter)
        previous_tick = tick
        if kind in (Kind.TEMPO, Kind.TIME_SIGNATURE, Kind.KEY_SIGNATURE):
            conductor.append(ConductorEvent(tick / file.ticks_per_quarter, time_s, kind, data))
        if kind == Kind.TEMPO and len(data) >= 3:
            tempo_us = int.from_bytes(data[:3]) or tempo_us
        elif kind == Kind.PORT and data:
            ports[track] = data[0]
        elif channel is not None and channel != DRUM_CHANNEL:
            event = Event(time_s, track, position, kind, data[0], data[-1])
            channels[TrackChannel(track, ports.get(track, 0), channel)].append(event)
    end_quarters = previous_tick / file.ticks_per_quarter
    conductor.append(ConductorEvent(end_quarters + 1, time_s + tempo_us / 1e6, Kind.END_OF_TRACK))
    titles = [_find_text(events, Kind.TRACK_NAME) for events in file.tracks]
    instrument_names = [_find_text(events, Kind.INSTRUMENT_NAME) for events in file.tracks]
    return MidiSequence(dict(sorted(channels.items())), titles, instrument_names, not file.file_type, time_s, conductor)


def pair_notes(events: Sequence[Event], end_s: float) -> Iterator[tuple[float, float, int]]:
    """Yield (onset_s, offset_s, pitch) for the notes in one channel's `events`, in order of their offsets.

    The sustain pedal extends a released note until the pedal is released or the pitch restarts. Notes that are still
    sounding end at `end_s`.
    """
    sustained: dict[int, float] = {}
    pedal_down = False
    all_sound_off = Event(end_s, 0, 0, Kind.CONTROL_CHANGE, _ALL_SOUND_OFF, 0)
    for event, released in _match_releases([*events, all_sound_off]):
        controller = event.number if event.kind == Kind.CONTROL_CHANGE else None
        if controller in (_SUSTAIN_PEDAL, _RESET_CONTROLLERS):
            pedal_down = controller == _SUSTAIN_PEDAL and event.value >= 64
        for onset_s, midi in released:
            if midi in sustained:
                yield sustained[midi], onset_s if pedal_down else event.time_s, midi
            sustained[midi] = onset_s
        if not pedal_down or controller == _ALL_SOUND_OFF:
            yield from ((onset_s, event.time_s, midi) for midi, onset_s in sustained.items())
            sustained.clear()
        elif event.kind == Kind.NOTE_ON and event.number in sustained:
            yield sustained.pop(event.number), event.time_s, event.number


def _match_releases(events: Sequence[Event]) -> Iterator[tuple[Event, list[tuple[float, int]]]]:
    """Yield each event with the (onset_s, pitch) of the notes that it releases.

    A pitch may restart before its note-off. That note-off then belongs to the earlier note, unless the remaining events
    have too few note-offs for both: then the second note-on releases the first note.
    """
    surplus_offs = Counter(event.number for event in events if event.kind == Kind.NOTE_OFF)
    surplus_offs.subtract(event.number for event in events if event.kind == Kind.NOTE_ON)
    active: dict[int, list[float]] = defaultdict(list)
    for event in events:
        released = []
        if event.kind == Kind.NOTE_ON:
            onsets_s = active[event.number]
            surplus_offs[event.number] += 1
            if onsets_s and surplus_offs[event.number] <= len(onsets_s):
                released = [(onsets_s.pop(0), event.number)]
            onsets_s.append(event.time_s)
        elif event.kind == Kind.NOTE_OFF:
            surplus_offs[event.number] -= 1
            if onsets_s := active[event.number]:
                released = [(onsets_s.pop(0), event.number)]
        elif event.kind == Kind.CONTROL_CHANGE and (event.number == _ALL_SOUND_OFF or event.number >= _ALL_NOTES_OFF):
            released = [(onset_s, midi) for midi, onsets_s in active.items() for onset_s in onsets_s]
            active.clear()
        yield event, released


def _find_text(events: Sequence[RawEvent], kind: Kind) -> str:
    return decode_text(next((event.data for event in events if event.kind == kind), b"")).strip("\0 ")
