import csv
import io
import re
import shutil
import sys
from base64 import b64decode

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.interactiveshell import InteractiveShell

import mirkdd
from mirkdd import audio
from mirkdd.errors import InputError
from mirkdd.pitch import midi_to_hz
from mirkdd.query.clip_audio import assign_voices
from mirkdd.query.clip_selection import RunNote
from mirkdd.query.results import show
from mirkdd.resources import STARTER_DIRECTORY

RATE = 22050
DEMO = STARTER_DIRECTORY.parent / "demo.flac"
NOTES = [(1.2, 2.0, 69, "piano"), (1.2, 2.0, 62, "piano"), (1.5, 2.6, 79, "flute"), (6.0, 6.8, 55, "cello")]


def synthesize_note(onset_s, offset_s, midi, duration_s=7.5):
    time_s = np.arange(round(duration_s * RATE)) / RATE
    envelope = np.clip(np.minimum(time_s - onset_s, offset_s - time_s) / 0.03, 0, 1)
    return 0.1 * envelope * sum(np.sin(2 * np.pi * k * midi_to_hz(midi) * time_s) / k**2 for k in range(1, 6))


def compute_snr_db(reference, estimate):
    return 10 * np.log10(np.sum(reference**2) / np.sum((reference - estimate) ** 2))


def read_manifest(directory):
    return list(csv.DictReader((directory / "clips.csv").read_text(encoding="utf-8").splitlines()))


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    path = tmp_path_factory.mktemp("audio") / "=Trio <b>, nº 1.wav"
    soundfile.write(path, sum(synthesize_note(*note[:3]) for note in NOTES), RATE, "FLOAT")
    return path


@pytest.fixture(scope="module")
def store(mixture, tmp_path_factory):
    """A store with a run that starts at 1 s of `mixture`, and an ingested oboe note."""
    path = tmp_path_factory.mktemp("store") / "store"
    mirkdd.separate(mixture, store=path, notes=[mirkdd.KnownNote(*note) for note in NOTES], start_s=1, notes_only=True)
    soundfile.write(mixture.with_name("oboe.wav"), synthesize_note(0, 0.5, 72, 0.5), RATE, "FLOAT")
    mirkdd.ingest(mixture.with_name("oboe.wav"), store=path)
    return path


def test_export_separates_each_note_from_chord(store, tmp_path, monkeypatch):
    decoded_paths, load = [], audio.load
    monkeypatch.setattr(audio, "load", lambda path, **options: decoded_paths.append(path) or load(path, **options))
    assert mirkdd.export(tmp_path, store, as_="clips", where="step IS NOT NULL").samples == len(NOTES)
    assert len(decoded_paths) == 1
    for row in read_manifest(tmp_path):
        [(onset_s, offset_s, midi, instrument)] = [note for note in NOTES if note[2] == int(row["midi"])]
        samples, rate = soundfile.read(tmp_path / row["path"])
        expected = synthesize_note(onset_s, offset_s, midi)[round(onset_s * RATE) : round(offset_s * RATE)]
        assert (rate, row["kind"], row["instrument"]) == (RATE, "note", instrument)
        assert compute_snr_db(expected, samples) > 12
        assert re.fullmatch(rf"\d{{3}}_trio_b_no_1_{instrument}_[A-G]\d\.wav", row["path"])


def test_export_cuts_ingested_sound_and_counts_starter_sounds(store, mixture, tmp_path, cli):
    result = cli("export", "--as", "clips", "--where", "instrument = 'oboe'", "--out", tmp_path, "--store", store)
    assert result.returncode == 0
    assert re.search(r"Wrote 1 clip .*\n\d+ skipped: the starter's sounds have no audio", result.stdout)
    [row] = read_manifest(tmp_path)
    expected = soundfile.read(mixture.with_name("oboe.wav"))[0]
    assert compute_snr_db(expected, soundfile.read(tmp_path / row["path"])[0]) > 30


def test_export_reads_passages_from_stdin(store, mixture, tmp_path, cli, monkeypatch):
    text = f'path;start_s;end_s;score\n"{mixture}";1,25;2,5;=1+1\n"{mixture}";50;51;\n/unknown.wav;0;1;\n'
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-8-sig"))))
    result = cli("export", "--as", "clips", "--rows", "-", "--out", tmp_path, "--store", store)
    assert result.returncode == 1
    assert "it ends at 7.50 s" in result.stderr and "row 3: the store has no recording at /unknown" in result.stderr
    [row] = read_manifest(tmp_path)
    assert (row["kind"], row["original_start_s"], row["score"]) == ("passage", "1.25", "'=1+1")
    samples, expected = (
        soundfile.read(tmp_path / row["path"])[0],
        soundfile.read(mixture)[0][round(0.25 * RATE) + RATE :],
    )
    assert len(samples) == pytest.approx(1.25 * RATE, abs=1)
    assert np.array_equal(samples[300:-300], expected[300 : len(samples) - 300])


@pytest.mark.parametrize(
    ("query", "kind", "clip_count"),
    [
        ("SELECT run_id, step FROM notes WHERE midi = 55", "note", 1),
        ("SELECT id FROM sounds WHERE origin = 'recorded'", "sound", 1),
        ("SELECT id, path FROM runs", "passage", 1),
        ("SELECT run_id, onset_s, offset_s FROM notes", "passage", 4),
    ],
)
def test_export_resolves_rows_by_their_columns(store, tmp_path, query, kind, clip_count):
    mirkdd.export(tmp_path, store, as_="clips", rows=mirkdd.sql(query, store).to_pandas())
    assert [row["kind"] for row in read_manifest(tmp_path)] == [kind] * clip_count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "origin = 'starter'"}, "starter's sounds have no audio"),
        ({"where": "midi = 1"}, "no sound meets"),
        ({"where": "true", "rows": {"id": [1]}}, "not both"),
        ({"rows": {"name": ["a"]}}, "refer to no audio"),
        ({"rows": {"run_id": ["first"]}}, "run_id must hold"),
        ({"rows": {"run_id": []}}, "has no rows"),
        ({"rows": 3}, "must be an Arrow table"),
        ({"rows": {"id": [1]}, "as_": "sfz"}, "only as 'clips'"),
    ],
)
def test_export_raises_on_invalid_selection(store, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        mirkdd.export(tmp_path / "out", store, **{"as_": "clips"} | options)
    assert not (tmp_path / "out").exists()


def test_changed_audio_is_reported_with_relink(store, mixture, tmp_path):
    backup = shutil.copyfile(mixture, tmp_path / "backup.wav")
    soundfile.write(mixture, synthesize_note(0, 7, 60), RATE)
    try:
        exported = mirkdd.export(tmp_path / "out", store, as_="clips")
        html = show(mirkdd.sql("FROM notes", store)).html
    finally:
        shutil.copyfile(backup, mixture)
    [failure] = exported.failures
    assert exported.samples == 1 and "mirkdd relink" in failure
    assert "mirkdd relink" in html and "<audio" not in html


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 4), st.integers(0, 1))))
def test_assign_voices_never_overlaps_notes(spans):
    notes = [RunNote(i, start, start + length, 60, "harp", p) for i, (start, length, p) in enumerate(sorted(spans))]
    voices = assign_voices(notes)
    for i, first in enumerate(notes):
        for second in notes[i + 1 :]:
            if voices[first.step] == voices[second.step]:
                assert first.player == second.player and first.offset_s <= second.onset_s


def test_ipython_displays_result_with_players(store, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell()
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    result = mirkdd.sql('SELECT run_id, step, midi, path AS "<i>" FROM notes', store).sort_by("midi")
    html = shell.display_formatter.format(result)[0]["text/html"]
    assert "<b>" not in html and "<i>" not in html and "Trio &lt;b&gt;" in html
    for midi, data in zip(result["midi"].to_pylist(), re.findall('base64,(.*?)"', html), strict=True):
        samples, rate = soundfile.read(io.BytesIO(b64decode(data)))
        assert np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == pytest.approx(midi_to_hz(midi), rel=0.01)
    assert "text/html" not in shell.display_formatter.format(pa.table({"id": [1]}))[0]


def test_show_bounds_large_result(store):
    html = show(mirkdd.sql("SELECT 1 AS run_id, 2 AS start_s, 3 AS end_s FROM range(100000)", store), limit=3).html
    assert html.count("<audio") == 3 and "100,000 rows" in html
    assert "<audio" not in show(mirkdd.sql("FROM models", store)).html
    assert "starter&#x27;s sounds have no audio" in show(mirkdd.sql("FROM sounds")).html


def test_result_is_arrow_table_that_joins_views(store, tmp_path):
    result = mirkdd.sql("SELECT run_id, step FROM notes WHERE midi > 65", store)
    pq.write_table(pa.concat_tables([result, result]), tmp_path / "result.parquet")
    assert store.parent.name not in str(pq.read_schema(tmp_path / "result.parquet").metadata)
    query = 'SELECT midi FROM "my hits" JOIN notes USING (run_id, step) ORDER BY midi'
    assert mirkdd.sql(query, store, tables={"my hits": result})["midi"].to_pylist() == [69, 79]
    with pytest.raises(InputError, match="does not exist"):
        mirkdd.sql(query, store)


def test_similar_finds_separated_notes_by_assigned_instrument(tmp_path, caplog):
    run = mirkdd.separate(DEMO, store=tmp_path / "store", end_s=4, notes_only=True)
    instrument = run.lineup[0].instrument
    example = synthesize_note(0, 0.5, 60, 0.5)
    result = mirkdd.similar(example, tmp_path / "store", rate=RATE, where=f"instrument = '{instrument}'", count=99)
    assert result["origin"].to_pylist() == ["residual"] * sum(note.instrument == instrument for note in run.notes)
    assert "search" not in caplog.text


def test_similar_points_to_search_for_passage(caplog):
    assert len(mirkdd.similar(DEMO)) == 10
    assert "mirkdd search" in caplog.text
