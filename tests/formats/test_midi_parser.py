import struct

import mido
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mirkdd.errors import InputError
from mirkdd.formats.midi.notes import read_midi
from mirkdd.formats.midi.parser import Kind, parse_midi
from mirkdd.formats.score_files import read_score

VIOLIN, END = "00 c0 28", "00 ff 2f 00"


def build_file(track_hex):
    """Return a file of one track, with 100 ticks to a quarter note, which is 0.5 s."""
    track = bytes.fromhex(track_hex)
    return struct.pack(">4sIHHH4sI", b"MThd", 6, 1, 1, 100, b"MTrk", len(track)) + track


@pytest.mark.parametrize(
    "event",
    [
        "ff 60 02 01 02",
        "ff 59 02 08 00",
        "ff 59 02 00 07",
        "ff 59 00",
        "ff 58 01 04",
        "ff 58 04 00 02 18 08",
        "ff 51 03 00 00 00",
        "ff 54 05 ff ff ff ff ff",
        "ff 21 00",
        "ff 01 01 e9",
        "f0 05 7e 7f 09 01 f7",
        "f7 02 f3 01",
        "f8",
        "f2 00 00",
    ],
)
def test_unusable_event_keeps_delta_time_and_running_status(tmp_path, event):
    path = tmp_path / "a.mid"
    path.write_bytes(build_file(f"{VIOLIN} 00 90 3c 40 32 {event} 32 3c 00 00 3e 40 64 3e 00 {END}"))
    assert [(note.onset_s, note.offset_s, note.midi) for note in read_midi(path, ())] == [
        pytest.approx((0, 0.5, 60)),
        pytest.approx((0.5, 1, 62)),
    ]
    assert read_score(path, ()).notes[["start", "length"]].tolist() == [(0, 1), (1, 1)]


@pytest.mark.parametrize(
    ("prefix", "track_end", "suffix"),
    [(b"RIFF\0\0\0\0RMIDdata\0\0\0\0", END, b""), (b"", "", b""), (b"", f"{END} 00 00", b""), (b"", END, b"\x1a" * 9)],
    ids=["riff", "no-end-of-track", "padded-track", "padded-file"],
)
def test_container_variants_are_read(tmp_path, prefix, track_end, suffix):
    (tmp_path / "a.mid").write_bytes(prefix + build_file(f"{VIOLIN} 00 90 3c 40 64 3c 00 {track_end}") + suffix)
    assert [note.midi for note in read_midi(tmp_path / "a.mid", ())] == [60]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"<html>", "does not start with MThd"),
        (build_file("00 3c 40"), "no status byte"),
        (build_file("00 90 3c"), "ends inside an event"),
        (build_file("ff ff ff ff ff 00"), "more than 5 bytes"),
        (build_file(END)[:-1], "before its last track"),
    ],
)
def test_damaged_file_is_refused(tmp_path, data, cause):
    (tmp_path / "a.mid").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_midi(tmp_path / "a.mid", ())


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 2**28 - 1), st.integers(0, 2), st.integers(0, 127), st.integers(0, 127))))
def test_parser_inverts_mido_writer(tmp_path_factory, rows):
    track, expected, tick = mido.MidiTrack(), [], 0
    for delta, channel, note, velocity in rows:
        track.append(mido.Message("note_on", time=delta, channel=channel, note=note, velocity=velocity))
        tick += delta
        expected.append((tick, Kind.NOTE_ON if velocity else Kind.NOTE_OFF, channel, bytes([note, velocity])))
    path = tmp_path_factory.getbasetemp() / "written.mid"
    mido.MidiFile(tracks=[track]).save(path)
    assert parse_midi(path, 1).tracks == [[*expected, (tick, Kind.END_OF_TRACK, None, b"")]]
