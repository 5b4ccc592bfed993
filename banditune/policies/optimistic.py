"""Policies that explore where the belief is unsure."""

import math
from dataclasses import dataclass

import numpy as np

from banditune.beliefs.checks import check_number
from banditune.beliefs.learner import untried_first
from banditune.beliefs.protocol import Belief, Index
from banditune.policies.picking import pick_leader


@dataclass(frozen=True)
class UCB:
    """Pull the arm with the highest upper confidence bound, ``Q + c·scale·sqrt(ln t / N)``.

    Q is the arm's estimate, N its pulls, t all pulls, and scale the noise of one reward. Arms
    never pulled go first. This is UCB1 (Auer, Cesa-Bianchi and Fischer, 2002) in units of the
    noise. Where the belief's spread is wider than ``scale / sqrt(N)``, as for a stale arm or a new
    kind of context, the spread takes its place.

    Parameters
    ----------
    c : float, default=1.5
        The weight of exploration. Regret on Gaussian rewards is logarithmic from ``sqrt(2)`` up.

    Examples
    --------
    >>> from banditune import gaussian_testbed, simulate
    >>> result = simulate(UCB(c=2), gaussian_testbed(), n_runs=200, random_state=0)
    >>> bool(result.optimal_share[-100:].mean() > 0.8)
    True
    """

    c: float = 1.5

    def __post_init__(self) -> None:
        check_number("c", self.c, at_least=0)

    def choose(self, belief: Belief, rng: np.random.Generator) -> Index:
        """Pick one of the arms with the highest bound."""
        width = np.maximum(belief.scale / np.sqrt(np.maximum(belief.count, 1)), belief.spread)
        bound = belief.mean + self.c * math.sqrt(math.log(belief.step + 1)) * width
        return pick_leader(untried_first(bound, belief.count), belief, rng)


@dataclass(frozen=True)
class Thompson:
    """Pull each arm with the probability that it is the best (Thompson, 1933).

    Examples
    --------
    >>> from banditune import gaussian_testbed, simulate
    >>> result = simulate(Thompson(), gaussian_testbed(), n_runs=200, random_state=0)
    >>> bool(result.optimal_share[-100:].mean() > 0.85)
    True
    """

    def choose(self, belief: Belief, rng: np.random.Generator) -> Index:
        """Draw a plausible mean for each arm and pick the highest."""
        return pick_leader(belief.draw(rng), belief, rng)
