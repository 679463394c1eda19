import shutil

import pytest

import mirkdd
from mirkdd.collection.relinking import Relinked, relink
from mirkdd.collection.tagging import tag
from mirkdd.store.files import SourceFile, add_files
from mirkdd.store.layout import compute_content_hash
from mirkdd.store.runs import Run, add_run
from mirkdd.store.transaction import open_transaction

NAMES = ["duos/a.wav", "duos/b.wav", "duos/a.wav", "x.wav", "y.wav"]


def read_paths(store):
    return [path for view in ("runs", "sounds") for (path,) in store.fetch_rows(f"SELECT path FROM {view} ORDER BY id")]


@pytest.fixture
def moved_directory(store, tmp_path):
    return (tmp_path / "audio").rename(tmp_path / "moved")


def test_relink_updates_runs_and_sounds_and_adds_nothing(store, moved_directory):
    (moved_directory / "unknown.wav").write_bytes(b"other content")
    assert relink(moved_directory, store=store) == Relinked(2, 2, (), ())
    assert read_paths(store) == [str(moved_directory / name) for name in NAMES]
    assert mirkdd.check(store).ok
    assert mirkdd.ingest(moved_directory / "x.wav", store=store).unchanged == 1
    index = (store.root / "index.duckdb").read_bytes()
    assert relink(moved_directory, store=store) == Relinked(0, 0, (), ())
    assert (store.root / "index.duckdb").read_bytes() == index


def test_relink_replaces_windows_paths_and_prefers_copy_with_same_name(store, moved_directory, tmp_path):
    with open_transaction(store) as changes:
        for table in ("runs", "files"):
            sql = rf"UPDATE idx.{table} SET path = replace(replace(path, ?, 'C:\Users\Zoë'), '/', '\')"
            changes.execute(sql, [str(tmp_path)])
    shutil.copy(moved_directory / "duos/a.wav", moved_directory / "a.wav")
    shutil.copy(moved_directory / "x.wav", moved_directory / "a copy.wav")
    relink(moved_directory, store=store)
    assert read_paths(store) == [str(moved_directory / name) for name in NAMES]


def test_relink_keeps_paths_that_still_hold_their_content(store, tmp_path):
    before = read_paths(store)
    assert relink(shutil.copytree(tmp_path / "audio", tmp_path / "backup"), store=store) == Relinked(0, 0, (), ())
    assert read_paths(store) == before


def test_relink_follows_files_that_swapped_names_and_keeps_overwritten_sounds(store, tmp_path):
    audio = tmp_path / "audio"
    for source, target in [("duos/a", "c"), ("duos/b", "duos/a"), ("c", "duos/b"), ("x", "y")]:
        (audio / f"{source}.wav").replace(audio / f"{target}.wav")
    relink(audio, store=store)
    expected = [str(audio / name) for name in ("duos/b.wav", "duos/a.wav", "duos/b.wav", "y.wav")]
    assert read_paths(store) == [*expected, None]
    assert mirkdd.check(store).ok


def test_relink_assigns_path_of_listed_copy_to_missing_original(store, tmp_path):
    copy = shutil.copy(tmp_path / "audio/x.wav", tmp_path / "audio/copy.wav")
    add_files(store, [SourceFile(str(copy), compute_content_hash(copy), copy.stat().st_size, 1)])
    (tmp_path / "audio/x.wav").unlink()
    assert relink(tmp_path / "audio", store=store) == Relinked(0, 1, (), ())
    assert read_paths(store)[3] == str(copy)
    assert mirkdd.check(store).ok


def test_command_lists_paths_that_are_still_missing(store, moved_directory, tmp_path, cli):
    result = cli("relink", moved_directory / "duos", "--store", store.root)
    assert result.stdout.startswith("Relinked 2 recordings and 0 ingested files.\nStill missing: 2 files")
    assert str(tmp_path / "audio/y.wav") in result.stdout


def test_undo_of_earlier_tag_keeps_new_paths(store, tmp_path):
    tag(tmp_path / "audio", set={"year": 1955}, store=store)
    moved_directory = (tmp_path / "audio").rename(tmp_path / "moved")
    relink(moved_directory, store=store)
    mirkdd.undo(store)
    assert read_paths(store) == [str(moved_directory / name) for name in NAMES]


def test_ingest_of_moved_separated_recording_updates_path_and_adds_no_sounds(store, moved_directory):
    results = [mirkdd.ingest(moved_directory / "duos", store=store) for _ in range(2)]
    assert [(r.moved, r.unchanged, r.separated, r.sounds) for r in results] == [(2, 0, 2, 0), (0, 2, 2, 0)]
    assert read_paths(store)[:3] == [str(moved_directory / name) for name in NAMES[:3]]
    assert mirkdd.ingest(moved_directory / "duos/a.wav", instrument="flute", store=store, workers=1).sounds == 1


def test_new_run_of_moved_recording_updates_earlier_runs(store, moved_directory):
    path = moved_directory / "duos/b.wav"
    add_run(store, Run("named", str(path), compute_content_hash(path)))
    assert store.fetch_rows("SELECT id FROM runs WHERE path = ? ORDER BY id", [str(path)]) == [(2,), (4,)]
