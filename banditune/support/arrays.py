"""The array types that the library's signatures use, and the length of whatever holds rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
# Positions, such as those of rows or of arms.
type Ints = NDArray[np.intp]
type Mask = NDArray[np.bool_]
# Stands in for zero where that cannot be divided by.
TINY = 1e-9


def count_rows(data: Any) -> int | None:
    """Return the length of an array, frame, sparse matrix or sequence; None for anything else."""
    if shape := getattr(data, "shape", None):
        return int(shape[0])
    if isinstance(data, str | bytes | Mapping | set) or getattr(data, "shape", None) == ():
        return None
    if hasattr(data, "__len__"):
        return len(data)
    return len(np.asarray(data)) if hasattr(data, "__array__") else None
