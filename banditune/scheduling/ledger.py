"""The append-only record of a search. Beliefs, results and resuming all derive from it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banditune.arrays import Column
from banditune.beliefs.paired import PairedFolds
from banditune.scheduling.records import Fit, Outcome, Score
from banditune.space.dimensions import Point
from banditune.space.region import Region

# A fit that was cut short is taken to need this many times as long as it was given.
CUT_FACTOR = 2.0
UNSTARTED = -1
# Branches past this many share a group, which bounds the work of updating the belief.
MAX_GROUPS = 16


class Ledger:
    """Arms, the fits ordered for them, and their scores.

    Arms are numbered as they are first named. An arm gets a *row* in the results when it is first
    scored, or at once if it is listed.

    Attributes
    ----------
    branch, ladder, size : Column
        For each arm: its branch, the first arm of its ladder, and its ensemble size.
    start : Column
        The position in `order` at which its ladder began to play the cycle of folds.
    played, claimed : Column
        Folds scored, and folds scored or in flight.
    cost : Column
        The seconds that its latest fit took, or would have taken alone.
    dropped : Column
        Whether its ladder went on to a further fold without it.
    probes : dict
        By branch, the fits on samples of the rows, which belong to no arm.
    spent_seconds, spent_fits : ndarray of shape (n_branches,)
    """

    def __init__(self, regions: list[Region], order: list[int]) -> None:
        self.regions, self.order, self.n_folds = regions, order, len(order)
        # Fixed arms share one group: each alone could say nothing about its folds.
        varied = np.array([region.size > 1 for region in regions])
        groups = np.minimum(np.cumsum(varied), MAX_GROUPS) * varied
        self.groups: list[int] = np.unique(groups, return_inverse=True)[1].tolist()
        self.belief = PairedFolds(self.n_folds, max(self.groups) + 1)
        self.points: list[Point] = []
        self.scores: list[dict[int, Score]] = []
        self.branch, self.ladder, self.size = Column(np.intp), Column(np.intp), Column(np.intp)
        self.start, self.played, self.claimed = Column(np.intp), Column(np.intp), Column(np.intp)
        self.cost, self.failed, self.dropped = Column(float), Column(bool), Column(bool)
        self.siblings: dict[int, list[int]] = {}
        self.rows: dict[int, int] = {}
        self.history: list[dict[str, Any]] = []
        self.finished: list[int] = []
        self.probes: dict[int, list[tuple[Fit, Outcome]]] = {}
        self.spent_seconds = np.zeros(len(regions))
        self.spent_fits = np.zeros(len(regions), int)
        self.in_flight = np.zeros(len(regions), int)
        self.n_fits = self.n_in_flight = self.n_setbacks = 0
        self._arms: dict[tuple[int, Point], int] = {}
        self._ladders: dict[tuple[int, Point], int] = {}
        self._ordered: set[tuple[int, int]] = set()

    def arm(self, branch: int, point: Point) -> int:
        """Return an arm's number, adding the arm if it is new."""
        arm = self._arms.setdefault((branch, point), len(self.points))
        if arm == len(self.points):
            region = self.regions[branch]
            ladder = self._ladders.setdefault((branch, region.ladder_of(point)), arm)
            self.siblings.setdefault(ladder, []).append(arm)
            self.points.append(point)
            self.scores.append({})
            self.branch.append(branch)
            self.start.append(UNSTARTED if ladder == arm else self.start.values[ladder])
            self.ladder.append(ladder)
            self.size.append(region.size_of(point))
            for column in (self.played, self.claimed, self.cost, self.failed, self.dropped):
                column.append(0)
            self.belief.add_arm(self.groups[branch], ladder)
        return arm

    def enlist(self, branch: int) -> None:
        """Give every arm of a finite branch its row, in the order of its grid."""
        for point in self.regions[branch].points():
            self.rows.setdefault(self.arm(branch, point), len(self.rows))

    @property
    def tried(self) -> NDArray[np.bool_]:
        """Whether each arm has been scored, has been cut short or is in flight."""
        return (self.claimed.values > 0) | (self.cost.values > 0)

    def is_tried(self, branch: int, point: Point) -> bool:
        """Return `tried` for one point, which need not be an arm yet."""
        arm = self._arms.get((branch, point))
        return arm is not None and bool(self.claimed.values[arm] or self.cost.values[arm])

    def position(self, arm: int, step: int) -> int:
        """Return the position in `order` of the fold that an arm plays after `step` others."""
        return (max(int(self.start.values[arm]), 0) + step) % self.n_folds

    def is_first(self, fit: Fit) -> bool:
        """Whether a fit that has been opened is a probe, or its arms' first."""
        arms = self._arms_of(fit)
        return not arms or fit.fold == self.order[self.position(arms[-1], 0)]

    def first_fold(self, branch: int, point: Point) -> int | None:
        """Return the fold on which a point's ladder began, if it has."""
        ladder = self._ladders.get((branch, self.regions[branch].ladder_of(point)))
        return None if ladder is None else self.order[self.position(ladder, 0)]

    def next_fold(self, arm: int) -> int | None:
        """Return the first fold in its cycle that a live arm has yet to claim."""
        if self.failed.values[arm]:
            return None
        for step in range(self.n_folds):
            fold = self.order[self.position(arm, step)]
            if fold not in self.scores[arm] and (arm, fold) not in self._ordered:
                return fold
        return None

    def next_fit(self, arm: int, others: Iterable[int] = ()) -> Fit | None:
        """Return an arm's next fit, shared by those `others` of its ladder that are as far on."""
        fold = self.next_fold(arm)
        if fold is None:
            return None
        arms = {arm, *(other for other in others if self.next_fold(other) == fold)}
        points = tuple(self.points[a] for a in sorted(arms, key=self.size.values.__getitem__))
        return Fit(int(self.branch.values[arm]), points, fold)

    def open(self, fit: Fit) -> None:
        """Note that a fit has been ordered."""
        self.n_in_flight += 1
        self.in_flight[fit.branch] += 1
        for arm in self._arms_of(fit):
            if self.start.values[arm] == UNSTARTED:
                self.start.values[self.siblings[self.ladder.values[arm]]] = self.order.index(
                    fit.fold
                )
            self._ordered.add((arm, fit.fold))
            self.claimed.values[arm] += 1

    def withdraw(self, fit: Fit) -> None:
        """Undo `open`."""
        self.n_in_flight -= 1
        self.in_flight[fit.branch] -= 1
        for arm in self._arms_of(fit):
            self._ordered.discard((arm, fit.fold))
            self.claimed.values[arm] -= 1

    def close(self, fit: Fit, outcome: Outcome, elapsed: float) -> list[tuple[int, float]]:
        """Enter an open fit's outcome. Return each newly believed arm with its corrected score."""
        self.withdraw(fit)
        self.spent_seconds[fit.branch] += outcome.seconds
        if outcome.scores:
            self.n_fits += 1
            self.spent_fits[fit.branch] += 1
        if fit.rows is not None:
            self.probes.setdefault(fit.branch, []).append((fit, outcome))
            return []
        arms = self._arms_of(fit)
        self.n_setbacks += len(outcome.scores) < len(arms) and not fit.lazy
        if not outcome.scores:
            self.cost.values[arms[-1]] = CUT_FACTOR * outcome.seconds
            return []
        if outcome.scores[-1].error is None and not self.is_first(fit):
            for other in self.siblings[self.ladder.values[arms[-1]]]:
                if other in arms or self.next_fold(other) == fit.fold:
                    self.dropped.values[other] = other not in arms
        elapsed = max(elapsed, self.history[-1]["elapsed"] if self.history else 0.0)
        rewards = []
        for arm, score in zip(arms[-len(outcome.scores) :], outcome.scores, strict=True):
            # Two runs with different plans may have saved the same pull.
            if fit.fold not in self.scores[arm]:
                spared = outcome.scores[-1].fit_time - score.fit_time
                self.cost.values[arm] = outcome.seconds - spared
                self._enter(arm, fit.fold, score, elapsed)
                if not self.failed.values[arm]:
                    rewards.append((arm, self.belief.observe(arm, fit.fold, score.value)))
        return rewards

    def _arms_of(self, fit: Fit) -> list[int]:
        return [self.arm(fit.branch, point) for point in fit.points] if fit.rows is None else []

    def _enter(self, arm: int, fold: int, score: Score, elapsed: float) -> None:
        self.scores[arm][fold] = score
        self.claimed.values[arm] += 1
        self.history.append(
            {
                "arm": self.rows.setdefault(arm, len(self.rows)),
                "fold": fold,
                "score": score.value,
                "fit_time": score.fit_time,
                "elapsed": elapsed,
                "error": score.error,
                "fit": self.n_fits,
            }
        )
        if score.error is None:
            self.played.values[arm] += 1
        else:
            self.failed.values[arm] = True
            self.belief.retire(arm)
            self.dropped.values[self.siblings[self.ladder.values[arm]]] = False
        if self.played.values[arm] == self.n_folds:
            self.finished.append(arm)
