"""Fixtures for stores of synthetic tones, shared by the tests of learning and evaluation."""

import shutil

import numpy as np
import pytest
import soundfile

import mirkdd
from mirkdd.pitch import midi_to_hz, midi_to_note_name

RATE = 16_000
HARMONICS = np.arange(1, 13)
SPECTRA = {
    "flute": HARMONICS**-3.0,
    "clarinet": np.where(HARMONICS % 2, 1, 0.03) / HARMONICS,
    "trumpet": HARMONICS**-0.3,
    "kazoo": np.where(HARMONICS % 3, 0.06, 1) + (HARMONICS == 1),
}


@pytest.fixture(scope="session")
def synthesize_tone():
    """Return a function that synthesises 0.7 s of a synthetic instrument at 16 kHz."""

    def synthesize(name, midi):
        rng = np.random.default_rng([midi, len(name)])
        time_s, f0_hz = np.arange(int(0.7 * RATE)) / RATE, midi_to_hz(midi)
        levels = SPECTRA[name] * rng.uniform(0.8, 1.25, 12) * (HARMONICS * f0_hz < 7500)
        wave = levels @ np.sin(2 * np.pi * np.outer(HARMONICS * f0_hz, time_s) + rng.uniform(0, 7, (12, 1)))
        envelope = np.minimum(np.minimum(time_s, 0.7 - time_s) / 0.03, 1)
        return 0.1 * wave * envelope + rng.normal(0, 2e-4, len(time_s))

    return synthesize


@pytest.fixture(scope="session")
def write_library(tmp_path_factory, synthesize_tone):
    """Return a function that writes a directory of notes and returns its path."""

    def write(names, pitches):
        directory = tmp_path_factory.mktemp("library")
        for name in names:
            for midi in pitches:
                soundfile.write(directory / f"{name}_{midi_to_note_name(midi)}.wav", synthesize_tone(name, midi), RATE)
        return directory

    return write


@pytest.fixture(scope="session")
def untrained_store(tmp_path_factory, write_library):
    """Three instruments in two libraries, with five notes each. Do not write to it."""
    path = tmp_path_factory.mktemp("untrained") / "store"
    for name, pitches in (("even", range(60, 70, 2)), ("odd", range(61, 71, 2))):
        notes = write_library(["flute", "clarinet", "trumpet"], pitches)
        mirkdd.ingest(notes, store=path, library=name, empty=True, workers=1)
    return path


@pytest.fixture(scope="session")
def trained_store(untrained_store, tmp_path_factory):
    path = shutil.copytree(untrained_store, tmp_path_factory.mktemp("trained") / "store")
    mirkdd.train(path, scenes=10, workers=1)
    return path


@pytest.fixture
def store(trained_store, tmp_path):
    """A copy of a trained store."""
    return shutil.copytree(trained_store, tmp_path / "store")


@pytest.fixture
def fetch_rows():
    return lambda store, sql: [tuple(row.values()) for row in mirkdd.sql(sql, store=store).to_pylist()]
