"""Tests of the steps that the subtraction loop records, and of the effects of `Settings`."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from mirkdd import engine
from mirkdd.audio import Recording
from mirkdd.engine import Settings
from mirkdd.engine.subtraction import loop
from mirkdd.evaluation.metrics import compute_si_sdr
from mirkdd.notes import KnownNote


@pytest.fixture(scope="module")
def chord(tone):
    return Recording.from_array(tone(57) + 0.5 * tone(64), 16_000)


def test_loop_step_records_classification_and_match_of_its_round(chord, knowledge, monkeypatch):
    """The classifier predicts trumpet in round 1 and cello in round 2. The provided labels are bassoon and oboe."""
    predictions = iter([[[0.2, 0.8]], [[0.7, 0.3]], [[0.5, 0.5]] * 2])
    retrieved_ids, original_retrieve = [], loop.retrieve_matches
    classifier = SimpleNamespace(
        classes_=np.array(["cello", "trumpet"]), predict_proba=lambda _: np.array(next(predictions))
    )

    def record_retrieval(matches, *query):
        rows = original_retrieve(matches, *query)
        retrieved_ids.append(matches.id[rows.item()])
        return rows

    monkeypatch.setattr(loop, "retrieve_matches", record_retrieval)
    known_notes = [KnownNote(0.2, 1.2, 57, "bassoon"), KnownNote(0.2, 1.2, 64, "oboe")]
    notes = engine.transcribe(chord, replace(knowledge, classifier=classifier), notes=known_notes).notes
    assert [(n.round, n.loop.instrument, n.loop.match_instrument, n.match_instrument) for n in notes] == [
        (1, "trumpet", "trumpet", "bassoon"),
        (2, "cello", "cello", "oboe"),
    ]
    assert [note.loop.match_id for note in notes] == retrieved_ids
    assert notes[1].loop.probabilities == {"cello": 0.7, "trumpet": 0.3}


def test_subtraction_changes_timbre_vector_of_softer_note_only(chord, knowledge):
    known_notes = [KnownNote(0.2, 1.2, 57, "bassoon"), KnownNote(0.2, 1.2, 64, "oboe")]
    iterative, single_round = (
        engine.transcribe(chord, knowledge, notes=known_notes, settings=Settings(subtract=subtract))
        for subtract in (True, False)
    )
    assert [note.round for note in iterative.notes + single_round.notes] == [1, 2, 1, 1]
    louder_change, softer_change = np.abs(iterative.timbre - single_round.timbre)[
        :, : engine.LEARNED_COLUMNS.start
    ].max(axis=1)
    assert louder_change < 1e-3
    assert softer_change > 0.1


@pytest.mark.parametrize(
    ("settings", "expected_midi"),
    [(Settings(), [57, 64]), (Settings(dynamic_range_db=3), [57]), (Settings(min_presence=1), [])],
)
def test_transcribe_drops_notes_below_level_and_presence_thresholds(chord, knowledge, settings, expected_midi):
    assert sorted(note.midi for note in engine.transcribe(chord, knowledge, settings=settings).notes) == expected_midi


def test_sinusoid_iterations_affect_stems_and_engine_hash(tone, knowledge):
    variants, upper_note = (Settings(), Settings(sinusoid_iterations=0)), 0.5 * tone(60.1)
    octave = Recording.from_array(tone(48) + upper_note, 16_000)
    known_notes = [KnownNote(0.2, 1.2, 48, "bassoon"), KnownNote(0.2, 1.2, 60, "oboe")]
    transcriptions = (
        engine.transcribe(octave, knowledge, notes=known_notes, settings=settings) for settings in variants
    )
    sinusoidal_sdr_db, masked_sdr_db = (
        compute_si_sdr(upper_note, next(engine.render(octave, transcription))["oboe"][:, 0])
        for transcription in transcriptions
    )
    assert sinusoidal_sdr_db > masked_sdr_db + 3
    assert engine.engine_hash(variants[0]) == engine.engine_hash() != engine.engine_hash(variants[1])
