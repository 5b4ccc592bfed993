"""The results of a search as arrays, which every report and plot reads."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from banditune.reports.tables import counted, shorten
from banditune.scheduling.paired import PairedFolds
from banditune.space.dimensions import Floats

# A parameter's name cannot be recognised from fewer characters.
SHORTEST_NAME = 8


class Standings:
    """Each row of `cv_results_`, on the metric that steered the search.

    Attributes
    ----------
    scores : ndarray of shape (n_arms, n_splits)
        NaN where a fold was not played or failed.
    mean, n_folds, failed, finished, families : ndarray of shape (n_arms,)
    first_pull, last_pull : ndarray of shape (n_arms,)
        Positions in `history`; −1 for an arm that never played.
    ranked : ndarray
        The arms that have a score and did not fail: the winner, then the rest by rank.
    winner : int or None
        None if the search was interrupted before any arm had finished.
    metric : str
        The metric's name, as in scikit-learn, where higher is better.
    loss : str or None
        If the metric is a negated loss, the name of that loss.
    """

    def __init__(self, search: Any) -> None:
        if not hasattr(search, "leaderboard"):
            raise TypeError(
                f"Expected a fitted BanditSearchCV, got {type(search).__name__}. If the search is "
                "a step of a pipeline, pass that step."
            )
        if not hasattr(search, "cv_results_"):
            raise NotFittedError(
                f"This {type(search).__name__} has no results yet. Call fit first."
            )
        self.search, self.history = search, search.history_
        results, key = search.cv_results_, search._metric
        self.families, self.params = results["estimator"], results["params"]
        self.mean: Floats = results[f"mean_test_{key}"]
        self.n_folds: NDArray[np.intp] = results["n_folds"]
        self.fit_time: Floats = results["mean_fit_time"]
        self.n_splits: int = search.n_splits_
        self.winner: int | None = getattr(search, "best_index_", None)
        self.metric, self.loss = _name_metric(search.scoring, key)

        self.scores = np.column_stack(
            [results[f"split{k}_test_{key}"] for k in range(self.n_splits)]
        )
        self.failed = np.zeros(len(self.mean), bool)
        self.first_pull, self.last_pull = np.full((2, len(self.mean)), -1)
        for position, pull in enumerate(self.history):
            arm = pull["arm"]
            if self.first_pull[arm] < 0:
                self.first_pull[arm] = position
            self.last_pull[arm] = position
            if pull["error"] is not None:
                self.failed[arm], self.scores[arm, pull["fold"]] = True, np.nan
        self.finished = self.n_folds == self.n_splits
        order = np.lexsort((results[f"rank_test_{key}"], np.arange(len(self.mean)) != self.winner))
        self.ranked = order[((self.n_folds > 0) & ~self.failed)[order]]

    @cached_property
    def running_means(self) -> Floats:
        """Each arm's mean after 1, 2, ... folds; NaN once it has stopped.

        An arm that began on a later fold is shown as if it had met the folds in the first arm's
        order, by how much easier the best arms found one fold than another.
        """
        played = np.array([pull["fold"] for pull in self.history] + [*range(self.n_splits)])
        order = np.array(list(dict.fromkeys(played.tolist())))
        starts = order.argsort()[played[self.first_pull]]
        folds = order[(starts[:, None] + np.arange(self.n_splits)) % self.n_splits]
        # A time limit can cut one fold of an arm and spare a later one.
        gaps_last = np.isnan(np.take_along_axis(self.scores, folds, axis=1)).argsort(kind="stable")
        folds = np.take_along_axis(folds, gaps_last, axis=1)
        scores = np.take_along_axis(self.scores, folds, axis=1)
        arms = np.arange(len(scores))
        [ease] = PairedFolds.of(self.scores, np.zeros_like(arms), arms).ease
        scores = scores + (ease[order] - ease[folds])
        return scores.cumsum(axis=1) / np.arange(1, self.n_splits + 1)

    @cached_property
    def ranked_families(self) -> list[str]:
        """Every family, in the order of its leading arm; those with no score come last."""
        return list(dict.fromkeys([*self.families[self.ranked], *self.search.allocation_]))

    def describe_spending(self) -> str:
        """Return how many fits went to how many arms, and how those ended."""
        arms = counted(int((self.last_pull >= 0).sum()), "arm")
        failed = f", {self.failed.sum():,} failed" if self.failed.any() else ""
        fits = counted(self.search.n_fits_, "fit")
        return f"{fits} on {arms} ({self.finished.sum():,} finished{failed})"

    def describe_params(self, arm: int, width: int) -> str:
        """Return an arm's parameters in `width` characters, cutting names before values."""
        params = self.params[arm]
        tails = [name.rpartition("__")[2] for name in params]
        pairs = [
            (tail if tails.count(tail) == 1 else name, _brief(value))
            for tail, (name, value) in zip(tails, params.items(), strict=True)
        ]
        for limit in range(max(width, SHORTEST_NAME), SHORTEST_NAME - 1, -1):
            parts = [f"{shorten(name, limit)}={value}" for name, value in pairs]
            if len(", ".join(parts)) <= width:
                break
        # Whole parameters are left out, since a cut could join one's name to another's value.
        while len(parts) > 2 and len(", ".join(parts)) > width:
            parts[-2:] = ["…"]
        return shorten(", ".join(parts), width)

    def describe(self, arm: int, width: int) -> str:
        """Return what tells an arm from the others, in at most `width` characters."""
        if not self.params[arm]:
            return shorten(self.families[arm], width)
        several = len(self.search.allocation_) > 1
        family = f"{shorten(self.families[arm], width // 3)}: " if several else ""
        return family + self.describe_params(arm, width - len(family))


def _brief(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.3g}"
    return getattr(value, "__name__", None) or str(value)


def _name_metric(scoring: Any, key: str) -> tuple[str, str | None]:
    """Return the steering metric's name and, if it is a negated loss, the loss's."""
    scorer = scoring.get(key) if isinstance(scoring, Mapping) else scoring
    name = scorer if isinstance(scorer, str) else key
    # A scorer shows its function and its sign publicly only in its repr.
    if made := re.match(r"make_scorer\((\w+)(, greater_is_better=False)?", repr(scorer)):
        name = f"neg_{made[1]}" if made[2] else made[1]
    return name, name.removeprefix("neg_") if name.startswith("neg_") else None
