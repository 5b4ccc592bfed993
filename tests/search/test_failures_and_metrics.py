"""Lucky, failing and unscorable arms; several metrics; and a refit that chooses."""

import os

import numpy as np
import pytest
from scipy.stats import uniform
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline

from tests.search.fakes import Log, Scripted, X, qualities, search, y

FIELD = [Scripted(quality, noise=0.01) for quality in (0.5, 0.6, 0.7)]


@pytest.mark.parametrize("fold", range(5))
@pytest.mark.parametrize("max_fits", [None, 15])
def test_an_arm_that_is_lucky_on_one_fold_never_wins(fold, max_fits):
    fitted = search([Scripted(0.1, cues={fold: 1.5}), *FIELD], max_fits=max_fits).fit(X, y)
    # A tight cap may leave the best of the others untried.
    assert fitted.best_estimator_.quality >= (0.5 if max_fits else 0.7)


@pytest.mark.parametrize("error_score", [np.nan, 1e9])
@pytest.mark.parametrize("cue", ["raise", np.nan, np.inf])
@pytest.mark.parametrize("fold", [0, 2, 4])
def test_an_arm_that_goes_wrong_on_one_fold_never_wins(fold, cue, error_score):
    with pytest.warns(FitFailedWarning, match="1 of 4 arms failed") as caught:
        fitted = search([Scripted(9, cues={fold: cue}), *FIELD], error_score=error_score).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    results = fitted.cv_results_
    assert fitted.best_estimator_.quality == 0.7
    assert results["rank_test_score"][[fitted.best_index_, 0]].tolist() == [1, 4]
    np.testing.assert_equal(
        results["mean_test_score"][0], np.nan if error_score > 1 else error_score
    )
    (failure,) = (row for row in fitted.history_ if row["error"])
    assert (failure["arm"], failure["fold"], np.isnan(failure["score"])) == (0, fold, True)
    if cue == "raise":
        np.testing.assert_equal(results[f"split{fold}_test_score"][0], error_score)


def test_like_failures_are_summed_up():
    space = [qualities(3) | {"cues": [{0: "raise"}]}, {}]
    with pytest.warns(FitFailedWarning, match="(?s)3 of Scripted's fits.*told to fail") as caught:
        search(Scripted(), space).fit(X, y)
    assert len(caught) == 1


def test_error_score_raise_raises_the_error_itself():
    with pytest.raises(ZeroDivisionError, match="told to fail"):
        search([*FIELD, Scripted(cues={0: "raise"})], error_score="raise").fit(X, y)
    with pytest.raises(ZeroDivisionError):
        search(FIELD, scoring={"a": "r2", "b": lambda *_: 1 / 0}, error_score="raise").fit(X, y)


@pytest.mark.parametrize("space", [qualities(3), {"a": uniform()}])
@pytest.mark.parametrize("options", [{}, {"error_score": 0}, {"max_fits": 7}, {"n_iter": 2}])
@pytest.mark.parametrize("cue", ["raise", np.nan])
def test_if_every_arm_fails_fit_raises(space, options, cue):
    with pytest.raises(ValueError, match=r"(?s)failed.*error_score='raise'.*(told to fail|is nan)"):
        search(Scripted(cues={1: cue}), space, **options).fit(X, y)


def test_error_score_raise_tries_a_saved_failure_again(tmp_path, monkeypatch):
    def run(**options):
        field = [Scripted(9), *FIELD]
        return search(field, scoring=needs_licence, journal=tmp_path, **options).fit(X, y)

    with pytest.warns(FitFailedWarning):
        assert run().best_index_ == 3
    with pytest.raises(KeyError, match="LICENCE"):
        run(error_score="raise")
    monkeypatch.setenv("BANDITUNE_TEST_LICENCE", "1")
    assert run(error_score="raise").best_index_ == 0
    new_rows = []
    assert run(callback=new_rows.append).best_index_ == 0
    assert not new_rows


def needs_licence(model, X, y):
    if model.quality == 9:
        assert os.environ["BANDITUNE_TEST_LICENCE"]
    return model.score(X, y)


def quality(model, X, y):
    return model.quality


def opposite(model, X, y):
    return -model.quality


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize(("refit", "best"), [("down", 0), ("up", 1), (True, 1), (False, 1)])
def test_the_metric_that_refit_names_steers_or_else_the_first(refit, best, as_function):
    named = {"up": quality, "down": opposite}
    scoring = (lambda *args: {k: f(*args) for k, f in named.items()}) if as_function else named
    fitted = search(Scripted(), qualities(9), scoring=scoring, refit=refit).fit(X, y)
    assert fitted.multimetric_
    assert fitted.best_params_ == {"quality": best}
    assert fitted.cv_results_["n_folds"][fitted.best_index_] == 5
    assert fitted.cv_results_["mean_test_down"][fitted.best_index_] == -best
    assert not refit or fitted.score(X, y) == fitted.best_score_


def test_a_failing_side_metric_retires_no_arm():
    with pytest.warns(UserWarning, match="failed or gave NaN for side") as caught:
        fitted = search(FIELD, scoring={"main": quality, "side": lambda *_: 1 / 0}).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert fitted.best_score_ == 0.7
    assert np.isnan(fitted.cv_results_["mean_test_side"]).all()


@pytest.mark.parametrize("max_fits", [None, 10, 25])
def test_the_arm_that_a_callable_refit_picks_is_finished_within_the_cap(max_fits):
    def worst(results):
        return results["mean_test_score"].argmin()

    fitted = search(Scripted(noise=0.01), qualities(12), refit=worst, max_fits=max_fits).fit(X, y)
    results, row = fitted.cv_results_, fitted.best_index_
    assert fitted.best_params_["quality"] == results["param_quality"].min()
    assert fitted.best_estimator_.quality == fitted.best_params_["quality"]
    assert fitted.best_score_ == np.mean([results[f"split{k}_test_score"][row] for k in range(5)])
    assert len(fitted.history_) == fitted.n_fits_ <= (max_fits or 60)


@pytest.mark.parametrize("fold", [0, 4])
def test_a_callable_refit_cannot_crown_a_failure(fold):
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="refit picked row 0"):
        fitted = search([Scripted(-9, cues={fold: "raise"}), *FIELD], refit=lambda _: 0).fit(X, y)
    assert fitted.best_estimator_.quality == 0.7


@pytest.mark.parametrize(("row", "error"), [(0.0, TypeError), (3, IndexError), (-1, IndexError)])
def test_a_callable_refit_must_return_a_row(row, error):
    with pytest.raises(error, match="refit"):
        search(FIELD, refit=lambda _: row).fit(X, y)


def test_an_unseeded_shuffle_is_drawn_once_for_all_arms():
    log = Log()
    cv = KFold(3, shuffle=True)
    search(Scripted(log=log), qualities(4), cv=cv, policy="uniform", refit=False).fit(X, y)
    assert (len(log), len({tuple(fit["rows"]) for fit in log})) == (12, 3)


def test_the_users_objects_are_never_fitted_or_changed():
    base, swapped = Pipeline([("model", Scripted())]), Scripted(0.5)
    fitted = search(base, {"model": [swapped], "model__a": [0.1, 0.2]}).fit(X, y)
    assert vars(swapped) == vars(Scripted(0.5))
    assert vars(base[0]) == vars(Scripted())
    assert fitted.best_estimator_[0].a == 0.2


def test_stateful_fit_parameters_are_copied_for_each_fit():
    log, state = Log(), {"calls": []}
    search(Scripted(log=log), qualities(2)).fit(X, y, state=state)
    lists = [state["calls"], *(fit["state"]["calls"] for fit in log)]
    assert len(set(map(id, lists))) == len(lists) > 6
