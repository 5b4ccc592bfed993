from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from banditune import Bandit, simulate
from banditune.beliefs import BetaBernoulli
from banditune.testbeds import Turn

both_policies = pytest.mark.parametrize("policy", ["thompson", "ucb"])


@dataclass
class Lottery:
    """Steady arms worth up to 1, and a last one worth 2 that pays only now and then."""

    chance: float
    n_arms: int = 2
    noise: float = 0.0
    contextual: bool = False

    def turns(self, n_runs, rng):
        means = np.append(np.linspace(1, 0.5, self.n_arms - 1), 2)

        def pull(index):
            prize = 2 / self.chance * (rng.random(n_runs) < self.chance)
            noise = rng.standard_normal(n_runs)
            steady = means[index] + 0.1 * noise
            return np.where(index == self.n_arms - 1, prize + self.noise * noise, steady)

        while True:
            context = rng.normal(size=(n_runs, 1)) if self.contextual else None
            yield Turn(np.tile(means, (n_runs, 1)), pull, context)


@both_policies
@pytest.mark.parametrize(
    "arms",
    [Lottery(0.05), Lottery(0.1, noise=0.2), Lottery(0.2, 4), Lottery(0.1, contextual=True)],
    ids=str,
)
def test_an_arm_that_pays_rarely_but_well_is_found(arms, policy):
    assert simulate(policy, arms, 3000, 60, 0).optimal_share[-300:].mean() > 0.85


@both_policies
def test_rare_clicks_cost_about_what_they_do_under_the_beta_belief(policy):
    coins = [stats.bernoulli(rate) for rate in (0.01, 0.02, 0.05)]
    default = simulate(policy, coins, 2000, 100, 0)
    beta = simulate(policy, coins, 2000, 100, 0, belief=BetaBernoulli())
    assert default.regret[-1] < 1.25 * beta.regret[-1]


@pytest.mark.parametrize("n", [5, 20, 100])
def test_the_posterior_covers_every_rate_of_success(n):
    intervals = []
    for wins in range(n + 1):
        bandit = Bandit(1)
        for pull in range(n):
            bandit.tell(0, pull < wins)
        intervals.append(bandit.posterior(0).interval(0.95))
    low, high = np.transpose(intervals)
    rates = np.linspace(0.002, 0.998, 200)[:, None]
    coverage = stats.binom.pmf(np.arange(n + 1), n, rates) * ((low <= rates) & (rates <= high))
    assert coverage.sum(axis=1).min() > 0.92


@both_policies
@pytest.mark.parametrize("context", [None, [1.0]])
def test_no_scale_or_offset_of_clicks_changes_a_choice(policy, context):
    def asked(unit, offset):
        bandit, arms = Bandit(3, policy, random_state=0), []
        for luck in np.random.default_rng(0).random(150):
            arms.append(arm := bandit.ask(context))
            bandit.tell(arm, offset + unit * (luck < 0.05 * (arm + 1)), context=context)
        return arms

    expected = asked(1, 0)
    for unit, offset in (1e-300, 0), (1e300, -1e300), (1, 1e4), (0.01, -7):
        assert asked(unit, offset) == expected
