"""Coarse alignment of two runs by their chroma, with jumps for repeats, cuts and excerpts."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
lazy from scipy.ndimage import uniform_filter1d

from mirkdd.retrieval import compute_note_chroma, normalize_chroma
lazy from mirkdd.query import RunNotes

TEMPO_RATIOS = 2 ** np.linspace(-1, 1, 7)
"""The global tempo ratios that are tried. The alignment absorbs up to a further factor of 2."""
DEFAULT_MAX_FRAMES = 480

_FRAME_S = 0.5
_MAX_CELLS = 25_000_000
_TREND_FRAMES = 17
_TREND_WEIGHT = 0.5
_MIN_BASELINE = 0.2
_BASELINE_MARGIN = 0.04
_WARP_PENALTY = 0.3
_JUMP_PENALTY = 5.0
_MIN_SCORE = 0.05
_CHANCE_SCORE = 1.5
_MIN_RELATIVE_GAIN = 0.5
_STEPS = np.array([1, 0, 2])
_STEP_PENALTIES = np.array([0, _WARP_PENALTY, _WARP_PENALTY])


@dataclass(frozen=True)
class ChromaAlignment:
    """The passages of a source run that a target run has too."""

    score: float
    """The correlation along the path in excess of chance, less penalties, per sounding source frame; from 0 to 1."""
    min_score: float
    """The `score` from which the runs count as the same music. It is higher for a short source, as chance is."""
    coverage: float
    """The fraction of the source's sounding frames that are matched."""
    segments: list[np.ndarray]
    """For each continuous passage, corresponding source and target times in seconds, shape (frames, 2)."""

    @property
    def is_match(self) -> bool:
        return self.score >= self.min_score


def compute_run_chroma(notes: RunNotes, frame_s: float) -> np.ndarray:
    """Return the compressed chroma of `notes` from their first onset, shape (frames, 12)."""
    frame_count = max(int(np.ceil(notes.duration_s / frame_s)), 1)
    chroma = compute_note_chroma(
        notes.onset_s,
        notes.offset_s,
        notes.midi,
        frame_rate=1 / frame_s,
        frame_count=frame_count,
        start_s=notes.start_s,
    )
    return np.sqrt(chroma)


def align_chroma(
    source: RunNotes, target: RunNotes, transposition: int, tempo_ratio: float, *, max_frames: int = DEFAULT_MAX_FRAMES
) -> ChromaAlignment:
    """Map each frame of `source` to a frame of `target`, or to none.

    Parameters
    ----------
    transposition
        The semitones by which `target` lies above `source`, modulo 12.
    tempo_ratio
        The approximate tempo of `target` over that of `source`.
    max_frames
        Frames are lengthened so that the shorter run has at most so many, which bounds time and memory.
    """
    durations_s = source.duration_s, target.duration_s * tempo_ratio
    frame_s = max(
        _FRAME_S * tempo_ratio**0.5, min(durations_s) / max_frames, (np.prod(durations_s) / _MAX_CELLS) ** 0.5
    )
    source_chroma = compute_run_chroma(source, frame_s)
    target_chroma = np.roll(compute_run_chroma(target, frame_s / tempo_ratio), -transposition, axis=1)
    is_sounding = source_chroma.max(axis=1) > 0.1
    sounding_count = max(is_sounding.sum(), 1)
    source_features, target_features = _remove_trend(source_chroma), _remove_trend(target_chroma)
    # The reversed target has the same key, harmonies and texture, so it shows the correlation that chance reaches.
    chance_gain = _accumulate_gains(source_features, target_features[::-1], _MIN_BASELINE)[1][-1]
    baseline = _MIN_BASELINE + _BASELINE_MARGIN + chance_gain / sounding_count
    totals, best_totals = _accumulate_gains(source_features, target_features, baseline)
    paths = _trace_paths(totals, best_totals)
    if paths:
        gains = np.array([best_totals[path[-1, 0] + 1] - best_totals[path[0, 0]] for path in paths])
        rates = (gains + _JUMP_PENALTY) / list(map(len, paths))
        paths = list(compress(paths, rates >= _MIN_RELATIVE_GAIN * rates[gains.argmax()]))
    frames_s, starts_s = np.array([frame_s, frame_s / tempo_ratio]), np.array([source.start_s, target.start_s])
    return ChromaAlignment(
        score=float(best_totals[-1] / max(1 - baseline, _MIN_BASELINE) / sounding_count),
        min_score=float(_MIN_SCORE + _CHANCE_SCORE / sounding_count**0.5),
        coverage=float(sum(is_sounding[path[:, 0]].sum() for path in paths) / sounding_count),
        segments=[starts_s + (path + 0.5) * frames_s for path in paths],
    )


def _remove_trend(chroma: np.ndarray) -> np.ndarray:
    """Attenuate the moving average, which mostly shows the key and so correlates between unrelated pieces."""
    return normalize_chroma(chroma - _TREND_WEIGHT * uniform_filter1d(chroma, _TREND_FRAMES, axis=0))


def _accumulate_gains(source: np.ndarray, target: np.ndarray, baseline: float) -> tuple[np.ndarray, np.ndarray]:
    """Run the Viterbi recursion, in which a pair of frames gains its correlation less `baseline`.

    A path advances by 0, 1 or 2 target frames for each source frame. It may begin anywhere, for `_JUMP_PENALTY`.

    Returns
    -------
    totals
        The best gain of paths that end in each pair of frames, shape (source frames + 1, target frames + 2).
    best_totals
        The best gain of paths within each prefix of the source, shape (source frames + 1,).
    """
    totals = np.full((len(source) + 1, len(target) + 2), -np.inf, np.float32)
    np.matmul(source, target.T, out=totals[1:, 2:])
    totals -= baseline
    best_totals = np.zeros(len(source) + 1, np.float32)
    for frame in range(1, len(source) + 1):
        previous = totals[frame - 1]
        incoming = np.maximum(np.maximum(previous[2:], previous[:-2]) - _WARP_PENALTY, previous[1:-1])
        totals[frame, 2:] += np.maximum(incoming, best_totals[frame - 1] - _JUMP_PENALTY)
        best_totals[frame] = max(best_totals[frame - 1], totals[frame].max())
    return totals, best_totals


def _trace_paths(totals: np.ndarray, best_totals: np.ndarray) -> list[np.ndarray]:
    """Return the best paths in source order, each as rows of (source frame, target frame)."""
    paths, frame = [], len(totals) - 1
    while frame:
        if best_totals[frame] == best_totals[frame - 1]:
            frame -= 1
            continue
        path, column = [], int(totals[frame].argmax())
        while True:
            path.append((frame - 1, column - 2))
            frame -= 1
            options = totals[frame, column - _STEPS] - _STEP_PENALTIES
            if options.max() < best_totals[frame] - _JUMP_PENALTY:
                break
            column -= _STEPS[options.argmax()]
        paths.append(np.array(path[::-1]))
    return paths[::-1]
