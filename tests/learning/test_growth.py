import json
import runpy
import shutil
from pathlib import Path

import numpy as np

import mirkdd


def test_grow_inserts_residual_objects_and_plots_curve(untrained_store, tmp_path, cli, fetch_rows):
    store, picture = shutil.copytree(untrained_store, tmp_path / "store"), tmp_path / "curve.png"
    options = "--rounds", 2, "--scenes", 5, "--workers", 1, "--picture", picture, "--format", "json"
    curve = json.loads(cli("grow", "--store", store, *options).stdout)
    assert [(point["round"], point["model_id"]) for point in curve] == [(0, 1), (1, 2), (2, 3)]
    assert curve[-1]["accuracy"] >= curve[0]["accuracy"] > 0.5
    assert picture.read_bytes().startswith(b"\x89PNG")
    [(held_out,)] = fetch_rows(store, "SELECT DISTINCT held_out FROM models")
    lineage = f"""SELECT count(*) FILTER (s.id NOT IN {held_out}) AS training_count,
        bool_and(r.instrument = s.instrument) AS has_source_label,
        bool_and(r.harmonic_centroid_hz > 0) AS has_descriptors
        FROM sounds r JOIN sounds s ON s.id = r.source_id"""
    assert fetch_rows(store, lineage) == [(curve[-1]["residual_objects"], True, True)]


def test_discovery_excludes_held_out_notes_from_training(store):
    loop = mirkdd.Discovery(store, workers=1)
    training, held_out = (
        {n.source_id for s in loop.mix(3, held_out=is_held_out) for n in s.notes} for is_held_out in (False, True)
    )
    assert training and held_out and not training & held_out
    initial_row_count = len(loop.training_set()[0])
    assert loop.insert(loop.separate(loop.mix(2, held_out=True))) > 0
    assert len(loop.training_set()[0]) == initial_row_count


def test_discovery_result_is_independent_of_worker_count(trained_store):
    serial, parallel = (mirkdd.Discovery(trained_store, workers=workers) for workers in (1, 2))
    first, second = ([sound["timbre"] for sound in loop.separate(loop.mix(2))] for loop in (serial, parallel))
    np.testing.assert_allclose(first, second, atol=1e-3)


def test_custom_loop_example_runs(store, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["custom_loop.py", str(store)])
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    runpy.run_path(Path(__file__).parents[2] / "examples" / "custom_loop.py")
    last_line_words = capsys.readouterr().out.splitlines()[-1].split()
    assert last_line_words[:2] == ["round", "2:"] and float(last_line_words[2]) > 0.8 and int(last_line_words[4]) > 0
