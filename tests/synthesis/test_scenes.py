import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mirkdd import engine, synthesis
from mirkdd.engine.dsp.spectrum import RATE
from mirkdd.engine.timbre.partials import HARMONIC_COUNT
from mirkdd.pitch import hz_to_midi
from mirkdd.store.knowledge import load_knowledge


@pytest.fixture(scope="module")
def samples():
    """Resynthesised samples of some of the starter's notes."""
    matches = load_knowledge().matches
    rows = np.nonzero(np.isin(matches.instrument, ["cello", "clarinet", "piano"]))[0][::12]
    f0_hz = 440 * 2 ** ((matches.midi - 69) / 12)
    return [
        synthesis.resynthesize_sample(row, matches.instrument[row], "a", f0_hz[row], matches.shape[row]) for row in rows
    ]


def test_prepare_sample_trims_to_onset_and_refines_pitch():
    tone = np.sin(2 * np.pi * 445 * np.arange(22_050) / 22_050)
    sample = synthesis.prepare_sample(1, "flute", "a", 440.0, np.pad(tone, (11_025, 0)), 22_050)
    assert sample.f0_hz == pytest.approx(445, abs=0.3)
    assert len(sample.samples) / RATE == pytest.approx(1, abs=0.03)
    assert sample.is_sustained


def test_resynthesize_sample_reproduces_template():
    levels_db = -3.0 * np.arange(HARMONIC_COUNT) - 12 * (np.arange(HARMONIC_COUNT) % 2)
    sample = synthesis.resynthesize_sample(0, "clarinet", "a", 220.0, np.tile(levels_db, 3))
    steady = next(engine.measure_notes([(sample.samples, RATE, 220.0)]))[1].reshape(3, -1)[1]
    np.testing.assert_allclose(steady[:8] - steady[0], levels_db[:8], atol=1.5)


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_make_scene_is_deterministic_and_uses_featured_samples(samples, seed):
    scene, repeated = (synthesis.make_scene(samples[1:], seed, featured=samples[:1]) for _ in range(2))
    np.testing.assert_array_equal(scene.mixture, repeated.mixture)
    assert np.isfinite(scene.mixture).all()
    assert {note.source_id for note in scene.notes if note.player == 0} <= {samples[0].id}
    assert all(0 <= note.onset_s < note.offset_s for note in scene.notes)


def test_extract_notes_keeps_source_label_and_pitch(samples):
    scene = synthesis.make_scene(samples, 1)
    extracted = synthesis.extract_notes(scene, load_knowledge())
    assert len(extracted.midi) > len(scene.notes) / 3
    played = {(note.source_id, note.instrument, note.midi) for note in scene.notes}
    assert set(zip(extracted.source_id, extracted.instrument, extracted.midi, strict=True)) <= played
    np.testing.assert_allclose(hz_to_midi(extracted.f0_hz), extracted.midi, atol=0.55)
    assert len(list(extracted.iter_audio())) == len(extracted.midi)


@settings(max_examples=5)
@given(st.integers(0, 2**31))
def test_make_chords_keeps_sample_pitches_and_avoids_unisons(samples, seed):
    scene, by_id = synthesis.make_chords(samples, seed), {sample.id: sample for sample in samples}
    assert len({(note.onset_s, note.midi) for note in scene.notes}) == len(scene.notes) == len(scene.stems) > 3
    for note, stem in zip(scene.notes, scene.stems, strict=True):
        assert (note.midi, note.instrument) == (round(by_id[note.source_id].midi), by_id[note.source_id].instrument)
        segment = stem[int(note.onset_s * RATE) : int(note.offset_s * RATE)]
        assert segment @ segment > 0.8 * (stem @ stem)
