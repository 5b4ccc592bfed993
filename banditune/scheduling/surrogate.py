"""The Gaussian process that models scores over parameters and, where there is one, a fidelity.

A score is ``trend + shared + own + error + noise``. The shared part has a Matérn kernel with a
length for each parameter. With a fidelity it varies along that too, so that a few long runs show
which early leads last; the own part is then what no neighbour tells of a run.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import ndtr

from banditune.scheduling.features import UNIT_VARIANCE
from banditune.scheduling.settings import Settings
from banditune.support.arrays import TINY, Floats, Ints

# Tuning starts near the last optimum, so a few steps of the optimiser are enough.
TUNING = {"maxfun": 10, "ftol": 1e-3}


class Sites(NamedTuple):
    """Where scores are taken: features, and with a fidelity the arm and a depth from 0 to 1."""

    features: Floats
    arms: Ints
    depth: Floats


def at_full_depth(features: Floats, arms: Ints | None = None) -> Sites:
    """Return the sites of these arms' final scores; by default, of arms that are not begun."""
    arms = np.full(len(features), -1) if arms is None else arms
    return Sites(features, arms, np.ones(len(features)))


class Surrogate:
    """Models one standardised value.

    Parameters
    ----------
    owners : ndarray of int
        The parameter that each feature belongs to, counted from 0.
    trend : float
        The weight of the quadratic trend.
    """

    def __init__(self, owners: Ints, settings: Settings, trend: float, has_fidelity: bool) -> None:
        self._settings, self._trend_weight, self._has_fidelity = settings, trend, has_fidelity
        owners = np.unique(owners, return_inverse=True)[1]
        n = int(owners.max(initial=-1)) + 1
        # Depth counts as one more feature, which is constant where there is no fidelity.
        self._owners = np.append(owners, n)
        lengths = [settings.length * math.sqrt(max(n, 1))] * n
        # The logarithms of the lengths, and of the sizes of the shared part, the own and the noise.
        self._logs = self._prior = np.log([*lengths, 2, 1, 2 * settings.noise, settings.noise])

    @property
    def noise(self) -> float:
        """The standard deviation of a score around its site's value."""
        return math.exp(self._logs[-1])

    def tune(self, seen: Sites, y: Floats, errors: Floats) -> None:
        """Move the lengths and sizes towards their most probable values."""
        inputs = _inputs(seen)
        by_feature = (inputs[:, None] - inputs).reshape(len(y) ** 2, -1) ** 2
        gaps = by_feature @ (self._owners[:, None] == np.unique(self._owners))
        shared_errors, fixed = self._split(errors)
        fixed += self._trend(seen, seen)
        own, identity = self._own(seen, seen), np.eye(len(y))

        def loss(logs: Floats) -> tuple[float, Floats]:
            weights, sizes = np.exp(-2 * logs[: gaps.shape[1]]), np.exp(2 * logs[gaps.shape[1] :])
            similar, slope = matern((gaps @ weights).reshape(identity.shape))
            parts = [sizes[0] * similar, sizes[1] * own, sizes[2] * identity]
            factor = inverse_factor(sum(parts, fixed + similar * shared_errors))
            precision = factor.T @ factor
            alpha = precision @ y
            residual = precision - np.outer(alpha, alpha)
            by_length = (residual * slope * (sizes[0] + shared_errors)).ravel() @ gaps * weights / 2
            gradient = np.append(by_length, [(residual * part).sum() for part in parts])
            z = logs - self._prior
            return (y @ alpha + z @ z) / 2 - np.log(factor.diagonal()).sum(), gradient + z

        bounds = self._prior[:, None] + [-2, 2]
        self._logs = minimize(
            loss, self._logs, jac=True, method="L-BFGS-B", bounds=bounds, options=TUNING
        ).x

    def fit(self, seen: Sites, y: Floats, errors: Floats) -> None:
        """Take the scores `y` at the first sites, with the covariance of all the sites' errors.

        Any further sites are pending. They count as known to score what is expected of them.
        """
        shared_errors, fixed = self._split(errors)
        similar = self._similarity(seen, seen)
        covariance = self._kernel(seen, seen, similar) + fixed + similar * shared_errors
        self._factor = inverse_factor(covariance + self.noise**2 * np.eye(len(errors)))
        self._seen, self._whitened = seen, self._factor[: len(y), : len(y)] @ y

    def predict(self, sites: Sites) -> tuple[Floats, Floats]:
        """Return the mean and the spread at each site."""
        similar = self._similarity(sites, self._seen)
        projected = self._kernel(sites, self._seen, similar) @ self._factor.T
        shared, own, _ = np.exp(2 * self._logs[-3:])
        prior = shared + own * self._own(sites, None) + self._trend(sites, None)
        variance = np.maximum(prior - (projected**2).sum(axis=1), TINY)
        return projected[:, : len(self._whitened)] @ self._whitened, np.sqrt(variance)

    def _split(self, errors: Floats) -> tuple[Floats, Floats]:
        """Split the errors' covariance into what similar arms share, and what each has alone."""
        share = self._settings.shared_luck
        return share * errors, np.diag((1 - share) * errors.diagonal())

    def _similarity(self, one: Sites, other: Sites) -> Floats:
        a, b = (_inputs(sites) * np.exp(-self._logs[self._owners]) for sites in (one, other))
        return matern((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T)[0]

    def _kernel(self, one: Sites, other: Sites, similar: Floats) -> Floats:
        shared, own, _ = np.exp(2 * self._logs[-3:])
        return shared * similar + own * self._own(one, other) + self._trend(one, other)

    def _own(self, one: Sites, other: Sites | None) -> Any:
        """Each run has a level and a slope of its own. With no `other`, return the diagonal."""
        if not self._has_fidelity:
            return 0.0
        if other is None:
            return 1 / 2 + 2 * one.depth**2
        return (one.arms[:, None] == other.arms) * (1 / 2 + 2 * np.outer(one.depth, other.depth))

    def _trend(self, one: Sites, other: Sites | None) -> Any:
        """Return the kernel of a random line in depth or, with no fidelity, a quadratic form."""

        def products(a: Floats, b: Floats) -> Floats:
            return (a * a).sum(axis=1) if other is None else a @ b.T

        if self._has_fidelity:
            # A quadratic form would carry the early scores' pattern to the end, where it misleads.
            return 1 + 2 * products(one.depth[:, None], (other or one).depth[:, None])
        a, b = one.features - 1 / 2, (other or one).features - 1 / 2
        return self._trend_weight * (products(a, b) / (UNIT_VARIANCE * max(a.shape[1], 1))) ** 2


def _inputs(sites: Sites) -> Floats:
    return np.column_stack([sites.features, sites.depth])


def matern(squared: Floats) -> tuple[Floats, Floats]:
    """Return the Matérn 5/2 kernel, and minus twice its slope in the squared distance."""
    root = np.sqrt(5 * np.maximum(squared, 0))
    decay = np.exp(-root)
    return (1 + root + root * root / 3) * decay, 5 / 3 * (1 + root) * decay


def inverse_factor(covariance: Floats) -> Floats:
    """Return the inverse of the lower Cholesky factor."""
    factor, failure = lapack.dpotrf(covariance, lower=1, clean=1)
    if failure:
        # Rounding has made an eigenvalue negative, so all are raised by twice as much.
        lift = TINY * covariance.trace() - 2 * min(np.linalg.eigvalsh(covariance)[0], 0)
        factor = np.linalg.cholesky(covariance + lift * np.eye(len(covariance)))
    return lapack.dtrtri(factor, lower=1)[0]


def expected_excess(mean: Any, spread: Any) -> Any:
    """Return ``E[max(X, 0)]`` for a normal X."""
    with np.errstate(all="ignore"):
        z = np.nan_to_num(mean / spread)
        return mean * ndtr(z) + spread * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
