"""The performance measures in the outputs of `separate`: its files, its result and a store."""

import csv
import shutil
from pathlib import Path

import pytest
import soundfile

import mirkdd
from mirkdd.performance import Expression
from mirkdd.store import open_store


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_files_and_store_have_equal_measures_in_absolute_time(create_recording, cli, tmp_path):
    duo, store = create_recording(), open_store(tmp_path / "store", create=True)
    for second in range(1, 5):
        duo.add_tone(second - 0.03, 0.9, 68 + second, depth_cents=25, cents=12 + 15 * (second == 3))
        duo.add_tone(second, 0.9, 50 + second, "cello", cents=12)
    soundfile.write(tmp_path / "duo.wav", duo.samples, 16_000, "FLOAT")
    lines = [f"{note.onset_s},{note.offset_s},{note.midi},{note.instrument}" for note in duo.notes]
    (tmp_path / "duo.csv").write_text("\n".join(["onset_s,offset_s,midi,instrument", *lines]))
    options = ["--notes", tmp_path / "duo.csv", "--start", 0.5, "--store", store.root, "--contours"]
    assert cli("separate", tmp_path / "duo.wav", "--out", tmp_path / "out", *options).returncode == 0

    columns = ("midi", "bar", "beat", *Expression._fields)
    notes = [
        tuple(float(row[name]) if row[name] else None for name in columns)
        for row in read_csv(tmp_path / "out/notes.csv")
    ]
    assert store.fetch_rows(f"SELECT {', '.join(columns)} FROM notes ORDER BY onset_s") == notes
    midi, _, _, cents, rate_hz, depth, _, lead_s = notes[4]
    assert (midi, cents, rate_hz, depth, lead_s) == pytest.approx((71, 15, 6, 25, 0.03), rel=0.05)
    assert store.fetch_rows("SELECT tuning_hz FROM runs") == [(pytest.approx(440 * 2**0.01, abs=0.1),)]
    beats = [(float(row["time_s"]), int(row["bar"]), int(row["beat"])) for row in read_csv(tmp_path / "out/beats.csv")]
    assert store.fetch_rows("SELECT time_s, bar, beat FROM beats ORDER BY time_s") == beats

    frames = [row for row in read_csv(tmp_path / "out/contours.csv") if row["note_index"] == "4"]
    assert float(frames[0]["time_s"]) == 2.98
    stored = store.fetch_rows("SELECT time_s, c.cents FROM contours c JOIN notes USING (run_id, step) WHERE midi = 71")
    assert sorted(stored) == [pytest.approx((float(row["time_s"]), float(row["cents"])), abs=1e-4) for row in frames]


def test_contours_are_optional_and_measures_are_independent_of_stems(create_recording):
    solo = create_recording().add_tone(0.2, 1, 64, depth_cents=20)
    default_result = mirkdd.separate(solo.samples, rate=16_000, notes=solo.notes)
    contour_result = mirkdd.separate(solo.samples, rate=16_000, notes=solo.notes, notes_only=True, contours=True)
    assert (len(default_result.contours), len(contour_result.contours)) == (0, 1)
    assert default_result.expression == contour_result.expression
    assert default_result.to_arrow()["vibrato_depth_cents"].to_pylist() == [pytest.approx(20, abs=1)]


def test_format_2_store_has_no_measures(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "upgrading" / "format-2.zip", tmp_path)
    store = open_store(next(tmp_path.rglob("index.duckdb")).parent)
    counts = ", ".join(f"count({column})" for column in ("bar", "beat", *Expression._fields))
    assert store.fetch_rows(f"SELECT count(*) > 0, {counts} FROM notes") == [(True, *[0] * 7)]
    assert [store.fetch_rows(f"FROM {view}") for view in ("bars", "beats", "contours")] == [[], [], []]
