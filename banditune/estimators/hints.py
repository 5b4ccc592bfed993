"""Turns what is known of an estimator into hints within the user's space."""

from typing import Any

import numpy as np

from banditune.estimators.adapter import MANY_ROWS, Shape
from banditune.estimators.registry import find
from banditune.estimators.wrappers import Unwrapped
from banditune.space.dimensions import Choice, Dimension, Point, is_number
from banditune.space.families import Branch
from banditune.space.region import Hints

# With fewer rows than this in a training fold, a fit is seldom worth a thorough proposal.
FEW_ROWS = 5000
_WIDTHS = tuple | list | int


def find_hints(branch: Branch, shape: Shape) -> Hints:
    """Start from known good settings, or else from the estimator as the user configured it."""
    model = branch.typical
    first_cost = Unwrapped(model).adapter.first_cost(shape)
    if not branch.dimensions:
        return Hints([()], first_cost=first_cost)
    configured = model.get_params()
    wishes: list[dict[str, Any]] = [{}]
    powers, boosting, rate_axis = {}, False, None
    for axis, (name, dimension) in enumerate(branch.dimensions.items()):
        owner, _, leaf = name.rpartition("__")
        adapter = find(configured.get(owner) if owner else model)[0]
        for index, start in enumerate(adapter.starts(shape)):
            if index == len(wishes):
                wishes.append({})
            if leaf in start:
                wishes[index][name] = start[leaf]
        if leaf in adapter.cost_powers and dimension.ordered:
            powers[axis] = adapter.cost_powers[leaf]
        boosting |= adapter.is_boosting
        if adapter.is_boosting and leaf == "learning_rate" and _is_positive(dimension):
            rate_axis = axis
    starts = [_point(branch, wishes[0] | wish, configured) for wish in wishes]
    trusted, few_rows = bool(wishes[0]), shape.rows < FEW_ROWS
    starts, many_rows = list(dict.fromkeys(starts)), shape.rows >= MANY_ROWS
    return Hints(starts, trusted, powers, boosting, rate_axis, few_rows, many_rows, first_cost)


def _is_positive(dimension: Dimension) -> bool:
    ends = [dimension.value(code) for code in dimension.code_at(np.array([1e-3, 1.0]))]
    return dimension.ordered and all(is_number(end) and end > 0 for end in ends)


def _point(branch: Branch, wish: dict[str, Any], configured: dict[str, Any]) -> Point:
    codes = []
    for name, dimension in branch.dimensions.items():
        guesses = (_code(dimension, given[name]) for given in (wish, configured) if name in given)
        middle = float(dimension.code_at(np.array([0.5 if dimension.ordered else 0.0]))[0])
        codes.append(next((code for code in guesses if code is not None), middle))
    return tuple(codes)


def _code(dimension: Dimension, value: Any) -> float | None:
    if (code := dimension.nearest(value)) is None and value is None and dimension.ordered:
        # None means no limit, and the largest limit is most like it.
        return float(dimension.code_at(np.array([1.0]))[0])
    if code is None and isinstance(value, tuple) and isinstance(dimension, Choice):
        # A tuple holds layer widths, so take the choice whose total width is nearest.
        widths = [np.sum(v) if isinstance(v, _WIDTHS) else None for v in dimension.values]
        return Choice(widths).nearest(sum(value)) if all(map(is_number, value)) else None
    return code
