"""Shared work never changes a score, whatever a booster's parameters."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from tests.objectives.fresh import assert_scores_are_fresh
from tests.search.fakes import search

X, y = make_classification(
    120, 5, n_informative=3, n_classes=3, n_clusters_per_class=1, random_state=0
)
TARGETS = {"binary": y % 2, "multiclass": y, "regression": np.exp(X[:, 0] / 2) + y}
WEIGHTS = np.random.default_rng(0).exponential(size=120)


class OneSplit:
    def split(self, X, y, groups=None):
        yield np.arange(30, 120), np.arange(30)

    def get_n_splits(self, *data):
        return 1


SAMPLING = {"learning_rate": [0.05, 0.9], "subsample": [0.3, 0.7], "colsample_bytree": [0.2, 0.7]}
# For each booster: its classes, fixed parameters, values to draw, and more of those for regression.
BOOSTERS = {
    "lightgbm": (
        (LGBMClassifier, LGBMRegressor),
        {"verbose": -1, "n_jobs": 1, "subsample_freq": 1, "min_child_samples": 8},
        SAMPLING
        | {
            "subsample_freq": [0, 3],
            "min_child_samples": [2, 14, 60],
            "min_child_weight": [3, 8],
            "min_split_gain": [1, 6],
            "reg_alpha": [4],
            "max_bin": [7],
            "extra_trees": [True],
            "path_smooth": [5],
            "is_unbalance": [True],
        },
        {"objective": ["l1", "poisson", "quantile"]},
    ),
    "xgboost": (
        (XGBClassifier, XGBRegressor),
        {"n_jobs": 1, "max_depth": 2},
        SAMPLING
        | {
            "min_child_weight": [0, 30],
            "gamma": [5],
            "num_parallel_tree": [2],
            "tree_method": ["exact", "approx"],
            "colsample_bylevel": [0.5],
        },
        {"objective": ["reg:pseudohubererror", "count:poisson"]},
    ),
    "histogram": (
        (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
        {"max_depth": 2, "n_iter_no_change": 2},
        {
            "learning_rate": [0.9],
            "min_samples_leaf": [2, 60],
            "max_features": [0.3],
            "early_stopping": [True],
            "validation_fraction": [None, 0.3],
        },
        {"loss": ["absolute_error", "poisson"]},
    ),
    "boosting": (
        (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor),
        {"max_depth": 2},
        {
            "learning_rate": [0.9],
            "subsample": [0.5],
            "max_features": [0.3],
            "min_impurity_decrease": [5],
            "n_iter_no_change": [1],
        },
        {"loss": ["absolute_error", "huber"]},
    ),
}


def some_of(values):
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in values.items()})


def check(name, task, params, own_scorer, piped, weighted):
    classes, fixed, *_ = BOOSTERS[name]
    model = classes[task == "regression"](random_state=0, **fixed | params)
    size = "max_iter" if name == "histogram" else "n_estimators"
    if piped:
        model, size = Pipeline([("scale", StandardScaler()), ("model", model)]), f"model__{size}"
    metric = "r2" if task == "regression" else "neg_log_loss"

    def scorer(model, X, y, sample_weight=None):
        return get_scorer(metric)(model, X, y, sample_weight=sample_weight)

    weights = WEIGHTS if weighted else None
    options = {"cv": OneSplit(), "policy": "uniform", "refit": False, "error_score": "raise"}
    fitted = search(model, {size: [1, 5, 12]}, scoring=scorer if own_scorer else metric, **options)
    assert_scores_are_fresh(
        fitted.fit(X, TARGETS[task], sample_weight=weights), X, TARGETS[task], weights
    )
    assert fitted.n_fits_ == 1


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", BOOSTERS)
@settings(max_examples=10, derandomize=True, database=None, deadline=None)
@given(st.data(), st.sampled_from(list(TARGETS)), st.tuples(*[st.booleans()] * 3))
def test_shared_scores_equal_fresh_ones(name, data, task, ways):
    *_, values, for_regression = BOOSTERS[name]
    params = data.draw(some_of(values | for_regression if task == "regression" else values))
    check(name, task, params, *ways)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("own_scorer", [False, True])
@pytest.mark.parametrize("piped", [False, True])
def test_lightgbm_rounds_that_add_no_tree(own_scorer, piped):
    params = {"subsample": 0.3, "min_child_samples": 14}
    fixed = BOOSTERS["lightgbm"][1] | params
    model = LGBMRegressor(n_estimators=12, random_state=0, **fixed)
    assert 1 < model.fit(X[30:], TARGETS["regression"][30:]).booster_.num_trees() < 12
    check("lightgbm", "regression", params, own_scorer, piped, False)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_lightgbm_sampling_by_gradient():
    check(
        "lightgbm", "binary", {"boosting_type": "goss", "learning_rate": 0.3}, False, False, False
    )
