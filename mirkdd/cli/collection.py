"""The commands ``tag`` and ``relink``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import mirkdd
from mirkdd.cli.hints import format_undo_hint
from mirkdd.cli.options import RequiredStoreOption, StoredPathsArgument
from mirkdd.cli.output import exit_on_failures, print_rows, progress_bar
from mirkdd.errors import InputError
from mirkdd.text import format_count

app = typer.Typer()

_MAX_LISTED_PATHS = 20


@app.command()
def tag(
    store: RequiredStoreOption,
    paths: StoredPathsArgument = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", description="A value to set; an empty one deletes the key. Repeatable."
        ),
    ] = None,
    manifest: Annotated[
        Path | None,
        typer.Option(metavar="CSV", description="A table with the column 'path', and a column for each key."),
    ] = None,
) -> None:
    """Set the metadata of stored recordings, such as the performer or the year.

    \b
    Example:
      mirkdd tag recordings/busch --set performer="Busch Quartet" --set year=1936 --store my.store
      mirkdd tag --manifest recordings.csv --store my.store
    """
    result = mirkdd.tag(paths or (), set=_parse_assignments(assignments or ()), manifest=manifest, store=store)
    recordings, sounds = (
        format_count(result.recording_count, "recording"),
        format_count(result.sound_count, "ingested sound"),
    )
    print(f"Changed the metadata of {recordings} and {sounds}.")
    if result.recording_count or result.sound_count:
        print(format_undo_hint(store))
    exit_on_failures(result.failures)


@app.command()
def relink(
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIRECTORY...", description="The directories to search.")
    ],
    store: RequiredStoreOption,
) -> None:
    """Find moved audio by its content, and update the store's paths. It adds no sounds.

    \b
    Example:
      mirkdd relink /media/archive --store my.store
    """
    with progress_bar() as progress:
        result = mirkdd.relink(directories, store=store, progress=progress)
    print(
        f"Relinked {format_count(result.recording_count, 'recording')} "
        f"and {format_count(result.file_count, 'ingested file')}."
    )
    if result.missing_paths:
        print(f"Still missing: {format_count(len(result.missing_paths), 'file')}, such as")
        print_rows(["path"], [(path,) for path in result.missing_paths[:_MAX_LISTED_PATHS]])
    exit_on_failures(result.failures)


def _parse_assignments(assignments: Sequence[str]) -> dict[str, str]:
    values = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f"--set takes KEY=VALUE, such as year=1955, got {assignment!r}")
        values[key] = value
    return values
