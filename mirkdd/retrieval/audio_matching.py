"""Align an audio query with shortlisted passages, on their pitch classes, pitches and attacks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mirkdd.retrieval.chroma import compute_note_chroma, normalize_chroma, subtract_local_mean
from mirkdd.retrieval.dtw import align_subsequences
from mirkdd.retrieval.events import concatenate_events

_BATCH_SIZE = 50
_MAX_FRAME_RATE = 10
_MAX_FRAME_COUNT = 120
_MARGIN = 0.35  # of the query's length, on each side of a candidate
_LOOKBACK_S = 6.0  # for events that began before a segment
_WARP_PENALTY = 0.25
_MEAN_RADIUS = 20  # frames
_MEAN_FRACTION = 0.5
_ATTACK_FRAMES = 4
_OCTAVE_COUNT = 4
_CHROMA_WEIGHT, _PITCH_WEIGHT, _ATTACK_WEIGHT = 0.35, 0.4, 0.25


@dataclass(frozen=True)
class Alignments:
    """The best alignment in each candidate. Each field has shape (candidates,)."""

    score: np.ndarray
    """Mean correlation of the aligned frames, less the penalties for warping; at most 1."""
    start_s: np.ndarray
    end_s: np.ndarray


def align_candidates(
    query: np.ndarray,
    duration_s: float,
    targets: Sequence[np.ndarray],
    start_s: np.ndarray,
    tempo_ratio: np.ndarray,
    transposition: np.ndarray,
) -> Alignments:
    """Align a query with each candidate passage.

    Parameters
    ----------
    query, duration_s
        The events of the query, which begins at 0 s.
    targets
        For each candidate, the events of its run.
    start_s, tempo_ratio, transposition
        For each candidate: its estimated start in its file, its duration over the query's, and the semitones from the
        query up to it.
    """
    frame_count = min(round(duration_s * _MAX_FRAME_RATE), _MAX_FRAME_COUNT)
    frame_s, margin = duration_s / frame_count, round(frame_count * _MARGIN)
    target_frame_s = frame_s * tempo_ratio
    origin_s = start_s - margin * target_frame_s
    query_features = _compute_features([query], np.zeros(1), np.array([frame_s]), np.zeros(1, int), frame_count)[0]
    score, paths = np.empty(len(targets)), np.empty((len(targets), frame_count), int)
    for first in range(0, len(targets), _BATCH_SIZE):
        batch = slice(first, first + _BATCH_SIZE)
        features = _compute_features(
            targets[batch], origin_s[batch], target_frame_s[batch], transposition[batch], frame_count + 2 * margin
        )
        similarity = (query_features @ features.reshape(-1, features.shape[2]).T).reshape(
            frame_count, len(features), -1
        )
        score[batch], paths[batch] = align_subsequences(similarity, warp_penalty=_WARP_PENALTY)
    return Alignments(score, origin_s + paths[:, 0] * target_frame_s, origin_s + (paths[:, -1] + 1) * target_frame_s)


def _compute_features(
    runs: Sequence[np.ndarray], origin_s: np.ndarray, frame_s: np.ndarray, transposition: np.ndarray, frame_count: int
) -> np.ndarray:
    """Render a segment of each run in the query's key and tempo, shape (segments, frames, features)."""
    bounds_s = np.column_stack([origin_s - _LOOKBACK_S, origin_s + frame_count * frame_s]).astype(np.float32)
    parts = [run[slice(*run["onset_s"].searchsorted(bounds))] for run, bounds in zip(runs, bounds_s, strict=True)]
    events, segment = concatenate_events(parts), np.arange(len(parts)).repeat([len(part) for part in parts])
    onset = (events["onset_s"] - origin_s[segment]) / frame_s[segment]
    offset, activation = onset + events["duration_s"] / frame_s[segment], events["activation"] / 100
    midi = events["midi"] - transposition[segment]

    def render(first: np.ndarray, last: np.ndarray, weights: np.ndarray, bin_count: int) -> np.ndarray:
        first, last = (segment * frame_count + frame.clip(0, frame_count) for frame in (first, last))
        return compute_note_chroma(
            first, last, midi, frame_rate=1, frame_count=len(parts) * frame_count, weights=weights, bin_count=bin_count
        ).reshape(len(parts), frame_count, bin_count)

    def emphasize_change(values: np.ndarray) -> np.ndarray:
        values = normalize_chroma(np.sqrt(values), floor=0.2)
        return normalize_chroma(subtract_local_mean(values, radius=_MEAN_RADIUS, fraction=_MEAN_FRACTION), floor=0.3)

    pitches = render(onset, offset, activation, 12 * _OCTAVE_COUNT)
    attacks = render(onset - 1, onset + _ATTACK_FRAMES - 1, activation * events["attack"] / 100, 12)
    channels = [
        emphasize_change(np.add.reduce(np.split(pitches, _OCTAVE_COUNT, axis=2))) * _CHROMA_WEIGHT**0.5,
        emphasize_change(pitches) * _PITCH_WEIGHT**0.5,
        normalize_chroma(np.sqrt(attacks), floor=0.4) * _ATTACK_WEIGHT**0.5,
    ]
    return np.concatenate(channels, axis=2)
