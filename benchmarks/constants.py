"""Tells each of the scheduler's settings from its neighbours, in simulated time.

python -m benchmarks.constants                   every setting, halved and doubled
python -m benchmarks.constants step trend=0      only these; the second at this value

A cell holds the change in a measure, in standard errors over paired runs; positive is worse. Only
changes of two or more are shown.
"""

import argparse
from ast import literal_eval
from dataclasses import fields
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import uniform

from banditune import tune
from banditune.scheduling.pulls import Outcome, Score
from banditune.scheduling.settings import Settings
from banditune.space.dimensions import Range
from banditune.space.region import Hints, Region
from benchmarks import generated
from benchmarks.replay import replay
from benchmarks.simulated import TRACKS, Family, losses, simulate

# For these, what is halved and doubled is the distance from 1.
NEAR_ONE = {"slack", "refit_growth", "level_ratio", "later_peak", "squeeze"}
NEAR_ONE |= {"shared_luck", "headroom"}


def track(name, seed, **settings):
    *marks, held_out = losses(name, seed, **settings)
    return {"early": np.mean(marks[:2]), "late": np.mean(marks[2:]), "held-out": held_out}


def grids(seed, **settings):
    tables = [kind(np.random.default_rng(seed)) for kind in generated.KINDS[seed % 3 :: 3]]
    runs = [(table, *replay(table, **settings)) for table in tables]
    return {
        "fits": np.mean([fits / table.size for table, _, fits in runs]),
        "shortfall": np.mean([min(generated.shortfall(table, arm), 2) for table, arm, _ in runs]),
    }


def tuned(objective, seed, settings, **options):
    with patch("banditune.search.tuning.Settings", partial(Settings, **settings)):
        space = dict.fromkeys("abcd", uniform())
        return tune(objective, space, direction="minimize", random_state=seed, **options).best_score


def function(seed, **settings):
    """Tune a narrow valley that lies across the axes."""
    rng = np.random.default_rng(seed)
    centre, axes = rng.uniform(0.1, 0.9, 4), rng.normal(size=(4, 4))

    def depth(params):
        return np.log1p(((axes @ (list(params.values()) - centre)) ** 2).sum())

    return {"loss": np.log(tuned(depth, seed, settings, max_steps=40))}


def loop(seed, **settings):
    """Tune a training loop in which a high first parameter starts fast and ends badly."""
    rng = np.random.default_rng(seed)
    centre, overfit = rng.random(3), rng.uniform(0.05, 0.4)

    def train(params):
        speed, *others = params.values()
        floor = overfit * speed + 0.1 * ((others - centre) ** 2).sum()
        return (floor + np.exp(-epoch * (0.1 + speed)) for epoch in range(24))

    return {"loss": tuned(train, seed, settings, n_steps=24, max_steps=200)}


def many_rows(seed, **settings):
    """Search a slow booster that gains from a low rate, on one split."""
    rng = np.random.default_rng(seed)
    centre, travel, pace = rng.random(2), rng.lognormal(3, 0.5), rng.lognormal(4, 0.4)
    hints = Hints([(0.5, 0.5, 0.1, 200.0)], True, {3: 0.9}, True, 2, many_rows=True)
    axes = [Range(0.0, 1.0)] * 2
    axes += [Range(0.01, 0.5, log=True), Range(10, 2000, log=True, integer=True)]

    def job(pull):
        scores, sizes = [], [point[-1] for point in pull.points]
        for *x, rate, rounds in pull.points:
            off = np.log(rate * rounds / travel * (1 + rate))
            loss = 0.1 * ((x - centre) ** 2).sum() + 0.1 * rate + 0.01 * off**2
            scores.append(Score(-loss, fit_time=0.2 + rounds / pace))
            values, times = zip(*((s.value, s.fit_time) for s in scores), strict=True)
            if pull.watch and pull.watch.ends(sizes, values, times):
                break
        return Outcome(tuple(scores), scores[-1].fit_time, len(sizes) - len(scores))

    region = Region(axes, lambda: hints, 3)
    ledger, *_ = simulate(job, [region], [0], seed=seed, seconds=40, **settings)
    return {"loss": -ledger.belief.mean[ledger.finished].max()}


def many_workers(seed, **settings):
    """Try 30 arms on 16 workers."""
    family = Family(np.random.default_rng(seed), 3, known=False)

    def job(pull):
        return Outcome((Score(-family.losses(pull.point)[pull.fold]),), family.cost(pull.point))

    options = {"seed": seed, "size": 16, "arms": 30}
    ledger, workers, _ = simulate(job, [family.region()], **options, **settings)
    return {"loss": -ledger.belief.mean[ledger.finished].max(), "seconds": workers.time}


PROBLEMS = {name: partial(track, name) for name in TRACKS}
PROBLEMS["by fits"] = partial(track, "families", fits=120)
PROBLEMS |= {problem.__name__: problem for problem in (grids, function, loop)}
PROBLEMS |= {problem.__name__: problem for problem in (many_rows, many_workers)}


def run(problem, runs, **settings):
    # A few settings are read from the class, by code that has no search of its own.
    with patch.multiple(Settings, without=(), **settings):
        return pd.DataFrame(problem(seed, **settings) for seed in range(runs))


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
    parser.add_argument("settings", nargs="*", default=names, metavar="NAME[=VALUE]")
    parser.add_argument("--runs", type=int, default=30)
    args = parser.parse_args()
    usual = {name: run(problem, args.runs) for name, problem in PROBLEMS.items()}
    for name, _, given in (text.partition("=") for text in args.settings):
        for value in [literal_eval(given)] if given else neighbours(name):
            cells, acts_on = [], 0
            for label, problem in PROBLEMS.items():
                # Three runs show whether the setting acts on this problem at all.
                if not run(problem, 3, **{name: value}).equals(usual[label][:3]):
                    change = run(problem, args.runs, **{name: value}) - usual[label]
                    errors = change.mean() / change.sem()
                    cells += [f"{label} {k} {z:+.1f}" for k, z in errors.items() if abs(z) >= 2]
                    acts_on += 1
            print(f"{name}={value:.4g}, on {acts_on} problems: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
