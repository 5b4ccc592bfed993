"""Stopping a boosting model on rows set aside from its own training fold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metadata_routing import get_routing_for_object

from banditune.fitting.ensembles import library_and_name, shrink_histogram
from banditune.fitting.folds import WEIGHTS
from banditune.space.families import final_step

# Histogram boosting's own default: enough rows to see the turn, few enough to spare.
STOPPING_SHARE = 0.1
# The fit parameters with which users pass stopping rows of their own.
VALIDATION_PARAMS = ("eval_set", "eval_X", "X_val")


@dataclass
class Sample:
    """Some rows, with their targets and their parameters for `fit`."""

    X: Any
    y: Any
    params: dict[str, Any]


def _fit_lightgbm(model: Any, train: Sample, stop: Sample, patience: int) -> int:
    import lightgbm

    # Unlike the training rows, these go unchecked to a reader that takes no lists.
    X, y = np.asarray(stop.X, float) if isinstance(stop.X, list) else stop.X, np.ravel(stop.y)
    if "eval_X" not in signature(lightgbm.LGBMModel.fit).parameters:
        data: dict[str, Any] = {"eval_set": [(X, y)]}
    elif is_classifier(model) and not _lightgbm_numbers_classes():
        data = {"eval_X": X, "eval_y": np.searchsorted(np.unique(np.ravel(train.y)), y)}
    else:
        data = {"eval_X": X, "eval_y": y}
    callbacks = [
        *(train.params.get("callbacks") or ()),
        lightgbm.early_stopping(patience, verbose=False),
    ]
    model.fit(
        train.X,
        train.y,
        **train.params | data | {"callbacks": callbacks},
        eval_sample_weight=_listed(_stopping_weights(model.class_weight, train, stop)),
        eval_init_score=_listed(stop.params.get("init_score")),
    )
    return int(model.best_iteration_ or model.n_iter_)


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


def _fit_xgboost(model: Any, train: Sample, stop: Sample, patience: int) -> int:
    model.set_params(early_stopping_rounds=patience).fit(
        train.X,
        train.y,
        **{"verbose": False} | train.params,
        eval_set=[(stop.X, stop.y)],
        sample_weight_eval_set=_listed(stop.params.get(WEIGHTS)),
        base_margin_eval_set=_listed(stop.params.get("base_margin")),
    )
    return int(model.best_iteration) + 1


def _fit_histogram(model: Any, train: Sample, stop: Sample, patience: int) -> int:
    class_weight = getattr(model, "class_weight", None)
    if isinstance(class_weight, dict):
        # It reads the keys as class numbers, not as labels.
        labels = dict(enumerate(np.unique(np.ravel(train.y))))
        class_weight = {labels.get(key, key): weight for key, weight in class_weight.items()}
    model.set_params(early_stopping=True, n_iter_no_change=patience).fit(
        train.X,
        train.y,
        **train.params,
        X_val=stop.X,
        y_val=stop.y,
        sample_weight_val=_stopping_weights(class_weight, train, stop),
    )
    # It keeps the rounds after the best, which the refit will not have. Score 0 is of no trees.
    rounds = int(np.argmax(model.validation_score_[1:])) + 1
    shrink_histogram(model, rounds)
    return rounds


def _listed(value: Any) -> list[Any] | None:
    return None if value is None else [np.asarray(value)]


def _stopping_weights(class_weight: Any, train: Sample, stop: Sample) -> Any:
    """Weigh the stopping rows as the training rows are, or the loss would turn too soon."""
    weights = stop.params.get(WEIGHTS)
    if class_weight is None:
        return weights
    y = np.concatenate([np.ravel(stop.y), np.ravel(train.y)])
    by_class = compute_sample_weight(class_weight, y)[: len(stop.y)]
    return by_class if weights is None else by_class * np.asarray(weights)


@dataclass(frozen=True)
class _Booster:
    fit: Callable[[Any, Sample, Sample, int], int]
    # The argument of `fit` that a subclass must have kept.
    takes: str
    # Every spelling of the number of rounds, and the values that switch its own stopping off.
    rounds: tuple[str, ...]
    off: dict[str, Any]
    # Where these parameters have other values, later rounds change earlier ones or there are none.
    requires: dict[str, tuple[Any, ...]]


_LIGHTGBM = _Booster(
    _fit_lightgbm,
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
    "eval_set",
    ("n_estimators",),
    {"early_stopping_rounds": None},
    {"booster": (None, "gbtree")},
)
_HISTOGRAM = _Booster(_fit_histogram, "X_val", ("max_iter",), {"early_stopping": False}, {})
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


def fit_until_stopped(model: Any, train: Sample, stop: Sample, patience: int) -> int:
    """Fit until `patience` rounds bring no gain on `stop`, and return the best number of rounds.

    `train.params` are addressed to `model`, and `stop.params` to its final step.
    """
    if not isinstance(model, Pipeline):
        booster = _booster(model.__class__)
        assert booster is not None
        return booster.fit(model, train, stop, patience)
    # The pipeline fits its own transformers, so that subclasses and routing work as they would.
    name, last = model.steps[-1]
    model.steps[-1] = name, (stand_in := _StandIn(last))
    model.fit(train.X, train.y, **train.params)
    model.steps[-1] = name, last
    X = stop.X
    for _, step in model.steps[:-1]:
        X = step.transform(X) if hasattr(step, "transform") else X
    return fit_until_stopped(last, stand_in.given_, Sample(X, stop.y, stop.params), patience)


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
