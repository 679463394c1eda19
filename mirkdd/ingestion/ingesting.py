"""The API function `ingest`."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mirkdd import instruments
from mirkdd.errors import AudioError
from mirkdd.ingestion.batch_writer import BatchWriter, Entry
from mirkdd.ingestion.manifest import FileLabels
from mirkdd.ingestion.measurement import measure_sources
from mirkdd.ingestion.results import Ingested
from mirkdd.ingestion.sources import Audio, Source, find_sources
from mirkdd.parallel import batch_by_weight, map_in_workers
from mirkdd.progress import Progress
from mirkdd.store import Store, load_model, open_store
from mirkdd.upgrading import open_upgraded

_FILES_PER_LOOKUP = 1024
_FILES_PER_TASK = 32
_BYTES_PER_TASK = 8 * 2**20
_SOUNDS_PER_COMMIT = 2048
_COMMIT_INTERVAL_S = 5.0


def ingest(
    audio: Audio | Iterable[Audio],
    *,
    store: Store | str | Path | None = None,
    manifest: str | Path | None = None,
    instrument: str | None = None,
    library: str | None = None,
    rate: int | None = None,
    empty: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Ingested:
    """Measure recordings of single notes or of one player, and put their notes in a store.

    Results are committed in batches, and stored content is not measured again, so repeating an interrupted call
    completes it. An unusable file does not stop the others: see `Ingested.failures`.

    Parameters
    ----------
    audio
        Files and directories, or arrays of shape (frames,) or (frames, channels) with their `rate`.
    store
        Created if it does not exist, as a copy of the starter unless `empty`. None stands for ``MIRKDD_STORE``.
    manifest
        A CSV file with a column ``path``. Only the files that it lists are ingested.
    instrument, library
        Apply to the files for which the manifest has no value. By default the instrument is parsed from the path, and
        the library is the name of the input directory.
    workers, scheduler
        The number of local worker processes, or the address of a Dask scheduler to use instead.

    Returns
    -------
    Ingested
        The counts of files and sounds, and the duplicates, pitch contradictions and failures.
    """
    inputs = [audio] if isinstance(audio, str | os.PathLike | np.ndarray) else list(audio)
    options = FileLabels(
        instrument=None if instrument is None else instruments.validate_label(instrument), library=library
    )
    sources, problems = find_sources(inputs, rate, manifest, options)
    store = open_upgraded(open_store(store, create=True, empty=empty))
    writer = BatchWriter(store, problems)
    pending_tasks: deque[list[Entry]] = deque()
    measured: list[Entry] = []

    def report_progress() -> None:
        if progress:
            progress("ingesting", writer.processed_count + len(measured), len(sources))

    def generate_tasks() -> Iterator[list[Source]]:
        for start in range(0, len(sources), _FILES_PER_LOOKUP):
            report_progress()
            for task in batch_by_weight(
                writer.select_unmeasured(sources[start : start + _FILES_PER_LOOKUP]), _get_task_weight, _BYTES_PER_TASK
            ):
                pending_tasks.append(task)
                yield [entry.source for entry in task]

    measure_task = partial(measure_sources, load_model(store))
    committed_at = time.monotonic()
    with closing(map_in_workers(measure_task, generate_tasks(), workers=workers, scheduler=scheduler)) as results:
        for result in results:
            for (source, file), sounds in zip(pending_tasks.popleft(), result, strict=True):
                if isinstance(sounds, AudioError):
                    writer.record_failure(str(sounds))
                else:
                    measured.append(Entry(source, replace(file, sounds=sounds)))
            uncommitted_count = sum(len(entry.file.sounds) for entry in measured)
            if uncommitted_count >= _SOUNDS_PER_COMMIT or time.monotonic() - committed_at >= _COMMIT_INTERVAL_S:
                writer.commit_entries(measured)
                measured.clear()
                committed_at = time.monotonic()
            report_progress()
    writer.commit_entries(measured)
    measured.clear()
    writer.replace_missing_originals()
    report_progress()
    return writer.build_summary()


def _get_task_weight(entry: Entry) -> int:
    """Return the weight of `entry` in a task, in bytes, with a floor that limits the number of files per task."""
    return max(entry.file.size_bytes or np.asarray(entry.source.audio).nbytes, _BYTES_PER_TASK // _FILES_PER_TASK)
