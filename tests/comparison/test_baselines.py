"""Each baseline against the tool that it stands for."""

import time

import numpy as np
import optuna
import pytest
from joblib import parallel_config
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.tree import DecisionTreeRegressor

from banditune.comparison.blind import grid_trials, halving_trials, random_trials
from banditune.comparison.runs import Contest
from banditune.comparison.strategies import BASELINES
from banditune.comparison.tpe import TPE
from banditune.comparison.trials import run_trials

X, y = load_diabetes(return_X_y=True)
SPLITS = list(KFold(3).split(X))
TREE = DecisionTreeRegressor(random_state=0)
FAMILIES = {
    "ridge": (Ridge(), {"alpha": stats.loguniform(1e-3, 100)}),
    "tree": (TREE, {"max_depth": stats.randint(1, 6), "splitter": ["best", "random"]}),
}


class Scripted(BaseEstimator):
    """Scores its own `quality`, and fails if that is negative."""

    def __init__(self, quality=0.5, nap=0):
        self.quality, self.nap = quality, nap

    def fit(self, X, y):
        if self.quality < 0:
            raise ValueError("negative quality")
        time.sleep(self.nap)
        return self

    def score(self, X, y):
        return self.quality


def contest(estimators, **terms):
    return Contest(estimators, None, X, y, SPLITS, **terms)


def test_tpe_gives_the_trials_of_a_hand_written_study():
    tried = []

    def objective(trial):
        if trial.suggest_categorical("family", ["ridge", "tree"]) == "ridge":
            params = {"alpha": trial.suggest_float("alpha", 1e-3, 100, log=True)}
            model = Ridge(**params)
        else:
            params = {
                "max_depth": trial.suggest_int("max_depth", 1, 5),
                "splitter": trial.suggest_categorical("splitter", ["best", "random"]),
            }
            model = DecisionTreeRegressor(random_state=0, **params)
        tried.append(params)
        return cross_val_score(model, X, y, cv=SPLITS).mean()

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=7))
    study.optimize(objective, n_trials=15)

    run = run_trials(TPE, contest(FAMILIES, max_fits=45, seed=7))
    assert [finish.params for finish in run.finishes] == tried
    assert [f.score for f in run.finishes] == pytest.approx([t.value for t in study.trials])
    assert [finish.fits for finish in run.finishes] == list(range(3, 46, 3))


def test_pruned_tpe_starts_from_the_defaults_and_saves_fits():
    families = FAMILIES | {"tree": (DecisionTreeRegressor(max_depth=9), FAMILIES["tree"][1])}
    run = run_trials(BASELINES["optuna_pruned"], contest(families, max_fits=60))
    first = [finish.params for finish in run.finishes[:2]]
    assert first == [{"alpha": 1.0}, {"max_depth": 5, "splitter": "best"}]
    assert run.n_arms > 60 / 3 > len(run.finishes)


def test_optuna_is_silent_and_its_verbosity_is_restored(caplog):
    optuna.logging.set_verbosity(optuna.logging.INFO)
    logger = optuna.logging.get_logger("optuna")
    logger.addHandler(caplog.handler)
    try:
        run_trials(BASELINES["optuna_pruned"], contest(FAMILIES, max_fits=9))
    finally:
        logger.removeHandler(caplog.handler)
    assert not caplog.records
    assert optuna.logging.get_verbosity() == optuna.logging.INFO


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_grid_equals_grid_search(n_jobs):
    space = [{"max_depth": [1, 3], "min_samples_leaf": [1, 40]}, {"max_leaf_nodes": [4]}]
    expected = GridSearchCV(TREE, space, cv=SPLITS).fit(X, y)
    with parallel_config(backend="threading"):
        run = run_trials(grid_trials, contest([(TREE, space)], max_fits=100, n_jobs=n_jobs))
    scores = [finish.score for finish in run.finishes]
    assert sorted(scores) == pytest.approx(sorted(expected.cv_results_["mean_test_score"]))
    assert run.winner.params == expected.best_params_
    assert run.n_fits == 15


def test_random_draws_follow_the_distributions_given():
    space = {"alpha": stats.loguniform(1e-4, 1), "max_iter": stats.randint(1, 1001)}
    space["tol"] = stats.uniform(1, 99)
    arms = random_trials(contest([(Ridge(), space)]))
    draws = np.array([next(arms).point for _ in range(400)])
    for column, distribution in zip(draws.T, space.values(), strict=True):
        assert stats.kstest(column, distribution.cdf).pvalue > 0.01


def test_random_tries_each_point_of_a_finite_space_once():
    families = [(Scripted(), {"quality": [1, 2, 3, 4]}), (Scripted(), {"quality": [5]})]
    run = run_trials(random_trials, contest(families, max_fits=100))
    assert sorted(finish.score for finish in run.finishes) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_halving_gives_all_rows_only_to_the_best_of_each_bracket(n_jobs):
    families = [(Scripted(), {"quality": [-1, 1, 2]})]
    with parallel_config(backend="threading"):
        run = run_trials(halving_trials, contest(families, max_fits=100, n_jobs=n_jobs))
    assert [finish.score for finish in run.finishes] == [2]
    assert run.n_arms == 3


@pytest.mark.parametrize("name", ["random", "grid", "optuna", "optuna_pruned"])
def test_a_failed_arm_costs_one_fit_and_never_wins(name):
    run = run_trials(BASELINES[name], contest([Scripted(-1), Scripted(0.5)], max_fits=30))
    assert {finish.score for finish in run.finishes} == {0.5}
    assert "negative quality" in run.errors[0]
    assert run.n_fits < len(run.errors) + 3 * (len(run.finishes) + 1)


def test_an_arm_cut_off_by_max_fits_does_not_count():
    run = run_trials(grid_trials, contest([Scripted(1), Scripted(2)], max_fits=5))
    assert (run.winner.score, run.n_fits, run.n_arms) == (1, 5, 2)


def test_a_result_that_lands_after_the_time_budget_does_not_count(monkeypatch):
    # Each fit takes one second of a made-up clock, so the second arm ends at 6.
    fits = []
    monkeypatch.setattr(Scripted, "fit", lambda self, X, y: fits.append(self))
    monkeypatch.setattr("banditune.comparison.trials.perf_counter", lambda: len(fits))
    run = run_trials(
        grid_trials, contest([Scripted(1), Scripted(2)], time_budget=5.5), killable=False
    )
    assert len(fits) == 6
    assert (run.winner.score, run.winner.seconds, run.n_fits) == (1, 3, 5)


def test_a_fit_still_running_at_the_end_of_the_budget_is_ended():
    run = run_trials(grid_trials, contest([Scripted(nap=3600)], time_budget=0.1))
    assert (run.winner, run.n_fits) == (None, 0)
