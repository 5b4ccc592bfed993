"""One fit of an ensemble scores its smaller sizes, exactly as fits of their own would."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import randint, uniform
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import log_loss, mean_absolute_error
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRanker, XGBRegressor, XGBRFClassifier

from tests.objectives.fresh import assert_scores_are_fresh
from tests.search.fakes import search

X, y = make_classification(150, 6, n_informative=4, n_classes=3, flip_y=0.2, random_state=0)
weights = np.random.default_rng(0).exponential(size=150)
CV, SIZES = KFold(2), [5, 1, 9]
LIGHT = {"verbose": -1, "n_jobs": 1, "min_child_samples": 5, "subsample_freq": 1}
RANDOM = {"subsample": 0.7, "colsample_bytree": 0.6, "random_state": 0}
HALTING = {"n_iter_no_change": 2, "learning_rate": 0.6, "random_state": 0}
MODELS = {
    "forest": ensemble.RandomForestClassifier(class_weight="balanced_subsample", random_state=0),
    "extra trees": ensemble.ExtraTreesRegressor(random_state=0),
    "boosting": ensemble.GradientBoostingClassifier(subsample=0.7, max_depth=2, random_state=0),
    "halting boosting": ensemble.GradientBoostingRegressor(**HALTING),
    "histogram": ensemble.HistGradientBoostingClassifier(max_features=0.5, random_state=0),
    "halting histogram": ensemble.HistGradientBoostingRegressor(early_stopping=True, **HALTING),
    "lightgbm": LGBMClassifier(**LIGHT, **RANDOM),
    "lightgbm regressor": LGBMRegressor(**LIGHT, **RANDOM),
    "lightgbm without splits": LGBMRegressor(**LIGHT, min_split_gain=8),
    "xgboost": XGBClassifier(n_jobs=1, **RANDOM),
    "xgboost regressor": XGBRegressor(n_jobs=1, num_parallel_tree=2, **RANDOM),
}


def size_of(model):
    return "max_iter" if hasattr(model, "max_iter") else "n_estimators"


def inspecting(model, X, y, sample_weight=None):
    """Score by all that a user might read off a model, as well as by its predictions."""
    last = model[-1] if isinstance(model, Pipeline) else model
    facts = [model.score(X, y, sample_weight=sample_weight), last.get_params()[size_of(last)]]
    for name in ("feature_importances_", "n_iter_", "n_estimators_", "train_score_", "oob_score_"):
        facts += list(np.ravel(getattr(last, name, 0)))
    facts.append(len(getattr(last, "estimators_", ())))
    if hasattr(last, "booster_"):
        facts.append(last.booster_.num_trees())
    if hasattr(last, "get_booster"):
        facts.append(last.get_booster().num_boosted_rounds())
    return float(np.dot(facts, np.arange(1, len(facts) + 1)))


def run(model, space, data=(X, y), weights=None, **options):
    options = {"cv": CV, "policy": "uniform", "refit": False, "error_score": "raise"} | options
    fitted = search(model, space, **options).fit(*data, sample_weight=weights)
    assert_scores_are_fresh(fitted, *data, weights)
    return fitted


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("piped", [False, True], ids=["bare", "piped and weighted"])
@pytest.mark.parametrize("scoring", ["metric", inspecting], ids=["metric", "inspecting"])
@pytest.mark.parametrize("name", MODELS)
def test_shared_scores_equal_fresh_ones(name, scoring, piped):
    model, size = MODELS[name], size_of(MODELS[name])
    if scoring == "metric":
        scoring = "neg_log_loss" if is_classifier(model) else None
    if piped:
        model, size = Pipeline([("scale", StandardScaler()), ("model", model)]), f"model__{size}"
    fitted = run(model, {size: SIZES}, weights=weights if piped else None, scoring=scoring)
    assert (fitted.n_fits_, len(fitted.history_)) == (2, 6)


@pytest.mark.parametrize("scoring", ["roc_auc", inspecting])
@pytest.mark.parametrize(
    "model",
    [MODELS["histogram"], MODELS["lightgbm"], XGBClassifier(n_jobs=1, enable_categorical=True)],
    ids=["histogram", "lightgbm", "xgboost"],
)
def test_binary_targets_with_categories_and_missing_values(model, scoring):
    frame = pd.DataFrame({"a": np.where(X[:, 0] > 1, np.nan, X[:, 0]), "b": X[:, 1]})
    frame["kind"] = pd.Categorical(np.array(list("zyx"))[y * (X[:, 2] > -1)], list("yzx"))
    assert run(model, {size_of(model): SIZES}, (frame, y % 2), scoring=scoring).n_fits_ == 2


@pytest.mark.parametrize("name", ["forest", "histogram", "lightgbm", "xgboost"])
def test_proposed_ladders_and_the_refit(name):
    model = MODELS[name]
    size, other = size_of(model), "max_features" if hasattr(model, "max_features") else "subsample"
    space = {size: randint(2, 9), other: uniform(0.4, 0.5)}
    fitted = run(model, space, policy="thompson", max_fits=6, scoring="neg_log_loss", refit=True)
    assert len(fitted.history_) > fitted.n_fits_ <= 6
    assert all(2 <= params[size] < 9 for params in fitted.cv_results_["params"])
    plain = clone(model).set_params(**fitted.best_params_).fit(X, y)
    np.testing.assert_array_equal(fitted.predict_proba(X), plain.predict_proba(X))


def test_train_scores_and_side_metrics_are_shared_too():
    options = {"scoring": ["accuracy", "neg_log_loss"], "return_train_score": True}
    model, train = MODELS["lightgbm"], next(CV.split(X))[0]
    fitted = search(model, {"n_estimators": SIZES}, cv=CV, policy="uniform", **options).fit(X, y)
    for size, score in zip(SIZES, fitted.cv_results_["split0_train_neg_log_loss"], strict=True):
        plain = clone(model).set_params(n_estimators=size).fit(X[train], y[train])
        assert score == -log_loss(y[train], plain.predict_proba(X[train]))


@pytest.mark.parametrize(
    "options", [{}, {"keep_predictions": True}, {"return_train_score": True}], ids=str
)
@pytest.mark.parametrize(
    "metric", [None, "ndcg@3", mean_absolute_error], ids=["default", "named", "own"]
)
def test_a_ranker_scores_itself_by_the_trees_of_each_size(metric, options):
    frame = pd.DataFrame(X).add_prefix("x").assign(qid=np.arange(150) // 15)
    given = XGBRanker(n_jobs=1, eval_metric=metric), {"n_estimators": SIZES}
    ours = search(*given, cv=CV, policy="uniform", **options).fit(frame, y)
    expected = GridSearchCV(*given, cv=CV).fit(frame, y).cv_results_["mean_test_score"]
    assert ours.cv_results_["mean_test_score"].tolist() == expected.tolist()
    assert (ours.n_fits_, len(set(expected))) == (2, 3)


class Shrunk(ensemble.RandomForestClassifier):
    def fit(self, X, y):
        self.max_depth = self.n_estimators
        return super().fit(X, y)


class SizedPipeline(Pipeline):
    def fit(self, X, y):
        return super().fit(X[: 30 + 5 * self[-1].n_estimators], y[: 30 + 5 * self[-1].n_estimators])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "space"),
    [
        (Shrunk(random_state=0), {}),
        (ensemble.RandomForestClassifier(oob_score=True, random_state=0), {}),
        (MODELS["forest"], {"oob_score": [False, True]}),
        (LGBMClassifier(boosting_type="dart", drop_rate=0.5, **LIGHT), {}),
        (LGBMClassifier(boosting="dart", **LIGHT), {}),
        (LGBMClassifier(boosting_type="rf", **LIGHT, **RANDOM), {}),
        (LGBMClassifier(num_iterations=4, **LIGHT), {}),
        (MODELS["lightgbm"], {"boosting_type": ["gbdt", "dart"]}),
        (MODELS["lightgbm"], {"num_boost_round": [3]}),
        (XGBClassifier(booster="dart", n_jobs=1), {}),
        (XGBClassifier(booster="gblinear", n_jobs=1), {}),
        (XGBRFClassifier(n_jobs=1), {}),
        (SizedPipeline([("model", MODELS["forest"])]), {}),
        (
            Pipeline([("model", MODELS["forest"])]),
            {"model": [MODELS["forest"], Shrunk(random_state=0)]},
        ),
    ],
)
def test_settings_that_switch_sharing_off(model, space):
    size = "model__n_estimators" if isinstance(model, Pipeline) else "n_estimators"
    fitted = run(model, space | {size: [2, 5]}, scoring="neg_log_loss")
    assert fitted.n_fits_ == len(fitted.history_)


def test_a_failure_of_the_largest_size_spares_the_others():
    def fussy(model, X, y):
        return model.score(X, y) if model.n_estimators < 9 else 1 / 0

    with pytest.warns(FitFailedWarning, match="1 of 3 arms"):
        fitted = search(MODELS["forest"], {"n_estimators": SIZES}, scoring=fussy, cv=CV).fit(X, y)
    assert fitted.best_params_["n_estimators"] < 9


def test_a_scorer_that_changes_the_model_affects_no_other_size():
    def retrained(model, X, y):
        before = model.score(X, y)
        return before + model.fit(X, y).score(X, y)

    run(MODELS["forest"], {"n_estimators": SIZES}, scoring=retrained)
