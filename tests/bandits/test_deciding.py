import pickle

import numpy as np
import pytest
from scipy import integrate, stats
from setups import ARMS, SETTINGS, make, play

from banditune import Bandit
from banditune.bandit import stopping
from banditune.beliefs import BetaBernoulli, Discrete, Gaussian
from benchmarks.bandits import experiment, prize


def logged(successes, trials):
    return Bandit(len(successes), belief=BetaBernoulli(successes=successes, trials=trials))


def test_odds_of_two_normal_arms_match_the_closed_form():
    bandit = Bandit(2, belief=Gaussian([0, 1], [3, 0.1]))
    z = 1 / (sd := np.hypot(3, 0.1))
    loss = sd * (stats.norm.pdf(z) - z * stats.norm.sf(z))
    assert bandit.probability_best()[1] == pytest.approx(stats.norm.cdf(z), abs=1e-3)
    assert bandit.expected_loss() == pytest.approx({0: 1 + loss, 1: loss}, rel=2e-3)


def test_odds_of_beta_arms_match_quadrature():
    bandit = logged([0, 30, 3100, 90], [12, 900, 100_000, 100])
    bandit.retire(3)
    a, b, c = map(bandit.posterior, range(3))
    x = np.linspace(0, 1, 50_001)
    chances, loss = bandit.probability_best(), bandit.expected_loss()
    expected = integrate.trapezoid(a.cdf(x) * b.pdf(x) * c.cdf(x), x)
    highest = integrate.trapezoid(1 - a.cdf(x) * b.cdf(x) * c.cdf(x), x)
    assert (chances[1], chances[3]) == pytest.approx((expected, 0), abs=1e-3)
    assert loss[1] == pytest.approx(highest - b.mean(), rel=2e-3)


def test_discrete_arms_share_their_ties():
    bandit = Bandit(2, belief=Discrete([0.8, 0.2], [[1, 1], [3, 1]]))
    assert bandit.probability_best() == pytest.approx({0: 3 / 8, 1: 5 / 8})
    assert bandit.expected_loss() == pytest.approx({0: 0.6 * 3 / 8, 1: 0.6 / 8})


def test_an_arm_without_a_reward_may_be_best_at_any_offset():
    bandit = Bandit(3)
    bandit.tell_many([0, 1] * 20, 1e3 + np.random.default_rng(0).normal(size=40))
    assert 0.3 < bandit.probability_best()[2] < 0.5


def test_odds_follow_the_context():
    bandit, x = Bandit(2), np.linspace(-1, 2, 60)
    bandit.tell_many([0, 1] * 30, x * np.tile([-1, 1], 30), x[:, None])
    assert bandit.probability_best([-1])[0] > 0.99 < bandit.probability_best()[1]


@pytest.mark.parametrize("n_steps", [0, 1, 30])
@pytest.mark.parametrize("name", SETTINGS)
def test_looking_works_or_is_refused_and_changes_nothing(name, n_steps):
    bandit = make(name)
    play(bandit, name, range(n_steps))
    twin = pickle.loads(pickle.dumps(bandit))
    if name in ("max", "Regressor"):
        with pytest.raises(ValueError, match="no posterior"):
            bandit.expected_loss()
    else:
        assert sum(bandit.probability_best().values()) == pytest.approx(1)
        assert [0 <= bandit.expected_loss()[arm] < 9 for arm in ARMS] == [True] * 3
    if name == "max" or "Moving" in name or bandit.belief.contextual:
        with pytest.raises(ValueError, match=r"no one mean|drift"):
            bandit.decided()
    else:
        assert bandit.decided(bounds=(0, 1)) is None
    assert play(bandit, name, range(5)) == play(twin, name, range(5))


def test_the_chance_of_any_decision_between_equal_coins_is_below_alpha():
    # Exactly, over all paths of 40 rounds with a look after each.
    rates = np.array([0.1, 0.3, 0.5, 0.8])
    undecided, alpha = np.ones((1, 1, 4)), 0.5
    bandit = Bandit(2, belief=BetaBernoulli())
    for n in range(1, 41):
        for axis in 0, 1:
            grown = np.insert(undecided, n, 0, axis)
            undecided = grown * (1 - rates) + np.roll(grown, 1, axis) * rates
        bandit.belief.trials = n
        for low in range(n):
            for high in range(low + 1, n + 1):
                bandit.belief.successes = [low, high]
                if (high - low) ** 2 > n and bandit.decided(alpha) is not None:
                    undecided[low, high:] = undecided[high:, low] = 0
                    break
    wrong = 1 - undecided.sum(axis=(0, 1))
    assert 0.01 < wrong.max() < alpha


@pytest.mark.parametrize("distance", [0.05, 0.3, 0.9])
def test_the_capital_from_two_moments_is_at_most_that_of_the_bets(distance):
    rng = np.random.default_rng(0)
    for rewards, exact in (rng.random(50) < 0.3, True), (rng.beta(0.5, 2, 50), False):
        each = 1 - stopping.STAKES + stopping.STAKES * rewards[:, None] / distance
        capital = np.log(each.prod(axis=0) @ stopping.WEIGHTS)
        found = stopping._Bet(50, rewards.mean(), rewards.std()).log_capital(distance)
        assert found == pytest.approx(capital) if exact else found < capital


@pytest.mark.parametrize("n_first", [1, 2, 7])
def test_all_pairs_together_spend_at_most_alpha(n_first):
    assert sum(later * stopping._share(later, n_first) for later in range(1, 9999)) <= 1


@pytest.mark.parametrize("policy", ["uniform", "thompson"])
@pytest.mark.parametrize(
    "arms",
    [
        [stats.uniform(24.9, 0.2), stats.uniform(0, 50)],
        [stats.uniform(0, 2), stats.beta(0.1, 4.9, scale=50)],
        [stats.uniform(0.9, 0.2), prize(0.02, 1)],
    ],
    ids=["unequal noise", "skewed", "rare prize"],
)
def test_equal_arms_are_seldom_decided(arms, policy):
    winners = [
        experiment(arms, policy, 200, seed, alpha=0.2, bounds=(0, 50))[0] for seed in range(20)
    ]
    assert winners.count(None) >= 16


@pytest.mark.parametrize("policy", ["uniform", "epsilon_greedy"])
@pytest.mark.parametrize(
    ("arm", "bounds"), [(stats.bernoulli, None), (stats.uniform, (0, 2))], ids=["0/1", "bounded"]
)
def test_a_clear_gap_is_decided(arm, bounds, policy):
    assert experiment([arm(0.2), arm(0.5), arm(0.1)], policy, 6000, 0, bounds=bounds)[0] == 1


def test_tolerance_settles_equal_arms():
    assert logged([5000] * 2, 50_000).decided() is None
    assert logged([5000] * 2, 50_000).decided(tolerance=0.01) == 0
    assert logged([5000] * 2, 50_000).decided(tolerance=0.002) is None


def test_only_active_arms_are_compared():
    bandit = logged([100, 300, 301], 1000)
    assert bandit.decided() is None
    bandit.retire(2)
    assert bandit.decided() == 1
    bandit.add_arm(3)
    assert bandit.decided() is None
    bandit.tell_many([3] * 200, [0] * 200)
    assert bandit.decided() == 1


def test_no_scale_or_offset_changes_a_decision():
    rewards = np.random.default_rng(0).normal([0, 0.6], size=(400, 2))

    def decisions(unit, offset):
        bandit, found = Bandit(2), []
        for rows in np.split(offset + unit * rewards, 40):
            bandit.tell_many([0, 1] * 10, rows.ravel())
            bounds = offset - 5 * unit, offset + 5 * unit
            found.append(bandit.decided(tolerance=0.1 * unit, bounds=bounds))
        return found

    assert decisions(1, 0) == decisions(1e-290, 0) == decisions(1e290, 0) == decisions(1, -1e9)
    assert set(decisions(1, 0)) == {None, 1}


@pytest.mark.parametrize("belief", [None, Gaussian()])
@pytest.mark.parametrize("reward", [25, 0.5, -1])
def test_one_reward_that_is_not_0_or_1_makes_bounds_necessary(belief, reward):
    bandit = Bandit(3, belief=belief)
    bandit.tell_many([0, 1, 2] * 400, [1, 0, 0, 0, 0, 0] * 200)
    assert bandit.decided() == 0
    bandit.tell(2, reward)
    bandit.retire(2)
    for copy in bandit, Bandit.from_json(bandit.to_json()):
        with pytest.raises(ValueError, match=r"bounds=\(low, high\).* min\(reward, cap\)"):
            copy.decided()
    assert bandit.decided(bounds=(-1, 25)) == 0


@pytest.mark.parametrize("reward", [0, 1])
def test_rewards_that_are_all_equal_are_not_taken_for_0_or_1(reward):
    bandit = Bandit(2)
    bandit.tell_many([0, 1] * 2000, [reward] * 4000)
    assert bandit.decided(tolerance=2) is None
    assert bandit.decided(tolerance=0.1, bounds=(0, 1000)) is None
    assert bandit.decided(tolerance=0.1, bounds=(0, 1)) == 0


def test_bounds_keep_a_prize_in_mind_that_no_pull_has_shown():
    bandit = Bandit(["steady", "lottery"])
    bandit.tell_many(bandit.arms * 20, [1, 0] * 20)
    assert bandit.decided() is None
    bandit.tell_many(bandit.arms * 200, [1, 0] * 200)
    assert (bandit.decided(), bandit.decided(bounds=(0, 1000))) == ("steady", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0}, "alpha must be .* above 0"),
        ({"alpha": 5}, "below 1"),
        ({"tolerance": -1}, "tolerance must be .* at least 0"),
        ({"bounds": (1, 0)}, "lowest and the highest"),
        ({"bounds": (0, 2)}, "from 3 to 3.* cap"),
    ],
)
def test_bad_options_are_refused(options, message):
    bandit = Bandit(2)
    bandit.tell(0, 3)
    with pytest.raises(ValueError, match=message):
        bandit.decided(**options)
