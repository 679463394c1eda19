"""Pitch estimation for one note whose periodicity and named pitch may disagree."""

import math

import numpy as np

from mirkdd.descriptors import compute_fft, pad_to_length
from mirkdd.pitch import hz_to_midi, midi_to_hz

MAX_DETUNING_SEMITONES = 0.7
"""The largest deviation, in semitones, at which a fundamental still matches a MIDI number."""

_RELIABLE_HARMONIC_RATIO = 0.9
_WINDOW_S = 0.25
_PRIME_HARMONICS = np.isin(np.arange(13), [1, 2, 3, 5, 7, 11])
_MIN_HARMONIC_SCORE = 0.01
_NAMED_PITCH_BIAS = 1.15
_PARTIALS_WINDOW_S = 1.5
_COMPARED_PARTIAL_COUNT = 8
_MIN_FIRST_PARTIAL_POWER = 1e-3  # relative to the power of the upper partials
_MIN_PERIOD_COUNT = 36  # with fewer, the window smears the first partial over more than a semitone each way


def is_same_pitch(f0_hz: float | None, midi: float | None) -> bool:
    """Return whether `f0_hz` is within `MAX_DETUNING_SEMITONES` of `midi`; False if either is None."""
    return f0_hz is not None and midi is not None and abs(hz_to_midi(f0_hz) - midi) <= MAX_DETUNING_SEMITONES


def resolve_fundamental(
    samples: np.ndarray, rate: int, periodic_hz: float | None, harmonic_ratio: float, named_midi: int
) -> float | None:
    """Return the fundamental in Hz of a note that is labelled `named_midi`, or None if it has no pitch.

    Periodicity is exact on a sustained tone, but on a plucked or quiet one it may track a room resonance. In that
    case the spectrum decides among the periodic pitch, the named pitch and its adjacent octaves, with a bias to the
    name.

    Parameters
    ----------
    samples
        Mono audio, shape (frames,).
    periodic_hz, harmonic_ratio
        The fundamental that periodicity gives, if any, and the strength of that periodicity, from 0 to 1.
    """
    if is_same_pitch(periodic_hz, named_midi) or (periodic_hz and harmonic_ratio >= _RELIABLE_HARMONIC_RATIO):
        return periodic_hz
    spectrum = _compute_loudest_spectrum(samples, rate)
    octaves = [midi for midi in (named_midi, named_midi - 12, named_midi + 12) if 0 <= midi <= 127]
    candidate_midis = [*octaves, hz_to_midi(periodic_hz)] if periodic_hz else octaves
    candidates_hz = [_search_fundamental(*spectrum, candidate_midi) for candidate_midi in candidate_midis]
    scores = np.array([_score_harmonics(*spectrum, f0_hz) for f0_hz in candidates_hz])
    scores[0] *= _NAMED_PITCH_BIAS
    return candidates_hz[scores.argmax()] if scores.max() >= _MIN_HARMONIC_SCORE else periodic_hz


def refine_fundamental(samples: np.ndarray, rate: int, midi: int) -> float:
    """Return the fundamental in Hz of mono `samples` whose pitch is known to be `midi`."""
    return _search_fundamental(*_compute_loudest_spectrum(samples, rate), midi)


def estimate_first_partial(samples: np.ndarray, rate: int, f0_hz: float) -> float:
    """Return the frequency in Hz of the first partial of mono `samples` whose period is 1 / `f0_hz`.

    The upper partials of a stiff string, such as a piano's, are sharp, and its period follows them. If the first
    partial is distinct and flat relative to the others, the result is the centroid of its power. Otherwise it is
    `f0_hz`.
    """
    size = 2 ** int(np.log2(_PARTIALS_WINDOW_S * rate))
    magnitudes = np.abs(samples)
    segment = samples[(magnitudes >= magnitudes.max() / 4).argmax() :][:size]
    window = np.square(np.sin(np.linspace(0, np.pi, len(segment), dtype=np.float32)))
    spectrum, bins_per_harmonic = compute_fft(pad_to_length(segment * window, size)), f0_hz * size / rate
    start, stop = (math.ceil(edge * bins_per_harmonic) for edge in (0.5, _COMPARED_PARTIAL_COUNT + 0.5))
    power = np.square(np.abs(spectrum[start:stop]), dtype=float)
    harmonic = (start + np.arange(len(power))) / bins_per_harmonic
    harmonic_number = np.maximum(harmonic.round(), 1)
    cents = 1200 * np.log2(harmonic / harmonic_number)
    first_power, upper_power = (
        power * (np.abs(cents) < 100) * mask for mask in (harmonic_number == 1, harmonic_number > 1)
    )
    is_distinct = first_power.sum() > max(
        0.9 * power[harmonic_number == 1].sum(), _MIN_FIRST_PARTIAL_POWER * upper_power.sum()
    )
    if not (is_distinct and upper_power.any() and len(segment) / rate * f0_hz >= _MIN_PERIOD_COUNT):
        return f0_hz
    first_cents, upper_cents = (float(np.average(cents, weights=weights)) for weights in (first_power, upper_power))
    return f0_hz * 2 ** (first_cents / 1200) if first_cents < min(upper_cents, 0) - 1 else f0_hz


def _search_fundamental(frequencies_hz: np.ndarray, root_magnitudes: np.ndarray, midi: float) -> float:
    """Return the fundamental near `midi`, to 5 cents, whose first six harmonics have the largest summed magnitude."""
    candidates_hz = midi_to_hz(midi + np.linspace(-MAX_DETUNING_SEMITONES, MAX_DETUNING_SEMITONES, 29)[1:-1])
    magnitudes = np.interp(np.outer(candidates_hz, np.arange(1, 7)), frequencies_hz, root_magnitudes**2, right=0)
    return float(candidates_hz[magnitudes.sum(axis=1).argmax()])


def _compute_loudest_spectrum(samples: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the bin frequencies and the square roots of the magnitudes of the loudest frame."""
    size = round(_WINDOW_S * rate)
    padded = np.pad(samples - samples.mean(), size)
    frames = np.lib.stride_tricks.sliding_window_view(padded, size)[:: size // 4] * np.hanning(size)
    loudest = frames[np.square(frames).sum(axis=1).argmax()]
    return np.fft.rfftfreq(2 * size, 1 / rate), np.sqrt(np.abs(np.fft.rfft(loudest, 2 * size)))


def _score_harmonics(frequencies_hz: np.ndarray, root_magnitudes: np.ndarray, f0_hz: float) -> float:
    """Return the contrast between the first and prime harmonics of `f0_hz` and the bins between them, as in SWIPE′."""
    first, last = np.searchsorted(frequencies_hz, [f0_hz / 2, f0_hz * 11.5])
    harmonic = frequencies_hz[first:last] / f0_hz
    weight = _PRIME_HARMONICS[harmonic.round().astype(int)] / np.sqrt(harmonic)
    kernel = np.cos(2 * np.pi * harmonic) * weight
    return float(kernel @ root_magnitudes[first:last] / (root_magnitudes.sum() + 1e-30))
