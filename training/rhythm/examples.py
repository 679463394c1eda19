"""Augments passages to resemble the engine's detections: other tempos and textures, fermatas, and wrong notes."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mirkdd.rhythm.features import Chords
from mirkdd.rhythm.network import BAR_POSITIONS, PERIODS_S, PHASE_COUNT
from training.rhythm.passages import Passage

IGNORED_TARGET = -100
"""A target that the loss ignores."""


@dataclass(frozen=True)
class Example:
    """A sequence of chords with its targets and its reference beats."""

    chords: Chords
    targets: np.ndarray
    """For each chord, the true class of each of the network's outputs."""
    beats_s: np.ndarray
    downbeats_s: np.ndarray | None


def make_example(passage: Passage, rng: np.random.Generator, *, augment: bool = True) -> Example | None:
    """Return the example of `passage`, varied at random if `augment`, or None if it has no reliable beat."""
    ticks, first_note = np.unique(passage.tick, return_index=True)
    stretch = np.exp(rng.normal(0, 0.15)) if augment else 1.0
    onset_s, offset_s = (stretch * (times - passage.onset_s[0]) for times in (passage.onset_s, passage.offset_s))
    ticks_s = np.maximum.accumulate(onset_s[first_note])
    meter = _choose_meter(passage, (ticks_s[-1] - ticks_s[0]) / (ticks[-1] - ticks[0]))
    if not meter:
        return None
    beat_length, bar_beats, is_compound = meter
    tick, midi = passage.tick, passage.midi
    if augment:
        if rng.random() < 0.5:  # the alignment often has more jitter than the performance
            jittered_s, ticks_s = ticks_s, _smooth_tick_times(ticks, ticks_s, beat_length * rng.uniform(0.2, 1))
            onset_s, offset_s = np.interp(tick, ticks, ticks_s), np.interp(offset_s, jittered_s, ticks_s)
        keep, is_hymn = _thin_texture(passage, beat_length, is_compound, rng)
        onset_s, offset_s, tick, midi = onset_s[keep], offset_s[keep], tick[keep], midi[keep] + rng.integers(-5, 6)
        if len(np.unique(tick)) < 16:
            return None
        if is_hymn or rng.random() < 0.25:
            starts_s = np.append(np.unique(onset_s), onset_s.max() + 1)
            offset_s = starts_s[np.searchsorted(starts_s[:-1], np.maximum(offset_s - 0.04, onset_s + 0.01))]
    beat_ticks = np.arange(-(-tick.min() // beat_length), tick.max() // beat_length + 1) * beat_length
    beats_s = np.interp(beat_ticks, ticks, ticks_s)
    periods_s = np.diff(np.interp([tick - 2 * beat_length, tick + 2 * beat_length], ticks, ticks_s), axis=0)[0]
    periods_s *= (
        beat_length / np.diff(np.clip([tick - 2 * beat_length, tick + 2 * beat_length], ticks[0], ticks[-1]), axis=0)[0]
    )
    keep = np.ones(len(tick), bool)
    if augment and rng.random() < (0.6 if is_hymn else 0.1):
        for fermata in rng.choice(len(beats_s), len(beats_s) // 10):
            start_s, extra_s = beats_s[fermata] + 0.05, rng.uniform(0.2, 1.5) * np.median(periods_s)
            keep &= (tick <= beat_ticks[fermata]) | (tick >= beat_ticks[fermata] + beat_length)
            onset_s, offset_s, beats_s = (t + extra_s * (t > start_s) for t in (onset_s, offset_s, beats_s))

    phase = np.where(
        tick * PHASE_COUNT % beat_length == 0, tick % beat_length * PHASE_COUNT // beat_length, PHASE_COUNT
    )
    period = np.abs(np.log(np.maximum(periods_s, 0.01)[:, None] / PERIODS_S)).argmin(axis=1)
    bar_position = (
        BAR_POSITIONS.index((bar_beats, 0)) + tick // beat_length % bar_beats
        if bar_beats
        else np.full(len(tick), IGNORED_TARGET)
    )
    targets = np.column_stack([phase, period, bar_position, np.full(len(tick), is_compound)])
    chords, targets = add_detection_errors(onset_s[keep], offset_s[keep], midi[keep], targets[keep], rng)
    return Example(
        chords, targets, beats_s, beats_s[beat_ticks % (beat_length * bar_beats) == 0] if bar_beats else None
    )


def _choose_meter(passage: Passage, tick_s: float) -> tuple[int, int, bool] | None:
    """Return the ticks of the tapped beat, the beats per bar (0 if unknown), and whether beats divide in three."""
    levels = list(passage.levels)
    groups = [*(above // below for below, above in pairwise(levels)), 1, 1]
    level = 1
    if levels[1] * tick_s > (1.3 if groups[:2] == [2, 2] else 1.7):
        level = 0
    elif levels[1] * tick_s < (0.3 if groups[1] == 3 else 0.36):
        level = 2
    if level >= len(levels) or levels[level] > passage.max_reliable_level or not 0.3 < levels[level] * tick_s < 1.9:
        return None
    beat = levels[level]
    beat_phase = np.unique(passage.tick) % beat / beat
    is_compound = np.isin(beat_phase, (1 / 3, 2 / 3)).sum() > 2.5 * (beat_phase == 0.5).sum()
    is_compound = bool(is_compound or (level and groups[level - 1] == 3))
    bar_beats = groups[level]
    if bar_beats == 2 and groups[level + 1] == 2 and not is_compound and passage.max_reliable_level >= 4 * beat:
        bar_beats = 4
    elif bar_beats == 2 and not is_compound and (level + 2 < len(levels) or passage.max_reliable_level < 2 * beat):
        bar_beats = 0
    is_bar_known = beat * bar_beats <= passage.max_reliable_level and (is_compound or bar_beats > 1)
    return beat, bar_beats * is_bar_known, is_compound


def _smooth_tick_times(ticks: np.ndarray, ticks_s: np.ndarray, radius: float) -> np.ndarray:
    steps = np.linspace(-radius, radius, 9)[:, None]
    linear_s = np.interp(ticks, ticks[[0, -1]], ticks_s[[0, -1]])
    return np.maximum.accumulate(linear_s + np.interp(ticks + steps, ticks, ticks_s - linear_s).mean(axis=0))


def _thin_texture(passage: Passage, beat: int, is_compound: bool, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """Return a mask that keeps all notes, a hymn's slow chords, one part or the melody, and whether it is a hymn."""
    kind = rng.choice(["all", "hymn", "part", "tune"], p=[0.62, 0.14, 0.1, 0.14])
    tick, keep = passage.tick, np.ones(len(passage.tick), bool)
    if kind == "hymn" and not is_compound:
        keep = (tick % beat == 0) | ((2 * tick % beat == 0) & (rng.random(len(tick)) < rng.uniform(0.1, 0.7)))
    elif kind == "part":
        keep = passage.program == rng.choice(passage.program)
    elif kind == "tune":
        highest = np.zeros(tick.max() - tick.min() + 1, int)
        np.maximum.at(highest, tick - tick.min(), passage.midi)
        keep = (passage.midi == highest[tick - tick.min()]) & (passage.midi >= np.quantile(passage.midi, 0.4))
    return keep, kind == "hymn" and not is_compound


def add_detection_errors(
    onset_s: np.ndarray, offset_s: np.ndarray, midi: np.ndarray, targets: np.ndarray, rng: np.random.Generator
) -> tuple[Chords, np.ndarray]:
    """Drop some notes, add false ones, jitter the times, and group the notes into chords.

    `targets` has shape (notes, heads). The returned targets, shape (chords, heads), are those of each chord's first
    true note.
    """
    count = len(midi)
    detected = np.flatnonzero(rng.random(count) > rng.uniform(0, 0.15))
    added = np.flatnonzero(rng.random(count) < rng.uniform(0, 0.25) ** 2)
    rows = np.concatenate([detected, added])
    is_false = np.arange(len(rows)) >= len(detected)
    lengths_s = np.maximum(offset_s - onset_s, 0.05)[rows]
    delay_fraction = is_false * rng.random(len(rows))
    std_s = rng.uniform(0.003, 0.035) * np.minimum(np.sqrt(lengths_s / 0.5), 1)
    onset_s = onset_s[rows] + delay_fraction * lengths_s + std_s * rng.standard_t(5, len(rows))
    lengths_s *= (1 - delay_fraction) * rng.uniform(0.7, 1.1) * np.exp(rng.normal(0, rng.uniform(0.05, 0.4), len(rows)))
    lengths_s += rng.exponential(0.3, len(rows)) * (rng.random() < 0.15)  # a pedal, or reverberation
    midi = midi[rows] + is_false * rng.choice([0, 0, 12, -12, 19, 1], len(rows))
    order = np.argsort(onset_s)
    chords = Chords.from_arrays(onset_s[order], (onset_s + lengths_s)[order], midi[order])
    target_note = np.minimum.reduceat(np.arange(len(rows)) + len(rows) * is_false[order], chords.first_note)
    targets = targets[rows[order][target_note % len(rows)]]
    targets[target_note >= len(rows), 0] = PHASE_COUNT
    return chords, targets
