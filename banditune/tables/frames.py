"""Takes any table apart into columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from banditune.support.arrays import Ints

# The families need dense input, and this many cells take 800 MB.
MAX_DENSE_CELLS = 10**8
_KEPT = (str, float, int, np.bool_, Decimal, Real)


@dataclass(frozen=True)
class Column:
    """Floats, datetimes by the local clock, or objects.

    `declared` says that it is typed as categories. Datetimes in a `zone` are also given in `utc`.
    """

    name: Any
    values: NDArray[Any]
    declared: bool = False
    zone: Any = None
    utc: NDArray[Any] | None = None

    @cached_property
    def distinct(self) -> tuple[Ints, NDArray[Any]]:
        """Each row's position among the distinct texts and numbers, or -1; and those."""
        try:
            rows, values = pd.factorize(self.values.astype(object, copy=False))
        except TypeError:
            # Cells such as lists cannot be hashed.
            rows, values = pd.factorize(pd.Series(self.values).map(str, "ignore").to_numpy(object))
        return rows, _objects([v if isinstance(v, _KEPT) else str(v) for v in values])


def read_columns(X: Any) -> Iterator[Column]:
    """Yield the columns of a frame, an array, a sparse matrix or a list of rows."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        # Taking columns one by one is slow, which one row of a wide table would notice.
        dtypes = enumerate(X.dtypes if isinstance(X, pd.DataFrame) else ())
        plain = [n for n, dtype in dtypes if isinstance(dtype, np.dtype) and dtype.kind in "biuf"]
        numbers = dict(zip(plain, X.iloc[:, plain].to_numpy(float).T, strict=True)) if plain else {}
        for n, name in enumerate(frame.columns):
            yield Column(name, numbers[n]) if n in numbers else _from_series(frame.get_column(name))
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
        yield Column(index, values.astype(float if values.dtype.kind in "biuf" else object))


def _objects(values: list[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def _from_series(series: Any) -> Column:
    name, dtype = series.name, series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return Column(name, np.asarray(series.cast(nw.Float64).to_numpy(), float))
    if dtype == nw.Duration:
        return Column(name, np.asarray(series.to_numpy() / np.timedelta64(1, "s"), float))
    if dtype != nw.Datetime:
        return Column(name, _objects(series.to_list()), dtype in (nw.Categorical, nw.Enum))
    if not dtype.time_zone:
        return Column(name, _clock(series))
    # Not every zone that pandas holds can be rebuilt from its name.
    zone = getattr(getattr(series.to_native(), "dtype", None), "tz", dtype.time_zone)
    local, utc = (
        s.dt.replace_time_zone(None) for s in (series, series.dt.convert_time_zone("UTC"))
    )
    return Column(name, _clock(local), zone=zone, utc=_clock(utc))


def _clock(series: Any) -> NDArray[Any]:
    return np.asarray(series.to_numpy(), "datetime64[s]")
