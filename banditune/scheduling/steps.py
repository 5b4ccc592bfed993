"""The ledger of a search whose arms are training loops.

A pull is one step, usually an epoch, and an arm's score is that of its last step. A *run* is the
live training behind an arm. It is paused only at a *look*, where the arm is judged. If it is closed
or lost, the arm can go on only by replaying its steps, which are paid for again.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from banditune.scheduling.arrays import Buffer
from banditune.scheduling.interference import CHECK, RETRY, Interference
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.pulls import Outcome, Pull, Score, Status
from banditune.space.dimensions import Point
from banditune.space.region import Region
from banditune.support.arrays import Floats, Ints, Mask

LOST_TWICE = "The run was lost twice at this step, which probably kills its worker."


class LatestScores:
    """Stands where the belief about folds does: each arm's latest score, and a step's noise."""

    def __init__(self) -> None:
        self._scores, self.noise = Buffer(float), 0.0

    @property
    def mean(self) -> Floats:
        return self._scores.values

    def add_arm(self, group: int, kin: int) -> None:
        self._scores.append(-np.inf)

    def retire(self, arm: int) -> None:
        self.mean[arm] = -np.inf


class StepLedger(Ledger):
    """A ledger of steps. The first look comes after the share `first_look` of `n_steps`.

    Attributes
    ----------
    looks : ndarray of int
        The steps after which an arm is judged. The last is the end.
    paths : list of list of float
        Each arm's score after each step.
    held : Buffer
        The steps that an arm's run has made; zero if it has none.
    cost : Buffer
        The seconds of its latest step.
    dropped : Buffer
        Whether a step was cut short by the deadline.
    """

    is_sequential = True

    def __init__(self, regions: Sequence[Region], n_steps: int, first_look: float) -> None:
        super().__init__(regions, [0])
        self.length, self.held, self._until = n_steps, Buffer(np.intp), Buffer(np.intp)
        first = max(n_steps * first_look, 1)
        count = round(math.log2(n_steps / first)) + 1
        self.looks = np.unique(np.geomspace(n_steps, first, count).round()).astype(np.intp)
        self.belief: Any = LatestScores()
        self.paths: list[list[float]] = []
        self.interference = Interference()
        self._losses: Counter[Pull] = Counter()

    def arm(self, branch: int, point: Point) -> int:
        if (arm := super().arm(branch, point)) == len(self.paths):
            self.paths.append([])
            self.held.append(0)
            self._until.append(0)
        return arm

    @property
    def busy(self) -> Mask:
        """Whether each arm has a step in flight."""
        return self.claimed.values > self.played.values

    @property
    def next_looks(self) -> Ints:
        """The step at which each running arm will be paused."""
        return self._until.values

    @property
    def running(self) -> Mask:
        """Whether each arm is on its way to a look."""
        return self.busy | ((self.held.values > 0) & (self.held.values < self.next_looks))

    @property
    def owed(self) -> Ints:
        owed = self.length - np.where(self.running, self.next_looks, self.held.values)
        owed[self.finished] = 0
        return owed

    @property
    def promised(self) -> int:
        return int((self.next_looks - self.held.values)[self.running].sum())

    @property
    def idle(self) -> Mask:
        return ~self.running & (self.owed > 0) & ~self.failed.values

    def spent_by_look(self) -> Floats:
        """Return the steps spent on reaching a later look, on average, and on reaching the first.

        Both count from the steps of one whole training, so that a few steps do not tip them.
        """
        first = np.minimum(self.played.values, self.looks[0]).sum()
        later = (self.played.values.sum() - first) / max(len(self.looks) - 1, 1)
        return np.array([later, first]) + self.length

    def next_pull(self, arm: int, others: Iterable[int] = ()) -> Pull | None:
        if not self.idle[arm]:
            return None
        return Pull(int(self.branch.values[arm]), self.points[arm], 0)

    def next_step(self, arm: int, reason: str) -> Pull:
        """Return the step that an arm's run is at."""
        step = int(self.held.values[arm])
        is_replay = step < self.played.values[arm] and reason not in (CHECK, RETRY)
        reason = "replay" if is_replay else reason
        return Pull(int(self.branch.values[arm]), self.points[arm], 0, None, reason, step)

    def send(self, arm: int, *, to_end: bool) -> None:
        """Have an arm run on to its next look, or to its end."""
        place = self.looks.searchsorted(self.played.values[arm], "right")
        self._until.values[arm] = (
            self.length if to_end else self.looks[min(place, len(self.looks) - 1)]
        )

    def pause(self, arm: int) -> None:
        """Stop a run short of its look."""
        self._until.values[arm] = 0

    def release(self, arms: Any) -> None:
        """Give up some arms' runs, which their workers will then close."""
        self.held.values[arms] = 0

    def close(self, pull: Pull, outcome: Outcome, elapsed: float) -> list[tuple[int, float]]:
        [arm], step = self.withdraw(pull), pull.step or 0
        self.release(arm)
        if not outcome.scores:
            # A step that was cut short is, at a guess, half done.
            self.cost.values[arm], self.dropped.values[arm] = 2 * outcome.seconds, True
            return []
        [score], path = outcome.scores, self.paths[arm]
        if score.status is Status.LOST:
            self._losses[pull] += 1
            if self._losses[pull] == 1:
                return []
            score = Score(math.nan, error=LOST_TWICE)
        elif score.status is not Status.ENDED:
            self.cost.values[arm] = outcome.seconds
            # A run that could not even start among the others has cost no step.
            if step or not self.interference.doubts(score):
                self._charge(pull.branch, outcome)
        # A damaged journal may have left a gap.
        if step > len(path) or arm in self.finished:
            return []
        if score.status is Status.ENDED:
            del path[step:]
            self._finish(arm)
        elif not self.interference.voids(arm, pull, score, path):
            self._enter(arm, pull, score, elapsed)
        return []

    def blame(self, arm: int) -> None:
        """Enter the failure of a suspect that cannot be tried alone."""
        self._enter(arm, *self.interference.suspects.pop(arm), 0.0)

    def _enter(self, arm: int, pull: Pull, score: Score, elapsed: float) -> None:
        step, path = pull.step or 0, self.paths[arm]
        shown = replace(pull, reason="replay") if pull.reason in (CHECK, RETRY) else pull
        self._note(arm, shown, score, elapsed)
        path[step : step + 1] = [] if score.error else [score.value]
        self.played.values[arm] = self.claimed.values[arm] = len(path)
        if score.error is None:
            self.belief.mean[arm], self.held.values[arm] = path[-1], step + 1
            self.dropped.values[arm] = False
            if step + 1 == self.length:
                self._finish(arm)

    def _finish(self, arm: int) -> None:
        path = self.paths[arm]
        self.release(arm)
        self.finished.append(arm)
        self.belief.mean[arm] = path[-1]
        self.played.values[arm] = self.claimed.values[arm] = len(path)
        if path[-1] == self.belief.mean[self.finished].max() and len(path) > 2:
            # A second difference leaves out the trend.
            self.belief.noise = float(np.median(abs(np.diff(path[len(path) // 2 - 1 :], 2))) / 2)
