"""Accuracy on realistic recordings: a measured hall, concerts, piano and singing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import fftconvolve

import mirkdd
from benchmarks.accuracy.pieces import (
    Piece,
    Scores,
    format_group_means,
    load_ensemble_pieces,
    print_table,
    separate_and_score,
)
from mirkdd import audio
from mirkdd.evaluation.metrics import compute_note_scores
from mirkdd.formats.note_files import read_notes
from mirkdd.notes import Player

_MIN_CONFIDENCE = 0.9


def load_hall_pieces(corpus: Path) -> list[Piece]:
    """Return the ensembles convolved with the corpus's hall response. Players alternate between its two channels."""
    responses, rate = soundfile.read(corpus / "hall.flac")

    def convolve_part(piece: Piece, part_index: int) -> np.ndarray:
        response = audio.resample(responses[:, part_index % 2], rate, piece.rate)
        response = response[max(np.argmax(np.abs(response) > 0.2 * np.abs(response).max()) - 8, 0) :]
        return fftconvolve(piece.parts[part_index], response / np.linalg.norm(response))[: len(piece.parts[part_index])]

    return [
        replace(piece, parts=[convolve_part(piece, part_index) for part_index in range(len(piece.parts))])
        for piece in load_ensemble_pieces(corpus)
    ]


def measure_hall(corpus: Path) -> None:
    pieces, metrics = (
        load_hall_pieces(corpus),
        ("frame_f", "onset_f", "inst_frame_f", "lineup_f", "si_sdr", "si_sdr_any"),
    )
    print_table(
        metrics,
        (
            (mode, format_group_means(pieces, (separate_and_score(piece, mode) for piece in pieces)))
            for mode in ("named", "blind", "notes")
        ),
    )


def _score_lineup(players: Sequence[str], estimated: Sequence[Player]) -> Scores:
    reference_counts, estimated_counts = Counter(players), Counter(player.instrument for player in estimated)
    confident_counts = Counter(player.instrument for player in estimated if player.confidence >= _MIN_CONFIDENCE)
    f_measure = (
        2 * (reference_counts & estimated_counts).total() / (reference_counts.total() + estimated_counts.total())
    )
    return {
        "players_f": f_measure,
        "exact": reference_counts == estimated_counts,
        "confident": confident_counts.total(),
        "confident and correct": (confident_counts & reference_counts).total(),
    }


def measure_recordings(directory: Path) -> None:
    """Print line-up and note scores for each set of recordings in `directory`.

    Each piece is a subdirectory ``<set>-<title>`` with ``mix.*``, ``players.txt`` and optionally ``notes.csv``.
    """
    scores_by_set = defaultdict(list)
    for piece in sorted(directory.glob("*-*")):
        result = mirkdd.separate(next(piece.glob("mix.*")), notes_only=True)
        scores = _score_lineup((piece / "players.txt").read_text().split(), result.lineup)
        if (piece / "notes.csv").exists():
            scores |= compute_note_scores(read_notes(piece / "notes.csv"), result.notes)
        scores_by_set[piece.name.split("-")[0]].append(scores)

    def format_cells(rows: list[Scores]) -> dict[str, str]:
        counts = {name: str(sum(row[name] for row in rows)) for name in ("confident", "confident and correct")}
        return {name: f"{np.mean([row[name] for row in rows]):.3f}" for name in rows[0]} | counts

    columns = ("players_f", "exact", "confident", "confident and correct", "frame_f", "onset_f", "inst_frame_f")
    print_table(columns, ((f"{len(rows)} `{name}`", format_cells(rows)) for name, rows in scores_by_set.items()))


def measure_clips(corpus: Path) -> None:
    correct = defaultdict(list)
    for path in sorted((corpus / "solos").glob("*/*")):
        correct[path.parent.name].append(mirkdd.identify(path).instrument == path.parent.name)
    correct["all"] = [outcome for outcomes in correct.values() for outcome in outcomes]
    print_table(
        list(correct),
        [("`identify` accuracy", {name: f"{np.mean(outcomes):.2f}" for name, outcomes in correct.items()})],
    )
