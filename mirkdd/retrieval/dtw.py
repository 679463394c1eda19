"""Subsequence dynamic time warping of one query against many target segments at once."""

import numpy as np


def align_subsequences(similarity: np.ndarray, *, warp_penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Find the best path of a whole query through any part of each target.

    Each query frame is paired with one target frame. From one query frame to the next, the path advances by one
    target frame, or by zero or two at the cost of `warp_penalty`.

    Parameters
    ----------
    similarity
        Shape (query frames, targets, target frames).
    warp_penalty
        In the unit of `similarity`.

    Returns
    -------
    scores
        The sum of the similarities on each best path, less its penalties, per query frame. Shape (targets,).
    paths
        The target frame of each query frame, shape (targets, query frames).
    """
    query_length, target_count, target_length = similarity.shape
    totals = np.full((query_length, target_count, target_length + 2), -np.inf, similarity.dtype)
    totals[0, :, 2:] = similarity[0]
    for previous, current, row in zip(totals, totals[1:, :, 2:], similarity[1:], strict=False):
        np.maximum(previous[:, 2:], previous[:, :-2], out=current)
        current -= warp_penalty
        np.maximum(current, previous[:, 1:-1], out=current)
        current += row

    paths = np.empty((target_count, query_length), int)
    paths[:, -1] = totals[-1].argmax(axis=1)
    targets, steps, penalties = np.arange(target_count)[:, None], np.array([1, 0, 2]), [0, warp_penalty, warp_penalty]
    for frame in range(query_length - 1, 0, -1):
        options = totals[frame - 1, targets, paths[:, frame, None] - steps] - penalties
        paths[:, frame - 1] = paths[:, frame] - steps[options.argmax(axis=1)]
    return totals[-1].max(axis=1) / query_length, paths - 2
