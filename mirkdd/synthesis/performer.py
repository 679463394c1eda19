"""A simulated performer, who renders score notes from samples with randomly drawn playing habits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mirkdd import instruments
from mirkdd.engine import RATE
from mirkdd.synthesis.composition import ScoreNote
from mirkdd.synthesis.samples import OVERSAMPLING, Sample

_CONTROL_HOP = 80  # samples between the points of the pitch and gain curves
_RAMP = np.arange(_CONTROL_HOP, dtype=np.float32) / _CONTROL_HOP


@dataclass(frozen=True)
class PlayedNote:
    """A note with the times at which it sounds in the rendered audio."""

    onset_s: float
    offset_s: float
    midi: int
    instrument: str
    player: int
    """The index of the note's stem in its scene."""
    source_id: int
    """The id of the sample that the note was rendered from."""


class _Slur(NamedTuple):
    """A legato transition: the interval to the next note in semitones, and the duration of the pitch slide."""

    interval: int
    slide_s: float


def _make_control_times(length_s: float) -> np.ndarray:
    """Return the times in seconds of the control points that cover `length_s`."""
    return np.arange(int(length_s * RATE / _CONTROL_HOP) + 2) * (_CONTROL_HOP / RATE)


def _upsample_curve(curve: np.ndarray) -> np.ndarray:
    """Interpolate a curve linearly from its control points to the audio rate."""
    return (curve[:-1, None] + np.diff(curve)[:, None] * _RAMP).ravel()


def _mix_sample(
    stem: np.ndarray, onset_s: float, sample: Sample, start: float, pitch: np.ndarray, gain: np.ndarray
) -> None:
    """Add `sample` to `stem`, reading from its offset `start` along control curves of MIDI `pitch` and `gain`."""
    speed = 2 ** ((pitch - sample.midi) / 12)
    position = _upsample_curve(start + (speed.cumsum() - speed[0]) * _CONTROL_HOP * OVERSAMPLING)
    target = stem[round(onset_s * RATE) :][: len(position)]
    target += (sample.looped_wave.interpolate(position) * _upsample_curve(gain.astype(np.float32)))[: len(target)]


class Performer:
    """A simulated player of one instrument, whose habits are drawn from `rng`.

    Parameters
    ----------
    samples
        Single notes, all of one instrument.
    tuning
        The offset from A = 440 Hz, in semitones.
    """

    def __init__(self, rng: np.random.Generator, samples: Sequence[Sample], tuning: float) -> None:
        self._rng, self._samples = rng, samples
        self.instrument = instruments.get_instrument(samples[0].instrument)
        self._pitches = np.array([sample.midi for sample in samples])
        self._is_sustained = np.array([sample.is_sustained for sample in samples])
        self.lowest_midi = max(
            round(self._pitches.min()) - 2, min(self.instrument.lowest_midi, round(self._pitches.min()))
        )
        self.highest_midi = min(round(self._pitches.max()) + 2, 108)
        self._is_bowed, self._is_singer = (self.instrument.family == family for family in ("string", "voice"))
        # The scale of pitch deviations: near zero for a keyboard, and largest for a singer.
        self._pitch_variability = (
            0.15 if self.instrument.plays_chords else rng.uniform(1.2, 3.2) if self._is_singer else 1.0
        )
        self._tuning = tuning + rng.normal(0, 0.1) * min(self._pitch_variability, 1)
        # Transposing the samples moves their formants, as a larger or smaller instrument would.
        self._transposition = rng.normal(0, 1.8 if self._is_singer else 0.8)
        self._is_pizzicato = rng.random() < 0.04 and self._is_bowed
        has_vibrato = rng.random() < max(self.instrument.vibrato, 0.04) and not self.instrument.plays_chords
        max_vibrato_depth = 0.9 if self._is_singer else 0.4 if self._is_bowed else 0.15
        self._vibrato_depth = has_vibrato * rng.uniform(0.03, max_vibrato_depth)
        self._vibrato_hz = rng.uniform(4.6, 6.8)
        self._slur_probability = (
            0 if self._is_pizzicato or self.instrument.plays_chords else rng.choice([0.2, 0.55, 0.9])
        )
        self._slide_probability = 1 if self._is_singer else rng.choice([0.02, 0.15]) if self._is_bowed else 0.01
        self._staccato_probability = rng.choice([0, 0, 0, 0.15, 0.6])
        # Open strings ring after the bow leaves them.
        self._ring_probability = rng.choice([0, 0.1, 0.4]) * self._is_bowed
        self._onset_std_s = rng.uniform(0.004, 0.022)
        self._level_std_db = rng.uniform(1.5, 5)
        self._drift_std = rng.uniform(0.1, 1.5)
        self._damping_s = rng.uniform(0.015, 0.1)

    def play_line(self, line: Sequence[ScoreNote], stem: np.ndarray) -> list[PlayedNote]:
        """Render the consecutive notes of `line`, add them to the mono `stem` in place, and return them as played."""
        rng = self._rng
        onsets = np.maximum([note.onset_s + rng.normal(0, self._onset_std_s) for note in line], 0.0)
        played: list[PlayedNote] = []
        slur_out, level_db = None, 0.0
        for i, note in enumerate(line):
            is_contiguous = i + 1 < len(line) and line[i + 1].onset_s - note.offset_s < 0.01
            interval = line[i + 1].midi - note.midi if is_contiguous else 0
            length_s = (onsets[i + 1] if is_contiguous else note.offset_s) - onsets[i]
            slur_in, slur_out = slur_out, None
            if (interval or (is_contiguous and self._is_singer)) and rng.random() < self._slur_probability:
                slur_out = _Slur(interval, rng.uniform(0.012, 0.055) if rng.random() < self._slide_probability else 0)
            elif rng.random() < self._staccato_probability:
                length_s *= rng.uniform(0.45, 0.8)
            else:
                length_s -= min(rng.uniform(0.01 * (not interval), 0.13 if self._is_singer else 0.06), 0.4 * length_s)
            level_db = 0.7 * level_db + rng.normal(0, 1.8)
            sample = self._choose_sample(note.midi, length_s)
            if self.instrument.plays_chords and not sample.is_sustained:
                played_note = self._render_struck_note(sample, note.midi, onsets[i], note.offset_s - note.onset_s, stem)
            else:
                played_note = self._render_sustained_note(
                    sample, note.midi, onsets[i], max(length_s, 0.06), level_db, slur_in, slur_out, stem
                )
            if played and played[-1].offset_s > played_note.onset_s and not self.instrument.plays_chords:
                played[-1] = replace(played[-1], offset_s=max(played_note.onset_s, played[-1].onset_s + 0.02))
            played.append(played_note)
        return played

    def _choose_sample(self, midi: int, length_s: float) -> Sample:
        distance = np.abs(self._pitches + self._transposition - midi) + self._rng.uniform(0, 1.2, len(self._pitches))
        has_wrong_articulation = self._is_sustained if self._is_pizzicato else ~self._is_sustained & (length_s > 0.25)
        return self._samples[(distance + 2 * has_wrong_articulation).argmin()]

    def _make_played_note(
        self, sample: Sample, midi: int, onset_s: float, offset_s: float, stem: np.ndarray
    ) -> PlayedNote:
        offset_s = max(min(offset_s, len(stem) / RATE), onset_s + 0.02)
        return PlayedNote(float(onset_s), float(offset_s), midi, self.instrument.name, 0, sample.id)

    def _render_struck_note(
        self, sample: Sample, midi: int, onset_s: float, length_s: float, stem: np.ndarray
    ) -> PlayedNote:
        """Add a struck or plucked note, which rings until it is damped after `length_s`."""
        rng = self._rng
        damping_s = self._damping_s * rng.uniform(0.7, 1.4)
        sample_length_s = len(sample.samples) / RATE * 2 ** ((sample.midi - midi) / 12)
        time = _make_control_times(min(length_s + 5 * damping_s, sample_length_s))
        fade_out = np.clip((sample_length_s - time) / (0.2 * sample_length_s), 0, 1)
        gain = np.exp(-np.maximum(time - length_s, 0) / damping_s) * fade_out
        pitch = np.full(len(time), midi + self._tuning + rng.normal(0, 0.02))
        _mix_sample(stem, onset_s, sample, 0, pitch, gain * 10 ** (rng.normal(0, self._level_std_db) / 20))
        return self._make_played_note(
            sample, midi, onset_s, onset_s + min(length_s + 0.02, sample.looped_wave.audible_s), stem
        )

    def _render_sustained_note(
        self,
        sample: Sample,
        midi: int,
        onset_s: float,
        length_s: float,
        level_db: float,
        slur_in: _Slur | None,
        slur_out: _Slur | None,
        stem: np.ndarray,
    ) -> PlayedNote:
        """Add a bowed, blown or sung note, with optional slurs from the previous note and to the next."""
        rng, source = self._rng, sample.looped_wave
        release_s = rng.uniform(0.008, 0.03) if slur_out else rng.uniform(0.012, 0.05)
        release_s *= rng.uniform(1, 2.2) if self._is_bowed else 1
        ring_s = rng.uniform(0.15, 0.6) if rng.random() < self._ring_probability else 0
        time = _make_control_times(length_s + 5 * release_s + 3 * ring_s)

        def draw_drift(interval_s: float) -> np.ndarray:
            knots = np.arange(0, time[-1] + interval_s, interval_s)
            return np.interp(time, knots, rng.normal(0, 1 if self._is_singer else self._drift_std, len(knots)))

        vibrato = np.sin(2 * np.pi * self._vibrato_hz * (time + 0.015 * draw_drift(0.3)) + rng.uniform(0, 7))
        vibrato *= self._vibrato_depth * rng.uniform(0.3, 1.2) * np.minimum(time / rng.uniform(0.05, 0.4), 1)
        pitch = midi + self._tuning + self._pitch_variability * (rng.normal(0, 0.06) + 0.04 * draw_drift(0.2)) + vibrato
        tremolo_db = rng.normal(0, 4) if self._is_bowed or self._is_singer else rng.uniform(3, 14)
        gain_db = level_db + 1.3 * draw_drift(0.35) * self._pitch_variability**0.5 + vibrato * tremolo_db
        start = 0.0
        if slur_in and sample.is_sustained:
            start, attack_s = source.attack_end * rng.uniform(0.6, 1) + rng.uniform(0, 2000), rng.uniform(0.01, 0.05)
            leap = slur_in.interval / 2 if slur_in.slide_s else np.clip(slur_in.interval, -2, 2) * rng.uniform(0, 0.5)
            pitch -= leap * np.exp(-time / (slur_in.slide_s or rng.uniform(0.005, 0.025)))
        else:
            # Attacks are faster in a piece than in a recording of one long note.
            if sample.is_sustained and rng.random() < 0.7:
                start = max(source.attack_end - rng.uniform(0.02, 0.12) * RATE * OVERSAMPLING, 0)
            attack_s = rng.uniform(0.01, 0.06) if start else 0.002
            scoop = rng.normal(-0.6, 0.9) if self._is_singer else rng.normal(-0.1, 0.2) * self._pitch_variability
            pitch += scoop * np.exp(-time / rng.uniform(0.015, 0.09 if self._is_singer else 0.06))
            if self._is_singer and rng.random() < 0.6:
                self._render_consonant(onset_s, level_db, stem)
        if slur_out and slur_out.slide_s:
            pitch += slur_out.interval / 2 * (1 + np.tanh((time - length_s) / (1.4 * slur_out.slide_s)))
        elif self._is_singer:
            pitch += rng.normal(-0.3, 0.7) * (1 + np.tanh((time - length_s) / 0.05))
        # A hummed consonant, such as an m, lowers the level between slurred notes.
        if self._is_singer and slur_out and (not slur_out.interval or rng.random() < 0.5):
            gain_db -= rng.uniform(4, 14) * np.clip((time - length_s + rng.uniform(0.05, 0.12)) / 0.03, 0, 1)
        if sample.is_sustained and not slur_out:
            gain_db -= rng.uniform(0, 9) * np.minimum(time / length_s, 1) ** rng.uniform(2, 8)
        since_release_s = np.maximum(time - length_s + 0.4 * release_s, 0)
        release_gain = np.exp(-since_release_s / release_s)
        if ring_s:
            release_gain = np.maximum(release_gain, rng.uniform(0.03, 0.2) * np.exp(-since_release_s / ring_s))
            pitch = np.where(since_release_s > 0, midi + self._tuning, pitch)
        gain = 10 ** (gain_db / 20) * np.minimum(time / attack_s, 1) * release_gain
        _mix_sample(stem, onset_s, sample, start, pitch, gain)
        # A note lasts from when its pitch is established until its release has decayed by about 20 dB.
        audible_s = min(length_s + 2 * release_s, source.audible_s * 2 ** ((sample.midi - midi) / 12))
        return self._make_played_note(
            sample, midi, onset_s + (0.005 if self._is_singer else 0.018), onset_s + audible_s, stem
        )

    def _render_consonant(self, onset_s: float, level_db: float, stem: np.ndarray) -> None:
        """Add a noise burst that ends at `onset_s`, where a sung note begins."""
        rng = self._rng
        target = stem[: round(onset_s * RATE)][-int(rng.uniform(0.02, 0.11) * RATE) :]
        white_noise, difference_order = rng.standard_normal(len(target) + 2), int(rng.integers(3))
        hiss = np.diff(white_noise, difference_order)[: len(target)] * np.hanning(len(target))
        target += hiss * 10 ** ((level_db + rng.uniform(-32, -12)) / 20)
