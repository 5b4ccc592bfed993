"""Runs saved fits again, to check their scores or to get their predictions back."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from banditune.objectives.functions import Generator
from banditune.scheduling.pulls import Outcome, Pull, Score
from banditune.workers.protocol import Lost, Workers

# Not every back end can end a fit. One is left when its limit and this time to start have passed.
START_SECONDS = 10.0

# Yields the outcome of each pull, in order, or None for one that ran out of time.
Run = Callable[[Sequence[Pull]], Iterator[Outcome | None]]


@contextmanager
def rerunner(
    objective: Any,
    hire: Callable[[Any], Workers],
    fit_timeout: float | None,
    time_budget: float | None,
) -> Iterator[Run]:
    """Yield a function that runs pulls as the search would, but each by itself.

    A generator's pull stands for all its steps up to that one.
    """
    steps = objective.n_steps if isinstance(objective, Generator) else 1
    limit = fit_timeout * steps if fit_timeout else time_budget
    with closing(hire(partial(_rerun, objective.afresh()))) as workers:
        yield partial(_run, workers, limit, Counter())


def _rerun(objective: Any, task: tuple[Pull, int]) -> Any:
    return objective.train(*task) if isinstance(objective, Generator) else objective(task[0])


def _run(
    workers: Workers, limit: float | None, attempts: Counter[Pull], pulls: Sequence[Pull]
) -> Iterator[Outcome | None]:
    for start in range(0, len(pulls), workers.size):
        tickets = range(start, min(start + workers.size, len(pulls)))
        for ticket in tickets:
            workers.submit(ticket, (pulls[ticket], attempts[pulls[ticket]]), limit)
            attempts[pulls[ticket]] += 1
        results: dict[int, Any] = {}
        while len(results) < len(tickets):
            if not (ended := workers.collect(limit and limit + START_SECONDS)):
                break
            results.update(ended)
        for ticket in set(tickets) - set(results):
            workers.cancel(ticket)
        for result in map(results.get, tickets):
            if not isinstance(result, Lost):
                yield result
            elif result.timed_out:
                yield None
            else:
                yield Outcome((Score(math.nan, error=result.reason),), result.seconds)
