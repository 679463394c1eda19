import mirkdd
from mirkdd.store.metadata import update_run_metadata
from mirkdd.store.runs import Run, add_run
from mirkdd.store.transaction import Edit


def read_metadata(store):
    return [extra for (extra,) in store.fetch_rows("SELECT extra FROM runs ORDER BY id")]


def test_extra_overrides_file_tags_and_later_runs_inherit_both(store):
    run = Run("blind", "/a.wav", "a")
    add_run(store, run, file_tags={"title": "Track 1", "date": "1955"}, extra={"title": "Aria"})
    add_run(store, run, file_tags={"title": "Track 1"})
    add_run(store, Run("blind", "/b.wav", "b"))
    assert read_metadata(store) == [{"title": "Aria", "date": "1955"}] * 2 + [None]


def test_repeated_run_updates_metadata_and_undo_restores_it(store):
    run = Run("blind", "/a.wav", "a", key="same")
    add_run(store, run, extra={"year": "1955"})
    add_run(store, run, extra={"year": "1981"})
    assert read_metadata(store) == [{"year": "1981"}]
    mirkdd.undo(store)
    assert read_metadata(store) == [{"year": "1955"}]


def test_deleted_key_stays_deleted_and_undo_reaches_later_runs(store):
    run = Run("blind", "/a.wav", "a")
    add_run(store, run, file_tags={"title": "Track 1"})
    assert update_run_metadata(store, {"a": {"title": ""}, "absent": {"title": "x"}}, Edit("a tag")) == 1
    add_run(store, run, file_tags={"title": "Track 1"})
    assert read_metadata(store) == [{}, {}]
    mirkdd.undo(store)
    assert read_metadata(store) == [{"title": "Track 1"}] * 2
