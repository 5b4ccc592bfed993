"""The user's own families share sizes and grow in an automatic estimator, as in a search."""

from copy import copy

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from optuna.distributions import IntDistribution
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import AdaBoostRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from banditune import BanditAutoRegressor
from banditune.estimators import Adapter, registry

X, y = make_friedman1(200, 5, noise=0.5, random_state=0)
TRAIN, TEST = np.arange(140), np.arange(140, 200)


class AdaBoost(Adapter):
    size_names, is_boosting = ("n_estimators",), True

    def starts(self, shape):
        return [{"n_estimators": 4}]

    def cut(self, model, size):
        smaller = copy(model).set_params(n_estimators=size)
        for name in ("estimators_", "estimator_weights_", "estimator_errors_"):
            setattr(smaller, name, getattr(model, name)[:size])
        return smaller


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize(
    ("model", "seconds"),
    [
        (AdaBoostRegressor(n_estimators=4, random_state=0), None),
        (LGBMRegressor(n_estimators=4, n_jobs=1, verbose=-1), 600),
    ],
)
def test_one_fit_scores_several_sizes_exactly_and_the_best_grows(
    model, seconds, is_wrapped, monkeypatch
):
    monkeypatch.setitem(registry.REGISTERED, AdaBoostRegressor, AdaBoost())
    prefix = f"{type(model).__name__.lower()}__" if is_wrapped else ""
    model = make_pipeline(StandardScaler(), model) if is_wrapped else model
    space = {f"{prefix}n_estimators": IntDistribution(1, 200, log=True)}
    space[f"{prefix}learning_rate"] = [0.05, 0.3, 1.0]
    options = {"cv": [(TRAIN, TEST)], "max_fits": 8, "random_state": 0}
    fitted = BanditAutoRegressor(seconds, families=[(model, space)], **options).fit(X, y)
    search = fitted.search_
    assert len(search.history_) > search.n_fits_
    assert search.best_params_[f"{prefix}n_estimators"] > 8
    for row in search.history_:
        fresh = clone(model).set_params(**search.cv_results_["params"][row["arm"]])
        error = root_mean_squared_error(y[TEST], fresh.fit(X[TRAIN], y[TRAIN]).predict(X[TEST]))
        assert row["score"] == pytest.approx(-error)
    assert fitted.score(X, y) > 0.75
