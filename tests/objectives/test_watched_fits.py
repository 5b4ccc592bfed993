"""A fit that is scored as it trains gives a fresh fit's scores, and ends when it should."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import Booster, LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import KFold

from banditune.estimators import auto_space
from banditune.journal.arrays import ArrayFile
from banditune.journal.lines import from_record, to_record
from banditune.objectives.cv.evaluation import CrossValidation
from banditune.objectives.cv.problem import prepare
from banditune.objectives.cv.scoring import ScoringError
from banditune.scheduling.pulls import Pull, Record, Watch
from banditune.space.families import read_branches
from tests.estimators import test_contract as contract
from tests.estimators.test_contract import CV, TEST, TRAIN, X, target
from tests.objectives.fresh import assert_scores_are_fresh, take
from tests.search.fakes import search

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SIZES, FREE = [1, 3, 5, 8], Watch()
LIGHT = {"verbose": -1, "n_jobs": 1, "min_child_samples": 3, "colsample_bytree": 0.8}
WATCHED = ("LGBM", "XGB", "Hist", "CatBoost")


def watch(model, X, y, scoring, rule=FREE, size="n_estimators"):
    """Return a watched pull and its outcome, once its scores have been checked."""
    branches = read_branches(model, {size: SIZES}, auto_space)
    pull = Pull.of(0, [(float(code),) for code in range(4)], 0, lazy=True, watch=rule)
    outcome = CrossValidation(prepare(branches, X, y, {}, cv=CV, scoring=scoring))(pull)
    reached = SIZES[: 4 - outcome.unreached]
    for rounds, score in zip(reached[::-1], outcome.scores[::-1], strict=False):
        fresh = clone(model).set_params(**{size: rounds}).fit(take(X, TRAIN), y[TRAIN])
        assert score.value == get_scorer(scoring)(fresh, take(X, TEST), y[TEST])
    return pull, outcome


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("model", contract.STOPPED, ids=contract.name_of)
def test_each_booster_is_exact_and_ends_early_if_it_can(model, wrapped):
    whole, prefix, (_, y, _) = contract.wrap(model, wrapped)
    arguments, size = (whole, X, y, contract.metric_of(model)), prefix + contract.size_of(model)
    assert watch(*arguments, size=size)[1].unreached == 0
    hopeless = watch(*arguments, Watch(bar=1e9), size)[1]
    assert hopeless.unreached == 2 * contract.name_of(model).startswith(WATCHED)


def awkward_frame():
    """Give the test rows values and categories that the training rows lack."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"gaps": np.where(target > 10, np.nan, X[:, 1]), "whole": X[:, 2]})
    frame["kind"] = np.where(rng.random(200) < 0.1, None, (target // 2).astype(str))
    frame["mostly zero"] = np.where(target < 6, 1.0, 0.0)
    frame.loc[TEST[:9], ["gaps", "whole"]] = np.resize([np.inf, -np.inf, np.nan], (9, 2))
    frame.loc[TEST[9:15], "kind"] = "unseen"
    return frame.astype({"kind": "category"})


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (LGBMRegressor(min_child_weight=0, **LIGHT), "r2"),
        (LGBMRegressor(objective="gamma", **LIGHT), "r2"),
        (LGBMRegressor(objective="l1", subsample=0.6, subsample_freq=1, **LIGHT), "r2"),
        (LGBMRegressor(min_split_gain=1e9, **LIGHT), "r2"),
        (LGBMRegressor(min_split_gain=150, learning_rate=0.5, **LIGHT), "r2"),
        (LGBMClassifier(class_weight="balanced", **LIGHT), "neg_log_loss"),
        (LGBMClassifier(**LIGHT), "roc_auc"),
    ],
)
@pytest.mark.parametrize(
    "rows",
    [awkward_frame(), X.astype("float32"), (X * 1e9).astype(int), sparse.csr_matrix(X)],
    ids=["frame", "short floats", "integers", "sparse"],
)
def test_lightgbms_running_predictions_are_exact(rows, model, scoring):
    cuts = [9] if scoring == "roc_auc" else [8, 10]
    y = np.digitize(target, cuts) if is_classifier(model) else target
    assert watch(model, rows, y, scoring)[1].scores


def test_lightgbm_walks_no_tree_twice_and_learns_nothing_from_the_scored_rows(monkeypatch):
    def predictions(y):
        seen = []
        scoring = make_scorer(lambda truth, predicted: seen.append(predicted) or 0)
        branches = read_branches(LGBMRegressor(**LIGHT), {"n_estimators": SIZES}, auto_space)
        problem = prepare(branches, X, y, {}, cv=CV, scoring=scoring)
        CrossValidation(problem, strict=True)(Pull.of(0, [(0.0,), (3.0,)], 0, watch=FREE))
        return seen

    monkeypatch.setattr(Booster, "predict", None)
    spoilt = np.where(np.isin(np.arange(200), TEST), 0, target)
    np.testing.assert_array_equal(predictions(target)[1], predictions(spoilt)[1])


def test_a_fit_out_of_time_is_saved_with_the_levels_that_it_missed(tmp_path):
    pull, outcome = watch(LGBMRegressor(**LIGHT), X, target, "r2", Watch(limit=0))
    arrays = ArrayFile(tmp_path / "kept")
    line = from_record(Record(0, pull, outcome, 0), arrays)
    saved = to_record(line, arrays)
    assert (len(line["points"]), saved.pull, saved.outcome) == (1, pull, outcome)


def test_an_unusable_scorer_is_no_fault_of_the_arm():
    with pytest.raises(ScoringError, match="must return a number"):
        watch(LGBMRegressor(**LIGHT), X, target, make_scorer(lambda *_: [1, 2]))


def test_a_timed_search_on_many_rows_is_exact_and_resumes(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 2))
    y = np.sin(3 * X[:, 0]) + rng.normal(size=len(X))
    space = {"n_estimators": range(2, 30), "learning_rate": [0.05, 0.3], "num_leaves": [2, 3, 6]}
    options = {"cv": "auto", "time_budget": 600, "journal": tmp_path, "max_fits": 15}
    fitted = search(LGBMRegressor(**LIGHT), space, refit=False, **options).fit(X, y)
    history = fitted.history_
    assert "draft" in {row["reason"] for row in history}
    assert fitted.fit(X, y).history_ == history
    fitted.cv, fitted.history_ = fitted.cv_, history[::7]
    assert_scores_are_fresh(fitted, X, y)


@pytest.mark.parametrize(("noise", "goes_on"), [(0, True), (30, False)])
def test_on_few_rows_a_timed_fit_passes_its_start_only_while_it_gains(noise, goes_on):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = X.sum(axis=1) + noise * rng.normal(size=len(X))
    space = {"n_estimators": range(101, 1000), "num_leaves": [2, 3]}
    options = {"cv": KFold(2), "time_budget": 600, "max_fits": 4, "refit": False}
    fitted = search(LGBMRegressor(**LIGHT), space, **options).fit(X, y)
    params = fitted.cv_results_["params"]
    sizes = [params[row["arm"]]["n_estimators"] for row in fitted.history_ if row["fit"] == 1]
    # The first start of a regression has 140 rounds.
    assert (max(sizes) == 2 * 140) == goes_on
    assert_scores_are_fresh(fitted, X, y)
