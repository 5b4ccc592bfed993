"""A pipeline's leading steps are fitted once a fold, and change no score."""

import threading
import tracemalloc

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.random_projection import GaussianRandomProjection

from banditune.objectives.cv.prefixes import fit_prefix
from banditune.support import memo
from tests.objectives.fresh import assert_scores_are_fresh
from tests.search.fakes import Log, Spy, search

rng = np.random.default_rng(0)
X = np.c_[np.arange(60), rng.integers(5, size=(60, 3))].astype(float)
y = X[:, 1] - X[:, 2] + rng.normal(size=60)
CV, ALPHAS = KFold(3), {"model__alpha": [0.1, 10, 100]}
TRAINING = sorted(train.tolist() for train, _ in CV.split(X))


def whole(model, X, y):
    """A scorer that needs the whole fitted pipeline."""
    return model.score(X, y) + np.asarray(model[:-1].transform(X.copy())).mean()


def pipeline(*steps, kind=Pipeline):
    named = [(f"step{index}", step) for index, step in enumerate(steps)]
    return kind([*named, ("model", Ridge(copy_X=False))])


def run(model, space=None, **options):
    options = {"cv": CV, "policy": "uniform", "refit": False, "error_score": "raise"} | options
    return search(model, ALPHAS | (space or {}), **options).fit(X, y)


def doubled(X):
    X *= 2
    return X


class Locked(StandardScaler):
    def fit(self, X, y=None):
        self.lock_ = threading.Lock()
        return super().fit(X, y)


class Counting(TransformerMixin, BaseEstimator):
    """Changes its own state whenever it transforms."""

    def fit(self, X, y=None):
        self.calls_ = 0
        return self

    def transform(self, X):
        self.calls_ += 1
        return X + self.calls_


class Centring(Counting):
    """Writes to the target."""

    def fit(self, X, y=None):
        y -= y.mean()
        return super().fit(X)


class Halving(Pipeline):
    def fit(self, X, y):
        return super().fit(X[::2], y[::2])


class SeededEncoder(TargetEncoder):
    def fit_transform(self, X, y):
        np.random.seed(0)  # noqa: NPY002
        return super().fit_transform(X, y)


CASES = {
    "chain": (pipeline(StandardScaler(), PCA()), {"step1__n_components": [1, 3]}),
    "in place": (
        pipeline(FunctionTransformer(doubled), StandardScaler(copy=False)),
        {"step1__with_std": [True, False]},
    ),
    "target encoder": (pipeline(SeededEncoder()), {}),
    "selection": (pipeline(SelectKBest(f_regression)), {"step0__k": [1, 2]}),
    "lambdas": (pipeline(FunctionTransformer()), {"step0__func": [lambda X: X**2, lambda X: X**3]}),
    "equal but not the same": (pipeline(PCA()), {"step0__n_components": [1, 0.999]}),
    "swapped": (pipeline(None, PCA(2)), {"step0": [None, "passthrough", StandardScaler()]}),
    "frozen": (pipeline(None), {"step0": [FrozenEstimator(PCA(1).fit(X[:n])) for n in (5, 50)]}),
    "frames": (pipeline(StandardScaler().set_output(transform="pandas")), {}),
    "not picklable": (pipeline(StandardScaler(), Locked(), PCA(2)), {}),
    "stateful": (pipeline(Counting()), {}),
    "writes to y": (pipeline(Centring()), {}),
    "subclass": (pipeline(StandardScaler(), kind=Halving), {}),
    "nested": (pipeline(Pipeline([("a", StandardScaler()), ("b", PCA(2))])), {}),
}


@pytest.mark.parametrize("scoring", ["r2", whole], ids=["metric", "whole"])
@pytest.mark.parametrize("name", CASES)
def test_cached_scores_equal_fresh_ones(name, scoring):
    before = X.copy(), y.copy()
    assert_scores_are_fresh(run(*CASES[name], scoring=scoring), X, y)
    np.testing.assert_equal((X, y), before)


@pytest.mark.parametrize("options", [{}, {"scoring": whole}, {"return_train_score": True}])
def test_a_step_is_fitted_once_a_fold_on_its_training_rows_alone(options):
    first, second = Log(), Log()
    run(pipeline(Spy(first), Spy(second)), {"step1__tag": [1, 2]}, **options)
    assert sorted(first) == TRAINING
    assert sorted(second) == sorted(2 * TRAINING)


class Validated(Ridge):
    def fit(self, X, y, X_val=None):
        return super().fit(X + X_val.mean(), y)


def test_parameters_that_a_pipeline_transforms_are_treated_as_it_treats_them():
    # It transforms `X_val` by default.
    model = Pipeline([("scale", StandardScaler()), ("model", Validated())])
    searches = search(model, ALPHAS, cv=CV, policy="uniform"), GridSearchCV(model, ALPHAS, cv=CV)
    scores = [s.fit(X, y, model__X_val=X[:9]).cv_results_["mean_test_score"] for s in searches]
    np.testing.assert_allclose(*scores)
    with pytest.raises(ValueError, match="metadata routing"):
        run(pipeline(StandardScaler()).set_params(transform_input=["rows"]))


def test_families_share_equal_steps():
    log = Log()
    search(
        [pipeline(Spy(log)), pipeline(Spy(log), PCA(2))], cv=CV, policy="uniform", refit=False
    ).fit(X, y)
    assert sorted(log) == TRAINING


@pytest.mark.parametrize("scoring", ["r2", lambda model, X, y: model.score(X, y)])
def test_an_unseeded_step_treats_training_and_test_rows_alike(scoring):
    # Any projection of full rank keeps a linear fit as it is, if both sides get the same one.
    model = pipeline(GaussianRandomProjection(4), StandardScaler())
    space = {"model__alpha": [0], "step1__with_std": [True, False]}
    results = run(model, space, scoring=scoring).cv_results_
    expected = run(pipeline(), {"model__alpha": [0]}).best_score_
    np.testing.assert_allclose(results["mean_test_score"], expected, atol=1e-4)


@pytest.mark.parametrize("bound", [1, 7000])
def test_a_small_cache_refits_and_changes_no_score(bound, monkeypatch):
    monkeypatch.setattr(memo, "CACHE_BYTES", bound)
    log = Log()
    fitted = run(pipeline(Spy(log), PCA(2)))
    assert len(log) > 3
    assert_scores_are_fresh(fitted, X, y)


def test_the_cache_keeps_within_its_bound(monkeypatch):
    monkeypatch.setattr(memo, "CACHE_BYTES", bound := 4_000_000)
    cache, step = memo.Memo(), FunctionTransformer()
    tracemalloc.start()
    try:
        for fold in range(30):
            fit_prefix(cache, [step], fold, lambda: (np.ones((1000, 100)), None, {}), lend=True)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert bound / 2 < held < bound
