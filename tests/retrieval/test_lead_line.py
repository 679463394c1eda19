import numpy as np
import pytest

import mirkdd
from mirkdd import audio
from mirkdd.engine import RATE, Cells, Passages, estimate_cells
from mirkdd.nn import load_network
from mirkdd.pitch import midi_to_hz
from mirkdd.retrieval import MATCH_CONFIDENCE, ranking
from mirkdd.retrieval.confidence import combine_margins
from mirkdd.retrieval.lead_line import detect_lead_events, estimate_lead_cells

MELODY = np.array([57, 60, 59, 64, 62, 55, 57, 53, 52, 59, 56, 57])
NOTE_S = 0.5


def render_harmonics(midi, harmonic_count):
    phase = 2 * np.pi * midi_to_hz(midi).cumsum() / RATE
    return sum(np.sin(number * phase) / number for number in range(1, harmonic_count + 1))


@pytest.fixture(scope="module")
def song():
    """A melody with vibrato, below struck chords. It starts at 1 s."""
    time_s = np.arange(int(len(MELODY) * NOTE_S * RATE)) / RATE
    midi = MELODY.repeat(int(NOTE_S * RATE)) + 0.5 * np.sin(2 * np.pi * 6 * time_s)
    voice = render_harmonics(midi, 14) * np.sin(np.pi * (time_s / NOTE_S % 1)) ** 0.3
    chords = sum(render_harmonics(np.full(len(time_s), pitch), 4) for pitch in (69.0, 72.0, 76.0))
    return (0.1 * np.pad(voice + 0.3 * chords * np.exp(-4 * (time_s % 0.75)), RATE)).astype(np.float32)


def estimate_lead(samples):
    passages = Passages(audio.load(samples, RATE))
    return estimate_lead_cells(passages, estimate_cells(passages), load_network("search/lead"))


def test_lead_follows_the_voice_below_the_accompaniment(song):
    cells = estimate_lead(song)
    middle_frames = 2 * np.rint(25 * (1 + NOTE_S * (np.arange(len(MELODY)) + 0.5)))
    actual = [cells.midi[np.argmax(cells.activation * (cells.frame == frame))] for frame in middle_frames]
    assert actual == MELODY.tolist()
    assert np.bincount(cells.frame, cells.activation).max() <= 1


def test_silence_has_no_lead_events():
    assert not len(detect_lead_events(estimate_lead(np.zeros(RATE, np.float32)), 0))


def test_onset_splits_a_repeated_pitch():
    onset_activation = np.isin(np.arange(20), [0, 12]) * 0.8
    cells = Cells(np.full(20, 69), 2 * np.arange(20), np.full(20, 440.0), np.full(20, 0.9), onset_activation)
    events = detect_lead_events(cells, 0, start_s=10)
    np.testing.assert_allclose(events[["onset_s", "duration_s"]].tolist(), [(10, 0.48), (10.48, 0.32)], atol=1e-3)
    assert events[["midi", "activation", "attack", "is_lead"]].tolist() == [(69, 90, 80, True)] * 2


def test_agreement_of_the_layers_raises_the_score():
    alone, agreeing, swapped = combine_margins(np.array([1.0, 1, 0]), np.array([-np.inf, 0, 1]))
    assert alone < agreeing == swapped


@pytest.mark.parametrize("exhaustive_s", [0, 3600])
def test_passage_matched_in_both_layers_is_listed_once(song, tmp_path, monkeypatch, exhaustive_s):
    monkeypatch.setattr(ranking, "_EXHAUSTIVE_S", exhaustive_s)
    mirkdd.separate(song, rate=RATE, store=tmp_path / "store", notes_only=True)
    [row] = mirkdd.search(melody=MELODY + 5, store=tmp_path / "store", min_confidence=MATCH_CONFIDENCE).to_pylist()
    assert (row["start_s"], row["transposition"]) == (pytest.approx(1, abs=0.15), -5)
