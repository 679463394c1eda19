"""Parse the bytes of a Standard MIDI File into events, skipping whatever does not affect the notes."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from mirkdd.errors import InputError

_META, _SYSEX_STATUSES = 0xFF, (0xF0, 0xF7)
_SYSTEM_DATA_LENGTHS = {0xF1: 1, 0xF2: 2, 0xF3: 1}
_CHANNEL_PRESSURE = 0xD0
_MAX_QUANTITY_BYTES = 5


class Kind(IntEnum):
    """The event types that are used: the type byte of a meta event, or the high nibble of a channel status."""

    TRACK_NAME = 0x03
    INSTRUMENT_NAME = 0x04
    PORT = 0x21
    END_OF_TRACK = 0x2F
    TEMPO = 0x51
    TIME_SIGNATURE = 0x58
    KEY_SIGNATURE = 0x59
    NOTE_OFF = 0x80
    NOTE_ON = 0x90
    CONTROL_CHANGE = 0xB0
    PROGRAM_CHANGE = 0xC0


_KINDS = {kind.value: kind for kind in Kind}


class RawEvent(NamedTuple):
    """An event at an absolute tick. A note-on with velocity 0 has the kind `Kind.NOTE_OFF`."""

    tick: int
    kind: Kind
    channel: int | None
    """From 0; None for a meta event."""
    data: bytes


class RawFile(NamedTuple):
    """A parsed file of type 0 or 1."""

    file_type: int
    ticks_per_quarter: int
    tracks: list[list[RawEvent]]


def parse_midi(path: Path, max_size_mb: int) -> RawFile:
    """Parse a Standard MIDI File, which may be wrapped in a RIFF container.

    Parameters
    ----------
    path
        The file.
    max_size_mb
        The size limit, in megabytes.

    Raises
    ------
    InputError
        If the file is too large, truncated or malformed, has type 2, or is timed in SMPTE frames.
    """
    if path.stat().st_size > max_size_mb * 10**6:
        raise InputError(f"{path} is too large for a MIDI file: the limit is {max_size_mb} MB")
    data = path.read_bytes()
    data = data[20:] if data[:4] == b"RIFF" and data[8:16] == b"RMIDdata" else data
    try:
        if data[:4] != b"MThd":
            raise ValueError("it does not start with MThd")
        file_type, track_count, ticks_per_quarter = struct.unpack_from(">HHh", data, 8)
        tracks = [list(_parse_track(chunk)) for chunk in _split_tracks(data, track_count)]
    except (IndexError, ValueError, struct.error) as error:
        cause = error if isinstance(error, ValueError) else "it ends inside an event"
        raise InputError(f"{path} is not a MIDI file, or is damaged: {cause}") from None
    if file_type > 1 or ticks_per_quarter <= 0:
        raise InputError(f"{path} has SMPTE times or separate sequences; export it as a MIDI file of type 0 or 1")
    return RawFile(file_type, ticks_per_quarter, tracks)


def _split_tracks(data: bytes, track_count: int) -> Iterator[bytes]:
    """Yield the content of `track_count` track chunks. The standard requires readers to skip other chunk types."""
    stop = 0
    while track_count:
        start = stop + 8
        stop = start + int.from_bytes(data[start - 4 : start])
        if stop > len(data):
            raise ValueError(f"it ends at byte {len(data):,}, before its last track does")
        if data[start - 8 : start - 4] == b"MTrk":
            track_count -= 1
            yield data[start:stop]


def _parse_track(chunk: bytes) -> Iterator[RawEvent]:
    """Yield the events of a track. Running status survives meta and system events, as some sequencers assume."""
    offset = tick = running_status = 0
    while offset < len(chunk):
        delta, offset = _parse_quantity(chunk, offset)
        tick += delta
        status = chunk[offset] if chunk[offset] >= 0x80 else running_status
        offset += chunk[offset] >= 0x80
        kind, channel = None, None
        if status == _META:
            kind = _KINDS.get(chunk[offset]) if chunk[offset] < 0x80 else None
            length, offset = _parse_quantity(chunk, offset + 1)
        elif status in _SYSEX_STATUSES:
            length, offset = _parse_quantity(chunk, offset)
        elif status > 0xF0:
            length = _SYSTEM_DATA_LENGTHS.get(status, 0)
        elif status:
            running_status, kind, channel = status, _KINDS.get(status & 0xF0), status & 0x0F
            length = 1 if status & 0xF0 in (Kind.PROGRAM_CHANGE, _CHANNEL_PRESSURE) else 2
        else:
            raise ValueError(f"the event at tick {tick:,} has no status byte")
        data, offset = chunk[offset : offset + length], offset + length
        if len(data) < length:
            raise IndexError(offset)
        if channel is not None and not data.isascii():
            data = bytes(min(byte, 0x7F) for byte in data)
        if kind is not None:
            yield RawEvent(tick, Kind.NOTE_OFF if kind == Kind.NOTE_ON and not data[1] else kind, channel, data)
        if kind == Kind.END_OF_TRACK and not any(chunk[offset : offset + 4]):
            return  # only padding follows


def _parse_quantity(chunk: bytes, offset: int) -> tuple[int, int]:
    """Return the variable-length quantity at `offset`, and the offset after it."""
    value = 0
    for index in range(offset, offset + _MAX_QUANTITY_BYTES):
        value = value << 7 | chunk[index] & 0x7F
        if chunk[index] < 0x80:
            return value, index + 1
    raise ValueError(f"a delta time or length has more than {_MAX_QUANTITY_BYTES} bytes")
