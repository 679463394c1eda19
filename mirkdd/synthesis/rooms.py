"""Simulated rooms, microphones and noise.

A room is stored as the energy decay of its impulse response in each octave band. Applying that decay to fresh noise
gives the response at another position, so no two players or scenes share a response.
"""

import io
from dataclasses import dataclass
from functools import cache

import numpy as np
import soundfile
from scipy import fft

from mirkdd.engine import RATE
from mirkdd.resources import DATA_DIRECTORY

RESPONSE_LENGTH = 2**15  # samples in a response: 2 s
_OCTAVES_HZ = 62.5 * 2 ** np.arange(8)
SEGMENT_EDGES = np.rint(np.geomspace(40, RESPONSE_LENGTH, 25)).astype(int)
"""The boundaries of a decay's time segments, in samples. The direct sound precedes the first."""


def split_octave_bands(samples: np.ndarray) -> np.ndarray:
    """Return the octave bands of `samples`, shape (bands, samples). Their powers sum to that of the input."""
    octave = np.log2(fft.rfftfreq(len(samples), 1 / RATE) + 1)
    gains = np.sqrt([np.interp(octave, np.log2(_OCTAVES_HZ), row) for row in np.eye(len(_OCTAVES_HZ))])
    return fft.irfft(fft.rfft(samples) * gains).astype(np.float32)


@cache
def get_band_noise() -> np.ndarray:
    """Return fixed white noise, split into octave bands, shape (bands, samples)."""
    return split_octave_bands(np.random.default_rng(0).standard_normal(8 * RESPONSE_LENGTH))


@cache
def load_decays() -> np.ndarray:
    """Return the decay of each built-in room in dB, shape (rooms, octave bands, time segments)."""
    with np.load(DATA_DIRECTORY / "rooms.npz") as archive:
        return archive["decay_db"].astype(np.float32)


@dataclass(frozen=True)
class Room:
    """The reverberation of a room at one microphone distance."""

    envelope: np.ndarray
    """The amplitude of the reverberation, shape (octave bands, samples)."""
    wet_db: float
    """The energy of the reverberation relative to the direct sound."""

    @classmethod
    def from_random_decay(cls, rng: np.random.Generator, wet_db: float, decays: np.ndarray | None = None) -> Room:
        """Draw one of `decays`, and vary its duration and spectrum at random.

        `decays` is in dB, shape (rooms, octave bands, time segments), and defaults to the built-in rooms.
        """
        decay_db = rng.choice(load_decays() if decays is None else decays)
        # Part of a measurement's coloration comes from its loudspeaker, so flatten it by a random amount.
        decay_db = decay_db - rng.uniform(-2, 7) * np.log10(10 ** (decay_db / 10) @ np.diff(SEGMENT_EDGES))[:, None]
        # Air and audience absorb high frequencies, and most instruments radiate them away from the far seats.
        decay_db = decay_db + rng.normal(-0.6, 1.0) * np.arange(len(_OCTAVES_HZ))[:, None]
        segment_centers = np.sqrt(SEGMENT_EDGES[:-1] * SEGMENT_EDGES[1:]) * rng.uniform(0.75, 1.35)
        blocks = np.arange(0, RESPONSE_LENGTH, 32)
        level_db = np.array([np.interp(blocks, segment_centers, band, right=-200) for band in decay_db], np.float32)
        return cls((10 ** (level_db / 20) * (blocks > 0)).repeat(32, axis=1), wet_db)

    def draw_response(self, rng: np.random.Generator) -> np.ndarray:
        """Return a random impulse response of unit energy, with the direct sound at its first sample."""
        start = rng.integers(7 * RESPONSE_LENGTH)
        tail = np.einsum("bt,bt->t", self.envelope, get_band_noise()[:, start : start + RESPONSE_LENGTH])
        tail *= 10 ** ((self.wet_db + rng.normal(0, 1.5)) / 20) / np.linalg.norm(tail)
        tail[0] = 1
        tail[rng.integers(8, 400, 4)] += rng.normal(0, 0.22, 4)  # early reflections
        return tail / np.linalg.norm(tail)


def _draw_equalizer(
    rng: np.random.Generator, length: int, knot_count: int, std_db: float, tilt_db: float = 0
) -> np.ndarray:
    """Return a smooth random gain for each bin of an FFT of `length` samples. `tilt_db` is per octave."""
    octaves, bin_count = np.linspace(-5, 3, knot_count), length // 2 + 1
    gain = 10 ** ((rng.normal(0, std_db, knot_count) + tilt_db * (octaves + 1)) / 20)
    return (
        np.interp(np.arange(0, bin_count, 8) * RATE / length, 1000 * 2**octaves, gain)
        .astype(np.float32)
        .repeat(8)[:bin_count]
    )


def _compute_rolloff(length: int, corner_hz: float, order: float) -> np.ndarray:
    """Return the gain of a low-pass filter for each FFT bin, or of a high-pass filter if `order` is negative."""
    ratio = (np.arange(length // 2 + 1, dtype=np.float32) + 1) * np.float32(RATE / length / corner_hz)
    return 1 / np.sqrt(1 + ratio ** np.float32(2 * order))


def apply_room(rng: np.random.Generator, stem: np.ndarray, f0_hz: float, room: Room) -> np.ndarray:
    """Return the mono `stem` after a random equaliser and a random impulse response of `room`.

    `f0_hz` is the part's typical pitch, which bounds the low-pass corner from below. The convolution is circular, so
    the reverberation wraps around to the start.
    """
    gain = _draw_equalizer(rng, len(stem), 9, 2.5, rng.normal(-0.3, 1.3)) * _draw_equalizer(rng, len(stem), 33, 1.5)
    if rng.random() < 0.35:  # libraries favour loud notes, and soft ones have weaker high partials
        gain *= _compute_rolloff(
            len(stem), max(f0_hz * rng.uniform(3, 12), rng.uniform(600, 3000)), rng.uniform(1, 2.5)
        )
    if rng.random() < 0.2:  # a small microphone
        gain *= _compute_rolloff(len(stem), rng.uniform(60, 250), -rng.uniform(1, 2))
    spectrum, response = (fft.rfft(part, len(stem)) for part in (stem, room.draw_response(rng)))
    return fft.irfft(spectrum * response * gain)


def apply_lossy_codec(rng: np.random.Generator, samples: np.ndarray) -> np.ndarray:
    """Return the mono `samples` after a round trip through Ogg Vorbis at a low bit rate."""
    file, scale = io.BytesIO(), 2 * np.abs(samples).max()
    soundfile.write(file, samples / scale, RATE, "VORBIS", format="OGG", compression_level=rng.uniform(0.7, 1))
    file.seek(0)
    return soundfile.read(file, dtype="float32")[0] * scale


def _generate_colored_noise(rng: np.random.Generator, gain: np.ndarray) -> np.ndarray:
    samples = fft.irfft(rng.standard_normal(2 * len(gain), np.float32).view(np.complex64) * gain)
    return samples / samples.std()


def generate_noise(rng: np.random.Generator, length: int) -> np.ndarray:
    """Return `length` samples of noise with a random spectrum and an RMS of 1."""
    return _generate_colored_noise(rng, _draw_equalizer(rng, length, 9, 3, rng.uniform(-6, 0)))


def generate_background(rng: np.random.Generator, length: int) -> np.ndarray:
    """Return `length` samples of hiss and, half of the time, rumble, at a level for music with an RMS of 1."""
    samples = generate_noise(rng, length) * 10 ** (rng.triangular(-75, -45, -12) / 20)
    if rng.random() < 0.5:
        rumble = _draw_equalizer(rng, length, 25, 3) * _compute_rolloff(
            length, rng.uniform(20, 70), rng.uniform(1.5, 3)
        )
        samples += _generate_colored_noise(rng, rumble) * 10 ** rng.uniform(-2.2, -0.5)
    return samples
