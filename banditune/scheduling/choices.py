"""The three choices that the user's policy makes, and the belief that it is shown for each.

Which arm
    The options are the contenders. The belief is about their mean scores over all folds; for
    training loops, about their expected gains, as below.
Old or new
    The options are that arm's next fold, and a new arm.
Which family
    The options are the branches that can still propose an arm. Those of one kin count as one.

In the last two, the belief is about the logarithm of an option's expected gain over the best
finished arm, divided by its cost. Cost is in seconds under a time budget, and otherwise in fits.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from banditune.policies import Policy
from banditune.policies.pairing import checked_choice
from banditune.scheduling.budget import Budget
from banditune.scheduling.race import Race
from banditune.support.arrays import TINY, Floats, Ints


@dataclass(frozen=True)
class NormalBelief:
    """A normal belief about each of some options, as a policy reads it."""

    arms: Ints
    mean: Floats
    spread: Floats
    count: Ints
    scale: float

    @property
    def step(self) -> int:
        """The pulls of all the options."""
        return int(self.count.sum())

    def draw(self, rng: np.random.Generator) -> Floats:
        """Draw a plausible mean for each option."""
        return self.mean + self.spread * rng.standard_normal(len(self.arms))


class Chooser:
    """Asks the policy. Each choice has its own copy, since a policy may keep state by option."""

    def __init__(self, budget: Budget, policy: Policy) -> None:
        self._budget, self._ledger, self._settings = budget, budget.ledger, budget.settings
        self._of_arms, self._of_age, self._of_families = policy, deepcopy(policy), deepcopy(policy)
        self.learns = hasattr(policy, "learn")

    def arm(self, race: Race, arms: Ints, rng: np.random.Generator) -> int:
        """Choose which of the arms gets another pull."""
        if race.is_by_gain:
            count = self._ledger.claimed.values[arms] + self._settings.least_window
            return self._by_gain(self._of_arms, arms, race.gains(arms), np.ones(1), count, rng)
        return int(arms[checked_choice(self._of_arms, self._scores_of(race, arms), rng)])

    def learn(self, race: Race, rewards: list[tuple[int, float]]) -> None:
        """Tell a policy that `learns` of new scores, among the arms in contention."""
        arms = np.union1d(np.flatnonzero(race.hopeful), [arm for arm, _ in rewards])
        policy: Any = self._of_arms
        for arm, reward in rewards:
            policy.learn(self._scores_of(race, arms), int(arms.searchsorted(arm)), reward)

    def prefers_old(self, race: Race, arm: int, new_gain: float, rng: np.random.Generator) -> bool:
        """Choose between finishing `arm`, and a new arm that costs what the leader does."""
        ledger = self._ledger
        if race.is_by_gain:
            # A forecast that favours either choice too much must not starve the other. So each
            # grows dearer with what it has had, which gives every look a like share of the steps.
            steps: Any = ledger
            gains, cost = np.array([race.gains(arm), new_gain]), steps.spent_by_look() ** 2
        else:
            # Until some arm is finished, a new one adds nothing to the answer.
            gains = np.array([race.gains(arm), new_gain] if ledger.finished else [1.0, 0.0])
            prices = self._budget.price(ledger.cost.values[[arm, race.leader or 0]])
            cost = prices * [ledger.owed[arm], ledger.length]
        new = len(ledger.curves)
        count = np.array([ledger.n_fits + ledger.n_in_flight - new, new])
        return self._by_gain(self._of_age, np.arange(2), gains, cost, count, rng) == 0

    def family(
        self, branches: Ints, gains: Floats, forecasts: Floats, rng: np.random.Generator
    ) -> int:
        """Choose which of the branches proposes next, given its gain and the seconds of its fit.

        Gains come ever more slowly, so realising what is left is taken to cost as much again as
        the branch has spent. Each branch thus gets a share of the budget in line with its gain.
        """
        ledger = self._ledger
        amounts = ledger.spent_fits, ledger.in_flight, ledger.spent_seconds
        fits, flying, seconds = (ledger.by_kin(amount)[branches] for amount in amounts)
        each = self._budget.price(seconds / np.maximum(fits, 1))
        each = np.where(fits, each, each.max())
        cost = fits * each + (flying + 1) * np.maximum(each, self._budget.price(forecasts))
        count = (fits + flying).astype(np.intp)
        return self._by_gain(self._of_families, branches, gains, cost, count, rng)

    def _scores_of(self, race: Race, arms: Ints) -> NormalBelief:
        mean, count = race.mean[arms], self._ledger.claimed.values[arms]
        # The scale must be positive before any noise has been seen, but too small to matter.
        scale = self._ledger.belief.noise or float(np.spacing(abs(mean).min()))
        return NormalBelief(arms, mean, race.spread[arms], count, scale)

    def _by_gain(
        self,
        policy: Policy,
        options: Ints,
        gain: Floats,
        cost: Floats,
        count: Ints,
        rng: np.random.Generator,
    ) -> int:
        count, doubt = np.maximum(count, 1), self._settings.doubt
        worth = np.log(np.maximum(gain / (gain.max() or 1), TINY) / cost)
        belief = NormalBelief(options, worth - worth.max(), doubt / np.sqrt(count), count, doubt)
        index = checked_choice(policy, belief, rng)
        if hasattr(policy, "learn"):
            # The gain itself shows much later, if ever, so its forecast serves as the reward.
            policy.learn(belief, index, float(belief.mean[index]))
        return int(options[index])
