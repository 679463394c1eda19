"""The synthesis STFT, and the sinusoidal model that is fitted to it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import ShortTimeFFT

import mirkdd
from mirkdd.audio import Recording
from mirkdd.engine.dsp import bands
from mirkdd.engine.dsp.spectrum import RATE, Spectrum, get_hann_window
from mirkdd.engine.dsp.stft import OVERLAP, Stft, choose_hop, columns_to_samples
from mirkdd.engine.stems.sinusoids import SinusoidalModel
from mirkdd.engine.timbre.partials import Partials
from mirkdd.evaluation.metrics import compute_si_sdr
from mirkdd.notes import KnownNote


def compute_stft(recording, columns) -> Stft:
    return Stft(recording.read(*columns_to_samples(columns, choose_hop(recording.rate))), recording, columns)


@pytest.mark.parametrize("rate", [8000, 44_100, 44_101])
def test_stft_matches_scipy_and_inverts(rate):
    samples = np.random.default_rng(0).standard_normal((rate, 2), np.float32)
    stft = compute_stft(Recording.from_array(samples, rate), range(-2, 30))
    hop = stft.hop
    expected = ShortTimeFFT(get_hann_window(OVERLAP * hop), hop, rate, scale_to="magnitude").stft(
        samples.T, p0=0, p1=20
    )
    values = np.concatenate([stft.values, stft.get_high_bins(slice(0, 32))], axis=2)
    np.testing.assert_allclose(np.abs(values[:, 2:22]), 2 * np.abs(expected).swapaxes(1, 2), atol=1e-5)
    reconstructed = np.zeros((40 * hop, 2), np.float32)
    stft.overlap_add(values, reconstructed)
    np.testing.assert_allclose(reconstructed[OVERLAP * hop :][:rate], samples, atol=1e-5)


@given(st.integers(1, 6), st.sampled_from([1, 8, 16]), st.integers(0, 99))
def test_bands_equal_triangular_filters(band_count, width, seed):
    values = np.random.default_rng(seed).random((2, band_count * width), np.float32)
    triangles = np.maximum(1 - np.abs(np.arange(band_count * width)[:, None] / width - np.arange(band_count + 1)), 0)
    totals = bands.sum_bands(values, width)
    np.testing.assert_allclose(totals, values @ triangles, rtol=1e-5)
    np.testing.assert_allclose(bands.interpolate_bands(totals, width), totals @ triangles.T, rtol=1e-5)


def test_fit_amplitudes_recovers_partials_of_isolated_tone(tone, make_tracks):
    recording = Recording.from_array(tone(57, 0, 3, 3), RATE)
    stft = compute_stft(recording, range(10, 60))
    _, tracks = make_tracks([(20, 120, 57)]).sample_frames(stft.analysis_frames)
    partials = Partials(Spectrum(recording, 0, 150), tracks, frames=stft.analysis_frames)
    sinusoids = SinusoidalModel(stft, partials, partials.power)
    [amplitudes] = sinusoids.fit_amplitudes(partials.power, None, iteration_count=8)
    harmonic = np.rint(sinusoids.bin * stft.bin_hz / 220)
    assert set(harmonic) == set(range(1, 13))
    np.testing.assert_allclose(np.abs(amplitudes), 0.1 / harmonic, rtol=0.08)


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_beating_octave_separates_better_than_oracle_mask(tone, rate):
    references = {"bassoon": tone(48, 0.2, 2.2, 2.5, rate), "oboe": 0.5 * tone(60.1, 0.2, 2.2, 2.5, rate)}
    notes = [KnownNote(0.2, 2.2, 48, "bassoon"), KnownNote(0.2, 2.2, 60, "oboe")]
    estimated = mirkdd.separate(sum(references.values()), rate=rate, notes=notes).stems["oboe"]

    transform = ShortTimeFFT(get_hann_window(rate // 25 * 4), rate // 25, rate)
    low, high = (transform.stft(reference) for reference in references.values())
    oracle_mask = np.clip((high / (low + high + 1e-12)).real, 0, 1)
    masked = transform.istft(oracle_mask * (low + high), k1=len(estimated))
    assert compute_si_sdr(references["oboe"], estimated) > compute_si_sdr(references["oboe"], masked) + 3
