"""A booster's rows are binned once a fold, and that changes no score."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from tests.objectives.fresh import assert_scores_are_fresh
from tests.search.fakes import search

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LIGHT = {"verbose": -1, "n_jobs": 1, "n_estimators": 5, "colsample_bytree": 0.5}


def table(seed, rows=400):
    """Return a frame with gaps, a category, and flags that are set in ever fewer rows."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({f"flag{n}": 1.0 * (rng.random(rows) < n / rows) for n in (4, 15, 40, 90)})
    X["number"], X["kind"] = rng.normal(size=rows), rng.integers(6, size=rows)
    y = X @ rng.normal(size=6) + rng.normal(size=rows)
    X["gaps"] = np.where(rng.random(rows) < 0.3, np.nan, y + rng.normal(size=rows))
    return X.astype({"kind": "category"}), y.to_numpy(), rng.random(rows) + 0.1


def check(model, space, X, y, weights=None):
    options = {"cv": KFold(2), "policy": "uniform", "refit": False, "error_score": "raise"}
    params = {} if weights is None else {"sample_weight": weights}
    scoring = "neg_log_loss" if y.dtype != float else "r2"
    fitted = search(model, space, scoring=scoring, **options).fit(X, y, **params)
    assert_scores_are_fresh(fitted, X, y, weights)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "others",
    [
        {"num_leaves": [3, 8], "extra_trees": [False, True]},
        {"max_bin": [7, 255], "subsample": [0.7], "subsample_freq": [0, 1]},
        {"class_weight": [None, "balanced"], "random_state": [1, 2]},
    ],
    ids=["trees", "bins", "labels"],
)
def test_lightgbm_whose_rare_columns_go_as_its_leaves_grow(others, seed):
    X, y, weights = table(seed)
    leaves = np.random.default_rng(seed).permutation([1, 2, 5, 6, 9, 12, 15, 25, 30, 60]).tolist()
    space = others | {"min_child_samples": leaves}
    classes = np.digitize(y, np.quantile(y, [0.3, 0.8][: 1 + seed // 2]))
    check(LGBMClassifier(**LIGHT), space, X, classes, weights if seed % 2 else None)


def test_lightgbm_bins_only_to_learn_the_range_of_its_leaves(monkeypatch):
    binned, init = [], lightgbm.Dataset.__init__
    monkeypatch.setattr(
        lightgbm.Dataset, "__init__", lambda *a, **k: binned.append(1) or init(*a, **k)
    )
    X, y, _ = table(0)
    space = {"min_child_samples": [2, 30, 5, 10, 20], "num_leaves": [3, 4]}
    options = {"cv": KFold(2), "policy": "uniform", "refit": False}
    search(LGBMRegressor(**LIGHT), space, **options).fit(X[["number"]], y)
    assert len(binned) == 2 * 2


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classify", [False, True])
def test_histogram_boosting(classify, weighted):
    X, y, weights = table(0)
    kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    space = {"max_bins": [7, 255], "early_stopping": [False, True], "random_state": [0, 1]}
    space |= {"max_leaf_nodes": [3, 6]}
    check(kind(max_iter=4), space, X, y > 0 if classify else y, weights if weighted else None)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("others", [{"random_seed": [0, 1]}, {"border_count": [5, 254]}], ids=str)
def test_catboost(others, weighted):
    catboost = pytest.importorskip("catboost")
    X, y, weights = table(0)
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostClassifier(iterations=4, learning_rate=0.3, **quiet)
    space = others | {"depth": [2, 3], "cat_features": [("kind",)]}
    check(model, space, X, np.where(y > 0, "up", "down"), weights if weighted else None)


def test_rows_that_a_searched_step_changes_are_binned_anew():
    X, y, _ = table(0)
    model = make_pipeline(PolynomialFeatures(), LGBMRegressor(**LIGHT))
    space = {"polynomialfeatures__degree": [1, 2], "lgbmregressor__num_leaves": [3, 5]}
    check(model, space, X[["number", "flag90"]].to_numpy(), y)
