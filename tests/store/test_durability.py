import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from mirkdd.errors import StoreError
from mirkdd.query.integrity import check
from mirkdd.store import layout, locking, open_store, transaction
from mirkdd.store.edits import update_sounds


def start_writer(*args):
    command = [sys.executable, Path(__file__).with_name("writer.py"), *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def read_complete_file_numbers(store):
    """Return the numbers of the stored files, asserting that each has both of its sounds."""
    rows = store.fetch_rows("SELECT midi, count(*) FROM sounds GROUP BY ALL ORDER BY ALL")
    assert all(count == 2 for _, count in rows)
    return [number for number, _ in rows]


def test_kill_preserves_committed_writes(store, factory):
    rng, committed = random.Random(0), []
    for _ in range(3):
        with start_writer(store.root, len(committed), 1000) as process:
            committed.append(int(process.stdout.readline()))
            time.sleep(rng.uniform(0, 0.3))
            process.kill()
            committed += map(int, process.stdout)
        assert check(store).ok
        assert read_complete_file_numbers(store) in (committed, [*committed, len(committed)])
    update_sounds(store, [{"id": 1, "library": "x"}])
    assert check(store).leftovers == ()


@pytest.mark.parametrize("max_file_bytes", [20_000, 60_000])
def test_file_size_limit_preserves_committed_writes(store, max_file_bytes):
    """At the first limit writing a part fails. At the second, writing the index fails, since it is already larger."""
    stdout, stderr = start_writer(store.root, 0, 12, max_file_bytes).communicate()
    assert stderr.startswith("failed") and "File too large" in stderr
    assert check(store).ok
    assert set(map(int, stdout.split())) <= set(read_complete_file_numbers(store))
    assert start_writer(store.root, 0, 2).communicate() == ("0\n1\n", "")


def test_failed_creation_leaves_no_files(tmp_path):
    assert start_writer(tmp_path / "new", 0, 1, 20_000).communicate()[1].startswith("failed")
    assert not any(tmp_path.iterdir())


def test_concurrent_writers_create_one_store_while_it_is_read(tmp_path):
    writers = [start_writer(tmp_path / "new", *numbers) for numbers in ((0, 6), (3, 9))]
    writers[0].stdout.readline()
    store = open_store(tmp_path / "new")
    file_counts = []
    while any(process.poll() is None for process in writers):
        file_counts.append(len(read_complete_file_numbers(store)))
    assert [process.communicate()[1] for process in writers] == ["", ""]
    assert file_counts == sorted(file_counts)
    assert read_complete_file_numbers(store) == list(range(9))
    assert check(store).ok


def test_sigint_interrupts_long_query(store):
    code = "import sys, mirkdd; mirkdd.sql('SELECT 1', sys.argv[1]); print(flush=True); mirkdd.sql(*sys.argv[:0:-1])"
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {code}"
    command = [sys.executable, "-c", code, store.root, "SELECT sum(hash(range)) FROM range(1e13::BIGINT)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[1].endswith("KeyboardInterrupt\n")
        finally:
            process.kill()


def test_concurrent_threads_are_serialized(store, factory):
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(
                lambda name: (
                    factory.add_sounds(store, factory.make_sound(), name=name),
                    store.fetch_rows("FROM files"),
                ),
                "abc",
            )
        )
    assert store.fetch_rows("SELECT id FROM sounds ORDER BY id") == [(1,), (2,), (3,)]


def test_lock_timeout_names_holder_pid(store, monkeypatch):
    monkeypatch.setattr(locking, "LOCK_TIMEOUT_S", 0.05)
    lock_code = f"import duckdb; con = duckdb.connect({str(store.root / 'index.duckdb')!r}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", lock_code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(StoreError, match=f"PID {holder.pid}"):
            store.fetch_rows("SELECT 1")
        holder.communicate(b"\n")


def test_attach_retries_on_localized_lock_error(store):
    lock_code = f"import duckdb; con = duckdb.connect({str(store.root / 'index.duckdb')!r}); print(flush=True); input()"
    attempts = []

    def attach():
        attempts.append(holder.poll())
        if len(attempts) == 50:
            holder.communicate(b"\n")
        if len(attempts) <= 50:
            raise duckdb.IOException("Der Prozess kann nicht auf die Datei zugreifen")

    with subprocess.Popen([sys.executable, "-c", lock_code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        locking.attach_with_retry(store.root, False, attach)
    assert attempts == [None] * 50 + [0]
    attempts.clear()
    with pytest.raises(duckdb.IOException):  # the lock is free now, so the error has another cause
        locking.attach_with_retry(store.root, False, attach)


@pytest.mark.parametrize("read_before", [False, True])
def test_read_raises_on_checksum_mismatch(store, factory, read_before):
    factory.add_sounds(store, factory.make_sound(library="good"))
    if read_before:
        store.fetch_rows("FROM sounds")
    [part] = store.root.glob("sounds/*")
    status = part.stat()
    part.write_bytes(part.read_bytes().replace(b"good", b"evil"))
    os.utime(part, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(StoreError, match="checksum mismatch"):
        store.fetch_rows("SELECT library FROM sounds")


def test_copied_part_is_verified_once(store, factory, tmp_path, monkeypatch):
    factory.add_sounds(store, factory.make_sound())
    copied_store = open_store(shutil.copytree(store.root, tmp_path / "copy"))
    hashed_paths = []
    monkeypatch.setattr(
        layout,
        "compute_content_hash",
        lambda path, original=layout.compute_content_hash: hashed_paths.append(path) or original(path),
    )
    assert (
        store.fetch_rows("FROM sounds")
        == copied_store.fetch_rows("FROM sounds")
        == copied_store.fetch_rows("FROM sounds")
    )
    update_sounds(copied_store, [])
    [part] = copied_store.root.glob("sounds/*")
    assert hashed_paths == [part]
    assert copied_store.fetch_rows("SELECT stamp FROM idx.parts") == [(layout.read_stamp(part),)]


def test_update_raises_on_corrupt_part(store, factory):
    factory.add_sounds(store, factory.make_sound(library="good"))
    [part] = store.root.glob("sounds/*")
    part.write_bytes(part.read_bytes().replace(b"good", b"evil"))
    with pytest.raises(StoreError, match="checksum mismatch"):
        update_sounds(store, [{"id": 1, "midi": 61}])


def test_small_parts_are_merged_and_large_parts_split(store, factory, monkeypatch):
    monkeypatch.setattr(transaction, "MAX_SMALL_PARTS", 2)
    monkeypatch.setattr(transaction, "MAX_PART_ROWS", 8)
    for number, size in enumerate([1, 1, 1, 1, 1, 1, 1, 19]):
        factory.add_sounds(store, *[factory.make_sound(midi=number)] * size, name=str(number))
    sizes = [size for (size,) in store.fetch_rows("SELECT row_count FROM idx.parts")]
    assert max(sizes) == 8
    assert sum(size < 4 for size in sizes) <= 2
    assert len(list(store.root.glob("sounds/*"))) == len(sizes)
    assert store.fetch_rows("SELECT list(midi ORDER BY id) FROM sounds") == [([*range(7), *[7] * 19],)]
