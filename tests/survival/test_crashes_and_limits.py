"""A fit that crashes, hangs or runs late costs its own arm and nothing more."""

import subprocess
import sys
import time
import traceback
from pathlib import Path

import joblib
import numpy as np
import pytest
from cues import FOLDS, PATIENCE, Cued, X, begun, is_running, search, wait_until, y
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import cross_val_score

from banditune import tune
from banditune.support.scratch import scratch_folder
from tests.programs import needs_posix


def errors(fitted):
    names = fitted.cv_results_["estimator"]
    return {names[row["arm"]]: row["error"] for row in fitted.history_ if row["error"]}


def once(estimator):
    """Make an arm misbehave on one fold only, which spares the test some restarts."""
    return OnFirstFold(**estimator.get_params())


class OnFirstFold(Cued):
    def fit(self, X, y):
        self.act = self.act if X[0, 0] else None
        return super().fit(X, y)


class SlowToLoad(Cued):
    def __setstate__(self, state):
        time.sleep(1.5)
        super().__setstate__(state)


class Unloadable(Cued):
    def __setstate__(self, state):
        raise ImportError("No module named 'elsewhere'")


class Parent(Cued):
    def fit(self, X, y):
        child = subprocess.Popen([sys.executable, "-c", f"import time; time.sleep({2 * PATIENCE})"])
        with open(f"{self.log}.children", "a") as file:
            print(child.pid, file=file)
        return super().fit(X, y)


@needs_posix
def test_a_crash_fails_its_arm_alone(log):
    arms = {"good": Cued(0.5, seconds=0.2, log=log)}
    arms |= {act: once(Cued(9, act)) for act in ("segfault", "exit", "out of memory")}
    with pytest.warns(FitFailedWarning):
        fitted = search(arms, n_jobs=2, policy="uniform").fit(X, y)
    reasons = errors(fitted)
    assert reasons.keys() == {"segfault", "exit", "out of memory"}
    assert "SIGSEGV" in reasons["segfault"]
    assert "exit code 3" in reasons["exit"]
    assert "memory" in reasons["out of memory"]
    assert fitted.best_name_ == "good"
    assert sorted(fit.fold for fit in begun(log)) == list(range(FOLDS))


def test_fit_timeout_ends_a_hung_fit_and_its_children_but_ignores_loading(log):
    arms = {"hung": Parent(9, "hang with the GIL", log=log), "good": SlowToLoad(0.5)}
    with pytest.warns(FitFailedWarning):
        fitted = search(arms, n_jobs=1, fit_timeout=1).fit(X, y)
    assert errors(fitted).keys() == {"hung"}
    assert "time limit of 1 s" in errors(fitted)["hung"]
    assert fitted.best_name_ == "good"
    children = map(int, Path(f"{log}.children").read_text().split())
    pids = [*children, *(fit.pid for fit in begun(log))]
    wait_until(lambda: not any(map(is_running, pids)))


@pytest.mark.filterwarnings("ignore:.*(time_budget|never tried)")
def test_time_budget_ends_a_slow_fit_and_returns_a_finished_winner(log):
    arms = {"slow": Cued(9, "hang", log=log), "good": Cued(0.5), "poor": Cued(0.1)}
    start = time.monotonic()
    fitted = search(arms, n_jobs=2, time_budget=1).fit(X, y)
    # The slow fit would take 15 minutes. How closely the deadline is kept is a benchmark's matter.
    assert time.monotonic() - start < 20
    assert fitted.best_name_ != "slow"
    assert fitted.cv_results_["n_folds"][fitted.best_index_] == FOLDS
    assert not errors(fitted)
    assert not any(is_running(fit.pid) for fit in begun(log))


def test_an_error_keeps_its_type_and_shows_the_workers_traceback():
    arms = [Cued(act="raise")]
    with pytest.raises(ZeroDivisionError) as caught:
        search(arms, n_jobs=2, error_score="raise").fit(X, y)
    assert "cues.py" in "".join(traceback.format_exception(caught.value))


def test_a_job_that_cannot_be_loaded_raises_the_cause():
    with pytest.raises(ImportError, match="elsewhere"):
        search([Unloadable()], n_jobs=2).fit(X, y)


@pytest.mark.parametrize("backend", ["threading", "sequential"])
def test_fit_timeout_is_refused_where_a_fit_cannot_be_ended(backend, log):
    with joblib.parallel_config(backend), pytest.raises(ValueError, match=r"fit_timeout.*loky"):
        search([Cued(log=log)], n_jobs=2, fit_timeout=5).fit(X, y)
    assert not begun(log)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_a_limit_works_inside_another_worker(backend):
    inner = search([once(Cued(9, "segfault")), Cued(0.5)], fit_timeout=PATIENCE, refit=True)
    with joblib.parallel_config(backend):
        scores = cross_val_score(inner, X, y, cv=[(np.arange(30), np.arange(5))], n_jobs=2)
    assert scores == pytest.approx([0.5], abs=0.1)


def test_a_fit_that_is_killed_leaves_no_scratch_folder(tmp_path):
    def objective(params):
        with scratch_folder() as folder:
            (tmp_path / str(params["seconds"])).write_text(folder)
            time.sleep(params["seconds"])
        return 0

    with pytest.warns(FitFailedWarning):
        tune(objective, {"seconds": [0, 60]}, fit_timeout=1)
    assert not Path((tmp_path / "60").read_text()).exists()
