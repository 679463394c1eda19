"""Pitch and vibrato where notes share partials. With ``-s``, these print the figures of docs/performance.md."""

import numpy as np
import pytest
import soundfile
from scipy.signal import oaconvolve

from mirkdd import audio
from mirkdd.formats.note_files import read_notes
from mirkdd.performance import ContourTracer, measure_performance
from mirkdd.performance.vibrato import measure_vibrato
from mirkdd.pitch import midi_to_hz
from mirkdd.rhythm import Rhythm

RATE, HOP = 16_000, 320


def extract_measures(performance):
    """Return each note's cents relative to A = 440 Hz, vibrato rate and vibrato depth, shape (notes, 3)."""
    measured = np.array([note[:3] for note in performance.expression], float)
    measured[:, 0] += 1200 * np.log2(performance.tuning_hz / 440)
    return measured


def assert_agreement(measured, expected):
    has_vibrato, is_steady, is_detected = expected[:, 2] > 0, expected[:, 2] == 0, measured[:, 2] > 0
    errors = np.abs(measured - expected)
    cents, rate_hz, depth = (
        np.quantile(column, [0.5, 0.9]) for column in (errors[:, 0], *errors[has_vibrato & is_detected, 1:].T)
    )
    print(f"\n{len(expected)} notes: cents {cents.round(1)}, rate {rate_hz.round(2)}, depth {depth.round(1)}")
    print(f"detected {is_detected[has_vibrato].sum()} of {has_vibrato.sum()}", end=", ")
    print(f"false {is_detected[is_steady].sum()} of {is_steady.sum()}")
    assert all(cents < [2, 9]) and all(rate_hz < [0.15, 0.5]) and all(depth < [2.5, 14])
    assert is_detected[has_vibrato].mean() > 0.75 and is_detected[is_steady].mean() < 0.15


def test_measures_match_synthetic_chords_with_independent_vibratos(create_recording):
    quartet, rng, expected = create_recording(), np.random.default_rng(1), []
    for chord in range(40):
        root, third = rng.integers(40, 52), rng.choice([3, 4])
        voicings = (0, 7, 12 + third, 24), (0, 12 + third, 19, 24), (0, 12, 19, 24 + third), (third, 12, 19, 31)
        for interval, name in zip(voicings[chord % 4], ("cello", "viola", "violin", "flute"), strict=True):
            tone_options = {"cents": rng.normal(0, 8), "rate_hz": rng.uniform(4.5, 7.5)}
            tone_options["depth_cents"] = rng.choice([0, 0, 12, 25, 40, 80])
            quartet.add_tone(0.8 * chord, 0.8, int(root + interval), name, level_db=rng.normal(-26, 3), **tone_options)
            expected.append(list(tone_options.values()))
    assert_agreement(extract_measures(quartet.measure_notes()), np.array(expected))


def estimate_cents_by_heterodyne(solo, midi, start, length):
    """Return an isolated note's cents per frame by an independent method: the phase advance of its first partials."""
    f0_hz, margin = midi_to_hz(midi), 5 * HOP
    samples = np.pad(solo, margin)[start * HOP : (start + length) * HOP + 2 * margin]
    harmonics = np.arange(1, 4)[:, None]
    shifted = samples * np.exp(-2j * np.pi * harmonics * f0_hz * np.arange(len(samples)) / RATE)
    partials = oaconvolve(shifted, np.hanning(int(max(4 * RATE / f0_hz, HOP)) | 1)[None], "same", axes=1)
    sample_indices = margin + HOP * np.arange(length)[:, None] + np.arange(-HOP // 4, HOP // 4)
    phase_advances = (partials[:, sample_indices + 4] * partials[:, sample_indices - 4].conj()).sum(axis=2)
    deviation_hz = np.angle(phase_advances) * RATE / (2 * np.pi * 8 * harmonics)
    return 1200 * np.log2(1 + np.average(deviation_hz, 0, np.abs(phase_advances) * harmonics**2) / f0_hz)


def test_measures_of_real_mixture_match_isolated_tracks(create_recording, corpus):
    measured, expected = [], []
    for piece in ("bach10-01", "urmp-36-rondeau", "urmp-37-rondeau"):
        directory = corpus / "ensembles" / piece
        solos = [audio.resample(*soundfile.read(path), RATE) for path in sorted(directory.glob("[0-9]*.flac"))]
        mixture, notes = create_recording(), read_notes(directory / "notes.csv")
        parts = np.cumsum(np.diff([note.onset_s for note in notes], prepend=0) < -5)
        order = sorted(range(len(notes)), key=lambda i: (notes[i].onset_s, notes[i].midi, notes[i].instrument))
        mixture.samples, mixture.notes = sum(solos), notes
        transcription = mixture.transcribe()
        measured.append(extract_measures(measure_performance(ContourTracer(transcription), Rhythm())))
        for i, start, length in zip(
            order, transcription.sources.tracks.start, transcription.sources.tracks.length, strict=True
        ):
            cents = estimate_cents_by_heterodyne(solos[parts[i]], notes[i].midi, start, length)
            mean_cents = np.average(cents, weights=np.hanning(length + 2)[1:-1])
            expected.append([mean_cents, *np.ravel(measure_vibrato(cents, np.array([length])))])
    assert_agreement(np.concatenate(measured), np.array(expected))


def test_vibrato_depth_of_real_violin_is_50_cents(create_recording, corpus):
    solo = create_recording().add_tone(0, soundfile.info(corpus / "hard-notes" / "vibrato.flac").duration, 69)
    solo.samples = audio.resample(*soundfile.read(corpus / "hard-notes" / "vibrato.flac"), RATE)
    assert solo.measure_notes().expression[0].vibrato_depth_cents == pytest.approx(50, abs=3)
