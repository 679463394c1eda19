"""Tests of transcription on edge cases: the corpus's ``hard-notes``, long pieces, reverberation and low levels."""

import numpy as np
import pytest
from scipy.signal import fftconvolve

from mirkdd import audio, engine
from mirkdd.audio import Recording
from mirkdd.evaluation.metrics import compute_note_scores
from mirkdd.formats.note_files import read_notes

PIANO_BEATS = (
    *([45], [57, 64, 69, 72], [40], [52, 59, 64, 68], [45], [57, 64, 69, 72], [38], [50, 57, 62, 65]),
    *([43], [55, 62, 67, 71], [36], [48, 55, 60, 64], [41], [53, 60, 65, 69], [40], [52, 59, 64, 68]),
)
"""The MIDI pitches on the beats of ``piano-dry.flac`` and ``piano-room.flac``, which are 0.2 s apart."""


@pytest.fixture
def transcribe_clip(corpus, knowledge):
    return lambda name: engine.transcribe(audio.load(corpus / "hard-notes" / f"{name}.flac"), knowledge)


def list_instruments(transcription):
    return sorted(player.instrument for player in transcription.lineup)


@pytest.mark.parametrize(
    ("name", "instrument", "expected_midi"),
    [
        ("vibrato", "violin", [69]),
        ("time0-g7", "piano", [103]),
        ("a0-piano", "piano", [21]),
        ("hall", "clarinet", [60, 64, 67, 72, 69, 65, 62, 59]),
    ],
)
def test_solo_clip_yields_one_player_and_expected_notes(transcribe_clip, name, instrument, expected_midi):
    transcription = transcribe_clip(name)
    assert list_instruments(transcription) == [instrument]
    assert [note.midi for note in transcription.notes] == expected_midi


@pytest.mark.parametrize("name", ["time0-g7", "a0-piano"])
def test_onset_is_detected_at_first_sample(transcribe_clip, name):
    assert transcribe_clip(name).notes[0].onset_s < 0.05


# Without reverberation, this bright piano masks most notes that are an octave above another note of their chord.
@pytest.mark.parametrize(("name", "max_missed", "max_spurious"), [("piano-room", 0, 0), ("piano-dry", 16, 1)])
def test_short_piano_chords_are_detected(transcribe_clip, name, max_missed, max_spurious):
    expected = {(beat + 1, midi) for beat in range(40) for midi in PIANO_BEATS[beat % len(PIANO_BEATS)]}
    transcription = transcribe_clip(name)
    notes = [(round(note.onset_s / 0.2), note.midi) for note in transcription.notes]
    assert list_instruments(transcription) == ["piano"]
    assert len(expected - set(notes)) <= max_missed
    assert len(notes) - len(expected & set(notes)) <= max_spurious


def test_transcribe_meets_f_measure_thresholds_on_real_pianos(corpus, knowledge):
    scores = []
    for directory in sorted((corpus / "recordings").glob("piano-*")):
        transcription = engine.transcribe(audio.load(directory / "mix.flac"), knowledge)
        scores.append(compute_note_scores(read_notes(directory / "notes.csv"), transcription.notes))
    assert np.mean([score["onset_f"] for score in scores]) > 0.9
    assert np.mean([score["frame_f"] for score in scores]) > 0.8


def test_fast_repeated_notes_are_segmented(transcribe_clip):
    transcription = transcribe_clip("repeated")
    assert len(transcription.lineup) == 1
    assert [note.midi for note in transcription.notes] == [69] * 8
    np.testing.assert_allclose(np.diff([note.onset_s for note in transcription.notes]), 0.125, atol=0.03)


def test_glissando_adds_no_intermediate_note(transcribe_clip):
    transcription = transcribe_clip("slide")
    assert len(transcription.lineup) == 1
    assert [note.midi for note in transcription.notes] == [62, 69]


def test_dither_yields_no_notes(transcribe_clip):
    transcription = transcribe_clip("dither")
    assert transcription.notes == transcription.lineup == ()


def test_lineup_is_invariant_to_repetition(demo, knowledge):
    piece = audio.resample(demo.read_mono(), demo.rate, 16_000)
    single, *repeated_transcriptions = (
        engine.transcribe(Recording.from_array(np.tile(piece, n), 16_000), knowledge) for n in (1, 10, 50)
    )
    for repeat_count, transcription in zip((10, 50), repeated_transcriptions, strict=True):
        assert list_instruments(transcription) == list_instruments(single)
        assert len(transcription.notes) == pytest.approx(repeat_count * len(single.notes), rel=0.1)


def test_reverberant_tail_adds_no_note_or_player(corpus, knowledge):
    dry, hall = audio.load(corpus / "awkward" / "clean.wav"), audio.load(corpus / "hall.flac")
    impulse_response = audio.resample(hall.read()[:, 0], hall.rate, dry.rate)
    impulse_response = impulse_response[np.argmax(np.abs(impulse_response) > 0.2 * np.abs(impulse_response).max()) :]
    wet = fftconvolve(np.pad(dry.read_mono(), (dry.rate // 2, 0)), impulse_response).astype(np.float32)
    transcription = engine.transcribe(Recording.from_array(wet, dry.rate), knowledge)
    assert len(transcription.lineup) == 1
    assert [note.midi for note in transcription.notes] == [57]
    assert transcription.notes[0].offset_s < 0.5 + dry.duration_s + 0.3


def test_notes_are_detected_after_40_db_level_drop(demo, knowledge):
    samples = demo.read_mono()
    constant_gain, attenuated = (
        engine.transcribe(Recording.from_array(np.append(samples, samples * gain), demo.rate), knowledge)
        for gain in (1, 0.01)
    )
    assert list_instruments(attenuated) == list_instruments(constant_gain)
    reference_notes, attenuated_notes = (
        [note for note in transcription.notes if note.onset_s > demo.duration_s]
        for transcription in (constant_gain, attenuated)
    )
    scores = compute_note_scores(reference_notes, attenuated_notes)
    assert scores["inst_frame_f"] > 0.93
    assert scores["onset_f"] > 0.9
