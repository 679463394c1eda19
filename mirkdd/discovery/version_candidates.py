"""A shortlist of the runs that may be versions of each run, from an approximate nearest-neighbor index."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy import faiss

from mirkdd.discovery.chroma_alignment import TEMPO_RATIOS, compute_run_chroma
lazy from mirkdd.query import RunNotes

_FRAME_S = 0.25
_BLOCK_S = 1.5
_BLOCK_COUNT = 8
_HOP_S = 1.0
_QUERY_POSITIONS = 16
_QUERY_KEYS = 2
_NEIGHBOR_COUNT = 24
_PROBE_COUNT = 6
_TRAINING_POINTS_PER_LIST = 48
_MEAN_WEIGHT = 0.8
_DIATONIC_PROFILES = np.array([np.roll([3, 0, 2, 0, 3, 2, 0, 3, 0, 2.5, 0, 2], tonic) for tonic in range(12)])


class VersionCandidate(NamedTuple):
    """Another run, with its transposition (modulo 12) and its tempo relative to the run that was queried."""

    run_index: int
    transposition: int
    tempo_ratio: float


class ShingleIndex:
    """An inverted-file index of 12 s chroma windows ("shingles"), each transposed to a common key."""

    def __init__(self, runs: Sequence[RunNotes]) -> None:
        self._cumulative = [
            np.pad(compute_run_chroma(notes, _FRAME_S).cumsum(axis=0), ((1, 0), (0, 0))) for notes in runs
        ]
        centers_s = [np.arange(0, notes.duration_s, _HOP_S) for notes in runs]
        self._run_indices = np.repeat(np.arange(len(runs), dtype=np.int32), list(map(len, centers_s)))
        list_count = max(min(int(2 * len(self._run_indices) ** 0.5), len(self._run_indices) // 256), 1)
        self._index = faiss.index_factory(12 * _BLOCK_COUNT, f"IVF{list_count},SQfp16", faiss.METRIC_INNER_PRODUCT)
        inverted_file = faiss.extract_index_ivf(self._index)
        inverted_file.nprobe = _PROBE_COUNT
        inverted_file.cp.min_points_per_centroid = 1
        stride = max(len(self._run_indices) // (_TRAINING_POINTS_PER_LIST * list_count), 1)
        self._index.train(np.vstack([self._embed(run, times_s[::stride])[0] for run, times_s in enumerate(centers_s)]))
        keys = []
        for run_index, times_s in enumerate(centers_s):
            shingles, run_keys = self._embed(run_index, times_s)
            self._index.add(shingles)
            keys.append(run_keys.astype(np.int8))
        self._keys = np.concatenate(keys)

    def find_candidates(self, run_index: int) -> list[VersionCandidate]:
        """Return the other runs that have shingles like this run's, the most probable version first."""
        duration_s = (len(self._cumulative[run_index]) - 1) * _FRAME_S
        positions, ratios = np.divmod(np.arange(_QUERY_POSITIONS * len(TEMPO_RATIOS)), len(TEMPO_RATIOS))
        centers_s = (positions + 1) * duration_s / (_QUERY_POSITIONS + 1)
        shingles, query_keys = self._embed(run_index, centers_s, TEMPO_RATIOS[ratios], _QUERY_KEYS)
        similarity, neighbors = self._index.search(shingles, _NEIGHBOR_COUNT)
        queries, columns = np.nonzero((neighbors >= 0) & (self._run_indices[neighbors] != run_index) & (similarity > 0))
        hits, weights = neighbors[queries, columns], similarity[queries, columns] ** 6
        hypotheses, inverse = np.unique(
            self._run_indices[hits] * 12 + (self._keys[hits] - query_keys[queries]) % 12, return_inverse=True
        )
        # Each query position votes once for a run, a transposition and a tempo ratio.
        votes = np.zeros((len(hypotheses), len(TEMPO_RATIOS), _QUERY_POSITIONS))
        np.maximum.at(votes, (inverse, ratios[queries // _QUERY_KEYS], positions[queries // _QUERY_KEYS]), weights)
        order = np.argsort(-votes.max(axis=1).sum(axis=1), kind="stable")
        best_ratios = TEMPO_RATIOS[votes.sum(axis=2).argmax(axis=1)]
        return [VersionCandidate(*divmod(int(hypotheses[index]), 12), float(best_ratios[index])) for index in order]

    def _embed(
        self, run_index: int, centers_s: np.ndarray, stretch: np.ndarray | float = 1.0, key_count: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return unit shingles for the `key_count` likeliest keys of each window, and those keys."""
        cumulative = self._cumulative[run_index]
        offsets_s = np.multiply.outer(stretch, (np.arange(_BLOCK_COUNT + 1) - _BLOCK_COUNT / 2) * _BLOCK_S)
        edges = np.rint((centers_s[:, None] + offsets_s) / _FRAME_S).astype(int)
        blocks = np.diff(cumulative.take(edges, axis=0, mode="clip"), axis=1)
        blocks /= np.linalg.norm(blocks, axis=2, keepdims=True) + 1e-3
        keys = np.argsort(-blocks.sum(axis=1) @ _DIATONIC_PROFILES.T, axis=1)[:, :key_count].ravel()
        blocks -= blocks.mean(axis=2, keepdims=True)
        blocks -= _MEAN_WEIGHT * blocks.mean(axis=1, keepdims=True) * blocks.any(axis=2, keepdims=True)
        rotation = (np.arange(12) + keys[:, None, None]) % 12
        shingles = np.take_along_axis(blocks.repeat(key_count, axis=0), rotation, axis=2).reshape(len(keys), -1)
        return shingles / (np.linalg.norm(shingles, axis=1, keepdims=True) + 1e-6), keys
