"""Races on grids against GridSearchCV.

python -m benchmarks.grids record    fit every grid in full, and store the score tables
python -m benchmarks.grids replay    run each policy on the stored tables, in seconds
python -m benchmarks.grids time      wall time of live searches, both at n_jobs=2
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from banditune import BanditSearchCV
from benchmarks.datasets import DATASETS, UNTUNED
from benchmarks.replay import replay
from benchmarks.speed.tracks import as_numbers, lightgbm, scaled, set_up

TABLES = Path(__file__).parent / "tables"
POLICIES = ("thompson", "ucb", "successive_epsilon_greedy")
# Its rows are in order of arrival.
TIME_SERIES = "hotel_rates"


def grids(regression):
    """Yield each grid's name, estimator, space and metrics."""
    rmse = ["neg_root_mean_squared_error"]
    tree = (DecisionTreeRegressor if regression else DecisionTreeClassifier)(random_state=0)
    space = {
        "max_depth": [3, 5, 8, 12, None],
        "min_samples_leaf": [1, 5, 15, 40],
        "max_features": [0.4, 0.7, None],
    }
    yield "tree", tree, space, rmse if regression else ["accuracy", "neg_brier_score"]
    space = {
        "learning_rate": [0.03, 0.07, 0.15, 0.3],
        "num_leaves": [4, 8, 16, 32],
        "min_child_samples": [5, 10, 25, 60],
    }
    boosting = lightgbm(regression, 0).set_params(n_estimators=40)
    yield "boosting", boosting, space, rmse if regression else ["accuracy", "neg_log_loss"]
    space = {"model__C": np.logspace(-2, 1.5, 8), "model__gamma": np.logspace(-3.5, 0, 8)}
    yield "svm", scaled(SVR() if regression else SVC()), space, rmse if regression else ["accuracy"]


def cases(sets):
    """Yield each data set with each grid."""
    for name in sets:
        regression = DATASETS[name].is_regression
        contest, _ = set_up("b", name, seed=0)
        y = scale(contest.y) if regression else contest.y
        for grid in grids(regression):
            yield name, contest.X, y, *grid


def record(sets):
    TABLES.mkdir(exist_ok=True)
    for name, X, y, grid, model, space, metrics in cases(sets):
        if (path := TABLES / f"{name}-{grid}.npz").exists():
            continue
        plans = {"5 folds": (X, y, 5), "10 folds": (X, y, 10)}
        if name == "leaf":
            # Its classes have too few rows for ten folds.
            del plans["10 folds"]
        if name == TIME_SERIES:
            frame, target = (part.iloc[::10] for part in DATASETS[name].load())
            ordered = as_numbers(frame, np.arange(len(frame)))
            plans["time splits"] = ordered, scale(target), TimeSeriesSplit(5)
        tables = {}
        for label, (rows, target, cv) in plans.items():
            search = GridSearchCV(model, space, scoring=metrics, cv=cv, refit=False)
            results = search.fit(rows, target).cv_results_
            for metric in metrics:
                folds = [results[f"split{k}_test_{metric}"] for k in range(search.n_splits_)]
                tables[f"{label},{metric}"] = np.column_stack(folds)
        np.savez_compressed(path, **tables)


def replay_all(sets, policies, seeds):
    rows = []
    for path in sorted(TABLES.glob("*.npz")):
        name = path.stem.partition("-")[0]
        for key, table in np.load(path).items() if name in sets else ():
            splits, metric = key.split(",")
            best = table[table.mean(axis=1).argmax()]
            error = best.std(ddof=1) / len(best) ** 0.5
            for policy, seed in ((p, s) for p in policies for s in range(seeds)):
                # Each seed deals the folds in another order, unless they follow time.
                order = np.roll(np.arange(len(best)), seed * (splits != "time splits"))
                arm, fits = replay(table[:, order], policy, seed, growing=splits == "time splits")
                shortfall = (best.mean() - table[arm].mean()) / error
                kind = "accuracy" if metric == "accuracy" else "smooth"
                part = "untuned" if name in UNTUNED else "tuning"
                rows.append((splits, kind, policy, part, name, fits / table.size, shortfall))
    columns = ["splits", "score", "policy", "sets", "set", "share of fits", "shortfall in SE"]
    frame = pd.DataFrame(rows, columns=columns)
    frame["same score"] = frame["shortfall in SE"] < 1e-9
    for keys in (["splits", "score", "policy"], ["splits", "sets"], ["splits", "set"]):
        print(frame.groupby(keys).mean(numeric_only=True).round(3).to_string(), end="\n\n")


def time_all(sets, policies):
    rows = []
    for name, X, y, grid, model, space, metrics in cases(sets):
        common = {"scoring": metrics[-1], "cv": 5, "n_jobs": 2}
        searches = {"grid": GridSearchCV(model, space, **common)} | {
            policy: BanditSearchCV(model, space, policy=policy, random_state=0, **common)
            for policy in policies
        }
        row = {"set": name, "model": grid}
        for label, search in searches.items():
            # The first searches start the workers, for both libraries alike.
            for _ in range(1 if rows else 2):
                start = time.perf_counter()
                search.fit(X, y)
                row[label] = time.perf_counter() - start
        rows.append(row)
    frame = pd.DataFrame(rows)
    for key in ("set", "model", lambda row: "all"):
        seconds = frame.groupby(key).sum(numeric_only=True)
        shares = seconds[list(policies)].div(seconds["grid"], axis=0)
        print(shares.assign(grid_seconds=seconds["grid"]).round(2).to_string(), end="\n\n")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=["record", "replay", "time"])
    parser.add_argument("--sets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--policies", nargs="+", default=POLICIES)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    if args.action == "record":
        record(args.sets)
    elif args.action == "replay":
        replay_all(args.sets, args.policies, args.seeds)
    else:
        time_all(args.sets, args.policies)


if __name__ == "__main__":
    main()
