import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit
from sklearn.datasets import load_digits, load_iris, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import polynomial_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from mirkdd.classify.coupling import couple_log_odds
from mirkdd.classify.klr import KernelLogisticRegression
from mirkdd.classify.model import MIN_INLIER_P_VALUE, Model
from mirkdd.classify.tuning import fit_model

MOONS = make_moons(120, noise=0.25, random_state=0)


@parametrize_with_checks([KernelLogisticRegression()])
def test_klr_passes_estimator_checks(estimator, check):
    check(estimator)


def test_linear_kernel_matches_logistic_regression():
    x, y = MOONS
    actual = KernelLogisticRegression("linear", penalty=0.5).fit(x, y)
    expected = LogisticRegression(alpha=0.5, fit_intercept=False, solver="newton-cholesky", tol=1e-12).fit(x, y)
    np.testing.assert_allclose(actual.predict_proba(x + 0.1), expected.predict_proba(x + 0.1), atol=1e-8)


def test_rbf_kernel_matches_gaussian_process_mode():
    x, y = MOONS
    actual = KernelLogisticRegression(gamma=1 / (2 * 0.7**2), penalty=0.1).fit(x, y)
    expected = GaussianProcessClassifier(ConstantKernel(1 / 0.1) * RBF(0.7), optimizer=None).fit(x, y)
    np.testing.assert_allclose(actual.predict_proba(x)[:, 1], expected.base_estimator_.pi_, atol=1e-7)


def test_polynomial_kernel_satisfies_optimality_condition():
    x, y = MOONS
    model = KernelLogisticRegression("poly", gamma=1, degree=3, penalty=0.2).fit(x, y).model_
    log_odds = -model.compute_log_odds(x)[:, 0]
    alpha = (y - expit(log_odds)) / 0.2
    np.testing.assert_allclose(polynomial_kernel(x, degree=3, gamma=1) @ alpha, log_odds, atol=1e-5)


def test_pair_log_odds_match_binary_model():
    x, y = load_iris(return_X_y=True)
    estimator = KernelLogisticRegression(gamma=0.3)
    three_class_log_odds = estimator.fit(x, y).model_.compute_log_odds(x)
    np.testing.assert_allclose(
        three_class_log_odds[:, 2:], estimator.fit(x[y > 0], y[y > 0]).model_.compute_log_odds(x), atol=1e-5
    )


def test_couple_log_odds_recovers_consistent_probabilities():
    log_odds = np.log([[0.5 / 0.3, 0.5 / 0.2, 0.3 / 0.2]])
    np.testing.assert_allclose(couple_log_odds(log_odds, np.array([10.0, 20, 70])), [[0.5, 0.3, 0.2]])


@settings(max_examples=50, deadline=None, derandomize=True)
@given(arrays(float, 10, elements=st.floats(-8, 8)), arrays(float, 5, elements=st.floats(1, 100)))
def test_couple_log_odds_solves_score_equation(log_odds, sizes):
    p = couple_log_odds(log_odds[None], sizes)[0]
    r = np.full((5, 5), 0.5)
    i, j = np.triu_indices(5, 1)
    r[i, j], r[j, i] = expit(log_odds), expit(-log_odds)
    n = sizes[:, None] + sizes
    np.testing.assert_allclose((n * p[:, None] / (p[:, None] + p)).sum(axis=1), (n * r).sum(axis=1), rtol=1e-3)
    assert p.sum() == pytest.approx(1)


@pytest.fixture(scope="module")
def digits():
    x, y = load_digits(return_X_y=True)
    return x.astype(np.float32), y.astype(str)


@pytest.fixture(scope="module")
def tuned_model(digits):
    x, y = digits
    return fit_model(x[:1100], y[:1100], groups=np.arange(1100) // 130)  # about 130 digits per writer


def test_sparse_fit_approaches_exact_accuracy(digits):
    x, y = digits
    sparse = KernelLogisticRegression(n_landmarks=100).fit(x[:1100], y[:1100])
    assert len(sparse.model_.landmarks) == 100
    exact = KernelLogisticRegression(n_landmarks=1100).fit(x[:1100], y[:1100])
    assert sparse.score(x[1100:], y[1100:]) > exact.score(x[1100:], y[1100:]) - 0.02


def test_fit_model_is_calibrated_on_held_out_groups(digits, tuned_model):
    x, y = digits
    accuracy = np.mean(tuned_model.predict(x[1100:]) == y[1100:])
    assert accuracy > 0.93
    assert tuned_model.predict_proba(x[1100:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)


def test_inlier_p_values_separate_noise_from_held_out_digits(digits, tuned_model):
    noise = np.random.default_rng(0).uniform(0, 16, (50, 64))
    assert (tuned_model.compute_inlier_p_values(noise) < MIN_INLIER_P_VALUE).all()
    assert np.mean(tuned_model.compute_inlier_p_values(digits[0][1100:]) < MIN_INLIER_P_VALUE) < 0.02


def test_fit_model_uses_defaults_when_no_class_spans_groups():
    x, y = MOONS
    model = fit_model(x, y, groups=y)
    assert model.temperature == 1
    assert (model.compute_inlier_p_values(x) == 1).all()


def test_saved_model_round_trips_and_imports_no_scikit_learn(digits, tuned_model, tmp_path):
    tuned_model.save(tmp_path / "model.npz")
    loaded = Model.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict_proba(digits[0]), tuned_model.predict_proba(digits[0]))
    assert loaded.predict_proba(np.empty((0, 64))).shape == (0, 10)
    code = "import sys, mirkdd.classify.model; sys.exit('sklearn' in sys.modules or 'scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("parameters", [{"kernel": "cubic"}, {"penalty": 0}, {"gamma": -1}])
def test_fit_reports_invalid_parameter(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        KernelLogisticRegression(**parameters).fit(*MOONS)


def test_fit_warns_without_convergence():
    with pytest.warns(ConvergenceWarning):
        KernelLogisticRegression(max_iter=1).fit(*MOONS)
