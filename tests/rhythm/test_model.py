import numpy as np
import pytest

from mirkdd.rhythm import Bar, Beat, Key, Metre, Rhythm


@pytest.fixture
def rhythm():
    """A pickup, a bar of 3/4, and a bar of 6/8 at half the speed."""
    bars = [Bar(0, 1, Metre(3, 4), Key(), pickup=True), Bar(1, 3, Metre(3, 4), Key()), Bar(2, 3, Metre(6, 8), Key(2))]
    return Rhythm(bars, np.array([1.0, 3.0, 6.0]), np.array([0.0, 4.0, 7.0]))


def test_beats_follow_pickup_and_metre_changes(rhythm):
    assert rhythm.beats == ((1, 0, 3), (1.5, 1, 1), (2, 1, 2), (2.5, 1, 3), (3, 2, 1), Beat(4.5, 2, 2))


def test_tempo_map_is_invertible_beyond_anchors(rhythm):
    assert rhythm.quarters([0, 2, 8]).tolist() == [-2, 2, 9]
    assert rhythm.seconds([-2, 2, 9]).tolist() == [0, 2, 8]


def test_locate_onsets_assigns_slightly_early_note_to_next_bar(rhythm: Rhythm):
    assert rhythm.locate_onsets([1.25, 1.47, 2.25, 5.25]) == [(0, 3.5), (1, 1), (1, 2.5), (2, 2.5)]


@pytest.mark.parametrize(
    ("key", "name"), [(Key(), "C major"), (Key(-5, True), "Bb minor"), (Key(6), "F# major"), (Key(4, True), "C# minor")]
)
def test_key_formats_as_tonic_and_mode(key, name):
    assert str(key) == name
