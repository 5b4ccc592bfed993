"""Runs saved fits again, to check their scores or to get their predictions back."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from banditune.scheduling.pulls import Pull, Record, Score
from banditune.workers.protocol import Lost, Workers

# Not every back end can end a fit. One is left when its limit and this time to start have passed.
START_SECONDS = 10.0

# A pull, and how often it was run again before. A generator's pull stands for all its steps so far.
Attempt = tuple[Pull, int]
# Yields the scores of each attempt in order. One that ran out of time has none.
Rerun = Callable[[list[Attempt]], Iterator[tuple[Score, ...]]]


def scored_pulls(record: Record) -> list[Pull]:
    """Return a pull for each of a record's scores, whose last point gives that score again.

    That point alone would not do: a model that grows in stages depends on the sizes before it.
    """
    pull, reached = record.pull, len(record.pull.points) - record.outcome.unreached
    counts = range(reached - len(record.outcome.scores) + 1, reached + 1)
    parts = (Pull.of(pull.branch, pull.points[:count], pull.fold, pull.rows) for count in counts)
    return [replace(pull, point=part.point, fidelity=part.fidelity) for part in parts]


@contextmanager
def rerunner(
    objective: Any, hire: Callable[[Any], Workers], limit: float | None
) -> Iterator[Rerun]:
    """Yield a function that runs pulls as the search would, but each by itself."""
    with closing(hire(partial(_attempt, objective.afresh()))) as workers:
        yield partial(_rerun, workers, limit)


def _attempt(objective: Any, attempt: Attempt) -> Any:
    return objective.train(*attempt) if objective.n_steps else objective(attempt[0])


def _rerun(
    workers: Workers, limit: float | None, attempts: list[Attempt]
) -> Iterator[tuple[Score, ...]]:
    patience = limit and limit + START_SECONDS
    for start in range(0, len(attempts), workers.size):
        tickets = range(start, min(start + workers.size, len(attempts)))
        for ticket in tickets:
            workers.submit(ticket, attempts[ticket], limit)
        results: dict[int, Any] = {}
        while len(results) < len(tickets) and (ended := workers.collect(patience)):
            results.update(ended)
        for ticket in tickets:
            if (result := results.get(ticket)) is None:
                workers.cancel(ticket)
                yield ()
            elif isinstance(result, Lost):
                yield () if result.timed_out else (Score(math.nan, error=result.reason),)
            else:
                yield result.scores
