"""The index for audio queries: one short vector for each second of a recording.

A shingle describes the chroma of a window of `WINDOW_S` by its lowest DCT coefficients over time. It is rotated to
the window's own key, so one comparison covers all transpositions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mirkdd.retrieval.chroma import compute_note_chroma, normalize_chroma

WINDOW_S = 5.0
HOP_S = 1.0
TEMPO_RATIOS = 2 ** np.linspace(-1, 1, 9)
"""The durations of a stored passage, relative to the query's, that are looked up."""

_FRAME_RATE = 10
_COEFFICIENT_WEIGHTS = np.array([0.5, 1, 1, 1, 1, 1])
_SIZE = 12 * len(_COEFFICIENT_WEIGHTS)
_KEY_PROFILE = np.array([3, -1, 1, -1, 2, 1, -1, 2.5, -1, 1.5, -1, 0.5])
_PROBED_KEY_COUNT = 3
_MAX_QUERY_OFFSETS = 9
_CHUNK_ROWS = 4096

SHINGLE = np.dtype([("vector", "i1", _SIZE), ("key", "u1")])
"""`vector` has a norm of 127, or less in near silence. `key` is the pitch class that was rotated to C."""


@dataclass(frozen=True)
class Candidates:
    """Passages that may match an audio query. Each field has shape (candidates,)."""

    run_index: np.ndarray
    start_s: np.ndarray
    """Where the query would begin, from the start of the run."""
    tempo_ratio: np.ndarray
    transposition: np.ndarray
    """Semitones from the query up to the passage, from -5 to 6."""


def compute_shingles(events: np.ndarray, start_s: float) -> np.ndarray:
    """Return a `SHINGLE` for each `HOP_S` from `start_s` to the end of the last event."""
    duration_s = (events["onset_s"] + events["duration_s"]).max(initial=start_s) - start_s
    chroma = _compute_chroma(events, start_s, duration_s)
    vectors = _embed_windows(chroma, slice(None, len(chroma), round(HOP_S * _FRAME_RATE)), WINDOW_S)
    shingles = np.zeros(len(vectors), SHINGLE)
    shingles["key"] = _rank_keys(vectors)[:, 0]
    shingles["vector"] = np.rint(127 * _rotate_to_c(vectors, shingles["key"]))
    return shingles


def find_candidates(events: np.ndarray, duration_s: float, shingles: Sequence[np.ndarray], count: int) -> Candidates:
    """Return the passages whose shingles are closest to some window of a query.

    Parameters
    ----------
    events, duration_s
        The query, which begins at 0 s.
    shingles
        An array of `SHINGLE` for each run.
    count
        Maximum number of candidates.
    """
    probes, offset_s, tempo_ratio, key = _build_probes(_compute_chroma(events, 0, duration_s), duration_s)
    stored = np.concatenate([array.view(np.uint8) for array in shingles]).view(SHINGLE)
    similarity = np.empty(len(stored), np.float32)
    for start in range(0, len(stored), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        (probes @ stored["vector"][rows].astype(np.float32).T).max(axis=0, out=similarity[rows])
    nearest = np.argpartition(-similarity, min(3 * count, len(stored) - 1))[: 3 * count]
    nearest = nearest[np.argsort(-similarity[nearest], kind="stable")]
    probe = (stored["vector"][nearest].astype(np.float32) @ probes.T).argmax(axis=1)

    first_rows = np.cumsum([0, *map(len, shingles)])
    run_index = first_rows.searchsorted(nearest, side="right") - 1
    start_s = (nearest - first_rows[run_index]) * HOP_S - offset_s[probe] * tempo_ratio[probe]
    transposition = (stored["key"][nearest] - key[probe] + 5) % 12 - 5
    cells = np.column_stack([run_index, start_s // max(1.5, duration_s / 8), transposition])
    distinct = np.sort(np.unique(cells, axis=0, return_index=True)[1])[:count]
    return Candidates(run_index[distinct], start_s[distinct], tempo_ratio[probe][distinct], transposition[distinct])


def _build_probes(chroma: np.ndarray, duration_s: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the vector, offset in seconds, tempo ratio and key of each window of a query that is looked up."""
    probes = []
    for ratio in TEMPO_RATIOS:
        window_s, step_s = WINDOW_S / ratio, HOP_S / ratio / 3
        slack_s = max(duration_s - window_s - 2 * step_s, 0)
        anchors_s = np.linspace(0, slack_s, min(1 + round(slack_s / window_s), _MAX_QUERY_OFFSETS // 3))
        offset_s = (anchors_s[:, None] + np.arange(3) * step_s).ravel()
        vectors = _embed_windows(chroma, np.rint(offset_s * _FRAME_RATE).astype(int), window_s)
        probes += [
            (_rotate_to_c(vectors, key), offset_s, np.full(len(key), ratio), key)
            for key in _rank_keys(vectors)[:, :_PROBED_KEY_COUNT].T
        ]
    vectors, offset_s, ratios, keys = map(np.concatenate, zip(*probes, strict=True))
    return vectors, offset_s, ratios, keys


def _compute_chroma(events: np.ndarray, start_s: float, duration_s: float) -> np.ndarray:
    chroma = compute_note_chroma(
        events["onset_s"],
        events["onset_s"] + events["duration_s"],
        events["midi"],
        frame_rate=_FRAME_RATE,
        frame_count=int(np.ceil(duration_s * _FRAME_RATE)),
        start_s=start_s,
        weights=events["activation"] / 100,
    )
    return normalize_chroma(np.sqrt(chroma), floor=0.2)


def _embed_windows(chroma: np.ndarray, starts: np.ndarray | slice, window_s: float) -> np.ndarray:
    """Return unit vectors of shape (windows, coefficients, 12). Frames past the end count as silence."""
    length = round(window_s * _FRAME_RATE)
    phase = np.pi * (np.arange(length) + 0.5) / length
    basis = np.cos(np.arange(len(_COEFFICIENT_WEIGHTS))[:, None] * phase) * _COEFFICIENT_WEIGHTS[:, None] / length
    windows = sliding_window_view(np.pad(chroma, ((0, 2 * length), (0, 0))), length, axis=0)[starts]
    vectors = basis.astype(np.float32) @ windows.swapaxes(1, 2)
    return vectors / np.sqrt(np.square(vectors).sum(axis=(1, 2), keepdims=True) + 1e-3)


def _rank_keys(vectors: np.ndarray) -> np.ndarray:
    """Return the 12 tonics of each window, the most likely first."""
    profiles = _KEY_PROFILE[(np.arange(12)[:, None] - np.arange(12)) % 12]
    return np.argsort(-vectors[:, 0] @ profiles, axis=1, kind="stable")


def _rotate_to_c(vectors: np.ndarray, key: np.ndarray) -> np.ndarray:
    return np.take_along_axis(vectors, (key[:, None, None] + np.arange(12)) % 12, axis=2).reshape(-1, _SIZE)
