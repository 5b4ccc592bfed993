"""Starts worker processes before a clock does, so that no strategy pays for that."""

from contextlib import closing
from functools import partial
from operator import is_

from banditune.comparison.runs import Contest
from banditune.objectives.cv.evaluation import CrossValidation
from banditune.workers import open_workers


def warm_workers(contest: Contest) -> None:
    """Have each worker that a search would use import the modules of its estimators.

    It is needed before every search, since one that ends on a running fit kills that worker.
    """
    # Unpickling this job does the imports; calling it does nothing of note.
    job = partial(is_, (contest.branches, CrossValidation))
    killable = contest.time_budget is not None
    with closing(open_workers(job, contest.n_jobs, killable=killable)) as workers:
        for ticket in range(workers.size):
            workers.submit(ticket, None)
        cold = workers.size
        while cold:
            cold -= len(workers.collect())
