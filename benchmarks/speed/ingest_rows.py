"""Ingest: the corpus against a peer's loop, memory with many files, and the throughput of the single writer."""

import pickle
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.speed.harness import (
    MIRKDD_COMMAND,
    BenchmarkContext,
    Comparison,
    Measurement,
    ProcessRun,
    call_in_subprocess,
    run_command,
    run_interleaved,
)
from benchmarks.speed.peer_ingest import describe_directory
from benchmarks.speed.peers import ensure_peer_python
from mirkdd.ingestion import ingesting
from mirkdd.ingestion.manifest import FileLabels
from mirkdd.ingestion.measurement import measure_sources
from mirkdd.ingestion.sources import find_sources
from mirkdd.pitch import midi_to_hz
from mirkdd.store import open_store
from mirkdd.store.models import load_model


def compare_corpus_ingest(context: BenchmarkContext) -> Iterator[Comparison]:
    """Compare `ingest` with a peer that only decodes, describes and averages, without segmenting or storing."""
    directory = context.corpus / "notes" / ("iowa" if context.quick else "")
    stores = (context.temp_directory / f"store {index}" for index in range(9))

    def run_mirkdd() -> ProcessRun:
        return run_command([*MIRKDD_COMMAND, "ingest", directory, "--workers", "2", "--store", next(stores)])

    run_peer = partial(
        call_in_subprocess, describe_directory, directory, python=ensure_peer_python("audioflux"), single_threaded=True
    )
    mirkdd_run, peer_run = run_interleaved([run_mirkdd, run_peer], 1 if context.quick else 3)
    job = f"ingest of {peer_run.result:,} notes, two processes"
    yield Comparison(job, mirkdd_run.seconds, "audioflux", peer_run.seconds, 1, 2, mirkdd_run.peak_mb, peer_run.peak_mb)


def measure_many_files(context: BenchmarkContext) -> Iterator[Measurement]:
    """Check that `ingest` scales linearly with the file count, on distinct files of 0.1 s."""
    temp_directory, file_count = context.temp_directory, 2_000 if context.quick else 10_000
    _write_tones(temp_directory / "tones", file_count)
    small_run = run_command(
        [
            *MIRKDD_COMMAND,
            "ingest",
            temp_directory / "tones" / "0",
            "--workers",
            "2",
            "--store",
            temp_directory / "small",
        ]
    )
    command = [
        *MIRKDD_COMMAND,
        "ingest",
        temp_directory / "tones",
        "--workers",
        "2",
        "--store",
        temp_directory / "large",
    ]
    large_run, repeated_run = run_command(command), run_command(command)
    yield Measurement(
        f"ingest of {file_count:,} files: time over that of a tenth",
        large_run.seconds / small_run.seconds,
        "×",
        max_value=12,
    )
    yield Measurement(f"ingest of {file_count:,} files: memory of the writer", large_run.peak_mb, "MB", max_value=1000)
    yield Measurement(f"ingest of {file_count:,} files again", repeated_run.seconds, "s")


def measure_writer(context: BenchmarkContext) -> Iterator[Measurement]:
    file_count = 4_000 if context.quick else 100_000
    _write_tones(context.temp_directory / "tones", file_count)
    writer_run = call_in_subprocess(time_writer, context.corpus, context.temp_directory, single_threaded=True)
    writer_s, worker_s = writer_run.result
    yield Measurement(f"Memory of the writer with {file_count:,} files", writer_run.peak_mb, "MB", max_value=1000)
    yield Measurement("Objects that the one writer takes", file_count / writer_s, "a second")
    yield Measurement("Corpus notes that one worker measures", 1 / worker_s, "a second")
    yield Measurement("Workers that the writer can feed", file_count / writer_s * worker_s, "")


def time_writer(corpus: str, temp_directory: str) -> list[float]:
    """Return the seconds of `ingest` with measurement replaced by unpickling, and the seconds to measure one note."""
    model = load_model(open_store(Path(temp_directory, "store"), create=True))
    notes = find_sources([Path(corpus, "notes")], None, None, FileLabels())[0][::14]
    start = time.perf_counter()
    results = measure_sources(model, notes)
    worker_s = (time.perf_counter() - start) / len(notes)

    pickled = cycle(map(pickle.dumps, results))
    ingesting.measure_sources = lambda model, sources: list(map(pickle.loads, islice(pickled, len(sources))))
    start = time.perf_counter()
    ingesting.ingest(Path(temp_directory, "tones"), store=Path(temp_directory, "store"), workers=1)
    return [time.perf_counter() - start, worker_s]


def _write_tones(directory: Path, file_count: int) -> None:
    rate, rng = 16_000, np.random.default_rng(0)
    for index in range(file_count):
        midi = 55 + index % 37
        phase = 2 * np.pi * midi_to_hz(float(midi)) * np.arange(rate // 10) / rate
        path = directory / str(index % 10) / f"violin_midi{midi}_{index}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.sin(phase) / 3 + np.sin(2 * phase) / 6 + rng.normal(0, 0.003, len(phase)), rate)


ROWS = {"ingest": compare_corpus_ingest, "ingest-files": measure_many_files, "ingest-writer": measure_writer}
