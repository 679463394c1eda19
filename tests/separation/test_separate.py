import json
import subprocess
import sys
from dataclasses import FrozenInstanceError, replace
from xml.etree import ElementTree

import numpy as np
import pyarrow.csv
import pytest
import soundfile
from pyarrow.csv import ConvertOptions
from threadpoolctl import threadpool_limits

import mirkdd
from mirkdd import InputError, KnownNote, Player
from mirkdd.evaluation.metrics import compute_note_scores
from mirkdd.formats.note_files import read_notes
from mirkdd.resources import DATA_DIRECTORY
from tests.file_system import read_tree

DEMO, DEMO_NOTES = DATA_DIRECTORY / "demo.flac", DATA_DIRECTORY / "demo-notes.csv"
QUARTET = ["flute", "violin", "clarinet", "bassoon"]
QUARTET_ALIASES = "Flute, vln, clarinet, Bassoon 1"
NON_STEM_FILES = {"beats.csv", "labels.txt", "notes.csv", "notes.mid", "report.html", "report_files", "separation.json"}


@pytest.fixture(scope="module")
def named_result(clip, tmp_path_factory):
    return mirkdd.separate(clip, tmp_path_factory.mktemp("named") / "out", instruments=QUARTET_ALIASES)


def query_rows(store, query):
    return [tuple(row.values()) for row in mirkdd.sql(query, store=store).to_pylist()]


def test_blind_separation_recovers_demo_lineup_and_notes():
    result = mirkdd.separate(DEMO)
    assert sorted(player.instrument for player in result.lineup) == sorted(QUARTET)
    assert compute_note_scores(read_notes(DEMO_NOTES), result.notes)["inst_frame_f"] > 0.7
    assert result.unexplained < 0.1


def test_stems_have_input_format_and_sum_to_input(named_result, clip):
    stems = {f"{name}.wav" for name in (*QUARTET, "residual")}
    assert {path.name for path in named_result.out.iterdir()} == stems | NON_STEM_FILES
    for name in stems:
        info = soundfile.info(named_result.out / name)
        assert (info.samplerate, info.channels, info.frames, info.subtype) == (44_100, 2, 3 * 44_100, "FLOAT")
    total = sum(soundfile.read(named_result.out / name)[0] for name in stems)
    np.testing.assert_allclose(total, soundfile.read(clip)[0], atol=1e-6)


def test_musicxml_has_part_per_player_and_is_reproducible(clip, tmp_path):
    for output_directory in "ab":
        result = mirkdd.separate(clip, tmp_path / output_directory, instruments=QUARTET, notes_only=True, musicxml=True)
    score = ElementTree.parse(tmp_path / "a" / "notes.musicxml")
    assert [name.text for name in score.iter("part-name")] == ["Flute", "Violin", "Clarinet in B♭", "Bassoon"]
    assert score.findtext(".//fifths") == str(result.key.fifths)
    assert (tmp_path / "a" / "notes.musicxml").read_bytes() == (tmp_path / "b" / "notes.musicxml").read_bytes()
    with pytest.raises(InputError, match="MusicXML is a format for files"):
        mirkdd.separate(clip, musicxml=True)


def test_result_matches_written_files(named_result, clip):
    saved = pyarrow.csv.read_csv(
        named_result.out / "notes.csv", convert_options=ConvertOptions(strings_can_be_null=True)
    )
    assert saved.to_pylist() == named_result.to_arrow().to_pylist()
    beats = pyarrow.csv.read_csv(named_result.out / "beats.csv").to_pylist()
    assert beats and beats == [pytest.approx(beat._asdict(), abs=0.001) for beat in named_result.beats]
    assert len((named_result.out / "labels.txt").read_text().splitlines()) == len(named_result.notes) > 8
    assert compute_note_scores(named_result.notes, read_notes(named_result.out / "notes.mid"))["inst_onset_f"] == 1
    residual_fraction = (named_result.stems["residual"] ** 2).sum() / (soundfile.read(clip)[0] ** 2).sum()
    assert named_result.unexplained == pytest.approx(residual_fraction, rel=1e-3)
    assert named_result.unexplained + sum(named_result.shares.values()) == pytest.approx(1)
    with pytest.raises(FrozenInstanceError):
        named_result.notes = ()


def test_array_input_equals_file_input(named_result, clip):
    samples, rate = soundfile.read(clip)
    result = mirkdd.separate(samples, rate=rate, instruments=QUARTET)
    assert result.notes == named_result.notes
    assert list(result.stems) == list(named_result.stems)
    for name, stem in result.stems.items():
        np.testing.assert_array_equal(stem, named_result.stems[name])
    assert mirkdd.separate(samples[:rate, 0], rate=rate).stems["residual"].shape == (rate,)


def test_result_is_independent_of_blas_threads(named_result, clip):
    with threadpool_limits(2):
        assert mirkdd.separate(clip, instruments=QUARTET, notes_only=True).notes == named_result.notes


def test_cli_writes_same_bytes_and_imports_no_heavy_library(named_result, clip):
    output_directory = named_result.out.with_name("again")
    command = ["-m", "mirkdd", "separate", clip, "--out", output_directory, "--instruments", QUARTET_ALIASES]
    run = subprocess.run([sys.executable, "-X", "importtime", *command], capture_output=True, text=True, check=True)
    assert read_tree(output_directory) == read_tree(named_result.out)
    assert "4 players" in run.stdout
    assert all(line.startswith("import time:") for line in run.stderr.splitlines())
    assert not {line.split("|")[-1].strip() for line in run.stderr.splitlines()} & {"duckdb", "pyarrow", "sklearn"}


@pytest.mark.parametrize("name", ["notes.csv", "notes.mid"])
def test_written_notes_round_trip_as_provided_notes(named_result, clip, name):
    repeated = mirkdd.separate(clip, notes=named_result.out / name, notes_only=True)
    assert compute_note_scores(named_result.notes, repeated.notes)["inst_onset_f"] == 1
    assert (repeated.stems, repeated.unexplained) == ({}, None)


def test_time_range_keeps_file_times(cli, tmp_path):
    result = cli("separate", DEMO, "--out", tmp_path, "--notes", DEMO_NOTES, "--start", "0:08", "--end", "9,5")
    assert "Skipped: 49 provided notes" in result.stderr
    assert soundfile.info(tmp_path / "flute.wav").duration == 1.5
    assert KnownNote(8, 9.5, 77, "flute", player=2) in read_notes(tmp_path / "notes.csv")


def test_practice_track_equals_input_minus_stem(named_result, clip, cli, tmp_path):
    cli("separate", clip, "--out", tmp_path, "--instruments", ",".join(QUARTET), "--without", "violin", "--flac")
    assert {path.name for path in tmp_path.iterdir()} == {"violin.flac", "without_violin.flac"} | NON_STEM_FILES
    expected = soundfile.read(clip)[0] - named_result.stems["violin"]
    np.testing.assert_allclose(soundfile.read(tmp_path / "without_violin.flac")[0], expected, atol=1e-6)


def test_unselected_sources_remain_in_residual(named_result, clip):
    stems = mirkdd.separate(clip, instruments=QUARTET, stems="flute,flute").stems
    assert list(stems) == ["flute", "residual"]
    np.testing.assert_allclose(stems["residual"], soundfile.read(clip)[0] - named_result.stems["flute"], atol=1e-6)


def test_tuning_option_gives_written_pitches_at_baroque_pitch(named_result, clip):
    samples, rate = soundfile.read(clip)
    result = mirkdd.separate(samples, rate=round(rate * 415 / 440), instruments=QUARTET, tuning_hz=415, notes_only=True)
    assert result.tuning_hz == pytest.approx(named_result.tuning_hz * 415 / 440, abs=2)
    rescaled = [replace(n, onset_s=n.onset_s * 415 / 440, offset_s=n.offset_s * 415 / 440) for n in result.notes]
    assert compute_note_scores(named_result.notes, rescaled)["frame_f"] > 0.8


def test_notes_only_writes_no_stems(cli, clip, tmp_path):
    result = cli(
        "separate", clip, "--out", tmp_path, "--notes-only", "--instruments", "flute,cello", "--format", "json"
    )
    assert {row["instrument"] for row in json.loads(result.stdout)} == {"flute", "cello"}
    assert {path.name for path in tmp_path.iterdir()} == NON_STEM_FILES


@pytest.mark.parametrize("batch", [False, True])
def test_silence_gives_no_notes(cli, tmp_path, batch):
    soundfile.write(tmp_path / "quiet.wav", np.zeros(8000), 8000)
    audio, output_directory = (tmp_path, tmp_path) if batch else (tmp_path / "quiet.wav", tmp_path / "quiet")
    result = cli("separate", audio, "--out", output_directory)
    assert result.returncode == 0
    assert "quiet.wav: is silent" in result.stderr
    assert read_notes(tmp_path / "quiet" / "notes.csv") == []
    assert [path.name for path in tmp_path.glob("quiet/*.wav")] == ["residual.wav"]


def test_summary_suggests_instruments_option_for_alternatives(named_result):
    assert "--instruments" not in named_result.summary()
    lineup = (Player("violin", "string", 0.5, 3, "viola", 0.4), Player("cello", "string", 0.9, 1))
    summary = replace(named_result, lineup=lineup).summary()
    assert "confidence 0.50, or viola 0.40" in summary
    assert "--instruments violin,cello " in summary
    assert "--instruments viola,cello " in summary


def test_repr_html_has_piano_roll_and_escaped_summary(named_result):
    cell = ElementTree.fromstring(replace(named_result, name="<b>&.wav")._repr_html_())
    assert len(cell.findall("svg/rect")) == len(named_result.notes)
    assert cell.find("pre").text.startswith("<b>&.wav: 4 players")


def test_store_separates_predictions_from_provided_labels(clip, tmp_path, monkeypatch):
    store = tmp_path / "store"
    predicted = mirkdd.separate(clip, instruments=QUARTET, store=store, start_s=1)
    count_query = """SELECT count(*), count(instrument), count(predicted_instrument), count(spectral_centroid_hz),
        min(start_s) >= 1 FROM sounds WHERE origin = 'residual' AND run_id = {}"""
    count = len(predicted.notes)
    assert query_rows(store, count_query.format(predicted.run_id)) == [(count + 1, 0, count, count + 1, True)]
    assert query_rows(store, f"SELECT count(*) FROM steps WHERE run_id = {predicted.run_id}") == [(count,)]
    assert query_rows(store, f"SELECT mode, path FROM runs WHERE id = {predicted.run_id}") == [("named", str(clip))]
    assert mirkdd.separate(clip, instruments=QUARTET, store=store, start_s=1).run_id == predicted.run_id

    monkeypatch.setenv("MIRKDD_STORE", str(store))
    labeled = mirkdd.separate(clip, notes=[KnownNote(1.4, 1.94, 77, "Tin whistle")], start_s=1, notes_only=True)
    label_query = (
        f"SELECT instrument, midi, label_source FROM sounds WHERE run_id = {labeled.run_id} AND midi IS NOT NULL"
    )
    assert query_rows(store, label_query) == [("tin_whistle", 77, "notes")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flac": True}, "give an output directory"),
        ({"notes": []}, "`notes` is empty"),
        ({"instruments": []}, "list of instruments is empty"),
        ({"notes": [KnownNote(1, 0, 60, "oboe")]}, "got onset_s=1, offset_s=0, midi=60"),
        ({"notes": [KnownNote(100, 101, 60, "oboe")]}, "no note in the separated range, 0 s to 3.00 s"),
    ],
)
def test_invalid_arguments_raise_input_error(clip, options, message):
    with pytest.raises(InputError, match=message):
        mirkdd.separate(clip, **options)


def test_real_duo_is_transcribed(corpus):
    piece = corpus / "ensembles" / "urmp-11-maria"
    parts = [soundfile.read(path, frames=15 * 16_000)[0] for path in sorted(piece.glob("*.flac"))]
    result = mirkdd.separate(sum(parts), rate=16_000, instruments="oboe,cello")
    reference = [replace(n, offset_s=min(n.offset_s, 15)) for n in read_notes(piece / "notes.csv") if n.onset_s < 15]
    assert compute_note_scores(reference, result.notes)["inst_frame_f"] > 0.7
