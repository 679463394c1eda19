"""The commands that maintain a library: `audit`, `export` and `upgrade`, on a small one and on a large one."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

import mirkdd
from benchmarks.speed.harness import MIRKDD_COMMAND, BenchmarkContext, Measurement, run_command
from benchmarks.speed.store_rows import perturb_rows
from mirkdd.store import Store, open_store
from mirkdd.store.matches import refresh_matches
from mirkdd.store.transaction import MAX_PART_ROWS, open_transaction


def measure_library(context: BenchmarkContext) -> Iterator[Measurement]:
    """The small store holds real files. The large one holds perturbed copies of their measurements."""
    mirkdd.ingest(context.corpus / "notes" / "tonejs", store=context.temp_directory / "small")
    sound_count = 10_000 if context.quick else 100_000
    small, large = (
        open_store(context.temp_directory / "small"),
        open_store(context.temp_directory / "large", create=True),
    )
    seeds = small.query("FROM parts.sounds WHERE origin = 'recorded'")
    files = _add_sounds(large, seeds, sound_count)

    for store, description in ((small, f"{len(seeds):,} sounds"), (large, f"{sound_count:,} sounds without audio")):
        yield from _time_cli_and_api(f"`audit` of {description}", store, mirkdd.audit, ["audit"])
        yield from _time_cli_and_api(
            f"`upgrade` of {description}", store, mirkdd.upgrade, ["upgrade"], setup=_mark_outdated
        )

    _restore_audio(large, files, small)
    exports = [(small, "true", export_format, f"{len(seeds):,} sounds") for export_format in ("folders", "sfz")]
    for store, where, export_format, description in [
        *exports,
        (large, "id % 20 = 0", "folders", f"{sound_count // 20:,} of {sound_count:,} sounds"),
    ]:
        function = partial(mirkdd.export, context.create_directory(), as_=export_format, where=where)
        arguments = ["export", "--out", context.create_directory(), "--as", export_format, "--where", where]
        yield from _time_cli_and_api(f"`export` of {description} as {export_format}", store, function, arguments)


def _time_cli_and_api(
    job: str,
    store: Store,
    function: Callable[[Store], object],
    arguments: list[str | Path],
    setup: Callable[[Store], object] = lambda store: None,
) -> Iterator[Measurement]:
    setup(store)
    process_run = run_command([*MIRKDD_COMMAND, *arguments, "--store", store.root])
    yield Measurement(f"{job}, by the command", process_run.seconds, f"s, {process_run.peak_mb:,.0f} MB")
    setup(store)
    start = time.perf_counter()
    function(store)
    yield Measurement(f"{job}, by the API", time.perf_counter() - start, "s")


def _mark_outdated(store: Store) -> None:
    """Mark a store's vectors and models as those of other networks."""
    with open_transaction(store) as changes:
        changes.execute("UPDATE idx.store SET timbre_hash = 'former'; UPDATE idx.models SET timbre_hash = 'former'")


def _add_sounds(store: Store, seeds: pa.Table, sound_count: int) -> pa.Table:
    """Add `sound_count` sounds with missing files. Return each file's ``id`` and its ``seed`` file's ID."""
    rng = np.random.default_rng(0)
    seed_rows = rng.integers(len(seeds), size=sound_count)
    with open_transaction(store) as changes:
        file_ids = np.array(changes.reserve_ids("file", sound_count))
        for start in range(0, sound_count, MAX_PART_ROWS):
            rows = seed_rows[start : start + MAX_PART_ROWS]
            overrides = {name: seeds[name].take(rows) for name in ("start_s", "end_s", "f0_hz")}
            overrides |= {
                "id": np.array(changes.reserve_ids("sound", len(rows))),
                "file_id": file_ids[start:][: len(rows)],
            }
            changes.append("sounds", perturb_rows(seeds, rows, partial(rng.lognormal, 0, 0.15, len(rows)), overrides))
        missing_file = {"origin": "recorded", "size_bytes": 1}
        changes.insert(
            "files",
            [
                missing_file | {"id": file_id, "path": f"/gone/{file_id}.wav", "content_hash": str(file_id)}
                for file_id in file_ids
            ],
        )
        refresh_matches(changes)
    return pa.table({"id": file_ids, "seed": seeds["file_id"].take(seed_rows)})


def _restore_audio(store: Store, files: pa.Table, seed_store: Store) -> None:
    """Set the path, hash and size of each of `files` to those of its seed file."""
    real_files = seed_store.query("FROM files")
    with open_transaction(store) as changes:
        changes.con.register("seeded", files)
        changes.con.register("real_files", real_files)
        changes.execute(
            """UPDATE idx.files f SET path = r.path, content_hash = r.content_hash, size_bytes = r.size_bytes
            FROM seeded s JOIN real_files r ON r.id = s.seed WHERE f.id = s.id"""
        )


ROWS = {"library": measure_library}
