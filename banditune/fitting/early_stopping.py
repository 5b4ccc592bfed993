"""Stopping a boosting model on rows set aside from its own training fold."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metadata_routing import get_routing_for_object

from banditune.fitting.ensembles import fit_lightgbm, library_and_name
from banditune.fitting.folds import WEIGHTS
from banditune.space.families import final_step

# Histogram boosting's own default: enough rows to see the turn, few enough to spare.
STOPPING_SHARE = 0.1
# Where classes are weighted, the loss turns long before most scores peak, so it is given this many
# times the patience. With 5% positives, F1 then comes to 0.51 and not 0.41.
WEIGHTED_PATIENCE = 5
# While the user's score is best at the last round, the model is fitted again this much longer.
GROWTH = 3
# The fit parameters with which users pass stopping rows of their own.
VALIDATION_PARAMS = ("eval_set", "eval_X", "X_val")


@dataclass
class Sample:
    """Some rows, with their targets and their parameters for `fit`."""

    X: Any
    y: Any
    params: dict[str, Any]


def _fit_lightgbm(model: Any, train: Sample, stop: Sample, patience: int) -> tuple[int, int]:
    import lightgbm

    # Unlike the training rows, these go unchecked to a reader that takes no lists.
    X, y = np.asarray(stop.X, float) if isinstance(stop.X, list) else stop.X, np.ravel(stop.y)
    if "eval_X" not in signature(lightgbm.LGBMModel.fit).parameters:
        data: dict[str, Any] = {"eval_set": [(X, y)]}
    elif is_classifier(model) and not _lightgbm_numbers_classes():
        data = {"eval_X": X, "eval_y": np.searchsorted(np.unique(np.ravel(train.y)), y)}
    else:
        data = {"eval_X": X, "eval_y": y}
    params = train.params | data
    if not callable(model.objective):
        metrics = model.get_params().keys() & {"metric", "metrics", "metric_types"}
        model.set_params(**dict.fromkeys(metrics))
        params.pop("eval_metric", None)
    losses: list[float] = []

    def watch(progress: Any) -> None:
        # LightGBM's own callback would drop the rounds after the best, which the scorer may want.
        results = progress.evaluation_result_list
        losses.append(-results[0][2] if results[0][3] else results[0][2])
        if len(losses) - 1 - np.argmin(losses) >= patience:
            raise lightgbm.EarlyStopException(progress.iteration, results)

    params["callbacks"] = [*(train.params.get("callbacks") or ()), watch]
    params["eval_sample_weight"] = _listed(stop.params.get(WEIGHTS))
    params["eval_init_score"] = _listed(stop.params.get("init_score"))
    fit_lightgbm(model, train.X, train.y, params)
    return int(np.argmin(losses)) + 1, len(losses)


def _lightgbm_weights(model: Any, y: np.ndarray) -> np.ndarray:
    params, classes = model.get_params(), np.unique(y)

    def setting(*names: str) -> Any:
        return next((params[name] for name in names if params.get(name)), None)

    weights = compute_sample_weight(model.class_weight, y)
    objective = model.objective or ("binary" if is_classifier(model) and len(classes) == 2 else "")
    if objective not in ("binary", "multiclassova", "multiclass_ova", "ova", "ovr"):
        return weights
    if str(setting("is_unbalance", "unbalance", "unbalanced_sets")).lower() in ("true", "+"):
        weights *= compute_sample_weight("balanced", y)
    if objective == "binary":
        weights[y == classes[-1]] *= float(setting("scale_pos_weight") or 1)
        if setting("bagging_freq", "subsample_freq"):
            weights[y == classes[-1]] *= float(setting("pos_bagging_fraction") or 1)
            weights[y != classes[-1]] *= float(setting("neg_bagging_fraction") or 1)
    return weights


@cache
def _lightgbm_numbers_classes() -> bool:
    """Whether ``eval_y`` may hold class labels. Version 4.7.0 reads them as class numbers."""
    from lightgbm import LGBMClassifier

    X, y = np.eye(2), np.array(["a", "b"])
    try:
        LGBMClassifier(n_estimators=1, n_jobs=1, verbose=-1).fit(X, y, eval_X=X.copy(), eval_y=y)
    except (TypeError, ValueError):
        return False
    return True


def _fit_xgboost(model: Any, train: Sample, stop: Sample, patience: int) -> tuple[int, int]:
    if not callable(model.objective):
        model.set_params(eval_metric=None)
    model.set_params(early_stopping_rounds=patience).fit(
        train.X,
        train.y,
        **{"verbose": False} | train.params,
        eval_set=[(stop.X, stop.y)],
        sample_weight_eval_set=_listed(stop.params.get(WEIGHTS)),
        base_margin_eval_set=_listed(stop.params.get("base_margin")),
    )
    return int(model.best_iteration) + 1, model.get_booster().num_boosted_rounds()


def _xgboost_weights(model: Any, y: np.ndarray) -> np.ndarray:
    scaled = model.objective in ("binary:logistic", "binary:logitraw", "reg:logistic")
    return np.where(y == 1, (scaled and y.max() == 1 and model.scale_pos_weight) or 1.0, 1.0)


def _fit_histogram(model: Any, train: Sample, stop: Sample, patience: int) -> tuple[int, int]:
    model.set_params(early_stopping=True, n_iter_no_change=patience, scoring="loss").fit(
        train.X,
        train.y,
        **train.params,
        X_val=stop.X,
        y_val=stop.y,
        sample_weight_val=stop.params.get(WEIGHTS),
    )
    # The first score is that of no trees.
    return int(np.argmax(model.validation_score_[1:])) + 1, model.n_iter_


def _histogram_weights(model: Any, y: np.ndarray) -> np.ndarray:
    # It reads the keys of `class_weight` as class numbers, not as labels.
    numbers = np.unique(y, return_inverse=True)[1]
    return compute_sample_weight(getattr(model, "class_weight", None), numbers)


def _listed(value: Any) -> list[Any] | None:
    return None if value is None else [np.asarray(value)]


@dataclass(frozen=True)
class _Booster:
    # Returns the round with the least loss, and the number of rounds played.
    fit: Callable[[Any, Sample, Sample, int], tuple[int, int]]
    # The weight that the model's own parameters give to each target.
    weights: Callable[[Any, np.ndarray], np.ndarray]
    # The argument of `fit` that a subclass must have kept.
    takes: str
    # Every spelling of the number of rounds, and the values that switch its own stopping off.
    rounds: tuple[str, ...]
    off: dict[str, Any]
    # Where these parameters have other values, later rounds change earlier ones or there are none.
    requires: dict[str, tuple[Any, ...]]


_LIGHTGBM = _Booster(
    _fit_lightgbm,
    _lightgbm_weights,
    "eval_sample_weight",
    (
        *("n_estimators", "num_iterations", "num_iteration", "n_iter", "max_iter", "nrounds"),
        *("num_tree", "num_trees", "num_round", "num_rounds", "num_boost_round"),
    ),
    dict.fromkeys(
        ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"), 0
    ),
    dict.fromkeys(("boosting_type", "boosting", "boost"), ("gbdt", "gbrt", "goss")),
)
_XGBOOST = _Booster(
    _fit_xgboost,
    _xgboost_weights,
    "eval_set",
    ("n_estimators",),
    {"early_stopping_rounds": None},
    {"booster": (None, "gbtree")},
)
_HISTOGRAM = _Booster(
    _fit_histogram, _histogram_weights, "X_val", ("max_iter",), {"early_stopping": False}, {}
)
_BOOSTERS = {
    (library, stem + task): booster
    for library, stem, booster in [
        ("lightgbm", "LGBM", _LIGHTGBM),
        ("xgboost", "XGB", _XGBOOST),
        # XGBoost's forests derive from its boosters, but have a single round.
        ("xgboost", "XGBRF", None),
        ("sklearn", "HistGradientBoosting", _HISTOGRAM),
    ]
    for task in ("Classifier", "Regressor")
}


@cache
def _booster(kind: Any) -> _Booster | None:
    names = map(library_and_name, kind.__mro__)
    booster = next((_BOOSTERS[name] for name in names if name in _BOOSTERS), None)
    if booster is None:
        return None
    arguments = signature(kind.fit).parameters.values()
    able = any(a.name == booster.takes or a.kind is Parameter.VAR_KEYWORD for a in arguments)
    return booster if able else None


def is_booster(model: Any) -> bool:
    """Whether a model, or a pipeline's final step, is of a class that can be stopped."""
    return _booster(final_step(model)[1].__class__) is not None


def can_stop(model: Any) -> bool:
    """Whether it is, and is also configured so that stopping means something."""
    last = final_step(model)[1]
    booster = _booster(last.__class__)
    return booster is not None and all(
        getattr(last, name, allowed[0]) in allowed for name, allowed in booster.requires.items()
    )


def fit_until_stopped(
    model: Any, train: Sample, stop: Sample, patience: int, score: Callable[[Any, int], float]
) -> tuple[Any, int]:
    """Return a fitted copy of a booster, and the number of its rounds to keep.

    The loss on `stop` sets the fewest rounds, since most scores are too coarse to follow round by
    round. More are kept where `score`, given the booster and a number of rounds, prefers them.
    """
    booster = _booster(model.__class__)
    assert booster is not None
    if np.size(train.y) == len(train.y):
        by_class = booster.weights(model, np.concatenate([np.ravel(stop.y), np.ravel(train.y)]))
        if np.ptp(by_class):
            weights = by_class[: len(stop.y)] * np.asarray(stop.params.get(WEIGHTS, 1))
            stop = replace(stop, params=stop.params | {WEIGHTS: weights})
            patience *= WEIGHTED_PATIENCE
    params = model.get_params()
    limit = next((params[name] for name in reversed(booster.rounds) if params.get(name)), 100)
    size, best = limit, 0
    while True:
        fix_rounds(fitted := clone(model), size)
        turn, grown = booster.fit(fitted, train, stop, patience)
        least = best or turn
        sizes = sorted({min(least, grown), round(math.sqrt(min(least, grown) * grown)), grown})
        best = max(sizes, key=partial(score, fitted)) if len(sizes) > 1 else grown
        if not least < best == grown < limit:
            return fitted, best
        size = patience = min(GROWTH * grown, limit)


def fit_leading_steps(model: Any, train: Sample, stop: Sample | None) -> tuple[Sample, Any]:
    """Fit all but a pipeline's final step, and return both samples as that step must get them.

    `train.params` are addressed to `model`, and `stop.params` to its final step.
    """
    if not isinstance(model, Pipeline):
        return train, stop
    # The pipeline fits its own transformers, so that subclasses and routing work as they would.
    name, last = model.steps[-1]
    model.steps[-1] = name, (stand_in := _StandIn(last))
    model.fit(train.X, train.y, **train.params)
    model.steps[-1] = name, last
    for _, step in model.steps[:-1]:
        if stop and hasattr(step, "transform"):
            stop = replace(stop, X=step.transform(stop.X))
    return fit_leading_steps(last, stand_in.given_, stop)


def ending_in(model: Any, last: Any) -> Any:
    """Return a shallow copy of a pipeline with another final step; for any other model, `last`."""
    if not isinstance(model, Pipeline):
        return last
    *leading, (name, inner) = model.steps
    model = copy(model)
    model.steps = [*leading, (name, ending_in(inner, last))]
    return model


class _StandIn(BaseEstimator):
    """Takes the place of a pipeline's final step, and keeps what that would be fitted on."""

    def __init__(self, step: Any) -> None:
        self.step = step

    def fit(self, X: Any, y: Any, **params: Any) -> "_StandIn":
        self.given_ = Sample(X, y, params)
        return self

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.step)


def fix_rounds(model: Any, rounds: int) -> None:
    """Make an unfitted model boost for exactly `rounds`, on all the rows that it is given."""
    last = final_step(model)[1]
    booster = _booster(last.__class__)
    assert booster is not None
    changes = dict.fromkeys(booster.rounds, rounds) | booster.off
    last.set_params(**{name: changes[name] for name in last.get_params() if name in changes})
