"""What is known of each arm's mean over K folds that all arms share."""

import math
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from banditune.arrays import Column
from banditune.beliefs.drift import POOLED, Drift, Floats, Outlook

# Scores are rounded to this grid, relative to the first, so that rescaling them, which moves
# their last bits, can neither make nor break a tie.
RESOLUTION = 2.0**-32


class PairedFolds:
    """Estimates for a growing set of arms. Scores are held in units of the first one seen.

    The folds form a cycle, which each arm plays from a *start* of its own. An arm is compared with
    those that began where it did, and with the finished ones.

    Parameters
    ----------
    n_folds : int
    n_groups : int
        Arms of one group, such as a model family, find the same folds hard.
    """

    def __init__(self, n_folds: int, n_groups: int = 1) -> None:
        self.n_folds, self.unit, self._n_rows = n_folds, 0.0, n_groups + 1
        self._running, self._cell, self._trace = Column(float), Column(np.intp), Column(np.int64)
        self._arms: list[tuple[int, int]] = []
        self._values: list[list[float]] = []
        self._finished: list[tuple[int, int]] = []
        self._drifts = {0: Drift(n_folds, self._n_rows, RESOLUTION)}
        self._outlooks: list[Outlook] = []

    def add_arm(self, group: int, ladder: int) -> None:
        """Add an unplayed arm. Arms of one `ladder` are so alike that they count as one witness."""
        self._running.append(-math.inf)
        self._cell.append((group + 1) * (self.n_folds + 1))
        self._arms.append((group + 1, ladder))
        self._values.append([])
        self._trace.append(0)

    def observe(self, arm: int, score: float, start: int = 0) -> float:
        """Take an arm's score on its next fold; return it in the belief's units."""
        self.unit = self.unit or abs(score)
        value = round(score / self.unit / RESOLUTION) * RESOLUTION if self.unit else 0.0
        if start not in self._drifts:
            self._drifts[start] = Drift(self.n_folds, self._n_rows, RESOLUTION)
            for finished in self._finished:
                self._replay(*finished, start)
        (row, ladder), values = self._arms[arm], self._values[arm]
        values.append(value)
        self._trace.values[arm] = hash((int(self._trace.values[arm]), value))
        before, after = float(self._running.values[arm]), sum(values) / len(values)
        self._running.values[arm] = after
        table = list(self._drifts).index(start)
        self._cell.values[arm] = (table * self._n_rows + row) * (self.n_folds + 1) + len(values)
        if len(values) > 1:
            self._drifts[start].add(row, len(values) - 1, before, after, ladder)
        if len(values) == self.n_folds:
            self._finished.append((arm, start))
            for other in self._drifts.keys() - {start}:
                self._replay(arm, start, other)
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
        """σ, the pooled spread of an arm's luck with a fold."""
        return self._drifts[0].outlook.noise

    @property
    def evidence(self) -> int:
        """The degrees of freedom behind σ."""
        return self._drifts[0].outlook.evidence

    def twins(self, arm: int) -> NDArray[np.bool_]:
        """Mark the other arms that have matched an arm's every score, on two folds or more."""
        traces = list(accumulate(self._values[arm], lambda *pair: hash(pair), initial=0))
        played = self._cell.values % (self.n_folds + 1)
        twins = (self._trace.values == np.take(traces, played, mode="clip")) & (played > 1)
        twins[arm] = False
        return twins

    def ease(self, position: int) -> float:
        """Return how far above an arm's mean its score on the fold at this position tends to be."""
        drift = self._drifts[0].outlook.drift[POOLED]
        return float(position * drift[position] - (position + 1) * drift[position + 1])

    def _replay(self, arm: int, start: int, other: int) -> None:
        """Let a finished arm bear witness as if it had begun at another start."""
        (row, ladder), values = self._arms[arm], self._values[arm]
        means = (np.roll(values, start - other).cumsum() / np.arange(1, len(values) + 1)).tolist()
        for step in range(1, len(means)):
            self._drifts[other].add(row, step, means[step - 1], means[step], ladder)

    def _refresh(self) -> None:
        outlooks = [drift.outlook for drift in self._drifts.values()]
        if list(map(id, outlooks)) != list(map(id, self._outlooks)):
            self._outlooks = outlooks
            self._drift = np.vstack([outlook.drift for outlook in outlooks])
            self._spread = np.vstack([outlook.spread for outlook in outlooks])
