"""Reads the columns of any table as numbers, dates or categories."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from banditune.space.dimensions import Floats

# The families need dense input, and this many cells take 800 MB.
MAX_DENSE_CELLS = 10**8
UNSEEN = -1.0
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")


@dataclass(frozen=True)
class Column:
    """Floats, datetimes, or objects with None for missing; `declared` if typed as categories."""

    name: Any
    values: NDArray[Any]
    declared: bool = False


def read_columns(X: Any) -> Iterator[Column]:
    """Yield the columns of a frame, an array, a sparse matrix or a list of rows."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        yield from map(_from_series, frame.iter_columns())
        return
    if issparse(X):
        if X.shape[0] * X.shape[1] > MAX_DENSE_CELLS:
            raise ValueError(
                f"The portfolio needs dense data, and a sparse matrix of shape {X.shape} is too "
                "large for that. Reduce it with TruncatedSVD, or search models that take it as is."
            )
        X = X.toarray()
    table = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if table.ndim != 2:
        raise ValueError(f"The portfolio needs rows and columns, got data of shape {table.shape}.")
    for index, values in enumerate(table.T):
        if values.dtype.kind in "biuf":
            yield Column(index, values.astype(float))
        else:
            yield Column(index, _objects([None if _is_missing(v) else v for v in values.tolist()]))


def _is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA is neither equal nor different.
    return (value == value) is not True and (value == value) is not np.True_


def _objects(values: list[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def _from_series(series: Any) -> Column:
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return Column(series.name, np.asarray(series.cast(nw.Float64).to_numpy(), float))
    if dtype == nw.Duration:
        return Column(series.name, np.asarray(series.to_numpy() / np.timedelta64(1, "s"), float))
    if dtype == nw.Datetime:
        naive = series.dt.replace_time_zone(None) if dtype.time_zone else series
        return Column(series.name, naive.to_numpy().astype("datetime64[s]"))
    values = _objects(series.to_list())
    values[series.is_null().to_numpy()] = None
    return Column(series.name, values, dtype in (nw.Categorical, nw.Enum))


class Reader:
    """Learns from training rows what one column holds, and turns such a column into floats.

    Attributes
    ----------
    levels : dict or None
        For a column of categories, the code of each, in an order that no dtype affects.
    """

    def __init__(self, column: Column) -> None:
        self.levels: dict[str | None, float] | None = None
        self._is_date = column.values.dtype.kind == "M"
        if column.values.dtype != object:
            return
        present = [value for value in column.values if value is not None]
        if not column.declared and all(isinstance(value, Number | np.bool_) for value in present):
            return
        self._is_date = bool(present) and all(map(_is_date, present))
        if not self._is_date:
            names: list[str | None] = [*sorted(set(map(_level, present))), None]
            self.levels = {name: float(code) for code, name in enumerate(names)}

    def read(self, column: Column) -> Floats:
        """Return an array of shape (n_rows, n_features): one feature, or a few for a date."""
        values = column.values
        if self.levels is not None:
            names = (None if v is None or v != v else _level(v) for v in values.tolist())
            return np.array([self.levels.get(name, UNSEEN) for name in names])[:, None]
        try:
            if self._is_date:
                return _date_features(values)
            numbers = values.astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {column.name!r} held {'dates' if self._is_date else 'numbers'} in the "
                f"training rows, but not here ({error}). Give the whole column one type."
            ) from error
        return np.where(np.isfinite(numbers), numbers, np.nan)[:, None]


def _level(value: Any) -> str:
    """Name a category; a missing value elsewhere in the column may have turned 3 into 3.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _is_date(value: Any) -> bool:
    return isinstance(value, date) or (isinstance(value, str) and bool(_ISO_DATE.fullmatch(value)))


def _date_features(values: NDArray[Any]) -> Floats:
    """Return days since 1970, the day of the year, the day of the week and the hour."""
    if values.dtype.kind == "f" and np.isnan(values).all():
        values = np.full(len(values), None)
    if values.dtype == object:
        values = _objects(
            [v.replace(tzinfo=None) if isinstance(v, datetime) else v for v in values]
        )
    moments = values.astype("datetime64[s]")
    day = np.timedelta64(1, "D")
    days = (moments - np.datetime64(0, "s")) / day
    in_year = (moments - moments.astype("datetime64[Y]")) / day
    # Day 0 was a Thursday, and Monday comes first so that the weekend is one range.
    return np.column_stack([days, in_year, (np.floor(days) + 3) % 7, days % 1 * 24])
