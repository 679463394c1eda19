"""The commands ``ingest``, ``label``, ``remove``, ``undo``, ``purge`` and ``upgrade``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import mirkdd
from mirkdd.cli.hints import format_command, format_undo_hint
from mirkdd.cli.options import RequiredStoreOption, SchedulerOption, StoredPathsArgument, WhereOption, WorkersOption
from mirkdd.cli.output import (
    exit_on_failures,
    print_resume_hint_on_interrupt,
    print_rows,
    print_text,
    progress_bar,
    report_new_store,
)
from mirkdd.text import format_count
lazy from mirkdd import instruments
lazy from mirkdd.ingestion import Ingested
lazy from mirkdd.pitch import midi_to_note_name

app = typer.Typer()

_MAX_LISTED_ROWS = 200


@app.command()
def ingest(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", description="Audio files, or directories of them.")],
    store: RequiredStoreOption,
    manifest: Annotated[
        Path | None, typer.Option(metavar="CSV", description="A table of the files to ingest, with their labels.")
    ] = None,
    instrument: Annotated[
        str | None,
        typer.Option(metavar="NAME", description="The instrument in these files; by default, from their paths."),
    ] = None,
    library: Annotated[
        str | None,
        typer.Option(metavar="NAME", description="The library they belong to; by default, the directory name."),
    ] = None,
    empty: Annotated[bool, typer.Option("--empty", description="Create a new store without the starter.")] = False,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Add single notes, runs and solo recordings to a store.

    \b
    Example:
      mirkdd ingest ~/samples --store my.store
      mirkdd ingest lesson.m4a --instrument "French horn" --store my.store
    """
    with print_resume_hint_on_interrupt(), report_new_store(store), progress_bar() as progress:
        result = mirkdd.ingest(
            paths,
            store=store,
            manifest=manifest,
            instrument=instrument,
            library=library,
            empty=empty,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    _print_findings(result)
    _print_summary(result, store)
    exit_on_failures(result.failures)


@app.command()
def label(
    store: RequiredStoreOption,
    paths: StoredPathsArgument = None,
    where: WhereOption = None,
    instrument: Annotated[str | None, typer.Option(metavar="NAME", description="The correct instrument.")] = None,
    midi: Annotated[str | None, typer.Option(metavar="PITCH", description="The correct pitch: 61 or C#4.")] = None,
) -> None:
    """Correct the instrument or pitch of stored sounds.

    \b
    Example:
      mirkdd label ~/samples/strings/take3.wav --instrument viola --store my.store
      mirkdd label --where "id = 5012" --midi A2 --store my.store
    """
    count = mirkdd.label(paths or (), where=where, instrument=instrument, midi=midi, store=store)
    print(f"Corrected {format_count(count, 'sound')}. `mirkdd train` updates the classifier.")
    if count:
        print(format_undo_hint(store))


@app.command()
def remove(
    store: RequiredStoreOption,
    paths: StoredPathsArgument = None,
    where: WhereOption = None,
    run: Annotated[
        list[int] | None, typer.Option(metavar="ID", description="The id of a stored run. Repeatable.")
    ] = None,
) -> None:
    """Remove sounds or runs from a store, with all rows derived from them.

    \b
    Example:
      mirkdd remove ~/samples/old --store my.store
      mirkdd remove --where "library = 'phone' AND level_db < -50" --store my.store
      mirkdd remove --run 12 --store my.store
    """
    removed = mirkdd.remove(paths or (), where=where, runs=run or (), store=store)
    selected = (f"{format_count(removed.runs, 'run')} and " if removed.runs else "") + format_count(
        removed.sounds, "sound"
    )
    derived = f"{format_count(removed.derived, 'residual object')} and {format_count(removed.examples, 'example')}"
    print(f"Removed {selected}, with {derived}. The audio files are untouched.")
    if not (removed.sounds or removed.runs):
        print("The sounds remain under a copy of the same file; to remove them, remove that too.")
    print(format_undo_hint(store))
    print(f"To erase it permanently now instead of in 30 days: {format_command('purge', store)}")


@app.command()
def undo(store: RequiredStoreOption) -> None:
    """Undo the latest removal or change of labels or metadata. Repeat to undo earlier ones.

    \b
    Example:
      mirkdd undo --store my.store
    """
    print_text(f"Undid {mirkdd.undo(store)}.\nIf you have trained since then, run `mirkdd train` again.")


@app.command()
def purge(store: RequiredStoreOption) -> None:
    """Permanently erase all removed or corrected data, so that `undo` cannot restore it.

    The models that were fitted to it are deleted, and the default model is fitted again without it.

    \b
    Example:
      mirkdd purge --store my.store
    """
    print(
        f"Made {format_count(mirkdd.purge(store), 'edit')} final. The store's files no longer contain the removed data."
    )


@app.command()
def upgrade(store: RequiredStoreOption, workers: WorkersOption = None) -> None:
    """Upgrade a store to this release's engine and starter, keeping your data.

    Commands that need an upgraded store do this automatically.

    \b
    Example:
      mirkdd upgrade --store my.store
    """
    with progress_bar() as progress:
        upgraded = mirkdd.upgrade(store, workers=workers, progress=progress)
    print(upgraded.summary())


def _print_findings(result: Ingested) -> None:
    _print_truncated_rows(
        ["wrongly named", "named", "sounds"],
        [
            (
                note.path,
                midi_to_note_name(note.named_midi),
                "no pitch" if note.midi is None else midi_to_note_name(note.midi),
            )
            for note in result.contradictions
        ],
    )
    _print_truncated_rows(["duplicate", "of"], [(copy.path, copy.original) for copy in result.duplicates])


def _print_truncated_rows(columns: Sequence[str], rows: Sequence[tuple]) -> None:
    if rows:
        print_rows(columns, rows[:_MAX_LISTED_ROWS])
        omitted_count = len(rows) - _MAX_LISTED_ROWS
        print(f"... and {omitted_count:,} more, which `mirkdd audit` lists\n" if omitted_count > 0 else "")


def _print_summary(result: Ingested, store: Path) -> None:
    file_counts = {
        "added": result.added,
        "changed": result.changed,
        "moved": result.moved,
        "unchanged": result.unchanged,
        "duplicate": len(result.duplicates),
        "failed": len(result.failures),
    }
    print(
        "Files: "
        + ", ".join(f"{count:,} {status}" for status, count in file_counts.items() if count or status == "added")
    )
    if result.sounds:
        labels = ", ".join(f"{count:,} {name or 'without a label'}" for name, count in result.instruments.items())
        print(f"New sounds: {result.sounds:,} ({labels})")
    if new_instruments := [name for name in result.instruments if name and name not in instruments.load_table()]:
        print(f"Instruments that mirkdd does not list, taken as new: {', '.join(new_instruments)}")
    if None in result.instruments:
        print("Sounds without a label are not trained on: pass --instrument, or use `mirkdd label` or `accept`.")
    if result.unpitched:
        print(f"Stored without pitch: {result.unpitched:,}")
    if result.contradictions:
        print(f"Pitch contradicts the name: {len(result.contradictions):,} (midi is detected, named_midi labelled)")
    if result.carried:
        print(f"Sounds of changed files that keep their earlier label or corrected pitch: {result.carried:,}")
    if result.separated:
        print(f"Separated recordings, which get no sounds unless you pass --instrument: {result.separated:,}")
    if result.relabelled:
        print(f"Stored sounds with new labels: {result.relabelled:,}")
        print(format_undo_hint(store))
    if result.relabelled or any(result.instruments):
        print("`mirkdd train` trains the classifier on these labels.")
