"""The examples of docs/sql.md, run from the page, on a store where each has a known answer."""

import re
from pathlib import Path

import pytest

from mirkdd.store import open_store
from mirkdd.store.files import SourceFile, add_files
from mirkdd.store.models import add_model
from mirkdd.store.runs import Run, add_run

PAGE = (Path(__file__).parents[2] / "docs" / "sql.md").read_text(encoding="utf-8")
EXPECTED_FIRST_ROWS = {
    "full reference": ("run_id", None, "The run"),
    "brightest cello": ("/cello-50.wav", 50, 5000),
    "out of tune": ("/sharp.wav", 31),
    "odd harmonics": ("clarinet", 0.75),
    "manifest": ("1", 5),
    "above C5": ("/duo.wav", 1),
    "above a bassoon": ("/duo.wav", 0.5),
    "dominant instrument": ("/duo.wav", "bassoon", 0.625),
    "most often": ("/cello-46.wav", 2),
    "models": (1, True, "accuracy", 0.5),
}


@pytest.fixture
def cookbook_store(store, factory, tmp_path):
    sounds = {
        f"cello-{midi}": factory.make_sound("cello", midi, spectral_centroid_hz=100 * midi, extra={"fold": "1"})
        for midi in range(46, 51)
    }
    sounds["sharp"] = factory.make_sound("clarinet", 69, f0_hz=448, odd_share=0.3, even_share=0.1)
    sounds["wrong"] = factory.make_sound("clarinet", 48)
    sounds["breath"] = factory.make_sound("clarinet", None, timbre=None, shape=None)
    add_files(store, [SourceFile(f"/{name}.wav", name, sounds=[sound]) for name, sound in sounds.items()])
    add_files(store, [factory.make_file(tmp_path / name, factory.make_sound(None, None), content="x") for name in "ab"])
    notes = [
        factory.make_note(0.0, 74, "clarinet", confidence=0.75),
        factory.make_note(0.5, 50, "bassoon", confidence=0.5, match_id=1),
        factory.make_note(2.0, 52, "bassoon", confidence=0.75, match_id=1),
    ]
    add_run(store, Run("blind", "/duo.wav", "h"), notes=notes[:1] * 3)
    add_run(store, Run("named", "/duo.wav", "h"), notes=notes)
    add_model(store, factory.make_model(), scores={"accuracy": 0.5})
    return store


def test_documented_queries_return_expected_rows(cookbook_store, tmp_path):
    recipes = re.findall(r"\n\n((?:[^\n]+\n)+)\n```sql\n(.*?)```", PAGE, re.DOTALL)
    assert len(recipes) == PAGE.count("```sql")
    for (question, query), (keywords, row) in zip(recipes, EXPECTED_FIRST_ROWS.items(), strict=True):
        assert keywords in question
        first_row = cookbook_store.fetch_rows(query)[0]
        assert tuple(v.removeprefix(str(tmp_path)) if isinstance(v, str) else v for v in first_row) == row


def test_documented_condition_selects_ingested_and_separated_sounds(factory, tmp_path):
    [condition] = re.findall(r"Use `([^`]+)` to select only your own", PAGE)
    store = open_store(tmp_path / "store", create=True)
    sql = f"SELECT kind FROM sounds WHERE {condition} ORDER BY id"
    assert store.fetch_rows(sql) == []
    add_run(store, Run("blind", "/duo.wav", "h"), notes=[factory.make_note()], residuals=[{"note": 0}, {}])
    assert store.fetch_rows(sql) == [("separated_note",), ("remainder",)]
    factory.add_sounds(store, {"midi": 60})
    assert store.fetch_rows(sql) == [("separated_note",), ("remainder",), ("note",)]


def test_list_distance_accepts_vectors_next_to_null_rows(cookbook_store):
    query = "SELECT count(*), count(list_distance(timbre, timbre)), count(list_distance(shape, shape)) FROM sounds"
    assert cookbook_store.fetch_rows(query) == [(9, 8, 8)]


def test_other_tools_read_parquet_parts(cookbook_store):
    for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        namespace = {"store": cookbook_store.root}
        exec(code, namespace)
        assert len(namespace["cellos"]) == 5


def test_documented_columns_exist(store):
    columns = set(store.fetch_rows("SELECT view_name, column_name FROM columns"))
    documented_columns = dict(re.findall(r"^\| `(\w+)` \|[^|]*\|(.*)\|$", PAGE.partition("### Kinds")[0], re.MULTILINE))
    assert documented_columns.keys() - {"columns"} == {view for view, _ in columns}
    for view, _ in columns:
        assert {(view, name) for name in re.findall(r"`(\w+)`", documented_columns[view])} <= columns
