"""Splits performances into passages with metrical labels, for the rhythm network.

MusicNet has each note's position in beats, but no time signatures. The metre is model-labelled here from the accents of
the whole score. Where a passage's accents contradict a level, the passage keeps only the shorter levels.
"""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

_TICKS_PER_BEAT = 48
"""The resolution of positions, per MusicNet beat."""
_PASSAGE_TICKS = 72 * _TICKS_PER_BEAT
_MIN_ACCENT_RATIO = 1.05
"""A level exists if its accents exceed those of the level below by this factor."""
_TRIPLE_MARGIN = 0.15
"""By chance alone, the strongest of three accents stands out more than the stronger of two."""


@dataclass(frozen=True)
class Passage:
    """About twenty bars of one performance, in order of onset."""

    title: str
    onset_s: np.ndarray
    offset_s: np.ndarray
    midi: np.ndarray
    program: np.ndarray
    tick: np.ndarray
    """Each note's position in the score, from an origin at which all levels start."""
    levels: tuple[int, ...]
    """The ticks of each metrical level, from the shortest up."""
    max_reliable_level: int
    """The ticks of the longest level that this passage's accents confirm."""


def is_held_out(title: str) -> bool:
    """Return whether `title` is of the one work in six that is held out, with all its movements and recordings."""
    return zlib.crc32(re.split(r", \d\. ", title)[0].encode()) % 6 == 0


def read_performances(path: Path) -> Iterator[dict[str, np.ndarray]]:
    """Yield the columns of each recording in the Parquet table at `path`, in order of onset."""
    table = pq.read_table(path).sort_by([("recording", "ascending"), ("onset_ms", "ascending")])
    columns = {name: table[name].to_numpy() for name in table.column_names}
    for rows in np.split(np.arange(len(table)), np.flatnonzero(np.diff(columns["recording"])) + 1):
        yield {name: values[rows] for name, values in columns.items()}


def split_passages(piece: dict[str, np.ndarray]) -> Iterator[Passage]:
    """Yield the passages of one recording, skipping those that are sparse or not quantised."""
    tick = np.round(piece["onset_beat"] * _TICKS_PER_BEAT).astype(int)
    accents = _compute_accents(tick, piece["duration_beats"], piece["midi"].astype(int))
    levels, phase = _estimate_levels(accents)
    onset_s = piece["onset_ms"] / 1000
    offset_s = onset_s + piece["duration_ms"] / 1000
    for number, passage_accents in enumerate(np.roll(accents, -phase).reshape(-1, _PASSAGE_TICKS)):
        rows = np.flatnonzero((tick - phase) // _PASSAGE_TICKS == number)
        is_on_grid = np.isin((tick[rows] - phase) % 12, (0, 4, 6, 8))  # some scores are not quantised
        if len(np.unique(tick[rows])) < 30 or is_on_grid.mean() < 0.7:
            continue
        reliable_level = levels[0]
        for level in levels[1:]:
            strength, start = _score_grouping(passage_accents, reliable_level, level // reliable_level)
            if (
                start
                or strength < _score_grouping(passage_accents, reliable_level, 5 - level // reliable_level)[0] - 0.05
            ):
                break
            reliable_level = level
        notes = onset_s[rows], offset_s[rows], piece["midi"][rows].astype(int), piece["program"][rows]
        yield Passage(piece["title"][0], *notes, tick[rows] - phase, levels, reliable_level)


def _compute_accents(tick: np.ndarray, beats: np.ndarray, midi: np.ndarray) -> np.ndarray:
    """Return the accent of each tick, which grows with long notes, low notes and changes of harmony."""
    chroma = np.zeros(((tick.max() // _PASSAGE_TICKS + 1) * _PASSAGE_TICKS, 12))
    np.add.at(chroma, (tick, midi % 12), np.sqrt(np.clip(beats, 0.05, 4)) * 2 ** ((60 - midi) / 36))
    cumulative = np.cumsum(chroma, axis=0) - chroma
    change = 0
    for span in (_TICKS_PER_BEAT, 2 * _TICKS_PER_BEAT):
        past, future = cumulative - np.roll(cumulative, span, axis=0), np.roll(cumulative, -span, axis=0) - cumulative
        norms = np.linalg.norm(past, axis=1) * np.linalg.norm(future, axis=1)
        change += 1 - np.abs(past * future).sum(axis=1) / (norms + 1e-6)
    accents = chroma.sum(axis=1) * (0.5 + change)
    return np.minimum(accents, np.quantile(accents[accents > 0], 0.97))


def _estimate_levels(accents: np.ndarray) -> tuple[tuple[int, ...], int]:
    """Return the levels, each grouping the last in twos or threes by accent, and the tick at which all start."""
    levels = [_TICKS_PER_BEAT // 2]
    phase = _score_grouping(accents, 1, levels[0])[1]
    while levels[-1] < 4 * _TICKS_PER_BEAT:
        shifted, step = np.roll(accents, -phase), levels[-1]
        duple_grouping, triple_grouping = _score_grouping(shifted, step, 2), _score_grouping(shifted, step, 3)
        is_triple = triple_grouping[0] > duple_grouping[0] + _TRIPLE_MARGIN and _compute_autocorrelation(
            shifted, step, 3, 9
        ) > _compute_autocorrelation(shifted, step, 2, 4, 8)
        size, (strength, start) = (3, triple_grouping) if is_triple else (2, duple_grouping)
        if step >= _TICKS_PER_BEAT and strength < _MIN_ACCENT_RATIO:
            break
        phase += start * levels[-1]
        levels.append(size * levels[-1])
    return tuple(levels), phase


def _score_grouping(accents: np.ndarray, step: int, size: int) -> tuple[float, int]:
    """In groups of `size` steps, return the ratio of the strongest step's accent to the others', and its index."""
    steps = accents[::step]
    folded = steps[: len(steps) // size * size].reshape(-1, size).sum(axis=0) + 1e-6
    return float(folded.max() * (size - 1) / (folded.sum() - folded.max())), int(folded.argmax())


def _compute_autocorrelation(accents: np.ndarray, step: int, *lags: int) -> float:
    """Return the mean autocorrelation of the accents at `lags`, which are in steps."""
    steps = accents[::step]
    return float(np.mean([steps @ np.roll(steps, lag) for lag in lags]))
