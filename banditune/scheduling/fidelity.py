"""How much training a new arm gets, at what learning rate, and when it is promoted to more.

A pull's fidelity is a number of rounds, epochs or rows. Fewer rounds give a real arm of the space,
and so a real score. Fewer rows give none, so an arm on a sample is always promoted if that can be
afforded.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from banditune.scheduling.budget import Budget
from banditune.scheduling.features import Points, linear_trend, log_values
from banditune.scheduling.pulls import Pull, Watch
from banditune.space.dimensions import Point, with_code
from banditune.space.region import Region
from banditune.support.arrays import TINY, Floats, Ints

# Each sample has this many times the rows of the one before.
SAMPLE_RATIO = 4
# A pull scores up to this many sizes. One that can end early leaves out the lowest, which say too
# little to be judged by.
LEVELS, WATCHED_LEVELS = 8, 5


class Allowance(NamedTuple):
    """What the first fit of a new arm may take.

    Attributes
    ----------
    limit : float
        The most seconds.
    seconds, bar : float
        As in a `Watch`.
    rate : float or None
        The learning rate, if it is not searched.
    rounds : float
        The most rounds.
    """

    limit: float
    seconds: float = 0.0
    bar: float = -math.inf
    rate: float | None = None
    rounds: float = math.inf


@dataclass(frozen=True)
class Curves:
    """The learning curves that a branch has tried, best first. An arm alone is a curve too.

    Attributes
    ----------
    best, top : ndarray of int
        The curve's best arm, and the one at its highest fidelity.
    gain : ndarray
        What a promotion is expected to add.
    score : ndarray
        The best arm's estimate plus `gain`; −∞ if there is none.
    """

    best: Ints
    top: Ints
    gain: Floats
    score: Floats

    def __getitem__(self, rows: Ints) -> Curves:
        return Curves(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: list[Curves]) -> Curves:
        """Return the curves of several branches together, best first."""
        whole = cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))
        return whole[np.argsort(-whole.score, kind="stable")]


def rate_for(rate: float, effort: float, least: float, most: float) -> float:
    """Return a booster's rate for a fit that may take `effort` times as long as one at `rate`.

    The rounds to the peak, and so the time, are inversely proportional to the rate.
    """
    return float(np.clip(rate / max(effort, TINY), least, most))


def at_rate(region: Region, point: Point, rate: float, stretch: float = 1) -> Point:
    """Return the point nearest to a rate that goes `stretch` times as far along its curve."""
    travel = stretch * region.rate_of(point) * region.size_of(point)
    if (axis := region.hints.rate_axis) is not None:
        point = region.with_nearest(point, axis, rate)
    return region.with_size(point, travel / region.rate_of(point))


class Fidelities:
    """Sets the fidelity of one branch's new pulls.

    Attributes
    ----------
    axis : int or None
        The parameter that is set here, and so is not searched.
    watches : bool
        Whether a hopeless pull is ended early, as a timed booster's on many rows is.
    """

    def __init__(self, budget: Budget, branch: int, *, shared: bool, sampled: bool) -> None:
        self._budget, self._ledger, self._settings = budget, budget.ledger, budget.settings
        self._branch, self._region = branch, (region := budget.ledger.regions[branch])
        self.axis = region.size_axis if shared else None
        self.watches = budget.is_timed and region.hints.is_boosting and region.hints.many_rows
        are_free = budget.counts_only_fits or self._settings.long_fits
        self._headroom = self._settings.headroom if are_free else 1
        # On fewer rows, a fit that can be watched goes on while it gains, which saves a promotion.
        self._grows = budget.is_timed and region.is_watchable and not (self.watches or are_free)
        # Under two samples could not show a trend in cost.
        n_samples = math.ceil(
            math.log(max(region.rows / self._settings.sample_rows, 1), SAMPLE_RATIO)
        )
        is_sampled = sampled and region.rows > 2 * self._settings.sample_rows
        powers = range(max(n_samples, 2), 0, -1) if is_sampled else ()
        self._samples = [region.rows // SAMPLE_RATIO**power for power in powers]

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
            # A curve that is still rising at its top would gain about as much again if promoted.
            up = (best == top) & (curve[below] == curve[top]) & (ledger.played.values[below] > 0)
            gain = np.zeros(len(best))
            rises = ledger.belief.scores.values[top[up]] - ledger.belief.scores.values[below[up]]
            rise = np.nan_to_num(rises).sum(axis=1) / ledger.played.values[below[up]]
            gain[up] = np.maximum(rise, 0) * (1 - level[top[up]] / self._region.largest_size)
        score = mean[best] + gain
        return Curves(best, top, gain, score)[np.argsort(-score, kind="stable")]

    def starts(self, allowance: Allowance) -> list[Point]:
        """Return the arms to try first. Where rounds are free, they get more, at a lower rate."""
        region = self._region
        if self.axis is None or (allowance.rate is None and self._headroom == 1):
            return region.hints.starts

        def fitting(point: Point) -> Point:
            effort = region.largest_size / region.size_of(point) / self._headroom
            rate = rate_for(rate := region.rate_of(point), effort, rate / 2, rate)
            return at_rate(region, point, allowance.rate or rate, self._headroom)

        return list(map(fitting, region.hints.starts))

    def is_begun(self, point: Point) -> bool:
        """Whether an arm has been tried that differs only in its size, and in a paced rate."""
        ledger, hints = self._ledger, self._region.hints
        if self.axis is None:
            return ledger.is_tried(self._branch, point)
        if not hints.pace:
            is_new = ledger.first_fold(self._branch, point) is None
            return not (is_new and self._region.allows(point))
        tried = np.array([ledger.points[arm] for arm in self.curves().top]).reshape(-1, len(point))
        return bool(
            np.delete(tried == point, [self.axis, hints.rate_axis or 0], 1).all(axis=1).any()
        )

    def pull(self, point: Point, fold: int, allowance: Allowance) -> Pull:
        """Return a new arm's first pull, which ends as a `Watch` says if the fit can be watched."""
        region, settings = self._region, self._settings
        if self.axis is None:
            return Pull(self._branch, point, fold)
        size, (limit, seconds, bar, rate, rounds) = region.size_of(point), allowance
        if region.hints.is_open_ended:
            point = region.with_size(at_rate(region, point, rate or 1), rounds)
            watch = Watch(limit, seconds, bar, settings.least_rounds)
            return self.ladder(
                point, fold, watch, int(math.log(region.size_of(point) / 2, settings.level_ratio))
            )
        if self._grows:
            grown = region.with_size(point, settings.headroom * size)
            if region.allows(grown) and not self._ledger.is_tried(self._branch, grown):
                watch = Watch(limit, seconds, due=size / settings.slack)
                return self.ladder(grown, fold, watch, WATCHED_LEVELS + 1)
        if not self.watches:
            return self.ladder(point, fold)
        best = [self._ledger.scores[arm].get(fold) for arm in self.curves().best[:1]]
        bar = best[0].value - self._ledger.belief.noise if best and best[0] else -math.inf
        return self.ladder(point, fold, Watch(limit, seconds, bar), WATCHED_LEVELS)

    def ladder(
        self,
        point: Point,
        fold: int,
        watch: Watch | None = None,
        count: int = LEVELS,
        step: float = 1,
    ) -> Pull:
        """Return a pull of a point and the untried sizes below it, `step` level ratios apart."""
        points = [point]
        if self.axis is not None:
            powers = self._settings.level_ratio ** (step * np.arange(1, count))
            codes = self._region.dimensions[self.axis].nearest_codes(
                self._region.size_of(point) / powers
            )
            for code in dict.fromkeys(codes.tolist()):
                if (below := with_code(point, self.axis, code)) != point:
                    if self._ledger.is_tried(self._branch, below):
                        break
                    points.append(below)
        return Pull.of(self._branch, points[::-1], fold, lazy=True, watch=watch)

    def promotion(self, curves: Curves, allowance: Allowance) -> Pull | None:
        """Return the best curve's pull at its next fidelity, if that is due and can be afforded.

        Before the branch has a curve, that is its first start on the next sample of the rows.
        """
        ledger, settings, region = self._ledger, self._settings, self._region
        if not len(curves.top):
            done = max(ledger.samples[self._branch], default=(0, 0))[0]
            rows = next((rows for rows in self._samples if rows > done), None)
            start = region.hints.starts[:1]
            return Pull.of(self._branch, start, ledger.order[0], rows) if rows else None
        # On many rows, a curve that is behind and still rising would not catch up in the time.
        is_behind = self.watches and np.argmax(curves.score - curves.gain) > 0
        if self.axis is None or region.hints.is_open_ended or allowance.rate or is_behind:
            return None
        top = curves.top[0]
        doubt = max(ledger.belief.spread[top], ledger.belief.noise / ledger.n_folds)
        if ledger.n_folds == 1 and np.isfinite(curves.score).sum() >= settings.parents:
            # One split shows no noise, so a gain is measured against the gap between runners-up.
            doubt = np.ptp(curves.score[1 : settings.parents]) or np.spacing(curves.gain[0])
        if not 0 < doubt / 2 < curves.gain[0]:
            return None
        level, affordable = ledger.level.values[top], self.rounds_in(allowance.limit, top)
        point = region.with_size(ledger.points[top], min(settings.headroom * level, affordable))
        is_higher = level * settings.slack < region.size_of(point) <= affordable + 1
        if not is_higher or ledger.is_tried(self._branch, point):
            return None
        return self.pull(point, ledger.first_fold(self._branch, point) or 0, allowance)

    def rounds_in(self, seconds: float, top: int) -> float:
        """Return how many rounds can be had in this time, on the curve that ends in arm `top`."""
        ledger, fixed = self._ledger, 0.0
        level, cost = ledger.level.values, ledger.cost.values
        arms = [arm for arm in ledger.curves[ledger.curve.values[top]] if ledger.scores[arm]]
        if self.watches and len(arms) > 1:
            # Binning and the first rounds are slow, so the latest rounds tell what more would cost.
            arms = sorted(arms, key=level.__getitem__)[-2:]
            times = [next(iter(ledger.scores[arm].values())).fit_time for arm in arms]
            fixed = np.clip(np.polyfit(level[arms], times, 1)[1], 0, cost[top] / 2)
        return float(level[top] * (seconds - fixed) / max(cost[top] - fixed, TINY))

    def full_seconds(self) -> float:
        """Return the seconds that a pull on all rows should take, going by those on samples."""
        samples = sorted(dict(self._ledger.samples[self._branch]).items())
        if len(samples) < 2:
            return sum(seconds for _, seconds in samples)
        (few, quick), (more, slow) = samples[-2:]
        # Time grows as a power of the rows, and for no common model faster than their square.
        power = min(math.log(max(slow / max(quick, TINY), 1), more / few), 2)
        return float(slow * (self._region.rows / more) ** power)

    def set_sizes(self, curves: Curves, seen: Points, new: Points, allowance: Allowance) -> Floats:
        """Set each candidate's rounds. Return a factor for each, which is below 1 if it needs more
        than the space allows.
        """
        region, scored = self._region, curves.score > -np.inf
        if self.axis is None:
            return np.ones(1)
        if not (region.hints.is_boosting and scored.any()):
            # Forests rank alike at any size, so only the best of them is promoted.
            like = seen.codes[0] if region.hints.is_open_ended else self.starts(allowance)[0]
            new.codes[:, self.axis] = like[self.axis]
            return np.ones(1)

        def log_rate(points: Points) -> Floats | float:
            axis = region.hints.rate_axis
            return 0.0 if axis is None else log_values(region, axis, points.codes)

        # Rounds times rate at the peak changes slowly across a region, so that is predicted. A
        # curve that is still rising is taken to peak one level further on.
        is_rising = curves.gain > self._ledger.belief.noise / self._ledger.n_folds / 2
        peak = self._ledger.level.values[curves.best] * np.where(
            is_rising, self._settings.level_ratio, 1
        )
        best_first = scored / np.sqrt(1 + np.arange(len(scored)))
        trend = linear_trend(seen, np.log(peak) + log_rate(seen), best_first, new)
        wanted = np.exp(trend - log_rate(new))
        rounds = np.minimum(self._headroom * wanted, allowance.rounds)
        new.codes[:, self.axis] = region.dimensions[self.axis].nearest_codes(rounds)
        # Stopping at half of the peak costs little, but sooner does.
        return np.minimum(2 * region.largest_size / wanted, 1) ** 2
