"""Drives a search: asks the planner for pulls, has them run, and enters what they return."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

from banditune.scheduling.planner import AHEAD, CHECKPOINT, Planner
from banditune.scheduling.pulls import Outcome, Pull, Record, Score, Status
from banditune.workers.protocol import Lost, Workers

OFF_PLAN = -1


@dataclass(frozen=True, slots=True)
class _Order:
    pull: Pull
    ticket: int
    seen: int


class Session:
    """One search, driven by `run` on its workers, or by `ask` and `tell`.

    A repeatable search enters results in the order of the decisions, and only when the planner
    has nothing more to decide without them, so that nothing depends on the number or the speed of
    the workers. Any other enters them as they arrive.

    Workers that would be idle run ahead, on the folds that the race is likely to ask for. A
    repeatable search holds each such result back until the planner does ask for it.

    Parameters
    ----------
    plan : str
        Identifies all that the planner's decisions depend on, apart from the scores.

    Attributes
    ----------
    budget : Budget
        The caps, with the ledger.
    on_pull : list of callable
        Each gets every new row of the history; a true result stops the search.
    on_record : list of callable
        Each gets every fit's record as it arrives.
    on_wait : list of callable
        Each is called at least every `TICK` seconds while other processes are fitting.
    entered : list of Record
        The records in the ledger, in order. The first `n_carried` came from a warm start.
    stop_reason : str
        Why `run` ended.
    overrun : float
        How long after the deadline the first arm was finished.
    """

    TICK = 1.0

    def __init__(
        self,
        planner: Planner,
        workers: Workers,
        *,
        fit_timeout: float | None = None,
        strict: bool = False,
        plan: str = "",
    ) -> None:
        self.planner, self._workers = planner, workers
        self.budget, self.ledger = planner.budget, planner.budget.ledger
        self._fit_timeout, self._strict = fit_timeout or math.inf, strict
        self._plan = plan
        self.on_pull: list[Callable[[dict[str, Any]], Any]] = []
        self.on_record: list[Callable[[Record], Any]] = []
        self.on_wait: list[Callable[[], Any]] = []
        self.entered: list[Record] = []
        self.stop_reason, self.overrun, self.n_carried = "interrupted", 0.0, 0
        self._open: deque[_Order] = deque()
        self._queued: deque[_Order] = deque()
        self._running: dict[int, tuple[_Order, bool]] = {}
        # Results not yet entered, each with whether it is news to the user.
        self._arrived: dict[Pull, tuple[Record, bool]] = {}
        # The pulls that were run ahead and have not been asked for.
        self._unasked: set[Pull] = set()
        self._tickets = self._jobs = 0
        self._stopped = False

    def take_up(self, records: Sequence[Record]) -> None:
        """Enter records as they are, before the search begins."""
        for record in records:
            self._arrived[record.pull] = record, False
            self._order(record.pull)
            self._enter(self._open[0])

    def resume(self, records: Sequence[Record]) -> None:
        """Take up the records of earlier runs, so that none of their fits is repeated.

        Those made under another plan, or by the clock, are simply entered. The others are
        retraced, so that the search goes on exactly as it would have without the break.
        """
        own = 0
        if self.budget.repeatable and not self.ledger.is_sequential:
            own = next(
                (n for n, r in enumerate(reversed(records)) if r.plan != self._plan), len(records)
            )
        foreign, mine = records[: len(records) - own], records[len(records) - own :]
        self.take_up(foreign)
        self._arrived = {record.pull: (record, False) for record in mine}
        by_ticket = {record.ticket: record for record in mine}
        gap = self._tickets
        while gap in by_ticket:
            gap += 1
        while self._tickets < gap // CHECKPOINT * CHECKPOINT:
            record = by_ticket[self._tickets]
            while len(self.entered) < record.seen:
                self._enter(self._open[0])
            self._order(record.pull)

    def ask(self) -> Pull | None:
        """Return the next pull, or None if that takes more results, or the search is over."""
        while (pull := self.planner.next()) is not None:
            self._order(pull)
            if self._queued:
                return self._queued.pop().pull
            # The journal has its result.
            self._enter(self._open[-1])
        return None

    def tell(self, pull: Pull, outcome: Outcome) -> None:
        """Save and enter the outcome of a pull that `ask` gave."""
        order = next(order for order in self._open if order.pull == pull)
        # Outcomes may be told in any order, so their decisions cannot be retraced.
        self._receive(order, outcome, plan="")
        self._enter(order)

    def run(self) -> None:
        """Search until the planner or `on_pull` says to stop. An interrupt loses no result."""
        try:
            self._drive(self.planner.next, on_plan=True)
            if self._stopped:
                self._drive(self.planner.rescue, on_plan=False)
            else:
                self._wind_down()
            self.stop_reason = "callback" if self._stopped else self.planner.stop_reason()
        finally:
            for order in [order for order in self._open if order.pull in self._arrived]:
                self._arrived[order.pull] = self._arrived[order.pull][0], False
                self._enter(order)

    def finish(self, arm: int) -> None:
        """Score an arm on its remaining folds."""
        self._drive(lambda: self.planner.finish(arm), on_plan=False)

    def refit(self, pulls: Iterator[Pull], deadline: float) -> Iterator[tuple[Pull, Outcome]]:
        """Run pulls that the ledger does not record, until the clock shows `deadline`.

        Each is taken from `pulls` only when a worker is free for it.
        """
        while self._running:
            self._workers.cancel(self._running.popitem()[0])
        running: dict[int, Pull] = {}
        while (left := deadline - self.budget.clock()) > 0:
            for pull in islice(pulls, self._workers.size - len(running)):
                self._jobs += 1
                running[self._jobs] = pull
                self._workers.submit(self._jobs, pull)
            if not running:
                return
            for job, result in self._workers.collect(min(left, self.TICK)):
                pull = running.pop(job)
                if isinstance(result, Outcome):
                    yield pull, result

    def _drive(self, decide: Callable[[], Pull | None], *, on_plan: bool) -> None:
        while not (on_plan and self._stopped):
            while self.budget.repeatable or len(self._open) < self._workers.size:
                if (pull := decide()) is None:
                    break
                self._order(pull, on_plan=on_plan)
                self._dispatch(limited=on_plan)
            if not self._open:
                return
            while not (ready := self._ready()):
                if on_plan and self._drop_overdue():
                    break
                if on_plan and self.budget.runs_ahead:
                    self._run_ahead()
                self._collect(on_plan=on_plan)
            for order in ready:
                self._enter(order)
        for order in list(self._open):
            self._drop(order)

    def _run_ahead(self) -> None:
        """Give the idle workers pulls that the planner has not asked for."""
        idle = self._workers.size - len(self._running) - len(self._queued)
        if idle <= 0 or all(order.pull.reason == AHEAD for order in self._open):
            return
        fresh = (
            p for p in self.planner.ahead() if p not in self._unasked and p not in self._arrived
        )
        for pull in list(islice(fresh, idle)):
            if not self.budget.repeatable:
                if self.ledger.is_free(pull):
                    self._order(pull)
            else:
                self._unasked.add(pull)
                self._queued.append(_Order(pull, OFF_PLAN, len(self.entered)))

    def _wind_down(self) -> None:
        """Let the fits that were run ahead in vain end, if that is quicker than new workers."""
        end = self.budget.clock() + self.budget.settings.restart_seconds
        while self._running and (left := end - self.budget.clock()) > 0:
            self._collect(on_plan=False, timeout=left)

    def _ready(self) -> list[_Order]:
        waiting = [self._open[0]] if self.budget.repeatable else self._open
        ready = [order for order in waiting if order.pull in self._arrived]
        # In the order of arrival, which is the journal's and so that of a resumed search.
        return sorted(ready, key=lambda order: self._arrived[order.pull][0].elapsed)[:1]

    def _order(self, pull: Pull, *, on_plan: bool = True) -> None:
        order = _Order(pull, self._tickets if on_plan else OFF_PLAN, len(self.entered))
        self.ledger.open(pull)
        self._open.append(order)
        jobs = [job for job in self._unasked_jobs() if self._running[job][0].pull == pull]
        self._unasked.discard(pull)
        if jobs:
            self._running[jobs[0]] = order, False
        elif pull not in self._arrived:
            self._queued.append(order)
        self._tickets += 1
        if self._tickets % CHECKPOINT == 0 and self.budget.repeatable:
            self.planner.restart(self._tickets)

    def _unasked_jobs(self) -> list[int]:
        running = self._running.items() if self._unasked else ()
        return [job for job, (order, _) in running if order.pull in self._unasked]

    def _dispatch(self, *, limited: bool) -> None:
        while self._queued and len(self._running) < self._workers.size:
            order = self._queued.popleft()
            pull, cutoff = order.pull, math.inf
            if limited and self.budget.is_timed:
                arm = None if pull.rows else self.ledger.arm(pull.branch, pull.point)
                cutoff = self.budget.time_limit(arm)
            limit = min(cutoff, self._fit_timeout)
            self._jobs += 1
            self._running[self._jobs] = order, cutoff < self._fit_timeout
            self._workers.submit(self._jobs, pull, limit if limit < math.inf else None)

    def _collect(self, *, on_plan: bool, timeout: float = TICK) -> None:
        self._dispatch(limited=on_plan)
        left = self.budget.seconds_left
        # A failure may be raised only once its fit is asked for, which then runs it again.
        muted = self._unasked_jobs() if self._strict else []
        for job, result in self._workers.collect(
            min(left, timeout) if left > 0 else timeout, muted
        ):
            order, may_be_cut = self._running.pop(job)
            if isinstance(result, Lost):
                if job in muted:
                    continue
                result = self._outcome_of(result, order.pull, cut=result.timed_out and may_be_cut)
            self._receive(order, result, self._plan)
        self._dispatch(limited=on_plan)
        for refresh in self.on_wait:
            refresh()

    def _receive(self, order: _Order, outcome: Outcome, plan: str) -> None:
        now = self.budget.clock()
        record = Record(order.ticket, order.pull, outcome, now, order.seen, plan)
        self._arrived[order.pull] = record, True
        if outcome.scores and outcome.scores[0].status is not Status.LOST:
            for save in self.on_record:
                save(record)

    def _outcome_of(self, lost: Lost, pull: Pull, *, cut: bool) -> Outcome:
        if cut:
            return Outcome((), lost.seconds)
        if self._strict and pull.rows is None:
            raise (TimeoutError if lost.timed_out else RuntimeError)(lost.reason)
        return Outcome((Score(math.nan, fit_time=lost.seconds, error=lost.reason),), lost.seconds)

    def _enter(self, order: _Order) -> None:
        record, is_news = self._arrived.pop(order.pull)
        self._open.remove(order)
        self.entered.append(record)
        history = self.ledger.history
        start, had_winner = len(history), bool(self.ledger.finished)
        rewards = self.ledger.close(order.pull, record.outcome, record.elapsed)
        self.planner.learn(rewards)
        if not is_news:
            return
        if self.ledger.finished and not had_winner:
            self.overrun = max(record.elapsed - self.budget.seconds, 0.0)
        for row, listener in product(history[start:], self.on_pull):
            self._stopped |= bool(listener(row))

    def _drop_overdue(self) -> bool:
        """Past the deadline, end every fit that a first finished arm does not need."""
        ledger = self.ledger
        if self.budget.seconds_left > 0:
            return False
        overdue = list(self._open)
        if not ledger.finished:
            if (arm := self.planner.rescued) is None:
                return False
            overdue = [
                order
                for order in overdue
                if order.pull.branch != ledger.branch.values[arm]
                or ledger.points[arm] not in order.pull.points
            ]
        for order in overdue:
            self._drop(order)
        return bool(overdue)

    def _drop(self, order: _Order) -> None:
        self._open.remove(order)
        self.ledger.withdraw(order.pull)
        if order in self._queued:
            self._queued.remove(order)
        for job in [job for job, (running, _) in self._running.items() if running is order]:
            del self._running[job]
            self._workers.cancel(job)
