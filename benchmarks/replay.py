"""Runs the search's own scheduler on a recorded table of scores, in place of live fits."""

import numpy as np
from sklearn.model_selection import KFold, TimeSeriesSplit

from banditune.objectives.cv.folds import Folds
from banditune.scheduling.pulls import Outcome, Score
from banditune.space.dimensions import Choice
from banditune.space.region import Hints, Region
from benchmarks.simulated import simulate


def replay(table, policy="thompson", seed=0, growing=False, n_families=1, **settings):
    """Race the rows of a table of shape (n_arms, n_folds); return the winner and the fits spent.

    With `growing`, the folds are those of a time-series split. The rows are dealt to the
    families in turn.
    """

    def row(family, point):
        return family + n_families * int(point[0])

    def look_up(pull):
        return Outcome((Score(float(table[row(pull.branch, pull.point), pull.fold])),), 0.0)

    n_arms, n_folds = table.shape
    regions = [
        Region([Choice(range(family, n_arms, n_families))], lambda: Hints([(0.0,)]))
        for family in range(n_families)
    ]
    rows = np.zeros(10 * n_folds)
    splits = list((TimeSeriesSplit if growing else KFold)(n_folds).split(rows))
    order = Folds(rows, None, splits, None, classify=False).order
    ledger, *_ = simulate(look_up, regions, order, policy, seed, **settings)
    finished = [row(ledger.branch.values[arm], ledger.points[arm]) for arm in ledger.finished]
    return max(finished, key=lambda arm: table[arm].mean()), ledger.n_fits
