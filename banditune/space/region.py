"""A branch as the scheduler sees it: numbers only."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from banditune.space.dimensions import Dimension, Point, Product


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
        Whether the data is so small that the best of many arms is largely the luckiest.
    many_rows : bool
        Whether it is so large that one fold ranks arms well, and only a few fits can be had.
    """

    starts: list[Point]
    trusted: bool = False
    cost_powers: dict[int, float] = field(default_factory=dict)
    is_boosting: bool = False
    rate_axis: int | None = None
    few_rows: bool = False
    many_rows: bool = False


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
    """

    dimensions: list[Dimension]
    find_hints: Callable[[], Hints]
    size_axis: int | None = None
    rows: int = 0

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

    def curve_of(self, point: Point) -> Point:
        """Return what the points of one curve have in common."""
        axis = self.size_axis
        return point if axis is None else point[:axis] + point[axis + 1 :]

    def size_of(self, point: Point) -> int:
        """Return the rounds or epochs at a point; 1 without a size axis."""
        axis = self.size_axis
        return 1 if axis is None else int(self.dimensions[axis].value(point[axis]))
