from itertools import pairwise

import numpy as np
import pytest
from pytest import approx
from scipy.signal import resample_poly

from mirkdd import audio
from mirkdd.descriptors import frame_series, note_f0, series, spectrum_basis, spectrum_projection, spectrum_series
from mirkdd.errors import InputError
from mirkdd.pitch import midi_to_hz

RATE = 44_100
FRAMES_WITH_HISTORY = slice(4, None)
"""The frames that are preceded by at least 40 ms of signal."""


def test_waveform_and_power_of_sine(signals):
    frames = spectrum_series(signals.make_sine(1000), RATE)
    assert frames.time_s == approx(np.arange(198) / 100)
    assert frames.waveform_min == approx(-0.5, abs=1e-3)
    assert frames.waveform_max == approx(0.5, abs=1e-3)
    assert frames.power == approx(0.125, rel=1e-4)
    assert frames.spectrum_envelope.shape == (198, 34)
    assert frames.spectrum_envelope.sum(axis=1) == approx(0.125, rel=1e-3)


def test_spectrum_envelope_concentrates_sine_in_one_band(signals):
    envelope = spectrum_series(signals.make_sine(1090.5), RATE).spectrum_envelope
    assert (envelope[:, 17] > 0.999 * envelope.sum(axis=1)).all()


def test_centroid_and_spread_match_closed_form(signals):
    sine = spectrum_series(signals.make_sine(1000), RATE)
    assert sine.spectrum_centroid_oct == approx(0, abs=0.001)
    assert sine.spectrum_spread_oct.mean() == approx(0.034, abs=0.002)
    two_sines = spectrum_series(signals.make_sine(500) + signals.make_sine(2000), RATE)
    assert two_sines.spectrum_spread_oct == approx(1, abs=0.005)
    noise = spectrum_series(signals.make_noise(), RATE)
    assert noise.spectrum_centroid_oct.mean() == approx(3.02, abs=0.02)
    assert noise.spectrum_spread_oct.mean() == approx(1.44, abs=0.02)


def test_flatness_of_impulse_noise_and_sine(signals):
    impulse = np.zeros(2 * RATE)
    impulse[1323 * 10 + 600] = 1
    assert spectrum_series(impulse, RATE).spectrum_flatness[30] == approx(1, abs=1e-4)
    noise = spectrum_series(signals.make_noise(), RATE).spectrum_flatness.mean(axis=0)
    assert (noise.min(), noise.max()) == approx((0.64, 0.93), abs=0.03)
    assert spectrum_series(signals.make_sine(1000), RATE).spectrum_flatness[:, 7:9].max() < 0.01


def test_spectrum_series_matches_float64_definition(signals):
    samples = signals.three_harmonics + signals.make_noise(0.01)
    frame = (samples - samples.mean())[441 * 6 :][:1323]
    window, bin_width_hz = np.hamming(1323), RATE / 2048
    power = np.abs(np.fft.rfft(frame * window, 2048)) ** 2 / (2048 * np.sum(window**2))
    power[1:-1] *= 2
    edges = [-np.inf, *(62.5 * 2 ** (j / 4) for j in range(33)), np.inf]
    envelope = [
        sum(
            p * max(min(high / bin_width_hz, k + 0.5) - max(low / bin_width_hz, k - 0.5), 0)
            for k, p in enumerate(power)
        )
        for low, high in pairwise(edges)
    ]
    flatness = []
    for m in range(-8, 16):
        first, last = round(950 * 2 ** (m / 4) / bin_width_hz), round(1050 * 2 ** ((m + 1) / 4) / bin_width_hz)
        group_size = 2 ** (m // 4 + 1) if m >= 0 else 1
        group_power = (
            power[first:][: group_size * int((last - first + 1) / group_size + 0.5)].reshape(-1, group_size).sum(axis=1)
        )
        flatness.append(np.exp(np.log(group_power).mean()) / group_power.mean())
    frames = spectrum_series(samples, RATE)
    assert frames.spectrum_envelope[6] == approx(envelope, rel=1e-3)
    assert frames.spectrum_flatness[6] == approx(flatness, rel=1e-3)


def test_spectrum_basis_matches_svd(signals):
    envelopes = np.vstack(
        [spectrum_series(signals.make_tone(f0, 8), RATE).spectrum_envelope for f0 in range(110, 900, 70)]
    )
    basis = spectrum_basis(envelopes)
    assert basis.T @ basis == approx(np.eye(8), abs=1e-9)
    assert (basis.max(axis=0) == np.abs(basis).max(axis=0)).all()
    levels = 10 * np.log10(envelopes.astype(float) + 1e-12)
    norms = np.linalg.norm(levels, axis=1)
    vectors = np.linalg.svd(levels / norms[:, None], full_matrices=False).Vh[:8]
    assert np.abs(vectors @ basis) == approx(np.eye(8), abs=1e-3)
    assert spectrum_projection(envelopes, basis)[:, 0] == approx(norms, rel=1e-5)


def test_spectrum_projection_of_sine_has_rank_one(signals):
    envelope = spectrum_series(signals.make_sine(1000), RATE).spectrum_envelope
    projection = spectrum_projection(envelope, spectrum_basis(envelope))
    assert np.abs(projection[:, 1]) == approx(1, abs=1e-5)
    assert projection[:, 2:] == approx(0, abs=1e-4)


def test_spectrum_basis_rejects_db_input_and_invalid_size():
    with pytest.raises(InputError, match="not dB"):
        spectrum_basis(np.full((5, 34), -20.0))
    with pytest.raises(InputError, match="got 35"):
        spectrum_basis(np.ones((5, 34)), size=35)


def test_harmonic_ratio_of_tone_and_noise(signals):
    assert frame_series(signals.three_harmonics, RATE).harmonic_ratio[FRAMES_WITH_HISTORY] == approx(1, abs=1e-3)
    half_periodic = signals.make_sine(440) + signals.make_noise(0.125**0.5)
    assert 0.5 < frame_series(half_periodic, RATE).harmonic_ratio.mean() < 0.56
    # Between samples, the correlation of white noise is a sinc, whose first peak is 0.128.
    assert frame_series(signals.make_noise(), RATE).harmonic_ratio.mean() == approx(0.128, abs=0.01)


@pytest.mark.parametrize("name", ["clean.wav", "Bn-ord-C2-mf-N-N.flac", "Vn-ord-A#3-ff-4c-T15u.flac"])
def test_harmonic_ratio_matches_direct_upsampled_correlation(corpus, name):
    samples = audio.load(corpus / "awkward" / name).read_mono()
    ratios = frame_series(samples, RATE).harmonic_ratio
    upsampled = resample_poly(samples - samples.mean(), 4, 1).astype(float)
    for frame in (20, 45, 70):
        segment = upsampled[4 * 441 * (frame - 4) : 4 * 441 * (frame + 3)]
        frame_samples = segment[-4 * 1323 :]
        energy = np.convolve(segment**2, np.ones(len(frame_samples)), "valid")
        correlation = (np.correlate(segment, frame_samples) / np.sqrt(energy * energy[-1]))[::-1]
        assert ratios[frame] == approx(correlation[np.argmax(correlation < 0) :].max(), abs=0.005)


@pytest.mark.parametrize("partial_count", [1, 10])
def test_note_f0_is_within_one_cent_across_piano_range(signals, partial_count):
    for midi in range(21, 109):
        f0_hz = midi_to_hz(float(midi))
        estimated_hz = note_f0(signals.make_tone(f0_hz, partial_count)[: RATE // 2], RATE)
        assert abs(1200 * np.log2(estimated_hz / f0_hz)) < 1, midi


def test_harmonic_limit_of_tone_and_noise(signals):
    for f0_hz in (27.5, 440, 4186):
        assert frame_series(signals.make_tone(f0_hz, 10), RATE).harmonic_limit_oct[6:] == approx(4, abs=0.001)
    assert frame_series(signals.make_noise(), RATE).harmonic_limit_oct == approx(-5)
    five_harmonics = sum(signals.make_sine(441 * h, 0.1) for h in range(1, 6)) + signals.make_noise(0.01)
    assert np.median(frame_series(five_harmonics, RATE).harmonic_limit_oct) == approx(1.16, abs=0.01)


def test_frame_series_is_nan_in_silent_frames(signals):
    frames = frame_series(np.concatenate([np.zeros(RATE), signals.three_harmonics + 0.01]), RATE)
    for values in frames.spectrum_centroid_oct, frames.spectrum_flatness, frames.harmonic_ratio, frames.fundamental_hz:
        assert np.isnan(values[:97]).all()
        assert np.isfinite(values[102:]).all()


def test_frame_series_is_independent_of_chunk_size(signals, monkeypatch):
    samples = signals.make_tone(110, 10) + signals.make_noise(0.05)
    expected = frame_series(samples, RATE)
    monkeypatch.setattr(series, "_CHUNK_FRAMES", 3)
    for name, values in vars(frame_series(samples, RATE)).items():
        assert values == approx(getattr(expected, name), rel=1e-3, abs=1e-5), name
