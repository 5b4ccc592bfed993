"""``cv="auto"`` picks splits that suit the data and the budget, and respect classes and groups."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import uniform
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_validate

from banditune import BanditSearchCV
from banditune.objectives.cv.auto import choose_splitter

GRID = {"alpha": [0.1, 30, 1000]}


def data(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 2))
    return X, X[:, 0] + rng.normal(size=rows)


def splits(y, groups=None, classify=True):
    X = np.zeros((len(y), 1))
    return list(choose_splitter(X, y, groups, classify).split(X, y, groups))


@pytest.mark.parametrize(
    ("rows", "caps", "expected"),
    [
        (3, {}, 3),
        (150, {}, 15),
        (150, {"max_fits": 100}, 10),
        (150, {"max_fits": 12}, 5),
        (150, {"max_fits": 3}, 1),
        (1500, {}, 10),
        (20_000, {}, 5),
        (20_000, {"time_budget": 15}, 1),
        (60_000, {}, 1),
    ],
)
def test_the_splits_follow_the_rows_and_the_budget(rows, caps, expected):
    search = BanditSearchCV(DummyRegressor(), cv="auto", scoring="neg_max_error", **caps)
    search.fit(*data(rows))
    assert search.n_splits_ == search.cv_.get_n_splits() == expected
    assert clone(search).cv == "auto"


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("rows", [100, 60_000])
def test_the_stored_splitter_gives_grid_search_the_same_scores(rows, grouped):
    X, y = data(rows)
    params = {"groups": pd.Series(np.arange(rows) % 37).astype(str)} if grouped else {}
    search = BanditSearchCV(Ridge(), GRID, cv="auto").fit(X, y, **params)
    grid = GridSearchCV(Ridge(), GRID, cv=pickle.loads(pickle.dumps(search)).cv_)
    grid.fit(X, y, **params)
    assert search.best_params_ == grid.best_params_
    assert search.best_score_ == pytest.approx(grid.best_score_, abs=1e-12)


def test_no_cv_is_still_five_folds():
    X, y = data(60_000)
    search = BanditSearchCV(DummyClassifier()).fit(X, y > 0)
    assert repr(search.cv_) == repr(StratifiedKFold(5))


@pytest.mark.parametrize("size", [None, 1, 4])
@pytest.mark.parametrize("rows", [120, 60_000])
def test_a_rare_class_is_on_both_sides_of_every_split(rows, size):
    y = np.sort(np.arange(rows) % 2).astype(str)
    y[[10, 50, 90]] = "rare"
    groups = size and np.arange(rows) // size
    for train, test in splits(y, groups):
        assert set(y[train]) == set(y[test]) == set(y)
        assert np.mean(y[test] == "1") == pytest.approx(0.5, abs=0.1)
        assert sorted([*train, *test]) == list(range(rows))
        assert size is None or not set(groups[train]) & set(groups[test])


def test_a_class_of_one_row_is_not_held_out():
    y = np.arange(60_000) % 2
    y[7] = 2
    ((train, _),) = splits(y)
    assert 7 in train


def test_each_repeat_of_group_folds_tests_every_row_once_in_its_own_way():
    tests = [test for _, test in splits(np.zeros(200), np.arange(200) // 5, classify=False)]
    assert (np.bincount(np.concatenate(tests[:5])) == 1).all()
    assert len({tuple(test) for test in tests}) == 15


@pytest.mark.parametrize(("rows", "expected"), [(90, 3), (60_000, 1)])
def test_three_groups_are_enough(rows, expected):
    found = splits(np.zeros(rows), np.arange(rows) % 3, classify=False)
    assert [len(test) for _, test in found] == [rows // 3] * expected


def test_the_hold_out_stops_growing():
    ((_, test),) = splits(np.zeros(400_000), classify=False)
    assert len(test) == 40_000


def test_it_needs_no_target():
    search = BanditSearchCV(GaussianMixture(), cv="auto", max_fits=5).fit(data(50)[0])
    assert search.n_splits_ == 5


def test_groups_are_routed_to_it_also_from_outside():
    (X, y), groups = data(120), np.arange(120) // 10
    search = BanditSearchCV(LogisticRegression(), cv="auto", max_fits=5)
    plain = clone(search).fit(X, y > 0, groups=groups)
    with config_context(enable_metadata_routing=True):
        assert clone(search).fit(X, y > 0, groups=groups).best_score_ == plain.best_score_
        assert clone(search).fit(X, y > 0).best_score_ != plain.best_score_
        options = {"cv": GroupKFold(2), "params": {"groups": groups}, "return_estimator": True}
        inner = cross_validate(search, X, y > 0, **options)["estimator"][0]
    assert type(inner.cv_) is type(plain.cv_)


def test_a_journal_resumes_under_a_larger_budget(tmp_path):
    search = BanditSearchCV(Ridge(), GRID, cv="auto", journal=tmp_path, max_fits=16)
    first, news = search.fit(*data(100)).n_fits_, []
    search.set_params(max_fits=300, callback=news.append).fit(*data(100))
    assert len(news) == search.n_fits_ - first


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        ("Auto", None, "cv must be 'auto'"),
        ("auto", [1] * 30, "at least two groups"),
        ("auto", [1, 2], "2 entries for 30 rows"),
    ],
)
def test_bad_input_is_named(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        BanditSearchCV(Ridge(), cv=cv).fit(*data(30), groups=groups)


@pytest.mark.parametrize(
    ("options", "arms"),
    [({}, 1 + 3 * 12), ({"patience": 5}, 1 + 5)],
)
def test_on_few_rows_a_timed_search_ends_once_arms_stop_gaining(options, arms):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    # The strategy "mean" ignores the quantile, so no arm can gain.
    space = {"quantile": uniform()}
    search = BanditSearchCV(DummyRegressor(), space, cv="auto", time_budget=600, **options)
    search.fit(X, y)
    assert (search.stop_reason_, len(search.cv_results_["params"])) == ("patience", arms)
