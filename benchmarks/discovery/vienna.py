"""Agreement of `compare` with the match files of the Vienna 4x22 corpus."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np

import mirkdd
from mirkdd.discovery.comparison import compare

_MATCH_LINE = re.compile(
    r"snote\([^,]+,\[.*?\],\d+,(-?\d+):[^,]+,[^,]+,[^,]+,([-\d.]+),.*?-note\(\w+,(\d+),(\d+),\d+,(\d+)"
)
_TICKS_PER_S = 960


def read_match_file(path: Path) -> dict[str, np.ndarray]:
    """Return the bar, position in beats, pitch, onset and velocity of each note, without grace notes."""
    lines = (line for line in path.read_text().splitlines() if "grace" not in line)
    bar, beat, midi, ticks, velocity = np.array(
        [m.groups() for line in lines if (m := _MATCH_LINE.match(line))], float
    ).T
    return {"bar": bar, "beat": beat, "midi": midi, "onset_s": ticks / _TICKS_PER_S, "velocity": velocity}


def estimate_audio_offset_s(match: dict[str, np.ndarray], store: Path, run_id: int) -> float:
    """Return the time of the recording less that of the MIDI file: the commonest lag between notes of one pitch."""
    notes = mirkdd.sql("SELECT onset_s, midi FROM notes WHERE run_id = ?", store, parameters=[run_id])
    lags_s = (notes["onset_s"].to_numpy()[:, None] - match["onset_s"])[
        notes["midi"].to_numpy()[:, None] == match["midi"]
    ]
    counts, edges_s = np.histogram(lags_s, np.arange(-10, 10, 0.02))
    return float(np.median(lags_s[np.abs(lags_s - edges_s[counts.argmax()]) < 0.1]))


def compute_time_map(match: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the score positions, and the mean onset of the notes at each."""
    beats, inverse = np.unique(match["beat"], return_inverse=True)
    return beats, np.bincount(inverse, match["onset_s"]) / np.bincount(inverse)


def measure_pair(store: Path, run_ids: list[int], matches: list[dict[str, np.ndarray]]) -> dict[str, float]:
    """Compare two runs, and score the rows against the match files at the same bar lines."""
    rows = {name: np.array(values, float) for name, values in compare(*run_ids, store).to_pydict().items()}
    (a_beats, a_s), (b_beats, b_s) = map(compute_time_map, matches)
    spans_s = np.column_stack([rows["start_s"], rows["end_s"]])
    spans_beats = np.interp(spans_s, a_s, a_beats, left=np.nan, right=np.nan)
    expected_spans_s = np.interp(spans_beats, b_beats, b_s)
    expected_ratio = np.diff(spans_s)[:, 0] / np.diff(expected_spans_s)[:, 0]
    is_valid = np.isfinite(expected_ratio * rows["tempo_ratio"])
    errors = np.abs(rows["tempo_ratio"] / expected_ratio - 1)[is_valid]
    figures = {
        "coverage": np.diff(spans_s[is_valid]).sum() / np.ptp(a_s),
        "bar_line_error_ms": 1000 * np.median(np.abs(rows["other_start_s"] - expected_spans_s[:, 0])[is_valid]),
        "ratio_r": np.corrcoef(rows["tempo_ratio"][is_valid], expected_ratio[is_valid])[0, 1],
        "ratio_error_percent": 100 * np.median(errors),
        "ratio_within_5_percent": np.mean(errors < 0.05),
    }
    expected_tempo = np.diff(spans_beats)[:, 0] / np.diff(expected_spans_s)[:, 0]
    figures["tempo_r"] = np.corrcoef(rows["b_tempo_bpm"][is_valid], expected_tempo[is_valid])[0, 1]
    in_bar = (matches[1]["onset_s"] >= expected_spans_s[:, :1] - 0.05) & (
        matches[1]["onset_s"] < expected_spans_s[:, 1:] - 0.05
    )
    is_valid &= in_bar.any(axis=1) & np.isfinite(rows["b_level_db"])
    velocity = in_bar[is_valid] @ matches[1]["velocity"] / in_bar[is_valid].sum(axis=1)
    figures["level_r"] = np.corrcoef(rows["b_level_db"][is_valid], velocity)[0, 1]
    return figures


def measure_vienna(store: Path, match_directory: Path) -> None:
    """Print the median and the worst of each figure over all pairs of stored performances, for each piece."""
    runs_by_piece: dict[str, list[tuple[int, dict[str, np.ndarray]]]] = {}
    for run in mirkdd.sql("SELECT id, path FROM runs WHERE is_latest AND path IS NOT NULL", store).to_pylist():
        if (path := match_directory / f"{Path(run['path']).stem}.match").exists():
            match = read_match_file(path)
            match["onset_s"] += estimate_audio_offset_s(match, store, run["id"])
            runs_by_piece.setdefault(path.stem.rsplit("_", 1)[0], []).append((run["id"], match))
    for piece, runs in runs_by_piece.items():
        pairs = [measure_pair(store, *map(list, zip(*pair, strict=True))) for pair in combinations(runs, 2)]
        print(f"{piece}: {len(pairs)} pairs; median (minimum, maximum)")
        for name in pairs[0]:
            values = [pair[name] for pair in pairs]
            print(f"  {name:24} {np.median(values):.3f} ({min(values):.3f}, {max(values):.3f})", flush=True)
