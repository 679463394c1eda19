import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from mirkdd.errors import InputError
from mirkdd.notes import KnownNote
from mirkdd.rhythm import Metre
from mirkdd.score.alignment import compute_alignment
from mirkdd.score.fit import detect_mismatch
from tests.score.synthetic import assert_notes_match, generate_trio, perform_score, simulate_evidence

TRIO = generate_trio(16)


@pytest.mark.parametrize("quarter_s", [0.25, 0.6, 1.8])
def test_alignment_follows_rubato_at_any_tempo(quarter_s):
    played = perform_score(TRIO, quarter_s=quarter_s)
    alignment = compute_alignment(TRIO, simulate_evidence(played))
    assert_notes_match(alignment, played)
    assert not alignment.departures
    assert alignment.bar_ranges == [(1, 16)]
    assert np.mean([note.is_confident for note in alignment.notes]) > 0.95
    actual_offsets_s = sorted(note.offset_s for note in alignment.notes)
    np.testing.assert_allclose(actual_offsets_s, sorted(note[1] for note in played), atol=0.05)


def test_alignment_lengthens_beats_at_fermatas():
    played = perform_score(TRIO, fermatas=[(15, 2.5), (39, 1.5)])
    alignment = compute_alignment(TRIO, simulate_evidence(played))
    assert_notes_match(alignment, played)
    beats = {(beat.bar, beat.beat): beat.time_s for beat in alignment.rhythm.beats}
    assert beats[5, 1] - beats[4, 3] > 3
    assert beats[1, 1] == pytest.approx(0.5, abs=0.03)


def test_alignment_skips_tuning_and_other_music():
    tuning = [(1.0, 6.0, 69, 0), (2.0, 7.0, 57, 1)]
    played = perform_score(TRIO, lead_s=30)
    other_music = perform_score(generate_trio(6, seed=5), lead_s=10) + perform_score(
        generate_trio(6, seed=6), lead_s=75
    )
    assert_notes_match(compute_alignment(TRIO, simulate_evidence(tuning + played + other_music)), played)


@pytest.mark.parametrize("pause_s", [2, 40])
def test_alignment_resumes_after_pause(pause_s):
    first_half = perform_score(TRIO, [(0, 32)])
    played = first_half + perform_score(TRIO, [(32, 64)], lead_s=first_half[-1][1] + pause_s)
    assert_notes_match(compute_alignment(TRIO, simulate_evidence(played)), played)


@pytest.mark.parametrize("is_marked", [True, False])
@pytest.mark.parametrize("spans", [[(0, 64)], [(0, 32), (0, 64)], [(0, 32), (0, 64), (32, 64)]])
def test_alignment_follows_taken_and_skipped_repeats(spans, is_marked):
    score = replace(TRIO, jumps=((7, 0), (15, 8)) if is_marked else ())
    played = perform_score(score, spans)
    alignment = compute_alignment(score, simulate_evidence(played))
    assert_notes_match(alignment, played)
    numbers = [number + 1 for start, stop in spans for number in range(start // 4, stop // 4)]
    assert [beat.bar for beat in alignment.rhythm.beats if beat.beat == 1][: len(numbers)] == numbers


def test_alignment_skips_unplayed_written_out_repeat():
    repeated_notes = TRIO.notes.copy()
    repeated_notes["start"] += 32
    notes = np.concatenate([TRIO.notes[TRIO.notes["start"] < 32], repeated_notes])
    played = perform_score(TRIO)
    assert_notes_match(compute_alignment(replace(generate_trio(24), notes=notes), simulate_evidence(played)), played)


def test_alignment_joins_ties_into_both_endings():
    score = generate_trio(10, jumps=((5, 0), (4, 6)))
    score.notes["midi"][(score.notes["part"] == 2) & (score.notes["start"] >= 18) & (score.notes["start"] < 26)] = 40
    cello = score.notes["part"] == 2
    score.notes["tied"] = cello & np.isin(score.notes["start"], [20, 24])
    played = perform_score(score, [(0, 24), (0, 20), (24, 40)])
    alignment = compute_alignment(score, simulate_evidence(played))
    assert alignment.bar_ranges == [(1, 6), (1, 5), (7, 10)]
    rearticulated = [note for note in alignment.notes if note.part == 2 and note.quarters in (20, 44)]
    assert not rearticulated


@pytest.mark.parametrize("seed", range(10))
def test_alignment_locates_excerpt(seed):
    first_bar, bar_count = np.random.default_rng(seed).integers([0, 6], [20, 12]).tolist()
    score = generate_trio(32, seed)
    played = perform_score(score, [(4 * first_bar, 4 * (first_bar + bar_count))], seed=seed)
    alignment = compute_alignment(score, simulate_evidence(played))
    assert_notes_match(alignment, played)
    assert alignment.rhythm.beats[0][1:] == (first_bar + 1, 1)
    assert alignment.bar_ranges == [(first_bar + 1, first_bar + bar_count)]


@pytest.mark.parametrize("semitones", [-1, 2, -5, -12])
def test_alignment_detects_global_transposition(semitones):
    played = [(onset, offset, midi + semitones, part) for onset, offset, midi, part in perform_score(TRIO)]
    alignment = compute_alignment(TRIO, simulate_evidence(played))
    assert alignment.semitones == semitones
    assert_notes_match(alignment, played)


def test_alignment_detects_transposed_part():
    notes = TRIO.notes.copy()
    notes["midi"] += 2 * (notes["part"] == 1)
    played = perform_score(TRIO)
    alignment = compute_alignment(replace(TRIO, notes=notes), simulate_evidence(played))
    assert alignment.transposed_parts == {1: -2}
    assert_notes_match(alignment, played)


def test_alignment_reports_wrong_and_missing_notes():
    played = perform_score(TRIO)
    flute = [index for index, note in enumerate(played) if note[3] == 0]
    wrong, missing = played[flute[10]], played[flute[31]]
    played[flute[10]] = (*wrong[:2], wrong[2] + 1, 0)
    played.remove(missing)
    alignment = compute_alignment(TRIO, simulate_evidence(played))
    assert_notes_match(alignment, played)
    assert [departure[2:] for departure in alignment.departures] == [(0, wrong[2], wrong[2] + 1), (0, missing[2], None)]
    assert sum(not note.is_confident for note in alignment.notes) == 1


def test_alignment_expands_trill_to_played_notes():
    score = generate_trio(8)
    index = np.flatnonzero((score.notes["part"] == 1) & (score.notes["length"] == 2))[2]
    score.notes["ornament"][index] = True
    played = perform_score(score)
    clarinet = [note for note in played if note[3] == 1]
    main_note = clarinet[(score.notes["part"][:index] == 1).sum()]
    edges = np.linspace(main_note[0], main_note[1], 9)
    played.remove(main_note)
    played += [(edges[i], edges[i + 1], main_note[2] + (i + 1) % 2, 1) for i in range(8)]
    alignment = compute_alignment(score, simulate_evidence(played))
    assert_notes_match(alignment, played)
    assert not alignment.departures


@pytest.mark.parametrize("seed", range(1, 4))
def test_alignment_raises_on_different_piece_in_same_key(seed):
    with pytest.raises(InputError, match="trio seems to be the score of another piece"):
        compute_alignment(TRIO, simulate_evidence(perform_score(generate_trio(16, seed))))


def test_alignment_accepts_single_part_only_of_same_piece():
    played = perform_score(TRIO)
    evidence = simulate_evidence(played)
    flute, other = (
        replace(score, notes=score.notes[score.notes["part"] == 0]) for score in (TRIO, generate_trio(16, 1))
    )
    assert_notes_match(compute_alignment(flute, evidence), [note for note in played if note[3] == 0])
    with pytest.raises(InputError, match="another piece"):
        compute_alignment(other, evidence)


def test_alignment_raises_on_silence():
    with pytest.raises(InputError, match="no notes are detected"):
        compute_alignment(TRIO, simulate_evidence([(1.0, 1.02, 60, 0)], tail_s=5))


def test_alignment_accepts_single_note_score():
    score = replace(generate_trio(1), notes=TRIO.notes[:1])
    played = [(0.7, 2.0, int(score.notes["midi"][0]), 0)]
    assert_notes_match(compute_alignment(score, simulate_evidence(played)), played)


def test_alignment_memory_is_linear_in_duration():
    peaks = []
    for bar_count in (50, 150):
        score = generate_trio(bar_count)
        evidence = simulate_evidence(perform_score(score))
        tracemalloc.start()
        assert len(compute_alignment(score, evidence).notes) == len(score.notes)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 3.1 * peaks[0]


def build_known_notes(played, *, speed=1.0, delay_s=0.0, semitones=0):
    return [
        KnownNote(onset_s / speed + delay_s, offset_s / speed + delay_s, midi + semitones, "flute")
        for onset_s, offset_s, midi, _ in played
    ]


def test_detect_mismatch_accepts_aligned_notes():
    played = perform_score(TRIO)
    evidence = simulate_evidence(played)
    assert detect_mismatch(build_known_notes(played), evidence) is None
    assert detect_mismatch(build_known_notes(played, delay_s=0.08), evidence) is None
    assert detect_mismatch(build_known_notes([note for note in played if note[3] == 1]), evidence) is None
    assert detect_mismatch(build_known_notes(played, semitones=1), evidence, -1) is None
    assert detect_mismatch([KnownNote(i, i + 1, 22, "timpani") for i in range(30)], evidence) is None


def test_detect_mismatch_reports_wrong_times_and_pitches():
    played = perform_score(TRIO)
    evidence = simulate_evidence(played)
    assert detect_mismatch(build_known_notes(played, speed=1.08), evidence).fraction > 0.7
    assert detect_mismatch(build_known_notes(played, delay_s=1), evidence).fraction == 1
    assert (
        detect_mismatch(build_known_notes(perform_score(generate_trio(16, 1), quarter_s=0.5)), evidence).fraction > 0.5
    )
    assert detect_mismatch(build_known_notes(played, semitones=1), evidence).semitones == -1


def test_alignment_raises_on_too_many_beats():
    bars = tuple(replace(bar, metre=Metre(1, 128)) for bar in generate_trio(16).written_rhythm.bars)
    with pytest.raises(InputError, match=r"2,048 beats in 18 s.*bar 1, which lasts 4 quarter notes in 1/128"):
        compute_alignment(
            replace(TRIO, written_rhythm=replace(TRIO.written_rhythm, bars=bars)),
            simulate_evidence(perform_score(TRIO, quarter_s=0.25)),
        )
