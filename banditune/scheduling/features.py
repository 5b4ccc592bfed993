"""Points as the models of score and cost see them."""

from dataclasses import dataclass

import numpy as np

from banditune.space.dimensions import Choice, Dimension, is_number
from banditune.space.region import Region
from banditune.support.arrays import TINY, Floats, Ints

# The variance of a feature that is uniform between 0 and 1.
UNIT_VARIANCE = 1 / 12


@dataclass(frozen=True)
class Points:
    """Points of one region: their codes, and their features for the models."""

    codes: Floats
    features: Floats


class PointEncoder:
    """Makes features of the points of some branches, from every axis but `skipped`.

    An ordered dimension gives its position, and any other list an indicator for each value. Each
    branch has columns of its own, which are at the centre for the points of the others.

    Attributes
    ----------
    owners : ndarray of int
        The parameter behind each feature.
    """

    def __init__(self, regions: dict[int, Region], skipped: int | None = None) -> None:
        self._dimensions = {
            (branch, axis): dimension
            for branch, region in regions.items()
            for axis, dimension in enumerate(region.dimensions)
            if axis != skipped
        }
        self._widths = [_encode(d, np.zeros(0)).shape[1] for d in self._dimensions.values()]
        # Several branches also get an indicator each.
        self._branches = np.array(list(regions) if len(regions) > 1 else [])
        widths = self._widths + [1] * len(self._branches)
        self.owners: Ints = np.repeat(np.arange(len(widths)), widths)

    def __call__(self, branch: int, codes: Floats) -> Points:
        columns = [
            _encode(d, codes[:, axis]) if owner == branch else np.full((len(codes), width), 1 / 2)
            for ((owner, axis), d), width in zip(
                self._dimensions.items(), self._widths, strict=True
            )
        ]
        marks = np.tile((1 + (self._branches == branch)) / 2, (len(codes), 1))
        return Points(codes, np.hstack([*columns, marks]))


def _encode(dimension: Dimension, codes: Floats) -> Floats:
    if dimension.ordered:
        return dimension.position(codes)[:, None]
    options = np.arange(dimension.size if isinstance(dimension, Choice) else 0)
    # Two categories are then about as far apart as two thirds of a range.
    return (codes[:, None] == options) / 2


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
