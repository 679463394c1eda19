"""Metrics, cross-validation, scores of separations, and plots.

This module defines only the defaults, so that the command line can show them without importing NumPy.
"""

lazy from mirkdd.evaluation.batch_scores import Scores, score_all
lazy from mirkdd.evaluation.cross_validation import Evaluation, evaluate
lazy from mirkdd.evaluation.html_tables import render_html_table
lazy from mirkdd.evaluation.plots import check_picture_path, plot_learning_curve
lazy from mirkdd.evaluation.separation_scores import score_separation

DEFAULT_FOLD_COUNT = 5
SPLITS = ("note", "pitch", "library")
"""The groupings of a cross-validation, from the least to the most strict."""
FEATURE_SETS: tuple[str, ...] = ("all", "timbre", "descriptors", "clip")
CLASSIFIERS: tuple[str, ...] = ("klr", "tree", "logistic", "bayes", "lwl", "knn", "svm")

__all__ = [
    "CLASSIFIERS",
    "DEFAULT_FOLD_COUNT",
    "FEATURE_SETS",
    "SPLITS",
    "Evaluation",
    "Scores",
    "check_picture_path",
    "evaluate",
    "plot_learning_curve",
    "render_html_table",
    "score_all",
    "score_separation",
]
