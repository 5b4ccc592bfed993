"""A user's own adapter."""

import copy

import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

from banditune import BanditSearchCV
from banditune.estimators import Adapter, auto_space, register, registry
from tests.programs import dask_client


@pytest.fixture(autouse=True)
def _forget_adapters():
    yield
    registry.REGISTERED.clear()


def test_an_adapter_that_no_worker_can_import_reaches_processes_and_dask():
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
        return search.n_fits_, search.cv_results_["mean_test_score"].tolist()

    n_fits, scores = run()
    assert n_fits == 6
    register(Steps, StepsAdapter())
    assert run() == run(n_jobs=2) == (2, scores)
    with dask_client(1), joblib.parallel_config("dask"):
        assert run(n_jobs=2) == (2, scores)


def test_an_adapter_replaces_a_built_in_one_and_serves_subclasses():
    class Mine(Ridge):
        pass

    register(Ridge, Adapter(ranges={"tol": [0.1, 0.2]}))
    assert auto_space(Ridge()) == auto_space(Mine()) == {"tol": [0.1, 0.2]}


@pytest.mark.parametrize("arguments", [(Ridge(), Adapter()), (Ridge, Adapter), (Adapter(), Ridge)])
def test_a_wrong_call_shows_the_right_one(arguments):
    with pytest.raises(TypeError, match=r"register\(MyModel, MyAdapter\(\)\)"):
        register(*arguments)
