"""Compute the descriptors of a separation's residual objects: each separated note, and a block of the residual."""

from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from mirkdd import audio, engine
from mirkdd.descriptors import measure_note, prepare_mono_signal, prepare_signal
from mirkdd.parallel import batch_by_weight, count_usable_cores, map_in_workers
from mirkdd.progress import Progress
from mirkdd.store import MAX_SOUND_DURATION_S

_SAMPLES_PER_TASK = 2**20
_MIN_PARALLEL_NOTES = 800  # fewer notes are described in about the start-up time of the processes


def describe_residual_objects(
    recording: audio.Recording,
    transcription: engine.Transcription,
    residual_block: tuple[int, np.ndarray] | None,
    start_s: float,
    progress: Progress | None,
) -> list[dict[str, Any]]:
    """Return the descriptor rows for `store.runs.add_run`: one for each note, and one for `residual_block`.

    Parameters
    ----------
    residual_block
        The index of the first frame, and the samples of shape (frames, channels), of a block of the residual.
    start_s
        The offset of `recording` in its file.
    """
    rows: list[dict[str, Any]] = []
    notes = transcription.notes
    sounds = (
        (index, samples, notes[index].f0_hz)
        for index, samples in engine.isolate_notes(recording, transcription, MAX_SOUND_DURATION_S)
    )
    tasks = batch_by_weight(sounds, lambda sound: len(sound[1]), _SAMPLES_PER_TASK)
    workers = count_usable_cores() if len(notes) >= _MIN_PARALLEL_NOTES else 1
    with closing(map_in_workers(partial(_describe_notes, recording.rate), tasks, workers=workers)) as results:
        for row in chain.from_iterable(results):
            rows.append(row | {"timbre": transcription.timbre[row["note"]], "shape": transcription.shape[row["note"]]})
            if progress:
                progress("Describing notes", len(rows), len(notes))
    if residual_block:
        first_frame, samples = residual_block
        span = {
            "start_s": start_s + first_frame / recording.rate,
            "end_s": start_s + (first_frame + len(samples)) / recording.rate,
        }
        rows.append(span | measure_note(prepare_signal(samples, recording.rate), pitched=False))
    return rows


def _describe_notes(rate: int, sounds: list[tuple[int, np.ndarray, float]]) -> list[dict[str, Any]]:
    """Describe (note index, samples, f0 in Hz) items in a worker process. Short notes are GIL-bound."""
    return [
        {"note": index} | measure_note(prepare_mono_signal(samples, rate), f0_hz=f0_hz)
        for index, samples, f0_hz in sounds
    ]
