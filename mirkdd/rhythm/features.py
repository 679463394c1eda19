"""Group notes into chords, and compute the rhythm network's input features for each chord."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

_CHORD_SPREAD_S = 0.05
_INTERVAL_BINS_S = np.geomspace(0.07, 2.0, 12)
_HARMONY_SPANS_S = (0.25, 0.6, 1.5)
_PULSE_PERIODS_S = np.geomspace(0.3, 2.4, 22)
_PATTERN_LAGS = (1, 2, 3, 4, 6, 8)


class TimedNote(Protocol):
    """Any note with times and a pitch, whether detected or provided."""

    @property
    def onset_s(self) -> float: ...
    @property
    def offset_s(self) -> float: ...
    @property
    def midi(self) -> int: ...


@dataclass(frozen=True)
class Chords:
    """Notes in order of onset, grouped into chords of one or more notes that start within 50 ms.

    `onset_s`, `offset_s` and `midi` have shape (notes,).
    """

    onset_s: np.ndarray
    offset_s: np.ndarray
    midi: np.ndarray
    first_note: np.ndarray
    """The index of each chord's first note, shape (chords,)."""
    time_s: np.ndarray
    """The mean onset of each chord, shape (chords,)."""

    @classmethod
    def from_arrays(cls, onset_s: np.ndarray, offset_s: np.ndarray, midi: np.ndarray) -> Chords:
        """Group one or more notes, as arrays of shape (notes,) sorted by onset. Notes are extended to 20 ms or more."""
        note_count = len(onset_s)
        chord_stops = np.searchsorted(onset_s, onset_s + _CHORD_SPREAD_S).tolist()
        chord_starts = [0]
        while chord_stops[chord_starts[-1]] < note_count:
            chord_starts.append(chord_stops[chord_starts[-1]])
        time_s = np.add.reduceat(onset_s, chord_starts) / np.diff([*chord_starts, note_count])
        return cls(onset_s, np.maximum(offset_s, onset_s + 0.02), midi, np.array(chord_starts), time_s)

    @classmethod
    def from_notes(cls, notes: Sequence[TimedNote]) -> Chords:
        """Group one or more notes, in any order."""
        onset_s, offset_s, midi = np.array(sorted((note.onset_s, note.offset_s, note.midi) for note in notes), float).T
        return cls.from_arrays(onset_s, offset_s, midi.astype(int))

    @property
    def sizes(self) -> np.ndarray:
        """The number of notes in each chord, shape (chords,)."""
        return np.diff(self.first_note, append=len(self.midi))


def compute_chord_features(chords: Chords) -> np.ndarray:
    """Return timing, accent, melody, harmony and pulse features, float32 of shape (chords, features).

    No feature depends on the key.
    """
    starts, time_s = chords.first_note, chords.time_s
    lengths_s = np.minimum(chords.offset_s - chords.onset_s, 4.0)
    intervals_s = np.clip(np.diff(time_s, prepend=-np.inf, append=np.inf), 0.03, 4.0)
    log_previous, log_next = np.log(intervals_s[:-1]), np.log(intervals_s[1:])
    log_longest, log_shortest = (np.log(ufunc.reduceat(lengths_s, starts)) for ufunc in (np.maximum, np.minimum))
    low_midi, high_midi = (ufunc.reduceat(chords.midi, starts).astype(float) for ufunc in (np.minimum, np.maximum))
    started_counts = np.append(starts[1:], len(lengths_s))
    polyphony = started_counts - np.searchsorted(np.sort(chords.offset_s), time_s + _CHORD_SPREAD_S)
    accent = np.add.reduceat(np.sqrt(lengths_s) * 2 ** ((60 - chords.midi) / 36), starts)  # long, low notes weigh more

    columns = [log_previous + 1, log_next + 1, 2 * np.tanh(2 * (log_next - log_previous))]
    columns += [log_longest + 1, log_shortest + 1, log_longest - log_next]
    columns += [np.log(chords.sizes), chords.sizes / np.maximum(polyphony, chords.sizes)]
    columns += [np.log(accent), np.log(accent / _average_in_window(accent, time_s, 2.0))]
    columns += [np.exp(-(((log_next - center) / 0.3) ** 2)) for center in np.log(_INTERVAL_BINS_S)]
    for line in (low_midi, high_midi):
        step = np.diff(line, prepend=line[0])
        relative_midi = line - _average_in_window(line, time_s, 1.0)
        columns += [(line - 64) / 16, relative_midi / 8, np.tanh(step / 6), np.abs(step) <= 2]
    chroma = np.zeros((len(starts), 12))
    np.add.at(chroma, (np.repeat(np.arange(len(starts)), chords.sizes), chords.midi % 12), np.sqrt(lengths_s))
    columns += [compute_row_cosines(chroma, np.roll(chroma, lag, axis=0)) for lag in _PATTERN_LAGS]
    columns += _compute_harmonic_change(chroma, time_s)
    columns += _compute_tempogram(accent, time_s)
    return np.column_stack(columns).astype(np.float32)


def sum_in_window(values: np.ndarray, time_s: np.ndarray, start_s: float, end_s: float) -> np.ndarray:
    """Sum `values`, shape (chords, ...), over the half-open window from `start_s` to `end_s` after each `time_s`."""
    prefix_sums = np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
    return prefix_sums[np.searchsorted(time_s, time_s + end_s)] - prefix_sums[np.searchsorted(time_s, time_s + start_s)]


def _average_in_window(values: np.ndarray, time_s: np.ndarray, radius_s: float) -> np.ndarray:
    counts = sum_in_window(np.ones(len(values)), time_s, -radius_s, radius_s)
    return sum_in_window(values, time_s, -radius_s, radius_s) / counts


def compute_row_cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the cosine similarity of each row of `a` to the same row of `b`, or 0 where either is zero."""
    return np.einsum("ij,ij->i", a, b) / np.sqrt(np.einsum("ij,ij->i", a, a) * np.einsum("ij,ij->i", b, b) + 1e-6)


def _compute_harmonic_change(chroma: np.ndarray, time_s: np.ndarray) -> list[np.ndarray]:
    """Return, per span, the similarity of the chroma before and after each chord, and which side the chord matches."""
    columns = []
    for span_s in _HARMONY_SPANS_S:
        preceding, following = sum_in_window(chroma, time_s, -span_s, 0), sum_in_window(chroma, time_s, 0, span_s)
        columns += [
            2 * compute_row_cosines(preceding, following) - 1,
            2 * (compute_row_cosines(chroma, following) - compute_row_cosines(chroma, preceding)),
        ]
    return columns


def _compute_tempogram(accent: np.ndarray, time_s: np.ndarray) -> list[np.ndarray]:
    """Return, per period, the real and imaginary part of a Fourier tempogram whose phase is relative to each chord."""
    columns = []
    for period_s in _PULSE_PERIODS_S:
        phasor = np.exp(2j * np.pi * time_s / period_s)
        terms = np.column_stack([accent * phasor, accent])
        radii_s = (cycles * period_s for cycles in (1.5, 2.5, 3.5))  # three nested windows approximate a taper
        sums = np.asarray(sum(sum_in_window(terms, time_s, -radius_s, radius_s) for radius_s in radii_s))
        pulse = 3 * sums[:, 0] / sums[:, 1].real / phasor
        columns += [pulse.real, pulse.imag]
    return columns
