"""Print a figure of docs/discovery.md: ``python -m benchmarks.discovery --help``."""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks.discovery.fugues import measure_fugues
from benchmarks.discovery.versions import measure_scaling, measure_store
from benchmarks.discovery.vienna import measure_vienna

app = typer.Typer(add_completion=False)
CorpusOption = Annotated[Path, typer.Option(envvar="MIRKDD_CORPUS")]


@app.command("fugues")
def run_fugues(store: Path, corpus: CorpusOption) -> None:
    """Rank the subjects in a store of the corpus's recordings/fugue-* and training/performances/piano."""
    measure_fugues(store, corpus)


@app.command("scaling")
def run_scaling(run_counts: list[int], corpus: CorpusOption) -> None:
    """Time versions and motifs on collections of these sizes."""
    measure_scaling(corpus, run_counts)


app.command("versions")(measure_store)
app.command("vienna")(measure_vienna)

if __name__ == "__main__":
    app()
