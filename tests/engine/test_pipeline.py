"""The whole engine, on the rendered demo and on real ensembles."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import mirkdd
from mirkdd import engine
from mirkdd.audio import Recording, resample
from mirkdd.evaluation.metrics import compute_note_scores, compute_si_sdr, compute_stem_scores
from mirkdd.formats.note_files import read_notes
from mirkdd.notes import KnownNote
from mirkdd.resources import DATA_DIRECTORY


def render_stems(recording, result):
    blocks = list(engine.render(recording, result))
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def test_transcribe_estimates_lineup_and_notes_of_demo(demo, knowledge):
    scores = compute_note_scores(
        read_notes(DATA_DIRECTORY / "demo-notes.csv"), engine.transcribe(demo, knowledge).notes
    )
    assert scores["lineup_f"] == 1
    assert scores["inst_frame_f"] > 0.8


def test_result_is_independent_of_thread_count(demo, knowledge, monkeypatch):
    results = []
    for thread_count in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        result = engine.transcribe(demo, knowledge)
        results.append((result.notes, render_stems(demo, result)["flute"].tobytes()))
    assert results[0] == results[1]


@pytest.mark.parametrize("gain", [1e-4, 30])
def test_notes_are_invariant_to_gain(demo, knowledge, gain):
    recordings = (Recording.from_array(demo.read() * factor, demo.rate) for factor in (1, gain))
    expected, actual = (engine.transcribe(recording, knowledge).notes for recording in recordings)
    assert compute_note_scores(expected, actual)["inst_frame_f"] > 0.995


@pytest.mark.filterwarnings("error")
def test_stems_scale_with_integer_range_samples(demo, knowledge):
    recordings = (Recording.from_array(demo.read(0, 4 * demo.rate) * gain, demo.rate) for gain in (1, 2**31))
    expected, scaled = (
        render_stems(recording, engine.transcribe(recording, knowledge))["flute"] for recording in recordings
    )
    np.testing.assert_allclose(scaled / 2**31, expected, atol=0.01)


def test_tuning_hz_gives_written_pitches_at_baroque_pitch(demo, knowledge):
    lowered = Recording.from_array(resample(demo.read_mono(), demo.rate, demo.rate * 440 / 415), demo.rate)
    result = engine.transcribe(lowered, knowledge, tuning_hz=415)
    written = {note.midi for note in read_notes(DATA_DIRECTORY / "demo-notes.csv")}
    assert result.tuning_hz == pytest.approx(415, abs=2)
    assert np.mean([note.midi in written for note in result.notes]) > 0.95


@pytest.mark.parametrize("level", [0, 0.1])
def test_transcribe_returns_no_notes_for_silence_or_noise(knowledge, level):
    samples = level * np.random.default_rng(0).standard_normal((48_000, 1), np.float32)
    recording = Recording.from_array(samples, 16_000)
    result = engine.transcribe(recording, knowledge)
    assert result.notes == result.lineup == ()
    np.testing.assert_array_equal(render_stems(recording, result)["residual"], samples)


@settings(max_examples=15)
@given(st.floats(0.03, 11), st.sampled_from([4_000, 11_025, 16_000, 48_000]), st.integers(1, 3), st.booleans())
def test_stems_match_input_shape_and_sum_to_input(demo, knowledge, duration_s, rate, channels, has_known_notes):
    samples = np.resize(resample(demo.read_mono(22_050), demo.rate, rate), int(duration_s * rate))
    samples = samples[:, None] * np.float32([1, 0.5, -0.2][:channels])
    recording = Recording.from_array(samples, rate)
    notes = [KnownNote(0, 20, 60, "kazoo"), KnownNote(0.01, 0.011, 127, "flute")] if has_known_notes else None
    result = engine.transcribe(recording, knowledge, notes=notes)
    np.testing.assert_allclose(sum(render_stems(recording, result).values()), samples, atol=1e-5)
    assert sorted(index for index, _ in engine.isolate_notes(recording, result)) == list(range(len(result.notes)))


def test_tone_across_passages_is_one_continuous_note(tone, knowledge):
    samples = tone(57, 0.5, 19.5, 20)
    recording = Recording.from_array(samples, 16_000)
    result = engine.transcribe(recording, knowledge, instruments=["oboe"])
    assert [(note.midi, round(note.onset_s, 1), round(note.offset_s, 1)) for note in result.notes] == [(57, 0.5, 19.5)]
    assert np.abs(render_stems(recording, result)["residual"][16_000:-16_000]).max() < 0.03 * samples.max()


def test_noise_stays_in_residual_during_note(tone, knowledge):
    note, noise = tone(57, 1, 3, 4), 0.01 * np.random.default_rng(0).standard_normal(64_000, np.float32)
    recording = Recording.from_array(note + noise, 16_000)
    residual = render_stems(recording, engine.transcribe(recording, knowledge))["residual"][:, 0]
    note_span = slice(20_000, 44_000)
    assert residual[note_span] @ noise[note_span] > 0.75 * noise[note_span] @ noise[note_span]


def test_exact_match_rejects_note_with_additional_partials(knowledge):
    time = np.arange(16_000) / 16_000
    sine, *overtones = (np.sin(2 * np.pi * 293.66 * h * time).astype(np.float32) for h in range(1, 6))
    matches = replace(knowledge.matches, audio=lambda *_: (sine, 16_000), user_ids=knowledge.matches.id)
    known_notes = [KnownNote(0, 1, 62, "flute")]
    for samples, expected in ((sine, True), (sine + sum(overtones), False)):
        result = engine.transcribe(
            Recording.from_array(samples / 9, 16_000), replace(knowledge, matches=matches), notes=known_notes
        )
        assert result.notes[0].exact == expected


def test_exact_match_sets_label_unless_instruments_are_provided(tone, knowledge):
    samples = tone(62)
    (rows,) = np.nonzero((knowledge.matches.instrument == "tuba") & (knowledge.matches.midi == 62))
    matches = replace(knowledge.matches, audio=lambda *_: (samples, 16_000), user_ids=knowledge.matches.id[rows])
    for instruments, expected in ((None, "tuba"), (["trumpet"], "trumpet")):
        result = engine.transcribe(
            Recording.from_array(samples, 16_000), replace(knowledge, matches=matches), instruments=instruments
        )
        assert [(note.instrument, note.exact) for note in result.notes] == [(expected, True)]
        assert [(player.instrument, player.notes) for player in result.lineup] == [(expected, 1)]


def read_piece(directory):
    """Return the stems by instrument, their rate, and the reference notes."""
    parts = {path.stem.split("_", 1)[1]: soundfile.read(path, dtype="float32") for path in directory.glob("*.flac")}
    return {name: part[0] for name, part in parts.items()}, parts.popitem()[1][1], read_notes(directory / "notes.csv")


@pytest.mark.parametrize("name", ["bach10-01", "urmp-21-rejouissance"])
def test_separate_meets_score_thresholds_on_real_ensembles(corpus, name):
    stems, rate, notes = read_piece(corpus / "ensembles" / name)
    result = mirkdd.separate(sum(stems.values()), rate=rate, instruments=list(stems))
    scores = compute_note_scores(notes, result.notes) | compute_stem_scores(stems, result.stems)
    assert scores["inst_frame_f"] > 0.85
    assert scores["inst_onset_f"] > 0.8
    assert scores["si_sdr"] > 8


def test_stereo_input_raises_si_sdr_and_keeps_panning(corpus):
    stems, rate, _ = read_piece(corpus / "ensembles" / "bach10-01")
    stems = {name: stem[: 10 * rate] for name, stem in sorted(stems.items())}
    angles = dict(zip(stems, np.linspace(0.3, 1.27, 4), strict=True))
    panned = {name: np.outer(stem, [np.cos(angles[name]), np.sin(angles[name])]) for name, stem in stems.items()}
    mono, stereo = (
        mirkdd.separate(sum(sources.values()), rate=rate, instruments=list(sources)).stems
        for sources in (stems, panned)
    )
    gains = [compute_si_sdr(panned[name], stereo[name]) - compute_si_sdr(stems[name], mono[name]) for name in stems]
    assert np.mean(gains) > 2
    for name, angle in angles.items():
        assert np.arctan2(*stereo[name].std(axis=0)[::-1]) == pytest.approx(angle, abs=0.08)
