"""Matches proposed notes to the notes that a scene really contains."""

import numpy as np

from mirkdd.engine import FRAME_RATE, Tracks
from mirkdd.synthesis.scenes import Scene


def compute_overlaps(scene: Scene, midi: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """Return the fraction of each span in which each played note sounds at its pitch, shape (spans, played notes).

    Span ``i`` has the pitch ``midi[i]``, and covers the frames from ``start[i]`` up to ``stop[i]``.
    """
    onset, offset, pitch = np.array([(n.onset_s * FRAME_RATE, n.offset_s * FRAME_RATE, n.midi) for n in scene.notes]).T
    overlap = np.minimum(stop[:, None] - 0.5, offset) - np.maximum(start[:, None] - 0.5, onset)
    return np.maximum(overlap, 0) * (midi[:, None] == pitch) / (stop - start)[:, None]


def match_tracks(scene: Scene, tracks: Tracks) -> np.ndarray:
    """Return, for each track, the index of the matching note in ``scene.notes``.

    The index is -1 for a false detection, and for a note that two instruments play in unison.
    """
    if not scene.notes:
        return np.full(len(tracks), -1)
    names = np.array([note.instrument for note in scene.notes])
    overlap = compute_overlaps(scene, tracks.midi, tracks.start, tracks.stop)
    best = overlap.argmax(axis=1)
    same_instrument_overlap = (overlap * (names == names[best, None])).sum(axis=1)
    return np.where((same_instrument_overlap > 0.6) & (overlap.sum(axis=1) - same_instrument_overlap < 0.3), best, -1)
