"""The figures of docs/bandits.md: regret, the stopping rule, and speed beside river and MABWiser.

python -m benchmarks.bandits [testbed] [lottery] [errors] [servers] [pulls] [speed] [batches]
"""

import subprocess
import sys
import time

import numpy as np
from scipy import stats

from banditune import Bandit, gaussian_testbed, simulate
from banditune.beliefs import BetaBernoulli, Gaussian, MovingAverage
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


def play_testbed(policy, belief, mean, n_runs=2000):
    """Return the reward and the optimal share over steps 901 to 1,000."""
    result = simulate(policy, gaussian_testbed(mean=mean), 1000, n_runs, 0, belief=belief)
    return result.mean_reward[900:].mean(), result.optimal_share[900:].mean()


def prize(chance, mean):
    """Return an arm that pays nothing, but for a rare prize."""
    return stats.rv_discrete(values=([0, round(mean / chance)], [1 - chance, chance]))


def play_lottery(policy, chance):
    """Return the optimal share over steps 9,501 to 10,000, if the better arm pays only rarely."""
    arms = [stats.norm(1, 0.1), prize(chance, 2)]
    return simulate(policy, arms, 10_000, 200, 0).optimal_share[9500:].mean()


def experiment(arms, policy, max_pulls, seed, **options):
    """Pull SciPy distributions until `decided` names one. Return it, or None, and the pulls.

    It is asked after every pull up to 100, and then whenever the pulls have grown by 1%.
    """
    rng = np.random.default_rng(seed)
    stocks = [iter(arm.rvs(size=max_pulls, random_state=rng).tolist()) for arm in arms]
    bandit, look = Bandit(len(arms), policy, random_state=rng), 1
    for pulls in range(1, max_pulls + 1):
        arm = bandit.ask()
        bandit.tell(arm, next(stocks[arm]))
        if pulls >= look:
            look = pulls * 1.01
            if (winner := bandit.decided(**options)) is not None:
                return winner, pulls
    return None, max_pulls


def on_servers(policy, rates, seed, n_servers=8, n_visitors=250):
    """Run two equal arms on copies of a bandit, which is told their logs after each day.

    Both arms convert at the day's entry in `rates`. Return whether any day brought a decision, and
    the share of each day's traffic that went to the second arm.
    """
    rng = np.random.default_rng(seed)
    bandit, decided, shares = Bandit(2, policy, random_state=rng), False, []
    for rate in rates:
        text, shown = bandit.to_json(), []
        for _ in range(n_servers):
            copy = Bandit.from_json(text)
            copy.reseed(rng)
            shown += copy.ask_many(rng.poisson(n_visitors))
        bandit.tell_many(shown, rng.random(len(shown)) < rate)
        decided |= bandit.decided() is not None
        shares.append(np.mean(shown))
    return decided, np.array(shares)


def fixed_size(arms):
    """Return the pulls of a two-sided z-test of two arms at α = 0.05, with a power of 80%."""
    z = stats.norm.ppf(0.975) + stats.norm.ppf(0.8)
    return round(
        2 * z**2 * (arms[0].var() + arms[1].var()) / (arms[0].mean() - arms[1].mean()) ** 2
    )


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
    return min(seconds) / N_PULLS * 1e6


def batch_seconds(arms, rewards, contexts=None, **options):
    """Return the least CPU time that `tell_many` and MABWiser's `fit` take, in turns."""
    from mabwiser.mab import MAB, LearningPolicy

    names = np.unique(arms).tolist()
    rule = LearningPolicy.UCB1() if contexts is None else LearningPolicy.LinUCB()
    seconds = np.zeros((REPEATS, 2))
    for row in seconds:
        for side, call in enumerate([Bandit(names, **options).tell_many, MAB(names, rule).fit]):
            start = time.process_time()
            call(arms, rewards, contexts)
            row[side] = time.process_time() - start
    return seconds.min(axis=0)


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def testbed():
    print_row("Policy", "Reward", "Expected", "Optimal pulls", "Expected", "CPU seconds")
    for name, policy, belief, mean, expected_reward, expected_share in TESTBED:
        start = time.process_time()
        reward, share = play_testbed(policy, belief, mean)
        seconds = time.process_time() - start
        rewards = f"{reward:.2f}", f"{expected_reward:.2f}"
        print_row(name, *rewards, f"{share:.0%}", f"{expected_share:.0%}", f"{seconds:.2f}")


def lottery():
    print_row("Chance of a prize", "Thompson", "UCB")
    for chance in 0.2, 0.05, 0.02, 0.01:
        shares = [play_lottery(policy, chance) for policy in ("thompson", "ucb")]
        print_row(str(chance), *(f"{share:.0%}" for share in shares))


def errors(n_runs=200):
    """No arm is better than another here, so every decision counts as an error."""
    policies = "uniform", "thompson", "epsilon_greedy"
    print_row("Equal arms", *policies)
    for name, (arms, bounds) in {
        "Two rates of 30%": ([stats.bernoulli(0.3)] * 2, None),
        "Five rates of 5%": ([stats.bernoulli(0.05)] * 5, None),
        "Steady, and widely spread": ([stats.uniform(9, 2), stats.uniform(0, 20)], (0, 20)),
        "Steady, and a prize in 0.5%": ([stats.uniform(0.9, 0.2), prize(0.005, 1)], (0, 200)),
    }.items():
        runs = [
            [experiment(arms, p, 1000, s, bounds=bounds)[0] for s in range(n_runs)]
            for p in policies
        ]
        print_row(name, *(f"{1 - winners.count(None) / n_runs:.1%}" for winners in runs))


def servers(n_runs=40, n_days=14):
    """Every decision is an error here too. The rate is 4%, or is drawn each day from 2% to 6%."""
    print_row("Policy", "Steady rate", "Daily rate", "Daily rate, one server", "Busier arm's share")
    daily = np.random.default_rng(0).uniform(0.02, 0.06, (n_runs, n_days))
    for policy in NAMES:
        cells = []
        for rates, n_servers in (np.full_like(daily, 0.04), 8), (daily, 8), (daily, 1):
            runs = [
                on_servers(policy, days, seed, n_servers, 1000 // n_servers)
                for seed, days in enumerate(rates)
            ]
            decided, shares = map(np.array, zip(*runs, strict=True))
            cells.append(f"{decided.mean():.1%}")
            if n_servers > 1:
                busier = np.maximum(shares, 1 - shares).mean()
        print_row(policy, *cells, f"{busier:.0%}")


def pulls(n_runs=40, limit=20):
    """Each policy comes with its tolerance, as a share of the gap between the arms."""
    policies = ("uniform", 0), ("epsilon_greedy", 0), ("thompson", 0), ("thompson", 0.5)
    print_row("Arms", "Fixed size", *(f"{name}, {share}" for name, share in policies), "Wrong")
    normal = [stats.truncnorm(-4, 4, mean) for mean in (0, 0.2, 1)]
    for name, (arms, bounds) in {
        "Rates of 20% and 40%": ([stats.bernoulli(0.2), stats.bernoulli(0.4)], None),
        "Rates of 5% and 10%": ([stats.bernoulli(0.05), stats.bernoulli(0.1)], None),
        "Normal, 0.2 σ apart": ([normal[0], normal[1]], (-5, 5)),
        "Normal, 1 σ apart": ([normal[0], normal[2]], (-5, 5)),
    }.items():
        size, cells, wrong = fixed_size(arms), [], 0
        most = max(limit * size, 5000)
        for policy, share in policies:
            tolerance = share * (arms[1].mean() - arms[0].mean())
            options = {"tolerance": tolerance, "bounds": bounds}
            runs = [experiment(arms, policy, most, seed, **options) for seed in range(n_runs)]
            winners, used = zip(*runs, strict=True)
            wrong += winners.count(0)
            median = np.median(used)
            cells.append(
                f"{median:.0f} ({median / size:.1f}×)" if median < most else f"over {most}"
            )
        print_row(name, str(size), *cells, str(wrong))


def speed():
    print_row("Ask plus tell, µs", "banditune", "river", "MABWiser", "Ratio to river")
    for name, policy, belief, (in_river, settings), in_mabwiser in [
        ("ε-greedy", "epsilon_greedy", None, ("EpsilonGreedy", {"epsilon": 0.1}), "EpsilonGreedy"),
        ("UCB", "ucb", None, ("UCB", {"delta": 1}), "UCB1"),
        ("UCB, known noise", "ucb", Gaussian(), ("UCB", {"delta": 1}), "UCB1"),
        (
            "Thompson, Beta",
            "thompson",
            BetaBernoulli(),
            ("ThompsonSampling", {}),
            "ThompsonSampling",
        ),
    ]:
        times = [
            microseconds(ours, policy, belief=belief),
            microseconds(river, in_river, **settings),
            microseconds(mabwiser, in_mabwiser),
        ]
        print_row(name, *(f"{number:.1f}" for number in [*times, times[0] / times[1]]))
    for name in NAMES:
        print_row(name, f"{microseconds(ours, name):.1f}")
    print_row('objective="max"', f"{microseconds(ours, 'thompson', objective='max'):.1f}")
    script = "import time; from banditune import Bandit; print(f'{time.process_time():.2f} s')"
    print_row("Import", subprocess.check_output([sys.executable, "-c", script], text=True).strip())


def batches(n_rows=1_000_000):
    rng = np.random.default_rng(0)
    arms, rewards = rng.integers(N_ARMS, size=n_rows), rng.integers(2, size=n_rows)
    names, contexts = np.char.add("arm ", arms.astype("U2")), rng.normal(size=(n_rows, 10))
    print_row("A million rows, seconds", "banditune", "MABWiser", "Ratio of rates")
    for name, (ours, theirs) in {
        "Default belief": batch_seconds(arms, rewards),
        "Default belief, arms named by strings": batch_seconds(names, rewards),
        "BetaBernoulli": batch_seconds(arms, rewards, belief=BetaBernoulli()),
        "MovingAverage": batch_seconds(arms, rewards, belief=MovingAverage()),
        "10 features": batch_seconds(arms, rewards, contexts),
        "10 features, arms named by strings": batch_seconds(names, rewards, contexts),
    }.items():
        print_row(name, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}")


if __name__ == "__main__":
    makers = testbed, lottery, errors, servers, pulls, speed, batches
    tables = {table.__name__: table for table in makers}
    for wanted in sys.argv[1:] or tables:
        tables[wanted]()
