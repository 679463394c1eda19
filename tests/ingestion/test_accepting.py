import json
import shutil

import numpy as np
import pytest
import soundfile

import mirkdd
from mirkdd.errors import InputError, StoreError
from mirkdd.resources import DATA_DIRECTORY
from mirkdd.store import open_store


@pytest.fixture
def store(tmp_path):
    """A store with the starter's model."""
    return open_store(tmp_path / "store", create=True)


@pytest.fixture
def query_user_sounds(store):
    sql = "SELECT {} FROM sounds WHERE origin = 'recorded' ORDER BY id"
    return lambda columns="instrument, label_source": store.fetch_rows(sql.format(columns))


@pytest.fixture
def unlabeled_sounds(samples, ingest):
    """Ingest three unlabelled excerpts of the demo, one labelled excerpt, and noise."""
    samples.mkdir()
    music, rate = soundfile.read(DATA_DIRECTORY / "demo.flac")
    for second, name in enumerate(["a", "b", "c", "tuba"]):
        soundfile.write(samples / f"{name}_C4.wav", music[second * rate :][: rate // 2], rate)
    soundfile.write(samples / "z.wav", np.random.default_rng(0).uniform(-0.1, 0.1, rate), rate)
    ingest(samples, workers=1)


@pytest.mark.usefixtures("unlabeled_sounds")
def test_accept_labels_confident_predictions_until_undone(store, query_user_sounds, cli):
    before, predictions = (
        query_user_sounds(),
        query_user_sounds("predicted_instrument, coalesce(predicted_probability, 0)"),
    )
    above = sorted(probability for _, probability in predictions[:3])[-1] - 1e-4
    expected = [
        (prediction, "prediction") if label is None and probability > above else (label, source)
        for (label, source), (prediction, probability) in zip(before, predictions, strict=True)
    ]
    assert expected != before
    dry_run = cli("accept", "--above", above, "--dry-run", "--format=json", "--store", store.root)
    assert (len(json.loads(dry_run.stdout)), query_user_sounds()) == (
        sum(source == "prediction" for _, source in expected),
        before,
    )
    assert "mirkdd undo" in cli("accept", "--above", above, "--store", store.root).stdout
    assert query_user_sounds() == expected
    assert len(mirkdd.accept(above=above, store=store)) == 0
    assert "acceptance" in mirkdd.undo(store)
    assert query_user_sounds() == before


@pytest.mark.usefixtures("unlabeled_sounds")
def test_accepted_label_survives_ingest_but_not_named_label(store, query_user_sounds, ingest, samples):
    [first, *_] = mirkdd.accept(above=0, dry_run=True, store=store).to_pylist()
    assert mirkdd.accept(first["path"], above=0, store=store)["id"].to_pylist() == [first["id"]]
    ingest(samples)
    assert query_user_sounds().count((first["instrument"], "prediction")) == 1
    shutil.move(first["path"], samples / "harp_C4.wav")
    ingest(samples)
    assert ("harp", "name") in query_user_sounds()
    assert ("prediction",) not in query_user_sounds("label_source")


@pytest.mark.parametrize("above", [90, 1, -0.1, float("nan")])
def test_accept_rejects_invalid_threshold(store, above):
    with pytest.raises(InputError, match="probability"):
        mirkdd.accept(above=above, store=store)


def test_accept_raises_without_model(tmp_path):
    with pytest.raises(StoreError, match="no model"):
        mirkdd.accept(store=open_store(tmp_path / "empty", create=True, empty=True))
