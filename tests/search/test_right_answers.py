"""Inputs on which a search could crown a loser, or publish a figure that misleads."""

import numpy as np
import pytest
from optuna.distributions import FloatDistribution
from scipy import stats
from sklearn.datasets import load_wine, make_regression
from sklearn.linear_model import SGDRegressor
from sklearn.model_selection import GridSearchCV, LeaveOneOut, ShuffleSplit
from sklearn.tree import DecisionTreeClassifier

from banditune.search.notices import warn_of_unfinished
from banditune.space.dimensions import as_dimension
from tests.scheduling import test_deadlines
from tests.search.fakes import Scripted, X, qualities, search, y

WINE = load_wine(return_X_y=True)
TREE = DecisionTreeClassifier(random_state=0)
SQUARE = {"a": stats.uniform(), "b": stats.uniform()}


def test_leaving_one_out_of_sorted_rows_finds_grid_searchs_winner():
    rows = [part[::3] for part in WINE]
    grid = {"max_depth": [1, 2, 4]}
    ours = search(TREE, grid, cv=LeaveOneOut()).fit(*rows)
    assert ours.best_score_ == GridSearchCV(TREE, grid, cv=LeaveOneOut()).fit(*rows).best_score_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_diverging_first_arm_hides_no_good_one():
    model = SGDRegressor(learning_rate="constant", max_iter=10, tol=None, random_state=1)
    grid, data = {"eta0": [3, 1e-6, 1e-4, 3e-3]}, make_regression(300, 10, noise=5, random_state=1)
    ours, theirs = search(model, grid).fit(*data), GridSearchCV(model, grid).fit(*data)
    assert ours.best_params_ == theirs.best_params_
    assert ours.cv_results_["mean_test_score"].max() <= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("factor", "offset"), [(1e-300, 0), (1e300, 0), (1, 1e9)])
def test_proposals_work_at_any_scale_and_beside_a_disaster(factor, offset):
    def scaled(model, X, y):
        return -1e300 if model.a > 0.9 else factor * model.score(X, y) + offset

    families = [(Scripted(quality, a=0.95, noise=0.002), SQUARE) for quality in (0, -1)]
    fitted = search(families, scoring=scaled, max_fits=80).fit(X, y)
    assert fitted.best_params_ == pytest.approx({"a": 0.3, "b": 0.7}, abs=0.12)
    assert 0 < fitted.cv_results_["std_test_score"][fitted.best_index_] < 0.05 * factor


@pytest.mark.parametrize("seed", range(20))
def test_the_winner_has_the_top_mean_under_a_cap(seed):
    fitted = search(Scripted(noise=0.1), SQUARE, max_fits=24, random_state=seed).fit(X, y)
    assert np.nanmax(fitted.cv_results_["mean_test_score"]) == fitted.best_score_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
def test_the_score_shown_for_a_failure_does_not_top_the_winner():
    fitted = search([Scripted(cues={0: "raise"}), Scripted(-2)], error_score=0).fit(X, y)
    assert np.nanargmax(fitted.cv_results_["mean_test_score"]) == fitted.best_index_ == 1


def test_no_estimate_is_beyond_the_metrics_reach():
    grid = {"max_depth": [1, 2, 3, None], "max_features": [1, 2, 4], "min_samples_leaf": [1, 9]}
    options = {"scoring": ["accuracy", "f1_macro"], "refit": False, "return_train_score": True}
    results = search(TREE, grid, **options).fit(*WINE).cv_results_
    means = np.array([results[key] for key in results if key.startswith("mean_t")])
    assert means.shape == (4, 24)
    assert 0 <= means.min() <= means.max() <= 1


@pytest.mark.parametrize("cv", [5, ShuffleSplit(1, random_state=0)])
def test_one_fold_has_no_standard_deviation(cv):
    results = search(Scripted(noise=0.01), qualities(12), cv=cv).fit(X, y).cv_results_
    assert (results["n_folds"] == 1).any()
    assert np.array_equal(np.isnan(results["std_test_score"]), results["n_folds"] == 1)


def test_caps_that_are_equal_numbers_are_all_kept():
    assert (
        search(Scripted(), SQUARE, n_iter=20, max_fits=20, time_budget=20).fit(X, y).n_fits_ <= 20
    )


@pytest.mark.parametrize(
    "given",
    [
        *(stats.uniform(0, 10), stats.uniform(-1, 1), stats.loguniform(1e-3, 1)),
        *(stats.expon(), stats.beta(0.01, 0.01), stats.truncnorm(0, 1), stats.gamma(0.005)),
        *(stats.zipf(1.1), stats.zipf(2), stats.geom(1e-6), stats.poisson(3), stats.binom(3, 0.5)),
        stats.rv_discrete(values=([0.5, 2, 7], [0.5, 0, 0.5])),
    ],
)
def test_only_values_that_a_distribution_can_draw_are_proposed(given):
    dimension = as_dimension("p", given)
    codes = [*dimension.code_at(np.linspace(0, 1, 101)), *map(dimension.nearest, (-1e9, 0, 1, 1e9))]
    assert np.isfinite(dimension.position(np.array(codes))).all()
    values, (low, high) = np.array([dimension.value(code) for code in codes]), given.support()
    if hasattr(given, "pmf"):
        assert (given.pmf(values) > 0).all()
    else:
        assert low < values.min() <= values.max() < high


def test_a_heavy_tail_can_be_searched():
    fitted = search(
        Scripted(fragile=np.inf), {"a": stats.zipf(1.2), "b": stats.uniform()}, n_iter=20
    ).fit(X, y)
    assert fitted.best_params_["a"] == 1


def test_the_ends_of_an_optuna_range_belong_to_it():
    assert as_dimension("p", FloatDistribution(0, 1)).code_at(np.array([0, 1])).tolist() == [0, 1]


def test_a_tight_cap_finishes_the_better_of_two_arms():
    fitted = search([Scripted(0.1), Scripted(0.9)], max_fits=6).fit(X, y)
    assert fitted.best_score_ == 0.9


def test_a_better_arm_that_the_budget_does_not_let_finish_is_named():
    def job(pull):
        return pull.branch + 0.01 * pull.fold, 0.1 + 0.9 * pull.branch

    ledger, _, winner, reason = test_deadlines.search(job, [0, 0], 4)
    assert (winner, reason) == (0, "time_budget")
    with pytest.warns(UserWarning, match="row 1.*Raise time_budget"):
        warn_of_unfinished(ledger, reason)
