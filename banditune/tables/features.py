"""From a `Table` to the features that suit a family, learnt from one fold's training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import matmul
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge

from banditune.support.arrays import Floats, Ints
from banditune.tables.reading import Table

# Features that are made from the target come, for each training row, from the other four fifths.
PARTS = 5
# A level's mean target is pulled towards the overall mean as if by this many rows.
SMOOTHING = 10
# Of many classes, only the commonest get a feature from each category, and from the text.
MOST_TARGETS, MOST_TEXT_TARGETS = 8, 60
# Histogram boosting takes no more levels than this.
MOST_NATIVE = 250
# Quantiles are taken from this many rows at most.
QUANTILE_ROWS = 20_000
# A number's unit is at most half of the range between these quantiles, which outliers do not move.
BULK = (0.1, 0.9)
# Numbers are clipped here, where their squares still fit in single precision.
LARGEST = 1e15
# Scaled numbers are bent to stay under this size, so that none can swamp the others.
SOFT_LIMIT = 5
# The text's score is one feature among many, so a rough solution will do.
RIDGE_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Coded:
    """Features whose last `n_codes` are the codes of levels, for a model that splits on those."""

    values: NDArray[np.float32]
    n_codes: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[np.float32]:
        return self.values


@dataclass(repr=False, eq=False)
class Encoder(BaseEstimator):
    """Encode a `Table` for one family.

    Parameters
    ----------
    classes : int
        How many there are, or 0 for a regression.
    categories : {"native", "target", "both"}
        Levels go to the model as codes; or as their mean target and their count; or
        as both.
    one_hot : int
        Unless levels go natively, this many of a column's commonest also get a feature each.
    scale : bool
        Whether numbers are centred, scaled and softly clipped, with gaps filled and flagged.
    bins : int
        With `scale`, each number also gives this many ramps between its quantiles.
    """

    classes: int = 0
    categories: str = "target"
    one_hot: int = 0
    scale: bool = False
    bins: int = 0

    def fit(self, X: Table, y: Any) -> Self:
        """Learn the encodings."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Table, y: Any) -> Any:
        """Fit and encode, never letting the target of a row or of its block into its features."""
        targets = self._targets(y, MOST_TARGETS)
        blocks = np.arange(len(y)) if X.blocks is None else X.blocks
        parts = np.random.default_rng(0).permutation(blocks.max() + 1)[blocks] % PARTS
        codes, named = self._codes(X), X.names[X.levels > 0]
        counts = np.bincount(codes.ravel(), minlength=sum(X.levels[X.levels > 0] + 1))
        seen = self._fit_ranks(counts, X.levels[X.levels > 0] + 1)
        self.averaged_ = np.flatnonzero(
            (seen > max(self.one_hot, 2)) & (self.categories != "native")
        )
        self.means_, means = _cross_fit(
            partial(_level_means, counts), _look_up, codes[:, self.averaged_], targets, parts
        )
        ends = [*(f"mean{n}" for n in range(targets.shape[1])), "count"]
        names = [
            *X.names[X.levels == 0],
            *(f"{n}_{end}" for n in named[self.averaged_] for end in ends),
        ]
        self.text_, scores = None, list[Floats]()
        if X.terms is not None:
            targets = self._targets(y, MOST_TEXT_TARGETS)
            self.text_, *scores = _cross_fit(_term_weights, matmul, X.terms, targets, parts)
            names += [f"text_score{n}" for n in range(targets.shape[1])]
        numbers = np.hstack([X.values[:, X.levels == 0], means, *scores])
        names = self._fit_scale(numbers, names)
        hot = [f"{named[column]}_level{rank}" for column, rank in self.hot_.T]
        names += hot if self.categories == "target" else list(named)
        self.names_ = np.array(names or ["constant"], object)
        return self._assemble(numbers, codes)

    def transform(self, X: Table) -> Any:
        """Encode new rows. A level that the training rows lacked counts as missing."""
        codes = self._codes(X)
        means = _look_up(codes[:, self.averaged_], self.means_)
        scores = [] if self.text_ is None else [X.terms @ self.text_]
        return self._assemble(np.hstack([X.values[:, X.levels == 0], means, *scores]), codes)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return each feature's name. Levels are numbered from the commonest."""
        return self.names_

    def _targets(self, y: Any, most: int) -> Floats:
        """Return centred columns: the quantity, or whether a row is of each common class."""
        y = np.asarray(y)
        if self.classes:
            y = np.unique(y, return_inverse=True)[1]
            common = np.argsort(-np.bincount(y), kind="stable")
            y = y[:, None] == common[: 1 if self.classes == 2 else most]
        return np.reshape(y - y.mean(axis=0), (len(y), -1))

    @staticmethod
    def _codes(X: Table) -> Ints:
        """Number the levels of all columns in one run. Each column's first stands for unseen."""
        sizes = X.levels[X.levels > 0] + 1
        return X.values[:, X.levels > 0].astype(np.intp) + (np.cumsum(sizes) - sizes + 1)

    def _fit_ranks(self, counts: Ints, sizes: Ints) -> Ints:
        """Rank each column's levels from the commonest, and return how many each has."""
        owners = np.repeat(np.arange(len(sizes)), sizes)
        ranks = np.lexsort((-counts, owners)).argsort() - (np.cumsum(sizes) - sizes)[owners]
        self.ranks_ = np.where((counts > 0) & (ranks < MOST_NATIVE), ranks, np.nan).astype("f4")
        seen = np.bincount(owners[counts > 0], minlength=len(sizes))
        is_hot = ranks < np.where(seen <= 2, 1, np.minimum(seen, self.one_hot))[owners]
        self.hot_ = np.array([owners[is_hot], ranks[is_hot]])
        return seen

    def _fit_scale(self, numbers: Floats, names: list[str]) -> list[str]:
        sample = numbers[:: -(-len(numbers) // QUANTILE_ROWS)]
        gaps = np.isnan(sample)
        sample = np.where(gaps.all(axis=0), 0, sample)
        # Models work in single precision, which a large offset or an extreme unit would defeat.
        self.centre_ = np.nanmedian(sample, axis=0)
        sample = sample - self.centre_
        deviation = np.hypot.reduce(np.nan_to_num(sample), axis=0) / np.sqrt(len(sample))
        low, high = np.nanquantile(sample, BULK, axis=0).reshape(2, -1)
        spread = np.where(high > low, np.minimum((high - low) / 2, deviation), deviation)
        self.spread_ = np.where(spread > 0, spread, 1)
        if not self.scale:
            return names
        self.flagged_ = np.flatnonzero(gaps.any(axis=0))
        ramps = []
        for column, values in enumerate(_squash(sample / self.spread_).T if self.bins else ()):
            knots = np.unique(np.quantile(values, np.linspace(0, 1, self.bins + 1)))
            if len(knots) > 2:
                ramps += [(column, *ends) for ends in zip(knots[:-1], np.diff(knots), strict=True)]
        columns, self.starts_, self.widths_ = np.array(ramps, np.float32).reshape(-1, 3).T
        self.ramped_ = columns.astype(np.intp)
        flags = [f"{names[column]}_missing" for column in self.flagged_]
        return names + flags + [f"{names[c]}_ramp{n}" for n, c in enumerate(self.ramped_)]

    def _assemble(self, numbers: Floats, codes: Ints) -> Any:
        parts = [
            ((numbers - self.centre_) / self.spread_).clip(-LARGEST, LARGEST).astype(np.float32)
        ]
        if self.scale:
            scaled = _squash(parts[0])
            ramps = ((scaled[:, self.ramped_] - self.starts_) / self.widths_).clip(0, 1) - 0.5
            parts = [scaled, np.isnan(numbers[:, self.flagged_]), ramps]
        ranks = self.ranks_[codes]
        if self.categories != "target" and codes.shape[1]:
            return Coded(np.hstack([*parts, ranks], dtype=np.float32), codes.shape[1])
        features = np.hstack([*parts, ranks[:, self.hot_[0]] == self.hot_[1]], dtype=np.float32)
        return features if features.shape[1] else np.zeros((len(features), 1), np.float32)


def _cross_fit(
    learn: Callable[..., Floats], apply: Callable[..., Floats], X: Any, targets: Floats, parts: Ints
) -> tuple[Floats, Floats]:
    """Return what all the rows teach, and each row's features as the other parts have them."""
    learnt = learn(X, targets)
    crossed = np.zeros((len(parts), apply(X[:1], learnt).shape[1]))
    for part in range(PARTS):
        if (held := parts == part).any() and not held.all():
            crossed[held] = apply(X[held], learn(X[~held], targets[~held]))
    return learnt, crossed


def _level_means(counts: Ints, codes: Ints, targets: Floats) -> Floats:
    """Return a row for each level: its smoothed mean of each target, and the log of its count."""
    seen, centred = codes.ravel(), targets - targets.mean(axis=0)
    sums = [np.bincount(seen, t.repeat(codes.shape[1]), len(counts)) for t in centred.T]
    sizes = np.bincount(seen, minlength=len(counts))
    return np.column_stack([*(sums / (sizes + SMOOTHING)), np.log1p(counts)])


def _look_up(codes: Ints, means: Floats) -> Floats:
    return means[codes].reshape(len(codes), codes.shape[1] * means.shape[1])


def _term_weights(terms: Any, targets: Floats) -> Floats:
    model = Ridge(solver="sparse_cg", tol=RIDGE_TOLERANCE, fit_intercept=False)
    return np.atleast_2d(model.fit(terms, targets).coef_).T


def _squash(scaled: NDArray[Any]) -> NDArray[Any]:
    """Fill gaps, and bend large values towards the limit."""
    filled = np.nan_to_num(scaled)
    return filled / np.hypot(1, filled / SOFT_LIMIT)
