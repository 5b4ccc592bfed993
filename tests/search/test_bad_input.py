"""Bad input fails before any fit, naming the cause and the remedy."""

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from scipy.stats import loguniform, randint
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from banditune.policies import UCB
from tests.search.fakes import Log, Scripted, X, search, y

LOG = Log()
MODEL = Scripted(log=LOG)
PIPE = Pipeline([("scale", StandardScaler()), ("model", MODEL)])


def assert_refused(message, unfitted, *data, **params):
    LOG.clear()
    with pytest.raises((TypeError, ValueError), match=message):
        unfitted.fit(*data, **params)
    assert not LOG


@pytest.mark.parametrize(
    ("estimators", "space", "message"),
    [
        (MODEL, {"qualty": [1]}, "Did you mean 'quality'"),
        (PIPE, {"quality": [1]}, "Did you mean 'model__quality'"),
        (PIPE, {"modl__quality": [1]}, "Did you mean 'model__quality'"),
        (PIPE, {"model": [Ridge()], "model__alpa": [1]}, "Did you mean 'model__alpha'"),
        ([MODEL, (Ridge(), {"alpa": [1]})], None, "for Ridge. Did you mean 'alpha'"),
        ([MODEL, (LGBMRegressor(), {"num_leafes": [3]})], None, "Did you mean 'num_leaves'"),
        ([], None, "estimators is empty"),
        ({}, None, "estimators is empty"),
        (MODEL, [], "space of Scripted is empty"),
        (MODEL, {"quality": []}, "'quality' is empty"),
        (MODEL, {"quality": randint(3, 3)}, "holds no values"),
        (MODEL, {"quality": loguniform}, "needs its arguments"),
        (MODEL, {"quality": 1}, r"write \[1\]"),
        (MODEL, {"quality": {1, 2}}, r"Wrap them in list\(\)"),
        (MODEL, {"quality": "ab"}, "must be a list"),
        (MODEL, {"quality": np.eye(2)}, "flat array"),
        (MODEL, {1: [1]}, "parameter names"),
        (MODEL, [1, 2], "a dict or a list of dicts"),
        (MODEL, "Auto", "or 'auto'"),
        (MODEL, "auto", "no built-in space for Scripted"),
        ([MODEL, MODEL], "auto", "no built-in space"),
        ([MODEL, MODEL], {"quality": [1]}, "its own space"),
        ([MODEL, LogisticRegression()], None, "LogisticRegression is a classifier and Scripted is"),
        (PIPE, {"model": [MODEL, LogisticRegression()]}, "LogisticRegression is a classifier"),
        (Ridge, None, r"Write Ridge\(\)"),
        ([MODEL, (Ridge, {"alpha": [1]})], None, r"Write Ridge\(\)"),
        (PIPE, {"model": [MODEL, Ridge]}, r"Write Ridge\(\)"),
        ([("name", MODEL)], None, "pass a dict"),
        (None, None, "Expected an estimator"),
        ([MODEL, StandardScaler()], None, "should have a 'score' method"),
    ],
)
def test_bad_estimators_and_spaces(estimators, space, message):
    assert_refused(message, search(estimators, space), X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "thomson"}, "Did you mean 'thompson'"),
        ({"policy": UCB}, r"UCB\(\)"),
        ({"policy": 3}, "choose"),
        ({"max_fits": 4}, "takes 5 fits. Raise max_fits"),
        ({"max_fits": 10.5}, "max_fits must be a whole number"),
        ({"n_iter": 0}, "n_iter must be"),
        ({"n_iter": True}, "n_iter must be"),
        ({"time_budget": 0}, "time_budget must be"),
        ({"time_budget": "1m"}, "seconds"),
        ({"fit_timeout": np.nan}, "fit_timeout must be"),
        ({"early_stopping_rounds": 0}, "early_stopping_rounds must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"error_score": "ignore"}, "'raise' or a number"),
        ({"refit": 2}, "refit must be"),
        ({"callback": 1}, "callback must be"),
        ({"journal": 1}, "path of a folder"),
        ({"verbose": "yes"}, "verbose must be"),
        ({"random_state": "a"}, "seed"),
        ({"return_train_score": "no"}, "return_train_score must be"),
        ({"scoring": "r3"}, "Unknown scoring"),
        ({"scoring": ["r2", "acuracy"]}, "Did you mean 'accuracy'"),
        ({"scoring": r2_score}, "make_scorer"),
        ({"scoring": []}, "[Ee]mpty"),
        ({"scoring": {"r2"}}, "not a set"),
        ({"scoring": ["r2"], "refit": "r22"}, "Did you mean 'r2'"),
        ({"cv": 1}, "n_splits=2 or more"),
        ({"cv": GroupKFold()}, "groups"),
        ({"cv": [([0, 1], [99])]}, "past the 60 rows"),
    ],
)
def test_bad_options(options, message):
    assert_refused(message, search(MODEL, **options), X, y)


def test_bad_data():
    assert_refused("inconsistent numbers of samples", search(MODEL), X, y[1:])
    assert_refused("requires y", search(MODEL), X)
    assert_refused("one weight a row", search(MODEL), X, y, sample_weight=y[1:])


@pytest.mark.parametrize(
    "family",
    [
        KNeighborsRegressor(),
        TransformedTargetRegressor(KNeighborsRegressor()),
        (PIPE, {"model": [Ridge(), KNeighborsRegressor()]}),
    ],
)
def test_a_family_that_cannot_take_weights(family):
    unfitted = search({"able": MODEL, "unable": family})
    assert_refused("'unable' cannot take sample_weight", unfitted, X, y, sample_weight=y)


@pytest.mark.parametrize("score", ["high", None, np.ones(2), {}, {"a": "high"}])
def test_a_scorer_that_gives_no_number_ends_the_search_at_once(score):
    LOG.clear()
    with pytest.raises(ValueError, match=r"scoring (must return a number|returned an empty)"):
        search(MODEL, {"quality": [1, 2]}, scoring=lambda *_: score).fit(X, y)
    assert len(LOG) == 1


def test_a_pair_of_numbers_is_two_values_and_gets_a_warning():
    with pytest.warns(UserWarning, match="two values, not a range") as caught:
        fitted = search(MODEL, {"quality": (0.1, 0.9)}).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert fitted.cv_results_["params"] == [{"quality": 0.1}, {"quality": 0.9}]
