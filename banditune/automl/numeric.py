"""A table as one number for each cell, which is what the checks for copies and leaks look at."""

import pickle
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from banditune.support.arrays import Floats
from banditune.tables.frames import Column, read_columns
from banditune.tables.reading import DROPPED, Table

# Of a sparse matrix, only this many of the fullest columns are made dense.
SPARSE_COLUMNS = 50


def numeric_columns(X: Any, kinds: dict[Any, str], table: Table | None = None) -> dict[Any, Floats]:
    """Return each column's numbers, times or codes, with NaN for gaps.

    What the `table` holds of `X` already is not read again.
    """
    features = {name: index for index, name in enumerate(table.names if table else ())}
    columns, unread = {}, []
    for place, (name, kind) in enumerate(kinds.items()):
        label = f"x{place}" if isinstance(name, int) else str(name)
        index = features.get(f"{label}_days" if kind == "date" else label)
        if table is None or index is None:
            unread.append(place)
        else:
            values, n_levels = table.values[:, index], table.levels[index]
            # A gap is the last of a column's levels.
            columns[name] = np.where(values == n_levels - 1, np.nan, values) if n_levels else values
    if issparse(X):
        unread = sorted(unread, key=np.bincount(X.indices, minlength=len(kinds)).item)
        unread = unread[-SPARSE_COLUMNS:]
    names = list(kinds)
    for place, column in zip(unread, read_columns(_safe_indexing(X, unread, axis=1)), strict=True):
        columns[names[place]] = _numbers(column, kinds[names[place]])
    return columns


def numeric_rows(X: Any, columns: dict[Any, Floats], kinds: dict[Any, str]) -> Floats:
    """Return the `columns` that tell a row from its copies, side by side."""
    rows = [
        values
        for name, values in columns.items()
        # The user's families may keep an identifier, in which even copies differ.
        if kinds[name] == "date"
        or (kinds[name] != DROPPED and ((values % 1).any() or not pd.Index(values).is_unique))
    ]
    if issparse(X):
        # A random projection tells apart the rows that differ only in the other columns.
        rows.append(X @ np.random.default_rng(0).normal(size=len(kinds)))
    return np.transpose(rows)


def _numbers(column: Column, kind: str) -> Floats:
    if kind == "date":
        # A guess at the format is good enough to find the order.
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(column.values, errors="coerce", utc=True)
        return np.asarray((times - times.min()).total_seconds())
    if column.values.dtype != object:
        return np.where(np.isinf(column.values), np.nan, column.values)
    cells = pd.Series(column.values, dtype=object)
    try:
        rows, values = pd.factorize(cells)
    except TypeError:
        # Cells such as arrays cannot be hashed.
        rows, values = pd.factorize(cells.map(pickle.dumps, "ignore"))
    # Codes in the order of first occurrence would follow the order of the rows.
    codes = np.where(values == "", np.nan, np.random.default_rng(0).permutation(len(values)))
    return np.append(codes, np.nan)[rows]
