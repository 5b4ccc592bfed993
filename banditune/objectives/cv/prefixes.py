"""A pipeline's leading steps, fitted once a fold and kept in a bounded cache."""

import pickle
from collections.abc import Callable, Hashable
from copy import deepcopy
from itertools import takewhile
from typing import Any, NamedTuple

import cloudpickle
from sklearn.pipeline import Pipeline

from banditune.support.memo import Memo, contents, digest

# Rows that are only transformed, never fitted on, by what they are for.
Others = dict[str, Any]
# The training rows, their targets and the other rows.
Data = tuple[Any, Any, Others]


class _Entry(NamedTuple):
    """The fitted steps up to some depth, and the pickled `Data` that they give.

    Unlike `deepcopy`, a pickle keeps a frame's memory order, on which a score's last bits depend.
    """

    steps: tuple[Any, ...]
    data: bytes


def is_divisible(model: Any, params: dict[str, Any], *, routed: bool) -> bool:
    """Whether fitting the steps one by one, with `params` for the last, is what `fit` does."""
    if type(model) is not Pipeline or len(model.steps) < 2:
        return False
    # The pipeline transforms these parameters, or refuses to if they are not its default ones.
    transformed = model.transform_input or ()
    if transformed and transformed != Pipeline([]).transform_input:
        return False
    # Callbacks set on a pipeline are called by its own `fit`.
    if getattr(model, "_skl_callbacks", None):
        return False
    name, last = model.steps[-1]
    targets = (key.partition("__") for key in params)
    own = all(step == name and argument not in transformed for step, _, argument in targets)
    return (not params if routed else own) and hasattr(last, "fit")


def _fit_transform(step: Any, train: Any, y: Any, others: Others) -> Data:
    """Fit one step as a pipeline would, and transform the other rows."""
    if step is None or step == "passthrough":
        return train, y, others
    # Never `fit` and `transform` in place of `fit_transform`: a target encoder would leak.
    if hasattr(step, "fit_transform"):
        train = step.fit_transform(train, y)
    else:
        train = step.fit(train, y).transform(train)
    return train, y, {name: step.transform(X) for name, X in others.items()}


def fit_prefix(
    memo: Memo, steps: list[Any], fold: Hashable, load: Callable[[], Data], *, lend: bool
) -> tuple[tuple[Any, ...], Data]:
    """Return the fitted steps and the caller's own transformed rows.

    Steps are found in the memo by content, so equal ones are shared across arms and families.
    `load` gives the raw rows of `fold`, and is called only if needed. With `lend`, the steps may be
    the memo's own, and must not be used.
    """
    keys = _keys(steps, fold)
    entry = next(filter(None, map(memo.get, reversed(keys))), None)
    # Rows are copied going in and coming out, since any step may write to its input.
    fitted = () if entry is None else entry.steps if lend else deepcopy(entry.steps)
    data = load() if entry is None else pickle.loads(entry.data)
    for index in range(len(fitted), len(steps)):
        data = _fit_transform(steps[index], *data)
        fitted = (*fitted, steps[index])
        parts = contents((fitted, data)) if index < len(keys) else None
        if parts and memo.has_room(size := sum(part.nbytes for part in parts)):
            entry = _Entry(deepcopy(fitted), cloudpickle.dumps(data, protocol=5))
            memo.keep(keys[index], entry, size)
    return fitted, data


def _keys(steps: list[Any], fold: Hashable) -> list[Hashable]:
    """Identify each run of unfitted leading steps, as far as they can be pickled."""
    digests = list(takewhile(bool, map(digest, steps)))
    return [(fold, *digests[:depth]) for depth in range(1, len(digests) + 1)]
