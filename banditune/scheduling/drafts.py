"""The learning rate as a fidelity, for a lone booster on many rows and against the clock.

A high rate ranks settings much as a low one does, in a fraction of the rounds. So arms are first
*drafted* at a high rate, and the best draft is then *refined*: fitted at the lowest rate that the
time allows. Both are ordinary arms of the space. Any time that is left goes to ordinary proposals.
"""

import math
from dataclasses import replace

import numpy as np

from banditune.scheduling.budget import Budget
from banditune.scheduling.fidelity import Curves, Fidelities
from banditune.scheduling.pulls import Pull, Watch, with_code
from banditune.space.dimensions import Point
from banditune.support.arrays import Floats


class Drafts(Fidelities):
    """Gives new arms a high rate and a few seconds each, until `refine` has returned the best."""

    def __init__(self, budget: Budget, size_axis: int, rate_axis: int) -> None:
        super().__init__(budget, 0, shared=True, sampled=False)
        self._size_axis, self._rate_axis, self.is_drafting = size_axis, rate_axis, True
        # The more folds the refined arm must play in turn, the less time can go to drafts.
        turns = math.ceil(self._ledger.n_folds / budget.workers)
        self._end = self._settings.draft_share * budget.seconds / math.sqrt(turns)
        self._seconds_each = self._settings.draft_fit_share * self._end

    def starts(self) -> list[Point]:
        starts, rate = super().starts(), self._settings.draft_rate
        if not self.is_drafting:
            return starts
        return [self._at_rate(point, rate, self._travel(point)) for point in starts]

    def confine(self, codes: Floats) -> Floats:
        if self.is_drafting:
            codes[:, self._rate_axis] = self.starts()[0][self._rate_axis]
        return codes

    def climb(self, curves: Curves, start: Point) -> Pull | None:
        # Only the leader climbs: a draft that is still rising would not catch up with it.
        is_leader = len(curves.top) and np.argmax(curves.score - curves.gain) == 0
        return super().climb(curves, start) if is_leader and not self.is_drafting else None

    def is_spent(self, curves: Curves) -> bool:
        """Whether no new arm could now get as much time as the refined leader."""
        cost = self._ledger.cost.values[curves.best[np.argmax(curves.score - curves.gain)]]
        is_scored = curves.score[0] > -np.inf
        return not self.is_drafting and is_scored and cost > self._budget.dearest_new_arm

    def is_needless(self) -> bool:
        """Whether even the most rounds could soon play every fold.

        Drafts would then save little, and on several folds they put off the first finished arm.
        """
        budget, curves = self._budget, self.curves()
        if self._ledger.n_folds == 1 or not np.isfinite(curves.score).any():
            return False
        seconds = self._settings.draft_share * budget.dearest_new_arm
        return self._rounds_in(seconds, curves.top[0]) >= self._highest

    def is_due(self) -> bool:
        """Whether drafts have had their share of the budget, or more would teach little."""
        budget, settings = self._budget, self._settings
        scored = np.isfinite(self.curves().score).sum()
        is_late = budget.clock() > self._end or budget.fits_left <= self._ledger.n_folds
        is_late |= self._ledger.n_fits > settings.draft_share * budget.fits
        return bool(scored >= (1 if is_late else settings.modelled))

    def refine(self) -> Pull | None:
        """End the drafts, and return the best one at the lowest rate that the time allows."""
        ledger, settings, curves = self._ledger, self._settings, self.curves()
        self.is_drafting = False
        if not np.isfinite(curves.score).any():
            return None
        # Drafts are judged by what they have reached: a slow starter's gain promises too much.
        best = np.argmax(curves.score - curves.gain)
        draft = ledger.points[curves.best[best]]
        travel = settings.later_peak * self._travel(draft)
        travel *= settings.level_ratio if curves.gain[best] else 1
        # The other folds must still fit in the time if one of them turns out slow.
        seconds = self._budget.dearest_new_arm / (settings.slack if ledger.n_folds > 1 else 1)
        rounds = np.clip(self._rounds_in(seconds, curves.top[best]), 1, self._highest)
        rate = np.clip(travel / rounds, self._rate(draft) / settings.slowdown, self._rate(draft))
        point = self._at_rate(draft, rate, travel, rounds)
        is_more = self._region.size_of(point) > self._region.size_of(draft)
        if not is_more or ledger.is_tried(self._branch, point):
            return None
        # Its peak is roughly known, so its levels lie twice as close.
        fold = ledger.first_fold(self._branch, draft) or 0
        return self._pull(point, fold, self._steps / 2, Watch(seconds=seconds))

    def _watch(self, fold: int) -> Watch:
        watch = super()._watch(fold)
        seconds = min(2 * self._seconds_each, watch.seconds)
        return replace(watch, seconds=seconds) if self.is_drafting else watch

    def _most_rounds(self, curves: Curves) -> float:
        if not self.is_drafting:
            return math.inf
        level = self._ledger.level.values[curves.top[0]]
        rounds = self._rounds_in(self._seconds_each, curves.top[0])
        # Curves that time cuts short can be compared only at equal rounds.
        return rounds if rounds >= self._settings.level_ratio * level else level

    def _rate(self, point: Point) -> float:
        return float(self._region.dimensions[self._rate_axis].value(point[self._rate_axis]))

    def _travel(self, point: Point) -> float:
        """Return rate times rounds, which says how far along its curve a booster has come."""
        return self._rate(point) * self._region.size_of(point)

    def _at_rate(self, point: Point, rate: float, travel: float, most: float = math.inf) -> Point:
        """Return the point nearest to this rate and travel, with about `most` rounds at most."""
        code = self._region.dimensions[self._rate_axis].nearest_codes(np.array([rate])).item()
        point = with_code(point, self._rate_axis, code)
        rounds = np.array([min(travel / self._rate(point), most)])
        return with_code(point, self._size_axis, self._levels.nearest_codes(rounds).item())


def fidelities_for(budget: Budget, branch: int, *, shared: bool, sampled: bool) -> Fidelities:
    """Return `Drafts` where they apply. Among several families they would be at a disadvantage."""
    plain = Fidelities(budget, branch, shared=shared, sampled=sampled)
    first, *others = budget.ledger.regions
    if others or not plain.watches or "refine" in budget.settings.without:
        return plain
    size_axis, rate_axis = plain.axis, first.hints.rate_axis
    return plain if size_axis is None or rate_axis is None else Drafts(budget, size_axis, rate_axis)
