"""`early_stopping_rounds`, with the real libraries."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.metrics import get_scorer, log_loss, mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor, XGBRFRegressor

from tests.search.fakes import Log, Spy, pulls, search

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
    pytest.mark.filterwarnings("ignore:.*(XGBRF|gblinear).* is deprecated"),
]

N, PATIENCE, LIMIT = 240, 3, 40
rng = np.random.default_rng(0)
X = np.c_[np.arange(N), rng.normal(size=(N, 3))]
target = 2 * X[:, 1] + X[:, 2] + rng.normal(size=N)
labels = np.digitize(target, [-1, 1])
weights, groups = rng.exponential(size=N) ** 2, rng.integers(30, size=N)
SPLIT = [(np.arange(40, N), np.arange(40))]
COMMON = {"learning_rate": 0.3, "max_depth": 2}
LIGHT = COMMON | {"n_estimators": LIMIT, "verbose": -1, "n_jobs": 1}
EXTREME = COMMON | {"n_estimators": LIMIT, "n_jobs": 1}
MODELS = {
    "lightgbm": LGBMRegressor(**LIGHT),
    "xgboost": XGBRegressor(**EXTREME),
    "histogram": HistGradientBoostingRegressor(max_iter=LIMIT, **COMMON),
    "lightgbm classifier": LGBMClassifier(**LIGHT),
    "xgboost classifier": XGBClassifier(**EXTREME),
    "histogram classifier": HistGradientBoostingClassifier(max_iter=LIMIT, **COMMON),
}
REGRESSORS, CLASSIFIERS = list(MODELS)[:3], list(MODELS)[3:]


class OwnPipeline(Pipeline):
    pass


def run(estimators, X=X, y=target, params=None, **options):
    options = {"cv": SPLIT, "early_stopping_rounds": PATIENCE, "error_score": "raise"} | options
    return search(estimators, **options).fit(X, y, **params or {})


def sized(model, rounds):
    return clone(model).set_params(
        **{"max_iter" if hasattr(model, "max_iter") else "n_estimators": rounds}
    )


def outcome(fitted):
    return fitted.best_score_, fitted.cv_results_["mean_rounds"][fitted.best_index_]


def loss(model, rows, y, weights):
    metric, method = (
        (log_loss, "predict_proba") if is_classifier(model) else (mean_squared_error, "predict")
    )
    return metric(y[rows], getattr(model, method)(X[rows]), sample_weight=weights[rows])


@pytest.mark.parametrize("name", MODELS)
def test_a_score_is_that_of_a_plain_fit_of_the_best_size(name, capsys):
    model, log, ((train, test),) = MODELS[name], Log(), SPLIT
    y, scoring = (
        (labels, "neg_log_loss") if is_classifier(model) else (target, "neg_mean_squared_error")
    )
    options = {"y": y, "params": {"sample_weight": weights}, "scoring": scoring}
    fitted = run(make_pipeline(Spy(log), model), **options)
    kept, everything = log
    stop = np.setdiff1d(train, kept)
    assert set(kept) < set(train)
    assert len(stop) == pytest.approx(20, abs=1)

    fits, losses = [], []
    while not losses or len(losses) - 1 - np.argmin(losses) < PATIENCE:
        fits.append(sized(model, len(fits) + 1).fit(X[kept], y[kept], sample_weight=weights[kept]))
        losses.append(loss(fits[-1], stop, y, weights))
    rounds = np.argmin(losses) + 1
    assert outcome(fitted) == (pytest.approx(-loss(fits[rounds - 1], test, y, weights)), rounds)
    assert outcome(run(model, **options)) == outcome(fitted)

    assert everything == list(range(N))
    refit = sized(model, int(rounds)).fit(X, y, sample_weight=weights)
    assert loss(fitted, test, y, weights) == loss(refit, test, y, weights)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", REGRESSORS)
def test_the_scored_fold_never_decides_where_to_stop(name):
    spoilt = np.r_[-target[:40], target[40:]]
    (score, rounds), (other, same) = (outcome(run(MODELS[name], y=y)) for y in (target, spoilt))
    assert rounds == same < LIMIT
    assert score > 0 > other


@pytest.mark.parametrize("name", REGRESSORS)
def test_every_kind_of_pipeline_transforms_the_stopping_rows(name):
    model, params = MODELS[name], {"sample_weight": weights}
    expected = outcome(run(make_pipeline(StandardScaler(), model), X * 9 + 50, params=params))
    assert expected[1] > 3
    for pipeline in (
        OwnPipeline([("scale", StandardScaler()), ("skip", "passthrough"), ("model", model)]),
        make_pipeline(None, make_pipeline(StandardScaler(), model)),
    ):
        assert outcome(run(pipeline, X * 9 + 50, params=params)) == expected
    with config_context(enable_metadata_routing=True):
        scale = StandardScaler().set_fit_request(sample_weight=False)
        routed = make_pipeline(scale, clone(model).set_fit_request(sample_weight="w"))
        scoring = get_scorer("r2").set_score_request(sample_weight="w")
        assert outcome(run(routed, X * 9 + 50, params={"w": weights}, scoring=scoring)) == expected


@pytest.mark.parametrize("routed", [False, True])
def test_weights_reach_the_stopping_rows_inside_wrappers(routed):
    params, scoring = {"sample_weight": weights}, get_scorer("r2")
    expected = outcome(run(MODELS["xgboost"], params=params))
    with config_context(enable_metadata_routing=routed):
        model = clone(MODELS["xgboost"])
        if routed:
            model.set_fit_request(sample_weight=True)
            scoring.set_score_request(sample_weight=True)
        wrapped = make_pipeline(None, TransformedTargetRegressor(make_pipeline(None, model)))
        assert outcome(run(wrapped, params=params, scoring=scoring)) == expected


def fitted_rows(cv, y=target, model=MODELS["lightgbm"], **params):
    log = Log()
    run(make_pipeline(Spy(log), model), y=y, params=params, cv=cv, refit=False)
    splits = cv.split(X, y, **params) if hasattr(cv, "split") else cv
    training = sorted((train.tolist() for train, _ in splits), key=len)
    assert len(log) == len(training)
    return [(rows, next(t for t in training if set(rows) <= set(t))) for rows in log]


def test_time_splits_stop_on_the_tail():
    for rows, train in fitted_rows(TimeSeriesSplit(3)):
        assert rows == train[: len(train) * 9 // 10]


def test_group_splits_stop_on_whole_groups():
    for rows, train in fitted_rows(GroupKFold(3), groups=groups):
        stop = np.setdiff1d(train, rows)
        assert len(stop)
        assert not set(groups[stop]) & set(groups[rows])


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize(
    ("cv", "row", "n_fitted"),
    [
        (SPLIT, 100, None),
        ([(range(200), range(200, N))], 190, 191),
        ([(range(200), range(200, N))], 199, 200),
    ],
)
def test_a_rare_class_stays_among_the_fitted_rows(name, cv, row, n_fitted):
    y = np.where(np.arange(N) == row, 2, target > 0)
    cv = [tuple(map(np.array, split)) for split in cv]
    ((rows, _),) = fitted_rows(cv, y, MODELS[name])
    assert row in rows
    assert n_fitted in (None, len(rows))


@pytest.mark.parametrize("name", ["lightgbm classifier", "histogram classifier"])
@pytest.mark.parametrize("names", [list("abc"), [1, 5, 9]])
def test_labels_of_any_kind_give_the_same_result(name, names):
    y = pd.Series(np.array(names)[labels], index=range(N, 0, -1), dtype="category")
    keys = names if name.startswith("lightgbm") else range(3)
    model = clone(MODELS[name]).set_params(class_weight=dict(zip(keys, (1, 9, 1), strict=True)))
    plain = run(clone(MODELS[name]).set_params(class_weight={0: 1, 1: 9, 2: 1}), y=labels)
    assert outcome(run(MODELS[name], y=y)) == outcome(run(MODELS[name], y=labels))
    assert outcome(run(model, y=y)) == outcome(plain)


@pytest.mark.parametrize("name", REGRESSORS)
def test_containers_give_the_same_result(name):
    # XGBoost reads a sparse zero as missing.
    dense = X + 9
    expected = outcome(run(MODELS[name], dense))
    columns = dict(zip("abcd", dense.T, strict=True))
    held = [(dense.tolist(), target.tolist()), (pd.DataFrame(columns), pd.Series(target))]
    # The other two read polars through pyarrow.
    if name == "histogram":
        held.append((pl.DataFrame(columns), pl.Series(target)))
    else:
        held.append((sparse.csr_matrix(dense), target))
    for data in held:
        assert outcome(run(MODELS[name], *data)) == pytest.approx(expected)


def test_the_refit_takes_the_mean_of_the_winners_rounds():
    model, splits = MODELS["xgboost"], list(KFold(3, shuffle=True, random_state=0).split(X))
    rounds = [outcome(run(model, cv=[split]))[1] for split in splits]
    fitted = run((model, {"n_estimators": [1, LIMIT]}), cv=splits, policy="uniform")
    assert fitted.best_params_ == {"n_estimators": LIMIT}
    assert fitted.cv_results_["mean_rounds"].tolist() == [1, np.mean(rounds)]
    assert fitted.best_estimator_.get_booster().num_boosted_rounds() == round(np.mean(rounds))
    assert fitted.n_fits_ == 6


@pytest.mark.filterwarnings("ignore:Found `")
@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("lightgbm", {"num_iterations": LIMIT, "early_stopping_round": 30}),
        ("xgboost", {"early_stopping_rounds": 30}),
        ("histogram", {"early_stopping": True}),
        ("histogram", {"early_stopping": False}),
    ],
)
def test_a_models_own_settings_give_way(name, own):
    plain, fitted = run(MODELS[name]), run(clone(MODELS[name]).set_params(**own))
    assert outcome(fitted) == outcome(plain)
    np.testing.assert_array_equal(fitted.predict(X), plain.predict(X))


def test_a_users_lightgbm_callbacks_still_run():
    rounds = Log()
    run(
        MODELS["lightgbm"],
        params={"callbacks": [lambda env: rounds.append(env.iteration)]},
        refit=False,
    )
    assert rounds[:3] == [0, 1, 2]


@pytest.mark.parametrize(
    "other",
    [
        (RandomForestRegressor(random_state=0), {"n_estimators": [2, 3]}),
        XGBRFRegressor(n_estimators=3, n_jobs=1),
        LGBMRegressor(boosting_type="dart", **LIGHT),
        XGBRegressor(booster="gblinear", n_jobs=1),
    ],
    ids=["forest", "xgboost forest", "dart", "linear"],
)
def test_other_families_are_unaffected(other):
    weak = sized(MODELS["lightgbm"], 1).set_params(learning_rate=1e-6)
    fitted, plain = run([other, weak]), run([other], early_stopping_rounds=None)
    assert pulls(fitted)[:-1] == pulls(plain)
    assert fitted.n_fits_ == plain.n_fits_ + 1
    assert np.isnan(outcome(fitted)[1])
    np.testing.assert_array_equal(fitted.predict(X), plain.predict(X))


def test_small_classes_give_up_no_more_than_their_share():
    ((rows, train),) = fitted_rows(SPLIT, np.arange(N) % 20, MODELS["lightgbm classifier"])
    assert (len(rows), len(train)) == (180, 200)


def test_a_stopped_and_a_plain_family_do_not_share_fitted_steps():
    log = Log()
    forest = RandomForestRegressor(2)
    run([make_pipeline(Spy(log), model) for model in (forest, MODELS["lightgbm"])], refit=False)
    assert [len(rows) for rows in log] == [200, 180]


def test_the_journal_keeps_rounds_and_tells_patiences_apart(tmp_path):
    with pytest.warns(UserWarning, match="differs in its early_stopping_rounds"):
        first, _, again = (
            run(MODELS["lightgbm"], journal=tmp_path, early_stopping_rounds=n) for n in (3, 4, 3)
        )
    assert len(list(tmp_path.glob("*.jsonl"))) == 2
    assert again.history_ == first.history_
    assert again.best_estimator_.n_estimators == first.best_estimator_.n_estimators < LIMIT


def test_misuse_is_pointed_out():
    with pytest.warns(UserWarning, match="early_stopping_rounds has no effect") as caught:
        run(RandomForestRegressor(2))
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(ValueError, match="cannot go with eval_set"):
        run(MODELS["xgboost"], params={"eval_set": [(X, target)]})


RARE = make_classification(2400, 8, n_informative=5, weights=[0.93], class_sep=0.8, random_state=0)
SMALL = {"max_depth": 3, "learning_rate": 0.1, "n_estimators": 120, "n_jobs": 1}


@pytest.mark.parametrize("scoring", ["recall", "f1", "neg_log_loss"])
@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(is_unbalance=True, verbose=-1, **SMALL),
        LGBMClassifier(scale_pos_weight=13, verbose=-1, **SMALL),
        LGBMClassifier(class_weight="balanced", verbose=-1, **SMALL),
        LGBMClassifier(metric="binary_error", verbose=-1, **SMALL),
        LGBMClassifier(metric="None", verbose=-1, **SMALL),
        XGBClassifier(scale_pos_weight=13, **SMALL),
        XGBClassifier(eval_metric="error", **SMALL),
        HistGradientBoostingClassifier(class_weight="balanced", max_depth=3, max_bins=31),
    ],
)
def test_stopping_serves_the_scoring_of_a_rare_class(model, scoring):
    cv = [(np.arange(800, 2400), np.arange(800))]
    (plain,) = cross_val_score(model, *RARE, cv=cv, scoring=scoring)
    stopped = run(model, *RARE, cv=cv, scoring=scoring, early_stopping_rounds=10, refit=False)
    assert stopped.best_score_ > plain - 0.2 * abs(plain)


@pytest.mark.parametrize("name", REGRESSORS)
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_scorer_can_ask_for_more_rounds_up_to_the_limit_but_not_for_fewer(name, sign):
    def by_size(model, X, y):
        return sign * (getattr(model[-1], "max_iter", None) or model[-1].n_estimators)

    model = make_pipeline(StandardScaler(), MODELS[name])
    by_loss = outcome(run(model))[1]
    assert by_loss < LIMIT - PATIENCE
    assert outcome(run(model, scoring=by_size))[1] == (LIMIT if sign > 0 else by_loss)


@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("lightgbm", {"is_unbalance": True}),
        ("lightgbm", {"scale_pos_weight": 4}),
        ("xgboost", {"scale_pos_weight": 4}),
        ("histogram", {"class_weight": {0: 1, 1: 4}}),
    ],
)
def test_weighted_classes_stop_where_the_weighted_loss_is_least(name, own):
    model, log = clone(MODELS[f"{name} classifier"]).set_params(**own), Log()
    y, ((train, _),) = (target > np.quantile(target[40:], 0.8)).astype(int), SPLIT
    fitted = run(make_pipeline(Spy(log), model), y=y, scoring=lambda *_: 0, refit=False)
    fits = (sized(model, size).fit(X[log[0]], y[log[0]]) for size in range(1, LIMIT + 1))
    losses = [loss(fit, np.setdiff1d(train, log[0]), y, 1 + 3 * y) for fit in fits]
    assert outcome(fitted)[1] == np.argmin(losses) + 1 > 2


def test_a_scorer_that_fails_on_the_stopping_rows_leaves_the_choice_to_the_loss():
    def fussy(model, X, y):
        return model.score(X, y) if len(y) == 40 else 1 / 0

    assert outcome(run(MODELS["xgboost"], scoring=fussy)) == outcome(run(MODELS["xgboost"]))


def test_lightgbm_stops_at_the_right_tree_when_rounds_add_none():
    log, ((_, test),) = Log(), SPLIT
    model = clone(MODELS["lightgbm"]).set_params(subsample=0.22, subsample_freq=1, random_state=0)
    score, rounds = outcome(run(make_pipeline(Spy(log), model), early_stopping_rounds=6))
    plain = sized(model, int(rounds)).fit(X[log[0]], target[log[0]])
    assert plain.booster_.num_trees() < rounds
    assert score == plain.score(X[test], target[test])
