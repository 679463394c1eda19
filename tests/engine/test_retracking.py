"""The last round, which retracks each wind and string line."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import mirkdd
from benchmarks.accuracy.real import load_hall_pieces
from mirkdd import audio, engine
from mirkdd.engine.assignment.observations import count_voices_around
from mirkdd.evaluation.metrics import compute_note_scores

LINES = st.lists(
    st.lists(st.tuples(st.integers(0, 30), st.integers(3, 40), st.integers(48, 76)), min_size=1, max_size=5),
    min_size=1,
    max_size=3,
)


def build_notes(lines):
    """Return the notes (start, stop, midi) by onset and their players, from each player's (pause, length, midi)."""
    notes = []
    for player, line in enumerate(lines):
        stops = np.cumsum([pause + length for pause, length, _ in line])
        notes += [(stop - length, stop, midi, player) for stop, (_, length, midi) in zip(stops, line, strict=True)]
    notes.sort()
    return [note[:3] for note in notes], np.array([note[3] for note in notes])


@given(LINES, st.integers(0, 100), st.integers(40, 90))
def test_count_voices_around_matches_direct_count(make_tracks, lines, frame, midi):
    notes, _ = build_notes(lines)
    sounding = np.array([pitch for start, stop, pitch in notes if start <= frame < stop])
    counts = count_voices_around(make_tracks(notes), np.ones(len(notes)), np.array([frame]), np.array([midi]))
    assert counts[:, 0].tolist() == [np.sum(sounding > midi), np.sum(sounding < midi)]


def separate_duet(tone, upper):
    """Separate a duet of eight 0.5 s notes, and return the (instrument, midi) that sound in the fifth.

    `upper` has the pitches of the upper line, with None for a rest.
    """
    lower = [55, 57, 59, 60, 62, 60, 59, 55]
    spans = [(0.2 + i / 2, 0.7 + i / 2, 4.5) for i in range(8)]
    notes = [(midi, span) for midi, span in zip(lower + upper, spans * 2, strict=True) if midi]
    result = mirkdd.separate(
        sum(tone(midi, *span) for midi, span in notes), rate=16_000, instruments=["oboe", "bassoon"]
    )
    return sorted((note.instrument, note.midi) for note in result.notes if note.onset_s < 2.45 < note.offset_s)


def test_retracking_assigns_unison_to_both_players(tone):
    assert separate_duet(tone, [64, 65, 67, 64, 62.1, 64, 67, 64]) == [("bassoon", 62), ("oboe", 62)]


def test_retracking_adds_no_unison_for_resting_player(tone):
    """Both lines have the same timbre, so the continuing line may go to either player, but not to both."""
    assert [midi for _, midi in separate_duet(tone, [64, 65, 67] + [None] * 5)] == [62]


def test_later_rounds_raise_frame_f_measure_in_hall(corpus, knowledge):
    """Only URMP is used, since on Bach10 a single round already scores nearly as well."""

    def score_piece(piece, **settings):
        recording, settings = audio.load(piece.mixture, piece.rate), engine.Settings(**settings)
        result = engine.transcribe(recording, knowledge, instruments=sorted(piece.players), settings=settings)
        return compute_note_scores(piece.notes, result.notes)["inst_frame_f"]

    pieces = [piece for piece in load_hall_pieces(corpus) if piece.group == "urmp"]
    assert (
        np.mean([score_piece(piece) - score_piece(piece, subtract=False, hear_lines=False) for piece in pieces]) >= 0.02
    )
