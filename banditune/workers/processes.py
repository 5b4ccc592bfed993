"""The default workers: processes on this machine, each of which can be ended alone."""

import math
import os
import sys
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

import cloudpickle
import joblib

from banditune.workers import parcel, pool
from banditune.workers.calls import BaseWorkers, Job, Setting
from banditune.workers.protocol import Lost

# A death shows at once as a closed pipe, unless a fit's child holds the pipe open. Then it is
# noticed within this time.
POLL_SECONDS = 0.25
# One death before a task begins is chance, such as an idle worker timing out. This many are not.
MAX_FALSE_STARTS = 3
# About what a new interpreter takes to start. A spare is started this long before a fit's limit.
SPARE_SECONDS = 1.5


@dataclass
class _ProcessTask:
    place: int
    message: bytes
    limit: float
    began: float = math.inf
    false_starts: int = 0

    def is_near_limit(self, now: float) -> bool:
        return now - self.began > max(self.limit - SPARE_SECONDS, self.limit / 2)


class ProcessWorkers(BaseWorkers):
    """Gives each task a process to itself, and replaces the processes that die."""

    def __init__(
        self,
        job: Job,
        setting: Setting,
        size: int,
        backend: joblib.ParallelBackendBase,
        pickler: type[parcel.ArrayPickler] = parcel.ArrayPickler,
    ) -> None:
        super().__init__(size)
        self._caps = pool.thread_caps(backend, size)
        environ = os.environ | self._caps
        self._surroundings = os.getcwd(), list(sys.path), environ, sys.getrecursionlimit()
        self._places = range(size)
        self._workers: dict[int, pool.Worker] = {}
        try:
            # Hiring first lets the processes start while the data is being written.
            self._hire()
            self._parcel = parcel.Parcel((job, setting), pickler)
        except BaseException:
            self._release()
            raise

    def submit(self, ticket: int, task: Any, limit: float | None = None) -> None:
        self._hire()
        busy = {other.place for other in self._tasks.values()}
        free = (place for place in self._workers if place not in busy)
        # A worker that has the job, or else the one hired first, which is likeliest to be ready.
        self.submit_to(max(free, key=lambda p: self._workers[p].has_job), ticket, task, limit)

    def submit_to(self, place: int, ticket: int, task: Any, limit: float | None = None) -> None:
        """Like `submit`, in the idle process with this number, which may hold earlier work."""
        self._hire()
        limit = math.inf if limit is None else limit
        self._tasks[ticket] = _ProcessTask(place, cloudpickle.dumps(task), limit)
        # A worker without the job may still be starting, and a write to it could block.
        if self._workers[place].has_job:
            self._send(ticket)

    def cancel(self, ticket: int) -> None:
        task = self._tasks.get(ticket)
        if task and task.place in self._workers and self._workers[task.place].has_job:
            self._workers.pop(task.place).kill()
        super().cancel(ticket)

    def close(self) -> None:
        super().close()
        self._release()
        self._parcel.close()

    def _hire(self) -> None:
        for place in self._places:
            if place not in self._workers:
                self._workers[place] = pool.hire(self._caps, may_fork=len(self._places) == 1)

    def _release(self) -> None:
        for place in list(self._workers):
            pool.release(self._workers.pop(place))

    def _send(self, ticket: int) -> None:
        task = self._tasks[ticket]
        worker = self._workers[task.place]
        parcel.flush(self._parcel.writers)
        try:
            if not worker.has_job:
                worker.has_job = True
                worker.connection.recv_bytes()  # READY
                worker.connection.send(self._surroundings)
                self._parcel.send(worker.connection, worker.process.pid)
            worker.connection.send_bytes(task.message)
        except EOFError, OSError:
            self._on_death(ticket)

    def _wait(self, timeout: float | None) -> None:
        self._hire()
        tasks = self._tasks.values()
        left = min(task.began + task.limit for task in tasks) - self.now()
        pause = min(POLL_SECONDS, left, math.inf if timeout is None else timeout)
        ready = wait([self._workers[task.place].connection for task in tasks], max(pause, 0))
        now = self.now()
        for ticket, task in list(self._tasks.items()):
            worker = self._workers[task.place]
            if worker.connection in ready and worker.has_job:
                self._read(ticket)
            elif worker.connection in ready:
                self._send(ticket)
            elif now >= task.began + task.limit:
                self._workers.pop(task.place).kill()
                self._end(ticket, Lost.at_limit(task.limit, now - task.began))
            elif not (worker.process.is_alive() or worker.connection.poll()):
                self._on_death(ticket)
            elif not worker.is_fork and task.is_near_limit(now):
                pool.release(pool.hire(self._caps, may_fork=False))

    def _read(self, ticket: int) -> None:
        """Take the time at which the task began, or else its result."""
        task = self._tasks[ticket]
        try:
            message = self._workers[task.place].connection.recv_bytes()
        except EOFError, OSError:
            self._on_death(ticket)
            return
        if task.began == math.inf:
            task.began = cloudpickle.loads(message)
        else:
            self._end(ticket, cloudpickle.loads(message))

    def _on_death(self, ticket: int) -> None:
        """Blame the task of a dead worker if it had begun; otherwise the next worker gets it."""
        task = self._tasks[ticket]
        worker = self._workers.pop(task.place)
        how = worker.kill()
        if task.began < math.inf:
            hint = ", which often means that memory ran out" if how == "SIGKILL" else ""
            reason = f"The worker process died during the fit with {how}{hint}."
            self._end(ticket, Lost(reason, self.now() - task.began))
        elif not worker.is_reused:  # Any number of warm workers may prove out of date, and exit.
            task.false_starts += 1
        if task.false_starts >= MAX_FALSE_STARTS:
            raise RuntimeError(
                f"Worker processes keep dying before they start to fit, the last with {how}. "
                "Check that memory suffices and that the estimators can be unpickled in a new "
                "process, or use joblib.parallel_config(backend='threading')."
            )
