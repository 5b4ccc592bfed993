import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from banditune import BanditSearchCV, portfolio
from banditune.estimators import auto_space
from banditune.tables.encoding import TableEncoder

N = 240


def raw_columns():
    rng = np.random.default_rng(0)

    def with_gaps(values):
        return [None if rng.random() < 0.1 else value for value in values]

    return {
        "number": with_gaps(rng.normal(size=N).tolist()),
        "count": with_gaps(rng.integers(9, size=N).tolist()),
        "flag": with_gaps((rng.random(N) < 0.5).tolist()),
        "colour": with_gaps(rng.choice(["red", "green", "blue"], N).tolist()),
        "town": with_gaps([f"town {i}" for i in rng.integers(30, size=N)]),
        "day": with_gaps(
            [dt.datetime(2020, 1, 1) + dt.timedelta(int(d)) for d in rng.integers(999, size=N)]
        ),
        "empty": [None] * N,
    }


def target(task="classification"):
    red = np.array([colour == "red" for colour in raw_columns()["colour"]])
    return np.where(red, "yes", "no") if task == "classification" else 100 + 50 * red


def frame(**dtypes):
    return pd.DataFrame(raw_columns()).astype(dtypes)


FORMS = {
    "category": lambda: frame(colour="category", town="category"),
    "object": lambda: frame().astype(object),
    "string": lambda: frame(colour="string", town="string"),
    "nullable": lambda: frame(number="Float64", count="Int64", flag="boolean"),
    "reordered levels": lambda: frame(colour=pd.CategoricalDtype(["red", "x", "blue", "green"])),
    "dates as text": lambda: frame().assign(day=lambda f: f["day"].dt.strftime("%Y-%m-%d")),
    "zoned dates": lambda: frame().assign(day=lambda f: f["day"].dt.tz_localize("UTC")),
    "polars": lambda: pl.DataFrame(raw_columns()),
    "polars categorical": lambda: pl.DataFrame(raw_columns()).cast(
        {"town": pl.Categorical, "day": pl.Date}
    ),
    "rows": lambda: list(zip(*raw_columns().values(), strict=True)),
    "object array": lambda: frame(count="Int64").to_numpy(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("scale", [False, True])
def test_every_way_of_holding_a_table_is_encoded_alike(form, scale):
    expected = TableEncoder(scale=scale).fit_transform(frame(), target())
    actual = TableEncoder(scale=scale).fit_transform(FORMS[form](), target())
    np.testing.assert_allclose(actual, expected)


def test_features_are_named_after_their_columns_and_levels():
    encoder = TableEncoder(scale=True).set_output(transform="pandas")
    encoded = encoder.fit_transform(frame(), target())
    np.testing.assert_array_equal(encoded["levels__colour_red"], target() == "yes")
    assert {"numbers__day_weekday", "levels__colour_missing", "targets__town"} < set(encoded)


@pytest.mark.filterwarnings("error")
def test_no_column_is_dropped_and_features_take_the_names_given():
    X = pd.DataFrame({"id": np.arange(N), "shop": "main"})
    encoder = TableEncoder().fit(X, np.arange(N) > 99)
    assert list(encoder.get_feature_names_out(["a", "b"])) == ["numbers__a", "levels__b_main"]


def test_sparse_matrices_are_encoded_as_arrays_are():
    X = np.eye(N)[:, :5]
    np.testing.assert_array_equal(TableEncoder().fit_transform(sparse.csr_array(X), target()), X)
    with pytest.raises(ValueError, match="TruncatedSVD"):
        TableEncoder().fit(sparse.csr_array((N, 10**7)), target())


def test_an_identifier_does_not_give_the_target_away():
    y = np.random.default_rng(0).normal(size=N)
    encoded = TableEncoder(regression=True).fit_transform([[f"id{i}"] for i in range(N)], y)
    assert abs(np.corrcoef(encoded[:, -1], y)[0, 1]) < 0.3


def test_text_in_a_numeric_column_is_named():
    encoder = TableEncoder().fit(frame(), target())
    with pytest.raises(ValueError, match="'count' held numbers"):
        encoder.transform(frame().assign(count="many"))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_every_family_learns_from_a_raw_frame_and_takes_unseen_categories(task):
    X, y = frame(), target(task)
    new = X.head(3).assign(colour="mauve", town="nowhere", number=np.nan, day=None)
    for name, (model, space) in portfolio(task, lightgbm=True, xgboost=True).items():
        fitted = clone(model).fit(X, y)
        assert space, name
        assert fitted.score(X, y) > (0.8 if task == "classification" else 0.5), name
        assert len(pickle.loads(pickle.dumps(fitted)).predict(new)) == 3


@pytest.mark.filterwarnings("error")
def test_a_search_over_the_portfolio_tries_every_family():
    families = portfolio("classification")
    search = BanditSearchCV(families, max_fits=16, cv=2, scoring="neg_log_loss", random_state=0)
    search.fit(pl.DataFrame(raw_columns()), target())
    assert set(search.cv_results_["estimator"]) == set(families)
    assert search.best_score_ > -0.1


def test_an_unknown_task_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'regression'"):
        portfolio("regresion")


def test_built_in_spaces_name_only_parameters_that_exist():
    model = make_pipeline(StandardScaler(), RandomForestRegressor())
    assert "randomforestregressor__max_features" in auto_space(model)
    assert auto_space(RidgeCV()) == auto_space(GaussianNB()) == {}
