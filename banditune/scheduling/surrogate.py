"""The Gaussian process that models scores over parameters and, where there is one, a fidelity.

A score is ``shared + trend + error + noise``. The shared part has a Matérn kernel with a length for
each parameter. The trend is a quadratic form, in which those with long lengths count little.

With a fidelity, the shared part varies along that too, so that a few long runs show which early
leads last. A quadratic form would carry the early scores' pattern to the end, where it misleads.
So the trend is then a line in depth that all runs have, and a further one for each run.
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
# No length or size moves further than this from its prior, in natural logarithms.
FURTHEST = 4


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
    """

    def __init__(self, owners: Ints, settings: Settings, has_fidelity: bool) -> None:
        self._settings, self._has_fidelity = settings, has_fidelity
        owners = np.unique(owners, return_inverse=True)[1]
        n = int(owners.max(initial=-1)) + 1
        # Depth counts as one more feature, which is constant where there is no fidelity.
        self._owners = np.append(owners, n)
        self._members = (self._owners[:, None] == np.arange(n + 1)).astype(float)
        lengths = [settings.length * math.sqrt(max(n, 1))] * n
        sizes = [settings.trend, settings.noise]
        if has_fidelity:
            sizes = [2 * settings.step_noise, settings.step_noise]
        # The logarithms of the lengths, and of the sizes of the shared part, the trend and noise.
        self._logs = self._prior = np.log([*lengths, 2, 1, *sizes])

    @property
    def noise(self) -> float:
        """The standard deviation of a score around its site's value."""
        return math.exp(self._logs[-1])

    def tune(self, seen: Sites, y: Floats, errors: Floats) -> None:
        """Move the lengths and sizes towards their most probable values."""
        inputs, centred, members = _inputs(seen), seen.features - 1 / 2, self._members
        gaps = (inputs[:, None] - inputs).reshape(len(y) ** 2, -1) ** 2 @ members
        shared_errors, fixed = self._split(errors)
        fixed += self._common(seen, seen)
        identity = np.eye(len(y))

        def loss(logs: Floats) -> tuple[float, Floats]:
            weights, sizes = np.exp(-2 * logs[:-3]), np.exp(2 * logs[-3:])
            similar, slope = matern((gaps @ weights).reshape(identity.shape))
            trend, by_product = self._trend(seen, seen, logs)
            parts = [sizes[0] * similar, sizes[1] * trend, sizes[2] * identity]
            factor = inverse_factor(sum(parts, fixed + similar * shared_errors))
            precision = factor.T @ factor
            alpha = precision @ y
            residual = precision - np.outer(alpha, alpha)
            by_length = (residual * slope * (sizes[0] + shared_errors)).ravel() @ gaps * weights / 2
            # A length also acts through its parameter's share in the trend.
            shares = _shares(logs)
            by_share = (residual * by_product @ centred * centred).sum(axis=0) @ members[:-1, :-1]
            by_length[:-1] -= sizes[1] * shares * (by_share - by_share @ shares) / UNIT_VARIANCE
            gradient = np.append(by_length, [(residual * part).sum() for part in parts])
            z = logs - self._prior
            return (y @ alpha + z @ z) / 2 - np.log(factor.diagonal()).sum(), gradient + z

        bounds = self._prior[:, None] + [-FURTHEST, FURTHEST]
        self._logs = minimize(
            loss, self._logs, jac=True, method="L-BFGS-B", bounds=bounds, options=TUNING
        ).x

    def fit(self, seen: Sites, y: Floats, errors: Floats) -> None:
        """Take the scores `y` at the first sites, with the covariance of all the sites' errors.

        Any further sites are pending. They count as known to score what is expected of them.
        """
        shared_errors, fixed = self._split(errors)
        similar = self._similarity(seen, seen)
        self._prior_covariance = self._kernel(seen, seen, similar)
        covariance = self._prior_covariance + fixed + similar * shared_errors
        self._factor = inverse_factor(covariance + self.noise**2 * np.eye(len(errors)))
        self._seen, self._whitened = seen, self._factor[: len(y), : len(y)] @ y

    def fitted_means(self) -> Floats:
        """Return the mean at each of the sites that `fit` took."""
        projected = self._prior_covariance @ self._factor.T
        return projected[:, : len(self._whitened)] @ self._whitened

    def predict(self, sites: Sites) -> tuple[Floats, Floats]:
        """Return the mean and the spread at each site."""
        similar = self._similarity(sites, self._seen)
        projected = self._kernel(sites, self._seen, similar) @ self._factor.T
        variance = np.maximum(self._kernel(sites, None, 1) - (projected**2).sum(axis=1), TINY)
        return projected[:, : len(self._whitened)] @ self._whitened, np.sqrt(variance)

    def _split(self, errors: Floats) -> tuple[Floats, Floats]:
        """Split the errors' covariance into what similar arms share, and what each has alone."""
        share = self._settings.shared_luck
        return share * errors, np.diag((1 - share) * errors.diagonal())

    def _similarity(self, one: Sites, other: Sites) -> Floats:
        a, b = (_inputs(sites) * np.exp(-self._logs[self._owners]) for sites in (one, other))
        return matern((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T)[0]

    def _kernel(self, one: Sites, other: Sites | None, similar: Any) -> Floats:
        """With no `other`, this and its parts return the diagonal for `one`."""
        shared, trend, _ = np.exp(2 * self._logs[-3:])
        own = trend * self._trend(one, other, self._logs)[0]
        return shared * similar + own + self._common(one, other)

    def _common(self, one: Sites, other: Sites | None) -> Any:
        """Return the kernel of the line in depth that all runs have."""
        return 1 + 2 * _depths(one, other) if self._has_fidelity else 0.0

    def _trend(self, one: Sites, other: Sites | None, logs: Floats) -> tuple[Floats, Any]:
        """Return the trend's kernel, and its slope in the weighted product of the features."""
        if self._has_fidelity:
            is_same_run = other is None or one.arms[:, None] == other.arms
            return is_same_run * (1 / 2 + 2 * _depths(one, other)), 0.0
        a, b = one.features - 1 / 2, (other or one).features - 1 / 2
        a = a * _shares(logs)[self._owners[:-1]] / UNIT_VARIANCE
        product = (a * b).sum(axis=1) if other is None else a @ b.T
        return product**2 + product, 2 * product + 1


def _depths(one: Sites, other: Sites | None) -> Floats:
    return one.depth**2 if other is None else np.outer(one.depth, other.depth)


def _shares(logs: Floats) -> Floats:
    """Return each parameter's weight in the trend, which is its inverse squared length, scaled."""
    weights = np.exp(-2 * logs[:-4])
    return weights / weights.sum()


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
