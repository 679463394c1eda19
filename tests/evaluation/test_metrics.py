import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mir_eval import multipitch
from mir_eval.transcription import precision_recall_f1_overlap

from mirkdd.evaluation.metrics import (
    compute_calibration_error,
    compute_note_scores,
    compute_si_sdr,
    compute_stem_scores,
)
from mirkdd.notes import KnownNote
from mirkdd.pitch import midi_to_hz


def test_note_scores_match_closed_form():
    reference = [KnownNote(0, 1, 60, "flute"), KnownNote(0, 1, 48, "cello")]
    estimate = [KnownNote(0.05, 1, 60, "oboe"), KnownNote(0, 0.5, 48, "cello"), KnownNote(2, 2.1, 50, "cello")]
    assert compute_note_scores(reference, estimate) == pytest.approx(
        {"frame_p": 145 / 155, "frame_r": 145 / 200, "frame_f": 290 / 355, "inst_frame_f": 100 / 355}
        | {"onset_p": 2 / 3, "onset_r": 1, "onset_f": 4 / 5, "inst_onset_f": 2 / 5}
        | {"offset_p": 1 / 3, "offset_r": 1 / 2, "offset_f": 2 / 5, "inst_offset_f": 0, "lineup_f": 0.5}
    )
    assert set(compute_note_scores(reference, []).values()) == set(compute_note_scores([], []).values()) == {0}


NOTES = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 40), st.integers(60, 62)), min_size=1, max_size=12).map(
    lambda rows: [KnownNote(start / 100, (start + length) / 100, midi, "flute") for start, length, midi in rows]
)


@given(NOTES, NOTES)
def test_note_scores_match_mir_eval(reference, estimate):
    def notes_to_arrays(notes):
        return np.array([(n.onset_s, n.offset_s) for n in notes]), np.array([midi_to_hz(n.midi) for n in notes])

    def notes_to_frames(notes):
        times = np.arange(70) / 100 + 0.005
        return times, [np.unique([midi_to_hz(n.midi) for n in notes if n.onset_s < t < n.offset_s]) for t in times]

    scores = compute_note_scores(reference, estimate)
    for level, ratio in ("onset", None), ("offset", 0.2):
        expected = precision_recall_f1_overlap(
            *notes_to_arrays(reference), *notes_to_arrays(estimate), offset_ratio=ratio
        )[:3]
        assert [scores[f"{level}_{metric}"] for metric in "prf"] == pytest.approx(expected)
    expected = multipitch.metrics(*notes_to_frames(reference), *notes_to_frames(estimate))[:2]
    assert [scores["frame_p"], scores["frame_r"]] == pytest.approx(expected)


def test_note_scores_handle_huge_times_without_allocating_frames():
    assert compute_note_scores([KnownNote(0, 1e9, 60, "flute")], [KnownNote(0, 1, 60, "flute")])["frame_r"] == 1e-9


def test_stem_scores_match_closed_form_for_orthogonal_tones():
    a, b = np.sin(np.outer([3, 5], np.arange(1000)) * 2 * np.pi / 1000)
    assert compute_si_sdr(a, 7 * (a + 0.1 * b)) == pytest.approx(20)
    assert compute_si_sdr(a, 0 * a) == -20
    swapped = {"flute": b + 0.01 * a, "cello": a + 0.01 * b, "residual": -0.02 * (a + b)}
    scores = compute_stem_scores({"flute": a, "cello": b}, swapped)
    assert scores == pytest.approx({"si_sdr": -20, "si_sdr_any": 40, "sum_err_db": -40})
    assert compute_stem_scores({"flute": a, "cello": b}, {"residual": a + b})["si_sdr"] == pytest.approx(0, abs=1e-9)


def test_calibration_error_weights_bins_by_row_count():
    is_correct, confidence = np.array([1, 1, 1, 0, 1]), np.array([0.95, 0.95, 0.95, 0.95, 0.4])
    assert compute_calibration_error(is_correct, confidence) == pytest.approx(0.8 * 0.2 + 0.2 * 0.6)
