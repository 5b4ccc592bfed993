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
class _Home:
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
        self._homes, self.size = [_Home(None, workers.size)], workers.size
        if hasattr(workers, "submit_to"):
            self._homes = [_Home(place, 1) for place in range(workers.size)]
            # With a run in reserve, a worker is not idle while two others wait for the same one.
            self.size = 2 * workers.size - 1

    def now(self) -> float:
        return float(self._workers.now())

    def submit(self, ticket: int, task: Pull, limit: float | None = None) -> None:
        key = task.branch, task.point
        home = next((home for home in self._homes if key in home.runs), None)
        if home and not task.step:
            home.runs.remove(key)
            home.moved.append(key)
        if not (home and task.step):
            homes = self._homes[:1] if self._runs.is_checking else self._homes
            if self._ledger.interference.cause:
                homes = [h for h in homes if not any(map(self._is_alive, h.runs))] or homes
            home = min(homes, key=lambda h: (len(h.tickets) + len(h.waiting), len(h.runs)))
        home.runs.add(key)
        home.waiting.append((ticket, task, limit))
        self._dispatch()

    def _is_alive(self, key: Key) -> bool:
        arm = self._ledger.arm(*key)
        return bool(self._ledger.held.values[arm] or self._ledger.busy[arm])

    def _dispatch(self) -> None:
        ledger = self._ledger
        for home in self._homes:
            while home.waiting and len(home.tickets) < home.capacity:
                ticket, pull, limit = home.waiting.popleft()
                over = [key for key in home.runs if not self._is_alive(key)]
                is_alone = pull.reason == RETRY or ledger.interference.cause is not None
                errand, home.moved = Errand(pull, home.moved + over, is_alone), []
                home.runs.difference_update(over)
                self._send(home, ticket, errand, limit)

    def _send(self, home: _Home, ticket: int, errand: Errand, limit: float | None) -> None:
        home.tickets.add(ticket)
        if home.place is None:
            self._workers.submit(ticket, errand, limit)
        else:
            self._workers.submit_to(home.place, ticket, errand, limit)

    def collect(
        self, timeout: float | None = None, muted: Collection[int] = ()
    ) -> list[tuple[int, Any]]:
        ended = self._workers.collect(timeout, self._abandoned)
        for home in self._homes:
            home.tickets.difference_update(ticket for ticket, _ in ended)
        self._dispatch()
        return [(ticket, result) for ticket, result in ended if ticket not in self._abandoned]

    def cancel(self, ticket: int) -> None:
        """Drop a step's result. One that has begun goes on: ending it would lose other runs."""
        self._abandoned.add(ticket)
        for home in self._homes:
            home.waiting = deque(entry for entry in home.waiting if entry[0] != ticket)
            if not self._eager and ticket in home.tickets:
                home.tickets.remove(ticket)
                self._workers.cancel(ticket)

    def close(self) -> None:
        """Close every run. The workers themselves are their owner's to close."""
        # Whatever ended the search must not be hidden by a failure to tidy up.
        with suppress(Exception):
            for home in self._homes:
                home.waiting.clear()
            self._await(STEP_SECONDS * self._eager)
            for ticket, home in enumerate(self._homes, 1):
                if home.runs or home.moved:
                    self._send(home, -ticket, Errand(None, ()), None)
            self._await(CLOSE_SECONDS)

    def _await(self, seconds: float) -> None:
        """Wait for the tasks in flight, and end those that take longer."""
        end = self.now() + seconds
        self._abandoned.update(*(home.tickets for home in self._homes))
        while any(home.tickets for home in self._homes) and (left := end - self.now()) > 0:
            self.collect(left)
        for home in self._homes:
            while home.tickets:
                self._workers.cancel(home.tickets.pop())
