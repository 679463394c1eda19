"""MusicNet's performed scores as runs, with simulated transcription errors."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from mirkdd.query.performances import RunNotes

_SPURIOUS_INTERVALS = [-12, 12, 12, 19, 7, 1, -1, 2]


def read_performed_scores(corpus: Path) -> dict[int, dict[str, np.ndarray]]:
    """Return the columns of each recording's notes, by MusicNet id."""
    table = pq.read_table(corpus / "training/performed-scores.parquet").sort_by("recording")
    columns = {name: table[name].to_numpy() for name in table.column_names}
    recordings, starts, counts = np.unique(columns["recording"], return_index=True, return_counts=True)
    return {
        int(recording): {name: column[start : start + count] for name, column in columns.items()}
        for recording, start, count in zip(recordings, starts, counts, strict=True)
    }


def simulate_run(
    score: dict[str, np.ndarray], generator: np.random.Generator, error_rate: float, max_duration_s: float
) -> RunNotes:
    """Drop and add a fraction `error_rate` of the notes, and perturb the times, the key and the tempo."""
    indices = np.flatnonzero(score["onset_ms"] < 1000 * max_duration_s)
    spurious = generator.choice(indices, int(error_rate * len(indices)))
    indices = np.concatenate([spurious, indices[generator.random(len(indices)) > error_rate]])
    midi = score["midi"][indices] + generator.integers(-5, 7)
    midi[: len(spurious)] += generator.choice(_SPURIOUS_INTERVALS, len(spurious))
    stretch = generator.uniform(0.85, 1.15) / 1000
    onset_s = stretch * score["onset_ms"][indices] + generator.normal(0, 0.012, len(indices))
    offset_s = onset_s + stretch * score["duration_ms"][indices] * generator.lognormal(0, 0.35, len(indices))
    order = np.argsort(onset_s)
    return RunNotes(onset_s[order], offset_s[order], midi[order], score["program"][indices][order], order)
