import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

from banditune import gaussian_testbed, simulate
from banditune.beliefs import BetaBernoulli, Discrete, Linear, MovingAverage, Regressor, RunningMean
from benchmarks.bandits import TESTBED, play_testbed

COINS = [stats.bernoulli(rate) for rate in (0.1, 0.2, 0.4)]


@pytest.mark.parametrize("row", TESTBED, ids=lambda row: row[0])
def test_the_ten_armed_testbed_comes_out_as_in_the_book(row):
    reward, share = play_testbed(*row[1:4], n_runs=1000)
    assert reward == pytest.approx(row[4], abs=0.05)
    assert share == pytest.approx(row[5], abs=0.04)


@pytest.mark.parametrize(
    ("policy", "low", "high"), [("thompson", 0, 1.6), ("ucb", 0, 1.6), ("epsilon_greedy", 3, 4.4)]
)
def test_regret_grows_like_log_t_unless_epsilon_is_constant(policy, low, high):
    # Each fourfold stretch adds the same to a logarithm, and four times as much to a line.
    regret = simulate(policy, [stats.norm(m) for m in (0, 0.2, 1)], 4000, 200, 0).regret
    assert low < (regret[3999] - regret[999]) / (regret[999] - regret[249]) < high


@pytest.mark.parametrize("policy", ["thompson", "ucb"])
def test_two_unlucky_rewards_beside_a_steady_arm_are_not_final(policy):
    arms = [stats.norm(0.5, 1e-9), stats.rv_discrete(values=([0, 2], [0.5, 0.5]))]
    # A quarter of the runs see the better arm start with two zeros.
    assert simulate(policy, arms, 500, 400, 0).optimal_share[-1] > 0.9


def assert_clearly_less_regret(better, worse):
    margin = 4 * np.hypot(better.regret_se[-1], worse.regret_se[-1])
    assert better.regret[-1] < worse.regret[-1] - margin


@pytest.mark.parametrize("policy", ["epsilon_greedy", "thompson"])
def test_the_moving_average_wins_on_drifting_arms(policy):
    arms = gaussian_testbed(drift=0.05)
    moving = simulate(policy, arms, 2000, 200, 0, belief=MovingAverage())
    assert_clearly_less_regret(moving, simulate(policy, arms, 2000, 200, 0))


@pytest.mark.parametrize("policy", ["thompson", "ucb", "epsilon_greedy"])
def test_context_wins_where_the_best_arm_depends_on_it(policy):
    arms = gaussian_testbed(5, n_features=3)
    plain = simulate(policy, arms, 500, 100, 0, belief=RunningMean())
    assert_clearly_less_regret(simulate(policy, arms, 500, 100, 0), plain)


def test_regressors_learn_in_each_run():
    arms = gaussian_testbed(2, n_features=1, noise=0.01)
    result = simulate("greedy", arms, 40, 4, 0, belief=Regressor(Ridge(1e-6), growth=1))
    assert result.optimal_share[10:].mean() > 0.95


@pytest.mark.parametrize("belief", [BetaBernoulli(), Discrete([0.1, 0.2, 0.4])])
def test_bayesian_beliefs_find_the_best_coin(belief):
    assert simulate("thompson", COINS, 400, 100, 0, belief=belief).optimal_share[-50:].mean() > 0.9


def test_curves_and_errors_match_arithmetic():
    result = simulate("uniform", COINS, 30, 3000, 0)
    assert result.regret[2::3] == pytest.approx(0.5 * np.arange(1, 11))
    assert result.regret == pytest.approx(result.regret_per_pull.cumsum())
    assert result.regret_se[2::3] == pytest.approx(0, abs=1e-9)
    assert result.mean_reward.mean() == pytest.approx(0.7 / 3, abs=0.005)
    assert result.optimal_share_se == pytest.approx(np.sqrt(2 / 9 / 3000), rel=0.05)


def test_a_seed_repeats_a_simulation():
    first, again, other = (simulate("softmax", COINS, 50, 1, seed).regret for seed in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist()


class OneRowOnly:
    def choose(self, belief, rng):
        return int(np.argmax(belief.mean))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arms": [0.1, 0.2]}, "frozen distributions"),
        ({"arms": [stats.bernoulli]}, "frozen distributions"),
        ({"arms": [stats.cauchy()]}, "finite mean"),
        ({"n_runs": 0}, "n_runs"),
        ({"belief": Linear()}, "needs contexts"),
        ({"arms": gaussian_testbed(), "belief": BetaBernoulli()}, r"\[0, 1\]"),
        ({"policy": OneRowOnly()}, "for each run"),
    ],
)
def test_bad_simulations_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        simulate(**{"policy": "ucb", "arms": COINS, "random_state": 0, **options})
