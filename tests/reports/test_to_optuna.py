import logging

import numpy as np
import optuna
import pytest
from matplotlib import pyplot
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.trial import TrialState
from optuna.visualization import matplotlib as optuna_plots
from scipy import stats
from scipy.stats import uniform
from scripted_arms import WINNER, Scripted, crowd, interrupted, race, run
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import StandardScaler

from banditune import BanditSearchCV

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")


@pytest.fixture(scope="module")
def families():
    odd = [(1, 2), (3,), StandardScaler(), None]
    a = (Scripted(), {"shift": [0, -0.1, -0.2], "other": odd})
    b = (Scripted(), {"shift": [-0.3, -0.4], "other": [None, 3]})
    return run({"a": a, "b": b, "c": Scripted(shift=-0.5)}, policy="thompson")


def test_trials_mirror_the_results():
    search = crowd()
    study = search.to_optuna()
    assert (study.best_params, study.best_value) == (search.best_params_, search.best_score_)
    assert [trial.params for trial in study.trials] == search.cv_results_["params"]
    values = [trial.value for trial in study.trials]
    assert values == pytest.approx(search.cv_results_["mean_test_score"])


def test_intermediate_values_are_running_means():
    (trial,) = race({"only": [1, 2, 6]}, n_splits=3).to_optuna().trials
    assert trial.intermediate_values == {1: 1, 2: 1.5, 3: 3}
    assert trial.datetime_start <= trial.datetime_complete


def test_intermediate_values_do_not_depend_on_the_fold_that_an_arm_began_on():
    def additive(model, X, y):
        return model.quantile + X[0, 0]

    model, X = DummyRegressor(), np.arange(4.0)[:, None]
    search = BanditSearchCV(model, {"quantile": uniform()}, scoring=additive, cv=4, n_iter=30)
    search.set_params(random_state=0).fit(X, X[:, 0])
    first_folds = {pull["arm"]: pull["fold"] for pull in reversed(search.history_)}
    assert len(set(first_folds.values())) > 1
    for trial in search.to_optuna().trials:
        assert trial.intermediate_values[1] == pytest.approx(trial.params["quantile"])


def test_an_unfinished_arm_is_never_the_best_trial():
    search = crowd()
    search.cv_results_["mean_test_score"][search.cv_results_["n_folds"].argmin()] = 2.0
    assert search.to_optuna().best_trial.user_attrs["arm"] == search.best_index_


def test_pruned_marks_exactly_the_unfinished_arms():
    search = crowd()
    pruned = [trial.state == TrialState.PRUNED for trial in search.to_optuna(pruned=True).trials]
    assert pruned == (search.cv_results_["n_folds"] < 5).tolist()


def test_failed_arms_fail_and_unplayed_arms_are_absent():
    study = race({"a": WINNER, "b": [1, None, 1, 1, 1]}, error_score=9).to_optuna()
    assert [trial.state for trial in study.trials] == [TrialState.COMPLETE, TrialState.FAIL]
    assert len(interrupted().to_optuna().trials) == 1


@pytest.mark.parametrize(
    "values",
    [
        stats.loguniform(1e-3, 10),
        stats.expon(scale=100),
        stats.poisson(30),
        stats.randint(3, 50),
        FloatDistribution(0, 1, step=0.1),
        IntDistribution(1, 100, log=True),
        np.arange(20),
    ],
)
def test_parameters_keep_their_values(values):
    search = run(Scripted(), {"shift": values}, n_splits=2, n_iter=6)
    for trial in search.to_optuna().trials:
        assert trial.params == search.cv_results_["params"][trial.user_attrs["arm"]]


def test_dicts_of_one_family_share_their_parameters():
    search = run(Scripted(), [{"shift": [0, 1]}, {"shift": [1, 2], "other": ["x"]}])
    trials = search.to_optuna().trials
    assert [trial.params for trial in trials] == search.cv_results_["params"]
    assert {trial.distributions["shift"].choices for trial in trials} == {(0, 1, 2)}


def test_families_prefix_their_parameters_and_objects_become_labels(families):
    study = families.to_optuna()
    assert study.trials[-1].params == {"family": "c"}
    assert study.trials[0].params == {"family": "a", "a.other": "(1, 2)", "a.shift": 0}
    assert "StandardScaler()" in study.trials[0].distributions["a.other"].choices


def test_importances_find_the_parameter_that_matters(families):
    space = {"shift": stats.uniform(0, 1), "other": stats.uniform(0, 1)}
    study = run(Scripted(), space, policy="thompson", n_iter=40).to_optuna()
    evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=8, seed=0)
    assert optuna.importance.get_param_importances(study, evaluator=evaluator)["shift"] > 0.9
    assert "family" in optuna.importance.get_param_importances(families.to_optuna())


@pytest.mark.parametrize(
    "name", ["optimization_history", "intermediate_values", "slice", "timeline", "edf"]
)
def test_optuna_can_plot_it(families, name):
    drawn = np.ravel(getattr(optuna_plots, f"plot_{name}")(families.to_optuna()))
    assert all(ax.has_data() for ax in drawn)
    pyplot.close("all")


def test_logs_nothing_and_restores_the_verbosity(families, caplog):
    logger, before = logging.getLogger("optuna"), optuna.logging.get_verbosity()
    logger.addHandler(caplog.handler)
    optuna.logging.set_verbosity(logging.INFO)
    try:
        families.to_optuna()
        assert optuna.logging.get_verbosity() == logging.INFO
    finally:
        logger.removeHandler(caplog.handler)
        optuna.logging.set_verbosity(before)
    assert not caplog.records


def test_needs_a_fitted_search():
    with pytest.raises(NotFittedError):
        BanditSearchCV(Scripted()).to_optuna()
