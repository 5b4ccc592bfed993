"""The content of arrays, frames and sparse matrices, apart from how memory holds it."""

import hashlib
import sys
from typing import Any

import numpy as np
from scipy import sparse

# Arrays are hashed in pieces of this size, so that reordering one takes no memory to speak of.
CHUNK_BYTES = 2**22


def describe_data(obj: Any) -> tuple[Any, ...] | None:
    """Return simpler values that determine a data container, or None for anything else."""
    if isinstance(obj, np.ma.MaskedArray):
        return "masked", obj.data, np.ma.getmaskarray(obj)
    if isinstance(obj, np.ndarray | np.generic):
        return "array", obj.shape, _values(np.asarray(obj))
    if sparse.issparse(obj):
        return obj.format, obj.shape, *_sparse(obj.tocsr())
    # A library that is not imported has no objects here.
    if (pandas := sys.modules.get("pandas")) and (parts := _pandas(pandas, obj)):
        return "pandas", *parts
    if polars := sys.modules.get("polars"):
        if isinstance(obj, polars.DataFrame):
            return "polars", obj.get_columns()
        if isinstance(obj, polars.Series):
            exact = obj.dtype.is_numeric() and not obj.null_count()
            return "polars", obj.name, str(obj.dtype), obj.to_numpy() if exact else obj.to_list()
    return None


def _values(array: np.ndarray) -> Any:
    if array.dtype.names:
        # The padding between fields holds arbitrary bytes.
        return [(name, array[name]) for name in array.dtype.names]
    if array.dtype.hasobject:
        return array.ravel().tolist()
    digest = hashlib.sha256(array.dtype.str.encode())
    rows = np.atleast_1d(array)
    step = max(CHUNK_BYTES // max(rows[:1].nbytes, 1), 1)
    for start in range(0, len(rows), step):
        digest.update(rows[start : start + step].tobytes())
    return digest.digest()


def _sparse(matrix: Any) -> tuple[Any, ...]:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix.data, matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)


def _pandas(pandas: Any, obj: Any) -> tuple[Any, ...] | None:
    if isinstance(obj, pandas.DataFrame):
        return obj.columns, obj.index, [_column(pandas, column) for _, column in obj.items()]
    if isinstance(obj, pandas.Series):
        return obj.name, obj.index, _column(pandas, obj)
    if isinstance(obj, pandas.Index):
        return list(obj.names), _column(pandas, obj)
    return None


def _column(pandas: Any, column: Any) -> Any:
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    values = column.array
    if isinstance(column.dtype, pandas.CategoricalDtype):
        return values.categories, values.ordered, values.codes
    if isinstance(column.dtype, pandas.DatetimeTZDtype):
        return str(column.dtype), values.tz_convert(None).to_numpy()
    return str(column.dtype), values.to_numpy(dtype=object, na_value=None)
