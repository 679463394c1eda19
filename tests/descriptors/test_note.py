import csv
import ctypes
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from mirkdd import audio
from mirkdd.descriptors import (
    COLUMNS,
    FEATURE_COLUMNS,
    amplitude_envelope,
    clip,
    clip_vector,
    describe,
    feature_matrix,
    frame_series,
    note_f0,
    spectrum_basis,
    spectrum_projection,
)
from mirkdd.descriptors.columns import FRAME_COLUMNS, HARMONIC_COLUMNS, NOTE_COLUMNS
from mirkdd.descriptors.harmonics import summarize_harmonics
from mirkdd.errors import AudioError, InputError
from mirkdd.pitch import hz_to_midi

RATE = 44_100


def compute_features(*rows):
    return feature_matrix(pa.Table.from_pylist(list(rows)))


def describe_file(path):
    recording = audio.load(path)
    return describe(recording.read(), recording.rate)


def test_temporal_descriptors_of_triangle_envelope(signals):
    row = describe(signals.triangle_envelope, RATE)
    assert row["log_attack_time"] == approx(-0.31, abs=0.02)
    assert row["temporal_centroid_s"] == approx(2.5 / 3, abs=0.002)
    assert row["amplitude_by_interval"] == approx([0.30, 0.84, 0.87, 0.68, 0.49, 0.30, 0.11], abs=0.01)
    assert row["amplitude_mean"] == approx(0.513, abs=0.01)
    assert (row["lead_in_s"], row["length_s"]) == approx((0.01, 1.96), abs=0.005)
    assert (row["peak_fraction"], row["temporal_centroid_fraction"]) == approx((0.25, 0.42), abs=0.005)


def test_temporal_centroid_of_exponential_decay(signals):
    envelope = amplitude_envelope(signals.make_sine(1000) * np.exp(-signals.time_s / 0.2), RATE)
    assert envelope.temporal_centroid_s == approx(0.2, abs=0.005)


def test_spectral_centroid_and_level_of_two_sines(signals):
    row = describe(signals.make_sine(500) + signals.make_sine(2000), RATE)
    assert row["spectral_centroid_hz"] == approx(1250, abs=1)
    assert row["level_db"] == approx(10 * np.log10(0.25), abs=0.01)


@pytest.mark.parametrize("gain", [1, 1e-4, 1000])
@pytest.mark.parametrize("f0_hz", [None, 440, 446])
def test_harmonic_descriptors_match_closed_form(signals, gain, f0_hz):
    row = describe(gain * signals.three_harmonics, RATE, f0_hz=f0_hz)
    assert row["harmonic_centroid_hz"] == approx(720, abs=0.5)
    expected = {
        "harmonic_spread": 0.4206,
        "harmonic_deviation": 0.2372,
        "harmonic_variation": 0,
        "tristimulus_1": 36 / 49,
        "tristimulus_2": 13 / 49,
        "tristimulus_3": 0,
        "even_share": 9 / 49,
        "odd_share": 4 / 49,
    }
    assert {name: row[name] for name in expected} == approx(expected, abs=5e-4)


def test_harmonic_spread_of_sine_is_zero(signals):
    assert describe(signals.make_sine(440), RATE)["harmonic_spread"] == approx(0, abs=1e-6)


def test_harmonic_variation_uses_harmonics_present_in_both_frames():
    frequency_hz = np.array([[440.0, 880.0]] * 2)
    faded, absent = (summarize_harmonics(frequency_hz, np.array([[1, 1], [1, second]])) for second in (1e-9, 0))
    assert faded["harmonic_variation"] == approx(0.2929, abs=1e-4)
    assert absent["harmonic_variation"] == approx(0)


@pytest.mark.filterwarnings("error")
def test_summarize_harmonics_ignores_uninitialized_memory():
    """Write signalling NaNs to the C stack before each line. Only OpenBLAS's AVX-512 kernels read them."""

    class NanBuffer(ctypes.Structure):
        _fields_ = [("words", ctypes.c_uint32 * 8192)]

    nan_buffer = NanBuffer(tuple([0x7FA00000] * 8192))

    def poison_stack(*_):
        ctypes.pythonapi.Py_IsInitialized(nan_buffer)
        return poison_stack

    amplitude, previous_trace = np.ones((6, 5), np.float32).T, sys.gettrace()
    sys.settrace(poison_stack)
    try:
        row = summarize_harmonics(100 * amplitude, amplitude)
    finally:
        sys.settrace(previous_trace)
    assert row["tristimulus_1"] == approx(1 / 6)


def test_harmonic_search_follows_vibrato(signals):
    phase = 2 * np.pi * 440 * (signals.time_s + 0.02 * np.sin(2 * np.pi * 5 * signals.time_s) / (2 * np.pi * 5))
    row = describe(sum(0.05 * np.sin(h * phase) for h in range(1, 13)), RATE)
    assert row["harmonic_centroid_hz"] == approx(6.5 * 440, rel=0.01)
    assert row["tristimulus_3"] == approx(8 / 12, abs=0.01)


def test_describe_segments_states_and_averages_each(signals):
    samples = np.where(
        signals.time_s < 0.1,
        signals.make_noise(0.2),
        signals.apply_gain_curve(signals.make_sine(440), [1.6, 2], [1, 0]),
    )
    row = describe(samples, RATE)
    fractions = [row[f"{state}_fraction"] for state in ("transient", "steady", "decay")]
    assert row["lead_in_s"] + row["length_s"] * np.cumsum(fractions) == approx([0.10, 1.70, 1.992], abs=0.01)
    assert row["transient_harmonic_ratio"] < 0.3 < 0.99 < row["steady_harmonic_ratio"]
    assert row["transient_fundamental_hz"] is None
    assert (row["steady_power"], row["decay_power"]) == approx((0.123, 0.125 * 0.75**2 / 3), abs=0.003)


def test_describe_averages_each_interval(signals):
    pitches_hz = 500 * np.arange(1, 8)
    row = describe(np.concatenate([signals.make_sine(pitch_hz) for pitch_hz in pitches_hz]), RATE)
    assert row["fundamental_hz_by_interval"] == approx(pitches_hz, rel=0.01)
    assert row["spectrum_centroid_oct_by_interval"] == approx(np.log2(pitches_hz / 1000), abs=0.01)
    levels_db = np.reshape(row["spectrum_envelope_db_by_interval"], (7, 34))
    assert (10 ** (levels_db / 10)).sum(axis=1) == approx(1, abs=0.01)
    assert levels_db[2].argmax() == 1 + int(4 * np.log2(1500 / 62.5))


def test_noise_burst_is_unpitched_with_transient_ending_at_peak(signals):
    row = describe(signals.make_noise() * np.exp(-signals.time_s / 0.01), RATE)
    assert row["fundamental_hz"] is None
    assert row["transient_fraction"] == approx(row["peak_fraction"])
    assert all(row[column.name] is None for column in HARMONIC_COLUMNS)


def test_describe_omits_pitch_columns_when_pitched_is_false(signals):
    row = describe(signals.three_harmonics, RATE, pitched=False)
    assert [name for name in row if row[name] is None and "fundamental" not in name and "transient" not in name] == [
        column.name for column in HARMONIC_COLUMNS
    ]
    assert row["fundamental_hz"] is row["fundamental_hz_by_interval"] is None


def test_spectrum_direction_reproduces_projection(signals):
    samples = signals.three_harmonics + signals.make_noise(0.01)
    envelope = frame_series(samples / samples.std(), RATE).spectrum_envelope
    basis = spectrum_basis(envelope)
    row = describe(samples, RATE)
    stored = [row["spectrum_norm_db"], *(row["spectrum_direction"] @ basis)]
    assert stored == approx(spectrum_projection(envelope, basis).mean(axis=0), rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("rate", [RATE, 96_000])
def test_clip_vector_of_bin_centered_sine(rate):
    vector = clip_vector(np.sin(2 * np.pi * 12 * RATE / 512 * np.arange(3 * rate) / rate), rate)
    assert vector.shape == (48,)
    assert vector[:2] == approx([1033.59, 49.73], abs=0.05)
    assert 10 ** vector[10:12] == approx([5 / 6, 1 / 6], abs=1e-4)
    assert vector[[24, 25, 34, 35]] == approx(0, abs=0.1)


def test_clip_vector_matches_definition_and_skips_silence(signals):
    signal = signals.apply_gain_curve(signals.three_harmonics, [0, 2], [1, 0]) + signals.make_noise(0.02)
    samples = np.concatenate([signal - signal.mean(), np.zeros(RATE)])
    frames = np.lib.stride_tricks.sliding_window_view(samples, 512)[::384]
    assert len(frames) == 344
    power = np.abs(np.fft.rfft(frames[frames.any(axis=1)] * np.sin(np.pi * np.arange(512) / 512) ** 2)) ** 2
    power_fractions, bin_hz = power / power.sum(axis=1, keepdims=True), np.arange(257) * RATE / 512
    bins_per_band = [2, 1, 1, 1, 1, 2, 1, 2, 2, 2, 3, 2, 4, 3, 5, 5, 6, 9, 10, 13, 15, 21]
    assert np.histogram(bin_hz, clip.BARK_EDGES_HZ)[0].tolist() == bins_per_band
    centroid = power_fractions @ bin_hz
    bandwidth = np.sqrt((power_fractions * (bin_hz - centroid[:, None]) ** 2).sum(axis=1))
    bands = [np.log10(band.sum(axis=1)) for band in np.split(power_fractions, np.cumsum(bins_per_band), axis=1)[:-1]]
    values = np.array([centroid, bandwidth, *bands])
    assert clip_vector(samples, RATE) == approx([*values.mean(axis=1), *values.std(axis=1)], rel=1e-3)


@pytest.mark.parametrize("level", [0.0, 0.3])
def test_describe_returns_none_for_silence(level):
    silence = np.full(RATE, level)
    assert set(describe(silence, RATE).values()) == {None}
    assert clip_vector(silence, RATE) is note_f0(silence, RATE) is None
    assert not compute_features(describe(silence, RATE)).any()


@pytest.mark.filterwarnings("error")
@given(
    st.lists(st.tuples(st.sampled_from(["silence", "noise", "tone", "step"]), st.integers(1, 6000)), min_size=1),
    st.sampled_from([8000, RATE, 96_000]),
    st.floats(-7, 8),
    st.none() | st.floats(8, 20_000),
)
def test_describe_returns_all_columns_without_nan(signals, segments, rate, log_gain, f0_hz):
    kinds = {
        "silence": np.zeros(6000),
        "noise": signals.make_noise(),
        "tone": signals.three_harmonics,
        "step": np.ones(6000),
    }
    row = describe(10**log_gain * np.concatenate([kinds[kind][:size] for kind, size in segments]), rate, f0_hz=f0_hz)
    json.dumps(row, allow_nan=False)
    assert list(row) == [column.name for column in COLUMNS]
    for name, _, _, size in COLUMNS:
        assert row[name] is None or (len(row[name]) == size if size else type(row[name]) is float)
    assert np.isfinite(compute_features(row)).all()


def test_descriptor_functions_reject_invalid_arguments(signals):
    with pytest.raises(InputError, match=r"f0_hz must be .* got nan"):
        describe(signals.three_harmonics, RATE, f0_hz=float("nan"))
    with pytest.raises(AudioError, match="NaN"):
        describe(np.full(RATE, np.nan), RATE)
    with pytest.raises(InputError, match="level_db"):
        feature_matrix(pa.table({"level_db": [1.0]}), ["level_db"])


def test_features_are_invariant_to_gain_polarity_offset_and_other_rows(signals):
    note = signals.apply_gain_curve(signals.three_harmonics + signals.make_noise(0.003), [0, 0.1, 2], [0, 1, 0])
    variants = (1e-3 * note, np.column_stack([note, -note]), note + 0.2)
    matrix = compute_features(*(describe(samples, RATE) for samples in (signals.make_noise(), note, *variants)))
    assert matrix.dtype == np.float32
    assert matrix[2:] == approx(np.tile(matrix[1], (3, 1)), abs=0.01)
    assert (compute_features(describe(note, RATE)) == matrix[1]).all()


def test_feature_matrix_accepts_chunked_sliced_and_empty_tables(signals):
    rows = [describe(samples, RATE) for samples in (signals.three_harmonics, np.zeros(RATE), signals.triangle_envelope)]
    table = pa.Table.from_pylist(rows).select(FEATURE_COLUMNS)
    assert (feature_matrix(pa.concat_tables([table[2:], table[:2]])) == feature_matrix(table)[[2, 0, 1]]).all()
    assert feature_matrix(table[:0]).shape == (0, feature_matrix(table).shape[1])


def test_columns_import_does_not_load_numpy():
    code = "import sys; from mirkdd.descriptors import COLUMNS; print('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize("name", ["96k.flac", "very quiet.flac", "dc offset.flac", "long silence first.flac"])
def test_describe_matches_clean_note_for_file_variants(corpus, name):
    expected, actual = (describe_file(corpus / "awkward" / file) for file in ("clean.wav", name))
    for column in ("fundamental_hz", "spectral_centroid_hz", "harmonic_centroid_hz", "length_s", "harmonic_ratio"):
        assert actual[column] == approx(expected[column], rel=0.02), column


def test_describe_finds_no_pitch_in_snare_drum(corpus):
    assert describe_file(corpus / "awkward" / "snare-drum__025_forte_with-snares.mp3")["fundamental_hz"] is None


def test_real_notes_match_labeled_pitch_and_nearest_neighbor_instrument(corpus):
    with (corpus / "notes" / "notes.csv").open() as file:
        notes = [note for note in csv.DictReader(file) if note["pitch_check"] != "unsure"][::7]
    rows = [describe_file(corpus / "notes" / note["path"]) for note in notes]
    estimated_midi = hz_to_midi(np.array([row["fundamental_hz"] for row in rows], float))
    assert np.mean(np.abs(estimated_midi - [int(note["midi"]) for note in notes]) < 1) > 0.99
    matrix, instruments = compute_features(*rows), np.array([note["instrument"] for note in notes])
    distances = (matrix**2).sum(axis=1) - 2 * matrix @ matrix.T + np.diag(np.full(len(rows), np.inf))
    assert np.mean(instruments[distances.argmin(axis=1)] == instruments) > 0.5


def test_manual_lists_every_column_and_example_runs(signals):
    manual = (Path(__file__).parents[2] / "docs" / "descriptors.md").read_text(encoding="utf-8")
    assert [name for name, *_ in (*NOTE_COLUMNS, *HARMONIC_COLUMNS, *FRAME_COLUMNS) if f"`{name}`" not in manual] == []
    assert f"{compute_features(describe(signals.three_harmonics, RATE)).shape[1]} values" in manual
    exec(manual.split("```python")[1].split("```")[0], {})
