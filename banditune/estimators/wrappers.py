"""Sees through wrappers that fit one estimator once, on rows that do not depend on its settings."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import get_routing_for_object

from banditune.estimators.adapter import Sample, copy_with
from banditune.estimators.registry import REGISTERED, Adapters, class_name, find

# Each wrapper's parameter for what it holds. All but a pipeline fit a clone, kept as `name_`.
WRAPPERS = {
    "sklearn.Pipeline": "steps",
    "sklearn.TransformedTargetRegressor": "regressor",
    "banditune.NumberedClasses": "estimator",
}


class Unwrapped:
    """A model taken apart into its `wrappers`, outermost first, and the `core` with its `adapter`.

    `prefix` leads to the core's parameters, and `fit_prefix` to the arguments of its `fit`. `exact`
    says that no part is a mere subclass of a known class, which may fit or predict in its own way.
    """

    def __init__(self, model: Any, registered: Adapters = REGISTERED) -> None:
        self.wrappers, self.prefix, self.fit_prefix = list[Any](), "", ""
        while slot := _slot(model):
            self.wrappers.append(model)
            name, model = model.steps[-1] if slot == "steps" else (slot, getattr(model, slot))
            self.prefix += f"{name}__"
            self.fit_prefix += f"{name}__" if slot == "steps" else ""
        self.core, (self.adapter, exact) = model, find(model, registered)
        self.exact = exact and all(class_name(type(w)) in WRAPPERS for w in self.wrappers)

    def fit_wrappers(self, train: Sample) -> Sample:
        """Fit all but the core, and return what the core is to be fitted on."""
        for index, inner in enumerate([*self.wrappers, self.core][1:]):
            # Each wrapper runs its own `fit`, so that subclasses and routing work as they would.
            self.wrappers[index] = around(self.wrappers[index], stand_in := _StandIn(inner))
            self.wrappers[index].fit(train.X, train.y, **train.params)
            train = stand_in.given_
        return train

    def pass_on(self, rows: Sample) -> Sample:
        """Return other rows as the core must get them, once the wrappers are fitted."""
        X, y, params = rows.X, rows.y, rows.params
        for wrapper in self.wrappers:
            if (slot := _slot(wrapper)) == "steps":
                for _, step in wrapper.steps[:-1]:
                    X = step.transform(X) if hasattr(step, "transform") else X
            elif slot == "regressor":
                columns = wrapper.transformer_.transform(np.reshape(y, (len(y), -1)))
                y = np.ravel(columns) if np.ndim(y) == 1 else columns
            else:
                y = np.searchsorted(wrapper.classes_, np.ravel(y))
        return Sample(X, y, params)

    def around(self, core: Any) -> Any:
        """Return the whole model with another core, made of shallow copies."""
        for wrapper in reversed(self.wrappers):
            core = around(wrapper, core)
        return core


def _slot(model: Any) -> str | None:
    return next(filter(None, (WRAPPERS.get(class_name(k)) for k in type(model).__mro__)), None)


def around(wrapper: Any, inner: Any) -> Any:
    """Return a shallow copy of a wrapper that holds `inner`."""
    if (slot := _slot(wrapper)) == "steps":
        return copy_with(wrapper, steps=[*wrapper.steps[:-1], (wrapper.steps[-1][0], inner)])
    wrapper = copy_with(wrapper, **{f"{slot}": inner, f"{slot}_": inner})
    if hasattr(inner, "feature_names_in_"):
        wrapper.feature_names_in_ = inner.feature_names_in_
    return wrapper


class _StandIn(BaseEstimator):
    """Takes the place of a wrapper's estimator, and keeps what that would be fitted on."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any = None, **params: Any) -> None:
        self.given_ = Sample(X, y, params)

    # A wrapper may check that this method exists. It is never called.
    predict = fit

    def __sklearn_clone__(self) -> Any:
        return self

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.estimator)
