import os
import pickle
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pytest

from mirkdd import descriptors, engine
from mirkdd.errors import InputError, StoreError
from mirkdd.query.integrity import check
from mirkdd.store import formats, open_store
from mirkdd.store.edits import select_ids, update_sounds
from mirkdd.store.knowledge import load_knowledge
from mirkdd.store.layout import compute_content_hash
from mirkdd.store.models import add_model, load_model


def execute_on_index(store, sql):
    with duckdb.connect(store.root / "index.duckdb") as con:
        con.execute(sql)


def read_files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_mistyped_path_creates_nothing(tmp_path, cli):
    for command in (["sql", "FROM sounds"], ["check"], ["info"]):
        result = cli(*command, "--store", tmp_path / "typo")
        assert (result.returncode, "typo does not exist" in result.stderr) == (1, True)
    with pytest.raises(StoreError, match="does not exist"):
        open_store(tmp_path / "typo" / "store", create=True, empty=True)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["notes.txt", "sounds/a.wav"])
def test_create_refuses_directory_with_other_files(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("user data")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(StoreError, match="is not a store"):
            open_store(path, create=True, empty=True)


def test_working_directory_can_become_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    open_store(".", create=True, empty=True)
    assert [path.name for path in Path().iterdir()] == ["index.duckdb"]
    monkeypatch.setenv("MIRKDD_STORE", ".")
    assert open_store().fetch_rows("SELECT count(*) FROM sounds") == [(0,)]


@pytest.mark.parametrize("name", ["[2012] it's é/origin=x", "a*/{b}.duckdb"])
def test_copied_store_with_special_characters_in_path_reads_only_its_parts(store, factory, tmp_path, monkeypatch, name):
    factory.add_sounds(store, factory.make_sound())
    (tmp_path / name).parent.mkdir()
    copied_store = open_store(shutil.copytree(store.root, tmp_path / name))
    shutil.copytree(store.root, tmp_path / "abc" / "{b}.duckdb")
    (copied_store.root / "sounds" / "._junk.parquet").write_text("from macOS")
    monkeypatch.chdir(store.root)
    update_sounds(copied_store, [{"id": 1, "midi": 61}])
    assert copied_store.fetch_rows("SELECT origin, midi FROM sounds") == [("recorded", 61)]
    assert store.fetch_rows("SELECT midi FROM sounds") == [(60,)]


@pytest.mark.parametrize("name", ["why?", "a\\b", "caf\udce9"])
def test_open_raises_on_path_that_duckdb_misinterprets(tmp_path, name):
    with pytest.raises(StoreError, match="must be UTF-8, without"):
        open_store(tmp_path / name, create=True, empty=True)


def test_reading_changes_no_file(store, factory):
    factory.add_sounds(store, factory.make_sound())
    before = read_files(store.root)
    assert check(store).ok
    assert read_files(store.root) == before


def test_newer_format_is_refused(store, factory):
    execute_on_index(store, "UPDATE store SET format_version = 99; CREATE VIEW novelty AS SELECT 1")
    for operation in (lambda: store.fetch_rows("SELECT 1"), lambda: factory.add_sounds(store, factory.make_sound())):
        with pytest.raises(StoreError, match="format 99, from a newer release"):
            operation()


def test_older_format_is_read_unchanged_and_migrated_by_write(store, factory, monkeypatch):
    factory.add_sounds(store, factory.make_sound())
    new_migration = "ALTER TABLE sounds ADD COLUMN mood VARCHAR; ALTER TABLE files ADD COLUMN owner VARCHAR"
    migrations = {**formats.load_migrations(), 50: new_migration}
    monkeypatch.setattr(formats, "load_migrations", lambda: migrations)
    before = read_files(store.root)
    assert store.fetch_rows("SELECT mood, owner FROM sounds, files") == [(None, None)]
    assert read_files(store.root) == before
    factory.add_sounds(store, factory.make_sound(mood="sad"), name="b")
    assert store.fetch_rows("SELECT mood FROM sounds ORDER BY id") == [(None,), ("sad",)]
    assert store.fetch_rows("SELECT format_version FROM idx.store") == [(50,)]


@pytest.mark.parametrize(
    ("module", "name", "value"), [(descriptors, "VERSION", 999), (engine, "timbre_hash", lambda: "999")]
)
def test_add_raises_on_version_mismatch(store, factory, monkeypatch, module, name, value):
    factory.add_sounds(store, factory.make_sound())
    monkeypatch.setattr(module, name, value)
    with pytest.raises(StoreError, match="this release has 999"):
        factory.add_sounds(store, factory.make_sound(), name="b")
    update_sounds(store, [{"id": 1, "instrument": "horn"}])
    assert store.fetch_rows("SELECT instrument FROM sounds") == [("horn",)]


@pytest.mark.parametrize(
    "statement",
    [
        "DROP TABLE files; CREATE VIEW files AS SELECT error('ran') AS id",
        "DROP TABLE store; CREATE VIEW store AS SELECT error('ran') AS format_version",
        "DROP TABLE store; CREATE TABLE store (x INT, format_version INT AS (error('ran')))",
        "ALTER TABLE files ALTER path SET DEFAULT error('ran')",
        "CREATE INDEX i ON files (lower(path))",
    ],
)
def test_index_with_executable_objects_is_refused(store, statement):
    execute_on_index(store, statement)
    with pytest.raises(StoreError, match="is refused"):
        store.fetch_rows("FROM files")


def test_macros_in_index_are_not_called(store, factory):
    execute_on_index(store, "CREATE MACRO max(x) AS error('ran'); CREATE MACRO any_value(x) AS error('ran')")
    factory.add_sounds(store, factory.make_sound())
    assert store.fetch_rows("SELECT max(path) FROM sounds") == [("/missing/a.wav",)]


@pytest.mark.parametrize("escape_method", ["name", "file link", "directory link"])
def test_parts_outside_store_are_not_read(store, factory, tmp_path, escape_method):
    factory.add_sounds(store, factory.make_sound())
    outside = (store.root / "sounds").rename(tmp_path / "outside")
    [part] = outside.iterdir()
    if escape_method == "name":
        execute_on_index(store, f"UPDATE parts SET name = '../../outside/{part.name}'")
    elif escape_method == "file link":
        (store.root / "sounds").mkdir()
        (store.root / "sounds" / part.name).symlink_to(part)
    else:
        (store.root / "sounds").symlink_to(outside)
    for operation in (lambda: store.fetch_rows("FROM sounds"), lambda: update_sounds(store, [{"id": 1, "midi": 1}])):
        with pytest.raises(StoreError, match=r"is a symbolic link|not the name of a part"):
            operation()
    assert part.exists()


class DirectoryCreatingPickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("wrapped", [True, False])
def test_pickled_model_is_refused(store, factory, tmp_path, wrapped):
    add_model(store, factory.make_model())
    [part] = store.root.glob("models/*")
    payload = np.array([DirectoryCreatingPickle(tmp_path / "ran")])
    np.savez(part, classes_=payload) if wrapped else part.write_bytes(pickle.dumps(payload))
    execute_on_index(store, f"UPDATE parts SET content_hash = '{compute_content_hash(part)}'")
    with pytest.raises(StoreError, match="is not a model"):
        load_knowledge(store)
    assert not (tmp_path / "ran").exists()


def test_sql_cannot_write_or_read_outside_store(store, factory, tmp_path):
    factory.add_sounds(store, factory.make_sound())
    add_model(store, factory.make_model())
    (tmp_path / "other.csv").write_text("a\n1\n")
    before = read_files(tmp_path)
    [part] = store.root.glob("sounds/*")
    for sql in (
        "DELETE FROM idx.files",
        "SELECT 1; DROP VIEW sounds",
        f"COPY (SELECT 1) TO '{part}'",
        f"COPY (PIVOT sounds ON midi) TO '{part}'",
        f"EXPLAIN ANALYZE COPY (SELECT 1) TO '{part}'",
        f"ATTACH '{store.root}/new.duckdb'",
        "INSTALL httpfs",
        f"FROM '{tmp_path}/other.csv'",
        f"FROM read_text('{store.root}/../other.csv')",
    ):
        with pytest.raises(InputError, match=r"read-only|own views"):
            store.fetch_rows(sql)
    with pytest.raises(InputError, match="read-only"):
        select_ids(store, f"true); COPY (SELECT 1) TO '{part}'; SELECT id FROM sounds WHERE (true")
    assert read_files(tmp_path) == before
    assert load_model(store) is not None


@pytest.mark.parametrize("content", [b"", b"SQLite format 3\0" + bytes(5000), b"junk" * 5000])
def test_corrupt_index_raises_store_error(store, content):
    (store.root / "index.duckdb").write_bytes(content)
    with pytest.raises(StoreError, match="cannot use the store"):
        store.fetch_rows("SELECT 1")


def test_index_is_validated_again_only_after_change(store, monkeypatch):
    scans, find_executable_objects = [], formats.find_executable_objects
    monkeypatch.setattr(
        formats, "find_executable_objects", lambda con: scans.append(con) or find_executable_objects(con)
    )
    assert store.fetch_rows("SELECT 1") == store.fetch_rows("SELECT 1")
    assert len(scans) == 1
    with duckdb.connect(store.root / "index.duckdb") as index:
        index.execute("CREATE VIEW added AS SELECT 1")
    with pytest.raises(StoreError, match="'added' in its index could run code"):
        store.fetch_rows("SELECT 1")
