from functools import partial

import numpy as np
import pytest
import soundfile

import mirkdd
from mirkdd.pitch import midi_to_hz
from mirkdd.store import open_store

RATE = 22050


def _synthesize_tone(midi, seconds=0.5, tilt=1.0):
    time_s = np.arange(round(seconds * RATE)) / RATE
    f0_hz = midi_to_hz(float(midi))
    partials = sum(np.sin(2 * np.pi * k * f0_hz * time_s) / k**tilt for k in range(1, 11) if k * f0_hz < RATE / 2)
    return (0.2 * partials * np.clip(np.minimum(time_s, time_s[::-1]) / 0.02, 0, 1)).astype(np.float32)


@pytest.fixture(scope="session")
def tone():
    """Return a function that synthesises a harmonic tone at 22,050 Hz."""
    return _synthesize_tone


@pytest.fixture
def samples(tmp_path):
    return tmp_path / "samples"


@pytest.fixture
def write(samples):
    """Return a function that writes a tone or an array to a file in the directory `samples`."""

    def write_audio(name, sound, **options):
        path = samples / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, _synthesize_tone(sound, **options) if np.isscalar(sound) else sound, RATE)
        return path

    return write_audio


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path / "store", create=True, empty=True)


@pytest.fixture
def ingest(store):
    return partial(mirkdd.ingest, store=store.root)


@pytest.fixture
def query_sounds(store):
    """Return a function that selects the given SQL columns of every sound, in order of id."""
    return lambda columns: store.fetch_rows(
        f"SELECT {columns} FROM (SELECT *, parse_filename(path) AS name FROM sounds) ORDER BY id"
    )
