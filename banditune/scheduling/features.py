"""Points as the models of score and cost see them."""

from dataclasses import dataclass

import numpy as np

from banditune.space.dimensions import Choice, Dimension, is_number
from banditune.space.region import Region
from banditune.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Points:
    """Points of one region: their codes, and their features for the models."""

    codes: Floats
    features: Floats


class PointEncoder:
    """Makes features of every axis of a region but `skipped`.

    An ordered dimension gives its position, and any other list an indicator for each value.

    Attributes
    ----------
    owners : ndarray of int
        The axis behind each feature.
    """

    def __init__(self, region: Region, skipped: int | None) -> None:
        self._dimensions = {a: d for a, d in enumerate(region.dimensions) if a != skipped}
        widths = [_encode(d, np.zeros(0)).shape[1] for d in self._dimensions.values()]
        self.owners: Ints = np.repeat(np.array([*self._dimensions], np.intp), widths)

    def __call__(self, codes: Floats) -> Points:
        columns = [_encode(d, codes[:, axis]) for axis, d in self._dimensions.items()]
        return Points(codes, np.hstack([codes[:, :0], *columns]))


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
        return np.log(np.maximum(codes[:, axis], 1e-6))
    positive = [float(v) if is_number(v) and 0 < v < np.inf else 0.0 for v in dimension.values]
    return np.log([v or max(positive) or 1.0 for v in positive])[codes[:, axis].astype(int)]


def linear_trend(seen: Points, y: Floats, weights: Floats, new: Points) -> Floats:
    """Predict by weighted ridge regression, which stays near the mean while points are few."""
    centre, level = weights @ seen.features / weights.sum(), weights @ y / weights.sum()
    centred = seen.features - centre
    weighted = centred.T * weights
    # The penalty is the variance of one point that is uniform on the unit interval.
    gram = weighted @ centred + np.eye(len(centre)) / 12
    return level + (new.features - centre) @ np.linalg.solve(gram, weighted @ (y - level))
