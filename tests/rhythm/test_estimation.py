import itertools
from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mirkdd.rhythm import Key, Metre, estimate_rhythm
from mirkdd.rhythm.features import Chords
from mirkdd.rhythm.repetition import score_triple_repetition

PlayedNote = namedtuple("PlayedNote", "onset_s offset_s midi")
HARMONIES = [
    (48, 64, 67),
    (53, 65, 69),
    (43, 62, 71),
    (48, 64, 72),
    (45, 64, 69),
    (50, 65, 69),
    (43, 65, 71),
    (48, 64, 67),
]


def play_dance(beats_s, beats_per_bar, subdivisions=2, semitones=0):
    """Return a sustained bass on each downbeat, a chord on the other beats, and a melody in `subdivisions`."""
    notes = []
    for beat, (start_s, end_s) in enumerate(itertools.pairwise(beats_s)):
        bass, *upper = (midi + semitones for midi in HARMONIES[beat // beats_per_bar % 8])
        if beat % beats_per_bar:
            notes += [PlayedNote(start_s, start_s + 0.7 * (end_s - start_s), midi) for midi in upper]
        else:
            notes.append(PlayedNote(start_s, beats_s[min(beat + beats_per_bar, len(beats_s) - 1)], bass))
        edges_s = np.linspace(start_s, end_s, subdivisions + 1)
        notes += [PlayedNote(edges_s[i], edges_s[i + 1], [*upper, bass + 12][i % 3] + 12) for i in range(subdivisions)]
    return notes


@pytest.mark.parametrize(
    ("beats_per_bar", "subdivisions", "metre"), [(3, 2, Metre(3, 4)), (4, 4, Metre(4, 4)), (2, 3, Metre(6, 8))]
)
def test_estimate_rhythm_tracks_beats_and_bars_under_rubato(beats_per_bar, subdivisions, metre):
    beats_s = 1 + np.cumsum(0.65 * (1 + 0.15 * np.sin(np.arange(16 * beats_per_bar + 1) / 3)))
    rhythm = estimate_rhythm(play_dance(beats_s, beats_per_bar, subdivisions))
    assert {bar.metre for bar in rhythm.bars} == {metre}
    assert [beat.time_s for beat in rhythm.beats] == pytest.approx(beats_s[:-1], abs=0.01)
    assert [(beat.bar, beat.beat) for beat in rhythm.beats] == [
        (1 + i // beats_per_bar, 1 + i % beats_per_bar) for i in range(16 * beats_per_bar)
    ]


@pytest.mark.parametrize(("motif", "sign"), [([60, 67, 65], 1), ([60, 67, 65, 64], -1)])
def test_score_triple_repetition_distinguishes_triple_from_duple(motif, sign):
    chords = Chords.from_notes([PlayedNote(beat / 2, beat / 2 + 0.4, motif[beat % len(motif)]) for beat in range(48)])
    assert np.all(sign * score_triple_repetition(chords, np.arange(48), 48) > 0.05)


def test_estimate_rhythm_numbers_pickup_as_bar_0():
    notes = [note for note in play_dance(0.6 * np.arange(49), 3) if note.onset_s > 1.1]
    assert estimate_rhythm(notes).beats[:2] == (pytest.approx((1.2, 0, 3)), pytest.approx((1.8, 1, 1)))


@pytest.mark.parametrize("extra_s", [0.4, 0.7, 1.0])
def test_estimate_rhythm_adds_no_beat_at_fermata(extra_s):
    beats_s = 0.7 * np.arange(65) + extra_s * (np.arange(65) > 31)
    notes = [note for note in play_dance(beats_s, 4) if not beats_s[31] + 0.01 < note.onset_s < beats_s[32] - 0.01]
    assert [beat.time_s for beat in estimate_rhythm(notes).beats] == pytest.approx(beats_s[:-1], abs=0.01)


@pytest.mark.parametrize(("semitones", "key"), [(0, Key(0)), (3, Key(-3)), (4, Key(4)), (1, Key(-5))])
def test_estimate_rhythm_key_follows_transposition(semitones, key):
    assert estimate_rhythm(play_dance(0.6 * np.arange(33), 4, semitones=semitones)).key == key


def test_estimate_rhythm_is_empty_without_notes():
    rhythm = estimate_rhythm([])
    assert (rhythm.beats, rhythm.metre, rhythm.key, rhythm.tempo_bpm, rhythm.locate_onsets([])) == (
        (),
        None,
        None,
        None,
        [],
    )


def test_estimate_rhythm_puts_single_note_on_beat():
    assert estimate_rhythm([PlayedNote(2.0, 2.3, 60)]).beats[0].time_s == 2.0


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.floats(0, 20), st.floats(0.001, 30), st.integers(0, 127)), min_size=1, max_size=40))
def test_estimate_rhythm_bars_cover_all_notes(rows):
    notes = [PlayedNote(onset_s, onset_s + length_s, midi) for onset_s, length_s, midi in rows]
    rhythm = estimate_rhythm(notes)
    assert np.all(np.diff(rhythm.anchors_s) > 0) and np.all(np.diff(rhythm.anchors_quarters) > 0)
    onsets_s = np.array([note.onset_s for note in notes])
    assert rhythm.quarters(onsets_s + 0.12).min() >= 0 and rhythm.quarters(onsets_s).max() < rhythm.bar_lines[-1]
