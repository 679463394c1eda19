"""Fitting and predicting with KLR, beside scikit-learn's two probabilistic kernel classifiers."""

import time
from collections.abc import Iterator
from pathlib import Path

lazy import numpy as np
lazy from sklearn.calibration import CalibratedClassifierCV
lazy from sklearn.kernel_approximation import Nystroem
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.svm import SVC

from benchmarks.speed.harness import BenchmarkContext, Comparison, Measurement, call_in_subprocess
lazy from mirkdd import engine
lazy from mirkdd.classify.klr import DEFAULT_PENALTY, KernelLogisticRegression, compute_default_gamma
lazy from mirkdd.store import open_store, sampling
lazy from mirkdd.store.training import load_training_data

CLASS_COUNT = 16
LANDMARK_COUNTS = (128, 192, 256, 384, 512, 768, 1024)
PEER_LANDMARKS = 1024
SVC_STRIDE = 5


def compare_klr(context: BenchmarkContext) -> Iterator[Comparison | Measurement]:
    """Time KLR with the fewest landmarks that match the accuracy of Nystroem with 1,024, all with the same kernel.

    The SVC is fitted on a fifth of the rows and its time is multiplied by five. That is a lower bound, because its cost
    is superlinear.
    """
    row_count, data_path = 20_000 if context.quick else 100_000, context.temp_directory / "rows.npz"
    call_in_subprocess(write_dataset, data_path, row_count)
    nystroem, svc = (
        call_in_subprocess(fit_and_predict, data_path, "nystroem"),
        call_in_subprocess(fit_and_predict, data_path, "svc"),
    )
    for landmarks in LANDMARK_COUNTS:
        mirkdd_run = call_in_subprocess(fit_and_predict, data_path, "klr", landmarks)
        if mirkdd_run.result["accuracy"] >= nystroem.result["accuracy"]:
            break
    seconds, name, peer = min(
        (nystroem.result["seconds"], "Nystroem + LogisticRegression", nystroem),
        (svc.result["seconds"] * SVC_STRIDE, "SVC, at least", svc),
    )
    job = f"KLR with {landmarks} landmarks: fit {row_count:,} objects of {CLASS_COUNT} classes, predict those held out"
    yield Comparison(job, mirkdd_run.result["seconds"], name, seconds, 2, 5, mirkdd_run.peak_mb, peer.peak_mb)
    yield Measurement(
        "Its accuracy", 100 * mirkdd_run.result["accuracy"], "%", min_value=100 * nystroem.result["accuracy"]
    )
    yield Measurement("SVC with probabilities, on a fifth of the objects", svc.result["seconds"], "s")


def write_dataset(path: str, count: int) -> None:
    """Save the starter's objects, split by source note. Each of `count` training rows blends two objects of a note."""
    data = load_training_data(open_store())
    names, sizes = np.unique(data.instrument, return_counts=True)
    data = sampling.select_rows(data, np.isin(data.instrument, names[sizes.argsort()[-CLASS_COUNT:]]))
    vectors, is_held_out = np.delete(data.timbre, engine.LEARNED_COLUMNS, axis=1), sampling.mark_held_out(data)
    rng = np.random.default_rng(0)
    train_rows = np.flatnonzero(~is_held_out)[data.source_id[~is_held_out].argsort()]
    sources = data.source_id[train_rows]
    first = rng.integers(len(train_rows), size=count)
    second = rng.integers(*(np.searchsorted(sources, sources[first], side) for side in ("left", "right")))
    weight = rng.random((count, 1), np.float32) / 2
    blend = (1 - weight) * vectors[train_rows[first]] + weight * vectors[train_rows[second]]
    np.savez(
        Path(path),
        x=blend,
        y=data.instrument[train_rows[first]],
        test_x=vectors[is_held_out],
        test_y=data.instrument[is_held_out],
    )


def fit_and_predict(path: str, classifier_name: str, landmarks: int = PEER_LANDMARKS) -> dict[str, float]:
    x, y, test_x, test_y = np.load(path).values()
    gamma = compute_default_gamma(x, np.ones(len(x)))
    classifier = {
        "klr": KernelLogisticRegression(gamma=gamma, n_landmarks=landmarks),
        "nystroem": make_pipeline(
            Nystroem(gamma=gamma, n_components=landmarks, random_state=0),
            LogisticRegression(
                alpha=2 * DEFAULT_PENALTY, max_iter=1000
            ),  # the same prior on the difference of two classes
        ),
        "svc": CalibratedClassifierCV(SVC(gamma=gamma, C=3), ensemble=False),
    }[classifier_name]
    stride = SVC_STRIDE if classifier_name == "svc" else 1
    start = time.perf_counter()
    probabilities = classifier.fit(x[::stride], y[::stride]).predict_proba(test_x)
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "accuracy": float(np.mean(classifier.classes_[probabilities.argmax(axis=1)] == test_y))}


ROWS = {"klr": compare_klr}
