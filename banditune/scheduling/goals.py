"""What a search is after. The planner asks its goal what each arm and each family is worth."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from banditune.scheduling.budget import Budget
from banditune.scheduling.fidelity import Allowance
from banditune.scheduling.forecast import CurveForecast
from banditune.scheduling.pulls import WAIT, Pull, Start
from banditune.scheduling.race import CurveRace, Race
from banditune.support.arrays import TINY, Floats, Mask


class Goal(Protocol):
    """Gives the planner's rules their values.

    Attributes
    ----------
    races : bool
        Whether arms compete for one place, so that the policy races those that may yet win it.
    opening : list of Start
        The arms that open the search, in order. By default each branch opens with its first start.
    """

    races: bool
    opening: Sequence[Start]

    def closing_seconds(self) -> float:
        """Return the time to keep back for what follows the search."""

    def standing(self, eligible: Mask) -> Race:
        """Return the race among some arms."""

    def due(self, race: Race) -> Pull | None:
        """Return a pull of an arm that is worth finishing now, whatever the policy prefers."""

    def room_to_gain(self) -> Floats:
        """Return what further arms of each branch are expected to add, in any one unit."""

    def allowance(self, branch: int) -> Allowance | None:
        """Return what the first fit of a branch's next arm may take; None if it is worth none."""


class BestArm:
    """The goal of the one best arm. Training loops are judged by their `forecast`."""

    races = True
    opening: Sequence[Start] = ()

    def __init__(self, budget: Budget, forecast: CurveForecast | None = None) -> None:
        self._budget, self._ledger, self._settings = budget, budget.ledger, budget.settings
        self._forecast = forecast

    def closing_seconds(self) -> float:
        return 0.0

    def standing(self, eligible: Mask) -> Race:
        if not self._forecast:
            return Race(self._ledger, self._settings, eligible, self._ledger.belief)
        self._forecast.refresh()
        return CurveRace(self._ledger, self._settings, eligible, self._forecast)

    def due(self, race: Race) -> Pull | None:
        """The leader is due if spending on anything else could leave too little to finish it."""
        ledger, budget = self._ledger, self._budget
        if race.leader is None or not budget.is_urgent(race.leader):
            return None
        # The last fits can finish only one arm, so they wait for its rivals' first scores.
        waits = not budget.is_timed and ledger.awaited.any()
        pull = None if waits else race.pull(race.leader)
        return pull or WAIT

    def room_to_gain(self) -> Floats:
        """Return how far tuning each branch further is expected to lift it above the leader.

        Its best score may still move by its *room*, with heavy tails: Student's t with 2 degrees
        of freedom, for which ``E[max(room·t − gap, 0)] = room² / (sqrt(gap² + 2·room²) + gap)``.
        The room grows with the branch's parameters and shrinks with the fits that it has had.
        """
        ledger, settings = self._ledger, self._settings
        best = ledger.best_by(ledger.kin[ledger.branch.values], len(ledger.regions))
        scored = best > -np.inf
        gaps = best.max() - best[scored] if scored.any() else np.zeros(0)
        # The lower median of the gaps is a yardstick that hopeless branches cannot inflate.
        behind = np.sort(gaps[gaps > 0])
        typical = float(behind[(len(behind) - 1) // 2]) if len(behind) else 0.0
        unit = settings.room * typical + settings.novelty * ledger.belief.noise or 1.0
        # A branch that has no score yet counts as a typical one.
        gap = np.full(len(best), typical / unit)
        gap[scored] = np.minimum(gaps, unit / TINY) / unit
        gap = gap[ledger.kin]
        parameters = np.array([max(region.n_parameters, 1) for region in ledger.regions])
        # After n arms, the best in d parameters is off by about n to the power −2/d. That power
        # stays at least a half, since of many parameters most matter little.
        pace = np.maximum(2 / parameters, 1 / 2)
        spent = ledger.by_kin(ledger.spent_fits) * ledger.n_folds / ledger.length
        room = np.sqrt(parameters + 1) / (1 + spent / (parameters + 1)) ** pace
        return room**2 / (np.hypot(gap, math.sqrt(2) * room) + gap)

    def allowance(self, branch: int) -> Allowance | None:
        return Allowance(self._budget.dearest_new_arm)
