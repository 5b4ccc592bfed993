"""Workers that cannot end a fit: the caller's own thread, other threads, any joblib back end."""

import queue
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import joblib
from joblib.parallel import BatchedCalls

from banditune.workers.calls import BaseWorkers, Job, Setting, attempt_within


class InlineWorkers(BaseWorkers):
    """Runs each task in the caller's thread, when its result is asked for."""

    def __init__(self, job: Job) -> None:
        super().__init__(1)
        self._job = job

    def _wait(self, timeout: float | None) -> None:
        ticket = next(iter(self._tasks))
        self._ended[ticket] = self._job(self._tasks.pop(ticket))


class CallbackWorkers(BaseWorkers):
    """Workers that report the end of a task from another thread. Limits are ignored."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._reports: queue.SimpleQueue[tuple[int, object, Any]] = queue.SimpleQueue()

    def _callback(self, ticket: int) -> Callable[[Any], None]:
        """Return the function to call when this ticket's present task ends."""
        task = self._tasks[ticket]
        return lambda report: self._reports.put((ticket, task, report))

    def _wait(self, timeout: float | None) -> None:
        reports = []
        with suppress(queue.Empty):
            reports.append(
                self._reports.get(timeout=timeout and min(timeout, threading.TIMEOUT_MAX))
            )
            while True:
                reports.append(self._reports.get_nowait())
        for ticket, task, report in reports:
            # A cancelled task still reports, and its ticket may have gone to another by then.
            if self._tasks.get(ticket) is task:
                self._end(ticket, report)


class ThreadWorkers(CallbackWorkers):
    """A thread for each task, so that an abandoned fit holds up no other, nor Python's exit."""

    def __init__(self, job: Job, setting: Setting, size: int) -> None:
        super().__init__(size)
        self._call = partial(attempt_within, setting.in_thread, job)

    def submit(self, ticket: int, task: Any, limit: float | None = None) -> None:
        call = self._tasks[ticket] = partial(self._call, task)
        report = self._callback(ticket)
        threading.Thread(target=lambda: report(call()), daemon=True).start()


class BackendWorkers(CallbackWorkers):
    """Any registered joblib back end. Its interface keeps no state, so each task takes the job."""

    def __init__(self, job: Job, setting: Setting, size: int, backend: Any) -> None:
        super().__init__(size)
        within = (
            setting.in_thread if getattr(backend, "uses_threads", False) else setting.in_process
        )
        self._call = partial(attempt_within, within, job)
        self._backend = backend
        self._handles: dict[int, Any] = {}
        with ExitStack() as stack:
            # Entering a Parallel is what configures a back end with the user's options.
            stack.enter_context(joblib.Parallel(n_jobs=size, backend=backend))
            backend.start_call()
            stack.callback(backend.stop_call)
            stack.enter_context(backend.retrieval_context())
            self._stack = stack.pop_all()

    def submit(self, ticket: int, task: Any, limit: float | None = None) -> None:
        batch = BatchedCalls([(self._call, (task,), {})], self._backend.get_nested_backend())
        self._tasks[ticket] = batch
        self._handles[ticket] = self._backend.submit(batch, callback=self._callback(ticket))

    def _end(self, ticket: int, report: Any) -> None:
        handle = self._handles.pop(ticket)
        if self._backend.supports_retrieve_callback:
            [result] = self._backend.retrieve_result_callback(report)
        else:
            [result] = self._backend.retrieve_result(handle)
        super()._end(ticket, result)

    def close(self) -> None:
        super().close()
        with self._stack:
            # Only cancelled tasks still have a handle.
            if self._handles:
                self._handles.clear()
                self._backend.abort_everything(ensure_ready=False)
