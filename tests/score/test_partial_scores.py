"""Scores that lack some of the recording's parts, or that have optional notes."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from mirkdd import audio
from mirkdd.engine.dsp.passages import Passages
from mirkdd.errors import InputError
from mirkdd.formats.score_files import read_score
from mirkdd.resources import DATA_DIRECTORY
from mirkdd.score.alignment import compute_alignment
from mirkdd.score.evidence import Evidence
from mirkdd.score.model import build_note_array
from tests.score.synthetic import SCALE, assert_notes_match, generate_trio, perform_score, simulate_evidence

TRIO = generate_trio(12)


def select_notes(score, mask):
    return replace(score, notes=score.notes[mask])


def add_notes(score, rows, **flags):
    added = build_note_array(rows)
    for flag, value in flags.items():
        added[flag] = value
    return replace(score, notes=np.sort(np.concatenate([score.notes, added]), order=["start", "part", "midi"]))


def mask_span(score, start, stop):
    return (score.notes["start"] >= start) & (score.notes["start"] < stop)


def make_run(start, note_count, length, part=0):
    """Return rows for a run of alternating leaps above the range of the trio."""
    return [(start + i * length, length, SCALE[35 + 3 * i % 7], part) for i in range(note_count)]


@pytest.fixture(scope="module")
def demo_evidence():
    return Evidence.from_passages(Passages(audio.load(DATA_DIRECTORY / "demo.flac")))


@pytest.mark.parametrize("parts", [parts for size in (1, 2, 3) for parts in combinations(range(4), size)], ids=str)
def test_alignment_of_demo_part_subset_matches_full_score(demo_evidence, parts):
    score = read_score(DATA_DIRECTORY / "demo.musicxml", ())
    alignment = compute_alignment(select_notes(score, np.isin(score.notes["part"], parts)), demo_evidence)
    actual, expected = (
        np.array(sorted((note.part, note.quarters, note.midi, note.onset_s) for note in notes if note.part in parts))
        for notes in (alignment.notes, compute_alignment(score, demo_evidence).notes)
    )
    np.testing.assert_allclose(actual, expected, atol=0.1)
    assert not alignment.departures


@pytest.mark.parametrize("part", range(3))
def test_alignment_follows_single_part_through_long_rests(part):
    score = select_notes(TRIO, (TRIO.notes["part"] != part) | ~mask_span(TRIO, 12, 32))
    played = perform_score(score)
    alignment = compute_alignment(select_notes(score, score.notes["part"] == part), simulate_evidence(played))
    assert_notes_match(alignment, [note for note in played if note[3] == part])
    assert alignment.bar_ranges == [(1, 12)]


@pytest.mark.parametrize("seed", range(1, 7))
def test_alignment_raises_on_single_part_of_different_piece(seed):
    other = generate_trio(12, seed)
    with pytest.raises(InputError, match="another piece"):
        compute_alignment(select_notes(other, other.notes["part"] == seed % 3), simulate_evidence(perform_score(TRIO)))


@pytest.mark.parametrize("is_played", [False, True])
def test_alignment_lists_either_ossia_or_main_text(is_played):
    ossia = make_run(16, 16, 0.5)
    without_main = select_notes(TRIO, (TRIO.notes["part"] != 0) | ~mask_span(TRIO, 16, 24))
    played = perform_score(add_notes(without_main, ossia) if is_played else TRIO)
    alignment = compute_alignment(add_notes(TRIO, ossia, optional=True), simulate_evidence(played))
    assert_notes_match(alignment, played)
    assert not alignment.departures


def test_alignment_decides_ossia_for_each_repeat():
    ossia = make_run(16, 8, 0.5)
    variant = add_notes(select_notes(TRIO, (TRIO.notes["part"] != 0) | ~mask_span(TRIO, 16, 20)), ossia)
    first_pass = perform_score(TRIO)
    played = first_pass + perform_score(variant, lead_s=first_pass[-1][1] + 0.1)
    assert_notes_match(
        compute_alignment(replace(add_notes(TRIO, ossia, optional=True), jumps=((11, 0),)), simulate_evidence(played)),
        played,
    )


@pytest.mark.parametrize("is_played", [False, True])
def test_alignment_lists_cue_sized_cadenza_only_if_played_and_never_as_label(is_played):
    tutti, cadenza = select_notes(TRIO, ~mask_span(TRIO, 20, 32)), make_run(20, 48, 0.25)
    played = perform_score(add_notes(tutti, cadenza) if is_played else tutti)
    alignment = compute_alignment(add_notes(tutti, cadenza, optional=True), simulate_evidence(played))
    assert_notes_match(alignment, played)
    assert not alignment.departures
    assert not any(note.is_confident for note in alignment.notes if 20 <= note.quarters < 32)


@pytest.mark.parametrize("parts", [(0, 1, 2), (0,)])
def test_alignment_omits_cues_of_other_players(parts):
    score = select_notes(TRIO, (TRIO.notes["part"] != 0) | ~mask_span(TRIO, 16, 24))
    cues = [(*note[:3], 0) for note in score.notes[(score.notes["part"] == 1) & mask_span(score, 16, 24)].tolist()]
    played = perform_score(score)
    cued_score = add_notes(select_notes(score, np.isin(score.notes["part"], parts)), cues, optional=True)
    assert_notes_match(
        compute_alignment(cued_score, simulate_evidence(played)), [note for note in played if note[3] in parts]
    )


def test_alignment_treats_score_of_only_optional_notes_as_required():
    notes = TRIO.notes.copy()
    notes["optional"] = True
    assert_notes_match(
        compute_alignment(replace(TRIO, notes=notes), simulate_evidence(perform_score(TRIO))), perform_score(TRIO)
    )


@pytest.mark.parametrize("interval", [2, 7])
def test_alignment_lists_each_stroke_of_two_note_tremolo_once(interval):
    others = select_notes(TRIO, (TRIO.notes["part"] != 0) | ~mask_span(TRIO, 16, 20))
    strokes = [(16 + i / 6, 1 / 6, 88 + interval * (i % 2), 0) for i in range(24)]
    played = perform_score(add_notes(others, strokes), quarter_s=1.0)
    score = add_notes(others, [(16, 4, 88, 0), (16, 4, 88 + interval, 0)], ornament=True, tremolo=True)
    alignment = compute_alignment(score, simulate_evidence(played))
    assert_notes_match(alignment, played)
    assert not alignment.departures
