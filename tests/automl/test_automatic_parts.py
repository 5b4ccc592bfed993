"""The pieces of the automatic estimators, and their use of the clock, which is simulated."""

import time
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import log_loss

from banditune import BanditAutoClassifier, BanditAutoRegressor
from banditune.automl import estimators, search, training
from banditune.automl.blending import adjust
from banditune.automl.metric import Metric
from banditune.estimators.lightgbm import StagedLightGBM as LightGBM
from banditune.estimators.network import Perceptron
from banditune.search import session
from banditune.tables.features import Encoder
from banditune.tables.reading import TableReader
from banditune.workers.backends import InlineWorkers


def test_the_networks_gradient_is_that_of_its_loss():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 3)), np.arange(12) % 3
    net = Perceptron(classes=3, width=4).fit(X.astype("f"), y)
    values = rng.normal(size=len(net.model_[0]))
    slopes, masks = np.zeros_like(values), [1.0] * net.depth
    net._descend(net._parts(values), net._parts(slopes), X, np.eye(3)[y], 1 / 12, masks)
    expected = approx_fprime(values, lambda v: log_loss(y, net._link(net._scores(v, X))))
    np.testing.assert_allclose(slopes, expected, atol=1e-5)


def test_a_stage_predicts_as_a_fit_of_that_size_does():
    X = np.random.default_rng(0).normal(size=(200, 3)).astype("f")
    y = np.digitize(X[:, 0], [-0.5, 0.5])
    stages = []
    LightGBM(classes=3).grow(X, y, None, [3, 8], X[:9], lambda *stage: stages.append(stage))
    for size, (stage, response) in zip([3, 8], stages, strict=True):
        expected = LightGBM(classes=3, n_estimators=size).fit(X, y).predict_proba(X[:9])
        np.testing.assert_allclose([response, stage.respond(X[:9])], [expected] * 2)


def test_a_levels_mean_target_holds_nothing_of_its_own_block():
    groups = np.arange(400) // 10
    y = np.random.default_rng(0).normal(size=40)[groups]
    table = TableReader().fit_transform([[f"g{group}"] for group in groups], y)
    assert np.corrcoef(Encoder().fit_transform(table, y)[:, 0], y)[0, 1] > 0.9
    assert not np.ptp(Encoder().fit_transform(replace(table, blocks=groups), y)[:, 0])


def test_overconfident_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    odds = rng.normal(size=(3, 5000))
    y = (odds + rng.gumbel(size=odds.shape)).argmax(axis=0)
    metric = Metric(None, None, y, np.arange(3), None)
    blend = adjust(metric, {0: 1.0}, [log_softmax(2 * odds, axis=0)], np.arange(5000))
    assert blend.sharpness == pytest.approx(0.5, abs=0.04)


def test_a_metric_of_ratios_gets_models_of_the_logarithm():
    X = np.random.default_rng(0).normal(size=(200, 2))
    options = {"time_budget": None, "max_fits": 12, "cv": 2, "random_state": 0}
    model = BanditAutoRegressor(
        scoring="neg_mean_squared_log_error", families=["linear"], **options
    )
    model.fit(X, np.exp(3 + X[:, 0]))
    assert model.ensemble_[0]["params"]["model__loss"] == "log"
    assert model.expected_score_ > -0.02


def test_a_family_with_one_parameter_is_left_once_it_adds_nothing():
    X = np.random.default_rng(0).normal(size=(120, 6))
    options = {"time_budget": None, "max_fits": 30, "cv": [(range(80), range(80, 120))]}
    model = BanditAutoRegressor(families=["neighbours", "linear"], random_state=0, **options)
    assert model.fit(X, X.sum(axis=1)).search_.allocation_["neighbours"]["fits"] <= 5


class Clock:
    now = 0.0


@pytest.fixture
def clock(monkeypatch):
    """Make time pass only where a model says so."""
    Clock.now = 0.0
    for module, name in [(training, "perf_counter")] + [
        (module, "monotonic") for module in (estimators, session)
    ]:
        assert getattr(module, name) is getattr(time, name)
        monkeypatch.setattr(module, name, lambda: Clock.now)
    monkeypatch.setattr(session, "open_workers", lambda job, *_, **__: InlineWorkers(job))
    return Clock


class Slow(RegressorMixin, BaseEstimator):
    """Predicts one column, after `pace` seconds for each row."""

    def __init__(self, column=0, pace=0.01):
        self.column, self.pace = column, pace

    def fit(self, X, y):
        Clock.now += self.pace * len(X)
        self.n_rows_ = len(X)
        return self

    def predict(self, X):
        return X[:, self.column]


def noisy_copies(columns):
    rng = np.random.default_rng(0)
    y = rng.normal(size=100)
    return y[:, None] + rng.normal(size=(100, columns)), y


def test_the_budget_covers_the_refits(clock):
    families = {"slow": (Slow(), {"column": range(100)})}
    model = BanditAutoRegressor(60, families=families, cv=5, random_state=0).fit(*noisy_copies(100))
    assert 50 < clock.now <= 60
    assert len(model.ensemble_) > 3
    assert {member.model.n_rows_ for member in model._members.values()} == {100}


def test_a_folds_model_serves_if_there_is_no_time_to_refit(clock):
    model = BanditAutoRegressor(4.3, families=[Slow()], cv=5).fit(*noisy_copies(1))
    assert clock.now <= 4.3
    assert model.search_.best_estimator_.n_rows_ == 80


def test_a_budget_that_cannot_be_kept_is_reported_at_the_first_fit(clock, monkeypatch):
    said = []
    monkeypatch.setattr(search, "warn", lambda message: said.append((clock.now, message)))
    BanditAutoRegressor(5, families=[Slow()], cv=50).fit(*noisy_copies(1))
    [(moment, message)] = said
    assert moment < 2
    assert "time_budget=5 is too short" in message


def test_built_in_families_keep_the_budget_and_refit_with_the_time_left(clock, monkeypatch):
    real = LightGBM._grow

    def grow(self, train, test, show):
        rounds = iter(np.diff([0, *train.sizes]))

        def slowly(*stage):
            clock.now += 1e-4 * len(train.y) * next(rounds)
            return show(*stage)

        real(self, train, test, slowly)

    monkeypatch.setattr(LightGBM, "_grow", grow)
    X, y = noisy_copies(3)
    model = BanditAutoClassifier(20, families=["lightgbm"], random_state=0).fit(X, y > 0)
    assert 12 < clock.now <= 20
    refitted = next(iter(model._members.values())).model
    assert refitted.learning_rate < model.ensemble_[0]["params"]["model__learning_rate"]
