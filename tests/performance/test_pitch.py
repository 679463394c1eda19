"""Intonation, vibrato and contours, against tones with known parameters."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mirkdd import audio, engine
from mirkdd.engine.dsp import passages
from mirkdd.performance import ContourTracer, Performance, measure_performance
from mirkdd.performance.vibrato import measure_vibrato
from mirkdd.rhythm import Rhythm


def get_column(performance, name):
    return np.array([getattr(note, name) for note in performance.expression], float)


@pytest.mark.parametrize("midi", [36, 57, 81])
@pytest.mark.parametrize("rate_hz", [4.4, 7.2])
def test_vibrato_is_accurate_from_8_to_100_cents(create_recording, midi, rate_hz):
    depths, solo = [8, 20, 35, 50, 75, 100], create_recording()
    for second, depth in enumerate([*depths, 0, 0, 0]):
        solo.add_tone(second, 1, midi, rate_hz=rate_hz, depth_cents=depth)
    measured = solo.measure_notes()
    assert get_column(measured, "vibrato_depth_cents") == pytest.approx([*depths, 0, 0, 0], rel=0.05)
    assert get_column(measured, "vibrato_rate_hz") == pytest.approx([rate_hz] * 6 + [np.nan] * 3, abs=0.1, nan_ok=True)
    assert get_column(measured, "cents") == pytest.approx([0] * 9, abs=2)


def test_tuning_is_unbiased_by_wide_vibrato(create_recording):
    measured = create_recording().add_tone(0, 2, 69, rate_hz=5.5, depth_cents=60).measure_notes()
    assert measured.tuning_hz == pytest.approx(440, abs=0.5)
    assert measured.expression[0].vibrato_depth_cents == pytest.approx(60, rel=0.05)


@pytest.mark.parametrize("tuning_hz", [440, 446, 415])
def test_cents_are_relative_to_measured_tuning(create_recording, tuning_hz):
    cents, solo = [0, 14, 0, -30, 3, 0, -8], create_recording()
    for index, deviation in enumerate(cents):
        solo.add_tone(0.4 * index, 0.4, 50 + 4 * index, cents=deviation + 1200 * np.log2(tuning_hz / 440))
    measured = measure_performance(
        ContourTracer(solo.transcribe(notes=solo.notes, tuning_hz=round(tuning_hz, -1))), Rhythm()
    )
    assert measured.tuning_hz == pytest.approx(tuning_hz, abs=0.1)
    assert get_column(measured, "cents") == pytest.approx(cents, abs=0.5)
    assert np.isnan(get_column(measured, "vibrato_depth_cents")).all()


def test_contours_follow_pitch_and_loudness(create_recording):
    solo = create_recording().add_tone(0.5, 2, 62, rate_hz=5, depth_cents=30, swell_db=12)
    assert solo.measure_notes().contours == ()
    [contour] = solo.measure_notes(contours=True, start_s=100).contours
    time_s, f0_hz, cents, level_db = (values[5:-5] for values in contour)
    assert time_s == pytest.approx(100.6 + np.arange(90) / 50)
    assert cents.std() * np.sqrt(2) == pytest.approx(30, rel=0.02)
    assert 1200 * np.log2(f0_hz / 293.665) == pytest.approx(cents, abs=0.3)
    assert level_db == pytest.approx(-20 + 6 * (time_s - 101.5), abs=1)


def test_measures_omit_piano_vibrato_and_are_empty_without_notes(create_recording):
    assert create_recording().add_tone(0, 1, 60, "piano", depth_cents=20).measure_notes().expression[0][1:3] == (
        None,
        0,
    )
    silence = create_recording().add_tone(0, 1, 60).transcribe(notes=[])
    assert measure_performance(ContourTracer(silence), Rhythm(), contours=True) == Performance(silence.tuning_hz)


def test_interleaved_tracing_computes_each_spectrum_once(create_recording, monkeypatch):
    monkeypatch.setattr(passages, "_MAX_PASSAGE_FRAMES", 50)
    monkeypatch.setattr(passages, "_CACHED_PASSAGE_COUNT", 0)
    solo = create_recording().add_tone(0, 5, 60, depth_cents=20).add_tone(5, 5, 64, cents=10)
    transcription, computed_spans, create_spectrum = solo.transcribe(), [], passages.Spectrum
    expected = measure_performance(ContourTracer(transcription), Rhythm())
    monkeypatch.setattr(passages, "Spectrum", lambda *span: computed_spans.append(span) or create_spectrum(*span))
    tracer = ContourTracer(transcription)
    list(tracer.interleave(engine.render(audio.Recording.from_array(solo.samples, 16_000), transcription)))
    assert measure_performance(tracer, Rhythm()) == expected
    assert len(computed_spans) == transcription.sources.passages.count > 4


@given(st.floats(3.5, 9.5), st.floats(5, 200), st.floats(0, 7), st.floats(-100, 100), st.integers(22, 200))
def test_measure_vibrato_recovers_sinusoid_on_linear_trend(rate_hz, depth, phase, slope, length):
    time_s = np.arange(length) / 50
    actual = measure_vibrato(depth * np.sin(2 * np.pi * rate_hz * time_s + phase) + slope * time_s, np.array([length]))
    assert np.ravel(actual) == pytest.approx([rate_hz, depth], rel=0.03)


def test_measure_vibrato_rejects_scoop_step_and_jitter_but_accepts_delayed_vibrato():
    time_s = np.arange(60) / 50
    jitter, delayed_vibrato = (
        np.random.default_rng(0).normal(0, 10, 60),
        20 * np.sin(2 * np.pi * 6 * time_s) * (time_s > 0.5),
    )
    rate_hz, depth = measure_vibrato(
        np.concatenate([-80 * np.exp(-time_s / 0.1), 40 * (time_s > 0.6), jitter, delayed_vibrato]), np.full(4, 60)
    )
    assert depth == pytest.approx([0, 0, 0, 20], rel=0.1)
    assert rate_hz == pytest.approx([np.nan, np.nan, np.nan, 6], abs=0.1, nan_ok=True)


def test_cents_are_missing_for_note_over_a_semitone_from_its_pitch(create_recording):
    solo = create_recording()
    for index in range(3):
        solo.add_tone(0.5 * index, 0.5, 60 + 4 * index)
    transcription = solo.transcribe()
    first, *others = transcription.notes
    mislabeled = replace(transcription, notes=(replace(first, midi=first.midi + 2), *others))
    measured = measure_performance(ContourTracer(mislabeled), Rhythm())
    assert get_column(measured, "cents") == pytest.approx([np.nan, 0, 0], abs=1, nan_ok=True)
