"""The cost of `separate` with extreme inputs and with optional outputs."""

import resource
import time
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

import mirkdd
from benchmarks.speed import recordings
from benchmarks.speed.harness import MIRKDD_COMMAND, BenchmarkContext, Measurement, call_in_subprocess, run_command
from mirkdd.audio import resample
from mirkdd.players.limits import MAX_PLAYERS
lazy from mirkdd.cli import main

_MAX_ADDRESS_SPACE_BYTES, _MAX_CPU_S = 2 * 10**9, 120


def measure_extremes(context: BenchmarkContext) -> Iterator[Measurement]:
    """Measure single-threaded CPU time. The audio is noise, so the provided notes are not rejected as mismatched."""
    rng, noise_path, audio_path = (
        np.random.default_rng(0),
        context.temp_directory / "hiss.wav",
        context.temp_directory / "sound.wav",
    )
    soundfile.write(noise_path, rng.normal(0, 0.01, (10 * recordings.RATE, 2)), recordings.RATE)

    def write_notes(rows: Iterable[tuple[float, float, int, str]]) -> Path:
        lines = (f"{onset_s:.3f},{onset_s + length_s:.3f},{midi},{name}\n" for onset_s, length_s, midi, name in rows)
        (path := context.temp_directory / "notes.csv").write_text("onset_s,offset_s,midi,instrument\n" + "".join(lines))
        return path

    def write_random_notes(names: list[str]) -> Path:
        return write_notes((rng.uniform(0, 9.5), 0.5, rng.integers(40, 90), name) for name in names)

    def measure_with_limits(job: str, *arguments: str | Path) -> Iterator[Measurement]:
        process_run = call_in_subprocess(
            separate_with_limits, *arguments, "--out", context.create_directory(), single_threaded=True
        )
        yield Measurement(job, process_run.cpu_seconds, "s", max_value=_MAX_CPU_S)
        yield Measurement("Its peak memory", process_run.peak_mb, "MB", max_value=1000)

    for count in 500, 1500:
        yield from measure_with_limits(
            f"{count:,} given notes of 0.5 s in 10 s", noise_path, "--notes", write_random_notes(["piano"] * count)
        )
    names = [f"new:zz{'x' * (i // 10)}{'z' * (i % 10)}" for i in range(MAX_PLAYERS)]
    yield from measure_with_limits(
        f"{MAX_PLAYERS} instruments on 10 s", noise_path, "--notes", write_random_notes(names)
    )

    minutes = 2 if context.quick else 20
    soundfile.write(audio_path, np.tile(np.arange(80) / 200 - 0.2, minutes * 60 * 200), 16_000)  # a sawtooth at 200 Hz
    long_note_path = write_notes([(0, minutes * 60, 55, "violin")])
    yield from measure_with_limits(
        f"One note of {minutes} min, with a store",
        audio_path,
        "--notes",
        long_note_path,
        "--store",
        context.temp_directory / "s",
    )

    stereo = resample(recordings.mix_quartet(context)[: 25 * recordings.RATE], recordings.RATE, 96_000)
    soundfile.write(audio_path, stereo @ rng.uniform(0.1, 0.5, (2, 32)), 96_000)
    yield from measure_with_limits("25 s of 32 channels at 96 kHz", audio_path)


def separate_with_limits(*arguments: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (_MAX_ADDRESS_SPACE_BYTES, _MAX_ADDRESS_SPACE_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (_MAX_CPU_S, _MAX_CPU_S))
    try:
        main(["separate", *arguments])
    except SystemExit as error:
        if error.code:
            raise


def measure_outputs(context: BenchmarkContext) -> Iterator[Measurement]:
    """Time each option through the CLI and the API, on 30 s and on a movement."""
    minutes = 1 if context.quick else 5
    paths = {"30 s of a quartet": recordings.write_quartet(context)}
    paths[f"{minutes} min of a duo"] = recordings.write_duo(context, minutes)
    for (description, path), option in product(paths.items(), ("", "musicxml", "speed", "store")):
        stores = context.create_directory(), context.create_directory()
        arguments = {"": [], "musicxml": ["--musicxml"], "speed": ["--speed=0.75"], "store": ["--store", stores[0]]}
        keywords = {"musicxml": True, "speed": 0.75, "store": stores[1]}
        job = f"`separate{' --' * bool(option)}{option}` on {description}"
        process_run = run_command(
            [*MIRKDD_COMMAND, "separate", path, "--out", context.create_directory(), *arguments[option]]
        )
        yield Measurement(f"{job}, by the command", process_run.seconds, f"s, {process_run.peak_mb:,.0f} MB")
        process_run = call_in_subprocess(
            time_separate, path, context.create_directory(), {option: keywords[option]} if option else {}
        )
        yield Measurement(f"{job}, by the API", process_run.result, "s")


def time_separate(path: str, output_directory: str, options: dict[str, Any]) -> float:
    separate = mirkdd.separate  # resolve the lazy import before the timer starts
    start = time.perf_counter()
    separate(path, output_directory, **options)
    return time.perf_counter() - start


ROWS = {"extremes": measure_extremes, "outputs": measure_outputs}
