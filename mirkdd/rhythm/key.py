"""Estimate the key of a recording from pitch-class profiles: overall, in the bass, at the start and at the end."""

import numpy as np

from mirkdd.nn import load_network
from mirkdd.rhythm.features import Chords
from mirkdd.rhythm.model import Key

_DECAY_CHORDS = 8  # the decay constant of the weights for the start and the end


def compute_key_features(chords: Chords) -> np.ndarray:
    """Return four duration-weighted pitch-class profiles, rotated to each tonic from C upwards, shape (12, 48)."""
    duration_weights = np.sqrt(np.minimum(chords.offset_s - chords.onset_s, 4.0))
    chord_index = np.repeat(np.arange(len(chords.first_note)), chords.sizes)
    bass_weights = 2 ** ((chords.midi.min() - chords.midi) / 6)
    start_weights = np.exp(-chord_index / _DECAY_CHORDS)
    end_weights = np.sqrt(bass_weights) * np.exp(3 * (chord_index - chord_index[-1]) / _DECAY_CHORDS)
    weightings = (1, bass_weights, start_weights, end_weights)
    profiles = np.array([np.bincount(chords.midi % 12, duration_weights * weights, 12) for weights in weightings])
    profiles = np.sqrt(profiles / profiles.sum(axis=1, keepdims=True))
    return np.array([np.roll(profiles, -tonic, axis=1).ravel() for tonic in range(12)])


def estimate_key(chords: Chords) -> Key:
    """Return the most likely of the 24 keys, with a signature from six flats to five sharps, or F sharp major."""
    tonic, minor = divmod(int(load_network("key")(compute_key_features(chords)).argmax()), 2)
    fifths = (7 * tonic - 3 * minor + 5) % 12 - 5
    return Key(-6 if minor and fifths == 6 else fifths, bool(minor))
