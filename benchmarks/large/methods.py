"""The contestants. Each yields its budget, its seconds with the refit, a model and some notes."""

from functools import partial
from time import perf_counter

import optuna
from sklearn.base import clone
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from banditune import BanditSearchCV
from banditune.estimators import auto_space
from benchmarks.large.data import split
from benchmarks.large.libraries import TRAINERS, as_taken, model

MOST_ROUNDS, PATIENCE = 2000, 30
ROUNDS = {"catboost": "iterations", "histogram": "max_iter"}
# Each library's defaults, moved into the space.
DEFAULTS = {
    "lightgbm": {"num_leaves": 31, "min_child_samples": 20, "colsample_bytree": 1.0}
    | {"reg_lambda": 1e-3},
    "xgboost": {"max_depth": 6, "min_child_weight": 1.0, "colsample_bytree": 1.0}
    | {"subsample": 1.0, "reg_lambda": 1.0},
    "catboost": {"depth": 6, "l2_leaf_reg": 3.0, "rsm": 1.0},
    "histogram": {"max_leaf_nodes": 31, "min_samples_leaf": 20, "max_features": 1.0}
    | {"l2_regularization": 1e-3},
}


def expert(library, X, y, seconds, seed, rate=None):
    """Optuna's TPE on one hold-out, with early stopping and successive halving over rounds.

    One run also gives what a quarter and a half of the budget would have found.
    """
    began, classifies = perf_counter(), y.dtype != float
    rows = train_test_split(
        X, y, test_size=0.2, stratify=y if classifies else None, random_state=seed
    )
    train, base = TRAINERS[library](*rows), model(library, classifies)
    space, size = auto_space(base), ROUNDS.get(library, "n_estimators")
    space = {name: values for name, values in space.items() if not isinstance(values, list)}
    del space[size]
    if rate:
        space["learning_rate"] = optuna.distributions.FloatDistribution(rate, rate)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.SuccessiveHalvingPruner(40, 3),
    )
    study.enqueue_trial(DEFAULTS[library] | {"learning_rate": rate or 0.1})
    # Every round that set a record, also in a trial that was then pruned or ran out of time.
    records = [(0.0, float("inf"), {}, 0)]

    def run(trial):
        best, pruned = (float("inf"), 0), False

        def watch(rounds, loss):
            nonlocal best, pruned
            best, now = min(best, (loss, rounds)), perf_counter() - began
            if loss < records[-1][1]:
                records.append((now, loss, trial.params | {size: rounds}, trial.number))
            if rounds % 10 == 0:
                trial.report(loss, rounds)
                pruned = trial.should_prune()
            return pruned or rounds >= min(best[1] + PATIENCE, MOST_ROUNDS) or now > seconds

        train(trial.params, watch)
        state = optuna.trial.TrialState.PRUNED if pruned else None
        study.tell(trial, None if pruned else best[0], state)

    while perf_counter() - began < seconds:
        run(study.ask(space))
    fitted = {}
    for budget in (seconds / 4, seconds / 2, seconds):
        found = [record for record in records[1:] if record[0] <= budget] or records[1:2]
        when, _, params, trial = found[-1]
        if when not in fitted:
            start = perf_counter()
            fitted[when] = clone(base).set_params(**params).fit(X, y), perf_counter() - start
        notes = {"params": params, "trial": trial, "trials": len(study.trials)}
        yield budget, max(budget, when) + fitted[when][1], fitted[when][0], notes


def untuned(library, X, y, seconds, seed):
    """The library's defaults, stopped early on a hold-out and fitted again on all rows."""
    began, classifies, best = perf_counter(), y.dtype != float, (float("inf"), 0)

    def watch(rounds, loss):
        nonlocal best
        best = min(best, (loss, rounds))
        return rounds >= min(best[1] + PATIENCE, MOST_ROUNDS)

    rows = train_test_split(
        X, y, test_size=0.2, stratify=y if classifies else None, random_state=seed
    )
    TRAINERS[library](*rows)({}, watch)
    params = {ROUNDS.get(library, "n_estimators"): best[1]}
    fitted = model(library, classifies).set_params(**params).fit(X, y)
    yield seconds, perf_counter() - began, fitted, {"params": params}


def default(library, X, y, seconds, seed):
    began = perf_counter()
    fitted = model(library, y.dtype != float).fit(X, y)
    yield seconds, perf_counter() - began, fitted, {}


def flaml(library, X, y, seconds, seed):
    """FLAML as it ships, with its own space and its own validation."""
    from flaml import AutoML

    began, automl = perf_counter(), AutoML()
    task, metric = ("regression", "rmse") if y.dtype == float else ("classification", "log_loss")
    learners = [{"lightgbm": "lgbm", "histogram": "histgb"}.get(library, library)]
    options = {"estimator_list": learners, "n_jobs": 1, "seed": seed, "verbose": 0}
    automl.fit(X, y, task=task, metric=metric, time_budget=seconds, **options)
    yield seconds, perf_counter() - began, automl, {"params": automl.best_config}


def banditune(library, X, y, seconds, seed, cv="auto"):
    began, classifies = perf_counter(), y.dtype != float
    scoring = "neg_log_loss" if classifies else "neg_root_mean_squared_error"
    options = {"cv": cv, "scoring": scoring, "time_budget": seconds, "random_state": seed}
    search = BanditSearchCV(model(library, classifies), "auto", **options).fit(X, y)
    notes = {"params": search.best_params_, "fits": search.n_fits_}
    yield seconds, perf_counter() - began, search, notes


METHODS = {
    "expert": expert,
    "expert-fixed-rate": partial(expert, rate=0.1),
    "untuned": untuned,
    "default": default,
    "flaml": flaml,
    "auto": banditune,
    "five-folds": partial(banditune, cv=None),
}


def run(library, name, method, seconds, seed):
    X, X_test, y, y_test = split(name, seed)
    X, X_test, rows = as_taken(library, X), as_taken(library, X_test), []
    for budget, spent, fitted, notes in METHODS[method](library, X, y, seconds, seed):
        if y.dtype == float:
            loss = root_mean_squared_error(y_test, fitted.predict(X_test))
        else:
            loss = log_loss(y_test, fitted.predict_proba(X_test))
        row = {"set": name, "seed": seed, "method": method, "budget": budget}
        rows.append(row | {"seconds": spent, "loss": loss} | notes)
    return rows
