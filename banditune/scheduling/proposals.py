"""New arms for one branch, by expected improvement for the cost."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from banditune.scheduling.budget import Budget
from banditune.scheduling.features import Points, linear_trend, log_values
from banditune.scheduling.fidelity import Allowance, Curves, Fidelities
from banditune.scheduling.forecast import CurveForecast, Forecast, one_thread
from banditune.scheduling.pulls import Pull
from banditune.space.dimensions import Point
from banditune.support.arrays import TINY, Floats


class Precedents(NamedTuple):
    """The arms that a proposal rests on.

    Attributes
    ----------
    kin : Curves
        The best and the latest curves of the branch and its kin.
    turn : int
        How many curves they have in all.
    own, seen : Curves, Points
        Those of the branch itself, and their top arms' points.
    """

    kin: Curves
    turn: int
    own: Curves
    seen: Points


class Candidates(NamedTuple):
    """Possible arms, with their expected improvement, the seconds of a fit, and their worth."""

    codes: Floats
    gain: Floats
    cost: Floats
    worth: Floats


class Proposer:
    """Proposes the untried arms of one branch.

    Parameters
    ----------
    kin : dict of int to Fidelities
        The branch, and those that share a parameter with it.

    Attributes
    ----------
    opening : int
        How many arms are first spread over the region; none if a start is known.
    gain : float
        The expected improvement of the latest proposal, on the forecast's scale.
    is_past_starts : bool
        Whether the starts that are always tried were all begun before that proposal.
    """

    def __init__(
        self, budget: Budget, branch: int, kin: dict[int, Fidelities], forecast: Forecast
    ) -> None:
        self._budget, self._ledger, self._settings = budget, budget.ledger, budget.settings
        self._branch, self._region = branch, budget.ledger.regions[branch]
        self._kin, self.fidelities, self._hints = kin, kin[branch], self._region.hints
        most = (
            self._settings.spread_runs if self._ledger.is_sequential else self._settings.spread_arms
        )
        spread = min(self._region.n_parameters, most)
        self.forecast, self.opening = forecast, 0 if self._hints.trusted else spread
        self.gain, self.is_past_starts = np.inf, False

    def start(self, allowance: Allowance) -> Pull:
        """Return the first pull of the branch's first start, on all the rows."""
        return self._pull(self.fidelities.starts(allowance)[0], 0, allowance)

    def promise(self, rng: np.random.Generator, allowance: Allowance) -> float:
        """Return the worth of a quick proposal, to compare with those of the branch's kin."""
        past = self._precedents(self.fidelities.curves())
        if not len(past.own.top):
            return np.inf
        return self._weigh(self._candidates(past, rng), past, allowance).worth.max()

    def propose(self, rng: np.random.Generator, allowance: Allowance) -> Pull | None:
        """Return a new arm's first pull, or a promotion; None if none is within the allowance."""
        ledger, region, settings = self._ledger, self._region, self._settings
        curves = self.fidelities.curves()
        if pull := self.fidelities.promotion(curves, allowance):
            return pull
        past = self._precedents(curves)
        if not (turn := past.turn) or (self._hints.trusted and not len(curves.top)):
            return self.start(allowance)
        known = self.fidelities.starts(allowance)
        starts = [point for point in known if not self.fidelities.is_begun(point)]
        # A start may differ from an arm that the user gave only by rounding at the end of a range.
        starts = [p for p in starts if not np.isclose(p, past.seen.codes).all(axis=1).any()]
        codes = np.vstack([*starts, self._candidates(past, rng)])
        new = self._weigh(codes, past, allowance)
        # The first starts are tried whatever they promise, also after one arm of the user's own.
        begun = max(len(known) - len(starts), turn - 1)
        self.is_past_starts = not starts or begun >= settings.parents
        if not self.is_past_starts:
            new.worth[: len(starts)] = np.inf
        elif self.forecast.is_thorough and self._is_modelled(past):
            for _ in range(settings.refinements):
                best = new.codes[np.argsort(-new.worth, kind="stable")[: 2 * settings.parents]]
                near = self._steps(best, settings.candidates, settings.longest_step / 2, rng)
                more = self._weigh(self._codes(near), past, allowance)
                new = Candidates._make(map(np.concatenate, zip(new, more, strict=True)))
        for index in np.argsort(-new.worth, kind="stable"):
            point = tuple(new.codes[index].tolist())
            if new.cost[index] <= allowance.limit and not self.fidelities.is_begun(point):
                self.gain = new.gain[index]
                return self._pull(point, turn, allowance)
        # Sampling has found nothing new, so a finite region has few arms left.
        if (
            region.size <= settings.candidates * len(ledger.points)
            and new.cost.max() <= allowance.limit
        ):
            untried = (p for p in region.points() if not ledger.is_tried(self._branch, p))
            return next((self._pull(point, turn, allowance) for point in untried), None)
        return None

    def _precedents(self, curves: Curves) -> Precedents:
        kin = [curves if f is self.fidelities else f.curves() for f in self._kin.values()]
        joined = Curves.joined(kin) if len(kin) > 1 else curves
        modelled = self._modelled(joined)
        own = self._modelled(curves) if len(kin) > 1 else modelled
        codes = np.array([self._ledger.points[arm] for arm in own.top.tolist()])
        codes = codes.reshape(len(own.top), len(self._region.dimensions))
        return Precedents(
            modelled, len(joined.top), own, Points(codes, self.forecast.features(own.top))
        )

    def _modelled(self, curves: Curves) -> Curves:
        """Keep the best curves, and the latest so that the surrogate does not repeat them."""
        if isinstance(forecast := self.forecast, CurveForecast):
            forecast.refresh()
            curves = curves[np.argsort(-forecast.mean[curves.top], kind="stable")]
        most = self._settings.modelled * (2 if forecast.is_thorough else 1)
        kept = np.zeros(len(curves.top), bool)
        kept[np.argsort(curves.top)[-most // 3 :]] = True
        kept[np.flatnonzero(~kept)[: most - kept.sum()]] = True
        return curves[np.flatnonzero(kept)]

    def _is_modelled(self, past: Precedents) -> bool:
        """Whether enough is known for the surrogate to take over from the opening."""
        has_score = (past.kin.score > -np.inf).any()
        return bool(past.turn > self.opening and has_score and len(self.forecast.encode.owners))

    def _pull(self, point: Point, turn: int, allowance: Allowance) -> Pull:
        ledger, after = self._ledger, self._settings.rotate_after
        if (fold := ledger.first_fold(self._branch, point)) is None:
            # Scores on different folds can be compared only through a finished arm.
            rotates = ledger.finished and turn >= after and not self._hints.is_open_ended
            fold = ledger.order[turn % int(min(ledger.n_folds, after)) if rotates else 0]
        return self.fidelities.pull(point, fold, allowance)

    def _candidates(self, past: Precedents, rng: np.random.Generator) -> Floats:
        """Return codes: after the opening, three quarters are steps from the best arms."""
        settings, count = self._settings, self._settings.candidates
        positions = rng.random((count, len(self._region.dimensions)))
        if self._is_modelled(past) or self._hints.trusted:
            parents = np.array([self._as_own(arm) for arm in past.kin.top[: settings.parents]])
            steps = self._steps(parents, count - count // 4, settings.longest_step, rng)
            positions[count // 4 :] = steps
        else:
            # The furthest point would otherwise be a corner.
            is_wide = [d.ordered for d in self._region.dimensions]
            positions = 1 / 2 + (positions - 1 / 2) * np.where(is_wide, settings.spread_width, 1)
        return self._codes(positions)

    def _as_own(self, arm: int) -> Point:
        """Return the point that has a kin's arm's shared parameters, and the start's others."""
        ledger, keys = self._ledger, self._region.keys
        if (branch := ledger.branch.values[arm]) == self._branch:
            return ledger.points[arm]
        codes = dict(zip(ledger.regions[branch].keys, ledger.points[arm], strict=True))
        return tuple(map(codes.get, keys, self._hints.starts[0], strict=True))

    def _steps(
        self, parents: Floats, count: int, longest: float, rng: np.random.Generator
    ) -> Floats:
        """Return positions that differ from a parent's, best first, in some of the parameters."""
        dimensions = self._region.dimensions
        origin = np.column_stack([d.position(parents[:, a]) for a, d in enumerate(dimensions)])
        origin = origin[np.minimum(rng.geometric(1 / 2, count), len(origin)) - 1]
        # A step whose effect would drown in the noise is not worth a pull.
        shortest = np.clip(self.forecast.noise / 2, self._settings.shortest_step, longest / 4)
        lengths = rng.permutation(np.geomspace(shortest, longest, count))
        stepped = (origin + lengths[:, None] * rng.standard_normal(origin.shape)).clip(0, 1)
        ordered = np.array([dimension.ordered for dimension in dimensions])
        share = np.maximum(rng.random((count, 1)), 1 / len(dimensions))
        # A change of category is a long step, so it is taken half as readily.
        moves = rng.random(origin.shape) < np.where(ordered, share, share / 2)
        return np.where(moves, np.where(ordered, stepped, rng.random(origin.shape)), origin)

    def _codes(self, positions: Floats) -> Floats:
        axes = enumerate(self._region.dimensions)
        return np.column_stack([dimension.code_at(positions[:, a]) for a, dimension in axes])

    def _weigh(self, codes: Floats, past: Precedents, allowance: Allowance) -> Candidates:
        """Set the candidates' rates and sizes, and work out what each is worth."""
        settings, (kin, turn, own, seen) = self._settings, past
        if allowance.rate and (axis := self._hints.rate_axis) is not None:
            codes[:, axis] = self._region.dimensions[axis].nearest_codes(np.array([allowance.rate]))
        new = self.forecast.encode(self._branch, codes)
        with one_thread():
            if self._is_modelled(past):
                self.forecast.update(kin, turn)
                gains = self.forecast.gains(new.features)
            else:
                # While too little is known, the gain is in novelty.
                tried = self.forecast.features(kin.top)
                gains = cdist(new.features, tried, "sqeuclidean").min(axis=1) ** 2
            worth = gains * self.fidelities.set_sizes(own, seen, new, allowance)
            worth *= self._plausibility(new, turn)
            cost = self._cost(own, seen, new)
        thrift = settings.thrift if self._hints.trusted else 2 * settings.thrift
        if self._budget.repeatable or settings.long_fits:
            thrift = settings.thrift / 2
        return Candidates(codes, gains, cost, worth / cost**thrift)

    def _plausibility(self, new: Points, turn: int) -> Floats | float:
        """Return a factor that favours arms near a known start, and fades as scores come in."""
        if not self._hints.trusted:
            return 1.0
        gaps = cdist(new.features, self._start_features, "sqeuclidean").min(axis=1)
        return np.exp(-self._settings.trust * gaps / turn)

    @cached_property
    def _start_features(self) -> Floats:
        return self.forecast.encode(self._branch, np.array(self._hints.starts)).features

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
            first = Points(np.array(self._hints.starts[:1]), new.features[:1])
            return np.exp(prior(new) - prior(first)) * TINY
        errors = np.log(np.where(known, seconds, 1)) - prior(seen)
        return np.exp(prior(new) + linear_trend(seen, errors, known.astype(float), new))
