"""Cheaper looks at an arm: how much training a new arm gets, and when it climbs to more.

A pull's fidelity is a number of rounds, epochs or rows. An arm starts low, and climbs while that
promises a gain and its cost can be met. Fewer rounds give a real arm of the space, and so a real
score. Fewer rows give none, so an arm on a sample always climbs if it can be afforded.
"""

import math
from dataclasses import dataclass

import numpy as np

from banditune.scheduling.budget import Budget
from banditune.scheduling.features import Points, linear_trend, log_values
from banditune.scheduling.pulls import Pull, Watch, WhileRising, with_code
from banditune.space.dimensions import Point
from banditune.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Curves:
    """The learning curves that a branch has tried, best first. An arm alone is a curve too.

    Attributes
    ----------
    best, top : ndarray of int
        The curve's best arm, and the one at its highest fidelity.
    gain : ndarray
        What climbing higher is expected to add.
    score : ndarray
        The best arm's estimate plus `gain`; −∞ if there is none.
    """

    best: Ints
    top: Ints
    gain: Floats
    score: Floats


class Fidelities:
    """Sets the fidelity of one branch's new pulls.

    Attributes
    ----------
    axis : int or None
        The parameter that is set here, and so is not searched.
    watches : bool
        Whether a pull may end early, as a booster's on many rows and against the clock may.
    is_drafting : bool
        Whether new arms are `Drafts`.
    """

    is_drafting = False

    def __init__(self, budget: Budget, branch: int, *, shared: bool, sampled: bool) -> None:
        self._budget, self._ledger, self._settings = budget, budget.ledger, budget.settings
        self._branch, self._region = branch, budget.ledger.regions[branch]
        self.axis = self._region.size_axis if shared else None
        if self.axis is not None:
            self._levels = self._region.dimensions[self.axis]
            self._highest = self._levels.value(self._levels.code_at(np.ones(1))[0])
        hints = self._region.hints
        self.watches = budget.is_timed and hints.is_boosting and hints.many_rows
        are_free = budget.counts_only_fits or self._settings.long_fits
        self._headroom = self._settings.headroom if are_free else 1
        # On fewer rows, a fit that can be watched goes on while it gains, which saves a climb.
        self._grows = (
            budget.is_timed and self._region.is_watchable and not (self.watches or are_free)
        )
        # The levels below a pull's top, in powers of `level_ratio`. A watched pull scores them all
        # and may end on the second, so it leaves out the lowest, which say too little.
        self._steps = np.arange(1.0, 5 if self.watches else 8)
        # Each sample is a quarter of the next. Under two of them could not show a trend in cost.
        excess = math.log(max(self._region.rows / self._settings.sample_rows, 1), 4)
        n_samples = max(math.ceil(excess), 2) if sampled and excess > 0.5 else 0
        self._samples = [self._region.rows // 4**n for n in range(n_samples, 0, -1)]

    def curves(self) -> Curves:
        """Summarise what the ledger holds of the branch."""
        ledger = self._ledger
        best = top = arms = np.flatnonzero((ledger.branch.values == self._branch) & ledger.tried)
        mean, gain = ledger.belief.mean, np.zeros(len(arms))
        if self.axis is not None:
            # A dropped arm's estimate is out of date. All that is known is that it is not the best.
            mean = np.where(ledger.dropped.values, -np.inf, mean)
            level, curve = ledger.level.values, ledger.curve.values
            rising = arms[np.lexsort((level[arms], curve[arms]))]
            ends = np.flatnonzero(np.diff(curve[rising], append=-1))
            top, below = rising[ends], rising[ends - 1]
            best = rising[np.lexsort((mean[rising], curve[rising]))][ends]
            # A curve that is still rising at its top would gain about as much again by climbing.
            up = (best == top) & (curve[below] == curve[top]) & (mean[below] > -np.inf)
            gain = np.zeros(len(best))
            gain[up] = (mean[top[up]] - mean[below[up]]) * (1 - level[top[up]] / self._highest)
        score = mean[best] + gain
        order = np.argsort(-score, kind="stable")
        return Curves(best[order], top[order], gain[order], score[order])

    def starts(self) -> list[Point]:
        """Return the arms to try first."""
        starts = self._region.hints.starts
        if self.axis is None or self._headroom == 1:
            return starts
        return [self._lengthened(point, self.axis) for point in starts]

    def _lengthened(self, point: Point, axis: int) -> Point:
        """Return a start with more rounds and, as far as the space has rounds for, a lower rate."""
        rounds = self._headroom * self._region.size_of(point)
        if (rate_axis := self._region.hints.rate_axis) is not None:
            rates = self._region.dimensions[rate_axis]
            rate = rates.value(point[rate_axis])
            lower = rate / np.clip(self._highest / rounds, 1, self._settings.start_slowdown)
            point = with_code(point, rate_axis, rates.nearest_codes(np.array([lower])).item())
            rounds *= rate / rates.value(point[rate_axis])
        return with_code(point, axis, self._levels.nearest_codes(np.array([rounds])).item())

    def confine(self, codes: Floats) -> Floats:
        """Return candidates with any parameter set that is, for now, not searched."""
        return codes

    def is_spent(self, curves: Curves) -> bool:
        """Whether too little time is left for any new arm to be worth trying."""
        return False

    def pull(self, point: Point, fold: int) -> Pull:
        """Return a point's first pull, which also scores the untried levels below it."""
        if self._grows and self.axis is not None:
            due = self._region.size_of(point)
            top = self._levels.nearest_codes(np.array([self._settings.headroom * due])).item()
            grown = with_code(point, self.axis, top)
            if self._region.allows(grown) and not self._ledger.is_tried(self._branch, grown):
                watch = WhileRising(
                    seconds=self._budget.dearest_new_arm, due=int(due / self._settings.slack)
                )
                return self._pull(grown, fold, self._steps[:5], watch)
        return self._pull(point, fold, self._steps, self._watch(fold) if self.watches else None)

    def exact_pull(self, point: Point, fold: int) -> Pull:
        """Like `pull`, where the fit must end at the point itself, neither sooner nor later."""
        return self._pull(point, fold, self._steps, None)

    def _pull(self, point: Point, fold: int, steps: Floats, watch: Watch | None) -> Pull:
        points = [point]
        if self.axis is not None:
            lower = self._region.size_of(point) / self._settings.level_ratio**steps
            for code in dict.fromkeys(self._levels.nearest_codes(lower).tolist()):
                if (below := with_code(point, self.axis, code)) != point:
                    if self._ledger.is_tried(self._branch, below):
                        break
                    points.append(below)
        return Pull.of(self._branch, points[::-1], fold, lazy=True, watch=watch)

    def _watch(self, fold: int) -> Watch:
        """End a pull that cannot come near the best curve's score on its fold."""
        ledger = self._ledger
        best = [ledger.scores[arm].get(fold) for arm in self.curves().best[:1]]
        bar = best[0].value - ledger.belief.noise if best and best[0] else -math.inf
        return Watch(bar, self._budget.dearest_new_arm)

    def climb(self, curves: Curves, start: Point) -> Pull | None:
        """Return the best curve's pull at its next fidelity, if that is due and can be afforded.

        Before the branch has a curve, that is `start` on the next sample of the rows.
        """
        ledger, settings = self._ledger, self._settings
        if not len(curves.top):
            rows = self._next_sample()
            return Pull.of(self._branch, [start], ledger.order[0], rows) if rows else None
        top, belief = curves.top[0], ledger.belief
        doubt = max(belief.spread[top], belief.noise / ledger.n_folds)
        if ledger.n_folds == 1 and np.isfinite(curves.score).sum() >= settings.parents:
            # One split shows no noise, so a gain is measured against the gap between runners-up.
            doubt = np.ptp(curves.score[1 : settings.parents]) or np.spacing(curves.gain[0])
        if self.axis is None or not 0 < settings.least_gain * doubt < curves.gain[0]:
            return None
        level = ledger.level.values[top]
        affordable = self._rounds_in(self._budget.dearest_new_arm, top)
        code = self._levels.nearest_codes(np.array([min(settings.climb * level, affordable)]))
        point = with_code(ledger.points[top], self.axis, code.item())
        is_higher = level * settings.slack < self._region.size_of(point) <= affordable + 1
        if not is_higher or ledger.is_tried(self._branch, point):
            return None
        return self.pull(point, ledger.first_fold(self._branch, point) or 0)

    def _rounds_in(self, seconds: float, top: int) -> float:
        """Return how many rounds can be had in this time, on the curve that ends in arm `top`."""
        ledger, fixed = self._ledger, 0.0
        level, cost = ledger.level.values, ledger.cost.values
        arms = [arm for arm in ledger.curves[ledger.curve.values[top]] if ledger.scores[arm]]
        if self.watches and len(arms) > 1:
            # Binning and the first rounds are slow, so the latest rounds tell what more would cost.
            arms = sorted(arms, key=level.__getitem__)[-2:]
            times = [next(iter(ledger.scores[arm].values())).fit_time for arm in arms]
            fixed = np.clip(np.polyfit(level[arms], times, 1)[1], 0, cost[top] / 2)
        return float(level[top] * (seconds - fixed) / max(cost[top] - fixed, 1e-9))

    def _most_rounds(self, curves: Curves) -> float:
        return math.inf

    def _next_sample(self) -> int | None:
        done = max(self._ledger.samples[self._branch], default=(0, 0))[0]
        return next((rows for rows in self._samples if rows > done), None)

    def forecast(self) -> float:
        """Return the seconds that a pull on all rows should take, going by those on samples."""
        samples = sorted(dict(self._ledger.samples[self._branch]).items())
        if len(samples) < 2:
            return sum(seconds for _, seconds in samples)
        (few, quick), (more, slow) = samples[-2:]
        # Time grows as a power of the rows, and for no common model faster than their square.
        power = min(math.log(max(slow / max(quick, 1e-9), 1), more / few), 2)
        return float(slow * (self._region.rows / more) ** power)

    def set_levels(self, curves: Curves, seen: Points, new: Points) -> Floats | float:
        """Set each candidate's rounds. Return a factor below 1 for those that need more than the
        space allows.
        """
        hints, scored = self._region.hints, curves.score > -np.inf
        if self.axis is None:
            return 1.0
        if not (hints.is_boosting and scored.any()):
            # Forests rank alike at any size, so only the best of them climbs.
            new.codes[:, self.axis] = self.starts()[0][self.axis]
            return 1.0

        def log_rate(batch: Points) -> Floats | float:
            axis = hints.rate_axis
            return 0.0 if axis is None else log_values(self._region, axis, batch.codes)

        # Rounds times rate at the peak changes slowly across a region, so that is predicted. A
        # curve that is still rising is taken to peak one level further on.
        rising = curves.gain > self._ledger.belief.noise / self._ledger.n_folds / 2
        peak = self._ledger.level.values[curves.best] * self._settings.level_ratio**rising
        best_first = scored / np.sqrt(1 + np.arange(len(scored)))
        trend = linear_trend(seen, np.log(peak) + log_rate(seen), best_first, new)
        wanted = np.exp(trend - log_rate(new))
        rounds = np.minimum(self._headroom * wanted, self._most_rounds(curves))
        new.codes[:, self.axis] = self._levels.nearest_codes(rounds)
        # Stopping at half of the peak costs little, but sooner does.
        return np.minimum(2 * self._highest / wanted, 1) ** 2
