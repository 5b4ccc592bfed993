"""Workers that cannot end a fit: the caller's own thread, other threads, any joblib back end."""

import queue
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import joblib
from joblib.parallel import BatchedCalls

from banditune.workers.calls import Collector, Job, Setting, attempt


class InlineWorkers:
    """Runs each task in the caller's thread, when its result is asked for."""

    size = 1

    def __init__(self, job: Job) -> None:
        self._job = job
        self._tasks: dict[int, Any] = {}

    def now(self) -> float:
        return time.monotonic()

    def submit(self, ticket: int, task: Any, limit: float | None = None) -> None:
        self._tasks[ticket] = task

    def collect(
        self, timeout: float | None = None, muted: Collection[int] = ()
    ) -> list[tuple[int, Any]]:
        if not self._tasks:
            return []
        ticket = next(iter(self._tasks))
        return [(ticket, self._job(self._tasks.pop(ticket)))]

    def cancel(self, ticket: int) -> None:
        self._tasks.pop(ticket, None)

    def close(self) -> None:
        self._tasks.clear()


class CallbackWorkers(Collector):
    """Workers that announce the end of a task from another thread. Limits are ignored."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._news: queue.SimpleQueue[tuple[int, object, Any]] = queue.SimpleQueue()
        # The mark tells a task from an abandoned one that had the same ticket.
        self._running: dict[int, tuple[object, Any]] = {}

    @abstractmethod
    def _start(self, task: Any, announce: Callable[[Any], None]) -> Any:
        """Start a task and return a handle to it."""

    def _finish(self, ticket: int, handle: Any, announced: Any) -> None:
        self._ended[ticket] = announced

    def submit(self, ticket: int, task: Any, limit: float | None = None) -> None:
        mark = object()
        handle = self._start(task, lambda announced: self._news.put((ticket, mark, announced)))
        self._running[ticket] = mark, handle

    def _wait(self, timeout: float | None) -> None:
        news = []
        with suppress(queue.Empty):
            news.append(self._news.get(timeout=timeout and min(timeout, threading.TIMEOUT_MAX)))
            while True:
                news.append(self._news.get_nowait())
        for ticket, mark, announced in news:
            if ticket in self._running and self._running[ticket][0] is mark:
                self._finish(ticket, self._running.pop(ticket)[1], announced)

    def cancel(self, ticket: int) -> None:
        self._running.pop(ticket, None)
        self._ended.pop(ticket, None)

    def close(self) -> None:
        for ticket in [*self._running, *self._ended]:
            self.cancel(ticket)


class ThreadWorkers(CallbackWorkers):
    """A thread for each task, so that an abandoned fit holds up no other, nor Python's exit."""

    def __init__(self, job: Job, setting: Setting, size: int) -> None:
        super().__init__(size)
        self._call = partial(_call_in_thread, job, setting)

    def _start(self, task: Any, announce: Callable[[Any], None]) -> None:
        threading.Thread(target=lambda: announce(self._call(task)), daemon=True).start()


class BackendWorkers(CallbackWorkers):
    """Any registered joblib back end. Its interface keeps no state, so each task takes the job."""

    def __init__(self, job: Job, setting: Setting, size: int, backend: Any) -> None:
        super().__init__(size)
        call = _call_in_thread if getattr(backend, "uses_threads", False) else call_in_process
        self._call = partial(call, job, setting)
        self._backend = backend
        self._abandoned = False
        with ExitStack() as stack:
            # Entering a Parallel is what configures a back end with the user's options.
            stack.enter_context(joblib.Parallel(n_jobs=size, backend=backend))
            backend.start_call()
            stack.callback(backend.stop_call)
            stack.enter_context(backend.retrieval_context())
            self._stack = stack.pop_all()

    def _start(self, task: Any, announce: Callable[[Any], None]) -> Any:
        batch = BatchedCalls([(self._call, (task,), {})], self._backend.get_nested_backend())
        return self._backend.submit(batch, callback=announce)

    def _finish(self, ticket: int, handle: Any, announced: Any) -> None:
        if self._backend.supports_retrieve_callback:
            [self._ended[ticket]] = self._backend.retrieve_result_callback(announced)
        else:
            [self._ended[ticket]] = self._backend.retrieve_result(handle)

    def cancel(self, ticket: int) -> None:
        self._abandoned |= ticket in self._running
        super().cancel(ticket)

    def close(self) -> None:
        super().close()
        with self._stack:
            if self._abandoned:
                self._abandoned = False
                self._backend.abort_everything(ensure_ready=False)


def _call_in_thread(job: Job, setting: Setting, task: Any) -> Any:
    with setting.in_thread():
        return attempt(job, task)


def call_in_process(job: Job, setting: Setting, task: Any) -> Any:
    """Return the job's result or a `Raised`, in a process that also serves others."""
    with setting.in_process():
        return attempt(job, task)
