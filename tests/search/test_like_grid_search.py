"""GridSearchCV as the independent answer, on data as users hold it."""

from contextlib import suppress
from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import accuracy_score, get_scorer, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    PredefinedSplit,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from banditune import BanditSearchCV
from banditune.policies.names import NAMES

X, y = make_classification(90, 5, n_informative=3, flip_y=0.1, random_state=0)
rng = np.random.default_rng(0)
weights, groups = rng.exponential(size=90), rng.integers(6, size=90)
words = np.array(["no", "yes"])[y]
frame = pd.DataFrame(X, columns=list("abcde"), index=rng.permutation(90) + 7).assign(
    kind=pd.Categorical(rng.choice(["x", "y", None], 90))
)
texts = [" ".join(rng.choice(list("abcdef")[label:], 4)).replace("a", "aa") + " zz" for label in y]
TREE, DEPTHS = DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3, None]}
ALPHAS = {"alpha": [0.1, 30, 1000]}


def two_metrics(model, X, y):
    return {"hits": accuracy_score(y, model.predict(X)), "small": -model.get_depth()}


def case(estimator=TREE, grid=DEPTHS, X=X, y=y, params=None, **options):
    return estimator, grid, (X, y), params or {}, {"cv": 3} | options


def assert_same_results(ours, theirs):
    assert ours.cv_results_.keys() - theirs.cv_results_.keys() == {"estimator", "n_folds"}
    for key, expected in theirs.cv_results_.items():
        got = ours.cv_results_[key]
        assert (type(got), getattr(got, "dtype", 0)) == (
            type(expected),
            getattr(expected, "dtype", 0),
        ), key
        if key.startswith("param"):
            assert list(map(repr, got)) == list(map(repr, expected))
        elif key.startswith("std_t"):
            assert_allclose(got, expected if ours.n_splits_ > 1 else np.nan, atol=1e-12)
        elif not key.endswith("_time"):
            assert_array_equal(got, expected, key)
    for name in ("best_index_", "best_params_", "best_score_", "multimetric_", "n_splits_"):
        assert getattr(ours, name) == getattr(theirs, name)


CASES = {
    "plain": case(return_train_score=True),
    "list of grids": case(
        SVC(), [{"kernel": ["linear"], "C": [1, 0.5]}, {"gamma": ["auto", 1]}, {}]
    ),
    "arrays, ranges and tuples": case(
        grid={"max_depth": range(1, 3), "ccp_alpha": np.array([0, 0.1]), "splitter": ("best",)}
    ),
    "all equal": case(grid={"max_depth": [50, 60, 70]}),
    "one split": case(cv=ShuffleSplit(1, random_state=0)),
    "masks": case(cv=[(groups != g, groups == g) for g in range(3)]),
    "predefined": case(cv=PredefinedSplit(groups % 3 - 1)),
    "repeated": case(cv=RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)),
    "groups": case(cv=LeaveOneGroupOut(), params={"groups": groups}),
    "time": case(cv=TimeSeriesSplit(4), scoring="roc_auc"),
    "weights": case(params={"sample_weight": weights}, return_train_score=True),
    "weights in a list": case(params={"sample_weight": weights.tolist()}, scoring="f1"),
    "weights in a series": case(params={"sample_weight": pd.Series(weights, frame.index)}),
    "weights that are None": case(params={"sample_weight": None}),
    "weights for one step": case(
        make_pipeline(StandardScaler(), Ridge()),
        {"ridge__alpha": [1, 100]},
        params={"standardscaler__sample_weight": weights},
    ),
    "weighted metrics": case(
        params={"sample_weight": weights}, scoring=["f1", "roc_auc"], refit="roc_auc"
    ),
    "metrics of a model that works in place": case(
        Pipeline([("scale", StandardScaler(copy=False)), ("model", RidgeClassifier())]),
        {"model__alpha": [1, 100]},
        X=X + 5,
        scoring=("f1", "accuracy"),
        refit="f1",
        error_score="raise",
    ),
    "named metrics": case(scoring={"a": "f1", "b": make_scorer(accuracy_score)}, refit="b"),
    "function of metrics": case(scoring=two_metrics, refit="hits"),
    "kernel": case(SVC(kernel="precomputed"), {"C": [0.01, 1]}, X @ X.T, return_train_score=True),
    "searched kernel": case(SVC(), {"kernel": ["precomputed", "linear"]}, X @ X.T),
    "distances": case(
        KNeighborsClassifier(metric="precomputed"),
        {"n_neighbors": [1, 9]},
        abs(X[:, :1] - X[:, 0]),
    ),
    "categories": case(
        HistGradientBoostingClassifier(max_iter=3), {"max_depth": [1, 2]}, frame, pd.Series(words)
    ),
    "columns by name": case(
        make_pipeline(
            make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["a"])), TREE
        ),
        {"decisiontreeclassifier__max_depth": [1, 3]},
        frame,
        pd.Series(words, frame.index, dtype="category"),
    ),
    "polars": case(
        X=pl.DataFrame(X), y=pl.Series(words), params={"sample_weight": pl.Series(weights)}
    ),
    "missing values": case(X=np.where(X > 1.5, np.nan, X)),
    "coo matrix": case(X=sparse.coo_matrix(X)),
    "csc array": case(X=sparse.csc_array(X)),
    "lists": case(X=X.tolist(), y=words.tolist()),
    "texts": case(
        make_pipeline(CountVectorizer(), MultinomialNB()), {"multinomialnb__alpha": [1, 99]}, texts
    ),
    "no y": case(KernelDensity(), {"bandwidth": [0.3, 1]}, y=None),
    "no y in a pipeline": case(
        make_pipeline(PCA(2), KMeans(n_init=1, random_state=0)),
        {"kmeans__n_clusters": [2, 3]},
        y=None,
    ),
    "several outputs": case(Ridge(), ALPHAS, X[:, :3], X[:, 3:]),
    "several labels": case(y=np.c_[y, X[:, 0] > 0], scoring="f1_macro"),
    "estimators as values": case(
        Pipeline([("scale", StandardScaler()), ("model", SVC())]),
        [{"scale": ["passthrough", None, PCA(2)]}, {"model": [TREE], "model__max_depth": [1, 2]}],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_uniform_equals_grid_search(name):
    estimator, grid, data, params, options = CASES[name]
    theirs = GridSearchCV(estimator, grid, **options).fit(*deepcopy(data), **params)
    ours = BanditSearchCV(estimator, grid, policy="uniform", **options).fit(
        *deepcopy(data), **params
    )
    assert_same_results(ours, theirs)
    assert ours.stop_reason_ == "exhausted"
    assert ours.score(*deepcopy(data)) == theirs.score(*deepcopy(data))


@pytest.fixture(scope="module")
def full_grid():
    grid = {"max_depth": [1, 2, 3, 5], "min_samples_leaf": [1, 5, 20]}
    return GridSearchCV(TREE, grid, scoring="roc_auc").fit(X, y, sample_weight=weights)


@pytest.mark.parametrize("policy", NAMES)
def test_every_policy_reports_the_scores_of_grid_search(policy, full_grid):
    ours = BanditSearchCV(
        TREE, full_grid.param_grid, policy=policy, scoring="roc_auc", random_state=0
    )
    ours.fit(X, y, sample_weight=weights)
    assert ours.best_score_ == full_grid.cv_results_["mean_test_score"][ours.best_index_]
    for row in ours.history_:
        assert row["score"] == full_grid.cv_results_[f"split{row['fold']}_test_score"][row["arm"]]
    assert_array_equal(ours.predict(X), ours.best_estimator_.predict(X))


def test_a_generator_of_splits_is_read_once():
    ours = BanditSearchCV(TREE, DEPTHS, policy="uniform", cv=KFold(3).split(X)).fit(X, y)
    assert_same_results(ours, GridSearchCV(TREE, DEPTHS, cv=KFold(3)).fit(X, y))
    with pytest.raises(ValueError, match=r"used up: pass list\(cv\)"):
        ours.fit(X, y)


def test_the_results_make_a_frame():
    estimators = {"tree": (TREE, DEPTHS), "ridge": (RidgeClassifier(), ALPHAS), "svc": SVC()}
    fitted = BanditSearchCV(estimators, random_state=0).fit(X, y)
    table = pd.DataFrame(fitted.cv_results_)
    assert table.groupby("estimator").size().to_dict() == {"tree": 3, "ridge": 3, "svc": 1}
    assert table["param_alpha"].isna().tolist() == [True] * 3 + [False] * 3 + [True]
    assert len(pd.DataFrame(fitted.history_)) == table["n_folds"].sum()


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: TransformedTargetRegressor(m)])
def test_plain_weights_reach_the_final_step_and_the_scorer(wrap):
    model = wrap(make_pipeline(StandardScaler(), make_pipeline(Ridge(30))))
    fitted = BanditSearchCV([model], cv=3).fit(X, y, sample_weight=weights)
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        scaled = StandardScaler().fit(X[train]).transform(X)
        plain = Ridge(30).fit(scaled[train], y[train], weights[train])
        expected = plain.score(scaled[test], y[test], weights[test])
        assert fitted.cv_results_[f"split{fold}_test_score"][0] == pytest.approx(expected)
    scaled = StandardScaler().fit_transform(X)
    assert_allclose(fitted.predict(X), Ridge(30).fit(scaled, y, weights).predict(scaled))


def test_a_scorer_without_weights_is_named_in_a_warning():
    def plain(model, X, y):
        return model.score(X, y)

    options = {"scoring": {"plain": plain, "weighted": "accuracy"}, "policy": "uniform", "cv": 3}
    with pytest.warns(UserWarning, match="plain.*does not support sample_weight") as caught:
        ours = BanditSearchCV(TREE, DEPTHS, **options).fit(X, y, sample_weight=weights)
    assert [warning.filename for warning in caught] == [__file__]
    theirs = GridSearchCV(TREE, DEPTHS, cv=3).fit(X, y, sample_weight=weights).cv_results_
    assert_array_equal(ours.cv_results_["mean_test_weighted"], theirs["mean_test_score"])
    assert (ours.cv_results_["mean_test_plain"] != theirs["mean_test_score"]).all()


class TestRouting:
    @pytest.fixture(autouse=True)
    def routing(self):
        with config_context(enable_metadata_routing=True):
            yield

    @staticmethod
    def model():
        scale = StandardScaler().set_fit_request(sample_weight=False)
        learn = LogisticRegression().set_fit_request(sample_weight="fit_weight")
        pipeline = make_pipeline(scale, learn.set_score_request(sample_weight=True))
        # Older versions of scikit-learn want the pipeline itself to ask as well.
        with suppress(AttributeError, TypeError):
            pipeline.set_score_request(sample_weight=True)
        return pipeline

    GRID = (("logisticregression__C", [0.01, 1]),)
    PARAMS = (("fit_weight", weights), ("sample_weight", weights[::-1]), ("groups", groups))

    @pytest.mark.parametrize("metrics", ["own", "one", "several"])
    def test_equals_grid_search(self, metrics):
        f1 = get_scorer("f1").set_score_request(sample_weight=True)
        hits = get_scorer("accuracy").set_score_request(sample_weight=False)
        scoring = {"own": None, "one": f1, "several": {"f1": f1, "hits": hits}}[metrics]
        options = {"cv": GroupKFold(3), "scoring": scoring, "refit": "f1"}
        ours = BanditSearchCV(self.model(), dict(self.GRID), policy="uniform", **options)
        theirs = GridSearchCV(self.model(), dict(self.GRID), **options)
        for search in (ours, theirs):
            search.fit(X, y, **dict(self.PARAMS))
        assert_same_results(ours, theirs)
        assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))
        assert ours.score(X, y, sample_weight=weights) == theirs.score(X, y, sample_weight=weights)

    def test_score_takes_weights_that_only_another_metric_wants(self):
        f1 = get_scorer("f1").set_score_request(sample_weight=True)
        hits = get_scorer("accuracy").set_score_request(sample_weight=False)
        fitted = BanditSearchCV([TREE], scoring={"hits": hits, "f1": f1}, cv=2).fit(X[:50], y[:50])
        assert fitted.score(X, y, sample_weight=weights) == fitted.score(X, y)

    def test_nested_in_cross_validate(self):
        options = {"cv": GroupKFold(2)}
        ours = BanditSearchCV({"m": (self.model(), dict(self.GRID))}, policy="uniform", **options)
        theirs = GridSearchCV(self.model(), dict(self.GRID), **options)
        scores = [
            cross_validate(s, X, y, params=dict(self.PARAMS), error_score="raise", **options)
            for s in (ours, theirs)
        ]
        assert_array_equal(scores[0]["test_score"], scores[1]["test_score"])

    def test_each_family_gets_what_it_asked_for(self):
        families = [Ridge(30).set_fit_request(sample_weight=wish) for wish in (True, False)]
        scoring = get_scorer("r2").set_score_request(sample_weight=False)
        ours = BanditSearchCV(families, policy="uniform", scoring=scoring)
        ours.fit(X, y, sample_weight=weights)
        for family, mean in zip(families, ours.cv_results_["mean_test_score"], strict=True):
            plain = cross_validate(
                family,
                X,
                y,
                scoring=scoring,
                params={"sample_weight": weights} if family is families[0] else None,
            )
            assert mean == plain["test_score"].mean()

    def test_unrequested_metadata_is_refused(self):
        # Ridge asks for weights unless it is told otherwise.
        model = Ridge().set_fit_request(sample_weight=None)
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            BanditSearchCV([model]).fit(X, y, sample_weight=weights)
