import shutil

import numpy as np
import pytest
import soundfile

from mirkdd.store import open_store
from mirkdd.store.files import SourceFile, add_files
from mirkdd.store.layout import compute_content_hash
from mirkdd.store.runs import Run, add_run


@pytest.fixture(scope="session")
def empty_store_root(tmp_path_factory):
    return open_store(tmp_path_factory.mktemp("empty") / "store", create=True, empty=True).root


@pytest.fixture
def store(empty_store_root, tmp_path):
    """A store of ``audio/``, with two runs of duos/a.wav, one of duos/b.wav, and the ingested x.wav and y.wav."""
    store = open_store(shutil.copytree(empty_store_root, tmp_path / "store"))
    (tmp_path / "audio/duos").mkdir(parents=True)
    paths = [tmp_path / "audio" / name for name in ("duos/a.wav", "duos/b.wav", "x.wav", "y.wav")]
    for index, path in enumerate(paths):
        soundfile.write(path, 0.2 * np.sin(np.arange(8000) * (0.1 + 0.02 * index)), 16_000)
    for path in (paths[0], paths[1], paths[0]):
        add_run(store, Run("blind", str(path), compute_content_hash(path)))
    sounds = [{"instrument": "oboe", "extra": {"fold": "1"}}]
    add_files(
        store, [SourceFile(str(path), compute_content_hash(path), path.stat().st_size, 1, sounds) for path in paths[2:]]
    )
    return store
