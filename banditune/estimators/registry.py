"""Finds the adapter of an estimator, without importing any library to do so."""

from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from sklearn.pipeline import Pipeline

from banditune.estimators import catboost, lightgbm, sklearn_ensembles, sklearn_models, xgboost
from banditune.estimators.adapter import Adapter, Params
from banditune.estimators.learners import Family

Adapters = dict[type, Adapter]
# Each of these modules has `FAMILIES` by name, and `ADAPTERS`, which is keyed by patterns of
# "package.ClassName". The first pattern that matches counts.
LIBRARIES: list[Any] = [sklearn_ensembles, sklearn_models, lightgbm, xgboost, catboost]
# Families get their first fits in this order.
_ORDER = "lightgbm boosting xgboost catboost linear forest extra_trees svm mlp neighbours"
_NAMED = {name: family for library in LIBRARIES for name, family in library.FAMILIES.items()}
FAMILIES: dict[str, Family] = {name: _NAMED[name] for name in _ORDER.split()} | _NAMED
# The user's adapters. A search takes a copy along to its workers.
REGISTERED: Adapters = {}


def register(estimator_class: type, adapter: Adapter) -> None:
    """Use `adapter` for a class and its subclasses in later searches, in place of any other."""
    if not isinstance(estimator_class, type) or not isinstance(adapter, Adapter):
        raise TypeError(
            "register takes an estimator's class and an instance of Adapter, as in "
            f"register(MyModel, MyAdapter()); got {estimator_class!r} and {adapter!r}."
        )
    REGISTERED[estimator_class] = adapter


def class_name(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


@cache
def _built_in(name: str) -> Adapter | None:
    entries = (entry for library in LIBRARIES for entry in library.ADAPTERS.items())
    return next((adapter for pattern, adapter in entries if fnmatchcase(name, pattern)), None)


def find(model: Any, registered: Adapters = REGISTERED) -> tuple[Any, bool]:
    """Return the adapter of a model's nearest known class, and whether that is its own class."""
    for kind in type(model).__mro__:
        if adapter := registered.get(kind) or _built_in(class_name(kind)):
            return adapter, kind is type(model)
    return Adapter(), False


def auto_space(estimator: Any) -> Params:
    """Return the space that ``"auto"`` gives an estimator or the one it wraps; it may be empty."""
    if not hasattr(estimator, "get_params"):
        return {}
    if space := find(estimator)[0].space(estimator):
        return space
    params = estimator.get_params(deep=False)
    name = "regressor" if "regressor" in params else "estimator"
    name, inner = (
        estimator.steps[-1] if isinstance(estimator, Pipeline) else (name, params.get(name))
    )
    return {f"{name}__{key}": values for key, values in auto_space(inner).items()}
