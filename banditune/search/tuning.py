"""`tune`: the search, for any function."""

import math
from collections.abc import Callable
from dataclasses import replace
from inspect import isgeneratorfunction
from os import PathLike
from time import monotonic
from typing import Any

import numpy as np

from banditune.beliefs.checks import check_count
from banditune.objectives.cv.scoring import SINGLE
from banditune.objectives.functions import Function, Generator
from banditune.policies import Policy, as_policy
from banditune.reports.source import Source
from banditune.scheduling.session import Session
from banditune.scheduling.settings import Settings
from banditune.scheduling.steps import StepLedger
from banditune.search.notices import require_winner, warn_of_budget, warn_of_failures
from banditune.search.options import Options
from banditune.search.results import Results
from banditune.search.session import open_session
from banditune.search.tuned import TuneResult, users_row
from banditune.space.families import read_bare_space
from banditune.support.messages import suggest
from banditune.support.signatures import signature
from banditune.support.warning import warn
from banditune.workers import overlaps_in_process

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
        fit_timeout=fit_timeout,
        journal=journal,
        callback=callback,
        verbose=verbose,
        start_from=start_from,
        constraint=constraint,
        patience=patience,
    )
    branches, sign = read_bare_space("objective", space), SIGNS[direction]
    job = Function(objective, branches, sign, error_score == "raise", n_repeats and int(n_repeats))
    if n_steps:
        # Under a journal, a run must draw the same numbers when the search is resumed.
        seed = options.draw_seed() if journal is None or random_state is not None else 0
        swaps = not overlaps_in_process(n_jobs)
        job = Generator(objective, branches, sign, job.strict, None, int(n_steps), seed, swaps)

    def tell(row: dict[str, Any]) -> Any:
        arm = session.ledger.by_row[row["arm"]]
        params = branches[session.ledger.branch.values[arm]].params(session.ledger.points[arm])
        return callback and callback(users_row(row, params, sign))

    options = replace(options, callback=callback and tell)
    with open_session(job, options, Settings(), began, max_paused=max_paused, sign=sign) as session:
        try:
            session.run()
        except KeyboardInterrupt as interrupt:
            vars(interrupt)["result"] = _result(job, session, Results(session.ledger, branches))
            raise
    results = Results(session.ledger, branches)
    _report(job, session, results, time_budget)
    return _result(job, session, results)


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


def _report(job: Function, session: Session, results: Results, time_budget: float | None) -> None:
    """Raise if there is no winner, and warn of whatever else went amiss."""
    reason = session.stop_reason.replace("max_fits", "max_steps")
    raised = (error for _, error in results.errors() if error.startswith("Traceback"))
    if job.strict and (error := next(raised, None)):
        # The budget ended before the arm could be tried alone, where it would have raised.
        raise RuntimeError(f"The objective raised:\n{error}")
    require_winner(results, reason)
    warn_of_failures(results)
    warn_of_budget([], reason, time_budget, session.overrun)
    if isinstance(ledger := session.ledger, StepLedger) and (cause := ledger.interference.cause):
        warn(
            f"Each process trained one run at a time, since {cause}. The scores are right, but "
            "pausing runs would save steps. To allow it, have each run create all that it uses "
            "inside the objective."
        )


def _result(job: Function, session: Session, results: Results) -> TuneResult:
    ledger, are_steps = session.ledger, session.ledger.is_sequential
    columns = results.by_step() if are_steps else results.cv_results([SINGLE], SINGLE)
    means, ranks = columns[f"mean_test_{SINGLE}"], columns[f"rank_test_{SINGLE}"]
    source = Source(
        columns,
        results.points,
        ledger.history,
        results.allocation(means, ranks),
        session.stop_reason.replace("max_fits", "max_steps"),
        n_folds=sum(name.startswith("split") for name in columns),
        n_fits=ledger.n_fits,
        winner=int(ranks.argmin()) if ledger.finished else None,
        minimize=job.sign < 0,
        timed=session.budget.is_timed,
        fold="step" if are_steps else "repeat",
        fit="step" if are_steps else "call",
        are_steps=are_steps,
    )
    return TuneResult(source)
