"""How the running mean of good arms moves as they play K folds in one order.

Under ``score = arm + fold + noise``, the step from k to k + 1 folds is a drift common to all arms
plus independent noise of variance ``σ² / (k·(k + 1))``. So an arm with n folds is estimated at its
running mean plus the drifts still to come, with the spread ``σ·sqrt(1/n − 1/K)``, widened by what
is unknown about the drifts.

Drift and σ are measured on the best arms that took each step, since bad arms would inflate them.
Those arms earned their later folds by a good start, so the drift also corrects a lucky start.
"""

import math
from typing import NamedTuple

import numpy as np

from banditune.beliefs.protocol import Floats

# How many of the best arms measure each step: enough for a variance, few enough to be alike.
WITNESSES = 10
# While witnesses are few, some are bad arms. One that is further behind the best than this many
# times the spread between folds counts less, with the square of its gap.
NEAR = 3.0
# Until arms have been compared, σ is taken as this share of the spread between folds, which
# counts for one observation.
PRIOR_NOISE = 0.5
# A group's or a step's own σ is pulled towards the pooled one by this many observations.
POOL_WEIGHT = 4.0
# A group's own drift is pulled towards the pooled one by this many arms.
DRIFT_WEIGHT = 0.5
POOLED = 0


class Outlook(NamedTuple):
    """What is still to come, by group (rows, pooled first) and by folds played (0 to K)."""

    drift: Floats
    spread: Floats
    noise: float
    evidence: int


class Drift:
    """Collects the steps of the arms' running means; `least_noise` is a floor under σ."""

    def __init__(self, n_folds: int, n_rows: int, least_noise: float) -> None:
        self._least_noise = least_noise
        # For each group and step, the witnesses' running means after it, their steps and ladders.
        self._levels = np.full((n_rows, n_folds, WITNESSES), -np.inf)
        self._steps = np.zeros(self._levels.shape)
        self._ladders = np.full(self._levels.shape, -1)
        steps = np.arange(n_folds)
        self._step_variance = 1 / np.maximum(steps * (steps + 1), 1)
        self._outlook: Outlook | None = None

    def add(self, row: int, step: int, before: float, after: float, ladder: int) -> None:
        """Take one arm's running mean on `step` folds, and on one more."""
        for key in (POOLED, step), (row, step):
            levels, steps, ladders = self._levels[key], self._steps[key], self._ladders[key]
            place = levels.argmin()
            if after <= levels[place]:
                continue
            # Twins, such as two depth limits that no tree reaches, would make σ look like zero.
            twins = (ladders == ladder) | ((levels == after) & (steps == after - before))
            place = twins.argmax() if twins.any() else place
            if after > levels[place]:
                levels[place], steps[place], ladders[place] = after, after - before, ladder
                self._outlook = None

    @property
    def outlook(self) -> Outlook:
        """The same object for as long as nothing changes."""
        if self._outlook is None:
            self._outlook = self._summarise()
        return self._outlook

    def _moments(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Return each step's weighted count, mean and sum of squares; each row's fold variance."""
        present = self._levels > -np.inf
        best = self._levels.argmax(axis=2)[..., None]
        best_steps = np.take_along_axis(self._steps, best, axis=2)[..., 0]
        known = np.maximum(present[..., 0].sum(axis=1), 1)
        between_folds = (best_steps**2 / self._step_variance).sum(axis=1) / known
        levels = np.where(present, self._levels, 0)
        gaps = np.take_along_axis(levels, best, axis=2) - levels
        reach = (NEAR**2 * between_folds + self._least_noise**2)[:, None, None]
        weights = present * reach / np.maximum(gaps**2, reach)
        count = weights.sum(axis=2)
        mean = (weights * self._steps).sum(axis=2) / np.maximum(count, 1)
        squares = (weights * (self._steps - mean[..., None]) ** 2).sum(axis=2)
        return count, mean, squares / self._step_variance, between_folds

    def _summarise(self) -> Outlook:
        count, mean, squares, between_folds = self._moments()
        freedom = np.maximum(count - 1, 0)
        evidence = int(np.count_nonzero(self._levels[POOLED, :, 1:] > -np.inf))
        prior = PRIOR_NOISE**2 * between_folds[POOLED]
        pooled = (squares[POOLED].sum() + prior) / (freedom[POOLED].sum() + 1)
        noise = max(math.sqrt(pooled), self._least_noise)

        def pull(own_squares: Floats, own_freedom: Floats) -> Floats:
            return (own_squares + POOL_WEIGHT * pooled) / (own_freedom + POOL_WEIGHT)

        by_group = pull(squares.sum(axis=1), freedom.sum(axis=1))
        by_step = pull(squares[POOLED], freedom[POOLED]) / noise**2 * self._step_variance
        variance = np.outer(by_group, by_step) * (1 + 1 / (count + 1))
        drift = (count * mean + DRIFT_WEIGHT * mean[POOLED]) / (count + DRIFT_WEIGHT)
        return Outlook(_still_to_come(drift), np.sqrt(_still_to_come(variance)), noise, evidence)


def _still_to_come(steps: Floats) -> Floats:
    """Return, for each number of folds played from 0 to K, the sum of the remaining steps."""
    remaining = np.zeros((len(steps), steps.shape[1] + 1))
    remaining[:, :-1] = steps[:, ::-1].cumsum(axis=1)[:, ::-1]
    return remaining
