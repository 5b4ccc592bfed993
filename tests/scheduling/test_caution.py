"""On few rows, proposals keep near a start that is known to be good."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from banditune.estimators import Shape
from banditune.estimators.hints import find_hints
from banditune.space.dimensions import Range
from banditune.space.families import read_branches
from banditune.space.region import Hints, Region
from benchmarks.simulated import simulate
from tests.scheduling.test_deadlines import as_job

STARTS = [(0.5,) * 6, (0.4,) * 6, (0.6,) * 6]


def arms_tried(few_rows, seed):
    rng = np.random.default_rng(seed)
    region = Region([Range(0.0, 1.0)] * 6, lambda: Hints(STARTS, trusted=True, few_rows=few_rows))

    def job(fit):
        return -1 - ((np.array(fit.points[-1]) - 0.5) ** 2).sum() + rng.normal(0, 0.01), 0.1

    return simulate(as_job(job), [region], seed=seed, seconds=3)[0].points


def test_all_starts_come_first_and_steps_are_shorter():
    near, far = ([arms_tried(few, seed) for seed in range(8)] for few in (True, False))
    assert all(arms[:3] == STARTS for arms in near)
    strays = [np.mean([abs(np.array(a[3:9]) - 0.5) for a in runs]) for runs in (near, far)]
    assert strays[0] < 0.8 * strays[1]


@pytest.mark.parametrize(("rows", "few"), [(800, True), (50_000, False)])
def test_the_rows_of_a_training_fold_decide(rows, few):
    [branch] = read_branches(HistGradientBoostingRegressor(), {"max_leaf_nodes": [4, 8, 16]})
    assert find_hints(branch, Shape(rows, 10, 0)).few_rows is few
