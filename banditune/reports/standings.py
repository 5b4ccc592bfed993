"""The results of a search as arrays, which every report and plot reads."""

from functools import cached_property
from typing import Any

import numpy as np

from banditune.reports.source import Source
from banditune.reports.tables import counted
from banditune.scheduling.paired import PairedFolds
from banditune.support.arrays import Floats, Ints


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
    loss : str or None
        If the scores are a negated loss, the name of that loss. Plots draw the loss.
    sign : int
        Turns a score into what tables show: −1 if the user minimises, else 1.
    """

    def __init__(self, search: Any) -> None:
        if not hasattr(search, "_report_source"):
            raise TypeError(
                f"Expected a fitted BanditSearchCV, got {type(search).__name__}. If the search is "
                "a step of a pipeline, pass that step."
            )
        source: Source = search._report_source()
        self.source, self.history, self.allocation = source, source.history, source.allocation
        results, key = source.columns, source.key
        self.families, self.params = results["estimator"], results["params"]
        self.mean: Floats = results[f"mean_test_{key}"]
        self.n_folds: Ints = results["n_folds"]
        self.fit_time: Floats = results["mean_fit_time"]
        self.n_splits, self.winner, self.metric = source.n_folds, source.winner, source.metric
        negated = source.minimize or self.metric.startswith("neg_")
        self.loss = self.metric.removeprefix("neg_") if negated else None
        self.sign = -1 if source.minimize else 1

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
        if self.source.are_steps:
            return self.scores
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
        return list(dict.fromkeys([*self.families[self.ranked], *self.allocation]))

    def describe_spending(self) -> str:
        """Return how many fits went to how many arms, and how those ended."""
        arms = counted(int((self.last_pull >= 0).sum()), "arm")
        failed = f", {self.failed.sum():,} failed" if self.failed.any() else ""
        fits = counted(self.source.n_fits, self.source.fit)
        return f"{fits} on {arms} ({self.finished.sum():,} finished{failed})"
