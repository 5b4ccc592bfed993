"""From the `strategies` argument to things that run a contest."""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import Any

from sklearn.exceptions import FitFailedWarning

from banditune.comparison.blind import grid_trials, halving_trials, random_trials
from banditune.comparison.runs import Contest, Finish, Run, best_of
from banditune.comparison.tpe import TPE
from banditune.comparison.trials import Baseline, run_trials
from banditune.policies.names import NAMES, as_policy
from banditune.reports.source import Source
from banditune.search import BanditSearchCV
from banditune.space.families import Branch
from banditune.support.messages import suggest

Strategy = Callable[[Contest], Run]

BASELINES: dict[str, Baseline] = {
    "random": random_trials,
    "grid": grid_trials,
    "halving": halving_trials,
    "optuna": TPE,
    "optuna_pruned": partial(TPE, pruned=True),
}


def read_strategies(strategies: Any, branches: Sequence[Branch]) -> dict[str, Strategy]:
    """Name each strategy, refusing those that are unknown or cannot search these branches."""
    if isinstance(strategies, Mapping):
        given = {str(name): strategy for name, strategy in strategies.items()}
    elif isinstance(strategies, list | tuple):
        given, copies = {}, Counter[str]()
        for strategy in strategies:
            has_repr = type(strategy).__repr__ is not object.__repr__
            name = str(strategy) if has_repr else type(strategy).__name__
            copies[name] += 1
            given[name if copies[name] == 1 else f"{name}-{copies[name]}"] = strategy
    else:
        raise TypeError(
            f"strategies must be a list or a dict, got {strategies!r}. "
            f"For a single one write [{strategies!r}]."
        )
    if not given:
        raise ValueError("strategies is empty. Pass at least one, as in ['thompson', 'optuna'].")
    if "grid" in given.values():
        _check_grid(branches)
    return {name: as_strategy(strategy) for name, strategy in given.items()}


def as_strategy(strategy: Any) -> Strategy:
    """Return the search for a baseline's name, or for a policy or its name."""
    if isinstance(strategy, str):
        if strategy in BASELINES:
            return partial(run_trials, BASELINES[strategy])
        if strategy not in NAMES:
            hint = suggest(strategy.lower(), [*NAMES, *BASELINES])
            raise ValueError(f"Unknown strategy {strategy!r}. {hint}")
    return partial(run_bandit, as_policy(strategy))


def _check_grid(branches: Sequence[Branch]) -> None:
    for branch in branches:
        for name, dimension in branch.dimensions.items():
            if not math.isfinite(dimension.size):
                raise ValueError(
                    f"The strategy 'grid' needs values that can be listed, but {name!r} of "
                    f"{branch.family} is continuous. Give it a list, or use 'random' instead."
                )


def run_bandit(policy: Any, contest: Contest, kind: type = BanditSearchCV) -> Run:
    """Run a contest with a search of the given class."""
    search = kind(
        contest.estimators,
        contest.param_distributions,
        policy=policy,
        max_fits=contest.max_fits,
        time_budget=contest.time_budget,
        scoring=contest.scoring,
        cv=contest.cv,
        refit=False,
        n_jobs=contest.n_jobs,
        random_state=contest.seed,
    )
    start = perf_counter()
    # Failures are reported once, for all strategies together.
    with warnings.catch_warnings(action="ignore", category=FitFailedWarning):
        search.fit(contest.X, contest.y, **contest.params)
    return read_search(search, contest, perf_counter() - start)


def read_search(search: Any, contest: Contest, seconds: float) -> Run:
    """Return what a fitted search had achieved within the contest's budget."""
    source: Source = search._report_source()
    pulls = [row for row in source.history if contest.allows(row["elapsed"], row["fit"])]
    families, params = source.columns["estimator"], source.columns["params"]
    scores: dict[int, list[float]] = defaultdict(list)
    finishes = {}
    for row in pulls:
        arm = row["arm"]
        scores[arm].append(math.nan if row["error"] else row["score"])
        mean = sum(scores[arm]) / len(scores[arm])
        if len(scores[arm]) == len(contest.splits) and math.isfinite(mean):
            named = str(families[arm]), params[arm], source.arms[arm][0].family
            finishes[arm] = Finish(row["elapsed"], row["fit"], mean, *named)
    in_order = list(finishes.values())
    late = len(pulls) < len(source.history)
    return Run(
        finishes=in_order,
        winner=finishes[source.winner] if source.winner in finishes else best_of(in_order),
        n_arms=len(scores),
        n_fits=max((row["fit"] for row in pulls), default=0) if late else source.n_fits,
        seconds=seconds,
        family_seconds={name: row["seconds"] for name, row in source.allocation.items()},
        errors=[row["error"] for row in pulls if row["error"]],
    )
