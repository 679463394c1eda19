import numpy as np
import pytest

from mirkdd import audio, engine
from mirkdd.notes import KnownNote
from mirkdd.performance import ContourTracer, measure_performance
from mirkdd.pitch import midi_to_hz
from mirkdd.resources import STARTER_DIRECTORY
from mirkdd.rhythm import Rhythm
from mirkdd.store.knowledge import load_knowledge

RATE = 16_000


class SyntheticRecording:
    """A recording synthesized from harmonic tones with known parameters."""

    def __init__(self, seed=0):
        self.samples, self.notes, self.rng = np.zeros(0, np.float32), [], np.random.default_rng(seed)

    def add_tone(
        self,
        onset_s,
        length_s,
        midi,
        instrument="violin",
        *,
        cents=0,
        rate_hz=6,
        depth_cents=0,
        level_db=-20,
        swell_db=0,
    ):
        """Add a tone whose vibrato has `rate_hz` and `depth_cents`, and whose level rises by `swell_db`."""
        time_s = np.arange(round(length_s * RATE)) / RATE
        vibrato_cents = depth_cents * np.sin(2 * np.pi * rate_hz * time_s + self.rng.uniform(0, 7))
        f0_hz = midi_to_hz(midi + (cents + vibrato_cents) / 100)
        phase = 2 * np.pi * np.cumsum(f0_hz) / RATE
        tone = sum(
            np.sin(harmonic * phase + self.rng.uniform(0, 7)) / harmonic * 10 ** (self.rng.normal(0, 3) / 20)
            for harmonic in range(1, min(12, int(7800 / f0_hz.max())) + 1)
        )
        tone *= 10 ** ((level_db + swell_db * (time_s / length_s - 0.5)) / 20) / tone.std()
        start = round(onset_s * RATE)
        self.samples = np.pad(self.samples, (0, max(start + len(tone) - len(self.samples), 0)))
        self.samples[start : start + len(tone)] += tone * np.minimum(np.minimum(time_s, length_s - time_s) / 0.02, 1)
        self.notes.append(KnownNote(onset_s, onset_s + length_s, midi, instrument))
        return self

    def transcribe(self, **options) -> engine.Transcription:
        """Run the engine with `options`, or by default with the true notes provided."""
        recording = audio.Recording.from_array(self.samples, RATE)
        return engine.transcribe(recording, load_knowledge(STARTER_DIRECTORY), **(options or {"notes": self.notes}))

    def measure_notes(self, **options):
        return measure_performance(ContourTracer(self.transcribe()), Rhythm(), **options)


@pytest.fixture(scope="session")
def create_recording():
    return SyntheticRecording
