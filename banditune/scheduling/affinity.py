"""Sends each step of a run to the worker that holds the run, and has unwanted runs closed."""

from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from banditune.scheduling.interference import RETRY
from banditune.scheduling.pausing import Runs
from banditune.scheduling.pulls import Pull
from banditune.scheduling.steps import StepLedger
from banditune.space.dimensions import Point
from banditune.workers.protocol import Workers

# At the end, steps in flight get this long before they are ended, and then the runs this long to
# close. A process that is killed runs no ``finally`` block.
STEP_SECONDS, CLOSE_SECONDS = 1.0, 10.0

Key = tuple[int, Point]


class Errand(NamedTuple):
    """Close these runs, and then take a step. With no step, the search is over: close all.

    A run that begins `alone` gets no thread of its own.
    """

    pull: Pull | None
    closing: Collection[Key]
    alone: bool = False


@dataclass(eq=False)
class _Host:
    """One process, or threads that share their memory and have no `place`."""

    place: int | None
    capacity: int
    runs: set[Key] = field(default_factory=set)
    moved: list[Key] = field(default_factory=list)
    waiting: deque[tuple[int, Pull, float | None]] = field(default_factory=deque)
    tickets: set[int] = field(default_factory=set)


class Affinity:
    """`Workers` on which a run stays where it began. Those given must share their memory, or have
    ``submit_to``. If they are `eager`, a task begins when it is submitted.
    """

    def __init__(self, workers: Workers, ledger: StepLedger, runs: Runs, *, eager: bool) -> None:
        self._workers: Any = workers
        self._ledger, self._runs, self._eager = ledger, runs, eager
        self._abandoned: set[int] = set()
        self._hosts, self.size = [_Host(None, workers.size)], workers.size
        if hasattr(workers, "submit_to"):
            self._hosts = [_Host(place, 1) for place in range(workers.size)]
            # With a run in reserve, a worker is not idle while two others wait for the same one.
            self.size = 2 * workers.size - 1

    def now(self) -> float:
        return float(self._workers.now())

    def submit(self, ticket: int, task: Pull, limit: float | None = None) -> None:
        key = task.branch, task.point
        host = next((host for host in self._hosts if key in host.runs), None)
        if host and not task.step:
            host.runs.remove(key)
            host.moved.append(key)
        if not (host and task.step):
            hosts = self._hosts[:1] if self._runs.is_checking else self._hosts
            if self._ledger.interference.cause:
                hosts = [h for h in hosts if not any(map(self._is_alive, h.runs))] or hosts
            host = min(hosts, key=lambda h: (len(h.tickets) + len(h.waiting), len(h.runs)))
        host.runs.add(key)
        host.waiting.append((ticket, task, limit))
        self._dispatch()

    def _is_alive(self, key: Key) -> bool:
        arm = self._ledger.arm(*key)
        return bool(self._ledger.held.values[arm] or self._ledger.busy[arm])

    def _dispatch(self) -> None:
        ledger = self._ledger
        for host in self._hosts:
            while host.waiting and len(host.tickets) < host.capacity:
                ticket, pull, limit = host.waiting.popleft()
                over = [key for key in host.runs if not self._is_alive(key)]
                is_alone = pull.reason == RETRY or ledger.interference.cause is not None
                errand, host.moved = Errand(pull, host.moved + over, is_alone), []
                host.runs.difference_update(over)
                self._send(host, ticket, errand, limit)

    def _send(self, host: _Host, ticket: int, errand: Errand, limit: float | None) -> None:
        host.tickets.add(ticket)
        if host.place is None:
            self._workers.submit(ticket, errand, limit)
        else:
            self._workers.submit_to(host.place, ticket, errand, limit)

    def collect(
        self, timeout: float | None = None, muted: Collection[int] = ()
    ) -> list[tuple[int, Any]]:
        ended = self._workers.collect(timeout, self._abandoned)
        for host in self._hosts:
            host.tickets.difference_update(ticket for ticket, _ in ended)
        self._dispatch()
        return [(ticket, result) for ticket, result in ended if ticket not in self._abandoned]

    def cancel(self, ticket: int) -> None:
        """Drop a step's result. One that has begun goes on: ending it would lose other runs."""
        self._abandoned.add(ticket)
        for host in self._hosts:
            host.waiting = deque(entry for entry in host.waiting if entry[0] != ticket)
            if not self._eager and ticket in host.tickets:
                host.tickets.remove(ticket)
                self._workers.cancel(ticket)

    def close(self) -> None:
        """Close every run. The workers themselves are their owner's to close."""
        # Whatever ended the search must not be hidden by a failure to tidy up.
        with suppress(Exception):
            for host in self._hosts:
                host.waiting.clear()
            self._await(STEP_SECONDS if self._eager else 0)
            for ticket, host in enumerate(self._hosts, 1):
                if host.runs or host.moved:
                    self._send(host, -ticket, Errand(None, ()), None)
            self._await(CLOSE_SECONDS)

    def _await(self, seconds: float) -> None:
        """Wait for the tasks in flight, and end those that take longer."""
        end = self.now() + seconds
        self._abandoned.update(*(host.tickets for host in self._hosts))
        while any(host.tickets for host in self._hosts) and (left := end - self.now()) > 0:
            self.collect(left)
        for host in self._hosts:
            while host.tickets:
                self._workers.cancel(host.tickets.pop())
