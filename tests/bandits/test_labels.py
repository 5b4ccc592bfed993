import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from banditune import Bandit, simulate
from banditune.beliefs import BetaBernoulli, Discrete, Gaussian, MovingAverage, RunningMean


@pytest.mark.parametrize("arms", [["z", "a", "m"], [2, 0, 1], [(1, "x"), (0, "y"), (0, "x")]])
@pytest.mark.parametrize(
    "make",
    [
        RunningMean,
        lambda numbers: MovingAverage(initial=numbers),
        lambda numbers: BetaBernoulli(numbers, numbers, numbers, numbers),
        lambda numbers: Gaussian(numbers, numbers),
    ],
)
def test_a_series_is_read_by_arm(make, arms):
    series = pd.Series(dict(zip(arms, [1, 5, 9], strict=True))).sort_index()
    assert Bandit(arms, belief=make(series)).values == Bandit(arms, belief=make([1, 5, 9])).values


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (["a", "B"], r"Missing: \['b'\]; unknown: \['B'\]"),
        (["a"], r"Missing: \['b'\]"),
        ([0, 1], "pass a list"),
        (["a", "b", "a"], "each label once"),
    ],
)
def test_labels_that_are_not_the_arms_are_named(index, message):
    with pytest.raises(ValueError, match=message):
        Bandit(["a", "b"], belief=BetaBernoulli(trials=pd.Series(3, index)))


WEIGHTS = {"b": {0.8: 1, 0.2: 3}, "a": {0.8: 9, 0.2: 1}}


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (WEIGHTS["b"], [0.35, 0.35]),
        (pd.Series(WEIGHTS["b"]), [0.35, 0.35]),
        (WEIGHTS, [0.74, 0.35]),
        (pd.DataFrame(WEIGHTS).T, [0.74, 0.35]),
        (pd.Series({"b": [3, 1], "a": [1, 9]}), [0.74, 0.35]),
        ([WEIGHTS["a"], pd.Series(WEIGHTS["b"])], [0.74, 0.35]),
        (np.array([[1, 9], [3, 1]]), [0.74, 0.35]),
    ],
)
def test_a_discrete_prior_is_read_by_arm_and_value(prior, expected):
    bandit = Bandit(["a", "b"], belief=Discrete([0.2, 0.8], prior))
    assert list(bandit.values.values()) == pytest.approx(expected)


@pytest.mark.parametrize(
    "wrap",
    [
        dict,
        pd.Series,
        lambda row: pd.DataFrame([row]),
        lambda row: pl.DataFrame([row]),
        lambda row: next(pd.DataFrame([row]).itertuples(index=False)),
    ],
)
def test_a_context_is_read_by_label(wrap):
    plain, named = Bandit(2, random_state=0), Bandit(2, random_state=0)
    for age, spend in np.random.default_rng(0).normal(size=(10, 2)):
        arm = plain.ask([age, spend])
        assert named.ask(wrap({"age": age, "spend": spend})) == arm
        plain.tell(arm, age, context=[age, spend])
        named.tell(arm, age, context=wrap({"spend": spend, "age": age}))
    assert named.predict(wrap({"spend": 2, "age": 1})) == plain.predict([1, 2])

    before = pickle.dumps(named)
    with pytest.raises(ValueError, match=r"Missing: \['spend'\]; unknown: \['cost'\]"):
        named.tell(0, 1, context=wrap({"age": 1, "cost": 2}))
    assert pickle.dumps(named) == before


def test_a_frame_of_several_rows_is_no_context():
    with pytest.raises(ValueError, match="one row"):
        Bandit(2).ask(pd.DataFrame({"age": [1, 2]}))


@pytest.mark.parametrize("wrap", [dict, pd.Series])
def test_simulated_arms_meet_their_priors_by_label(wrap):
    arms = wrap({"poor": stats.norm(0), "good": stats.norm(1)})
    belief = RunningMean(pd.Series({"good": 5, "poor": 0}))
    assert simulate("greedy", arms, 1, 20, 0, belief=belief).optimal_share[0] == 1
