"""`tune`: the search, for any function."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from inspect import isgeneratorfunction, signature
from os import PathLike
from time import monotonic
from typing import Any

import numpy as np

from banditune.beliefs.checks import check_count
from banditune.objectives.cv.scoring import SINGLE
from banditune.objectives.functions import Function, Generator
from banditune.policies import Policy, as_policy
from banditune.reports.source import Source
from banditune.scheduling.homes import Homes
from banditune.scheduling.loop import Loop
from banditune.scheduling.pacing import Pacer
from banditune.scheduling.settings import Settings
from banditune.scheduling.steps import StepBudget, StepLedger
from banditune.search.notices import require_winner, warn_of_budget, warn_of_failures
from banditune.search.options import Options
from banditune.search.results import Results
from banditune.search.session import (
    allowed,
    caps_of,
    hire,
    listen,
    open_journal,
    open_session,
    read_space,
    show_progress,
)
from banditune.search.tuned import StepTable, TuneResult, users_row
from banditune.space.families import read_bare_space
from banditune.support.messages import suggest
from banditune.support.warning import warn
from banditune.workers import overlaps_in_process
from banditune.workers.backends import BackendWorkers, InlineWorkers

SIGNS = {"maximize": 1, "minimize": -1}


def tune(
    objective: Callable[..., Any],
    space: Any,
    *,
    direction: str = "maximize",
    n_steps: int | None = None,
    n_repeats: int | None = None,
    n_iter: int | None = None,
    max_steps: int | None = None,
    time_budget: float | None = None,
    max_paused: int = 8,
    policy: str | Policy = "thompson",
    start_from: Any = None,
    constraint: Callable[[dict[str, Any]], Any] | None = None,
    patience: int | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    error_score: float | str = np.nan,
    fit_timeout: float | None = None,
    journal: str | PathLike[str] | None = None,
    callback: Callable[[dict[str, Any]], Any] | None = None,
    verbose: int = 0,
) -> TuneResult:
    """Find the parameters that give a function its best score, spending steps where they count.

    The winner has always been run to the end. An arm that raises or scores NaN never wins.

    Parameters
    ----------
    objective : callable
        ``objective(params)`` returns a number, and a step is one call. With `n_repeats` it is
        called as ``objective(params, repeat)``. With `n_steps` it yields a number after each epoch,
        and a step is one epoch.
    space : dict or list of dicts
        From names to lists, SciPy frozen distributions or Optuna distributions.
    direction : {"maximize", "minimize"}, default="maximize"
    n_steps : int, default=None
        The most epochs of one arm. Its score is the last that it yields. The code after the loop
        runs for each arm that gets there, and every other generator is closed.
    n_repeats : int, default=None
        The number of seeds or instances, counted from 0. An arm's score is its mean over all.
    n_iter : int, default=None
        The most arms to try.
    max_steps : int, default=None
        The most steps to run in all. With no cap, a grid is tried in full, and any other space gets
        200 calls, or the epochs of 20 whole trainings.
    time_budget : float, default=None
        The most seconds to search for. Overrun only to finish a first arm.
    max_paused : int, default=8
        The most generators that are kept alive while they wait, beside those that are running.
    fit_timeout : float, default=None
        The seconds after which a step is ended, which fails its arm.
    policy, start_from, constraint, patience, n_jobs, random_state, error_score, journal, \
callback, verbose
        As for `BanditSearchCV`. `callback` gets each new row of the result's ``history``.

    Returns
    -------
    TuneResult

    Raises
    ------
    KeyboardInterrupt
        On Ctrl-C. Its attribute ``result`` holds the result so far.

    Examples
    --------
    >>> from scipy.stats import uniform
    >>> def descend(params):
    ...     x = 1.0
    ...     while True:
    ...         x -= params["rate"] * 4 * x
    ...         yield abs(x)
    >>> result = tune(descend, {"rate": uniform()}, direction="minimize", n_steps=9, max_steps=90)
    >>> result.best_score < 1e-3
    True
    """
    began = monotonic()
    _check_counts(n_steps, n_repeats, max_steps, max_paused)
    _check_objective(objective, n_steps, n_repeats)
    if not (isinstance(direction, str) and direction in SIGNS):
        raise ValueError(f"Unknown direction {direction!r}. {suggest(direction, SIGNS)}")
    options = Options(
        policy=as_policy(policy),
        n_iter=n_iter,
        max_fits=max_steps,
        time_budget=time_budget,
        n_jobs=n_jobs,
        random_state=random_state,
        error_score=error_score,
        return_train_score=False,
        early_stopping_rounds=None,
        fit_timeout=fit_timeout,
        journal=journal,
        callback=callback,
        verbose=verbose,
        start_from=start_from,
        constraint=constraint,
        patience=patience,
    )
    branches, strict = read_bare_space("objective", space), error_score == "raise"
    job = Function(objective, branches, SIGNS[direction], strict, n_repeats and int(n_repeats))
    # The user's callback and the progress bar must see scores with their own sign.
    quiet = replace(options, callback=None, verbose=0)
    if n_steps is None:
        session = open_session(job, quiet, Settings(), began, picks=False)
    else:
        job = Generator(objective, branches, job.sign, strict, n_steps=int(n_steps))
        session = _open_runs(job, quiet, began, max_paused)
    with session as loop, ExitStack() as stack:
        listen(loop, callback and _translating(callback, loop, job))
        show_progress(stack, loop, branches, verbose, job.sign)
        try:
            reason = loop.run().replace("max_fits", "max_steps")
        except KeyboardInterrupt as interrupt:
            loop.salvage()
            interrupt.result = _result(job, loop, "interrupted", time_budget)  # type: ignore[attr-defined]
            raise
    return _result(job, loop, reason, time_budget)


def _check_counts(n_steps: Any, n_repeats: Any, max_steps: Any, max_paused: Any) -> None:
    counts = {"n_steps": n_steps, "n_repeats": n_repeats, "max_steps": max_steps}
    for name, count in counts.items():
        if count is not None:
            check_count(name, count)
    check_count("max_paused", max_paused)
    if n_steps and n_repeats:
        raise ValueError(
            "n_steps and n_repeats cannot go together. To average over seeds, train them side by "
            "side in one generator."
        )
    if (max_steps or math.inf) < (whole := n_steps or n_repeats or 1):
        raise ValueError(
            f"max_steps={max_steps} is too small: running even one arm to the end takes {whole} "
            "steps. Raise max_steps."
        )


def _check_objective(objective: Any, n_steps: int | None, n_repeats: int | None) -> None:
    if not callable(objective):
        raise TypeError(f"objective must be a function of a dict of parameters, got {objective!r}.")
    if n_steps is None and isgeneratorfunction(objective):
        raise ValueError("The objective is a generator, so pass n_steps: the most that it yields.")
    arguments = ["params", "repeat"] if n_repeats else ["params"]
    try:
        signature(objective).bind(*arguments)
    except TypeError as error:
        raise TypeError(
            f"With{'' if n_repeats else 'out'} n_repeats, the objective is called as "
            f"objective({', '.join(arguments)}), which it refuses: {error}."
        ) from None
    except ValueError:
        # A compiled function may have no signature.
        pass


@contextmanager
def _open_runs(job: Generator, options: Options, began: float, max_paused: int) -> Iterator[Loop]:
    """Like `open_session`, for generators. All that are alive are closed afterwards."""
    regions, starts = read_space(job, options)
    ledger = StepLedger(regions, job.n_steps)
    # Under a journal, a run must draw the same numbers when the search is resumed.
    if options.journal is None or options.random_state is not None:
        job.seed = options.draw_seed()
    job.swaps = not overlaps_in_process(options.n_jobs)
    with ExitStack() as stack:
        seed, journal = open_journal(stack, job, options, None, [])
        began -= journal.elapsed if journal else 0.0
        hired = hire(job, options)
        workers = Homes(hired, ledger, eager=not isinstance(hired, InlineWorkers))
        stack.enter_context(closing(workers))
        if isinstance(hired, BackendWorkers):
            raise ValueError(
                "A generator must stay on one worker, which this joblib back end cannot promise. "
                "Use 'loky', 'threading' or 'dask'."
            )
        caps = caps_of(options)
        budget = StepBudget(ledger, lambda: monotonic() - began, hired.size, Settings(), **caps)
        processes = hired.size if job.swaps else 1
        pacer = Pacer(budget, options.policy, seed, starts, workers.size, max_paused, processes)
        loop = Loop(pacer, workers, fit_timeout=options.fit_timeout, strict=job.strict)
        if journal is not None:
            loop.take_up(allowed(journal.records, regions))
            # The scores outlive their process, but the runs do not.
            ledger.held.values[:] = 0
            loop.on_record.append(journal.save)
        yield loop


def _translating(callback: Callable[..., Any], loop: Loop, job: Function) -> Callable[..., Any]:
    ledger = loop.budget.ledger

    def tell(row: dict[str, Any]) -> Any:
        arm = ledger.by_row[row["arm"]]
        params = job.branches[ledger.branch.values[arm]].params(ledger.points[arm])
        return callback(users_row(row, params, job.sign))

    return tell


def _result(job: Function, loop: Loop, reason: str, time_budget: float | None) -> TuneResult:
    ledger = loop.budget.ledger
    if is_stepped := isinstance(ledger, StepLedger):
        table: Any = StepTable(ledger, job.branches)
    else:
        table = Results(ledger, job.branches, np.nan)
    if reason != "interrupted":
        raised = (error for _, error in table.errors() if error.startswith("Traceback"))
        if job.strict and (error := next(raised, None)):
            # The budget ended before the arm could be tried alone, where it would have raised.
            raise RuntimeError(f"The objective raised:\n{error}")
        require_winner(table, reason)
        warn_of_failures(table)
        warn_of_budget([], reason, time_budget, loop.overrun)
        if clash := getattr(ledger, "clash", None):
            warn(
                f"Each process trained one run at a time, since {clash}. The scores are right, but "
                "pausing runs would save steps. To allow it, have each run create all that it uses "
                "inside the objective."
            )
    columns = table.cv_results([SINGLE], SINGLE, train_scores=False, rounds=False)
    means, ranks = columns[f"mean_test_{SINGLE}"], columns[f"rank_test_{SINGLE}"]
    source = Source(
        columns,
        table.points,
        ledger.history,
        table.allocation(means, ranks),
        reason,
        n_folds=table.width if is_stepped else ledger.n_folds,
        n_fits=ledger.n_fits,
        winner=int(ranks.argmin()) if table.finished.any() else None,
        minimize=job.sign < 0,
        timed=time_budget is not None,
        fold="step" if is_stepped else "repeat",
        fit="step" if is_stepped else "call",
        are_steps=is_stepped,
    )
    return TuneResult(source)
