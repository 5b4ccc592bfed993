"""A small Gaussian process that says where in a region a better arm is likely."""

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import ndtr

from banditune.scheduling.settings import Settings
from banditune.support.arrays import Floats, Ints


def matern(squared: Floats) -> tuple[Floats, Floats]:
    """Return the Matérn 5/2 kernel, and minus twice its slope in the squared distance."""
    root = np.sqrt(5 * np.maximum(squared, 0))
    decay = np.exp(-root)
    return (1 + root + root * root / 3) * decay, 5 / 3 * (1 + root) * decay


def inverse_factor(covariance: Floats) -> Floats:
    """Return the inverse of the lower Cholesky factor."""
    return lapack.dtrtri(lapack.dpotrf(covariance, lower=1, clean=1)[0], lower=1)[0]


class Surrogate:
    """Has a length scale for each parameter; `owners` says which one each feature belongs to.

    `trend` is the weight of a quadratic trend beneath the Matérn kernel.
    """

    def __init__(self, owners: Ints, settings: Settings, trend: float = 0) -> None:
        self._owners, self._shared = np.unique(owners, return_inverse=True)[1], settings.shared_luck
        self._trend_weight = trend
        n = len(set(owners.tolist()))
        length = settings.length_per_root_dimension * math.sqrt(max(n, 1))
        self._logs = self._prior = np.log([*[length] * n, settings.nugget])
        # The nugget is a variance, so its logarithm varies twice as widely.
        self._widths = settings.prior_width * np.array([*[1] * n, 2])

    def _errors(self, noise: Floats) -> tuple[Floats, Floats]:
        """Split the covariance of the estimates' errors: a factor on the kernel, and a diagonal.

        Two similar arms err alike about the folds that neither has played.
        """
        return 1 + self._shared * noise, (1 - self._shared) * noise.diagonal()

    def _trend(self, A: Floats, B: Floats) -> Floats:
        """Return the kernel of a random quadratic form about the region's centre."""
        return self._trend_weight * ((A - 0.5) @ (B - 0.5).T * (12 / A.shape[1])) ** 2

    def tune(self, X: Floats, y: Floats, noise: Floats) -> None:
        """Move the length scales and the nugget towards their most probable values."""
        by_feature = (X[:, None] - X[None]).reshape(-1, X.shape[1]) ** 2
        gaps = by_feature @ (self._owners[:, None] == np.arange(len(self._logs) - 1))

        boost, own = self._errors(noise)
        trend = self._trend(X, X)

        def loss(logs: Floats) -> tuple[float, Floats]:
            weights, nugget = np.exp(-2 * logs[:-1]), math.exp(logs[-1])
            kernel, slope = matern((gaps @ weights).reshape(len(X), len(X)))
            factor = inverse_factor(kernel * boost + trend + np.diag(own + nugget))
            precision = factor.T @ factor
            alpha = precision @ y
            residual = precision - np.outer(alpha, alpha)
            gradient = np.append(
                (residual * slope * boost).ravel() @ gaps * weights, residual.trace() * nugget
            )
            z = (logs - self._prior) / self._widths
            value = (y @ alpha + z @ z) / 2 - np.log(factor.diagonal()).sum()
            return value, gradient / 2 + z / self._widths

        bounds = np.column_stack([self._prior - 3 * self._widths, self._prior + 3 * self._widths])
        options = {"maxfun": 10, "ftol": 1e-3}
        result = minimize(
            loss, self._logs, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        self._logs = result.x

    def expected_improvement(self, X: Floats, y: Floats, noise: Floats, new: Floats) -> Floats:
        """Return how far each row of `new` is expected to rise above the best of X."""
        mean, spread = self.predict(X, y, noise, new)
        return expected_excess(mean[len(X) :] - mean[: len(X)].max(), spread[len(X) :])

    def predict(self, X: Floats, y: Floats, noise: Floats, new: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the spread at the rows of X, and then at those of `new`."""
        n, points = len(X), np.vstack([X, new])
        scaled = points * np.exp(-self._logs[self._owners])
        norms = (scaled * scaled).sum(axis=1)
        kernel = matern(norms[:, None] + norms[:n] - 2 * scaled @ scaled[:n].T)[0]
        trend, (boost, own) = self._trend(points, X), self._errors(noise)
        nugget = np.diag(own + math.exp(self._logs[-1]))
        factor = inverse_factor(kernel[:n] * boost + trend[:n] + nugget)
        projected = (kernel + trend) @ factor.T
        prior = 1 + self._trend_weight * (12 * ((points - 0.5) ** 2).mean(axis=1)) ** 2
        variance = np.maximum(prior - (projected**2).sum(axis=1), 1e-9)
        return projected @ (factor @ y), np.sqrt(variance)


def expected_excess(mean: Any, spread: Any) -> Any:
    """Return ``E[max(X, 0)]`` for a normal X."""
    with np.errstate(all="ignore"):
        z = np.nan_to_num(mean / spread)
        return mean * ndtr(z) + spread * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
