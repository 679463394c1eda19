"""Check that ingested recordings do not slow the engine."""

import resource
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

import mirkdd
from benchmarks.speed.harness import MIRKDD_COMMAND, BenchmarkContext, Measurement, run_command
from benchmarks.speed.recordings import RATE, mix_quartet
from mirkdd import audio
from mirkdd.store import open_store

_QUARTET_S = 25
_SOLO_S = 600


def measure_populated_stores(context: BenchmarkContext) -> Iterator[Measurement]:
    """Measure CPU time with populated stores, with a new store (a copy of the starter), and with no store.

    With a store, `separate` also describes and saves the notes, so the new store is the baseline.
    """
    performances, recording = context.corpus / "training" / "performances", context.temp_directory / "quartet.wav"
    soundfile.write(recording, mix_quartet(context)[: _QUARTET_S * RATE], RATE)
    sources = {"a solo of 10 minutes": _write_solo(performances / "violin", context.temp_directory / "violin.flac")}
    sources |= {} if context.quick else {"the training performances": performances}
    stores = {"new": open_store(context.temp_directory / "new", create=True).root, "none": None}
    for label, source in sources.items():
        mirkdd.ingest(source, store=stores.setdefault(label, context.create_directory()))

    for command in ("separate", "identify"):
        rounds = [
            [_measure_cpu_s(context, command, recording, store, round_index) for store in stores.values()]
            for round_index in range(3 if context.quick else 4)
        ]
        new_store_s, no_store_s, *populated_s = map(statistics.median, zip(*rounds[1:], strict=True))
        yield Measurement(f"CPU time of `{command}` with no store", no_store_s, "s")
        yield Measurement(f"CPU time of `{command}` with a new store", new_store_s, "s")
        for label, seconds in zip(sources, populated_s, strict=True):
            yield Measurement(
                f"`{command}` after ingesting {label}, over that", seconds / new_store_s, "×", max_value=1.3
            )


def _write_solo(movements: Path, path: Path) -> Path:
    """Write the concatenated violin movements, followed by a copy a semitone lower, in stereo."""
    recordings = map(audio.load, sorted(movements.glob("*_bwv*")))
    original = np.concatenate([audio.resample(recording.read_mono(), recording.rate, RATE) for recording in recordings])
    samples = np.concatenate([original, audio.resample(original, RATE, RATE * 2 ** (1 / 12))])[: _SOLO_S * RATE]
    soundfile.write(path, np.outer(samples / np.abs(samples).max(), np.float32([0.9, 0.7])), RATE)
    return path


def _measure_cpu_s(
    context: BenchmarkContext, command: str, recording: Path, store: Path | None, round_index: int
) -> float:
    """Return the CPU time of `command`.

    Each round of `separate` starts 1 ms later, because the store would otherwise recognise the run and save nothing.
    """
    options = ["--out", context.create_directory(), "--start", str(round_index / 1000)] if command == "separate" else []
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_command(
        [*MIRKDD_COMMAND, command, recording, *options, *(["--store", store] if store else [])], single_threaded=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


ROWS = {"taught": measure_populated_stores}
