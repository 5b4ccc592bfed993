"""An automatic estimator predicts what is best by the user's metric, and says how good that is."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse, stats
from scipy.optimize import minimize_scalar
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge
from sklearn.metrics import (
    d2_pinball_score,
    get_scorer,
    get_scorer_names,
    make_scorer,
    mean_pinball_loss,
)
from sklearn.model_selection import cross_val_score
from sklearn.utils import estimator_html_repr

from banditune import BanditAutoClassifier, BanditAutoRegressor
from banditune.automl.metric import ONE_SIDED, Metric
from banditune.objectives.cv.keeping import ReplayClassifier

QUICK = {"time_budget": None, "max_fits": 9, "cv": 3, "random_state": 0, "families": ["linear"]}


def classifier(**options):
    return BanditAutoClassifier(**QUICK | options)


def regressor(**options):
    return BanditAutoRegressor(**QUICK | options)


def pinball(level):
    return make_scorer(mean_pinball_loss, alpha=level, greater_is_better=False)


def uneven(n, seed):
    """The first column sets the mean, and the second the noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    return X, 2 * X[:, 0] + np.where(X[:, 1] > 0, 3, 0.5) * rng.normal(size=n)


@pytest.mark.parametrize(
    ("level", "options"),
    [
        (0.9, {"families": ["lightgbm", "linear"]}),
        (0.05, {"ensemble": False}),
        (0.9, {"families": [Ridge()], "scoring": make_scorer(d2_pinball_score, alpha=0.9)}),
    ],
)
def test_a_quantile_follows_the_noise_as_well_as_lightgbms_does(level, options):
    train, (X, y) = uneven(1500, 0), uneven(20_000, 1)
    model = regressor(**{"scoring": pinball(level)} | options).fit(*train)
    peer = LGBMRegressor(objective="quantile", alpha=level, num_leaves=8, verbose=-1).fit(*train)
    assert -pinball(level)(model, X, y) < -1.03 * pinball(level)(peer, X, y)
    covered = pd.Series(y <= model.predict(X)).groupby(X[:, 1] > 0).mean()
    assert list(covered) == pytest.approx([level, level], abs=0.04)
    assert model.expected_score_ == pytest.approx(model.scoring(model, X, y), rel=0.12)


def lopsided(errors, power):
    return np.mean(np.where(errors > 0, 1, 12) * abs(errors) ** power)


@pytest.mark.parametrize("power", [1, 2])
def test_a_plain_callable_with_an_asymmetric_cost_gets_near_the_least_possible(power):
    def profit(model, X, y):
        return 100 - lopsided(y - model.predict(X), power)

    model, (X, y) = regressor(scoring=profit).fit(*uneven(1500, 0)), uneven(20_000, 1)
    noise, errors = np.where(X[:, 1] > 0, 3, 0.5), y - 2 * X[:, 0]
    least = minimize_scalar(lambda step: lopsided(errors - step * noise, power)).fun
    assert 100 - profit(model, X, y) < 1.07 * least


def test_the_percentage_error_gets_less_than_the_mean():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 10, size=(6000, 1))
    y = X[:, 0] * rng.lognormal(0, 0.7, 6000)
    scoring = "neg_mean_absolute_percentage_error"
    model = regressor(scoring=scoring, families=[Ridge()]).fit(X[:1000], y[:1000])
    # Weighting a log-normal by 1/y lowers its median by the factor exp(-variance).
    least = np.mean(abs(1 - X[1000:, 0] * np.exp(-(0.7**2)) / y[1000:]))
    assert -get_scorer(scoring)(model, X[1000:], y[1000:]) < 1.03 * least


def test_a_model_that_already_predicts_the_quantile_is_not_moved_twice():
    rng, scoring = np.random.default_rng(0), pinball(0.9)
    X = rng.uniform(size=(20_000, 1))
    y, own = (1 + 5 * X[:, 0]) * rng.normal(size=20_000), QuantileRegressor(quantile=0.9, alpha=0)
    model = regressor(scoring=scoring, families=[own]).fit(X[:600], y[:600])
    alone = scoring(own.fit(X[:600], y[:600]), X[600:], y[600:])
    assert scoring(model, X[600:], y[600:]) == pytest.approx(alone, rel=0.01)


def test_a_margin_takes_weights_sparse_rows_and_a_target_that_is_never_negative():
    X, y = uneven(300, 0)
    weights = np.where(np.arange(300) % 2, 2.0, 0.0)
    model = regressor(scoring=pinball(0.1), families=[Ridge()])
    assert model.fit(sparse.csr_array(X), y.clip(0), weights).predict(X).min() == 0


@pytest.mark.parametrize("cv", [2, [(range(30), range(30, 90))]])
def test_the_expected_score_of_a_margin_has_no_luck_in_it(cv):
    """On pure noise, nothing beats the true quantile on average, even on one held-out group."""
    rng, gaps = np.random.default_rng(0), []
    for _ in range(6):
        X, y = rng.normal(size=(90, 5)), rng.normal(size=90)
        model = regressor(scoring=pinball(0.9), families=[Ridge(1e6)], cv=cv)
        model.fit(X, y, groups=np.arange(90) >= 30)
        y = y[~np.isnan(model.search_.oof_predictions())]
        truth = mean_pinball_loss(y, np.full(len(y), stats.norm.ppf(0.9)), alpha=0.9)
        gaps.append(-model.expected_score_ - truth)
    assert np.mean(gaps) > 0


TERMS = np.array([6, 12, 24, 60])
CUTS = np.array([-0.8, 0.3, 1.3])
COSTS = np.array([[0, 1, 9, 2], [4, 0, 1, 8], [10, 3, 0, 1], [30, 2, 9, 0]])


def loans(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, TERMS[np.digitize(X[:, 0] + rng.normal(size=n), CUTS)]


def cost(y, decided):
    return COSTS[np.searchsorted(TERMS, y), np.searchsorted(TERMS, decided)].mean()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classes", [TERMS, TERMS[1:3], np.array([1, 5]), np.array(list("abc"))])
def test_every_named_metric_gives_what_its_scorer_does_on_the_real_labels(classes):
    rng, rows = np.random.default_rng(0), np.arange(60)
    y, chances = rng.integers(len(classes), size=60), rng.dirichlet(np.ones(len(classes)), 60)
    responses = {"predict": classes[chances.argmax(axis=1)], "predict_proba": chances}
    compared = 0
    for name in get_scorer_names():
        try:
            expected = get_scorer(name)(ReplayClassifier(responses, classes), rows, classes[y])
        except ValueError:
            continue
        if name not in ONE_SIDED or 1 in classes.tolist():
            score = Metric(name, None, y, classes, None).score(chances, rows)
            assert score == pytest.approx(expected), name
            compared += 1
    assert compared > 25


def test_a_metric_of_quantities_refuses_classes_that_are_words():
    with pytest.raises(ValueError, match=r"needs classes that are numbers.*Map each class"):
        classifier(scoring="neg_mean_absolute_error").fit(np.eye(9), list("LMH") * 3)


@pytest.mark.parametrize(
    ("scoring", "costs"),
    [
        ("neg_mean_absolute_error", abs(TERMS[:, None] - TERMS)),
        ("neg_root_mean_squared_error", (TERMS[:, None] - TERMS) ** 2),
        (make_scorer(cost, greater_is_better=False), COSTS),
    ],
)
def test_priced_classes_get_the_bayes_decision(scoring, costs):
    model, (X, y) = classifier(scoring=scoring).fit(*loans(2000, 0)), loans(20_000, 1)
    chances = np.diff(stats.norm.cdf(np.r_[-np.inf, CUTS, np.inf] - X[:, :1]))
    bayes = ReplayClassifier({"predict": TERMS[(chances @ costs).argmin(axis=1)]}, TERMS)
    score = get_scorer(scoring)(model, X, y)
    assert score == pytest.approx(get_scorer(scoring)(bayes, X, y), rel=0.02)
    assert model.expected_score_ == pytest.approx(score, rel=0.08)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (classifier(scoring="balanced_accuracy"), loans),
        (classifier(scoring="r2", families={"own": (LogisticRegression(), {"C": [1, 9]})}), loans),
        (classifier(), loans),
        (regressor(scoring=pinball(0.9), families=["lightgbm", "linear"]), uneven),
        (regressor(scoring=pinball(0.1), families={"own": (Ridge(), {"alpha": [1, 900]})}), uneven),
    ],
)
def test_the_best_estimator_is_the_single_model_with_its_rule(model, data):
    X, y = data(400, 0)
    search = model.set_params(ensemble=False).fit(X, y).search_
    best, expected = search.best_estimator_, model.predict(X)
    assert model.ensemble_[0]["params"] == search.best_params_
    for same in (search, pickle.loads(pickle.dumps(best)), clone(best).fit(X, y)):
        np.testing.assert_allclose(same.predict(X), expected)
    if data is loans:
        np.testing.assert_array_equal(best.predict_proba(X), model.predict_proba(X))
    with pytest.raises(NotFittedError):
        clone(best).set_params(**search.best_params_).predict(X)
    assert np.isfinite(cross_val_score(best, X, y, cv=2, scoring=model.scoring)).all()
    assert estimator_html_repr(search)
    best.fit(X[:200], y[:200])
    np.testing.assert_array_equal(model.predict(X), expected)


def test_the_best_estimator_beside_an_ensemble_has_a_rule_of_its_own():
    model = regressor(scoring=pinball(0.9), families=["lightgbm", "linear"]).fit(*uneven(800, 0))
    X, y = uneven(5000, 1)
    assert np.mean(y <= model.search_.predict(X)) == pytest.approx(0.9, abs=0.04)


def test_a_rule_is_not_kept_for_other_classes():
    X, y = loans(200, 0)
    with pytest.raises(ValueError, match="rule is for the classes"):
        classifier().fit(X, y).search_.best_estimator_.fit(X, y + 1)
