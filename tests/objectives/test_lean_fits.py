"""Skipping a library's checks and bookkeeping changes no score, and hides no failure."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import Booster, LGBMClassifier, LGBMRegressor
from scipy import sparse
from scipy.special import xlogy
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import check_scoring
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier

from banditune.objectives.cv.metrics import quick_score
from tests.objectives.fresh import assert_scores_are_fresh
from tests.search.fakes import search

X, y = make_classification(300, 6, n_informative=4, n_classes=3, flip_y=0.2, random_state=0)
values = X[:, 0] + np.abs(X[:, 1]) + 9
NAMES = np.array(["pear", "fig", "lime"])
LIGHT = {"verbose": -1, "n_jobs": 1, "n_estimators": 6, "colsample_bytree": 0.6, "random_state": 0}
LABELS = {
    "numbers": y * 7 - 3,
    "floats": y * 1.0,
    "flags": y > 0,
    "text": NAMES[y],
    "series": pd.Series(NAMES[y % 2]),
    "categories": pd.Series(pd.Categorical(NAMES[y], NAMES)),
}


def run(model, X, y, scoring, **space):
    options = {"cv": KFold(2), "policy": "uniform", "refit": False, "error_score": "raise"}
    fitted = search(model, space or {"num_leaves": [3, 6]}, scoring=scoring, **options).fit(X, y)
    assert_scores_are_fresh(fitted, X, y)


@pytest.mark.parametrize("scoring", [None, "accuracy", "neg_log_loss"])
@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("model", [LogisticRegression(), DecisionTreeClassifier()], ids=repr)
def test_formulas_for_classifiers_equal_the_scorers(model, labels, scoring):
    train, test = LABELS[labels][:100], LABELS[labels][100:]
    model.fit(X[:100], train)
    expected = check_scoring(model, scoring)(model, X[100:], test)
    exact = [expected, None] if labels in ("series", "categories") else [expected]
    assert quick_score(scoring, model, lambda: X[100:], test) in exact


@pytest.mark.parametrize(
    "scoring", [None, "r2", "neg_mean_squared_error", "neg_root_mean_squared_error"]
)
@pytest.mark.parametrize("rows", [2, 17, 300])
def test_formulas_for_regressors_equal_the_scorers(scoring, rows):
    model = Ridge().fit(X, values)
    expected = check_scoring(model, scoring)(model, X[:rows], values[:rows])
    assert quick_score(scoring, model, lambda: X[:rows], values[:rows]) == expected


class Says(BaseEstimator):
    classes_ = np.array([0, 1])

    def __init__(self, answer):
        self.answer = answer

    def predict(self, X):
        return np.array(self.answer)

    predict_proba = predict


class Classifier(ClassifierMixin, Says):
    pass


def test_the_log_loss_takes_the_scorers_logarithm():
    # This is one of the few numbers on which NumPy's and SciPy's differ, if any do on this machine.
    chances = np.random.default_rng(0).random(5000)
    chance = chances[np.argmax(np.log(chances) != xlogy(1, chances))]
    model = Classifier([[1.0, 0.0], [1 - chance, chance]])
    expected = check_scoring(None, "neg_log_loss")(model, X[:2], [0, 1])
    assert quick_score("neg_log_loss", model, lambda: X[:2], [0, 1]) == expected


class Regressor(RegressorMixin, Says):
    pass


class OwnScore(Regressor):
    def score(self, X, y):
        return 5


@pytest.mark.parametrize(
    ("scoring", "model", "truth"),
    [
        ("neg_log_loss", Classifier([[0.2, 0.8], [0.5, 0.5]]), [1, 1]),
        ("neg_log_loss", Classifier([[0.2, 0.8], [0.5, 0.5]]), [1, 2]),
        ("neg_log_loss", Classifier([[-1.0, 2.0], [0.5, 0.5]]), [0, 1]),
        ("neg_log_loss", Classifier([[0.2, 0.2], [np.nan, 0.5]]), [0, 1]),
        ("accuracy", Classifier(["0", "1"]), [0, 1]),
        ("accuracy", Classifier([0.5, 1.0]), [0.5, 1.0]),
        ("accuracy", Classifier([0.5, 1.0]), [0.0, 1.0]),
        ("accuracy", Classifier([[0], [1]]), [0, 1]),
        ("r2", Regressor([1.0, 1.0]), [1.0, 1.0]),
        ("r2", Regressor([1.0, np.inf]), [1.0, 2.0]),
        ("r2", Regressor([[1.0], [2.0]]), [1.0, 2.0]),
        (None, OwnScore([1.0, 2.0]), [1.0, 2.0]),
    ],
)
def test_odd_input_is_left_to_the_scorer(scoring, model, truth):
    assert quick_score(scoring, model, lambda: X[:2], truth) is None


@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "balanced_accuracy", "roc_auc_ovr"])
@pytest.mark.parametrize("labels", LABELS)
def test_lightgbm_classifiers(labels, scoring):
    run(LGBMClassifier(class_weight="balanced", **LIGHT), X, LABELS[labels], scoring)


def squared_error(truth, predicted):
    return predicted - truth, np.ones(len(truth))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("objective", [None, "poisson", "l1", squared_error])
@pytest.mark.parametrize(
    "rows",
    [X, X.astype("float32"), (X * 1e9).astype(int), pd.DataFrame(X), sparse.csr_matrix(X)],
    ids=["floats", "short floats", "integers", "frame", "sparse"],
)
def test_lightgbm_regressors(rows, objective):
    run(LGBMRegressor(objective=objective, **LIGHT), rows, values, "neg_mean_absolute_error")


@pytest.mark.parametrize(
    "space",
    [{"boosting_type": ["gbdt", "dart"]}, {"num_iterations": [2, 9]}, {"n_estimators": [1]}],
    ids=str,
)
def test_lightgbm_settings_that_change_how_rounds_are_played(space):
    run(LGBMClassifier(**LIGHT), X, y, "neg_log_loss", **space)


def test_lightgbm_trees_are_not_written_out(monkeypatch):
    monkeypatch.setattr(Booster, "model_to_string", None)
    fitted = search(LGBMRegressor(**LIGHT), {"num_leaves": [3]}, refit=False).fit(X, values)
    assert fitted.best_score_ > 0
