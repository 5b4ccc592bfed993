"""LightGBM under other names, so that a search can know nothing about it."""

from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

REAL_NAMES = {
    "rounds": "n_estimators",
    "rate": "learning_rate",
    "leaves": "num_leaves",
    "leaf_rows": "min_child_samples",
    "columns": "colsample_bytree",
}


class Opaque(BaseEstimator):
    def __init__(self, rounds=100, rate=0.1, leaves=31, leaf_rows=20, columns=1.0, seed=0):
        self.rounds, self.rate, self.leaves = rounds, rate, leaves
        self.leaf_rows, self.columns, self.seed = leaf_rows, columns, seed

    def fit(self, X, y):
        params = {real: getattr(self, name) for name, real in REAL_NAMES.items()}
        self.model_ = self.kind(**params, random_state=self.seed, n_jobs=1, verbose=-1).fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


class OpaqueRegressor(RegressorMixin, Opaque):
    kind = LGBMRegressor


class OpaqueClassifier(ClassifierMixin, Opaque):
    kind = LGBMClassifier

    @property
    def classes_(self):
        return self.model_.classes_

    def predict_proba(self, X):
        return self.model_.predict_proba(X)
