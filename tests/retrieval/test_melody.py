import mido
import pytest

from mirkdd.errors import InputError
from mirkdd.resources import DATA_DIRECTORY
from mirkdd.retrieval.melody import read_melody


@pytest.mark.parametrize("source", ["G4 G4 D#4 F4 D4", "g4, G4,Eb4; F4\nD4", "67 67 63 65 62", [67, "G4", 63, 65, 62]])
def test_read_melody_groups_repeated_pitches(source):
    melody = read_melody(source)
    assert (melody.midi.tolist(), melody.counts.tolist(), melody.has_rhythm) == ([67, 63, 65, 62], [2, 1, 1, 1], False)


def test_read_melody_takes_top_line_and_rhythm_of_midi(tmp_path):
    # The first note is held over a moving bass.
    notes = [(0, 2, 72), (0, 1, 48), (1, 1, 52), (2, 1, 74), (2, 1, 53), (3, 0.5, 76), (3.5, 1.5, 71)]
    events = sorted([(start, 64, midi) for start, _, midi in notes] + [(a + b, 0, midi) for a, b, midi in notes])
    track = mido.MidiTrack(
        mido.Message("note_on", note=midi, velocity=velocity, time=round(480 * (time - previous[0])))
        for (time, velocity, midi), previous in zip(events, [(0,), *events], strict=False)
    )
    mido.MidiFile(tracks=[track]).save(tmp_path / "two hands.mid")
    melody = read_melody(str(tmp_path / "two hands.mid"))
    assert melody.midi.tolist() == [72, 74, 76, 71]
    assert melody.durations / melody.durations[1] == pytest.approx([2, 1, 0.5, 1.5], abs=0.02)


def test_read_melody_reads_musicxml():
    melody = read_melody(DATA_DIRECTORY / "demo.musicxml")
    assert melody.has_rhythm
    assert melody.midi[0] == 81


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("C4 C4 D4 E4", "at least 4 notes.*got 3"),
        ("", "got 0"),
        ("C4 D4 H4 F4", "'H4' is not a pitch"),
        ("C4 D4 " * 101, "202 notes, and the limit is 200"),
        ("missing.mid", "missing.mid"),
    ],
)
def test_read_melody_raises_on_invalid_input(source, message):
    with pytest.raises(InputError, match=message):
        read_melody(source)
