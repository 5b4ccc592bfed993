"""Rows that no search sees: setting them aside, and scoring a winner on them."""

import math
from dataclasses import replace

import numpy as np
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import get_tags

from banditune.comparison.runs import Contest, Finish
from banditune.objectives.cv.folds import Folds
from banditune.objectives.cv.problem import Problem
from banditune.scheduling.pulls import Pull
from banditune.space.families import configure
from banditune.support.arrays import Ints


def divide(whole: Contest, problem: Problem, share: float) -> tuple[Contest, Contest]:
    """Return a repeat's contest, and the one in which its winners meet the held-out rows.

    The contest's folds are drawn on its own rows by `whole.splitter`. Folds that were listed in
    advance cannot be drawn again, so they lose the held-out rows.
    """
    folds = problem.folds
    rows, held_out = _set_aside(folds, share, whole.seed)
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
    contest = replace(whole, X=X, y=y, params=params)
    drawn = contest.problem(cv)
    return (
        replace(contest, splits=drawn.folds.splits, splitter=drawn.splitter),
        replace(whole, splits=[(rows, held_out)], splitter=problem.splitter),
    )


def _set_aside(folds: Folds, share: float, seed: int) -> tuple[Ints, Ints]:
    """Return the rows to search and the rows to hold out, each in its original order.

    Where the folds follow time, the two parts keep the folds' gap, and their groups apart if the
    folds do.
    """
    searched, held_out = folds.set_aside(np.arange(folds.n_rows), share, seed)
    if folds.follow_time:
        gap = min(test.min() - train.max() - 1 for train, test in folds.splits)
        searched = searched[: max(len(searched) - gap, 0)]
        groups = np.ravel(np.arange(folds.n_rows) if folds.groups is None else folds.groups)
        if not any(np.isin(groups[train], groups[test]).any() for train, test in folds.splits):
            searched = searched[~np.isin(groups[searched], groups[held_out])]
    if not (len(searched) and len(held_out)):
        raise ValueError(
            f"test_size={share} leaves {len(searched)} of the {folds.n_rows} rows to search and "
            f"{len(held_out)} to hold out. Change it, so that both sides get some."
        )
    return searched, held_out


def held_out_score(whole: Contest, winner: Finish | None) -> float:
    """Refit a winner on the rows that were searched, and score it on the others.

    `whole` has all the rows, and that one division as its only split.
    """
    if winner is None:
        return math.nan
    family = winner.owner or winner.family
    branch = next(branch for branch in whole.branches if branch.family == family)
    model = configure(branch.estimator, winner.params)
    final = replace(whole, estimators=[model], param_distributions=None)
    return final.evaluator()(Pull.of(0, ((),), 0)).scores[0].value
