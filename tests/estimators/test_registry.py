"""A user's own adapter."""

import subprocess
import sys

import pytest
from sklearn.linear_model import Ridge

from banditune.estimators import Adapter, auto_space, register, registry

SCRIPT = """
import copy, joblib, numpy as np
from distributed import Client
from sklearn.base import BaseEstimator, RegressorMixin
from banditune import BanditSearchCV
from banditune.estimators import Adapter, register

class Steps(RegressorMixin, BaseEstimator):
    def __init__(self, steps=1):
        self.steps = steps
    def fit(self, X, y):
        self.path_ = y.mean() * (1 - 0.5 ** np.arange(1, self.steps + 1))
        return self
    def predict(self, X):
        return np.full(len(X), self.path_[-1])

class StepsAdapter(Adapter):
    size_names = ("steps",)
    def cut(self, model, size):
        smaller = copy.copy(model)
        smaller.steps, smaller.path_ = size, model.path_[:size]
        return smaller

def run(**options):
    search = BanditSearchCV(Steps(), {"steps": [1, 2, 3]}, cv=2, policy="uniform", **options)
    search.fit(np.zeros((20, 1)), np.arange(20.0) % 5)
    print(search.n_fits_, *search.cv_results_["mean_test_score"])

if __name__ == "__main__":
    run()
    register(Steps, StepsAdapter())
    run()
    run(n_jobs=2)
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None):
        with joblib.parallel_config(backend="dask"):
            run(n_jobs=2)
"""


@pytest.fixture(autouse=True)
def _forget_adapters():
    yield
    registry.REGISTERED.clear()


def test_an_adapter_from_a_script_reaches_processes_and_dask(tmp_path):
    (tmp_path / "run.py").write_text(SCRIPT)
    output = subprocess.check_output([sys.executable, "run.py"], cwd=tmp_path, text=True)
    n_fits, scores = zip(*(line.split(maxsplit=1) for line in output.splitlines()), strict=True)
    assert n_fits == ("6", "2", "2", "2")
    assert len(set(scores)) == 1


def test_an_adapter_replaces_a_built_in_one_and_serves_subclasses():
    class Mine(Ridge):
        pass

    register(Ridge, Adapter(ranges={"tol": [0.1, 0.2]}))
    assert auto_space(Ridge()) == auto_space(Mine()) == {"tol": [0.1, 0.2]}


@pytest.mark.parametrize("arguments", [(Ridge(), Adapter()), (Ridge, Adapter), (Adapter(), Ridge)])
def test_a_wrong_call_shows_the_right_one(arguments):
    with pytest.raises(TypeError, match=r"register\(MyModel, MyAdapter\(\)\)"):
        register(*arguments)
