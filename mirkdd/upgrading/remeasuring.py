"""Measuring the vectors of stored sounds again, where their audio is still available."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
from threadpoolctl import threadpool_limits

from mirkdd import engine
from mirkdd.parallel import batch_by_weight, map_in_workers
from mirkdd.progress import Progress
from mirkdd.store import (
    FileSounds,
    LabeledRun,
    Store,
    cut_sound,
    list_ingested_sounds,
    list_labeled_runs,
    load_knowledge,
    open_source,
    open_starter,
)
from mirkdd.upgrading.mapping import NO_VECTORS, Vectors

_SOUNDS_PER_TASK = 64


def remeasure_sounds(store: Store, *, mapped_only: bool, workers: int | None, progress: Progress) -> Vectors:
    """Return new vectors for the user's sounds whose audio is found.

    Those are the ingested sounds, and the notes of each run that has labelled ones. Separating every recording of an
    archive again would take too long, and the instruments of other runs are only predictions.

    Parameters
    ----------
    mapped_only
        Measure only the sounds whose vectors an earlier upgrade had to estimate.
    """
    ingested = list(_remeasure_ingested(list_ingested_sounds(store, mapped_only=mapped_only), workers, progress))
    separated = _remeasure_separated(list_labeled_runs(store, mapped_only=mapped_only), progress)
    return Vectors.concatenate([*ingested, *separated])


def _remeasure_ingested(files: list[FileSounds], workers: int | None, progress: Progress) -> Iterator[Vectors]:
    tasks = list(batch_by_weight(files, lambda file: len(file[1]), _SOUNDS_PER_TASK))
    with closing(map_in_workers(_measure_files, tasks, workers=workers)) as results:
        for completed_count, vectors in enumerate(results, 1):
            progress("measuring again", completed_count, len(tasks))
            yield vectors


def _measure_files(files: list[FileSounds]) -> Vectors:
    ids = []

    def read_notes() -> Iterator[tuple[np.ndarray, int, float]]:
        for file, sounds in files:
            recording = open_source(*file)
            for id_, f0_hz, start_s, end_s in sounds:
                if (clip := cut_sound(recording, start_s, end_s)) and len(clip[0]):
                    ids.append(id_)
                    yield *clip, f0_hz

    measured = list(engine.measure_notes(read_notes()))
    return Vectors(np.array(ids), *map(np.stack, zip(*measured, strict=True))) if ids else NO_VECTORS


@threadpool_limits.wrap(1, "blas")
def _remeasure_separated(runs: list[LabeledRun], progress: Progress) -> list[Vectors]:
    """Pass each run's notes to the engine, which measures them in the mixture as `separate` did."""
    results = []
    for index, run in enumerate(runs):
        progress("separating again", index, len(runs))
        end_s = run.start_s + run.duration_s
        recording = open_source(run.path, None, run.content_hash, None, start_s=run.start_s, end_s=end_s)
        if recording is None:
            continue
        knowledge = load_knowledge(open_starter())
        transcription = engine.transcribe(recording, knowledge, notes=run.notes, tuning_hz=run.tuning_hz)
        sound_ids = [run.sound_ids[note.id] for note in transcription.notes]
        rows = [row for row, sound_id in enumerate(sound_ids) if sound_id is not None]
        ids = np.array([sound_ids[row] for row in rows])
        results.append(Vectors(ids, transcription.timbre[rows], transcription.shape[rows]))
    return results
