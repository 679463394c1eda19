"""A real ``dask scheduler`` and two ``dask worker`` processes, all on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import mirkdd
from mirkdd import InputError, MirkddError
from mirkdd.ingestion import ingesting
from mirkdd.parallel import dask_pool
from mirkdd.parallel.local_pool import SINGLE_THREAD_ENV
from mirkdd.parallel.workers import map_in_workers
from mirkdd.pitch import midi_to_hz
from mirkdd.store import open_store

distributed = pytest.importorskip("distributed")

RATE = 22_050
LOOPBACK_ARGUMENTS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    # Dask's nanny would set these variables, but it is disabled so that killed workers are not restarted.
    env = os.environ | SINGLE_THREAD_ENV
    with ExitStack() as stack:

        def start_dask(*arguments):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *LOOPBACK_ARGUMENTS], cwd=directory, env=env
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler_file = directory / "scheduler.json"
        scheduler = start_dask("scheduler", "--port", "0", "--scheduler-file", scheduler_file)
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(scheduler_file.read_text())["address"]
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", directory]
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        yield SimpleNamespace(
            address=address,
            process=scheduler,
            client=client,
            workers=[],
            start_worker=lambda: start_dask("worker", address, *options),
        )


@pytest.fixture
def cluster(scheduler):
    """The scheduler with two live workers. Workers that earlier tests killed are replaced."""
    alive = [worker for worker in scheduler.workers if worker.poll() is None]
    scheduler.workers = alive + [scheduler.start_worker() for _ in range(2 - len(alive))]
    scheduler.client.wait_for_workers(2, timeout=60)
    return scheduler


@pytest.fixture
def worker_failure_options(cluster):
    """Options that run an API function on the cluster, and kill one worker after the first results arrive."""

    def kill_worker(stage, completed, total):
        if completed > 0:
            cluster.workers[0].kill()

    yield {"scheduler": cluster.address, "progress": kill_worker}
    assert cluster.workers[0].wait(timeout=1) != 0


@pytest.fixture
def input_directory(tmp_path):
    (directory := tmp_path / "oboe").mkdir()
    return directory


def synthesize_tone(midi, duration_s, rolloff=1.0):
    """Return ten harmonics of amplitude 1/h^rolloff, with 20 ms fades."""
    time_s, harmonics = np.arange(round(duration_s * RATE)) / RATE, np.arange(1, 11)
    fade = np.minimum(np.minimum(time_s, time_s[::-1]) / 0.02, 1)
    return 0.2 * fade * (harmonics**-rolloff @ np.sin(2 * np.pi * midi_to_hz(midi) * np.outer(harmonics, time_s)))


def read_view(store, view):
    return open_store(store).fetch_rows(f"FROM {view} ORDER BY ALL")


def test_cluster_uses_all_workers_and_propagates_errors(cluster):
    def get_process_id(_):
        time.sleep(0.02)
        return os.getpid()

    process_ids = set(map_in_workers(get_process_id, range(40), scheduler=cluster.address))
    assert process_ids == {worker.pid for worker in cluster.workers}
    with pytest.raises(ZeroDivisionError):
        list(map_in_workers(lambda n: 1 / n, [1, 0], scheduler=cluster.address))


def test_cluster_rejects_worker_version_mismatch(cluster, monkeypatch):
    monkeypatch.setattr("mirkdd.parallel.dask_pool.__version__", "99")
    with pytest.raises(InputError, match="install 99 there"):
        list(map_in_workers(abs, [1], scheduler=cluster.address))


def test_cluster_raises_on_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(dask_pool, "_CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            list(map_in_workers(abs, [1], scheduler=f"tcp://127.0.0.1:{non_listening_socket.getsockname()[1]}"))


def test_cluster_ingest_matches_local(worker_failure_options, input_directory, tmp_path, monkeypatch):
    for midi in range(45, 85):
        soundfile.write(input_directory / f"midi{midi}.wav", synthesize_tone(midi, 0.5), RATE)
    (input_directory / "z.wav").touch()
    monkeypatch.setattr(ingesting, "_FILES_PER_TASK", 1)
    monkeypatch.setattr(ingesting, "_SOUNDS_PER_COMMIT", 20)
    local = mirkdd.ingest(input_directory, store=tmp_path / "local", empty=True, workers=2)
    remote = mirkdd.ingest(input_directory, store=tmp_path / "remote", empty=True, **worker_failure_options)
    assert remote == local
    assert (remote.added, len(remote.failures)) == (40, 1)
    for view in ("sounds", "files"):
        assert read_view(tmp_path / "remote", view) == read_view(tmp_path / "local", view)


def test_cluster_batch_separation_matches_local(worker_failure_options, input_directory, tmp_path):
    for midi in range(57, 63):
        mixture = synthesize_tone(midi, 1) + synthesize_tone(midi + 8, 1, rolloff=2.0)
        soundfile.write(input_directory / f"{midi}.wav", mixture, RATE)
    for name, options in (("local", {"workers": 2}), ("remote", worker_failure_options)):
        outcomes = mirkdd.separate_all(input_directory, tmp_path / f"{name} out", store=tmp_path / name, **options)
        assert [outcome.status for outcome in outcomes] == ["separated"] * 6
    assert read_view(tmp_path / "remote", "notes") == read_view(tmp_path / "local", "notes") != []
    local, remote = (
        {path.relative_to(out): path.suffix == ".csv" and path.read_text() for path in out.rglob("*")}
        for out in (tmp_path / "local out", tmp_path / "remote out")
    )
    assert remote == local


def test_cluster_grow_matches_local(worker_failure_options, tmp_path):
    for instrument, rolloff in (("oboe", 0.5), ("flute", 2.5)):
        notes = [synthesize_tone(midi, 1, rolloff) for midi in range(60, 84, 3)]
        mirkdd.ingest(notes, rate=RATE, instrument=instrument, store=tmp_path / "local", empty=True)
    mirkdd.train(tmp_path / "local", scenes=0)
    shutil.copytree(tmp_path / "local", tmp_path / "remote")
    local = mirkdd.grow(tmp_path / "local", rounds=1, scenes=4, workers=2)
    assert mirkdd.grow(tmp_path / "remote", rounds=1, scenes=4, **worker_failure_options) == local
    assert local.rounds[-1].residual_objects > 0
    assert read_view(tmp_path / "remote", "sounds") == read_view(tmp_path / "local", "sounds")


def test_cluster_raises_when_scheduler_dies(cluster):
    """This test kills the shared scheduler, so it must be the last in this file."""
    results = map_in_workers(time.sleep, [0, *[0.2] * 100], scheduler=cluster.address)
    next(results)
    cluster.process.kill()
    with pytest.raises(MirkddError, match="lost the scheduler"):
        list(results)
