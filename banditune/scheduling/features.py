"""Points as the models of score and cost see them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from banditune.space.dimensions import Choice, Dimension, is_number
from banditune.space.region import Key, Region
from banditune.support.arrays import TINY, Floats, Ints

# The variance of a feature that is uniform between 0 and 1.
UNIT_VARIANCE = 1 / 12


@dataclass(frozen=True)
class Points:
    """Points of one region: their codes, and their features for the models."""

    codes: Floats
    features: Floats


class PointEncoder:
    """Makes features of the points of some branches, from all axes but the `skipped` one of each.

    An ordered dimension gives its position, and any other list an indicator for each value. A
    parameter has the same columns in every branch, and they are at the centre where it is absent.

    Attributes
    ----------
    owners : ndarray of int
        The parameter behind each feature.
    """

    def __init__(self, regions: dict[int, Region], skipped: Mapping[int, int | None]) -> None:
        places: dict[Hashable, slice] = {}
        self._axes: dict[int, list[tuple[int, Dimension, slice]]] = {}
        widths, fixed = list[int](), dict[int, dict[str, int]]()
        for branch, region in regions.items():
            self._axes[branch], fixed[branch] = [], {}
            keys = region.keys or [Key("", f"{branch} {a}", 0) for a in range(len(region.axes))]
            for axis, (key, dimension) in enumerate(zip(keys, region.axes, strict=True)):
                if dimension.size == 1:
                    fixed[branch][key.name] = key.variant
                elif axis != skipped.get(branch):
                    if key not in places:
                        widths.append(_encode(dimension, np.zeros(0)).shape[1])
                        places[key] = slice(sum(widths[:-1]), sum(widths))
                    self._axes[branch].append((axis, dimension, places[key]))
        marks = _marks(list(fixed.values()))
        self._blank = np.hstack([np.full((len(regions), sum(widths)), 1 / 2), *marks])
        self._rows = {branch: row for row, branch in enumerate(regions)}
        widths += [mark.shape[1] for mark in marks]
        self.owners: Ints = np.repeat(np.arange(len(widths)), widths)

    def __call__(self, branch: int, codes: Floats) -> Points:
        features = np.tile(self._blank[self._rows[branch]], (len(codes), 1))
        for axis, dimension, place in self._axes[branch]:
            features[:, place] = _encode(dimension, codes[:, axis])
        return Points(codes, features)


def _marks(fixed: list[dict[str, int]]) -> list[Floats]:
    """Return indicators that tell branches apart, given the values that each of them fixes.

    A name that they fix at different values acts as one categorical parameter. If that leaves two
    branches alike, the branch itself is one too.
    """
    names = dict.fromkeys(name for values in fixed for name in values)
    columns = [np.array([values.get(name, -1) for values in fixed]) for name in names]
    if len({frozenset(values.items()) for values in fixed}) < len(fixed):
        columns.append(np.arange(len(fixed)))
    return [_indicators(column, np.unique(column)) for column in columns if np.ptp(column)]


def _indicators(codes: Any, options: Any) -> Floats:
    """Two categories are about as far apart as two thirds of a range."""
    return (codes[:, None] == options) / 2 + 1 / 4


def _encode(dimension: Dimension, codes: Floats) -> Floats:
    if dimension.ordered:
        return dimension.position(codes)[:, None]
    return _indicators(codes, np.arange(dimension.size if isinstance(dimension, Choice) else 0))


def log_values(region: Region, axis: int, codes: Floats) -> Floats:
    """Return the logarithm of each point's value on an axis; no limit counts as the largest."""
    dimension = region.dimensions[axis]
    if not isinstance(dimension, Choice):
        return np.log(np.maximum(codes[:, axis], TINY))
    positive = [float(v) if is_number(v) and 0 < v < np.inf else 0.0 for v in dimension.values]
    return np.log([v or max(positive) or 1.0 for v in positive])[codes[:, axis].astype(int)]


def linear_trend(seen: Points, y: Floats, weights: Floats, new: Points) -> Floats:
    """Predict by weighted ridge regression, which stays near the mean while points are few."""
    centre, level = weights @ seen.features / weights.sum(), weights @ y / weights.sum()
    centred = seen.features - centre
    weighted = centred.T * weights
    # The penalty is as strong as one more point.
    gram = weighted @ centred + UNIT_VARIANCE * np.eye(len(centre))
    return level + (new.features - centre) @ np.linalg.solve(gram, weighted @ (y - level))
