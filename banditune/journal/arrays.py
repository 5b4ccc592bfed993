"""The predictions that a search keeps, saved as raw bytes in a file beside its journal."""

import math
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np


class ArrayFile:
    """An append-only file of arrays. The journal's lines say where each one lies."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def save(self, kept: dict[str, Any]) -> dict[str, Any]:
        """Append those values that are plain arrays, and return what `load` needs to find them."""
        places = {}
        with open(self._path, "ab") as file:
            for name, array in kept.items():
                if isinstance(array, np.ndarray) and not array.dtype.hasobject:
                    data = array.tobytes()
                    places[name] = [file.tell(), array.dtype.str, array.shape, zlib.crc32(data)]
                    file.write(data)
        return places

    def load(self, places: dict[str, Any]) -> dict[str, Any]:
        """Return views of the file, leaving out any array that is damaged or gone."""
        arrays = {}
        for name, (start, dtype, shape, checksum) in places.items():
            size = np.dtype(dtype).itemsize * math.prod(shape)
            data = self._bytes[start : start + size]
            if len(data) == size and zlib.crc32(data) == checksum:
                arrays[name] = np.frombuffer(data, dtype).reshape(shape)
        return arrays

    @cached_property
    def _bytes(self) -> Any:
        # It may be larger than the memory, and an empty file cannot be mapped.
        is_filled = self._path.exists() and self._path.stat().st_size
        return np.memmap(self._path, mode="r") if is_filled else b""


class InMemory:
    """Stands in for an `ArrayFile` where a record is pickled, which can hold arrays itself."""

    save = load = dict
