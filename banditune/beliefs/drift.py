"""How the running mean of good arms moves as they play K folds in one order.

Under ``score = arm + fold + noise``, the step from k to k + 1 folds is a drift common to all arms
plus independent noise of variance ``σ² / (k·(k + 1))``. So an arm with n folds is estimated at its
running mean plus the drifts still to come, with the spread ``σ·sqrt(1/n − 1/K)``, widened by what
is unknown about the drifts.

Drift and σ are measured on the best arms that took each step, since bad arms would inflate them.
Those arms earned their later folds by a good start, so the drift also corrects a lucky start.
"""

import math
from bisect import insort
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# How many of the best arms measure each step: enough for a variance, few enough to be alike.
WITNESSES = 10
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
        self._witnesses: dict[tuple[int, int], list[tuple[float, float, Hashable]]] = {}
        # The count, mean and sum of squares of each step.
        self._moments = np.zeros((3, n_rows, n_folds))
        steps = np.arange(n_folds)
        self._step_variance = 1 / np.maximum(steps * (steps + 1), 1)
        self._outlook: Outlook | None = None

    def add(self, row: int, step: int, before: float, after: float, ladder: Hashable) -> None:
        """Take one arm's running mean on `step` folds, and on one more."""
        entry = after, after - before, ladder
        for key in (POOLED, step), (row, step):
            best = self._witnesses.setdefault(key, [])
            # Twins, such as two depth limits that no tree reaches, would make σ look like zero.
            twin = next((old for old in best if old[2] == ladder or old[:2] == entry[:2]), None)
            rival = twin or (best[0] if len(best) == WITNESSES else None)
            if rival:
                if rival[0] >= after:
                    continue
                best.remove(rival)
            insort(best, entry, key=lambda witness: witness[0])
            mean = sum(witness[1] for witness in best) / len(best)
            squares = sum((witness[1] - mean) ** 2 for witness in best) / self._step_variance[step]
            self._moments[:, *key] = len(best), mean, squares
            self._outlook = None

    @property
    def outlook(self) -> Outlook:
        """The same object for as long as nothing changes."""
        if self._outlook is None:
            self._outlook = self._summarise()
        return self._outlook

    def _summarise(self) -> Outlook:
        count, mean, squares = self._moments
        freedom = np.maximum(count - 1, 0)
        evidence = int(freedom[POOLED].sum())
        known = max(np.count_nonzero(count[POOLED]), 1)
        between_folds = (mean[POOLED] ** 2 / self._step_variance).sum() / known
        pooled = (squares[POOLED].sum() + PRIOR_NOISE**2 * between_folds) / (evidence + 1)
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
