"""The ledger and the budget of a search whose arms are trained step by step.

A pull is one step, usually an epoch, and its `fold` is the number of steps before it. An arm's
score is that of its last step. A *run* is the live training behind an arm. If it is closed or lost,
the arm can go on only by replaying its steps, which are paid for again.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from banditune.scheduling.arrays import Buffer
from banditune.scheduling.budget import OVERHEAD_SECONDS, Budget
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.pulls import Outcome, Pull, Score
from banditune.space.dimensions import Point
from banditune.space.region import Region
from banditune.support.arrays import Floats

LOST_TWICE = "The run was lost twice at this step, which probably kills its worker."
# Values that a step may carry beside its score: it raised where other runs could be the cause, or
# it left a child process running.
FAILED_AMONG_OTHERS, HOLDS_PROGRAM = "failed_among_others", "holds_program"
# The reasons of the steps that test whether runs disturb each other. Both show as replays.
CHECK, RETRY = "check", "retry"
# A step that follows another run's is disturbed if it is off by this many times what the step
# before it was. Mere noise does that in under 1% of searches.
DISTURBED = 100


class Latest:
    """Stands where the belief about folds does: each arm's latest score, and a step's noise."""

    def __init__(self) -> None:
        self._scores, self.noise = Buffer(float), 0.0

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
    held : Buffer
        The steps that an arm's run has made; zero if it has none.
    cost : Buffer
        The seconds of its latest step.
    dropped : Buffer
        Whether a step was cut short by the deadline.
    clash : str or None
        Why runs cannot be paused, if that has been found. Each then runs alone.
    suspects : dict
        The failed step of each arm that is yet to be tried alone, with its outcome.
    is_checked, is_checking : bool
        Whether a run has been replayed around another's step, and whether that is under way.
    """

    def __init__(self, regions: Sequence[Region], n_steps: int) -> None:
        super().__init__(regions, [0])
        self.n_folds, self.held = n_steps, Buffer(np.intp)
        self.belief: Any = Latest()
        self.paths: list[list[float]] = []
        self._losses: Counter[tuple[int, int]] = Counter()
        self.clash: str | None = None
        self.suspects: dict[int, tuple[Pull, Outcome]] = {}
        self.is_checked = self.is_checking = False
        self._noise, self._real_errors = 0.0, set[str]()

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

    def is_alone(self, pull: Pull) -> bool:
        """Whether no other run is alive during this step."""
        return pull.reason == RETRY or self.clash is not None

    def blame(self, arm: int) -> None:
        """Fail a suspect that cannot be tried alone."""
        pull, outcome = self.suspects.pop(arm)
        self.n_fits -= pull.fold > 0
        self.open(pull)
        self.close(pull, replace(outcome, scores=(replace(outcome.scores[0], test={}),)), 0.0)

    def _is_tainted(self, arm: int, pull: Pull, outcome: Outcome) -> bool:
        """Learn from a step whether runs disturb each other. Return whether its score is void."""
        score, path = outcome.scores[0], self.paths[arm]
        if HOLDS_PROGRAM in score.test:
            self.clash = "a paused run's child process would go on working"
        if FAILED_AMONG_OTHERS in score.test and _origin(score) not in self._real_errors:
            self.suspects[arm] = pull, outcome
            # A run that could not even start has cost no step.
            self.n_fits -= not pull.fold
            return True
        if arm in self.suspects and score.error is not None:
            self._real_errors.add(_origin(score))
            del self.suspects[arm]
        elif arm in self.suspects and pull.fold >= self.suspects[arm][0].fold:
            error = str(self.suspects.pop(arm)[1].scores[0].error).strip().splitlines()[-1]
            self.clash = self.clash or f"an arm that works alone failed otherwise ({error})"
        if pull.reason == CHECK and pull.fold < len(path):
            gap, self.is_checked = abs(score.value - path[pull.fold]), pull.fold > 0
            if not pull.fold:
                self._noise = max(gap, float(np.finfo(np.float32).eps) * abs(score.value))
            elif not gap <= DISTURBED * self._noise:
                self.clash = "a run scored differently after another had taken a step"
                return True
        return False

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
            if outcome.scores and self._is_tainted(arm, pull, outcome):
                return []
            if pull.reason in (CHECK, RETRY):
                pull = replace(pull, reason="replay")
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


def _origin(score: Score) -> str:
    """Return where an exception was raised, which its repeats have in common."""
    return str(score.error).rpartition("  File ")[2].partition("\n")[0]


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
