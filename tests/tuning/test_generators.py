"""Generators are paused, resumed where they live, bounded in number and always closed."""

from contextlib import nullcontext
from functools import partial

import joblib
import pytest
from sklearn.exceptions import FitFailedWarning

from banditune import tune
from tests.tuning.functions import SQUARE, Trainer, curve, height, steps

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SMALL = {"n_steps": 12, "max_steps": 90, "random_state": 0}


def check(result, trainer, last=12):
    assert result.best_score == curve(result.best_params, last)
    assert trainer.words.count("step") == result.steps_run == len(result.history)
    assert trainer.most_alive <= 8 + 4


@pytest.mark.parametrize("policy", ["thompson", "ucb", "successive_epsilon_greedy"])
def test_a_misleading_start_is_seen_through_in_few_epochs(tmp_path, policy):
    trainer = Trainer(tmp_path)
    result = tune(trainer, SQUARE, n_steps=24, max_steps=240, policy=policy, random_state=0)
    check(result, trainer, 24)
    assert height(result.best_params) > -0.005
    assert len({row["arm"] for row in result.history}) > 20
    assert sum(row["reason"] == "replay" for row in result.history) < 24


@pytest.mark.parametrize("n_steps", [1, 2, 5])
@pytest.mark.parametrize("spare", [0, 1, 7])
def test_the_smallest_caps_give_a_finished_winner(tmp_path, n_steps, spare):
    trainer = Trainer(tmp_path)
    result = tune(trainer, SQUARE, n_steps=n_steps, max_steps=n_steps + spare, random_state=0)
    check(result, trainer, n_steps)
    assert result.steps_run <= n_steps + spare


def test_a_run_that_was_given_up_is_replayed_within_the_cap(tmp_path):
    trainer = Trainer(tmp_path)
    # The arms tie, so none can be ruled out.
    result = tune(trainer, {"a": [0.3], "b": [0.7], "c": range(12)}, max_paused=1, **SMALL)
    check(result, trainer)
    assert trainer.most_alive <= 1 + 4
    assert "replay" in {row["reason"] for row in result.history}
    assert result.steps_run <= 90


def test_a_generator_may_end_by_itself(tmp_path):
    trainer = Trainer(tmp_path, length=5)
    result = tune(trainer, SQUARE, **SMALL)
    check(result, trainer, 5)
    assert result.to_optuna().best_value == result.best_score
    with pytest.raises(ValueError, match="without yielding"):
        tune(Trainer(tmp_path, length=0), SQUARE, **SMALL)


def test_the_uniform_policy_runs_every_arm_to_its_end(tmp_path):
    result = tune(Trainer(tmp_path), SQUARE, n_steps=6, n_iter=5, policy="uniform")
    assert (result.steps_run, result.stop_reason) == (30, "n_iter")


@pytest.mark.parametrize("backend", ["loky", "threading", "dask"])
def test_workers_resume_runs_and_give_the_same_result(tmp_path, backend):
    from distributed import Client

    trainer = Trainer(tmp_path)
    cluster = partial(Client, n_workers=2, processes=False, dashboard_address=None)
    with cluster() if backend == "dask" else nullcontext(), joblib.parallel_config(backend):
        result = tune(trainer, SQUARE, n_jobs=2, **SMALL)
        unseeded = tune(trainer, SQUARE, n_jobs=2, n_steps=12, max_steps=40)
    assert trainer.words.count("step") == result.steps_run + unseeded.steps_run
    assert trainer.most_alive <= 16
    assert steps(result) == steps(tune(trainer, SQUARE, **SMALL))


@pytest.mark.parametrize(
    ("fate", "options"),
    [("raise", {}), ("nan", {}), ("crash", {"n_jobs": 2}), ("hang", {"fit_timeout": 0.2})],
)
def test_an_arm_that_fails_halfway_never_wins(tmp_path, fate, options):
    trainer, starts = Trainer(tmp_path, fate=fate), [{"a": 0.3, "b": 0.7}, {"a": 0.3, "b": 0.1}]
    with pytest.warns(FitFailedWarning):
        result = tune(
            trainer, SQUARE, n_steps=6, n_iter=2, start_from=starts, random_state=0, **options
        )
    assert result.best_params["b"] <= 0.6
    assert result.best_score == curve(result.best_params, 6)
    assert trainer.words.count("step") == result.steps_run


def test_a_journal_keeps_the_scores_and_the_cap(tmp_path):
    def interrupt(row):
        if row["fit"] == 50:
            raise KeyboardInterrupt

    trainer, options = Trainer(tmp_path), SMALL | {"journal": tmp_path / "journal"}
    with pytest.raises(KeyboardInterrupt):
        tune(trainer, SQUARE, callback=interrupt, **options)
    assert trainer.most_alive
    result = tune(trainer, SQUARE, **options)
    assert result.best_score == curve(result.best_params, 12)
    assert steps(tune(trainer, SQUARE, **options)) == steps(result)
    # Each resumption checks the journal by running the winner and one other arm again.
    assert result.steps_run <= 90
    assert trainer.words.count("step") - result.steps_run <= 2 * 2 * 12
    assert trainer.most_alive


def test_a_deadline_ends_the_search_and_closes_the_runs(tmp_path):
    trainer = Trainer(tmp_path, pause=0.005)
    with joblib.parallel_config("threading"):
        result = tune(trainer, SQUARE, n_steps=12, time_budget=0.8)
        assert result.stop_reason == "time_budget"
        with pytest.warns(UserWarning, match="overrun"):
            late = tune(trainer, SQUARE, n_steps=40, time_budget=0.02)
    assert late.best_score == curve(late.best_params, 40)
    assert trainer.most_alive
