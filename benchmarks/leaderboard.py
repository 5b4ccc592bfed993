"""How often `leaderboard()` calls an arm worse when all arms are equally good.

python -m benchmarks.leaderboard [runs]

Every run draws new data in which blocks of columns are interchangeable. Each arm is the same real
model on a block of its own, so by symmetry none is better than another.
"""

import sys

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier

from banditune import BanditSearchCV

BLOCK = 3
N_SPLITS = 5
MODELS = {
    "tree": lambda: DecisionTreeClassifier(random_state=0),
    "LDA": LinearDiscriminantAnalysis,
    "ridge": Ridge,
}
# The model, rows, arms, the policy, and the share of the runs to spend on it.
CASES = [
    ("tree", 200, 2, "thompson", 1),
    ("tree", 200, 2, "uniform", 1),
    ("LDA", 60, 2, "thompson", 1),
    ("ridge", 200, 2, "thompson", 1),
    ("tree", 200, 10, "thompson", 0.25),
    ("tree", 200, 10, "uniform", 0.25),
    ("ridge", 200, 10, "thompson", 0.25),
    ("tree", 200, 50, "thompson", 0.1),
    ("tree", 200, 50, "uniform", 0.1),
]


class OnBlock(BaseEstimator):
    """A model that sees one block of columns, scored by accuracy or by negated squared error."""

    def __init__(self, model="tree", block=0):
        self.model = model
        self.block = block

    def fit(self, X, y):
        self.fitted_ = MODELS[self.model]().fit(self._columns(X), y)
        return self

    def score(self, X, y):
        predicted = self.fitted_.predict(self._columns(X))
        return -np.mean((predicted - y) ** 2) if self.model == "ridge" else np.mean(predicted == y)

    def _columns(self, X):
        return X[:, BLOCK * self.block : BLOCK * (self.block + 1)]


def called_worse(model, n_rows, n_arms, policy, n_runs):
    """Return whether each loser was called worse, in rank order: shape (n_runs, n_arms - 1)."""
    calls = []
    for seed in range(n_runs):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=n_rows) if model == "ridge" else rng.integers(2, size=n_rows)
        X = y[:, None] + rng.normal(size=(n_rows, BLOCK * n_arms))
        search = BanditSearchCV(
            OnBlock(model),
            {"block": list(range(n_arms))},
            policy=policy,
            cv=N_SPLITS,
            refit=False,
            random_state=seed,
        )
        with config_context(assume_finite=True, skip_parameter_validation=True):
            search.fit(X, y)
        # With no tolerance, no arm escapes "worse" by being equivalent.
        verdicts = search.leaderboard(tolerance=0, top=None)["verdict"]
        calls.append([verdict == "worse" for verdict in verdicts[1:]])
    return np.array(calls)


def main(n_runs=300):
    print("| Model | Rows | Arms | Policy | Runs | Runs with any `worse` |")
    print("|---|---|---|---|---|---|")
    for model, n_rows, n_arms, policy, share in CASES:
        worse = called_worse(model, n_rows, n_arms, policy, max(round(share * n_runs), 1))
        rate = worse.any(axis=1).mean()
        print(f"| {model} | {n_rows} | {n_arms} | {policy} | {len(worse)} | {rate:.1%} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
