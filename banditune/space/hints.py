"""Turns what is known of an estimator into hints within the user's space."""

from typing import Any

import numpy as np

from banditune.space.dimensions import Choice, Dimension, Point, is_number
from banditune.space.families import Branch
from banditune.space.known import Shape, knowledge_of
from banditune.space.region import Hints

# Of a training fold.
FEW_ROWS = 5000


def find_hints(branch: Branch, shape: Shape) -> Hints:
    """Start from known good settings, or else from the estimator as the user configured it."""
    if not branch.dimensions:
        return Hints([()])
    model = branch.typical
    configured = model.get_params()
    wishes: list[dict[str, Any]] = [{}]
    powers, boosting, rate_axis = {}, False, None
    for axis, name in enumerate(branch.dimensions):
        owner, _, leaf = name.rpartition("__")
        knowledge = knowledge_of(configured.get(owner) if owner else model)
        if knowledge is None:
            continue
        for index, start in enumerate(knowledge.starts(shape)):
            if index == len(wishes):
                wishes.append({})
            if leaf in start:
                wishes[index][name] = start[leaf]
        if leaf in knowledge.cost_powers and branch.dimensions[name].ordered:
            powers[axis] = knowledge.cost_powers[leaf]
        boosting |= knowledge.is_boosting
        if (
            knowledge.is_boosting
            and leaf == "learning_rate"
            and _is_positive(branch.dimensions[name])
        ):
            rate_axis = axis
    starts = [_point(branch, wishes[0] | wish, configured) for wish in wishes]
    trusted, few_rows = bool(wishes[0]), shape.rows < FEW_ROWS
    return Hints(list(dict.fromkeys(starts)), trusted, powers, boosting, rate_axis, few_rows)


def _is_positive(dimension: Dimension) -> bool:
    ends = [dimension.value(code) for code in dimension.code_at(np.array([1e-3, 1.0]))]
    return dimension.ordered and all(is_number(end) and end > 0 for end in ends)


def _point(branch: Branch, wish: dict[str, Any], configured: dict[str, Any]) -> Point:
    codes = []
    for name, dimension in branch.dimensions.items():
        guesses = (
            _code(dimension, source[name]) for source in (wish, configured) if name in source
        )
        middle = float(dimension.code_at(np.array([0.5 if dimension.ordered else 0.0]))[0])
        codes.append(next((code for code in guesses if code is not None), middle))
    return tuple(codes)


def _code(dimension: Dimension, value: Any) -> float | None:
    code = dimension.nearest(value)
    if code is None and value is None and dimension.ordered:
        # None means no limit, and the largest limit is most like it.
        return float(dimension.code_at(np.array([1.0]))[0])
    if code is None and isinstance(value, tuple) and isinstance(dimension, Choice):
        # Layer widths: take those whose sum is nearest.
        widths = [
            np.sum(v) if isinstance(v, tuple | list | int) else None for v in dimension.values
        ]
        return Choice(widths).nearest(sum(value)) if all(map(is_number, value)) else None
    return code
