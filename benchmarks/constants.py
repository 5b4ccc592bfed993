"""Tells each of the scheduler's settings from its neighbours, in simulated time.

python -m benchmarks.constants [--runs 30] [NAME ...]

Each is halved and doubled. A cell holds the change in a problem's loss, in standard errors over
paired runs; positive is worse. A problem that a setting never changes is left out.
"""

import argparse
from dataclasses import fields
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.stats import uniform

from banditune import tune
from banditune.scheduling.settings import Settings
from benchmarks import generated
from benchmarks.replay import replay
from benchmarks.simulated import TRACKS, losses

# For these, what is halved and doubled is the distance from 1.
NEAR_ONE = ("slack", "refit_growth", "retune_growth", "level_ratio", "later_peak", "squeeze")
NEAR_ONE += ("caution", "shared_luck")


def grid(seed, measure, **settings):
    table = generated.crowded(np.random.default_rng(seed))
    winner, fits = replay(table, **settings)
    return fits if measure == "fits" else generated.shortfall(table, winner)


def loop(seed, **settings):
    """Tune a made-up training loop, in which a high first parameter starts fast and ends badly."""
    rng = np.random.default_rng(seed)
    centre, overfit = rng.random(3), rng.uniform(0.05, 0.4)

    def train(params):
        speed, *others = params.values()
        floor = overfit * speed + 0.1 * ((others - centre) ** 2).sum()
        return (-floor - np.exp(-epoch * (0.1 + speed)) for epoch in range(24))

    with patch("banditune.search.tuning.Settings", partial(Settings, **settings)):
        space = dict.fromkeys("abcd", uniform())
        return -tune(train, space, n_steps=24, max_steps=200, random_state=seed).best_score


def track(name, seed, **settings):
    return losses(name, seed, **settings).mean()


PROBLEMS = {name: partial(track, name) for name in TRACKS}
PROBLEMS |= {f"grid {m}": partial(grid, measure=m) for m in ("fits", "shortfall")} | {"loop": loop}


def run(problem, runs, **settings):
    # A few settings are read from the class, by code that has no search of its own.
    with patch.multiple(Settings, without=(), **settings):
        return np.array([problem(seed, **settings) for seed in range(runs)], float)


def neighbours(name):
    value = getattr(Settings, name)
    if name in NEAR_ONE:
        return [1 + factor * (value - 1) for factor in (0.5, 2)]
    return [max(value // 2, 1) if isinstance(value, int) else value / 2, 2 * value]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    names = [field.name for field in fields(Settings) if type(field.default) in (int, float)]
    parser.add_argument("names", nargs="*", default=names)
    parser.add_argument("--runs", type=int, default=30)
    args = parser.parse_args()
    usual = {name: run(problem, args.runs) for name, problem in PROBLEMS.items()}
    for name in args.names:
        for value in neighbours(name):
            cells = []
            for label, problem in PROBLEMS.items():
                # Two runs show whether the setting acts on this problem at all.
                if (run(problem, 2, **{name: value}) != usual[label][:2]).any():
                    change = run(problem, args.runs, **{name: value}) - usual[label]
                    error = change.std(ddof=1) / len(change) ** 0.5
                    cells.append(f"{label} {change.mean() / (error or 1):+.1f}")
            print(f"{name}={value:.4g}: {', '.join(cells) or 'no effect'}", flush=True)


if __name__ == "__main__":
    main()
