"""A Gaussian process over settings and steps together, which forecasts where a run will end.

A score is ``trend + shared + own + noise``, with steps on a log scale. The first two depend on the
settings too, and let a few long runs show which early leads last. The own part is what no neighbour
tells about a run.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from banditune.scheduling.surrogate import inverse_factor, matern
from banditune.support.arrays import Floats, Ints

# The medians of log-normal priors, for standardised scores: the length of a feature for each root
# of their number; the length in depth; the sizes of the shared part, the own part and the noise.
LENGTH, OTHER_PRIORS, PRIOR_WIDTH = 0.45, (1.5, 1.0, 0.2, 0.07), 0.7
# The prior spread of each coefficient of a feature in the trend.
EFFECT = 0.15


class Sites(NamedTuple):
    """Runs at some steps: their features, their depths from 0 to 1, and their arms."""

    features: Floats
    depth: Floats
    arms: Ints

    @property
    def inputs(self) -> Floats:
        return np.column_stack([self.features, self.depth])


class Forecast:
    """A model of scores by settings and depth. It must be given some by `condition`."""

    def __init__(self, n_features: int) -> None:
        length = LENGTH * np.sqrt(max(n_features, 1))
        self._logs = self._prior = np.log([*[length] * n_features, *OTHER_PRIORS])

    def tune(self, seen: Sites, y: Floats) -> None:
        """Find the most probable lengths and sizes. The result depends on the data alone."""
        gaps = (seen.inputs[:, None] - seen.inputs).reshape(len(y) ** 2, -1) ** 2
        own, trend, identity = _own(seen, seen), _trend(seen) @ _trend(seen).T, np.eye(len(y))

        def loss(logs: Floats) -> tuple[float, Floats]:
            weights, sizes = np.exp(-2 * logs[:-3]), np.exp(2 * logs[-3:])
            similar, slope = matern((gaps @ weights).reshape(own.shape))
            parts = [
                size * part for size, part in zip(sizes, (similar, own, identity), strict=True)
            ]
            factor = inverse_factor(sum(parts, trend))
            precision = factor.T @ factor
            alpha = precision @ y
            residual = precision - np.outer(alpha, alpha)
            by_length = (residual * slope).ravel() @ gaps * weights * sizes[0] / 2
            gradient = np.append(by_length, [np.vdot(residual, part) for part in parts])
            z = (logs - self._prior) / PRIOR_WIDTH
            value = (y @ alpha + z @ z) / 2 - np.log(factor.diagonal()).sum()
            return value, gradient + z / PRIOR_WIDTH

        bounds = self._prior[:, None] + [-3, 3]
        options = {"maxfun": 15, "ftol": 1e-3}
        self._logs = minimize(
            loss, self._prior, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x

    def condition(self, seen: Sites, y: Floats, awaited: Sites) -> None:
        """Take scores. Those that are `awaited` count as known to be what is expected."""
        self._seen = Sites._make(map(np.concatenate, zip(seen, awaited, strict=True)))
        covariance = self._kernel(self._seen, self._seen)
        self._factor = inverse_factor(covariance + self._noise * np.eye(len(covariance)))
        self._whitened = self._factor[: len(y), : len(y)] @ y

    def __call__(self, features: Floats, arms: Ints) -> tuple[Floats, Floats]:
        """Return the mean and the spread of some runs' last scores. A new arm's number is −1."""
        ends = Sites(features, np.ones(len(arms)), arms)
        projected = self._kernel(ends, self._seen) @ self._factor.T
        # Before any score, the runs' variances differ only by the trend's part.
        first, trend = Sites._make(column[:1] for column in ends), (_trend(ends) ** 2).sum(axis=1)
        prior = self._kernel(first, first).item() + trend - trend[0]
        variance = np.maximum(prior - (projected**2).sum(axis=1), 0)
        return projected[:, : len(self._whitened)] @ self._whitened, np.sqrt(variance + self._noise)

    @property
    def _noise(self) -> float:
        return float(np.exp(2 * self._logs[-1]))

    def _kernel(self, one: Sites, other: Sites) -> Floats:
        *lengths, shared, own, _ = np.exp(self._logs)
        similar = matern(cdist(one.inputs / lengths, other.inputs / lengths, "sqeuclidean"))[0]
        return shared**2 * similar + own**2 * _own(one, other) + _trend(one) @ _trend(other).T


def _own(one: Sites, other: Sites) -> Floats:
    """Each run has a level, a slope and a wander of its own."""
    wander = np.exp(-abs(one.depth[:, None] - other.depth))
    return (one.arms[:, None] == other.arms) * (
        0.3 + 2 * np.outer(one.depth, other.depth) + 0.3 * wander
    )


def _trend(sites: Sites) -> Floats:
    """Return the terms of a parabola in depth, and of one in each feature that tilts with depth.

    These carry what a parameter does across the whole space, which a few dozen arms could not show
    to the shared part.
    """
    depth, centred = sites.depth[:, None], 2 * sites.features - 1
    effects = EFFECT * np.hstack([centred, 1.5 * centred**2 - 0.5])
    return np.hstack([np.ones_like(depth), 2 * depth, (1 - depth) ** 2, effects, effects * depth])
