from dataclasses import replace

import numpy as np
import pytest

import mirkdd
from mirkdd.notes import Note
from mirkdd.store import open_store, sampling
from mirkdd.store.files import SourceFile, add_files
from mirkdd.store.knowledge import load_matches
from mirkdd.store.models import load_model
from mirkdd.store.runs import Run, add_run
from mirkdd.store.training import MAX_PSEUDO_LABELS, load_pseudo_labels, load_training_data

INSTRUMENTS = ["clarinet", "flute", "trumpet"]


@pytest.fixture
def db(store):
    return open_store(store)


def store_run(db, mode, recording, instrument="flute", *, confidence=0.95, timbre=None, **run):
    """Store a run with a note for each timbre vector; by default one, that of a stored flute."""
    if timbre is None:
        timbre = load_training_data(db, "instrument = 'flute'").timbre[:1]
    note = Note(0.0, 1.0, 60, instrument, "woodwind", confidence, 261.5, -20.0, 0, 1, {}, None, None, None)
    residuals = [{"note": index, "timbre": vector} for index, vector in enumerate(timbre)]
    run = Run(mode, content_hash=recording, model_id=1, **run)
    return add_run(db, run, notes=[note] * len(timbre), residuals=residuals)


def test_pseudo_labels_come_from_confident_notes_of_latest_unlabeled_run(db):
    store_run(db, "named", "low_confidence", confidence=0.85)
    store_run(db, "named", "unknown_instrument", "kazoo")
    store_run(db, "notes", "corrected", start_s=5.0)
    store_run(db, "named", "corrected")
    add_files(db, [SourceFile("/gone.wav", "ingested", 1, 1, [{"instrument": "flute"}])])
    store_run(db, "blind", "ingested")
    store_run(db, "blind", "twice", "trumpet", start_s=5.0)
    runs = [store_run(db, "named", "twice"), store_run(db, "blind", "once", "clarinet")]
    pseudo_labeled = load_pseudo_labels(db, INSTRUMENTS)
    assert (-pseudo_labeled.file_id).tolist() == runs
    assert (pseudo_labeled.instrument.tolist(), pseudo_labeled.origin.tolist()) == (
        ["flute", "clarinet"],
        ["named", "blind"],
    )
    assert load_pseudo_labels(db, [*INSTRUMENTS, "erhu"]).origin.tolist() == ["named"]


def test_pseudo_labels_are_capped_and_have_low_weight(db):
    data = load_training_data(db)
    for mode in ("blind", "named"):
        store_run(db, mode, mode, timbre=data.timbre[[0] * (MAX_PSEUDO_LABELS + 5)])
    pseudo_labeled = load_pseudo_labels(db, INSTRUMENTS)
    assert len(pseudo_labeled.id) == 2 * MAX_PSEUDO_LABELS
    rows = sampling.concatenate_rows(data, pseudo_labeled)
    weights = sampling.compute_row_weights(rows) * (rows.instrument == "flute")
    blind, named, recorded = (weights[rows.origin == origin].sum() for origin in ("blind", "named", "recorded"))
    assert named == pytest.approx(4 * blind) and named + blind < recorded


def test_pseudo_labels_affect_only_final_fit(db, store, synthesize_tone, fetch_rows, cli):
    baseline, matches = mirkdd.train(store, scenes=0), load_matches(db).id
    old_model, predictions = load_model(db), mirkdd.evaluate(store, classifier="knn").predictions
    solo = np.concatenate([synthesize_tone("flute", midi) for midi in range(72, 78)])
    mirkdd.separate(solo, rate=16_000, instruments=["flute"], store=store)
    timbre = load_pseudo_labels(db, INSTRUMENTS).timbre

    result = mirkdd.train(store, scenes=0)
    assert result == replace(baseline, model_id=3, objects=baseline.objects + 6, guesses=6)
    new_model = load_model(db)
    assert new_model.predict_proba(timbre)[:, 1].mean() > old_model.predict_proba(timbre)[:, 1].mean()
    assert new_model.temperature == old_model.temperature
    assert fetch_rows(store, "SELECT count(DISTINCT (trained_on, held_out)) FROM models") == [(1,)]
    assert load_matches(db).id.tolist() == matches.tolist()
    assert mirkdd.evaluate(store, classifier="knn").predictions == predictions
    assert "6 of the objects are pseudo-labels" in cli("train", "--store", store, "--scenes", 0).stdout


def test_train_excludes_harmful_pseudo_labels_and_accepts_model(db, store, cli):
    data = load_training_data(db)
    trumpets = data.timbre[sampling.mark_held_out(data) & (data.instrument == "trumpet")]
    store_run(db, "named", "wrong", timbre=np.resize(trumpets, (MAX_PSEUDO_LABELS, trumpets.shape[1])))
    stdout = cli("train", "--store", store, "--scenes", 0).stdout
    assert "200 pseudo-labels from stored separations were excluded" in stdout and "now the default" in stdout
    assert f"from {len(data.id)} objects" in stdout
