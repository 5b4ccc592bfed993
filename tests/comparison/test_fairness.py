"""Every strategy gets the same folds, space and budget, and none sees a held-out row."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn
from optuna.distributions import IntDistribution
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit

from banditune import compare
from banditune.comparison.runs import Contest
from banditune.comparison.strategies import read_search

N_ROWS = 240
# Each row holds its own number.
X = np.arange(N_ROWS)[:, None]
y = np.arange(N_ROWS) % 2
GROUPS = np.arange(N_ROWS) // 10
STRATEGIES = ["thompson", "uniform", "random", "halving", "optuna", "optuna_pruned"]
SPACE = {
    "rate": stats.loguniform(1e-4, 1),
    "depth": IntDistribution(2, 8, step=2),
    "kind": ["a", None, (1, 2)],
}
CALLS = []


class Spy(BaseEstimator):
    """Logs the rows and weights of each fit and its scoring. Its score ignores its settings."""

    def __init__(self, rate=0.1, depth=2, kind="a"):
        self.rate, self.depth, self.kind = rate, depth, kind

    def fit(self, X, y, sample_weight=None):
        self.call_ = SimpleNamespace(train=tuple(X[:, 0]), weights=sample_weight)
        return self

    def score(self, X, y, sample_weight=None):
        vars(self.call_).update(test=tuple(X[:, 0]), test_weights=sample_weight)
        self.call_.params = self.get_params()
        CALLS.append(self.call_)
        return float(X.mean())


def spy_on(strategies, estimator=None, **options):
    """Return the result, and for each search in order its calls and its winner's final call."""
    CALLS.clear()
    options = {"max_fits": 24, "n_repeats": 1, "cv": 3, "random_state": 0} | options
    result = compare([(estimator or Spy(), SPACE)], X, y, strategies, **options)
    searches, calls = [], iter(CALLS)
    for repeat in range(options["n_repeats"]):
        for runs in result.runs.values():
            searches.append(([next(calls) for _ in range(runs[repeat].n_fits)], next(calls)))
    assert next(calls, None) is None
    return result, searches


@pytest.fixture(scope="module")
def spied():
    # Unseeded on purpose: only splits that are drawn once can be the same for all.
    return spy_on(STRATEGIES, cv=KFold(3, shuffle=True), n_repeats=2)


def test_all_strategies_of_a_repeat_see_identical_folds(spied):
    folds = defaultdict(list)
    for calls, final in spied[1]:
        # Halving's first rounds use a part of each fold.
        whole = {(c.train, c.test) for c in calls if len(c.train + c.test) == len(final.train)}
        assert len(whole) == 3
        for call in calls:
            assert any({*call.train} <= {*a} and {*call.test} <= {*b} for a, b in whole)
        folds[final.test].append(whole)
    assert [len(searches) for searches in folds.values()] == [len(STRATEGIES)] * 2
    assert all(whole == searches[0] for searches in folds.values() for whole in searches)


def test_held_out_rows_reach_no_search(spied):
    for calls, final in spied[1]:
        assert len(final.test) == N_ROWS / 4
        assert sorted(final.train + final.test) == list(range(N_ROWS))
        assert {row for call in calls for row in call.train + call.test} == set(final.train)


def test_the_held_out_score_is_the_winners(spied):
    result, searches = spied
    for name, (_, final) in zip(STRATEGIES, searches, strict=False):
        assert final.params == result.runs[name][0].winner.params
        assert result.held_out[name][0] == np.mean(final.test)


def test_all_strategies_stay_in_the_space_and_the_budget(spied):
    for calls, _ in spied[1]:
        assert len(calls) <= 24
        for params in (call.params for call in calls):
            assert 1e-4 <= params["rate"] <= 1
            assert params["depth"] in (2, 4, 6, 8)
            assert type(params["depth"]) is int
            assert params["kind"] in SPACE["kind"]


@pytest.mark.parametrize("strategy", ["thompson", "random", "optuna", "optuna_pruned"])
def test_a_strategy_against_itself_comes_out_at_one(strategy):
    def scoring(model, X, y):
        return -abs(np.log(model.rate) + 5)

    options = {"max_fits": 12, "n_repeats": 2, "cv": 2, "scoring": scoring, "random_state": 0}
    summary = compare([(Spy(), SPACE)], X, y, [strategy, strategy], **options).summary
    assert summary["strategy"] == [strategy, f"{strategy}-2"]
    assert summary["speedup"] == summary["speedup_low"] == summary["speedup_high"] == [1, 1]


def test_a_pull_of_the_bandit_after_the_budget_does_not_count():
    pulls = [(0, 0.1, 1.0), (0, 0.3, 2.0), (1, 0.9, 3.0), (1, 0.9, 4.1)]
    source = SimpleNamespace(
        history=[
            {"arm": arm, "score": score, "elapsed": elapsed, "fit": fit, "error": None}
            for fit, (arm, score, elapsed) in enumerate(pulls, 1)
        ],
        columns={"estimator": ["early", "late"], "params": [{}, {}]},
        arms=[(SimpleNamespace(family="Spy"), ())] * 2,
        winner=1,
        allocation={},
    )
    search = SimpleNamespace(_report_source=lambda: source)
    contest = Contest([Spy()], None, X, y, list(KFold(2).split(X)), time_budget=4)
    run = read_search(search, contest, seconds=4.2)
    assert (run.winner.family, run.winner.score, run.n_fits) == ("early", 0.2, 3)


@pytest.mark.parametrize(("max_fits", "n_folds"), [(4, 1), (12, 5), (100, 10)])
def test_auto_cv_suits_the_budget_and_is_the_same_for_all(max_fits, n_folds):
    _, searches = spy_on(["thompson", "random"], cv="auto", max_fits=max_fits)
    bandit, random = ({(call.train, call.test) for call in calls} for calls, _ in searches)
    assert bandit == random
    assert len(bandit) == n_folds
    assert {row for train, test in bandit for row in train + test} == set(searches[0][1].train)


@pytest.mark.parametrize(("routed", "cv"), [(False, "auto"), (True, "auto"), (True, GroupKFold(3))])
def test_groups_stay_whole_and_weights_follow_their_rows(routed, cv):
    with sklearn.config_context(enable_metadata_routing=routed):
        spy = Spy()
        if routed:
            spy.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        options = {"cv": cv, "groups": GROUPS, "sample_weight": X[:, 0] + 1.0}
        _, searches = spy_on(["thompson", "halving", "optuna"], spy, **options)
    for calls, final in searches:
        for call in [*calls, final]:
            assert not set(GROUPS[list(call.train)]) & set(GROUPS[list(call.test)])
            np.testing.assert_array_equal(call.weights - 1, call.train)
            np.testing.assert_array_equal(call.test_weights - 1, call.test)


def test_time_splits_hold_out_the_latest_rows_beyond_their_gap():
    result, [(calls, final)] = spy_on(["random"], cv=TimeSeriesSplit(3, gap=5))
    assert result.test_ratio is None
    assert (final.train, final.test) == (tuple(range(175)), tuple(range(180, 240)))
    expected = {(tuple(a), tuple(b)) for a, b in TimeSeriesSplit(3, gap=5).split(X[:175])}
    assert {(call.train, call.test) for call in calls} == expected


@pytest.mark.parametrize("listed", [lambda cv: cv, lambda cv: cv.split()])
def test_listed_folds_lose_only_the_held_out_rows(listed):
    _, [(calls, final)] = spy_on(["random"], cv=listed(PredefinedSplit(X[:, 0] % 3)))
    expected = {tuple(row for row in final.train if row % 3 == fold) for fold in range(3)}
    assert {call.test for call in calls} == expected
