"""Measures of aligned performances, bar by bar."""

from dataclasses import dataclass

import numpy as np

lazy from mirkdd.query import RunNotes

_MIN_TEMPO_COVERAGE = 0.5
_MIN_SOUNDING_S = 0.05
_BAR_LINE_TOLERANCE_S = 0.1
_MAX_CENTS = 60
"""A note that deviates further was transcribed or measured at a wrong pitch, and would dominate its bar's mean."""


@dataclass(frozen=True)
class MappedBars:
    """Bars of one run, located in another."""

    indices: np.ndarray
    """The bars that the other run has too, shape (bars,)."""
    spans_s: np.ndarray
    """Their start and end in the other run, shape (bars, 2)."""
    tempo_ratio: np.ndarray
    """The other run's tempo over this run's; NaN if less than half of the bar lies between matched onsets."""


def map_bars(bars_s: np.ndarray, intervals_s: np.ndarray) -> MappedBars:
    """Locate bars, with start and end in `bars_s` of shape (bars, 2), by `OnsetAlignment.intervals_s`.

    The tempo of a bar sums over its intervals, so a jump to a repeat within the bar does not distort it.
    """
    start_s, end_s, other_start_s, other_end_s = intervals_s.T
    matched_s, other_matched_s = (
        np.diff(np.interp(bars_s, intervals_s[:, :2].ravel(), np.cumsum(np.outer(lengths_s, [0, 1]))))[:, 0]
        for lengths_s in (end_s - start_s, other_end_s - other_start_s)
    )
    durations_s = bars_s[:, 1] - bars_s[:, 0]
    has_tempo = matched_s > _MIN_TEMPO_COVERAGE * durations_s
    tempo_ratio = np.divide(matched_s, other_matched_s, out=np.full(len(bars_s), np.nan), where=has_tempo)
    stretch = np.where(has_tempo, 1 / tempo_ratio, (other_end_s - other_start_s).sum() / (end_s - start_s).sum())

    # The first interval that reaches into the bar. The last bar may have only the onset at which an interval ends.
    first = np.minimum(np.searchsorted(end_s, bars_s[:, 0], side="right"), len(end_s) - 1)
    entry_s = bars_s[:, 0].clip(start_s[first], end_s[first])
    slopes = (other_end_s - other_start_s) / (end_s - start_s)
    other_entry_s = other_start_s[first] + (entry_s - start_s[first]) * slopes[first]
    spans_s = other_entry_s[:, None] + (bars_s - entry_s[:, None]) * stretch[:, None]
    offsets_s = entry_s - bars_s[:, 0] + _BAR_LINE_TOLERANCE_S
    indices = np.flatnonzero(has_tempo | ((offsets_s >= 0) & (offsets_s < durations_s)))
    return MappedBars(indices, spans_s[indices].clip(0), tempo_ratio[indices])


def measure_levels(notes: RunNotes, level_db: np.ndarray, spans_s: np.ndarray) -> np.ndarray:
    """Return the mean power of the notes in each span, in dB above the median of the spans; NaN where none sounds."""
    energy, sounding_s = _integrate_notes(notes, 10 ** (level_db / 10), spans_s)
    is_sounding = (sounding_s > _MIN_SOUNDING_S) & (energy > 0)
    levels_db = np.full(len(spans_s), np.nan)
    if is_sounding.any():
        levels_db[is_sounding] = 10 * np.log10(energy[is_sounding] / np.diff(spans_s[is_sounding])[:, 0])
        levels_db -= np.nanmedian(levels_db)
    return levels_db


def measure_intonation(notes: RunNotes, cents: np.ndarray, spans_s: np.ndarray) -> np.ndarray:
    """Return the mean `cents` of the notes in each span, weighted by time; NaN where none sounds."""
    total, sounding_s = _integrate_notes(notes, np.where(np.abs(cents) <= _MAX_CENTS, cents, np.nan), spans_s)
    return np.divide(total, sounding_s, out=np.full(len(spans_s), np.nan), where=sounding_s > _MIN_SOUNDING_S)


def _integrate_notes(notes: RunNotes, values: np.ndarray, spans_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the integrals over each span of the finite `values` of the sounding notes, and of their number."""
    times_s = np.concatenate([notes.onset_s, notes.offset_s])
    order = np.argsort(times_s, kind="stable")
    integrals = []
    for weights in (np.where(np.isfinite(values), values, 0), np.isfinite(values).astype(float)):
        rates = np.cumsum(np.concatenate([weights, -weights])[order])
        cumulative = np.append(0, np.cumsum(rates[:-1] * np.diff(times_s[order])))
        integrals.append(np.diff(np.interp(spans_s, times_s[order], cumulative))[:, 0])
    return integrals[0], integrals[1]
