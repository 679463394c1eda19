"""Detection of files with the same recording in different bytes: re-encoded, resampled, attenuated or delayed.

A k-d tree over descriptors that are invariant to such changes proposes a few candidate pairs for each sound, and
waveform correlation confirms them. The cost therefore grows with the number of sounds, not with the number of pairs.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
from scipy import fft
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from mirkdd.audio import resample
from mirkdd.descriptors import feature_matrix
from mirkdd.progress import Progress
from mirkdd.store import MAX_SOUND_DURATION_S, open_source

_DESCRIPTOR_TOLERANCES = {
    "amplitude_by_interval": 0.15,
    "spectrum_centroid_oct_by_interval": 0.2,
    "spectrum_centroid_oct": 0.05,
}
"""The approximate largest change of each descriptor under lossy encoding, in the units of the feature matrix."""
_LENGTH_TOLERANCE_OCT = 0.05
_SEARCH_RADIUS = 2.0
_NEIGHBOR_COUNT = 5
_MAX_SPECTRUM_DISTANCE = 0.1
_RATE = 16_000
_BASELINE_CORRELATION = (
    0.8  # the correlation of two takes of a steady tone may approach this; that of copies is over 0.99
)
_MIN_SCORE = 0.5

FINGERPRINT_COLUMNS = (*_DESCRIPTOR_TOLERANCES, "length_s", "spectrum_envelope_db")


def find_candidate_pairs(sounds: pa.Table) -> dict[tuple[int, int], float]:
    """Return the pairs of ``file_id`` whose sounds have nearly equal descriptors, with their minimum distance.

    `sounds` must have ``file_id`` and the `FINGERPRINT_COLUMNS`.
    """
    length = np.log2(sounds["length_s"].fill_null(0).to_numpy() + 0.01)[:, None] / _LENGTH_TOLERANCE_OCT
    points = np.hstack(
        [length, *(feature_matrix(sounds, [name]) / tolerance for name, tolerance in _DESCRIPTOR_TOLERANCES.items())]
    )
    distances, neighbors = KDTree(points).query(
        points, _NEIGHBOR_COUNT + 1, distance_upper_bound=_SEARCH_RADIUS, workers=-1
    )
    rows, ranks = np.nonzero(np.isfinite(distances))
    distances, neighbors = distances[rows, ranks], neighbors[rows, ranks]
    spectra = 10 ** (1.5 * feature_matrix(sounds, ["spectrum_envelope_db"]))  # amplitudes, since a unit is 30 dB
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True)
    file_ids = sounds["file_id"].to_numpy()
    spectrum_distances = np.linalg.norm(spectra[rows] - spectra[neighbors], axis=1)
    is_similar = (file_ids[rows] != file_ids[neighbors]) & (spectrum_distances < _MAX_SPECTRUM_DISTANCE)
    pairs = np.sort([file_ids[rows[is_similar]], file_ids[neighbors[is_similar]]], axis=0).T.tolist()
    candidates = sorted(zip(distances[is_similar].tolist(), pairs, strict=True), reverse=True)
    return {(first, second): distance for distance, (first, second) in candidates}


def confirm_pairs(
    pairs: Mapping[tuple[int, int], float], sources: Mapping[int, Sequence], progress: Progress | None
) -> dict[tuple[int, int], float]:
    """Return the `pairs` that are probable copies, with scores from 0.5 to 1.

    `sources` maps each file id to the arguments of `open_source`. If a file is missing, the pair's distance decides.
    """

    @lru_cache(maxsize=32)
    def load_waveform(file_id: int) -> np.ndarray | None:
        recording = open_source(*sources[file_id], end_s=MAX_SOUND_DURATION_S)
        return resample(recording.read_mono(), recording.rate, _RATE) if recording else None

    scores = {}
    for index, pair in enumerate(sorted(pairs)):
        if progress:
            progress("comparing", index, len(pairs))
        first, second = map(load_waveform, pair)
        if first is None or second is None:
            scores[pair] = _MIN_SCORE if pairs[pair] < _SEARCH_RADIUS / 2 else 0
        else:
            scores[pair] = min(
                (compute_peak_correlation(first, second) - _BASELINE_CORRELATION) / (1 - _BASELINE_CORRELATION), 1
            )
    return {pair: score for pair, score in scores.items() if score >= _MIN_SCORE}


def compute_peak_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the envelope peak of the normalised cross-correlation: 1 for copies at any gain, polarity or delay."""
    first, second = (signal - signal.mean(dtype=float) for signal in (first, second))
    size = fft.next_fast_len(len(first) + len(second))
    analytic = 2 * fft.ifft(fft.rfft(first, size) * fft.rfft(second, size).conj(), size)
    return float(np.abs(analytic).max() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-30))


def assign_originals(
    scores: Mapping[tuple[int, int], float], ids_by_age: Sequence[int]
) -> dict[int, tuple[int, float]]:
    """Map each copy's file id to the id of its original and to its highest score.

    The pairs in `scores` form connected components. The original of each is its first file in `ids_by_age`.
    """
    if not scores:
        return {}
    best_scores = {file: score for pair, score in sorted(scores.items(), key=lambda item: item[1]) for file in pair}
    adjacency = coo_array((list(scores.values()), np.transpose(list(scores))), shape=(max(best_scores) + 1,) * 2)
    components = connected_components(adjacency, directed=False)[1]
    original_ids = {components[file]: file for file in reversed(ids_by_age) if file in best_scores}
    return {
        file: (original_ids[components[file]], score)
        for file, score in best_scores.items()
        if original_ids[components[file]] != file
    }
