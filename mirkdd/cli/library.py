"""The commands for the owner of a sample library: ``audit``, ``accept`` and ``export``."""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Generator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import mirkdd
from mirkdd.cli.hints import format_undo_hint
from mirkdd.cli.options import Format, FormatOption, RequiredStoreOption, StoredPathsArgument, WhereOption
from mirkdd.cli.output import exit_on_failures, print_arrow, print_remark, print_text, progress_bar
from mirkdd.ingestion import DEFAULT_ACCEPT_THRESHOLD
from mirkdd.text import format_count

app = typer.Typer()


class ExportLayout(StrEnum):
    """The kind of output that `export` writes."""

    sfz = "sfz"
    folders = "folders"
    clips = "clips"


@app.command()
def audit(store: RequiredStoreOption, where: WhereOption = None, format: FormatOption = Format.table) -> None:
    """List duplicates, probable label errors and wrong pitches, the most probable first.

    It changes nothing. Listen to the findings, and correct them with `mirkdd label` or `mirkdd remove`.

    \b
    Example:
      mirkdd audit --store my.store
      mirkdd audit --where "library = 'strings'" --format csv --store my.store
    """
    with progress_bar() as progress:
        findings = mirkdd.audit(store, where=where, progress=progress)
    if len(findings) or format != Format.table:
        print_arrow(findings, format)
    finding_counts = Counter(findings["finding"].to_pylist())
    print_remark(
        "Findings: " + (", ".join(f"{count:,} {kind}" for kind, count in sorted(finding_counts.items())) or "none")
    )


@app.command()
def accept(
    store: RequiredStoreOption,
    paths: StoredPathsArgument = None,
    above: Annotated[
        float, typer.Option(metavar="P", description="The probability that a prediction must exceed.")
    ] = DEFAULT_ACCEPT_THRESHOLD,
    where: WhereOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", description="List the sounds, and change nothing.")] = False,
    format: FormatOption = Format.table,
) -> None:
    """Label unlabelled sounds with the classifier's prediction, where it is confident.

    \b
    Example:
      mirkdd accept --above 0.95 --store my.store
      mirkdd accept ~/samples/unsorted --dry-run --store my.store
    """
    accepted = mirkdd.accept(paths or (), above=above, where=where, dry_run=dry_run, store=store)
    if dry_run or format != Format.table:
        print_arrow(accepted, format)
    elif not len(accepted):
        print(f"No sound without a label has a prediction above {above:g}.")
    else:
        labels = ", ".join(f"{n:,} {name}" for name, n in Counter(accepted["instrument"].to_pylist()).most_common())
        print_text(f"Accepted {format_count(len(accepted), 'prediction')} ({labels}).\n{format_undo_hint(store)}")


@app.command()
def export(
    store: RequiredStoreOption,
    as_: Annotated[
        ExportLayout, typer.Option("--as", description="SFZ instruments, consistently named copies, or WAV clips.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", description="A new or empty directory.")],
    where: WhereOption = None,
    rows: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", description="For clips: the CSV output of search, discover or sql, or - for stdin."
        ),
    ] = None,
) -> None:
    """Write samples as SFZ instruments or named copies, or any sounds and results as clips.

    A separated note's clip contains only that note. The originals are only read.

    \b
    Example:
      mirkdd export --as sfz --out cello --where "instrument = 'cello'" --store my.store
      mirkdd export --as folders --out tidy --store my.store
      mirkdd export --as clips --out high --where "instrument = 'cello' AND midi > 60" --store my.store
      mirkdd export --as clips --out hits --rows hits.csv --store my.store
    """
    with _resolve_stdin(rows) as rows_path, progress_bar() as progress:
        exported = mirkdd.export(out, store, as_=as_.value, where=where, rows=rows_path, progress=progress)
    summary = format_count(exported.samples, "clip" if as_ == ExportLayout.clips else "sample")
    print_text("\n".join([f"Wrote {summary} to {out}", *map(str, exported.instruments), *exported.skipped]))
    if exported.unpitched:
        print(f"Skipped, because they have no pitch: {exported.unpitched:,}")
    exit_on_failures(exported.failures)


@contextmanager
def _resolve_stdin(path: Path | None) -> Generator[Path | None]:
    """Yield `path`, or for ``-`` a temporary file that holds the standard input."""
    if path != Path("-"):
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        with (copy_path := Path(directory, "stdin")).open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield copy_path
