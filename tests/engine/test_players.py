"""The players of a transcription: their notes, their order in the line-up, and their stems."""

from dataclasses import replace

import numpy as np
import pytest

from mirkdd import engine
from mirkdd.audio import Recording
from mirkdd.engine.dsp.passages import Passages
from mirkdd.errors import InputError
from mirkdd.evaluation.metrics import compute_si_sdr
from mirkdd.notes import KnownNote, Player


@pytest.fixture(scope="module")
def duet(tone):
    """The samples of a low tone and of a high tone, and the recording of their sum."""
    return tone(62), tone(77), Recording.from_array(tone(62) + tone(77), 16_000)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        ("Alto", "Soprano", ["Soprano", "Alto"]),
        ("Violin I", "Violin II", ["Violin I", "Violin II"]),
        ("10", "9", ["9", "10"]),
        (None, None, [None]),
    ],
)
def test_transcribe_orders_parts_by_number_then_pitch(duet, knowledge, low, high, expected):
    notes = [KnownNote(0.2, 1.2, 62, "violin", low), KnownNote(0.2, 1.2, 77, "violin", high)]
    transcription = engine.transcribe(duet[2], knowledge, notes=notes)
    assert [player.part for player in transcription.lineup] == expected
    assert [transcription.lineup[note.player].part for note in transcription.notes] == [low, high]


def test_render_separates_two_players_of_one_instrument(duet, knowledge):
    low, high, recording = duet
    transcription = engine.transcribe(recording, knowledge, instruments=["oboe", "oboe"])
    assert {note.midi: note.player for note in transcription.notes} == {77: 0, 62: 1}
    blocks = list(engine.render(recording, transcription, stems=["first", "second"]))
    for name, reference in (("first", high), ("second", low)):
        assert compute_si_sdr(reference, np.concatenate([block[name][:, 0] for block in blocks])) > 15
    for stems in (["first"], ["first", "residual"]):
        with pytest.raises(InputError, match="one stem name"):
            next(engine.render(recording, transcription, stems=stems))


def test_transcribe_keeps_provided_lineup_and_note_ids(duet, knowledge):
    lineup = [
        Player("violin", "string", 0.5, 0, name="violin_2", part="Bo"),
        Player("viola", "string", 1.0, 0, name="viola"),
        Player("violin", "string", 1.0, 0, name="violin_1"),
    ]
    notes = [KnownNote(0.2, 1.2, 77, "violin", player=2, id=40), KnownNote(0.2, 1.2, 62, "violin", player=0, id=9)]
    result = engine.transcribe(duet[2], knowledge, notes=notes, lineup=lineup)
    assert result.lineup == (replace(lineup[0], notes=1), replace(lineup[2], notes=1))
    assert [(note.id, note.player, note.confidence) for note in result.notes] == [(9, 0, 0.5), (40, 1, 1.0)]


def test_note_id_defaults_to_input_index_even_for_duplicates(duet, knowledge):
    notes = [KnownNote(0.2, 1.2, 77, "violin"), KnownNote(0.2, 1.2, 62, "violin"), KnownNote(0.2, 1.2, 62, "violin")]
    assert [note.id for note in engine.transcribe(duet[2], knowledge, notes=notes).notes] == [1, 2, 0]
    estimated = engine.transcribe(duet[2], knowledge).notes
    assert [note.id for note in estimated] == list(range(len(estimated))) != []


def test_classify_notes_equals_transcription_probabilities(duet, knowledge):
    notes = [KnownNote(0.2, 1.2, 77, "violin"), KnownNote(0.2, 1.2, 62, "violin")]
    expected = sorted(engine.transcribe(duet[2], knowledge, notes=notes).notes, key=lambda note: note.id)
    passages = Passages(duet[2])
    actual = engine.classify_notes(passages, knowledge, [0.2, 0.2], [1.2, 1.2], [77, 62])
    np.testing.assert_allclose(actual, [list(note.probabilities.values()) for note in expected])
    assert engine.classify_notes(passages, knowledge, [], [], []).shape == (0, actual.shape[1])
