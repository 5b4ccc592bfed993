"""The append-only record of a search. Beliefs, results and resuming all derive from it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from banditune.scheduling.arrays import Buffer
from banditune.scheduling.paired import PairedFolds
from banditune.scheduling.pulls import Outcome, Pull, Score
from banditune.space.dimensions import Point
from banditune.space.region import Region, find_kin
from banditune.support.arrays import Floats, Ints, Mask

# Branches past this many share a group, which bounds the work of updating the belief.
MAX_GROUPS = 16


class Ledger:
    """Arms, the pulls ordered for them, and their scores.

    Arms are numbered as they are first named. An arm gets a *row* in the results when it is first
    scored, or at once if it is listed.

    Attributes
    ----------
    order : list of int
        The folds as a cycle, which each curve plays from a start of its own.
    length : int
        The pulls that finish an arm.
    kin : ndarray of shape (n_branches,)
        Equal for the branches that share a parameter, and so what is learnt of it.
    branch, curve, level : Buffer
        For each arm: its branch, the first arm on its curve, and its rounds or epochs.
    played, claimed : Buffer
        Folds scored, and folds scored or in flight.
    cost : Buffer
        The seconds that its latest fit took, or would have taken alone.
    dropped : Buffer
        Whether its curve went on to a further fold without it.
    curves : dict
        The arms on each curve.
    rows, by_row : dict, list
        Each arm's row, and the arm in each row.
    samples : list
        For each branch, the rows and the seconds of its pulls on a sample of the rows.
    spent_seconds, spent_fits, in_flight : ndarray of shape (n_branches,)
    """

    # Whether an arm's pulls are the steps of one training, and so must follow each other.
    is_sequential = False

    def __init__(self, regions: Sequence[Region], order: Sequence[int]) -> None:
        self.regions, self.order, self.n_folds = regions, list(order), len(order)
        self.length, self.kin = self.n_folds, find_kin(regions)
        # Fixed arms share one group: each alone could say nothing about its folds.
        varied = np.array([region.size > 1 for region in regions])
        groups = np.where(varied, np.minimum(np.cumsum(varied), MAX_GROUPS), 0)
        self._groups = np.unique(groups, return_inverse=True)[1]
        self.belief = PairedFolds(self.n_folds, int(self._groups.max()) + 1)
        self.points: list[Point] = []
        self.scores: list[dict[int, Score]] = []
        self.branch, self.curve, self.level = Buffer(np.intp), Buffer(np.intp), Buffer(np.intp)
        self.played, self.claimed = Buffer(np.intp), Buffer(np.intp)
        self.cost, self.failed, self.dropped = Buffer(float), Buffer(bool), Buffer(bool)
        self.curves: dict[int, list[int]] = {}
        self.samples: list[list[tuple[int, float]]] = [[] for _ in regions]
        self.rows: dict[int, int] = {}
        self.by_row: list[int] = []
        self.history: list[dict[str, Any]] = []
        self.finished: list[int] = []
        self.spent_seconds = np.zeros(len(regions))
        self.spent_fits, self.in_flight = np.zeros((2, len(regions)), int)
        self.n_fits = self.n_in_flight = self.n_setbacks = 0
        self._arms: dict[tuple[int, Point], int] = {}
        self._curves: dict[tuple[int, Point], int] = {}
        self._starts: dict[int, int] = {}
        self._ordered: set[tuple[int, int]] = set()

    def arm(self, branch: int, point: Point) -> int:
        """Return an arm's number, adding the arm if it is new."""
        arm = self._arms.setdefault((branch, point), len(self.points))
        if arm == len(self.points):
            region = self.regions[branch]
            curve = self._curves.setdefault((branch, region.curve_of(point)), arm)
            self.curves.setdefault(curve, []).append(arm)
            self.points.append(point)
            self.scores.append({})
            self.branch.append(branch)
            self.curve.append(curve)
            self.level.append(region.size_of(point))
            for column in (self.played, self.claimed, self.cost, self.failed, self.dropped):
                column.append(0)
            self.belief.add_arm(self._groups[branch], curve)
        return arm

    def enlist(self, branch: int) -> None:
        """Give every arm of a finite branch its row, in the order of its grid."""
        for point in self.regions[branch].points():
            self._row(self.arm(branch, point))

    @property
    def tried(self) -> Mask:
        """Whether each arm has been scored, has been cut short or is in flight."""
        return (self.claimed.values > 0) | (self.cost.values > 0)

    @property
    def awaited(self) -> Mask:
        """Whether each arm's first score is in flight."""
        return (self.claimed.values > 0) & (self.played.values == 0) & ~self.failed.values

    @property
    def owed(self) -> Ints:
        """The pulls that each arm needs to be finished, beyond those that are `promised`."""
        return self.length - self.claimed.values

    @property
    def promised(self) -> int:
        """The pulls that have been decided on, and are not yet entered."""
        return self.n_in_flight

    @property
    def idle(self) -> Mask:
        """Whether each arm is unfinished and has no pull in flight."""
        return (self.claimed.values == self.played.values) & (self.owed > 0)

    def by_kin(self, amounts: Floats | Ints) -> Floats:
        """Return for each branch the sum of an amount over it and its kin."""
        return np.bincount(self.kin, amounts, len(self.kin))[self.kin]

    def best_by(self, labels: Ints, count: int) -> Floats:
        """Return the best estimate under each of `count` labels, given every arm's; else −∞."""
        best = np.full(count, -np.inf)
        np.maximum.at(best, labels, self.belief.mean)
        return best

    def is_tried(self, branch: int, point: Point) -> bool:
        """Return `tried` for a point that need not be an arm yet. One ruled out counts as tried."""
        if (arm := self._arms.get((branch, point))) is None:
            return not self.regions[branch].allows(point)
        return bool(self.claimed.values[arm] or self.cost.values[arm])

    def curves_since_gain(self) -> int:
        """Count the curves begun since the last that beat all before it by more than the noise."""
        scores = self.best_by(self.curve.values, len(self.points))[list(self._starts)]
        gains = np.flatnonzero(scores[1:] > np.maximum.accumulate(scores)[:-1] + self.belief.noise)
        return max(len(scores) - 1, 0) - (gains[-1] + 1 if len(gains) else 0)

    def first_fold(self, branch: int, point: Point) -> int | None:
        """Return the fold on which a point's curve began, if it has."""
        curve = self._curves.get((branch, self.regions[branch].curve_of(point)))
        return self.order[self._starts[curve]] if curve in self._starts else None

    def next_fold(self, arm: int) -> int | None:
        """Return the first fold in its cycle that a live arm has yet to claim."""
        return next(self.free_folds(arm), None)

    def free_folds(self, arm: int) -> Iterator[int]:
        """Yield the folds that a live arm has yet to claim, in the order of its cycle."""
        claimed = int(self.claimed.values[arm])
        if self.failed.values[arm] or claimed == self.n_folds:
            return iter(())
        # The folds are claimed in order, but a time limit or a resumed run may have left a gap.
        start = self._starts.get(self.curve.values[arm], 0) + claimed
        folds = (self.order[(start + step) % self.n_folds] for step in range(self.n_folds))
        return (f for f in folds if f not in self.scores[arm] and (arm, f) not in self._ordered)

    def next_pull(self, arm: int, others: Iterable[int] = ()) -> Pull | None:
        """Return an arm's next pull, shared by those `others` on its curve that are as far on."""
        fold = self.next_fold(arm)
        if fold is None:
            return None
        arms = {arm, *(other for other in others if self.next_fold(other) == fold)}
        points = [self.points[a] for a in sorted(arms, key=self.level.values.__getitem__)]
        return Pull.of(int(self.branch.values[arm]), points, fold)

    def is_free(self, pull: Pull) -> bool:
        """Whether none of a pull's arms has claimed its fold."""
        arms, fold = self._arms_of(pull), pull.fold
        return not any(fold in self.scores[arm] or (arm, fold) in self._ordered for arm in arms)

    def open(self, pull: Pull) -> None:
        """Note that a pull has been ordered."""
        self.n_in_flight += 1
        self.in_flight[pull.branch] += 1
        for arm in self._arms_of(pull):
            if (curve := int(self.curve.values[arm])) not in self._starts:
                self._starts[curve] = self.order.index(pull.fold)
            self._ordered.add((arm, pull.fold))
            self.claimed.values[arm] += 1

    def withdraw(self, pull: Pull) -> list[int]:
        """Undo `open`, and return the pull's arms."""
        self.n_in_flight -= 1
        self.in_flight[pull.branch] -= 1
        arms = self._arms_of(pull)
        for arm in arms:
            self._ordered.discard((arm, pull.fold))
            self.claimed.values[arm] -= 1
        return arms

    def close(self, pull: Pull, outcome: Outcome, elapsed: float) -> list[tuple[int, float]]:
        """Enter an open pull's outcome. Return each arm scored, with its fold-corrected score."""
        arms = self.withdraw(pull)[: -outcome.unreached or None]
        self._charge(pull.branch, outcome)
        if pull.rows is not None:
            self.samples[pull.branch].append((pull.rows, outcome.seconds))
            return []
        if len(outcome.scores) < len(arms) and not pull.lazy:
            self.n_setbacks += 1
        if not outcome.scores:
            # A fit that was cut short is, at a guess, half done.
            self.cost.values[arms[-1]] = 2 * outcome.seconds
            return []
        is_later_fold = pull.fold != self.first_fold(pull.branch, pull.point)
        if is_later_fold and outcome.scores[-1].error is None:
            for other in self.curves[self.curve.values[arms[-1]]]:
                if other in arms or self.next_fold(other) == pull.fold:
                    self.dropped.values[other] = other not in arms
        rewards = []
        for arm, score in zip(arms[-len(outcome.scores) :], outcome.scores, strict=True):
            # Two runs with different plans may have saved the same pull.
            if pull.fold not in self.scores[arm]:
                spared = outcome.scores[-1].fit_time - score.fit_time
                self.cost.values[arm] = outcome.seconds - spared
                self._enter(arm, pull, score, elapsed)
                if not self.failed.values[arm]:
                    rewards.append((arm, self.belief.observe(arm, pull.fold, score.value)))
        return rewards

    def count_outside(self, fits: int) -> None:
        """Count the fits of a warm start whose arms the space no longer has."""
        self.n_fits += fits

    def _row(self, arm: int) -> int:
        """Return an arm's row, giving it the next one if it has none."""
        if arm not in self.rows:
            self.rows[arm] = len(self.by_row)
            self.by_row.append(arm)
        return self.rows[arm]

    def _arms_of(self, pull: Pull) -> list[int]:
        return [self.arm(pull.branch, point) for point in pull.points] if pull.rows is None else []

    def _charge(self, branch: int, outcome: Outcome) -> None:
        self.spent_seconds[branch] += outcome.seconds
        if outcome.scores:
            self.spent_fits[branch] += 1
            self.n_fits += 1

    def _note(self, arm: int, pull: Pull, score: Score, elapsed: float) -> None:
        """Add a score to the history, which shows a step's number in the place of a fold's."""
        place = pull.fold if pull.step is None else pull.step
        self.scores[arm][place] = score
        if score.error is not None:
            self.failed.values[arm] = True
            self.belief.retire(arm)
        self.history.append(
            {
                "arm": self._row(arm),
                "fold": place,
                "score": score.value,
                "fit_time": score.fit_time,
                "elapsed": max(elapsed, self.history[-1]["elapsed"] if self.history else 0.0),
                "error": score.error,
                "fit": self.n_fits,
                "reason": pull.reason,
            }
        )

    def _enter(self, arm: int, pull: Pull, score: Score, elapsed: float) -> None:
        self._note(arm, pull, score, elapsed)
        self.claimed.values[arm] += 1
        if score.error is None:
            self.played.values[arm] += 1
        else:
            self.dropped.values[self.curves[self.curve.values[arm]]] = False
        if self.played.values[arm] == self.n_folds:
            self.finished.append(arm)
