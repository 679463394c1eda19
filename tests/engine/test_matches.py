"""Tests that retrieved matches improve the stems, especially for players whose notes are in the user's store."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

import mirkdd
from mirkdd import audio, engine
from mirkdd.engine import Matches
from mirkdd.engine.subtraction.retrieval import blend_templates
from mirkdd.engine.timbre.partials import GENERIC_TEMPLATE_DB
from mirkdd.evaluation.metrics import compute_si_sdr
from mirkdd.formats.note_files import read_notes
from mirkdd.notes import KnownNote
from mirkdd.pitch import midi_to_hz
from mirkdd.store.knowledge import load_knowledge

RATE = 16_000
LEVELS_DB = {"bassoon": [0, -25, -3, -30, -8, -30, -14, -35], "oboe": [-6, 0, -20, -4, -25, -12, -30, -20]}


def replace_templates_with_generic(knowledge):
    """Return `knowledge` with the 1 / h template for every match, and with no match marked as the user's."""
    templates = np.resize(GENERIC_TEMPLATE_DB, knowledge.matches.shape.shape)
    return replace(knowledge, matches=replace(knowledge.matches, shape=templates, user_ids=np.empty(0, int)))


def measure_sdr_gain_db(stems, rate, knowledge, notes):
    """Return the mean SI-SDR of the stems minus that with generic templates. `notes` are the same for both."""
    recording, scores = audio.load(sum(stems.values()), rate), []
    for variant in (knowledge, replace_templates_with_generic(knowledge)):
        transcription = engine.transcribe(recording, variant, notes=notes)
        assert not any(note.exact for note in transcription.notes)
        blocks = list(engine.render(recording, transcription))
        estimates = {name: np.concatenate([block[name][:, 0] for block in blocks]) for name in stems}
        scores.append([compute_si_sdr(stems[name], estimates[name]) for name in stems])
    return np.subtract(*np.mean(scores, axis=1))


def synthesize_notes(instrument, pitches, seed):
    """Return notes of 0.8 s, 1 s apart, with the `LEVELS_DB` of `instrument` and random phases and detuning."""
    rng, time_s, harmonics = np.random.default_rng(seed), np.arange(RATE) / RATE, np.arange(1, 9)[:, None]
    notes = []
    for midi in pitches:
        cycles = harmonics * midi_to_hz(midi + rng.uniform(-0.04, 0.04)) * time_s + rng.random((8, 1))
        partials = np.sin(2 * np.pi * cycles) * 10 ** (rng.normal(LEVELS_DB[instrument], 1)[:, None] / 20)
        notes.append(0.05 * partials.sum(axis=0) * np.clip(np.minimum(time_s - 0.1, 0.9 - time_s) / 0.03, 0, 1))
    return np.concatenate(notes).astype(np.float32)


@pytest.mark.parametrize(
    ("user_ids", "expected_db", "expected_fraction"), [([], -10, 0), ([2, 3], -10, 0), ([0, 1], -15, 1)]
)
def test_blend_templates_averages_user_notes_of_same_instrument_and_pitch(user_ids, expected_db, expected_fraction):
    stored = [("oboe", 60, -10.0), ("oboe", 60, -20.0), ("oboe", 66, -50.0), ("flute", 60, -50.0)]
    instruments, midi, templates = (np.array(column) for column in zip(*stored, strict=True))
    matches = Matches(
        np.arange(4), instruments, midi, np.zeros((4, 1)), templates[:, None], user_ids=np.array(user_ids)
    )
    [[template]], [user_fraction] = blend_templates(matches, np.array([60]), np.array(["oboe"]), np.zeros((1, 1)))
    assert (template, user_fraction) == pytest.approx((expected_db, expected_fraction), abs=1e-6)


def test_user_templates_improve_separation_of_octaves(tmp_path):
    """Every partial of the upper player coincides with one of the lower's, so only templates can separate them."""
    lines = {"bassoon": np.array([48, 50, 52, 53, 55, 57]), "oboe": np.array([60, 62, 64, 65, 67, 69])}
    for seed, (instrument, pitches) in enumerate(lines.items()):
        samples = synthesize_notes(instrument, pitches[::-1], seed)
        mirkdd.ingest(samples, rate=RATE, instrument=instrument, store=tmp_path / "store", workers=1)
    stems = {
        instrument: synthesize_notes(instrument, pitches, seed)
        for seed, (instrument, pitches) in enumerate(lines.items(), 10)
    }
    notes = [
        KnownNote(i + 0.1, i + 0.9, int(midi), instrument)
        for instrument in lines
        for i, midi in enumerate(lines[instrument])
    ]
    user_gain_db, starter_gain_db = (
        measure_sdr_gain_db(stems, RATE, load_knowledge(store), notes) for store in (tmp_path / "store", None)
    )
    assert user_gain_db > max(starter_gain_db, 0) + 2


def test_user_templates_gain_half_decibel_on_held_out_recordings(corpus, tmp_path):
    pieces = sorted((corpus / "ensembles").glob("bach10-*"))
    mirkdd.ingest(pieces[:2], store=tmp_path / "store", workers=1)
    knowledge, gains_db = load_knowledge(tmp_path / "store"), []
    for piece in pieces[2:]:
        stems = {path.stem[2:]: soundfile.read(path, dtype="float32")[0] for path in sorted(piece.glob("*.flac"))}
        gains_db.append(measure_sdr_gain_db(stems, 44_100, knowledge, read_notes(piece / "notes.csv")))
    assert np.mean(gains_db) >= 0.5
