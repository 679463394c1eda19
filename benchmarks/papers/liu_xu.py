"""Tables I and II of Liu and Xu: Iowa's violin, viola and cello, in six random splits of 60 to 40."""

from collections.abc import Iterator

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit

from benchmarks.papers.context import ExperimentContext, Table, format_percent
from mirkdd import KernelLogisticRegression
from mirkdd.classify.baselines import create_baseline
from mirkdd.classify.tuning import fit_model
from mirkdd.classify.whitening import compute_whitening_matrix
from mirkdd.evaluation.cross_validation import build_feature_vectors, select_labeled_sounds

STRINGS = ("violin", "viola", "cello")
FEATURES = {"clip": "The 48 values", "descriptors": "All descriptors"}
PUBLISHED_ERRORS = {"LR": "2.7 % ± 1.1", "linear": "1.0 % ± 0.8", "poly": "11.6 % ± 27.0", "rbf": "1.3 % ± 0.4"}
PUBLISHED_ACCURACIES = {"LR": (1, 0.9184, 1), "rbf": (1, 0.9611, 1)}


def reproduce_tables(context: ExperimentContext) -> Iterator[Table]:
    data = select_labeled_sounds(context.note_store, f"library = 'iowa' AND instrument IN {STRINGS}")
    labels = data.instrument
    splits = list(
        StratifiedShuffleSplit(2 if context.quick else 6, test_size=0.4, random_state=0).split(labels, labels)
    )
    test_labels = np.array([labels[test] for _, test in splits])
    correct = {}
    for features in FEATURES:
        vectors = build_feature_vectors(context.note_store, data, features)
        for method in PUBLISHED_ERRORS:
            correct[method, features] = test_labels == [
                _fit_and_predict(method, vectors, labels, *split) for split in splits
            ]

    def format_error_rate(method: str, features: str) -> str:
        errors = 1 - correct[method, features].mean(axis=1)
        return f"{format_percent(errors.mean())} ± {100 * errors.std():.1f}"

    yield Table(
        f"Table I: error rate on {len(labels)} notes, mean ± standard deviation",
        ["Classifier", "Published", *FEATURES.values()],
        [
            [_format_method(m), published, *(format_error_rate(m, f) for f in FEATURES)]
            for m, published in PUBLISHED_ERRORS.items()
        ],
    )
    rows = []
    for method, published in PUBLISHED_ACCURACIES.items():
        rows.append([_format_method(method), "Published", *map(format_percent, published)])
        for features, title in FEATURES.items():
            rows.append(
                [
                    _format_method(method),
                    title,
                    *(
                        format_percent(correct[method, features][test_labels == instrument].mean())
                        for instrument in STRINGS
                    ),
                ]
            )
    yield Table("Table II: accuracy", ["Classifier", "Features", *STRINGS], rows)


def _format_method(method: str) -> str:
    return method if method == "LR" else f"KLR, {method}"


def _fit_and_predict(
    method: str, vectors: np.ndarray, labels: np.ndarray, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """Predict the labels of the `test` rows. Scaling and hyperparameters are fitted on the `train` rows only."""
    vectors = (vectors - vectors[train].mean(axis=0)) @ compute_whitening_matrix(vectors[train], labels[train])
    if method == "rbf":
        return fit_model(vectors[train], labels[train]).predict(vectors[test])
    if method == "LR":
        return create_baseline("logistic").fit(vectors[train], labels[train]).predict(vectors[test])
    vectors = np.pad(vectors, ((0, 0), (0, 1)), constant_values=1)  # the paper's constant entry
    search = GridSearchCV(KernelLogisticRegression(method), {"penalty": [0.003, 0.03, 0.3, 3]}, scoring="neg_log_loss")
    return search.fit(vectors[train], labels[train]).predict(vectors[test])
