"""Accuracy on the unmodified real ensembles, and on their solo stems."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

import mirkdd
from benchmarks.accuracy.pieces import (
    Piece,
    Scores,
    format_group_means,
    load_ensemble_pieces,
    print_table,
    separate_and_score,
)
from benchmarks.speed.peer_basic_pitch import transcribe_files
from mirkdd.evaluation.metrics import compute_note_scores
from mirkdd.notes import KnownNote

_METRICS = ("frame_f", "onset_f", "inst_frame_f", "inst_onset_f", "lineup_f", "si_sdr", "si_sdr_any")
_EXCERPT_S = 3


def measure_modes(corpus: Path) -> None:
    pieces = load_ensemble_pieces(corpus)
    print_table(
        _METRICS,
        (
            (mode, format_group_means(pieces, (separate_and_score(piece, mode) for piece in pieces)))
            for mode in ("named", "blind", "notes")
        ),
    )


def score_basic_pitch(pieces: Sequence[Piece]) -> list[Scores]:
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{i}.wav") for i in range(len(pieces))]
        for path, piece in zip(paths, pieces, strict=True):
            soundfile.write(path, piece.mixture, piece.rate, subtype="FLOAT")
        estimated = transcribe_files(paths)
    return [
        compute_note_scores(piece.notes, [KnownNote(*note, "unnamed") for note in notes])
        for piece, notes in zip(pieces, estimated, strict=True)
    ]


def measure_basic_pitch(corpus: Path) -> None:
    pieces = load_ensemble_pieces(corpus)
    print_table(_METRICS[:2], [("Basic Pitch", format_group_means(pieces, score_basic_pitch(pieces)))])


def _score_solo(solo: Piece) -> Scores:
    """Score blind separation of `solo`, and `identify` on each 3 s excerpt in which at least 2 s are active."""
    [name], samples = solo.players, solo.mixture
    result = mirkdd.separate(samples, rate=solo.rate)
    excerpts = samples[: len(samples) - len(samples) % (_EXCERPT_S * solo.rate)].reshape(-1, _EXCERPT_S, solo.rate)
    is_active = (excerpts.std(axis=2) > 0.2 * samples.std()).sum(axis=1) >= 2
    predictions = [mirkdd.identify(excerpt.ravel(), rate=solo.rate).instrument for excerpt in excerpts[is_active]]
    return {
        "one stem": len(result.shares) == 1,
        "sound in the largest stem": max(result.shares.values()),
        "correct instrument": max(result.shares, key=result.shares.__getitem__) == name,
        "identify on 3 s": np.mean([prediction == name for prediction in predictions]),
    }


def measure_solos(corpus: Path) -> None:
    solo_pieces = [
        replace(piece, players=[name], parts=[part])
        for piece in load_ensemble_pieces(corpus)
        for name, part in zip(piece.players, piece.parts, strict=True)
    ]
    cells = format_group_means(solo_pieces, map(_score_solo, solo_pieces))
    print_table(list(cells), [(f"{len(solo_pieces)} solo stems", cells)])
