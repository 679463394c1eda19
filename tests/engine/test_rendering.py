"""The rendering of stems from known notes, with reverberation and with interfering sound."""

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

import mirkdd
from mirkdd.audio import Recording
from mirkdd.engine.dsp.passages import Passages
from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.engine.stems.refinement import LoudBins
from mirkdd.engine.stems.rendering import StemLayout, render_stem_blocks
from mirkdd.engine.stems.template_fit import SourceModel
from mirkdd.engine.timbre.partials import GENERIC_TEMPLATE_DB, HARMONIC_COUNT
from mirkdd.evaluation.metrics import compute_si_sdr, compute_stem_scores
from mirkdd.formats.note_files import read_notes
from mirkdd.pitch import midi_to_hz


def render_stems(samples, tracks, stem_of_note, levels_db=None):
    recording = Recording.from_array(samples, RATE)
    templates = np.tile([GENERIC_TEMPLATE_DB] * len(tracks) if levels_db is None else levels_db, 3).astype(np.float32)
    sources = SourceModel(Passages(recording), tracks, templates)
    blocks = render_stem_blocks(recording, sources, StemLayout(np.array(stem_of_note), max(stem_of_note) + 1))
    return np.concatenate([block[..., 0] for _, block in blocks], axis=1)


def add_reverberation(samples, seed):
    """Add reverberation that decays by 60 dB in 2 s, and is 8 dB stronger than the direct sound."""
    response = np.random.default_rng(seed).standard_normal(2 * RATE) * np.geomspace(1, 1e-3, 2 * RATE)
    response *= 2.5 / np.linalg.norm(response)
    response[0] = 1
    return fftconvolve(samples, response)[: len(samples)].astype(np.float32)


def measure_gain(stem, reference):
    """Return the least-squares gain of `reference` in `stem`."""
    return stem @ reference / (reference @ reference)


def test_reverberant_tail_stays_in_its_stem_during_next_note(tone, make_tracks):
    first, second = add_reverberation(tone(57, 0.2, 1.2, 3), 0), add_reverberation(tone(64, 1.2, 2.2, 3), 1)
    stems = render_stems(first + second, make_tracks([(10, 60, 57), (60, 110, 64)]), [0, 1])
    tail = slice(int(1.45 * RATE), 2 * RATE)
    assert measure_gain(stems[0, tail], first[tail]) > 0.7


def test_refinement_raises_si_sdr_of_real_ensemble_in_hall(corpus, monkeypatch):
    directory = corpus / "ensembles" / "urmp-21-rejouissance"
    references = {
        path.stem.split("_")[1]: add_reverberation(soundfile.read(path, 15 * RATE)[0], seed)
        for seed, path in enumerate(sorted(directory.glob("*.flac")))
    }
    notes = [note for note in read_notes(directory / "notes.csv") if note.onset_s < 14.9]

    def score_stems():
        result = mirkdd.separate(sum(references.values()), rate=RATE, notes=notes)
        return compute_stem_scores(references, result.stems)["si_sdr"]

    refined_si_sdr = score_stems()
    monkeypatch.setattr(LoudBins, "refine", lambda self: None)
    assert refined_si_sdr > score_stems() + 0.5


def test_true_templates_separate_octave_better_than_generic_template(make_tracks):
    time, rng = np.arange(2 * RATE) / RATE, np.random.default_rng(0)
    amplitudes = np.array([[1, 0.1, 0.8, 0.1, 0.5, 0.05, 0.2, 0.02], [0.4, 1, 0.7, 0.3, 0.2, 0.1, 0.05, 0.02]])
    envelope = 0.1 * np.clip(np.minimum(time - 0.2, 1.8 - time) / 0.02, 0, 1)
    references = [
        envelope * (row @ np.sin(2 * np.pi * (np.outer(range(1, 9), time) * midi_to_hz(midi) + rng.random((8, 1)))))
        for row, midi in zip(amplitudes, (50.0, 62.0), strict=True)
    ]
    amplitudes /= np.linalg.norm(amplitudes, axis=1, keepdims=True)
    true_levels_db = np.pad(20 * np.log10(amplitudes), ((0, 0), (0, HARMONIC_COUNT - 8)), constant_values=-60)
    mixture, tracks = sum(references).astype(np.float32), make_tracks([(10, 90, 50), (10, 90, 62)])
    true_si_sdr, generic_si_sdr = (
        np.mean([*map(compute_si_sdr, references, render_stems(mixture, tracks, [0, 1], levels_db), strict=True)])
        for levels_db in (true_levels_db, None)
    )
    assert true_si_sdr > generic_si_sdr + 2


@pytest.mark.parametrize("interference_name", ["drum", "applause", "rumble", "another player"])
def test_stems_exclude_sound_without_notes(tone, make_tracks, interference_name):
    note, time = tone(57, 0.5, 3.5, 4), np.arange(4 * RATE) / RATE
    noise = np.random.default_rng(0).standard_normal(len(time))
    interference = {
        "drum": (0.2 * noise + 0.4 * np.sin(2 * np.pi * 90 * time)) * np.exp(-25 * (time % 0.5)),
        "applause": 0.05 * noise * (time > 2.5),
        "rumble": 0.1 * fftconvolve(noise, np.hanning(400) / 12, "same"),
        "another player": tone(63, 1, 3, 4),
    }[interference_name].astype(np.float32)
    [stem] = render_stems(note + interference, make_tracks([(25, 175, 57)]), [0])
    assert measure_gain(stem, note) > 0.9
    assert measure_gain(stem - note, interference) < 0.25


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sample_count", [500, 3 * RATE])
def test_stems_of_silence_are_silent(make_tracks, sample_count):
    assert not render_stems(np.zeros(sample_count, np.float32), make_tracks([(0, 2, 57), (0, 1, 64)]), [0, 1]).any()
