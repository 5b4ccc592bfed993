"""Runs saved fits again, to check their scores or to get their predictions back."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from banditune.objectives.functions import Generator
from banditune.scheduling.homes import Errand
from banditune.scheduling.records import Outcome, Pull, Score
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
    if isinstance(objective, Generator):
        job, steps = partial(_train, objective), objective.n_steps
    else:
        job, steps = objective.afresh(), 1
    with closing(hire(job)) as workers:
        yield partial(_run, workers, fit_timeout * steps if fit_timeout else time_budget)


def _run(workers: Workers, limit: float | None, pulls: Sequence[Pull]) -> Iterator[Outcome | None]:
    for start in range(0, len(pulls), workers.size):
        tickets = range(start, min(start + workers.size, len(pulls)))
        for ticket in tickets:
            workers.submit(ticket, pulls[ticket], limit)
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


def _train(generator: Generator, pull: Pull) -> Outcome:
    """Run an arm from its first step to that of `pull`, and return the last score that it gave."""
    job = replace(generator, strict=False)
    try:
        latest = job(replace(pull, fold=0))
        for step in range(1, pull.fold + 1):
            if latest.scores[-1].error is not None:
                break
            outcome = job(replace(pull, fold=step))
            if outcome.scores[-1].rounds is not None:
                # The run has ended by itself.
                break
            latest = outcome
        return latest
    finally:
        job(Errand(None, [(pull.branch, pull.point)]))
