"""What fits on samples of the rows are worth: the same searches with and without them."""

import argparse
import math
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from scipy.stats import loguniform
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from banditune import BanditSearchCV
from banditune.comparison.warming import warm_workers
from benchmarks.datasets import DATASETS
from benchmarks.speed.ablations import PARTS
from benchmarks.speed.report import table
from benchmarks.speed.tracks import as_loss, prefixed, scaled, set_up

ROWS, SECONDS = 10_000, 30
SETS = ["diamonds", "hotel_rates", "tv16"]
SEARCHES = {
    "with": nullcontext(),
    "without": patch("banditune.scheduling.explorer.MIN_ROWS", math.inf),
}


def svm(regression):
    space = {"C": loguniform(0.01, 100), "gamma": loguniform(1e-4, 1)}
    if not regression:
        return scaled(SVC()), prefixed("model", space)
    model = TransformedTargetRegressor(SVR(), transformer=StandardScaler())
    return scaled(model), prefixed("model__regressor", space | {"epsilon": loguniform(0.01, 1)})


def run(name, seed, known):
    contest, whole = set_up("b", name, seed, rows=ROWS)
    warm_workers(replace(contest, time_budget=SECONDS))
    regression, (_, test) = DATASETS[name].is_regression, whole.splits[0]
    scoring = contest.scoring if regression else "roc_auc"
    row = {"Set": name, "Starts": "known" if known else "unknown"}
    for label, change in SEARCHES.items():
        options = {"cv": contest.splits, "scoring": scoring, "random_state": seed}
        search = BanditSearchCV(*svm(regression), time_budget=SECONDS, **options)
        with change, nullcontext() if known else PARTS["starts"]:
            search.fit(contest.X, contest.y)
        scores = np.array([search.best_score_, search.score(whole.X[test], whole.y[test])])
        row[f"Loss {label}, cross-validated and held out"] = "{:.4g} / {:.4g}".format(
            *as_loss(scores, scoring)
        )
        row[f"Fits {label}"] = search.n_fits_
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.samples", description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(table([run(name, args.seed, known) for known in (False, True) for name in args.sets]))
