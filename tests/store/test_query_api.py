import json

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile

import mirkdd
from mirkdd.descriptors import describe, feature_matrix
from mirkdd.errors import InputError
from mirkdd.query import similarity
from mirkdd.query.profiles import PROFILE_COLUMNS, compute_profiles
from mirkdd.query.similarity import find_nearest_sounds
from mirkdd.store import transaction
from mirkdd.store.edits import remove_sounds
from mirkdd.store.models import add_model
from mirkdd.store.runs import Run, add_run
from mirkdd.store.training import add_examples

RATE = 16_000


def make_tone(f0_hz, seconds=0.3):
    time = np.arange(round(seconds * RATE)) / RATE
    return sum(0.3 / h * np.sin(2 * np.pi * h * f0_hz * time) for h in (1, 2, 3)).astype(np.float32)


def test_sql_returns_arrow_csv_and_json(store, factory, cli):
    factory.add_sounds(store, factory.make_sound("oboe", 60, library="=cmd"), factory.make_sound("horn", 50))
    assert mirkdd.sql("SELECT id FROM sounds WHERE midi < ?", store.root, parameters=[55]).to_pydict() == {"id": [2]}
    query = ["sql", "SELECT midi, library FROM sounds ORDER BY id;", "--store", store.root, "--format"]
    assert cli(*query, "csv").stdout == "midi,library\n60,'=cmd\n50,\n"
    assert json.loads(cli(*query, "json").stdout) == [{"midi": 60, "library": "=cmd"}, {"midi": 50, "library": None}]


@pytest.mark.parametrize(
    "query",
    ["DESCRIBE sounds", "SHOW TABLES", "PIVOT (SELECT family, origin FROM sounds) ON origin;", "SUMMARIZE files"],
)
def test_sql_accepts_other_read_only_statements(store, factory, cli, query):
    factory.add_sounds(store, factory.make_sound())
    assert (
        len(mirkdd.sql(query, store))
        == len(json.loads(cli("sql", query, "--store", store.root, "--format=json").stdout))
        > 0
    )


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT instrumnt FROM sounds", "instrument"),
        ("SELEC 1", "syntax"),
        ("", "empty"),
        ("SELECT '\udcff'", "UTF-8"),
        ("DROP VIEW runs", "read-only"),
    ],
)
def test_invalid_query_prints_one_line(store, cli, query, message):
    result = cli("sql", query, "--store", store.root)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr


def test_duplicate_column_names_are_both_kept(store, cli, tmp_path):
    query = ["sql", "SELECT 1 AS id, 2 AS id", "--store", store.root]
    cli(*query, "--out", tmp_path / "a.parquet")
    assert json.loads(cli(*query, "--format=json").stdout) == [{"id": 1, "id_1": 2}]
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == [{"id": 1, "id_1": 2}]


def test_only_table_format_is_truncated(store, cli):
    query = ["sql", "FROM range(12000)", "--store", store.root]
    assert cli(*query, "--format", "csv").stdout.split() == ["range", *map(str, range(12000))]
    table = cli(*query)
    assert (table.stdout.split()[-1], "first 10000 rows" in table.stderr) == ("9999", True)


def test_parquet_export_is_atomic_and_does_not_overwrite(store, factory, cli, tmp_path):
    factory.add_sounds(store, factory.make_sound())
    out = tmp_path / "out.parquet"
    assert cli("sql", "FROM sounds", "--store", store.root, "--out", out).returncode == 0
    with pytest.raises(InputError, match="exists"):
        mirkdd.export_parquet("SELECT 1", out, store)
    with pytest.raises(InputError, match="late"):
        mirkdd.export_parquet(
            "SELECT if(range < 1e6, 1, error('late')) FROM range(2e6::INT)", out, store, overwrite=True
        )
    with pytest.raises(InputError, match="inside the store"):
        mirkdd.export_parquet("SELECT 1", store.root / "sounds" / "x.parquet", store)
    assert pq.read_table(out).select(["path", "timbre"]).to_pylist() == [
        {"path": "/missing/a.wav", "timbre": [60, 1, 2]}
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.parquet", "store"]


def test_similar_agrees_with_brute_force_across_parts(store, factory, monkeypatch, cli, tmp_path):
    assert mirkdd.similar(make_tone(300), store, rate=RATE).num_rows == 0
    monkeypatch.setattr(transaction, "MAX_PART_ROWS", 4)
    pitches = np.random.default_rng(0).permutation(np.arange(200, 500, 25))
    factory.add_sounds(store, *[factory.make_sound(midi=int(hz), **describe(make_tone(hz), RATE)) for hz in pitches])
    vectors = feature_matrix(store.query("FROM sounds ORDER BY id"))
    distances = np.linalg.norm(vectors - vectors[pitches == 300], axis=1)
    add_run(store, Run("grow"), residuals=[{"source_id": 1, **describe(make_tone(300), RATE)}])

    results = mirkdd.similar(make_tone(300) / 8, store, rate=RATE, count=3).to_pydict()
    assert results["id"] == (np.argsort(distances)[:3] + 1).tolist()
    assert results["distance"] == pytest.approx(np.sort(distances)[:3], abs=0.01)
    assert results["path"] == ["/missing/a.wav"] * 3

    soundfile.write(tmp_path / "a.wav", np.concatenate([make_tone(200, 1), make_tone(300)]), RATE)
    result = cli(
        "similar", tmp_path / "a.wav", "--start", 1, "--where", "midi > 425", "--store", store.root, "--format=json"
    )
    assert [row["midi"] for row in json.loads(result.stdout)] == [450, 475]
    remove_sounds(store, results["id"][:1])
    assert mirkdd.similar(make_tone(300), store, rate=RATE, count=1)["id"].to_pylist() == results["id"][1:2]


@pytest.mark.parametrize("count", [1, 10, 10**12])
def test_nearest_neighbors_match_exhaustive_search_on_starter_notes(store, factory, monkeypatch, count):
    notes = mirkdd.sql(f"SELECT {', '.join(PROFILE_COLUMNS)} FROM sounds WHERE id % 8 = 0 ORDER BY id")
    monkeypatch.setattr(transaction, "MAX_PART_ROWS", 100)
    monkeypatch.setattr(similarity, "_PRUNING_THRESHOLD", 20)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    unpitched = (np.arange(len(notes) - 10) % 5 == 0) | notes["timbre"][10:].is_null().to_numpy()
    rows = zip(notes[10:].to_pylist(), unpitched, strict=True)
    factory.add_sounds(store, *(note | {"timbre": None} if is_unpitched else note for note, is_unpitched in rows))
    vectors, descriptor_vectors = compute_profiles(notes, len(notes["timbre"][0])), feature_matrix(notes)
    for row in range(10):
        profile_distances, descriptor_distances = (
            np.linalg.norm(features[10:] - features[row], axis=1) for features in (vectors, descriptor_vectors)
        )
        results = find_nearest_sounds(store, notes[row : row + 1], count=count)["distance"].to_numpy()
        assert results == pytest.approx(
            np.sort(np.where(unpitched, descriptor_distances, profile_distances))[:count], rel=1e-5
        )


def test_similar_prefers_user_sounds(tmp_path):
    soundfile.write(tmp_path / "a.wav", make_tone(300), RATE)
    assert set(mirkdd.similar(tmp_path / "a.wav")["origin"].to_pylist()) == {"starter"}
    mirkdd.ingest(tmp_path / "a.wav", store=tmp_path / "user")
    [row] = mirkdd.similar(tmp_path / "a.wav", tmp_path / "user").to_pylist()
    assert (row["path"], row["distance"]) == (str(tmp_path / "a.wav"), pytest.approx(0, abs=0.1))
    assert len(mirkdd.similar(tmp_path / "a.wav", tmp_path / "user", where="origin = 'starter'")) == 10


@pytest.mark.parametrize(
    ("seconds", "options", "message"),
    [(61, {}, "60 s at most"), (0.3, {"count": 0}, "at least 1"), (0.3, {"where": "pich > 1"}, "pich")],
)
def test_similar_raises_on_invalid_arguments(store, seconds, options, message):
    with pytest.raises(InputError, match=message):
        mirkdd.similar(make_tone(300, seconds), store, rate=RATE, **options)


def test_info_shows_coverage_and_gaps(store, factory, cli):
    assert cli("info", "--store", store.root).returncode == 0
    flutes = [factory.make_sound("flute", midi, library="x") for midi in (60, 63, *range(70, 99))]
    factory.add_sounds(
        store,
        *flutes,
        factory.make_sound("shawm", 60),
        factory.make_sound("shawm", 65),
        factory.make_sound("gong", None),
        factory.make_sound(None),
    )
    add_examples(store, [1], [60], np.ones((1, 3)))
    add_model(store, factory.make_model(), scores={"accuracy": 0.5})
    summary = mirkdd.info(store)
    assert (summary.counts["recorded"], summary.counts["unlabelled"]) == (35, 1)
    columns = ["instrument", "sounds", "derived", "in_model", "pitches", "range", "gaps"]
    assert sorted(tuple(row.values()) for row in summary.instruments.select(columns).to_pylist()) == [
        ("flute", 31, 1, True, 31, "C4-D7", "E4-A4"),
        ("gong", 1, 0, False, 0, "", ""),
        ("shawm", 2, 0, False, 2, "C4-F4", "C#4-E4"),
    ]
    assert "accuracy 0.500" in cli("info", "--store", store.root).stdout


@pytest.mark.parametrize(
    ("corruption", "message"),
    [
        (lambda part: part.unlink(), "is missing"),
        (lambda part: part.write_bytes(part.read_bytes()[:-1] + b"?"), "checksum mismatch"),
        ("DELETE FROM files", "sounds whose file is not listed: 1"),
        ("DELETE FROM runs", "without their run"),
        ("DELETE FROM steps", "lost notes or steps"),
        ("INSERT INTO parts FROM parts", "used twice"),
        ("DELETE FROM parts WHERE kind = 'sounds'", "examples without a source"),
        ("UPDATE store SET default_model_id = 5", "default models"),
    ],
)
def test_check_detects_corruption(store, factory, cli, corruption, message):
    factory.add_sounds(store, factory.make_sound())
    add_examples(store, [1], [60], np.ones((1, 3)))
    add_run(store, Run("blind"), notes=[factory.make_note()], residuals=[{"note": 0}])
    if callable(corruption):
        corruption(next(store.root.glob("sounds/*")))
    else:
        with duckdb.connect(store.root / "index.duckdb") as index:
            index.execute(corruption)
    result = cli("check", "--store", store.root)
    assert result.returncode == 1
    assert message in result.stderr
