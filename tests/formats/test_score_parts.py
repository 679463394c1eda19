import mido
import pytest

from mirkdd.formats.score_files import read_score
from tests.formats.musicxml_builder import build_note, build_part, build_sound

BAR = build_note("C4")
ENSEMBLES = [
    ("Soprano,Alto,Tenor,Bass", ["voice"] * 4),
    ("Sopran,Alt,Tenor,Baß", ["voice"] * 4),
    ("Sopranos,Altos,Ténors,Basses", ["voice"] * 4),
    ("Canto,Alto,Tenore,Quinto,Basso", ["voice"] * 5),
    ("Cantus,Altus,Tenor,Bassus", ["voice"] * 4),
    ("Сопрано,Альт,Тенор,Бас", ["voice"] * 4),
    ("S.,A.,T.,B.", ["voice"] * 4),
    ("Tenor I,Tenor II,Bass I,Bass II", ["voice"] * 4),
    ("Soprano,Bajo,Contrabass", ["voice", "voice", "double_bass"]),
    ("Voice,Piano,Bass", ["voice", "piano", "double_bass"]),
    ("Violon I,Violon II,Alto,Violoncelle", ["violin", "violin", "viola", "cello"]),
    ("Violin,Soprano,Alto", ["violin", "voice", "voice"]),
]


def get_instruments(score):
    return [part.instrument for part in score.parts]


def test_instrument_comes_from_title_instrument_name_or_program(read_parts):
    sounds = {
        "Anna": ("Violoncello", 1),
        "Alto": ("SmartMusic SoftSynth", 42),
        "Bass": ("Bass", 53),
        "MusicXML Part": ("Grand Piano", 1),
        "II": ("", 49),
    }
    score = read_parts(*(build_part(title, BAR, entry=build_sound(*sound)) for title, sound in sounds.items()))
    assert get_instruments(score) == ["cello", "viola", "voice", None, None]
    assert (score.parts[3].likely_instrument, score.parts[4].family) == ("piano", "string")


@pytest.mark.parametrize(
    ("sound_id", "expected"),
    [("wind.flutes.recorder.alto", "recorder"), ("brass.french-horn", "horn"), ("voice.bass", "voice"), ("wind", None)],
)
def test_instrument_comes_from_sound_id_without_program(read_parts, sound_id, expected):
    entry = f'<score-instrument id="I"><instrument-sound>{sound_id}</instrument-sound></score-instrument>'
    assert get_instruments(read_parts(build_part("Anna", BAR, entry=entry))) == [expected]


@pytest.mark.parametrize(("titles", "expected"), ENSEMBLES)
def test_musicxml_range_titles_depend_on_ensemble(read_parts, titles, expected):
    assert get_instruments(read_parts(*(build_part(title, BAR) for title in titles.split(",")))) == expected


@pytest.mark.parametrize(("titles", "expected"), ENSEMBLES)
def test_midi_range_titles_depend_on_ensemble(tmp_path, titles, expected):
    note = [mido.Message("note_on", note=60), mido.Message("note_off", note=60, time=480)]
    tracks = [mido.MidiTrack([mido.MetaMessage("track_name", name=title), *note]) for title in titles.split(",")]
    mido.MidiFile(tracks=tracks, charset="utf-8").save(tmp_path / "a.mid")
    assert get_instruments(read_score(tmp_path / "a.mid", ())) == expected


@pytest.mark.parametrize(
    ("programs", "expected"), [((65, 66, 67, 68), "saxophone"), ((53, 53, 53, 33), "voice"), ((1, 1, 1, 1), "voice")]
)
def test_range_titles_with_programs(read_parts, programs, expected):
    titles = zip(("Soprano", "Alto", "Tenor", "Bass"), programs, strict=True)
    score = read_parts(*(build_part(title, BAR, entry=build_sound("", program)) for title, program in titles))
    assert get_instruments(score) == [expected] * 4


@pytest.mark.parametrize(
    ("title", "lyric", "expected"),
    [("Bass", "Ky", "voice"), ("Sarastro", "In", "voice"), ("Anna", "3", "bassoon"), ("Cello", "la", "cello")],
)
def test_lyrics_mark_singer_unless_title_names_instrument(read_parts, title, lyric, expected):
    bar = build_note("C3", suffix=f"<lyric><text>{lyric}</text></lyric>")
    assert get_instruments(read_parts(build_part(title, bar, entry=build_sound("", 71)))) == [expected]
