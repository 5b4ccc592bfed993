import numpy as np
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern

from banditune.scheduling.settings import Settings
from banditune.scheduling.surrogate import Surrogate


def test_expected_improvement_matches_scikit_learns_gaussian_process():
    rng = np.random.default_rng(0)
    X, y, new = rng.random((20, 4)), rng.normal(size=20), rng.random((50, 4))
    kernel = Matern(2 * Settings.length_per_root_dimension, nu=2.5)
    kernel += Settings.trend * 3**2 * DotProduct(0, "fixed") ** 2
    process = GaussianProcessRegressor(kernel, alpha=Settings.nugget, optimizer=None)
    process.fit(X - 0.5, y)
    mean, spread = process.predict(new - 0.5, return_std=True)
    z = (mean - process.predict(X - 0.5).max()) / spread
    actual = Surrogate(np.arange(4), Settings(), Settings.trend).expected_improvement(
        X, y, np.zeros((20, 20)), new
    )
    np.testing.assert_allclose(actual, spread * (z * norm.cdf(z) + norm.pdf(z)), atol=1e-9)


def test_tuning_learns_to_ignore_a_parameter_that_does_nothing():
    rng = np.random.default_rng(0)
    X = rng.random((40, 2))
    y, noise = np.sin(7 * X[:, 0]), 0.01 * np.eye(40)
    model = Surrogate(np.arange(2), Settings())
    # Where the first parameter is at its worst, but the second is far from anything seen.
    new = np.array([[0.67, 2.0]])
    before = model.expected_improvement(X, y, noise, new)
    model.tune(X, y, noise)
    assert model.expected_improvement(X, y, noise, new) < before / 5
