import shutil

import numpy as np
import pytest

from mirkdd.classify.kernel import Kernel
from mirkdd.classify.model import Model
from mirkdd.notes import LoopStep, Note
from mirkdd.store import open_store
from mirkdd.store.files import SourceFile, add_files
from mirkdd.store.layout import compute_content_hash


@pytest.fixture(scope="session")
def empty_store_root(tmp_path_factory):
    return open_store(tmp_path_factory.mktemp("empty") / "store", create=True, empty=True).root


@pytest.fixture
def store(empty_store_root, tmp_path):
    """An empty store."""
    return open_store(shutil.copytree(empty_store_root, tmp_path / "store"))


class StoreFactory:
    """Builders of test sounds, files, notes and models."""

    @staticmethod
    def make_sound(instrument="oboe", midi=60, **columns):
        vectors = {"timbre": np.array([midi or 0, 1, 2], np.float32), "shape": np.ones(4, np.float32)}
        return {"instrument": instrument, "midi": midi, **vectors, **columns}

    @staticmethod
    def make_file(path, *sounds, content=None):
        """Return the `SourceFile` for `path`, first writing `content` to it if that is provided."""
        if content is not None:
            path.write_text(content)
        return SourceFile(str(path), compute_content_hash(path), path.stat().st_size, path.stat().st_mtime_ns, sounds)

    @staticmethod
    def add_sounds(store, *sounds, name="a"):
        """Add `sounds` under one file that does not exist on disk."""
        return add_files(store, [SourceFile(f"/missing/{name}.wav", name, 1, 1, sounds)])

    @staticmethod
    def make_note(onset_s=0.0, midi=60, instrument="oboe", round=1, match_id=None, confidence=0.75, length_s=1.0):
        return Note(
            onset_s, onset_s + length_s, midi, instrument, "woodwind", confidence, 261.5, -20.0, 0, round,
            {instrument: 0.5}, match_id, None, None,
            loop=LoopStep(instrument, {instrument: 0.5}, match_id, "oboe", 61, True),
        )  # fmt: skip

    @staticmethod
    def make_model(weight=1.0):
        classes, landmarks = np.array(["flute", "oboe"]), np.ones((1, 3), np.float32)
        return Model(classes, np.ones(2), Kernel("rbf", 0.1, 2), landmarks, np.full((1, 1), weight, np.float32), 0.1)


@pytest.fixture
def factory():
    return StoreFactory
