"""Compare policies by their regret on the ten-armed testbed. Writes regret.png."""

from banditune import gaussian_testbed, simulate
from banditune.plots import plot_regret

POLICIES = ["greedy", "epsilon_greedy", "softmax", "ucb", "successive_epsilon_greedy", "thompson"]

results = {
    policy: simulate(policy, gaussian_testbed(), n_steps=2000, n_runs=300, random_state=0)
    for policy in POLICIES
}
for policy, result in results.items():
    print(f"{policy:26} regret {result.regret[-1]:5.0f} ± {result.regret_se[-1]:.0f}")

plot_regret(results).figure.savefig("regret.png", dpi=120)
