"""The default workers: processes on this machine, each of which can be ended alone."""

import math
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

import cloudpickle
import joblib

from banditune.workers import child, files, parcel, pool
from banditune.workers.calls import Collector, Job, Setting
from banditune.workers.protocol import Lost

# A death normally shows at once as a closed pipe. If a fit's child holds the pipe open it takes
# a look at the process, which at this interval costs nothing.
PATROL_SECONDS = 0.25
# One death before a task begins is chance, such as an idle worker timing out. This many are not.
MAX_FALSE_STARTS = 3
# About what a process takes to start. A fit this near its limit has a successor made ready.
NOTICE_SECONDS = 1.5


@dataclass
class _Task:
    ticket: int
    message: bytes
    limit: float
    began: float = math.inf
    false_starts: int = 0

    @property
    def deadline(self) -> float:
        return self.began + self.limit

    def is_doomed(self, now: float) -> bool:
        return self.deadline - now < min(NOTICE_SECONDS, self.limit / 2)


@dataclass(eq=False)
class _Slot:
    worker: pool.Worker | None = None
    has_job: bool = False
    order: _Task | None = None


class ProcessWorkers(Collector):
    """Gives each task a process to itself, and replaces the processes that die."""

    def __init__(
        self,
        job: Job,
        setting: Setting,
        size: int,
        backend: joblib.ParallelBackendBase,
        dump: Callable[..., list[Any]] = parcel.dump,
    ) -> None:
        super().__init__(size)
        self._caps = pool.thread_caps(backend, size)
        self._surroundings = child.Surroundings(
            os.getcwd(), list(sys.path), {**os.environ, **self._caps}, sys.getrecursionlimit()
        )
        self._slots = [_Slot() for _ in range(size)]
        self._patrolled = self.now()
        try:
            # Hiring first lets the processes start while the data is being written.
            self._staff()
            self._parcel = parcel.Parcel((job, setting), dump)
        except BaseException:
            self._dismiss()
            raise

    def submit(self, ticket: int, task: Any, limit: float | None = None) -> None:
        self._staff()
        free = (slot for slot in self._slots if slot.order is None)
        slot = max(free, key=lambda slot: (slot.has_job, slot.worker and slot.worker.up))
        self.submit_to(self._slots.index(slot), ticket, task, limit)

    def submit_to(self, place: int, ticket: int, task: Any, limit: float | None = None) -> None:
        """Like `submit`, in the idle process with this number, which may hold earlier work."""
        self._staff()
        slot = self._slots[place]
        slot.order = _Task(ticket, cloudpickle.dumps(task), math.inf if limit is None else limit)
        self._send(slot)

    def cancel(self, ticket: int) -> None:
        self._ended.pop(ticket, None)
        for slot in self._slots:
            if slot.order and slot.order.ticket == ticket:
                self._drop_order(slot)

    def close(self) -> None:
        self._dismiss()
        self._parcel.close()

    def _staff(self) -> None:
        for slot in self._slots:
            if slot.worker is None:
                slot.worker = pool.hire(self._caps, may_fork=len(self._slots) == 1)
                self._send(slot)

    def _send(self, slot: _Slot) -> None:
        """Send the slot's task, unless the worker is still starting: a write could then block."""
        if not (slot.order and slot.worker and slot.worker.up):
            return
        connection = slot.worker.connection
        files.flush(self._parcel.writers)
        try:
            if not slot.has_job:
                slot.has_job = True
                connection.send(self._surroundings)
                self._parcel.send(connection, slot.worker.process.pid)
            connection.send_bytes(slot.order.message)
        except OSError:
            self._bury(slot)

    def _wait(self, timeout: float | None) -> None:
        self._staff()
        deadline = min((s.order.deadline for s in self._slots if s.order), default=math.inf)
        pause = min(PATROL_SECONDS, deadline - self.now(), math.inf if timeout is None else timeout)
        staffed = [(slot, slot.worker) for slot in self._slots if slot.worker]
        # An idle worker's death can wait for its next task, where false starts are counted.
        listened = [worker.connection for slot, worker in staffed if slot.order or not worker.up]
        ready = wait(listened, max(pause, 0))
        now = self.now()
        if patrol := now - self._patrolled >= PATROL_SECONDS:
            self._patrolled = now
            if any(slot.order and slot.order.is_doomed(now) for slot in self._slots):
                pool.keep_spare(self._caps, may_fork=len(self._slots) == 1)
        for slot, worker in staffed:
            if worker.connection in ready:
                self._read(slot, worker)
            elif slot.order and now >= slot.order.deadline:
                order, slot.order = slot.order, None
                self._kill(slot)
                self._ended[order.ticket] = Lost.at_limit(order.limit, now - order.began)
            elif patrol and slot.order and not worker.process.is_alive():
                if worker.connection.poll():
                    self._read(slot, worker)
                else:
                    self._bury(slot)

    def _read(self, slot: _Slot, worker: pool.Worker) -> None:
        try:
            message = worker.connection.recv_bytes()
        except (EOFError, OSError):
            self._bury(slot)
            return
        if message == child.UP:
            worker.up = True
            self._send(slot)
        elif slot.order:
            reply = cloudpickle.loads(message)
            if isinstance(reply, child.Began):
                slot.order.began = reply.at
            else:
                self._ended[slot.order.ticket] = reply
                slot.order = None

    def _bury(self, slot: _Slot) -> None:
        """Blame the task of a dead worker if it had begun; otherwise the next worker gets it."""
        how, order = self._kill(slot), slot.order
        if order is None:
            return
        if order.began < math.inf:
            hint = ", which often means that memory ran out" if how == "SIGKILL" else ""
            reason = f"The worker process died during the fit with {how}{hint}."
            self._ended[order.ticket] = Lost(reason, self.now() - order.began)
            slot.order = None
            return
        order.false_starts += 1
        if order.false_starts >= MAX_FALSE_STARTS:
            raise RuntimeError(
                f"Worker processes keep dying before they start to fit, the last with {how}. "
                "Check that memory suffices and that the estimators can be unpickled in a new "
                "process, or use joblib.parallel_config(backend='threading')."
            )

    def _kill(self, slot: _Slot) -> str:
        how = slot.worker.kill() if slot.worker else ""
        slot.worker, slot.has_job = None, False
        return how

    def _drop_order(self, slot: _Slot) -> None:
        if slot.order and slot.has_job:
            self._kill(slot)
        slot.order = None

    def _dismiss(self) -> None:
        for slot in self._slots:
            self._drop_order(slot)
        for slot in self._slots:
            worker, slot.worker = slot.worker, None
            if worker:
                if slot.has_job:
                    with suppress(OSError):
                        worker.connection.send_bytes(child.RELEASE)
                pool.rest(worker)
