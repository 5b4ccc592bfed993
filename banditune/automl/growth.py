"""New arms of the built-in families: how far they grow, and at what rate."""

import math
from typing import TYPE_CHECKING

import numpy as np

from banditune.automl.families import Family
from banditune.automl.training import UntilPeak
from banditune.scheduling.explorer import Explorer
from banditune.scheduling.features import Points
from banditune.scheduling.fidelity import Curves, Fidelities
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.proposals import Proposer
from banditune.scheduling.pulls import Pull, with_code
from banditune.space.dimensions import Point
from banditune.space.region import Region
from banditune.support.arrays import Floats, Mask

if TYPE_CHECKING:
    from banditune.automl.planning import EnsemblePlanner

# The share of the time for one arm with its folds and its refit: as a rule, while it promises
# much, and if it is the first.
ARM_SHARE, MOST_ARM_SHARE, FIRST_ARM_SHARE = 0.18, 0.45, 0.6
# A curve is scored at sizes that grow by this factor.
LEVEL_RATIO, FIRST_LEVEL = 1.41, 4
# LightGBM's learning rate: on the first arm, with no clock, and at the least.
FIRST_RATE, UNTIMED_RATE, LEAST_RATE = 0.15, 0.06, 0.03
# With no clock, a curve ends here.
UNTIMED_ROUNDS = 700


class Growing(Explorer):
    """Finds new arms of the built-in families."""

    def __init__(self, planner: "EnsemblePlanner", families: list[Family]) -> None:
        super().__init__(planner.budget, list(range(len(families))), (), exhaustive=False)
        self._planner, self._families, self._sampled = planner, families, False

    def growth(self, branch: int) -> Fidelities:
        """Return what sets the sizes and the rate of a branch's new arms."""
        return self._proposer(branch).fidelities

    def _proposer(self, branch: int) -> Proposer:
        if branch not in self._proposers:
            growth = _Growth(self._planner, branch, self._families)
            self._proposers[branch] = _Proposer(self._planner, branch, growth)
        return self._proposers[branch]


class _Proposer(Proposer):
    """Gives up a family that is too slow, or has had its arms and adds nothing."""

    def __init__(self, planner: "EnsemblePlanner", branch: int, growth: Fidelities) -> None:
        super().__init__(planner.budget, branch, growth)
        self._planner = planner

    def propose(self, rng: np.random.Generator, dearest: float) -> Pull | None:
        ledger, branch = self._ledger, self._branch
        has_weight = branch in ledger.branch.values[list(self._planner.pool.weights)]
        is_spent = not has_weight and len(self.fidelities.curves().top) > room_of(self._region)
        if is_spent or not self._planner.is_affordable(branch):
            return None
        return super().propose(rng, min(dearest, self._planner.allowance(MOST_ARM_SHARE)))


class _Growth(Fidelities):
    """Lets each new arm grow until its peak, at a rate that brings it there in the time allowed."""

    def __init__(self, planner: "EnsemblePlanner", branch: int, families: list[Family]) -> None:
        super().__init__(planner.budget, branch, shared=True, sampled=False)
        self._planner, self._families = planner, families

    def starts(self) -> list[Point]:
        # The planner has tried them, so one is needed only if that was too dear at the time.
        return [] if len(self.curves().top) else super().starts()

    def set_levels(self, curves: Curves, seen: Points, new: Points) -> Floats | float:
        # The sizes serve only to forecast the cost.
        if self.axis is not None and not (
            self._region.hints.is_boosting and curves.score[0] > -np.inf
        ):
            new.codes[:, self.axis] = seen.codes[0, self.axis]
            return 1.0
        return super().set_levels(curves, seen, new)

    def climb(self, curves: Curves, start: Point) -> Pull | None:
        return None

    def confine(self, codes: Floats) -> Floats:
        if pace := self._families[self._branch].pace:
            axis = self._region.hints.rate_axis or 0
            codes[:, axis] = self._region.dimensions[axis].nearest(round(pace * self._rate(), 3))
        return codes

    def pull(self, point: Point, fold: int) -> Pull:
        point, fold = tuple(self.confine(np.array([point]))[0].tolist()), self._ledger.order[0]
        if self.axis is None:
            return Pull(self._branch, point, fold)
        top = self._highest if self._budget.is_timed else min(self._highest, UNTIMED_ROUNDS)
        top = min(top, 3 * self._region.rows + 50)
        steps = np.arange(math.log(top / FIRST_LEVEL, LEVEL_RATIO) + 1)
        sizes = np.unique(np.minimum(FIRST_LEVEL * LEVEL_RATIO**steps, top).round())
        # Until there is a useful model, nothing else matters.
        most = MOST_ARM_SHARE if self._ledger.tried.any() else FIRST_ARM_SHARE
        usual, limit = (self._planner.allowance(share) for share in (ARM_SHARE, most))
        if len(self.curves().top):
            usual = min(max(usual, 2 * self._planner.useful_seconds(self._branch)), limit)
        points = [with_code(point, self.axis, size) for size in sizes.tolist()]
        return Pull.of(
            self._branch,
            points,
            fold,
            lazy=True,
            watch=UntilPeak(-self._planner.least_loss(), usual, limit),
        )

    def _rate(self) -> float:
        """Return the rate, in LightGBM's terms, at which an arm would peak in the time allowed."""
        ledger = self._ledger
        if not self._budget.is_timed:
            return UNTIMED_RATE
        paces = np.array([family.pace for family in self._families])[ledger.branch.values]
        own = best_of(ledger, ledger.branch.values == self._branch)
        if (arm := best_of(ledger, paces > 0) if own is None else own) is None:
            return FIRST_RATE
        # An arm should peak well before its time is up, as it must pass the peak to show it.
        seconds = max(self._planner.allowance(ARM_SHARE), 1e-3) / 2.5
        wanted = rate_of(ledger, arm) / paces[arm] * ledger.cost.values[arm] / seconds
        return float(np.clip(wanted, LEAST_RATE, FIRST_RATE))


def room_of(region: Region) -> int:
    """Return the arms after which a family has shown most of what it can add."""
    return region.n_parameters**2 + 3


def best_of(ledger: Ledger, arms: Mask) -> int | None:
    """Return the best of the marked arms, if any has a score."""
    means = np.where(arms, ledger.belief.mean, -np.inf)
    return int(means.argmax()) if means.max(initial=-np.inf) > -np.inf else None


def rate_of(ledger: Ledger, arm: int) -> float:
    """Return a booster's learning rate."""
    return ledger.points[arm][ledger.regions[ledger.branch.values[arm]].hints.rate_axis or 0]
