"""Estimates of a winner's score on new data, against its score on held-out rows.

python -m benchmarks.selection_bias        takes about ten minutes, and prints the table

An SVM and a tree are searched on a sample of each set, for AUC, accuracy or R². The winner is
refitted and scored on up to 4,000 other rows. Errors are in hundredths of the score.
"""

import argparse
import warnings
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import loguniform, randint, uniform
from sklearn.model_selection import KFold, RepeatedKFold
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from banditune import BanditSearchCV
from benchmarks.datasets import DATASETS

COLUMNS, HELD_OUT = 30, 4000
SCORING = {"binary": "roc_auc", "multiclass": "accuracy", "regression": "r2"}
SVM = {"C": loguniform(0.1, 30), "gamma": loguniform(1e-3, 1)}
TREE = {
    "max_depth": randint(1, 12),
    "min_samples_leaf": randint(1, 30),
    "max_features": uniform(0.1, 0.9),
}
NOISE = "200 rows, shuffled labels"
# The rows, the splits and the fits.
CASES = {
    "200 rows": (200, 5, 100),
    "1,000 rows": (1000, 5, 100),
    "200 rows, 3 × 5 folds": (200, RepeatedKFold(n_repeats=3, random_state=0), 150),
    "400 rows, 20 folds": (400, KFold(20), 200),
    NOISE: (200, 5, 100),
}


@cache
def load(name):
    frame, y = DATASETS[name].load()
    X = pd.get_dummies(frame, dtype=float)
    X = X.sample(min(COLUMNS, X.shape[1]), axis=1, random_state=0)
    y = scale(y) if DATASETS[name].is_regression else pd.factorize(y)[0]
    return scale(X.fillna(X.median())), y


def estimates(search):
    """Return the search's own two estimates, and three others from its table of folds."""
    folds, best = range(search.n_splits_), search.best_score_
    table = np.column_stack([search.cv_results_[f"split{fold}_test_score"] for fold in folds])
    own, finished = table[search.best_index_], table[np.isfinite(table).all(axis=1)]
    chosen = (finished.sum(axis=1, keepdims=True) - finished).argmax(axis=0)
    return {
        "`best_score_`": best,
        "`corrected_score_`": search.corrected_score_,
        "Less one standard error": best - own.std(ddof=1) / np.sqrt(len(own)),
        "Less the gap to each fold's best": best - np.mean(np.nanmax(table, axis=0) - own),
        "Chosen again without each fold": finished[chosen, folds].mean(),
    }


def errors(case, name, seed):
    (rows, cv, fits), data, (X, y) = CASES[case], DATASETS[name], load(name)
    rng = np.random.default_rng(seed)
    y = rng.permutation(y) if case == NOISE else y
    train, test = np.split(rng.permutation(len(y))[: rows + HELD_OUT], [min(rows, len(y) * 2 // 3)])
    svm, tree = (
        (SVR, DecisionTreeRegressor) if data.is_regression else (SVC, DecisionTreeClassifier)
    )
    search = BanditSearchCV(
        [(svm(), SVM), (tree(random_state=0), TREE)],
        scoring=SCORING[data.task],
        cv=cv,
        max_fits=fits,
        random_state=seed,
        keep_predictions=True,
    ).fit(X[train], y[train])
    held_out = search.score(X[test], y[test])
    return {label: 100 * (value - held_out) for label, value in estimates(search).items()}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--sets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10, 15))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    runs = {}
    for key in product(CASES, args.sets, args.seeds):
        try:
            runs[key] = errors(*key)
        except ValueError as error:
            # A small fold may lack a rare class, and then has no AUC.
            print(f"Left out {key}: {str(error).splitlines()[0]}")
    table = pd.DataFrame(runs).T
    print("Mean size of the error, with the mean error in brackets.\n")
    print("| Search | Runs |", " | ".join(table), "|")
    print("|---" * (table.shape[1] + 2) + "|")
    for case, group in [*table.groupby(level=0, sort=False), ("All", table)]:
        cells = (f"{group[label].abs().mean():.1f} ({group[label].mean():+.1f})" for label in group)
        print(f"| {case} | {len(group)} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
