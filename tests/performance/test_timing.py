import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mirkdd.performance import ContourTracer, measure_performance
from mirkdd.performance.tempo import build_bar_rows, build_beat_rows
from mirkdd.performance.timing import measure_lead_over_beat, measure_lead_over_players
from mirkdd.rhythm import Bar, Key, Metre, Rhythm


def build_steady_rhythm(metre, beat_s, bar_count=8):
    beats = np.arange(bar_count * metre.bar_quarters / metre.beat_quarters + 1)
    bars = [Bar(number + 1, metre.bar_quarters, metre, Key()) for number in range(bar_count)]
    return Rhythm(bars, 1 + beats * beat_s, beats * metre.beat_quarters)


@pytest.mark.parametrize(
    ("metre", "positions", "early_s"),
    [
        (Metre(4, 4), [0, 1, 1.5, 2.25, 3 + 1 / 3, 4.75, 6], [0.05, -0.08, 0.04, 0.02, -0.01, 0, 0.09]),
        (Metre(6, 8), [0, 1 / 3, 2 / 3, 1 + 5 / 6, 3], [-0.03, 0.04, -0.05, 0.01, 0.06]),
    ],
)
def test_lead_over_beat_uses_nearest_simple_subdivision(metre, positions, early_s):
    assert measure_lead_over_beat(
        1 + 0.8 * np.array(positions) - early_s, build_steady_rhythm(metre, 0.8)
    ) == pytest.approx(early_s)
    assert np.isnan(measure_lead_over_beat(np.array([1.0]), Rhythm())).all()


def test_lead_over_beat_reports_swing_despite_tempo_map_anchors():
    onsets_s, quarters = np.array([1, 1.4, 1.6, 2.2]), np.array([0, 0.5, 1, 2])
    rhythm = Rhythm([Bar(1, 4, Metre(4, 4), Key())], onsets_s, quarters)
    assert measure_lead_over_beat(onsets_s, rhythm, quarters) == pytest.approx([0, -0.1, 0, 0])


def test_lead_over_players_matches_one_note_of_run_and_all_notes_of_chord():
    run, sustained, chord = [0.92, 1.0, 1.08], [1.03, 2.0, 3.0], [2.04, 2.06]
    lead_s = measure_lead_over_players(np.array(run + sustained + chord), np.array([0, 0, 0, 1, 1, 1, 2, 2]))
    assert lead_s == pytest.approx([np.nan, 0.03, np.nan, -0.03, 0.04, np.nan, -0.04, -0.06], nan_ok=True)


@given(st.lists(st.floats(-0.045, 0.045), min_size=2, max_size=6))
def test_lead_over_players_is_relative_to_mean_onset(offsets_s):
    onsets_s = 5 + np.array(offsets_s)
    others_s = (onsets_s.sum() - onsets_s) / (len(onsets_s) - 1)
    assert measure_lead_over_players(onsets_s, np.arange(len(onsets_s))) == pytest.approx(others_s - onsets_s, abs=1e-9)


def test_measure_performance_detects_leading_player_from_audio(create_recording):
    duo = create_recording()
    for beat in range(12):
        duo.add_tone(1 + 0.613 * beat - 0.04, 0.45, 69 + 2 * (beat % 3), "violin")
        duo.add_tone(1 + 0.613 * beat, 0.45, 54 - 2 * (beat % 2), "cello")
    transcription = duo.transcribe(instruments=["violin", "cello"])
    measured = measure_performance(ContourTracer(transcription), build_steady_rhythm(Metre(4, 4), 0.613)).expression
    for is_violin, expected_s in ((True, [0.04, 0.04]), (False, [0, -0.04])):
        timing = [
            expression[3:]
            for expression, note in zip(measured, transcription.notes, strict=True)
            if (note.midi > 60) == is_violin
        ]
        assert np.nanmedian(np.array(timing, float), axis=0) == pytest.approx(expected_s, abs=0.02)


def test_tempo_rows_handle_pickup_repeat_and_metre_change():
    waltz, jig, key = Metre(3, 4), Metre(6, 8), Key(3, minor=True)
    bars = [
        Bar(0, 1, waltz, key, pickup=True),
        *[Bar(1, 3, waltz, key)] * 2,
        *(Bar(number, 3, jig, Key(-2)) for number in (2, 3)),
    ]
    rhythm = Rhythm(bars, np.array([1, 2, 3.5, 6.5, 7.25]), np.array([0, 1, 4, 7, 8.5]))
    assert [tuple(row.values()) for row in build_bar_rows(rhythm)] == [
        (0, 1, 1, 2, 60, "3/4", "F# minor", 6),
        (1, 1, 2, 3.5, 120, "3/4", "F# minor", 6),
        (1, 2, 3.5, 6.5, 60, "3/4", "F# minor", 6),
        (2, 1, 6.5, 8, 80, "6/8", "Bb major", 10),
        (3, 1, 8, 9.5, None, "6/8", "Bb major", 10),
    ]
    beats = [(row["bar"], row["pass"], row["beat"], row["tempo_bpm"]) for row in build_beat_rows(rhythm)]
    assert beats[:2] == [(0, 1, 3, 60), (1, 1, 1, 120)]
    assert beats[-3:] == [(1, 2, 3, 60), (2, 1, 1, 80), (2, 1, 2, None)]
    assert build_bar_rows(Rhythm()) == build_beat_rows(Rhythm()) == []
