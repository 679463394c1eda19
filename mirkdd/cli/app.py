"""The root command, which registers the groups of commands."""

from typing import Annotated

import typer

import mirkdd
from mirkdd.cli import collection, discovery, ingestion, learning, library, query, search, separation

app = typer.Typer(
    name="mirkdd",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _group in (separation, search, ingestion, collection, library, learning, query, discovery):
    app.add_typer(_group.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"mirkdd {mirkdd.__version__}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, description="Show the version and exit."),
    ] = False,
) -> None:
    """Detect the instruments and notes in a recording, separate it into stems, and query the results.

    \b
    Example:
      mirkdd separate quartet.wav --out quartet
    """
