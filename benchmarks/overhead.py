"""What the scheduler itself costs, and how long each public call takes.

python -m benchmarks.overhead
"""

import subprocess
import sys
import time
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

from banditune import BanditSearchCV, plots
from banditune.tables.encoding import TableEncoder
from benchmarks.parallel import Sleeper, X
from benchmarks.replay import replay

POLICIES = ("thompson", "ucb", "successive_epsilon_greedy")


def seconds(call, *args):
    start = time.perf_counter()
    call(*args)
    return time.perf_counter() - start


def fixed_arms():
    """Replays have no fits to wait for, so all their time is scheduling."""
    for policy in POLICIES:
        costs = []
        for n_arms in (500, 5000):
            rng = np.random.default_rng(0)
            table = 1 + rng.normal(0, 0.02, (n_arms, 1)) + rng.normal(0, 0.01, (n_arms, 5))
            fits = replay(table, policy)[1]
            costs.append(min(seconds(replay, table, policy) for _ in range(3)) / fits * 1e6)
        print(f"{policy}: {costs[0]:.0f} µs a pull with 500 arms, {costs[1]:.0f} with 5,000")


def proposals():
    """Return a large search, having printed the time between fits early and late in it."""
    space = {"a": stats.uniform(), "b": stats.uniform()}
    search = BanditSearchCV(Sleeper(), space, n_iter=3000, random_state=0).fit(X)
    history = pd.DataFrame(search.history_)
    pause = history["elapsed"].diff() - history["fit_time"]
    for first in (0, 2000):
        during = history["arm"].cummax().between(first, first + 399)
        print(f"arms {first} to {first + 400}: {pause[during].mean() * 1e3:.2f} ms between fits")
    return search


def public_calls(search):
    for name in ("Bandit", "BanditSearchCV", "compare", "portfolio"):
        command = [sys.executable, "-c", f"from banditune import {name}"]
        print(f"import {name}: {seconds(subprocess.check_call, command):.2f} s")
    small = BanditSearchCV([Sleeper(a=a / 5) for a in range(5)]).fit(X)
    calls = {name: getattr(BanditSearchCV, name) for name in ("leaderboard", "to_optuna")}
    calls["notebook summary"] = lambda fitted: fitted._repr_html_()
    for name in ("plot_race", "plot_progress", "plot_allocation", "plot_beliefs"):
        calls[name] = lambda fitted, name=name: getattr(plots, name)(fitted).figure.canvas.draw()
    for name, call in calls.items():
        call(small)
        few, many = seconds(call, small), seconds(call, search)
        print(f"{name}: {few:.3f} s with 5 arms, {many:.3f} with 3,000")
        plt.close("all")
    for rows in (100_000, 1_000_000):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.normal(size=(rows, 8)))
        frame[8], frame[9] = (rng.integers(n, size=rows).astype(str) for n in (5, 500))
        taken = seconds(TableEncoder(regression=True).fit_transform, frame, frame[0])
        print(f"encoding {rows:,} rows for the portfolio: {taken:.2f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    fixed_arms()
    public_calls(proposals())
