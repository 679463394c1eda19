from collections import namedtuple
from fractions import Fraction
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from music21 import converter

from mirkdd.formats.musicxml.writer import write_musicxml
from mirkdd.instruments import get_instrument
from mirkdd.notes import Player
from mirkdd.rhythm import Bar, Key, Metre, Rhythm, estimate_rhythm

PlayedNote = namedtuple("PlayedNote", "onset_s offset_s midi player", defaults=[0])
QUARTER_S = 0.6


def build_steady_rhythm(bars):
    return Rhythm(bars, np.array([0, QUARTER_S]), np.array([0.0, 1.0]))


def build_bars(count, metre=(4, 4), fifths=0):
    return [Bar(number + 1, Metre(*metre).bar_quarters, Metre(*metre), Key(fifths)) for number in range(count)]


def play_melody(lengths, pitches):
    """Return slightly detached notes of `lengths` quarter notes, with onset errors of up to 25 ms."""
    edges_s = np.cumsum([0, *map(float, lengths)]) * QUARTER_S
    errors_s = np.random.default_rng(0).uniform(-0.025, 0.025, len(lengths))
    return [
        PlayedNote(start_s + error_s, start_s + 0.85 * (end_s - start_s), midi)
        for start_s, end_s, error_s, midi in zip(edges_s, edges_s[1:], errors_s, pitches, strict=False)
    ]


@pytest.fixture
def write_score(tmp_path):
    def write_notes(notes, instrument, rhythm, title="Piece", part=None):
        path = tmp_path / "notes.musicxml"
        write_musicxml(
            path, notes, [Player(instrument, get_instrument(instrument).family, 1, 0, part=part)], rhythm, title
        )
        return ElementTree.parse(path)

    return write_notes


def parse_notes(tree):
    """Return (start, length, sounding pitch) in quarters, with ties joined."""
    score = converter.parseData(ElementTree.tostring(tree.getroot()).decode(), format="musicxml").toSoundingPitch()
    notes = score.stripTies().flatten().notes
    return sorted((note.offset, note.quarterLength, pitch.midi) for note in notes for pitch in note.pitches)


@pytest.mark.parametrize(
    ("metre", "lengths"),
    [
        ((4, 4), [1, 0.5, 0.5, 0.75, 0.25, 1.5, 0.5, *[Fraction(1, 3)] * 3, 0.25, 0.25, 0.5, 1]),
        ((6, 8), [0.5, 0.5, 0.5, *[0.25] * 6, 1, 0.5, 1.5]),
    ],
)
def test_write_musicxml_quantizes_uneven_playing(write_score, metre, lengths):
    actual = parse_notes(
        write_score(play_melody(lengths, range(60, 90)), "violin", build_steady_rhythm(build_bars(2, metre)))
    )
    assert [(length, midi) for _, length, midi in actual] == list(zip(lengths, range(60, 90), strict=False))


@pytest.mark.parametrize(
    ("instrument", "fifths", "first_pitch"),
    [("flute", "-1", "F4"), ("clarinet", "1", "G4"), ("horn", "0", "C5"), ("saxophone", "2", "D5")],
)
def test_write_musicxml_transposes_part_and_preserves_sounding_pitch(write_score, instrument, fifths, first_pitch):
    tree = write_score(
        play_melody([1] * 4, [65, 67, 69, 70]), instrument, build_steady_rhythm(build_bars(1, fifths=-1))
    )
    assert (tree.findtext(".//fifths"), tree.findtext(".//step") + tree.findtext(".//octave")) == (fifths, first_pitch)
    assert [midi for _, _, midi in parse_notes(tree)] == [65, 67, 69, 70]
    assert not tree.findall(".//accidental")


def test_write_musicxml_gives_piano_two_staves_and_sustained_voice(write_score):
    notes = [*play_melody([1] * 4, [76, 77, 79, 77]), *play_melody([4], [69]), *play_melody([2, 2], [41, 48])]
    tree = write_score(notes, "piano", build_steady_rhythm(build_bars(1)))
    assert len(tree.findall("part")) == 1
    assert [sign.text for sign in tree.findall(".//sign")] == ["G", "F"]
    assert [note.findtext("staff") for note in tree.findall(".//note")] == [*"1111122"]
    assert (0, 4, 69) in parse_notes(tree)


def test_write_musicxml_changes_clef_for_high_passage_but_not_single_note(write_score):
    tree = write_score(
        play_melody([2] * 12, [43, 48, 65, 43, 45, 48, *[69, 71] * 3]), "cello", build_steady_rhythm(build_bars(6))
    )
    assert [
        (bar.get("number"), bar.findtext(".//sign")) for bar in tree.findall(".//measure") if bar.findall(".//clef")
    ] == [("1", "F"), ("4", "C")]


def test_write_musicxml_writes_pickup_and_signature_changes(write_score):
    bars = [Bar(0, 1, Metre(3, 4), Key(), pickup=True), Bar(1, 3, Metre(3, 4), Key()), Bar(2, 4, Metre(2, 2), Key(2))]
    tree = write_score(play_melody([1, 3, 4], [67, 72, 74]), "oboe", build_steady_rhythm(bars))
    assert tree.find(".//measure").attrib == {"implicit": "yes", "number": "0"}
    assert [[element.text for element in tree.findall(f".//{tag}")] for tag in ("beats", "fifths")] == [
        ["3", "2"],
        ["0", "2"],
    ]
    assert parse_notes(tree) == [(0, 1, 67), (1, 3, 72), (4, 4, 74)]


def test_write_musicxml_resizes_time_signature_of_irregular_bar(write_score):
    bars = [Bar(number, quarters, Metre(3, 4), Key()) for number, quarters in enumerate([3, 2, 3], start=1)]
    tree = write_score(play_melody([3, 2, 3], [67, 72, 74]), "oboe", build_steady_rhythm(bars))
    assert [element.text for element in tree.findall(".//beats")] == ["3", "2", "3"]


def test_write_musicxml_applies_accidental_until_bar_line(write_score):
    tree = write_score(
        play_melody([1] * 8, [66, 67, 66, 67, 66, 67, 65, 64]), "violin", build_steady_rhythm(build_bars(2))
    )
    accidentals = [note.findtext("accidental") for note in tree.findall(".//note")]
    assert accidentals == ["sharp", None, None, None, "sharp", None, "natural", None]


def test_write_musicxml_escapes_title_and_part_name(write_score):
    tree = write_score([], "violin", Rhythm(), title="<b>&\x01\udc80", part="Violin <I>")
    assert (tree.findtext("movement-title").strip(), tree.findtext(".//part-name")) == ("<b>&", "Violin <I>")


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.floats(0, 6), st.floats(0.01, 3), st.integers(21, 108)), min_size=1, max_size=30),
    st.sampled_from(["piano", "guitar", "viola"]),
)
def test_write_musicxml_fills_every_voice_of_every_bar(tmp_path_factory, rows, instrument):
    notes = [PlayedNote(onset_s, onset_s + length_s, midi) for onset_s, length_s, midi in rows]
    rhythm, path = estimate_rhythm(notes), tmp_path_factory.mktemp("score") / "notes.musicxml"
    write_musicxml(path, notes, [Player(instrument, "", 1, 0)], rhythm, "")
    tree = ElementTree.parse(path)
    for bar, measure in zip(rhythm.bars, tree.findall(".//measure"), strict=True):
        durations = {}
        for note in measure.findall("note"):
            voice = note.findtext("staff"), note.findtext("voice")
            durations[voice] = durations.get(voice, 0) + int(note.findtext("duration")) * (note.find("chord") is None)
        assert set(durations.values()) == {bar.quarters * int(tree.findtext(".//divisions"))}
