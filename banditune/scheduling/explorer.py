"""The source of new arms: one proposer for each branch whose arms are not all listed."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from banditune.scheduling.budget import Budget
from banditune.scheduling.choices import Chooser
from banditune.scheduling.drafts import Drafts, fidelities_for
from banditune.scheduling.proposals import Proposer
from banditune.scheduling.records import Pull


class Explorer:
    """Finds new arms in `branches`. All that it holds can be rebuilt from the ledger.

    Attributes
    ----------
    priced_out : bool
        Whether some branch was given up for lack of time.
    """

    def __init__(self, budget: Budget, branches: list[int], *, exhaustive: bool) -> None:
        self._budget, self._ledger, self._branches = budget, budget.ledger, branches
        self._unopened = deque(branches)
        self._sizes = np.array([region.size for region in self._ledger.regions])
        # The levels of a curve are arms, which a cap on arms or a full set of folds makes costly.
        self._shared = budget.arms == math.inf and not exhaustive
        # A fit on a sample prices one branch against the others, but counts like any other fit.
        only_timed = budget.is_timed and min(budget.fits, budget.arms) == math.inf
        self._sampled = only_timed and len(branches) > 1
        self.forget()

    def forget(self) -> None:
        """Drop what has been worked out from the ledger."""
        self._proposers: dict[int, Proposer] = {}
        self._fertile = np.isin(np.arange(len(self._sizes)), self._branches)
        self.priced_out = False

    @property
    def has_more(self) -> bool:
        """Whether some branch may still have an arm worth trying."""
        if self._branches:
            ledger = self._ledger
            tried = np.bincount(ledger.branch.values[ledger.tried], minlength=len(self._sizes))
            self._fertile &= tried < self._sizes
        return bool(self._fertile.any())

    def opener(self, rng: np.random.Generator) -> Pull | None:
        """Return the first pull of the next branch that has had none."""
        while self._unopened:
            branch = self._unopened.popleft()
            if not (self._ledger.spent_seconds[branch] or self._ledger.in_flight[branch]):
                return self._proposer(branch).propose(rng, math.inf)
        return None

    def draft_or_refine(self, rng: np.random.Generator) -> Pull | None:
        """Return a lone booster's next draft or, once only, the best draft refined."""
        proposer = self._proposer(self._branches[0])
        if not (isinstance(drafts := proposer.fidelities, Drafts) and drafts.is_drafting):
            return None
        if drafts.is_needless():
            drafts.is_drafting = False
            return None
        if not drafts.is_due() and (pull := proposer.propose(rng, self._budget.dearest_new_arm)):
            return replace(pull, reason="draft")
        return drafts.refine()

    def climb(self, branch: int) -> Pull | None:
        """Return a pull of a branch's best curve at a higher fidelity, if one is due."""
        return self._proposer(branch).climb() if self._fertile[branch] else None

    def propose(self, chooser: Chooser, rng: np.random.Generator) -> Pull | None:
        """Return a new arm's first pull, from the branch that `chooser` picks."""
        ledger, dearest = self._ledger, self._budget.dearest_new_arm
        forecasts, able = np.zeros(len(self._sizes)), self._fertile.copy()
        for branch in self._without_arms() if self._sampled else ():
            forecasts[branch] = self._proposer(branch).fidelities.forecast()
            able[branch] &= not ledger.in_flight[branch]
        while len(branches := np.flatnonzero(able)):
            branch = chooser.family(branches, forecasts[branches], rng)
            within = forecasts[branch] <= dearest
            if within and (pull := self._proposer(branch).propose(rng, dearest)):
                return pull
            able[branch] = self._fertile[branch] = False
            self.priced_out |= self._budget.is_timed
        return None

    def last_resort(self, rng: np.random.Generator) -> Pull | None:
        """Return a full pull of any untried arm, however slow it promises to be."""
        if fresh := [self._proposer(branch) for branch in self._without_arms()]:
            return min(fresh, key=lambda proposer: proposer.fidelities.forecast()).start()
        varied = [branch for branch in self._branches if self._sizes[branch] > 1]
        by_cost = sorted(varied, key=self._ledger.spent_seconds.__getitem__)
        return next(filter(None, (self._proposer(b).propose(rng, math.inf) for b in by_cost)), None)

    def _without_arms(self) -> list[int]:
        begun = np.bincount(self._ledger.branch.values[self._ledger.tried], None, len(self._sizes))
        return [branch for branch in self._branches if not begun[branch]]

    def _proposer(self, branch: int) -> Proposer:
        if branch not in self._proposers:
            levels = fidelities_for(
                self._budget, branch, shared=self._shared, sampled=self._sampled
            )
            self._proposers[branch] = Proposer(self._budget, branch, levels)
        return self._proposers[branch]
