"""`identify` and `separate` on unusual and damaged audio files."""

import csv
import io
from pathlib import Path

import pytest

import mirkdd
from mirkdd.formats.note_files import read_notes

VIOLA, VIOLIN, BASSOON = "Viola.arco.sulC.ff.C3Eb3.flac", "Vn-ord-A#3-ff-4c-T15u.flac", "Bn-ord-C2-mf-N-N.flac"
DRUM, SILENT = "snare-drum__025_forte_with-snares.mp3", "silent.flac"


@pytest.fixture
def expected_pitches(clarinets):
    return {name: [57] for name in clarinets} | {VIOLA: [48, 49, 50, 51], VIOLIN: [58], BASSOON: [36]}


def assert_failures_reported(bad_files, result):
    assert result.returncode == 1
    for line, (name, cause) in zip(result.stderr.splitlines(), bad_files.items(), strict=True):
        assert cause in line.partition(name)[2]


def test_identify_classifies_valid_files_and_reports_invalid_ones(cli, corpus, clarinets, expected_pitches, bad_files):
    result = cli("identify", corpus / "awkward", "--format", "csv")
    assert_failures_reported(bad_files, result)
    assert result.stdout.startswith("path,instrument,family,midi,probability\n")
    rows = {Path(row["path"]).name: row for row in csv.DictReader(io.StringIO(result.stdout))}
    assert list(rows.pop(DRUM).values())[1:] == ["unknown", "", "", ""]
    assert {name for name, row in rows.items() if int(row["midi"]) in expected_pitches[name]} == set(expected_pitches)
    assert {rows[name]["instrument"] for name in clarinets} == {"clarinet"}


def test_separate_transcribes_valid_files_and_reports_invalid_ones(
    cli, corpus, clarinets, expected_pitches, bad_files, tmp_path
):
    assert_failures_reported(bad_files, cli("separate", corpus / "awkward", "--out", tmp_path, "--workers", "1"))
    notes_by_file = {
        name: read_notes(tmp_path / Path(name).stem / "notes.csv") for name in (*expected_pitches, DRUM, SILENT)
    }
    assert len(list(tmp_path.iterdir())) == len(notes_by_file)
    assert {name: [note.midi for note in notes] for name, notes in notes_by_file.items()} == expected_pitches | {
        DRUM: [],
        SILENT: [],
    }
    for [note] in map(notes_by_file.get, clarinets):
        assert (note.instrument, note.offset_s - note.onset_s) == ("clarinet", pytest.approx(1, abs=0.15))


@pytest.mark.parametrize(("name", "instrument"), [(VIOLA, "viola"), (VIOLIN, "violin"), (BASSOON, "bassoon")])
def test_identify_and_separate_predict_other_instruments(corpus, name, instrument):
    assert mirkdd.identify(corpus / "awkward" / name).instrument == instrument
    assert [player.instrument for player in mirkdd.separate(corpus / "awkward" / name).lineup] == [instrument]
