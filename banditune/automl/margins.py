"""The margin by which a predicted quantity is moved to serve a metric, such as a quantile's.

Models estimate the middle of the target. A metric that prices one side higher wants a prediction
some way off it, and further off in rows where the errors are larger.
"""

import math
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import issparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing

from banditune.automl.metric import FINENESS, Metric
from banditune.support.arrays import Floats, Ints
from banditune.tables.features import Encoder
from banditune.tables.reading import Table, TableReader

# A spread's forests learn from at most this many rows, which bounds their time.
MOST_ROWS = 5000
# The trees in each forest. More gain next to nothing.
TREES = 8
# A split tries at most this many features, which bounds the time on a wide table.
MOST_FEATURES = 20


class Spread:
    """Forests that predict the size of a model's error, from the row and the model's prediction.

    Attributes
    ----------
    held_out : ndarray of shape (len(rows),)
        The spread of each of the `rows` of `X`, from the forest that never saw its part.
    """

    def __init__(self, metric: Metric, X: Any, rows: Ints, means: Floats, parts: Ints) -> None:
        errors = metric.y[rows] - means
        # The root keeps a few large errors from deciding the splits.
        roots = np.sqrt(abs(errors))
        # The errors on the costlier side count for more, since the two tails can differ.
        weights = np.where(errors > 0, metric.level, 1 - metric.level)
        if metric.weights is not None:
            weights *= metric.weights[rows]
        # Where splits are repeated, a row counts once.
        _, firsts, places = np.unique(rows, return_index=True, return_inverse=True)
        used = np.random.default_rng(0).permutation(firsts)[:MOST_ROWS]
        # A sparse matrix may be far too wide to make dense, so only the prediction is used.
        steps = [Encoder()] if isinstance(X, Table) else [TableReader(), Encoder()]
        self._encoder = None if issparse(X) else make_pipeline(*steps)
        # Ranks suit the trees' single precision, whatever the target's unit.
        self._means = np.sort(means[used])
        features = np.c_[self._means.searchsorted(means)]
        if self._encoder:
            with warnings.catch_warnings(action="ignore"):
                crossed = self._encoder.fit_transform(_safe_indexing(X, rows[used]), roots[used])
                encoded = self._encoder.transform(_safe_indexing(X, rows))
            encoded[used] = crossed
            features = np.c_[encoded, features]
        self._trees, spread = [], np.zeros(len(rows))
        for part in np.unique(parts):
            train = used[parts[used] != part] if np.ptp(parts[used]) else used
            forest = RandomForestRegressor(
                TREES,
                min_samples_leaf=math.isqrt(len(train)),
                max_features=min(MOST_FEATURES, features.shape[1]),
                random_state=part,
            )
            self._trees += forest.fit(features[train], roots[train], weights[train]).estimators_
            spread[parts == part] = np.square(forest.predict(features[parts == part]))
        self.held_out = spread[firsts[places]]

    def predict(self, X: Any, means: Floats) -> Floats:
        """Return the spread of new rows."""
        ranks = self._means.searchsorted(means)
        features = np.c_[self._encoder.transform(X), ranks] if self._encoder else np.c_[ranks]
        # The forests' own checks take far longer than one row does.
        features = features.astype(np.float32)
        roots = [tree.predict(features, check_input=False) for tree in self._trees]
        return np.square(np.mean(roots, axis=0))


@dataclass(frozen=True)
class Margin:
    """Moves a prediction by `factor` times its `unit`, but never below `least`."""

    least: float
    spread: Spread | None
    unit: str
    factor: float

    def add(self, means: Floats, spread: Any) -> Floats:
        """Return the predictions for rows of known spread."""
        return np.maximum(means + self.factor * _units(means, spread)[self.unit], self.least)

    def predict(self, X: Any, means: Floats) -> Floats:
        """Return the predictions for new rows."""
        return self.add(means, self.spread and self.spread.predict(X, means))


def _units(means: Floats, spread: Any) -> dict[str, Any]:
    return {"constant": np.ones_like(means), "prediction": abs(means), "spread": spread}


def find_margin(metric: Metric, means: Floats, rows: Ints, spread: Spread, among: Any) -> Margin:
    """Return the margin in one unit that scores best. A sum of them would follow a few lucky rows.

    `among` picks these rows from those of the `spread`.
    """
    least = max(metric.floor, 0) if metric.y.min() >= 0 else metric.floor
    errors, sizes = metric.y[rows] - means, spread.held_out[among]

    def loss(margin: Margin) -> float:
        return metric.loss(margin.add(means, sizes), rows)

    def best(unit: str, scale: Floats) -> Margin:
        # Searching among the errors' quantiles needs no scale, and stays within their range.
        ratios = errors[scale > 0] / scale[scale > 0]
        margin = partial(Margin, least, spread if unit == "spread" else None, unit)
        with np.errstate(invalid="ignore"):
            found = minimize_scalar(
                lambda level: loss(margin(np.quantile(ratios, level))),
                bounds=(0, 1),
                options={"xatol": 1 / FINENESS},
            )
        return margin(np.quantile(ratios, found.x))

    margins = [best(unit, scale) for unit, scale in _units(means, sizes).items() if scale.any()]
    return min(Margin(least, None, "constant", 0), *margins, key=loss)
