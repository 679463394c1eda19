"""Metrics for notes, stems and probabilities. The reference is always the first argument."""

from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
lazy from mir_eval.multipitch import compute_num_freqs, compute_num_true_positives
lazy from mir_eval.transcription import match_notes
lazy from scipy.optimize import linear_sum_assignment

from mirkdd.notes import KnownNote, Note

FRAMES_PER_S = 100
OFFSET_RATIO = 0.2
"""The offset tolerance, as a fraction of the reference note's duration."""
MIN_SI_SDR_DB = -20.0
"""The lowest SI-SDR reported, so that one silent stem does not dominate a mean."""

type Notes = Sequence[KnownNote | Note]


def compute_f_measure(match_count: float, reference_count: float, estimate_count: float) -> float:
    """Return the harmonic mean of precision and recall, or 0 if `match_count` is 0."""
    return 2 * match_count / (reference_count + estimate_count) if match_count else 0.0


def compute_note_scores(reference: Notes, estimate: Notes) -> dict[str, float]:
    """Score estimated notes against reference notes, matching frames and notes as mir_eval does.

    Returns
    -------
    dict
        Precisions (``_p``), recalls (``_r``) and F-measures (``_f``), each from 0 to 1. ``frame`` counts the active
        pitches in each 10 ms. ``onset`` counts notes with the correct pitch that start within 50 ms. For ``offset``
        they must also end within 50 ms, or within a fifth of the reference note's duration if that is longer.
        The ``inst_`` scores also require the correct instrument. ``lineup_f`` compares the sets of instruments.
    """
    scores: dict[str, float] = {}
    for level, counts in _count_matches(reference, estimate, lambda note: note.midi).items():
        match_count, reference_count, estimate_count = counts
        scores[f"{level}_p"] = match_count / max(estimate_count, 1)
        scores[f"{level}_r"] = match_count / max(reference_count, 1)
        scores[f"{level}_f"] = compute_f_measure(*counts)
    for level, counts in _count_matches(reference, estimate, lambda note: (note.midi, note.instrument)).items():
        scores[f"inst_{level}_f"] = compute_f_measure(*counts)
    reference_names, estimated_names = ({note.instrument for note in notes} for notes in (reference, estimate))
    common_count = len(reference_names & estimated_names)
    return scores | {"lineup_f": compute_f_measure(common_count, len(reference_names), len(estimated_names))}


def compute_si_sdr(reference: np.ndarray, estimate: np.ndarray) -> float:
    """Return the scale-invariant signal-to-distortion ratio in dB, over all channels of two arrays of equal shape.

    The result is between `MIN_SI_SDR_DB`, which silence receives, and 120 dB.
    """
    reference_energy = _compute_dot_product(reference, reference)
    signal_energy = _compute_dot_product(reference, estimate) ** 2 / reference_energy if reference_energy else 0.0
    if not signal_energy:
        return MIN_SI_SDR_DB
    distortion_energy = max(_compute_dot_product(estimate, estimate) - signal_energy, signal_energy * 1e-12)
    return max(float(10 * np.log10(signal_energy / distortion_energy)), MIN_SI_SDR_DB)


def compute_stem_scores(reference: Mapping[str, np.ndarray], estimate: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Score estimated stems against reference stems, whose sum is the mixture.

    Parameters
    ----------
    reference, estimate
        Samples by instrument name, all of the same shape. `estimate` may also have the key ``residual``.

    Returns
    -------
    dict
        In dB. ``si_sdr`` is the mean over the reference instruments, with the mixture substituted for a missing stem.
        ``si_sdr_any`` ignores the names and uses the best assignment. ``sum_err_db`` is the level, relative to the
        mixture, of the difference between the mixture and the sum of the estimated stems and residual.
    """
    mixture = np.asarray(sum(reference.values()))
    error = sum(estimate.values(), -mixture)
    stems = [samples for name, samples in estimate.items() if name != "residual"]
    stems += [mixture] * (len(reference) - len(stems))
    pairwise_db = np.array([[compute_si_sdr(target, stem) for stem in stems] for target in reference.values()])
    by_name_db = [compute_si_sdr(target, estimate.get(name, mixture)) for name, target in reference.items()]
    error_ratio = _compute_dot_product(error, error) / _compute_dot_product(mixture, mixture)
    return {
        "si_sdr": float(np.mean(by_name_db)),
        "si_sdr_any": float(pairwise_db[linear_sum_assignment(pairwise_db, maximize=True)].mean()),
        "sum_err_db": float(10 * np.log10(error_ratio + 1e-15)),
    }


def compute_calibration_error(is_correct: np.ndarray, confidence: np.ndarray) -> float:
    """Return the expected calibration error: the mean gap between confidence and accuracy, over ten equal bins.

    Both arguments have shape (predictions,).
    """
    bins = np.minimum((confidence * 10).astype(int), 9)
    gap_sums = np.bincount(bins, confidence - is_correct)
    return float(np.abs(gap_sums).sum() / len(is_correct))


def _compute_dot_product(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.einsum("i,i", a.ravel(), b.ravel(), dtype=np.float64))


def _count_matches(
    reference: Notes, estimate: Notes, key: Callable[[KnownNote | Note], Hashable]
) -> dict[str, tuple[int, int, int]]:
    """Return the match, reference and estimate counts for frames, onsets and offsets.

    Only notes with the same `key` can match. Each key gets an id, which mir_eval treats as a pitch.
    """
    key_ids: dict[Hashable, int] = {}
    reference_rows, estimate_rows = (
        np.array([(n.onset_s, n.offset_s, key_ids.setdefault(key(n), len(key_ids))) for n in notes]).reshape(-1, 3)
        for notes in (reference, estimate)
    )
    # mir_eval compares all pairs of notes, so matching one key at a time bounds its memory.
    interval_pairs = [
        [rows[rows[:, 2] == key_id, :2] for rows in (reference_rows, estimate_rows)] for key_id in key_ids.values()
    ]
    counts = {"frame": _count_frame_matches(reference_rows, estimate_rows)}
    for level, offset_ratio in ("onset", None), ("offset", OFFSET_RATIO):
        match_count = sum(_count_note_matches(*pair, offset_ratio=offset_ratio) for pair in interval_pairs)
        counts[level] = match_count, len(reference_rows), len(estimate_rows)
    return counts


def _count_note_matches(reference: np.ndarray, estimate: np.ndarray, *, offset_ratio: float | None) -> int:
    """Return the size of the maximum matching between two sets of intervals of one pitch, each of shape (notes, 2)."""
    pairs = match_notes(reference, np.ones(len(reference)), estimate, np.ones(len(estimate)), offset_ratio=offset_ratio)
    return len(pairs)


def _count_frame_matches(reference: np.ndarray, estimate: np.ndarray) -> tuple[int, int, int]:
    """Count frames by segment: the active keys change only at note boundaries, so each segment is matched once."""
    boundaries = np.unique(np.round(np.vstack([reference, estimate])[:, :2] * FRAMES_PER_S))
    frame_counts = np.diff(boundaries)
    reference_keys, estimate_keys = _list_active_keys(reference, boundaries), _list_active_keys(estimate, boundaries)
    return (
        int(compute_num_true_positives(reference_keys, estimate_keys) @ frame_counts),
        int(compute_num_freqs(reference_keys) @ frame_counts),
        int(compute_num_freqs(estimate_keys) @ frame_counts),
    )


def _list_active_keys(notes: np.ndarray, boundaries: np.ndarray) -> list[np.ndarray]:
    """Return the key ids that are active between consecutive `boundaries`. A unison counts once."""
    segments: list[set[float]] = [set() for _ in boundaries[1:]]
    segment_ranges = boundaries.searchsorted(np.round(notes[:, :2] * FRAMES_PER_S))
    for (start, stop), key_id in zip(segment_ranges, notes[:, 2], strict=True):
        for segment in segments[start:stop]:
            segment.add(key_id)
    return [np.array(list(segment)) for segment in segments]
