"""Plans a search whose result is an ensemble.

Every new arm plays the first fold. It is finished if it adds to the ensemble there, so an arm that
is second-best but different gets its folds. Families get the budget in line with their weight.
"""

import math
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from banditune.automl.families import FAMILIES, Family
from banditune.automl.growth import (
    ARM_SHARE,
    FIRST_RATE,
    MOST_ARM_SHARE,
    Growing,
    best_of,
    rate_of,
    room_of,
)
from banditune.automl.pool import PARTS, Pool
from banditune.automl.training import Training
from banditune.policies import Policy
from banditune.scheduling.budget import Budget
from banditune.scheduling.choices import Chooser
from banditune.scheduling.planner import Planner
from banditune.scheduling.pulls import Pull
from banditune.space.dimensions import Point
from banditune.support.arrays import Floats

RULES = ("sweep", "wait", "finish", "open", "propose")
# A new arm needs this share of the time that its family's best took to reach its peak.
USEFUL_SHARE = 0.7
# An opening arm is finished, whatever it adds, if its loss is within this share of the ensemble's.
NEAR = 0.06
# This is added to a family's weight in the ensemble, and more to that of an essential one.
BENEFIT_OF_DOUBT, ESSENTIAL_BENEFIT = 0.02, 0.12
# With this share of the rows in its training fold, a model gains too little from a refit.
ENOUGH_ROWS = 0.87
# Time is kept for refits with this effort, up to this share of the budget. Such a refit gains
# more than the last few arms would.
PLANNED_EFFORT, REFIT_SHARE = 2.5, 0.4
# What the last steps take whatever the data; what the decision rules do; and loading a library.
CLOSING_SECONDS, RULE_SECONDS, IMPORT_SECONDS = 0.25, 0.5, {"catboost": 0.7}


class EnsemblePlanner(Planner):
    """Takes every decision of an automatic search, and keeps time back for the refits."""

    def __init__(
        self, budget: Budget, policy: Policy, seed: int, *_: Any, objective: Training, single: bool
    ) -> None:
        ledger, folds = budget.ledger, objective.problem.folds
        self._objective, self._total, self._shape = objective, budget.seconds, objective.shape
        self.pool = Pool(ledger, folds, objective.metric, single=single)
        self._families = [FAMILIES[b.family] for b in objective.branches if objective.is_built_in]
        self._opening = objective.opening()
        super().__init__(budget, policy, seed)
        self._finishes_all, self.exhaustive = self.exhaustive, False
        self._rules = list(RULES)
        self._chooser = _ByWeight(self.budget, policy, self.pool, self._families)
        if self._families:
            self._explorer = Growing(self, self._families)
        growth = folds.n_rows / folds.train_size
        self.refits = not (objective.ships and ledger.n_folds == 1 and growth < 1 / ENOUGH_ROWS)
        self._refit_factor = self.refits * growth
        self._choosing_seconds, self._efforts = 0.0, dict[int, float]()

    def next(self) -> Pull | None:
        start = self.budget.clock()
        weights = self.pool.weights
        self._choosing_seconds = max(self._choosing_seconds, self.budget.clock() - start)
        # The expected score takes two ensembles for each part of the rows, each with its rule.
        closing = 2 * PARTS * self._choosing_seconds
        closing += RULE_SECONDS * self._objective.metric.has_rule
        closing += self._refit_seconds(weights) + self.loading_seconds + CLOSING_SECONDS
        self.budget.seconds = max(self._total - closing, 1e-3)
        return super().next()

    @property
    def loading_seconds(self) -> float:
        """The time that this process will need to load the members' libraries."""
        branches = self._ledger.branch.values[list(self.pool.weights)]
        return sum(map(self._import_seconds, set(branches)))

    def refit_cost(self, arm: int) -> float:
        """Return the seconds that fitting an arm on all rows should take."""
        times = [score.fit_time for score in self._ledger.scores[arm].values()]
        return float(self._refit_factor * np.median(times))

    def most_effort(self, arm: int) -> float:
        """Return how many times that cost an arm's refit can put to use."""
        if arm not in self._efforts:
            branch = self._objective.branches[self._ledger.branch.values[arm]]
            is_able = self._families and self.budget.is_timed
            point = self._ledger.points[arm]
            self._efforts[arm] = branch.build(point)[-1].most_effort if is_able else 1.0
        return self._efforts[arm]

    def _refit_seconds(self, arms: Collection[int]) -> float:
        costs = np.array([0.0, *map(self.refit_cost, arms)])
        efforts = np.minimum([1, *map(self.most_effort, arms)], PLANNED_EFFORT)
        least, wanted = (
            max(c.sum() / self.budget.workers, c.max()) for c in (costs, costs * efforts)
        )
        return float(max(least, min(wanted, REFIT_SHARE * self._total)))

    def _import_seconds(self, branch: int) -> float:
        library = self._families[branch].model.library if self._families else "sklearn"
        return 0.0 if library in sys.modules else IMPORT_SECONDS.get(library, 0.1)

    def allowance(self, share: float) -> float:
        """Return the seconds for a new arm's first fit, if the arm has this share of the time."""
        budget, n_folds = self.budget, self._ledger.n_folds
        turns = 1 + math.ceil((n_folds - 1) / budget.workers) + self._refit_factor
        # Workers that have no other fold to play can each give their time to an arm of their own.
        share = min(share * max(budget.workers / n_folds, 1), 0.8)
        return min(share * self._total, budget.seconds_left / self._settings.slack) / turns

    def least_loss(self) -> float:
        """Return the least loss of a member of the ensemble on the first fold."""
        first = self._ledger.order[0]
        return min((self.pool.loss(arm, first) for arm in self.pool.weights), default=math.inf)

    def useful_seconds(self, branch: int) -> float:
        """Return the least time in which a new arm of a built-in family could be of use."""
        ledger, family = self._ledger, self._families[branch]
        if (arm := best_of(ledger, ledger.branch.values == branch)) is None:
            return family.least_seconds(self._shape)
        # A booster can be hurried by a higher rate.
        haste = min(rate_of(ledger, arm) / family.pace / FIRST_RATE, 1) if family.pace else 1
        return float(USEFUL_SHARE * haste * ledger.cost.values[arm])

    def is_affordable(self, branch: int) -> bool:
        """Whether there is time for a useful fit of a built-in family."""
        ledger = self._ledger
        if not (self.budget.is_timed and ledger.played.values.any()):
            return self._objective.can_load(branch)
        # A worker must load the library, and later this process too.
        loading = 0 if ledger.spent_fits[branch] else 2 * self._import_seconds(branch)
        share = MOST_ARM_SHARE if self._families[branch].is_essential else ARM_SHARE
        is_quick = self.useful_seconds(branch) <= self.allowance(share)
        is_quick = is_quick and loading <= self.budget.seconds_left / 4
        return is_quick and self._objective.can_load(branch)

    def _finish(self) -> Pull | None:
        """Give a further fold to a curve that has begun on them, or else to the most useful."""
        ledger, budget, pool = self._ledger, self.budget, self.pool
        able = (ledger.played.values > 0) & (ledger.claimed.values < ledger.n_folds)
        able &= ~ledger.failed.values & ~ledger.dropped.values
        affordable = budget.affordable()
        # A curve's highest level that can be afforded leads its pull.
        for arm in np.flatnonzero(able & (ledger.claimed.values > 1))[::-1].tolist():
            if affordable[arm] or not ledger.finished:
                return ledger.next_pull(
                    arm, [a for a in ledger.curves[ledger.curve.values[arm]] if a < arm]
                )
        # Until there is an ensemble, every arm would seem to add to it.
        if not ledger.finished and (ledger.claimed.values > 1)[~ledger.failed.values].any():
            return None
        options = {}
        begun = set(ledger.curve.values[ledger.claimed.values > 1].tolist())
        for curve in sorted(set(ledger.curve.values[able].tolist()) - begun):
            if (arm := self._peak(curve)) is not None and affordable[arm]:
                gain, alone = pool.verdict(arm, next(iter(ledger.scores[arm])))
                is_safe = self._finishes_all or (self.is_opener(arm) and alone > -NEAR)
                if gain > 0 or is_safe:
                    options[arm] = gain, alone
        return self._second_pull(max(options, key=options.__getitem__)) if options else None

    def _peak(self, curve: int) -> int | None:
        """Return a curve's best arm on the one fold that it has played."""
        if curve not in self._peaks:
            ledger, pool = self._ledger, self.pool
            arms = [arm for arm in ledger.curves[curve] if pool.has(arm)]
            losses = {arm: pool.loss(arm, next(iter(ledger.scores[arm]))) for arm in arms}
            self._peaks[curve] = min(losses, key=losses.__getitem__, default=None)
        peak = self._peaks[curve]
        return peak if peak is not None and self.pool.has(peak) else None

    def _second_pull(self, peak: int) -> Pull | None:
        """Return a pull of the peak and the levels near it; of those above, only if cheap."""
        ledger, level = self._ledger, self._ledger.level.values
        most = self.allowance(ARM_SHARE) / 2
        arms = [arm for arm in ledger.curves[ledger.curve.values[peak]] if ledger.scores[arm]]
        near = [a for a in arms if level[a] < level[peak] or ledger.cost.values[a] < most]
        return ledger.next_pull(peak, near)

    def is_opener(self, arm: int) -> bool:
        """Whether an arm was tried on no evidence from the data."""
        ledger, branch = self._ledger, self._ledger.branch.values[arm]
        return any(
            self._is_same(branch, ledger.points[arm], start)
            for start in ledger.regions[branch].hints.starts
        )

    def _is_same(self, branch: int, one: Point, other: Point) -> bool:
        """Whether two points differ only in what the clock sets."""
        region = self._ledger.regions[branch]
        is_paced = bool(self._families and self._families[branch].pace)
        free = region.size_axis, region.hints.rate_axis if is_paced else None
        return all(a == b or n in free for n, (a, b) in enumerate(zip(one, other, strict=True)))

    def _open(self) -> Pull | None:
        """Try the opening arms in turn."""
        if not (self._explores and isinstance(self._explorer, Growing)):
            return super()._open()
        ledger = self._ledger
        while self._opened < len(self._opening):
            branch, point = self._opening[self._opened]
            self._opened += 1
            tried = np.flatnonzero(ledger.tried & (ledger.branch.values == branch))
            is_new = not any(self._is_same(branch, ledger.points[arm], point) for arm in tried)
            if is_new and self.is_affordable(branch):
                return self._explorer.growth(branch).pull(point, 0)
        return None

    def restart(self, ticket: int) -> None:
        super().restart(ticket)
        self._opened, self._peaks = 0, dict[int, int | None]()

    def stop_reason(self) -> str:
        if not (self._explorer.has_more or self._explorer.priced_out):
            return "exhausted"
        return "max_fits" if self.budget.fits_left < self._ledger.n_folds else "time_budget"


class _ByWeight(Chooser):
    """Expects of each family a gain in line with its weight in the ensemble."""

    def __init__(self, budget: Budget, policy: Policy, pool: Pool, families: list[Family]) -> None:
        super().__init__(budget, policy)
        # Nothing is known of the user's own families.
        is_essential = [family.is_essential for family in families] or True
        self._benefits = np.where(is_essential, ESSENTIAL_BENEFIT, BENEFIT_OF_DOUBT)
        self._pool = pool

    def _room_to_gain(self) -> Floats:
        ledger, weights = self._ledger, self._pool.weights
        branches = ledger.branch.values[list(weights)]
        shares = np.bincount(branches, list(weights.values()), len(ledger.regions))
        room = np.array([room_of(region) for region in ledger.regions])
        tried = np.bincount(ledger.branch.values[list(ledger.curves)], minlength=len(room))
        return (shares + self._benefits) * (room / (room + tried)) ** 2
