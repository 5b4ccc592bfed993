"""Wires a problem to the scheduler, the workers, the journal and the progress bar."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from os import PathLike
from time import monotonic
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from banditune.estimators import Shape
from banditune.estimators.hints import find_hints
from banditune.fitting.evaluation import Evaluator
from banditune.fitting.problem import Problem
from banditune.fitting.sizes import size_parameter
from banditune.journal import resume
from banditune.policies import Policy
from banditune.scheduling.budget import Budget
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.loop import Loop
from banditune.scheduling.planner import Planner
from banditune.space.families import Branch
from banditune.space.region import Region
from banditune.workers import open_workers

# Seeds an unseeded splitter under a journal. Any value does, but changing it orphans old records.
JOURNAL_SPLIT_SEED = 1979


@dataclass(frozen=True)
class Options:
    """The arguments of a search that say how it runs, checked."""

    policy: Policy
    n_iter: int | None
    max_fits: int | None
    time_budget: float | None
    n_jobs: int | None
    random_state: Any
    error_score: float | str
    return_train_score: bool
    early_stopping_rounds: int | None
    fit_timeout: float | None
    journal: str | PathLike[str] | None
    callback: Callable[[dict[str, Any]], Any] | None
    verbose: int

    def __post_init__(self) -> None:
        for name in ("n_iter", "max_fits", "early_stopping_rounds"):
            self._require(name, "a whole number of at least 1", Integral, lambda value: value >= 1)
        for name in ("time_budget", "fit_timeout"):
            self._require(name, "a positive number of seconds", Real, lambda value: value > 0)
        self._require("n_jobs", "a whole number other than 0", Integral, lambda value: value != 0)
        self._require("journal", "the path of a folder", str | PathLike)
        self._require("callback", "a function of one row", object, callable)
        if not (isinstance(self.error_score, Real) or self.error_score == "raise"):
            raise ValueError(f"error_score must be 'raise' or a number, got {self.error_score!r}.")
        if not isinstance(self.return_train_score, bool | np.bool_):
            raise ValueError(f"return_train_score must be a bool, got {self.return_train_score!r}.")
        if not isinstance(self.verbose, Integral):
            raise ValueError(f"verbose must be 0, 1 or 2, got {self.verbose!r}.")

    def _require(
        self, name: str, wanted: str, kind: Any, holds: Callable[[Any], bool] = lambda value: True
    ) -> None:
        value = getattr(self, name)
        if value is not None and (
            isinstance(value, bool) or not (isinstance(value, kind) and holds(value))
        ):
            raise ValueError(f"{name} must be {wanted}, or None; got {value!r}.")

    def repeatable(self, cv: Any) -> Any:
        """Return `cv`; with a journal, a copy that splits the same way when the search resumes."""
        if self.journal is None or not hasattr(cv, "random_state"):
            return cv
        cv = deepcopy(cv)
        if cv.random_state is None:
            cv.random_state = JOURNAL_SPLIT_SEED
        return cv

    def draw_seed(self) -> int:
        """Return the scheduler's seed."""
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def new_ledger(problem: Problem) -> Ledger:
    """Describe the problem's branches and folds to the scheduler."""

    def region(branch: Branch) -> Region:
        size = size_parameter(problem, branch)
        axis = None if size is None else list(branch.dimensions).index(size)
        return Region(list(branch.axes), partial(find_hints, branch, shape), axis)

    folds = problem.folds
    columns = getattr(folds.X, "shape", ())[1:] or (np.size(folds.take(np.arange(1))),)
    classes = int(folds.classes.max()) + 1 if folds.classify else 0
    shape = Shape(folds.train_size, max(columns[0], 1), classes)
    return Ledger([region(branch) for branch in problem.branches], folds.order)


@contextmanager
def open_session(
    problem: Problem, ledger: Ledger, options: Options, began: float
) -> Iterator[tuple[Loop, float]]:
    """Yield a loop that is ready to run, with the most fits that it can spend.

    The workers and the journal are released afterwards.
    """
    if options.max_fits is not None and options.max_fits < ledger.n_folds:
        raise ValueError(
            f"max_fits={options.max_fits} is too small: scoring even one arm on every fold takes "
            f"{ledger.n_folds} fits. Raise max_fits, or use fewer splits."
        )
    strict = options.error_score == "raise"
    job = Evaluator(problem, strict=strict, train_scores=options.return_train_score)
    seed, plan, journal = options.draw_seed(), "", None
    # A callable may pick an unfinished arm, whose folds must fit in the cap too.
    reserve = (ledger.n_folds - 1) * callable(problem.scoring.refit)
    limited, must_kill = options.time_budget is not None, options.fit_timeout is not None
    hire = partial(open_workers, n_jobs=options.n_jobs, killable=limited, must_kill=must_kill)
    with ExitStack() as stack:
        if options.journal is not None:
            opening = resume(
                options.journal,
                problem,
                hire,
                seed=seed,
                seed_is_chosen=isinstance(options.random_state, Integral),
                rules=(
                    options.n_iter,
                    options.max_fits,
                    options.time_budget,
                    reserve,
                    options.policy,
                ),
                train_scores=options.return_train_score,
                strict=strict,
                fit_timeout=options.fit_timeout,
                time_budget=options.time_budget,
            )
            journal = stack.enter_context(opening)
            seed, plan, began = journal.seed, journal.plan, began - journal.elapsed
        workers = stack.enter_context(closing(hire(job)))
        budget = Budget(
            ledger,
            lambda: monotonic() - began,
            workers.size,
            arms=options.n_iter or math.inf,
            fits=options.max_fits or math.inf,
            seconds=options.time_budget or math.inf,
        )
        planner = Planner(budget, options.policy, seed, problem.folds.train_size, reserve)
        loop = Loop(planner, workers, fit_timeout=options.fit_timeout, strict=strict, plan=plan)
        if journal is not None:
            loop.resume(journal.records)
            loop.on_record.append(journal.save)
        if (callback := options.callback) is not None:
            # Only True stops: a callback may pass on, say, the count that `write` returned.
            loop.on_pull.append(lambda row: _is_true(callback(dict(row))))
        if options.verbose:
            from banditune.progress import Progress

            families = [branch.family for branch in problem.branches]
            progress = stack.enter_context(Progress(planner, families, options.verbose > 1))
            loop.on_pull.append(progress.on_pull)
            loop.on_wait.append(progress.refresh)
        yield loop, planner.budget.most_fits + reserve


def _is_true(value: Any) -> bool:
    return value is True or value is np.True_
