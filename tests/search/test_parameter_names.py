"""Names that an estimator passes on are accepted, typos are not, and none is deprecated."""

import pytest
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from xgboost import XGBClassifier

from tests.search.fakes import search

X, y = load_iris(return_X_y=True)


class Net(BaseEstimator):
    """Hands prefixed keywords on to its parts, as skorch does."""

    def __init__(self, lr=0.1, optimizer=dict):
        self.lr, self.optimizer = lr, optimizer

    def set_params(self, **params):
        vars(self).update(params)
        return self

    def fit(self, X, y):
        self.fitted_ = True
        return self

    def score(self, X, y):
        return self.optimizer__lr


def piped(model):
    return Pipeline([("fill", KNNImputer()), ("gbm", model)])


LIGHT = LGBMClassifier(n_estimators=2, n_jobs=1, verbosity=-1, lambda_l1=1)


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        (piped(LIGHT), "gbm__verbose", -1),
        (piped(LIGHT), "gbm__metric", "multi_error"),
        (LIGHT, "lambda_l2", 1),
        (piped(XGBClassifier(n_estimators=2, n_jobs=1)), "gbm__lambda", 1),
        (Net(), "optimizer__lr", 0.5),
        (piped(Net()), "gbm__optimizer__lr", 0.5),
    ],
)
def test_a_name_that_is_passed_on(model, name, value):
    assert search(model, {name: [value]}, cv=2).fit(X, y).best_params_ == {name: value}


@pytest.mark.parametrize("name", ["gbm__num_leafes", "gbm__learning_rat", "fill__n_neighbours"])
def test_a_typo_in_a_pipeline(name):
    with pytest.raises(ValueError, match=f"Invalid parameter '{name}'.*Did you mean"):
        search(piped(LIGHT), {name: [3]}).fit(X, y)


@pytest.mark.filterwarnings("error::FutureWarning")
def test_logistic_regression_is_searched_by_its_current_name_for_the_penalty():
    model = LogisticRegression(max_iter=1000)
    fitted = search(model, "auto", n_iter=2, cv=2, error_score="raise").fit(X, y)
    name, start = ("alpha", 2) if "alpha" in model.get_params() else ("C", 0.5)
    assert fitted.cv_results_["params"][:2] == [{name: 1.0}, {name: pytest.approx(start)}]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_logistic_regression_that_was_given_c_is_searched_by_c():
    model = LogisticRegression(C=3, max_iter=1000)
    fitted = search(model, "auto", n_iter=2, cv=2, error_score="raise").fit(X, y)
    assert list(fitted.best_params_) == ["C"]
