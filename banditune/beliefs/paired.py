"""What is known of each arm's mean over K folds that all arms play in one order.

Under ``score = arm + fold + noise``, the step that an arm's running mean takes from k to k + 1
folds is a drift common to all arms plus independent noise of variance ``σ² / (k·(k + 1))``. So an
arm with n folds is estimated at its running mean plus the drifts still to come, with the spread
``σ·sqrt(1/n − 1/K)``, widened by what is unknown about the drifts.

Drift and σ are measured on the best arms that took each step, since bad arms would inflate them.
Those arms earned their later folds by a good start, so the drift also corrects a lucky start.
"""

import math
from bisect import insort
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from banditune.arrays import Column

Floats = NDArray[np.float64]

# How many of the best arms measure each step: enough for a variance, few enough to be alike.
WITNESSES = 10
# Until arms have been compared, σ is taken as this share of the spread between folds ...
PRIOR_NOISE = 0.5
# ... which counts for this many observations.
PRIOR_WEIGHT = 1.0
# A group's or a step's own σ is pulled towards the pooled one by this many observations.
POOL_WEIGHT = 4.0
# A group's own drift is pulled towards the pooled one by this many arms.
DRIFT_WEIGHT = 0.5
# Scores are rounded to this grid, relative to the first, so that rescaling them, which moves
# their last bits, can neither make nor break a tie.
RESOLUTION = 2.0**-32
_POOLED = 0


class PairedFolds:
    """Estimates for a growing set of arms. Scores are held in units of the first one seen.

    Parameters
    ----------
    n_folds : int
    n_groups : int
        Arms of one group, such as a model family, find the same folds hard.
    """

    def __init__(self, n_folds: int, n_groups: int = 1) -> None:
        self.n_folds, self.unit = n_folds, 0.0
        self._running = Column(float)
        self._cell = Column(np.intp)
        self._ladder: list[Hashable] = []
        self._totals: list[float] = []
        self._witnesses: dict[tuple[int, int], list[tuple[float, float, Hashable]]] = {}
        # The count, mean and sum of squares of each step, pooled (row 0) and by group.
        self._moments = np.zeros((3, n_groups + 1, n_folds))
        steps = np.arange(n_folds)
        self._step_variance = 1 / np.maximum(steps * (steps + 1), 1)
        self._stale = True

    def add_arm(self, group: int, ladder: Hashable) -> None:
        """Add an unplayed arm. Arms of one `ladder` are so alike that they count as one witness."""
        self._running.append(-math.inf)
        self._cell.append((group + 1) * (self.n_folds + 1))
        self._ladder.append(ladder)
        self._totals.append(0.0)

    def observe(self, arm: int, score: float) -> float:
        """Take an arm's score on its next fold; return it in the belief's units."""
        self.unit = self.unit or abs(score)
        value = round(score / self.unit / RESOLUTION) * RESOLUTION if self.unit else 0.0
        group, played = divmod(int(self._cell.values[arm]), self.n_folds + 1)
        self._totals[arm] += value
        before, after = float(self._running.values[arm]), self._totals[arm] / (played + 1)
        self._running.values[arm] = after
        self._cell.values[arm] += 1
        if played:
            for row in (_POOLED, group):
                self._witness(row, played, (after, after - before, self._ladder[arm]))
        return value

    def retire(self, arm: int) -> None:
        """Rule an arm out for good."""
        self._running.values[arm] = -math.inf

    @property
    def mean(self) -> Floats:
        """Each arm's expected mean over all folds; −∞ if it is unplayed or retired."""
        self._refresh()
        return self._running.values + self._drift.take(self._cell.values)

    @property
    def spread(self) -> Floats:
        """The standard deviation of `mean`: zero once an arm has played every fold."""
        self._refresh()
        return self._spread.take(self._cell.values)

    @property
    def noise(self) -> float:
        """σ, pooled."""
        self._refresh()
        return self._noise

    @property
    def evidence(self) -> int:
        """The degrees of freedom behind σ."""
        self._refresh()
        return self._evidence

    def ease(self, position: int) -> float:
        """Return how far above an arm's mean its score on the fold at this position tends to be."""
        self._refresh()
        drift = self._drift[_POOLED]
        return float(position * drift[position] - (position + 1) * drift[position + 1])

    def _witness(self, row: int, step: int, entry: tuple[float, float, Hashable]) -> None:
        best = self._witnesses.setdefault((row, step), [])
        if len(best) == WITNESSES and entry[0] <= best[0][0]:
            return
        # Twins, such as two depth limits that no tree reaches, would make σ look like zero.
        twin = next((old for old in best if old[2] == entry[2] or old[:2] == entry[:2]), None)
        if twin is not None:
            if twin[0] >= entry[0]:
                return
            best.remove(twin)
        insort(best, entry, key=lambda witness: witness[0])
        del best[:-WITNESSES]
        mean = sum(witness[1] for witness in best) / len(best)
        squares = sum((witness[1] - mean) ** 2 for witness in best)
        self._moments[:, row, step] = len(best), mean, squares / self._step_variance[step]
        self._stale = True

    def _refresh(self) -> None:
        if not self._stale:
            return
        self._stale = False
        count, mean, squares = self._moments
        freedom = np.maximum(count - 1, 0)
        self._evidence = int(freedom[_POOLED].sum())
        between_folds = (mean[_POOLED] ** 2 / self._step_variance).sum() / max(
            np.count_nonzero(count[_POOLED]), 1
        )
        prior = PRIOR_WEIGHT * PRIOR_NOISE**2 * between_folds
        pooled = (squares[_POOLED].sum() + prior) / (self._evidence + PRIOR_WEIGHT)
        self._noise = max(math.sqrt(pooled), RESOLUTION)
        by_step = (squares[_POOLED] + POOL_WEIGHT * pooled) / (freedom[_POOLED] + POOL_WEIGHT)
        by_group = (squares.sum(axis=1) + POOL_WEIGHT * pooled) / (
            freedom.sum(axis=1) + POOL_WEIGHT
        )
        variance = np.outer(by_group, by_step) / self._noise**2
        drift = (count * mean + DRIFT_WEIGHT * mean[_POOLED]) / (count + DRIFT_WEIGHT)
        self._drift = _still_to_come(drift)
        self._spread = np.sqrt(
            _still_to_come(variance * self._step_variance * (1 + 1 / (count + 1)))
        )


def _still_to_come(steps: Floats) -> Floats:
    """Return, for each number of folds played from 0 to K, the sum of the remaining steps."""
    remaining = np.zeros((len(steps), steps.shape[1] + 1))
    remaining[:, :-1] = steps[:, ::-1].cumsum(axis=1)[:, ::-1]
    return remaining
