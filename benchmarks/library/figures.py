"""The figures of docs/library.md."""

from pathlib import Path

import numpy as np

import mirkdd
from benchmarks.library.fault_injection import COPY_KINDS, corrupt_labels, read_note_manifest, write_duplicates
from mirkdd.tables import write_table

FAULT_FRACTION = 0.03
COPIES_PER_KIND = 40
SEED = 2
QUERY_COUNT = 300

type Notes = dict[str, dict[str, str]]


def print_figures(corpus: Path, temp_directory: Path) -> None:
    """Print every figure.

    The library's store omits the starter, which contains the same notes and would leak their labels.
    """
    notes = read_note_manifest(corpus)
    library_store, held_out_store = temp_directory / "library", temp_directory / "held_out"
    corrupted = corrupt_labels(notes, FAULT_FRACTION, SEED)
    with (temp_directory / "manifest.csv").open("w", encoding="utf-8", newline="") as file:
        write_table(file, list(next(iter(corrupted.values()))), (list(row.values()) for row in corrupted.values()))
    mirkdd.ingest(
        corpus / "notes", manifest=temp_directory / "manifest.csv", store=library_store, empty=True, workers=1
    )
    copies = write_duplicates(notes, temp_directory / "copies", COPIES_PER_KIND, SEED)
    mirkdd.ingest(temp_directory / "copies", store=library_store, workers=1)
    measure_audit(library_store, notes, corrupted, copies)
    recordings = [*sorted(corpus.glob("ensembles/urmp*")), corpus / "ensembles" / "bach10-01", corpus / "solos"]
    mirkdd.ingest(recordings, store=held_out_store, workers=1)
    measure_accept(held_out_store)
    measure_solo_audit(held_out_store)
    measure_similar(library_store, notes, held_out_store)


def measure_audit(library_store: Path, notes: Notes, corrupted: Notes, copies: dict[str, tuple[str, str]]) -> None:
    findings = mirkdd.audit(library_store).to_pylist()
    pairs = {frozenset((row["path"], row["copy_of"])) for row in findings if row["finding"] == "copy"}
    injected = {frozenset((copy, original)): kind for copy, (kind, original) in copies.items()}
    _print_precision_recall("Copies", pairs, set(injected))
    print("  missed:", {kind: sum(injected[pair] == kind for pair in injected.keys() - pairs) for kind in COPY_KINDS})
    verified_paths = {path for path, row in notes.items() if row["pitch_check"] != "unsure"}
    for finding, column, paths in (("label", "instrument", set(notes)), ("pitch", "midi", verified_paths)):
        detected = {row["path"] for row in findings if row["finding"] == finding}
        _print_precision_recall(
            f"Wrong {finding}",
            detected & paths,
            {path for path in paths if corrupted[path][column] != notes[path][column]},
        )


def measure_solo_audit(held_out_store: Path) -> None:
    """Mislabel every seventh solo clip, score `audit`, and undo the changes."""
    sql = "SELECT DISTINCT path, instrument FROM sounds WHERE library = 'solos' AND instrument IS NOT NULL ORDER BY ALL"
    clips = mirkdd.sql(sql, held_out_store).to_pylist()
    wrong_labels = {
        clip["path"]: clips[row - len(clips) // 2]["instrument"] for row, clip in list(enumerate(clips))[::7]
    }
    for path, instrument in wrong_labels.items():
        mirkdd.ingest(path, instrument=instrument, store=held_out_store, workers=1)
    findings = mirkdd.audit(held_out_store, where="library = 'solos'").to_pylist()
    _print_precision_recall(
        "Wrong label, solos", {row["path"] for row in findings if row["finding"] == "label"}, set(wrong_labels)
    )
    for _ in wrong_labels:
        mirkdd.undo(held_out_store)


def measure_accept(held_out_store: Path) -> None:
    sql = """SELECT count(*) FILTER (predicted_probability > $1) / count(*) AS accepted,
        avg((predicted_instrument = instrument)::INT) FILTER (predicted_probability > $1) AS correct
        FROM sounds WHERE origin = 'recorded' AND instrument IS NOT NULL"""
    for threshold in (0.5, 0.9, 0.99):
        [row] = mirkdd.sql(sql, held_out_store, parameters=[threshold]).to_pylist()
        accepted, correct = row["accepted"], row["correct"] or 0
        print(f"Held-out notes above {threshold}: {accepted:.2f} accepted, {correct:.2f} of those correct")


def measure_similar(library_store: Path, notes: Notes, held_out_store: Path) -> None:
    def compute_precision(example: dict, where: str) -> float:
        time_range = {name: example[name] for name in ("start_s", "end_s") if name in example}
        paths = mirkdd.similar(example["path"], library_store, where=where, count=5, **time_range)["path"].to_pylist()
        return float(np.mean([notes.get(path, {}).get("instrument") == example["instrument"] for path in paths]))

    examples = [row | {"path": path} for path, row in notes.items()][:: len(notes) // QUERY_COUNT]
    precisions = [
        compute_precision(example, f"library NOT IN ('copies', '{example['library']}')") for example in examples
    ]
    print(f"similar, a library left out: {np.mean(precisions):.2f} of the top five, {len(precisions)} examples")
    sql = """SELECT path, instrument, start_s, end_s FROM sounds
        WHERE origin = 'recorded' AND instrument IS NOT NULL AND midi IS NOT NULL ORDER BY path, start_s"""
    segments = mirkdd.sql(sql, held_out_store).to_pylist()
    precisions = [
        compute_precision(example, "library <> 'copies'") for example in segments[:: len(segments) // QUERY_COUNT]
    ]
    print(f"similar, held-out notes: {np.mean(precisions):.2f} of the top five, {len(precisions)} examples")


def _print_precision_recall(label: str, detected: set, injected: set) -> None:
    true_positives = len(detected & injected)
    precision, recall = true_positives / max(len(detected), 1), true_positives / len(injected)
    print(f"{label}: {len(injected)} faults, precision {precision:.2f}, recall {recall:.2f}")
