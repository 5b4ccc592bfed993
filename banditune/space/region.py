"""A branch as the scheduler sees it: numbers only."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from banditune.space.dimensions import Dimension, Point, Product, with_code
from banditune.support.arrays import Ints

# To find an arm that a constraint allows, this many are drawn, in batches. A finite region is
# then scanned in full, if that takes no more than some seconds.
DRAWS, BATCH, MOST_SCANNED = 50_000, 250, 1_000_000
# A proposal reads all the branches of a kin. More than this many are therefore searched apart.
MOST_KIN = 64


@dataclass(frozen=True)
class Hints:
    """What is known of a region before any fit.

    Attributes
    ----------
    starts : list of Point
        The arms to try first, in order.
    trusted : bool
        Whether the starts are known to lie near good arms.
    cost_powers : dict of int to float
        By axis, the power of a parameter's value that a fit's time is expected to follow.
    is_boosting : bool
        Whether the score peaks at some size, rather than rising with it as a forest's does.
    rate_axis : int or None
        The learning rate, if searched. The best size is inversely proportional to it.
    few_rows : bool
        Whether the data is so small that a fit is taken to be cheap, where no clock may be read.
    many_rows : bool
        Whether it is so large that one fold ranks arms well, and only a few fits can be had.
    first_cost : float
        How long the first start should take, beside those of other regions.
    is_open_ended : bool
        Whether an arm's size is not searched at all: each fit grows until its peak.
    pace : float
        If its learning rate is set by the time at hand, that rate beside other boosters'; else 0.
    """

    starts: list[Point]
    trusted: bool = False
    cost_powers: dict[int, float] = field(default_factory=dict)
    is_boosting: bool = False
    rate_axis: int | None = None
    few_rows: bool = False
    many_rows: bool = False
    first_cost: float = 1
    is_open_ended: bool = False
    pace: float = 0


class Key(NamedTuple):
    """Names an axis. The dicts of a family share a parameter that has one name and one range."""

    family: str
    name: str
    variant: int


def find_kin(regions: Sequence[Region]) -> Ints:
    """Number the branches so that those linked by a shared parameter, which varies, are equal."""
    kin, holders = np.arange(len(regions)), dict[Key, int]()
    for branch, region in enumerate(regions):
        for key, dimension in zip(region.keys, region.dimensions, strict=False):
            if dimension.size > 1:
                kin[kin == kin[branch]] = kin[holders.setdefault(key, branch)]
    return np.where(np.bincount(kin)[kin] > MOST_KIN, np.arange(len(regions)), kin)


def _any_point(point: Point) -> bool:
    return True


@dataclass(frozen=True)
class Region(Product):
    """The arms of one branch.

    Attributes
    ----------
    size_axis : int or None
        The parameter that counts rounds or epochs, if training to one value also gives the scores
        of all lower ones. Arms that differ only in it lie on one learning *curve*.
    rows : int
        The size of a training fold, if an arm can be trained on fewer rows.
    is_watchable : bool
        Whether a fit can be scored as it trains, and ended early.
    keys : list of Key
        One for each axis. With none, no parameter is shared with another region.
    allows : callable
        Whether a point may be fitted. `size` counts the others too.
    """

    dimensions: list[Dimension]
    find_hints: Callable[[], Hints]
    size_axis: int | None = None
    rows: int = 0
    is_watchable: bool = field(default=False, kw_only=True)
    keys: Sequence[Key] = field(default=(), kw_only=True)
    allows: Callable[[Point], bool] = _any_point

    @property
    def axes(self) -> list[Dimension]:
        return self.dimensions

    @cached_property
    def hints(self) -> Hints:
        """Worked out on first use, since a listed grid needs none."""
        return self.find_hints()

    @cached_property
    def n_parameters(self) -> int:
        """How many parameters vary."""
        return sum(dimension.size > 1 for dimension in self.dimensions)

    @property
    def is_constrained(self) -> bool:
        """Whether some points may be ruled out."""
        return self.allows is not _any_point

    @property
    def is_empty(self) -> bool:
        """Whether no point can be found that is allowed."""
        return self.is_constrained and self.example is None

    @cached_property
    def example(self) -> Point | None:
        """Some point that is allowed, if one can be found."""
        return next(self.draws(np.random.default_rng(0)), None)

    def points(self) -> Iterator[Point]:
        return filter(self.allows, super().points())

    def draws(self, rng: np.random.Generator) -> Iterator[Point]:
        """Yield the allowed points among many drawn at random, and then among those listed."""

        def drawn() -> Iterator[Point]:
            for _ in range(math.ceil(min(DRAWS, self.size) / BATCH)):
                columns = [d.code_at(rng.random(BATCH)).tolist() for d in self.dimensions]
                yield from zip(*columns, strict=True)

        listed = super().points() if self.size <= MOST_SCANNED else ()
        return filter(self.allows, chain(drawn(), listed))

    def curve_of(self, point: Point) -> Point:
        """Return what the points of one curve have in common."""
        axis = self.size_axis
        return point if axis is None else point[:axis] + point[axis + 1 :]

    def size_of(self, point: Point) -> int:
        """Return the rounds or epochs at a point; 1 without a size axis."""
        axis = self.size_axis
        return 1 if axis is None else int(self.dimensions[axis].value(point[axis]))

    @cached_property
    def largest_size(self) -> int:
        """The most rounds or epochs that the space allows."""
        sizes = self.dimensions[self.size_axis or 0]
        return int(sizes.value(sizes.code_at(np.ones(1))[0]))

    def rate_of(self, point: Point) -> float:
        """Return the learning rate at a point; 1 if it is not searched."""
        axis = self.hints.rate_axis
        return 1.0 if axis is None else float(self.dimensions[axis].value(point[axis]))

    def with_nearest(self, point: Point, axis: int, value: float) -> Point:
        """Return a point with one parameter as near to a value as the space allows."""
        code = self.dimensions[axis].nearest_codes(np.array([value])).item()
        return with_code(point, axis, code)

    def with_size(self, point: Point, size: float) -> Point:
        """Return the point on the same curve that is nearest to a size."""
        axis = self.size_axis
        return (
            point if axis is None else self.with_nearest(point, axis, min(size, self.largest_size))
        )
