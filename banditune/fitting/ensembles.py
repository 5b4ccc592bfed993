"""Ensembles whose first k members are exactly what a fit of size k gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from banditune.space.families import final_step


def _shrink_forest(model: Any, size: int, inspected: bool) -> None:
    model.estimators_ = model.estimators_[:size]


def _shrink_boosting(model: Any, size: int, inspected: bool) -> None:
    for name in ("estimators_", "train_score_", "oob_improvement_", "oob_scores_"):
        if hasattr(model, name):
            setattr(model, name, getattr(model, name)[:size])
    model.n_estimators_ = len(model.estimators_)
    if hasattr(model, "oob_scores_"):
        model.oob_score_ = model.oob_scores_[-1]


def shrink_histogram(model: Any, size: int, inspected: bool = True) -> None:
    """Drop the rounds of a histogram boosting model after the first `size`."""
    # The public `staged_*` methods give predictions, but a scorer needs a model.
    model._predictors = model._predictors[:size]
    model.train_score_ = model.train_score_[: size + 1]
    model.validation_score_ = model.validation_score_[: size + 1]


def _shrink_lightgbm(model: Any, size: int, inspected: bool) -> None:
    booster = model.booster_
    if inspected:
        booster.model_from_string(booster.model_to_string(num_iteration=size))
    else:
        booster.best_iteration = size


def _shrink_xgboost(model: Any, size: int, inspected: bool) -> None:
    booster = model.get_booster()
    if inspected:
        booster.load_model(booster[:size].save_raw())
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
        ("sklearn", "HistGradientBoosting", Ensemble("max_iter", shrink_histogram, {})),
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


def shrink(model: Any, size: int, *, inspected: bool) -> None:
    """Cut a fitted ensemble down, in place, to what a fit of `size` would have given.

    Unless the scorer may look at more than predictions, a booster is only told where to stop.
    """
    last = final_step(model)[1]
    ensemble = ensemble_of(last)
    assert ensemble is not None
    ensemble.shrink(last, size, inspected)
    setattr(last, ensemble.size, size)
    if inspected:
        # LightGBM keeps a second copy of each parameter for `get_params`.
        last.set_params(**{ensemble.size: size})
