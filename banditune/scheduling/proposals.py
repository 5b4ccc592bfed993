"""New arms for one branch, by expected improvement for the cost."""

import numpy as np

from banditune.scheduling.budget import Budget
from banditune.scheduling.features import UNIT_VARIANCE, Points, linear_trend, log_values
from banditune.scheduling.fidelity import Allowance, Curves, Fidelities
from banditune.scheduling.forecast import CurveForecast, Forecast, one_thread
from banditune.scheduling.pulls import Pull
from banditune.space.dimensions import Point
from banditune.support.arrays import TINY, Floats


class Proposer:
    """Proposes the untried arms of one branch. Training loops bring the `forecast` that they share.

    Attributes
    ----------
    opening : int
        How many arms are first spread over the region: one a parameter, if no start is known.
    gain : float
        The expected improvement of the latest proposal, on the forecast's scale.
    """

    def __init__(
        self,
        budget: Budget,
        branch: int,
        fidelities: Fidelities,
        forecast: CurveForecast | None,
        *,
        is_drafted: bool,
    ) -> None:
        self._budget, self._ledger, self._settings = budget, budget.ledger, budget.settings
        self._branch, self._region = branch, budget.ledger.regions[branch]
        self.fidelities, self._hints = fidelities, self._region.hints
        is_cautious = self._hints.trusted and (self._hints.few_rows or is_drafted)
        self._caution = self._settings.caution if is_cautious else 1
        self._curve_forecast = forecast
        self._forecast = forecast or Forecast(
            self._ledger, self._settings, [branch], fidelities.axis, is_cautious
        )
        self.opening = 0 if self._hints.trusted else self._region.n_parameters
        self.gain = np.inf

    def start(self, allowance: Allowance) -> Pull:
        """Return the first pull of the branch's first start, on all the rows."""
        return self._pull(self.fidelities.starts(allowance)[0], 0, allowance)

    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Pull | None:
        """Return a new arm's first pull, or a promotion; None if none is within the allowance."""
        ledger, region, settings = self._ledger, self._region, self._settings
        curves = self.fidelities.curves()
        if pull := self.fidelities.promotion(curves, allowance):
            return pull
        if not (turn := len(curves.top)):
            return self.start(allowance)
        curves = self._modelled(curves)
        seen = self._encode(np.array([ledger.points[arm] for arm in curves.top.tolist()]))
        known = self.fidelities.starts(allowance)
        starts = [point for point in known if not self.fidelities.is_begun(point)]
        # A start may differ from an arm that the user gave only by rounding at the end of a range.
        starts = [point for point in starts if not np.isclose(point, seen.codes).all(axis=1).any()]
        new = self._encode(np.vstack([*starts, self._candidates(seen.codes, rng, allowance)]))
        with one_thread():
            gains = self._promise(curves, turn, seen, new)
            worth = gains * self.fidelities.set_sizes(curves, seen, new, allowance)
            cost = self._cost(curves, seen, new)
        thrift = settings.thrift if self._hints.trusted else 2 * settings.thrift
        worth /= cost ** (
            settings.thrift / 2 if self._budget.repeatable or settings.long_fits else thrift
        )
        # The first starts are tried whatever they promise, also after one arm of the user's own.
        wanted = settings.parents - 1 if self._caution == 1 else settings.parents
        if max(len(known) - len(starts), turn - 1) < wanted:
            worth[: len(starts)] = np.inf
        for index in np.argsort(-worth, kind="stable"):
            point = tuple(new.codes[index].tolist())
            if cost[index] <= allowance.limit and not self.fidelities.is_begun(point):
                self.gain = gains[index]
                return self._pull(point, turn, allowance)
        # Sampling has found nothing new, so a finite region has few arms left.
        if (
            region.size <= settings.candidates * len(ledger.points)
            and cost.max() <= allowance.limit
        ):
            untried = (p for p in region.points() if not ledger.is_tried(self._branch, p))
            return next((self._pull(point, turn, allowance) for point in untried), None)
        return None

    def _encode(self, codes: Floats) -> Points:
        return self._forecast.encode(self._branch, codes)

    def _modelled(self, curves: Curves) -> Curves:
        """Keep the best curves, and the latest so that the surrogate does not repeat them."""
        if forecast := self._curve_forecast:
            forecast.refresh()
            curves = curves[np.argsort(-forecast.mean[curves.top], kind="stable")]
        most, kept = self._settings.modelled, np.zeros(len(curves.top), bool)
        kept[np.argsort(curves.top)[-most // 3 :]] = True
        kept[np.flatnonzero(~kept)[: most - kept.sum()]] = True
        return curves[np.flatnonzero(kept)]

    def _pull(self, point: Point, turn: int, allowance: Allowance) -> Pull:
        ledger, after = self._ledger, self._settings.rotate_after
        if (fold := ledger.first_fold(self._branch, point)) is None:
            # Scores on different folds can be compared only through a finished arm.
            rotates = ledger.finished and turn >= after and not self._hints.is_open_ended
            fold = ledger.order[turn % int(min(ledger.n_folds, after)) if rotates else 0]
        return self.fidelities.pull(point, fold, allowance)

    def _candidates(self, best: Floats, rng: np.random.Generator, allowance: Allowance) -> Floats:
        """Return codes: three quarters are steps from the `best`, and the rest lie anywhere."""
        dimensions, settings = self._region.dimensions, self._settings
        positions = rng.random((settings.candidates, len(dimensions)))
        local, parents = positions[settings.candidates // 4 :], best[: settings.parents]
        origin = np.column_stack([d.position(parents[:, a]) for a, d in enumerate(dimensions)])
        origin = origin[np.minimum(rng.geometric(1 / 2, len(local)), len(origin)) - 1]
        lengths = self._caution * settings.step * np.resize([1 / 2, 1, 2], (len(local), 1))
        stepped = (origin + lengths * rng.standard_normal(origin.shape)).clip(0, 1)
        ordered = np.array([dimension.ordered for dimension in dimensions])
        share = min(self._caution * settings.moved, len(dimensions) - 1 / 2) / len(dimensions)
        # A change of category is a long step, so it is taken half as readily.
        moves = rng.random(origin.shape) < np.where(ordered, share, share / 2)
        local[:] = np.where(moves, np.where(ordered, stepped, local), origin)
        codes = np.column_stack([d.code_at(positions[:, a]) for a, d in enumerate(dimensions)])
        if allowance.rate and (axis := self._hints.rate_axis) is not None:
            codes[:, axis] = dimensions[axis].nearest_codes(np.array([allowance.rate]))
        return codes

    def _promise(self, curves: Curves, turn: int, seen: Points, new: Points) -> Floats:
        """Return each candidate's expected improvement or, while too little is known, novelty."""
        if turn > self.opening and (curves.score > -np.inf).any() and seen.features.shape[1]:
            self._forecast.update(curves, seen.features, turn)
            return self._forecast.gains(new.features)
        novelty = ((new.features[:, None] - seen.features) ** 2).sum(axis=2).min(axis=1)
        # Otherwise the furthest point would always be a corner, and the cheapest one at that.
        outermost = ((new.features - 1 / 2) ** 2).max(axis=1, initial=0)
        return novelty**2 * np.exp(-outermost / UNIT_VARIANCE)

    def _cost(self, curves: Curves, seen: Points, new: Points) -> Floats:
        """Predict seconds a fit, as the prior times a trend in how far it has been off."""

        def prior(points: Points) -> Floats:
            powers = self._hints.cost_powers.items()
            terms = (power * log_values(self._region, axis, points.codes) for axis, power in powers)
            return sum(terms, np.zeros(len(points.codes)))

        seconds = self._ledger.cost.values[curves.top]
        # A quick failure says nothing about the cost of a fit.
        known = (seconds > 0) & ~self._ledger.failed.values[curves.top]
        is_free = self._ledger.is_sequential and not self._budget.is_timed
        if self._budget.repeatable or is_free or not known.any():
            # Only the ratios are known, so all are put below any limit.
            relative = prior(new)
            return np.exp(relative - relative.max()) * TINY
        errors = np.log(np.where(known, seconds, 1)) - prior(seen)
        return np.exp(prior(new) + linear_trend(seen, errors, known.astype(float), new))
