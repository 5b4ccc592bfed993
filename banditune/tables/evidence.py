"""Cheap tests of whether the target depends on a column, and of whether that is an identifier."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from banditune.support.arrays import Floats

# With no more distinct values than this, a column is neither text nor an identifier.
MANY_VALUES = 20
# An identifier differs in this share of its rows, which leaves room for a few copied rows.
DISTINCT_SHARE = 0.95
# About the chance that a test passes on noise in any column. It is too rare to raise scores.
FALSE_ALARMS = 1e-3
# What is sorted is out of order at most this share as often as it would be by chance.
DISORDER = 0.1
# A sorted target tells little if chance would put it out of order no more often than this.
LEAST_SLIPS = 4
# Values that lie this many units apart would often coincide, unless they were dealt out in turn.
SERIAL_STEP = 3

ID_NAME = re.compile(r"(?i:(^|[\W_])(u?u?id|key|row_?names?)$|^(unnamed: 0|index)$)|[a-z]I[dD]$")
_TIME_NAME = re.compile(
    r"(?i)(?<![a-z])(t|yr|year|quarter|month|week|day|date|hour|time(stamp|step)?|step|period)s?"
    r"(?![a-z])"
)
IDENTIFIER = (
    "is dropped as an identifier, though the target depends on it, as on a row number in a file "
    "sorted by the target. If it is a time or a quantity, convert it to dates, or to numbers that "
    "are not whole."
)
EITHER = (
    "could be an identifier, or a time or quantity. The target depends on it, so it is used. "
    "If it is an identifier, drop it, or expected_score_ will be too high."
)


class Evidence:
    """Tests the columns of one table against its target, whose quantities are floats."""

    def __init__(self, y: Any, n_columns: int) -> None:
        y = np.ravel(y)
        self._y = y if y.dtype.kind == "f" else pd.factorize(y, sort=True)[0]
        self._level = FALSE_ALARMS / n_columns

    def depends_on(self, *features: NDArray[Any], rows: Any = slice(None)) -> bool:
        """Whether the target of these rows depends on any of the features."""
        chances = [_independence(feature, self._y[rows]) for feature in features]
        return min(chances) * len(chances) < self._level

    def judge(self, name: Any, numbers: Floats, *, is_code: bool) -> tuple[bool, str | None]:
        """Return whether to use numbers that may be identifiers, and a warning or None.

        An identifier shows three signs: it is named as one, it counts the rows, and the target is
        sorted along it. Numbers that the target depends on are used with a warning if they show one
        sign, and dropped if they show more. `is_code` says that they were written like ``A-17``.
        """
        if (np.floor(numbers) < numbers).any():
            return True, None
        # Each value counts once, since the rows that share an identifier often share a target.
        cells = pd.Series(numbers).dropna()
        firsts = cells.drop_duplicates().sort_values()
        if len(firsts) <= MANY_VALUES:
            return True, None
        values, rows = firsts.to_numpy(), firsts.index.to_numpy()
        y, steps = self._y[rows], np.diff(values)
        is_time = bool(_TIME_NAME.search(str(name)))
        is_named = bool(ID_NAME.search(str(name))) and not is_time
        is_distinct = len(values) >= DISTINCT_SHARE * len(cells)
        is_sorted = (is_distinct or is_named or is_code) and _is_sorted(y, steps)
        if is_time:
            return True, EITHER if is_sorted else None
        # A few values can all differ by luck, so they must lie closer.
        widest = min(SERIAL_STEP, len(values) / MANY_VALUES)
        is_serial = np.median(steps) <= widest * math.gcd(*map(int, np.unique(steps)))
        if not (is_sorted or (is_distinct and (is_named or is_serial))):
            return not is_code or self._follows(values, y), None
        if not (is_sorted or self._follows(values, y)):
            return False, None
        signs = [is_named, is_serial or _is_monotone(rows), is_sorted]
        return (False, IDENTIFIER) if signs.count(True) > 1 else (True, EITHER)

    def _follows(self, values: Floats, y: NDArray[Any]) -> bool:
        """Whether the target follows sorted values: in a trend, a bend, or a season."""
        trend = stats.kendalltau(values, y).pvalue
        chances = [trend, _independence(values, y), _independence(y[:-1], y[1:])]
        return any(chance < self._level for chance in chances)


def _is_sorted(y: NDArray[Any], steps: Floats) -> bool:
    """Whether equal targets stand together, or quantities ascend as a sorted sample does."""
    counts = np.unique(y, return_counts=True)[1]
    slips = np.count_nonzero(np.diff(y)) - (len(counts) - 1)
    by_chance = len(y) - counts @ counts / len(y) - (len(counts) - 1)
    if by_chance > LEAST_SLIPS and slips <= DISORDER * by_chance:
        return True
    if not (y.dtype.kind == "f" and _is_monotone(y)):
        return False
    # In a sorted sample, neighbouring slopes mostly differ twofold. Along a curve they do not.
    slopes = np.abs(np.diff(y)) / steps
    return bool(np.median(np.abs(np.diff(slopes)) - np.minimum(slopes[1:], slopes[:-1])) >= 0)


def _is_monotone(values: NDArray[Any]) -> bool:
    """Whether the values rise, or fall, with few steps the other way."""
    steps = np.diff(values)
    fewer, more = sorted([np.sum(steps > 0), np.sum(steps < 0)])
    return bool(more > LEAST_SLIPS and fewer <= DISORDER * (fewer + more) / 2)


def _independence(one: NDArray[Any], other: NDArray[Any]) -> float:
    """Return the p-value of a G-test on the bins of both. Pearson's is misled by rare classes."""
    counts = stats.contingency.crosstab(_bins(one), _bins(other)).count
    return float(stats.chi2_contingency(counts, lambda_="log-likelihood").pvalue)


def _bins(values: NDArray[Any]) -> NDArray[Any]:
    """Group n values by rank into about n^(1/4) bins. Missing ones get a bin of their own."""
    codes, distinct = pd.factorize(values, sort=True)
    n_bins = math.isqrt(math.isqrt(len(values)))
    if len(distinct) <= 2 * n_bins:
        return codes
    counts = np.bincount(codes[codes >= 0])
    middles = (np.cumsum(counts) - counts / 2) / counts.sum()
    return np.append((middles * n_bins).astype(np.intp), -1)[codes]
