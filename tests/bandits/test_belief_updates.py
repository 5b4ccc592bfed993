import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from banditune import Bandit
from banditune.beliefs import (
    BetaBernoulli,
    Discrete,
    Gaussian,
    Linear,
    MovingAverage,
    Regressor,
    RunningMean,
)

REWARDS = np.random.default_rng(0).normal(1, 2, 40)


def told(belief, rewards):
    bandit = Bandit(["a", "b"], belief=belief)
    for reward in rewards:
        bandit.tell("a", reward)
    return bandit


def test_running_mean_is_exact_under_a_large_offset():
    bandit = told(RunningMean(), REWARDS + 1e9)
    assert bandit.values["a"] - 1e9 == pytest.approx(REWARDS.mean(), abs=1e-5)
    assert bandit.posterior("a").std() == pytest.approx(stats.sem(REWARDS), rel=0.02)


def test_moving_average_matches_pandas():
    expected = pd.Series([5, *REWARDS]).ewm(alpha=0.2, adjust=False).mean().iloc[-1]
    assert told(MovingAverage(0.2, 5), REWARDS).values == {"a": pytest.approx(expected), "b": 5}
    assert told(MovingAverage(0.2), REWARDS[:5]).values["a"] == pytest.approx(REWARDS[:5].mean())


def test_beta_starts_from_logged_results():
    logged = BetaBernoulli(successes={"b": 0, "a": 10}, trials=[100, 0])
    assert told(logged, [1, 0, 0, True]).posterior("a").args == (13, 93)


def test_gaussian_matches_bayes_rule_on_a_grid():
    grid = np.linspace(-3, 5, 2001)
    weights = stats.norm(3, 0.5).pdf(grid) * stats.norm(grid, 2).pdf(REWARDS[:, None]).prod(axis=0)
    mean = np.average(grid, weights=weights)
    expected = mean, np.average((grid - mean) ** 2, weights=weights)
    assert told(Gaussian(3, 0.5, 2), REWARDS).posterior("a").stats() == pytest.approx(expected)


@pytest.mark.parametrize("noise", [None, 2])
def test_discrete_matches_bayes_rule(noise):
    values, prior = np.array([0.1, 0.5, 0.9]), np.array([1, 2, 5])
    rewards = (REWARDS > 1)[:6] if noise is None else REWARDS
    likelihood = stats.norm(values, noise).pdf if noise else stats.bernoulli(values).pmf
    expected = prior * likelihood(rewards[:, None]).prod(axis=0)
    bandit = told(Discrete(values, prior, noise), rewards)
    assert bandit.posterior("a").pmf(values) == pytest.approx(expected / expected.sum())


def test_discrete_refuses_an_impossible_reward():
    bandit = told(Discrete([0, 1]), [1])
    with pytest.raises(ValueError, match="impossible"):
        bandit.tell("a", 0)
    assert bandit.values == {"a": 1, "b": 0.5}


@pytest.mark.parametrize("sizes", [(1, 1, 1), (1, 40, 5e4)])
def test_linear_matches_ridge(sizes):
    X = np.random.default_rng(1).normal(1, size=(41, 3)) * sizes
    bandit = Bandit(2, belief=Linear(ridge=3))
    for x, reward in zip(X, REWARDS + 1e6, strict=False):
        bandit.tell(0, reward, context=x)
    expected = Ridge(3).fit(X[:40], REWARDS).predict(X[40:])[0]
    assert bandit.predict(X[40])[0] - 1e6 == pytest.approx(expected, abs=1e-4)


def test_a_regressor_learns_what_no_line_can():
    model, rng = KNeighborsRegressor(), np.random.default_rng(0)
    bandit = Bandit(["edge", "middle"], "epsilon_greedy", belief=Regressor(model), random_state=0)
    right = []
    for x in rng.uniform(-1, 1, (250, 1)):
        arm = bandit.ask(x)
        right.append((arm == "edge") == (abs(x[0]) > 0.5))
        bandit.tell(arm, right[-1], context=x)
    assert np.mean(right[150:]) > 0.8
    assert not hasattr(model, "n_samples_fit_")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BetaBernoulli(successes=5, trials=4), "between 0 and trials"),
        (lambda: BetaBernoulli(trials=[1, 2, 3]), "each of the 2 arms"),
        (lambda: RunningMean({"a": 1}), "keys of initial"),
        (lambda: Gaussian(prior_sd=0), "prior_sd"),
        (lambda: Discrete([1, 2]), "noise="),
        (lambda: Discrete([0.1, 0.2], [0, 0]), "not all zero"),
        (lambda: Regressor(Ridge), "instance"),
        (lambda: Regressor(Ridge()), "epsilon_greedy"),
        (lambda: BetaBernoulli, "instance"),
    ],
)
def test_bad_beliefs_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Bandit(["a", "b"], belief=make())


@pytest.mark.parametrize("belief", [Linear(1e-6), Regressor(Ridge(1e-6))])
def test_values_average_every_arm_over_the_same_contexts(belief):
    # The worse arm is only ever given the contexts in which all arms do well.
    bandit, contexts = Bandit(["worse", "better"], "greedy", belief=belief), np.linspace(0, 10, 40)
    for x in contexts:
        bandit.tell("worse" if x > 7 else "better", x + (x <= 7), context=[x])
    before = pickle.dumps(bandit)
    assert bandit.values == pytest.approx({"worse": 5, "better": 6}, abs=1e-4)
    assert bandit.best_arm == "better"
    assert pickle.dumps(bandit) == before


@pytest.mark.parametrize("belief", [RunningMean(), BetaBernoulli(), Discrete([0.2, 0.8])])
def test_every_posterior_is_frozen(belief):
    posterior = told(belief, [1, 0, 1]).posterior("a")
    assert isinstance(posterior.dist, stats.rv_continuous | stats.rv_discrete)
    assert posterior.rvs(2000, random_state=0).mean() == pytest.approx(posterior.mean(), abs=0.03)
