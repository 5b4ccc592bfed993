"""Run a conversion test from its first day's log to a decision. Writes experiment.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from banditune import Bandit, replay
from banditune.beliefs import BetaBernoulli

# The true rates, which only the made-up visitors know.
RATES = {"old page": 0.040, "short form": 0.046, "video": 0.030, "one click": 0.058}
VISITORS = 3000  # A day.
TOLERANCE = 0.003  # A page that converts this much less than the best would do as well.
rng = np.random.default_rng(0)


def serve(pages):
    log = pd.DataFrame({"page": pages})
    return log.assign(bought=rng.random(len(log)) < log.page.map(RATES))


# On the first day, three pages were shown at random.
log = serve(rng.choice(["old page", "short form", "video"], VISITORS))
for policy in "uniform", "thompson":
    result = replay(policy, log.page, log.bought, random_state=0)
    print(f"{policy} would have earned {result.mean_reward:.1%} ± {result.mean_reward_se:.1%}")

bandit = Bandit(["old page", "short form", "video"], belief=BetaBernoulli(), random_state=0)
bandit.tell_many(log.page, log.bought)
saved = Path("experiment.json")
saved.write_text(bandit.to_json())
traffic, chances = {1: log.page.value_counts()}, {1: bandit.probability_best()}

# Each later day is a job of its own, which starts from the file.
for day in range(2, 61):
    bandit = Bandit.from_json(saved.read_text())
    if day == 4:
        bandit.add_arm("one click")
    # Thompson sampling starves the arms that trail, so a fifth of the visitors are split evenly.
    even = rng.choice(bandit.active_arms, VISITORS // 5).tolist()
    log = serve(even + bandit.ask_many(VISITORS - len(even)))
    bandit.tell_many(log.page, log.bought)
    saved.write_text(bandit.to_json())
    traffic[day], chances[day] = log.page.value_counts(), bandit.probability_best()
    if (winner := bandit.decided(alpha=0.05, tolerance=TOLERANCE)) is not None:
        break

print(f"Day {day}: decided on {winner!r}.")
columns = {"visitors": bandit.counts, "rate": bandit.values, "loss": bandit.expected_loss()}
print(pd.DataFrame(columns).round(4))

figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(8, 6), layout="constrained")
top.set(title=f"Decided on {winner!r} on day {day}", ylabel="Chance of being best")
bottom.set(xlabel="Day", ylabel="Visitors", xticks=list(traffic))
chance, visitors, below = pd.DataFrame(chances).T, pd.DataFrame(traffic).T.fillna(0), 0
for page in RATES:
    top.plot(chance[page], marker=".", label=page)
    bottom.bar(visitors.index, visitors[page], bottom=below)
    below = below + visitors[page]
top.legend()
figure.savefig("experiment.png", dpi=120)
