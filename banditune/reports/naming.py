"""What to call an arm, its parameters and a metric."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from banditune.reports.tables import shorten
from banditune.space.families import Branch, final_step

# Characters of a value where it need not be exact: of a float that is kept whole, and of any.
FLOAT_WIDTH, VALUE_WIDTH = 8, 60
# The classes whose `score` method is a metric with a name.
OWN_METRICS = {
    "ClassifierMixin.score": "accuracy",
    "CatBoostClassifier.score": "accuracy",
    "DummyClassifier.score": "accuracy",
    "KNeighborsClassifier.score": "accuracy",
    "RadiusNeighborsClassifier.score": "accuracy",
    "RegressorMixin.score": "r2",
    "CatBoostRegressor.score": "r2",
    "DummyRegressor.score": "r2",
}


def arm_name(branch: Branch, params: Mapping[str, Any]) -> str:
    """Return an arm's family; if that was named after a last step, the arm's own last step."""
    template, last = _last_step(branch.estimator, {}), _last_step(branch.estimator, params)
    if last != template and re.fullmatch(rf"{template}(-\d+)?", branch.family):
        return last + branch.family.removeprefix(template)
    return branch.family


def _last_step(estimator: Any, params: Mapping[str, Any]) -> str:
    model, prefix = estimator, ""
    while isinstance(model, Pipeline):
        name, step = params.get(f"{prefix}steps", model.steps)[-1]
        model, prefix = params.get(prefix + name, step), f"{prefix}{name}__"
    return type(model if hasattr(model, "fit") else estimator).__name__


def as_keywords(params: Mapping[str, Any], *, exact: bool = False) -> list[str]:
    """Return each parameter as it would be written in a call to ``set_params``."""
    return [f"{name}={as_code(value, exact=exact)}" for name, value in params.items()]


def as_code(value: Any, *, exact: bool = False) -> str:
    """Return a value as Python, on one line. Unless `exact`, long ones are rounded or cut."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not exact and len(repr(value)) > FLOAT_WIDTH:
        # It stays a float, since max_features=1 is not max_features=1.0.
        value = float(f"{value:.4g}")
    text = re.sub(r"\n\s*", " ", getattr(value, "__name__", None) or repr(value))
    return text if exact or len(text) <= VALUE_WIDTH else shorten(text, VALUE_WIDTH)


def metric_name(scoring: Any, key: str, branches: Iterable[Branch]) -> str:
    """Return the name of the metric that is filed under `key`, as scikit-learn would spell it."""
    scorer = scoring.get(key) if isinstance(scoring, Mapping) else scoring
    if scorer is None:
        kinds = {type(final_step(model)[1]) for branch in branches for model in branch.variants()}
        methods = (getattr(getattr(kind, "score", None), "__qualname__", "") for kind in kinds)
        names = {OWN_METRICS.get(method, key) for method in methods}
        return names.pop() if len(names) == 1 else key
    # A scorer shows its function and its sign publicly only in its repr.
    if made := re.match(r"make_scorer\((\w+)(, greater_is_better=False)?", repr(scorer)):
        return f"neg_{made[1]}" if made[2] else made[1]
    if key == "score" and getattr(scorer, "__name__", "").isidentifier():
        return scorer.__name__
    return scorer if isinstance(scorer, str) else key
