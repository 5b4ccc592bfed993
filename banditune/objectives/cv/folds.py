"""The splits, drawn once, and the rows that each fit may see."""

import math
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.multiclass import type_of_target

from banditune.support.arrays import Ints, Mask, count_rows

# Every class keeps this many rows in a sample, so that inner splits and metrics still work.
MIN_PER_CLASS = 5
# Training sets that differ more than this are taken to grow, as in a time-series split.
UNEVEN_TRAINING = 1.5
# Of many folds, the first this many to be played are spread over all the rows.
SPREAD_FOLDS = 10


class Folds:
    """The data with its splits."""

    def __init__(
        self, X: Any, y: Any, splits: list[tuple[Any, Any]], groups: Any, *, classify: bool
    ) -> None:
        self.X, self.y, self.groups, self.classify = X, y, groups, classify
        self.n_rows = count_rows(X) or 0
        self.splits = [(self._as_rows(train), self._as_rows(test)) for train, test in splits]
        if not self.splits:
            raise ValueError(
                "cv gave no splits. If it is a generator, it has been used up: pass list(cv)."
            )

    def _as_rows(self, rows: Any) -> Ints:
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
        if rows.size == 0 or rows.max() >= self.n_rows:
            raise ValueError(
                f"A split from cv is empty or points past the {self.n_rows} rows of X. "
                "Pass splits that were made for this data."
            )
        return rows

    @property
    def train_size(self) -> int:
        """The number of training rows in the fold that is played first."""
        return len(self.splits[self.order[0]][0])

    @property
    def test_ratio(self) -> float:
        """The mean ratio of test rows to training rows."""
        return float(np.mean([len(test) / len(train) for train, test in self.splits]))

    @property
    def order(self) -> list[int]:
        """The order in which every arm plays the folds.

        Where training sets grow, the first and smallest says least about the others. Many small
        folds are taken in strides, since neighbours are alike if the rows are sorted.
        """
        sizes = np.array([len(train) for train, _ in self.splits])
        if sizes.max() < UNEVEN_TRAINING * sizes.min():
            stride = math.ceil(len(sizes) / SPREAD_FOLDS)
            return sorted(range(len(sizes)), key=lambda fold: fold % stride)
        return np.argsort(abs(sizes - sizes.mean()), kind="stable").tolist()

    def take(self, rows: Ints, columns: Ints | None = None) -> Any:
        """Return a copy of rows of X; for a precomputed kernel, against the training `columns`."""
        if columns is None:
            return _take(self.X, rows)
        if getattr(self.X, "shape", None) != (self.n_rows, self.n_rows):
            raise ValueError("A precomputed kernel or distance must be a square array or matrix.")
        return _safe_indexing(_safe_indexing(self.X, rows), columns, axis=1)

    def target(self, rows: Ints) -> Any:
        """Return rows of y, if there is one."""
        return None if self.y is None else _take(self.y, rows)

    def select(self, params: dict[str, Any], rows: Ints | None = None) -> dict[str, Any]:
        """Cut per-row parameters down to `rows`, and copy the others, which may hold state."""
        return {
            name: _take(indexable(value)[0], rows)
            if rows is not None and count_rows(value) == self.n_rows
            else copy_if_possible(value)
            for name, value in params.items()
        }

    def sample(self, rows: Ints, size: int, per_class: int = MIN_PER_CLASS, seed: int = 0) -> Mask:
        """Mark about `size` of `rows`: the latest for time splits, else whole groups, else a
        share of each class.
        """
        chosen = np.zeros(len(rows), bool)
        rng, classes = np.random.default_rng(seed), self.classes[rows]
        if self.follow_time:
            chosen[np.argsort(rows)[-size:]] = True
        elif self.groups is not None:
            group = self.group_numbers[rows]
            shuffled = rng.permutation(np.unique(group))
            enough = np.searchsorted(np.cumsum(np.bincount(group)[shuffled]), size) + 1
            chosen = np.isin(group, shuffled[: min(enough, max(len(shuffled) - 1, 1))])
            chosen |= self._lacking(rows, chosen)
        else:
            for label in np.unique(classes):
                members = rng.permutation(np.flatnonzero(classes == label))
                least = min(per_class, (len(members) + 1) // 2)
                chosen[members[: max(round(size * len(members) / len(rows)), least)]] = True
        return chosen

    def set_aside(self, rows: Ints, share: float, seed: int = 0) -> tuple[Ints, Ints]:
        """Split off a `sample` of `rows`, leaving every class in the rest; it may be empty."""
        kept = ~self.sample(rows, math.ceil(share * len(rows)), per_class=1, seed=seed)
        kept |= self._lacking(rows, kept)
        if self.follow_time:
            kept = rows <= rows[kept].max()
        return rows[kept], rows[~kept]

    def _lacking(self, rows: Ints, marked: Mask) -> Mask:
        """Mark the first row, with its group, of each class that has no marked row."""
        classes, group = self.classes[rows], self.group_numbers[rows]
        labels, first = np.unique(classes, return_index=True)
        return np.isin(group, group[first[~np.isin(labels, classes[marked])]])

    @cached_property
    def group_numbers(self) -> Ints:
        """Each row's group as a number; without groups, each row is its own."""
        if self.groups is None or self.follow_time:
            return np.arange(self.n_rows)
        return np.unique(np.ravel(self.groups), return_inverse=True)[1]

    @cached_property
    def classes(self) -> Ints:
        """Each row's class as a number; all zero unless y holds one class a row."""
        if self.classify and type_of_target(self.y) in ("binary", "multiclass"):
            return np.unique(np.ravel(self.y), return_inverse=True)[1]
        return np.zeros(self.n_rows, np.intp)

    @cached_property
    def follow_time(self) -> bool:
        """Whether every fold is tested on rows that come after its training rows."""
        return all(train.max() < test.min() for train, test in self.splits)


def _take(data: Any, rows: Ints) -> Any:
    # On small arrays, working out the kind of container takes far longer than the copy.
    return data[rows] if type(data) is np.ndarray else _safe_indexing(data, rows)


def copy_if_possible(value: Any) -> Any:
    """Return a deep copy, or the value itself if it cannot be copied."""
    try:
        return deepcopy(value)
    except Exception:
        # It holds a file, a lock or the like, each of which refuses in its own way.
        return value
