"""scikit-learn's names for a search's first two arguments, beside our own."""

from copy import copy
from inspect import signature
from typing import Any, Self

from sklearn.base import BaseEstimator

PAIRS = (("estimators", "estimator"), ("param_distributions", "param_grid"))
TWINS = dict(PAIRS) | {theirs: ours for ours, theirs in PAIRS}


class _Spelling:
    """An attribute that reads as whichever spelling was given, and that replaces its twin."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, search: Any, owner: type | None = None) -> Any:
        if search is None:
            return self
        value = vars(search).get(self._name)
        return vars(search).get(TWINS[self._name]) if value is None else value

    def __set__(self, search: Any, value: Any) -> None:
        vars(search).update({TWINS[self._name]: None, self._name: value})


class Parameters(BaseEstimator):
    """The parameters of a search: two have two spellings, and `start_from` is data.

    `get_params` reports each spelling as it was given, so that a copy is built by the same call.
    """

    estimators: Any = _Spelling()
    estimator: Any = _Spelling()
    param_distributions: Any = _Spelling()
    param_grid: Any = _Spelling()
    start_from: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the arguments; if `deep`, also nested ones, as in ``estimator__C``."""
        params = super().get_params(deep=False)
        for name, value in list(params.items()):
            if name in TWINS:
                params[name] = vars(self).get(name)
            is_nested = hasattr(value, "get_params") and not isinstance(value, type)
            if deep and is_nested and name != "start_from":
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set arguments and nested parameters, under either spelling."""
        given = {name: params.pop(name) for name in TWINS if name in params}
        replaced = {TWINS[name]: None for name, value in given.items() if value is not None}
        self.__dict__.update(replaced | given)
        for key in list(params):
            name, _, rest = key.partition("__")
            if name in TWINS and vars(self).get(name) is None:
                params[f"{TWINS[name]}__{rest}"] = params.pop(key)
        return super().set_params(**params)

    def _check_spellings(self) -> None:
        for ours, theirs in PAIRS:
            if vars(self).get(ours) is not None and vars(self).get(theirs) is not None:
                raise ValueError(f"{ours} and {theirs} name the same argument. Pass only one.")

    def __sklearn_clone__(self) -> Self:
        # A clone of the fitted search in `start_from` would have lost its results.
        bare = copy(self)
        bare.start_from = None
        twin = BaseEstimator.__sklearn_clone__(bare)
        twin.start_from = self.start_from
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A search that an earlier release pickled lacks the arguments added since.
        arguments = signature(type(self)).parameters.values()
        super().__setstate__(
            {a.name: a.default for a in arguments if a.default is not a.empty} | state
        )
