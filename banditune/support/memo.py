"""A bounded cache for work that fits share, and the keys by which equal inputs find it."""

import hashlib
import io
import pickle
import threading
from collections import OrderedDict
from collections.abc import Hashable
from types import FunctionType
from typing import Any

# For each worker. Holds five folds of 100,000 rows by 100 columns, and is small beside the
# memory that fits on larger data need anyway.
CACHE_BYTES = 512 * 2**20


class Memo:
    """Keeps the values that were used last. Threads may share it, and a copy begins empty."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()

    def get(self, key: Hashable) -> Any:
        """Return the value that is kept under a key, or None."""
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def has_room(self, size: int) -> bool:
        """Whether a value of so many bytes would be kept."""
        return size <= CACHE_BYTES // 2

    def keep(self, key: Hashable, value: Any, size: int) -> None:
        """Keep a value of `size` bytes, unless its key is taken or it is too large."""
        with self._lock:
            if key in self._entries or not self.has_room(size):
                return
            self._bytes += size
            while self._bytes > CACHE_BYTES:
                self._bytes -= self._entries.popitem(last=False)[1][1]
            self._entries[key] = value, size


class _Pickler(pickle.Pickler):
    """Pickles to compare and to measure, never to load: code is named by its address."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | FunctionType) and obj is not int:
            return int, (id(obj),)
        return NotImplemented


def contents(value: Any) -> list[memoryview] | None:
    """Return the bytes that make up a value, without copying its arrays; None if it has none."""
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    try:
        _Pickler(stream, protocol=5, buffer_callback=buffers.append).dump(value)
    except Exception:
        # Handles of every kind refuse in ways of their own, and none is a fault of the arm.
        return None
    return [stream.getbuffer(), *(buffer.raw() for buffer in buffers)]


def digest(value: Any) -> bytes | None:
    """Return a key that only values with the same contents share, within this process."""
    if (parts := contents(value)) is None:
        return None
    return b"".join(hashlib.sha256(part).digest() for part in parts)
