import shutil
from dataclasses import replace

import pyarrow as pa
import pytest
from sklearn.dummy import DummyClassifier

import mirkdd
from mirkdd.evaluation import CLASSIFIERS, FEATURE_SETS
from mirkdd.evaluation.cross_validation import select_labeled_sounds
from mirkdd.evaluation.splitting import find_strictest_split
from mirkdd.store import open_store


@pytest.fixture(scope="module")
def grown_store(untrained_store, tmp_path_factory):
    path = shutil.copytree(untrained_store, tmp_path_factory.mktemp("grown") / "store")
    loop = mirkdd.Discovery(path, workers=1)
    loop.insert(loop.separate(loop.mix(3)))
    return path


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_evaluate_classifies_synthetic_tones(untrained_store, classifier):
    result = mirkdd.evaluate(untrained_store, classifier=classifier, by="library")
    assert len(result.predictions) == 30 and result.accuracy > 0.7


@pytest.mark.parametrize(("by", "column"), [("note", "id"), ("pitch", "midi"), ("library", "library")])
def test_evaluate_keeps_residual_object_in_source_fold(grown_store, fetch_rows, by, column):
    predictions = mirkdd.evaluate(grown_store, by=by, classifier="knn").predictions.to_pydict()
    sql = f"SELECT r.id, s.{column} AS group_key FROM sounds r JOIN sounds s ON s.id = coalesce(r.source_id, r.id)"
    group = dict(fetch_rows(grown_store, sql))
    assert len(predictions["id"]) == len(group) > 30
    group_fold_pairs = {
        (group[sound_id], fold) for sound_id, fold in zip(predictions["id"], predictions["fold"], strict=True)
    }
    assert len(group_fold_pairs) == len(set(group.values()))


@pytest.mark.parametrize("features", FEATURE_SETS)
def test_evaluate_supports_every_feature_set(grown_store, features):
    result = mirkdd.evaluate(
        grown_store, where="family = 'woodwind' AND origin = 'recorded'", features=features, folds=2
    )
    assert result.confusion()[0] == ["clarinet", "flute"] and result.accuracy > 0.8


def test_evaluate_accepts_custom_classifier(untrained_store):
    result = mirkdd.evaluate(untrained_store, classifier=DummyClassifier(strategy="constant", constant="flute"))
    assert (result.accuracy, result.family_accuracy, result.calibration_error) == pytest.approx((1 / 3, 2 / 3, 2 / 3))


def test_scores_and_confusion_match_closed_form():
    true, predicted = ["viola", "viola", "<b>", "cello"], ["viola", "cello", "cello", "cello"]
    result = mirkdd.Evaluation("klr", "note", pa.table({"instrument": true, "predicted": predicted}), 0)
    names, counts = result.confusion()
    assert (names, counts.tolist()) == (["<b>", "cello", "viola"], [[0, 1, 0], [0, 1, 0], [0, 1, 1]])
    scores = {
        row["name"]: (row["sounds"], row["accuracy"], row["family_accuracy"]) for row in result.scores().to_pylist()
    }
    assert (scores["viola"], scores["string"], scores["all"]) == ((2, 0.5, 1), (3, 2 / 3, 1), (4, 0.5, 0.75))
    assert "<b>" not in result._repr_html_()


def test_command_prints_confusion_matrix_and_rejects_existing_picture(untrained_store, tmp_path, cli):
    command = "evaluate", "--store", untrained_store, "--classifier", "svm", "--picture", tmp_path / "confusion.svg"
    assert cli(*command, "--confusion", "--format", "csv").stdout.split()[:2] == [
        "true,trumpet,clarinet,flute",
        "trumpet,10,0,0",
    ]
    assert "clarinet" in (tmp_path / "confusion.svg").read_text()
    assert "exists" in cli(*command).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "colour"], "by (--by) must be one of note"),
        (["--classifier", "forest"], "classifier (--classifier) must be one of klr"),
        (["--folds", "1"], "2 or more"),
        (["--where", "midi > 200"], "no sound"),
        (["--where", "pich > 2"], "pich"),
        (["--where", "instrument = 'flute'"], "needs two instruments"),
        (["--where", "library = 'odd'", "--by", "library"], "cannot be split by library"),
        (["--picture", "matrix.doc"], "must end in"),
        (["--picture", "nowhere/matrix.png"], "does not exist"),
        (["--notes", "notes.csv"], "also pass DIR"),
        (["nowhere"], "nothing to score against"),
        (["nowhere", "--notes", "notes.csv"], "contains no notes.csv"),
    ],
)
def test_command_reports_invalid_input_on_one_line(untrained_store, cli, options, message):
    completed = cli("evaluate", "--store", untrained_store, *options)
    assert completed.returncode == 1 and message in completed.stderr and completed.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("where", "by", "tested"),
    [
        ("true", "library", 30),
        ("library = 'odd'", "pitch", 15),
        ("library = 'odd' OR instrument = 'flute' AND midi = 60", "pitch", 16),
    ],
)
def test_default_split_is_strictest_that_tests_half_of_sounds(untrained_store, cli, where, by, tested):
    result = mirkdd.evaluate(untrained_store, where=where, classifier="knn")
    assert (result.by, len(result.predictions)) == (by, tested)
    assert f"Split by {by}" in result._repr_html_()
    assert cli("evaluate", "--store", untrained_store, "--where", where, "--classifier", "knn").stderr.startswith(
        f"Split by {by}, the strictest"
    )


def test_find_strictest_split_uses_notes_for_single_pitch(untrained_store):
    data = select_labeled_sounds(open_store(untrained_store), "library = 'odd'")
    assert find_strictest_split(replace(data, midi=0 * data.midi), 5, 0) == "note"


def test_evaluate_uses_manifest_column_as_folds(write_library, tmp_path, cli, fetch_rows):
    notes = write_library(["flute", "trumpet"], range(60, 67))
    folds = dict(
        zip(sorted(path.name for path in notes.iterdir()), 2 * ["0", "1", "2", "0", "1", "2", ""], strict=True)
    )
    (tmp_path / "metadata.csv").write_text("Path,Fold\n" + "".join(f"{name},{fold}\n" for name, fold in folds.items()))
    store = tmp_path / "store"
    mirkdd.ingest(notes, store=store, manifest=tmp_path / "metadata.csv", empty=True, workers=1)
    loop = mirkdd.Discovery(store, workers=1)
    loop.insert(loop.separate(loop.mix(1)))
    sql = "SELECT r.id, s.extra['fold'] FROM sounds r JOIN sounds s ON s.id = coalesce(r.source_id, r.id)"
    manifest_folds = dict(fetch_rows(store, sql))

    result = mirkdd.evaluate(store, by="extra['fold']")
    tested = {row["id"]: row["fold"] for row in result.predictions.to_pylist()}
    assert tested == {sound_id: fold for sound_id, fold in manifest_folds.items() if fold} and len(tested) > 12
    assert result.without_fold == len(manifest_folds) - len(tested) >= 2

    completed = cli("evaluate", "--store", store, "--by", "Fold", "--where", "origin = 'recorded'", "--format", "csv")
    assert "fold,0,4,1.0,1.0" in completed.stdout and "Excluded 2 sounds with no Fold." in completed.stderr
    assert "manifest column of these sounds (fold)" in cli("evaluate", "--store", store, "--by", "split").stderr
