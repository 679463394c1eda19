"""Fixed latencies: start-up, the first run, and the rejection of oversized input."""

import stat
import sys
import time
import wave
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.speed.harness import (
    MIRKDD_COMMAND,
    ROOT,
    BenchmarkContext,
    BenchmarkError,
    Comparison,
    Measurement,
    run_command,
    run_interleaved,
)
from benchmarks.speed.recordings import write_quartet


def compare_startup(context: BenchmarkContext) -> Iterator[Comparison]:
    commands: list[tuple[str, list[str | Path], float, float]] = [
        ("`--help`", ["--help"], 1.5, 1),
        ("A simple `sql`", ["sql", "SELECT instrument, count(*) FROM sounds GROUP BY ALL"], 2, 1.5),
        ("`identify` on one note", ["identify", context.corpus / "awkward" / "Vn-ord-A#3-ff-4c-T15u.flac"], 4, 2),
    ]
    peer_run, *mirkdd_runs = run_interleaved(
        [
            partial(run_command, [sys.executable, "-c", "import duckdb, numpy"]),
            *(partial(run_command, [*MIRKDD_COMMAND, *arguments]) for _, arguments, _, _ in commands),
        ],
        3 if context.quick else 11,
    )
    for (job, _, max_ratio, goal_ratio), process_run in zip(commands, mirkdd_runs, strict=True):
        name = "importing duckdb and numpy"
        yield Comparison(
            job,
            process_run.seconds,
            name,
            peer_run.seconds,
            1 / max_ratio,
            1 / goal_ratio,
            process_run.peak_mb,
            peer_run.peak_mb,
        )


def measure_first_run(context: BenchmarkContext) -> Iterator[Measurement]:
    """Install the checkout into a directory, with the dependencies of this environment, and make it read-only."""
    site, home, path = context.temp_directory / "site", context.temp_directory / "home", write_quartet(context)
    run_command([sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, ROOT])
    home.mkdir()
    for entry in (site, home, *site.rglob("*")):
        entry.chmod(entry.stat().st_mode & ~(stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))
    before = _get_modification_times(site, home)
    run_installed = partial(run_command, env={"PYTHONPATH": str(site), "HOME": str(home)}, cwd=context.temp_directory)
    first, later = (run_installed([*MIRKDD_COMMAND, "separate", path, "--out", name]) for name in ("first", "later"))
    if not run_installed([sys.executable, "-c", "import mirkdd; print(mirkdd.__file__)"]).output.startswith(str(site)):
        raise BenchmarkError("Python imports another mirkdd than the one just installed")
    yield Measurement(
        "First `separate` after installing, less a later one", first.seconds - later.seconds, "s", max_value=5
    )
    # Permissions do not stop root, so look for writes as well.
    yield Measurement(
        "Writes to the read-only install and home",
        len(_get_modification_times(site, home) - before),
        "files",
        max_value=0,
    )


def measure_refusals(context: BenchmarkContext) -> Iterator[Measurement]:
    for job, rate, channels, duration_s, expected_message in (
        ("7 hours", 44_100, 1, 7 * 3600, "longer than"),
        ("100 channels", 44_100, 100, 240, "100 channels"),
        ("1 MHz", 1_000_000, 1, 600, "sample rate"),
    ):
        path = context.temp_directory / "beyond.wav"
        _write_sparse_wav(path, rate, channels, duration_s * rate)
        start = time.perf_counter()
        try:
            run_command([*MIRKDD_COMMAND, "separate", path, "--out", context.temp_directory / "out"])
        except BenchmarkError as error:
            if expected_message not in str(error):
                raise
            yield Measurement(f"`separate` refuses a file of {job}", time.perf_counter() - start, "s", max_value=1)
        else:
            raise BenchmarkError(f"a file of {job} was not refused")


def _get_modification_times(*directories: Path) -> set[tuple[Path, int]]:
    return {(path, path.stat().st_mtime_ns) for directory in directories for path in (directory, *directory.rglob("*"))}


def _write_sparse_wav(path: Path, rate: int, channels: int, frames: int) -> None:
    """Write a silent 16-bit WAV as a sparse file."""
    with path.open("wb") as file:
        with wave.open(file, "wb") as header:
            header.setparams((channels, 2, rate, 0, "NONE", ""))
        size = 2 * channels * frames
        for offset, value in ((4, size + 36), (40, size)):
            file.seek(offset)
            file.write(value.to_bytes(4, "little"))
        file.truncate(size + 44)


ROWS = {"start-up": compare_startup, "first-run": measure_first_run, "refusals": measure_refusals}
