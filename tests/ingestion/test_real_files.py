"""Ingesting real recordings from the corpus."""

from pathlib import Path

import pytest

import mirkdd
from mirkdd.store import open_store


@pytest.fixture(scope="module")
def awkward_ingest(corpus, tmp_path_factory):
    root = tmp_path_factory.mktemp("awkward") / "store"
    result = mirkdd.ingest(corpus / "awkward", store=root)
    sql = """SELECT s.* FROM sounds s JOIN files f ON s.file_id = coalesce(f.duplicate_of, f.id)
        WHERE parse_filename(f.path) = ? AND f.origin = 'recorded' ORDER BY s.id"""
    return result, lambda name: open_store(root).query(sql, [name]).to_pylist()


def test_note_is_invariant_to_file_format(awkward_ingest, clarinet):
    [clean], [sound] = awkward_ingest[1]("clean.wav"), awkward_ingest[1](clarinet)
    assert (sound["midi"], sound["predicted_instrument"]) == (57, "clarinet")
    assert sound["length_s"] == pytest.approx(clean["length_s"], abs=0.05)


@pytest.mark.parametrize(
    ("name", "instrument", "pitches"),
    [
        ("Viola.arco.sulC.ff.C3Eb3.flac", "viola", [48, 49, 50, 51]),
        ("Vn-ord-A#3-ff-4c-T15u.flac", "violin", [58]),
        ("Bn-ord-C2-mf-N-N.flac", "bassoon", [36]),
        ("snare-drum__025_forte_with-snares.mp3", "snare_drum", [None]),
    ],
)
def test_file_names_give_instrument_and_pitches(awkward_ingest, name, instrument, pitches):
    sounds = awkward_ingest[1](name)
    assert [(sound["instrument"], sound["midi"]) for sound in sounds] == [(instrument, midi) for midi in pitches]
    assert [sound["harmonic_centroid_hz"] is None for sound in sounds] == [midi is None for midi in pitches]


def test_bad_files_are_reported_with_cause(awkward_ingest, bad_files):
    failures = [failure.split(": ", 1) for failure in awkward_ingest[0].failures]
    assert sorted(Path(path).name for path, cause in failures if cause) == list(bad_files)


def test_octave_offset_names_are_contradictions(corpus, ingest, query_sounds):
    result = ingest(corpus / "notes/sonatina/Flute")
    assert set(query_sounds("instrument, midi - named_midi")) == {("flute", 12)}
    assert len(result.contradictions) == result.sounds == 13


def test_solo_is_segmented_into_notes(corpus, ingest, query_sounds):
    piece = corpus / "ensembles/bach10-01"
    ingest(piece / "1_violin.flac")
    rows = [line.split(",") for line in (piece / "notes.csv").read_text().splitlines()[1:]]
    reference_notes = [(float(row[0]), float(row[1]), int(row[2])) for row in rows if row[3] == "violin"]
    segments = query_sounds("(start_s + end_s) / 2, midi")
    correct_count = sum(
        any(onset_s <= midpoint_s <= offset_s and midi == pitch for onset_s, offset_s, pitch in reference_notes)
        for midpoint_s, midi in segments
    )
    assert correct_count >= 0.9 * len(segments)
    assert len(segments) >= 0.7 * len(reference_notes)
