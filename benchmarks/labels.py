"""The accuracy of `ingest` at labelling the corpus's notes without a manifest, and at segmenting its solo stems.

Run as ``python -m benchmarks.labels CORPUS [--quick]``.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import mirkdd
from mirkdd.store import open_store


def measure_note_labels(directory: Path, store: Path, stride: int) -> None:
    with (directory / "notes.csv").open(encoding="utf-8") as file:
        manifest_rows = {str(directory / row["path"]): row for row in list(csv.DictReader(file))[::stride]}
    result = mirkdd.ingest(directory if stride == 1 else manifest_rows, store=store, empty=True)
    stored = open_store(store).fetch_rows(
        """SELECT f.path, list(s.instrument), list(s.midi) FROM files f
        JOIN sounds s ON s.file_id = coalesce(f.duplicate_of, f.id) GROUP BY f.path"""
    )
    instruments = {path: names for path, names, _ in stored}
    pitches = {path: midi for path, _, midi in stored}
    verified_rows = {path: row for path, row in manifest_rows.items() if row["pitch_check"] != "unsure"}
    misnamed_paths = {path for path, row in verified_rows.items() if row["pitch_check"] == "corrected"}
    reported = {note.path for note in result.contradictions}
    _print_fraction(
        "One sound, with the listed instrument",
        [instruments.get(path) == [row["instrument"]] for path, row in manifest_rows.items()],
    )
    _print_fraction(
        "One sound, with the listed pitch",
        [pitches.get(path) == [int(row["midi"])] for path, row in verified_rows.items()],
    )
    _print_fraction("Wrongly named files that are reported", [path in reported for path in misnamed_paths])


def measure_solo_segmentation(directory: Path, store: Path, stride: int) -> None:
    """Print precision and recall. A segment is correct if its midpoint is in an annotated note of the same pitch."""
    correct, recalled = [], []
    for piece in sorted(directory.iterdir())[::stride]:
        mirkdd.ingest(piece, store=store, empty=True)
        with (piece / "notes.csv").open(encoding="utf-8") as file:
            reference_notes = list(csv.DictReader(file))
        sql = "SELECT instrument, midi, (start_s + end_s) / 2 FROM sounds WHERE starts_with(path, ?)"
        hits = [
            {
                index
                for index, row in enumerate(reference_notes)
                if (row["instrument"], int(row["midi"])) == (instrument, midi)
                and float(row["onset_s"]) <= middle_s <= float(row["offset_s"])
            }
            for instrument, midi, middle_s in open_store(store).fetch_rows(sql, [str(piece)])
        ]
        correct += map(bool, hits)
        covered = set().union(*hits)
        recalled += [index in covered for index in range(len(reference_notes))]
    _print_fraction("Cuts from solos that are an annotated note", correct)
    _print_fraction("Annotated notes that have a cut", recalled)


def _print_fraction(label: str, outcomes: list[bool]) -> None:
    print(f"{label}: {sum(outcomes):,} of {len(outcomes):,} ({sum(outcomes) / max(len(outcomes), 1):.1%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--quick", action="store_true", help="every seventh note and piece")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        for measure, name in ((measure_note_labels, "notes"), (measure_solo_segmentation, "ensembles")):
            measure(arguments.corpus.resolve() / name, Path(temp_directory, name), 7 if arguments.quick else 1)
