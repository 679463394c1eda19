"""Write all files of a result except its stems: the notes in each format, the beats, the receipt and the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mirkdd import tables
from mirkdd.formats import (
    NOTES_FILE,
    write_beats,
    write_contours,
    write_jams,
    write_labels,
    write_midi,
    write_notes_csv,
)
from mirkdd.players import find_instrument
from mirkdd.report import Report, Stem, write_report
from mirkdd.rhythm import NotePosition
from mirkdd.separation.job import Job
from mirkdd.separation.output_directory import StagingDirectory
from mirkdd.separation.result import Departure, Separation
from mirkdd.separation.stem_arrays import SavedStems
from mirkdd.separation.stem_plan import StemPlan
from mirkdd.store import INDEX_FILENAME
lazy from mirkdd.formats import write_musicxml


def write_results(
    job: Job,
    separation: Separation,
    plan: StemPlan,
    staging: StagingDirectory,
    recording_path: Path | None,
    receipt: Mapping[str, Any],
) -> None:
    """Write the files that `job` requests to `staging`.

    Parameters
    ----------
    recording_path
        The recording's file, for the report; None for an array.
    receipt
        The result of `Job.build_receipt`.
    """
    notes, lineup, rhythm = separation.notes, separation.lineup, separation.rhythm
    write_notes_csv(staging.path / NOTES_FILE, notes, lineup, separation.positions, separation.expression)
    if job.contours:
        write_contours(staging.path / "contours.csv", separation.contours)
    if job.score:
        with (staging.path / "departures.csv").open("w", newline="", encoding="utf-8") as file:
            tables.write_table(file, Departure._fields, separation.departures)
    write_beats(staging.path / "beats.csv", rhythm.beats)
    write_labels(staging.path / "labels.txt", notes, plan.sources)
    write_midi(staging.path / "notes.mid", notes, lineup, plan.sources, rhythm)
    title = Path(separation.name).stem
    if job.musicxml:
        write_musicxml(staging.path / "notes.musicxml", notes, lineup, rhythm, title)
    if job.jams:
        write_jams(
            staging.path / "notes.jams",
            notes,
            lineup,
            separation.contours,
            rhythm,
            title=title,
            start_s=separation.start_s,
            duration_s=separation.duration_s,
            tuning_hz=separation.tuning_hz,
        )
    if separation.salience:
        separation.salience.save(staging.path / "salience.npz")
    stems = _describe_stems(separation, plan)
    staging.write_receipt(receipt, [stem.file_name for stem in stems])
    report = Report(
        title=Path(separation.name).name,
        recording_sha256=receipt["sha256"],
        sample_rate=separation.rate,
        start_s=separation.start_s,
        duration_s=separation.duration_s,
        tuning_hz=separation.tuning_hz,
        notes=notes,
        position_columns=NotePosition._fields,
        note_positions=separation.positions,
        lineup=lineup,
        beats=rhythm.beats,
        unexplained_fraction=separation.unexplained,
        stems=stems,
        trained_instruments=job.knowledge.classifier.classes_.tolist(),
        output_directory=staging.output_directory,
        recording_path=recording_path,
        store_path=job.store,
        store_index_file=INDEX_FILENAME,
        arguments=job.format_flags(),
        selection_option="--without" if job.without else "--stems" if job.stems else None,
        speed=job.speed,
        down_db=job.down_db,
        custom_part_names=[player.part for player in lineup if player.part and not find_instrument(player.part)],
    )
    write_report(report, staging.path)


def _describe_stems(separation: Separation, plan: StemPlan) -> list[Stem]:
    paths = separation.stems.paths if isinstance(separation.stems, SavedStems) else {}
    return [
        Stem(
            path.name,
            player_indices=[index for index, source in enumerate(plan.sources) if source in plan.stems[name]],
            energy_fraction=sum(
                separation.shares.get(source, separation.unexplained or 0) for source in plan.stems[name]
            ),
        )
        for name, path in paths.items()
    ]
