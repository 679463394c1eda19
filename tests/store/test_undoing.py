import shlex
import shutil

import duckdb
import numpy as np
import pytest

import mirkdd
from mirkdd import InputError, StoreError
from mirkdd.notes import Player
from mirkdd.store import transaction
from mirkdd.store.files import add_files
from mirkdd.store.runs import Run, add_run
from mirkdd.store.training import add_examples

VIEWS = ("sounds", "examples", "files", "runs", "players", "notes", "steps")


def read_state(store):
    return {view: sorted(map(repr, store.fetch_rows(f"FROM {view}"))) for view in VIEWS}


@pytest.fixture
def populated_store(store, factory, tmp_path):
    """Files a (sounds 1 and 2) with its copy, and b (sound 3); what `grow` and `train` derive; and a separation."""
    files = {
        "a": [factory.make_sound(), factory.make_sound(midi=62, extra={"fold": "1"})],
        "b": [factory.make_sound(None)],
    }
    add_files(store, [factory.make_file(tmp_path / name, *sounds, content=name) for name, sounds in files.items()])
    add_files(store, [factory.make_file(tmp_path / "copy", content="a")])
    add_examples(store, [1, 2], [60, 62], np.ones((2, 3)))
    add_run(store, Run("grow"), residuals=[factory.make_sound(source_id=1)])
    add_run(
        store,
        Run("blind", str(tmp_path / "Qz7private.wav"), "h", key="k"),
        lineup=[Player("oboe", "woodwind", 0.9, 1)],
        notes=[factory.make_note(match_id=1, length_s=1.23456789)],
        residuals=[factory.make_sound(note=0)],
    )
    return store


def test_undo_reverts_edits_in_reverse_order(populated_store, tmp_path):
    edits = [
        lambda: mirkdd.label(where="id IN (1, 3)", instrument="horn", store=populated_store),
        lambda: mirkdd.remove(tmp_path / "a", store=populated_store),
        lambda: mirkdd.remove(where="id = 1", store=populated_store),
        lambda: mirkdd.remove(where="run_id = 2", store=populated_store),
        lambda: mirkdd.remove(runs=[1], store=populated_store),
        lambda: mirkdd.remove(tmp_path, store=populated_store),
    ]
    states = []
    for edit in edits:
        states.append(read_state(populated_store))
        edit()
        assert read_state(populated_store) != states[-1]
        assert mirkdd.check(populated_store).ok
    assert not any(read_state(populated_store).values())
    while states:
        mirkdd.undo(populated_store)
        assert read_state(populated_store) == states.pop()
    with pytest.raises(InputError, match="nothing to undo"):
        mirkdd.undo(populated_store)
    assert not any(populated_store.root.glob("undo/*"))


def test_summary_prints_working_undo_command(populated_store, cli, tmp_path):
    root = shutil.copytree(populated_store.root, tmp_path / "it's mine")
    for edit in (["label", "--instrument", "tuba"], ["remove"]):
        summary = cli(*edit, "--where", "id < 3", "--store", root).stdout
        [command] = [line.split(": mirkdd ")[1] for line in summary.splitlines() if "undo" in line]
        assert "the sounds where id < 3" in cli(*shlex.split(command)).stdout
        assert read_state(mirkdd.store.open_store(root)) == read_state(populated_store)


def test_undo_of_label_propagates_to_newer_examples(populated_store):
    mirkdd.label(where="id IN (1, 3)", instrument="horn", store=populated_store)
    add_examples(populated_store, [1, 3], [60, 60], np.ones((2, 3)))
    mirkdd.undo(populated_store)
    assert populated_store.fetch_rows("SELECT source_id, instrument FROM examples ORDER BY id") == [
        (1, "oboe"),
        (2, "oboe"),
        (1, "oboe"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("b", "b", [(3, "b", "horn")]),
        ("moved", "b", [(3, "b", "horn")]),
        ("b", "other", [(3, None, "horn"), (6, "b", None)]),
    ],
)
def test_undo_of_removal_handles_reingested_file(populated_store, factory, tmp_path, name, content, expected):
    mirkdd.label(tmp_path / "b", instrument="horn", store=populated_store)
    mirkdd.remove(tmp_path / "b", store=populated_store)
    add_files(populated_store, [factory.make_file(tmp_path / name, factory.make_sound(None), content=content)])
    mirkdd.undo(populated_store)
    sql = "SELECT id, parse_filename(path), instrument FROM sounds WHERE file_id > 1 ORDER BY id"
    assert populated_store.fetch_rows(sql) == expected
    assert mirkdd.check(populated_store).ok


def test_undo_does_not_restore_sound_of_changed_file(populated_store, factory, tmp_path):
    mirkdd.remove(tmp_path / "copy", store=populated_store)
    mirkdd.remove(where="id = 1", store=populated_store)
    add_files(populated_store, [factory.make_file(tmp_path / "a", factory.make_sound(midi=70), content="edited")])
    for _ in range(2):
        mirkdd.undo(populated_store)
        assert populated_store.fetch_rows("SELECT midi FROM sounds WHERE instrument = 'oboe'") == [(70,)]
        assert mirkdd.check(populated_store).ok


def test_restored_notes_yield_to_newer_provided_notes(store, factory):
    def add_provided_notes(instrument):
        add_run(
            store,
            Run("notes", "/r.wav", "h"),
            notes=[factory.make_note(0, 60, instrument)],
            residuals=[factory.make_sound(note=0)],
        )

    add_provided_notes("oboe")
    mirkdd.remove(runs=[1], store=store)
    add_provided_notes("flute")
    mirkdd.undo(store)
    assert store.fetch_rows("SELECT instrument, (SELECT count(*) FROM runs) FROM sounds") == [("flute", 2)]


@pytest.mark.parametrize("trigger", ["purge", "expiry"])
def test_finalized_removal_leaves_no_bytes_of_run(populated_store, factory, tmp_path, monkeypatch, cli, trigger):
    def find_traces():
        content = b"".join(path.read_bytes() for path in populated_store.root.rglob("*") if path.is_file())
        return [trace in content for trace in (b"Qz7private", np.float64(1.23456789).tobytes())]

    for number in range(3):  # rows that share the run's blocks, and commits that leave copies of those
        notes = [factory.make_note(match_id=1, length_s=np.pi / divisor) for divisor in (1, 7)]
        add_run(populated_store, Run("blind", "/other.wav", str(number)), notes=notes)
    assert cli("remove", tmp_path / "Qz7private.wav", "--store", populated_store.root).stdout.startswith(
        "Removed 1 run and 1"
    )
    assert find_traces() == [True, True]
    before = read_state(populated_store)
    if trigger == "purge":
        assert cli("purge", "--store", populated_store.root).stdout.startswith("Made 1 edit final")
    else:
        monkeypatch.setattr(transaction, "UNDO_RETENTION_DAYS", 0)
        add_examples(populated_store, [], [], np.ones((0, 3)))
    assert find_traces() == [False, False]
    assert read_state(populated_store) == before
    assert populated_store.fetch_rows("FROM columns WHERE comment IS NULL") == []
    with pytest.raises(InputError, match="nothing to undo"):
        mirkdd.undo(populated_store)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("5012", "neither true nor false"),
        ("id = 1 OR 2", "neither true nor false"),
        ("id = (1 OR 2)", "neither true nor false"),
        ("midi", "neither true nor false"),
        ("NOT (id - 1)", "neither true nor false"),
        ("id IS TRUE", "neither true nor false"),
        ("instrument = 'flute' OR 'y'", "neither true nor false"),
        ("CASE WHEN midi THEN true END", "neither true nor false"),
        ("id IN (SELECT source_id FROM examples WHERE 1)", "neither true nor false"),
        ("id = 1) OR (2", "unbalanced parentheses"),
    ],
)
def test_non_boolean_condition_raises_and_changes_nothing(populated_store, where, message):
    before = read_state(populated_store)
    with pytest.raises(InputError, match=message):
        mirkdd.remove(where=where, store=populated_store)
    with pytest.raises(InputError, match=message):
        mirkdd.label(where=where, instrument="tuba", store=populated_store)
    assert read_state(populated_store) == before


@pytest.mark.parametrize(
    "where",
    [
        *(
            "id = 2 AND 'é' <> 'OR 5' -- OR 5",
            "extra['fold']::BOOLEAN",
            "CAST(extra['fold'] AS BOOL) AND (id > 1) IS TRUE",
        ),
        "midi BETWEEN 61 AND 63 AND path LIKE '%a' AND EXISTS (FROM examples e WHERE e.source_id = sounds.id)",
        "midi = (SELECT max(midi) FROM sounds) AND regexp_matches(instrument, 'ob') AND len(timbre) > 1",
        "file_id IN (SELECT id FROM files) AND midi > 60 AND (SELECT bool_or(is_current) FROM notes)",
    ],
)
def test_boolean_condition_is_accepted(populated_store, where):
    assert mirkdd.remove(where=where, store=populated_store).sounds == 1
    assert populated_store.fetch_rows("SELECT id FROM sounds WHERE origin = 'recorded' ORDER BY id") == [(1,), (3,)]


@pytest.mark.parametrize("replaced_since", [False, True])
def test_restoring_older_index_deletes_no_part(store, factory, tmp_path, cli, replaced_since):
    factory.add_sounds(store, factory.make_sound())
    older_index = shutil.copy(store.root / "index.duckdb", tmp_path)
    factory.add_sounds(store, factory.make_sound(), name="b")
    if replaced_since:
        mirkdd.label(where="id = 1", instrument="horn", store=store)
    newer_index = shutil.copy(store.root / "index.duckdb", tmp_path / "newer")
    before, parts = read_state(store), set(store.root.glob("*/*"))
    shutil.copy(older_index, store.root)
    if replaced_since:
        with pytest.raises(StoreError, match="is missing"):
            factory.add_sounds(store, factory.make_sound(), name="c")
    else:
        factory.add_sounds(store, factory.make_sound(), name="c")
    assert parts <= set(store.root.glob("*/*"))
    assert "the index does not list" in cli("check", "--store", store.root).stderr
    shutil.copy(newer_index, store.root / "index.duckdb")
    assert read_state(store) == before


def test_next_write_deletes_uncommitted_part(store, factory):
    with pytest.raises(KeyboardInterrupt), transaction.open_transaction(store) as changes:
        changes.add_part("models", factory.make_model().save)
        raise KeyboardInterrupt
    assert len(mirkdd.check(store).leftovers) == 1
    factory.add_sounds(store, factory.make_sound())
    assert [path.parent.name for path in store.root.glob("*/*")] == ["sounds"]


def test_purge_succeeds_after_interrupted_scrub(populated_store):
    with duckdb.connect(populated_store.root / "index.duckdb") as index:
        index.execute("CREATE TABLE noise AS SELECT 1")
    before = read_state(populated_store)
    assert mirkdd.purge(populated_store) == 0
    assert read_state(populated_store) == before
