"""The loop that runs a baseline's trials on the same kind of workers as the bandit's pulls."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from time import perf_counter

from banditune.comparison.runs import Contest, Finish, Run, best_of
from banditune.reports.naming import arm_name
from banditune.scheduling.pulls import Outcome, Point, Pull, Score
from banditune.workers import open_workers
from banditune.workers.protocol import Lost, Workers

# Waiting this long for a late fit is quicker than killing its worker and starting another.
GRACE_SECONDS = 0.5


@dataclass(eq=False)
class Trial:
    """One arm on its way through the folds; on a subset of the training rows if `rows` is set."""

    branch: int
    point: Point
    rows: int | None = None
    scores: list[float] = field(default_factory=list)
    ordered: int = 0

    @property
    def mean(self) -> float:
        """The mean score so far; NaN if a fit failed."""
        return sum(self.scores) / len(self.scores)

    @property
    def is_sound(self) -> bool:
        """Whether every fit so far gave a score."""
        return math.isfinite(self.mean)


class Tuner(ABC):
    """A baseline: it proposes trials and hears how they end.

    Attributes
    ----------
    fold_by_fold : bool
        Whether a trial waits for each fold's score before it starts the next, as pruning needs.
    """

    fold_by_fold = False

    @abstractmethod
    def ask(self) -> Trial | None:
        """Return a new trial, or None if there is none until the open ones have ended."""

    def prunes(self, trial: Trial) -> bool:
        """Whether to drop a trial that has folds left."""
        return False

    def tell(self, trial: Trial) -> None:  # noqa: B027 (a blind search needs no results)
        """Hear of a trial that finished, failed or was pruned."""


class Scoresheet:
    """Keeps a baseline's clock and counts, and ignores what lands after the budget."""

    def __init__(self, contest: Contest) -> None:
        self.contest = contest
        self.finishes: list[Finish] = []
        self.n_fits = 0
        self._arms: set[tuple[int, Point]] = set()
        self._family_seconds: dict[str, float] = defaultdict(float)
        self._errors: list[str] = []
        self._start = perf_counter()

    @property
    def seconds(self) -> float:
        return perf_counter() - self._start

    def add(self, trial: Trial, outcome: Outcome | Lost) -> bool:
        """Add one fold's result to a trial. Return False if it came too late."""
        seconds = self.seconds
        if not self.contest.allows(seconds, self.n_fits + 1):
            return False
        branch = self.contest.branches[trial.branch]
        params = branch.params(trial.point)
        name = arm_name(branch, params)
        self.n_fits += 1
        self._arms.add((trial.branch, trial.point))
        self._family_seconds[name] += outcome.seconds
        if isinstance(outcome, Lost):
            score = Score(math.nan, error=outcome.reason)
        else:
            score = outcome.scores[0]
        trial.scores.append(score.value)
        if score.error:
            self._errors.append(score.error)
        complete = len(trial.scores) == len(self.contest.splits) and trial.rows is None
        if complete and trial.is_sound:
            finish = Finish(seconds, self.n_fits, trial.mean, name, params, branch.family)
            self.finishes.append(finish)
        return True

    def close(self) -> Run:
        winner, families = best_of(self.finishes), dict(self._family_seconds)
        counts = len(self._arms), self.n_fits
        return Run(self.finishes, winner, *counts, self.seconds, families, self._errors)


def run_trials(
    make_tuner: Callable[[Contest], Tuner],
    contest: Contest,
    *,
    killable: bool = True,
    enough: Callable[[Scoresheet], bool] = lambda sheet: False,
) -> Run:
    """Run a baseline until the budget ends, it has nothing left to try or `enough` says so.

    The clock starts where the bandit's does: before the data is checked and sent to the workers.
    Without `killable`, one job runs in this process, and its last fit may outlast the budget.
    """
    sheet = Scoresheet(contest)
    killable = killable and contest.time_budget is not None
    with closing(open_workers(contest.evaluator(), contest.n_jobs, killable=killable)) as workers:
        loop = _Loop(make_tuner(contest), workers, sheet)
        while not enough(sheet) and loop.step():
            pass
        run = sheet.close()
        loop.drain()
    return run


class _Loop:
    def __init__(self, tuner: Tuner, workers: Workers, sheet: Scoresheet) -> None:
        self.tuner, self.workers, self.sheet, self.contest = tuner, workers, sheet, sheet.contest
        self.open: list[Trial] = []
        self.running: dict[int, Trial] = {}
        self.tickets = 0

    def step(self) -> bool:
        """Fill the workers and take in what ends next. Return whether to go on."""
        while len(self.running) < self.workers.size and (trial := self._next()):
            fit = Pull.of(trial.branch, (trial.point,), trial.ordered, trial.rows)
            trial.ordered += 1
            self.tickets += 1
            self.running[self.tickets] = trial
            self.workers.submit(self.tickets, fit)
        if not self.running:
            return False
        budget = self.contest.time_budget
        results = self.workers.collect(budget and max(budget - self.sheet.seconds, 0))
        in_time = [self._take(*result) for result in results]
        return bool(in_time) and all(in_time)

    def drain(self) -> None:
        """Give running fits a moment to end, so that their workers live on; drop the results."""
        deadline = self.workers.now() + GRACE_SECONDS
        while self.running and (
            late := self.workers.collect(max(deadline - self.workers.now(), 0))
        ):
            for ticket, _ in late:
                del self.running[ticket]

    def _next(self) -> Trial | None:
        if not self.contest.allows(self.sheet.seconds, self.tickets + 1):
            return None
        for trial in self.open:
            waiting = self.tuner.fold_by_fold and trial.ordered > len(trial.scores)
            if trial.ordered < len(self.contest.splits) and not waiting:
                return trial
        if new := self.tuner.ask():
            self.open.append(new)
        return new

    def _take(self, ticket: int, outcome: Outcome | Lost) -> bool:
        trial = self.running.pop(ticket)
        if not self.sheet.add(trial, outcome):
            return False
        ended = len(trial.scores) == len(self.contest.splits) or not trial.is_sound
        if trial in self.open and (ended or self.tuner.prunes(trial)):
            self.open.remove(trial)
            self.tuner.tell(trial)
        return True
