"""Every metre and bar length that the score readers accept can be written."""

from types import SimpleNamespace
from xml.etree import ElementTree

import mido
import numpy as np
import pytest

from mirkdd.formats.midi.writer import write_midi
from mirkdd.formats.musicxml.writer import write_musicxml
from mirkdd.notes import Player
from mirkdd.rhythm import Bar, Key, Metre, Rhythm

LINEUP = [Player("flute", "woodwind", 1.0, 8, name="flute")]


@pytest.mark.parametrize("first_bar_quarters", [None, 0.01, 18.1])
@pytest.mark.parametrize("metre", [(4, 4), (5, 7), (4, 3), (6, 12), (9, 100), (3, 128), (64, 1)], ids=str)
def test_writers_keep_all_pitches_in_irregular_bars(tmp_path, metre, first_bar_quarters):
    metre = Metre(*metre)
    lengths = [first_bar_quarters or metre.bar_quarters, *[metre.bar_quarters] * int(np.ceil(8 / metre.bar_quarters))]
    bars = [Bar(i, length, metre, Key(), not i and length < metre.bar_quarters) for i, length in enumerate(lengths)]
    rhythm = Rhythm(bars, np.array([0.0, 4.0]), lengths[0] + np.array([0.0, 8.0]))
    notes = [
        SimpleNamespace(onset_s=i / 2, offset_s=i / 2 + 0.45, midi=60 + i, player=0, instrument="flute", level_db=-20)
        for i in range(8)
    ]
    write_musicxml(tmp_path / "a.musicxml", notes, LINEUP, rhythm, "title")
    articulated_notes = [
        note
        for note in ElementTree.parse(tmp_path / "a.musicxml").iter("note")
        if note.find("pitch") is not None and note.find("tie[@type='stop']") is None
    ]
    assert len(articulated_notes) == len(notes)
    write_midi(tmp_path / "a.mid", notes, LINEUP, ["flute"], rhythm)
    assert [message.note for message in mido.MidiFile(tmp_path / "a.mid") if message.type == "note_on"] == list(
        range(60, 68)
    )
