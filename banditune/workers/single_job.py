"""One job with a time limit: a process that computes what the caller's own thread would."""

import pickle
from functools import partial
from typing import Any

import joblib

from banditune.support.process_state import RandomState
from banditune.support.warning import warn
from banditune.workers import copying
from banditune.workers.calls import BaseWorkers, Job, Raised, Setting, attempt
from banditune.workers.processes import ProcessWorkers
from banditune.workers.protocol import Lost


class SingleWorker(BaseWorkers):
    """Runs tasks on a copy of the user's modules, and with the caller's global random state.

    If a task needs something that cannot be copied, it and all later ones run in the caller.
    """

    def __init__(self, job: Job, setting: Setting, backend: joblib.ParallelBackendBase) -> None:
        super().__init__(1)
        self._job = job
        self._process: ProcessWorkers | None = None
        call = partial(_call_as_in_caller, job)
        try:
            self._process = ProcessWorkers(call, setting, 1, backend, copying.ModulePickler)
        except pickle.PicklingError as error:
            self._fall_back(error.__cause__)

    def submit(self, ticket: int, task: Any, limit: float | None = None) -> None:
        self._tasks[ticket] = task
        if self._process:
            self._process.submit(ticket, (task, RandomState()), limit)

    def _wait(self, timeout: float | None) -> None:
        if not self._process:
            [ticket] = self._tasks
            self._ended[ticket] = self._job(self._tasks.pop(ticket))
            return
        try:
            ended = self._process.collect(timeout)
        except (Exception, copying.NotCopied) as error:
            # The job's own errors come as results, so the worker could not load or run it.
            self._fall_back(error)
            self._wait(timeout)
            return
        for ticket, result in ended:
            if not isinstance(result, Lost):
                result, state = result
                state.restore()
            self._end(ticket, result)

    def cancel(self, ticket: int) -> None:
        super().cancel(ticket)
        if self._process:
            self._process.cancel(ticket)

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None

    def _fall_back(self, cause: BaseException | None) -> None:
        self.close()
        warn(
            f"The fits need something that cannot be copied to a worker process ({cause}). They "
            "run in this process, where time_budget and fit_timeout cannot end a running fit. To "
            "have the limits kept, create that object inside the fit."
        )


def _call_as_in_caller(job: Job, message: tuple[Any, RandomState]) -> tuple[Any, RandomState]:
    """Run a task from the given random state, and return its result with the state that it left."""
    task, state = message
    state.restore()
    result = attempt(job, task)
    if copying.missed:
        raise copying.NotCopied(copying.missed[0])
    if isinstance(result, Raised) and isinstance(result.error, SystemExit):
        raise result.error
    return result, RandomState()
