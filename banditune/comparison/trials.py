"""The loop that runs a baseline's trials on the same kind of workers as the bandit's pulls."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from operator import is_
from time import perf_counter

from banditune.comparison.runs import Contest, Finish, Run, best_of
from banditune.objectives.cv.evaluation import CrossValidation
from banditune.reports.naming import arm_name
from banditune.scheduling.pulls import Outcome, Pull
from banditune.space.dimensions import Point
from banditune.workers import Lost, open_workers

# Waiting this long for a late fit is quicker than killing its worker and starting another.
GRACE_SECONDS = 0.5


@dataclass(eq=False)
class Trial:
    """One arm on its way through the folds; on a subset of the training rows if `rows` is set.

    If `prunes` is set, the folds run one at a time, and it is asked after each whether to stop.
    """

    branch: int
    point: Point
    rows: int | None = None
    prunes: Callable[[Trial], bool] | None = None
    scores: list[float] = field(default_factory=list)
    submitted: int = 0
    ended: bool = False

    @property
    def mean(self) -> float:
        """The mean score so far; NaN if a fit failed."""
        return sum(self.scores) / len(self.scores)


# A baseline yields its trials, and None while it has to wait for those that are running.
Baseline = Callable[[Contest], Iterable[Trial | None]]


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
        trial.scores.append(math.nan if isinstance(outcome, Lost) else outcome.scores[0].value)
        if error := outcome.reason if isinstance(outcome, Lost) else outcome.scores[0].error:
            self._errors.append(error)
        complete = len(trial.scores) == len(self.contest.splits)
        failed = not math.isfinite(trial.mean)
        trial.ended = complete or failed or (trial.prunes is not None and trial.prunes(trial))
        if complete and not failed and trial.rows is None:
            finish = Finish(seconds, self.n_fits, trial.mean, name, params, branch.family)
            self.finishes.append(finish)
        return True

    def close(self) -> Run:
        winner, families = best_of(self.finishes), dict(self._family_seconds)
        counts = len(self._arms), self.n_fits
        return Run(self.finishes, winner, *counts, self.seconds, families, self._errors)


def run_trials(
    baseline: Baseline,
    contest: Contest,
    *,
    killable: bool = True,
    enough: Callable[[Scoresheet], bool] = lambda sheet: False,
) -> Run:
    """Run a baseline until the budget ends, it has nothing left to try or `enough` says so.

    The clock starts where the bandit's does: before the data is checked and sent to the workers.
    Without `killable`, one job runs in this process, and its last fit may outlast the budget.
    """
    sheet, budget = Scoresheet(contest), contest.time_budget
    killable = killable and budget is not None
    with closing(open_workers(contest.evaluator(), contest.n_jobs, killable=killable)) as workers:
        ready = _ready_trials(iter(baseline(contest)), len(contest.splits))
        running: dict[int, Trial] = {}
        while not enough(sheet):
            ticket = sheet.n_fits + len(running) + 1
            has_room = len(running) < workers.size and contest.allows(sheet.seconds, ticket)
            if has_room and (trial := next(ready)):
                pull = Pull.of(trial.branch, (trial.point,), trial.submitted, trial.rows)
                workers.submit(ticket, pull)
                running[ticket] = trial
                trial.submitted += 1
                continue
            results = workers.collect(budget and max(budget - sheet.seconds, 0)) if running else []
            in_time = [sheet.add(running.pop(ticket), outcome) for ticket, outcome in results]
            if not (results and all(in_time)):
                break
        run = sheet.close()
        # Running fits get a moment to end, so that their workers live on.
        deadline, n_left = workers.now() + GRACE_SECONDS, len(running)
        while n_left and (late := workers.collect(max(deadline - workers.now(), 0))):
            n_left -= len(late)
    return run


def _ready_trials(new: Iterator[Trial | None], n_folds: int) -> Iterator[Trial | None]:
    """Yield the oldest trial whose next fold can start, or else the baseline's next, if any."""
    begun: list[Trial] = []
    while True:
        begun = [trial for trial in begun if not trial.ended and trial.submitted < n_folds]
        ready = (t for t in begun if t.prunes is None or t.submitted == len(t.scores))
        trial = next(ready, None)
        if trial is None and (trial := next(new, None)):
            begun.append(trial)
        yield trial


def warm_workers(contest: Contest) -> None:
    """Start the workers and have them import the estimators, so that no strategy pays for that.

    It is needed before every search, since one that ends on a running fit kills that worker.
    """
    # Unpickling this job does the imports; calling it does nothing of note.
    job = partial(is_, (contest.branches, CrossValidation))
    killable = contest.time_budget is not None
    with closing(open_workers(job, contest.n_jobs, killable=killable)) as workers:
        for ticket in range(workers.size):
            workers.submit(ticket, None)
        cold = workers.size
        while cold:
            cold -= len(workers.collect())
