"""Chroma features: the strength of each of the 12 pitch classes over time. Column 0 is C."""

import numpy as np


def compute_note_chroma(
    onset_s: np.ndarray,
    offset_s: np.ndarray,
    midi: np.ndarray,
    *,
    frame_rate: float,
    frame_count: int,
    start_s: float = 0.0,
    weights: np.ndarray | float = 1.0,
    bin_count: int = 12,
) -> np.ndarray:
    """Sum the fraction of each frame that each note covers, by pitch class.

    Parameters
    ----------
    onset_s, offset_s, midi
        The notes, shape (notes,). Whatever lies outside the frames is ignored.
    frame_rate
        Frames per second.
    frame_count
        Number of frames. Frame ``i`` begins at ``start_s + i / frame_rate``.
    weights
        A factor for each note.
    bin_count
        Pitches are folded modulo this. A multiple of 12 keeps that many semitones apart.

    Returns
    -------
    Float32 array of shape (frame_count, bin_count), which is 0 where no note sounds.
    """
    changes = np.zeros((frame_count + 2) * bin_count)
    for time_s, step in ((onset_s, weights), (offset_s, -weights)):
        frame, fraction = np.divmod(np.clip((np.asarray(time_s) - start_s) * frame_rate, 0, frame_count), 1)
        index = frame.astype(int) * bin_count + np.asarray(midi, int) % bin_count
        changes += np.bincount(index, step * (1 - fraction), len(changes))
        changes += np.bincount(index + bin_count, step * fraction, len(changes))
    return changes.reshape(-1, bin_count).cumsum(axis=0)[:frame_count].clip(0).astype(np.float32)


def normalize_chroma(chroma: np.ndarray, *, floor: float = 0.1) -> np.ndarray:
    """Center each frame and scale it to unit length, so that the dot product of two frames is their correlation.

    Parameters
    ----------
    chroma
        Shape (..., bins).
    floor
        The norm below which a frame shrinks toward zero instead. A silent frame becomes zero.
    """
    centered = chroma - chroma.mean(axis=-1, keepdims=True)
    return centered / np.sqrt(np.vecdot(centered, centered)[..., None] + floor**2)


def subtract_local_mean(chroma: np.ndarray, *, radius: int, fraction: float) -> np.ndarray:
    """Subtract a `fraction` of the mean of the frames within `radius`, so that change counts for more than key.

    `chroma` has shape (..., frames, bins), and so has the result.
    """
    frames = np.arange(chroma.shape[-2])
    is_near = np.abs(frames[:, None] - frames) <= radius
    return chroma - (is_near * (fraction / is_near.sum(axis=1, keepdims=True))).astype(np.float32) @ chroma
