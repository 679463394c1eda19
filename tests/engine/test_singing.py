"""Tests of note tracking for a singer, on synthetic contours and on real songs."""

import numpy as np
import pytest

from mirkdd import audio, engine
from mirkdd.audio import Recording
from mirkdd.engine.multipitch import singing
from mirkdd.engine.multipitch.salience import Cells
from mirkdd.engine.multipitch.tracks import Tracks, segment_notes
from mirkdd.evaluation.metrics import compute_note_scores
from mirkdd.formats.note_files import read_notes
from mirkdd.pitch import hz_to_midi, midi_to_hz

RATE = 16_000
TIME_S = np.arange(3 * RATE) / RATE


def synthesize_vowel(midi, is_hummed=False):
    """Return a recording of /a/ from 0.4 to 2.6 s. `midi` and `is_hummed` are scalars or have one value per sample."""
    f0_hz = midi_to_hz(midi + 0 * TIME_S)
    phase, samples = 2 * np.pi * f0_hz.cumsum() / RATE, 0 * TIME_S
    for harmonic in range(1, 21):
        formant_gain = sum(1 / (1 + ((harmonic * f0_hz - formant_hz) / 150) ** 2) for formant_hz in (700, 1200, 2700))
        gain = formant_gain + 0.5 / harmonic
        samples += np.sin(harmonic * phase) * np.where(is_hummed, 0.6 / harmonic**3, gain / harmonic**0.5)
    return Recording.from_array((0.05 * samples * np.clip(np.minimum(TIME_S - 0.4, 2.6 - TIME_S) / 0.03, 0, 1)), RATE)


def transcribe_voice(recording, knowledge):
    return [(note.onset_s, note.midi) for note in engine.transcribe(recording, knowledge, instruments=["voice"]).notes]


@pytest.mark.parametrize(
    "bend",
    [
        pytest.param(-2.5 * np.exp(-np.maximum(TIME_S - 0.4, 0) / 0.08), id="scoop"),
        pytest.param(0.9 * np.sin(2 * np.pi * 5.5 * TIME_S), id="vibrato"),
        pytest.param(0.3 - 0.35 * TIME_S, id="drift"),
    ],
)
def test_pitch_bend_across_semitones_yields_one_note(knowledge, bend):
    assert transcribe_voice(synthesize_vowel(57 + bend), knowledge) == [(pytest.approx(0.4, abs=0.05), 57)]


def test_slur_starts_new_note(knowledge):
    notes = transcribe_voice(synthesize_vowel(58 + np.tanh((TIME_S - 1.5) / 0.03)), knowledge)
    assert notes == [(pytest.approx(0.4, abs=0.05), 57), (pytest.approx(1.5, abs=0.05), 59)]


def test_syllable_on_same_pitch_starts_at_vowel_onset(knowledge):
    notes = transcribe_voice(synthesize_vowel(57, is_hummed=(TIME_S > 1.38) & (TIME_S < 1.5)), knowledge)
    assert notes == [(pytest.approx(0.4, abs=0.05), 57), (pytest.approx(1.5, abs=0.05), 57)]


@pytest.mark.parametrize("tuning", np.arange(-0.5, 0.5, 0.1))
def test_quantize_pitches_preserves_intervals_in_any_tuning(tuning):
    melody = np.array([60, 62, 64, 65, 67, 65, 64, 62, 60, 67])
    pitches = melody + tuning + np.resize([0.1, -0.1, 0], len(melody))
    assert np.ptp(singing.quantize_pitches(pitches, np.ones(len(melody)), 0.0) - melody) == 0


def test_trace_contour_ignores_stronger_cells_of_other_players(make_tracks):
    frame, midi = np.tile(np.arange(20), 2), np.repeat([48, 60], 20)
    cells = Cells(midi, frame, midi_to_hz(midi), np.where(midi == 48, 1, 0.5), np.zeros(40))
    contour = singing.trace_contour(cells, make_tracks([(0, 20, 60)]), make_tracks([(0, 20, 48)]), 20)
    np.testing.assert_allclose(hz_to_midi(contour.f0_hz), 60)
    assert singing.trace_contour(cells, make_tracks([(0, 20, 60)]), Tracks.create_empty(), 20).evidence[:, 3].max() == 0


@pytest.mark.parametrize(
    ("is_struck", "expected_spans"), [(True, [(5, 12), (12, 20)]), (False, [(5, 12), (12, 20), (30, 40)])]
)
def test_segment_notes_keeps_run_without_onset_unless_struck(is_struck, expected_spans):
    frame = np.arange(50)
    is_active = ((frame >= 5) & (frame < 20)) | ((frame >= 30) & (frame < 40))
    cells = Cells(0 * frame, frame, 1.0 * frame, 0.8 * is_active, 1.0 * np.isin(frame, [5, 12]))
    notes = segment_notes(cells, 0.5, is_struck=is_struck)
    assert list(zip(notes.start, notes.stop, strict=True)) == expected_spans


def test_transcribe_meets_f_measure_thresholds_on_real_songs(corpus, knowledge):
    scores = []
    for directory in sorted((corpus / "recordings").glob("song-*")):
        transcription = engine.transcribe(audio.load(directory / "mix.opus"), knowledge, instruments=["voice"])
        scores.append(compute_note_scores(read_notes(directory / "notes.csv"), transcription.notes))
    assert np.mean([score["onset_f"] for score in scores]) > 0.75
    assert np.mean([score["frame_f"] for score in scores]) > 0.82
