"""Pieces with reference stems and notes, and the scoring and printing of their separations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

import mirkdd
from mirkdd.evaluation.metrics import compute_note_scores, compute_stem_scores
from mirkdd.formats.note_files import read_notes
from mirkdd.notes import KnownNote, Note

type Scores = dict[str, float]


@dataclass(frozen=True)
class Piece:
    """A recording with reference parts and notes. Scores are averaged per `group`, such as "bach10" or "urmp"."""

    group: str
    rate: int
    players: list[str]
    parts: list[np.ndarray]
    """One array of shape (frames,) or (frames, channels) per player."""
    notes: Sequence[KnownNote]

    @property
    def mixture(self) -> np.ndarray:
        return np.sum(self.parts, axis=0)

    @property
    def stems(self) -> dict[str, np.ndarray]:
        stems: dict[str, np.ndarray] = {}
        for name, part in zip(self.players, self.parts, strict=True):
            stems[name] = stems.get(name, 0) + part
        return stems


@cache
def load_ensemble_pieces(corpus: Path) -> list[Piece]:
    """Load every piece under ``corpus/ensembles``, in name order."""
    pieces = []
    for directory in sorted((corpus / "ensembles").glob("*-*")):
        paths = sorted(directory.glob("*.flac"))
        parts, rates = zip(*(soundfile.read(path, dtype="float32") for path in paths), strict=True)
        players = [path.stem.split("_", 1)[1] for path in paths]
        pieces.append(
            Piece(directory.name.split("-")[0], rates[0], players, list(parts), read_notes(directory / "notes.csv"))
        )
    return pieces


def get_mode_options(piece: Piece, mode: str) -> dict:
    """Return the keyword arguments of `separate` for `mode`: "blind", "named" or "notes"."""
    return {"blind": {}, "named": {"instruments": sorted(piece.players)}, "notes": {"notes": piece.notes}}[mode]


def separate_and_score(piece: Piece, mode: str, *, mixture: np.ndarray | None = None, **options: object) -> Scores:
    """Separate `mixture` (by default `piece.mixture`) in `mode`, and score the result against `piece`."""
    result = mirkdd.separate(
        piece.mixture if mixture is None else mixture, rate=piece.rate, **get_mode_options(piece, mode), **options
    )
    return compute_scores(piece, mode, result.notes, result.stems)


def compute_scores(piece: Piece, mode: str, notes: Sequence[Note], stems: Mapping[str, np.ndarray]) -> Scores:
    """Score estimated `notes` and `stems`. In mode "notes", the note metric is the classifier's top-1 accuracy."""
    if mode == "notes":
        is_correct = [max(note.probabilities, key=note.probabilities.__getitem__) == note.instrument for note in notes]
        scores = {"top1_accuracy": np.mean(is_correct)}
    else:
        scores = compute_note_scores(piece.notes, notes)
    return scores | (compute_stem_scores(piece.stems, stems) if stems else {})


def format_group_means(pieces: Iterable[Piece], scores: Iterable[Scores]) -> dict[str, str]:
    """Format each metric's mean per `Piece.group` as ``first / second``."""
    groups: dict[str, list[Scores]] = defaultdict(list)
    for piece, row in zip(pieces, scores, strict=True):
        groups[piece.group].append(row)
    means = {name: [np.mean([row[name] for row in rows]) for rows in groups.values()] for name in row}
    return {
        name: " / ".join(f"{value:.1f}" if "sdr" in name or "db" in name else f"{value:.3f}" for value in values)
        for name, values in means.items()
    }


def print_table(columns: Sequence[str], rows: Iterable[tuple[str, Mapping[str, str]]]) -> None:
    """Print a Markdown table. Each of `rows` is a label and its cells by column name."""
    print("| |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for label, cells in rows:
        print("|", label, "|", " | ".join(cells.get(column, "") for column in columns), "|", flush=True)
