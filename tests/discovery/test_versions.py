import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mirkdd.discovery import version_grouping
from mirkdd.discovery.chroma_alignment import align_chroma
from mirkdd.discovery.version_grouping import group_versions
from mirkdd.discovery.versions import discover_versions
from mirkdd.store import open_store
from tests.discovery.synthetic import add_errors, build_notes, compose_piece, cut_piece, store_piece, transform_piece


def group_pieces(pieces):
    return group_versions([build_notes(piece) for piece in pieces])


def get_run_indices(groups):
    return sorted([version.run_index for version in group] for group in groups)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = open_store(tmp_path_factory.mktemp("versions") / "store", create=True, empty=True)
    for name, seed, transposition in [
        ("a1", 1, 0),
        ("b1", 2, 0),
        ("b2", 2, -3),
        ("c", 3, 0),
        ("a2", 1, 0),
        ("b3", 2, 1),
    ]:
        piece = transform_piece(compose_piece(seed, 64), transposition=transposition)
        store_piece(store, f"/music/{name}.wav", piece, has_bars=False)
    return store


@settings(max_examples=10)
@given(transposition=st.integers(-5, 6), stretch=st.floats(0.5, 2))
def test_versions_are_grouped_in_any_key_and_tempo(transposition, stretch):
    version = add_errors(transform_piece(compose_piece(0), transposition=transposition, stretch=stretch), seed=1)
    [group] = group_pieces([*map(compose_piece, range(4)), version])
    assert [(version.run_index, version.transposition) for version in group] == [(0, 0), (4, transposition)]


def test_version_with_repeats_is_grouped_whole():
    piece = compose_piece(0)
    repeated = np.vstack([transform_piece(piece, shift_s=48 * index) for index in range(3)])
    [(_, version)] = group_pieces([piece, repeated])
    assert (version.start_s, version.end_s) == (1, 145)


def test_album_does_not_merge_its_works():
    pieces = [compose_piece(seed) for seed in range(3)]
    album = np.vstack([transform_piece(piece, shift_s=50 * index) for index, piece in enumerate(pieces)])
    groups = group_pieces([album, *pieces])
    assert get_run_indices(groups) == [[0, 1], [0, 2], [0, 3]]
    spans_s = [(passage.start_s, passage.end_s) for passage, _ in groups]
    np.testing.assert_allclose(sorted(spans_s), [(1, 49), (51, 99), (101, 149)], atol=2)


def test_pieces_that_share_a_quotation_are_not_grouped():
    quoting = np.vstack([cut_piece(compose_piece(0), 0, 11), cut_piece(compose_piece(1, 200), 11, 100)])
    assert group_pieces([compose_piece(0, 200), quoting]) == []


def test_runs_of_one_note_are_not_grouped():
    assert group_pieces([[(0, 0.1, 60, 0)], [(0, 0.1, 60, 0)], [(0, 30, 60, 0)], [(0, 30, 60, 0)]]) == []


def test_number_of_alignments_is_linear_in_the_runs(monkeypatch):
    calls = []
    monkeypatch.setattr(version_grouping, "align_chroma", lambda *args: calls.append(args) or align_chroma(*args))
    groups = group_pieces([add_errors(compose_piece(index // 2, 64), seed=index) for index in range(60)])
    assert get_run_indices(groups) == [[index, index + 1] for index in range(0, 60, 2)]
    assert len(calls) <= 5 * 60


def test_rows_list_the_largest_work_first(store):
    rows = discover_versions(store).select(["work", "path", "transposition"]).to_pydict()
    assert rows == {
        "work": [1, 1, 1, 2, 2],
        "path": [f"/music/{name}.wav" for name in ("b1", "b2", "b3", "a1", "a2")],
        "transposition": [0, -3, 1, 0, 0],
    }


def test_two_runs_of_one_recording_are_not_versions(tmp_path):
    store = open_store(tmp_path / "store", create=True, empty=True)
    for _ in range(2):
        store_piece(store, "/music/a.wav", compose_piece(0), has_bars=False)
    assert discover_versions(store).num_rows == 0


def test_command_applies_where_and_limit(store, cli):
    arguments = "--store", store.root, "--format", "json", "--limit", 1, "--where", "path NOT LIKE '%b2.wav'"
    assert [row["run_id"] for row in json.loads(cli("discover", "versions", *arguments).stdout)] == [1, 5]
    assert "no two" in cli("discover", "versions", "--store", store.root, "--where", "run_id = 1").stderr
