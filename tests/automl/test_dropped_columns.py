"""A dropped column reaches no model, and is not needed to predict."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import loguniform
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from banditune import BanditAutoRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame({"user_id": np.arange(90), "a": RNG.normal(size=90), "b": RNG.normal(size=90)})
Y = 3 * X["a"]


def fit(families, X=X, y=Y):
    options = {"time_budget": None, "max_fits": 4, "cv": 2, "random_state": 0}
    return BanditAutoRegressor(families=families, **options).fit(X, y)


def after(*steps):
    return make_pipeline(*steps, LinearRegression())


def picking(columns):
    return after(make_column_transformer((StandardScaler(), columns)))


@pytest.mark.parametrize(
    "families",
    [
        ["linear"],
        {"ridge": (Ridge(), {"alpha": loguniform(0.01, 1)})},
        [picking(["a"])],
        [picking(make_column_selector(dtype_include="number"))],
        [after(PCA(2))],
    ],
)
def test_a_dropped_column_is_not_needed(families):
    model = pickle.loads(pickle.dumps(fit(families)))
    assert model.columns_["user_id"] == "dropped"
    assert model.score(X, Y) > 0.9
    for predict in (model.predict, model.search_.best_estimator_.predict):
        assert_allclose(predict(X[["b", "a"]]), predict(X))
        assert_allclose(predict(X.assign(user_id=1e9)), predict(X))
        with pytest.raises(ValueError, match=r"lacks the columns \['a'\]"):
            predict(X[["b"]])


@pytest.mark.parametrize(
    "wrap", [pd.DataFrame, np.asarray, lambda X: pl.DataFrame(X.to_dict("list"))]
)
def test_own_families_do_not_learn_a_row_number(wrap):
    y = np.sort(np.random.default_rng(1).normal(size=90))
    with pytest.warns(UserWarning, match="sorted by the target"):
        model = fit([LinearRegression()], wrap(X), y)
    assert model.search_.best_estimator_[-1].n_features_in_ == 2
    assert model.score(wrap(X), y) < 0.1
    with pytest.raises(ValueError, match="expecting 3 features"):
        model.predict(np.asarray(X)[:, 1:])


@pytest.mark.parametrize(
    "family",
    [
        picking(["user_id", "a"]),
        picking([1]),
        picking(slice(1, 2)),
        picking([False, True, False]),
        after(FunctionTransformer(lambda X: X.iloc[:, [1]])),
        (after(PCA()), {"pca__n_components": [3]}),
        (after(StandardScaler()), {"standardscaler": [picking([1])[0]]}),
    ],
)
def test_a_column_that_a_family_may_rely_on_is_kept(family):
    model = fit({"own": family})
    assert model.columns_["user_id"] == "number"
    assert model.score(X, Y) == pytest.approx(1)
    with pytest.warns(UserWarning, match="'user_id'.*your families"):
        fit({"own": family}, y=np.sort(Y))


def test_a_row_number_that_is_kept_for_its_gaps_is_named():
    y = np.sort(np.random.default_rng(1).normal(size=90))
    gaps = X.assign(user_id=X["user_id"].where(X.index < 50))
    with pytest.warns(UserWarning, match="'user_id' looks like an identifier"):
        fit([after(SimpleImputer())], gaps, y)


def test_own_families_take_a_sparse_matrix_of_any_width():
    wide = sparse.hstack([X[["a"]].to_numpy(), sparse.csr_array((90, 5000))], "csr")
    assert fit([Ridge()], wide).score(wide, Y) > 0.9


def test_own_families_that_version_0_2_fitted_still_get_every_column():
    model = fit([picking([1])])
    model.columns_["user_id"], model._has_names = "dropped", True
    del model._reader.dropped_, model._reader.by_name_
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X[["b", "a", "user_id"]]), Y)
