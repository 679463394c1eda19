"""Single-note samples, prepared for playback at any pitch and duration."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mirkdd import instruments
from mirkdd.audio import resample
from mirkdd.engine import FRAME_RATE, HARMONIC_COUNT, HARMONIC_NUMBERS, HOP, MAX_PARTIAL_HZ, RATE, get_stage_weights
from mirkdd.pitch import hz_to_midi

OVERSAMPLING = 2
_BLOCK_SAMPLES = RATE // 100
_MAX_SAMPLE_S = 3
_WAVETABLE_SAMPLES = 4096
_INT16_SCALE = 2**12  # the 16-bit value that stands for an amplitude of 1
_CROSSFADE_SAMPLES = 3 * _BLOCK_SAMPLES * OVERSAMPLING


def _compute_envelope(samples: np.ndarray) -> np.ndarray:
    """Return the RMS over 30 ms, every 10 ms."""
    blocks = np.pad(samples, (0, -len(samples) % _BLOCK_SAMPLES)).reshape(-1, _BLOCK_SAMPLES)
    return np.sqrt(np.convolve((blocks**2).mean(axis=1), np.ones(3) / 3)[1:-1])


@dataclass(frozen=True)
class LoopedWave:
    """An oversampled note. Reading wraps from the end of `wave` to `loop_start`, unless that is None."""

    wave: np.ndarray
    """16-bit samples, so that thousands of notes fit in memory."""
    loop_start: int | None
    attack_end: int
    """The index in `wave` at which the attack ends."""
    audible_s: float

    @classmethod
    def from_float(cls, wave: np.ndarray, loop_start: int | None, attack_end: int, audible_s: float) -> LoopedWave:
        """Quantise the floating-point `wave` to 16 bits."""
        return cls(
            np.clip(wave * _INT16_SCALE, -(2**15), 2**15 - 1).astype(np.int16), loop_start, attack_end, audible_s
        )

    def interpolate(self, position: np.ndarray) -> np.ndarray:
        """Return the wave at each of the ascending, fractional indices in `position`."""
        index, wave = position.astype(np.intp), self.wave
        if (missing_count := index[-1] + 2 - len(wave)) > 0:
            tail = (
                np.zeros(missing_count, np.int16)
                if self.loop_start is None
                else np.resize(wave[self.loop_start :], missing_count)
            )
            wave = np.concatenate([wave, tail])
        wave = wave[: index[-1] + 2] * np.float32(1 / _INT16_SCALE)
        return wave.take(index) + (position - index).astype(np.float32) * np.diff(wave).take(index)


@dataclass(frozen=True, eq=False)
class Sample:
    """A labelled mono note at the engine's rate, which starts at its onset and has a peak RMS of 1."""

    id: int
    instrument: str
    library: str
    f0_hz: float
    samples: np.ndarray

    @cached_property
    def midi(self) -> float:
        return float(hz_to_midi(self.f0_hz))

    @cached_property
    def _body_blocks(self) -> tuple[int, int]:
        """The indices of the first and the last 10 ms block at full level."""
        envelope = _compute_envelope(self.samples)
        (loud_blocks,) = np.nonzero(envelope > 0.6 * np.quantile(envelope[envelope > 0.25], 0.6))
        return int(loud_blocks[0]), int(loud_blocks[-1])

    @cached_property
    def is_sustained(self) -> bool:
        """Whether the note has a steady body that is long enough to loop."""
        body_s = (self._body_blocks[1] - self._body_blocks[0]) / 100
        if instruments.get_instrument(self.instrument).plays_chords:  # an organ sustains, while a piano decays
            return body_s > max(0.8 * len(self.samples) / RATE, 1)
        return body_s >= 0.3

    @cached_property
    def looped_wave(self) -> LoopedWave:
        """The oversampled wave, with a loop if the note is sustained."""
        wave = resample(self.samples, RATE, RATE * OVERSAMPLING)
        first, last = (block * _BLOCK_SAMPLES * OVERSAMPLING for block in self._body_blocks)
        if not self.is_sustained:
            min_rms = 0.01 if instruments.get_instrument(self.instrument).plays_chords else 0.04
            audible_s = (np.nonzero(_compute_envelope(self.samples) > min_rms)[0][-1] + 1) / 100
            return LoopedWave.from_float(wave, None, first, audible_s)
        # Start the loop where the wave correlates best with the end of the body, and level the gain between them.
        last -= _CROSSFADE_SAMPLES
        ending = wave[last - _CROSSFADE_SAMPLES : last]
        search_start = first + (last - first) // 6
        correlation = np.correlate(wave[search_start : search_start + 2 * _CROSSFADE_SAMPLES], ending)
        loop = search_start + int(correlation.argmax()) + _CROSSFADE_SAMPLES
        gain = np.clip(
            np.linalg.norm(wave[loop - _CROSSFADE_SAMPLES : loop]) / (np.linalg.norm(ending) + 1e-9), 0.4, 2.5
        )
        wave = wave[:last]
        wave[loop:] *= np.linspace(1, gain, last - loop)
        fade = np.linspace(0, 1, _CROSSFADE_SAMPLES)
        wave[-_CROSSFADE_SAMPLES:] = (
            wave[-_CROSSFADE_SAMPLES:] * (1 - fade) + wave[loop - _CROSSFADE_SAMPLES : loop] * fade
        )
        return LoopedWave.from_float(wave, loop, first, np.inf)


def prepare_sample(id: int, instrument: str, library: str, f0_hz: float, samples: np.ndarray, rate: int) -> Sample:
    """Resample, trim and normalise the recording of one note, and refine its pitch.

    Parameters
    ----------
    f0_hz
        The nominal pitch, within a quarter tone of the true one.
    samples
        Mono audio at `rate` Hz, which must not be silent.
    """
    samples = resample(np.asarray(samples - samples.mean(), np.float32), rate, RATE)
    envelope = _compute_envelope(samples)
    onset = int((envelope > 0.15 * np.quantile(envelope[envelope > 0.1 * envelope.max()], 0.7)).argmax())
    samples = samples[max(onset - 1, 0) * _BLOCK_SAMPLES :][: _MAX_SAMPLE_S * RATE]
    magnitude = np.abs(np.fft.rfft(samples[:RATE], 4 * RATE))
    grid_hz = f0_hz * 2 ** (np.linspace(-0.5, 0.5, 101) / 12)
    power = (magnitude.take(np.rint(4 * grid_hz[:, None] * np.arange(1, 7)).astype(int), mode="clip") ** 2).sum(axis=1)
    f0_hz = float(grid_hz @ power**2 / (power**2).sum())
    return Sample(id, instrument, library, f0_hz, (samples / _compute_envelope(samples).max()).astype(np.float32))


def resynthesize_sample(id: int, instrument: str, library: str, f0_hz: float, shape: np.ndarray) -> Sample:
    """Synthesise a substitute for a stored note whose audio is unavailable, as a sum of partials.

    `shape` is the note's spectral template: the level in dB of each harmonic at each stage of the note, flattened. `id`
    also seeds the phases.
    """
    frames = np.arange(int(1.2 * FRAME_RATE))
    amplitude = 10 ** (get_stage_weights(frames) @ np.reshape(shape, (-1, HARMONIC_COUNT)) / 20) * (
        HARMONIC_NUMBERS * f0_hz < MAX_PARTIAL_HZ
    )
    rng = np.random.default_rng(id)
    amplitude *= 1 + rng.normal(0, 0.04, amplitude.shape)
    if instruments.get_instrument(instrument).plays_chords:
        amplitude *= np.exp(-3 * frames / FRAME_RATE)[:, None]
    # Synthesise one period per frame, read it at the running phase, and crossfade between frames.
    partials = np.pad(amplitude * np.exp(2j * np.pi * rng.random(HARMONIC_COUNT)), ((0, 0), (1, 0)))
    periods = np.fft.irfft(partials, _WAVETABLE_SAMPLES)
    time = np.arange((len(frames) - 1) * HOP)
    frame, next_weight = time // HOP, time % HOP / HOP
    phase = (time * (f0_hz / RATE * _WAVETABLE_SAMPLES)).astype(int) % _WAVETABLE_SAMPLES
    samples = (periods[frame, phase] * (1 - next_weight) + periods[frame + 1, phase] * next_weight) * np.minimum(
        time / 200, 1
    )
    return Sample(id, instrument, library, f0_hz, (samples / _compute_envelope(samples).max()).astype(np.float32))
