"""The commands that read a store."""

from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

import mirkdd
from mirkdd.cli.options import EndOption, Format, FormatOption, StartOption, StoreOption
from mirkdd.cli.output import print_arrow, print_error, print_remark, print_rows, progress_bar
from mirkdd.query import DEFAULT_NEIGHBOR_COUNT
from mirkdd.text import format_count
lazy from mirkdd.query import export_parquet, spool_query

app = typer.Typer()

_MAX_TABLE_ROWS = 10_000


@app.command()
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", description="A SELECT query, in DuckDB's SQL.")],
    store: StoreOption = None,
    format: FormatOption = Format.table,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", description="Write the rows to this Parquet file.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", description="Replace that file if it exists.")] = False,
) -> None:
    """Run an SQL query on a store.

    The views are sounds, files, examples, runs, players, notes, bars, beats, contours, steps and models; `columns`
    describes them. Pitches are MIDI numbers: C4 is 60.

    \b
    Example:
      mirkdd sql "SELECT instrument, count(*) FROM sounds GROUP BY ALL ORDER BY ALL"
      mirkdd sql "FROM columns WHERE view_name = 'notes'"
      mirkdd sql "FROM sounds WHERE family = 'brass'" --out brass.parquet
    """
    if out:
        print_remark(f"wrote {export_parquet(query, out, store, overwrite=overwrite)} rows to {out}")
        return
    limit = _MAX_TABLE_ROWS if format == Format.table else None
    with spool_query(query, store, limit=limit and limit + 1) as (columns, rows):
        first_rows = list(islice(rows, 1))
        print_rows(columns, islice(chain(first_rows, rows), limit), format)
        if not (first_rows or store):
            print_remark("no rows in the built-in starter; to query your store, pass --store")
        if next(rows, None):
            print_remark(f"these are the first {limit} rows; --format csv or json prints them all")


@app.command()
def similar(
    audio: Annotated[Path, typer.Argument(metavar="AUDIO", description="The example: a recording of one sound.")],
    store: StoreOption = None,
    where: Annotated[str | None, typer.Option(metavar="SQL", description="A condition on the view sounds.")] = None,
    count: Annotated[
        int, typer.Option(metavar="N", description="The number of sounds to list.")
    ] = DEFAULT_NEIGHBOR_COUNT,
    start: StartOption = None,
    end: EndOption = None,
    format: FormatOption = Format.table,
) -> None:
    """List the stored sounds that are most similar to an example.

    In your store, only your sounds are listed, or the starter's if none of yours satisfies the condition.
    The notes of separated recordings count as yours. For a passage of several notes, use `mirkdd search`.

    \b
    Example:
      mirkdd similar note.wav --where "family = 'string' AND midi < 60"
    """
    print_arrow(mirkdd.similar(audio, store, where=where, count=count, start_s=start or 0, end_s=end), format)


@app.command()
def info(store: StoreOption = None, format: FormatOption = Format.table) -> None:
    """Summarise a store: instruments, pitch coverage, gaps and models.

    As CSV or JSON, only the instruments are printed.

    \b
    Example:
      mirkdd info --store samples.mirkdd
    """
    summary = mirkdd.info(store)
    if format != Format.table:
        print_arrow(summary.instruments, format)
        return
    print_rows(["store", *summary.counts], [[str(summary.path), *summary.counts.values()]])
    print()
    print_arrow(summary.instruments)
    print()
    models = summary.models.to_pylist()
    for model in models:
        model["scores"] = ", ".join(f"{name} {score:.3f}" for name, score in model["scores"])
    print_rows(["model", *summary.models.column_names[1:]], [list(model.values()) for model in models])


@app.command()
def check(store: StoreOption = None) -> None:
    """Verify the integrity of a store. The exit status is 1 if it is damaged.

    \b
    Example:
      mirkdd check --store samples.mirkdd
    """
    with progress_bar() as progress:
        result = mirkdd.check(store, progress=progress)
    for problem in result.problems:
        print_error(problem)
    if result.leftovers:
        print_remark(f"{len(result.leftovers)} files remain from an incomplete write; the next write deletes them")
    if result.strays:
        print_remark(
            f"the index does not list {format_count(len(result.strays), 'part')}, such as {result.strays[0]}; "
            "if it was restored from a copy, it may be older than they are. They are not modified"
        )
    if not result.ok:
        raise typer.Exit(1)
    print(f"ok: {result.parts} parts match their checksums, and all lineage is intact")
