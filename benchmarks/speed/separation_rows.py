"""`separate` beside its peers: Basic Pitch for notes, Sync Toolbox for a score, and Transkun for piano."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import mirkdd
from benchmarks.speed import peer_basic_pitch, peer_synctoolbox, peer_transkun, recordings
from benchmarks.speed.harness import (
    MIRKDD_COMMAND,
    BenchmarkContext,
    Comparison,
    ProcessRun,
    call_in_subprocess,
    run_command,
    run_interleaved,
    time_warm_calls,
)

_BASIC_PITCH = "Basic Pitch, notes only"


def compare_command(context: BenchmarkContext) -> Iterator[Comparison]:
    path = recordings.write_quartet(context)
    mirkdd_run, peer_run = run_interleaved(
        [partial(_run_separate, context, path), lambda: peer_basic_pitch.run_cli(path, context.create_directory())],
        1 if context.quick else 5,
    )
    yield _build_comparison("Whole command on 30 s of stereo, with stems", mirkdd_run, _BASIC_PITCH, peer_run, 2, 5)


def compare_movement(context: BenchmarkContext) -> Iterator[Comparison]:
    minutes = 1 if context.quick else 5
    path = recordings.write_duo(context, minutes)
    stems_run, notes_run, peer_run = run_interleaved(
        [
            partial(_run_separate, context, path),
            partial(_run_separate, context, path, "--notes-only"),
            lambda: peer_basic_pitch.run_cli(path, context.create_directory()),
        ],
        1 if context.quick else 3,
    )
    job = f"Whole command on {minutes} min of violin and piano in stereo"
    yield _build_comparison(f"{job}, with stems", stems_run, _BASIC_PITCH, peer_run, 1, 2)
    yield _build_comparison(f"{job}, notes only", notes_run, _BASIC_PITCH, peer_run, 1.5, 3)


def compare_warm_notes(context: BenchmarkContext) -> Iterator[Comparison]:
    path, repeats = recordings.write_quartet(context), 1 if context.quick else 5
    mirkdd_run, peer_run = (
        call_in_subprocess(time_notes, path, repeats, single_threaded=True),
        peer_basic_pitch.run_warm(path, repeats),
    )
    job = "Notes with instruments of 30 s through the API, warm, one thread"
    yield Comparison(job, mirkdd_run.result, _BASIC_PITCH, peer_run.result, 1, 2, mirkdd_run.peak_mb, peer_run.peak_mb)


def compare_score_alignment(context: BenchmarkContext) -> Iterator[Comparison]:
    def build_candidates(path: Path, score_path: Path) -> list[partial[ProcessRun]]:
        return [
            partial(_run_separate, context, path, "--score", score_path, "--notes-only"),
            partial(peer_synctoolbox.run_alignment, path, score_path, context.temp_directory / "aligned.csv"),
        ]

    short_candidates = build_candidates(recordings.write_quartet(context), recordings.write_quartet_score(context))
    mirkdd_run, peer_run = run_interleaved(short_candidates, 1 if context.quick else 3)
    yield _build_comparison("`--score`, notes only, on 30 s of a quartet", mirkdd_run, "Sync Toolbox", peer_run, 3, 8)
    fugue_count, length = (1, "2 min") if context.quick else (6, "10 min")
    mirkdd_run, peer_run = (
        candidate() for candidate in build_candidates(*recordings.write_recital(context, fugue_count))
    )
    yield _build_comparison(f"`--score`, notes only, on {length} of piano", mirkdd_run, "Sync Toolbox", peer_run, 3, 8)


def compare_piano(context: BenchmarkContext) -> Iterator[Comparison]:
    path = recordings.write_piano(context)
    mirkdd_run, peer_run = (
        call_in_subprocess(time_notes, path, 1 if context.quick else 5, single_threaded=True),
        peer_transkun.run_warm(path),
    )
    job = "Notes of 30 s of piano through the API, warm, one thread"
    yield Comparison(job, mirkdd_run.result, "Transkun", peer_run.result, 30, 100, mirkdd_run.peak_mb, peer_run.peak_mb)


def time_notes(path: str, repeats: int) -> float:
    return time_warm_calls(lambda: mirkdd.separate(path, notes_only=True), repeats)


def _run_separate(context: BenchmarkContext, path: Path, *options: str | Path) -> ProcessRun:
    return run_command([*MIRKDD_COMMAND, "separate", path, "--out", context.create_directory(), *options])


def _build_comparison(
    job: str, mirkdd_run: ProcessRun, name: str, peer_run: ProcessRun, required: float, goal: float
) -> Comparison:
    return Comparison(
        job, mirkdd_run.seconds, name, peer_run.seconds, required, goal, mirkdd_run.peak_mb, peer_run.peak_mb
    )


ROWS = {
    "separate": compare_command,
    "movement": compare_movement,
    "notes": compare_warm_notes,
    "score": compare_score_alignment,
    "piano": compare_piano,
}
