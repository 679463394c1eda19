"""A simulated singer of words: a glottal source, a moving vocal tract, and the pitch of an untrained voice.

Recorded samples hold one vowel, but consonants are what separates most sung notes, so this singer is synthesised from
formants. A note starts with its vowel, and ends where the next consonant begins.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import istft, stft

from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.pitch import midi_to_hz
from mirkdd.synthesis.performer import PlayedNote
from mirkdd.synthesis.scenes import Take

_HOP, _WINDOW = 80, 320  # samples
_BIN_HZ = np.fft.rfftfreq(_WINDOW, 1 / RATE).astype(np.float32)
_SILENCE_DB = -70.0


class _Phone(NamedTuple):
    """The articulatory target of one speech sound. Levels are relative to a vowel. Fields are scalars or curves."""

    f1_hz: Any
    f2_hz: Any
    f3_hz: Any
    voice_db: Any = 0.0
    muffling_db: Any = 0.0
    """The attenuation above the first formant, as when the mouth is closed."""
    breath_db: Any = _SILENCE_DB
    hiss_db: Any = _SILENCE_DB
    hiss_hz: Any = 4000.0


type _TimedPhone = tuple[float, _Phone, float]
"""The duration of a phone in s, the phone, and the duration in s of the transition to it."""


@dataclass(frozen=True)
class _Syllable:
    """A note of the melody. Without a `consonant`, it keeps the previous `vowel` and continues a melisma."""

    onset_s: float
    offset_s: float
    midi: int
    consonant: list[_TimedPhone]
    vowel: _Phone
    ends_phrase: bool


def _draw_vowel(rng: np.random.Generator) -> _Phone:
    f1_hz = rng.uniform(280, 820)
    f2_hz = rng.uniform(500 + 0.7 * f1_hz, 2750 - 1.4 * f1_hz)
    return _Phone(f1_hz, f2_hz, max(rng.uniform(2350, 2900), f2_hz + 450), rng.normal((f1_hz - 550) / 130, 2))


def _draw_nasal(rng: np.random.Generator) -> _Phone:
    return _Phone(rng.uniform(230, 330), rng.uniform(900, 2100), 2600, rng.uniform(-10, 1), rng.uniform(4, 20))


def _draw_consonant(rng: np.random.Generator, vowel: _Phone) -> list[_TimedPhone]:
    """Draw the phones that precede `vowel`."""
    closure = _Phone(250, rng.uniform(800, 2200), 2600, rng.uniform(-55, -20), 25, hiss_hz=rng.uniform(1500, 7000))
    fricative = closure._replace(hiss_db=rng.uniform(-32, -6))
    aspiration = vowel._replace(voice_db=rng.uniform(-45, -10), breath_db=rng.uniform(-32, -14))
    voiced_closure = closure._replace(voice_db=rng.uniform(-22, -6))
    approximant = closure._replace(
        f1_hz=rng.uniform(260, 420), voice_db=rng.uniform(-12, -1), muffling_db=rng.uniform(0, 10)
    )
    length_s = rng.triangular(0.03, 0.07, 0.22)
    kinds = [
        (0.2, [(length_s, _draw_nasal(rng), 0.008)]),
        (0.2, [(length_s * 0.8, approximant, rng.uniform(0.008, 0.025))]),  # l, r, w and y
        (0.2, [(length_s * 1.2, fricative, 0.012)]),
        (0.11, [(length_s * 0.6, closure, 0.01), (rng.uniform(0.01, 0.04), fricative, 0.002)]),
        (
            0.08,
            [(length_s * 0.4, closure, 0.01), (0.015, fricative, 0.002), (rng.uniform(0.02, 0.08), aspiration, 0.005)],
        ),
        (0.06, [(length_s * 0.6, voiced_closure, 0.008)]),
        (0.04, [(length_s * 0.8, voiced_closure._replace(hiss_db=fricative.hiss_db - 5), 0.012)]),
        (0.05, [(length_s, aspiration, 0.015)]),
        (0.06, [(length_s * 0.5, vowel._replace(voice_db=rng.uniform(-25, -5)), 0.012)]),  # a glottal stop
    ]
    return kinds[rng.choice(len(kinds), p=[probability for probability, _ in kinds])][1]


def _compose_melody(rng: np.random.Generator, center_midi: float, length_s: float) -> list[_Syllable]:
    """Compose a melody that moves mostly by step, in phrases with a breath between them."""
    beat_s, melisma_probability, repeat_probability = (
        rng.uniform(0.2, 0.5),
        rng.choice([0.05, 0.15, 0.3, 0.7]),
        rng.uniform(0.1, 0.4),
    )
    song: list[_Syllable] = []
    time_s, midi = rng.uniform(0.25, 0.8), round(center_midi)
    while time_s < length_s - 0.6:
        ends_phrase = rng.random() < 0.14
        note_s = beat_s * rng.choice([2, 3, 5] if ends_phrase else [0.5, 1, 1, 1, 1.5, 2, 3]) * rng.uniform(0.85, 1.15)
        is_slurred = bool(song) and not song[-1].ends_phrase and rng.random() < melisma_probability
        if is_slurred or rng.random() > repeat_probability:
            is_upward = rng.random() < 0.5 + (center_midi - midi) / 14
            midi += int(rng.choice([1, 2, 2, 2, 2, 3, 3, 4, 5, 7, int(rng.integers(1, 13))])) * (1 if is_upward else -1)
        vowel = song[-1].vowel if is_slurred else _draw_vowel(rng)
        consonant = [] if is_slurred else _draw_consonant(rng, vowel)
        if song and not song[-1].ends_phrase:
            consonant_s = sum(phone[0] for phone in consonant)
            compression = min(1, 0.45 * (time_s - song[-1].onset_s) / (consonant_s + 1e-9))
            consonant = [
                (duration_s * compression, phone, transition_s) for duration_s, phone, transition_s in consonant
            ]
            song[-1] = replace(song[-1], offset_s=time_s - consonant_s * compression)
        song.append(
            _Syllable(time_s, min(time_s + max(note_s, 0.12), length_s - 0.2), midi, consonant, vowel, ends_phrase)
        )
        time_s = song[-1].offset_s + ends_phrase * rng.uniform(0.25, 1.0)
    return song


def _draw_drift(rng: np.random.Generator, time: np.ndarray, interval_s: float) -> np.ndarray:
    """Return a smooth random curve with a standard deviation of 1, with one value for each `time`."""
    curve = gaussian_filter1d(rng.standard_normal(len(time)), interval_s * RATE / _HOP / 3)
    return curve / curve.std()


def _interpolate_targets(time: np.ndarray, targets: list[tuple[float, np.ndarray, float]]) -> np.ndarray:
    """Return curves that follow `targets` (time in s, values, transition in s), shape (times, values)."""
    start_s, values, transition_s = map(np.array, zip(*targets, strict=True))
    return values[0] + (0.5 + 0.5 * np.tanh((time[:, None] - start_s[1:]) / transition_s[1:])) @ np.diff(values, axis=0)


def _draw_articulation(rng: np.random.Generator, song: list[_Syllable], time: np.ndarray) -> _Phone:
    """Return a phone whose fields are curves. Within its note, a vowel may glide to another or close on a nasal."""
    targets = [(0.0, song[0].vowel._replace(voice_db=_SILENCE_DB), 1.0)]
    for note, next_note in zip(song, [*song[1:], None], strict=True):
        start_s, note_s = note.onset_s - sum(phone[0] for phone in note.consonant), note.offset_s - note.onset_s
        for duration_s, phone, transition_s in note.consonant:
            targets.append((start_s, phone, transition_s))
            start_s += duration_s
        if note.consonant and rng.random() < 0.25:
            targets.append((start_s - 0.005, _draw_vowel(rng)._replace(f1_hz=rng.uniform(280, 450)), 0.012))
            targets.append((start_s + min(rng.uniform(0.04, 0.12), note_s / 2), note.vowel, rng.uniform(0.025, 0.05)))
        else:
            targets.append((start_s - 0.005, note.vowel, rng.uniform(0.006, 0.03)))
        if (next_note is None or next_note.consonant) and rng.random() < 0.5:
            coda = _draw_nasal(rng) if rng.random() < 0.5 else _draw_vowel(rng)._replace(f1_hz=rng.uniform(280, 480))
            targets.append((note.offset_s - note_s * rng.uniform(0.1, 0.55), coda, note_s * rng.uniform(0.03, 0.2)))
        if note.ends_phrase or next_note is None:
            transition_s, silent = rng.uniform(0.015, 0.07), targets[-1][1]._replace(voice_db=_SILENCE_DB)
            targets.append(
                (note.offset_s + 0.3 * transition_s, silent._replace(breath_db=rng.uniform(-60, -18)), transition_s)
            )
    return _Phone(
        *_interpolate_targets(
            time, [(start_s, np.array(phone), transition_s) for start_s, phone, transition_s in targets]
        ).T
    )


def _draw_intonation(
    rng: np.random.Generator, song: list[_Syllable], time: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the MIDI pitch and the gain in dB at each `time`, with scoops, overshoots, falls, drift and vibrato."""
    pitch_std, scoop_probability, vibrato_depth = (
        rng.uniform(0.05, 0.3),
        rng.uniform(0.1, 0.8),
        rng.choice([0.05, 0.2, 0.5, 0.9]),
    )
    cycle = np.sin(2 * np.pi * rng.uniform(4.5, 6.8) * (time + 0.015 * _draw_drift(rng, time, 0.4)))
    pitch = rng.uniform(0.04, 0.2) * _draw_drift(rng, time, 0.3) + rng.uniform(0.01, 0.09) * _draw_drift(
        rng, time, 0.04
    )
    gain_db = rng.uniform(1, 3) * _draw_drift(rng, time, 0.5) + rng.uniform(0.1, 0.9) * _draw_drift(rng, time, 0.06)
    targets = [(0.0, np.array([song[0].midi]), 1.0)]
    for note, step in zip(song, np.diff([note.midi for note in song], prepend=song[0].midi), strict=True):
        lead_s, note_s = sum(phone[0] for phone in note.consonant), note.offset_s - note.onset_s
        start_s = note.onset_s - lead_s * rng.uniform(-0.2, 1)
        targets.append((start_s, np.array([note.midi + rng.normal(0, pitch_std)]), rng.uniform(0.015, 0.055)))
        since_onset_s = time - note.onset_s
        note_window = (
            0.25 * (1 + np.tanh((since_onset_s + lead_s / 2) / 0.015)) * (1 - np.tanh((since_onset_s - note_s) / 0.02))
        )
        bend = np.clip(step, -3, 3) * rng.uniform(0, 0.2) * np.exp(-np.square((since_onset_s - 0.08) / 0.05))
        if note.consonant:
            depth = rng.uniform(0.5, 3) if rng.random() < scoop_probability else rng.normal(0, 0.5)
            rise_s = min(rng.uniform(0.02, 0.15), 0.3 * note_s)
            bend -= depth * np.exp(-((np.maximum(since_onset_s, 0) / rise_s) ** rng.uniform(1, 2)))
        fall_s = min(rng.uniform(0.02, 0.12), 0.2 * note_s)
        bend += rng.normal(-0.4, 1.2) * rng.random() * np.exp(np.minimum(since_onset_s - note_s, 0) / fall_s)
        vibrato = vibrato_depth * rng.uniform(0.3, 1.2) * cycle * np.clip(since_onset_s / rng.uniform(0.1, 0.6), 0, 1)
        pitch += note_window * (bend + vibrato)
        attenuation_db = rng.uniform(-3, 18 if note.ends_phrase else 7) * np.clip(
            since_onset_s / note_s, 0, 1
        ) ** rng.uniform(1, 4)
        attenuation_db += (
            bool(note.consonant) * rng.exponential(3) * np.exp(-np.maximum(since_onset_s, 0) / rng.uniform(0.02, 0.1))
        )
        gain_db += note_window * (vibrato * rng.normal(0, 2.5) - attenuation_db)
        gain_db -= (not note.consonant) * rng.exponential(1.5) * np.exp(-np.square(since_onset_s / 0.04))
    return pitch + _interpolate_targets(time, targets)[:, 0], gain_db


def _compute_tract_gain(rng: np.random.Generator, phone: _Phone, formant_scale: float) -> np.ndarray:
    """Return the gain of the vocal tract, including the slope of the source, shape (times, frequencies)."""
    gain = np.ones((len(phone.f1_hz), len(_BIN_HZ)), np.float32)
    for i, hz in enumerate((phone.f1_hz, phone.f2_hz, phone.f3_hz, *rng.normal([[3600], [4600], [5700], [6900]], 150))):
        ratio = _BIN_HZ / (hz[:, None] * formant_scale).astype(np.float32)
        damping = np.float32(rng.uniform(70, 150) * (1 + 0.6 * i)) / hz[:, None].astype(np.float32)
        gain /= np.sqrt(np.square(1 - np.square(ratio)) + np.square(ratio * damping))
    neutral = np.exp(gaussian_filter1d(np.log(gain[::20]).mean(axis=0), 12))
    slope = (1 + np.square(_BIN_HZ / rng.uniform(350, 900))) ** -rng.uniform(0.6, 1.3)
    slope *= 10 ** np.interp(
        _BIN_HZ, np.linspace(0, RATE / 2, 20), rng.normal(0, 0.35, 20) * np.linspace(0, 1, 20) ** 0.5
    )
    flutter = np.stack([_draw_drift(rng, phone.f1_hz, 0.12) for _ in range(3)], axis=1) * rng.uniform(0.03, 0.2)
    gain *= 10 ** (flutter @ np.sin(np.outer(rng.uniform(0.3, 3, 3), _BIN_HZ / 1000))).astype(np.float32)
    muffling = phone.muffling_db[:, None] * np.clip(_BIN_HZ / 500 - 0.7, 0, 1)
    return gain * (slope / neutral * 10 ** (-muffling / 20)).astype(np.float32)


def render_song(rng: np.random.Generator, center_midi: float, length: int) -> Take:
    """Return a sung take of `length` samples around the pitch `center_midi`."""
    song, time = _compose_melody(rng, center_midi, length / RATE), np.arange(length // _HOP + 1) * (_HOP / RATE)
    phone, (pitch, gain_db) = _draw_articulation(rng, song, time), _draw_intonation(rng, song, time)
    pitch += rng.uniform(0, 0.07) * np.maximum(phone.voice_db, -20)  # the pitch drops while the mouth is narrowed

    f0_hz = np.interp(np.arange(length) / RATE, time, midi_to_hz(pitch))
    half_phase = np.pi * (f0_hz.cumsum() / RATE % 1) + 1e-9
    pulses = np.sin((2 * (0.49 * RATE // f0_hz) + 1) * half_phase) / np.sin(half_phase) - 1  # all harmonics, equal
    if rng.random() < 0.25:  # a rough voice, in which every second pulse is intermittently weaker
        roughness = np.clip(0.25 * _draw_drift(rng, time, 0.3) - 0.1, 0, 0.5)
        pulses *= 1 + np.interp(np.arange(length) / RATE, time, roughness) * np.cos(np.pi * f0_hz.cumsum() / RATE)
    sources = np.stack([pulses * np.sqrt(f0_hz / RATE), rng.standard_normal(length)]).astype(np.float32)
    voice, noise = stft(sources, nperseg=_WINDOW, noverlap=_WINDOW - _HOP, padded=False)[2].swapaxes(1, 2)

    def set_level(spectra: np.ndarray, level_db: np.ndarray) -> np.ndarray:
        power = np.square(np.abs(spectra)).sum(axis=1)
        power = gaussian_filter1d(power, 2) ** 0.7 * power.mean() ** 0.3
        return spectra * (10 ** ((level_db + gain_db) / 20) / np.sqrt(power)).astype(np.float32)[:, None]

    tract = _compute_tract_gain(rng, phone, 1 + (center_midi - 52) / 80 + rng.normal(0, 0.05))
    breathy = noise * (_BIN_HZ / 1500) * 10 ** rng.uniform(-1.8, -0.5)
    spectra = set_level((voice + breathy) * tract, phone.voice_db) + set_level(noise * tract * _BIN_HZ, phone.breath_db)
    spectra += set_level(noise * _BIN_HZ / (1 + np.square(_BIN_HZ - phone.hiss_hz[:, None]) / 1.5e6), phone.hiss_db)
    samples = istft(spectra.T, nperseg=_WINDOW, noverlap=_WINDOW - _HOP)[1].astype(np.float32)
    notes = [PlayedNote(note.onset_s, note.offset_s, note.midi, "voice", 0, 0) for note in song]
    return Take("voice", np.pad(samples, (0, length - len(samples))), notes)
