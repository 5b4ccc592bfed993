"""One searched parameter, whichever library described it.

A setting has three forms. The *value* goes to the estimator. The *code* is a number that stands
for the value in a journal. The *position*, in [0, 1], is what the surrogate sees.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, product
from numbers import Integral, Real
from typing import Any

import numpy as np

from banditune.support.arrays import Floats
from banditune.support.memo import digest

# An arm's code in each dimension of its branch.
Point = tuple[float, ...]

# A positive range this wide is modelled on a log scale however it was given: going from 2 to 4
# neighbours or leaves changes far more than going from 102 to 104.
WIDE_RATIO = 16
# Positions stay this far from the ends of a continuous distribution, which it never draws.
TAIL = 1e-4
# A discrete distribution is known by this many of its draws.
N_DRAWS = 10_000
# Numbers that differ by less than this share are one value, written or worked out in two ways.
ROUNDING = 1e-9
# Two dimensions are taken for one if they agree at this many positions.
COMPARED = 16


def with_code(point: Point, axis: int, code: float) -> Point:
    """Return a point with one code replaced."""
    return (*point[:axis], code, *point[axis + 1 :])


def is_number(value: object) -> bool:
    """Tell a real number from a bool, NaN and anything else."""
    return isinstance(value, Real) and not isinstance(value, bool) and value == value


def _kind(value: object) -> type:
    kinds = (bool | np.bool_, bool), (Integral, int), (Real, float), (str, str)
    return next((kind for like, kind in kinds if isinstance(value, like)), type(value))


def is_same(one: Any, other: Any, *, exact: bool = False) -> bool:
    """Whether two values set a parameter alike. If `exact`, 1 is not 1.0, which may be a share."""
    if one is other:
        return True
    if _kind(one) is not _kind(other):
        return not exact and is_number(one) and is_number(other) and bool(one == other)
    if hasattr(one, "get_params") and not isinstance(one, type):
        one, other = one.get_params(deep=False), other.get_params(deep=False)
    if isinstance(one, dict):
        return one.keys() == other.keys() and is_same(
            [*one.values()], [other[key] for key in one], exact=exact
        )
    if isinstance(one, list | tuple):
        pairs = zip(one, other, strict=False)
        return len(one) == len(other) and all(is_same(a, b, exact=exact) for a, b in pairs)
    if _kind(one) is float:
        return bool(one == other or (one != one and other != other))
    return bool(np.array_equal(one, other))


class Dimension(ABC):
    """The values that one parameter may take.

    Attributes
    ----------
    size : float
        How many there are; infinite if they cannot be listed.
    ordered : bool
        Whether near positions mean similar values.
    """

    size: float = math.inf
    ordered = True

    @abstractmethod
    def value(self, code: float) -> Any:
        """Return the value that a code stands for."""

    @abstractmethod
    def code_at(self, positions: Floats) -> Floats:
        """Return the code at each position."""

    @abstractmethod
    def position(self, codes: Floats) -> Floats:
        """Return the position of each code."""

    def nearest_codes(self, numbers: Floats) -> Floats:
        """Return the code of the value nearest to each number."""
        return self.code_at(self.position(numbers))

    def nearest(self, value: Any) -> float | None:
        """Return the code of the value most like the given one, or None if none is like it."""
        return float(self.nearest_codes(np.array([value], float))[0]) if is_number(value) else None

    def code_of(self, value: Any, *, exact: bool = False) -> float | None:
        """Return the code of this very value, as `is_same` sees it; None if there is none."""
        if not (is_number(value) and (code := self._code_near(float(value))) is not None):
            return None
        found = self.value(code)
        if exact:
            return code if is_same(found, value, exact=True) else None
        return code if math.isclose(found, value, rel_tol=ROUNDING) else None

    def _code_near(self, number: float) -> float | None:
        return None

    def signature(self) -> Hashable:
        """Return what dimensions with the same values under the same codes have in common."""
        codes = self.code_at(np.linspace(0, 1, int(min(self.size, COMPARED)) + 2)[1:-1]).tolist()
        values = tuple(digest(value) or id(value) for value in map(self.value, codes))
        return type(self), self.size, tuple(codes), values

    def example(self) -> Any:
        """Return the value in the middle."""
        return self.value(self.code_at(np.array([0.5]))[0])

    def codes(self) -> list[float]:
        """List every code of a finite dimension."""
        raise TypeError(f"The values of {self!r} cannot be listed.")


class Choice(Dimension):
    """A list of values, coded by index. Numbers are ordered, with None (no limit) last."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = list(values)
        self.size = len(self.values)
        self.ordered = all(is_number(v) or v is None for v in self.values)
        self._numbers = np.array(
            [v if is_number(v) else np.inf if v is None else np.nan for v in self.values], float
        )
        indices = np.arange(len(self.values))
        self._by_rank = np.argsort(self._numbers, kind="stable") if self.ordered else indices
        self._rank = np.argsort(self._by_rank)

    def value(self, code: float) -> Any:
        return self.values[int(code)]

    def code_at(self, positions: Floats) -> Floats:
        ranks = np.minimum(positions * self.size, self.size - 1).astype(int)
        return self._by_rank[ranks].astype(float)

    def position(self, codes: Floats) -> Floats:
        return (self._rank[codes.astype(int)] + 0.5) / self.size

    def nearest_codes(self, numbers: Floats) -> Floats:
        # Relative distance, since grids are mostly geometric. The absolute one breaks ties.
        gaps = abs(self._numbers - numbers[:, None])
        with np.errstate(invalid="ignore"):
            relative = np.where(gaps, gaps / (abs(self._numbers) + abs(numbers[:, None])), 0)
        return np.nanargmin(relative + ROUNDING * np.tanh(gaps), axis=1).astype(float)

    def nearest(self, value: Any) -> float | None:
        if is_number(value) and math.isfinite(value) and np.isfinite(self._numbers).any():
            return super().nearest(value)
        return self.code_of(value, exact=True)

    def code_of(self, value: Any, *, exact: bool = False) -> float | None:
        codes: Iterable[int] = range(len(self.values))
        if is_number(value):
            codes = np.flatnonzero(np.isclose(self._numbers, float(value), ROUNDING, 0)).tolist()
        same = (code for code in codes if is_same(self.values[code], value, exact=True))
        like = (c for c in codes if is_number(value) or is_same(self.values[c], value))
        # An Optuna study holds an object as its repr.
        named = (c for c in codes if isinstance(value, str) and repr(self.values[c]) == value)
        return next(map(float, same if exact else chain(same, like, named)), None)

    def codes(self) -> list[float]:
        return [float(code) for code in range(len(self.values))]


class Range(Dimension):
    """Numbers from `low` to `high`, coded as themselves; both ends are included if `closed`."""

    closed = True

    def __init__(
        self,
        low: float,
        high: float,
        *,
        log: bool = False,
        step: float | None = None,
        integer: bool = False,
        closed: bool = True,
    ) -> None:
        self.closed = closed
        self.low, self.high, self.log, self.integer = low, high, log, integer
        self.step = step or (1 if integer or low == high else None)
        if self.step:
            self.size = round((high - low) / self.step) + 1
        self._on_logs = log or (low > 0 and high >= WIDE_RATIO * low)
        # Half a step beyond each end gives the ends as much room as their neighbours.
        margin = (self.step or 0) / 2
        start = max(low - margin, low / 2) if self._on_logs else low - margin
        self._start, self._end = self._warp(np.array([start, high + margin], float))

    def _warp(self, numbers: Floats) -> Floats:
        return np.log(numbers) if self._on_logs else numbers

    def _snap(self, numbers: Floats) -> Floats:
        if self.step:
            numbers = self.low + np.round((numbers - self.low) / self.step) * self.step
        low, high = (self.low, self.high) if self.closed else self._at(np.array([TAIL, 1 - TAIL]))
        return np.minimum(np.maximum(numbers, low), high)

    def _at(self, positions: Floats) -> Floats:
        warped = self._start + positions * (self._end - self._start)
        return np.exp(warped) if self._on_logs else warped

    def value(self, code: float) -> Any:
        return int(code) if self.integer else float(code)

    def code_at(self, positions: Floats) -> Floats:
        return self._snap(self._at(positions))

    def position(self, codes: Floats) -> Floats:
        return (self._warp(codes) - self._start) / (self._end - self._start)

    def nearest_codes(self, numbers: Floats) -> Floats:
        return self._snap(numbers)

    def _code_near(self, number: float) -> float | None:
        # An end that is never drawn may still be asked for.
        number = min(max(number, self.low), self.high)
        return float(self._snap(np.array([number]))[0]) if self.step else number

    def codes(self) -> list[float]:
        steps = np.arange(int(self.size), dtype=float)
        return self._snap(self.low + steps * (self.step or 0)).tolist()


class Quantiles(Dimension):
    """Any other SciPy distribution: values are coded as themselves and placed by quantile."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        self.integer = hasattr(distribution, "pmf")

    def value(self, code: float) -> Any:
        return int(code) if self.integer and code == int(code) else float(code)

    def _code_near(self, number: float) -> float | None:
        low, high = self.distribution.support()
        held = self.distribution.pmf(number) > 0 if self.integer else low <= number <= high
        return number if held and math.isfinite(number) else None

    @cached_property
    def _draws(self) -> Floats:
        """SciPy finds a discrete quantile by summing up to it, which a heavy tail never ends."""
        return np.sort(self.distribution.rvs(size=N_DRAWS, random_state=0)).astype(float)

    def code_at(self, positions: Floats) -> Floats:
        positions = np.clip(positions, TAIL, 1 - TAIL)
        if self.integer:
            return self._draws[(positions * N_DRAWS).astype(int)]
        # A quantile can be so near an end that it is rounded onto it.
        low, high = self.distribution.support()
        return np.clip(self.distribution.ppf(positions), *np.nextafter([low, high], [high, low]))

    def position(self, codes: Floats) -> Floats:
        if not self.integer:
            return self.distribution.cdf(codes)
        below, up_to = (self._draws.searchsorted(codes, side) for side in ("left", "right"))
        return (below + up_to) / (2 * N_DRAWS)


class Draws(Dimension):
    """An object that offers only ``rvs``: a value is coded by the seed that draws it."""

    ordered = False
    _SEEDS = 2**31 - 1

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution

    def value(self, code: float) -> Any:
        return self.distribution.rvs(random_state=np.random.RandomState(int(code)))

    def code_at(self, positions: Floats) -> Floats:
        return np.round(positions * self._SEEDS)

    def position(self, codes: Floats) -> Floats:
        return codes / self._SEEDS

    def nearest(self, value: Any) -> float | None:
        return None

    def signature(self) -> Hashable:
        return id(self.distribution)


class Product(ABC):
    """Every combination of the values of some dimensions."""

    @property
    @abstractmethod
    def axes(self) -> Iterable[Dimension]:
        """The dimensions, in the order of a point's codes."""

    @cached_property
    def size(self) -> float:
        """The number of points; infinite for a continuous space."""
        return math.prod(float(dimension.size) for dimension in self.axes)

    @property
    def is_grid(self) -> bool:
        """Whether every dimension was given as a list."""
        return all(isinstance(dimension, Choice) for dimension in self.axes)

    def points(self) -> Iterator[Point]:
        """Yield every point of a finite space, the last dimension changing fastest."""
        return product(*(dimension.codes() for dimension in self.axes))


def as_dimension(name: str, values: Any) -> Dimension:
    """Read a list, a SciPy frozen distribution or an Optuna distribution."""
    if any(base.__module__ == "optuna.distributions" for base in type(values).__mro__):
        return _from_optuna(values)
    if hasattr(values, "rvs"):
        return _from_scipy(name, values)
    if isinstance(values, np.ndarray) and values.ndim != 1:
        raise ValueError(f"The values of {name!r} must be a flat array, got shape {values.shape}.")
    if isinstance(values, str | bytes) or not isinstance(values, Sequence | np.ndarray):
        several = isinstance(values, Iterable) and not isinstance(values, str | bytes | dict)
        remedy = "Wrap them in list()" if several else f"For a single value write [{values!r}]"
        raise TypeError(
            f"The values of {name!r} must be a list or a distribution, got {values!r}. {remedy}."
        )
    if len(values) == 0:
        raise ValueError(f"The list of values for {name!r} is empty. Add one, or drop the key.")
    return Choice(list(values))


def _from_optuna(given: Any) -> Dimension:
    if hasattr(given, "choices"):
        return Choice(given.choices)
    integer = isinstance(given.low, int)
    return Range(given.low, given.high, log=given.log, step=given.step, integer=integer)


def _from_scipy(name: str, given: Any) -> Dimension:
    if not all(hasattr(given, method) for method in ("ppf", "cdf", "support")):
        return Draws(given)
    if getattr(given, "numargs", 0):
        raise TypeError(f"The distribution of {name!r} needs its arguments, as in randint(1, 10).")
    low, high = map(float, given.support())
    if not low <= high:
        raise ValueError(
            f"The distribution of {name!r} holds no values. Check its arguments: "
            "randint(low, high), loguniform(low, high), uniform(start, width)."
        )
    kind = getattr(getattr(given, "dist", None), "name", None)
    if kind in ("uniform", "randint"):
        return Range(low, high, integer=kind == "randint", closed=kind == "randint")
    # A shifted loguniform is no longer uniform in the logarithm.
    unshifted = low > 0 and math.isclose(given.ppf(0.5), math.sqrt(low * high))
    if kind in ("loguniform", "reciprocal") and unshifted:
        return Range(low, high, log=True, closed=False)
    return Quantiles(given)
