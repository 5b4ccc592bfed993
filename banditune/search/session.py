"""Wires an objective to the scheduler, the workers, the journal and the progress bar."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from time import monotonic
from typing import Any

import numpy as np

from banditune.journal import Resumed, resume, still_valid
from banditune.objectives.protocol import Objective
from banditune.scheduling.budget import Budget
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.loop import Loop
from banditune.scheduling.planner import Planner
from banditune.scheduling.pulls import Record, Start
from banditune.scheduling.settings import Settings
from banditune.search.options import Options
from banditune.search.starts import constrain, find_starts
from banditune.space.families import Branch
from banditune.space.region import Region
from banditune.workers import Workers, open_workers


@dataclass(frozen=True)
class Past:
    """What a warm start brings along.

    Attributes
    ----------
    records : list of Record
        The pulls that have a place in the present space.
    other_fits, other_arms : int
        Those that have none. They count towards the caps.
    elapsed : float
    is_new_space : bool
    """

    records: list[Record] = field(default_factory=list)
    other_fits: int = 0
    other_arms: int = 0
    elapsed: float = 0.0
    is_new_space: bool = False


@contextmanager
def open_session(
    objective: Objective,
    options: Options,
    settings: Settings,
    began: float,
    past: Past | None = None,
    *,
    picks: bool,
    planning: Callable[..., Planner] = Planner,
) -> Iterator[Loop]:
    """Yield a loop that is ready to run, and release the workers and the journal afterwards.

    `began` is when the clock started. If the user `picks` the winner, that may be an unfinished
    arm, whose folds must fit in the cap too. `planning` takes what `Planner` takes.
    """
    regions, starts = read_space(objective, options)
    ledger, past = Ledger(regions, objective.order), past or Past()
    if options.max_fits is not None and options.max_fits < ledger.n_folds:
        raise ValueError(
            f"max_fits={options.max_fits} is too small: scoring even one arm on every fold takes "
            f"{ledger.n_folds} fits. Raise max_fits, or use fewer splits."
        )
    strict = options.error_score == "raise"
    carried = still_valid(past.records, options.fit_timeout or math.inf, retry=strict)
    carried = allowed(carried, regions)
    with ExitStack() as stack:
        seed, journal = open_journal(stack, objective, options, (picks, starts), carried)
        began -= max(past.elapsed, journal.elapsed if journal else 0.0)
        workers = stack.enter_context(closing(hire(objective, options)))
        caps = caps_of(options)
        caps["reserve"] = (ledger.n_folds - 1) * picks
        caps["arms"] = max(caps["arms"] - past.other_arms, 1)
        budget = Budget(ledger, lambda: monotonic() - began, workers.size, settings, **caps)
        planner = planning(budget, options.policy, seed, starts)
        plan = journal.plan if journal else ""
        loop = Loop(planner, workers, fit_timeout=options.fit_timeout, strict=strict, plan=plan)
        loop.take_up(carried)
        loop.n_carried = len(carried)
        # Fits outside the space count, but must leave room to finish one arm inside it.
        room = budget.fits_left - (0 if ledger.finished else ledger.n_folds)
        ledger.n_fits += int(max(min(past.other_fits, room), 0))
        if past.is_new_space:
            planner.renew()
        if journal is not None:
            _merge(loop, journal, carried)
        listen(loop, options.callback)
        show_progress(stack, loop, objective.branches, options.verbose)
        yield loop


def caps_of(options: Options) -> dict[str, Any]:
    """Return the fields of a `Budget` that the options set."""
    return {
        "arms": options.n_iter or math.inf,
        "fits": options.max_fits or math.inf,
        "seconds": options.time_budget or math.inf,
        "patience": options.patience or math.inf,
        "repeatable": options.random_state is not None or options.journal is not None,
    }


def show_progress(
    stack: ExitStack, loop: Loop, branches: Sequence[Branch], verbose: int, sign: int = 1
) -> None:
    """Show the progress of a `verbose` search, until the stack is closed."""
    if verbose:
        from banditune.search.progress import ProgressBar

        planner: Any = loop.planner
        progress = stack.enter_context(ProgressBar(planner, branches, verbose > 1, sign))
        loop.on_pull.append(progress.on_pull)
        loop.on_wait.append(progress.refresh)


def read_space(objective: Objective, options: Options) -> tuple[Sequence[Region], list[Start]]:
    """Return the objective's regions under the user's constraint, and the arms to try first."""
    regions = _regions(objective, options)
    return regions, find_starts(objective.branches, regions, options.start_from)


def _regions(objective: Objective, options: Options) -> Sequence[Region]:
    regions = objective.regions()
    if (constraint := options.constraint) is not None:
        pairs = zip(objective.branches, regions, strict=True)
        regions = [constrain(branch, region, constraint) for branch, region in pairs]
        if not sum(not region.is_empty for region in regions):
            raise ValueError(
                "No arm was found that passes the constraint. Loosen it, or narrow the space to "
                "where it holds."
            )
    return regions


def allowed(records: list[Record], regions: Sequence[Region]) -> list[Record]:
    """Leave out the scores of arms that the constraint now rules out."""

    def parts(record: Record) -> list[Record]:
        branch = record.pull.branch
        if all(map(allows := regions[branch].allows, record.pull.points)):
            return [record]
        return record.moved(lambda point: (branch, point) if allows(point) else None)

    return [part for record in records for part in parts(record)]


def hire(objective: Any, options: Options) -> Workers:
    """Open the workers that the options ask for."""
    limited, must_kill = options.time_budget is not None, options.fit_timeout is not None
    workers = open_workers(objective, options.n_jobs, killable=limited, must_kill=must_kill)
    workers.size = options.most_sent(workers.size)
    return workers


def open_journal(
    stack: ExitStack, objective: Objective, options: Options, rules: Any, carried: list[Record]
) -> tuple[int, Resumed | None]:
    """Return the search's seed, and its journal if it has one.

    `rules` is what decisions depend on, apart from the options.
    """
    seed = options.draw_seed()
    if options.journal is None:
        return seed, None
    caps = options.n_iter, options.max_fits, options.time_budget, options.patience
    opening = resume(
        options.journal,
        objective,
        partial(hire, options=options),
        seed=seed,
        seed_is_chosen=isinstance(options.random_state, Integral),
        rules=(caps, options.policy, options.constraint, rules, len(carried)),
        strict=options.error_score == "raise",
        fit_timeout=options.fit_timeout,
        time_budget=options.time_budget,
        allowed=partial(allowed, regions=_regions(objective, options)),
        known=carried,
    )
    journal = stack.enter_context(opening)
    return journal.seed, journal


def _merge(loop: Loop, journal: Resumed, carried: list[Record]) -> None:
    """Give the loop what only the journal has, and the journal what only a warm start brought."""
    saved, known = ({r.pull.fit for r in records} for records in (journal.records, carried))
    for record in carried:
        if record.pull.fit not in saved:
            journal.save(record)
    records = [record for record in journal.records if record.pull.fit not in known]
    loop.resume(allowed(records, loop.budget.ledger.regions))
    loop.on_record.append(journal.save)


def listen(loop: Loop, callback: Callable[[dict[str, Any]], Any] | None) -> None:
    """Have the user's callback told of each new row of the history."""
    if callback is not None:
        # Only True stops: a callback may pass on, say, the count that `write` returned.
        loop.on_pull.append(lambda row: _is_true(callback(dict(row))))


def _is_true(value: Any) -> bool:
    return value is True or value is np.True_
