"""The command that collects the manifest's public audio in one directory."""

import re
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import typer

from training import manifest

LABEL_SOURCE, RECORDING_SOURCE = manifest.SCORES_PATH.parent.name, "musicnet"
"""The source names of MusicNet's labels and of its audio."""
_LABEL_DIRECTORY, _METADATA_FILE = "songs", "musicnet_metadata.csv"
_LABEL_RATE = 44_100  # MusicNet counts time in samples
_HELD_OUT_IDS = (2186, 2191, 2194, 2196, 2200, 2214, 2240, 2241, 2242, 2243, 2244, 2288, 2289, 2659)
"""Bach's solo violin music and five of his preludes and fugues are excluded from training, for evaluation."""


def clone_sparse(url: str, commit: str, paths: Sequence[str], directory: Path) -> None:
    """Check out only `paths` of `commit` into `directory`, since some repositories hold gigabytes of other audio."""

    def run_git(*arguments: str, stdin: str = "") -> None:
        subprocess.run(["git", "-C", directory, *arguments], input=stdin, encoding="utf-8", check=True)

    directory.mkdir(parents=True, exist_ok=True)
    patterns = "".join("/" + re.sub(r"[][*?\\]", r"\\\g<0>", path) + "\n" for path in paths)
    run_git("init", "--quiet")
    run_git("config", "remote.origin.url", url)
    run_git("fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", commit)
    run_git("sparse-checkout", "set", "--no-cone", "--stdin", stdin=patterns)
    run_git("checkout", "--quiet", "--force", "--detach", commit)


def read_labels(path: Path) -> pa.Table:
    """Return the notes of a MusicNet label file, whose programs count from 1 and whose ``end_beat`` is a duration."""
    labels = pyarrow.csv.read_csv(path)
    start, end = (labels[name].to_numpy() * 1000 / _LABEL_RATE for name in ("start_time", "end_time"))
    return pa.table(
        {
            "recording": np.full(len(labels), int(path.stem), np.int16),
            "onset_ms": np.rint(start).astype(np.int32),
            "duration_ms": np.rint(end - start).astype(np.int32),
            "midi": labels["note"].to_numpy().astype(np.int8),
            "program": (labels["instrument"].to_numpy() - 1).astype(np.int8),
            "onset_beat": labels["start_beat"].to_numpy().astype(np.float32),
            "duration_beats": labels["end_beat"].to_numpy().astype(np.float32),
        }
    )


def write_scores(source: Path, path: Path) -> None:
    """Join MusicNet's label files into the table of scores, with each recording's ensemble and title."""
    tables = []
    for piece in pyarrow.csv.read_csv(source / _METADATA_FILE).to_pylist():
        if piece["id"] not in _HELD_OUT_IDS:
            notes = read_labels(source / _LABEL_DIRECTORY / f"{piece['id']}.csv")
            title = "{composer}: {composition}, {movement}".format(**piece)
            notes = notes.add_column(1, "ensemble", pa.repeat(piece["ensemble"], len(notes)))
            tables.append(notes.add_column(2, "title", pa.repeat(title, len(notes))))
    pq.write_table(pa.concat_tables(tables), path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)


def write_alignment(label_path: Path, path: Path) -> None:
    """Convert a MusicNet label file to the notes CSV that training reads beside a recording."""
    notes = read_labels(label_path).sort_by("onset_ms")
    onset_ms, duration_ms = notes["onset_ms"].to_numpy(), notes["duration_ms"].to_numpy()
    table = pa.table({"onset_s": onset_ms / 1000, "offset_s": (onset_ms + duration_ms) / 1000, "midi": notes["midi"]})
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.csv.write_csv(table, path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)


def gather_sources(audio_directory: Path) -> dict[str, list[str]]:
    """Clone and derive the files that `audio_directory` lacks, and return the paths still missing, by source."""
    required = defaultdict(list)
    for row in (row for table in ("notes", "performances", "rooms") for row in manifest.read_rows(table)):
        required[row["source"]].append(row["path"])
    alignments = [
        (audio_directory / RECORDING_SOURCE / path).with_suffix(".csv") for path in required[RECORDING_SOURCE]
    ]
    derived = [path for path in (audio_directory / manifest.SCORES_PATH, *alignments) if not path.exists()]
    required[LABEL_SOURCE] = [_LABEL_DIRECTORY, _METADATA_FILE] if derived else []

    def list_missing(source: str) -> list[str]:
        return [path for path in required[source] if not (audio_directory / source / path).exists()]

    for row in manifest.read_rows("sources"):
        if row["commit"] and list_missing(row["source"]):
            typer.echo(f"Cloning {row['source']} from {row['url']}", err=True)
            try:
                clone_sparse(row["url"], row["commit"], required[row["source"]], audio_directory / row["source"])
            except subprocess.CalledProcessError:
                typer.echo(f"Could not clone {row['source']}", err=True)
    for path in () if list_missing(LABEL_SOURCE) else derived:
        if path in alignments:
            write_alignment(audio_directory / LABEL_SOURCE / _LABEL_DIRECTORY / path.name, path)
        else:
            write_scores(audio_directory / LABEL_SOURCE, path)
    return {source: paths for source in required if (paths := list_missing(source))}


def main(
    audio_directory: Annotated[Path, typer.Argument(file_okay=False, description="The directory to fill with audio.")],
) -> None:
    """Clone the sources that are git repositories, and list the files to download manually. Then run it again."""
    missing = gather_sources(audio_directory)
    for row in manifest.read_rows("sources"):
        if paths := missing.get(row["source"]):
            typer.echo(f"Download these from {row['url']} into {audio_directory / row['source']}:")
            typer.echo("\n".join(f"  {path}" for path in paths))
    if missing:
        typer.echo(
            f"Still missing: {', '.join(f'{len(paths)} of {name}' for name, paths in missing.items())}", err=True
        )
        raise typer.Exit(1)
    typer.echo(f"{audio_directory} has every file that the manifest lists.")


if __name__ == "__main__":
    typer.run(main)
