"""Kernel logistic regression (Liu and Xu).

`model` predicts with NumPy alone. `klr` and `tuning` fit models, and import scikit-learn.
"""

lazy from mirkdd.classify.baselines import create_baseline
lazy from mirkdd.classify.klr import KernelLogisticRegression
lazy from mirkdd.classify.model import MIN_INLIER_P_VALUE, Model
lazy from mirkdd.classify.tuning import Hyperparameters, fit_model, tune_hyperparameters
lazy from mirkdd.classify.whitening import compute_whitening_matrix

__all__ = [
    "MIN_INLIER_P_VALUE",
    "Hyperparameters",
    "KernelLogisticRegression",
    "Model",
    "compute_whitening_matrix",
    "create_baseline",
    "fit_model",
    "tune_hyperparameters",
]
