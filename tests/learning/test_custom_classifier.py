import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import mirkdd
from mirkdd.learning.custom_classifier import load_custom_knowledge, training_set

RATE = 16_000


@pytest.fixture(scope="module")
def training_rows(untrained_store):
    return training_set(untrained_store)


def test_identify_uses_custom_classifier(untrained_store, training_rows, synthesize_tone):
    swapped = np.where(training_rows.instrument == "flute", "French Horn", training_rows.instrument).astype(object)
    classifier = KNeighborsClassifier(1).fit(training_rows.timbre, swapped)
    result = mirkdd.identify(synthesize_tone("flute", 64), rate=RATE, store=untrained_store, classifier=classifier)
    assert result.instrument == "horn" and set(result.probabilities) == {"horn", "clarinet", "trumpet"}


@pytest.mark.parametrize("unfitted", [KNeighborsClassifier(), make_pipeline(StandardScaler(), LogisticRegression())])
def test_identify_fits_clone_of_unfitted_classifier(untrained_store, synthesize_tone, unfitted):
    assert (
        mirkdd.identify(
            synthesize_tone("trumpet", 65), rate=RATE, store=untrained_store, classifier=unfitted
        ).instrument
        == "trumpet"
    )
    assert not hasattr(unfitted, "classes_")


@pytest.mark.parametrize("unfitted", [DummyClassifier(), make_pipeline(StandardScaler(), DummyClassifier())])
def test_unfitted_classifier_receives_sample_weights(trained_store, unfitted):
    timbre, instrument, weight = training_set(trained_store)
    class_priors = [weight[instrument == name].sum() / weight.sum() for name in np.unique(instrument)]
    assert class_priors != pytest.approx(np.unique(instrument, return_counts=True)[1] / len(instrument), abs=1e-3)
    assert load_custom_knowledge(unfitted, trained_store).classifier.predict_proba(timbre[:1])[0] == pytest.approx(
        class_priors, abs=1e-3
    )


def test_training_set_includes_derived_rows(trained_store):
    timbre, instrument, _ = training_set(trained_store, where="family = 'woodwind'")
    assert set(instrument) == {"flute", "clarinet"} and len(timbre) > 20
    with pytest.raises(mirkdd.InputError, match="only flute with where="):
        training_set(trained_store, where="instrument = 'flute'")


def test_fingerprint_depends_on_predictions(untrained_store):
    names = [
        load_custom_knowledge(DecisionTreeClassifier(random_state=seed), untrained_store).model_name
        for seed in (0, 0, 1)
    ]
    assert names[0] == names[1] != names[2] and names[0].startswith("DecisionTreeClassifier-")


class FaultyClassifier:
    classes_ = ("flute", "oboe")

    def __init__(self, predict_proba):
        self.predict_proba = predict_proba


@pytest.mark.parametrize(
    ("create_classifier", "message"),
    [
        (lambda x, y: LinearSVC(), "LinearSVC has no predict_proba"),
        (lambda x, y: LogisticRegression, "must be an instance"),
        (lambda x, y: "knn", "must be an instance"),
        (lambda x, y: KNeighborsClassifier().fit(x[:, :13], y), "takes 13 features, but a timbre vector has"),
        (lambda x, y: KNeighborsClassifier().fit(x, np.arange(len(x)) % 2), "instrument names, got 0"),
        (lambda x, y: KNeighborsClassifier().fit(x, np.where(y == "flute", "Trumpet", y)), "distinct instruments"),
        (lambda x, y: FaultyClassifier(lambda rows: rows @ np.ones((13, 2))), "failed on timbre vectors"),
        (lambda x, y: FaultyClassifier(lambda rows: np.full((len(rows), 2), np.nan)), "one probability for each"),
        (lambda x, y: FaultyClassifier(lambda rows: np.ones(len(rows))), "one probability for each"),
    ],
)
def test_identify_rejects_invalid_classifier_before_reading_audio(
    untrained_store, training_rows, create_classifier, message
):
    with pytest.raises(mirkdd.InputError, match=message):
        mirkdd.identify("missing.wav", store=untrained_store, classifier=create_classifier(*training_rows[:2]))
