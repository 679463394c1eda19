import numpy as np
import pytest

import mirkdd
from mirkdd.discovery.bar_measures import map_bars, measure_intonation
from mirkdd.discovery.comparison import compare
from mirkdd.discovery.onset_alignment import align_onsets
from mirkdd.errors import InputError
from mirkdd.store import open_store
from tests.discovery.synthetic import add_errors, build_notes, compose_piece, cut_piece, store_piece, transform_piece

PIECE = compose_piece(0, 64)


def apply_rubato(time_s):
    return 2 + 1.25 * time_s + 0.8 * np.sin(time_s / 3)


def read_columns(table):
    return {name: np.array(values, float) for name, values in table.to_pydict().items()}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = open_store(tmp_path_factory.mktemp("comparison") / "store", create=True, empty=True)
    store_piece(store, "/music/steady.wav", PIECE)
    # From 17 s, it is 12 dB louder. Its cello is 15 cents sharp.
    rubato = np.column_stack([apply_rubato(PIECE[:, :2]), PIECE[:, 2] - 3, PIECE[:, 3]])
    level_db, cents = np.where(PIECE[:, 0] < 17, -50, -38), 15 * (PIECE[:, 3] == 2)
    store_piece(store, "/music/$rubato_^$.wav", rubato, level_db=level_db, cents=cents, has_bars=False)
    store_piece(store, "/music/first/other.wav", compose_piece(1, 64), has_bars=False)
    store_piece(store, "/music/second/other.wav", transform_piece(PIECE, stretch=0.8), from_score=True)
    return store


def test_tempo_ratio_equals_the_applied_rubato(store):
    rows = read_columns(compare(1, 2, store).slice(1, 10))
    expected_s = apply_rubato(np.array([rows["start_s"], rows["end_s"]]))
    np.testing.assert_allclose([rows["other_start_s"], rows["other_end_s"]], expected_s, atol=0.01)
    expected_ratio = (rows["end_s"] - rows["start_s"]) / np.diff(expected_s, axis=0)[0]
    np.testing.assert_allclose(rows["tempo_ratio"], expected_ratio, rtol=0.01)
    np.testing.assert_allclose(rows["b_tempo_bpm"], rows["a_tempo_bpm"] * expected_ratio, rtol=0.01)
    assert set(rows["transposition"]) == {-3}


def test_levels_and_intonation_equal_the_applied_ones(store):
    rows = read_columns(compare(1, 2, store).slice(1, 12))
    np.testing.assert_allclose(rows["a_level_db"], 0, atol=0.01)
    assert rows["b_level_db"][-1] - rows["b_level_db"][0] == pytest.approx(12, abs=0.01)
    np.testing.assert_allclose(rows["b_cents"], 5, atol=0.01)
    np.testing.assert_allclose(compare(1, 2, store, where="instrument = 'cello'")["b_cents"], 15, atol=0.01)


def test_rows_join_the_bars_of_the_run_with_a_score(store):
    table = compare("steady.wav", "second/other.wav", store, limit=8)
    query = "SELECT b.tempo_bpm FROM rows JOIN bars b USING (run_id, bar, pass) ORDER BY b.start_s"
    assert table["run_id"].to_pylist() == [4] * 8
    np.testing.assert_allclose(mirkdd.sql(query, store, tables={"rows": table})["tempo_bpm"], table["b_tempo_bpm"])
    np.testing.assert_allclose(table["tempo_ratio"][1:], 1.25, atol=0.001)


def test_bars_are_estimated_for_a_run_stored_without_them(store):
    rows = read_columns(compare(2, 1, store).slice(1, 8))
    np.testing.assert_allclose(apply_rubato(rows["other_start_s"]), rows["start_s"], atol=0.02)


@pytest.mark.parametrize("is_swapped", [False, True])
def test_alignment_follows_a_repeat_that_only_one_run_plays(is_swapped):
    repeated = np.vstack([cut_piece(PIECE, 0, 17), transform_piece(PIECE, shift_s=16)])
    runs = build_notes(add_errors(repeated, seed=0)), build_notes(add_errors(PIECE, seed=1))
    intervals_s = align_onsets(*(runs[::-1] if is_swapped else runs)).intervals_s
    repeated_s, plain_s = intervals_s[:, [2, 0] if is_swapped else [0, 2]].T
    assert np.mean(np.abs(np.where(repeated_s > 16.9, repeated_s - 16, repeated_s) - plain_s) < 0.05) > 0.97
    assert np.diff(intervals_s[:, :2]).sum() > 0.9 * runs[is_swapped].duration_s


@pytest.mark.parametrize("is_swapped", [False, True])
def test_alignment_locates_an_excerpt(is_swapped):
    piece = compose_piece(0, 300)
    runs = build_notes(piece), build_notes(transform_piece(cut_piece(piece, 60, 80), transposition=5, shift_s=-60))
    intervals_s = align_onsets(*(runs[::-1] if is_swapped else runs)).intervals_s
    np.testing.assert_allclose(np.abs(intervals_s[:, :2] - intervals_s[:, 2:]), 60)
    assert len(intervals_s) == 39


def test_intonation_weighs_by_time_and_ignores_misheard_notes():
    notes = build_notes([(0, 3, 60, 0), (1, 2, 64, 0), (2, 3, 67, 0)])
    cents = measure_intonation(notes, np.array([10, 30, -500]), np.array([[0, 3], [5, 6]]))
    np.testing.assert_allclose(cents, [15, np.nan])


def test_jump_within_a_bar_does_not_change_its_tempo():
    intervals_s = np.array([[0, 1, 10, 12], [1, 2.5, 12, 15], [3, 4, 40, 42]])
    mapped = map_bars(np.array([[0, 2], [2, 4], [6, 8]]), intervals_s)
    assert mapped.indices.tolist() == [0, 1]
    assert mapped.tempo_ratio.tolist() == [0.5, 0.5]
    assert mapped.spans_s.tolist() == [[10, 14], [14, 18]]


@pytest.mark.parametrize(
    ("b", "options", "message"),
    [
        (3, {}, r"steady.wav \(run 1\) and other.wav \(run 3\) are different pieces"),
        ("missing.wav", {}, "missing.wav is neither the path of a separated recording"),
        ("other.wav", {}, "matches 2 runs; give the id of one"),
        (2, {"where": "instrument = 'tuba'"}, "has no notes of a player who meets the condition"),
        (2, {"picture": "takes.txt"}, "must end in .png"),
    ],
)
def test_invalid_arguments_raise(store, b, options, message):
    with pytest.raises(InputError, match=message):
        compare(1, b, store, **options)


def test_unstored_file_is_not_taken_for_a_stored_one_of_its_name(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "steady.wav").touch()
    with pytest.raises(InputError, match="is neither the path"):
        compare("steady.wav", 2, store)


def test_command_plots_both_runs_and_does_not_overwrite(store, cli, tmp_path):
    arguments = "compare", "steady.wav", "2", "--store", store.root, "--picture", tmp_path / "takes.svg"
    result = cli(*arguments)
    assert "b_tempo_bpm" in result.stdout
    assert "estimated beats" in result.stderr
    picture = (tmp_path / "takes.svg").read_text()
    assert all(text in picture for text in ("B: $rubato_^$.wav (run 2)", "Tempo", "Level", "Intonation"))
    result = cli(*arguments)
    assert (result.returncode, "exists" in result.stderr) == (1, True)
