import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

import mirkdd
from mirkdd.errors import InputError
from mirkdd.library.copies import assign_originals, compute_peak_correlation
from mirkdd.pitch import midi_to_note_name


def list_findings(store, kind, *columns, **options):
    rows = [row for row in mirkdd.audit(store, **options).to_pylist() if row["finding"] == kind]
    return sorted(tuple(Path(row[c]).name if c in ("path", "copy_of") else row[c] for c in columns) for row in rows)


def test_audit_finds_copies_with_or_without_audio(write, tone, ingest, samples, store):
    note = tone(57) * np.linspace(1, 0.2, len(tone(57)))
    os.utime(write("original.wav", note), (0, 0))
    write("softer.flac", note / -8)
    write("late.wav", np.pad(note, (3000, 0)))
    write("other.wav", 60)
    shutil.copy(samples / "other.wav", samples / "same bytes.wav")
    ingest(samples)
    expected = [("late.wav", "original.wav"), ("same bytes.wav", "other.wav"), ("softer.flac", "original.wav")]
    assert list_findings(store, "copy", "path", "copy_of") == expected
    assert list_findings(store, "copy", "path", "id", where="midi = 60") == [("same bytes.wav", None)]
    (samples / "softer.flac").unlink()
    assert ("softer.flac", 0.5) in list_findings(store, "copy", "path", "score")


def test_audit_separates_real_copies_from_other_takes(corpus, samples, ingest, store):
    samples.mkdir()
    takes = sorted((corpus / "notes" / "philharmonia").glob("*/*_A4_1_*normal.mp3"))[:10]
    for take, path in enumerate(takes):
        sound, rate = soundfile.read(path)
        soundfile.write(samples / f"{take}-plain.wav", sound, rate)
        soundfile.write(samples / f"{take}-lossy.mp3", sound, rate)
        soundfile.write(samples / f"{take}-resampled.wav", soxr.resample(sound / 4, rate, 22_050), 22_050, "PCM_24")
    ingest(samples, workers=1)
    pairs = list_findings(store, "copy", "path", "copy_of")
    assert [copy[0] for copy, _ in pairs] == [original[0] for _, original in pairs] == sorted("0123456789" * 2)


@given(gain=st.floats(0.01, 10), sign=st.sampled_from([-1, 1]), delay=st.integers(0, 300))
def test_correlation_ignores_gain_polarity_and_delay(gain, sign, delay):
    first, second = np.random.default_rng(0).normal(size=(2, 4000))
    assert compute_peak_correlation(first, np.pad(sign * gain * first, (delay, 0))) == pytest.approx(1, abs=0.01)
    assert compute_peak_correlation(first, gain * second) < 0.1


def test_assign_originals_resolves_chains():
    scores = {(1, 2): 0.6, (2, 3): 0.9, (4, 5): 1.0}
    assert assign_originals(scores, [3, 5, 1, 2, 4, 6]) == {1: (3, 0.6), 2: (3, 0.9), 4: (5, 1.0)}


def test_audit_ranks_errors_until_corrected(write, ingest, samples, store, cli):
    for midi in range(55, 67):
        write(f"flute_{midi_to_note_name(midi)}.wav", midi, tilt=4, seconds=0.3)
        write(f"oboe_{midi_to_note_name(midi)}.wav", midi, tilt=0.3, seconds=0.6)
    write("flute_A4.wav", 69, tilt=0.3, seconds=0.6)
    write("oboe_C5.wav", 67, tilt=0.3, seconds=0.6)
    write("harp_C3.wav", 48, tilt=2)
    ingest(samples, workers=1)
    rows = json.loads(cli("audit", "--store", store.root, "--format=json").stdout)
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)
    assert {(row["finding"], Path(row["path"]).name, row["listed"], row["heard"]) for row in rows} == {
        ("label", "flute_A4.wav", "flute", "oboe"),
        ("pitch", "oboe_C5.wav", "C5", "G4"),
    }
    assert len(mirkdd.audit(store, where="midi < 60")) == 0
    mirkdd.label(samples / "flute_A4.wav", instrument="flute", store=store)
    (samples / "oboe_C5.wav").rename(samples / "oboe_G4.wav")
    ingest(samples)
    result = cli("audit", "--store", store.root)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "Findings: none\n")


def test_audit_raises_on_empty_selection(write, ingest, store):
    with pytest.raises(InputError, match="no ingested sounds"):
        mirkdd.audit(store)
    ingest(write("snare.wav", np.random.default_rng(0).uniform(-0.1, 0.1, 5000)))
    assert len(mirkdd.audit(store)) == 0
    with pytest.raises(InputError, match="meets the condition"):
        mirkdd.audit(store, where="midi = 1")
