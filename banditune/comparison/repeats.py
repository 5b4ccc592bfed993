"""`compare`: check the request, then run every strategy in every repeat."""

import math
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import check_random_state
from tqdm.auto import tqdm

from banditune.comparison.holdout import divide, held_out_score
from banditune.comparison.result import Comparison
from banditune.comparison.runs import Contest, Run
from banditune.comparison.strategies import read_strategies
from banditune.comparison.trials import warm_workers
from banditune.reports.naming import metric_name
from banditune.space.dimensions import is_number
from banditune.support.messages import suggest


def compare(
    estimators: Any,
    X: Any,
    y: Any = None,
    strategies: Sequence[Any] | Mapping[str, Any] = ("thompson", "random", "optuna"),
    *,
    param_distributions: Any = None,
    time_budget: float | None = None,
    max_fits: int | None = None,
    n_repeats: int = 5,
    scoring: Any = None,
    cv: Any = None,
    test_size: float = 0.25,
    baseline: str | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    params: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> Comparison:
    """Run several search strategies on the same space, folds, cores and budget.

    Each repeat holds out some rows and draws folds on the rest. The strategies then search one
    after another, and each winner is refitted and scored on the held-out rows.

    Parameters
    ----------
    estimators, param_distributions
        What to search, in any form that `BanditSearchCV` takes.
    X : array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
    strategies : list or dict, default=("thompson", "random", "optuna")
        Policies, by name or as objects, and the baselines ``"random"``, ``"grid"``,
        ``"halving"``, ``"optuna"`` and ``"optuna_pruned"``. A dict gives them names.
    time_budget : float, optional
        Seconds for each search, its own thinking included.
    max_fits : int, optional
        Fits for each search. At least one of the two budgets is needed.
    n_repeats : int, default=5
        How often each strategy runs.
    scoring, cv, n_jobs
        As in `BanditSearchCV`. Of several metrics, the first is compared.
    test_size : float, default=0.25
        The share of the rows to hold out; of the groups, if whole groups are held out.
    baseline : str, optional
        The strategy that speed-ups refer to. By default ``"optuna"``, or without it
        ``"optuna_pruned"``, or else the first.
    groups, sample_weight : array-like of shape (n_samples,), optional
        As in `BanditSearchCV.fit`. Weights also count in the held-out score.
    params : dict, optional
        Any other arguments of `BanditSearchCV.fit`.
    random_state : int, RandomState, Generator or None
        Seeds the held-out rows and the strategies.
    verbose : int, default=0
        Above 0, shows a progress bar, or in a log a line for each repeat.

    Returns
    -------
    Comparison
        Prints as a table, and plots.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> family = KNeighborsClassifier(), {"n_neighbors": [1, 5, 25]}
    >>> X, y = load_iris(return_X_y=True)
    >>> result = compare([family], X, y, ["grid", "ucb"], max_fits=15, n_repeats=2, random_state=0)
    >>> result.summary["strategy"]
    ['grid', 'ucb']
    """
    _check_numbers(time_budget, max_fits, n_repeats, test_size)
    named = {"groups": groups, "sample_weight": sample_weight}
    params = {**(params or {}), **{key: value for key, value in named.items() if value is not None}}
    # Listed splits may come from a generator, which can be read only once.
    cv = list(cv) if hasattr(cv, "__iter__") and not hasattr(cv, "split") else cv
    whole = Contest(
        estimators, param_distributions, X, y, [], scoring, params, time_budget, max_fits, n_jobs
    )
    searches = read_strategies(strategies, whole.branches)
    if baseline is None:
        baseline = next(name for name in ("optuna", "optuna_pruned", *searches) if name in searches)
    if baseline not in searches:
        hint = suggest(baseline, searches)
        raise ValueError(f"baseline={baseline!r} is not one of the strategies. {hint}")
    if isinstance(random_state, np.random.Generator):
        random_state = np.random.RandomState(random_state.bit_generator)
    seeds = check_random_state(random_state).randint(2**31 - 1, size=n_repeats).tolist()

    runs: dict[str, list[Run]] = {name: [] for name in searches}
    held_out: dict[str, list[float]] = {name: [] for name in searches}
    problem, total = whole.problem(cv), n_repeats * len(searches)
    # With disable=None, tqdm draws only in a terminal or a notebook. A log gets a line a repeat.
    with tqdm(total=total, unit="search", disable=None if verbose else True) as bar:
        for repeat, seed in enumerate(seeds, 1):
            contest, final = divide(replace(whole, seed=seed, splitter=cv), problem, test_size)
            if not contest.allows(0, n_folds := len(contest.splits)):
                raise ValueError(
                    f"max_fits={max_fits} cannot score one arm on all {n_folds} folds. "
                    f"Raise it to at least {n_folds}."
                )
            if verbose and bar.disable:
                print(f"Repeat {repeat} of {n_repeats}", file=sys.stderr, flush=True)
            for name, search in searches.items():
                bar.set_description(name)
                warm_workers(contest)
                run = search(contest)
                if run.n_fits and len(run.errors) >= run.n_fits:
                    raise ValueError(f"Every fit of {name!r} failed. The first:\n{run.errors[0]}")
                runs[name].append(run)
                held_out[name].append(held_out_score(final, run.winner))
                bar.update()
    _warn_of_failures(runs)
    scores = {name: np.array(values) for name, values in held_out.items()}
    metric = metric_name(scoring, next(iter(problem.scoring.scorers)), whole.branches)
    ratio = None if problem.folds.follow_time else test_size / (1 - test_size)
    return Comparison(runs, scores, baseline, time_budget, max_fits, metric, ratio)


def _check_numbers(time_budget: Any, max_fits: Any, n_repeats: Any, test_size: Any) -> None:
    if time_budget is None and max_fits is None:
        raise ValueError("A comparison needs a budget. Pass time_budget in seconds, or max_fits.")
    if time_budget is not None and not (is_number(time_budget) and 0 < time_budget < math.inf):
        raise ValueError(f"time_budget must be a positive number of seconds, got {time_budget!r}.")
    counts = {"n_repeats": n_repeats} | ({} if max_fits is None else {"max_fits": max_fits})
    for name, count in counts.items():
        if not (is_number(count) and isinstance(count, Integral) and int(count) >= 1):
            raise ValueError(f"{name} must be a whole number of at least 1, got {count!r}.")
    if not (is_number(test_size) and 0 < test_size < 1):
        raise ValueError(f"test_size must be a share between 0 and 1, got {test_size!r}.")


def _warn_of_failures(runs: dict[str, list[Run]]) -> None:
    errors = {name: [e for run in repeats for e in run.errors] for name, repeats in runs.items()}
    if failed := {name: found for name, found in errors.items() if found}:
        counts = ", ".join(f"{len(found)} of {name!r}" for name, found in failed.items())
        warnings.warn(
            f"Some fits failed ({counts}). They used up budget, and their arms could not win. "
            f"Narrow the space to avoid them. The first:\n{next(iter(failed.values()))[0]}",
            FitFailedWarning,
            stacklevel=3,
        )
