"""After `purge`, no model holds what was removed or corrected, and `upgrade` does not restore it."""

import numpy as np
import pytest

import mirkdd
from mirkdd import InputError
from mirkdd.store import open_store, transaction
from mirkdd.store.edits import update_sounds
from mirkdd.store.files import SourceFile, add_files
from mirkdd.store.knowledge import load_knowledge
from mirkdd.store.models import load_model, read_model
from mirkdd.store.runs import Run, add_run


@pytest.fixture
def store(install_next_release, tmp_path):
    """Model 1 is the starter's. Model 2, the default, also knows the shawm, which is predicted for one other sound."""
    install_next_release()
    store = open_store(tmp_path / "store", create=True)
    rng = np.random.default_rng(0)
    templates = store.query("SELECT midi, timbre, shape FROM sounds LIMIT 9").to_pylist()
    sounds = [
        sound | {"timbre": rng.normal(3, 0.1, len(sound["timbre"])), "instrument": "shawm"} for sound in templates
    ]
    sounds[-1] |= {"instrument": None, "predicted_instrument": "shawm"}
    add_files(
        store, [SourceFile(f"/audio/{index}.wav", str(index), 1, 1, [sound]) for index, sound in enumerate(sounds)]
    )
    mirkdd.train(store.root, scenes=0)
    assert "shawm" in load_model(store).classes_
    return store


def read_models(store):
    return store.fetch_rows("SELECT id, parent_id, is_default FROM models ORDER BY id")


def count_landmarks(store, timbre):
    """Return how often `timbre` occurs in the model files, whether or not the index lists them."""
    models = map(read_model, store.root.glob("models/*.npz"))
    return sum(np.isclose(model.landmarks, timbre, atol=1e-5).all(axis=1).sum() for model in models)


def test_purge_leaves_no_trace_of_removed_instrument(store, caplog):
    mirkdd.remove(where="instrument = 'shawm'", store=store)
    assert mirkdd.purge(store) == 1
    assert caplog.messages[-1].endswith("Model 3, fitted to the remaining sounds, is the default.")
    knowledge = load_knowledge(store)
    assert "shawm" not in {*knowledge.classifier.classes_, *knowledge.matches.instrument}
    content = b"".join(path.read_bytes() for path in store.root.rglob("*") if path.is_file())
    assert [encoding for encoding in ("utf-8", "utf-32-le") if "shawm".encode(encoding) in content] == []
    assert read_models(store) == [(1, None, False), (3, 1, True)]
    with pytest.raises(InputError, match="no model 2"):
        mirkdd.rollback(store.root, to=2)
    assert mirkdd.check(store).ok


def test_purge_erases_vector_of_one_removed_sound_from_models(store):
    [(timbre,)] = store.fetch_rows("SELECT timbre FROM sounds WHERE path = '/audio/0.wav'")
    assert count_landmarks(store, timbre) == 1
    mirkdd.remove(where="path = '/audio/0.wav'", store=store)
    mirkdd.purge(store)
    assert count_landmarks(store, timbre) == 0
    assert "shawm" in load_model(store).classes_


def test_purge_refits_model_that_learned_label_whose_correction_has_expired(store, monkeypatch):
    mirkdd.label(where="path = '/audio/0.wav'", instrument="cello", store=store)
    monkeypatch.setattr(transaction, "UNDO_RETENTION_DAYS", 0)
    update_sounds(store, [])
    assert mirkdd.purge(store) == 0
    assert read_models(store) == [(1, None, False), (3, 1, True)]


def test_purge_keeps_models_that_were_not_fitted_to_removed_rows(store):
    mirkdd.remove(where="instrument IS NULL", store=store)
    mirkdd.remove(runs=[add_run(store, Run("blind", "/r.wav", "h"))], store=store)
    assert mirkdd.purge(store) == 2
    assert read_models(store) == [(1, None, False), (2, 1, True)]


def test_upgrade_does_not_restore_purged_starter_model(store):
    mirkdd.remove(where="instrument = 'cello'", store=store)
    mirkdd.purge(store)
    assert mirkdd.upgrade(store).model_id is None
    assert read_models(store) == [(3, None, True)]
    assert {"cello", "shawm"} & set(load_model(store).classes_) == {"shawm"}


def test_purge_leaves_no_default_model_if_one_instrument_remains(store):
    mirkdd.remove(where="origin = 'starter'", store=store)
    mirkdd.purge(store)
    assert (load_model(store), list(store.root.glob("models/*"))) == (None, [])
    assert mirkdd.check(store).ok
