"""New arms for one branch, by expected improvement for the cost."""

from dataclasses import dataclass

import numpy as np

from banditune.scheduling.evidence import Evidence, gather, with_scouts
from banditune.scheduling.features import Batch, Encoder, linear_trend, log_values
from banditune.scheduling.ladders import Ladders
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.records import Fit
from banditune.scheduling.surrogate import Surrogate
from banditune.space.dimensions import Floats, Point

CANDIDATES = 128
# Most candidates are steps of a few parameters from the best arms; the rest lie anywhere.
LOCAL_CANDIDATES, PARENTS = 96, 3
# With no known good start, this many arms a parameter are first spread over the region.
SPREAD_OUT = 1.5
# Improvement is divided by cost to this power. Cheap arms show the lie of an unknown region, but
# near a good start they are merely weak. Without a clock, cost is a guess and matters less.
UNKNOWN_THRIFT, THRIFT, UNTIMED_THRIFT = 1.0, 0.5, 0.2
# Scores beyond this quantile of the gaps are squeezed, so that one disaster does not flatten the
# rest. A lower one would turn the best arm into a spike, around which proposals only creep.
SQUEEZE_FROM = 0.8
# Length scales are tuned at this many ladders, and whenever these have grown by this factor.
FIRST_TUNING, RETUNE_GROWTH = 6, 1.6
# If all arms began on one fold, proposals would be tuned to that fold. So after a few ladders,
# which are best compared directly, each begins on the next of up to this many.
ROTATE_AFTER, MAX_STARTS = 8, 5
# Scores from a sample guide this many arms a parameter; after that the arms' own say enough.
GUIDED = 5


@dataclass(frozen=True)
class Reach:
    """How far proposals stray from the starts and the best arms.

    Attributes
    ----------
    sure_starts : int
        Starts that are tried whatever they promise. Any others compete with the candidates.
    parameters, steps
        How many parameters a step moves on average, and by what shares of their ranges.
    seen_spread : float
        The share of the region's spread of scores that the arms tried are taken to show.
    """

    sure_starts: int
    parameters: float
    steps: tuple[float, ...]
    seen_spread: float


# On few rows, an arm that wins far from a good start owes more to luck than one near it.
NEAR, FAR = Reach(3, 3, (0.07, 0.15, 0.35), 1.0), Reach(2, 4.5, (0.12, 0.22, 0.4), 0.6)


class Proposer:
    """Proposes the untried arms of one branch; with `ladders`, several sizes to a fit.

    `scouts` is the ledger of the branch's fits on a sample of the rows, if it has any.
    """

    def __init__(
        self,
        ledger: Ledger,
        branch: int,
        *,
        ladders: bool,
        timed: bool,
        scouts: Ledger | None = None,
    ) -> None:
        self._ledger, self._branch, self._timed, self._scouts = ledger, branch, timed, scouts
        self._region = ledger.regions[branch]
        axis = self._region.size_axis if ladders else None
        self._ladders = None if axis is None else Ladders(ledger, branch, axis)
        self._encode = Encoder(self._region, axis, scouted=scouts is not None)
        self._surrogate = Surrogate(self._encode.owners)
        self._tuned_at = 0

    def first(self) -> Fit:
        """Return the fit that opens the branch."""
        return self._fit(self._starts(self._scouted())[0], 0)

    def _scouted(self) -> Evidence | None:
        return None if self._scouts is None else gather(self._scouts, self._branch, None)

    def _starts(self, scouts: Evidence | None) -> list[Point]:
        """List the quickest of the best scouts, and then the region's own starts."""
        starts = self._region.hints.starts
        if scouts is None:
            return starts
        seconds = scouts.seconds[scouts.score > -np.inf][:PARENTS]
        if not len(seconds):
            return starts
        return [tuple(scouts.codes[seconds.argmin()].tolist()), *starts]

    def grow(self, dearest: float) -> Fit | None:
        """Return a larger fit of the best ladder, if that is worth one."""
        if not self._ladders:
            return None
        evidence = gather(self._ledger, self._branch, self._ladders.largest)
        point = self._ladders.grow(evidence, dearest)
        return self._fit(point, evidence.total) if point else None

    def propose(self, rng: np.random.Generator, dearest: float) -> Fit | None:
        """Return the branch's next fit, of at most `dearest` seconds; None if it has none."""
        ledger, region, ladders = self._ledger, self._region, self._ladders
        evidence = gather(ledger, self._branch, ladders.largest if ladders else None)
        if not evidence.total:
            return self.first()
        if ladders and (grown := ladders.grow(evidence, dearest)):
            return self._fit(grown, evidence.total)
        if fit := self._second_opinion(evidence, dearest):
            return fit
        turn, scouts = evidence.total, self._scouted()
        if scouts is not None and turn < GUIDED * region.n_parameters:
            evidence = with_scouts(evidence, scouts)
        seen = self._encode(evidence.codes, evidence.sampled)
        starts = [point for point in self._starts(scouts) if self._is_new(point)]
        new = self._encode(np.vstack([*starts, self._candidates(seen.codes[:PARENTS], rng)]))
        worth = self._promise(evidence, seen, new)
        if ladders:
            worth *= ladders.size_candidates(evidence, seen, new)
        cost = self._cost(evidence, seen, new)
        worth /= cost**self._thrift
        worth[: len(starts) if turn < self._reach.sure_starts else 0] = np.inf
        for index in np.argsort(-worth, kind="stable"):
            if cost[index] <= dearest and self._is_new(point := tuple(new.codes[index].tolist())):
                return self._fit(point, turn)
        # Sampling has found nothing new, so a finite region has few arms left.
        if region.size <= 100 * len(ledger.points) and cost.max() <= dearest:
            untried = (p for p in region.points() if not ledger.is_tried(self._branch, p))
            return next((self._fit(point, turn) for point in untried), None)
        return None

    @property
    def _reach(self) -> Reach:
        hints = self._region.hints
        return NEAR if hints.trusted and hints.few_rows else FAR

    @property
    def _thrift(self) -> float:
        if not self._timed:
            return UNTIMED_THRIFT
        return THRIFT if self._region.hints.trusted else UNKNOWN_THRIFT

    def _is_new(self, point: Point) -> bool:
        if self._ladders:
            return self._ledger.first_fold(self._branch, point) is None
        return not self._ledger.is_tried(self._branch, point)

    def _fit(self, point: Point, turn: int) -> Fit:
        ledger = self._ledger
        fold = ledger.first_fold(self._branch, point)
        if fold is None:
            # Scores on different folds can be compared only through a finished arm.
            rotates = ledger.finished and turn >= ROTATE_AFTER
            fold = ledger.order[turn % min(ledger.n_folds, MAX_STARTS) if rotates else 0]
        points = self._ladders.rungs(point) if self._ladders else (point,)
        return Fit(self._branch, points, fold, lazy=len(points) > 1)

    def _second_opinion(self, evidence: Evidence, dearest: float) -> Fit | None:
        """Give the best arm a fold for each ladder tried, wherever it stands in the race.

        Families differ in which folds suit them, so one fold can misjudge a whole branch.
        """
        ledger, best = self._ledger, int(evidence.best[0])
        played = ledger.played.values[best]
        is_idle = 0 < played == ledger.claimed.values[best]
        is_due = ledger.finished and evidence.total > played and ledger.cost.values[best] <= dearest
        return ledger.next_fit(best) if is_idle and is_due else None

    def _candidates(self, parents: Floats, rng: np.random.Generator) -> Floats:
        dimensions, reach = self._region.dimensions, self._reach
        positions = rng.random((CANDIDATES, len(dimensions)))
        local = positions[:LOCAL_CANDIDATES]
        origin = np.column_stack([d.position(parents[:, a]) for a, d in enumerate(dimensions)])
        origin = origin[np.minimum(rng.geometric(0.6, len(local)), len(origin)) - 1]
        steps = rng.standard_normal(origin.shape) * np.resize(reach.steps, len(local))[:, None]
        ordered = np.array([dimension.ordered for dimension in dimensions])
        moved = np.where(ordered, (origin + steps).clip(0, 1), local)
        # A change of category is a long step, so it is taken half as readily.
        chance = min(reach.parameters / len(dimensions), 0.8) / (2 - ordered)
        local[:] = np.where(rng.random(origin.shape) < chance, moved, origin)
        return np.column_stack([d.code_at(positions[:, a]) for a, d in enumerate(dimensions)])

    def _promise(self, evidence: Evidence, seen: Batch, new: Batch) -> Floats:
        """Return each candidate's expected improvement or, while too little is known, novelty."""
        X, scored = seen.features, evidence.score > -np.inf
        opening = 0 if self._region.hints.trusted else SPREAD_OUT * self._region.n_parameters
        if evidence.total <= opening or not (scored.any() and X.shape[1]):
            novelty = ((new.features[:, None] - X) ** 2).sum(axis=2).min(axis=1)
            # Otherwise the furthest point would always be a corner, and the cheapest one at that.
            return novelty**2 * np.exp(-12 * ((new.features - 0.5) ** 2).max(axis=1, initial=0))
        gaps = evidence.score[0] - evidence.score[scored]
        unit = max(gaps[int(len(gaps) * SQUEEZE_FROM)], self._ledger.belief.noise / 2)
        unit = unit or gaps[-1] or 1.0
        gaps = np.minimum(gaps, float(unit) * 1e6)
        squeezed = -np.arcsinh(gaps / unit)
        # Arms in flight count as middling, which keeps other workers away; failed ones as worst.
        y = np.where(evidence.pending, squeezed.mean(), squeezed[-1] - 1)
        y[scored] = squeezed
        slope = np.zeros(len(y))
        slope[scored] = 1 / np.hypot(unit, gaps)
        # Standardised, but a few near-equal scores must not be blown up into a pattern.
        width = max(y.std(), 0.3) / self._reach.seen_spread
        y, errors = (y - y.mean()) / width, evidence.errors * (slope / width)[:, None]
        covariance = errors @ errors.T
        if evidence.total >= max(FIRST_TUNING, RETUNE_GROWTH * self._tuned_at):
            self._surrogate.tune(X, y, covariance)
            self._tuned_at = evidence.total
        return self._surrogate.expected_improvement(X, y, covariance, new.features)

    def _cost(self, evidence: Evidence, seen: Batch, new: Batch) -> Floats:
        """Predict seconds a fit, as the prior times a trend in how far it has been off."""

        def prior(batch: Batch) -> Floats:
            powers = self._region.hints.cost_powers.items()
            terms = (power * log_values(self._region, axis, batch.codes) for axis, power in powers)
            return sum(terms, np.zeros(len(batch.codes)))

        known = evidence.seconds > 0
        if not (self._timed and known.any()):
            # Only the ratios are known, so all are put below any limit.
            relative = prior(new)
            return np.exp(relative - relative.max()) * 1e-9
        errors = np.log(np.where(known, evidence.seconds, 1)) - prior(seen)
        return np.exp(prior(new) + linear_trend(seen, errors, known.astype(float), new))
