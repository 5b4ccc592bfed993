"""CatBoost, whose defaults depend on the number of rounds."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoost, CatBoostClassifier, CatBoostError, CatBoostRanker, CatBoostRegressor
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline

from banditune import portfolio
from banditune.estimators import auto_space
from tests.objectives.fresh import assert_scores_are_fresh
from tests.search.fakes import Log, Spy, search

rng = np.random.default_rng(0)
X = np.c_[np.arange(240), rng.normal(size=(240, 3))]
target = 2 * X[:, 1] + X[:, 2] + rng.normal(size=240)
y = (target > 1.5).astype(int)
FRAME = pd.DataFrame(
    {"a": X[:, 2], "b": (X[:, 1] // 1).astype(str), "c": (X[:, 2] // 1).astype(str)}
)
CV = ShuffleSplit(1, test_size=40, random_state=0)
((TRAIN, TEST),) = CV.split(X)
QUIET = {
    "verbose": False,
    "allow_writing_files": False,
    "thread_count": 1,
    "border_count": 15,
    "depth": 2,
}
RATE, STEPS = {"learning_rate": 0.1}, {"leaf_estimation_iterations": 2}
FEW, ACROSS = [3, 9], [9, 200]


def run(model, space=None, data=(X, y), **options):
    options = {
        "cv": CV,
        "policy": "uniform",
        "scoring": "neg_log_loss",
        "error_score": "raise",
    } | options
    return search(model, space, **{"refit": False} | options).fit(*data)


@pytest.mark.parametrize(
    ("params", "sizes", "shared"),
    [
        ({}, FEW, False),
        (RATE, FEW, True),
        ({"eta": 0.1}, [200, 210], True),
        (RATE, ACROSS, False),
        (RATE | STEPS, ACROSS, True),
        (RATE | STEPS | {"boosting_type": "Ordered"}, ACROSS, True),
        (RATE | {"grow_policy": "Lossguide"}, FEW, False),
        (RATE | {"rsm": 0.5}, FEW, True),
        (RATE | {"bootstrap_type": "Bayesian", "auto_class_weights": "Balanced"}, FEW, True),
        (RATE | {"model_shrink_rate": 0.1}, FEW, False),
        (RATE | {"posterior_sampling": True}, FEW, False),
        (RATE | {"monotone_constraints": "1:1"}, FEW, False),
        (RATE | {"cat_features": ("b", "c")}, FEW, True),
        (RATE | STEPS | {"cat_features": ("b", "c")}, ACROSS, False),
        (RATE | STEPS | {"cat_features": ("b", "c"), "max_ctr_complexity": 2}, ACROSS, True),
    ],
    ids=str,
)
def test_sizes_are_shared_only_where_that_is_exact(params, sizes, shared):
    data = FRAME if "cat_features" in params else X, y
    fitted = run(CatBoostClassifier(**QUIET, **params), {"n_estimators": sizes}, data)
    assert_scores_are_fresh(fitted, *data)
    assert fitted.n_fits_ == (1 if shared else 2)


@pytest.mark.parametrize(("loss", "n_fits"), [("RMSE", 1), ("Huber:delta=1", 2)])
def test_squared_error_needs_no_number_of_steps(loss, n_fits):
    def scorer(model, X, y):
        return model.score(X, y) + model.feature_importances_[1] + model.tree_count_

    model = CatBoostRegressor(loss_function=loss, **QUIET, **RATE)
    fitted = run(model, {"iterations": ACROSS}, (X, target), scoring=scorer)
    assert_scores_are_fresh(fitted, X, target)
    assert fitted.n_fits_ == n_fits


@pytest.mark.parametrize(
    "own", [{}, {"early_stopping_rounds": 50, "eval_metric": "Recall", "use_best_model": True}]
)
def test_stopping_keeps_the_defaults_that_go_with_the_limit(own):
    log, model = Log(), CatBoostClassifier(iterations=200, **QUIET)
    pipeline = make_pipeline(Spy(log), clone(model).set_params(**own))
    fitted = run(pipeline, early_stopping_rounds=1, refit=True)
    rounds = int(fitted.cv_results_["mean_rounds"][0])
    assert 3 < rounds < 190
    whole = clone(model).fit(X[log[0]], y[log[0]])
    expected = -log_loss(y[TEST], whole.predict_proba(X[TEST], ntree_end=rounds))
    assert fitted.best_score_ == pytest.approx(expected)
    assert fitted.best_estimator_[-1].tree_count_ == rounds
    expected = clone(model).fit(X, y).predict_proba(X, ntree_end=rounds)
    np.testing.assert_allclose(fitted.predict_proba(X), expected)


@pytest.mark.parametrize("own", [{"scale_pos_weight": 4}, {"class_weights": (1, 4)}])
def test_weighted_classes_stop_where_the_weighted_loss_is_least(own):
    log, model = Log(), CatBoostClassifier(iterations=40, learning_rate=0.6, **QUIET, **own)
    fitted = run(make_pipeline(Spy(log), model), early_stopping_rounds=8, scoring=lambda *_: 0)
    stop = np.setdiff1d(TRAIN, log[0])
    stages = model.fit(X[log[0]], y[log[0]]).staged_predict_proba(X[stop])
    losses = [log_loss(y[stop], chances, sample_weight=1 + 3 * y[stop]) for chances in stages]
    assert fitted.cv_results_["mean_rounds"][0] == np.argmin(losses) + 1


def test_stopping_with_categories_and_labels_given_to_fit():
    model, labels = (
        CatBoostClassifier(iterations=60, **QUIET),
        np.array(["u", "v", "w"])[y + (target > 0)],
    )
    fitted = search(model, cv=CV, early_stopping_rounds=2, error_score="raise")
    fitted.fit(FRAME, labels, cat_features=["b", "c"])
    assert fitted.best_score_ > 0.55
    assert fitted.best_estimator_.tree_count_ == fitted.cv_results_["mean_rounds"][0] < 60


WORDS = np.array(["no", "not so", "yes", "yes so"])[2 * y + (X[:, 3] > 0)]
RICH = {"text_features": WORDS, "embedding_features": list(X[:, 1:])}


@pytest.mark.parametrize("name", RICH)
def test_a_model_of_text_or_embeddings_is_never_cut(name):
    frame = pd.DataFrame({"a": RICH[name], "b": RICH[name], "c": X[:, 1]})
    plain = CatBoostClassifier(iterations=9, **QUIET, **RATE)
    model = clone(plain).set_params(**{name: ("a", "b")})
    assert_scores_are_fresh(run(model, {"iterations": [1, 9]}, (frame, y)), frame, y)
    with pytest.warns(UserWarning, match="early_stopping_rounds has no effect"):
        run(model, None, (frame, y), early_stopping_rounds=2)
    stopped = search(plain, cv=CV, early_stopping_rounds=2)
    with pytest.raises(ValueError, match="Drop early_stopping_rounds"):
        stopped.fit(frame, y, **{name: ["a", "b"]})


@pytest.fixture
def gpu(monkeypatch):
    """Train on the CPU what a GPU would accept, with a GPU's default for `boosting_type`.

    CatBoost has by then checked the other parameters against `task_type`. Lists each fit's rounds.
    """
    train, played = CatBoost._train, []

    def on_cpu(model, train_pool, test_pool, params, *rest):
        assert params["task_type"] == "GPU"
        if "callbacks" in params:
            raise CatBoostError("User defined callbacks are not supported for GPU")
        default = {"boosting_type": "Plain" if params["iterations"] < 500 else "Ordered"}
        train(model, train_pool, test_pool, default | params | {"task_type": "CPU"}, *rest)
        played.append(model.tree_count_)

    monkeypatch.setattr(CatBoost, "_train", on_cpu)
    return played


@pytest.mark.parametrize("own", [{}, RATE | STEPS, {"cat_features": ("b", "c")}], ids=str)
@pytest.mark.parametrize("kind", [CatBoostClassifier, CatBoostRegressor])
def test_stopping_on_a_gpu_keeps_its_defaults_and_never_plays_to_the_limit(kind, own, gpu):
    model = kind(iterations=500, task_type="GPU", **QUIET, **own)
    rows = FRAME if "cat_features" in own else X
    fitted = run(model, None, (rows, y), scoring=None, early_stopping_rounds=2, refit=True)
    rounds = fitted.best_estimator_.tree_count_
    assert rounds == fitted.cv_results_["mean_rounds"][0]
    assert max(gpu) < 500
    expected = clone(model).fit(rows, y).predict(rows, "RawFormulaVal", ntree_end=rounds)
    np.testing.assert_allclose(fitted.best_estimator_.predict(rows, "RawFormulaVal"), expected)


@pytest.mark.parametrize(
    ("kind", "loss"),
    [
        (CatBoostClassifier, "Logloss"),
        (CatBoostRegressor, "RMSE"),
        (CatBoostRanker, "PairLogitPairwise"),
        (CatBoostRanker, "YetiRankPairwise:decay=0.9"),
    ],
)
def test_a_gpu_accepts_both_ends_of_the_space(kind, loss, gpu):
    model = kind(loss_function=loss, task_type="GPU", **QUIET)
    queries = {"group_id": np.arange(240) // 10} if kind is CatBoostRanker else {}
    for end in ("low", "high"):
        arm = {
            n: getattr(v, end) if hasattr(v, end) else v[0] for n, v in auto_space(model).items()
        }
        clone(model).set_params(**arm | {"iterations": 1}).fit(X, y, **queries)
    assert gpu == [1, 1]


def test_a_parameter_that_is_not_set_can_be_searched_and_a_typo_cannot():
    model = CatBoostClassifier(iterations=2, **QUIET)
    assert run(model, {"l2_leaf_reg": [2]}).best_params_ == {"l2_leaf_reg": 2}
    with pytest.raises(ValueError, match="Did you mean 'l2_leaf_reg'"):
        run(model, {"l2_leaf_regs": [2]})


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_portfolio_shares_sizes_takes_weights_and_leaves_no_trace(
    task, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    truth = target if task == "regression" else np.array(["u", "v", "w"])[y + (target > 0)]
    family = {"catboost": portfolio(task, catboost=True)["catboost"]}
    fitted = search(family, cv=CV, max_fits=1, error_score="raise")
    fitted.fit(FRAME, truth, sample_weight=1.0 + y)
    assert len(fitted.history_) > fitted.n_fits_
    assert fitted.best_score_ > 0.55
    assert fitted.predict(FRAME).shape == truth.shape
    assert (list(tmp_path.iterdir()), capfd.readouterr()) == ([], ("", ""))
