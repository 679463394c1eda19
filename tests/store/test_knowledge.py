import pickle
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from mirkdd.errors import StoreError
from mirkdd.query.integrity import check
from mirkdd.resources import STARTER_DIRECTORY
from mirkdd.store import matches, open_store, opening
from mirkdd.store.edits import remove_sounds, update_sounds
from mirkdd.store.files import SourceFile, add_files
from mirkdd.store.knowledge import load_knowledge, load_matches, load_source_audio
from mirkdd.store.models import add_model
from mirkdd.store.runs import Run, add_run
from mirkdd.store.training import add_examples, load_training_data
from training.starter_export import export_starter


def test_matches_include_labeled_notes_newer_than_model(store, factory):
    with pytest.raises(StoreError, match="no model yet"):
        load_knowledge(store)
    add_model(store, factory.make_model())
    factory.add_sounds(
        store, factory.make_sound(), factory.make_sound(None), factory.make_sound("drum", None, timbre=None, shape=None)
    )
    add_run(store, Run("grow"), residuals=[factory.make_sound(source_id=1)])
    add_run(store, Run("notes"), notes=[factory.make_note(instrument="shawm")], residuals=[factory.make_sound(note=0)])
    loaded_matches = load_knowledge(store.root).matches
    assert (loaded_matches.id.tolist(), loaded_matches.instrument.tolist()) == ([1, 5], ["oboe", "shawm"])
    assert (loaded_matches.timbre.tolist(), loaded_matches.shape.shape) == ([[60, 1, 2]] * 2, (2, 4))


@pytest.mark.parametrize("max_uncached", [2, 1000])
def test_matches_are_capped_and_reflect_edits(store, factory, monkeypatch, max_uncached):
    monkeypatch.setattr(matches, "MAX_MATCHES_PER_PITCH", 2)
    monkeypatch.setattr(matches, "MAX_UNCACHED_SOUNDS", max_uncached)
    factory.add_sounds(store, factory.make_sound(library="rare"), *[factory.make_sound(library="common")] * 3)
    factory.add_sounds(store, factory.make_sound(library="common"), name="b")
    assert load_matches(store).id.tolist() == [1, 5]
    remove_sounds(store, [5])
    update_sounds(store, [{"id": 1, "instrument": "horn"}])
    assert load_matches(store).id.tolist() == [1, 3, 4]


def test_source_audio_requires_stored_content(store, factory, tmp_path):
    samples, path = np.sin(np.arange(8000, dtype=np.float32)) / 2, tmp_path / "a.wav"
    soundfile.write(path, samples, 8000, "FLOAT")
    add_files(store, [factory.make_file(path, factory.make_sound(start_s=0.25, end_s=0.5))])
    read_match_audio = pickle.loads(pickle.dumps(load_matches(store))).audio
    [(_, (clip, rate))] = load_source_audio(store, [1])
    assert rate == 8000
    assert clip.tolist() == read_match_audio(0, 9)[0].tolist() == samples[2000:4000].tolist()
    assert read_match_audio(0, 0.1)[0].tolist() == samples[2000:2800].tolist()
    soundfile.write(path, -samples, 8000, "FLOAT")
    assert read_match_audio(0, 9) is None
    path.unlink()
    assert list(load_source_audio(store, [1])) == [(1, None)]


def test_exported_starter_has_same_knowledge_as_store(store, factory, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    timbre, shape = rng.normal(size=(2, 40, 30))
    level = [-12.345, None]
    sounds = [
        factory.make_sound(library="lib", timbre=t, shape=s, level_db=level[0], clip_vector=level)
        for t, s in zip(timbre, shape, strict=True)
    ]
    files = [SourceFile(f"/home/me/x/{n % 2}/{n}.wav", str(n), 1, 1, [sound]) for n, sound in enumerate(sounds)]
    add_files(store, [*files, SourceFile("/home/me/secret.wav", "s", 1, 1, [{}])])
    add_examples(store, [1], [60], timbre[:1])
    add_run(store, Run("grow"), residuals=[{"source_id": 2, "midi": 60, "timbre": timbre[1]}])
    add_model(store, factory.make_model(1))
    add_model(store, factory.make_model(2))
    export_starter(store, tmp_path / "starter")
    monkeypatch.setattr(opening, "STARTER_DIRECTORY", tmp_path / "starter")

    starter_store = open_store()
    assert check(starter_store).ok
    assert not any(b"home" in path.read_bytes() for path in starter_store.root.rglob("*.*"))
    assert starter_store.fetch_rows("SELECT path, origin, level_db, clip_vector FROM sounds WHERE id = 2") == [
        ("lib/1/1.wav", "starter", -12.34375, [-12.34375, None])
    ]
    for write in (lambda: open_store(create=True), lambda: factory.add_sounds(starter_store, factory.make_sound())):
        with pytest.raises(StoreError, match="read-only"):
            write()

    user_store = open_store(tmp_path / "user", create=True)
    starter_knowledge, stored_knowledge = load_knowledge(), load_knowledge(user_store)
    assert starter_knowledge.classifier.coefficients == stored_knowledge.classifier.coefficients == 2
    for name in ("id", "instrument", "midi", "timbre", "shape"):
        assert np.array_equal(getattr(starter_knowledge.matches, name), getattr(stored_knowledge.matches, name))
    data = load_training_data(user_store)
    assert data.kind.tolist() == ["sound"] * 40 + ["example"] * 2
    assert np.std(data.timbre - timbre[data.source_id - 1]) < 0.04

    assert add_files(user_store, files[:1])[0].status == "added"
    assert load_training_data(user_store, "origin = 'recorded'").file_id.tolist() == [1]
    assert check(user_store).ok


def test_built_in_starter_passes_check_and_loads_without_duckdb():
    assert check().ok
    assert sum(path.stat().st_size for path in STARTER_DIRECTORY.rglob("*.*")) < 15e6
    assert np.array_equal(load_knowledge().matches.timbre, load_matches(open_store()).timbre)
    code = "import sys; from mirkdd.store.knowledge import load_knowledge; load_knowledge(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"duckdb", "pyarrow", "sklearn"}.isdisjoint(modules)
