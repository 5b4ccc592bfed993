"""Runs fits in this process, in worker processes, on threads or on a cluster."""

import os
import socket

import joblib
from joblib.parallel import (
    LokyBackend,
    MultiprocessingBackend,
    SequentialBackend,
    ThreadingBackend,
    get_active_backend,
)

from banditune.workers.backends import BackendWorkers, InlineWorkers, ThreadWorkers
from banditune.workers.calls import Job, Setting
from banditune.workers.processes import ProcessWorkers
from banditune.workers.protocol import Lost, Workers
from banditune.workers.single_job import SingleWorker

__all__ = ["Lost", "Workers", "open_workers", "overlaps_in_process"]


def open_workers(
    job: Job, n_jobs: int | None, *, killable: bool = False, must_kill: bool = False
) -> Workers:
    """Return the workers that `n_jobs` and ``joblib.parallel_config`` ask for.

    `job` holds the data, and is called with each task. If `killable`, even a single job runs
    outside the caller's thread, so that it can be left or ended. `must_kill` does the same, but
    refuses a back end that cannot end a task.
    """
    backend, _ = get_active_backend()
    n_jobs = joblib.Parallel(n_jobs=n_jobs).n_jobs
    size = backend.effective_n_jobs(n_jobs)
    killable = killable or must_kill
    # Exact types, since other libraries derive their cluster back ends from joblib's own.
    kind = type(backend)
    # Inside a joblib worker these two are joblib's default, and not the user's choice.
    nested = kind in (ThreadingBackend, SequentialBackend) and bool(backend.nesting_level)
    setting = Setting.here(*backend.get_nested_backend())

    if kind in (LokyBackend, MultiprocessingBackend) or (nested and killable):
        if size == 1:
            return SingleWorker(job, setting, backend) if killable else InlineWorkers(job)
        return ProcessWorkers(job, setting, size, backend)
    if must_kill:
        raise ValueError(
            f"fit_timeout needs a back end that can end a running fit, which joblib's "
            f"{kind.__name__} cannot. Drop fit_timeout, or use the default back end, 'loky'."
        )
    if kind.__name__ == "DaskDistributedBackend":
        from banditune.workers.cluster import DaskWorkers

        return DaskWorkers(job, setting, size, backend)
    if kind is ThreadingBackend and (size > 1 or killable):
        return ThreadWorkers(job, setting, size)
    if size == 1:
        return InlineWorkers(job)
    return BackendWorkers(job, setting, size, backend)


def overlaps_in_process(n_jobs: int | None) -> bool:
    """Whether the workers that `open_workers` gives may run several tasks in one process."""
    backend, _ = get_active_backend()
    if type(backend).__name__ == "DaskDistributedBackend":
        processes = backend.client.run(lambda: (socket.gethostname(), os.getpid()))
        return sum(backend.client.nthreads().values()) > len(set(processes.values()))
    n_jobs = joblib.Parallel(n_jobs=n_jobs).n_jobs
    return type(backend) is ThreadingBackend and backend.effective_n_jobs(n_jobs) > 1
