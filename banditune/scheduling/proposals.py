"""New arms for one branch, by expected improvement for the cost."""

import numpy as np

from banditune.scheduling.evidence import Evidence, gather
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.records import Fit
from banditune.scheduling.surrogate import Surrogate, linear_trend
from banditune.space.dimensions import Choice, Dimension, Floats, Point, is_number

CANDIDATES = 192
# Most candidates are steps from the few best arms; the others lie anywhere.
LOCAL_SHARE, PARENTS = 0.75, 3
STEP_SIZES = (0.04, 0.12, 0.3)
# Around trusted starts, far candidates are discounted. The radius widens as arms are tried.
TRUST_RADIUS = 0.3
# Improvement is divided by cost to this power: a full 1 would dwell on cheap, weak arms.
# Without a clock cost is only a prior guess, and the cap counts fits, so it matters less.
THRIFT, UNTIMED_THRIFT = 0.6, 0.2
# Length scales are tuned again when the evidence has grown by this factor.
RETUNE_GROWTH, FIRST_TUNING = 1.4, 6
# Neighbouring sizes on a ladder differ by this factor; the optimum is flat enough for it.
RUNG_RATIO, MAX_RUNGS = 1.45, 8
# A boosting model is fitted this much larger than its expected best size, to see the peak.
HEADROOM = 1.35
# The best ladder, if still rising at its top, is fitted again this much larger.
GROWTH, SURE_FOLDS = 2.5, 3
CHECK_RATIO = 1.0
# Two different categories are as far apart as this share of a whole range, times √2.
CATEGORY_DISTANCE = 0.5


class Proposer:
    """Proposes the untried arms of one branch.

    With `ladders`, size is no dimension to search: each fit is made as large as it is expected to
    be worth, and scores the smaller sizes too.
    """

    def __init__(self, ledger: Ledger, branch: int, *, ladders: bool, timed: bool) -> None:
        self._ledger, self._branch, self._timed = ledger, branch, timed
        self._region = region = ledger.regions[branch]
        self._size_axis = region.size_axis if ladders else None
        self._largest = None
        if self._size_axis is not None:
            self._largest = region.size_of(region.resized(region.hints.starts[0], 1e12))
        self._axes = [a for a in range(len(region.dimensions)) if a != self._size_axis]
        widths = [_encode(region.dimensions[a], np.zeros(0)).shape[1] for a in self._axes]
        self._surrogate = Surrogate(np.repeat(self._axes, widths).astype(np.intp))
        self._tuned_at = 0

    def first(self) -> Fit:
        """Return the fit that opens the branch."""
        return self._fit(self._region.hints.starts[0])

    def propose(self, rng: np.random.Generator, dearest: float) -> Fit | None:
        """Return a first fit of at most `dearest` seconds, or None if there is no such arm."""
        ledger, region = self._ledger, self._region
        evidence = gather(ledger, self._branch, self._largest)
        if not evidence.total:
            return self.first()
        if fit := self._grow(evidence, dearest) or self._check(evidence):
            return fit
        seen = np.array([ledger.points[arm] for arm in evidence.top])
        starts = [point for point in region.hints.starts if self._is_new(point)]
        codes = np.vstack([*starts, self._candidates(seen[:PARENTS], rng)])
        X, new = self._features(seen), self._features(codes)
        worth = self._promise(evidence, X, new)
        if self._size_axis is not None:
            worth *= self._choose_sizes(evidence, seen, X, codes, new, len(starts))
        cost = self._cost(evidence, seen, X, codes, new)
        worth /= cost ** (THRIFT if self._timed else UNTIMED_THRIFT)
        worth[: len(starts)] = np.inf
        for index in np.argsort(-worth, kind="stable"):
            if cost[index] <= dearest and self._is_new(point := tuple(codes[index].tolist())):
                return self._fit(point)
        # Sampling has found nothing new, so a finite region has few arms left.
        if region.size <= 100 * len(ledger.points) and cost.max() <= dearest:
            untried = (p for p in region.points() if not ledger.is_tried(self._branch, p))
            return next(map(self._fit, untried), None)
        return None

    def _is_new(self, point: Point) -> bool:
        known = self._ledger.is_tried if self._size_axis is None else self._ledger.has_ladder
        return not known(self._branch, point)

    def _fit(self, point: Point) -> Fit:
        """Return the first fit of a point, with the untried rungs below it."""
        points = [point]
        if self._size_axis is not None:
            top = self._region.size_of(point)
            for rung in range(1, MAX_RUNGS):
                smaller = self._region.resized(point, top / RUNG_RATIO**rung)
                if smaller != points[-1]:
                    if self._ledger.is_tried(self._branch, smaller):
                        break
                    points.append(smaller)
        return Fit(self._branch, tuple(points[::-1]), self._ledger.order[0], lazy=len(points) > 1)

    def _grow(self, evidence: Evidence, dearest: float) -> Fit | None:
        """Fit the best ladder larger, if its largest arm is its best."""
        ledger, top = self._ledger, evidence.top[0]
        if self._size_axis is None or evidence.best[0] != top or evidence.score[0] == -np.inf:
            return None
        # One fold's taste for size is too often its own, unless it is very marked.
        sure = ledger.played.values[top] >= min(SURE_FOLDS, ledger.n_folds)
        if not sure and evidence.gain[0] < ledger.belief.noise:
            return None
        size = ledger.size.values[top]
        factor = min(GROWTH, dearest / max(ledger.cost.values[top], 1e-9))
        point = self._region.resized(ledger.points[top], size * factor)
        grown = self._region.size_of(point)
        worthwhile = grown > size * 1.15 and grown / size * ledger.cost.values[top] <= dearest
        return self._fit(point) if worthwhile and not ledger.is_tried(self._branch, point) else None

    def _check(self, evidence: Evidence) -> Fit | None:
        """Give the best arm another fold for each ladder tried, wherever it stands in the race.

        Families differ in which folds suit them, so one fold misjudges a whole branch.
        """
        ledger, best = self._ledger, int(evidence.best[0])
        played = ledger.played.values[best]
        is_idle = 0 < played == ledger.claimed.values[best]
        return ledger.next_fit(best) if is_idle and evidence.total > CHECK_RATIO * played else None

    def _candidates(self, parents: Floats, rng: np.random.Generator) -> Floats:
        dimensions = self._region.dimensions
        n_local = int(CANDIDATES * LOCAL_SHARE)
        positions = rng.random((CANDIDATES, len(dimensions)))
        origin = np.column_stack([d.position(parents[:, a]) for a, d in enumerate(dimensions)])
        origin = origin[np.minimum(rng.geometric(0.6, n_local), len(origin)) - 1]
        steps = rng.standard_normal(origin.shape) * rng.choice(STEP_SIZES, (n_local, 1))
        ordered = [dimension.ordered for dimension in dimensions]
        moved = np.where(ordered, np.clip(origin + steps, 0, 1), positions[:n_local])
        # About three parameters move at once, and a category changes half as readily.
        chance = np.where(ordered, 1.0, 0.5) * min(3 / max(len(self._axes), 1), 0.8)
        positions[:n_local] = np.where(rng.random(origin.shape) < chance, moved, origin)
        return np.column_stack([d.code_at(positions[:, a]) for a, d in enumerate(dimensions)])

    def _features(self, codes: Floats) -> Floats:
        columns = [_encode(self._region.dimensions[a], codes[:, a]) for a in self._axes]
        return np.hstack([np.zeros((len(codes), 0)), *columns])

    def _promise(self, evidence: Evidence, X: Floats, new: Floats) -> Floats:
        """Return each candidate's expected improvement; equal for all if nothing is known."""
        scored = evidence.score > -np.inf
        if not (scored.any() and X.shape[1]):
            return np.ones(len(new))
        gaps = evidence.score[0] - evidence.score[scored]
        behind = gaps[gaps > 0]
        unit = max(behind[len(behind) // 3] if len(behind) else 0, self._ledger.belief.noise / 2)
        # Squeezed, so that a disastrous arm does not flatten the differences among good ones.
        squeezed = -np.arcsinh(gaps / unit)
        # Arms in flight count as middling, which keeps other workers away; failed ones as worst.
        y = np.where(evidence.pending, squeezed.mean(), squeezed[-1] - 1)
        y[scored] = squeezed
        noise = np.zeros(len(y))
        noise[scored] = evidence.spread[scored] ** 2 / (unit**2 + gaps**2)
        # Arms are tried where scores are good, so the rest is assumed to be worse than their mean.
        width = max(y.std(), 0.5)
        y, noise = (y - (y.mean() + y[-1]) / 2) / width, noise / width**2
        if evidence.total >= max(FIRST_TUNING, RETUNE_GROWTH * self._tuned_at):
            self._surrogate.tune(X, y, noise)
            self._tuned_at = evidence.total
        promise = self._surrogate.expected_improvement(X, y, noise, new)
        if self._region.hints.trusted:
            reach = TRUST_RADIUS**2 * (1 + evidence.total / 4)
            promise *= np.exp(-((new - X[0]) ** 2).sum(axis=1) / (2 * reach))
        return promise

    def _choose_sizes(
        self, evidence: Evidence, seen: Floats, X: Floats, codes: Floats, new: Floats, n_starts: int
    ) -> Floats:
        """Set the size of each candidate in `codes`; return a discount for those it cramps."""
        region, axis, hints = self._region, self._size_axis, self._region.hints
        assert axis is not None
        assert self._largest is not None
        scored = evidence.score > -np.inf
        if not (hints.is_boosting and scored.any()):
            codes[:, axis] = hints.starts[0][axis]
            return np.ones(len(codes))

        def log_rate(rows: Floats) -> Floats:
            rate = hints.rate_axis
            return (
                np.zeros(len(rows))
                if rate is None
                else _logs(region.dimensions[rate], rows[:, rate])
            )

        # Size times rate at the peak changes slowly across a region, so that is what is predicted.
        peak = self._ledger.size.values[evidence.best] * np.where(
            evidence.best == evidence.top, 1.3, 1
        )
        weights = scored / (1 + np.arange(len(X)) / 3)
        wanted = np.exp(
            linear_trend(X, np.log(peak) + log_rate(seen), weights, new) - log_rate(codes)
        )
        codes[:, axis] = region.dimensions[axis].nearest_codes(HEADROOM * wanted)
        return np.minimum(2 * self._largest / wanted, 1) ** 2

    def _cost(
        self, evidence: Evidence, seen: Floats, X: Floats, codes: Floats, new: Floats
    ) -> Floats:
        """Predict seconds a fit, as the prior times a trend in how far it has been off."""

        def prior(rows: Floats) -> Floats:
            powers = self._region.hints.cost_powers.items()
            terms = (p * _logs(self._region.dimensions[a], rows[:, a]) for a, p in powers)
            return sum(terms, np.zeros(len(rows)))

        seconds = self._ledger.cost.values[evidence.top]
        # A quick failure says nothing about the cost of a fit.
        known = (seconds > 0) & ~self._ledger.failed.values[evidence.top]
        if not (self._timed and known.any()):
            relative = prior(codes)
            return np.exp(relative - relative.max()) * 1e-3
        errors = np.log(seconds[known]) - prior(seen[known])
        return np.exp(prior(codes) + linear_trend(X[known], errors, np.ones(known.sum()), new))


def _encode(dimension: Dimension, codes: Floats) -> Floats:
    """Return a position for an ordered dimension, and an indicator for each value of a list."""
    if dimension.ordered:
        return dimension.position(codes)[:, None]
    options = np.arange(dimension.size if isinstance(dimension, Choice) else 0)
    return CATEGORY_DISTANCE * (codes[:, None] == options)


def _logs(dimension: Dimension, codes: Floats) -> Floats:
    """Return the logarithm of each value, with None and other unlimited ones as the largest."""
    if not isinstance(dimension, Choice):
        return np.log(np.maximum(codes, 1e-6))
    positive = [float(v) if is_number(v) and 0 < v < np.inf else 0.0 for v in dimension.values]
    return np.log([v or max(positive) or 1.0 for v in positive])[codes.astype(int)]
