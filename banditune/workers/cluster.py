"""Workers on Dask distributed. Imported only under joblib's "dask" back end."""

import threading
import uuid
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
from distributed import KilledWorker, WorkerPlugin, get_worker

from banditune.workers.backends import CallbackWorkers
from banditune.workers.calls import Job, Setting, attempt_within
from banditune.workers.protocol import Lost

_loading = threading.Lock()


class _JobPlugin(WorkerPlugin):
    """Keeps the job on a worker.

    Dask hands a plugin once to every worker, also to one that joins or restarts later. Scattered
    data would be thinned to one copy by the memory manager, and lost with that copy's worker.
    """

    def __init__(self, job: Job) -> None:
        self.job: Any = cloudpickle.dumps(job)


def _fit(name: str, task: Any) -> Any:
    plugin: Any = get_worker().plugins[name]
    # Loaded on first use, since imports in the worker's event loop would stall its heartbeat.
    with _loading:
        if isinstance(plugin.job, bytes):
            plugin.job = cloudpickle.loads(plugin.job)
    return plugin.job(task)


@dataclass
class _DaskTask:
    task: Any
    options: dict[str, Any]
    future: Any = None
    began: float = 0.0
    is_suspect: bool = False


class DaskWorkers(CallbackWorkers):
    """Runs tasks through the back end's client.

    Dask reruns the tasks of a dead worker, and gives up on one that has seen several die. Another
    task on those workers may be the cause, so a suspect is run again alone before it is blamed.
    """

    def __init__(self, job: Job, setting: Setting, size: int, backend: Any) -> None:
        super().__init__(size)
        self._client, self._options = backend.client, {"pure": False, **backend.submit_kwargs}
        self._name = f"banditune-{uuid.uuid4().hex}"
        self._addresses: dict[int, str] = {}
        self._abandoned: list[Any] = []
        plugin = _JobPlugin(partial(attempt_within, setting.in_process, job))
        with ExitStack() as stack:
            self._client.register_plugin(plugin, name=self._name)
            stack.callback(self._client.unregister_worker_plugin, self._name)
            stack.enter_context(backend.retrieval_context())
            self._stack = stack.pop_all()

    def submit(self, ticket: int, task: Any, limit: float | None = None, **options: Any) -> None:
        self._tasks[ticket] = _DaskTask(task, self._options | options)
        self._dispatch()

    def submit_to(self, place: int, ticket: int, task: Any, limit: float | None = None) -> None:
        """Like `submit`, on the worker that had this place before, for as long as it lives."""
        threads = self._client.nthreads()
        if threads and self._addresses.get(place) not in threads:
            taken = Counter(self._addresses.values())
            self._addresses[place] = min(threads, key=lambda name: taken[name] / threads[name])
        self.submit(ticket, task, workers=self._addresses.get(place), allow_other_workers=True)

    def _dispatch(self) -> None:
        waiting = [ticket for ticket, task in self._tasks.items() if task.future is None]
        if suspects := [ticket for ticket, task in self._tasks.items() if task.is_suspect]:
            waiting = suspects[:1] if len(waiting) == len(self._tasks) else []
        for ticket in waiting:
            task = self._tasks[ticket]
            task.future = self._client.submit(_fit, self._name, task.task, **task.options)
            task.began = self.now()
            task.future.add_done_callback(self._callback(ticket))

    def _wait(self, timeout: float | None) -> None:
        self._dispatch()
        super()._wait(timeout)

    def _end(self, ticket: int, future: Any) -> None:
        task = self._tasks[ticket]
        try:
            super()._end(ticket, future.result())
        except KilledWorker:
            if task.is_suspect:
                reason = "The fit killed every Dask worker that ran it."
                super()._end(ticket, Lost(reason, self.now() - task.began))
            task.future, task.is_suspect = None, True

    def cancel(self, ticket: int) -> None:
        if ticket in self._tasks and (future := self._tasks[ticket].future):
            # Dask takes a cancelled task's thread to be free, and would queue others behind it.
            self._abandoned.append(future)
        super().cancel(ticket)

    def close(self) -> None:
        with self._stack:
            super().close()
            self._client.cancel(self._abandoned)
