"""The command `search`."""

from pathlib import Path
from typing import Annotated

import typer

import mirkdd
from mirkdd.cli.options import EndOption, Format, FormatOption, StartOption, StoreOption
from mirkdd.cli.output import print_arrow, print_remark
from mirkdd.retrieval import DEFAULT_LIMIT, DEFAULT_MIN_CONFIDENCE, MATCH_CONFIDENCE

app = typer.Typer()


@app.command()
def search(
    audio: Annotated[Path | None, typer.Argument(metavar="[AUDIO]", description="The excerpt to search for.")] = None,
    melody: Annotated[
        str | None, typer.Option(metavar="PITCHES|FILE", description="Pitch names, or a MIDI or MusicXML phrase.")
    ] = None,
    store: StoreOption = None,
    where: Annotated[
        str | None,
        typer.Option(metavar="SQL", description="A condition on the view runs, and on a player's instrument."),
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", description="List at most this many passages.")] = DEFAULT_LIMIT,
    min_confidence: Annotated[
        float,
        typer.Option(metavar="P", description="Exclude passages of lower confidence; 0 lists the closest anyway."),
    ] = DEFAULT_MIN_CONFIDENCE,
    start: StartOption = None,
    end: EndOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Find passages of the stored recordings by an audio excerpt or a melody, in any key and tempo.

    \b
    Example:
      mirkdd search concert.flac --start 1:30 --end 1:40 --store music.mirkdd
      mirkdd search --melody "G4 D4 G4 D4 G4 D4 G4 B4 D5" --store music.mirkdd
      mirkdd search --melody theme.mid --where "instrument = 'cello' AND extra['year'] < '1960'"
    """
    table = mirkdd.search(
        audio,
        store,
        melody=melody,
        where=where,
        limit=limit,
        min_confidence=min_confidence,
        start_s=start or 0,
        end_s=end,
    )
    if len(table) or format != Format.table:
        print_arrow(table, format)
    if not len(table):
        print_remark("no match" + (" among the recordings that meet --where" if where else ""))
    elif table["confidence"][0].as_py() < MATCH_CONFIDENCE:
        print_remark(f"no match has a confidence of {MATCH_CONFIDENCE}; the rows are the closest passages")
