"""Calls a job outside the caller's thread, and brings back its result or its exception."""

import time
import traceback
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Self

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


def attempt_within(context: Callable[[], AbstractContextManager[None]], job: Job, task: Any) -> Any:
    """Like `attempt`, within `Setting.in_thread` or `Setting.in_process`."""
    with context():
        return attempt(job, task)


class BaseWorkers(ABC):
    """Keeps track of the outstanding tasks, and of the results that await collection."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._tasks: dict[int, Any] = {}
        self._ended: dict[int, Any] = {}

    @abstractmethod
    def _wait(self, timeout: float | None) -> None:
        """Wait at most `timeout` seconds, and call `_end` for each task that has ended."""

    def _end(self, ticket: int, result: Any) -> None:
        del self._tasks[ticket]
        self._ended[ticket] = result

    def now(self) -> float:
        return time.monotonic()

    def submit(self, ticket: int, task: Any, limit: float | None = None) -> None:
        self._tasks[ticket] = task

    def collect(
        self, timeout: float | None = None, muted: Collection[int] = ()
    ) -> list[tuple[int, Any]]:
        start, left = self.now(), None
        while self._tasks and not self._ended and left != 0:
            left = None if timeout is None else max(timeout - (self.now() - start), 0)
            self._wait(left)
        for ticket, end in self._ended.items():
            if isinstance(end, Raised) and ticket in muted:
                self._ended[ticket] = Lost(end.trace, 0.0)
        # Results go out before an exception does, so that the caller can save them.
        returned = [ticket for ticket, end in self._ended.items() if not isinstance(end, Raised)]
        if self._ended and not returned:
            raised = self._ended.pop(next(iter(self._ended)))
            if raised.error.__traceback__ is None:
                raised.error.__cause__ = WorkerTraceback(f"\n{raised.trace}")
            raise raised.error
        return [(ticket, self._ended.pop(ticket)) for ticket in returned]

    def cancel(self, ticket: int) -> None:
        self._tasks.pop(ticket, None)
        self._ended.pop(ticket, None)

    def close(self) -> None:
        for ticket in [*self._tasks, *self._ended]:
            self.cancel(ticket)
