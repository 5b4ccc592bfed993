from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern

from banditune.scheduling.settings import Settings
from banditune.scheduling.surrogate import Sites, Surrogate, at_full_depth, inverse_factor


def fitted(sites, y, *, tuned=True, has_fidelity=False):
    model = Surrogate(np.arange(sites.features.shape[1]), Settings(), has_fidelity)
    errors = np.zeros((len(sites.arms),) * 2)
    if tuned:
        model.tune(sites, y, errors)
    model.fit(sites, y, errors)
    return model


def test_predictions_match_scikit_learns_gaussian_process():
    rng = np.random.default_rng(0)
    X, y, new = rng.random((20, 4)), rng.normal(size=20), rng.random((50, 4))
    product = 3 * DotProduct(0, "fixed")
    kernel = Matern(2 * Settings.length, nu=2.5) + Settings.trend**2 * (product**2 + product)
    process = GaussianProcessRegressor(kernel, alpha=Settings.noise**2, optimizer=None)
    expected = process.fit(X - 0.5, y).predict(new - 0.5, return_std=True)
    model = fitted(at_full_depth(X), y, tuned=False)
    np.testing.assert_allclose(model.predict(at_full_depth(new)), expected, atol=1e-7)


@pytest.mark.parametrize("has_fidelity", [False, True])
def test_the_gradient_for_tuning_matches_finite_differences(has_fidelity, monkeypatch):
    def compare(loss, start, **options):
        point = start + rng.normal(0, 0.3, len(start))
        expected = approx_fprime(point, lambda logs: loss(logs)[0], 1e-7)
        np.testing.assert_allclose(loss(point)[1], expected, rtol=1e-3, atol=1e-3)
        compared.append(point)
        return SimpleNamespace(x=start)

    rng, compared = np.random.default_rng(0), []
    monkeypatch.setattr("banditune.scheduling.surrogate.minimize", compare)
    sites = Sites(rng.random((12, 4)), np.arange(12) // 2, rng.random(12) ** has_fidelity)
    model = Surrogate(np.array([0, 1, 1, 2]), Settings(), has_fidelity)
    model.tune(sites, rng.normal(size=12), 0.1 * np.eye(12) + 0.05)
    assert compared


def test_tuning_learns_to_ignore_a_parameter_that_does_nothing():
    X = np.random.default_rng(0).random((40, 2))
    sites, y = at_full_depth(X), np.sin(7 * X[:, 0])
    # Here the first parameter is at its worst, but the second is far from anything seen.
    new = at_full_depth(np.array([[0.67, 2.0]]))
    before, after = (fitted(sites, y, tuned=tuned).predict(new)[0] + 1 for tuned in (False, True))
    assert abs(after) < abs(before) / 2


def test_a_pending_site_narrows_the_spread_and_leaves_the_mean():
    X, y = np.array([[0.1], [0.4], [0.9]]), np.array([1.0, -1.0])
    known, pending = (fitted(at_full_depth(rows), y, tuned=False) for rows in (X[:2], X))
    (mean, spread), (same, narrow) = (m.predict(at_full_depth(X[2:])) for m in (known, pending))
    assert same == pytest.approx(mean)
    assert narrow < spread / 3


def test_a_few_long_runs_show_that_an_early_lead_reverses():
    x = np.linspace(0, 1, 12)
    arms = np.r_[0:12, 0, 4, 7, 11]
    depth = np.r_[np.zeros(12), np.ones(4)]
    y = (2 * depth - 1) * (2 * x[arms] - 1)
    model = fitted(Sites(x[arms, None], arms, depth), y, has_fidelity=True)
    mean, _ = model.predict(at_full_depth(x[:, None], np.arange(12)))
    assert mean == pytest.approx(2 * x - 1, abs=0.2)


def test_a_covariance_that_cannot_be_factorised_is_mended_and_not_ignored():
    covariance = np.ones((5, 5)) - 1e-7 * np.eye(5)
    factor = np.linalg.inv(inverse_factor(covariance))
    np.testing.assert_allclose(factor @ factor.T, covariance, atol=1e-6)
