"""The ten-armed testbed, rare rewards, and the cost of ask plus tell beside river and MABWiser.

python -m benchmarks.bandits
"""

import time

import numpy as np
from scipy import stats

from banditune import Bandit, gaussian_testbed, simulate
from banditune.beliefs import BetaBernoulli, MovingAverage
from banditune.policies import NAMES, UCB, EpsilonGreedy, Greedy, Softmax

N_ARMS = 10
N_PULLS = 2000
REPEATS = 5

# Name, policy, belief, the mean of the true values, and the expected reward and optimal share.
TESTBED = [
    ("greedy", Greedy(), None, 0, 1.02, 0.35),
    ("ε = 0.01", EpsilonGreedy(0.01), None, 0, 1.29, 0.58),
    ("ε = 0.1", EpsilonGreedy(0.1), None, 0, 1.37, 0.80),
    ("greedy, initial value 5, step 0.1", Greedy(), MovingAverage(0.1, initial=5), 0, 1.50, 0.86),
    ("UCB, c = 2", UCB(2), None, 0, 1.48, 0.86),
    ("gradient, values around 4, baseline", Softmax(0.1), None, 4, 5.50, 0.85),
    ("the same, no baseline", Softmax(0.1, baseline=False), None, 4, 5.22, 0.51),
]


def play_testbed(policy, belief, mean, seed=0):
    """Return the reward and the optimal share over steps 901 to 1,000 of 2,000 runs."""
    result = simulate(policy, gaussian_testbed(mean=mean), 1000, 2000, seed, belief=belief)
    return result.mean_reward[900:].mean(), result.optimal_share[900:].mean()


def play_lottery(policy, chance):
    """Return the optimal share over steps 9,501 to 10,000, if the better arm pays only rarely."""
    rare = stats.rv_discrete(values=([0, round(2 / chance)], [1 - chance, chance]))
    return simulate(policy, [stats.norm(1, 0.1), rare], 10_000, 200, 0).optimal_share[9500:].mean()


def ours(policy, **options):
    bandit = Bandit(N_ARMS, policy, random_state=0, **options)
    return bandit.ask, bandit.tell


def river(name, **options):
    from river import bandit, proba

    if name == "ThompsonSampling":
        options["reward_obj"] = proba.Beta()
    policy, arms = getattr(bandit, name)(seed=0, **options), list(range(N_ARMS))
    return lambda: policy.pull(arms), policy.update


def mabwiser(name, **options):
    from mabwiser.mab import MAB, LearningPolicy

    arms = list(range(N_ARMS))
    model = MAB(arms, getattr(LearningPolicy, name)(**options), seed=0)
    model.fit(arms, [0] * N_ARMS)
    return model.predict, lambda arm, reward: model.partial_fit([arm], [reward])


def microseconds(make, *args, **options):
    """Return the CPU time of one ask plus one tell of a 0/1 reward, at best of several tries."""
    draws = np.random.default_rng(0).random((N_PULLS, N_ARMS))
    table = (draws < np.linspace(0.1, 0.6, N_ARMS)).astype(int).tolist()
    seconds = []
    for _ in range(REPEATS):
        ask, tell = make(*args, **options)
        start = time.process_time()
        for rewards in table:
            arm = ask()
            tell(arm, rewards[arm])
        seconds.append(time.process_time() - start)
    return f"{min(seconds) / N_PULLS * 1e6:.0f}"


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    print_row("Policy", "Reward", "Expected", "Optimal pulls", "Expected", "CPU seconds")
    for name, policy, belief, mean, expected_reward, expected_share in TESTBED:
        start = time.process_time()
        reward, share = play_testbed(policy, belief, mean)
        seconds = time.process_time() - start
        rewards = f"{reward:.2f}", f"{expected_reward:.2f}"
        print_row(name, *rewards, f"{share:.0%}", f"{expected_share:.0%}", f"{seconds:.2f}")

    print_row("Chance of a prize", "Thompson", "UCB")
    for chance in 0.2, 0.05, 0.02, 0.01:
        shares = [play_lottery(policy, chance) for policy in ("thompson", "ucb")]
        print_row(str(chance), *(f"{share:.0%}" for share in shares))

    print_row("Ask plus tell, µs", "banditune", "river", "MABWiser")
    print_row(
        "ε-greedy",
        microseconds(ours, "epsilon_greedy"),
        microseconds(river, "EpsilonGreedy", epsilon=0.1),
        microseconds(mabwiser, "EpsilonGreedy", epsilon=0.1),
    )
    print_row(
        "UCB",
        microseconds(ours, "ucb"),
        microseconds(river, "UCB", delta=1),
        microseconds(mabwiser, "UCB1"),
    )
    print_row(
        "Thompson, Beta",
        microseconds(ours, "thompson", belief=BetaBernoulli()),
        microseconds(river, "ThompsonSampling"),
        microseconds(mabwiser, "ThompsonSampling"),
    )
    for name in NAMES:
        print_row(name, microseconds(ours, name))
    print_row('objective="max"', microseconds(ours, "thompson", objective="max"))


if __name__ == "__main__":
    main()
