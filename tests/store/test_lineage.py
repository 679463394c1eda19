from dataclasses import replace

import numpy as np
import pytest

from mirkdd.errors import InputError
from mirkdd.notes import Player
from mirkdd.store.edits import Removed, remove_sounds, select_ids, update_sounds
from mirkdd.store.models import add_model, get_default_model_id, load_model, roll_back
from mirkdd.store.runs import Run, add_run
from mirkdd.store.training import add_examples, load_training_data


@pytest.fixture
def grown_store(store, factory):
    """Sounds 1 and 2, each with one example, and with the residual objects 4 and 5. Sound 3 has no label."""
    factory.add_sounds(store, factory.make_sound("oboe", 60, library="x"), factory.make_sound("flute", 72, library="y"))
    factory.add_sounds(store, factory.make_sound(None, 50, predicted_instrument="oboe"), name="b")
    add_run(
        store, Run("grow"), residuals=[factory.make_sound("tuba", 61, source_id=source) for source in (1, 2, 3, 99)]
    )
    assert add_examples(store, [1, 2, 3], [62, 74, 50], np.ones((3, 3))) == 2
    return store


def test_training_data_groups_derived_rows_with_source(grown_store):
    data = load_training_data(grown_store)
    assert list(zip(data.kind, data.id, data.source_id, data.instrument, data.midi, data.library, strict=True)) == [
        ("sound", 1, 1, "oboe", 60, "x"),
        ("sound", 2, 2, "flute", 72, "y"),
        ("residual", 4, 1, "oboe", 60, "x"),
        ("residual", 5, 2, "flute", 72, "y"),
        ("example", 1, 1, "oboe", 60, "x"),
        ("example", 2, 2, "flute", 72, "y"),
    ]
    assert data.timbre[:, 0].tolist() == [60, 72, 61, 61, 1, 1]
    assert load_training_data(grown_store, "library = 'y' -- a comment").source_id.tolist() == [2, 2, 2]
    assert load_training_data(grown_store, derived=False).id.tolist() == [1, 2]
    assert len(load_training_data(grown_store, "false").timbre) == 0


def test_new_label_propagates_to_derived_rows(grown_store):
    assert (
        update_sounds(grown_store, [{"id": 1, "instrument": "horn"}, {"id": 3, "midi": 51}, {"id": 99, "midi": 1}]) == 2
    )
    assert select_ids(grown_store, "instrument = 'horn' AND family = 'brass'") == [1, 4]
    assert grown_store.fetch_rows("SELECT instrument FROM examples ORDER BY id") == [("horn",), ("flute",)]
    assert grown_store.fetch_rows("SELECT midi FROM sounds ORDER BY id") == [(60,), (72,), (51,), (61,), (61,)]


def test_clearing_label_removes_derived_rows(grown_store):
    update_sounds(grown_store, [{"id": 1, "instrument": None}])
    assert load_training_data(grown_store).source_id.tolist() == [2, 2, 2]
    assert select_ids(grown_store, "family IS NULL") == [1, 3]


def test_lineage_cannot_be_edited(grown_store):
    assert update_sounds(grown_store, [{"id": 4, "instrument": "horn"}]) == 0
    assert select_ids(grown_store, "instrument = 'horn'") == []
    with pytest.raises(InputError, match="source_id"):
        update_sounds(grown_store, [{"id": 4, "source_id": 2}])


def test_removal_cascades_to_derived_rows(grown_store, factory):
    add_run(grown_store, Run("blind"), notes=[factory.make_note(match_id=1)])
    assert remove_sounds(grown_store, [1, 3]) == Removed(sounds=2, derived=1, examples=1)
    assert select_ids(grown_store, "true") == [2, 5]
    assert grown_store.fetch_rows("SELECT path FROM files") == [("/missing/a.wav",)]
    assert grown_store.fetch_rows("SELECT match_id, stem_match_id FROM steps") == [(None, None)]


def test_prediction_is_not_stored_as_label(store, factory):
    notes = [factory.make_note(0.0, 60, round=2), factory.make_note(1.0, 72, "flute")]
    residuals = [factory.make_sound("oboe", 60, note=0), factory.make_sound("oboe", None)]
    lineup = [Player("oboe", "woodwind", 0.9, 1)]
    run = add_run(store, Run("named", "/r.wav", "h"), lineup=lineup, notes=notes, residuals=residuals)
    assert store.fetch_rows("SELECT origin, instrument, predicted_instrument, run_id, step FROM sounds") == [
        ("residual", None, "oboe", run, 2),
        ("residual", None, None, run, None),
    ]
    assert store.fetch_rows(
        "SELECT path, midi, round, probabilities['flute'] FROM notes JOIN steps USING (run_id, step) ORDER BY step"
    ) == [("/r.wav", 72, 1, 0.5), ("/r.wav", 60, 2, None)]
    assert store.fetch_rows("SELECT player, instrument FROM players") == [(0, "oboe")]
    assert len(load_training_data(store).id) == 0


def test_provided_notes_replace_earlier_training_labels(store, factory):
    runs = [
        add_run(
            store,
            Run("notes", "/r.wav", "h", key=name),
            notes=[factory.make_note(0, 60, name)],
            residuals=[factory.make_sound(note=0)],
        )
        for name in ("oboe", "shawm", "shawm", "oboe", "shawm")
    ]
    assert runs == [1, 2, 2, 3, 4]
    assert load_training_data(store).instrument.tolist() == ["shawm"]
    assert store.fetch_rows("SELECT id FROM runs WHERE is_latest") == [(4,)]


def test_steps_store_loop_decisions_and_notes_store_final_instrument(store, factory):
    note = replace(
        factory.make_note(match_id=1), instrument="flute", probabilities={"flute": 1}, match_id=2, match_midi=60
    )
    add_run(store, Run("blind"), notes=[note])
    assert store.fetch_rows(
        """SELECT n.instrument, classified_as, probabilities, match_id, match_midi, subtracted, stem_match_id
        FROM notes n, steps s"""
    ) == [("flute", "oboe", {"oboe": 0.5}, 1, 61, True, 2)]


def test_provided_notes_replace_earlier_notes_only_where_they_overlap(store, factory):
    def add_provided_notes(instrument, start_s, end_s):
        notes = [factory.make_note(float(second), 60, instrument) for second in range(start_s, end_s)]
        residuals = [factory.make_sound(note=index) for index in range(len(notes))]
        add_run(store, Run("notes", "/r.wav", "h", start_s, end_s - start_s), notes=notes, residuals=residuals)
        labels = store.fetch_rows("SELECT start_s, instrument FROM sounds ORDER BY ALL")
        assert store.fetch_rows("SELECT onset_s, instrument FROM notes WHERE is_current ORDER BY ALL") == labels
        return "".join(instrument[0] for _, instrument in labels)

    assert [add_provided_notes("oboe", 0, 4), add_provided_notes("flute", 2, 6), add_provided_notes("horn", 1, 3)] == [
        "oooo",
        "ooffff",
        "ohhfff",
    ]
    assert add_provided_notes("tuba", 0, 6) == "tttttt"
    assert store.fetch_rows("SELECT id FROM runs WHERE is_latest") == [(4,)]


def test_run_is_stored_again_after_its_sounds_were_removed(store, factory):
    def add_blind_run():
        return add_run(
            store,
            Run("blind", "/r.wav", "h", key="k"),
            notes=[factory.make_note()],
            residuals=[factory.make_sound(note=0)],
        )

    assert [add_blind_run(), add_blind_run()] == [1, 1]
    remove_sounds(store, [1])
    assert [add_blind_run(), add_blind_run()] == [2, 2]
    assert store.fetch_rows("SELECT run_id FROM sounds") == [(2,)]


def test_later_prediction_does_not_displace_provided_notes(store):
    latest = []
    for mode in ("named", "blind", "notes", "blind", "named", "notes"):
        add_run(store, Run(mode, "/r.wav", "h"))
        latest += store.fetch_rows("SELECT id FROM runs WHERE is_latest")
    assert latest == [(1,), (2,), (3,), (3,), (3,), (6,)]


def test_repeated_run_updates_path(store):
    assert [add_run(store, Run("blind", path, "h", key="k")) for path in ("/old.wav", "/new.wav")] == [1, 1]
    assert store.fetch_rows("SELECT path FROM runs") == [("/new.wav",)]


def test_models_are_versioned_and_roll_back(store, factory):
    assert load_model(store) is None
    add_model(store, factory.make_model(1), trained_on=np.array([2, 1]), held_out=[3], scores={"accuracy": 0.5})
    add_model(store, factory.make_model(2), make_default=False)
    add_model(store, factory.make_model(3))
    assert load_model(store).coefficients.item() == 3
    assert roll_back(store) == get_default_model_id(store) == 1
    assert store.fetch_rows("SELECT trained_on, held_out, scores['accuracy'] FROM models WHERE is_default") == [
        ([1, 2], [3], 0.5)
    ]
    with pytest.raises(InputError, match="no earlier model"):
        roll_back(store)
    with pytest.raises(InputError, match="no model 7; the store has 1, 2, 3"):
        roll_back(store, 7)
    roll_back(store, 2)
    assert load_model(store).coefficients.item() == 2
