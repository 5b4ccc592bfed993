"""Finds the columns that the user's own families rely on, and that must not be taken from them."""

from collections.abc import Iterator
from inspect import isroutine
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.compose import make_column_selector

from banditune.space.dimensions import Choice
from banditune.space.families import Branch
from banditune.support.installed import is_own

# These parameters hold several values, but never one for each column.
_UNRELATED = ("class_weight", "hidden_layer_sizes", "alphas", "Cs", "cv", "random_state")
# These count columns, and fail on a table that has fewer.
_COUNTS = ("n_components", "k", "max_features", "n_features_to_select")
# These hold a text for each column, in the order of the columns.
_BY_POSITION = ("feature_types", "feature_name", "feature_names", "drop")
# Stands for a reference that is no name: a position, or code that could do anything.
_ANY = object()


def needed_columns(branches: list[Branch], names: list[Any], n_left: int) -> set[Any]:
    """Return the columns that the families name; or all, if they may depend on the layout.

    `n_left` is the number of columns that they would otherwise get.
    """
    found: set[Any] = set()
    for branch in branches:
        found.update(_references("", branch.estimator, n_left))
        for key, dimension in branch.dimensions.items():
            is_listed = isinstance(dimension, Choice)
            for code in dimension.codes() if is_listed else dimension.code_at(np.ones(1)):
                found.update(_references(key.split("__")[-1], dimension.value(code), n_left))
    return set(names) if _ANY in found else found & set(names)


def _references(key: str, value: Any, n_left: int) -> Iterator[Any]:
    """Yield each text in a parameter's value, and `_ANY` for whatever else may mean a column."""
    if key in _UNRELATED or key.endswith("_range") or isinstance(value, make_column_selector):
        return
    if hasattr(value, "get_params") and not is_own(type(value).__module__):
        for name, part in value.get_params(deep=False).items():
            yield from _references(name, part, n_left)
    elif isinstance(value, str):
        yield value
    elif np.isscalar(value) or value is None:
        if key in _COUNTS and isinstance(value, Integral) and int(value) > n_left:
            yield _ANY
    elif isinstance(value, type | np.ufunc) or isroutine(value):
        if is_own(getattr(value, "__module__", None) or "builtins"):
            yield _ANY
    elif np.iterable(value):
        for entry in value:
            if isinstance(entry, tuple) and len(entry) > 1:
                # A named step, and in a ColumnTransformer its columns, which may be one position.
                for part in entry[1:]:
                    yield from _references(
                        "", [part] if isinstance(part, Integral) else part, n_left
                    )
            else:
                yield entry if isinstance(entry, str) and key not in _BY_POSITION else _ANY
    else:
        yield _ANY
