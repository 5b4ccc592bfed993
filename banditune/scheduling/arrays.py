"""Arrays that grow by one row at a time."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Buffer:
    """An append-only array with amortised constant-time growth; `values` is a writable view."""

    __slots__ = ("_buffer", "values")

    def __init__(self, dtype: type, *row_shape: int) -> None:
        self._buffer: NDArray[Any] = np.zeros((64, *row_shape), dtype)
        self.values = self._buffer[:0]

    @classmethod
    def of(cls, rows: NDArray[Any]) -> Self:
        """Return a column that begins with these rows."""
        column = cls(rows.dtype.type, *rows.shape[1:])
        column._buffer = np.concatenate([rows, column._buffer])
        column.values = column._buffer[: len(rows)]
        return column

    def append(self, value: ArrayLike) -> None:
        """Add one row, which invalidates earlier views."""
        size = len(self.values)
        if size == len(self._buffer):
            self._buffer = np.concatenate([self._buffer, self._buffer])
        self._buffer[size] = value
        self.values = self._buffer[: size + 1]
