"""New arms for one branch, by expected improvement for the cost."""

from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from banditune.scheduling.budget import Budget
from banditune.scheduling.features import PointEncoder, Points, linear_trend, log_values
from banditune.scheduling.fidelity import Curves, Fidelities
from banditune.scheduling.pulls import Pull
from banditune.scheduling.surrogate import Surrogate
from banditune.space.dimensions import Point
from banditune.support.arrays import Floats


@cache
def blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class Proposer:
    """Proposes the untried arms of one branch."""

    def __init__(self, budget: Budget, branch: int, fidelities: Fidelities) -> None:
        self._budget, self._ledger, self._settings = budget, budget.ledger, budget.settings
        self._branch, self._region = branch, budget.ledger.regions[branch]
        self.fidelities, self._hints = fidelities, self._region.hints
        is_cautious = self._hints.trusted and (self._hints.few_rows or fidelities.is_drafting)
        self._caution = self._settings.caution if is_cautious else 1
        self._encode = PointEncoder(self._region, fidelities.axis)
        # A trend lures proposals far away, where a cautious search must not go.
        trend = 0 if is_cautious else self._settings.trend
        self._surrogate = Surrogate(self._encode.owners, self._settings, trend)
        self._tuned_at = self._settings.parents
        # How many arms are first spread over the region.
        spread = self._settings.spread_out * self._region.n_parameters
        self.opening = 0 if self._hints.trusted else spread

    def start(self) -> Pull:
        """Return the first pull of the branch's first start, on all the rows."""
        return self._pull(self.fidelities.starts()[0], 0)

    def climb(self) -> Pull | None:
        """Return a pull at a higher fidelity, if one is due."""
        return self.fidelities.climb(self.fidelities.curves(), self._hints.starts[0])

    def propose(self, rng: np.random.Generator, dearest: float) -> Pull | None:
        """Return a new arm's first pull, of at most `dearest` seconds; None if there is none."""
        ledger, region, settings = self._ledger, self._region, self._settings
        curves = self.fidelities.curves()
        turn = len(curves.top)
        if pull := self.fidelities.climb(curves, self._hints.starts[0]):
            return pull
        if not turn:
            return self.start()
        if self.fidelities.is_spent(curves):
            return None
        # The surrogate sees the best curves, and the latest so that it does not repeat them.
        kept = np.zeros(turn, bool)
        kept[np.argsort(curves.top)[-settings.modelled // 3 :]] = True
        kept[np.flatnonzero(~kept)[: settings.modelled - kept.sum()]] = True
        curves = Curves(*(column[kept] for column in vars(curves).values()))
        seen = self._encode(np.array([ledger.points[arm] for arm in curves.top.tolist()]))
        known = self.fidelities.starts()
        starts = [point for point in known if self._is_new(point)]
        # A start may differ from an arm that the user gave only by rounding at the end of a range.
        starts = [point for point in starts if not np.isclose(point, seen.codes).all(axis=1).any()]
        candidates = self.fidelities.confine(self._candidates(seen.codes, rng))
        new = self._encode(np.vstack([*starts, candidates]))
        # The matrices are tiny, and BLAS threads would only fight the workers for cores.
        with blas().limit(limits=1):
            worth = self._promise(curves, turn, seen, new)
            worth *= self.fidelities.set_levels(curves, seen, new)
            cost = self._cost(curves, seen, new)
        is_lavish = self._budget.repeatable or settings.long_fits
        thrift = settings.thrift * (1 / 2 if is_lavish else 2 - self._hints.trusted)
        worth /= cost**thrift
        # The first starts are tried whatever they promise, also after one arm of the user's own.
        done = max(len(known) - len(starts), turn - 1)
        worth[: len(starts) if done < settings.parents - (self._caution == 1) else 0] = np.inf
        for index in np.argsort(-worth, kind="stable"):
            if cost[index] <= dearest and self._is_new(point := tuple(new.codes[index].tolist())):
                return self._pull(point, turn)
        # Sampling has found nothing new, so a finite region has few arms left.
        if region.size <= settings.candidates * len(ledger.points) and cost.max() <= dearest:
            untried = (p for p in region.points() if not ledger.is_tried(self._branch, p))
            return next((self._pull(point, turn) for point in untried), None)
        return None

    def _is_new(self, point: Point) -> bool:
        if self.fidelities.axis is None:
            return not self._ledger.is_tried(self._branch, point)
        return self._ledger.first_fold(self._branch, point) is None and self._region.allows(point)

    def _pull(self, point: Point, turn: int) -> Pull:
        ledger, after = self._ledger, self._settings.rotate_after
        fold = ledger.first_fold(self._branch, point)
        if fold is None:
            # Scores on different folds can be compared only through a finished arm.
            rotates = ledger.finished and turn >= after
            fold = ledger.order[turn % int(min(ledger.n_folds, after)) if rotates else 0]
        return self.fidelities.pull(point, fold)

    def _candidates(self, best_first: Floats, rng: np.random.Generator) -> Floats:
        """Return codes: three quarters are steps from the best arms, and the rest lie anywhere."""
        dimensions, settings = self._region.dimensions, self._settings
        positions = rng.random((settings.candidates, len(dimensions)))
        local, parents = positions[settings.candidates // 4 :], best_first[: settings.parents]
        origin = np.column_stack([d.position(parents[:, a]) for a, d in enumerate(dimensions)])
        origin = origin[np.minimum(rng.geometric(1 / 2, len(local)), len(origin)) - 1]
        lengths = self._caution * settings.step * np.resize([1 / 2, 1, 2], (len(local), 1))
        stepped = (origin + lengths * rng.standard_normal(origin.shape)).clip(0, 1)
        ordered = np.array([dimension.ordered for dimension in dimensions])
        # A change of category is a long step, so it is taken half as readily.
        moved = min(self._caution * settings.moved, len(dimensions) - 1 / 2)
        moves = rng.random(origin.shape) < moved / len(dimensions) / (2 - ordered)
        local[:] = np.where(moves, np.where(ordered, stepped, local), origin)
        return np.column_stack([d.code_at(positions[:, a]) for a, d in enumerate(dimensions)])

    def _promise(self, curves: Curves, turn: int, seen: Points, new: Points) -> Floats:
        """Return each candidate's expected improvement or, while too little is known, novelty."""
        ledger, settings = self._ledger, self._settings
        X, scored = seen.features, curves.score > -np.inf
        if turn <= self.opening or not (scored.any() and X.shape[1]):
            novelty = ((new.features[:, None] - X) ** 2).sum(axis=2).min(axis=1)
            # Otherwise the furthest point would always be a corner, and the cheapest one at that.
            return novelty**2 * np.exp(-12 * ((new.features - 0.5) ** 2).max(axis=1, initial=0))
        gaps = curves.score[0] - curves.score[scored]
        unit = max(gaps[int(len(gaps) * settings.squeeze)], ledger.belief.noise / 2)
        unit = float(unit or gaps[-1] or 1)
        gaps = np.minimum(gaps, unit * 1e6) / unit
        squeezed = -np.arcsinh(gaps)
        # Failed arms count as the worst. Those in flight get the surrogate's own forecast below.
        pending = ledger.claimed.values[curves.top] > ledger.played.values[curves.top]
        pending &= ~scored & ~ledger.failed.values[curves.top]
        y = np.where(pending, squeezed.mean(), squeezed[-1] - 1)
        y[scored] = squeezed
        # Standardised, but a few near-equal scores must not be blown up into a pattern. The arms
        # tried show only part of how much the region's scores vary.
        width = max(y.std(), 1 / 3) * self._caution / settings.caution
        y, slope = (y - y.mean()) / width, np.zeros(len(y))
        slope[scored] = 1 / np.hypot(1, gaps) / width
        errors = ledger.belief.noise / unit * slope
        covariance = ledger.belief.covariance(curves.best) * np.outer(errors, errors)
        known = X[~pending], y[~pending], covariance[np.ix_(~pending, ~pending)]
        if turn >= settings.retune_growth * self._tuned_at:
            self._surrogate.tune(*known)
            self._tuned_at = turn
        if pending.any():
            y[pending] = self._surrogate.predict(*known, X[pending])[0][-pending.sum() :]
        return self._surrogate.expected_improvement(X, y, covariance, new.features)

    def _cost(self, curves: Curves, seen: Points, new: Points) -> Floats:
        """Predict seconds a fit, as the prior times a trend in how far it has been off."""

        def prior(batch: Points) -> Floats:
            powers = self._hints.cost_powers.items()
            terms = (power * log_values(self._region, axis, batch.codes) for axis, power in powers)
            return sum(terms, np.zeros(len(batch.codes)))

        seconds = self._ledger.cost.values[curves.top]
        # A quick failure says nothing about the cost of a fit.
        known = (seconds > 0) & ~self._ledger.failed.values[curves.top]
        if self._budget.repeatable or not known.any():
            # Only the ratios are known, so all are put below any limit.
            relative = prior(new)
            return np.exp(relative - relative.max()) * 1e-9
        errors = np.log(np.where(known, seconds, 1)) - prior(seen)
        return np.exp(prior(new) + linear_trend(seen, errors, known.astype(float), new))
