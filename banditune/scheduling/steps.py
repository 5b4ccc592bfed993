"""The ledger and the budget of a search whose arms are trained step by step.

A pull is one step, usually an epoch, and its `fold` is the number of steps before it. An arm's
score is that of its last step. A *run* is the live training behind an arm. If it is closed or lost,
the arm can go on only by replaying its steps, which are paid for again.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from banditune.scheduling.arrays import Column
from banditune.scheduling.budget import OVERHEAD_SECONDS, Budget
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.records import Outcome, Pull, Score
from banditune.space.dimensions import Floats, Point
from banditune.space.region import Region

LOST_TWICE = "The run was lost twice at this step, which probably kills its worker."


class Latest:
    """Stands where the belief about folds does: each arm's latest score, and a step's noise."""

    def __init__(self) -> None:
        self._scores, self.noise = Column(float), 0.0

    @property
    def mean(self) -> Floats:
        return self._scores.values

    def add_arm(self, group: int, kin: int) -> None:
        self._scores.append(-np.inf)

    def observe(self, arm: int, fold: int, score: float) -> None:
        self.mean[arm] = score

    def retire(self, arm: int) -> None:
        self.mean[arm] = -np.inf


class StepLedger(Ledger):
    """A ledger of steps. An outcome with no score and no seconds says that the run was lost, and
    a score whose `rounds` is set says that the run had ended by itself.

    Attributes
    ----------
    paths : list of list of float
        Each arm's score after each step.
    held : Column
        The steps that an arm's run has made; zero if it has none.
    cost : Column
        The seconds of its latest step.
    dropped : Column
        Whether a step was cut short by the deadline.
    """

    def __init__(self, regions: Sequence[Region], n_steps: int) -> None:
        super().__init__(regions, [0])
        self.n_folds, self.held = n_steps, Column(np.intp)
        self.belief: Any = Latest()
        self.paths: list[list[float]] = []
        self._losses: Counter[tuple[int, int]] = Counter()

    def arm(self, branch: int, point: Point) -> int:
        if (arm := super().arm(branch, point)) == len(self.paths):
            self.paths.append([])
            self.held.append(0)
            self._starts[arm] = 0
        return arm

    @property
    def is_open(self) -> Any:
        """Mark the arms that have a score, and could make another step."""
        is_open = (self.played.values > 0) & ~self.failed.values & ~self.dropped.values
        is_open[self.finished] = False
        return is_open

    @property
    def owed(self) -> Any:
        """The steps that would finish each arm, those of a replay and in flight included."""
        return self.n_folds - self.held.values

    def is_busy(self, arm: int) -> bool:
        """Whether a step of the arm is in flight."""
        return bool(self.claimed.values[arm] > self.played.values[arm])

    def close(self, pull: Pull, outcome: Outcome, elapsed: float) -> list[tuple[int, float]]:
        [arm], step = self.withdraw(pull), pull.fold
        path, score = self.paths[arm], next(iter(outcome.scores), None)
        self.held.values[arm] = 0
        if score is None and not outcome.seconds:
            self._losses[arm, step] += 1
            if self._losses[arm, step] < 2:
                return []
            score = Score(math.nan, error=LOST_TWICE)
        elif score is None or score.rounds is None:
            self.n_fits += 1
            self.spent_fits[pull.branch] += 1
            self.spent_seconds[pull.branch] += outcome.seconds
            self.cost.values[arm] = outcome.seconds * (1 if score else 2)
        if score is None:
            self.dropped.values[arm] = True
            return []
        # A damaged journal may have left a gap.
        if step > len(path) or arm in self.finished:
            return []
        if score.rounds is None:
            elapsed = max(elapsed, self.history[-1]["elapsed"] if self.history else 0.0)
            self._note(arm, pull, score, elapsed)
            path[step : step + 1] = [score.value] if score.error is None else []
        else:
            del path[step:]
        self.played.values[arm] = self.claimed.values[arm] = len(path)
        if score.error is not None:
            self.failed.values[arm] = True
            self.belief.retire(arm)
            return []
        self.belief.observe(arm, step, path[-1])
        if score.rounds is None and step + 1 < self.n_folds:
            self.held.values[arm] = step + 1
        else:
            self._finish(arm)
        return []

    def _finish(self, arm: int) -> None:
        self.finished.append(arm)
        best = self.finished[int(self.belief.mean[self.finished].argmax())]
        if arm == best and len(path := self.paths[arm]) > 2:
            # A second difference leaves out the trend.
            self.belief.noise = float(np.median(abs(np.diff(path[len(path) // 2 - 1 :], 2))) / 2)


class StepBudget(Budget):
    """A budget whose `fits` are steps."""

    ledger: StepLedger

    @property
    def runs_ahead(self) -> bool:
        return False

    @property
    def step_seconds(self) -> float:
        """What a typical step takes."""
        return self.ledger.spent_seconds.sum() / max(self.ledger.n_fits, 1) + OVERHEAD_SECONDS

    def time_limit(self, arm: int | None) -> float:
        """Return the seconds after which a step is ended. That loses its worker's other runs."""
        ledger = self.ledger
        limit = max(self.seconds_left, 0) + self.settings.restart_seconds / 2
        if ledger.finished:
            return limit
        # Until there is a winner, a step is ended only if it is far slower than any so far.
        return max(limit, 4 * ledger.cost.values.max(initial=0))
