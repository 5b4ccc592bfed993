"""The bandit over folds: which arms may still beat the leader, and which of them plays next."""

from dataclasses import dataclass
from functools import cache
from numbers import Integral

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from banditune.policies import Policy
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.records import Fit
from banditune.space.dimensions import Floats

# A search is settled when no unfinished arm has this chance to beat the leader.
SETTLED_CHANCE = 0.03
# While new arms can still be tried, a fold must compete with them, and needs a better chance.
OPEN_CHANCE = 0.3
# The leader may multiply its folds by this much at once. Where new arms can be tried, they take
# the turns that it leaves while its results are in flight, so there it goes faster.
SETTLED_STRIDE, OPEN_STRIDE = 2, 5
# For such a slim chance, beating the leader means beating it by the smaller of these shares of
# the noise and of the leader's standard error.
NOISE_MARGIN, ERROR_MARGIN = 0.7, 0.5
# An arm has lost a fold to the leader only if it is behind by this share of its own spread.
CLEAR_LOSS = 0.25
# No arm is paused for good on less than this share of the folds, which matters if they are tiny.
LEAST_SHARE = 0.1
# Estimates this close, relative to the scores, differ only by rounding.
TIE = 1e-15
# A search cannot settle until each fold's noise has been seen on this many arms.
MIN_WITNESSES = 3


@dataclass(frozen=True)
class Contenders:
    """The belief that a policy is shown in a search: only the arms that are worth a fold."""

    arms: NDArray[np.intp]
    mean: Floats
    spread: Floats
    count: NDArray[np.intp]
    scale: float
    step: int

    def draw(self, rng: np.random.Generator) -> Floats:
        """Draw a plausible mean over all folds for each arm."""
        return self.mean + self.spread * rng.standard_normal(len(self.arms))


@cache
def _spreads_for(chance: float, freedom: float) -> float:
    """Return how many spreads above its estimate an arm ends with the given chance."""
    return float(stdtrit(max(freedom, MIN_WITNESSES), 1 - chance))


class Race:
    """The standing of the arms at one moment, counting only those marked `eligible`."""

    def __init__(self, ledger: Ledger, eligible: NDArray[np.bool_]) -> None:
        self._ledger = ledger
        self._mean = np.where(eligible, ledger.belief.mean, -np.inf)
        self._spread = ledger.belief.spread
        self._bar = self._mean.max(initial=-np.inf)
        self._tie = TIE * abs(self._bar) if self._bar > -np.inf else 0.0
        self.leader = int(self._mean.argmax()) if self._bar > -np.inf else None
        # On a tie there is nothing to gain from finishing another arm.
        if ledger.finished and self._mean[ledger.finished].max() >= self._bar - self._tie:
            self.leader = ledger.finished[int(self._mean[ledger.finished].argmax())]

    def choose(self, policy: Policy, chance: float, rng: np.random.Generator) -> Fit | None:
        """Return the next fit of the arm that the policy picks, or None if no arm merits one."""
        ledger = self._ledger
        if self.leader is None:
            return None
        played, claimed = ledger.played.values, ledger.claimed.values
        # An arm waits for its last result before it gets another fold ...
        idle = (claimed == played) & (claimed < ledger.n_folds)
        open_ = idle & self._has_chance(chance)
        # ... but the leader, which will most likely need them all, may have several in flight.
        due = played[self.leader] * (SETTLED_STRIDE if chance == SETTLED_CHANCE else OPEN_STRIDE)
        open_[self.leader] = claimed[self.leader] < min(due, ledger.n_folds)
        if not open_.any() and chance == SETTLED_CHANCE:
            open_ = idle & self._unjudged()
            if not (open_.any() or ledger.n_in_flight) and ledger.belief.witnesses < MIN_WITNESSES:
                rivals = np.where(idle, self._mean, -np.inf)
                open_[rivals.argmax()] = rivals.max() > -np.inf
        arms = np.flatnonzero(open_)
        if not len(arms):
            return None
        index = policy.choose(self.view(arms), rng)
        if not (isinstance(np.asarray(index).item(0), Integral) and 0 <= index < len(arms)):
            raise ValueError(
                f"{policy!r}.choose returned {index!r}. It must return a position in the belief's "
                f"arrays, here from 0 to {len(arms) - 1}."
            )
        return self.next_fit(int(arms[index]), open_)

    def next_fit(self, arm: int, open_: NDArray[np.bool_] | None = None) -> Fit | None:
        """Return an arm's next fit, which also scores the plausible arms of its ladder."""
        ledger = self._ledger
        siblings = ledger.siblings[ledger.ladder.values[arm]]
        if len(siblings) == 1:
            return ledger.next_fit(arm)
        size, plausible = ledger.size.values, self._has_chance(SETTLED_CHANCE)
        top = max(size[a] for a in siblings if a == arm or (open_ is not None and open_[a]))
        return ledger.next_fit(arm, [a for a in siblings if plausible[a] and size[a] <= top])

    def view(self, arms: NDArray[np.intp]) -> Contenders:
        """Return the belief about some of the arms."""
        count = self._ledger.claimed.values[arms]
        noise = self._ledger.belief.noise or self._tie or 1.0
        return Contenders(
            arms, self._mean[arms], self._spread[arms], count, noise, int(count.sum())
        )

    def plausible(self) -> NDArray[np.bool_]:
        """Mark the arms that might yet turn out best."""
        return self._has_chance(SETTLED_CHANCE) | self._unjudged()

    def _unjudged(self) -> NDArray[np.bool_]:
        """Mark the arms whose folds so far give no ground for pausing them."""
        ledger, scores = self._ledger, self._ledger.belief.scores.values
        if self.leader not in ledger.finished:
            return np.zeros(len(scores), bool)
        lost = (scores < scores[self.leader] - CLEAR_LOSS * self._spread[:, None]).any(axis=1)
        too_few = ledger.played.values < LEAST_SHARE * ledger.n_folds
        return (too_few | ~lost) & (self._mean > -np.inf)

    def _has_chance(self, chance: float) -> NDArray[np.bool_]:
        belief = self._ledger.belief
        hope = self._mean + _spreads_for(chance, belief.freedom) * self._spread
        margin = min(NOISE_MARGIN * belief.noise, ERROR_MARGIN * belief.error)
        return hope > self._bar + self._tie + (margin if chance == SETTLED_CHANCE else 0)
