"""Check that user-provided notes are aligned with the recording.

Aligned notes have more activation at their stated times than slightly earlier or later, however weak that activation
is. The test therefore does not depend on the room, the instrument or the number of notes provided. Notes that the
engine detects at no lag do not count as mismatched.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mirkdd.engine import FRAME_RATE
from mirkdd.notes import KnownNote
from mirkdd.score.evidence import MARGIN_FRAMES, Evidence, SpanAverager

MIN_NOTE_COUNT = 12
"""Fewer notes than this are accepted without a check."""

_GROUP_SIZE = 24  # notes
_LAG_FRAMES = (*range(-150, -13, 4), *range(14, 151, 4))
_ONSET_TOLERANCE_FRAMES = 5
_HEAD_FRAMES = 25  # only the start of a note is evaluated
_MIN_SUPPORT_RATIO = 0.85  # of a group's support at its stated time to that at the best lag
_WEAK_SUPPORT, _STRONG_SUPPORT = 0.15, 0.7  # sums of a frame activation and an attack
_SEMITONE_SHIFTS = (-1, 1, -2, 2, -3, 3, -5, 5, -7, 7, -9)
_MIN_MISMATCHED_FRACTION = 0.4


class Mismatch(NamedTuple):
    """How provided notes disagree with a recording."""

    fraction: float
    """The fraction of the notes that are mismatched."""
    start_s: float
    """The onset of the first mismatched group of notes."""
    semitones: int = 0
    """How much higher all notes sound, if only their pitch is wrong."""


def detect_mismatch(notes: Sequence[KnownNote], evidence: Evidence, semitones: int = 0) -> Mismatch | None:
    """Detect whether provided notes are misaligned or transposed.

    Parameters
    ----------
    notes
        The provided notes, in any order.
    evidence
        The activations of the recording.
    semitones
        How much higher than their MIDI numbers the notes are expected to sound, because of the tuning.

    Returns
    -------
    Mismatch or None
        None unless the notes clearly disagree with the recording.
    """
    if len(notes) < MIN_NOTE_COUNT:
        return None
    rows = sorted((note.onset_s, note.offset_s, note.midi + semitones) for note in notes)
    onsets_s, offsets_s, pitches = np.array(rows).T
    onsets = onsets_s * FRAME_RATE + MARGIN_FRAMES
    head_stops = np.minimum(offsets_s * FRAME_RATE + MARGIN_FRAMES, onsets + _HEAD_FRAMES)
    midi, averager = pitches.astype(int), SpanAverager(evidence.activation)
    group_starts = np.linspace(0, len(notes), max(len(notes) // _GROUP_SIZE, 1), endpoint=False).astype(int)
    group_sizes = np.diff(group_starts, append=len(notes))

    def measure_support(lag: int, shift: int) -> np.ndarray:
        """Return each group's mean activation plus attack, with its notes moved `lag` frames and `shift` semitones."""
        shifted_midi, lagged_onsets = midi + shift, onsets + lag
        activation = averager.compute_means(shifted_midi, lagged_onsets, head_stops + lag)
        attack = evidence.find_max_attack(shifted_midi, lagged_onsets, _ONSET_TOLERANCE_FRAMES)
        return np.add.reduceat(activation + attack, group_starts) / group_sizes

    support = measure_support(0, 0)
    transposition_threshold = max(_STRONG_SUPPORT, 2 * np.average(support, weights=group_sizes))
    for shift in _SEMITONE_SHIFTS:
        if np.average(measure_support(0, shift), weights=group_sizes) > transposition_threshold:
            return Mismatch(1.0, float(onsets_s[0]), shift)
    lagged_support = np.max([measure_support(lag, 0) for lag in _LAG_FRAMES], axis=0)
    is_mismatched = (support < _MIN_SUPPORT_RATIO * lagged_support) & (lagged_support > _WEAK_SUPPORT)
    fraction = float(np.average(is_mismatched, weights=group_sizes))
    if fraction >= _MIN_MISMATCHED_FRACTION:
        return Mismatch(fraction, float(onsets_s[group_starts[is_mismatched.argmax()]]))
    return None
