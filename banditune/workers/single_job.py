"""One job with a time limit: a process that computes what the caller's own thread would."""

import pickle
import time
from collections.abc import Collection
from typing import Any

import joblib

from banditune.support.process_state import RandomState
from banditune.support.warning import warn
from banditune.workers import copying, replica
from banditune.workers.backends import InlineWorkers
from banditune.workers.calls import Job, Raised, Setting, attempt
from banditune.workers.processes import ProcessWorkers
from banditune.workers.protocol import Lost, Workers


class SingleWorker:
    """Runs tasks on a copy of the user's modules, and with the caller's global random state.

    If a task needs something that cannot be copied, it and all later ones run in the caller.
    """

    size = 1

    def __init__(self, job: Job, setting: Setting, backend: joblib.ParallelBackendBase) -> None:
        self._job = job
        self._workers: Workers
        try:
            self._workers = ProcessWorkers(_AsInCaller(job), setting, 1, backend, copying.dump)
        except pickle.PicklingError as error:
            self._stay_home(error.__cause__)

    def now(self) -> float:
        return time.monotonic()

    def submit(self, ticket: int, task: Any, limit: float | None = None) -> None:
        self._latest = ticket, task
        at_home = isinstance(self._workers, InlineWorkers)
        self._workers.submit(ticket, task if at_home else (task, RandomState()), limit)

    def collect(
        self, timeout: float | None = None, muted: Collection[int] = ()
    ) -> list[tuple[int, Any]]:
        if isinstance(self._workers, InlineWorkers):
            return self._workers.collect()
        try:
            ended = self._workers.collect(timeout)
        except (Exception, replica.NotCopied) as error:
            # The job's own errors come as results, so the worker could not load or run it.
            self._workers.close()
            self._stay_home(error)
            self.submit(*self._latest)
            return self.collect()
        return [(ticket, end if isinstance(end, Lost) else _adopt(*end)) for ticket, end in ended]

    def cancel(self, ticket: int) -> None:
        self._workers.cancel(ticket)

    def close(self) -> None:
        self._workers.close()

    def _stay_home(self, cause: BaseException | None) -> None:
        self._workers = InlineWorkers(self._job)
        warn(
            f"The fits need something that cannot be copied to a worker process ({cause}). They "
            "run in this process, where time_budget and fit_timeout cannot end a running fit. To "
            "have the limits kept, create that object inside the fit."
        )


class _AsInCaller:
    """The job, run from a given random state. Returns its result with the state that it left."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def __call__(self, order: tuple[Any, Any]) -> tuple[Any, Any]:
        task, state = order
        state.restore()
        result = attempt(self._job, task)
        if replica.missed:
            raise replica.NotCopied(replica.missed[0])
        if isinstance(result, Raised) and isinstance(result.error, SystemExit):
            raise result.error
        return result, RandomState()


def _adopt(result: Any, state: Any) -> Any:
    state.restore()
    if isinstance(result, Raised):
        result.throw()
    return result
