"""Out-of-fold predictions of a search, and what is estimated from them."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from banditune.objectives.cv.evaluation import CrossValidation
from banditune.objectives.cv.keeping import CLASSES, METHODS, Kept, kept_by
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.pulls import Pull, Score
from banditune.scheduling.session import Session
from banditune.search.selection_bias import corrected_score
from banditune.support.arrays import Ints

# Beyond this, the predictions of the worst arms are dropped.
KEPT_BYTES = 256 * 2**20
# They are dropped down to this share of it, so that the next fits need no further pass.
TRIMMED_SHARE = 0.75


class KeepsPredictions:
    """The part of `BanditSearchCV` that serves `keep_predictions`."""

    keep_predictions = False
    best_index_: int
    best_score_: float

    def oof_predictions(self, arm: int | None = None) -> np.ndarray:
        """Return a finished arm's out-of-fold predictions, in the order of the rows of ``X``.

        They are probabilities for a classifier that has them. A row that several splits test gets
        the mean of its numbers, or its first label. One that none tests gets NaN, or None.

        Parameters
        ----------
        arm : int, default=None
            A row of `cv_results_`; by default the winner's.
        """
        check_is_fitted(self, "best_index_")
        if not hasattr(self, "predictions_"):
            raise ValueError("No predictions were kept. Fit with keep_predictions=True.")
        row = self.best_index_ if arm is None else arm
        if not isinstance(row, Integral) or row not in self.predictions_.by_row:
            raise ValueError(
                f"arm must be the row in cv_results_ of an arm that was scored on every fold, got "
                f"{row!r}. Such rows are {sorted(self.predictions_.by_row)[:20]}."
            )
        return self.predictions_.assemble(int(row))

    @contextmanager
    def _keeping(self, objective: CrossValidation, session: Session) -> Iterator[None]:
        """Surround the search, from before its first pull until its winner is known."""
        if not self.keep_predictions:
            yield
            return
        ledger, folds = session.ledger, objective.problem.folds
        session.on_pull.append(Bound(ledger))
        try:
            yield
            restore(objective, ledger, ledger.by_row[self.best_index_])
        finally:
            tests = [test for _, test in folds.splits]
            self._publish_predictions(ledger, tests, folds.n_rows, are_labels=folds.classify)

    def _publish_predictions(
        self, ledger: Ledger, tests: list[Ints], n_rows: int, *, are_labels: bool
    ) -> None:
        if ledger.finished and hasattr(self, "best_score_"):
            winner = ledger.by_row[self.best_index_]
            self.corrected_score_ = corrected_score(ledger, winner, float(self.best_score_))
            self.predictions_ = Predictions(ledger, tests, n_rows, are_labels=are_labels)
        if not getattr(self, "warm_start", False):
            for arm in np.flatnonzero(ledger.played.values < ledger.n_folds).tolist():
                _drop(ledger, arm)


def restore(objective: CrossValidation, ledger: Ledger, arm: int) -> None:
    """Fit an arm again where its predictions were dropped, or its score comes without any."""
    for fold, score in ledger.scores[arm].items():
        if kept_by(score).keys().isdisjoint(METHODS):
            outcome = objective(Pull(int(ledger.branch.values[arm]), ledger.points[arm], fold))
            ledger.scores[arm][fold] = replace(score, kept=outcome.scores[-1].kept)


class Predictions:
    """What the finished arms predicted on each fold, by their rows in `cv_results_`.

    A pickle holds those of the rows in `saved`.
    """

    def __init__(self, ledger: Ledger, tests: list[Ints], n_rows: int, *, are_labels: bool) -> None:
        self._tests, self._n_rows, self._are_labels = tests, n_rows, are_labels
        self.by_row = {
            ledger.rows[arm]: [_own_copy(ledger.scores[arm][fold]) for fold in range(len(tests))]
            for arm in ledger.finished
        }
        self.saved: Collection[int] = set(self.by_row)

    def __getstate__(self) -> dict[str, Any]:
        by_row: dict[int, list[Kept]] = {
            row: folds if row in self.saved else [{}] for row, folds in self.by_row.items()
        }
        return vars(self) | {"by_row": by_row}

    def assemble(self, row: int) -> np.ndarray:
        """Return one arm's predictions for all rows."""
        folds = self.by_row[row]
        has_chances = all("predict_proba" in kept for kept in folds)
        if not (has_chances or all("predict" in kept for kept in folds)):
            raise ValueError(
                f"The predictions of arm {row} were not kept: it cannot predict, they were dropped "
                "to save space, or its scores come from a run that kept none. Use "
                "cross_val_predict with its parameters."
            )
        parts = _aligned(folds) if has_chances else [kept["predict"] for kept in folds]
        rows, values = np.concatenate(self._tests), np.concatenate(parts)
        shape, counts = (self._n_rows, *values.shape[1:]), np.bincount(rows, None, self._n_rows)
        if values.dtype.kind == "f" and (has_chances or not self._are_labels):
            sums = np.zeros(shape)
            np.add.at(sums, rows, values)
            return (sums.T / np.where(counts, counts, np.nan)).T
        labels = np.empty(shape, values.dtype if counts.all() else object)
        tested, first = np.unique(rows, return_index=True)
        labels[tested] = values[first]
        return labels


def _aligned(folds: list[Kept]) -> list[np.ndarray]:
    """Return probabilities with a column for every class, also where a fold lacked one."""
    chances = [kept["predict_proba"] for kept in folds]
    if not all(np.shape(kept.get(CLASSES, 0)) == kept["predict_proba"].shape[1:] for kept in folds):
        return chances
    classes = np.unique(np.concatenate([kept[CLASSES] for kept in folds]))
    return [kept["predict_proba"] @ (kept[CLASSES][:, None] == classes) for kept in folds]


class Bound:
    """Keeps a ledger's predictions within `KEPT_BYTES`, if it is told of every new row of history.

    The arms that `spared` gives, and the best finished one, always keep theirs.
    """

    def __init__(self, ledger: Ledger, spared: Callable[[], Collection[int]] = tuple) -> None:
        self._ledger, self._spared = ledger, spared
        self._trim()

    def __call__(self, row: dict[str, Any]) -> None:
        arm = self._ledger.by_row[row["arm"]]
        self._bytes += _bytes_of(self._ledger.scores[arm][row["fold"]])
        if self._bytes > KEPT_BYTES:
            self._trim()

    def _trim(self) -> None:
        ledger = self._ledger
        sizes = [sum(map(_bytes_of, scores.values())) for scores in ledger.scores]
        self._bytes = sum(sizes)
        if self._bytes <= KEPT_BYTES:
            return
        mean, is_finished = ledger.belief.mean, ledger.played.values == ledger.n_folds
        spared = {*self._spared(), *sorted(ledger.finished, key=mean.__getitem__)[-1:]}
        # An arm behind the best finished one will hardly be finished.
        is_ahead = mean >= mean[is_finished].max(initial=-np.inf)
        for arm in np.lexsort((mean, is_finished | is_ahead)).tolist():
            if self._bytes > TRIMMED_SHARE * KEPT_BYTES and arm not in spared:
                self._bytes -= sizes[arm]
                _drop(ledger, arm)


def _bytes_of(score: Score) -> int:
    parts = kept_by(score).values()
    return sum(len(part) if isinstance(part, bytes) else part.nbytes for part in parts)


def _own_copy(score: Score) -> Kept:
    """Return a score's arrays, none of which is a view of a journal's file."""
    arrays = {name: part for name, part in kept_by(score).items() if not isinstance(part, bytes)}
    return {name: np.require(part, requirements="O") for name, part in arrays.items()}


def _drop(ledger: Ledger, arm: int) -> None:
    for score in ledger.scores[arm].values():
        kept_by(score).clear()
