"""The base class of adapters, and helpers for writing one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from banditune.support.memo import Memo

WEIGHTS = "sample_weight"
# From this many training rows on, large trees pay, and one fold ranks arms well.
MANY_ROWS = 20_000
Params = dict[str, Any]
# For each parameter, some of its values.
Values = Mapping[str, Sequence[Any]]
# Scores a model in training, and says whether to end the fit.
Look = Callable[[Any], bool]


class Shape(NamedTuple):
    """The size of a training fold. `classes` is zero for a regression."""

    rows: int
    columns: int
    classes: int

    @property
    def plenty(self) -> float:
        """The rows of an average class as a share of 200, and at most 1."""
        return min(self.rows / max(self.classes, 1) / 200, 1)


class Sample(NamedTuple):
    """Some rows, with their targets and their parameters for `fit`.

    `sizes` are those to which the model will be cut, for an adapter that must save them as it fits.
    A `memo` lasts from fit to fit, for work that is the same in several, such as binning.
    """

    X: Any
    y: Any
    params: Params
    sizes: Sequence[int] = ()
    memo: Memo | None = None


class Adapter:
    """What a search may know of one kind of estimator. Set or override only what applies."""

    # The default `space`. A pair is a range on a log scale, unless "linear" follows it.
    ranges: Mapping[str, Any] = {}
    # What a parameter that is unset, or None, stands for.
    defaults: Mapping[str, Any] = {}
    # The power of each parameter that a fit's time follows.
    cost_powers: Mapping[str, float] = {}
    # The default `first_cost`.
    slowness: float = 3
    # Whether the score peaks at some size, which falls as `learning_rate` rises.
    is_boosting = False
    # Every spelling of the number of members or rounds. An adapter that has one defines `cut`.
    size_names: tuple[str, ...] = ()
    # The values that parameters must have for early members not to depend on later ones.
    requires: Values = {}
    # Parameters outside the constructor's signature that are known not to affect `cut`.
    keywords: Collection[str] = ()

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    def space(self, model: Any) -> Params:
        """Return the space for ``param_distributions="auto"``."""
        return {name: as_range(ends) for name, ends in only_listed(model, self.ranges).items()}

    def starts(self, shape: Shape) -> list[Params]:
        """Return good, cheap settings, best first. Each is moved into the user's space."""
        return []

    def first_cost(self, shape: Shape) -> float:
        """Return how long its first start takes beside a booster's. Cheap families open first."""
        return self.slowness

    def can_cut(self, values: Values) -> bool:
        """Whether `cut` is exact for all arms, given each parameter's values or ends of range."""
        return bool(self.size_names) and all_among(values, self.requires)

    def can_stop(self, model: Any) -> bool:
        """Whether ``early_stopping_rounds`` applies to a model as it is configured."""
        return False

    def fit(self, model: Any, train: Sample) -> Any:
        """Return the fitted model, ready for `cut`."""
        model.fit(train.X, train.y, **train.params)
        return model

    def cut(self, model: Any, size: int) -> Any:
        """Return what a fit of a smaller size would have given, leaving `model` as it is."""
        raise NotImplementedError(f"{type(self).__name__} has size_names, so it must define cut.")

    def fit_lean(self, model: Any, train: Sample) -> Any:
        """Like `fit`, where the result need only predict."""
        return self.fit(model, train)

    def cut_lean(self, model: Any, size: int) -> Any:
        """Like `cut`, where the result need only predict, and only until the next cut."""
        return self.cut(model, size)

    @property
    def can_watch(self) -> bool:
        """Whether `fit_watched` is defined."""
        return type(self).fit_watched is not Adapter.fit_watched

    def fit_watched(self, model: Any, train: Sample, sizes: Sequence[int], look: Look) -> None:
        """Like `fit_lean`, but call `look` at each of the rising `sizes` until it returns True.

        It takes what `cut_lean` would give for that size, and always predicts the same rows with
        it. If the model cannot be watched, return without fitting it or calling `look`.
        """


def all_among(values: Values, allowed: Values) -> bool:
    """Whether the parameters named in `allowed` take no other values."""
    # A value may be an array, for which `in` would raise.
    return all(
        any(np.array_equal(value, choice) for choice in allowed[name])
        for name in allowed
        for value in values.get(name, ())
    )


def only_listed(model: Any, values: Mapping[str, Any]) -> Params:
    """Keep the entries that name one of the model's parameters."""
    params = model.get_params(deep=False)
    return {name: value for name, value in values.items() if name in params}


def copy_with(model: Any, **attributes: Any) -> Any:
    """Return a shallow copy with some attributes replaced."""
    vars(model := copy(model)).update(attributes)
    return model


def as_range(ends: Any) -> Any:
    """Turn an entry of `ranges` into Optuna's terms. SciPy has no integers on a log scale."""
    from optuna.distributions import FloatDistribution, IntDistribution

    if not isinstance(ends, tuple):
        return ends.copy()
    kind: Any = IntDistribution if isinstance(ends[0], int) else FloatDistribution
    return kind(*ends[:2], log="linear" not in ends)
