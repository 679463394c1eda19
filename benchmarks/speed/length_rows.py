"""A 60-minute stereo 48 kHz recording: time, memory, joins, drift and names.

The recording is one passage repeated at varying offsets from the engine's frame grid, so every pass should
reproduce the first. It is band-limited to 8 kHz, so a discontinuity in a stem is detectable.
"""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.speed import report_timing
from benchmarks.speed.harness import MIRKDD_COMMAND, BenchmarkContext, Measurement, ProcessRun, run_command
from benchmarks.speed.recordings import RATE, mix_quartet
from mirkdd.audio import resample

_OUTPUT_RATE = 48_000
_ONSET_TOLERANCE_S = 0.1
_JUMP_FILTER = np.array([1, -8, 28, -56, 70, -56, 28, -8, 1], np.float32) / 35
"""The eighth difference: it passes the height of a jump, and under 3 % of anything below 8 kHz."""


def measure_long_recording(context: BenchmarkContext) -> Iterator[Measurement]:
    passage = np.pad(mix_quartet(context), ((0, 1237), (0, 0)))
    passage = resample(resample(passage, RATE, 16_000), 16_000, _OUTPUT_RATE)
    passage *= np.minimum(1, np.minimum(np.arange(len(passage)), np.arange(len(passage))[::-1]) / 4800)[:, None]
    pass_count = 10 if context.quick else 120
    short_run, long_run = (_separate_repeated(context, passage, count) for count in (pass_count // 10, pass_count))
    output_directory, name = context.temp_directory / str(pass_count), f"{pass_count // 2} minutes"
    yield Measurement(
        f"`separate` on {name}", pass_count * len(passage) / _OUTPUT_RATE / long_run.seconds, "× real time", min_value=8
    )
    yield Measurement("Its CPU time", long_run.cpu_seconds, "s")
    yield Measurement(
        "That over the CPU time of a tenth of it", long_run.cpu_seconds / short_run.cpu_seconds, "×", max_value=11
    )
    yield Measurement("Its peak memory", long_run.peak_mb, "MB", max_value=1500)
    yield Measurement("Peak memory for a tenth of it", short_run.peak_mb, "MB")
    jump = max(_find_max_discontinuity(stem) for stem in output_directory.glob("*.wav"))
    yield Measurement("Largest jump in a stem", 20 * np.log10(jump), "dB from full scale", max_value=-60)
    yield from _compare_passes(output_directory / "notes.csv", len(passage) / _OUTPUT_RATE, pass_count)
    yield from report_timing.time_report(output_directory)


def _separate_repeated(context: BenchmarkContext, passage: np.ndarray, pass_count: int) -> ProcessRun:
    path = context.temp_directory / f"{pass_count}.wav"
    with soundfile.SoundFile(path, "w", _OUTPUT_RATE, 2, "PCM_24") as file:
        for _ in range(pass_count):
            file.write(passage)
    return run_command([*MIRKDD_COMMAND, "separate", path, "--out", path.with_suffix("")])


def _find_max_discontinuity(stem: Path) -> float:
    blocks = soundfile.blocks(stem, 2**20, overlap=len(_JUMP_FILTER), dtype="float32")
    return max(float(np.abs(np.convolve(block[:, 0], _JUMP_FILTER, "valid")).max()) for block in blocks)


def _compare_passes(notes_csv: Path, passage_s: float, pass_count: int) -> Iterator[Measurement]:
    with notes_csv.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    midi, instrument = (np.array([row[column] for row in rows]) for column in ("midi", "instrument"))
    pass_index, onset_s = np.divmod([float(row["onset_s"]) for row in rows], passage_s)
    in_first_pass = pass_index == 0
    lag_s = np.where(midi[:, None] == midi[in_first_pass], onset_s[:, None] - onset_s[in_first_pass], np.inf)
    is_match = (np.abs(lag_s) < _ONSET_TOLERANCE_S) & (
        instrument[:, None] == instrument[in_first_pass]
    )  # a unison matches twice
    lag_s = lag_s[np.arange(len(rows)), np.abs(lag_s).argmin(axis=1)]
    repeated = ~in_first_pass & (np.abs(lag_s) < _ONSET_TOLERANCE_S)
    drift_s = np.median(lag_s[repeated & (pass_index == pass_count - 1)])
    same_instrument = is_match[repeated].any(axis=1)
    yield Measurement(
        "Later notes that the first pass has too", 100 * repeated[~in_first_pass].mean(), "%", min_value=80
    )
    yield Measurement("Those with the same instrument", 100 * same_instrument.mean(), "%", min_value=90)
    yield Measurement("Drift of onsets from the first pass to the last", 1000 * abs(drift_s), "ms", max_value=12)


ROWS = {"long-recording": measure_long_recording}
