"""One call of a job away from the caller: what it takes along, and how its end comes back."""

import time
import traceback
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import cloudpickle
import joblib
import numpy as np
import sklearn

from banditune.workers.protocol import Lost

Job = Callable[[Any], Any]


@dataclass(frozen=True)
class Setting:
    """The caller's state that a fit would see had it run in the caller's thread."""

    config: dict[str, Any]
    float_errors: dict[str, Any]
    filters: list[Any]
    nested_backend: joblib.ParallelBackendBase
    nested_jobs: int | None

    @classmethod
    def here(cls, backend: joblib.ParallelBackendBase, n_jobs: int | None) -> Self:
        """Read the current thread's setting, with the joblib back end that the fits are to use."""
        float_errors = {**np.geterr(), "call": np.geterrcall()}
        return cls(sklearn.get_config(), float_errors, list(warnings.filters), backend, n_jobs)

    @contextmanager
    def in_thread(self) -> Iterator[None]:
        """Apply the parts that each thread has for itself."""
        with (
            sklearn.config_context(**self.config),
            np.errstate(**self.float_errors),
            joblib.parallel_config(self.nested_backend, n_jobs=self.nested_jobs),
        ):
            yield

    @contextmanager
    def in_process(self) -> Iterator[None]:
        """Apply all of it."""
        with self.in_thread(), warnings.catch_warnings():
            warnings.filters = list(self.filters)
            yield


class WorkerTraceback(Exception):
    """Shows where in a worker an exception was raised."""


@dataclass(frozen=True)
class Raised:
    """Stands in for the result of a call that raised."""

    error: BaseException
    trace: str

    def throw(self) -> NoReturn:
        """Raise the error here, showing where it was first raised."""
        if self.error.__traceback__ is None:
            self.error.__cause__ = WorkerTraceback(f"\n{self.trace}")
        raise self.error

    def __reduce__(self) -> tuple[Any, ...]:
        # An exception with a constructor of its own often pickles and then fails to load.
        error = self.error
        try:
            cloudpickle.loads(cloudpickle.dumps(error))
        except Exception:
            error = RuntimeError(f"{type(error).__name__}: {error}")
        return Raised, (error, self.trace)


def attempt(function: Callable[..., Any], *args: Any) -> Any:
    """Return a call's result, or a `Raised`."""
    try:
        return function(*args)
    except BaseException as error:
        return Raised(error, traceback.format_exc())


class Collector(ABC):
    """The caller's side of workers that run by themselves."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._ended: dict[int, Any] = {}

    def now(self) -> float:
        return time.monotonic()

    @abstractmethod
    def _wait(self, timeout: float | None) -> None:
        """Wait at most `timeout` seconds for news, and put what has ended in `_ended`."""

    def collect(
        self, timeout: float | None = None, muted: Collection[int] = ()
    ) -> list[tuple[int, Any]]:
        start = self.now()
        while not self._ended:
            left = None if timeout is None else max(timeout - (self.now() - start), 0)
            self._wait(left)
            if left == 0:
                break
        for ticket in muted:
            if isinstance(end := self._ended.get(ticket), Raised):
                self._ended[ticket] = Lost(end.trace, 0.0)
        # Results go out before an exception does, so that the caller can save them.
        results = [(t, end) for t, end in self._ended.items() if not isinstance(end, Raised)]
        if self._ended and not results:
            self._ended.pop(next(iter(self._ended))).throw()
        for ticket, _ in results:
            del self._ended[ticket]
        return results
