"""Decides whether one fit of a branch's ensemble can score several sizes."""

from numbers import Integral
from typing import Any

from banditune.estimators.adapter import WEIGHTS
from banditune.estimators.wrappers import Unwrapped
from banditune.objectives.cv.problem import Problem
from banditune.space.dimensions import Choice, Dimension, Range
from banditune.space.families import Branch, declared_parameters


def size_axis(problem: Problem, branch: Branch) -> int | None:
    """Return the axis of the searched parameter, if any, whose smaller values one fit can score."""
    if not (branch.dimensions and (parts := plain_ensemble(problem, branch))):
        return None
    names = [parts.prefix + name for name in parts.adapter.size_names]
    axes = enumerate(branch.dimensions.items())
    return next((axis for axis, (name, d) in axes if name in names and _are_sizes(d)), None)


def plain_ensemble(problem: Problem, branch: Branch) -> Unwrapped | None:
    """Return a branch's model, taken apart, if every arm simply adds member after member."""
    parts = Unwrapped(branch.typical, problem.adapters)
    adapter, prefix, dimensions = parts.adapter, parts.prefix, branch.dimensions.items()
    outside = [name for name, d in dimensions if d.size > 1 and not name.startswith(prefix)]
    if (
        not (parts.exact and adapter.size_names)
        or (problem.patience is not None and getattr(adapter, "stopping_argument", None))
        or any(not name.endswith(WEIGHTS) for name in problem.fit_params[branch.family])
        # A wrapper's callbacks would be called before the ensemble is fitted.
        or any(getattr(model, "_skl_callbacks", None) for model in parts.wrappers)
        # The space swaps the ensemble, or a part that holds it, for another.
        or any(prefix.startswith(f"{name}__") or name.endswith("steps") for name in outside)
    ):
        return None
    values = {name: [value] for name, value in parts.core.get_params(deep=False).items()}
    values |= {n.removeprefix(prefix): _values(d) for n, d in dimensions if n.startswith(prefix)}
    # An unknown keyword could be another spelling of the size, or change how members are added.
    unknown = {name.partition("__")[0] for name in values} - declared_parameters(parts.core)
    return parts if unknown <= set(adapter.keywords) and adapter.can_cut(values) else None


def _values(dimension: Dimension | None) -> list[Any]:
    """List a choice's values or a range's ends. An ellipsis stands for any value."""
    if isinstance(dimension, Choice):
        return list(dimension.values)
    return [dimension.low, dimension.high] if isinstance(dimension, Range) else [...]


def _are_sizes(dimension: Dimension) -> bool:
    if isinstance(dimension, Range):
        return dimension.integer and 1 <= dimension.low < dimension.high
    sizes = {int(value) for value in _values(dimension) if isinstance(value, Integral)}
    return len(sizes) == len(_values(dimension)) > 1 and min(sizes) >= 1
