"""Beliefs that average the rewards and need no prior."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from banditune.beliefs.checks import PerArm, check_number, per_arm
from banditune.beliefs.learner import ON_ARRAYS, ON_NUMBERS, Learner, untried_first
from banditune.beliefs.rare_rewards import POOLED_PULLS, RareRewards
from banditune.beliefs.summaries import length
from banditune.support.arrays import Floats, Ints

NO_CACHE: tuple[Any, int, list[Floats]] = None, 0, []


class _Average(Learner):
    """A belief with no prior: an arm without a reward could be worth anything."""

    _per_arm = ("initial",)
    initial: PerArm | None

    @property
    def mean(self) -> Floats:
        """The estimates; an arm that awaits its first reward is taken for an average one."""
        if self.step == self.n_rewards:
            return self.estimate
        awaited = (self.seen == 0) & (self.pending > 0)
        return np.where(awaited, self._total_mean, self.estimate)

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return one plausible mean for each arm, and infinity for those never pulled."""
        return untried_first(super().draw(rng), self.count)

    def _reset(self, arms: Sequence[Hashable], runs: tuple[int, ...]) -> None:
        super()._reset(arms, runs)
        if self.initial is not None:
            self.estimate += per_arm("initial", self.initial, arms)


@dataclass(eq=False)
class RunningMean(_Average, RareRewards):
    """The mean of each arm's rewards. This is the default belief.

    Parameters
    ----------
    initial : float, list, dict or Series, default=0
        An arm's value until its first reward. Set high, it makes a greedy policy try every arm.
    rare_rewards : bool, default=True
        Allow for 0/1 rewards, and for arms that pay rarely but well. If the noise is known to be
        about normal, False saves pulls on arms that are far behind.

    Examples
    --------
    >>> from banditune import Bandit
    >>> bandit = Bandit(["a", "b"], belief=RunningMean(initial=5), random_state=0)
    >>> bandit.tell("a", 1.0)
    >>> bandit.tell("a", 2.0)
    >>> bandit.values
    {'a': 1.5, 'b': 5.0}
    """

    initial: PerArm = 0.0
    rare_rewards: bool = True
    # When `_terms` last ran: the span and the number of arms, the number of rewards, its result.
    _cache = NO_CACHE

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cache"}

    def _absorb(self, cell: Any, reward: Any, n: int = 1) -> None:
        self.estimate[cell] = self.average[cell]
        self._latest = cell

    def _spread(self, n: Any, jackpots: bool = False) -> Floats:
        own, pooled, weight, steady_from = self._terms(n)
        gap = self.mean - self._total_mean
        # One more reward, at the overall mean, would move an estimate by about this much. Without
        # that doubt, one unlucky reward beside a steady arm would be final.
        shift = gap * weight
        if jackpots:
            shift = np.hypot(shift, shift * self._jackpot(gap, steady_from))
        return np.hypot(np.hypot(own, pooled * self.scale), shift)

    def _doubt(self, n: Any) -> Floats:
        return self._spread(n, self.rare_rewards)

    def _terms(self, n: Any) -> list[Floats]:
        """Return `_arm_terms` of all arms. One bandit redoes only those that a reward changed."""
        columns, span = (n, self.seen, self.average, self.scatter), self._span
        if self._rows is not None or n is not self.seen:
            return self._arm_terms(ON_ARRAYS, columns, *span)
        key, n_rewards, terms = self._cache
        if key != (span, len(n)) or self.n_rewards > n_rewards + 1:
            terms = self._arm_terms(ON_ARRAYS, columns, *span)
        elif self.n_rewards > n_rewards:
            arm = self._latest
            new = self._arm_terms(ON_NUMBERS, [column.item(arm) for column in columns], *span)
            terms[0][arm], terms[1][arm], terms[2][arm], terms[3][arm] = new
        self._cache = (span, len(n)), self.n_rewards, terms
        return terms

    def _arm_terms(self, xp: Any, columns: Sequence[Any], low: Any, width: Any) -> list[Any]:
        """Return the parts of an arm's spread that the other arms change only through the range.

        They are its own noise and skew, the factor on the pooled noise, the weight of one reward,
        and the gap from which it is steady.
        """
        n, seen, average, scatter = columns
        n = xp.maximum(n, 1)
        share = 1 / (seen + POOLED_PULLS) / n
        variance = (scatter / width) ** 2 * share
        if self.rare_rewards:
            variance += self._skew(xp, n, (seen, average, scatter), low, width) ** 2
        steady_from = self._steady_from(xp, seen, scatter, width)
        return [width * variance**0.5, (POOLED_PULLS * share) ** 0.5, 1 / n, steady_from]


@dataclass(eq=False)
class MovingAverage(_Average):
    """The exponential moving average, ``Q += step_size · (R − Q)``, for rewards that drift.

    The belief about an arm widens while the arm is not pulled, so UCB and Thompson revisit it.

    Parameters
    ----------
    step_size : float in (0, 1], default=0.1
        The weight of the newest reward.
    initial : float, list, dict or Series, optional
        The starting value, which fades like any old reward; a high one is optimistic. By default
        the first ``1 / step_size`` rewards are plainly averaged, so the start leaves no bias.

    Examples
    --------
    >>> from banditune import Bandit
    >>> bandit = Bandit(["a", "b"], belief=MovingAverage(0.5, initial=4), random_state=0)
    >>> bandit.tell("a", 0.0)
    >>> bandit.values
    {'a': 2.0, 'b': 4.0}
    """

    step_size: float = 0.1
    initial: PerArm | None = None

    def __post_init__(self) -> None:
        check_number("step_size", self.step_size, above=0, at_most=1)

    def _reset(self, arms: Sequence[Hashable], runs: tuple[int, ...]) -> None:
        super()._reset(arms, runs)
        self._last_seen = np.zeros_like(self.seen)

    def update_many(self, rows_of: dict[int, Ints], rewards: Floats, contexts: Any) -> None:
        """Take each arm's rows of rewards in one bandit, as `update` would take them in turn."""
        for arm, rows in rows_of.items():
            self._last_seen[arm] = self.n_rewards + rows[-1] + 1
        super().update_many(rows_of, rewards, contexts)

    def _absorb(self, cell: Any, reward: Any, n: int = 1) -> Any:
        error, weight = reward - self.estimate[cell], self._weight(self.seen[cell])
        self.estimate[cell] += weight * error
        self._last_seen[cell] = self.n_rewards
        # An error against `initial` is mostly that of the start, and says little about the noise.
        if self.initial is None:
            return self._xp.where(self.seen[cell] > 1, error, 0) / (1 + weight) ** 0.5

    def _absorb_many(self, arm: int, rewards: Floats, contexts: Any) -> Any:
        n, start = self.seen[arm] - np.arange(len(rewards))[::-1], self.estimate[arm]
        weight = np.full(len(n), self._weight(n))
        # Each reward maps Q to kept·Q + added. Composing ever longer runs of those maps gives Q
        # after every reward in a few passes.
        kept, added, run = 1 - weight, weight * (rewards - start), 1
        while run < len(rewards) and kept[run:].any():
            added[run:] += kept[run:] * added[:-run]
            kept[run:] = kept[run:] * kept[:-run]
            run *= 2
        self.estimate[arm] = start + added[-1]
        if self.initial is None:
            errors = rewards - start - np.append(0, added[:-1])
            return length(np.where(n > 1, errors, 0) / np.sqrt(1 + weight))

    def _weight(self, n: Any) -> Any:
        """Return the weight of an arm's `n`th reward."""
        return np.maximum(self.step_size, 1 / n) if self.initial is None else self.step_size

    def _spread(self, n: Any) -> Floats:
        # This average is the Kalman filter for a walk of about step_size·scale a step. The walk
        # is shared out over a round of the arms, since each arm sees only its own pulls.
        idle_rounds = (self.n_rewards - self._last_seen) / len(self.arms)
        remembered = np.minimum(np.maximum(n, 1), 1 / self.step_size)
        return self.scale * np.sqrt(1 / remembered + self.step_size**2 * idle_rounds)
