"""Random polyphonic music with the hard cases of real music: octaves, unisons, runs, repeated notes and legato."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

_SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 11))
_RHYTHM_FIGURES = ((4,), (2,), (1,), (0.5, 0.5), (0.75, 0.25), (1.5, 0.5), (0.25,) * 4, (0.5, 0.25, 0.25), (1 / 3,) * 3)
# Each row is one density of notes, and holds the probability of each rhythm figure.
_FIGURE_PROBABILITIES = (
    (0.5, 0.35, 0.15, 0, 0, 0, 0, 0, 0),
    (0.03, 0.12, 0.6, 0.2, 0.01, 0.03, 0, 0.01, 0),
    (0.01, 0.1, 0.3, 0.35, 0.05, 0.06, 0.05, 0.06, 0.02),
    (0, 0.03, 0.1, 0.35, 0.05, 0.02, 0.25, 0.12, 0.08),
)


@dataclass(frozen=True)
class ScoreNote:
    """A note with the times of the score, before a performer varies them."""

    onset_s: float
    offset_s: float
    midi: int


class Piece:
    """A random key, tempo and chord progression of `length_s` seconds, over which lines are composed."""

    def __init__(self, rng: np.random.Generator, length_s: float) -> None:
        self._rng, self._length_s = rng, length_s
        self._beat_s = rng.uniform(0.38, 1.0)
        self._start_s = rng.uniform(0.02, 0.5)
        self._beat_count = int(length_s / self._beat_s) + 1
        self._scale = (np.array(_SCALES[rng.integers(2)]) + rng.integers(12)) % 12
        self._roots = rng.choice([0, 0, 1, 2, 3, 4, 4, 5], self._beat_count + 8).repeat(rng.choice([1, 1, 2, 4]))
        self._shared_rhythm_probability = rng.choice([0, 0.5, 0.9])
        self._shared_rhythm = self._draw_rhythm()
        self._root_probability = rng.choice([0, 0.5, 0.8])  # doubled roots produce octaves

    def _draw_rhythm(self) -> np.ndarray:
        """Return the boundaries of consecutive notes, in beats."""
        probabilities = _FIGURE_PROBABILITIES[self._rng.choice(4, p=(0.15, 0.4, 0.27, 0.18))]
        figures = self._rng.choice(len(_RHYTHM_FIGURES), self._beat_count, p=probabilities)
        return np.cumsum([0, *(length for figure in figures for length in _RHYTHM_FIGURES[figure])])

    def compose_line(self, center_midi: float, lowest_midi: int, highest_midi: int) -> list[ScoreNote]:
        """Compose one monophonic line, with chord notes on the beats and scale steps between them.

        Its MIDI pitches stay near `center_midi`, from `lowest_midi` to `highest_midi` inclusive.
        """
        rng = self._rng
        beats = self._shared_rhythm if rng.random() < self._shared_rhythm_probability else self._draw_rhythm()
        repeat_probability, rest_probability = rng.choice([0.03, 0.15, 0.5]), rng.choice([0, 0.04, 0.2])
        leap_std = rng.choice([1.5, 2.5, 5])
        entry_beat = rng.uniform(0, self._beat_count * 0.7) if rng.random() < 0.12 else 0
        pause_beat = rng.uniform(0, self._beat_count) if rng.random() < 0.3 else np.inf
        resume_beat = pause_beat + rng.uniform(2, 14)
        pitches = np.arange(lowest_midi, highest_midi + 1)
        midi, notes = round(center_midi), []
        for beat, next_beat in pairwise(beats):
            onset_s, offset_s = (self._start_s + time * self._beat_s for time in (beat, next_beat))
            if onset_s > self._length_s - 0.4:
                break
            chord = self._scale[(self._roots[int(beat)] + np.array([0, 2, 4])) % 7]
            allowed = chord if beat % 1 < 0.01 and rng.random() < 0.9 else self._scale
            if allowed is chord and rng.random() < self._root_probability * (0.8 if center_midi < 52 else 0.3):
                allowed = chord[:1]
            distance = np.abs(pitches - midi - rng.normal(0.25 * (center_midi - midi), leap_std))
            distance += 20 * (pitches[:, None] % 12 != allowed).all(axis=1) * (rng.random() > 0.04)
            distance[pitches == midi] += -3 if rng.random() < repeat_probability else 4
            midi = int(pitches[distance.argmin()])
            if beat >= entry_beat and not pause_beat <= beat < resume_beat and rng.random() >= rest_probability:
                notes.append(ScoreNote(onset_s, min(offset_s, self._length_s - 0.2), midi))
        return notes
