"""The rhythm network: two bidirectional GRU layers that predict each chord's position in its beat and its bar."""

from typing import NamedTuple

import numpy as np

from mirkdd.nn import load_network, softmax

PHASE_COUNT = 24
"""The number of positions in a beat. One more class stands for a chord that is off this grid, or a false detection."""
PERIODS_S = np.geomspace(0.28, 2.0, 18)
"""The classes of beat duration."""
BAR_POSITIONS = tuple((beat_count, beat) for beat_count in (1, 2, 3, 4) for beat in range(beat_count))
"""The classes of bar position, as pairs of the number of beats in the bar and the index of the beat."""


class RhythmPredictions(NamedTuple):
    """The class probabilities of each output head, shape (chords, classes)."""

    phase: np.ndarray
    period: np.ndarray
    bar_position: np.ndarray
    division: np.ndarray
    """Whether the beat divides in two or in three."""


HEAD_SIZES = (PHASE_COUNT + 1, len(PERIODS_S), len(BAR_POSITIONS), 2)
"""The number of classes of each output head."""
_HEAD_NAMES = ("phase", "period", "bar_place", "division")  # as stored in the weight file, whose hash covers them
CLASSES = tuple(f"{head}_{index}" for head, size in zip(_HEAD_NAMES, HEAD_SIZES, strict=True) for index in range(size))


def predict_positions(features: np.ndarray) -> RhythmPredictions:
    """Run the network on the result of `compute_chord_features`, shape (chords, features)."""
    logits = load_network("rhythm")(features[None])[0]
    return RhythmPredictions(*map(softmax, np.split(logits, np.cumsum(HEAD_SIZES)[:-1], axis=1)))
