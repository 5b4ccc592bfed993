"""Checks the data, and picks the rows and the splits that the budget can use."""

import math
from collections.abc import Sized
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from banditune.automl.metric import Metric
from banditune.objectives.cv.auto import FOLDS, MOST_REPEATS, RepeatedGroupFolds, choose_splitter
from banditune.objectives.cv.folds import Folds
from banditune.support.arrays import Floats, Ints, count_rows
from banditune.support.warning import warn
from banditune.tables.frames import Column, read_columns
from banditune.tables.reading import LONGEST_TEXT

Splits = list[tuple[Ints, Ints]]
# A second of the budget can learn from this many cells. A character of text counts as one.
CELLS_A_SECOND = 600_000
# Whatever its width, a row costs as much as this many more cells.
CELLS_A_ROW = 14
# No table is thinned below this many rows. As many show what its text costs.
LEAST_ROWS = 1000
# In a minute on one worker, splits are played until this many rows have been scored.
SCORED_ROWS, MINUTE = 4000, 60
# Beyond this many columns times classes, fits are dearer and fewer splits are played.
BROAD = 500
# A repeat of the folds scores no new rows, so it counts as this many times as dear.
REPEAT_PRICE = 3
# A table of up to this many rows is put in a fixed order, with whole weights as repeated rows.
TINY_ROWS = 100


def as_table(X: Any) -> Any:
    """Return a frame or an array of two dimensions, given those, rows or records."""
    X = [X] if type(X) is dict and not any(map(np.ndim, X.values())) else X
    if isinstance(X, list | tuple) and X and isinstance(X[0], dict):
        return pd.DataFrame(list(X))
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.LazyFrame):
        X = (frame := frame.collect()).to_native()
    if isinstance(frame, nw.DataFrame) and min(frame.shape):
        return X
    if isinstance(X, list | tuple):
        X = np.array(X, object)
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    return X if issparse(X) else np.asarray(X)


def _check_length(values: Any, n_rows: int, name: str, entry: str) -> None:
    if (n := count_rows(values)) != n_rows:
        raise ValueError(f"{name} has {n} entries for {n_rows} rows of X. Pass one {entry} a row.")


def read_target(y: Any, n_rows: int, *, classify: bool) -> tuple[Any, Any]:
    """Return each row's position among the classes, and those; or quantities, and None."""
    is_mixed = isinstance(y, list) and len(set(map(type, y))) > 1
    y = column_or_1d(np.asarray(y, object if is_mixed else None), warn=True)
    _check_length(y, n_rows, "y", "target")
    if gaps := int(pd.isna(y).sum()):
        raise ValueError(f"Input y contains NaN or None in {gaps} rows. Drop those rows.")
    if not classify:
        return check_array(y, ensure_2d=False, dtype=float, input_name="y"), None
    codes, classes = pd.factorize(y, sort=True)
    if classes.dtype == object and len(set(map(type, classes))) == 1 and np.isscalar(classes[0]):
        classes = classes if isinstance(classes[0], str) else np.array(classes.tolist())
    if classes.dtype.kind == "f":
        check_classification_targets(check_array(y, ensure_2d=False, input_name="y"))
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}. At least two are needed.")
    return codes, classes.astype(y.dtype) if y.dtype.kind in "US" else classes


def read_weights(weights: Any, n_rows: int) -> Floats | None:
    """Return the weights as floats, checked."""
    if weights is None:
        return None
    weights = np.full(n_rows, weights, float) if np.isscalar(weights) else np.array(weights, float)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape} for {n_rows} rows of X. "
            "Pass one weight a row."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("Each sample_weight must be finite and at least 0, and not all be zero.")
    return weights


def read_groups(groups: Any, n_rows: int) -> Ints | None:
    """Return each row's group as a number, in the order of the groups."""
    if groups is None:
        return None
    _check_length(groups, n_rows, "groups", "group")
    return pd.factorize(np.ravel(groups), sort=True, use_na_sentinel=False)[0]


def most_rows(X: Any, seconds: float, *, stays_sparse: bool = False) -> float:
    """Return how many rows can be read and learnt from in this time."""
    n_rows, cells = X.shape
    if n_rows <= LEAST_ROWS or math.isinf(seconds):
        return math.inf
    if not issparse(X):
        sample = np.random.default_rng(0).choice(n_rows, LEAST_ROWS, replace=False)
        columns = read_columns(_safe_indexing(X, sample))
        cells += sum(_new_characters(c) for c in columns if c.values.dtype == object)
    elif stays_sparse:
        cells = X.nnz / n_rows
    return max(CELLS_A_SECOND * seconds / (CELLS_A_ROW + cells), LEAST_ROWS)


def _new_characters(column: Column) -> float:
    """Return the characters, or entries of a vector, that each further row adds.

    A distinct text is read once. New ones come as often as the sample has texts that occur once.
    """
    rows, values = column.distinct
    lone = values[np.bincount(rows[rows >= 0], minlength=len(values)) == 1]
    return sum(min(len(v), LONGEST_TEXT) for v in lone if isinstance(v, Sized)) / len(rows)


def read_splits(
    cv: Any, X: Any, y: Any, strata: Ints | None, groups: Ints | None
) -> tuple[Folds | None, Any]:
    """Return the folds of a splitter or of splits, or None if they are ours to draw; and `cv`."""
    if isinstance(cv, str) and cv != "auto":
        raise ValueError(f"cv must be 'auto', a number, a splitter or splits; got {cv!r}.")
    if cv is None or isinstance(cv, str | Integral):
        return None, cv
    cv = check_cv(cv, strata, classifier=strata is not None)
    return Folds(X, y, list(cv.split(X, y, groups)), None, classify=False), cv


def thin(rows: Ints, most: float, classes: Any, *, latest: bool) -> Ints:
    """Return about `most` of the rows, with some of every class, and warn if any are left out."""
    if len(rows) <= most:
        return rows
    shares = np.full(len(rows), int(most) / len(rows))
    if classes is not None:
        shares = np.maximum(shares, 2 * FOLDS / np.bincount(classes[rows])[classes[rows]])
    is_drawn = np.random.default_rng(0).random(len(rows)) < shares
    kept = rows[-int(most) :] if latest else rows[is_drawn]
    if len(kept) < len(rows):
        warn(
            f"time_budget is too short for all {len(rows):,} rows, so the models learn from "
            f"{'the latest' if latest else 'a random'} {len(kept):,} of them. To use all, allow "
            "more time, pass time_budget=None with max_fits, or drop columns, long texts first."
        )
    return kept


def draw_splits(
    cv: Any,
    n_rows: int,
    strata: Ints | None,
    groups: Ints | None,
    copies: Ints | None,
    *,
    n_columns: int,
    seconds: float,
    fits: float,
) -> Splits:
    """Return the splits for "auto" or a number of folds. Groups, or else copies, stay together.

    `strata` are the classes to spread over the folds, and `seconds` is summed over the workers.
    """
    classify = strata is not None
    if n_rows < 2:
        raise ValueError("Found 1 sample, and validation needs at least two rows.")
    classes = np.zeros(n_rows, int) if strata is None else strata
    # The originals are split, and each copy goes where its original does.
    origins = np.arange(n_rows) if copies is None or groups is not None else copies
    originals = np.flatnonzero(origins == np.arange(n_rows))
    data = originals, classes[originals], groups
    if cv == "auto":
        splitter = choose_splitter(*data, classify, fits)
    elif groups is None:
        splitter = check_cv(cv, data[1], classifier=classify)
    else:
        splitter = RepeatedGroupFolds(check_cv(cv).get_n_splits(), 1, classify)
    splits = [(originals[train], originals[test]) for train, test in splitter.split(*data)]
    if len(originals) < n_rows:
        splits = splits_among(origins, splits, n_rows)
    if cv != "auto":
        return splits
    # Each further split costs as much as a new arm, and is worth it only while few rows are scored.
    breadth = max(n_columns * (classes.max() if classify else 1) / BROAD, 1)
    wanted = SCORED_ROWS * math.cbrt(seconds / MINUTE / breadth) / len(splits[0][1])
    wanted = min(wanted, CELLS_A_SECOND * seconds / n_rows / n_columns / 2)
    repeats = int(np.clip((wanted / FOLDS - 1) / REPEAT_PRICE, 0, MOST_REPEATS - 1))
    return splits[: max(round(min(wanted, FOLDS)), 1) + FOLDS * repeats]


def splits_among(rows: Ints, splits: Splits, n_rows: int) -> Splits:
    """Return splits of all the rows as positions in `rows`, without those that are left empty."""
    kept = []
    for sides in splits:
        train, test = (np.flatnonzero(np.bincount(s, minlength=n_rows)[rows]) for s in sides)
        if len(train) and len(test):
            kept.append((train, test))
    if not kept:
        raise ValueError("No split of cv has rows of positive weight on both sides.")
    return kept


def canonical(values: Floats, metric: Metric, splits: Splits) -> Ints | None:
    """Return a tiny table's rows in an order of their own, each as often as its whole weight.

    On so few rows, a model would otherwise depend much on how the same data was written down.
    A journal's key hashes the rows in this order.
    """
    y, counts = metric.y, np.ones(len(values)) if metric.weights is None else metric.weights
    if counts.sum() > TINY_ROWS or (counts % 1).any():
        return None
    sides = [np.bincount(side, minlength=len(y)) for split in splits for side in split]
    order = np.lexsort([*sides, y, *values.T])
    return np.repeat(order, counts[order].astype(int))
