"""Opens each branch, then finds new arms in whichever is furthest below its share."""

from collections import deque
from dataclasses import replace
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from banditune.scheduling.allocation import shares
from banditune.scheduling.budget import Budget
from banditune.scheduling.probes import MIN_ROWS, Probes
from banditune.scheduling.proposals import Proposer
from banditune.scheduling.records import Fit
from banditune.scheduling.scouts import Scouts, can_be_scouted

# What proposing and dispatching a fit cost, which is more than the quickest fits do.
OVERHEAD_SECONDS = 0.003


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class Explorer:
    """The source of new arms for `branches`. All that it holds can be rebuilt from the ledger."""

    def __init__(self, budget: Budget, branches: list[int], rows: int, *, ladders: bool) -> None:
        self._budget, self._ledger, self._ladders = budget, budget.ledger, ladders
        self._branches = branches
        self._unopened = deque(branches)
        self._sizes = np.array([region.size for region in self._ledger.regions])
        # A fit on a sample counts like any other, so it pays only when seconds are what is counted.
        sampling = budget.is_timed and budget.fits == budget.arms == np.inf and rows >= MIN_ROWS
        self._probes: Probes | None = None
        self._scouts: Scouts | None = None
        regions = [self._ledger.regions[branch] for branch in branches]
        if sampling and (len(regions) > 1 or any(map(can_be_scouted, regions))):
            self._probes = Probes(self._ledger, rows)
            self._scouts = Scouts(budget, branches, rows, self._probes)
        self.forget()

    def forget(self) -> None:
        """Drop what has been worked out from the ledger."""
        self._proposers: dict[int, Proposer] = {}
        self._open = np.zeros(len(self._sizes), bool)
        self._open[self._branches] = True
        self.priced_out = False

    @property
    def has_more(self) -> bool:
        """Whether some branch may still have an arm worth trying."""
        if self._branches and not self._unopened:
            ledger = self._ledger
            tried = np.bincount(ledger.branch.values[ledger.tried], minlength=len(self._sizes))
            self._open &= tried < self._sizes
        return bool(self._open.any())

    def opener(self) -> Fit | None:
        """Return the first fit of the next branch that has had none."""
        ledger = self._ledger
        while self._unopened:
            branch = self._unopened.popleft()
            if not (ledger.spent_seconds[branch] or ledger.in_flight[branch]):
                return self._probe(branch) or self._proposer(branch).first()
        return None

    def grow(self, leader: int, dearest: float) -> Fit | None:
        """Return a larger fit of a new leader, if finishing it at its size would be wasted."""
        ledger = self._ledger
        branch = int(ledger.branch.values[leader])
        if ledger.claimed.values[leader] > 1 or not self._open[branch]:
            return None
        return self._proposer(branch).grow(dearest)

    def propose(self, rng: np.random.Generator, dearest: float) -> Fit | None:
        """Return the first fit of a new arm that should take at most `dearest` seconds."""
        ledger = self._ledger
        prices = self._prices()
        for branch in np.argsort(prices, kind="stable")[: self._open.sum()].tolist():
            if self._probes is not None and not (ledger.branch.values == branch).any():
                if ledger.in_flight[branch] and self._probes.next_rows(branch):
                    continue
                if self._probes.forecast(branch) > dearest and len(self._branches) > 1:
                    self._open[branch], self.priced_out = False, True
                    continue
                if fit := self._probe(branch):
                    return fit
            # The matrices are tiny, and BLAS threads would only fight the workers for cores.
            with _blas().limit(limits=1):
                fit = self._scouts.next(branch, rng, dearest) if self._scouts else None
                fit = fit or self._proposer(branch).propose(rng, dearest)
            if fit:
                return fit
            self._open[branch] = False
            self.priced_out |= self._budget.is_timed
        return None

    def last_resort(self, rng: np.random.Generator) -> Fit | None:
        """Return a full fit of any untried arm, however slow it promises to be."""
        self.forget()
        self._unopened.clear()
        cheapest_first = self._probes.forecast if self._probes else lambda branch: 0
        self._probes = self._scouts = None
        begun = set(self._ledger.branch.values[self._ledger.tried].tolist())
        if fresh := [branch for branch in self._branches if branch not in begun]:
            return self._proposer(min(fresh, key=cheapest_first)).first()
        return self.propose(rng, np.inf) if self.has_more else None

    def _prices(self) -> np.ndarray:
        """Return what each open branch will have spent after one more fit, over its share."""
        ledger, probes = self._ledger, self._probes
        if self._open.sum() < 2:
            return np.where(self._open, 0.0, np.inf)
        spent = ledger.spent_fits.astype(float)
        if self._budget.is_timed:
            spent = ledger.spent_seconds + OVERHEAD_SECONDS * spent
        each = np.where(ledger.spent_fits, spent, spent.max() or 1) / np.maximum(
            ledger.spent_fits, 1
        )
        stand_ins = np.ones(len(spent))
        if probes is not None:
            stand_ins = probes.promise()
            for branch in ledger.probes:
                if probes.next_rows(branch) is None:
                    each[branch] = max(each[branch], probes.forecast(branch))
        after = spent + (ledger.in_flight + 1) * each
        return np.where(self._open, after / shares(ledger, stand_ins), np.inf)

    def _probe(self, branch: int) -> Fit | None:
        rows = self._probes and self._probes.next_rows(branch)
        if not rows:
            return None
        fit = self._proposer(branch).first()
        return replace(fit, points=fit.points[-1:], rows=rows, lazy=False)

    def _proposer(self, branch: int) -> Proposer:
        if branch not in self._proposers:
            timed = self._budget.is_timed
            scouts = self._scouts.ledger_for(branch) if self._scouts else None
            self._proposers[branch] = Proposer(
                self._ledger, branch, ladders=self._ladders, timed=timed, scouts=scouts
            )
        return self._proposers[branch]
