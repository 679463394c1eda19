import shutil
from pathlib import Path

import duckdb
import numpy as np
import pytest

from mirkdd import engine
from mirkdd.classify.tuning import Hyperparameters
from mirkdd.engine.timbre import vector
from mirkdd.store import open_store, opening
from mirkdd.store.files import SourceFile, add_files
from mirkdd.store.models import add_model
from mirkdd.store.training import add_examples, load_training_data
from training.starter_export import export_starter


def unpack_released_store(directory, format_version=2):
    """Unpack the store that an earlier release wrote, and point its paths at its audio. See make_released_store.py."""
    shutil.unpack_archive(Path(__file__).with_name(f"format-{format_version}.zip"), directory)
    with duckdb.connect(directory / "store" / "index.duckdb") as index:
        for table in ("files", "runs"):
            index.execute(f"UPDATE {table} SET path = regexp_replace(path, '^/.*/fixture', ?)", [str(directory)])
        index.execute("UPDATE files SET path_key = '0x' || sha256(path)[:8] WHERE origin = 'recorded'")
    return open_store(directory / "store")


@pytest.fixture
def format_2_store(tmp_path):
    return unpack_released_store(tmp_path)


@pytest.fixture
def format_3_store(tmp_path):
    return unpack_released_store(tmp_path, 3)


class AlteredNetwork:
    """A timbre network whose classes are rotated, with three duplicated, so its vectors differ in values and length."""

    def __init__(self, network):
        self.network, self.presence_count = network, network.classes.count("presence")
        names = np.array(network.classes)
        self.classes = (*names[: self.presence_count], *self.reorder_logits(names[self.presence_count :]))

    def compute_logits(self, *inputs):
        outputs = self.network.compute_logits(*inputs)
        return np.hstack([outputs[:, : self.presence_count], self.reorder_logits(outputs[:, self.presence_count :])])

    @staticmethod
    def reorder_logits(logits):
        return np.hstack([np.roll(logits, 7, axis=-1), logits[..., :3]])

    @classmethod
    def alter_vector(cls, timbre):
        timbre = np.array(timbre, np.float32)
        return np.hstack([timbre[: engine.LEARNED_COLUMNS.start], cls.reorder_logits(timbre[engine.LEARNED_COLUMNS])])


def alter_engine(patch):
    load_network = vector.load_network
    patch.setattr(vector, "load_network", lambda name: AlteredNetwork(load_network(name)))
    compute_context_logits = vector.compute_context_logits
    patch.setattr(
        vector, "compute_context_logits", lambda *inputs: AlteredNetwork.reorder_logits(compute_context_logits(*inputs))
    )
    patch.setattr(engine, "timbre_hash", lambda: "altered")


@pytest.fixture(scope="session")
def next_starter(tmp_path_factory):
    """A small starter for the altered engine, with different ids and examples, more notes, and a new instrument."""
    sounds = open_store().query(
        """SELECT s.path, content_hash, instrument, midi, f0_hz, library, start_s, end_s, timbre, shape
        FROM sounds s JOIN files f ON f.id = file_id WHERE library = 'iowa' AND timbre IS NOT NULL
        AND instrument IN ('flute', 'cello', 'trumpet', 'oboe', 'viola') ORDER BY s.id DESC"""
    )
    directory = tmp_path_factory.mktemp("next")
    with pytest.MonkeyPatch.context() as patch:
        alter_engine(patch)
        store, files = open_store(directory / "source", create=True, empty=True), []
        for sound in sounds.to_pylist():
            path, content_hash = sound.pop("path"), sound.pop("content_hash")
            sound["timbre"] = AlteredNetwork.alter_vector(sound["timbre"])
            files.append(SourceFile(f"/{path}", content_hash, 1, 1, [sound]))
            name = {"oboe": "heckelphone", "viola": "viola"}.get(sound["instrument"])
            if name:  # the store has no violas, so its user has removed them
                files.append(SourceFile(f"/new/{path}", f"new {content_hash}", 1, 1, [sound | {"instrument": name}]))
        add_files(store, files)
        data = load_training_data(store)
        add_examples(store, data.id, data.midi, data.timbre * 0.9)
        add_model(store, Hyperparameters().fit(data.timbre, data.instrument, None, n_landmarks=128), trained_on=data.id)
        export_starter(store, directory / "starter")
    return directory / "starter"


@pytest.fixture
def install_next_release(next_starter, monkeypatch):
    """A function that switches to the altered engine and its starter."""

    def install():
        alter_engine(monkeypatch)
        monkeypatch.setattr(opening, "STARTER_DIRECTORY", next_starter)

    return install
