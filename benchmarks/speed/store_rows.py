"""The store: queries on a million objects, and what size and many small writes cost."""

from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks.speed.harness import (
    MIRKDD_COMMAND,
    BenchmarkContext,
    Comparison,
    Measurement,
    run_command,
    time_warm_calls,
)
from mirkdd import audio
from mirkdd.descriptors import COLUMNS, FEATURE_COLUMNS, describe, feature_matrix
from mirkdd.ingestion.manifest import FileLabels
from mirkdd.ingestion.measurement import measure_sources
from mirkdd.ingestion.sources import find_sources
from mirkdd.query.similarity import similar
from mirkdd.query.sql_queries import sql
from mirkdd.store import Store, open_store
from mirkdd.store.files import SourceFile, add_files, find_stored_files, find_stored_hashes
from mirkdd.store.knowledge import load_matches
from mirkdd.store.matches import refresh_matches
from mirkdd.store.transaction import MAX_PART_ROWS, open_transaction
from mirkdd.store.vectors import column_to_matrix, matrix_to_column

AGGREGATE_SQL = (
    "SELECT instrument, avg(spectral_centroid_hz), count(*) FROM {} WHERE midi BETWEEN 60 AND 72 GROUP BY ALL"
)
_INSTRUMENTS = ("violin", "viola", "cello", "flute", "oboe", "clarinet", "bassoon", "horn", "trumpet", "piano")
_serial = count()


def measure_large_store(context: BenchmarkContext) -> Iterator[Comparison | Measurement]:
    """Warm queries and small writes, in a store where every object has a file of its own. It takes 2 GB of disk."""
    object_count = 100_000 if context.quick else 1_000_000
    notes = measure_real_notes(context.corpus)
    small, large = (
        create_filled_store(context.temp_directory / str(rows), notes, rows) for rows in (5_000, object_count)
    )
    yield from compare_queries(small, large, notes, context.corpus / "awkward" / "clean.wav", object_count)


def compare_queries(
    small: Store, large: Store, notes: list[dict], example: Path, object_count: int
) -> Iterator[Comparison | Measurement]:
    targets = (0.6, 1) if object_count >= 1_000_000 else ()  # in a smaller store, the fixed cost of a query dominates
    connection, parquet = duckdb.connect(), f"'{large.root}/sounds/*.parquet'"
    mirkdd_s = time_warm_calls(lambda: sql(AGGREGATE_SQL.format("sounds"), large))
    peer_s = time_warm_calls(lambda: connection.sql(AGGREGATE_SQL.format(parquet)).to_arrow_table())
    yield Comparison(f"filtered aggregate, {object_count:,} objects", mirkdd_s, "bare DuckDB", peer_s, *targets)

    batches = connection.sql(f"SELECT {', '.join(FEATURE_COLUMNS)} FROM {parquet}").to_arrow_reader(MAX_PART_ROWS)
    vectors = np.concatenate([feature_matrix(pa.table(batch)) for batch in batches])
    half_norms = np.einsum("ij,ij->i", vectors, vectors) / 2

    def search_brute_force() -> np.ndarray:
        recording = audio.load(example)
        [vector] = feature_matrix(pa.Table.from_pylist([describe(recording.read_mono(), recording.rate)]))
        return np.argpartition(half_norms - vectors @ vector, 10)[:10]

    mirkdd_s, peer_s = time_warm_calls(lambda: similar(example, large)), time_warm_calls(search_brute_force)
    yield Comparison(
        f"similar, {object_count:,} objects", mirkdd_s, "describing it, then NumPy in memory", peer_s, *targets
    )

    process_run = run_command([*MIRKDD_COMMAND, "similar", example, "--store", large.root])
    yield Measurement(
        f"similar, {object_count:,} objects, by the command", process_run.seconds, f"s, {process_run.peak_mb:,.0f} MB"
    )

    jobs = {"storing ten files": lambda store: add_notes(store, notes[:10]), "loading the matches": load_matches}
    for name, job in jobs.items():
        mirkdd_s, peer_s = time_warm_calls(lambda job=job: job(large)), time_warm_calls(lambda job=job: job(small))
        yield Comparison(f"{name}, {object_count:,} objects", mirkdd_s, "the same, 5,000 objects", peer_s)


def measure_small_writes(context: BenchmarkContext) -> Iterator[Comparison | Measurement]:
    """A query after many commits of one file each, against the same files in one commit."""
    write_count = 100 if context.quick else 2_000
    notes = measure_real_notes(context.corpus)
    notes = [notes[index % len(notes)] for index in range(write_count)]
    incremental_store, batch_store = (
        open_store(context.temp_directory / name, create=True, empty=True) for name in "ab"
    )
    add_notes(batch_store, notes)
    for note in notes:
        add_notes(incremental_store, [note])
    mirkdd_s, peer_s = (
        time_warm_calls(lambda s=store: sql(AGGREGATE_SQL.format("sounds"), s))
        for store in (incremental_store, batch_store)
    )
    yield Comparison(f"a query after {write_count:,} small writes", mirkdd_s, "after one write", peer_s, 1 / 2)
    yield Measurement(
        "parts after those writes", len(list(incremental_store.root.glob("sounds/*"))), "files", max_value=8
    )


def measure_real_notes(corpus: Path) -> list[dict]:
    """Return the measurements that `ingest` makes of a sample of real notes."""
    sources = find_sources([corpus / "notes" / "iowa"], None, None, FileLabels())[0][::16]
    return [sounds[0] for sounds in measure_sources(None, sources)]


def add_notes(store: Store, notes: list[dict]) -> None:
    """Make the store calls that `ingest` makes for one new file per note."""
    names = [f"{next(_serial)}-{id(notes)}" for _ in notes]
    files = [
        SourceFile(f"/library/new/{name}.wav", name, 1, 1, [note]) for name, note in zip(names, notes, strict=True)
    ]
    find_stored_files(store, [str(file.path) for file in files])
    find_stored_hashes(store, names)
    add_files(store, files)


def create_filled_store(path: Path, notes: list[dict], object_count: int) -> Store:
    """Create a store of perturbed copies of `notes`. Unused list columns are NULL, which halves its size."""
    store = open_store(path, create=True, empty=True)
    add_notes(store, notes)
    seeds = store.query("FROM parts.sounds")
    rng = np.random.default_rng(0)
    unused_columns = {column.name for column in COLUMNS if column.size} - set(FEATURE_COLUMNS)
    with open_transaction(store) as changes:
        for start in range(len(notes), object_count, MAX_PART_ROWS):
            row_count = min(MAX_PART_ROWS, object_count - start)
            seed_rows = rng.integers(len(seeds), size=row_count)
            ids = np.array(changes.reserve_ids("sound", row_count))
            columns = {"id": ids, "file_id": ids, "midi": rng.integers(36, 96, row_count)}
            columns |= {"instrument": rng.choice(_INSTRUMENTS, row_count)}
            columns |= {name: pa.nulls(row_count) for name in unused_columns}
            gain = rng.normal(1, 0.02, row_count).astype(np.float32)
            changes.append("sounds", perturb_rows(seeds, seed_rows, lambda gain=gain: gain, columns))
        changes.execute(
            f"""INSERT INTO idx.files SELECT n, '/library/' || n // 1000 || '/note-' || n || '.wav' AS path, 'recorded',
            sha256(n::VARCHAR) AS hash, 1, 1, NULL, '0x' || sha256(path)[:8], '0x' || sha256(hash)[:8]
            FROM range({len(notes) + 1}, {object_count + 1}) numbers(n)"""
        )
        changes.execute("UPDATE idx.store SET last_file_id = ?", [object_count])
        refresh_matches(changes)
    return store


def perturb_rows(seeds: pa.Table, seed_rows: np.ndarray, gain: Callable[[], np.ndarray], overrides: dict) -> pa.Table:
    """Return the `seed_rows` of `seeds`, with each numeric column that is not in `overrides` scaled by `gain()`."""
    columns = dict(overrides)
    for name in (name for name in seeds.column_names if name not in overrides):
        column = seeds[name]
        if pa.types.is_list(column.type):
            values = column_to_matrix(column.drop_null())
            columns[name] = matrix_to_column(values[seed_rows % len(values)] * gain()[:, None])
        elif pa.types.is_floating(column.type):
            columns[name] = pa.array(column.to_numpy()[seed_rows] * gain(), from_pandas=True)
        else:
            columns[name] = column.take(seed_rows)
    return pa.table(columns).select(seeds.column_names).cast(seeds.schema)


ROWS = {"million": measure_large_store, "small-writes": measure_small_writes}
