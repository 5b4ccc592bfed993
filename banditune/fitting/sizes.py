"""Ensembles whose first k members are exactly what a fit of size k gives."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from numbers import Integral
from typing import Any

from sklearn.pipeline import Pipeline

from banditune.fitting.problem import WEIGHTS, Problem
from banditune.space.dimensions import Choice, Dimension, Range
from banditune.space.families import Branch, final_step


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
class _Ensemble:
    size: str
    shrink: Callable[[Any, int, bool], None]
    # Parameters that keep the members independent of the size only at these values.
    requires: dict[str, tuple[Any, ...]]


_FOREST = _Ensemble("n_estimators", _shrink_forest, {"oob_score": (False,)})
# By exact class, since a subclass may fit or predict in a way of its own.
_ENSEMBLES = {
    (package, stem + task): ensemble
    for package, stem, ensemble in [
        ("sklearn", "RandomForest", _FOREST),
        ("sklearn", "ExtraTrees", _FOREST),
        ("sklearn", "GradientBoosting", _Ensemble("n_estimators", _shrink_boosting, {})),
        ("sklearn", "HistGradientBoosting", _Ensemble("max_iter", _shrink_histogram, {})),
        (
            "lightgbm",
            "LGBM",
            _Ensemble("n_estimators", _shrink_lightgbm, {"boosting_type": ("gbdt",)}),
        ),
        (
            "xgboost",
            "XGB",
            _Ensemble(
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
# Extra keywords could be aliases of the size or of the boosting type. These are known not to be.
_HARMLESS_KEYWORDS = {
    *("verbose", "verbosity", "deterministic", "force_col_wise", "force_row_wise", "num_threads"),
    *("max_bin", "extra_trees", "path_smooth", "cat_smooth", "cat_l2", "is_unbalance", "seed"),
    *("feature_fraction", "bagging_fraction", "bagging_freq", "lambda_l1", "lambda_l2"),
    *("min_data_in_leaf", "min_gain_to_split", "scale_pos_weight", "metric"),
}


def _ensemble(model: Any) -> _Ensemble | None:
    return _ENSEMBLES.get((type(model).__module__.partition(".")[0], type(model).__name__))


def size_parameter(problem: Problem, branch: Branch) -> str | None:
    """Name the searched parameter, if any, whose smaller values can be read off one fit."""
    if not branch.dimensions or any(
        not name.endswith(WEIGHTS) for name in problem.fit_params[branch.family]
    ):
        return None
    prefix, last = final_step(model := branch.typical)
    ensemble = _ensemble(last)
    if ensemble is None or not _are_sizes(branch.dimensions.get(prefix + ensemble.size)):
        return None
    while model is not last:
        if type(model) is not Pipeline:
            return None
        model = model.steps[-1][1]
    searched = {
        n.removeprefix(prefix): d for n, d in branch.dimensions.items() if n.startswith(prefix)
    }
    swapped = any(
        (prefix.startswith(f"{name}__") or name.endswith("steps")) and dimension.size > 1
        for name, dimension in branch.dimensions.items()
    )
    params = last.get_params(deep=False)
    declared = {name for cls in type(last).__mro__ for name in signature(cls.__init__).parameters}
    if swapped or (params.keys() | searched.keys()) - declared - _HARMLESS_KEYWORDS:
        return None
    for name, allowed in ensemble.requires.items():
        values = getattr(searched[name], "values", [...]) if name in searched else [params[name]]
        if any(value not in allowed for value in values):
            return None
    return prefix + ensemble.size


def _are_sizes(dimension: Dimension | None) -> bool:
    if isinstance(dimension, Choice):
        values = dimension.values
        valid = all(isinstance(value, Integral) and int(value) >= 1 for value in values)
        return valid and len(set(values)) == len(values) > 1
    return (
        isinstance(dimension, Range) and dimension.integer and 1 <= dimension.low < dimension.high
    )


def shrink(model: Any, size: int, *, inspected: bool) -> None:
    """Cut a fitted ensemble down, in place, to what a fit of `size` would have given.

    Unless the scorer may look at more than predictions, a booster is only told where to stop.
    """
    last = final_step(model)[1]
    ensemble = _ensemble(last)
    assert ensemble is not None
    ensemble.shrink(last, size, inspected)
    setattr(last, ensemble.size, size)
