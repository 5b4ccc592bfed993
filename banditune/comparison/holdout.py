"""Rows that no search sees: setting them aside, and scoring a winner on them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import GroupShuffleSplit, PredefinedSplit, train_test_split
from sklearn.utils import get_tags

from banditune.comparison.runs import Contest, Finish
from banditune.fitting.folds import Folds, Rows
from banditune.fitting.problem import prepare
from banditune.scheduling.records import Fit
from banditune.space.families import configure


def set_aside(folds: Folds, groups: Any, share: float, seed: int) -> tuple[Rows, Rows]:
    """Return the rows to search and the rows to hold out, each in its original order.

    The held-out rows are the latest if the folds follow time, whole groups if there are groups,
    and otherwise a share of each class.
    """
    rows = np.arange(folds.n_rows)
    groups = None if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
    if folds.follow_time:
        searched, held_out = _latest(folds, groups, share)
    elif groups is not None:
        splitter = GroupShuffleSplit(1, test_size=share, random_state=seed)
        searched, held_out = next(splitter.split(rows, groups=groups))
    else:
        # A class needs a row on each side, so one with a single row is only searched.
        shared = np.bincount(folds.classes)[folds.classes] > 1
        _, held_out = train_test_split(
            rows[shared], test_size=share, stratify=folds.classes[shared], random_state=seed
        )
        searched = np.setdiff1d(rows, held_out)
    if not (len(searched) and len(held_out)):
        raise ValueError(
            f"test_size={share} leaves {len(searched)} of the {len(rows)} rows to search and "
            f"{len(held_out)} to hold out. Change it, so that both sides get some."
        )
    return np.sort(searched), np.sort(held_out)


def _latest(folds: Folds, groups: Rows | None, share: float) -> tuple[Rows, Rows]:
    """Hold out the tail, keeping the folds' gap, and their groups apart if they do."""
    cut = folds.n_rows - math.ceil(share * folds.n_rows)
    gap = min(test.min() - train.max() - 1 for train, test in folds.splits)
    searched, held_out = np.arange(cut - gap), np.arange(cut, folds.n_rows)
    if groups is not None and not any(np.isin(groups[a], groups[b]).any() for a, b in folds.splits):
        searched = searched[~np.isin(groups[searched], groups[held_out])]
    return searched, held_out


def restrict(whole: Contest, folds: Folds, rows: Rows) -> Contest:
    """Return a contest on some rows only, with folds drawn on them by `whole.splitter`.

    Folds that were listed in advance cannot be drawn again, so they lose the other rows.
    """
    pairwise = get_tags(whole.branches[0].typical).input_tags.pairwise
    X, y = folds.take(rows, rows if pairwise else None), folds.target(rows)
    params, cv = folds.select(whole.params, rows), whole.splitter
    if isinstance(cv, list | PredefinedSplit):
        kept = [[np.searchsorted(rows, s[np.isin(s, rows)]) for s in pair] for pair in folds.splits]
        cv = [(train, test) for train, test in kept if len(train) and len(test)]
        if not cv:
            raise ValueError(
                "No split of cv keeps rows on both sides once the held-out rows are taken away. "
                "Pass a splitter, such as KFold or TimeSeriesSplit, or lower test_size."
            )
    problem = prepare(whole.branches, X, y, params, cv=cv, scoring=whole.scoring, refit=False)
    return replace(whole, X=X, y=y, params=params, splits=problem.folds.splits)


def held_out_score(whole: Contest, winner: Finish | None) -> float:
    """Refit a winner on the rows that were searched, and score it on the others.

    `whole` has all the rows, and that one division as its only split.
    """
    if winner is None:
        return math.nan
    branch = next(branch for branch in whole.branches if branch.family == winner.family)
    model = configure(branch.estimator, winner.params)
    final = replace(whole, estimators=[model], param_distributions=None)
    return final.evaluator()(Fit(0, ((),), 0)).scores[0].value
