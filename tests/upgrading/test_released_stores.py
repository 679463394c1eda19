"""Stores of earlier releases are read completely, and remain unchanged until a write succeeds."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mirkdd
from mirkdd import InputError, StoreError
from mirkdd.store import formats
from mirkdd.store.knowledge import load_knowledge
from mirkdd.upgrading import upgrading

compute_view_checksums = runpy.run_path(Path(__file__).with_name("view_checksums.py"))["compute_view_checksums"]

READ_AND_WRITE = """
import sys, mirkdd
store, audio = sys.argv[1:]
for write in (mirkdd.upgrade, mirkdd.train, mirkdd.purge, lambda store: mirkdd.separate(audio, store=store)):
    try:
        write(store)
    except mirkdd.StoreError as error:
        print(error)
print(mirkdd.identify(audio, store=store).instrument)
print(mirkdd.similar(audio, store)["instrument"][0])
print(mirkdd.separate(audio, store=store, read_only=True, notes_only=True).lineup[0].instrument)
print("finding" in mirkdd.audit(store).column_names, len(mirkdd.accept(store=store, dry_run=True)))
"""


def read_files(store):
    return {path: path.read_bytes() for path in store.root.rglob("*") if path.is_file()}


def run_on_read_only_mount(directory, *command):
    """Run `command` in a mount namespace where `directory` is read-only. Unlike chmod, that also applies to root."""
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    prefix = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, directory]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], check=False, capture_output=True).returncode:
        pytest.skip("cannot create a mount namespace")
    return subprocess.run([*prefix, *command], check=False, capture_output=True, text=True)


def test_format_3_store_shows_same_rows_as_its_release_before_and_after_migration(format_3_store, tmp_path):
    expected = json.loads((tmp_path / "checksums.json").read_text())
    columns_by_view = {view: columns for view, (columns, *_) in expected.items()}
    assert all(row_count for _, row_count, _ in expected.values())
    files = read_files(format_3_store)
    assert compute_view_checksums(format_3_store.fetch_rows, columns_by_view) == expected
    assert read_files(format_3_store) == files

    mirkdd.tag(tmp_path / "audio" / "duet.flac", set={"year": 1955}, store=format_3_store)
    assert format_3_store.fetch_rows("SELECT format_version FROM idx.store") == [(max(formats.load_migrations()),)]
    assert compute_view_checksums(format_3_store.fetch_rows, columns_by_view) == expected


def test_format_3_store_keeps_its_undo_history(format_3_store, monkeypatch):
    monkeypatch.setattr("mirkdd.store.transaction.UNDO_RETENTION_DAYS", 36_500)
    assert mirkdd.undo(format_3_store).endswith("noise.flac")
    assert format_3_store.fetch_rows("SELECT count(*) FROM sounds WHERE path LIKE '%noise.flac'") == [(1,)]
    assert mirkdd.undo(format_3_store).startswith("the correction")
    assert format_3_store.fetch_rows("FROM sounds WHERE instrument = 'oboe'") == []


def test_failed_write_does_not_migrate_format(format_2_store):
    files = read_files(format_2_store)
    with pytest.raises(InputError, match="nothing to undo"):
        mirkdd.undo(format_2_store)
    assert read_files(format_2_store) == files


def test_failure_while_fitting_leaves_every_file_unchanged(format_2_store, install_next_release, monkeypatch):
    def raise_disk_full(changes):
        raise OSError("No space left on device")

    files = read_files(format_2_store)
    install_next_release()
    monkeypatch.setattr(upgrading, "replace_default_model", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        mirkdd.upgrade(format_2_store, workers=1)
    assert read_files(format_2_store) == files


def test_dry_run_predicts_with_upgraded_model_and_writes_nothing(format_3_store, install_next_release, tmp_path):
    mirkdd.ingest(shutil.copy(tmp_path / "audio/unheard/zither.flac", tmp_path / "x.flac"), store=format_3_store)
    files = read_files(format_3_store)
    install_next_release()
    accepted = mirkdd.accept(above=0.5, dry_run=True, store=format_3_store)
    assert set(accepted["instrument"].to_pylist()) == {"zither"}
    assert read_files(format_3_store) == files


def test_store_layer_raises_instead_of_upgrading(format_2_store):
    with pytest.raises(StoreError, match="run `mirkdd upgrade"):
        load_knowledge(format_2_store)


def test_read_only_mount_allows_reads_and_refuses_writes(format_2_store, tmp_path):
    audio = tmp_path / "audio" / "shawm" / "61.flac"
    result = run_on_read_only_mount(
        format_2_store.root, sys.executable, "-c", READ_AND_WRITE, format_2_store.root, audio
    )
    lines = result.stdout.splitlines()
    assert lines[4:] == ["shawm", "shawm", "shawm", "True 0"], result.stderr
    assert all(line.startswith(f"{format_2_store.root} is read-only") for line in lines[:4])
    assert result.stderr.count("a temporary copy is upgraded") == 1
