"""Compute the performance measures of each note from a transcription."""

from collections.abc import Sequence
from math import isnan

import numpy as np

from mirkdd.engine import FRAME_RATE, Tracks, power_to_db
from mirkdd.performance.results import Contour, Expression, Performance
from mirkdd.performance.timing import measure_lead_over_beat, measure_lead_over_players
from mirkdd.performance.tracing import ContourTracer
from mirkdd.performance.vibrato import measure_vibrato
from mirkdd.pitch import hz_to_midi
from mirkdd.rhythm import Rhythm

_FIXED_PITCH_FAMILIES = ("keyboard", "percussion")
"""In these families, apparent vibrato is the beating of strings or of other notes."""
_MAX_INTONATION_CENTS = 100
"""A larger deviation is a slide or a tracking error, and says nothing about intonation."""
_DECIMALS = (1, 2, 1, 3, 3)  # for each field of `Expression`


def measure_performance(
    tracer: ContourTracer,
    rhythm: Rhythm,
    *,
    quarters: Sequence[float] | None = None,
    start_s: float = 0,
    contours: bool = False,
) -> Performance:
    """Measure the intonation, vibrato and timing of each note.

    Parameters
    ----------
    tracer
        Holds the transcription. The passages that it has not yet traced are traced now.
    rhythm
        The beats, timed from the start of the whole recording.
    quarters
        The score position of each note in `rhythm`, if there is a score.
    start_s
        The time in the whole recording at which the transcription starts.
    contours
        Whether to also return each note's pitch and level per frame, timed from the start of the whole recording.

    Returns
    -------
    Performance
        The tuning, and the measures in the order of the transcription's notes.
    """
    transcription = tracer.transcription
    notes, tracks = transcription.notes, transcription.sources.tracks
    if not notes:
        return Performance(transcription.tuning_hz)
    onsets_s, midi, player, level_db, mean_hz = np.array(
        [(start_s + note.onset_s, note.midi, note.player, note.level_db, note.f0_hz) for note in notes]
    ).T
    f0_hz, power = tracer.finish()
    f0_hz *= (mean_hz / tracks.average_by_note(tracks.f0_hz))[
        tracks.note
    ]  # lowers a stiff string's f0 to its first partial
    cell_cents = 100 * (hz_to_midi(f0_hz) - midi[tracks.note])  # relative to equal temperament at A = 440 Hz
    note_cents = _average_cents(cell_cents, tracks)
    tuning_cents = float(np.median(np.repeat(note_cents, tracks.length)))

    rate_hz, depth_cents = measure_vibrato(cell_cents, tracks.length)
    has_fixed_pitch = np.array([note.family in _FIXED_PITCH_FAMILIES for note in notes])
    rate_hz[has_fixed_pitch], depth_cents[has_fixed_pitch] = np.nan, 0
    early_s, lead_s = measure_lead_over_beat(onsets_s, rhythm, quarters), measure_lead_over_players(onsets_s, player)
    intonation_cents = note_cents - tuning_cents
    intonation_cents[np.abs(intonation_cents) > _MAX_INTONATION_CENTS] = np.nan
    columns = intonation_cents, rate_hz, depth_cents, early_s, lead_s
    rounded = [_round_values(column, decimals) for column, decimals in zip(columns, _DECIMALS, strict=True)]
    expression = tuple(Expression(*row) for row in zip(*rounded, strict=True))

    note_contours: tuple[Contour, ...] = ()
    if contours:
        levels_db = power_to_db(power) + (level_db - power_to_db(tracks.average_by_note(power)))[tracks.note]
        time_s = start_s + tracks.frame / FRAME_RATE
        series = time_s.round(3), f0_hz.round(2), (cell_cents - tuning_cents).round(1), levels_db.round(1)
        # A note of a line ends where the next one starts, although its track may be slightly longer.
        frame_counts = np.ceil([note.offset_s * FRAME_RATE for note in notes]).astype(int) - tracks.start
        spans = zip(tracks.first_cell, tracks.first_cell + np.clip(frame_counts, 1, tracks.length), strict=True)
        note_contours = tuple(Contour(*(values[start:stop] for values in series)) for start, stop in spans)
    return Performance(440 * 2 ** (tuning_cents / 1200), expression, note_contours)


def _average_cents(cents: np.ndarray, tracks: Tracks) -> np.ndarray:
    """Average each note under a Hann window, which suppresses a slide at either end and a partial vibrato cycle."""
    frame_in_note = tracks.frame - tracks.start[tracks.note]
    weights = np.square(np.sin(np.pi * (frame_in_note + 0.5) / tracks.length[tracks.note]))
    return tracks.sum_by_note(weights * cents) / tracks.sum_by_note(weights)


def _round_values(values: np.ndarray, decimals: int) -> list[float | None]:
    """Round `values`, and convert NaN to None and -0.0 to 0.0."""
    return [None if isnan(value) else value + 0.0 for value in values.round(decimals).tolist()]
