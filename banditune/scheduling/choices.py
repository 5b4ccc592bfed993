"""The three choices that the user's policy makes, and the belief that it is shown for each.

Which arm
    The options are the contenders. The belief is about their mean scores over all folds.
Old or new
    The options are that arm's next fold, and a new arm.
Which family
    The options are the branches that can still propose an arm.

In the last two, the belief is about the logarithm of an option's expected gain over the best
finished arm, divided by its cost. Cost is in seconds under a time budget, and otherwise in fits.
"""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from banditune.policies import Policy
from banditune.policies.pairing import checked_choice
from banditune.scheduling.budget import Budget
from banditune.scheduling.surrogate import expected_excess
from banditune.support.arrays import Floats, Ints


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

    def arm(self, arms: Ints, rng: np.random.Generator) -> int:
        """Choose which of the arms plays another fold."""
        return int(arms[checked_choice(self._of_arms, self._scores_of(arms), rng)])

    def learn(self, arms: Ints, rewards: list[tuple[int, float]]) -> None:
        """Tell a policy that `learns` of new scores, among the `arms` in contention."""
        arms = np.union1d(arms, [arm for arm, _ in rewards])
        policy: Any = self._of_arms
        for arm, reward in rewards:
            policy.learn(self._scores_of(arms), int(arms.searchsorted(arm)), reward)

    def prefers_old(self, arm: int, leader: int, rng: np.random.Generator) -> bool:
        """Choose between finishing `arm`, and a new arm that costs what the leader does."""
        ledger, belief = self._ledger, self._ledger.belief
        # Until some arm is finished, a new one adds nothing to the answer.
        gains = np.array([1.0, 0.0])
        if ledger.finished:
            ahead = belief.mean[arm] - belief.mean[ledger.finished].max()
            gains[:] = (
                expected_excess(ahead, belief.spread[arm]),
                self._settings.novelty * belief.noise,
            )
        owed = np.array([ledger.n_folds - ledger.claimed.values[arm], ledger.n_folds])
        cost = owed * self._budget.price(ledger.cost.values[[arm, leader]])
        new = len(ledger.curves)
        count = np.array([ledger.n_fits + ledger.n_in_flight - new, new])
        return self._by_gain(self._of_age, np.arange(2), gains, cost, count, rng) == 0

    def family(self, branches: Ints, forecasts: Floats, rng: np.random.Generator) -> int:
        """Choose which of the branches proposes next, given the seconds forecast for its fit.

        Gains come ever more slowly, so realising what is left is taken to cost as much again as
        the branch has spent. Each branch thus gets a share of the budget in line with its gain.
        """
        if len(branches) == 1:
            return int(branches[0])
        ledger = self._ledger
        fits, flying = ledger.spent_fits[branches], ledger.in_flight[branches]
        each = self._budget.price(ledger.spent_seconds[branches] / np.maximum(fits, 1))
        each = np.where(fits, each, each.max())
        cost = fits * each + (flying + 1) * np.maximum(each, self._budget.price(forecasts))
        gain = self._room_to_gain()[branches]
        return self._by_gain(self._of_families, branches, gain, cost, fits + flying, rng)

    def _room_to_gain(self) -> Floats:
        """Return how far tuning each branch further is expected to lift it above the leader.

        Its best score may still move by its *room*, with heavy tails: Student's t with 2 degrees
        of freedom, for which ``E[max(room·t − gap, 0)] = room² / (sqrt(gap² + 2·room²) + gap)``.
        The room grows with the branch's parameters and shrinks with the fits that it has had.
        """
        ledger = self._ledger
        best = np.full(len(ledger.regions), -np.inf)
        np.maximum.at(best, ledger.branch.values, ledger.belief.mean)
        scored = best > -np.inf
        gaps = best.max() - best[scored] if scored.any() else np.zeros(0)
        # The lower median of the gaps is a yardstick that hopeless branches cannot inflate.
        behind = np.sort(gaps[gaps > 0])
        typical = float(behind[(len(behind) - 1) // 2]) if len(behind) else 0.0
        unit = self._settings.room * typical + self._settings.novelty * ledger.belief.noise or 1.0
        # A branch that has no score yet counts as a typical one.
        gap = np.full(len(best), typical / unit)
        gap[scored] = np.minimum(gaps, unit * 1e9) / unit
        parameters = np.array([max(region.n_parameters, 1) for region in ledger.regions])
        # After n arms, the best in d parameters is off by about n to the power −2/d. Beyond four,
        # most parameters matter little.
        pace = 2 / np.minimum(parameters, 4)
        room = np.sqrt(parameters + 1) / (1 + ledger.spent_fits / (parameters + 1)) ** pace
        return room**2 / (np.hypot(gap, math.sqrt(2) * room) + gap)

    def _scores_of(self, arms: Ints) -> NormalBelief:
        belief, count = self._ledger.belief, self._ledger.claimed.values[arms]
        # The scale must be positive before any noise has been seen, but too small to matter.
        scale = belief.noise or float(np.spacing(abs(belief.mean[arms]).min()))
        return NormalBelief(arms, belief.mean[arms], belief.spread[arms], count, scale)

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
        worth = np.log(np.maximum(gain / (gain.max() or 1), 1e-9) / cost)
        belief = NormalBelief(options, worth - worth.max(), doubt / np.sqrt(count), count, doubt)
        index = checked_choice(policy, belief, rng)
        if hasattr(policy, "learn"):
            # The gain itself shows much later, if ever, so its forecast serves as the reward.
            policy.learn(belief, index, float(belief.mean[index]))
        return int(options[index])
