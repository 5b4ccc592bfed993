"""The user's policy takes the decisions at every level, and any objective uses the same loop."""

from dataclasses import dataclass, fields

import numpy as np
from scipy import stats

from banditune.policies import Thompson
from banditune.scheduling.planner import RULES
from banditune.scheduling.records import Outcome, Score
from banditune.scheduling.settings import Settings
from banditune.search.options import Options
from banditune.search.session import open_session
from banditune.space.dimensions import Range
from banditune.space.families import Branch
from banditune.space.region import Hints, Region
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


@dataclass
class Parabola:
    """A plain function as an objective."""

    calls: Log
    branches = (Branch("parabola", None, {"x": Range(-2.0, 2.0)}),)
    order, recheck = (0,), False

    def regions(self):
        return [Region(list(self.branches[0].axes), lambda: Hints([(0.0,)]))]

    def __call__(self, pull):
        self.calls.append(pull)
        return Outcome((Score(-((pull.point[0] - 1.2) ** 2)),), 0.0)

    def identity(self):
        return ("parabola",)

    def afresh(self):
        return self


def test_a_plain_function_is_searched_and_resumed_by_the_same_loop(tmp_path):
    given = {"policy": Thompson(), "max_fits": 25, "journal": tmp_path, "random_state": 0}
    given |= {"error_score": np.nan, "return_train_score": False, "verbose": 0}
    options = Options(**dict.fromkeys(field.name for field in fields(Options)) | given)
    objective = Parabola(Log())
    for _ in range(2):
        with open_session(objective, options, Settings(), 0.0, picks=False) as loop:
            assert loop.run() == "max_fits"
    ledger = loop.budget.ledger
    assert abs(ledger.points[ledger.belief.mean.argmax()][0] - 1.2) < 0.05
    assert len(objective.calls) == 25
