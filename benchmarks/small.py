"""Held-out loss on very few rows: ``cv="auto"`` against Optuna's TPE on five folds.

python -m benchmarks.small        runs what is missing, in about five minutes, and prints the table
"""

import argparse
import json
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd

from banditune import BanditSearchCV
from banditune.comparison.holdout import held_out_score
from banditune.comparison.runs import Finish
from banditune.comparison.tpe import TPE
from banditune.comparison.trials import run_trials
from benchmarks.datasets import DATASETS, UNTUNED
from benchmarks.speed.tracks import set_up

FOLDER = Path(__file__).parent / "runs" / "small"
ROWS, SECONDS = 150, 10


def ours(contest, seconds):
    options = {"scoring": contest.scoring, "random_state": contest.seed, "refit": False}
    search = BanditSearchCV(contest.estimators, cv="auto", time_budget=seconds, **options)
    search.fit(contest.X, contest.y)
    took = search.history_[-1]["elapsed"]
    return Finish(took, search.n_fits_, search.best_score_, search.best_name_, search.best_params_)


def run(track, name, seed):
    contest, whole = set_up(track, name, seed, rows=ROWS)
    tpe = run_trials(TPE, replace(contest, time_budget=SECONDS), killable=False).winner
    winners = {"tpe": tpe, "quarter": ours(contest, SECONDS / 4), "whole": ours(contest, SECONDS)}
    losses = {label: -held_out_score(whole, winner) for label, winner in winners.items()}
    return losses | {"track": track, "seconds": winners["whole"].seconds}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--sets", nargs="+", choices=DATASETS, default=UNTUNED)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    args, rows = parser.parse_args(), []
    FOLDER.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for seed, name, track in product(args.seeds, args.sets, "ab"):
        if not (path := FOLDER / f"{track}-{name}-{seed}.json").exists():
            path.write_text(json.dumps(run(track, name, seed)))
        rows.append(json.loads(path.read_text()))
    runs = pd.DataFrame(rows)
    print("| Track | Runs | Quarter of the budget | Whole budget | Seconds used |")
    print("|---" * 5 + "|")
    for track, group in [*runs.groupby("track"), ("Both", runs)]:
        excess = [100 * (group[label] / group.tpe - 1) for label in ("quarter", "whole")]
        cells = " | ".join(f"{values.mean():+.1f}% ± {values.sem():.1f}%" for values in excess)
        print(f"| {track} | {len(group)} | {cells} | {group.seconds.mean():.1f} |")


if __name__ == "__main__":
    main()
