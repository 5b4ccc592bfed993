"""`warm_start` repeats no fit, and reuses no stale score."""

import pickle

import numpy as np
import pytest
from scipy.stats import randint, uniform
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline

from tests.search.fakes import Log, Scripted, X, pulls, search, y

SQUARE = {"a": uniform(), "b": uniform()}
GRID = {"a": [0.1, 0.2], "b": [0.5, 0.6]}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def warm(space, **options):
    model = Scripted(noise=0.01, log=(log := Log()))
    return search(model, space, **{"warm_start": True, "refit": False} | options).fit(X, y), log


def fits(log):
    return [(fit["by"].quality, fit["by"].a, fit["by"].b, *fit["rows"]) for fit in log]


@pytest.mark.parametrize("cv", [5, "auto", KFold(4, shuffle=True)], ids=repr)
@pytest.mark.parametrize("from_the_start", [False, True])
def test_caps_are_totals_on_the_same_splits(cv, from_the_start):
    fitted, log = warm(SQUARE, max_fits=20, cv=cv, warm_start=from_the_start)
    before, n_splits = pulls(fitted), fitted.n_splits_
    fitted.set_params(warm_start=True, max_fits=120).fit(X.copy(), y)
    assert pulls(fitted)[: len(before)] == before
    assert 110 < len(set(fits(log))) == len(log) == fitted.n_fits_ <= 120
    assert len({tuple(fit["rows"]) for fit in log}) == n_splits
    assert pickle.loads(pickle.dumps(fitted)).fit(X, y).history_ == fitted.history_


def test_a_grid_is_narrowed_widened_and_given_a_new_parameter():
    fitted, log = warm(GRID, policy="uniform")
    grids = [
        ({"a": [0.1], "b": [0.6, 0.5]}, 4),
        ({"a": [0.3, 0.2, 0.1], "b": np.array([0.5, 0.6])}, 6),
        ({"a": [0.2], "b": [0.6], "quality": [0.0, 1.0]}, 7),
        ([{"a": [0.1], "b": [0.5]}, {"b": [0.6]}], 7),
    ]
    for grid, n_arms in grids:
        results = fitted.set_params(param_grid=grid).fit(X, y).cv_results_
        expected = GridSearchCV(Scripted(noise=0.01), grid).fit(X, y).cv_results_
        assert results["params"] == expected["params"]
        assert results["mean_test_score"] == pytest.approx(expected["mean_test_score"])
        assert len(log) == fitted.n_fits_ == 5 * n_arms


@pytest.mark.parametrize("caps", [{"max_fits": 30}, {"n_iter": 8}, {}])
def test_a_narrowed_range_has_a_winner_inside_it(caps):
    fitted, log = warm(SQUARE, **caps or {"patience": 4})
    fitted.set_params(param_distributions=SQUARE | {"a": uniform(0.6, 0.1)}).fit(X, y)
    assert 0.6 <= fitted.best_params_["a"] <= 0.7
    assert len(set(fits(log))) == len(log)
    assert fitted.n_fits_ <= caps.get("max_fits", np.inf)


def test_families_come_and_go_and_only_a_changed_one_is_fitted_again():
    log = Log()
    one, two = Scripted(0.1, log=log), Scripted(0.2, log=log)
    fitted = search([(one, GRID)], warm_start=True, policy="uniform", refit=False).fit(X, y)
    assert fitted.set_params(estimators=[(one, GRID), two]).fit(X, y).best_name_ == "Scripted-2"
    assert len(log) == 25
    one.set_params(a=0.9)
    two.set_params(quality=-1)
    assert fitted.fit(X, y).best_name_ == "Scripted-1"
    assert [fit["by"].quality for fit in log[25:]] == [-1] * 5
    assert fitted.set_params(estimators=[two]).fit(X, y).best_score_ == -1
    assert len(log) == 30


@pytest.mark.parametrize(
    ("changes", "data"),
    [
        ({}, {"X": X[::-1]}),
        ({}, {"y": y + 1}),
        ({}, {"sample_weight": np.arange(60)}),
        ({"cv": KFold(5, shuffle=True, random_state=0)}, {}),
        ({"scoring": "r2"}, {}),
        ({"estimator__noise": 0.02}, {}),
        ({"return_train_score": True}, {}),
        ({"warm_start": False}, {}),
    ],
)
def test_a_score_that_a_change_affects_is_not_reused(changes, data):
    fitted, log = warm(SQUARE, max_fits=15)
    data = {"X": X, "y": y} | data
    log.clear()
    assert len(log) < fitted.set_params(**changes).fit(**data).n_fits_ == len(log)
    assert pulls(fitted) == pulls(clone(fitted).fit(**data))


def test_a_whole_number_is_not_a_share_and_a_swapped_part_may_have_changed():
    forest = RandomForestRegressor(2, random_state=0)
    fitted = search(forest, {"max_samples": [1]}, warm_start=True, cv=2).fit(X, y)
    fitted.set_params(param_grid={"max_samples": [1.0]})
    assert fitted.fit(X, y).best_score_ == clone(fitted).fit(X, y).best_score_
    part = Scripted(0.1)
    fitted.set_params(estimator=Pipeline([("m", None)]), param_grid={"m": [part]}).fit(X, y)
    part.quality = 0.9
    assert fitted.fit(X, y).best_score_ == 0.9


def test_sizes_that_shared_a_fit_are_kept_when_the_largest_is_dropped():
    forest, sizes = RandomForestRegressor(random_state=0), {"n_estimators": [2, 4, 6]}
    fitted = search(forest, sizes, warm_start=True, cv=2, policy="uniform").fit(X, y)
    means, rows = fitted.cv_results_["mean_test_score"], []
    fitted.set_params(param_grid={"n_estimators": randint(4, 5)}, callback=rows.append).fit(X, y)
    assert (fitted.best_score_, rows) == (means[1], [])


@pytest.mark.parametrize("wider", [SQUARE, SQUARE | {"a": uniform(-1, 3)}])
def test_a_script_with_a_journal_runs_again_without_a_fit(tmp_path, wider):
    def script():
        fitted, log = warm(SQUARE, max_fits=20, journal=tmp_path)
        fitted.set_params(param_distributions=wider, max_fits=40).fit(X, y)
        return fitted, [fit for fit in log if fit["by"].log is log]

    first, log = script()
    assert 35 < len(set(fits(log))) == len(log) == first.n_fits_ <= 40
    again, log = script()
    # The user's own estimator is checked by running the winner and one other fit again.
    assert len(log) <= 2 * (first.n_splits_ + 1)
    assert pulls(again) == pulls(first)


def test_an_interrupted_search_goes_on():
    def interrupt(row):
        if row["fit"] == 7:
            raise KeyboardInterrupt

    model = Scripted(log=(log := Log()))
    fitted = search(model, SQUARE, max_fits=20, warm_start=True, callback=interrupt, refit=False)
    with pytest.raises(KeyboardInterrupt):
        fitted.fit(X, y)
    assert fitted.fit(X, y).n_fits_ == len(log) == len(set(fits(log)))
