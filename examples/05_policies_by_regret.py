"""Compare policies by their regret on the ten-armed testbed. Writes regret.png."""

import matplotlib.pyplot as plt

from banditune import gaussian_testbed, simulate

POLICIES = ["greedy", "epsilon_greedy", "softmax", "ucb", "successive_epsilon_greedy", "thompson"]

figure, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
for policy in POLICIES:
    result = simulate(policy, gaussian_testbed(), n_steps=2000, n_runs=300, random_state=0)
    regret, error = result.regret, result.regret_se
    print(f"{policy:26} regret {regret[-1]:5.0f} ± {error[-1]:.0f}")
    steps = range(1, len(regret) + 1)
    ax.plot(steps, regret, label=policy)
    ax.fill_between(steps, regret - 2 * error, regret + 2 * error, alpha=0.2)

ax.set(xlabel="Pulls", ylabel="Cumulative regret (± 2 standard errors)", ylim=(0, 500))
figure.legend(loc="outside upper center", ncols=3)
figure.savefig("regret.png", dpi=120)
