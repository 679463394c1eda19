from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mirkdd.retrieval.chroma import compute_note_chroma, normalize_chroma
from mirkdd.retrieval.dtw import align_subsequences
from mirkdd.retrieval.events import NO_PLAYER, add_alternative_pitches, convert_notes, merge_events
from mirkdd.retrieval.melody import Melody
from mirkdd.retrieval.ngrams import compute_postings, find_regions
from mirkdd.retrieval.shingles import compute_shingles


def make_line(midi, *, note_s=0.4, start_s=0.0, player=0, is_monophonic=True):
    onset_s = start_s + note_s * np.arange(len(midi))
    constants = (np.full(len(midi), value) for value in (player, -20, is_monophonic))
    return convert_notes(onset_s, onset_s + note_s, np.array(midi), *constants)


def test_note_chroma_equals_covered_fraction_of_each_frame():
    chroma = compute_note_chroma(
        np.array([0.25, -5.0]), np.array([1.0, 9.0]), np.array([62, 48]), frame_rate=2, frame_count=3
    )
    expected = np.zeros((3, 12))
    expected[:, 0], expected[:, 2] = 1, [0.5, 1, 0]
    np.testing.assert_allclose(chroma, expected, atol=1e-6)


def test_normalized_dot_product_is_correlation():
    first, second = frames = np.random.default_rng(0).random((2, 12))
    assert np.dot(*normalize_chroma(frames, floor=0)) == pytest.approx(np.corrcoef(first, second)[0, 1])
    assert not normalize_chroma(np.zeros(12)).any()


@given(st.integers(0, 1000))
def test_alignment_equals_best_of_all_paths(seed):
    similarity = np.random.default_rng(seed).normal(size=(4, 1, 6))
    totals = {
        tuple(path): similarity[range(4), 0, path].sum() - 0.3 * np.not_equal(steps, 1).sum()
        for start, steps in product(range(6), product(range(3), repeat=3))
        if (path := np.cumsum([start, *steps]))[-1] < 6
    }
    [score], [path] = align_subsequences(similarity, warp_penalty=0.3)
    assert score == pytest.approx(max(totals.values()) / 4)
    assert totals[tuple(path)] == pytest.approx(score * 4)


@given(st.integers(1, 11))
def test_transposition_changes_only_the_key_of_shingles(semitones):
    midi = np.random.default_rng(1).integers(55, 70, 40)
    original, transposed = (compute_shingles(make_line(midi + step, note_s=0.37), 0)[:10] for step in (0, semitones))
    np.testing.assert_allclose(transposed["vector"], original["vector"], atol=1)
    np.testing.assert_array_equal(transposed["key"], (original["key"] + semitones) % 12)


@given(st.integers(0, 190), st.integers(-12, 12))
def test_best_region_covers_the_phrase(start, semitones):
    lines = np.random.default_rng(2).integers(55, 70, (3, 200))
    postings = [compute_postings(make_line(line, start_s=100), 100) for line in lines]
    regions = find_regions(Melody.from_notes(lines[1, start : start + 10] + semitones), postings, [None] * 3, 1)
    assert regions.run_index.tolist() == [1]
    assert regions.start_s[0] <= 0.4 * start < 0.4 * (start + 9) <= regions.end_s[0]


def test_regions_exclude_unselected_players():
    line = [60, 67, 65, 64, 62, 72, 67]
    postings = [compute_postings(make_line(line, player=player), 0) for player in (0, 1)]
    assert set(find_regions(Melody.from_notes(np.array(line)), postings, [{1}, {1}], 10).run_index) == {1}


def test_regions_count_only_the_selected_layer():
    line = [60, 67, 65, 64, 62, 72, 67]
    texture, lead = make_line(line), make_line(line)
    lead["is_lead"] = True
    postings, melody = [compute_postings(events, 0) for events in (texture, lead)], Melody.from_notes(np.array(line))
    for is_lead in (False, True):
        assert set(find_regions(melody, postings, [None] * 2, 10, is_lead=is_lead).run_index) == {is_lead}


def test_merge_assigns_players_and_adds_undetected_notes():
    detected = make_line([60, 61, 80], player=NO_PLAYER, is_monophonic=False)
    detected["is_note"] = False
    notes = np.concatenate([make_line([60], note_s=0.8, player=1), make_line([40], start_s=2, player=2)])
    merged = merge_events(detected, notes)[["midi", "player", "is_note"]].tolist()
    assert merged == [(60, 1, True), (61, 1, False), (80, NO_PLAYER, False), (40, 2, True)]


def test_flat_event_gets_the_lower_semitone_as_alternative():
    events = make_line([60, 62])
    events["cents"] = [-40, 3]
    extended, origin = add_alternative_pitches(events)
    assert extended[["midi", "cents"]].tolist() == [(60, -40), (59, 60), (62, 3)]
    assert origin.tolist() == [0, 0, 1]
