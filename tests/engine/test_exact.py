"""Tests of the search for exact matches: its results, and how much stored audio it reads."""

import os
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import mirkdd
from mirkdd import audio, engine
from mirkdd.audio import decoding
from mirkdd.pitch import midi_to_hz
from mirkdd.store import sources
from mirkdd.store.knowledge import load_knowledge

RATE = 16_000
SCALE = (60, 64, 62, 67)


def synthesize_notes(note_count, seed):
    """Return notes of 0.4 s, 0.5 s apart, that cycle through `SCALE` with random partial levels and phases."""
    rng, time_s, harmonics = np.random.default_rng(seed), np.arange(RATE // 2) / RATE, np.arange(1, 13)[:, None]
    notes = []
    for midi in np.resize(SCALE, note_count):
        phases = 2 * np.pi * (harmonics * midi_to_hz(midi + rng.uniform(-0.1, 0.1)) * time_s + rng.random((12, 1)))
        partials = np.sin(phases) * 10 ** rng.normal(0, 0.15, (12, 1)) / harmonics
        notes.append(0.1 * partials.sum(axis=0) * np.clip(np.minimum(time_s - 0.05, 0.45 - time_s) / 0.02, 0, 1))
    return np.concatenate(notes).astype(np.float32)


@pytest.fixture(scope="module")
def user_store(tmp_path_factory):
    directory, solo = tmp_path_factory.mktemp("user_store"), synthesize_notes(96, seed=0)
    soundfile.write(directory / "solo.flac", solo, RATE)
    mirkdd.ingest(directory / "solo.flac", store=directory / "store", instrument="oboe", workers=1)
    knowledge = load_knowledge(directory / "store")
    assert knowledge.matches.is_user_note.sum() > 60
    return SimpleNamespace(path=directory / "solo.flac", store=directory / "store", solo=solo, knowledge=knowledge)


@pytest.fixture
def io_counts(monkeypatch):
    """Counters of the files that are hashed and opened, and of the samples that are decoded."""
    counts, original_frames, original_hash = Counter(), decoding._decode_frames, sources.compute_content_hash

    def count_decoded_frames(*args):
        counts["opened"] += 1
        for frame in original_frames(*args):
            counts["decoded"] += frame.samples
            yield frame

    monkeypatch.setattr(decoding, "_decode_frames", count_decoded_frames)
    monkeypatch.setattr(sources, "compute_content_hash", lambda path: counts.update(["hashed"]) or original_hash(path))
    return counts


@pytest.mark.parametrize("note_count", [12, 40])
def test_exact_search_reads_little_audio_without_matches(user_store, io_counts, note_count):
    notes = engine.transcribe(audio.load(synthesize_notes(note_count, seed=1), RATE), user_store.knowledge).notes
    assert len(notes) >= note_count
    assert not any(note.exact for note in notes)
    assert io_counts["hashed"] == 0
    assert 0 < io_counts["opened"] <= 8
    assert io_counts["decoded"] < len(user_store.solo)


def test_exact_search_finds_stored_note_after_unmatched_notes(user_store):
    stored_note = user_store.solo[-3 * RATE // 2 : -RATE]
    samples = np.concatenate([synthesize_notes(24, seed=2), stored_note / 2])
    notes = engine.transcribe(audio.load(samples, RATE), user_store.knowledge).notes
    assert [(round(note.onset_s), note.midi) for note in notes if note.exact] == [(12, 64)]


def test_exact_search_hashes_source_once_when_mtime_changes(user_store, io_counts):
    original_stat = user_store.path.stat()
    os.utime(user_store.path, (1, 1))
    try:
        notes = engine.transcribe(audio.load(user_store.solo[-2 * RATE :], RATE), user_store.knowledge).notes
    finally:
        os.utime(user_store.path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert [note.exact for note in notes] == [True] * 4
    assert io_counts["hashed"] == 1


def test_load_knowledge_does_not_import_arrow_or_pandas(user_store):
    code = "import sys; from mirkdd.store.knowledge import *; load_knowledge(sys.argv[1]); print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", code, user_store.store], capture_output=True, text=True, check=True)
    assert {"pyarrow", "pandas"}.isdisjoint(process.stdout.split())
