import pickle
import subprocess
import sys
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import get_scorer, make_scorer, mean_pinball_loss, roc_auc_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

from banditune import BanditAutoClassifier, BanditAutoRegressor, BanditSearchCV
from banditune.automl import preparing
from banditune.estimators.registry import FAMILIES

QUICK = {"time_budget": None, "max_fits": 6, "cv": 3, "random_state": 0, "families": ["linear"]}


def classifier(**options):
    return BanditAutoClassifier(**QUICK | options)


def regressor(**options):
    return BanditAutoRegressor(**QUICK | options)


def shop(n=240, seed=0):
    """A frame with a column of every kind. Only the review tells the label."""
    rng = np.random.default_rng(seed)
    liked = rng.random(n) < 0.5
    filler = [" ".join(rng.choice([f"word{i}" for i in range(300)], 8)) for _ in range(n)]
    X = pd.DataFrame(
        {
            "row": np.arange(n),
            "order": [f"{code:x}z" for code in rng.integers(2**60, size=n)],
            "customer_id": rng.permutation(10**6)[:n],
            "country": "NZ",
            "price": np.where(rng.random(n) < 0.1, np.nan, rng.gamma(2, 10, n)),
            "town": rng.choice([f"town {i}" for i in range(30)], n),
            "day": pd.date_range("2024-01-01", periods=n).strftime("%d %b %Y"),
            "review": [
                f"{t} {'great' if a else 'awful'}" for t, a in zip(filler, liked, strict=True)
            ],
        }
    )
    return X, np.where(liked, "liked", "disliked")


@pytest.fixture(scope="module")
def fitted():
    return classifier(families=["lightgbm", "linear", "mlp"], max_fits=9).fit(*shop())


def test_columns_are_read_for_what_they_are(fitted):
    dropped = dict.fromkeys(["row", "order", "customer_id", "country"], "dropped")
    kept = {"price": "number", "town": "category", "day": "date", "review": "text"}
    assert fitted.columns_ == dropped | kept
    X, y = shop(seed=1)
    assert roc_auc_score(y, fitted.predict_proba(X)[:, 1]) > 0.95


def test_a_count_that_the_target_follows_is_kept():
    X = pd.DataFrame({"year": np.arange(1900, 2020)})
    assert regressor().fit(X, np.sqrt(X["year"])).columns_ == {"year": "number"}


def test_the_search_and_its_winner_take_the_raw_frame(fitted):
    (X, y), search = shop(), fitted.search_
    assert isinstance(search, BanditSearchCV)
    assert sum(member["weight"] for member in fitted.ensemble_) == pytest.approx(1)
    assert search.oof_predictions().shape == (240, 2)
    assert (search.predict(X) == y).mean() > 0.9
    steps = search.best_estimator_[:-1]
    assert len(steps.get_feature_names_out()) == steps.transform(X).shape[1]
    assert clone(search.best_estimator_).fit(X, y).score(X, y) > 0.9


def test_columns_are_matched_by_name(fitted):
    X = shop(20, seed=1)[0]
    expected = fitted.predict_proba(X)
    shuffled = X[X.columns[::-1]].assign(extra=1)
    for form in (shuffled, shuffled.to_dict("records"), pl.DataFrame(shuffled.to_dict("list"))):
        np.testing.assert_allclose(fitted.predict_proba(form), expected)
    np.testing.assert_allclose(fitted.predict_proba(X[3:4]), expected[3:4])
    with pytest.raises(ValueError, match="'price'"):
        fitted.predict(X.drop(columns="price"))


def test_a_saved_model_predicts_in_a_fresh_process(fitted):
    script = "import pickle, sys; m, X = pickle.load(sys.stdin.buffer); print(*m.predict(X))"
    X = shop(9, seed=1)[0]
    printed = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps((fitted, X))
    )
    assert printed.decode().split() == list(fitted.predict(X))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_learns_with_weights_categories_and_a_class_of_one(family):
    X, y = load_iris(return_X_y=True, as_frame=True)
    X["kind"], weights = np.resize(list("abcde"), 150), np.linspace(0, 2, 150)
    split = [(np.arange(0, 150, 2), np.arange(1, 150, 2))]
    options = {"families": [family], "max_fits": 1, "cv": split}
    model = classifier(**options).fit(X, y.where(y.index != 7, 9), weights)
    assert model.predict_proba(X).shape == (150, 4)
    assert model.score(X, y) > 0.85
    assert regressor(**options).fit(X, 1e9 + y, weights).score(X, 1e9 + y) > 0.8


class Offset(RegressorMixin, BaseEstimator):
    """Predicts one column. It notes the rows that it sees."""

    seen: ClassVar = []

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.rows_ = X[:, -1]
        return self

    def predict(self, X):
        self.seen.append((self.rows_, X[:, -1]))
        return X[:, self.column]


def test_a_second_best_arm_that_errs_differently_is_finished_and_weighted():
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000)
    X = y[:, None] + rng.normal(size=(2000, 3)) * [1, 3**0.5, 30]
    model = regressor(families={"offset": (Offset(), {"column": [0, 1, 2]})}, max_fits=30).fit(X, y)
    # Independent errors are best weighted by their inverse variances.
    weights = {member["params"]["column"]: member["weight"] for member in model.ensemble_}
    assert weights == pytest.approx({0: 0.75, 1: 0.25}, abs=0.06)
    assert model.expected_score_ == pytest.approx(-(0.75**0.5), rel=0.04)
    assert list(model.search_.cv_results_["n_folds"]) == [3, 3, 1]
    [single] = model.set_params(ensemble=False).fit(X, y).ensemble_
    assert single == {"weight": 1.0, "estimator": "offset", "params": {"column": 0}}


def test_the_expected_score_does_not_share_the_luck_of_the_choices():
    gaps = []
    for seed in range(2):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(40, 20)), rng.normal(size=40)
        quantile = make_scorer(mean_pinball_loss, greater_is_better=False)
        families = {"offset": (Offset(), {"column": range(20)})}
        model = regressor(families=families, max_fits=60, ensemble=False, scoring=quantile)
        gaps.append(model.fit(X, y).search_.best_score_ - model.expected_score_)
    assert np.mean(gaps) > 0.02


@pytest.mark.parametrize("cv", ["auto", 3, TimeSeriesSplit(3)])
def test_no_fit_sees_the_group_or_the_future_of_its_test_rows(cv):
    X = np.column_stack([np.arange(90.0), np.arange(90) // 5])
    Offset.seen.clear()
    if isinstance(cv, str | int):
        regressor(families=[Offset()], cv=cv).fit(X, X[:, 0], groups=X[:, 1].astype(str))
        assert all(not set(train) & set(test) for train, test in Offset.seen)
    else:
        regressor(families=[Offset()], cv=cv).fit(X, X[:, 0])
        assert all(train.max() <= test.min() for train, test in Offset.seen)
    assert len(Offset.seen) >= 3


def rare(n, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.05
    return rng.normal(size=(n, 2)) + y[:, None], y


@pytest.mark.parametrize(("scoring", "best"), [("balanced_accuracy", 0.76), ("f1", 0.35)])
def test_a_rare_class_gets_the_rule_that_serves_the_metric(scoring, best):
    """`best` follows from the two normal distributions. The likeliest class gets 0.54 and 0.14."""
    model = classifier(scoring=scoring).fit(*rare(3000, 0))
    assert get_scorer(scoring)(model, *rare(20_000, 1)) == pytest.approx(best, abs=0.03)
    assert model.expected_score_ == pytest.approx(best, abs=0.06)


def test_families_without_weights_or_probabilities_join_in():
    X, y = load_iris(return_X_y=True)
    families = {"near": KNeighborsClassifier(), "ridge": RidgeClassifier()}
    model = classifier(families=families).fit(X, y.astype(str), np.linspace(1, 2, 150))
    assert np.isfinite(model.search_.cv_results_["mean_test_score"]).sum() == 2
    assert model.score(X, y.astype(str)) > 0.9


def test_a_seeded_fit_is_the_same_after_a_break_and_on_two_workers(tmp_path, monkeypatch):
    X, y = load_iris(return_X_y=True)
    model = classifier(families=["lightgbm", "linear"], max_fits=24)
    expected = clone(model).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(
        clone(model).set_params(n_jobs=2).fit(X, y).predict_proba(X), expected
    )
    fits, real = [], LogisticRegression.fit

    def interrupt(self, *arguments):
        fits.append(self)
        if len(fits) == 3:
            raise KeyboardInterrupt
        return real(self, *arguments)

    monkeypatch.setattr(LogisticRegression, "fit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(journal=tmp_path).fit(X, y)
    assert model.search_.stop_reason_ == "interrupted"
    np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), expected)
    assert len(next(tmp_path.glob("*.jsonl")).read_text().splitlines()) == 2 + model.search_.n_fits_


def test_a_journal_whose_predictions_are_gone_still_gives_a_model(tmp_path):
    X, y = load_iris(return_X_y=True)
    model = classifier(journal=tmp_path).fit(X, y)
    next(tmp_path.glob("*.kept")).unlink()
    assert model.fit(X, y).score(X, y) > 0.9


def test_more_rows_than_the_time_can_use_are_thinned_but_keep_every_class(monkeypatch):
    monkeypatch.setattr(preparing, "CELLS_A_SECOND", 1)
    X, y = rare(20_000, 0)
    y = np.where(np.arange(20_000) < 3, 2, y)
    model = classifier(time_budget=600, max_fits=3).fit(X, y)
    scored = ~np.isnan(model.search_.oof_predictions()[:, 0])
    assert scored.sum() == pytest.approx(1000, rel=0.1)
    assert scored[:3].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"families": ["lightgmb"]}, "Did you mean 'lightgbm'"),
        ({"families": {"line": LinearRegression()}}, "must be a classifier"),
        ({"scoring": ["accuracy", "f1"]}, "one metric"),
        ({"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"time_budget": "60"}, "time_budget must be"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        classifier(**options).fit(*load_iris(return_X_y=True))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [classifier, regressor])
def test_scikit_learns_estimator_checks_pass(make):
    check_estimator(make(max_fits=3, cv="auto"))
