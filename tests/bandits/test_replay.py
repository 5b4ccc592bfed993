import numpy as np
import pandas as pd
import pytest
from scipy import stats
from setups import ARMS, PAIRS, REFUSED, SETTINGS

from banditune import replay, simulate
from banditune.beliefs import Linear

RATES = np.array([0.1, 0.3, 0.7])


def log(n, rng, adaptive):
    """Return arms, rewards and propensities. The adaptive log is ε-greedy, in rounds of 20."""
    arms, rewards, chances = np.zeros((3, 0))
    for _ in range(n // 20):
        shares = np.full(3, 1 / 3)
        if adaptive:
            means = [rewards[arms == arm].sum() / (1 + np.sum(arms == arm)) for arm in range(3)]
            shares = 0.15 + 0.55 * np.eye(3)[np.argmax(means)]
        new = rng.choice(3, 20, p=shares)
        arms, rewards = np.r_[arms, new], np.r_[rewards, rng.random(20) < RATES[new]]
        chances = np.r_[chances, shares[new]]
    return arms, rewards, chances if adaptive else None


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("policy", ["uniform", "thompson", "softmax"])
def test_replay_earns_what_a_live_run_does(policy, adaptive):
    rng = np.random.default_rng(0)
    results = [replay(policy, *log(400, rng, adaptive), random_state=rng) for _ in range(30)]
    n_steps = round(np.mean([result.n_steps for result in results]))
    live = simulate(policy, [*map(stats.bernoulli, RATES)], n_steps, 1000, 0).mean_reward.mean()
    found = [result.mean_reward for result in results]
    assert np.mean(found) == pytest.approx(live, abs=3 * stats.sem(found))
    reported = np.mean([result.mean_reward_se for result in results])
    assert reported == pytest.approx(np.std(found), rel=0.35)


class Last:
    def choose(self, belief, rng):
        return len(belief.arms) - 1


def test_propensities_undo_a_log_that_favours_easy_contexts():
    rng = np.random.default_rng(0)
    easy = rng.random(4000) < 0.5
    chance = np.where(easy, 0.9, 0.1)
    last = rng.random(4000) < chance
    table = pd.DataFrame({"arm": np.where(last, "z", "a"), "reward": easy * 1.0})
    result = replay(Last(), table.arm, table.reward, np.where(last, chance, 1 - chance))
    assert table.reward[last].mean() > 0.85
    assert result.mean_reward == pytest.approx(0.5, abs=3 * result.mean_reward_se)
    assert result.mean_reward_se < 0.03


def test_a_fixed_choice_earns_its_arms_mean():
    arms, rewards, _ = log(200, np.random.default_rng(0), adaptive=False)
    result, own = replay(Last(), arms, rewards), rewards[arms == 2]
    assert (result.mean_reward, result.mean_reward_se) == pytest.approx(
        (own.mean(), stats.sem(own))
    )


def test_contexts_are_learned():
    rng = np.random.default_rng(0)
    x, arms = rng.normal(size=1500), rng.choice([-1, 1], 1500)
    result = replay("ucb", arms, arms * x, contexts=pd.DataFrame({"x": x}), random_state=0)
    assert result.mean_reward == pytest.approx((2 / np.pi) ** 0.5, abs=0.07)


@pytest.mark.parametrize(("name", "policy"), [pair for pair in PAIRS if pair[0] != "max"])
def test_every_policy_and_belief_can_be_replayed(name, policy):
    contexts = np.arange(30.0)[:, None] if name in REFUSED else None
    result = replay(policy, ARMS * 10, [1] * 30, None, contexts, random_state=0, **SETTINGS[name])
    assert result.mean_reward == pytest.approx(1)


def test_a_log_that_cannot_be_trusted_draws_a_warning():
    with pytest.warns(UserWarning, match="Pass propensities"):
        replay("ucb", [0, 0, 0, 1] * 50, [1] * 200)
    with pytest.warns(UserWarning, match="floor"):
        replay(Last(), [0] + [1] * 50, [1] * 51, [0.001] + [0.999] * 50, random_state=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arms": [], "rewards": []}, "log is empty"),
        ({"arms": pd.Series(["a", None], dtype="string")}, "Row 1: The arm is missing"),
        ({"arms": np.array([1, np.nan])}, "Row 1: The arm is missing"),
        ({"rewards": [1, None]}, "Row 1: reward"),
        ({"rewards": [1]}, "each of the 2 pulls"),
        ({"propensities": [0.5, 0]}, "propensities must be .* above 0"),
        ({"propensities": [0.5, 50]}, "at most 1"),
        ({"propensities": [0.5, np.nan]}, "Row 1: propensities"),
        ({"belief": Linear()}, "needs contexts"),
        ({"policy": "softmax", "contexts": [[1], [2]]}, "cannot use a context"),
    ],
)
def test_a_bad_log_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        replay(**{"policy": "ucb", "arms": ["a", "b"], "rewards": [1, 0], **options})
