"""The margin by which a predicted quantity is moved to serve a metric, such as a quantile's.

Models estimate the middle of the target. A metric that prices one side higher wants a prediction
some way off it, and further off in rows where the errors are larger.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from banditune.automl.metric import Metric
from banditune.estimators.sklearn_ensembles import StagedForest as Forest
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
        # Where splits are repeated, a row counts once.
        rows, first, places = np.unique(rows, return_index=True, return_inverse=True)
        means, parts, errors = means[first], parts[first], metric.y[rows] - means[first]
        # The root keeps a few large errors from deciding the splits.
        roots = np.sqrt(abs(errors))
        # The errors on the costlier side count for more, since the two tails can differ.
        weights = np.where(errors > 0, metric.level, 1 - metric.level)
        weights *= 1 if metric.weights is None else metric.weights[rows]
        is_used = np.random.default_rng(0).permutation(len(rows)) < MOST_ROWS
        self._reader = None if isinstance(X, Table) or issparse(X) else TableReader()
        if self._reader:
            with warnings.catch_warnings(action="ignore"):
                self._reader.fit(_safe_indexing(X, rows[is_used]), roots[is_used])
        table = replace(self._table(_safe_indexing(X, rows), means), blocks=parts)
        self._encoder = Encoder(one_hot=4)
        used = self._encoder.fit_transform(table[is_used], roots[is_used])
        features = self._encoder.transform(table)
        features[is_used] = used
        self._forests, spread = list[Forest](), np.zeros(len(rows))
        for part in np.unique(parts).tolist():
            held = parts == part
            train = is_used if held[is_used].all() else is_used & ~held
            forest = Forest(
                random_state=part,
                n_estimators=TREES,
                max_features=min(MOST_FEATURES / features.shape[1], 1.0),
                min_samples_leaf=int(train.sum() ** 0.5),
            )
            self._forests.append(forest.fit(features[train], roots[train], weights[train]))
            spread[held] = forest.predict(features[held]) ** 2
        self.held_out = spread[places]

    def predict(self, X: Any, means: Floats) -> Floats:
        """Return the spread of new rows."""
        features = self._encoder.transform(self._table(X, means))
        return np.mean([forest.predict(features) ** 2 for forest in self._forests], axis=0)

    def _table(self, X: Any, means: Floats) -> Table:
        """Return the rows as a table, with the predictions as one more column."""
        if issparse(X):
            # It may be far too wide to make dense.
            return Table(means[:, None], np.array(["mean"], object), np.zeros(1, np.intp))
        table = self._reader.transform(X) if self._reader else X
        names, levels = np.append(table.names, "mean"), np.append(table.levels, 0)
        return replace(table, values=np.c_[table.values, means], names=names, levels=levels)


@dataclass(frozen=True)
class Margin:
    """Moves a predicted mean to ``mean + shift + share * |mean| + spreads * spread``.

    Attributes
    ----------
    least : float
        No prediction is lower.
    spread : Spread or None
        What predicts each row's spread, if `spreads` is not 0.
    """

    least: float
    shift: float = 0.0
    share: float = 0.0
    spreads: float = 0.0
    spread: Spread | None = None

    def add(self, means: Floats, spread: Any) -> Floats:
        """Return the predictions for rows of known spread."""
        moved = means + self.shift + self.share * abs(means) + self.spreads * spread
        return np.maximum(moved, self.least)

    def predict(self, X: Any, means: Floats) -> Floats:
        """Return the predictions for new rows."""
        return self.add(means, self.spread.predict(X, means) if self.spread else 0.0)


def find_margin(metric: Metric, means: Floats, spread: Floats, rows: Ints) -> Margin:
    """Return the margin of one term that scores best. More terms would follow a few lucky rows."""
    plain = Margin(max(metric.floor, 0.0) if metric.y.min() >= 0 else metric.floor)
    errors = metric.y[rows] - means

    def loss(margin: Margin) -> float:
        return metric.loss(margin.add(means, spread), rows)

    def best(term: str, scale: Floats) -> Margin:
        # Searching among the errors' quantiles needs no unit, and stays within their range.
        ratios = errors[scale > 0] / scale[scale > 0]

        def at(level: float) -> Margin:
            factor: dict[str, Any] = {term: float(np.quantile(ratios, level))}
            return replace(plain, **factor)

        with np.errstate(invalid="ignore"):
            found = minimize_scalar(lambda q: loss(at(q)), bounds=(0, 1), options={"xatol": 1e-3})
        return at(found.x)

    scales = {"shift": np.ones(len(rows)), "share": abs(means), "spreads": spread}
    return min([plain, *(best(term, s) for term, s in scales.items() if s.any())], key=loss)
