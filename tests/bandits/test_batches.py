import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from setups import ARMS, PAIRS, REFUSED, context, make, play
from sklearn.linear_model import Ridge

from banditune import Bandit
from banditune.beliefs import BetaBernoulli, Discrete, Linear, RunningMean


@pytest.mark.parametrize(("name", "policy"), PAIRS)
def test_a_batch_does_what_its_rows_would(name, policy):
    rng, one, many = np.random.default_rng(0), make(name, policy), make(name, policy)
    for size in 1, 40, 0, 2, 25:
        arms, rewards = rng.choice(ARMS, size).tolist(), rng.random(size)
        contexts = [context(name, x) for x in rng.random(size) * 9] if name in REFUSED else None
        asked = many.ask_many(size // 2, contexts and contexts[: size // 2])
        assert asked == [one.ask(contexts and contexts[row]) for row in range(size // 2)]
        many.tell_many(arms, rewards, contexts)
        for row, arm in enumerate(arms):
            one.tell(arm, rewards[row], context=contexts and contexts[row])
        assert (many.counts, many.pending) == (one.counts, one.pending)
        assert many.values == pytest.approx(one.values)
        assert many.belief.scale == pytest.approx(one.belief.scale)
    assert play(many, name, range(15)) == play(one, name, range(15))


@pytest.mark.parametrize(("name", "policy"), PAIRS)
def test_arms_come_and_go(name, policy):
    bandit = make(name, policy)
    bandit.add_arm("early")
    play(bandit, name, range(25))
    values = bandit.values
    bandit.add_arm(("late", 1))
    assert {arm: bandit.values[arm] for arm in values} == pytest.approx(values)
    assert bandit.counts["late", 1] == bandit.failures["late", 1] == 0
    bandit.retire("a")
    assert set(play(bandit, name, range(9), among={"a", "b", "c"})) <= {"b", "c"}
    assert play(bandit, name, range(6), among=["a", ("late", 1)]) == [("late", 1)] * 6
    assert bandit.counts["late", 1] == 6


@pytest.mark.parametrize("policy", ["thompson", "ucb", "epsilon_greedy", "softmax"])
def test_a_better_arm_added_late_takes_over(policy):
    bandit, rng = Bandit([100, 101], policy, random_state=0), np.random.default_rng(0)
    for step in range(1200):
        if step == 50:
            bandit.add_arm(104)
        arm = bandit.ask()
        bandit.tell(arm, rng.normal(arm))
    assert bandit.counts[104] > 600


def test_softmax_finds_the_best_of_the_arms_that_are_eligible():
    bandit, rng = Bandit([3, 1, 0], "softmax", random_state=0), np.random.default_rng(0)
    for among in [None, [1, 0]] * 1000:
        arm = bandit.ask(among=among)
        bandit.tell(arm, rng.normal(arm))
    assert bandit.ask_many(100, among=[1, 0]).count(1) > 85


def test_a_new_arm_gets_the_average_prior_and_no_logged_results():
    bandit = Bandit(2, belief=BetaBernoulli([1, 3], 7, successes=4, trials=10))
    bandit.add_arm(2)
    assert (bandit.posterior(1).args, bandit.posterior(2).args) == ((7, 13), (2, 7))


@pytest.mark.parametrize("arms", [["b", "a", "b"], [7, 1, 7], [1, 0, 1], [0.5, 2.0, 0.5]])
@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        iter,
        np.array,
        pl.Series,
        pd.Categorical,
        lambda values: pd.Series(values, index=[9, 3, 5]).convert_dtypes(),
        lambda values: np.array(values, dtype=object),
    ],
)
def test_columns_are_read_as_users_hold_them(arms, wrap):
    bandit = Bandit(sorted(set(arms)))
    bandit.tell_many(wrap(arms), wrap([True, False, True]))
    assert (bandit.counts, bandit.values) == ({arms[0]: 2, arms[1]: 1}, {arms[0]: 1, arms[1]: 0})


@pytest.mark.parametrize("arms", [[-1, 9], [1, 1 + 2**16], ["ab", "ba"], ["a", chr(97 + 2**16)]])
def test_long_arrays_of_arms_are_told_apart(arms):
    bandit, index = Bandit(arms), np.arange(140_000) % 7 // 5
    bandit.tell_many(np.array(arms)[index][::2], index[::2])
    assert bandit.counts == dict(zip(arms, [50_000, 20_000], strict=True))
    assert list(bandit.values.values()) == [0, 1]


@pytest.mark.parametrize(
    "wrap",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        lambda columns: pd.DataFrame(columns).to_dict("records"),
        lambda columns: [row for _, row in pd.DataFrame(columns).iterrows()],
    ],
)
def test_a_table_of_contexts_is_read_by_label(wrap):
    plain, named = Bandit(1), Bandit(1)
    plain.tell_many([0] * 4, [1, 2, 4, 3], [[20, 1], [30, 0], [50, 1], [40, 1]])
    named.tell_many([0, 0], [1, 2], wrap({"age": [20, 30], "new": [True, False]}))
    named.tell_many([0, 0], [4, 3], wrap({"new": [True, True], "age": [50, 40]}))
    assert named.predict({"new": 0, "age": 9}) == pytest.approx(plain.predict([9, 0]))
    with pytest.raises(ValueError, match=r"Missing: \['new'\]; unknown: \['old'\]"):
        named.tell_many([0], [1], wrap({"age": [1], "old": [1]}))


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_a_batch_of_awkward_contexts_matches_ridge(unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_001, 3)) * [1, 1e-2, 5e4] + [300, 0, 0]
    X = np.c_[X, X[:, 0], np.ones(len(X))]
    y = X[:, :3] @ [1, 50, 1e-5] + rng.normal(size=len(X))
    bandit = Bandit(2, belief=Linear(ridge=3))
    bandit.tell_many([0] * 20_000, y[1:] * unit, X[1:])
    expected = Ridge(3).fit(X[1:], y[1:]).predict(X[:1])[0]
    assert bandit.predict(X[0])[0] / unit == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("policy", ["thompson", "softmax"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.tell_many(["a", "cc"], [1, 1]), "Row 1: Unknown arm 'cc'. Did you mean 'c'"),
        (lambda b: b.tell_many(pd.Series(["a", None]), [1, 1]), "Row 1: Unknown arm"),
        (lambda b: b.tell_many(ARMS, [1, 0, np.nan]), "Row 2: reward must be a finite"),
        (lambda b: b.tell_many(ARMS, pd.array([1, None, 1])), "Row 1: reward"),
        (lambda b: b.tell_many(ARMS, pl.Series([1, None, 1])), "Row 1: reward"),
        (lambda b: b.tell_many(ARMS, np.ma.array([1, 0, 1], mask=[0, 1, 0])), "Row 1: reward"),
        (lambda b: b.tell_many(ARMS, [1, "0", 1]), "Row 1: reward"),
        (lambda b: b.tell_many(ARMS, [1, 10**400, 1]), "Row 1: reward"),
        (lambda b: b.tell_many(ARMS, [1, 0, 2]), r"Row 2: .* \[0, 1\]"),
        (lambda b: b.tell_many(["a", "a"], [1, 0]), "impossible"),
        (lambda b: b.tell_many(ARMS, [1, 0]), "each of the 3 pulls, got 2"),
        (lambda b: b.tell_many("abc", [1, 0, 1]), "arms must be a list"),
        (lambda b: b.tell_many(ARMS, np.ones((3, 1))), r"shape \(3, 1\)"),
        (lambda b: b.tell_many(["a"], [1], [[1]]), "takes no context"),
        (lambda b: b.ask(among="ab"), "list of arms"),
        (lambda b: b.ask(among=[]), "no active arm"),
        (lambda b: b.ask_many(3, among=["a", "z"]), "Unknown arm 'z'"),
        (lambda b: b.ask_many(-1), "at least 0"),
        (lambda b: b.ask_many(2.5), "integer"),
        (lambda b: b.add_arm("a"), "already has"),
        (lambda b: b.add_arm(["d"]), "hashable"),
    ],
)
def test_bad_input_changes_nothing(call, message, policy):
    bandit = Bandit(ARMS, policy, belief=Discrete([0, 1]), random_state=0)
    bandit.ask()
    before = bandit.to_json()
    with pytest.raises((TypeError, ValueError), match=message):
        call(bandit)
    assert bandit.to_json() == before


@pytest.mark.parametrize(
    ("contexts", "message"),
    [
        (None, "is contextual"),
        ([[1, 2], [3, np.inf]], "Row 1: context must hold no NaN"),
        (pd.DataFrame({"x": [1, 2], "y": pd.array([1, None])}), "Row 1: context"),
        (pl.DataFrame({"x": [1, 2], "y": ["u", "v"]}), "Row 0: context must hold numbers"),
        (pd.DataFrame({"x": [1, 2], "y": pd.Timestamp(0)}), "'y'] holds dates"),
        ([[1, 2], [3]], "as many numbers"),
        ([[1, 2]], "each of the 2 pulls"),
        ([[1], [2]], r"shape \(2,\)"),
        ([1, 2], "n_features"),
    ],
)
def test_bad_contexts_change_nothing(contexts, message):
    bandit = Bandit(ARMS, random_state=0)
    bandit.ask([1, 2])
    before = pickle.dumps(bandit)
    with pytest.raises((TypeError, ValueError), match=message):
        bandit.tell_many(["a", "b"], [1, 0], contexts)
    with pytest.raises((TypeError, ValueError), match=message):
        bandit.ask_many(2, contexts)
    assert pickle.dumps(bandit) == before


def test_a_belief_of_the_users_sees_every_row():
    class Clipped(RunningMean):
        def update(self, index, reward):
            super().update(index, min(reward, 1))

    bandit = Bandit(1, belief=Clipped())
    bandit.tell_many([0, 0], [0, 9])
    assert bandit.values == {0: 0.5}


def test_a_batch_revives_a_failing_arm_and_counts_as_unasked():
    bandit = Bandit(2, "uniform", max_failures=1)
    bandit.fail(0)
    bandit.tell_many([0, 0, 1, 1], [0.5, 1, 0, 1])
    assert bandit.active_arms == [0, 1]
    with pytest.raises(ValueError, match="randomized=True"):
        bandit.ab_test(0, 1)
    assert bandit.ab_test(0, 1, randomized=True).test == "welch"


def test_the_kept_terms_of_the_default_belief_are_those_computed_afresh():
    bandit, rng = Bandit(4, "ucb", random_state=0), np.random.default_rng(0)
    for _ in range(100):
        bandit.tell(bandit.ask(), rng.exponential())
        afresh = Bandit.from_json(bandit.to_json())
        assert bandit.belief.spread == pytest.approx(afresh.belief.spread, rel=1e-12)
