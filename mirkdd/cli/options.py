"""Options that several commands share."""

import re
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from mirkdd.errors import InputError


class Format(StrEnum):
    """The output format of rows."""

    table = "table"
    csv = "csv"
    json = "json"


def reject_empty_arguments(args: Sequence[str]) -> None:
    """Raise `InputError` if one of `args` is empty.

    That usually comes from an unset variable in a script, and as a path it would mean the current directory.
    """
    for previous, argument in zip(["mirkdd", *args], args, strict=False):
        if not argument:
            raise InputError(f"the argument after {previous!r} is empty; for the current directory, write a dot")
        if re.fullmatch(r"--[\w-]+=", argument):
            raise InputError(f"the value of {argument[:-1]} is empty; for the current directory, write a dot")


def parse_time(text: str) -> float:
    """Convert a time such as ``90.5`` or ``1:30.5`` to seconds."""
    if not re.fullmatch(r"(\d+:){0,2}(\d+[.,]?\d*|\.\d+)s?", text):
        raise typer.BadParameter(f"{text!r} is not a time; write 90.5 or 1:30.5")
    parts = text.removesuffix("s").replace(",", ".").split(":")
    return sum(float(part) * 60**exponent for exponent, part in enumerate(reversed(parts)))


StartOption = Annotated[
    float | None, typer.Option("--start", metavar="TIME", parser=parse_time, description="Start time: 90 or 1:30.")
]

EndOption = Annotated[float | None, typer.Option("--end", metavar="TIME", parser=parse_time, description="End time.")]

FormatOption = Annotated[Format, typer.Option("--format", description="The output format.")]

StoreOption = Annotated[
    Path | None,
    typer.Option(
        "--store", envvar="MIRKDD_STORE", metavar="PATH", description="The store; by default the built-in starter."
    ),
]

RequiredStoreOption = Annotated[
    Path, typer.Option("--store", envvar="MIRKDD_STORE", metavar="PATH", description="The store.")
]

SchedulerOption = Annotated[
    str | None,
    typer.Option(
        "--scheduler", metavar="ADDRESS", description="Compute on this Dask scheduler's workers, not on this machine."
    ),
]

WorkersOption = Annotated[
    int | None,
    typer.Option("--workers", metavar="N", description="Use this many processes; by default one for each core."),
]

StoredPathsArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[PATH]...", description="Files and directories that were ingested or separated."),
]

WhereOption = Annotated[str | None, typer.Option(metavar="SQL", description="A condition on the view 'sounds'.")]
