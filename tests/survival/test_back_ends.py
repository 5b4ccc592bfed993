"""Every back end gives the same results, and a fit sees the caller's settings."""

import importlib
import os
import pickle
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from cues import (
    FOLDS,
    PATIENCE,
    Cued,
    X,
    begun,
    grid_search,
    is_running,
    results,
    search,
    wait_until,
    y,
)
from sklearn.exceptions import FitFailedWarning
from threadpoolctl import threadpool_info

from banditune.workers import open_workers
from tests.programs import dask_client, needs_posix


class PoolBackend(joblib.ParallelBackendBase):
    """A back end as another library would write it."""

    supports_retrieve_callback = uses_threads = True
    submitted = 0

    def effective_n_jobs(self, n_jobs):
        return n_jobs

    def configure(self, n_jobs=1, parallel=None, **options):
        self.pool = ThreadPoolExecutor(n_jobs)
        return n_jobs

    def submit(self, func, callback=None):
        self.submitted += 1
        future = self.pool.submit(func)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future):
        return future.result()

    def terminate(self):
        self.pool.shutdown()


def observed(probe, **options):
    """Return what a function gives where the fits are scored."""
    options = {"n_jobs": 2, "error_score": "raise", **options}
    return search([Cued()], scoring=lambda *_: float(probe()), **options).fit(X, y).best_score_


def run_once(job):
    with closing(open_workers(job, 2)) as workers:
        workers.submit(0, None)
        [(_, result)] = workers.collect()
    return result


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing", "sequential"])
def test_joblibs_back_ends_agree(backend, log):
    with joblib.parallel_config(backend, n_jobs=2):
        fitted = grid_search(log).fit(X, y)
    assert results(fitted) == results(grid_search().fit(X, y))
    in_caller = {fit.pid == os.getpid() for fit in begun(log)}
    assert in_caller == {backend in ("threading", "sequential")}


def test_another_librarys_back_end_runs_the_fits():
    backend = PoolBackend()
    with joblib.parallel_config(backend):
        fitted = grid_search(n_jobs=2).fit(X, y)
    assert backend.submitted == fitted.n_fits_
    assert results(fitted) == results(grid_search().fit(X, y))


def test_one_job_runs_in_the_callers_thread():
    caller = threading.current_thread()
    assert observed(lambda: threading.current_thread() is caller, n_jobs=None)


@pytest.mark.filterwarnings("ignore:.*(time_budget|never tried)")
def test_time_budget_abandons_a_thread_that_it_cannot_end():
    arms = {"slow": Cued(9, "hang"), "good": Cued(0.5)}
    start = time.monotonic()
    with joblib.parallel_config("threading"):
        fitted = search(arms, n_jobs=2, time_budget=0.5).fit(X, y)
    assert time.monotonic() - start < PATIENCE
    assert fitted.best_name_ == "good"


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_configuration_and_warning_filters_reach_the_fits(backend):
    with joblib.parallel_config(backend):
        with sklearn.config_context(working_memory=7):
            assert observed(lambda: sklearn.get_config()["working_memory"]) == 7
        with warnings.catch_warnings():
            warnings.simplefilter("error", ResourceWarning)
            with pytest.raises(ResourceWarning, match="in a fit"):
                observed(lambda: warnings.warn("in a fit", ResourceWarning, stacklevel=1) or 0)


def most_threads():
    return max(pool["num_threads"] for pool in threadpool_info())


def test_inner_threads_are_capped(monkeypatch):
    for name in joblib.ParallelBackendBase.MAX_NUM_THREADS_VARS:
        monkeypatch.delenv(name, raising=False)
    assert observed(most_threads) == max(joblib.cpu_count() // 2, 1)
    # This is how many threads LightGBM starts by default.
    assert observed(lambda: joblib.cpu_count(True)) <= max(joblib.cpu_count() // 2, 1)


@pytest.mark.usefixtures("spawned_workers")
def test_a_spawned_worker_loads_its_libraries_with_the_chosen_cap():
    with joblib.parallel_config("loky", inner_max_num_threads=3):
        assert observed(most_threads, n_jobs=1, fit_timeout=PATIENCE) == 3


def test_a_warm_worker_follows_the_callers_folder_and_environment(monkeypatch, tmp_path):
    pid = run_once(lambda _: os.getpid())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANSWER", "42")
    assert observed(lambda: os.environ["ANSWER"]) == 42
    assert observed(lambda: os.getcwd() == str(tmp_path))
    assert is_running(pid)


def test_a_warm_worker_never_runs_an_edited_modules_old_code(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    for answer in (1, 1000):
        (tmp_path / "edited.py").write_text(f"def answer(): return {answer}")
        assert observed(importlib.import_module("edited").answer, n_jobs=1, fit_timeout=9) == answer
        del sys.modules["edited"]


def test_any_number_of_outdated_warm_workers_is_replaced(monkeypatch, tmp_path):
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        with closing(open_workers(abs, 5)) as workers:
            for place in range(5):
                workers.submit_to(place, place, 0)
                workers.collect()
        monkeypatch.syspath_prepend(tmp_path)
        assert run_once(lambda _: sys.path[0]) == str(tmp_path)


@pytest.mark.parametrize("wrap", [np.asarray, lambda a: a[:, 1:], pd.DataFrame])
def test_large_arrays_are_mapped_and_writes_to_them_stay_private(wrap):
    data = wrap(np.ones((100_000, 5)))

    def job(_):
        base = np.asarray(data)
        getattr(data, "iloc", data)[0, 0] = 7
        while isinstance(base, np.ndarray):
            base = base.base
        return type(base.obj).__name__, np.asarray(data).max()

    assert run_once(job) == ("mmap", 7)
    assert np.asarray(data).max() == 1


def test_what_cannot_be_pickled_is_explained():
    lock = threading.Lock()
    with pytest.raises(pickle.PicklingError, match=r"lock.*threading"):
        observed(lock.locked)


class CountsArrivals(Cued):
    def __setstate__(self, state):
        super().__setstate__(state)
        with open(f"{self.log}.arrivals", "a") as file:
            print(os.getpid(), file=file)


class TestDask:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        with dask_client(2) as client:
            yield client

    @pytest.fixture(autouse=True)
    def on_dask(self, client):
        client.wait_for_workers(2, timeout=PATIENCE)
        with joblib.parallel_config("dask"):
            yield

    def expected(self):
        with joblib.parallel_config("sequential"):
            return results(grid_search().fit(X, y))

    def test_results_agree_and_each_worker_gets_the_job_once(self, client, log):
        fitted = grid_search().set_params(estimators=CountsArrivals(log=log)).fit(X, y)
        assert results(fitted) == self.expected()
        with open(f"{log}.arrivals") as file:
            arrivals = sorted(map(int, file))
        assert arrivals == sorted(client.run(os.getpid).values())
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
        assert "banditune" not in str(plugins)

    def test_configuration_and_errors_travel(self):
        with sklearn.config_context(working_memory=7):
            assert observed(lambda: sklearn.get_config()["working_memory"]) == 7
        with pytest.raises(ZeroDivisionError):
            observed(lambda: 1 / 0)

    def test_fit_timeout_is_refused(self):
        with pytest.raises(ValueError, match="fit_timeout"):
            grid_search(fit_timeout=5).fit(X, y)

    def test_a_worker_killed_part_way_loses_nothing(self, client, log):
        victim = min(client.run(os.getpid).values())

        def kill():
            wait_until(lambda: [fit.pid for fit in begun(log)].count(victim) >= 2)
            os.kill(victim, 9)

        with ThreadPoolExecutor() as pool:
            killing = pool.submit(kill)
            fitted = grid_search(log, seconds=0.05).fit(X, y)
            killing.result()
        assert results(fitted) == self.expected()

    @needs_posix
    def test_an_arm_that_kills_workers_fails_alone(self):
        arms = {"crash": Cued(9, "out of memory"), "good": Cued(0.5, seconds=0.1)}
        with pytest.warns(FitFailedWarning, match="Dask worker"):
            fitted = search(arms).fit(X, y)
        assert fitted.cv_results_["n_folds"].tolist() == [0, FOLDS]
