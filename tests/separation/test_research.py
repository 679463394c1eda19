"""A custom classifier in `separate`, and the exports for research: JAMS and salience."""

import json
import re
from pathlib import Path

import jams
import numpy as np
import pytest
import soundfile
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

import mirkdd
from mirkdd.pitch import hz_to_midi
from mirkdd.resources import DATA_DIRECTORY

RATE = 16_000

pytestmark = pytest.mark.filterwarnings(
    "ignore:Passing a schema:DeprecationWarning"
)  # raised by jsonschema inside jams


@pytest.fixture(scope="module")
def result(clip, tmp_path_factory):
    out = tmp_path_factory.mktemp("research") / "out"
    return mirkdd.separate(clip, out, start_s=0.5, notes_only=True, jams=True, salience=True)


def fit_constant_classifier(name, feature_count):
    return DummyClassifier(strategy="constant", constant=name).fit(np.zeros((2, feature_count)), ["flute", "oboe"])


def test_separate_names_notes_with_custom_classifier(clip, result):
    names = ["serpent" if note.instrument == "bassoon" else note.instrument for note in result.notes]
    tree = DecisionTreeClassifier(random_state=0).fit(result.timbre, names)
    separation = mirkdd.separate(clip, start_s=0.5, classifier=tree)
    assert (
        min(separation.notes, key=lambda note: note.midi).instrument == "serpent" and separation.stems["serpent"].any()
    )
    assert all(0 < note.confidence <= 1 for note in separation.notes)
    with pytest.raises(mirkdd.InputError, match="bassoon"):
        mirkdd.separate(clip, instruments="bassoon", classifier=tree)


def test_batch_distinguishes_classifiers_and_stores_no_model_id(clip, result, tmp_path):
    def run_batch(name, out):
        options = {"store": tmp_path / "store", "end_s": 1, "notes_only": True, "workers": 1}
        [outcome] = mirkdd.separate_all(
            clip, tmp_path / out, classifier=fit_constant_classifier(name, result.timbre.shape[1]), **options
        )
        return outcome.status

    statuses = [run_batch("oboe", "a"), run_batch("oboe", "a"), run_batch("flute", "a"), run_batch("flute", "b")]
    assert statuses == ["separated", "done before", "failed", "separated"]
    assert mirkdd.sql("SELECT model_id FROM runs", tmp_path / "store")["model_id"].to_pylist() == [None, None]
    assert json.loads((tmp_path / "a/clip/separation.json").read_text())["model"].startswith("DummyClassifier-")


def test_jams_round_trips_notes_and_beats(result):
    document = jams.load(str(result.out / "notes.jams"), validate=True, strict=True)
    for index, annotation in enumerate(document.search(namespace="note_midi")):
        notes = [(n.onset_s, n.offset_s, n.midi) for n in result.notes if n.player == index]
        assert annotation.sandbox.player == result.lineup[index].name
        assert np.column_stack(annotation.to_interval_values()) == pytest.approx(np.array(notes), abs=1e-3)
    assert index == len(result.lineup) - 1
    [beats] = document.search(namespace="beat$")
    assert beats.to_event_values()[0] == pytest.approx([beat.time_s for beat in result.beats], abs=1e-3)
    assert document.file_metadata.duration == pytest.approx(3)


def test_jams_has_contour_for_each_note(result):
    document = jams.load(str(result.out / "notes.jams"))
    pairs = list(zip(document.search(namespace="note_midi"), document.search(namespace="pitch_contour"), strict=True))
    assert len(pairs) == len(result.lineup)
    for notes, frames in pairs:
        for index, note in enumerate(notes):
            times_s, f0_hz = np.transpose([(f.time, f.value["frequency"]) for f in frames if f.value["index"] == index])
            assert note.time - 0.03 < times_s.min() <= times_s.max() < note.time + note.duration + 0.03
            assert hz_to_midi(np.median(f0_hz)) == pytest.approx(note.value, abs=0.4)


def test_exports_handle_recording_without_notes(tmp_path, cli):
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, RATE), RATE)
    assert cli("separate", tmp_path, "--out", tmp_path / "out", "--jams", "--salience").returncode == 0
    assert len(jams.load(str(tmp_path / "out/hiss/notes.jams")).annotations) == 0
    assert np.load(tmp_path / "out/hiss/salience.npz")["activation"].mean() < 0.01


@pytest.mark.parametrize(("f0_hz", "tuning_hz"), [(446, None), (415, 415)])
def test_salience_peaks_at_time_and_pitch_of_tone(f0_hz, tuning_hz):
    time_s, harmonics = np.arange(3 * RATE) / RATE, np.arange(1, 9)
    tone = 0.1 / harmonics @ np.sin(2 * np.pi * f0_hz * np.outer(harmonics, time_s)) * ((time_s > 1.5) & (time_s < 2.5))
    separation = mirkdd.separate(tone, rate=RATE, start_s=1, tuning_hz=tuning_hz, notes_only=True, salience=True)
    salience = separation.salience
    column = salience.activation.sum(axis=0).argmax()
    assert salience.midi[column] == separation.notes[0].midi == 69
    assert salience.frequencies_hz[column] == pytest.approx(f0_hz, abs=1)
    assert salience.times_s[salience.activation[:, column] > 0.5][[0, -1]] == pytest.approx([1.5, 2.5], abs=0.07)


def test_salience_is_saved_only_on_request(clip, result):
    with np.load(result.out / "salience.npz") as saved:
        assert all(np.array_equal(saved[name], array) for name, array in vars(result.salience).items())
    assert mirkdd.separate(clip, end_s=0.5, notes_only=True).salience is None
    with pytest.raises(mirkdd.InputError, match="JAMS is a format for files"):
        mirkdd.separate(clip, jams=True)


def test_research_manual_examples_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/research.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for directory, name, target in ("pieces", "demo.flac", "demo.flac"), ("references", "demo.csv", "demo-notes.csv"):
        Path(directory).mkdir()
        Path(directory, name).symlink_to(DATA_DIRECTORY / target)
    Path("data").symlink_to(DATA_DIRECTORY)
    names = {}
    exec("".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)), names)
    assert names["scores"].mean["inst_frame_f"] > 0.6 and names["recall"] > 0.6
