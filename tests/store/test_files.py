import numpy as np
import pytest

from mirkdd import descriptors
from mirkdd.errors import StoreError
from mirkdd.store.files import SourceFile, add_files, find_stored_files, find_stored_hashes
from mirkdd.store.training import add_examples


def add_and_get_statuses(store, *files):
    return [outcome.status for outcome in add_files(store, files)]


def test_sound_round_trips(store, factory):
    factory.add_sounds(
        store, factory.make_sound("cello", 48, f0_hz=130.5, extra={"Fold": "3", "it's": "f"}, clip_vector=[1.0, None])
    )
    [row] = store.query("FROM sounds").to_pylist()
    assert {name: value for name, value in row.items() if value is not None} == {
        **{"id": 1, "path": "/missing/a.wav", "origin": "recorded", "file_id": 1, "instrument": "cello"},
        **{"family": "string", "midi": 48, "f0_hz": 130.5, "extra": [("Fold", "3"), ("it's", "f")]},
        **{"clip_vector": [1.0, None], "timbre": [48, 1, 2], "shape": [1, 1, 1, 1], "kind": "note"},
    }
    assert store.fetch_rows("SELECT id FROM sounds WHERE extra['Fold'] = '3'") == [(1,)]


def test_schema_has_every_descriptor(store):
    columns = {
        name: type_and_unit
        for name, *type_and_unit in store.fetch_rows("SELECT column_name, data_type, unit FROM columns")
    }
    for column in descriptors.COLUMNS:
        assert columns[column.name] == ["FLOAT[]" if column.size else "FLOAT", column.unit]


def test_every_column_has_comment(store):
    assert store.fetch_rows("SELECT view_name, column_name FROM columns WHERE coalesce(comment, '') = ''") == []


def test_nan_and_infinity_become_null(store, factory):
    factory.add_sounds(
        store, factory.make_sound(f0_hz=float("nan"), level_db=-np.inf, clip_vector=np.array([np.nan, 2]))
    )
    assert store.fetch_rows("SELECT f0_hz, level_db, clip_vector FROM sounds") == [(None, None, [None, 2])]


@pytest.mark.parametrize(("columns", "message"), [({"timbre": [1.0]}, "3 values, not 1"), ({"pich": 1}, "'pich'")])
def test_invalid_sound_leaves_store_unchanged(store, factory, columns, message):
    factory.add_sounds(store, factory.make_sound())
    with pytest.raises(StoreError, match=message):
        factory.add_sounds(store, factory.make_sound(**columns), name="b")
    assert store.fetch_rows("SELECT (SELECT count(*) FROM files), count(*) FROM sounds") == [(1, 1)]


def test_add_files_detects_unchanged_duplicate_and_moved_files(store, factory, tmp_path):
    a, b, c = (tmp_path / name for name in "abc")
    first = factory.make_file(a, factory.make_sound(), content="x")
    assert add_and_get_statuses(store, first, first, factory.make_file(b, content="x")) == [
        "added",
        "unchanged",
        "duplicate",
    ]
    [moved] = add_files(store, [factory.make_file(a.rename(c))])
    assert (moved.status, moved.other_path) == ("moved", str(a))
    assert store.fetch_rows("SELECT id, path FROM sounds") == [(1, str(c))]
    assert {path: f.duplicate_of for path, f in find_stored_files(store, map(str, [a, b, c])).items()} == {
        str(b): 1,
        str(c): None,
    }
    assert find_stored_hashes(store, [first.content_hash, "other"]) == {first.content_hash}


def test_changed_file_replaces_sounds_and_derived_rows(store, factory, tmp_path):
    add_files(store, [factory.make_file(tmp_path / "a", factory.make_sound(), content="x")])
    add_examples(store, [1], [60], np.ones((1, 3)))
    assert add_and_get_statuses(store, factory.make_file(tmp_path / "a", factory.make_sound(midi=62), content="y")) == [
        "changed"
    ]
    assert store.fetch_rows("SELECT id, midi FROM sounds") == [(2, 62)]
    assert store.fetch_rows("SELECT (SELECT count(*) FROM files), count(*) FROM examples") == [(1, 0)]


def test_duplicate_inherits_sounds_of_changed_file(store, factory, tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    add_files(store, [factory.make_file(a, factory.make_sound(), content="x"), factory.make_file(b, content="x")])
    add_files(store, [factory.make_file(a, factory.make_sound(midi=62), content="y")])
    assert store.fetch_rows("SELECT path, midi FROM sounds ORDER BY id") == [(str(b), 60), (str(a), 62)]
    assert store.fetch_rows("SELECT count(*), count(duplicate_of) FROM files") == [(2, 0)]


def test_swapped_file_names_count_as_moves(store, factory, tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    add_files(
        store,
        [
            factory.make_file(a, factory.make_sound(), content="x"),
            factory.make_file(b, factory.make_sound(midi=62), content="y"),
        ],
    )
    assert add_and_get_statuses(store, factory.make_file(a, content="y"), factory.make_file(b, content="x")) == [
        "moved",
        "moved",
    ]
    assert store.fetch_rows("SELECT id, path FROM sounds ORDER BY id") == [(1, str(b)), (2, str(a))]


def test_arrays_are_identified_by_hash(store, factory):
    array = SourceFile(None, "h", sounds=[factory.make_sound()])
    assert add_and_get_statuses(store, array, array, SourceFile(None, "new")) == ["added", "unchanged", "undescribed"]
    assert store.fetch_rows("SELECT path FROM sounds") == [(None,)]
