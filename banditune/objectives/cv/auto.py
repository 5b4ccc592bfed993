"""``cv="auto"``: repeated folds on few rows, five folds on more, and one hold-out on very many.

The splits are shuffled with a fixed seed, so the same data always gets the same ones.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, RepeatedKFold, RepeatedStratifiedKFold

from banditune.objectives.cv.folds import Folds
from banditune.support.arrays import Ints, count_rows

FOLDS = 5
# Folds are repeated until this many rows have been scored, which averages out the luck of the
# split. More repeats than these add little, since the rows stay the same.
ROWS_TO_SCORE, MOST_REPEATS = 2000, 3
# Under `max_fits`, the winner's folds take at most this share of the fits.
WINNERS_SHARE = 0.1
# From this many rows on, one fold ranks arms about as five do. Under a time budget it pays sooner:
# from this many rows for each second, though never below the least.
HOLD_OUT_ROWS, ROWS_A_SECOND, LEAST_HOLD_OUT_ROWS = 50_000, 1000, 10_000
# Scoring more rows than this takes longer and changes no ranking.
MOST_HELD_OUT = 40_000


def choose_splitter(
    X: Any, y: Any, groups: Any, classify: bool, fits: float = math.inf, seconds: float = math.inf
) -> BaseCrossValidator:
    """Return the splitter that suits the data, and a search of at most `fits` and `seconds`."""
    data = _unsplit(X, y, groups, classify)
    rows, classes, group = data.n_rows, data.classes, data.group_numbers
    if group.max() == 0:
        raise ValueError(f"cv='auto' needs at least two {'rows' if groups is None else 'groups'}.")
    if fits < FOLDS or rows >= np.clip(ROWS_A_SECOND * seconds, LEAST_HOLD_OUT_ROWS, HOLD_OUT_ROWS):
        return HoldOut(min(1 / FOLDS, MOST_HELD_OUT / rows), classify)
    # Most metrics need every class in every fold. No number of folds helps a class of one.
    holders = _groups_by_class(data)
    n_folds = int(min(holders[holders > 1].min(initial=FOLDS), group.max() + 1))
    repeats = min(math.ceil(ROWS_TO_SCORE / rows), MOST_REPEATS, WINNERS_SHARE * fits / n_folds)
    # With one group in each fold, a repeat would give the same folds again.
    repeats = max(int(repeats), 1) if group.max() >= n_folds else 1
    if groups is not None:
        return RepeatedGroupFolds(n_folds, repeats, classify)
    kind = RepeatedStratifiedKFold if classes.any() and holders.max() > 1 else RepeatedKFold
    return kind(n_splits=n_folds, n_repeats=repeats, random_state=0)


class HoldOut(BaseCrossValidator):
    """One split that holds out a `share` of the rows, in whole groups if there are any.

    With `stratify`, each class is on both sides if it can be, and else in the training rows.
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, share: float, stratify: bool) -> None:
        self.share, self.stratify = share, stratify

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 1

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        data = _unsplit(X, y, groups, self.stratify)
        yield data.set_aside(np.arange(data.n_rows), self.share)


class RepeatedGroupFolds(BaseCrossValidator):
    """Folds of whole groups, dealt anew for each repeat; with `stratify`, class by class."""

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, n_folds: int, n_repeats: int, stratify: bool) -> None:
        self.n_folds, self.n_repeats, self.stratify = n_folds, n_repeats, stratify

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_folds * self.n_repeats

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        if groups is None:
            raise ValueError("These folds are made of whole groups, so split needs groups.")
        data, rng = _unsplit(X, y, groups, self.stratify), np.random.default_rng(0)
        group, classes = data.group_numbers, data.classes
        # A group counts for the class in it that the fewest groups have.
        holders = _groups_by_class(data)
        rarest = np.full(group.max() + 1, len(holders))
        np.minimum.at(rarest, group, holders.argsort().argsort()[classes])
        deals = [
            np.lexsort((rng.random(len(rarest)), rarest)).argsort() % self.n_folds
            for _ in range(self.n_repeats)
        ]
        for deal, fold in product(deals, range(self.n_folds)):
            yield np.flatnonzero(deal[group] != fold), np.flatnonzero(deal[group] == fold)


def _groups_by_class(data: Folds) -> Ints:
    return np.bincount(np.unique(data.classes * data.n_rows + data.group_numbers) // data.n_rows)


def _unsplit(X: Any, y: Any, groups: Any, classify: bool) -> Folds:
    """Return the data as one fold of all rows, for what `Folds` knows of classes and groups."""
    rows = np.arange(count_rows(X) or 0)
    if groups is not None and count_rows(groups) != len(rows):
        raise ValueError(
            f"groups has {count_rows(groups)} entries for {len(rows)} rows of X. "
            "Pass one group a row."
        )
    return Folds(X, y, [(rows, rows)], groups, classify=classify and y is not None)
