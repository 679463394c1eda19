"""Descriptors of a 3 s note on one thread."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.speed.harness import BenchmarkContext, Comparison, ProcessRun, call_in_subprocess
from benchmarks.speed.peer_descriptors import RATE, time_peer, time_per_note
from benchmarks.speed.peers import ensure_peer_python
lazy from mirkdd import audio
lazy from mirkdd.descriptors import describe, spectrum_series

_NOTE_SAMPLES = 3 * RATE


def compare_descriptors(context: BenchmarkContext) -> Iterator[Comparison]:
    notes_path = context.temp_directory / "notes.npy"
    np.save(notes_path, _load_real_notes(context, 8 if context.quick else 24))
    mirkdd_run = call_in_subprocess(time_mirkdd, notes_path, single_threaded=True)
    names = ("audioflux", "essentia") if context.quick else ("audioflux", "essentia", "librosa")
    peers = {
        name: call_in_subprocess(time_peer, name, notes_path, python=ensure_peer_python(name), single_threaded=True)
        for name in names
    }

    def build_comparison(job: str, index: int, name: str, peer: ProcessRun, **targets: float) -> Comparison:
        memory = {"peak_mb": mirkdd_run.peak_mb, "peer_peak_mb": peer.peak_mb}
        return Comparison(job, mirkdd_run.result[index], name, peer.result[index], **targets, **memory)

    for name, peer in peers.items():
        yield build_comparison(
            "Spectral set of a 3 s note", 0, name, peer, **({"required": 2} if name == "audioflux" else {})
        )
    targets: dict[str, dict[str, float]] = {"audioflux": {"goal": 2}, "essentia": {"required": 1}, "librosa": {}}
    for name, peer in peers.items():
        yield build_comparison("Our full set; the peer's spectral set and pitch", 1, name, peer, **targets[name])


def time_mirkdd(notes_path: str) -> list[float]:
    return [time_per_note(partial(function, rate=RATE), notes_path) for function in (spectrum_series, describe)]


def _load_real_notes(context: BenchmarkContext, count: int) -> list[np.ndarray]:
    """Return the first 3 s of `count` notes that last at least 3 s, sampled from all libraries."""
    paths = audio.find_files(context.corpus / "notes")
    notes = []
    for index in np.random.default_rng(0).permutation(len(paths)):
        recording = audio.load(paths[index])
        if recording.rate == RATE and recording.frames >= _NOTE_SAMPLES:
            notes.append(recording.read_mono(0, _NOTE_SAMPLES))
        if len(notes) == count:
            break
    return notes


ROWS = {"descriptors": compare_descriptors}
