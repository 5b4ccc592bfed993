"""The learning rate as a fidelity, for a lone booster on many rows and against the clock.

A high rate ranks settings much as a low one does, in a fraction of the rounds. So arms are first
*drafted* at a high rate, and the best draft is then *refined*: fitted at the lowest rate that the
time allows. Both are ordinary arms of the space. Any time that is left goes to ordinary proposals.
"""

import math

import numpy as np

from banditune.scheduling.budget import Budget
from banditune.scheduling.fidelity import LEVELS, Allowance, Curves, Fidelities, at_rate, rate_for
from banditune.scheduling.pulls import Pull, Watch


class Drafts:
    """Gives new arms a high rate and a few seconds each, until `refine` has returned the best."""

    def __init__(self, budget: Budget, fidelities: Fidelities) -> None:
        self._budget, self._ledger, self._settings = budget, budget.ledger, budget.settings
        self._fidelities, self._region = fidelities, budget.ledger.regions[0]
        self.is_drafting, self._n_drafted = True, 0
        # The more folds the refined arm must play in turn, the less time can go to drafts.
        turns = budget.turns(self._ledger.n_folds)
        self._end = self._settings.draft_share * budget.seconds / math.sqrt(turns)
        self._most_seconds = self._settings.draft_share * self._end

    def allowance(self, usual: Allowance) -> Allowance | None:
        """Narrow what a new arm may take; to None if it could not match the refined leader."""
        curves, settings = self._fidelities.curves(), self._settings
        if not self.is_drafting:
            leader = curves.best[np.argmax(curves.score - curves.gain)]
            is_spent = curves.score[0] > -np.inf and self._ledger.cost.values[leader] > usual.limit
            return None if is_spent else usual
        limit, rounds = self._most_seconds, math.inf
        if len(curves.top):
            level = self._ledger.level.values[curves.top[0]]
            rounds = self._fidelities.rounds_in(limit / 2, curves.top[0])
            # Curves that time cuts short can be compared only at equal rounds.
            rounds = rounds if rounds >= settings.level_ratio * level else level
        return Allowance(min(limit, usual.limit), rate=settings.draft_rate, rounds=rounds)

    def is_needless(self) -> bool:
        """Whether even the most rounds could soon play every fold.

        Drafts would then save little, and on several folds they put off the first finished arm.
        """
        curves = self._fidelities.curves()
        if self._ledger.n_folds == 1 or not np.isfinite(curves.score).any():
            return False
        seconds = self._settings.draft_share * self._budget.dearest_new_arm
        return self._fidelities.rounds_in(seconds, curves.top[0]) >= self._region.largest_size

    def is_due(self) -> bool:
        """Whether drafts have had their share of the budget, or more would teach little."""
        budget, settings = self._budget, self._settings
        curves = self._fidelities.curves()
        scored = np.isfinite(curves.score).sum()
        is_late = budget.clock() > self._end or budget.fits_left <= self._ledger.n_folds
        is_late |= self._ledger.n_fits > settings.draft_share * budget.fits
        # If time has cut the best draft short, more rounds gain more than other settings.
        is_late |= scored > 1 and self._is_cut_short(curves, 0)
        return bool(scored >= (1 if is_late else settings.modelled))

    def _is_cut_short(self, curves: Curves, index: int) -> bool:
        """Whether a draft was still gaining, and had too little time left to go much further."""
        seconds = self._ledger.cost.values[curves.top[index]]
        return bool(curves.gain[index] and seconds > self._most_seconds / 2)

    @property
    def n_stale(self) -> int:
        """The arms that were drafted, once a later one has beaten them all; until then 0."""
        drafts, later = np.split(self._ledger.belief.mean, [self._n_drafted])
        return self._n_drafted if later.max(initial=-np.inf) > drafts.max(initial=-np.inf) else 0

    def refine(self) -> Pull | None:
        """End the drafts, and return the best one at the lowest rate that the time allows."""
        ledger, settings, region = self._ledger, self._settings, self._region
        curves, self.is_drafting = self._fidelities.curves(), False
        if not np.isfinite(curves.score).any():
            return None
        self._n_drafted = len(ledger.points)
        # Drafts are judged by what they have reached: a slow starter's gain promises too much.
        best = int(np.argmax(curves.score - curves.gain))
        draft = ledger.points[curves.best[best]]
        size, rate = region.size_of(draft), region.rate_of(draft)
        stretch = settings.later_peak * (
            settings.headroom if self._is_cut_short(curves, best) else 1
        )
        # The other folds must still fit in the time if one of them turns out slow.
        seconds = self._budget.dearest_new_arm / (settings.slack if ledger.n_folds > 1 else 1)
        rounds = min(self._fidelities.rounds_in(seconds, curves.top[best]), region.largest_size)
        rate = rate_for(rate, rounds / size / stretch, 0, rate)
        point = at_rate(region, draft, rate, stretch)
        point = region.with_size(point, max(min(region.size_of(point), rounds), 1))
        if region.size_of(point) <= size or ledger.is_tried(0, point):
            return None
        # Its peak is roughly known, so its levels lie twice as close. Later rounds are often
        # quicker than a draft's, so it may go on past that peak while it gains and has time.
        fold, watch = ledger.first_fold(0, draft) or 0, Watch(seconds, due=region.size_of(point))
        point = region.with_size(point, settings.headroom * watch.due)
        return self._fidelities.ladder(point, fold, watch, LEVELS, step=1 / 2)
