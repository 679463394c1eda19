"""Files and labels with known faults, made from the corpus's notes."""

import csv
import shutil
from pathlib import Path

import numpy as np
import soundfile
import soxr

from mirkdd.pitch import midi_to_note_name

COPY_KINDS = ("mp3", "ogg", "softer", "resampled", "padded", "same bytes")
PITCH_ERRORS = (-12, -2, -1, 1, 2, 12)
"""The injected pitch errors, in semitones."""


def read_note_manifest(corpus: Path) -> dict[str, dict[str, str]]:
    """Return the rows of the corpus's notes.csv, keyed by absolute path."""
    with (corpus / "notes" / "notes.csv").open(encoding="utf-8") as file:
        return {str(corpus / "notes" / row["path"]): row for row in csv.DictReader(file)}


def write_duplicates(
    notes: dict[str, dict[str, str]], directory: Path, count_per_kind: int, seed: int
) -> dict[str, tuple[str, str]]:
    """Write `count_per_kind` correctly named duplicates of each kind, and return (kind, original) by path."""
    directory.mkdir()
    duplicates = {}
    for index, original in enumerate(
        np.random.default_rng(seed).choice(list(notes), count_per_kind * len(COPY_KINDS), False)
    ):
        kind, row = COPY_KINDS[index % len(COPY_KINDS)], notes[original]
        stem = directory / f"{row['instrument']}_{midi_to_note_name(int(row['midi']))}_{row['technique']}_copy{index}"
        duplicates[str(_write_duplicate(Path(original), stem, kind))] = kind, str(original)
    return duplicates


def corrupt_labels(notes: dict[str, dict[str, str]], fraction: float, seed: int) -> dict[str, dict[str, str]]:
    """Return manifest rows with the libraries' pitches, and a `fraction` each of wrong instruments and pitches."""
    rng = np.random.default_rng(seed)
    instruments = sorted({row["instrument"] for row in notes.values()})
    corrupted = {}
    for path, row in notes.items():
        instrument, midi = row["instrument"], int(row["library_midi"] or row["midi"])
        if rng.random() < fraction:
            instrument = rng.choice([name for name in instruments if name != instrument])
        if rng.random() < fraction:
            midi = int(row["midi"]) + rng.choice(PITCH_ERRORS)
        corrupted[path] = {"path": path, "library": row["library"], "instrument": str(instrument), "midi": str(midi)}
    return corrupted


def _write_duplicate(original: Path, stem: Path, kind: str) -> Path:
    if kind == "same bytes":
        return Path(shutil.copyfile(original, stem.with_suffix(original.suffix)))
    samples, rate = soundfile.read(original)
    path = stem.with_suffix(f".{kind}" if kind in ("mp3", "ogg") else ".wav")
    if kind == "softer":
        samples = samples / 4
    elif kind == "resampled":
        samples, rate = soxr.resample(samples, rate, 22_050), 22_050
    elif kind == "padded":
        samples = np.concatenate([np.zeros_like(samples[: rate // 7]), samples / np.abs(samples).max()])
    soundfile.write(path, samples, rate, compression_level=0.7 if kind in ("mp3", "ogg") else None)
    return path
