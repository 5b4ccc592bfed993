"""The goal of the best ensemble.

Every new arm plays one fold. It is finished if it adds to the ensemble there, so an arm that is
second-best but different gets its folds. Families get the budget in line with their weight.
"""

import math
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from banditune.automl.pool import PARTS, Pool
from banditune.automl.settings import EnsembleSettings
from banditune.automl.training import Refit, Training
from banditune.estimators.registry import FAMILIES
from banditune.scheduling.budget import Budget
from banditune.scheduling.fidelity import Allowance, at_rate, rate_for
from banditune.scheduling.pulls import Pull, Start
from banditune.scheduling.race import Race
from banditune.support.arrays import TINY, Floats, Mask

# The reasons of the pulls that were ordered on no evidence from the data.
BLIND = ("start", "sweep", "open")


class BestEnsemble:
    """The `Goal` of an automatic search, which keeps time back for the members' refits.

    Parameters
    ----------
    single : bool
        Whether the ensemble has one member.
    finishes_all : bool
        Whether every curve is finished, whatever it adds.
    """

    races = False

    def __init__(
        self, budget: Budget, objective: Training, *, single: bool, finishes_all: bool
    ) -> None:
        self._budget, self._ledger, self._objective = budget, budget.ledger, objective
        self._settings, self._finishes_all = EnsembleSettings(), finishes_all
        self.opening: Sequence[Start] = objective.opening()
        folds = objective.problem.folds
        self.pool = Pool(self._ledger, folds, objective.metric, single=single)
        self._families = [FAMILIES[b.family] for b in objective.branches if objective.is_built_in]
        share = folds.train_size / folds.n_rows
        is_enough = objective.ships and self._ledger.n_folds == 1
        self.refits = not (is_enough and share > self._settings.enough_rows)
        self._refit_factor = 1 / share if self.refits else 0.0
        self._choosing_seconds, self._peaks = 0.0, dict[int, int | None]()

    def closing_seconds(self) -> float:
        budget, settings = self._budget, self._settings
        start = budget.clock()
        members = self.pool.weights
        self._choosing_seconds = max(self._choosing_seconds, budget.clock() - start)
        costs = np.array([0.0, *map(self._refit_seconds, members)])
        efforts = np.minimum([1, *map(self._most_effort, members)], settings.planned_effort)
        least, wanted = (max(c.sum() / budget.workers, c.max()) for c in (costs, costs * efforts))
        refits = max(least, min(wanted, settings.refit_share * budget.seconds))
        # The expected score takes two ensembles for each part of the rows, each with its rule.
        rules = 2 * settings.closing_seconds if self._objective.metric.has_rule else 0
        return refits + 2 * PARTS * self._choosing_seconds + rules + settings.closing_seconds

    def standing(self, eligible: Mask) -> Race:
        return Race(self._ledger, self._budget.settings, eligible, self._ledger.belief)

    def due(self, race: Race) -> Pull | None:
        """Give a further fold to a curve that has begun on them, or else to the most useful."""
        ledger, affordable = self._ledger, self._budget.affordable()
        able = (ledger.played.values > 0) & (ledger.owed > 0)
        able &= ~ledger.failed.values & ~ledger.dropped.values
        is_begun = ledger.claimed.values > 1
        # A curve's highest level that can be afforded leads its pull.
        for arm in np.flatnonzero(able & is_begun)[::-1].tolist():
            if affordable[arm] or not ledger.finished:
                level, curve = ledger.level.values, ledger.curves[ledger.curve.values[arm]]
                return ledger.next_pull(arm, [a for a in curve if level[a] < level[arm]])
        # Until there is an ensemble, every arm would seem to add to it.
        if not ledger.finished and is_begun[~ledger.failed.values].any():
            return None
        options, openers = {}, self.openers()
        for curve in np.setdiff1d(
            ledger.curve.values[able], ledger.curve.values[is_begun]
        ).tolist():
            if (arm := self._peak(curve)) is not None and affordable[arm]:
                gain, alone = self.pool.verdict(arm, next(iter(ledger.scores[arm])))
                is_safe = curve in openers and alone > -self._settings.near
                if gain > 0 or is_safe or self._finishes_all:
                    options[arm] = gain, alone
        return self._second_pull(max(options, key=options.__getitem__)) if options else None

    def openers(self) -> set[int]:
        """Return the curves that were tried on no evidence from the data."""
        ledger = self._ledger
        arms = [ledger.by_row[row["arm"]] for row in ledger.history if row["reason"] in BLIND]
        return set(ledger.curve.values[arms].tolist())

    def room_to_gain(self) -> Floats:
        """A family is expected to gain in line with its weight, until it has had its arms."""
        ledger, weights, settings = self._ledger, self.pool.weights, self._settings
        branches = ledger.branch.values[list(weights)]
        shares = np.bincount(branches, list(weights.values()), len(ledger.regions))
        # Nothing is known of the user's own families, so each counts as essential.
        is_essential = [family.is_essential for family in self._families] or True
        benefits = np.where(is_essential, settings.essential_benefit, settings.benefit)
        return (shares + benefits) / (1 + self._shares_spent()) ** 2

    def allowance(self, branch: int) -> Allowance | None:
        """A built-in family's fit grows until its peak, at a rate that brings it there in time."""
        ledger, budget, settings = self._ledger, self._budget, self._settings
        if not self._families:
            return Allowance(budget.dearest_new_arm)
        family, region = self._families[branch], ledger.regions[branch]
        has_weight = branch in ledger.branch.values[list(self.pool.weights)]
        if not has_weight and self._shares_spent()[branch] > 1:
            return None
        usual, limit = self._seconds_for(settings.arm_share), self._seconds_for(settings.most_share)
        rate, rounds = settings.untimed_rate, settings.untimed_rounds
        if budget.is_timed:
            rate, rounds = self._rate(branch, usual), region.largest_size
            if ledger.played.values.any():
                useful = self._useful_seconds(branch)
                is_loaded = family.learner.library in sys.modules or ledger.spent_fits[branch]
                is_late = not is_loaded and limit < budget.settings.restart_seconds / 2
                if useful > (limit if family.is_essential else usual) or is_late:
                    return None
                usual = min(max(usual, 2 * useful), limit)
        if not self._objective.can_load(branch):
            return None
        losses = [self.pool.loss(arm, ledger.order[0]) for arm in self.pool.weights]
        rounds = min(rounds, settings.rounds_a_row * region.rows + budget.settings.least_rounds)
        bar = -min(losses, default=math.inf) * (1 - settings.steep)
        return Allowance(limit, usual, bar, family.pace * rate or None, rounds)

    def refit_pulls(self, arms: list[int], deadline: float) -> Iterator[Refit]:
        """Yield the refits that the time allows. All that can use more effort get the same."""
        budget = self._budget
        for place, arm in enumerate(arms):
            left = deadline - budget.clock()
            costs = budget.settings.slack * np.array([*map(self._refit_seconds, arms[place:])])
            most = np.array([*map(self._most_effort, arms[place:])])
            efforts = np.linspace(1, most[0])
            needed = np.minimum(efforts[:, None], most) * costs
            fits = (needed.sum(axis=1) <= left * budget.workers) & (needed[:, 0] <= left)
            if self._refit_seconds(arm) < budget.settings.slack * left:
                yield self.refit_pull(arm, float(efforts[fits].max(initial=1)))

    def refit_pull(self, arm: int, effort: float = 1) -> Refit:
        """Return the order to fit an arm on all rows: at a lower rate, or as several copies."""
        ledger, branch = self._ledger, int(self._ledger.branch.values[arm])
        region, point = ledger.regions[branch], ledger.points[arm]
        if not self._families:
            return Refit(branch, point, arm=arm)
        rate, stretch = region.rate_of(point), self._settings.refit_growth
        if region.hints.pace:
            rate, effort = rate_for(rate, effort, 0, rate), 1
        return Refit(branch, at_rate(region, point, rate, stretch), arm=arm, copies=int(effort))

    def _refit_seconds(self, arm: int) -> float:
        times = [score.fit_time for score in self._ledger.scores[arm].values()]
        return float(self._refit_factor * np.median(times))

    def _most_effort(self, arm: int) -> float:
        """Return how many times its plain cost an arm's refit can put to use."""
        ledger, branch = self._ledger, self._ledger.branch.values[arm]
        if not (self._families and self._budget.is_timed):
            return 1.0
        family, region, point = self._families[branch], ledger.regions[branch], ledger.points[arm]
        if not family.pace:
            return family.most_effort
        trees = region.size_of(point) * max(self._objective.metric.n_classes - 1, 1)
        by_rate = region.rate_of(point) / self._settings.least_rate
        return max(min(family.most_effort, by_rate, region.largest_size / 2 / trees), 1)

    def _shares_spent(self) -> Floats:
        """Return each branch's curves, over those after which it has shown most of its worth."""
        ledger = self._ledger
        tried = np.bincount(
            ledger.branch.values[list(ledger.curves)], minlength=len(ledger.regions)
        )
        room = [region.n_parameters**2 + self._budget.settings.parents for region in ledger.regions]
        return tried / np.array(room)

    def _seconds_for(self, share: float) -> float:
        """Return the seconds for a new arm's first fit, if the arm has this share of the time."""
        budget, n_folds = self._budget, self._ledger.n_folds
        turns = 1 + budget.turns(n_folds - 1) + self._refit_factor
        # Workers that have no other fold to play can each give their time to an arm of their own.
        share = min(share * max(budget.workers / n_folds, 1), 1 / budget.settings.slack)
        return float(
            min(share * budget.seconds, budget.seconds_left / budget.settings.slack) / turns
        )

    def _best_of(self, arms: Mask) -> int | None:
        means = np.where(arms, self._ledger.belief.mean, -np.inf)
        return int(means.argmax()) if means.max(initial=-np.inf) > -np.inf else None

    def _paced_rate(self, arm: int) -> float:
        """Return a booster's learning rate in LightGBM's terms."""
        region = self._ledger.regions[self._ledger.branch.values[arm]]
        return region.rate_of(self._ledger.points[arm]) / region.hints.pace

    def _rate(self, branch: int, seconds: float) -> float:
        """Return the rate at which a new arm would peak well within the seconds."""
        ledger, settings = self._ledger, self._settings
        paces = np.array([family.pace for family in self._families])[ledger.branch.values]
        own = self._best_of((ledger.branch.values == branch) & (paces > 0))
        if (arm := self._best_of(paces > 0) if own is None else own) is None:
            return settings.first_rate
        # A fit must pass its peak to show it.
        effort = seconds / self._budget.settings.headroom / max(ledger.cost.values[arm], TINY)
        return rate_for(self._paced_rate(arm), effort, settings.search_rate, settings.first_rate)

    def _useful_seconds(self, branch: int) -> float:
        """Return the least time in which a new arm of a built-in family could be of use."""
        ledger, family = self._ledger, self._families[branch]
        if (arm := self._best_of(ledger.branch.values == branch)) is None:
            return family.least_seconds(self._objective.shape)
        # A booster can be hurried by a higher rate, and any fit can stop a level short.
        haste = min(self._paced_rate(arm) / self._settings.first_rate, 1) if family.pace else 1
        return float(haste * ledger.cost.values[arm] / self._budget.settings.level_ratio)

    def _peak(self, curve: int) -> int | None:
        """Return a curve's best arm on the one fold that it has played."""
        ledger, pool = self._ledger, self.pool
        arms = [arm for arm in ledger.curves[curve] if pool.has(arm)]
        if arms and arms[-1] not in self._peaks:
            losses = {arm: pool.loss(arm, next(iter(ledger.scores[arm]))) for arm in arms}
            self._peaks[arms[-1]] = min(losses, key=losses.__getitem__)
        return self._peaks[arms[-1]] if arms and self._peaks[arms[-1]] in arms else None

    def _second_pull(self, peak: int) -> Pull | None:
        """Return a pull of the peak and the levels near it; of those above, only if cheap."""
        ledger, level = self._ledger, self._ledger.level.values
        most = self._seconds_for(self._settings.arm_share) / 2
        arms = [arm for arm in ledger.curves[ledger.curve.values[peak]] if ledger.scores[arm]]
        near = [a for a in arms if level[a] < level[peak] or ledger.cost.values[a] < most]
        return ledger.next_pull(peak, near)
