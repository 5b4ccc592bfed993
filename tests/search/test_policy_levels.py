"""The user's policy takes the decisions at every level."""

import numpy as np
from scipy import stats

from banditune.scheduling.planner import RULES
from tests.search.fakes import Log, Scripted, X, qualities, search, y

SQUARE = {"a": stats.uniform(), "b": stats.uniform()}
FAMILIES = {"good": (Scripted(0.2, noise=0.03), SQUARE), "poor": (Scripted(noise=0.03), SQUARE)}


class Picks:
    def __init__(self, pick):
        self.pick, self.sizes = pick, Log()

    def choose(self, belief, rng):
        self.sizes.append(len(belief.arms))
        return self.pick(belief.mean)


def test_a_policy_with_only_choose_shares_out_the_budget():
    bold, perverse = (
        search(FAMILIES, max_fits=100, policy=Picks(pick)).fit(X, y)
        for pick in (np.argmax, np.argmin)
    )
    assert bold.allocation_["good"]["arms"] > 2 * bold.allocation_["poor"]["arms"]
    assert perverse.allocation_["poor"]["arms"] > 2 * perverse.allocation_["good"]["arms"]
    assert sum(size > 1 for size in bold.policy.sizes) > 0.7 * bold.n_fits_


def test_the_policy_chooses_between_old_and_new_arms():
    old, new = (
        search(FAMILIES["good"], max_fits=100, policy=Picks(pick)).fit(X, y)
        for pick in (lambda mean: 0, lambda mean: len(mean) - 1)
    )
    assert len(new.cv_results_["params"]) > 1.3 * len(old.cv_results_["params"])


def test_the_history_gives_each_pulls_reason(tmp_path):
    grid = search(Scripted(noise=0.05), qualities(9), journal=tmp_path)
    first, resumed = ([row["reason"] for row in grid.fit(X, y).history_] for _ in range(2))
    assert first == resumed == ["start"] + ["sweep"] * 8 + ["settle"] * (len(first) - 9)
    reasons = [row["reason"] for row in search(FAMILIES, max_fits=60).fit(X, y).history_]
    assert reasons[:3] == ["start", "start", "propose"]
    assert {"race"} < set(reasons) <= set(RULES)
