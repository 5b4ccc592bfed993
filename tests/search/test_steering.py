"""The estimator as configured, `start_from`, `constraint` and `patience`."""

import numpy as np
import optuna
import pytest
from scipy.stats import loguniform, norm, randint, uniform
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVR

from tests.search.fakes import Log, Scripted, X, pulls, qualities, search, y

SQUARE = {"a": uniform(), "b": uniform()}
GRID = {"a": [0.1, 0.2, 0.4, 0.5], "b": [0.5, 0.6, 0.8]}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def tried(fitted):
    """The arms' parameters, in the order of their first pulls."""
    arms = dict.fromkeys(row["arm"] for row in fitted.history_)
    return [fitted.cv_results_["params"][arm] for arm in arms]


@pytest.mark.parametrize(
    ("model", "space", "options"),
    [
        (SVR(C=37.0, gamma=1.0), {"C": loguniform(1, 100), "gamma": loguniform(1e-3, 1)}, {}),
        (SVR(C=30.0), {"C": [1, 3, 10, 30]}, {"n_iter": None}),
        (SVR(C=30, kernel="sigmoid"), [{"kernel": ["rbf"]}, {"C": randint(1, 31)}], {}),
        (Scripted(a=-3), {"a": norm()}, {}),
        (Pipeline([("m", SVR(C=5))]), {"m": [Scripted(), SVR(C=5)]}, {}),
    ],
)
def test_the_estimator_as_configured_is_the_first_arm(model, space, options):
    first = tried(search(model, space, **{"n_iter": 2, "cv": 2} | options).fit(X, y))[0]
    assert repr(clone(model).set_params(**first)).replace(".0", "") == repr(model).replace(".0", "")


def test_a_configured_ensemble_is_scored_at_its_own_size():
    model, space = RandomForestRegressor(7, max_depth=2), {"n_estimators": randint(2, 9)}
    fitted = search(model, space | {"max_depth": [1, 2]}, max_fits=4, cv=2).fit(X, y)
    first = [fitted.cv_results_["params"][row["arm"]] for row in fitted.history_ if row["fit"] == 1]
    assert first[-1] == {"max_depth": 2, "n_estimators": 7}


@pytest.mark.parametrize("space", [SQUARE, GRID])
def test_starts_come_first_and_in_order(space):
    starts = [{"a": 0.5, "b": 0.8}, {"a": 0.1, "b": 0.5, "noise": 0.0}, {"a": 0.2}]
    fitted = search(Scripted(b=0.6), space, start_from=starts, max_fits=60).fit(X, y)
    assert tried(fitted)[:3] == [starts[0], {"a": 0.1, "b": 0.5}, {"a": 0.2, "b": 0.6}]


def test_the_users_starts_do_not_crowd_out_the_known_one():
    space, starts = {"C": loguniform(0.01, 10), "gamma": loguniform(0.01, 10)}, [0.02, 0.03, 0.04]
    cold = search(SVR(), space, n_iter=1, cv=2).fit(X, y)
    led = clone(cold).set_params(n_iter=4, start_from=[{"C": C} for C in starts]).fit(X, y)
    assert tried(led)[3] == cold.best_params_


def test_starts_are_given_by_family_and_keep_the_caps():
    families = {"one": (Scripted(), SQUARE), "two": (Scripted(), GRID)}
    starts = {"two": {"a": 0.5, "b": 0.5}, "one": [{"a": a} for a in np.linspace(0, 1, 30)]}
    fitted = search(families, start_from=starts, max_fits=20).fit(X, y)
    assert fitted.cv_results_["estimator"][:2].tolist() == ["two", "one"]
    assert fitted.n_fits_ <= 20
    assert len(tried(search(families, start_from=starts, n_iter=3).fit(X, y))) == 3


def study(direction):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sign, axes = 1 if direction == "maximize" else -1, {"a": [0.1, 0.25, 0.4], "b": [0.6, 0.7]}
    made = optuna.create_study(direction=direction, sampler=optuna.samplers.GridSampler(axes))
    model = lambda t: Scripted(a=t.suggest_float("a", 0, 1), b=t.suggest_float("b", 0, 1))  # noqa: E731
    made.optimize(lambda trial: sign * model(trial).fit(X).score(X))
    return made


OLD = {"a": [0.1, 0.25, 0.4], "b": [0.6, 0.7]}


@pytest.mark.parametrize(
    "earlier",
    [
        lambda: search(Scripted(), OLD).fit(X, y),
        lambda: search({"x": (Scripted(), OLD), "y": Scripted(-1)}).fit(X, y).to_optuna(),
        lambda: GridSearchCV(Scripted(), OLD).fit(X, y),
        lambda: study("minimize"),
        lambda: study("maximize"),
    ],
)
def test_an_earlier_search_gives_its_best_arms_that_lie_in_the_space(earlier):
    space = SQUARE | {"a": uniform(0.35, 0.5)}
    fitted = clone(search(Scripted(5), space, start_from=earlier(), n_iter=3)).fit(X, y)
    assert tried(fitted)[:2] == [{"a": 0.4, "b": 0.7}, {"a": 0.4, "b": 0.6}]
    assert min(row["score"] for row in fitted.history_) > 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start_from": {"a": 1.5}}, "'a' cannot be 1.5"),
        ({"start_from": [{"a": 0.5}, {"b": "x"}]}, "'b' cannot be 'x'"),
        ({"start_from": {"aa": 0.5}}, "Did you mean 'a'"),
        ({"start_from": {"noise": 3}}, "'noise' is not searched"),
        ({"start_from": "best"}, "start_from must be"),
        ({"start_from": search(Scripted())}, "not fitted"),
        ({"start_from": {"a": 0.9}, "constraint": lambda p: p["a"] < 0.5}, "rules it out"),
        ({"constraint": lambda p: False}, "passes the constraint"),
        ({"constraint": lambda p: p["c"]}, "constraint was called with"),
        ({"constraint": "a < b"}, "constraint must be"),
        ({"patience": 0}, "patience must be"),
        ({"warm_start": "yes"}, "warm_start must be"),
    ],
)
def test_bad_input_is_refused_before_any_fit(options, message):
    log = Log()
    with pytest.raises((TypeError, ValueError, KeyError), match=message):
        search(Scripted(log=log), SQUARE, **options).fit(X, y)
    assert not log


@pytest.mark.parametrize("space", [SQUARE, GRID, dict.fromkeys("ab", np.arange(200) / 200)])
@pytest.mark.parametrize(
    "rule", [lambda p: p["a"] >= p["b"], lambda p: 0.999 < p["a"] + p["b"] < 1.001]
)
def test_an_arm_that_is_ruled_out_is_never_fitted_or_listed(space, rule):
    log, caps = Log(), {} if space is GRID else {"n_iter": 12}
    fitted = search(Scripted(a=0.2, b=0.6, log=log), space, constraint=rule, **caps).fit(X, y)
    assert all(rule(vars(fit["by"])) for fit in log)
    assert all(map(rule, listed := fitted.cv_results_["params"]))
    assert len(listed) == (
        12 if caps else sum(rule({"a": a, "b": b}) for a in GRID["a"] for b in GRID["b"])
    )


def test_a_constraint_covers_the_sizes_that_share_a_fit_and_whole_families():
    def rule(params):
        return params.get("n_estimators", 1) % 2 == 0

    space = {"n_estimators": randint(1, 12), "max_depth": randint(1, 9)}
    families = [(RandomForestRegressor(), space), SVR()]
    fitted = search(families, constraint=rule, max_fits=12, cv=2).fit(X, y)
    assert all(map(rule, fitted.cv_results_["params"]))


def test_a_journal_resumes_a_steered_search_and_yields_to_a_new_constraint(tmp_path):
    log = Log()
    options = {"start_from": {"a": 0.9}, "patience": 5, "journal": tmp_path, "refit": False}
    first = search(Scripted(noise=0.01, log=log), SQUARE, **options).fit(X, y)
    assert pulls(clone(first).fit(X, y)) == pulls(first)
    # One saved fit of the user's own estimator is run again, as a check.
    assert len(log) == first.n_fits_ + first.n_splits_ + 1
    narrowed = clone(first).set_params(constraint=lambda p: p["a"] > 0.5).fit(X, y)
    assert narrowed.cv_results_["param_a"].min() > 0.5


@pytest.mark.parametrize("space", [SQUARE, {"quality": np.linspace(0, 1e-6, 90)}])
def test_patience_ends_a_search_that_gains_nothing(space):
    fitted = search(Scripted(noise=0.001), space, patience=7).fit(X, y)
    assert fitted.stop_reason_ == "patience"
    assert 8 <= len(tried(fitted)) < 25
    assert fitted.cv_results_["n_folds"][fitted.best_index_] == 5


def test_patience_is_restored_by_each_gain():
    rising = [{"quality": q} for q in qualities(30)["quality"]]
    fitted = search(Scripted(), {"quality": uniform(0, 1)}, start_from=rising, patience=5).fit(X, y)
    assert len(tried(fitted)) == 30 + 5
