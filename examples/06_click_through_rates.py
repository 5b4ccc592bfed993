"""Watch three Beta posteriors sharpen under Thompson sampling. Writes posteriors.png."""

import matplotlib.pyplot as plt
import numpy as np

from banditune import Bandit
from banditune.beliefs import BetaBernoulli

RATES = {"red": 0.1, "green": 0.2, "blue": 0.4}

rng = np.random.default_rng(1)
bandit = Bandit(RATES, policy="thompson", belief=BetaBernoulli(), random_state=0)
figure, axes = plt.subplots(1, 3, figsize=(11, 3.5), sharey=True, layout="constrained")
grid = np.linspace(0, 1, 500)

for ax, visitors in zip(axes, [20, 200, 1000], strict=True):
    while sum(bandit.counts.values()) < visitors:
        button = bandit.ask()
        bandit.tell(button, rng.random() < RATES[button])
    print(f"After {visitors} visitors: {bandit.counts}")
    for button, rate in RATES.items():
        label = f"{button}, shown {bandit.counts[button]} times"
        ax.plot(grid, bandit.posterior(button).pdf(grid), color=f"tab:{button}", label=label)
        ax.axvline(rate, color=f"tab:{button}", linestyle=":")
    ax.set(title=f"{visitors} visitors", xlabel="Click-through rate (dotted: true)")
    ax.legend(loc="upper right", fontsize="small")

axes[0].set_ylabel("Posterior density")
figure.savefig("posteriors.png", dpi=120)
print("Best button:", bandit.best_arm)
