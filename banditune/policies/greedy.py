"""Policies that explore by chance, or not at all."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from banditune.beliefs.checks import check_number
from banditune.beliefs.learner import untried_first
from banditune.beliefs.protocol import Belief, Index
from banditune.policies.picking import TIE_WIDTH, leaders, pick_among, pick_leader

# Arms are set aside by their mean plus this many spreads, so that one unlucky pull is not fatal.
BENEFIT_OF_DOUBT = 2.0
# With fewer survivors there would be nothing left to compare.
MIN_SURVIVORS = 2


@dataclass(frozen=True)
class Uniform:
    """The A/B test: pull every arm equally often, in random order, whatever the rewards.

    A `Bandit` asks in blocks of one pull for each eligible arm. An arm that has fallen behind, such
    as a new one, gets its equal share from then on and does not catch up.

    Examples
    --------
    >>> from banditune import Bandit
    >>> bandit = Bandit(["a", "b"], policy=Uniform(), random_state=0)
    >>> sorted(bandit.ask() for _ in range(4))
    ['a', 'a', 'b', 'b']
    """

    exhaustive: ClassVar[bool] = True

    def choose(self, belief: Belief, rng: np.random.Generator) -> Index:
        """Pick one of the arms with the fewest pulls."""
        count = belief.count
        return pick_among(count == count.min(axis=-1, keepdims=True), rng)


@dataclass(frozen=True)
class Greedy:
    """Always pull the arm with the highest estimate.

    It explores only if the belief starts from optimistic values.

    Examples
    --------
    >>> from banditune import Bandit
    >>> bandit = Bandit(["a", "b"], policy=Greedy(), random_state=0)
    >>> bandit.tell("b", 1.0)
    >>> bandit.ask()
    'b'
    """

    def choose(self, belief: Belief, rng: np.random.Generator) -> Index:
        """Pick one of the arms with the highest mean."""
        return pick_leader(belief.mean, belief, rng)


@dataclass(frozen=True)
class EpsilonGreedy:
    """Pull a random arm with probability ε, and otherwise the one with the highest estimate.

    Parameters
    ----------
    epsilon : float in [0, 1], default=0.1
        The chance of exploring.
    decay : float, default=0
        After t pulls the chance is ``epsilon / (1 + decay·t)``.

    Examples
    --------
    >>> from banditune import gaussian_testbed, simulate
    >>> result = simulate(EpsilonGreedy(0.1), gaussian_testbed(), n_runs=200, random_state=0)
    >>> bool(result.optimal_share[-100:].mean() > 0.7)
    True
    """

    epsilon: float = 0.1
    decay: float = 0.0

    def __post_init__(self) -> None:
        check_number("epsilon", self.epsilon, at_least=0, at_most=1)
        check_number("decay", self.decay, at_least=0)

    def choose(self, belief: Belief, rng: np.random.Generator) -> Index:
        """Pick any arm with probability ε, else a leader."""
        explores = _coin(self.epsilon / (1 + self.decay * belief.step), belief, rng)
        if explores is False:
            return pick_leader(belief.mean, belief, rng)
        return pick_among(leaders(belief.mean, belief) | explores, rng)


@dataclass(frozen=True)
class SuccessiveEpsilonGreedy:
    """Rounds of ε-greedy among the survivors; each round sets the worst aside and lowers ε.

    Round 0 pulls each of the n arms once. Round r lasts ``n·2^r`` pulls, in which the best
    ``n·keep^r`` arms survive and ε is ``epsilon·shrink^(r − 1)``. Arms are ranked by their mean
    plus two spreads, and the leader always survives. An arm set aside is paused, not deleted: it
    returns if a survivor falls below it. In a search, n counts the arms still in the race.

    Parameters
    ----------
    epsilon : float in [0, 1], default=0.3
        The chance of exploring in round 1.
    shrink : float in (0, 1], default=0.7
        The factor on ε from one round to the next.
    keep : float in (0, 1], default=0.5
        The share of the survivors that each round keeps, down to two arms.

    Examples
    --------
    >>> from banditune import gaussian_testbed, simulate
    >>> result = simulate(SuccessiveEpsilonGreedy(), gaussian_testbed(), n_runs=200, random_state=0)
    >>> bool(result.optimal_share[-100:].mean() > 0.8)
    True
    """

    epsilon: float = 0.3
    shrink: float = 0.7
    keep: float = 0.5

    def __post_init__(self) -> None:
        check_number("epsilon", self.epsilon, at_least=0, at_most=1)
        check_number("shrink", self.shrink, above=0, at_most=1)
        check_number("keep", self.keep, above=0, at_most=1)

    def choose(self, belief: Belief, rng: np.random.Generator) -> Index:
        """Pick any survivor with this round's ε, else a leader."""
        mean = untried_first(belief.mean, belief.count)
        allowed, n_arms = leaders(mean, belief), mean.shape[-1]
        # The round follows from the belief alone, so arms may come and go between calls.
        round_ = int(math.log2(1 + belief.step / n_arms))
        explores = round_ > 0 and _coin(self.epsilon * self.shrink ** (round_ - 1), belief, rng)
        if np.count_nonzero(explores):
            kept = min(n_arms, max(MIN_SURVIVORS, math.ceil(n_arms * self.keep**round_)))
            hope = mean + BENEFIT_OF_DOUBT * belief.spread
            bar = np.partition(hope, -kept, axis=-1)[..., -kept, None]
            allowed |= explores & (hope >= bar - TIE_WIDTH * belief.scale)
        return pick_among(allowed, rng)


def _coin(chance: float, belief: Belief, rng: np.random.Generator) -> Any:
    """Return true with this chance; in a simulation, a column with a toss for each run."""
    runs = belief.count.shape[:-1]
    return rng.random((*runs, 1) if runs else None) < chance
