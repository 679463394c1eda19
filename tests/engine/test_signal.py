"""Tests of the spectrum, the partials and the timbre measurements against closed-form values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import maximum_filter1d

from mirkdd import engine
from mirkdd.audio import Recording
from mirkdd.engine.dsp.passages import Passages
from mirkdd.engine.dsp.spectrum import BIN_HZ, Spectrum, compute_running_max
from mirkdd.engine.timbre.measurements import MEASUREMENT_COUNT, PARTIAL_MEASUREMENT_COUNT
from mirkdd.engine.timbre.partials import BAND_HZ, GENERIC_TEMPLATE_DB, HARMONIC_COUNT, Partials
from mirkdd.pitch import hz_to_midi, midi_to_hz


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100, 96_000])
def test_find_peaks_returns_level_and_frequency_of_sine(rate):
    samples = 0.1 * np.sin(2 * np.pi * 1002 * np.arange(rate) / rate)
    spectrum = Spectrum(Recording.from_array(samples, rate), 0, 50)
    _, level_db, offset_bins = spectrum.find_peaks(np.array([25]), np.array([[995.0]], np.float32))
    assert level_db[0, 0] == pytest.approx(-20, abs=0.4)
    assert 995 + offset_bins[0, 0] * BIN_HZ == pytest.approx(1002, abs=0.2)


@given(st.lists(st.integers(-50, 50), min_size=1, max_size=40), st.integers(0, 50))
def test_compute_running_max_matches_scipy(values, radius):
    expected = maximum_filter1d(values, 2 * radius + 1, mode="nearest")
    assert compute_running_max(np.array(values), radius).tolist() == expected.tolist()


@pytest.mark.parametrize("semitones", [-0.4, 0, 0.23])
def test_tuning_matches_detuning_of_tone(tone, semitones):
    assert Passages(Recording.from_array(tone(69 + semitones), 16_000)).tuning == pytest.approx(semitones, abs=0.03)


def test_interference_of_octave_affects_only_even_partials(tone, make_tracks):
    spectrum = Spectrum(Recording.from_array(tone(57) + tone(69), 16_000), 0, 75)
    partials = Partials(spectrum, make_tracks([(30, 31, 57), (30, 31, 69)]))
    interference = partials.compute_interference(np.ones_like(partials.power))
    assert interference[0, :6].tolist() == [0, 1, 0, 1, 0, 1]
    assert interference[1, :6].tolist() == [1] * 6


def test_template_matches_partial_levels_of_tone(tone):
    [(_, template)] = engine.measure_notes([(tone(57), 16_000, 220.0)])
    sustain_db = template.reshape(-1, HARMONIC_COUNT)[1]
    np.testing.assert_allclose(sustain_db[:12] - sustain_db[0], GENERIC_TEMPLATE_DB[:12], atol=1.2)
    assert sustain_db[14:].max() < -55


def test_measurements_are_invariant_to_gain_and_delay(tone):
    [(timbre, template)] = engine.measure_notes([(tone(60), 16_000, midi_to_hz(60.0))])
    attenuated = np.pad(tone(60), (3200, 0)) * 1e-3
    _, (other_timbre, other_template) = engine.measure_notes(
        [(tone(45), 16_000, 110.0), (attenuated, 16_000, midi_to_hz(60.0))]
    )
    np.testing.assert_allclose(other_timbre, timbre, atol=0.05)
    np.testing.assert_allclose(other_template, template, atol=0.2)


def test_detect_solo_notes_segments_melody(tone):
    pitches = [55, 57, 57, 62, 74]
    samples = sum(tone(midi, 0.2 + 0.4 * i, 0.55 + 0.4 * i, 2.5) for i, midi in enumerate(pitches))
    notes = engine.detect_solo_notes(Recording.from_array(samples, 16_000))
    np.testing.assert_allclose([hz_to_midi(note.f0_hz) for note in notes], pitches, atol=0.05)
    np.testing.assert_allclose([note.onset_s for note in notes], 0.2 + 0.4 * np.arange(5), atol=0.05)


def test_resonance_measurements_locate_noise_peak_at_any_pitch(tone):
    white_spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(24_000))
    band = np.abs(BAND_HZ - 1500).argmin()
    resonance = np.exp(-((np.fft.rfftfreq(24_000, 1 / 16_000) - BAND_HZ[band]) ** 2) / 2e4)
    noise = np.fft.irfft(white_spectrum * (1 + 5 * resonance))
    notes = [(tone(midi) + np.float32(1e-3 * noise), 16_000, midi_to_hz(float(midi))) for midi in (50, 61, 79)]
    assert [
        timbre[PARTIAL_MEASUREMENT_COUNT:MEASUREMENT_COUNT].argmax() for timbre, _ in engine.measure_notes(notes)
    ] == [band] * 3


@pytest.mark.parametrize(("midi", "stiffness"), [(33, 1e-4), (45, 2e-4), (60, 4e-4), (69, 8e-4), (84, 3e-3), (60, 0)])
def test_f0_of_stiff_string_matches_first_partial(knowledge, midi, stiffness):
    time_s, harmonics, f0_hz = np.arange(32_000) / 16_000, np.arange(1, 25)[:, None], midi_to_hz(float(midi))
    hz = harmonics * f0_hz * np.sqrt((1 + stiffness * harmonics**2) / (1 + stiffness))
    decay = np.exp(-time_s * (1 + 0.3 * harmonics))
    samples = (0.2 * np.sin(2 * np.pi * hz * time_s) * decay * (hz < 7800) / harmonics).sum(axis=0)
    note = engine.transcribe(Recording.from_array(samples, 16_000), knowledge, instruments=["piano"]).notes[0]
    assert 1200 * np.log2(note.f0_hz / f0_hz) == pytest.approx(0, abs=1.5)
