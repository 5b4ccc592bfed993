"""The belief behind ``objective="max"``."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from banditune.beliefs.learner import Learner, untried_first
from banditune.support.arrays import Floats

# The tail is fitted to this many of an arm's best rewards: few enough that a tuner's bad trials,
# and its early ones, play no part.
TAIL_SIZE = 5
# No pull is taken for cheaper than this share of the dearest, so a free arm cannot take them all.
MIN_RELATIVE_COST = 1e-4


class RecordChance(Learner):
    """Each arm's chance of beating the best reward so far, per unit of cost, for one bandit.

    Of an arm's n rewards, the k best lie above the next one, u, by S in all. With an exponential
    tail of unknown rate, the next reward beats the record with chance
    ``k / (n + 1) · (1 + d / (S + d / sqrt(n)))^−(k + 1)``, where ``d = record − u``. The term
    ``d / sqrt(n)`` is the prior: an arm with few pulls is never ruled out, however far behind.

    Policies read the log of that chance over the arm's mean cost. `estimate` holds each arm's
    best reward.
    """

    @property
    def mean(self) -> Floats:
        """The log of the chance of a record per unit of cost."""
        return self._log_hits - self._log_price - np.log1p(self.seen + self.pending)

    @property
    def scale(self) -> float:
        """One pull tells a log chance to within about one."""
        return 1.0

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return a plausible `mean` for each arm, and infinity for those never pulled."""
        return untried_first(super().draw(rng), self.count)

    def spend(self, index: int, cost: float, rewarded: bool) -> None:
        """Take the cost of a pull; that of a failure makes the arm's rewards dearer."""
        self._spent[index] += cost
        if rewarded:
            self._priced[index] += 1
        price = self._spent / np.maximum(self._priced, 1)
        if dearest := price.max():
            known = (self._priced > 0) | (price > 0)
            price[~known] = price[known].min()
            self._log_price = np.log(np.maximum(price / dearest, MIN_RELATIVE_COST))

    def add_arm(self, arms: Sequence[Hashable], context_shape: tuple[int, ...] | None) -> None:
        """Make room for one arm, priced like any whose cost is not known."""
        super().add_arm(arms, context_shape)
        self.spend(len(arms), 0, rewarded=False)

    def lead(self, index: int) -> float:
        """Return an arm's lead in `mean`. A policy that learns is told this, and not the reward."""
        return self.mean[index] - self.mean.max()

    def _reset(self, arms: Sequence[Hashable], runs: tuple[int, ...]) -> None:
        super()._reset(arms, runs)
        self.estimate -= np.inf
        self._tops: list[list[float]] = [[] for _ in arms]
        self._threshold, self._excess, self._above, self._log_hits = np.zeros((4, len(arms)))
        self._spent, self._priced, self._log_price = np.zeros((3, len(arms)))

    def _absorb_many(self, arm: int, rewards: Floats, contexts: Any) -> None:
        for reward in np.sort(rewards)[-TAIL_SIZE - 1 :].tolist():
            self._absorb(arm, reward)

    def _absorb(self, cell: Any, reward: Any, n: int = 1) -> None:
        self._tops[cell] = top = sorted([*self._tops[cell], reward])[-TAIL_SIZE - 1 :]
        self.estimate[cell], self._threshold[cell] = top[-1], top[0]
        self._excess[cell] = sum(value - top[0] for value in top)
        # Ties do not count, so an arm that repeats the record soon stops being funded for it.
        self._above[cell] = sum(value > top[0] for value in top)

        seen = np.maximum(self.seen, 1)
        gap = np.where(self.seen, self.estimate.max() - self._threshold, 0)
        reach = np.maximum(self._excess + gap / np.sqrt(seen), np.finfo(float).tiny)
        log_tail = -np.minimum(seen, TAIL_SIZE + 1) * np.log1p(gap / reach)
        self._log_hits = np.log(np.maximum(self._above, 1 / seen)) + log_tail
