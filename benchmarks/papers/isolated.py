"""Single notes of 13 orchestral instruments, with other pitches or another library held out."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

import mirkdd
from benchmarks.papers.context import ORCHESTRA, ExperimentContext, Table, format_percent
from mirkdd.evaluation import CLASSIFIERS

HELD_OUT_LIBRARIES = ("philharmonia", "iowa", "tonejs")


def evaluate_by_pitch(context: ExperimentContext) -> Iterator[Table]:
    where = f"library = 'philharmonia' AND instrument IN {ORCHESTRA}"
    results = [
        mirkdd.evaluate(context.note_store.root, where=where, by="pitch", classifier=name)
        for name in CLASSIFIERS[: 1 if context.quick else None]
    ]
    yield Table(
        f"{len(results[0].predictions):,} Philharmonia notes, five folds by pitch",
        ["Classifier", "Instrument", "Family"],
        [
            [result.classifier, format_percent(result.accuracy), format_percent(result.family_accuracy)]
            for result in results
        ],
    )


def evaluate_by_library(context: ExperimentContext) -> Iterator[Table]:
    """Run leave-one-library-out evaluation, on the corpus's notes and on the starter's.

    The starter has the corpus's notes except those of uncertain pitch, plus two soundfonts as further libraries.
    """
    trials: list[tuple[Path | None, str, str]]
    trials = [(context.note_store.root, name, "all") for name in CLASSIFIERS[: 1 if context.quick else None]]
    trials[1:1] = [
        (context.note_store.root, "klr", "descriptors"),
        (context.note_store.root, "klr", "timbre"),
        (None, "klr", "all"),
    ]
    rows = []
    for store, name, features in trials:
        where = f"instrument IN {ORCHESTRA}"
        evaluation = mirkdd.evaluate(store, where=where, by="library", classifier=name, features=features)
        folds = [
            mirkdd.Evaluation(name, "library", evaluation.predictions.filter(pc.field("fold") == library), 0)
            for library in HELD_OUT_LIBRARIES
        ]
        accuracies = [fold.accuracy for fold in folds]
        family_accuracy = float(np.mean([fold.family_accuracy for fold in folds]))
        calibration_errors = " / ".join(f"{fold.calibration_error:.2f}" for fold in folds) if name == "klr" else ""
        title = name if store else f"{name}, with soundfonts"
        rows.append(
            [
                title,
                features,
                *map(format_percent, [*accuracies, sum(accuracies) / len(folds), family_accuracy]),
                calibration_errors,
            ]
        )
    header = ["Classifier", "Features", *HELD_OUT_LIBRARIES, "Mean", "Family", "Calibration error"]
    yield Table("Accuracy on each library, trained on all the others", header, rows)
