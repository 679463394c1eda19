"""The commands that discover motifs and versions, and compare performances."""

from pathlib import Path
from typing import Annotated

import typer

from mirkdd.cli import timbre_discovery
from mirkdd.cli.options import Format, FormatOption, RequiredStoreOption
from mirkdd.cli.output import print_arrow, print_remark, progress_bar
from mirkdd.discovery import DEFAULT_MOTIF_COUNT
lazy from mirkdd.discovery import compare, discover_motifs, discover_versions

app = typer.Typer()
discover_app = typer.Typer(no_args_is_help=True)
discover_app.add_typer(timbre_discovery.app)
app.add_typer(discover_app, name="discover")

PlayerConditionOption = Annotated[
    str | None,
    typer.Option(
        metavar="SQL", description="A condition on the view runs, and on instrument, family, player_name and part."
    ),
]


@discover_app.callback()
def describe_discover() -> None:
    """Find what a store holds: versions, motifs, clusters and outliers.

    \b
    Example:
      mirkdd discover versions --store collection.mirkdd
    """


@discover_app.command("versions")
def print_versions(
    store: RequiredStoreOption,
    where: PlayerConditionOption = None,
    limit: Annotated[int | None, typer.Option(metavar="N", description="List at most this many works.")] = None,
    format: FormatOption = Format.table,
) -> None:
    """Group the performances of each work, in any key, tempo and scoring.

    Rows with the same number in `work` perform the same music.

    \b
    Example:
      mirkdd discover versions --store collection.mirkdd
    """
    with progress_bar() as progress:
        table = discover_versions(store, where=where, limit=limit, progress=progress)
    print_arrow(table, format)
    if not table.num_rows:
        print_remark("no two of these recordings perform the same work")


@discover_app.command("motifs")
def print_motifs(
    store: RequiredStoreOption,
    where: PlayerConditionOption = None,
    limit: Annotated[
        int, typer.Option(metavar="N", description="List at most this many motifs.")
    ] = DEFAULT_MOTIF_COUNT,
    format: FormatOption = Format.table,
) -> None:
    """List the phrases that recur, with every occurrence and its player.

    Rows with the same number in `motif` are its occurrences. CSV and JSON add the steps of their notes.

    \b
    Example:
      mirkdd discover motifs --store collection.mirkdd --where "path LIKE '%fugue%'" --limit 3
    """
    table = discover_motifs(store, where=where, limit=limit)
    print_arrow(table.drop_columns("steps") if format == Format.table else table, format)
    if not table.num_rows:
        print_remark("no phrase recurs in these recordings, apart from any scales and figuration")


@app.command("compare")
def print_comparison(
    a: Annotated[
        str, typer.Argument(metavar="A", description="A separated recording: its path, or the id of its run.")
    ],
    b: Annotated[str, typer.Argument(metavar="B", description="Another performance of the same piece.")],
    store: RequiredStoreOption,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE", description="Plot the rows in this PNG, SVG or PDF file.")
    ] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", description="Measure dynamics and intonation on these players only.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", description="List at most this many bars.")] = None,
    format: FormatOption = Format.table,
) -> None:
    """Align two stored performances, and list their tempo, dynamics and intonation by bar.

    \b
    Example:
      mirkdd compare take-1.wav take-2.wav --store collection.mirkdd --picture takes.png
    """
    table = compare(a, b, store, where=where, limit=limit, picture=picture)
    print_arrow(table, format)
    if not any(table["from_score"].to_pylist()):
        print_remark(
            "the bars and both tempi rest on estimated beats, unlike tempo_ratio; "
            "for the true ones, separate A or B with --score"
        )
