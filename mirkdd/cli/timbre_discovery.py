"""The commands ``discover clusters`` and ``discover outliers``."""

from typing import Annotated

import typer

from mirkdd.cli.options import Format, FormatOption, StoreOption, WhereOption
from mirkdd.cli.output import print_arrow, progress_bar
from mirkdd.discovery import DEFAULT_OUTLIER_COUNT
lazy from mirkdd.discovery import discover_clusters, discover_outliers

app = typer.Typer()


@app.command("clusters")
def print_clusters(
    store: StoreOption = None,
    where: WhereOption = None,
    count: Annotated[
        int | None, typer.Option(metavar="N", description="The number of clusters; by default it is estimated.")
    ] = None,
    members: Annotated[bool, typer.Option("--members", description="List every sound with its cluster.")] = False,
    limit: Annotated[
        int | None, typer.Option(metavar="N", description="List at most this many clusters, the largest first.")
    ] = None,
    format: FormatOption = Format.table,
) -> None:
    """Group sounds by timbre, and name the descriptors that distinguish each group.

    \b
    Example:
      mirkdd discover clusters --where "family = 'brass'" --count 4
    """
    with progress_bar() as progress:
        clusters = discover_clusters(store, where=where, count=count, members=members, limit=limit, progress=progress)
    print_arrow(clusters, format)


@app.command("outliers")
def print_outliers(
    store: StoreOption = None,
    where: WhereOption = None,
    limit: Annotated[
        int, typer.Option(metavar="N", description="The number of sounds to list.")
    ] = DEFAULT_OUTLIER_COUNT,
    format: FormatOption = Format.table,
) -> None:
    """List the sounds least similar to the others of their instrument, and the descriptors in which they differ.

    A score of 1 is typical for the instrument.

    \b
    Example:
      mirkdd discover outliers --where "instrument = 'cello'" --limit 5
    """
    with progress_bar() as progress:
        outliers = discover_outliers(store, where=where, limit=limit, progress=progress)
    print_arrow(outliers, format)
