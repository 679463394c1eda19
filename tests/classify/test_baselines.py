import numpy as np
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from mirkdd.classify.baselines import BayesianNetwork, LocallyWeighted
from mirkdd.classify.whitening import compute_whitening_matrix


@parametrize_with_checks([BayesianNetwork(), LocallyWeighted()])
def test_baselines_pass_estimator_checks(estimator, check):
    check(estimator)


def test_bayesian_network_recovers_dependency_chain():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    x = rng.normal(size=(2000, 3)) * [1, 0.3, 0.3]
    x[:, 2] += x[:, 0]
    x[:, 1] += x[:, 2] * (0.9 - 0.6 * y)
    network = BayesianNetwork(smoothing=0).fit(x, y)
    assert list(network.parents_[1:]) == [2, 0]
    np.testing.assert_allclose(network.slopes_[:, 1:], [[0.9, 1], [0.3, 1]], atol=0.04)


def test_locally_weighted_matches_weighted_ridge():
    x = np.random.default_rng(0).normal(size=(30, 4))
    y = x[:, 0] > 0
    distances = np.linalg.norm(x, axis=1)
    ridge = Ridge(alpha=0.1).fit(x / distances.max(), y, sample_weight=1.01 - distances / distances.max())
    np.testing.assert_allclose(LocallyWeighted().fit(x, y).predict_proba(np.zeros((1, 4)))[0, 1], ridge.intercept_)


def test_whitening_matrix_shrinks_within_class_variance():
    x = np.array([[3, 0], [-3, 0], [0, 1], [0, -1], [53, 0], [47, 0], [50, 1], [50, -1]], float)
    np.testing.assert_allclose(
        compute_whitening_matrix(x, np.repeat(["a", "b"], 4)), np.diag([7**-0.5, 3**-0.5]), atol=1e-12
    )
