"""Synthetic note sequences with known structure, and stores that hold them."""

import numpy as np

from mirkdd.instruments import get_instrument
from mirkdd.notes import Note, Player
from mirkdd.query.performances import RunNotes
from mirkdd.rhythm import estimate_rhythm
from mirkdd.store.runs import Run, add_run

INSTRUMENTS = ("violin", "viola", "cello")
THEME_MIDI = np.array([72, 79, 75, 72, 71, 72, 74, 75, 77, 68, 67, 73])
THEME_BEATS = np.array([0, 1, 2, 3, 4, 5, 5.5, 6, 7.5, 8, 9, 9.5, 11])
MAJOR_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])


def build_notes(rows):
    """Return rows of (onset_s, offset_s, midi, player) as RunNotes."""
    rows = np.array(sorted(map(tuple, rows)), float)
    return RunNotes(rows[:, 0], rows[:, 1], rows[:, 2].astype(int), rows[:, 3].astype(int), np.arange(len(rows)) + 1)


def build_line(midi, boundaries_s, player=0):
    return np.column_stack([boundaries_s[:-1], boundaries_s[1:], midi, np.full(len(midi), player)])


def build_theme(start_s, transposition=0, player=0, beat_s=0.4):
    return build_line(THEME_MIDI + transposition, start_s + beat_s * THEME_BEATS, player)


def compose_piece(seed, beat_count=96, beat_s=0.5):
    """Return random triads in C major for three players, one on each beat."""
    generator = np.random.default_rng(seed)
    roots = np.cumsum(generator.integers(1, 7, beat_count))
    boundaries_s = 1 + beat_s * np.arange(beat_count + 1)
    return np.vstack(
        [
            build_line(72 - 12 * player + MAJOR_SCALE[(roots + 4 - 2 * player) % 7], boundaries_s, player)
            for player in range(3)
        ]
    )


def transform_piece(rows, *, transposition=0, stretch=1.0, shift_s=0.0):
    return rows * [stretch, stretch, 1, 1] + [shift_s, shift_s, transposition, 0]


def cut_piece(rows, start_s, end_s):
    return rows[(rows[:, 0] >= start_s) & (rows[:, 0] < end_s)]


def add_errors(rows, seed, rate=0.1):
    """Drop a fraction `rate` of the notes, add as many an octave or a twelfth higher, and jitter the onsets."""
    generator = np.random.default_rng(seed)
    spurious = rows[generator.random(len(rows)) < rate]
    spurious[:, 2] += generator.choice([12, 19], len(spurious))
    rows = np.vstack([rows[generator.random(len(rows)) >= rate], spurious])
    rows[:, 0] += generator.normal(0, 0.01, len(rows))
    return rows


def store_piece(store, path, rows, *, level_db=-30.0, cents=0.0, has_bars=True, **run_fields):
    """Add a run without audio. `level_db` and `cents` are scalars, or have a value for each of `rows`."""
    notes = [
        Note(
            *(onset_s, offset_s, int(midi), INSTRUMENTS[int(player)], "string", 1.0),
            *(440 * 2 ** ((midi - 69 + note_cents / 100) / 12), note_level_db, int(player), 1, {}, None, None, None),
        )
        for onset_s, offset_s, midi, player, note_level_db, note_cents in np.column_stack(
            np.broadcast_arrays(*rows.T, level_db, cents)
        ).tolist()
    ]
    lineup = [Player(name, get_instrument(name).family, 1.0, len(notes), name=name) for name in INSTRUMENTS]
    run = Run("blind", **{"path": path, "content_hash": path, "tuning_hz": 440.0} | run_fields)
    return add_run(store, run, lineup=lineup, notes=notes, rhythm=estimate_rhythm(notes) if has_bars else None)
