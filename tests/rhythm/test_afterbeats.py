from types import SimpleNamespace

import numpy as np
import pytest

from mirkdd.rhythm import estimate_rhythm, network
from mirkdd.rhythm.afterbeats import correct_afterbeats
from mirkdd.rhythm.features import Chords, compute_chord_features

HARMONIES = [(36, 60, 64, 67), (41, 60, 65, 69), (43, 59, 62, 67), (45, 60, 64, 69), (38, 62, 65, 69), (43, 59, 62, 67)]


def play_pattern(pattern, beat_s):
    """Return twelve bars of eighth notes, in which ``B`` is the bass and ``c`` a chord."""
    return [
        SimpleNamespace(onset_s=1 + step * beat_s / 2, offset_s=1 + (step + 0.9) * beat_s / 2, midi=midi)
        for step, symbol in enumerate(pattern * 12)
        for midi in HARMONIES[step // len(pattern) % 6][{"B": slice(1), "c": slice(1, 4), ".": slice(0)}[symbol]]
    ]


@pytest.mark.parametrize(
    ("pattern", "beat_s"), [("Bc.cBc.c", 0.5), ("Bc.cBc.c", 0.6), ("Bc.cBc.c", 0.75), ("BcBcBcBc", 0.5)]
)
def test_estimate_rhythm_puts_beats_and_bar_lines_on_bass(pattern, beat_s):
    beats = estimate_rhythm(play_pattern(pattern, beat_s)).beats
    positions = (np.array([beat.time_s for beat in beats]) - 1) / beat_s
    assert np.abs(positions[:, None] - np.arange(0, 48, 2)).min(axis=0).max() < 0.1
    downbeat_positions = positions[[beat.beat == 1 for beat in beats]]
    np.testing.assert_allclose(downbeat_positions, 2 * np.rint(downbeat_positions / 2), atol=0.1)


@pytest.mark.parametrize("pattern", ["B.c.c.", "B.c.B.c.", "cBcBcBcB"])
def test_correct_afterbeats_keeps_on_beat_chords(pattern):
    chords = Chords.from_notes(play_pattern(pattern, 0.6))
    predictions = network.predict_positions(compute_chord_features(chords))
    for actual, expected in zip(correct_afterbeats(chords, predictions), predictions, strict=True):
        np.testing.assert_array_equal(actual, expected)
