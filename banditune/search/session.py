"""Wires an objective to the scheduler, the workers, the journal and the progress bar."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from numbers import Integral
from time import monotonic
from typing import Any

import numpy as np

from banditune.journal import resume
from banditune.objectives.protocol import Objective
from banditune.scheduling.budget import Budget
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.loop import Loop
from banditune.scheduling.planner import Planner
from banditune.scheduling.settings import Settings
from banditune.search.options import Options
from banditune.workers import open_workers


@contextmanager
def open_session(
    objective: Objective, options: Options, settings: Settings, began: float, *, picks: bool
) -> Iterator[Loop]:
    """Yield a loop that is ready to run, and release the workers and the journal afterwards.

    `began` is when the clock started. If the user `picks` the winner, that may be an unfinished
    arm, whose folds must fit in the cap too.
    """
    ledger = Ledger(objective.regions(), objective.order)
    if options.max_fits is not None and options.max_fits < ledger.n_folds:
        raise ValueError(
            f"max_fits={options.max_fits} is too small: scoring even one arm on every fold takes "
            f"{ledger.n_folds} fits. Raise max_fits, or use fewer splits."
        )
    strict = options.error_score == "raise"
    seed, plan, journal = options.draw_seed(), "", None
    limited, must_kill = options.time_budget is not None, options.fit_timeout is not None
    hire = partial(open_workers, n_jobs=options.n_jobs, killable=limited, must_kill=must_kill)
    with ExitStack() as stack:
        if options.journal is not None:
            opening = resume(
                options.journal,
                objective,
                hire,
                seed=seed,
                seed_is_chosen=isinstance(options.random_state, Integral),
                rules=(
                    options.n_iter,
                    options.max_fits,
                    options.time_budget,
                    picks,
                    options.policy,
                ),
                strict=strict,
                fit_timeout=options.fit_timeout,
                time_budget=options.time_budget,
            )
            journal = stack.enter_context(opening)
            seed, plan, began = journal.seed, journal.plan, began - journal.elapsed
        workers = stack.enter_context(closing(hire(objective)))
        budget = Budget(
            ledger,
            lambda: monotonic() - began,
            workers.size,
            settings,
            arms=options.n_iter or math.inf,
            fits=options.max_fits or math.inf,
            seconds=options.time_budget or math.inf,
            reserve=(ledger.n_folds - 1) * picks,
            repeatable=options.random_state is not None or journal is not None,
        )
        planner = Planner(budget, options.policy, seed)
        loop = Loop(planner, workers, fit_timeout=options.fit_timeout, strict=strict, plan=plan)
        if journal is not None:
            loop.resume(journal.records)
            loop.on_record.append(journal.save)
        if (callback := options.callback) is not None:
            # Only True stops: a callback may pass on, say, the count that `write` returned.
            loop.on_pull.append(lambda row: _is_true(callback(dict(row))))
        if options.verbose:
            from banditune.search.progress import Progress

            progress = Progress(planner, objective.branches, options.verbose > 1)
            stack.enter_context(progress)
            loop.on_pull.append(progress.on_pull)
            loop.on_wait.append(progress.refresh)
        yield loop


def _is_true(value: Any) -> bool:
    return value is True or value is np.True_
