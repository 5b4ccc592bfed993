"""A settled race is held to the exhaustive answer, on generated and recorded tables."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.generated import KINDS, shortfall
from benchmarks.replay import replay

TABLES = Path(__file__).parents[2] / "benchmarks" / "tables"
POLICIES = ("thompson", "ucb", "successive_epsilon_greedy")
MODES = ({}, {"repeatable": False}, {}, {"repeatable": False, "size": 16})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_the_winner_is_within_a_standard_error_of_the_best(kind):
    near = []
    for seed in range(100):
        table = kind(np.random.default_rng(seed))
        n_families = 3 if "families" in kind.__name__ else 1
        mode = MODES[seed % 4]
        winner, _ = replay(table, POLICIES[seed % 3], seed, n_families=n_families, **mode)
        near.append(shortfall(table, winner) <= 1)
        # A clean start is proof enough. After any miss, more races measure the rate.
        if (len(near), near.count(False)) in [(24, 0), (48, 1), (72, 2)]:
            break
    assert np.mean(near) >= 0.95


@pytest.mark.parametrize("mode", [{"size": 2}, {"size": 2, "repeatable": False}])
def test_ordinary_grids_take_about_a_third_of_the_fits(mode):
    tables = [
        table
        for path in sorted(TABLES.glob("*.npz"))
        for name, table in np.load(path).items()
        if name.startswith("5 folds")
    ]
    races = [(table, *replay(table, **mode)) for table in tables]
    assert np.mean([fits / table.size for table, _, fits in races]) <= 0.36
    assert np.mean([shortfall(table, winner) for table, winner, _ in races]) < 0.15
