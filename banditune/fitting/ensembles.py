"""Ensembles whose first k members are exactly what a fit of size k gives."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any


def _shrink_forest(model: Any, size: int, inspected: bool) -> None:
    model.estimators_ = model.estimators_[:size]


def _shrink_boosting(model: Any, size: int, inspected: bool) -> None:
    for name in ("estimators_", "train_score_", "oob_improvement_", "oob_scores_"):
        if hasattr(model, name):
            setattr(model, name, getattr(model, name)[:size])
    model.n_estimators_ = len(model.estimators_)
    if hasattr(model, "oob_scores_"):
        model.oob_score_ = model.oob_scores_[-1]


def _shrink_histogram(model: Any, size: int, inspected: bool) -> None:
    # The public `staged_*` methods give predictions, but a scorer needs a model.
    model._predictors = model._predictors[:size]
    model.train_score_ = model.train_score_[: size + 1]
    model.validation_score_ = model.validation_score_[: size + 1]


def fit_lightgbm(model: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
    """Fit, noting the number of trees after each round: a round that finds no split adds none."""
    counts: list[int] = []

    def count(progress: Any) -> None:
        counts.append(progress.model.current_iteration())

    model.fit(X, y, **params | {"callbacks": [count, *(params.get("callbacks") or ())]})
    model.tree_counts_ = counts


def _shrink_lightgbm(model: Any, size: int, inspected: bool) -> None:
    booster, trees = model.booster_, model.tree_counts_[size - 1]
    if inspected:
        model._Booster = type(booster)(model_str=booster.model_to_string(num_iteration=trees))
    else:
        booster.best_iteration = trees


def _shrink_xgboost(model: Any, size: int, inspected: bool) -> None:
    booster = model.get_booster()
    if inspected:
        model._Booster = booster[:size]
    else:
        booster.best_iteration = size - 1


@dataclass(frozen=True)
class Ensemble:
    """The parameter that sets a kind of ensemble's size, and how to cut a fitted one down."""

    size: str
    shrink: Callable[[Any, int, bool], None]
    # Parameters that keep the members independent of the size only at these values.
    requires: dict[str, tuple[Any, ...]]


_FOREST = Ensemble("n_estimators", _shrink_forest, {"oob_score": (False,)})
# By exact class, since a subclass may fit or predict in a way of its own.
_ENSEMBLES = {
    (package, stem + task): ensemble
    for package, stem, ensemble in [
        ("sklearn", "RandomForest", _FOREST),
        ("sklearn", "ExtraTrees", _FOREST),
        ("sklearn", "GradientBoosting", Ensemble("n_estimators", _shrink_boosting, {})),
        ("sklearn", "HistGradientBoosting", Ensemble("max_iter", _shrink_histogram, {})),
        (
            "lightgbm",
            "LGBM",
            Ensemble("n_estimators", _shrink_lightgbm, {"boosting_type": ("gbdt",)}),
        ),
        (
            "xgboost",
            "XGB",
            Ensemble(
                "n_estimators",
                _shrink_xgboost,
                {
                    "booster": (None, "gbtree"),
                    "callbacks": (None,),
                    "early_stopping_rounds": (None,),
                },
            ),
        ),
    ]
    for task in ("Classifier", "Regressor")
}


def library_and_name(kind: type) -> tuple[str, str]:
    """Identify a class without importing its library."""
    return kind.__module__.partition(".")[0], kind.__name__


def ensemble_of(model: Any) -> Ensemble | None:
    """Return what is known of a model's class, if it is such an ensemble."""
    return _ENSEMBLES.get(library_and_name(type(model)))


def cut(model: Any, size: int, *, inspected: bool) -> Any:
    """Return what a fit of `size` would have given. It is valid until the model is cut again.

    Unless the scorer may look at more than predictions, a booster is only told where to stop.
    """
    names = map(library_and_name, type(model).__mro__)
    ensemble, smaller = next(_ENSEMBLES[name] for name in names if name in _ENSEMBLES), copy(model)
    ensemble.shrink(smaller, size, inspected)
    setattr(smaller, ensemble.size, size)
    # LightGBM keeps a second copy of each parameter for `get_params`.
    return smaller.set_params(**{ensemble.size: size}) if inspected else smaller
