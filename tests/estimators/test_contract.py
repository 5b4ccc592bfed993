"""What must hold for every class that an adapter matches, bare and inside each wrapper."""

import re
import sys
from importlib import import_module
from inspect import getmembers, isclass, signature

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators, get_tags

from banditune.estimators import Shape, auto_space, registry
from banditune.estimators.hints import find_hints
from banditune.estimators.wrappers import Unwrapped
from banditune.space.families import declared_parameters, read_branches
from banditune.tables.encoding import NumberedClasses
from tests.search.fakes import Log, Spy, ids, search

pytestmark = pytest.mark.filterwarnings("ignore")

rng = np.random.default_rng(0)
# Each row holds its own number.
X = np.c_[np.arange(200), rng.normal(size=(200, 3))]
target = 9 + 2 * X[:, 1] + X[:, 2] + rng.normal(size=200)
CV = ShuffleSplit(1, test_size=40, random_state=0)
((TRAIN, TEST),) = CV.split(X)
ADAPTERS = {name: a for library in registry.LIBRARIES for name, a in library.ADAPTERS.items()}
# Each class gets those of these settings that it has.
COMMON = {"random_state": 0, "n_jobs": 1}
BOOSTING = {"learning_rate": 0.5, "max_depth": 2, "subsample": 0.7, "max_features": 0.5}
QUIET = {"verbose": False, "allow_writing_files": False, "thread_count": 1, "border_count": 15}
# What some classes need besides.
NEEDS = {"LGBMModel": {"objective": "regression"}, "LocalOutlierFactor": {"novelty": True}}
# Dask's estimators take only its own collections, and CatBoost's base class cannot be cloned.
UNSEARCHABLE = "Dask.*|CatBoost"
# The methods by which a model answers for some rows.
READERS = ("predict", "staged_", "decision_function", "apply", "calc_leaf", "kneighbors", "score")


def classes_of(package):
    if package == "sklearn":
        return [kind for _, kind in all_estimators()]
    if package == "catboost" and sys.version_info >= (3, 15):
        # It has no build for this Python.
        return []
    found = (kind for _, kind in getmembers(import_module(package), isclass))
    estimators = (kind for kind in found if hasattr(kind, "__sklearn_tags__"))
    return [kind for kind in estimators if not re.fullmatch(UNSEARCHABLE, kind.__name__)]


def adapter_of(model):
    return registry.find(model)[0]


def size_of(model):
    return adapter_of(model).size_names[0]


def name_of(model):
    return type(model).__name__


def is_ranker(model):
    return name_of(model).endswith("Ranker")


def configure(kind):
    """Return a quick, quiet and seeded model of a class."""
    model, settings = kind(), COMMON | NEEDS.get(kind.__name__, {})
    if adapter_of(model).is_boosting:
        settings |= BOOSTING | {size_of(model): 30}
    if name_of(model).startswith("CatBoost"):
        # It lists only the parameters that are set.
        names, settings = declared_parameters(model), settings | QUIET | {"subsample": None}
    else:
        names = model.get_params()
    model = kind(**{name: value for name, value in settings.items() if name in names})
    return model.set_params(verbose=-1) if name_of(model).startswith("LGBM") else model


MODELS = [
    configure(kind)
    for package in sorted({name.partition(".")[0] for name in ADAPTERS})
    for kind in classes_of(package)
    if adapter_of(object.__new__(kind)) in ADAPTERS.values()
]
SIZED = [model for model in MODELS if adapter_of(model).size_names]
STOPPED = [model for model in MODELS if adapter_of(model).can_stop(model)]


def data_for(model):
    """Return rows, targets and fit parameters that suit a model. A ranker gets one query."""
    arguments = signature(model.fit).parameters
    if not is_ranker(model):
        y = (target > 9).astype(int) if is_classifier(model) else target
        return X, y if get_tags(model).target_tags.single_output else np.c_[y, y], {}
    grades = np.digitize(target, [8, 10, 12])
    if "qid" in arguments:
        return pd.DataFrame(X).add_prefix("x").assign(qid=0), grades, {}
    if "group_id" in arguments:
        return X, grades, {"group_id": np.zeros(len(X), int)}
    return X, grades, {"group": [len(TRAIN)]}


def wrap(model, wrapped, log=None):
    """Return the model, bare or in every wrapper that suits it, its prefix and its data."""
    X, y, params = data_for(model)
    if not wrapped:
        return model, "", (X, y, params)
    inner, name = model, ""
    if is_classifier(model) and model in SIZED:
        inner, name, y = NumberedClasses(model), "estimator__", np.array(["yes", "no"])[y]
    elif is_regressor(model) and not is_ranker(model):
        inner, name = Pipeline([("scale", StandardScaler()), ("core", model)]), "regressor__core__"
        inner = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    whole = Pipeline([("spy", Spy(log if log is not None else Log())), ("model", inner)])
    return whole, f"model__{name}", (X, y, {f"model__{k}": v for k, v in params.items()})


def metric_of(model):
    return "neg_log_loss" if is_classifier(model) else "r2"


def read_all(model, X, y):
    """Score by all that a model answers for the rows, and by the size that it claims."""
    total = 0.0
    for name in (name for name in dir(type(model)) if name.startswith(READERS)):
        if hasattr(model, name) and (name != "score" or can_score(model)):
            answer = getattr(model, name)(*((X, y) if name == "score" else (X,)))
            answer = np.array(list(answer) if name.startswith("staged_") else answer)
            total += np.arctan(answer.astype(float)).sum() if answer.dtype.kind in "fiu" else 0
    parts = Unwrapped(model)
    sizes = (model.get_params().get(parts.prefix + name) for name in parts.adapter.size_names)
    return total + sum(filter(None, sizes))


def can_score(model):
    """Whether a model has a `score` that needs only rows and targets."""
    core = Unwrapped(model).core
    return hasattr(core, "score") and "group_id" not in signature(core.score).parameters


def run(model, space, data, **options):
    X, y, params = data
    options = {"cv": CV, "refit": False, "error_score": "raise"} | options
    return search(model, space, **options).fit(X, y, **params)


def test_every_pattern_matches_some_class():
    assert {adapter_of(model) for model in MODELS} == set(ADAPTERS.values())
    assert {"XGBRanker", "LGBMRanker", "CatBoostRanker"} < set(map(name_of, SIZED))
    stoppable = {a for a in ADAPTERS.values() if getattr(a, "stopping_argument", None)}
    assert stoppable == set(map(adapter_of, STOPPED))


@pytest.mark.parametrize("model", [m for m in MODELS if auto_space(m)], ids=name_of)
def test_the_space_and_the_first_start_also_apply_inside_wrappers(model):
    whole, prefix, data = wrap(model, True)
    space = auto_space(whole)
    assert space == {prefix + name: values for name, values in auto_space(model).items()}
    assert np.isfinite(run(whole, "auto", data, max_fits=1, scoring=read_all).best_score_)
    [branch], shape = read_branches(whole, space), Shape(160, 4, 2 * is_classifier(model))
    first = branch.params(find_hints(branch, shape).starts[0])
    starts = adapter_of(model).starts(shape)
    for name, value in starts[0].items() if starts else ():
        if prefix + name in space and value is not None:
            assert first[prefix + name] == pytest.approx(value)


@pytest.mark.parametrize("wrapped", [False, True], ids=["bare", "wrapped"])
@pytest.mark.parametrize("model", SIZED, ids=name_of)
def test_a_shared_score_equals_a_fresh_fits(model, wrapped):
    whole, prefix, (X, y, params) = wrap(model, wrapped)
    space = {prefix + size_of(model): [1, 4, 7]}
    for scoring in [metric_of(model), read_all, None] if can_score(model) else ["r2", read_all]:
        ours = run(whole, space, (X, y, params), scoring=scoring, policy="uniform")
        theirs = GridSearchCV(
            whole, space, scoring=scoring, cv=CV, refit=False, error_score="raise"
        )
        expected = theirs.fit(X, y, **params).cv_results_["mean_test_score"]
        assert ours.cv_results_["mean_test_score"].tolist() == expected.tolist()
        # Sizes are not shared where `fit` takes more than weights.
        assert ours.n_fits_ == (3 if params else 1)


@pytest.mark.parametrize("model", STOPPED, ids=name_of)
def test_a_stopped_score_equals_a_fresh_fits_and_so_does_the_refit(model):
    whole, prefix, data = wrap(model, True, log := Log())
    fitted = run(whole, None, data, scoring=metric_of(model), early_stopping_rounds=2, refit=True)
    y, kept, (rounds,) = data[1], log[0], fitted.cv_results_["mean_rounds"]
    assert 1 < rounds < 30
    plain = clone(whole).set_params(**{prefix + size_of(model): int(rounds)})
    score = get_scorer(metric_of(model))(plain.fit(X[kept], y[kept]), X[TEST], y[TEST])
    assert fitted.best_score_ == score
    np.testing.assert_array_equal(fitted.predict(X), plain.fit(X, y).predict(X))


@pytest.mark.parametrize("model", list(filter(is_ranker, MODELS)), ids=name_of)
def test_a_ranker_is_not_stopped_and_says_so(model):
    with pytest.warns(UserWarning, match="early_stopping_rounds has no effect"):
        fitted = run(model, None, data_for(model), scoring=read_all, early_stopping_rounds=2)
    assert fitted.best_score_ == run(model, None, data_for(model), scoring=read_all).best_score_


def count_trees(model):
    if hasattr(model, "get_booster"):
        return model.get_booster().num_boosted_rounds()
    if hasattr(model, "booster_"):
        return model.booster_.num_trees()
    return getattr(model, "tree_count_", None) or model.n_iter_


@pytest.mark.parametrize("method", ["score", "predict"])
@pytest.mark.parametrize("model", [m for m in STOPPED if is_regressor(m)], ids=name_of)
def test_a_stopped_subclass_cannot_read_the_rounds_after_the_best(model, method):
    def answer(self, X, y=None):
        seen.append(count_trees(self))
        return 0.0 if method == "score" else np.zeros(len(X))

    answer.__name__ = method
    seen, subclass = [], type("Subclass", (type(model),), {method: answer})
    scoring = None if method == "score" else "r2"
    mine = subclass(**model.get_params())
    fitted = run(mine, None, data_for(model), scoring=scoring, early_stopping_rounds=2)
    assert seen[-1] == fitted.cv_results_["mean_rounds"][0] < 28


@pytest.mark.parametrize(
    ("model", "patience"), [(m, None) for m in SIZED] + [(m, 2) for m in STOPPED], ids=name_of
)
def test_no_validation_row_reaches_a_fit(model, patience, monkeypatch):
    seen, adapter = [], adapter_of(model)

    def spy(method):
        def call(model, *arguments, **options):
            seen.extend(row for rows in arguments if hasattr(rows, "X") for row in ids(rows.X))
            return method(model, *arguments, **options)

        return call

    for name in ("fit", "fit_lean", "fit_until_stopped"):
        if hasattr(adapter, name):
            monkeypatch.setitem(vars(adapter), name, spy(getattr(adapter, name)))
    data, options = data_for(model), {"scoring": "r2", "early_stopping_rounds": patience}
    run(model, {size_of(model): [2, 5]}, data, **options)
    assert set(seen) == (set() if data[2] else set(TRAIN))
