"""Points as the models of score and cost see them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from banditune.space.dimensions import Choice, Dimension, Floats, is_number
from banditune.space.region import Region

# Two different categories are as far apart as this share of a whole range, times √2.
CATEGORY_DISTANCE = 0.5
# A sample of the rows is as far from all of them as this share of a range.
SAMPLE_DISTANCE = 0.3
# Keeps a trend flat until a few points have shown a slope across the unit cube.
RIDGE = 0.1


@dataclass(frozen=True)
class Batch:
    """Points of one region: their codes, and their features for the models."""

    codes: Floats
    features: Floats


class Encoder:
    """Makes features of every axis of a region but `skipped`.

    An ordered dimension gives its position, and any other list an indicator for each value.
    If the branch is `scouted`, a last feature marks the scores from a sample of the rows.

    Attributes
    ----------
    owners : ndarray of int
        The axis behind each feature.
    """

    def __init__(self, region: Region, skipped: int | None, *, scouted: bool) -> None:
        self._scouted = scouted
        self._dimensions = {a: d for a, d in enumerate(region.dimensions) if a != skipped}
        widths = [_encode(d, np.zeros(0)).shape[1] for d in self._dimensions.values()]
        owners = np.repeat([*self._dimensions, len(region.dimensions)], [*widths, scouted])
        self.owners: NDArray[np.intp] = owners.astype(np.intp)

    def __call__(self, codes: Floats, sampled: NDArray[np.bool_] | bool = False) -> Batch:
        columns = [_encode(d, codes[:, axis]) for axis, d in self._dimensions.items()]
        marks = np.full((int(self._scouted), len(codes)), SAMPLE_DISTANCE * sampled).T
        return Batch(codes, np.hstack([*columns, marks]))


def _encode(dimension: Dimension, codes: Floats) -> Floats:
    if dimension.ordered:
        return dimension.position(codes)[:, None]
    options = np.arange(dimension.size if isinstance(dimension, Choice) else 0)
    return CATEGORY_DISTANCE * (codes[:, None] == options)


def log_values(region: Region, axis: int, codes: Floats) -> Floats:
    """Return the logarithm of each point's value on an axis; no limit counts as the largest."""
    dimension = region.dimensions[axis]
    if not isinstance(dimension, Choice):
        return np.log(np.maximum(codes[:, axis], 1e-6))
    positive = [float(v) if is_number(v) and 0 < v < np.inf else 0.0 for v in dimension.values]
    return np.log([v or max(positive) or 1.0 for v in positive])[codes[:, axis].astype(int)]


def linear_trend(seen: Batch, y: Floats, weights: Floats, new: Batch) -> Floats:
    """Predict by weighted ridge regression, which stays near the mean while points are few."""
    centre, level = weights @ seen.features / weights.sum(), weights @ y / weights.sum()
    centred = seen.features - centre
    weighted = centred.T * weights
    gram = weighted @ centred + RIDGE * np.eye(len(centre))
    return level + (new.features - centre) @ np.linalg.solve(gram, weighted @ (y - level))
