"""What the scores so far say of where each run, and any new arm, would end."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from banditune.scheduling.arrays import Buffer
from banditune.scheduling.features import PointEncoder
from banditune.scheduling.forecast import Forecast, Sites
from banditune.scheduling.steps import StepLedger
from banditune.scheduling.surrogate import expected_excess
from banditune.space.dimensions import Point
from banditune.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Pace:
    """The tuned numbers of a search over steps. The benchmarks and tests vary them."""

    # A new arm is first judged after this share of its steps, and then at about each doubling.
    # Earlier looks favour fast starters, and later ones leave too few steps for other arms.
    first_look: float = 1 / 12
    # With no cap, a search runs the steps of this many whole trainings.
    default_trainings: int = 20
    # From a budget of this many, the last two go to finishing arms, and below it little over one.
    ample_trainings: int = 8
    # So many arms for each parameter are first spread over the space.
    spread_out: float = 2
    # This share of the steps goes to finishing arms, which show the model which early leads last.
    finishing: float = 0.3
    # An option's gain is multiplied by its steps to this power. The model overrates new arms,
    # each being the best of many candidates.
    loyalty: float = 0.15
    # The policy is told that the logarithm of a gain is off by about this much.
    doubt: float = 0.2
    # With no new arm to try, an arm goes on while it has this chance to beat the best.
    chance: float = 0.05
    # The model sees about this many scores, of the best and the latest arms, and is tuned again
    # whenever the steps have grown by this factor. Both bound the time that a decision takes.
    modelled: int = 120
    retune_growth: float = 1.3
    # Gaps to the best score are put on a log scale from this quantile of them on.
    squeeze: float = 0.1
    # Candidates for a new arm, and about how far they step from the best ones.
    candidates: int = 192
    step: float = 0.15
    # The model is least sure at the ends of a range, and would spend too many arms there.
    edge_penalty: float = 0.1


class Prospect(NamedTuple):
    """A new arm, with its expected gain."""

    branch: int
    point: Point
    gain: float


class Outlook:
    """Forecasts on one scale, on which only differences have meaning.

    Attributes
    ----------
    looks : ndarray of int
        The steps after which an arm is judged. The last is the end.
    mean, spread : ndarray of shape (n_arms,)
        Of each arm's last score, as of the latest `update`.
    finished, bar : float
        The best finished score, or −∞; and the best score or forecast.
    """

    def __init__(self, ledger: StepLedger, pace: Pace) -> None:
        self._ledger, self._pace = ledger, pace
        first = max(ledger.n_folds * pace.first_look, 1)
        count = math.ceil(math.log2(ledger.n_folds / first) - 0.5) + 1
        self.looks = np.unique(np.geomspace(ledger.n_folds, first, count).round()).astype(int)
        self._encoders = [PointEncoder(region, None) for region in ledger.regions]
        # Each branch has columns of its own, and with several one more that marks it.
        widths = [len(e.owners) + (len(self._encoders) > 1) for e in self._encoders]
        self._ends = np.cumsum(widths)
        self._features = Buffer(float, sum(widths))
        self._model, self._tuned_at = Forecast(sum(widths)), 0

    def encode(self, branch: int, codes: Floats) -> Floats:
        """Return the features of some of a branch's points."""
        own = self._encoders[branch](codes).features
        own = np.pad(own, [(0, 0), (0, len(self._encoders) > 1)], constant_values=1)
        before = self._ends[branch] - own.shape[1]
        return np.pad(
            own, [(0, 0), (before, self._ends[-1] - self._ends[branch])], constant_values=0.5
        )

    @property
    def features(self) -> Floats:
        """Those of every arm."""
        ledger = self._ledger
        for arm in range(len(self._features.values), len(ledger.points)):
            codes = np.array([ledger.points[arm]])
            self._features.append(self.encode(ledger.branch.values[arm], codes)[0])
        return self._features.values

    @property
    def is_fresh(self) -> bool:
        """Whether the model was tuned on the present scores, and so depends on them alone."""
        return self._tuned_at == len(self._ledger.history)

    def update(self, awaited: Mapping[int, int], *, retune: bool = False) -> None:
        """Read the ledger. `awaited` gives the step that each running arm is going to."""
        ledger = self._ledger
        arms, steps, scores = self._scores()
        seen, scale = self._sites(arms, steps), _scale(scores, self._pace.squeeze)
        if retune or len(ledger.history) > self._pace.retune_growth * self._tuned_at:
            self._model.tune(seen, scale(scores))
            self._tuned_at = len(ledger.history)
        running, targets = (np.array([*part], np.intp) for part in (awaited, awaited.values()))
        self._model.condition(seen, scale(scores), self._sites(running, targets))
        self.mean, self.spread = self._model(self.features, np.arange(len(ledger.points)))
        self.mean[ledger.belief.mean == -np.inf] = -np.inf
        best = ledger.belief.mean[ledger.finished].max(initial=-np.inf)
        self.finished = float(scale(best)) if ledger.finished else -math.inf
        self.bar = max(self.finished, self.mean.max())

    def gains(self, arms: Ints, bar: float | None = None) -> Floats:
        """Return how far arms are expected to end above the `bar`, by default the best forecast."""
        return expected_excess(
            self.mean[arms] - (self.bar if bar is None else bar), self.spread[arms]
        )

    def _scores(self) -> tuple[Ints, Ints, Floats]:
        """List the scores at each look, of the best arms and then of the latest."""
        ledger, rows = self._ledger, list[tuple[int, int, float]]()
        best = np.argsort(-ledger.belief.mean, kind="stable")[: self._pace.modelled // 10]
        for arm in dict.fromkeys([*best.tolist(), *range(len(ledger.points))[::-1]]):
            path, done = ledger.paths[arm], int(ledger.played.values[arm])
            # A run that ended by itself stays level, and one may be stopped between two looks.
            reach = ledger.n_folds if arm in ledger.finished else done
            steps = self.looks[self.looks <= reach].tolist() or [done] * (done > 0)
            rows += [(arm, step, path[min(step, done) - 1]) for step in steps]
            if ledger.failed.values[arm]:
                rows.append((arm, done + 1, -math.inf))
            if len(rows) >= self._pace.modelled:
                break
        arms, steps, scores = map(np.array, zip(*rows, strict=True))
        return arms, steps, scores

    def _sites(self, arms: Ints, steps: Ints) -> Sites:
        """Depth is 0 at the first look and 1 at the end."""
        first, last = self.looks[[0, -1]]
        depth = 1 - np.log(last / np.maximum(steps, first)) / (math.log(last / first) or 1)
        return Sites(self.features[arms], depth, arms)

    def novelty(self, branch: int, rng: np.random.Generator) -> list[Prospect]:
        """Return points away from the ends of their ranges, those furthest from any arm first."""
        region = self._ledger.regions[branch]
        if branch not in self._ledger.branch.values:
            return [Prospect(branch, region.hints.starts[0], 0.0)]
        codes = self._codes(branch, rng.uniform(0.1, 0.9, (20, len(region.dimensions))))
        gaps = self.encode(branch, codes)[:, None] - self.features
        order = np.argsort(-(gaps**2).sum(axis=2).min(axis=1), kind="stable")
        return [Prospect(branch, tuple(point), 0.0) for point in codes[order].tolist()]

    def prospects(self, branch: int, rng: np.random.Generator) -> list[Prospect]:
        """Return new points, the most promising first. One batch's best lead to the next."""
        ledger, pace = self._ledger, self._pace
        dimensions = ledger.regions[branch].dimensions
        own = np.flatnonzero(ledger.branch.values == branch)
        best = np.array(
            [ledger.points[a] for a in own[np.argsort(-self.mean[own], kind="stable")[:3]]]
        )
        parents = np.reshape(
            [d.position(best[:, a]) for a, d in enumerate(dimensions)], best.shape[::-1]
        ).T
        ordered = np.array([dimension.ordered for dimension in dimensions], bool)
        for count in pace.candidates, pace.candidates // 2:
            positions = rng.random((count, len(dimensions)))
            local = positions[count // 4 :]
            origin = parents[rng.integers(len(parents), size=len(local))]
            lengths = pace.step * np.resize([1 / 2, 1, 2], (len(local), 1))
            stepped = (origin + lengths * rng.standard_normal(origin.shape)).clip(0, 1)
            moves = rng.random(origin.shape) < np.where(ordered, 0.7, 0.25)
            local[:] = np.where(moves, np.where(ordered, stepped, local), origin)
            positions[: len(parents)] = parents
            codes = self._codes(branch, positions)
            mean, spread = self._model(self.encode(branch, codes), np.full(count, -1))
            edges = pace.edge_penalty * (2 * positions - 1) ** 4 @ ordered
            order = np.argsort(-expected_excess(mean - edges - self.bar, spread), kind="stable")
            parents = positions[order[:4]]
        gains = expected_excess(mean - self.bar, spread)
        return [Prospect(branch, tuple(codes[row].tolist()), gains[row]) for row in order]

    def _codes(self, branch: int, positions: Floats) -> Floats:
        dimensions = self._ledger.regions[branch].dimensions
        codes = [d.code_at(positions[:, axis]) for axis, d in enumerate(dimensions)]
        return np.reshape(codes, positions.shape[::-1]).T


def _scale(scores: Floats, squeeze: float) -> Callable[[Floats], Floats]:
    """Return a standardised log of the gap to the best, on which most curves are near straight.

    Failures and disasters count as a little worse than the worst ordinary score.
    """
    best = scores.max()
    gaps = best - scores[np.isfinite(scores)]
    unit = np.quantile(gaps, squeeze) or gaps.max() or 1.0
    widest = 1.5 * np.quantile(gaps, 0.9) + unit

    def logs(values: Floats) -> Floats:
        return -np.log1p(np.minimum(best - values, widest) / unit)

    centre, width = logs(scores).mean(), logs(scores).std() or 1.0
    return lambda values: (logs(values) - centre) / width
