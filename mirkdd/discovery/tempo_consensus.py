"""The tempo curve of a run without a score, as the median of several beat estimates of two aligned runs.

A single estimate may change its metrical level midway, or insert beats in a ritardando. The estimates of another
performance, or of the same one at another speed, mostly do so in other bars.
"""

from typing import NamedTuple

import numpy as np

from mirkdd.discovery.bar_measures import MappedBars
lazy from mirkdd.query import RunNotes
lazy from mirkdd.rhythm import Rhythm, estimate_rhythm

_STRETCH_FACTORS = (0.7, 1.4)  # about half an octave of tempo each way


class _TimedPitch(NamedTuple):
    onset_s: float
    offset_s: float
    midi: int


def estimate_run_rhythm(notes: RunNotes, stretch: float = 1.0) -> Rhythm:
    """Estimate the rhythm of `notes`, with their times multiplied by `stretch`."""
    columns = (stretch * notes.onset_s).tolist(), (stretch * notes.offset_s).tolist(), notes.midi.tolist()
    return estimate_rhythm(list(map(_TimedPitch, *columns, strict=True)))


def estimate_consensus_tempo(
    tempo_bpm: np.ndarray, spans_s: np.ndarray, notes: RunNotes, other_notes: RunNotes, mapped: MappedBars
) -> np.ndarray:
    """Correct the estimated tempo of a run's bars by five more estimates.

    Parameters
    ----------
    tempo_bpm, spans_s
        The estimated tempo of each bar, shape (bars,), and its start and end, shape (bars, 2).
    notes, other_notes
        The notes of that run, and of another performance.
    mapped
        The same bars in the other performance.

    Returns
    -------
    np.ndarray
        Shape (bars,), at the prevailing metrical level of `tempo_bpm`, and NaN where that is NaN.
    """
    estimates = [_estimate_tempo(notes, spans_s, stretch) for stretch in _STRETCH_FACTORS]
    estimates += [
        _estimate_tempo(other_notes, mapped.spans_s, stretch) / mapped.tempo_ratio for stretch in (1, *_STRETCH_FACTORS)
    ]
    return combine_tempo_curves(np.array([tempo_bpm, *estimates]))


def combine_tempo_curves(curves_bpm: np.ndarray) -> np.ndarray:
    """Return the median of curves of shape (curves, bars), each scaled to the first one. NaN marks an unknown tempo."""
    ratios = np.ma.masked_invalid(curves_bpm / curves_bpm[0])
    return curves_bpm[0] * np.ma.median(ratios / np.ma.median(ratios, axis=1, keepdims=True), axis=0).filled(np.nan)


def _estimate_tempo(notes: RunNotes, spans_s: np.ndarray, stretch: float) -> np.ndarray:
    """Return the beats per minute in each span, or NaN if it is not between the first and the last beat."""
    beats_s = np.array([beat.time_s for beat in estimate_run_rhythm(notes, stretch).beats]) / stretch
    beat_counts = np.diff(np.interp(spans_s, beats_s, np.arange(len(beats_s)), left=np.nan, right=np.nan))[:, 0]
    return 60 * np.where(beat_counts > 0, beat_counts, np.nan) / np.diff(spans_s)[:, 0]
