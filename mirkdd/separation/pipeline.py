"""The pipeline for one recording. `compute_separation` can run on any worker; `commit_separation` publishes it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mirkdd import audio, engine
from mirkdd.audio import Blocks, convert_to_flac, get_stretched_format, stretch_blocks, validate_flac_format, write_wavs
from mirkdd.engine import Cells, Passages, estimate_cells
from mirkdd.errors import InputError
from mirkdd.performance import ContourTracer, measure_performance
from mirkdd.players import name_estimated_players
from mirkdd.progress import Progress
from mirkdd.report import write_recording_preview, write_stem_previews
from mirkdd.rhythm import RestoredRhythm, restore_rhythm
from mirkdd.separation.job import Job
from mirkdd.separation.mixdown import EnergyMeter, mix_in_attenuated_stems, mix_stems
from mirkdd.separation.output_directory import StagingDirectory, translate_write_errors
from mirkdd.separation.remarks import generate_remarks
from mirkdd.separation.result import Separation
from mirkdd.separation.result_files import write_results
from mirkdd.separation.run_storage import insert_run
from mirkdd.separation.salience import build_salience
from mirkdd.separation.score_following import AlignedScore, follow_score, require_matching_notes
from mirkdd.separation.stem_arrays import SavedStems, collect_stems
from mirkdd.separation.stem_plan import StemPlan, plan_stems
from mirkdd.store import compute_array_hash, compute_content_hash
lazy from mirkdd.retrieval import build_index_entry
lazy from mirkdd.separation.residual_objects import describe_residual_objects


@dataclass(frozen=True)
class RecordingSource:
    """The path of a recording, or None for an array, and its content hash."""

    path: Path | None
    sha256: str

    @classmethod
    def from_audio(cls, path_or_samples: str | Path | np.ndarray, rate: int | None = None) -> RecordingSource:
        """Hash a file, or an array with its sample `rate`."""
        if isinstance(path_or_samples, str | Path):
            return cls(Path(path_or_samples).resolve(), compute_content_hash(path_or_samples))
        return cls(None, compute_array_hash(np.asarray(path_or_samples), rate))


@dataclass(frozen=True)
class StagedSeparation:
    """A separation that is not yet published to its output directory or recorded in its store."""

    separation: Separation
    source: RecordingSource
    staging: StagingDirectory | None
    residual_objects: list[dict[str, Any]]
    file_tags: Mapping[str, str]
    """The title, artist, album and date that the audio file states, if the run is to be stored."""
    search_index: dict[str, int | bytes] | None = None
    """The run's entry in the search index, if the run is to be stored."""


# Sums depend on the number of BLAS threads, and results must not differ between one run and a batch's worker.
@threadpool_limits.wrap(1, "blas")
def compute_separation(
    job: Job,
    recording: audio.Recording,
    source: RecordingSource,
    output_directory: Path | None,
    progress: Progress | None = None,
) -> StagedSeparation:
    """Run the engine, and write the results to a staging directory. The caller must clean up that directory.

    Parameters
    ----------
    recording
        The audio of the job's time range.
    output_directory
        Where the results will be published. If it is None, no file is written and the stems are held in memory.

    Raises
    ------
    MirkddError
        If the job does not match the recording, or the results cannot be written.
    """
    if job.flac:
        validate_flac_format(recording)
    passages = Passages(recording)
    cells = estimate_cells(passages, progress) if job.salience or job.store else None
    transcription, aligned_score = _transcribe(job, passages, cells, progress)
    plan = _plan_stems(job, recording, transcription)
    staging = StagingDirectory.create(output_directory) if output_directory else None

    meter, tracer = EnergyMeter(), ContourTracer(transcription)
    source_blocks = tracer.interleave(engine.render(recording, transcription, stems=plan.sources, progress=progress))
    stem_blocks = mix_stems(meter.measure(source_blocks), plan.stems)  # a generator, unused with `notes_only`
    stems: Mapping[str, np.ndarray] = {}
    gain = 1.0
    if job.notes_only:
        meter.consume(source_blocks if job.store else ())  # a store records the residual
        if staging:
            with translate_write_errors(staging.output_directory):
                write_recording_preview(recording, staging.path)
    elif staging:
        stems, gain = _write_stems(job, recording, list(plan.stems), stem_blocks, staging)
    else:
        stems = collect_stems(plan.stems, *_apply_practice_options(job, recording, stem_blocks))

    start_s = job.start_s
    notes = tuple(
        replace(note, onset_s=note.onset_s + start_s, offset_s=note.offset_s + start_s) for note in transcription.notes
    )
    played_notes = aligned_score.get_played_notes(transcription) if aligned_score else []
    if aligned_score and aligned_score.rhythm:
        restored = RestoredRhythm(aligned_score.rhythm, tuple(note.quarters for note in played_notes))
    else:
        restored = restore_rhythm(notes, [job.positions[note.id] if job.positions else None for note in notes])
    rhythm, quarters = restored.rhythm, restored.quarters
    performance = measure_performance(tracer, rhythm, quarters=quarters, start_s=start_s, contours=job.contours)
    separation = Separation(
        name=recording.name,
        rate=recording.rate,
        start_s=start_s,
        duration_s=recording.duration_s,
        tuning_hz=performance.tuning_hz,
        lineup=transcription.lineup,
        notes=notes,
        rhythm=rhythm,
        expression=performance.expression,
        contours=performance.contours,
        stems=stems,
        shares=meter.energy_fractions,
        unexplained=meter.unexplained_fraction,
        remarks=(
            *(aligned_score.remarks if aligned_score else ()),
            *generate_remarks(job, recording, transcription, gain),
            *restored.remarks,
        ),
        out=output_directory,
        timbre=transcription.timbre,
        salience=build_salience(passages, cells, transcription.tuning_hz, start_s) if cells and job.salience else None,
        quarters=quarters,
        smaller_lineup=transcription.smaller_lineup,
        departures=aligned_score.departures if aligned_score else (),
    )
    if staging:
        with translate_write_errors(staging.output_directory):
            write_results(job, separation, plan, staging, source.path, job.build_receipt(source.sha256))
    residual_objects = []
    if job.store:
        residual_objects = describe_residual_objects(
            recording, transcription, meter.loudest_residual_block, start_s, progress
        )
        if aligned_score and any(player.confidence == 1 for player in transcription.lineup):
            # These become labels, so keep only confidently aligned notes whose instrument is not a prediction.
            residual_objects = [
                row for row in residual_objects if "note" not in row or played_notes[row["note"]].is_confident
            ]
    file_tags = audio.read_tags(source.path) if job.store and source.path else {}
    search_index = build_index_entry(passages, cells, notes, start_s=start_s) if cells and job.store else None
    return StagedSeparation(separation, source, staging, residual_objects, file_tags, search_index)


def commit_separation(job: Job, staged: StagedSeparation) -> Separation:
    """Record the run in the store, publish the files, and return the separation with its `run_id`.

    If the process is killed between the two steps, the store recognises the repeated run by its run hash.
    """
    if staged.staging:
        staged.staging.require_no_conflict()
    run_id = insert_run(job, staged) if job.store else None
    if staged.staging:
        staged.staging.publish()
    return replace(staged.separation, run_id=run_id)


def _transcribe(
    job: Job, passages: Passages, cells: Cells | None, progress: Progress | None
) -> tuple[engine.Transcription, AlignedScore | None]:
    recording = passages.recording
    aligned_score = follow_score(job, job.score, passages, progress, cells) if job.score else None
    known_notes = list(aligned_score.notes) if aligned_score else job.crop_notes(recording.duration_s)
    if known_notes and not aligned_score:
        require_matching_notes(job, known_notes, passages, cells)
    transcription = engine.transcribe(
        recording,
        job.knowledge,
        instruments=job.instruments,
        notes=known_notes,
        lineup=aligned_score.lineup if aligned_score else job.lineup if known_notes else None,
        tuning_hz=job.tuning_hz,
        progress=progress,
        passages=passages,
        cells=cells,
    )
    if not known_notes:
        transcription = replace(transcription, lineup=name_estimated_players(transcription.lineup, job.lineup))
    return transcription, aligned_score


def _apply_practice_options(job: Job, recording: audio.Recording, blocks: Blocks) -> tuple[Blocks, audio.Recording]:
    """Apply `down_db` and `speed` to the stems. Also return a recording that has the resulting format."""
    if job.down_db:
        blocks = mix_in_attenuated_stems(blocks, job.down_db)
    if job.speed == 1:
        return blocks, recording
    return stretch_blocks(blocks, recording, job.speed), get_stretched_format(recording, job.speed)


def _plan_stems(job: Job, recording: audio.Recording, transcription: engine.Transcription) -> StemPlan:
    selection = job.without or job.stems or ()
    try:
        return plan_stems(transcription.lineup, selection, without=bool(job.without), per_player=job.per_player)
    except InputError as error:
        raise InputError(f"{recording.name}: {error}") from None


def _write_stems(
    job: Job, recording: audio.Recording, stem_names: list[str], blocks: Blocks, staging: StagingDirectory
) -> tuple[SavedStems, float]:
    """Write the stems to `staging`. Return them by their published paths, and the gain that was applied."""
    paths = {name: staging.path / f"{name}.wav" for name in stem_names}
    with translate_write_errors(staging.output_directory):
        blocks, output_format = _apply_practice_options(
            job, recording, write_stem_previews(blocks, recording, staging.path)
        )
        write_wavs(paths, blocks, output_format)
        gain = convert_to_flac(list(paths.values()), output_format) if job.flac else 1.0
    suffix = "flac" if job.flac else "wav"
    return SavedStems({name: staging.output_directory.absolute() / f"{name}.{suffix}" for name in stem_names}), gain
