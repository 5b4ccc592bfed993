"""Workers on Dask distributed. Imported only under joblib's "dask" back end."""

import threading
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import cloudpickle
from distributed import KilledWorker, WorkerPlugin, get_worker

from banditune.workers.backends import CallbackWorkers, call_in_process
from banditune.workers.calls import Job, Setting
from banditune.workers.protocol import Lost

_loading = threading.Lock()


class _Resident(WorkerPlugin):
    """Keeps the job on a worker.

    Dask hands a plugin once to every worker, also to one that joins or restarts later. Scattered
    data would be thinned to one copy by the memory manager, and lost with that copy's worker.
    """

    def __init__(self, job: Job, setting: Setting) -> None:
        self._held: Any = cloudpickle.dumps((job, setting))

    def load(self) -> tuple[Job, Setting]:
        # On first use, since imports in the worker's event loop would stall its heartbeat.
        with _loading:
            if isinstance(self._held, bytes):
                self._held = cloudpickle.loads(self._held)
        return self._held


class _Placed(NamedTuple):
    task: Any
    address: str | None


def _fit(name: str, task: Any) -> Any:
    resident: Any = get_worker().plugins[name]
    job, setting = resident.load()
    return call_in_process(job, setting, task)


class DaskWorkers(CallbackWorkers):
    """Runs tasks through the back end's client.

    Dask reruns the tasks of a dead worker by itself, and gives up on one that has seen several
    die. That may be the culprit's neighbour, so it is blamed only once it has done the same alone.
    """

    def __init__(self, job: Job, setting: Setting, size: int, backend: Any) -> None:
        super().__init__(size)
        self._client, self._options = backend.client, backend.submit_kwargs
        self._name = f"banditune-{uuid.uuid4().hex}"
        self._held_back: dict[int, Any] = {}
        self._suspects: dict[int, Any] = {}
        self._on_trial: int | None = None
        self._places: dict[int, str] = {}
        self._abandoned: list[Any] = []
        with ExitStack() as stack:
            self._client.register_plugin(_Resident(job, setting), name=self._name)
            stack.callback(self._client.unregister_worker_plugin, self._name)
            stack.enter_context(backend.retrieval_context())
            self._stack = stack.pop_all()

    def submit(self, ticket: int, task: Any, limit: float | None = None) -> None:
        self._held_back[ticket] = task
        self._dispatch()

    def submit_to(self, place: int, ticket: int, task: Any, limit: float | None = None) -> None:
        """Like `submit`, on the worker that had this place before, for as long as it lives."""
        threads = self._client.nthreads()
        if threads and self._places.get(place) not in threads:
            taken = Counter(self._places.values())
            self._places[place] = min(threads, key=lambda name: taken[name] / threads[name])
        self.submit(ticket, _Placed(task, self._places.get(place)), limit)

    def _dispatch(self) -> None:
        if self._on_trial in self._running:
            return
        self._on_trial = None
        if not self._suspects:
            for ticket in list(self._held_back):
                super().submit(ticket, self._held_back.pop(ticket))
        elif not self._running:
            self._on_trial, task = self._suspects.popitem()
            super().submit(self._on_trial, task)

    def _start(self, task: Any, announce: Callable[[Any], None]) -> Any:
        options, bare = {"pure": False, **self._options}, task
        if isinstance(task, _Placed):
            options, bare = (
                options | {"workers": task.address, "allow_other_workers": True},
                task.task,
            )
        future = self._client.submit(_fit, self._name, bare, **options)
        future.add_done_callback(lambda _: announce(None))
        return future, task, self.now()

    def _wait(self, timeout: float | None) -> None:
        self._dispatch()
        super()._wait(timeout)

    def _finish(self, ticket: int, handle: Any, announced: Any) -> None:
        future, task, start = handle
        try:
            self._ended[ticket] = future.result()
        except KilledWorker:
            if ticket == self._on_trial:
                reason = "The fit killed every Dask worker that ran it."
                self._ended[ticket] = Lost(reason, self.now() - start)
            else:
                self._suspects[ticket] = task

    def cancel(self, ticket: int) -> None:
        self._held_back.pop(ticket, None)
        self._suspects.pop(ticket, None)
        if ticket in self._running:
            # Dask takes a cancelled task's thread to be free, and would queue others behind it.
            future, _, _ = self._running[ticket][1]
            self._abandoned.append(future)
        super().cancel(ticket)

    def close(self) -> None:
        with self._stack:
            super().close()
            self._client.cancel(self._abandoned)
