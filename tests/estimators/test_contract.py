"""What every adapter must hold, bare and inside each wrapper."""

import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import get_scorer
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor, XGBRFRegressor

from banditune.automl.encoding import NumberedClasses
from banditune.estimators import Shape, auto_space, registry
from banditune.estimators.hints import find_hints
from banditune.space.families import read_branches
from tests.objectives.fresh import assert_scores_are_fresh
from tests.search.fakes import Log, Spy, ids, search

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*XGBRF")

rng = np.random.default_rng(0)
# Each row holds its own number.
X = np.c_[np.arange(200), rng.normal(size=(200, 3))]
target = 9 + 2 * X[:, 1] + X[:, 2] + rng.normal(size=200)
CV = ShuffleSplit(1, test_size=40, random_state=0)
((TRAIN, TEST),) = CV.split(X)
FAST = {"learning_rate": 0.5, "max_depth": 2, "random_state": 0}
QUIET = {"verbose": False, "allow_writing_files": False, "thread_count": 1, "border_count": 15}
STOPPED = [
    ensemble.HistGradientBoostingRegressor(max_iter=30, max_features=0.5, **FAST),
    ensemble.HistGradientBoostingClassifier(max_iter=30, **FAST),
    *(
        kind(n_estimators=30, n_jobs=1, verbose=-1, **FAST)
        for kind in (LGBMRegressor, LGBMClassifier)
    ),
    *(
        kind(n_estimators=30, n_jobs=1, subsample=0.7, **FAST)
        for kind in (XGBRegressor, XGBClassifier)
    ),
    *(kind(iterations=30, **QUIET, **FAST) for kind in (CatBoostRegressor, CatBoostClassifier)),
]
SIZED = [
    *STOPPED,
    ensemble.GradientBoostingRegressor(subsample=0.7, **FAST),
    ensemble.RandomForestClassifier(random_state=0),
    ensemble.ExtraTreesRegressor(random_state=0),
]
OTHERS = [
    XGBRFRegressor(n_jobs=1, max_bin=8),
    neural_network.MLPRegressor(max_iter=2, random_state=0),
    *(linear_model.LogisticRegression(), linear_model.SGDRegressor(random_state=0)),
    *(linear_model.Ridge(), linear_model.Lasso(), linear_model.ElasticNet()),
    *(svm.SVR(), svm.LinearSVR(random_state=0), neighbors.KNeighborsRegressor()),
    tree.DecisionTreeRegressor(random_state=0),
]


def name_of(model):
    return type(model).__name__


def wrap(model, wrapped, log=None):
    """Return the model, bare or in every wrapper that suits it, its prefix and its targets."""
    y = (target > 9).astype(int) if is_classifier(model) else target
    if not wrapped:
        return model, "", y
    inner = Pipeline([("scale", StandardScaler()), ("core", model)])
    if is_classifier(model):
        inner, name, y = NumberedClasses(model), "estimator", np.array(["yes", "no"])[y]
    else:
        inner, name = (
            TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp),
            "regressor__core",
        )
    return (
        Pipeline([("spy", Spy(log if log is not None else Log())), ("model", inner)]),
        f"model__{name}__",
        y,
    )


def metric_of(model):
    return "neg_log_loss" if is_classifier(model) else "r2"


def run(model, space, y, **options):
    options = {"cv": CV, "refit": False, "error_score": "raise"} | options
    return search(model, space, **options).fit(X, y)


def size_of(model):
    return registry.find(model)[0].size_names[0]


def test_every_adapter_is_covered():
    listed = {a for library in registry.LIBRARIES for a in library.ADAPTERS.values()}
    assert {registry.find(model)[0] for model in SIZED + OTHERS} == listed
    # The network's sizes have a test of their own.
    sized = {registry.find(model)[0] for model in [*SIZED, neural_network.MLPRegressor()]}
    assert {a for a in listed if a.size_names} == sized
    stoppable = {a for a in listed if getattr(a, "stopping_argument", None)}
    assert stoppable == {registry.find(model)[0] for model in STOPPED}


@pytest.mark.parametrize("model", SIZED + OTHERS, ids=name_of)
def test_the_space_and_the_first_start_also_apply_inside_wrappers(model):
    whole, prefix, y = wrap(model, True)
    space = auto_space(whole)
    assert space == {prefix + name: values for name, values in auto_space(model).items()} != {}
    assert np.isfinite(run(whole, "auto", y, max_fits=1).best_score_)
    [branch], shape = read_branches(whole, space), Shape(160, 4, 2 * is_classifier(model))
    first = branch.params(find_hints(branch, shape).starts[0])
    starts = registry.find(model)[0].starts(shape)
    for name, value in starts[0].items() if starts else ():
        if prefix + name in space and value is not None:
            assert first[prefix + name] == pytest.approx(value)


@pytest.mark.parametrize("own_scorer", [False, True])
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("model", SIZED, ids=name_of)
def test_a_shared_score_equals_a_fresh_fits(model, wrapped, own_scorer):
    whole, prefix, y = wrap(model, wrapped)

    def scorer(fitted, X, y):
        return get_scorer(metric_of(model))(fitted, X, y) + fitted.get_params()[size]

    size, scoring = prefix + size_of(model), scorer if own_scorer else metric_of(model)
    fitted = run(whole, {size: [1, 4, 7]}, y, scoring=scoring, policy="uniform")
    assert (fitted.n_fits_, len(fitted.history_)) == (1, 3)
    assert_scores_are_fresh(fitted, X, y)


@pytest.mark.parametrize("model", STOPPED, ids=name_of)
def test_a_stopped_score_equals_a_fresh_fits_and_so_does_the_refit(model):
    whole, prefix, y = wrap(model, True, log := Log())
    fitted = run(whole, None, y, scoring=metric_of(model), early_stopping_rounds=2, refit=True)
    kept, (rounds,) = log[0], fitted.cv_results_["mean_rounds"]
    assert 1 < rounds < 30
    plain = clone(whole).set_params(**{prefix + size_of(model): int(rounds)})
    score = get_scorer(metric_of(model))(plain.fit(X[kept], y[kept]), X[TEST], y[TEST])
    assert fitted.best_score_ == score
    np.testing.assert_array_equal(fitted.predict(X), plain.fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("model", "patience"), [(m, None) for m in SIZED] + [(m, 2) for m in STOPPED], ids=name_of
)
def test_no_validation_row_reaches_a_fit(model, patience, monkeypatch):
    seen, adapter = [], registry.find(model)[0]

    def spy(method):
        def call(model, *arguments):
            seen.extend(row for rows in arguments if hasattr(rows, "X") for row in ids(rows.X))
            return method(model, *arguments)

        return call

    for name in ("fit", "fit_lean", "fit_until_stopped"):
        if hasattr(adapter, name):
            monkeypatch.setitem(vars(adapter), name, spy(getattr(adapter, name)))
    whole, _, y = wrap(model, False)
    run(whole, {size_of(model): [2, 5]}, y, early_stopping_rounds=patience)
    assert set(seen) == set(TRAIN)
