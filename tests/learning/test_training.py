import shutil

import numpy as np
import pytest

import mirkdd
from mirkdd import KnownNote
from mirkdd.store import open_store
from mirkdd.store.models import load_model
from mirkdd.store.training import add_examples, load_training_data


def test_train_stores_examples_and_scores(trained_store, fetch_rows, synthesize_tone):
    [(example_count, mislabeled_count)] = fetch_rows(
        trained_store,
        """SELECT count(*) AS n, count(*) FILTER (e.instrument <> s.instrument) AS mislabeled_count
        FROM examples e JOIN sounds s ON s.id = e.source_id""",
    )
    assert example_count > 50 and mislabeled_count == 0
    [model] = mirkdd.sql("FROM models", store=trained_store).to_pylist()
    assert model["is_default"] and model["objects"] == 30 + example_count
    assert (len(model["trained_on"]), len(model["held_out"])) == (30, 6)
    assert dict(model["scores"])["accuracy"] > 0.7
    assert mirkdd.identify(synthesize_tone("clarinet", 58), rate=16_000, store=trained_store).instrument == "clarinet"


def test_train_adds_instrument_and_rollback_removes_it(store, write_library, synthesize_tone, fetch_rows, cli):
    mirkdd.ingest(write_library(["kazoo"], range(60, 68)), store=store, instrument="kazoo", workers=1)
    example_counts_sql = "SELECT source_id, count(*) FROM examples GROUP BY ALL"
    initial_counts = set(fetch_rows(store, example_counts_sql))
    result = mirkdd.train(store, scenes=8, workers=1)
    assert result.is_default and result.new_instruments == ("kazoo",) and result.new_examples
    assert result.accuracy > result.previous_accuracy
    assert initial_counts < set(fetch_rows(store, example_counts_sql))
    duet = np.tile(synthesize_tone("kazoo", 59) + 2 * synthesize_tone("flute", 69), 3)
    separation = mirkdd.separate(duet, rate=16_000, store=store, notes_only=True)
    assert {(note.instrument, note.midi) for note in separation.notes} == {("kazoo", 59), ("flute", 69)}

    assert cli("rollback", "--store", store).stdout == "Model 1 is now the default.\n"
    assert "kazoo" not in load_model(open_store(store)).classes_
    assert "no earlier model" in cli("rollback", "--store", store).stderr
    assert mirkdd.rollback(store, to=2) == 2


def test_validation_does_not_favor_previous_model(store):
    result = mirkdd.train(store, scenes=0)
    assert result.is_default and result.accuracy == result.previous_accuracy


def test_train_retunes_after_rows_double_incrementally(store, fetch_rows):
    db = open_store(store)
    data = load_training_data(db)
    added_rows = np.arange(len(data.id) * 2 // 5)
    for _ in range(4):
        add_examples(db, data.source_id[added_rows], data.midi[added_rows], data.timbre[added_rows])
        mirkdd.rollback(store, to=mirkdd.train(store, scenes=0).model_id)
    # The rows grow to 1, 1.4, 1.8, 2.2 and 2.6 times their initial count.
    gammas = fetch_rows(store, "SELECT settings['gamma']::FLOAT FROM models ORDER BY id")
    assert len(gammas) == 5 and gammas[0] == gammas[1] == gammas[2] != gammas[3] == gammas[4]


def test_train_saves_worse_model_without_making_it_default(store, fetch_rows, cli):
    db = open_store(store)
    data = load_training_data(db)
    [(held_out,)] = fetch_rows(store, "SELECT held_out FROM models")
    flutes = np.setdiff1d(data.source_id[data.instrument == "flute"], held_out)
    trumpets = np.repeat(data.timbre[(data.instrument == "trumpet") & np.isin(data.source_id, held_out)], 50, axis=0)
    add_examples(db, np.resize(flutes, len(trumpets)), [60] * len(trumpets), trumpets)
    assert "the default stays" in cli("train", "--store", store, "--scenes", 0).stdout
    assert fetch_rows(store, "SELECT id, is_default FROM models ORDER BY id") == [(1, True), (2, False)]


def test_corrected_notes_replace_pseudo_labels(store, synthesize_tone, fetch_rows):
    [(objects,)] = fetch_rows(store, "SELECT objects FROM models")
    pitches = range(60, 66)
    solo = np.concatenate([synthesize_tone("kazoo", midi) for midi in pitches])
    mirkdd.separate(solo, rate=16_000, store=store)
    assert fetch_rows(store, "SELECT count(*) > 0 FROM sounds WHERE origin = 'residual'") == [(True,)]

    notes = [KnownNote(0.7 * i, 0.7 * i + 0.7, midi, "kazoo") for i, midi in enumerate(pitches)]
    mirkdd.separate(solo, rate=16_000, notes=notes, store=store)
    assert mirkdd.train(store, scenes=0).objects == objects + 6
    assert mirkdd.identify(synthesize_tone("kazoo", 66), rate=16_000, store=store).instrument == "kazoo"


def test_train_resynthesizes_notes_with_missing_files(store, write_library):
    directory = write_library(["kazoo"], [60, 64])
    mirkdd.ingest(directory, store=store, instrument="kazoo", workers=1)
    shutil.rmtree(directory)
    assert mirkdd.train(store, scenes=3, workers=1).new_examples


def test_train_requires_two_instruments(tmp_path, write_library):
    mirkdd.ingest(write_library(["flute"], [60]), store=tmp_path / "store", empty=True)
    with pytest.raises(mirkdd.StoreError, match="has only flute"):
        mirkdd.train(tmp_path / "store")
    mirkdd.ingest(write_library(["trumpet"], [64]), store=tmp_path / "store")
    result = mirkdd.train(tmp_path / "store", scenes=2, workers=1)
    assert result.is_default and result.accuracy is None and result.instruments == ("flute", "trumpet")
    assert "<td>flute, trumpet</td>" in result._repr_html_()
    with pytest.raises(mirkdd.StoreError, match="too few notes"):
        mirkdd.grow(tmp_path / "store")


@pytest.mark.parametrize("function", [mirkdd.train, mirkdd.grow, mirkdd.rollback])
def test_training_functions_reject_starter_and_missing_store(function, tmp_path):
    with pytest.raises(mirkdd.StoreError, match="starter"):
        function()
    with pytest.raises(mirkdd.StoreError, match="does not exist"):
        function(tmp_path / "typo")
    assert not list(tmp_path.iterdir())


def test_train_and_grow_reject_invalid_counts(trained_store):
    with pytest.raises(mirkdd.InputError, match="scenes"):
        mirkdd.train(trained_store, scenes=-1)
    with pytest.raises(mirkdd.InputError, match="rounds"):
        mirkdd.grow(trained_store, rounds=0)
