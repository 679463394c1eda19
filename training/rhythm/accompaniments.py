"""Synthetic accompaniments with known beats, for validating the phase of the beat tracker."""

from collections.abc import Iterator

import numpy as np

from training.rhythm.examples import Example, add_detection_errors

PATTERNS = {
    "afterbeats, bass on every beat": ("BcBcBcBc", 2),
    "afterbeats, bass on 1 and 3": ("Bc.cBc.c", 2),
    "afterbeats, bass on 1": ("Bc.c.c.c", 2),
    "afterbeats in 3/4": ("Bc.c.c", 2),
    "syncopated chords": ("Bc-c-c-c", 2),
    "repeated chords": ("BcccBccc", 2),
    "waltz": ("B-c.c.", 2),
    "backbeat": ("B-c.B-c.", 2),
    "6/8": ("BccBcc", 3),
    "chords on the beat, bass upbeats": ("T-cbT-cb", 2),
    "chords on the beat, bass afterbeats": ("cbcbcbcb", 2),
}
"""One bar and its steps per beat: ``B`` long bass, ``b`` short bass, ``c`` chord, ``T`` both, ``-`` tie, ``.`` rest."""

_MAJOR_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])
_BAR_COUNT = 10


def generate_accompaniment(pattern_name: str, rng: np.random.Generator) -> Example:
    """Play a pattern of `PATTERNS` with random key, harmony, tempo, rubato and detection errors.

    Half of the examples have a melody above the accompaniment.
    """
    pattern, steps_per_beat = PATTERNS[pattern_name]
    steps = np.arange(_BAR_COUNT * len(pattern) + 2 * steps_per_beat + 1)
    rubato = 1 + rng.uniform(0, 0.08) * np.sin(steps / rng.uniform(4, 12))
    step_times_s = np.cumsum(rng.uniform(0.42, 0.95) / steps_per_beat * rubato)
    start, stop, midi = np.array(list(_generate_notes(pattern, steps_per_beat, rng))).T
    onset_s, offset_s = np.interp([start, stop], steps, step_times_s)
    midi = midi.astype(int) + rng.integers(-5, 6)
    chords, targets = add_detection_errors(onset_s, offset_s, midi, np.zeros((len(midi), 4), int), rng)
    played_s = step_times_s[: _BAR_COUNT * len(pattern)]
    return Example(chords, targets, played_s[::steps_per_beat], played_s[:: len(pattern)])


def _generate_notes(
    pattern: str, steps_per_beat: int, rng: np.random.Generator
) -> Iterator[tuple[float, float, int | np.integer]]:
    """Yield each note's start and stop in steps, and its MIDI pitch."""
    has_melody, chord_length = rng.random() < 0.5, rng.uniform(0.5, 1)
    bass_length, lowest_chord_midi = steps_per_beat * rng.uniform(0.45, 1), rng.integers(53, 62)
    degree = 0
    for bar_start in range(0, _BAR_COUNT * len(pattern), len(pattern)):
        triad = _MAJOR_SCALE[(degree + np.array([0, 2, 4])) % 7]
        for step, symbol in enumerate(pattern):
            start = bar_start + step
            if symbol in "BbT":
                pitch_class = triad[2 * (step > 0 and rng.random() < 0.4)]
                yield start, start + (chord_length if symbol == "b" else bass_length), 38 + (pitch_class - 38) % 12
            if symbol in "cT":
                stop = start + chord_length + pattern.startswith("-", step + 1)
                yield from ((start, stop, lowest_chord_midi + (pc - lowest_chord_midi) % 12) for pc in triad)
        start = bar_start
        while has_melody and start < bar_start + len(pattern):
            length = 1 if start % steps_per_beat else int(rng.choice([1, steps_per_beat, 2 * steps_per_beat]))
            yield start, start + length, 72 + rng.choice(_MAJOR_SCALE if start % steps_per_beat else triad)
            start += length
        degree = (degree + int(rng.choice([0, 1, 3, 3, 4, 5]))) % 7
