"""The source of new arms: one proposer for each branch whose arms are not all listed."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from banditune.scheduling.budget import Budget
from banditune.scheduling.choices import Chooser
from banditune.scheduling.drafts import Drafts
from banditune.scheduling.fidelity import Allowance, Fidelities
from banditune.scheduling.forecast import CurveForecast, Forecast
from banditune.scheduling.goals import Goal
from banditune.scheduling.proposals import Proposer
from banditune.scheduling.pulls import Pull, Start
from banditune.support.arrays import Ints

UNLIMITED = Allowance(math.inf)


class Explorer:
    """Finds new arms in `branches`. All that it holds can be rebuilt from the ledger.

    Attributes
    ----------
    priced_out : bool
        Whether some branch was given up for lack of time.
    """

    def __init__(
        self,
        budget: Budget,
        goal: Goal,
        branches: list[int],
        starts: Sequence[Start],
        forecast: CurveForecast | None,
        *,
        exhaustive: bool,
    ) -> None:
        self._budget, self._ledger, self._branches = budget, budget.ledger, branches
        self._goal, self._forecast = goal, forecast
        regions, unopened = self._ledger.regions, [] if goal.opening else branches
        if budget.is_timed:
            unopened = sorted(unopened, key=lambda branch: regions[branch].hints.first_cost)
        self._opening, self._unopened = deque(goal.opening), deque(unopened)
        # A goal with an opening of its own has no use for the estimators as they are configured.
        starts = [start for start in starts if start.is_asked_for or not goal.opening]
        self._first_arms = budget.settings.parents + min(len(starts), 1)
        self._sizes = np.array([region.size for region in self._ledger.regions])
        # The levels of a curve are arms, which a cap on arms or a full set of folds makes costly.
        self._shared = budget.arms == math.inf and not exhaustive
        # A fit on a sample prices one branch against the others, but counts like any other fit.
        only_timed = budget.is_timed and min(budget.fits, budget.arms) == math.inf
        self._sampled = only_timed and len(branches) > 1 and not goal.opening
        # Against the clock, an estimator as configured waits for its family's cheaper starts.
        waiting = [
            start
            for start in starts
            if only_timed and not start.is_asked_for and start.branch in branches
            if self._sampled or regions[start.branch].hints.trusted
        ]
        self._waiting = {start.branch: start for start in waiting}
        self._starts = deque(start for start in starts if start not in waiting)
        self._led = deque({s.branch: 0 for s in starts if s.is_asked_for and s.branch in branches})
        self.forget()

    def forget(self) -> None:
        """Drop what has been worked out from the ledger."""
        self._proposers: dict[int, Proposer] = {}
        self._fertile = np.isin(np.arange(len(self._sizes)), self._branches)
        self._drafts: Drafts | None = None
        self.priced_out = False

    @property
    def has_more(self) -> bool:
        """Whether some branch may still have an arm worth trying."""
        if self._branches:
            ledger = self._ledger
            tried = np.bincount(ledger.branch.values[ledger.tried], minlength=len(self._sizes))
            self._fertile &= tried < self._sizes
        return bool(self._fertile.any())

    @property
    def is_opening(self) -> bool:
        """Whether finishing an arm would be wasted, since the next few will most likely beat it.

        That lasts for the starts or, with none known, for twice the arms that are spread out.
        Against the clock, a start that is known to be good is worth finishing at once.
        """
        spread = min((self._proposer(branch).opening for branch in self._branches), default=0)
        if self._budget.is_timed and not spread:
            return False
        return len(self._ledger.curves) < self._first_arms + 2 * spread

    @property
    def has_starts(self) -> bool:
        """Whether `start` may have more to give."""
        return bool(self._starts or self._led or self._overdue())

    @property
    def has_unopened(self) -> bool:
        """Whether `opener` may have more to give."""
        return bool(self._opening) or any(map(self._is_unopened, self._unopened))

    @property
    def n_stale(self) -> int:
        """How many of the first arms are drafts that are no longer worth a fold."""
        return self._drafts.n_stale if self._drafts else 0

    def start(self, *, may_add: bool) -> Pull | None:
        """Return the first pull of the next untried start; if not `may_add`, of a listed one."""
        ledger = self._ledger
        self._starts.extend(self._waiting.pop(branch) for branch in self._overdue())
        while self._starts and (may_add or self._starts[0].branch not in self._branches):
            start = self._starts.popleft()
            if not ledger.is_tried(start.branch, start.point):
                return self._pull_of(start)
        # The user's starts may mislead, and must not crowd out one that is known to be good.
        while self._led and may_add:
            branch = self._led.popleft()
            region, pull = ledger.regions[branch], self._first_start(branch)
            is_new = ledger.first_fold(branch, pull.point) is None
            if region.hints.trusted and is_new and all(map(region.allows, pull.points)):
                return pull
        return None

    def _overdue(self) -> list[int]:
        """List the branches whose configured estimator has waited long enough.

        One that has had only samples waits on, until they show that it can be afforded.
        """
        budget = self._budget
        if not self._waiting or budget.clock() < budget.settings.defaults_by * budget.seconds:
            return []
        return sorted(self._waiting.keys() - self._without_arms())

    def _is_unopened(self, branch: int) -> bool:
        return not (self._ledger.spent_seconds[branch] or self._ledger.in_flight[branch])

    def _pull_of(self, start: Start) -> Pull | None:
        ledger, branch, point = self._ledger, start.branch, start.point
        if branch not in self._branches:
            arm = ledger.arm(branch, point)
            return ledger.next_pull(arm, ledger.curves[ledger.curve.values[arm]])
        fold = ledger.first_fold(branch, point)
        fidelities = self._proposer(branch).fidelities
        return fidelities.ladder(point, ledger.order[0] if fold is None else fold)

    def _allowance(self, branch: int) -> Allowance | None:
        allowance = self._goal.allowance(branch)
        return self._drafts.allowance(allowance) if self._drafts and allowance else allowance

    def _first_start(self, branch: int) -> Pull:
        return self._proposer(branch).start(self._allowance(branch) or UNLIMITED)

    def _new_arm(
        self, branch: int, rng: np.random.Generator, *, at_any_cost: bool = False
    ) -> Pull | None:
        """Return a branch's next proposal, which its constraint allows."""
        ledger, region = self._ledger, self._ledger.regions[branch]
        proposer = self._proposer(branch)
        allowance = self._allowance(branch)
        if at_any_cost and (
            allowance is None or ledger.tried[ledger.branch.values == branch].any()
        ):
            allowance = (allowance or UNLIMITED)._replace(limit=math.inf)
        if allowance is None:
            return None
        pull = proposer.propose(rng, allowance)
        is_due = (
            pull and pull.rows is None and (proposer.is_past_starts or not region.hints.trusted)
        )
        if is_due and (start := self._waiting.pop(branch, None)):
            return pull if ledger.is_tried(branch, start.point) else self._pull_of(start)
        if not region.is_constrained or (pull and all(map(region.allows, pull.points))):
            return pull
        # The proposer's few candidates may all be ruled out, where other arms are not.
        costs = ledger.cost.values[ledger.branch.values == branch]
        if pull is None and len(costs) and np.median(costs) > allowance.limit:
            return None
        point = next((p for p in region.draws(rng) if not ledger.is_tried(branch, p)), None)
        return None if point is None else self._pull_of(Start(branch, point))

    def opener(self, rng: np.random.Generator) -> Pull | None:
        """Return a pull of the goal's next opening arm, or of a branch that has had none."""
        while self._opening:
            start = self._opening.popleft()
            fidelities = self._proposer(start.branch).fidelities
            if not fidelities.is_begun(start.point) and (allowed := self._allowance(start.branch)):
                return fidelities.pull(start.point, self._ledger.order[0], allowed)
        while self._unopened:
            if self._is_unopened(branch := self._unopened.popleft()):
                return self._new_arm(branch, rng, at_any_cost=True)
        return None

    def draft_or_refine(self, rng: np.random.Generator) -> Pull | None:
        """Return a lone booster's next draft or, once only, the best draft refined."""
        self._proposer(self._branches[0])
        if not ((drafts := self._drafts) and drafts.is_drafting):
            return None
        if drafts.is_needless():
            drafts.is_drafting = False
            return None
        if not drafts.is_due() and (pull := self._new_arm(0, rng)):
            return replace(pull, reason="draft")
        return drafts.refine()

    def gain_of(self, proposal: Pull) -> float:
        """Return the expected improvement of the proposal that was just made."""
        return self._proposer(proposal.branch).gain

    def propose(self, chooser: Chooser, rng: np.random.Generator) -> Pull | None:
        """Return a new arm's first pull, from the branch that `chooser` picks."""
        ledger, dearest = self._ledger, self._budget.dearest_new_arm
        forecasts, able = np.zeros(len(self._sizes)), self._fertile.copy()
        for branch in self._without_arms() if self._sampled else ():
            forecasts[branch] = self._proposer(branch).fidelities.full_seconds()
            able[branch] &= not ledger.in_flight[branch]
        while able.any():
            # The first of each kin stands for all.
            branches = np.flatnonzero(able)
            branches = np.sort(branches[np.unique(ledger.kin[branches], return_index=True)[1]])
            branch = int(branches[0])
            if len(branches) > 1:
                best = np.zeros(len(self._sizes))
                np.maximum.at(best, ledger.kin, self._goal.room_to_gain())
                gains = best[ledger.kin[branches]]
                branch = chooser.family(branches, gains, forecasts[branches], rng)
            kin = np.flatnonzero(able & (ledger.kin == ledger.kin[branch]))
            branch = self._most_promising(kin, rng) if len(kin) > 1 else branch
            within = forecasts[branch] <= dearest
            if within and (pull := self._new_arm(branch, rng)):
                return pull
            able[branch] = self._fertile[branch] = False
            self.priced_out |= self._budget.is_timed
        return None

    def _most_promising(self, kin: Ints, rng: np.random.Generator) -> int:
        """Compare the branch that holds its kin's best arm with one of the others."""
        best = self._ledger.best_by(self._ledger.branch.values, len(self._sizes))
        leader = kin[best[kin].argmax()]

        def promise(branch: int) -> float:
            allowance = self._allowance(branch)
            return self._proposer(branch).promise(rng, allowance) if allowance else -math.inf

        return max(int(leader), int(rng.choice(kin[kin != leader])), key=promise)

    def last_resort(self, rng: np.random.Generator) -> Pull | None:
        """Return a full pull of any untried arm, however slow it promises to be."""
        if fresh := self._without_arms():
            pull = self._first_start(
                min(fresh, key=lambda b: self._proposer(b).fidelities.full_seconds())
            )
            is_allowed = all(map(self._ledger.regions[pull.branch].allows, pull.points))
            return pull if is_allowed else self._new_arm(pull.branch, rng, at_any_cost=True)
        varied = [branch for branch in self._branches if self._sizes[branch] > 1]
        by_cost = sorted(varied, key=self._ledger.spent_seconds.__getitem__)
        return next(filter(None, (self._new_arm(b, rng, at_any_cost=True) for b in by_cost)), None)

    def _without_arms(self) -> list[int]:
        begun = np.bincount(self._ledger.branch.values[self._ledger.tried], None, len(self._sizes))
        return [branch for branch in self._branches if not begun[branch]]

    def _proposer(self, branch: int) -> Proposer:
        """Return a branch's proposer. Those of one kin are made together, with one forecast."""
        if branch not in self._proposers:
            budget, ledger = self._budget, self._ledger
            kin = {
                other: Fidelities(budget, other, shared=self._shared, sampled=self._sampled)
                for other in np.flatnonzero(ledger.kin == ledger.kin[branch]).tolist()
                if other in self._branches
            }
            fidelities, hints = kin[branch], ledger.regions[branch].hints
            # Among several families, a booster's drafts would be at a disadvantage.
            is_alone = len(self._sizes) == 1 and "refine" not in budget.settings.without
            has_axes = None not in (fidelities.axis, hints.rate_axis)
            if is_alone and has_axes and fidelities.watches and self._goal.races:
                self._drafts = Drafts(budget, fidelities)
            forecast = self._forecast or Forecast(budget, {b: f.axis for b, f in kin.items()})
            self._proposers |= {other: Proposer(budget, other, kin, forecast) for other in kin}
        return self._proposers[branch]
