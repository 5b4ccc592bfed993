"""Copies stay in one fold, and a score that may not hold in use comes with a warning."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, load_iris
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from banditune import BanditAutoClassifier, BanditAutoRegressor
from banditune.automl import preparing
from banditune.automl.copies import find_copies
from banditune.tables.reading import TableReader

QUICK = {"time_budget": None, "max_fits": 5, "random_state": 0, "families": ["linear"]}


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def fit(X, y, groups=None, **options):
    """Return the fitted model and its warnings, as one text."""
    kind = BanditAutoRegressor if np.asarray(y).dtype.kind == "f" else BanditAutoClassifier
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = kind(**QUICK | options).fit(X, y, groups=groups)
    return model, " ".join(str(w.message) for w in caught if w.category is UserWarning)


def crosses(model, labels):
    return any(np.isin(labels[a], labels[b]).any() for a, b in model.search_.cv_.split())


@pytest.mark.parametrize("cv", ["auto", 3])
@pytest.mark.parametrize("families", [["neighbours"], [KNeighborsClassifier(2)]])
@pytest.mark.parametrize("form", ["bootstrap", "oversampled", "new ids", "sparse", "discrete"])
def test_copies_do_not_make_noise_look_like_signal(rng, form, families, cv):
    X, y, origins = rng.normal(size=(300, 6)), rng.random(300) < 0.3, rng.integers(300, size=600)
    if form == "oversampled":
        origins = np.r_[:300, rng.choice(np.flatnonzero(y), 300)]
    X = X[origins]
    if form == "new ids":
        X = pd.DataFrame(X).add_prefix("f").assign(order_id=rng.permutation(600))
    elif form == "sparse":
        X = sparse.random(300, 120, 0.1, "csr", random_state=0)[origins]
    elif form == "discrete":
        X = np.digitize(X, [-1, -0.3, 0.3, 1])
    model, said = fit(X, y[origins], families=families, cv=cv, scoring="roc_auc")
    assert not crosses(model, origins)
    assert model.expected_score_ < 0.62
    assert not said


def test_copies_join_the_groups_that_they_are_in(rng):
    origins = np.r_[:200, :20]
    groups = np.arange(220) // 4
    model, _ = fit(rng.normal(size=(200, 3))[origins], rng.normal(size=200)[origins], groups, cv=3)
    assert not crosses(model, origins)
    assert not crosses(model, groups)


def test_copies_do_not_inform_each_other_through_a_mean_target(rng):
    """Beside a code that only its copies share, a weak number must still be learnt."""
    x = rng.normal(size=2400)
    X, y = pd.DataFrame({"code": [f"k{n}" for n in range(2400)], "x": x}), x + rng.normal(size=2400)
    origins = np.tile(np.arange(400), 4)
    model, _ = fit(X.iloc[origins], y[origins])
    assert model.score(X[400:], y[400:]) > 0.4


def test_a_splitter_that_parts_copies_is_obeyed_with_a_warning(rng):
    origins = np.tile(np.arange(100), 2)
    _, said = fit(rng.normal(size=(100, 3))[origins], rng.normal(size=100)[origins], cv=KFold(2))
    assert "100% of the rows that cv tests on have a copy" in said


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("form", ["codes", "twice", "one-hot"])
@pytest.mark.parametrize(("n_levels", "n_rows"), [(3, 900), (10, 1500), (10, 400)])
def test_rows_that_are_equal_by_chance_are_no_copies(rng, n_levels, n_rows, form, noise):
    codes = rng.integers(n_levels, size=(n_rows, 3))
    y = (rng.random([n_levels] * 3) < 0.5)[*codes.T] ^ (rng.random(n_rows) < noise)
    X = {"codes": codes, "twice": np.c_[codes, -codes], "one-hot": np.eye(n_levels)[codes]}[form]
    table = TableReader().fit_transform(X.reshape(n_rows, -1), y)
    assert find_copies(table.values, y, classify=True) is None


def test_customers_of_a_few_shops_are_no_copies(rng):
    shops = rng.integers(40, size=1200)
    y = rng.random(1200) < rng.random(40)[shops]
    table = TableReader().fit_transform(rng.normal(size=(40, 3))[shops], y)
    assert find_copies(table.values, y, classify=True) is None


def test_a_repeated_quantity_shows_copies_among_discrete_columns(rng):
    origins = np.tile(np.arange(150), 2)
    X, y = rng.integers(4, size=(150, 3))[origins], rng.normal(size=150)[origins]
    copies = find_copies(TableReader().fit_transform(X, y).values, y, classify=False)
    np.testing.assert_array_equal(copies, origins)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("write", [int, "M{}x".format])
def test_several_rows_for_one_customer_are_named_unless_grouped(rng, write, frame):
    who = np.repeat(np.arange(150), 4)
    traits = rng.normal(size=(3, 150))[:, who] + rng.normal(0, 0.02, (3, 600))
    members = [write(n) for n in rng.permutation(10**5)[who]]
    X = frame({"member": members, "a": traits[0], "b": traits[1], "c": traits[2]})
    y = (rng.random(150) < 0.5)[who]
    said = fit(X, y)[1]
    assert "'member'" in said
    assert "groups" in said
    assert not fit(X, y, groups=who)[1]
    assert not fit(X, rng.random(600) < 0.5)[1]


@pytest.mark.parametrize("clock", [pd.date_range("2021", periods=360), np.arange(360) // 3 + 1900])
def test_drift_is_named_unless_the_splits_follow_time(rng, clock):
    X = pd.DataFrame({"when": clock, "x": rng.normal(size=360)})
    y = X["x"] + rng.normal(size=360).cumsum()
    said = fit(X, y)[1]
    assert "'when'" in said
    assert "TimeSeriesSplit" in said
    assert not fit(X, y, cv=TimeSeriesSplit(3))[1]
    assert not fit(X, X["x"] + rng.normal(size=360))[1]


GIVE_AWAYS = {
    "a value": lambda q: (np.where(q > 0, q**2, 0), q > 0),
    "a level": lambda q: (np.where(q > 0, "closed", "open"), q > 0),
    "filled for some of a class": lambda q: (np.where(q > 0.4, "moved", None), q > 0),
    "filled for one of three": lambda q: (np.where(q > 1, q % 0.1, np.nan), np.digitize(q, [0, 1])),
    "another unit": lambda q: (np.exp(q), q),
    "a noisy record": lambda q: (q + 0.05 * np.sin(1000 * q), q),
    "filled for any amount": lambda q: (np.where(q > 0, "claim", None), np.maximum(q, 0)),
}


@pytest.mark.parametrize("kind", GIVE_AWAYS)
def test_a_column_that_gives_the_target_away_is_named(rng, kind):
    x = rng.normal(size=500)
    after, y = GIVE_AWAYS[kind](x + rng.normal(size=500))
    said = fit(pd.DataFrame({"before": x, "after": after}), y)[1]
    assert "given away by column 'after'" in said
    assert "before" not in said


def test_easy_and_honest_problems_are_not_accused(rng):
    X, (flowers, species) = rng.normal(size=(500, 3)), load_iris(return_X_y=True)
    towns = rng.integers(30, size=1500)
    problems = [
        (X, 3 * X[:, 0] + rng.normal(0, 0.05, 500)),
        (flowers, species),
        (flowers, species == 0),
        load_digits(n_class=4, return_X_y=True),
        (pd.DataFrame({"town": towns}, dtype="category"), rng.normal(np.sin(towns), 0.3)),
    ]
    assert not any(fit(X, y)[1] for X, y in problems)


def test_a_customer_whom_only_the_identifier_tells_is_named_but_a_town_is_not(rng):
    who = rng.integers(60, size=1200)
    X, y = pd.DataFrame(rng.normal(size=(1200, 9))), rng.normal(rng.normal(size=60)[who], 0.7)
    X, names = X.add_prefix("f"), pd.Categorical(who)
    assert "'customer'" in fit(X.assign(customer=names), y)[1]
    assert not fit(X.assign(town=names), y)[1]


def test_drift_is_named_without_a_clock_but_not_in_a_sorted_file(rng):
    X = pd.DataFrame(rng.normal(size=(600, 3)).cumsum(axis=0), columns=list("abc"))
    assert "TimeSeriesSplit" in fit(X, rng.normal(size=600).cumsum())[1]
    X = pd.DataFrame({"a": np.sort(rng.normal(size=600)), "b": rng.normal(size=600)})
    assert not fit(X, 2 * X["a"] + X["b"])[1]


def test_own_families_get_the_warnings_from_one_reading_of_the_table(rng, monkeypatch):
    monkeypatch.delattr(TableReader, "fit_transform")
    days, y = pd.date_range("2021", periods=360).strftime("%d %b %Y"), rng.normal(size=360).cumsum()
    X = pd.DataFrame({"when": days, "x": rng.normal(size=360)})
    assert "time order, by column 'when'" in fit(X, y, families=[DummyRegressor()])[1]
    X, y = X.assign(claim=np.where(X["x"] > 0, "paid", None)), np.maximum(X["x"], 0)
    assert "'claim'" in fit(X.drop(columns="x"), y, families=[DummyRegressor()])[1]


def test_copies_are_found_beside_an_identifier_that_a_family_keeps(rng):
    origins = np.tile(np.arange(100), 2)
    X = np.c_[rng.permutation(200), rng.normal(size=(100, 3))[origins]]
    family = make_pipeline(make_column_transformer(("passthrough", [1, 2, 3])), Ridge())
    assert not crosses(fit(X, rng.normal(size=100)[origins], families=[family])[0], origins)


def test_a_warning_names_only_columns_that_a_sparse_matrix_has(rng):
    X = sparse.csr_array(np.c_[rng.normal(size=300), rng.normal(0, 1e-6, (300, 2))])
    said = fit(X, X[:, [0]].toarray().ravel(), families=[Ridge()])[1]
    assert "given away by column 0 (by its values)." in said


def test_a_matrix_that_stays_sparse_costs_only_its_entries(rng):
    X = sparse.csr_array((rng.normal(size=3000), (np.arange(3000),) * 2), (3000, 100_000))
    assert "too short" not in fit(X, rng.normal(size=3000), families=[Ridge()], time_budget=60)[1]
    assert preparing.most_rows(X, 60) < 3000


def test_text_costs_rows_only_as_far_as_it_is_read():
    def most(texts):
        return preparing.most_rows(pd.DataFrame({"text": pd.Series(texts, dtype=object)}), 10)

    long = [f"{n:04} " * 1000 for n in range(5000)]
    assert most(long) == most([text[:2000] for text in long]) < 5000
    assert most(long[:50] * 2000) > 100_000


def test_a_thinned_table_is_reported(rng, monkeypatch):
    monkeypatch.setattr(preparing, "CELLS_A_SECOND", 1)
    X, y = rng.normal(size=(3000, 2)), rng.normal(size=3000)
    said = fit(X, y, time_budget=600, cv=TimeSeriesSplit(2, test_size=100))[1]
    assert "all 3,000 rows" in said
    assert "the latest 1,000" in said
    assert "time_budget=None" in said
