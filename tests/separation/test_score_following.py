"""End-to-end tests of ``--score`` on the demo, whose notes are known."""

import csv
from dataclasses import replace

import mido
import numpy as np
import pytest
import soundfile
import soxr

import mirkdd
from mirkdd.formats.note_files import read_notes
from mirkdd.formats.score_files import read_score
from mirkdd.resources import DATA_DIRECTORY
from mirkdd.rhythm import Key, Metre

DEMO, SCORE = DATA_DIRECTORY / "demo.flac", DATA_DIRECTORY / "demo.musicxml"
REFERENCE_NOTES = read_notes(DATA_DIRECTORY / "demo-notes.csv")
PLAYERS = ["flute", "violin", "clarinet", "bassoon"]


def write_demo_midi(path, notes=REFERENCE_NOTES, names=PLAYERS, conductor=()):
    """Write the demo's notes at 120 instead of 100 beats per minute, without programs."""
    file = mido.MidiFile(ticks_per_beat=100)
    file.add_track().extend(conductor)
    for channel, (player, name) in enumerate(zip(PLAYERS, names, strict=True)):
        track, previous_tick = file.add_track(name), 0
        for note in (note for note in notes if note.instrument == player):
            for time_s, velocity in ((note.onset_s, 80), (note.offset_s, 0)):
                tick = round((time_s - 0.2) / 0.006)
                track.append(
                    mido.Message(
                        "note_on", channel=channel, note=note.midi, velocity=velocity, time=tick - previous_tick
                    )
                )
                previous_tick = tick
    file.save(path)
    return path


def assert_notes_match(notes, reference=REFERENCE_NOTES, tolerance_s=0.06):
    estimated, reference = (
        sorted((n.instrument, n.onset_s, n.midi) for n in note_list) for note_list in (notes, reference)
    )
    assert [(name, midi) for name, _, midi in estimated] == [(name, midi) for name, _, midi in reference]
    assert np.mean(np.abs([a[1] - b[1] for a, b in zip(estimated, reference, strict=True)]) < tolerance_s) > 0.9


def query_labels(store):
    query = "SELECT instrument, midi FROM sounds WHERE origin = 'residual' AND instrument IS NOT NULL"
    return [tuple(row.values()) for row in mirkdd.sql(query, store).to_pylist()]


def test_score_provides_players_notes_and_bars(cli, tmp_path):
    result = cli("separate", DEMO, "--out", tmp_path, "--score", SCORE, "--without", "Clarinet in B♭", "--speed", 0.75)
    assert (result.returncode, result.stderr) == (0, "")
    assert_notes_match(read_notes(tmp_path / "notes.csv"))
    with (tmp_path / "notes.csv").open(encoding="utf-8") as file:
        flute = [(row["bar"], row["beat"]) for row in csv.DictReader(file) if row["part"] == "Flute"]
    assert flute[:5] == [("1", "1.0"), ("1", "2.5"), ("1", "3.0"), ("1", "4.0"), ("2", "1.0")]
    beats = np.loadtxt(tmp_path / "beats.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(beats[:14], [(0.2 + 0.6 * i, 1 + i // 4, 1 + i % 4) for i in range(14)], atol=0.06)
    assert soundfile.info(tmp_path / "without_clarinet.wav").frames == round(soundfile.info(DEMO).frames / 0.75)


def test_time_range_keeps_file_times_and_bar_numbers():
    result = mirkdd.separate(DEMO, score=SCORE, start_s=2.58, end_s=7.36, notes_only=True)
    assert_notes_match(result.notes, [note for note in REFERENCE_NOTES if 2.58 < note.onset_s < 7.36])
    assert result.beats[0] == (pytest.approx(2.6, abs=0.06), 2, 1)
    assert result.remarks == ("Played: bars 2 to 3.",)


@pytest.mark.parametrize(("tuning_hz", "semitones_lower", "key"), [(None, 1, Key(4)), (415, 0, Key(-1))])
def test_baroque_pitch_is_named_by_tuning_option(tuning_hz, semitones_lower, key):
    samples, rate = soundfile.read(DEMO)
    lowered_samples = soxr.resample(samples, rate, rate * 440 / 415)
    result = mirkdd.separate(lowered_samples, rate=rate, score=SCORE, tuning_hz=tuning_hz, notes_only=True)
    assert_notes_match(
        result.notes,
        [replace(n, onset_s=n.onset_s * 440 / 415, midi=n.midi - semitones_lower) for n in REFERENCE_NOTES],
    )
    assert (result.key, any("--tuning 415" in remark for remark in result.remarks)) == (key, bool(semitones_lower))


def test_unnamed_parts_are_classified_and_give_no_labels(tmp_path):
    score = write_demo_midi(tmp_path / "a.mid", names=["", "Bo", "Track 3", "Bassoon"])
    result = mirkdd.separate(DEMO, score=score, without="Bo", store=tmp_path / "store")
    assert [(p.instrument, p.confidence == 1) for p in result.lineup] == [(n, n == "bassoon") for n in PLAYERS]
    assert list(result.stems) == ["violin", "without_violin"]
    assert {name for name, _ in query_labels(tmp_path / "store")} == {"bassoon"}


@pytest.mark.parametrize(
    ("names", "instruments"),
    [
        (["", "", "", ""], sorted(PLAYERS)),
        (["Flute", "", "", "Bassoon"], "clarinet,violin"),
        (["Oboe", *PLAYERS[1:]], PLAYERS),
    ],
)
def test_unnamed_parts_are_assigned_from_instruments_option(tmp_path, names, instruments):
    result = mirkdd.separate(
        DEMO, score=write_demo_midi(tmp_path / "a.mid", names=names), instruments=instruments, notes_only=True
    )
    assert_notes_match(result.notes)
    assert {player.confidence for player in result.lineup} == {1}


def test_wrong_note_is_reported_and_gives_no_label(tmp_path):
    played = next(note for note in REFERENCE_NOTES if (note.instrument, note.midi) == ("bassoon", 45))
    score = write_demo_midi(
        tmp_path / "a.mid", [replace(note, midi=44) if note is played else note for note in REFERENCE_NOTES]
    )
    result = mirkdd.separate(DEMO, tmp_path / "out", score=score, store=tmp_path / "store", notes_only=True)
    assert_notes_match(result.notes)
    assert result.remarks == ("Apparently wrong or missing, 1 note: bar 1, bassoon: G#2 played as A2.",)
    assert (tmp_path / "out/departures.csv").read_text().endswith(",1,bassoon,44,45\n")
    labels = query_labels(tmp_path / "store")
    assert len(labels) > 35
    assert set(labels) <= {(note.instrument, note.midi) for note in REFERENCE_NOTES if note is not played}


def test_part_out_of_range_is_reported_and_gives_no_labels(tmp_path):
    score = write_demo_midi(tmp_path / "a.mid", names=["Tuba", *PLAYERS[1:]])
    result = mirkdd.separate(DEMO, score=score, store=tmp_path / "store", notes_only=True)
    (remark,) = result.remarks
    assert "out of the tuba's range (A#0 to F4) in 16 of its 16 notes (E5 to D6)" in remark
    assert {name for name, _ in query_labels(tmp_path / "store")} == set(PLAYERS[1:])


def test_mismatched_score_or_notes_are_rejected_and_not_stored(cli, tmp_path):
    reversed_notes = [
        replace(n, onset_s=10 - n.offset_s, offset_s=10 - n.onset_s, midi=144 - n.midi) for n in REFERENCE_NOTES[::-1]
    ]
    for option, path, cause in [
        ("--score", write_demo_midi(tmp_path / "other.mid", reversed_notes), "the score of another piece"),
        ("--notes", write_demo_midi(tmp_path / "fast.mid"), "give a score with --score"),
    ]:
        result = cli("separate", DEMO, "--out", tmp_path / "out", option, path, "--store", tmp_path / "store")
        assert (result.returncode, cause in result.stderr) == (1, True)
    assert not (tmp_path / "out").exists()
    assert mirkdd.sql("FROM runs WHERE mode = 'notes'", tmp_path / "store").num_rows == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"notes": REFERENCE_NOTES}, "either --score or --notes"),
        ({"instruments": "flute,violin"}, "has 4 parts"),
        ({"without": "Viola"}, "'Viola' matches no player"),
        ({"speed": 75}, "from 0.25 to 2"),
        ({"speed": 0.5, "notes_only": True}, "cannot be combined with --speed"),
        ({"down_db": 12}, "players of --without"),
        ({"down_db": 0.2, "without": "flute"}, "at least 1 dB"),
    ],
)
def test_invalid_options_raise_input_error(options, cause):
    with pytest.raises(mirkdd.InputError, match=cause):
        mirkdd.separate(DEMO, score=SCORE, **options)


def test_real_chorale_with_fermatas_is_aligned(corpus):
    piece = corpus / "ensembles/bach10-01"
    stems = [soundfile.read(path) for path in piece.glob("*.flac")]
    result = mirkdd.separate(sum(x for x, _ in stems), rate=stems[0][1], score=piece / "score.mid", notes_only=True)
    assert_notes_match(result.notes, read_notes(piece / "notes.csv"), tolerance_s=0.08)


def test_midi_score_has_bars_metre_key_and_tempo(tmp_path):
    def build_time_signature(numerator, time):
        return mido.MetaMessage("time_signature", numerator=numerator, denominator=4, time=time)

    conductor = [
        build_time_signature(1, 0),
        mido.MetaMessage("key_signature", key="Dm"),
        build_time_signature(3, 100),
        build_time_signature(2, 600),
    ]
    conductor.append(mido.MetaMessage("set_tempo", tempo=10**6))
    score = read_score(write_demo_midi(tmp_path / "a.mid", conductor=conductor), ())
    assert [(bar.number, bar.quarters) for bar in score.written_rhythm.bars[:4]] == [(0, 1), (1, 3), (2, 3), (3, 2)]
    assert (score.written_rhythm.metre, score.written_rhythm.key, score.has_true_bars) == (
        Metre(3, 4),
        Key(-1, True),
        True,
    )
    assert (score.written_rhythm.seconds(9), score.notes["start"][-1]) == (pytest.approx(5.5), 13)


def test_unquantized_midi_score_has_no_true_bars(tmp_path):
    unquantized = [
        replace(note, onset_s=note.onset_s * 1.137, offset_s=note.offset_s * 1.137) for note in REFERENCE_NOTES
    ]
    assert not read_score(write_demo_midi(tmp_path / "a.mid", unquantized), ()).has_true_bars


def test_midi_score_over_limits_is_rejected(tmp_path):
    long_notes = [replace(REFERENCE_NOTES[0], offset_s=1e6)]
    with pytest.raises(mirkdd.InputError, match="bars, and the limit is 20,000"):
        read_score(write_demo_midi(tmp_path / "a.mid", long_notes), ())
    (tmp_path / "b.mid").write_bytes(bytes(3_000_001))
    with pytest.raises(mirkdd.InputError, match="the limit is 3 MB"):
        read_score(tmp_path / "b.mid", ())
