"""A pipeline's leading steps, fitted once a fold and kept in a bounded cache."""

import hashlib
import io
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from copy import deepcopy
from types import FunctionType
from typing import Any, NamedTuple

import cloudpickle
from sklearn.pipeline import Pipeline

# For each worker. Holds five folds of 100,000 rows by 100 columns, and is small beside the
# memory that fits on larger data need anyway.
CACHE_BYTES = 512 * 2**20

# Rows that are only transformed, never fitted on, by what they are for.
Others = dict[str, Any]
# The training rows, their targets and the other rows.
Data = tuple[Any, Any, Others]


class _Entry(NamedTuple):
    """The fitted steps up to some depth, the pickled `Data` that they give, and the bytes of both.

    Unlike `deepcopy`, a pickle keeps a frame's memory order, on which a score's last bits depend.
    """

    steps: tuple[Any, ...]
    data: bytes
    size: int


def is_divisible(model: Any, params: dict[str, Any], *, routed: bool) -> bool:
    """Whether fitting the steps one by one, with `params` for the last, is what `fit` does."""
    if type(model) is not Pipeline or len(model.steps) < 2:
        return False
    # The pipeline transforms these parameters, or refuses to if they are not its default ones.
    transformed = model.transform_input or ()
    if transformed and transformed != Pipeline([]).transform_input:
        return False
    # Callbacks set on a pipeline are called by its own `fit`.
    if getattr(model, "_skl_callbacks", None):
        return False
    name, last = model.steps[-1]
    targets = (key.partition("__") for key in params)
    own = all(step == name and argument not in transformed for step, _, argument in targets)
    return (not params if routed else own) and hasattr(last, "fit")


def _fit_transform(step: Any, train: Any, y: Any, others: Others) -> Data:
    """Fit one step as a pipeline would, and transform the other rows."""
    if step is None or step == "passthrough":
        return train, y, others
    # Never `fit` and `transform` in place of `fit_transform`: a target encoder would leak.
    if hasattr(step, "fit_transform"):
        train = step.fit_transform(train, y)
    else:
        train = step.fit(train, y).transform(train)
    return train, y, {name: step.transform(X) for name, X in others.items()}


class PrefixCache:
    """Fitted steps by content, so that equal steps are shared across arms and families."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return PrefixCache, ()

    def transform(
        self, steps: list[Any], fold: Hashable, load: Callable[[], Data], *, lend: bool
    ) -> tuple[tuple[Any, ...], Data]:
        """Return the fitted steps and the caller's own transformed rows.

        `load` gives the raw rows of `fold`, and is called only if needed. With `lend`, the steps
        may be the cache's own, and must not be used.
        """
        keys = _keys(steps, fold)
        with self._lock:
            depth = max((d for d, key in enumerate(keys, 1) if key in self._entries), default=0)
            if depth:
                self._entries.move_to_end(keys[depth - 1])
                entry = self._entries[keys[depth - 1]]
        # Rows are copied going in and coming out, since any step may write to its input.
        fitted = () if not depth else entry.steps if lend else deepcopy(entry.steps)
        data = pickle.loads(entry.data) if depth else load()
        for index in range(depth, len(steps)):
            data = _fit_transform(steps[index], *data)
            fitted = (*fitted, steps[index])
            if index < len(keys):
                self._keep(keys[index], fitted, data)
        return fitted, data

    def _keep(self, key: Hashable, steps: tuple[Any, ...], data: Data) -> None:
        buffers: list[pickle.PickleBuffer] = []
        pickled = _pickle((steps, data), buffers.append)
        size = len(pickled or b"") + sum(memoryview(buffer).nbytes for buffer in buffers)
        if pickled is None or size > CACHE_BYTES // 2:
            return
        entry = _Entry(deepcopy(steps), cloudpickle.dumps(data, protocol=5), size)
        with self._lock:
            if key in self._entries:
                return
            self._bytes += size
            while self._bytes > CACHE_BYTES:
                self._bytes -= self._entries.popitem(last=False)[1].size
            self._entries[key] = entry


def _keys(steps: list[Any], fold: Hashable) -> list[Hashable]:
    """Identify each run of unfitted leading steps, as far as they can be pickled."""
    keys: list[Hashable] = []
    digest = hashlib.blake2b()
    for step in steps:
        if (pickled := _pickle(step)) is None:
            break
        digest.update(pickled)
        keys.append((fold, digest.digest()))
    return keys


class _Pickler(pickle.Pickler):
    """Pickles to compare and to measure, never to load: code is named by its address."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | FunctionType) and obj is not int:
            return int, (id(obj),)
        return NotImplemented


def _pickle(value: Any, buffer_callback: Any = None) -> bytes | None:
    stream = io.BytesIO()
    try:
        _Pickler(stream, protocol=5, buffer_callback=buffer_callback).dump(value)
    except Exception:
        # Handles of every kind refuse in ways of their own, and none is a fault of the arm.
        return None
    return stream.getvalue()
