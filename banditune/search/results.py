"""The ledger in scikit-learn's terms: `cv_results_` and `allocation_`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.stats import rankdata

from banditune.objectives.cv.scoring import SINGLE
from banditune.reports.naming import arm_name
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.pulls import Score
from banditune.search.allocation import spending
from banditune.space.families import Branch
from banditune.support.arrays import Floats


class Results:
    """The ledger's arms that have a row, with their scores by fold."""

    def __init__(
        self, ledger: Ledger, branches: Sequence[Branch], error_score: float = np.nan
    ) -> None:
        self._ledger, self._branches, self._error_score = ledger, branches, error_score
        self.arms = np.array(ledger.by_row, np.intp)
        self._scores = [ledger.scores[arm] for arm in self.arms]
        self._played = ledger.played.values[self.arms]
        self.failed = ledger.failed.values[self.arms]
        self.finished = np.isin(self.arms, ledger.finished)
        self.points = [(branches[ledger.branch.values[a]], ledger.points[a]) for a in self.arms]
        self._families = np.array([arm_name(b, b.params(p)) for b, p in self.points], object)

    def cv_results(
        self, metrics: list[str], steering: str, *, train_scores: bool = False, rounds: bool = False
    ) -> dict[str, Any]:
        """Return scikit-learn's columns, with each arm's family and its number of folds."""
        results: dict[str, Any] = {}
        for name in ("fit_time", "score_time"):
            times = self._by_fold(attrgetter(name))
            results[f"mean_{name}"], results[f"std_{name}"] = _mean_and_std(times)
        params = [branch.params(point) for branch, point in self.points]
        results |= _param_columns(params) | {"params": params, "estimator": self._families}
        for metric in metrics:
            for side in ("test", "train") if train_scores else ("test",):
                results |= self._metric_columns(side, metric, steers=metric == steering)
        if rounds:
            chosen = self._by_fold(lambda score: score.rounds or np.nan)
            results["mean_rounds"] = _mean_and_std(chosen)[0]
        return results | {"n_folds": self._played}

    def by_step(self) -> dict[str, Any]:
        """Return the columns of training loops, with a split for each step.

        An arm's score is its latest. Only a finished arm reaches the last column, and one that
        ended by itself stays level.
        """
        is_paused = ~(self.finished | self.failed)
        width = int(np.max(np.where(is_paused, self._played + 1, self._played), initial=1))
        table = np.full((len(self.arms), width), np.nan)
        latest = self._ledger.belief.mean[self.arms]
        for row, (scores, played) in enumerate(zip(self._scores, self._played, strict=True)):
            table[row, :played] = [scores[step].value for step in range(played)]
        table = np.where(self.finished[:, None] & np.isnan(table), latest[:, None], table)
        latest = np.where(np.isfinite(latest), latest, np.nan)
        seconds = [np.mean([s.fit_time for s in own.values()] or 0) for own in self._scores]
        return {f"split{step}_test_{SINGLE}": column for step, column in enumerate(table.T)} | {
            "estimator": self._families,
            "params": [branch.params(point) for branch, point in self.points],
            "n_folds": np.where(self.finished, width, np.minimum(self._played, width - 1)),
            "mean_fit_time": np.array(seconds),
            f"mean_test_{SINGLE}": latest,
            f"rank_test_{SINGLE}": self._rank(latest),
        }

    def allocation(self, mean: Floats, rank: Floats) -> dict[str, dict[str, Any]]:
        """Return each family's arms, fits, seconds, and the mean score of its best-ranked arm."""
        names = dict(zip(self.arms.tolist(), self._families, strict=True))
        spent = spending(self._ledger, self._branches, names)
        allocation = {name: entry | {"best_score": np.nan} for name, entry in spent.items()}
        for row in np.argsort(rank, kind="stable")[::-1]:
            family = allocation[self._families[row]]
            family["arms"] += bool(self._scores[row])
            if self._played[row] and not self.failed[row]:
                family["best_score"] = float(mean[row])
        return allocation

    def untried(self) -> list[str]:
        """List the families that have no score, although their constraint allows some arm."""
        regions, scores = self._ledger.regions, self._scores
        tried = {branch.family for (branch, _), own in zip(self.points, scores, strict=True) if own}
        pairs = zip(self._branches, regions, strict=True)
        return list({b.family: 0 for b, r in pairs if b.family not in tried and not r.is_empty})

    def errors(self) -> Counter[tuple[str, str]]:
        """Count the failed fits by family and error."""
        return Counter(
            (family, score.error)
            for family, scores in zip(self._families, self._scores, strict=True)
            for score in scores.values()
            if score.error is not None
        )

    def sound_scores(self) -> Iterator[Score]:
        """Yield the score of every pull that did not fail."""
        return (s for scores in self._scores for s in scores.values() if s.error is None)

    def _by_fold(self, read: Callable[[Score], float]) -> Floats:
        table = np.full((len(self.arms), self._ledger.n_folds), np.nan)
        for row, scores in enumerate(self._scores):
            for fold, score in scores.items():
                table[row, fold] = read(score)
        return table

    def _metric_columns(self, side: str, metric: str, *, steers: bool) -> dict[str, Any]:
        def read(score: Score) -> float:
            value = getattr(score, side).get(metric, np.nan)
            return self._error_score if score.error is not None and np.isnan(value) else value

        table = self._by_fold(read)
        mean, std = _mean_and_std(table)
        if not (self.finished | self.failed).all():
            estimate = self._ledger.belief.estimate_from(self.arms, table)
            # Nothing says that a metric can exceed its best score so far, and many end at 0 or −1.
            given = table[~self.failed]
            least, high = np.fmin.reduce(given, axis=None), np.fmax.reduce(given, axis=None)
            low = max(end for end in (0, -1, -np.inf) if not least < end)
            mean = np.where(np.isfinite(estimate), estimate.clip(low, high), mean)
        mean[self.finished] = table[self.finished].mean(axis=1)
        mean[self.failed] = self._error_score
        std[self._played < 2] = np.nan
        key = f"{side}_{metric}"
        ranks = {f"rank_{key}": self._rank(mean)} if side == "test" else {}
        if side == "test" and steers and self.finished.any():
            # A lucky start, or the score shown for a failure, must not sort above the winner.
            best = mean[self.finished].max()
            above = mean > best
            mean[above] = np.where(self.failed[above], np.nan, np.nextafter(best, -np.inf))
        columns = {f"split{fold}_{key}": table[:, fold] for fold in range(table.shape[1])}
        return columns | {f"mean_{key}": mean, f"std_{key}": std} | ranks

    def _rank(self, mean: Floats) -> Any:
        """Rank finished arms first, then unfinished, then failed; ties share the best rank."""
        tier = np.where(self.failed, 2, ~self.finished)
        loss = np.where(np.isnan(mean) | self.failed, np.inf, -mean)
        within = rankdata(loss, method="dense")
        return rankdata(tier * (len(mean) + 1) + within, method="min").astype(np.int32)


def _mean_and_std(table: Floats) -> tuple[Floats, Floats]:
    """Summarise each row over its entries that are not NaN."""
    known = ~np.isnan(table)
    with np.errstate(invalid="ignore"):
        mean = table.sum(axis=1, where=known) / known.sum(axis=1)
        # Unlike a sum of squares, this neither overflows nor vanishes at extreme scales.
        length = np.hypot.reduce(table - mean[:, None], axis=1, where=known, initial=0)
        return mean, length / np.sqrt(known.sum(axis=1))


def _param_columns(params: list[dict[str, Any]]) -> dict[str, Any]:
    """Return a masked array for each parameter: numeric where it can be, masked where unused."""
    columns = {}
    for name in dict.fromkeys(name for row in params for name in row):
        given = {index: row[name] for index, row in enumerate(params) if name in row}
        numeric = all(
            isinstance(value, int | float | np.number | np.bool_) for value in given.values()
        )
        values = np.zeros(len(params), np.array(list(given.values())).dtype if numeric else object)
        for index, value in given.items():
            values[index] = value
        columns[f"param_{name}"] = np.ma.MaskedArray(values, [name not in row for row in params])
    return columns
