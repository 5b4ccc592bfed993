"""Checks the data, and picks the rows and the splits that the budget can use."""

from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from banditune.automatic.metric import Metric
from banditune.automl.formats import SAMPLE
from banditune.automl.tables import read_columns
from banditune.objectives.cv.auto import FOLDS, RepeatedGroupFolds, choose_splitter
from banditune.objectives.cv.folds import Folds, Rows, count_rows
from banditune.space.dimensions import Floats

Splits = list[tuple[Rows, Rows]]
# A second of the budget can learn from this many cells. A row counts as some more, and a
# character of text as one, since it must be parsed.
CELLS_A_SECOND, CELLS_A_ROW = 600_000, 14
# In a minute on one worker, splits are played until this many rows have been scored.
SCORED_ROWS = 4000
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


def read_target(y: Any, n_rows: int, *, classify: bool) -> tuple[Any, Any]:
    """Return each row's position among the classes, and those; or quantities, and None."""
    is_mixed = isinstance(y, list) and len(set(map(type, y))) > 1
    y = column_or_1d(np.asarray(y, object if is_mixed else None), warn=True)
    if len(y) != n_rows:
        raise ValueError(f"y has {len(y)} entries for {n_rows} rows of X. Pass one target a row.")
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


def read_groups(groups: Any, n_rows: int) -> Rows | None:
    """Return each row's group as a number, in the order of the groups."""
    if groups is None:
        return None
    if count_rows(groups) != n_rows:
        raise ValueError(
            f"groups has {count_rows(groups)} entries for {n_rows} rows of X. Pass one group a row."
        )
    return pd.factorize(np.ravel(groups), sort=True, use_na_sentinel=False)[0]


def most_rows(X: Any, seconds: float) -> float:
    """Return how many rows can be read and learnt from in this time."""
    sample = _safe_indexing(X, np.linspace(0, X.shape[0] - 1, SAMPLE, dtype=int))
    texts = (c.values for c in read_columns(sample) if c.values.dtype == object)
    characters = sum(len(value) for text in texts for value in text if isinstance(value, str))
    return max(CELLS_A_SECOND * seconds / (CELLS_A_ROW + X.shape[1] + characters / SAMPLE), 1000)


def choose_rows(
    X: Any,
    y: Any,
    rows: Rows,
    strata: Rows | None,
    groups: Any,
    cv: Any,
    *,
    most: float,
    seconds: float,
    fits: float,
) -> tuple[Rows, Splits, Any]:
    """Return those of `rows` to use, their splits, and the splitter that those come from.

    `strata` are the classes to spread over the folds, and `seconds` is summed over the workers.
    """
    classify, classes = strata is not None, np.zeros(len(y), int) if strata is None else strata
    if isinstance(cv, str) and cv != "auto":
        raise ValueError(f"cv must be 'auto', a number, a splitter or splits; got {cv!r}.")
    if groups is not None and (cv is None or isinstance(cv, Integral)):
        cv = RepeatedGroupFolds(check_cv(cv).get_n_splits(), 1, classify)
    given, follow_time = None, False
    if not isinstance(cv, str):
        cv = check_cv(cv, classes if classify else None, classifier=classify)
        given = Folds(X, y, list(cv.split(X, y, groups)), None, classify=False)
        follow_time = given.follow_time
    if len(rows) > most:
        rows = _thin(rows, int(most), y if classify else None, latest=follow_time)
    if given is not None:
        return rows, splits_among(rows, given.splits, len(y)), cv
    if len(rows) < 2:
        raise ValueError("Found 1 sample, and validation needs at least two rows.")
    data = rows, classes[rows], None if groups is None else groups[rows]
    splits = list(choose_splitter(*data, classify, fits).split(*data))
    # Each further split costs as much as a new arm, and is worth it only while few rows are scored.
    breadth = max(X.shape[1] * (classes.max() if classify else 1) / 500, 1)
    wanted = SCORED_ROWS * (seconds / 60 / breadth) ** (1 / 3) / len(splits[0][1])
    wanted = min(wanted, CELLS_A_SECOND * seconds / len(rows) / X.shape[1] / 2, 9 * FOLDS)
    # A repeat scores no new rows, so it is worth a third of that.
    splits = splits[
        : max(round(min(wanted, FOLDS)), 1) + FOLDS * int(max(wanted / FOLDS - 1, 0) / 3)
    ]
    return rows, splits, check_cv([(rows[train], rows[test]) for train, test in splits])


def _thin(rows: Rows, most: int, classes: Any, *, latest: bool) -> Rows:
    """Return about `most` of the rows, with some of every class, however rare."""
    shares = np.full(len(rows), most / len(rows))
    if latest:
        return rows[-most:]
    if classes is not None:
        shares = np.maximum(shares, 2 * FOLDS / np.bincount(classes[rows])[classes[rows]])
    return rows[np.random.default_rng(0).random(len(rows)) < shares]


def splits_among(rows: Rows, splits: Splits, n_rows: int) -> Splits:
    """Return splits of all the rows as positions in `rows`, without those that are left empty."""
    kept = []
    for sides in splits:
        train, test = (np.flatnonzero(np.bincount(s, minlength=n_rows)[rows]) for s in sides)
        kept += [(train, test)] if len(train) and len(test) else []
    if not kept:
        raise ValueError("No split of cv has rows of positive weight on both sides.")
    return kept


def canonical(values: Floats, metric: Metric, splits: Splits) -> Rows | None:
    """Return a tiny table's rows in an order of their own, each as often as its whole weight.

    On so few rows, a model would otherwise depend much on how the same data was written down.
    """
    y, counts = metric.y, np.ones(len(values)) if metric.weights is None else metric.weights
    if counts.sum() > TINY_ROWS or (counts % 1).any():
        return None
    sides = [np.bincount(side, minlength=len(y)) for split in splits for side in split]
    order = np.lexsort([*sides, y, *values.T])
    return np.repeat(order, counts[order].astype(int))
