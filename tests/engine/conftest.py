import numpy as np
import pytest

from mirkdd import audio
from mirkdd.engine.multipitch.tracks import Tracks
from mirkdd.pitch import midi_to_hz
from mirkdd.resources import DATA_DIRECTORY
from mirkdd.store.knowledge import load_knowledge


@pytest.fixture(scope="session")
def knowledge():
    return load_knowledge()


@pytest.fixture(scope="session")
def demo():
    return audio.load(DATA_DIRECTORY / "demo.flac")


@pytest.fixture(scope="session")
def tone():
    """Return a function that synthesises a tone with partial amplitudes of 1 / h and 20 ms ramps, `total_s` long."""

    def synthesize_tone(midi, onset_s=0.2, offset_s=1.2, total_s=1.5, rate=16_000):
        time = np.arange(int(total_s * rate)) / rate
        f0_hz = midi_to_hz(float(midi))
        wave = sum(np.sin(2 * np.pi * h * f0_hz * time) / h for h in range(1, 13) if h * f0_hz < 0.45 * rate)
        return (0.1 * wave * np.clip(np.minimum(time - onset_s, offset_s - time) / 0.02, 0, 1)).astype(np.float32)

    return synthesize_tone


@pytest.fixture(scope="session")
def make_tracks():
    """Return a function that builds `Tracks` from tuples (start, stop, midi[, onset activation, by default 1])."""

    def build_tracks(notes):
        rows = [(*note, 1)[:4] for note in notes]
        start, stop, midi, onset_strength = (np.array(column) for column in zip(*rows, strict=True))
        length = stop - start
        onset_activation = np.zeros(length.sum(), np.float32)
        onset_activation[np.cumsum(length) - length] = onset_strength
        f0_hz = np.repeat(midi_to_hz(midi), length).astype(np.float32)
        return Tracks(midi, start, length, f0_hz, np.ones_like(f0_hz), onset_activation)

    return build_tracks
