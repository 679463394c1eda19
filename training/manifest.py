"""The tables in ``training/manifest``, which list all the public audio that training uses.

``sources`` holds the ``url``, ``credit`` and ``terms`` of each source, and its ``commit`` if it is a git repository.
``notes``, ``performances`` and ``rooms`` have a row for each file, with its ``source`` and its ``path`` there.
Pitches and line-ups are model-labelled, from the sources' own names and from pitch trackers.
"""

import csv
from pathlib import Path

MANIFEST_DIRECTORY = Path(__file__).parent / "manifest"
SCORES_PATH = Path("musicnet-labels", "performed-scores.parquet")
"""The path at which `training.gather` writes the table of scores, relative to the audio directory."""


def read_rows(table: str, directory: Path | None = None) -> list[dict[str, str]]:
    """Return the rows of ``sources``, ``notes``, ``performances`` or ``rooms``, by default of the built-in manifest."""
    with ((directory or MANIFEST_DIRECTORY) / f"{table}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def get_audio_path(audio_directory: Path, row: dict[str, str]) -> Path:
    """Return the path of a row's file. `audio_directory` has a subdirectory for each source."""
    return audio_directory / row["source"] / row["path"]
