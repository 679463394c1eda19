"""`separate_all`: separate many recordings, each into a subdirectory. Workers compute; this process commits."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any, Literal, NamedTuple

from mirkdd import audio
from mirkdd.collection import RecordingEntry, match_manifest_rows, read_recordings_manifest
from mirkdd.errors import InputError, MirkddError, StoreError, format_error
from mirkdd.formats import is_stem
from mirkdd.notes import Player
from mirkdd.parallel import map_in_workers
from mirkdd.paths import validate_path, validate_paths
from mirkdd.progress import Progress
from mirkdd.separation.job import Job, load_job_knowledge, make_job
from mirkdd.separation.manifest_rows import apply_players, attach_metadata
from mirkdd.separation.options import SeparationOptions
from mirkdd.separation.output_directory import delete_staging_directories, is_finished, require_available
from mirkdd.separation.pipeline import RecordingSource, StagedSeparation, commit_separation, compute_separation
from mirkdd.separation.signatures import accept_fields
from mirkdd.store import Store, StoredKnowledge, open_store
from mirkdd.text import format_count, to_snake_case
lazy from mirkdd.store import Edit, list_run_hashes, relink_runs, update_run_metadata


@dataclass(frozen=True)
class Outcome:
    """The result for one recording of a batch."""

    path: Path
    out: Path
    status: Literal["separated", "done before", "failed"]
    message: str
    """The summary, or the cause of the failure."""
    lineup: tuple[Player, ...] = ()
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True)
class BatchArguments(SeparationOptions):
    """The arguments of `separate_all`."""

    paths: str | Path | Iterable[str | Path] | None = field(
        default=None, doc="Audio files, and directories of them. By default, the recordings that `manifest` lists."
    )
    out: str | Path | None = field(default=None, doc="The output directory, which is required.")
    _: KW_ONLY
    workers: int | None = field(default=None, doc="The number of local processes; by default one for each core.")
    scheduler: str | None = field(
        default=None,
        doc="The address of a Dask scheduler. Its workers must see the recordings and `out` under the same paths.",
    )
    progress: Progress | None = field(default=None, doc="Called with a stage's name, the work done and its total.")
    on_outcome: Callable[[Outcome], None] | None = field(default=None, doc="Called as each recording ends.")


class _Task(NamedTuple):
    path: Path
    output_directory: Path
    job: Job


@accept_fields(BatchArguments)
def separate_all(arguments: BatchArguments) -> list[Outcome]:
    """`separate` each recording into a separate subdirectory of `out`.

    An invalid file, directory or manifest row does not stop the others. A recording that already has results from the
    same options and model is skipped, so the same call resumes an interrupted one; its metadata is still updated from
    the manifest. One `score` applies to all recordings, and `notes` is rejected.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    list of Outcome
        One for each recording, and one for each unreadable directory.
    """
    if arguments.notes is not None:
        raise InputError("notes (--notes) applies to one recording; give one file, not several or a directory")
    if arguments.out is None:
        raise InputError("`out` is missing; give the output directory")
    outcomes: list[Outcome] = []

    def report_outcome(outcome: Outcome) -> None:
        outcomes.append(outcome)
        if arguments.on_outcome:
            arguments.on_outcome(outcome)

    output_root = validate_path(arguments.out, "the output directory")
    recordings = _list_recordings(
        arguments, output_root, lambda path, cause: report_outcome(Outcome(path, output_root, "failed", cause))
    )
    require_available(output_root)
    arguments.validate()
    knowledge = load_job_knowledge(arguments)
    tasks = _create_tasks(arguments, knowledge, recordings, report_outcome)
    store = open_store(tasks[0].job.store, create=True) if tasks and tasks[0].job.store else None
    stored_hashes = list_run_hashes(store) if store else None

    attempt = partial(_attempt_task, knowledge, stored_hashes)
    messages = (_serialize_task(task, absolute=bool(arguments.scheduler)) for task in tasks)
    skipped: list[tuple[RecordingSource, Job]] = []
    try:
        with closing(
            map_in_workers(attempt, messages, workers=arguments.workers, scheduler=arguments.scheduler)
        ) as results:
            for done_count, task in enumerate(tasks):
                if arguments.progress:
                    arguments.progress(f"Separating {format_count(len(tasks), 'recording')}", done_count, len(tasks))
                result = next(results)
                if isinstance(result, RecordingSource):
                    skipped.append((result, task.job))
                report_outcome(_conclude_task(task, result))
    finally:
        for task in tasks:
            delete_staging_directories(task.output_directory)
    if store and skipped:
        _update_skipped_runs(store, skipped)
    return outcomes


def _update_skipped_runs(store: Store, skipped: Iterable[tuple[RecordingSource, Job]]) -> None:
    """Store the current metadata of skipped recordings, and their paths if they have moved."""
    paths: dict[str, list[str]] = {}
    metadata: dict[str, dict[str, str]] = {}
    for source, job in skipped:
        paths.setdefault(source.sha256, []).append(os.fsencode(source.path or "").decode(errors="replace"))
        if job.metadata:
            metadata.setdefault(source.sha256, {}).update(job.metadata)
    relink_runs(store, paths)
    if metadata:
        update_run_metadata(store, metadata, Edit("the metadata that `separate` took from a manifest"))


def _list_recordings(
    arguments: BatchArguments, output_root: Path, on_failure: Callable[[Path, str], object]
) -> list[tuple[Path, Path, RecordingEntry | None]]:
    """Return each recording's path, its output directory, and its row of the manifest if it has one."""
    paths = [] if arguments.paths is None else validate_paths(arguments.paths)
    if arguments.manifest is None:
        if arguments.paths is None:
            raise InputError("there is nothing to separate; give audio files, directories or a manifest")
        return [(path, directory, None) for path, directory in map_output_directories(paths, output_root, on_failure)]

    manifest = validate_path(arguments.manifest, "the path of the manifest")
    if arguments.paths is None:
        entries, problems = read_recordings_manifest(manifest)
        directories = _assign_output_directories(
            [entry.path for entry in entries], [manifest.parent.resolve()], output_root
        )
    else:
        directories = map_output_directories(paths, output_root, on_failure)
        files = [path.parent.resolve() / path.name for path, _ in directories]
        entries, problems = match_manifest_rows(manifest, files, [path.resolve() for path in paths if path.is_dir()])
    for problem in problems:
        on_failure(manifest, problem)
    entry_by_path = {entry.path.parent.resolve() / entry.path.name: entry for entry in entries}
    return [(path, directory, entry_by_path.get(path.parent.resolve() / path.name)) for path, directory in directories]


def _create_tasks(
    options: SeparationOptions,
    knowledge: StoredKnowledge,
    recordings: Iterable[tuple[Path, Path, RecordingEntry | None]],
    on_failure: Callable[[Outcome], None],
) -> list[_Task]:
    """Create each recording's job. An error in a manifest row's players or score fails only that recording."""
    jobs: dict[object, Job] = {}
    tasks = []
    has_metadata = False
    for path, output_directory, entry in recordings:
        players = (entry.instruments, entry.score) if entry else (None, None)
        try:
            job = jobs[players] = jobs.get(players) or make_job(apply_players(options, entry), knowledge)
        except (MirkddError, OSError) as error:
            if players == (None, None):
                raise
            on_failure(Outcome(path, output_directory, "failed", f"{path}: {format_error(error)}"))
            continue
        if entry:
            job = attach_metadata(job, entry, warn=not has_metadata)
            has_metadata |= bool(entry.extra)
        elif options.manifest is not None:
            job = replace(job, remarks=(*job.remarks, f"{path}: has no row in the manifest."))
        tasks.append(_Task(path, output_directory, job))
    return tasks


def map_output_directories(
    inputs: list[Path], output_root: Path, on_unreadable: Callable[[Path, str], object] | None = None
) -> list[tuple[Path, Path]]:
    """Find the recordings in `inputs`, and return each with its output directory.

    Parameters
    ----------
    inputs
        Audio files and directories. Stems of earlier separations in subdirectories are skipped.
    output_root
        The parent of the output directories, which mirror the directories of `inputs`.
    on_unreadable
        Called with each unreadable directory and the cause.
    """
    roots = [path for path in inputs if path.is_dir()]
    paths = [
        path
        for path in audio.find_files(inputs, on_unreadable)
        if path.parent == _find_root(path, roots) or not is_stem(path)
    ]
    if not paths:
        raise InputError(f"{', '.join(map(str, inputs))} holds only the stems of earlier separations")
    return _assign_output_directories(paths, roots, output_root)


def _find_root(path: Path, roots: Sequence[Path]) -> Path:
    return next((root for root in roots if path.is_relative_to(root)), path.parent)


def _assign_output_directories(
    paths: Sequence[Path], roots: Sequence[Path], output_root: Path
) -> list[tuple[Path, Path]]:
    """Pair each recording with a distinct directory under `output_root` that mirrors its path below one of `roots`."""
    names = {path: path.relative_to(_find_root(path, roots)).with_suffix("") for path in paths}
    name_counts = Counter(str(name).casefold() for name in names.values())
    if colliding := [path for path, name in names.items() if name_counts[str(name).casefold()] > 1]:
        distinct_parents = strip_common_prefix([path.parent.resolve() for path in colliding])
        for path, parent in zip(colliding, distinct_parents, strict=True):
            names[path] = Path(parent, path.name.replace(".", "_"))
    return [(path, output_root / name) for path, name in names.items()]


def strip_common_prefix(directories: Sequence[PurePath]) -> list[PurePath]:
    """Return absolute `directories` without their common prefix. A drive becomes an ordinary path component."""
    relative_paths = [PurePath(to_snake_case(path.anchor), *path.parts[1:]) for path in directories]
    prefix = os.path.commonpath(relative_paths)
    return [path.relative_to(prefix) for path in relative_paths]


def _serialize_task(task: _Task, *, absolute: bool) -> tuple[Path, Path, dict[str, Any]]:
    """Return a task without its job's knowledge, which is sent to each worker only once.

    The workers of a cluster may have another working directory, so they need `absolute` paths.
    """
    job_fields = {name: value for name, value in vars(task.job).items() if name != "knowledge"}
    return (
        (task.path.absolute(), task.output_directory.absolute(), job_fields)
        if absolute
        else (task.path, task.output_directory, job_fields)
    )


def _attempt_task(
    knowledge: StoredKnowledge, stored_hashes: set[str] | None, message: tuple[Path, Path, dict[str, Any]]
) -> StagedSeparation | RecordingSource | str:
    """Separate one recording. Return only its `RecordingSource` if it already has results, or the cause if it fails."""
    path, output_directory, job_fields = message
    job = Job(**job_fields, knowledge=knowledge)
    try:
        source = RecordingSource.from_audio(path)
        receipt = job.build_receipt(source.sha256)
        if is_finished(output_directory, receipt):
            if stored_hashes is None or stored_hashes & {receipt["key"], source.sha256}:
                return source
            return f"{output_directory} holds results that this store lacks; to store them, choose another --out"
        require_available(output_directory)
        return compute_separation(job, audio.load(path, start_s=job.start_s, end_s=job.end_s), source, output_directory)
    except (MirkddError, OSError) as error:
        return format_error(error)


def _conclude_task(task: _Task, result: StagedSeparation | RecordingSource | str) -> Outcome:
    path, output_directory, job = task
    if isinstance(result, RecordingSource):
        return Outcome(path, output_directory, "done before", f"{path}: done before", remarks=job.remarks)
    if isinstance(result, str):
        return Outcome(path, output_directory, "failed", result)
    try:
        separation = commit_separation(job, result)
    except StoreError:
        raise
    except MirkddError as error:
        return Outcome(path, output_directory, "failed", format_error(error))
    delete_staging_directories(output_directory)
    return Outcome(
        path, output_directory, "separated", separation.summary(remarks=False), separation.lineup, separation.remarks
    )
