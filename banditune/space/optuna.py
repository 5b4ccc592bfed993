"""The same space in Optuna's terms. Optuna is imported on first use, as it is slow to load."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from banditune.space.dimensions import Choice, Dimension, Point, Range
from banditune.space.families import Branch

# The name of the Optuna parameter that picks the branch.
FAMILY = "family"


class Parameter:
    """One dimension as an Optuna distribution.

    Lists and ranges keep their values, bounds, steps and log scales. A list of objects, which
    Optuna cannot store, becomes a list of labels. Any other distribution becomes its quantile,
    so that Optuna's random draws still follow it.
    """

    def __init__(self, name: str, dimension: Dimension) -> None:
        from optuna.distributions import (
            CategoricalDistribution,
            FloatDistribution,
            IntDistribution,
        )

        self.name, self.dimension = name, dimension
        self.distribution: Any
        if isinstance(dimension, Choice):
            self.distribution = CategoricalDistribution(_storable(dimension.values))
        elif not isinstance(dimension, Range):
            self.distribution = FloatDistribution(0, 1)
        elif dimension.integer:
            low, high, step = int(dimension.low), int(dimension.high), int(dimension.step or 1)
            self.distribution = IntDistribution(low, high, log=dimension.log, step=step)
        else:
            spacing = dimension.step if dimension.low < dimension.high else None
            self.distribution = FloatDistribution(
                dimension.low, dimension.high, log=dimension.log, step=spacing
            )

    def encode(self, code: float) -> Any:
        """Return what Optuna holds for a code."""
        if isinstance(self.dimension, Choice):
            return self.distribution.choices[int(code)]
        if isinstance(self.dimension, Range):
            return self.dimension.value(code)
        return float(self.dimension.position(np.array([code]))[0])

    def suggest(self, trial: Any) -> float:
        """Ask a trial for a value, and return its code."""
        given = self.distribution
        if isinstance(self.dimension, Choice):
            return float(given.choices.index(trial.suggest_categorical(self.name, given.choices)))
        if isinstance(self.dimension, Range):
            ask = trial.suggest_int if self.dimension.integer else trial.suggest_float
            return float(ask(self.name, given.low, given.high, step=given.step, log=given.log))
        return float(self.dimension.code_at(np.array([trial.suggest_float(self.name, 0, 1)]))[0])


class OptunaSpace:
    """Branches as one conditional space.

    With one branch, parameters keep their names. With several, ``"family"`` picks the branch,
    and each parameter is named ``"<family>.<parameter>"``.
    """

    def __init__(self, branches: Sequence[Branch]) -> None:
        labels = _numbered([branch.family for branch in branches])
        self._family = Parameter(FAMILY, Choice(labels)) if len(branches) > 1 else None
        self._parameters = [
            {
                name: Parameter(f"{label}.{name}" if self._family else name, dimension)
                for name, dimension in branch.dimensions.items()
            }
            for label, branch in zip(labels, branches, strict=True)
        ]

    def suggest(self, trial: Any) -> tuple[int, Point]:
        """Ask a trial for a branch and a point in it."""
        branch = int(self._family.suggest(trial)) if self._family else 0
        return branch, tuple(p.suggest(trial) for p in self._parameters[branch].values())

    def params(self, branch: int, codes: Mapping[str, float]) -> dict[str, Any]:
        """Return a trial's `params`, given the codes of some or all of a branch's parameters."""
        params = {FAMILY: self._family.encode(branch)} if self._family else {}
        for name, code in codes.items():
            parameter = self._parameters[branch][name]
            params[parameter.name] = parameter.encode(code)
        return params

    def distributions(self, branch: int) -> dict[str, Any]:
        """Return the `distributions` of a trial in a branch."""
        parameters = [self._family, *self._parameters[branch].values()]
        return {p.name: p.distribution for p in parameters if p}


def _storable(values: list[Any]) -> list[Any]:
    """Return the values if Optuna can store them and tell them apart, or else labels."""
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    simple = all(v is None or (isinstance(v, int | float | str) and v == v) for v in plain)
    if simple and len(set(plain)) == len(plain):
        return plain
    return _numbered([value if isinstance(value, str) else repr(value) for value in plain])


def _numbered(labels: list[str]) -> list[str]:
    totals = Counter(labels)
    return [f"{label}[{i}]" if totals[label] > 1 else label for i, label in enumerate(labels)]
