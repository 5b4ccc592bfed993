"""Opens a session: wires an objective to a planner, workers, a journal and a progress bar."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from time import monotonic
from typing import Any

import numpy as np

from banditune.journal import Resumed, resume, still_valid
from banditune.objectives.protocol import Objective
from banditune.scheduling.affinity import Affinity
from banditune.scheduling.budget import Budget
from banditune.scheduling.forecast import CurveForecast
from banditune.scheduling.goals import BestArm, Goal
from banditune.scheduling.ledger import Ledger
from banditune.scheduling.pausing import Runs
from banditune.scheduling.planner import Planner
from banditune.scheduling.pulls import Record
from banditune.scheduling.session import Session
from banditune.scheduling.settings import Settings
from banditune.scheduling.steps import StepLedger
from banditune.search.options import Options
from banditune.search.starts import constrain, find_starts
from banditune.space.families import parameter_keys
from banditune.space.region import Region
from banditune.workers import Workers, open_workers, overlaps_in_process
from banditune.workers.backends import BackendWorkers, InlineWorkers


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
    *,
    goal: Callable[[Budget], Goal] = BestArm,
    past: Past | None = None,
    picks: bool = False,
    max_paused: int = 0,
    sign: int = 1,
) -> Iterator[Session]:
    """Yield a session that is ready to run, and release its workers and journal afterwards.

    Parameters
    ----------
    began : float
        When the clock started.
    picks : bool
        Whether the user picks the winner. That may be an unfinished arm, whose folds must fit in
        the cap too.
    max_paused : int
        The most training loops that are kept alive while they wait.
    sign : int
        The progress bar shows scores times this.
    """
    regions, past = _regions(objective, options), past or Past()
    starts = find_starts(objective.branches, regions, options.start_from)
    ledger, strict = _ledger(objective, regions, options, settings), options.error_score == "raise"
    carried = still_valid(past.records, options.fit_timeout or math.inf, retry=strict)
    carried = _allowed(carried, regions)
    with ExitStack() as stack:
        seed, journal = options.draw_seed(), None
        if options.journal is not None:
            opening = _resume(objective, options, seed, (picks, starts), regions, carried)
            seed = (journal := stack.enter_context(opening)).seed
        began -= max(past.elapsed, journal.elapsed if journal else 0.0)
        workers = stack.enter_context(closing(_hire(objective, options)))
        budget = Budget(
            ledger,
            lambda: monotonic() - began,
            workers.size,
            settings,
            arms=max((options.n_iter or math.inf) - past.other_arms, 1),
            fits=options.max_fits or math.inf,
            seconds=options.time_budget or math.inf,
            patience=options.patience or math.inf,
            reserve=ledger.length - 1 if picks else 0,
            repeatable=options.random_state is not None or options.journal is not None,
        )
        runs = None
        if isinstance(ledger, StepLedger):
            apart = 1 if overlaps_in_process(options.n_jobs) else workers.size
            runs = Runs(budget, forecast := CurveForecast(budget), max_paused, apart)
            workers = stack.enter_context(closing(_keeping_runs(workers, ledger, runs)))
            goal = partial(BestArm, forecast=forecast)
        planner = Planner(budget, goal(budget), options.policy, seed, starts, runs)
        plan = journal.plan if journal else ""
        session = Session(
            planner, workers, fit_timeout=options.fit_timeout, strict=strict, plan=plan
        )
        _carry_over(session, carried, past)
        if journal is not None:
            _merge(session, journal, carried)
        if callback := options.callback:
            # Only True stops: a callback may pass on, say, the count that `write` returned.
            session.on_pull.append(lambda row: _is_true(callback(dict(row))))
        if options.verbose:
            from banditune.search.progress import ProgressBar

            bar = ProgressBar(planner, objective.branches, options.verbose > 1, sign)
            session.on_pull.append(stack.enter_context(bar).on_pull)
            session.on_wait.append(bar.refresh)
        yield session


def _regions(objective: Objective, options: Options) -> Sequence[Region]:
    """Return the objective's regions, with their keys and under the user's constraint."""
    keyed = zip(objective.regions(), parameter_keys(objective.branches), strict=True)
    regions = [replace(region, keys=keys) for region, keys in keyed]
    if (constraint := options.constraint) is not None:
        pairs = zip(objective.branches, regions, strict=True)
        regions = [constrain(branch, region, constraint) for branch, region in pairs]
        if all(region.is_empty for region in regions):
            raise ValueError(
                "No arm was found that passes the constraint. Loosen it, or narrow the space to "
                "where it holds."
            )
    return regions


def _ledger(
    objective: Objective, regions: Sequence[Region], options: Options, settings: Settings
) -> Ledger:
    if objective.n_steps:
        # A policy that wants every arm finished has no use for pauses.
        first_look = 1 if getattr(options.policy, "exhaustive", False) else settings.first_look
        return StepLedger(regions, objective.n_steps, first_look)
    if (options.max_fits or math.inf) < (n_folds := len(objective.order)):
        raise ValueError(
            f"max_fits={options.max_fits} is too small: scoring even one arm on every fold takes "
            f"{n_folds} fits. Raise max_fits, or use fewer splits."
        )
    return Ledger(regions, objective.order)


def _allowed(records: list[Record], regions: Sequence[Region]) -> list[Record]:
    """Leave out the scores of arms that the constraint now rules out."""

    def parts(record: Record) -> list[Record]:
        branch = record.pull.branch
        if all(map(allows := regions[branch].allows, record.pull.points)):
            return [record]
        return record.moved(lambda point: (branch, point) if allows(point) else None)

    return [part for record in records for part in parts(record)]


def _hire(job: Any, options: Options) -> Workers:
    limited, must_kill = options.time_budget is not None, options.fit_timeout is not None
    workers = open_workers(job, options.n_jobs, killable=limited, must_kill=must_kill)
    workers.size = options.most_sent(workers.size)
    return workers


def _keeping_runs(workers: Workers, ledger: StepLedger, runs: Runs) -> Workers:
    if isinstance(workers, BackendWorkers):
        raise ValueError(
            "A generator must stay on one worker, which this joblib back end cannot promise. "
            "Use 'loky', 'threading' or 'dask'."
        )
    return Affinity(workers, ledger, runs, eager=not isinstance(workers, InlineWorkers))


def _resume(
    objective: Objective,
    options: Options,
    seed: int,
    rules: Any,
    regions: Sequence[Region],
    carried: list[Record],
) -> Any:
    """Open the journal. `rules` is what decisions depend on, apart from the options."""
    caps = options.n_iter, options.max_fits, options.time_budget, options.patience
    return resume(
        options.journal or "",
        objective,
        partial(_hire, options=options),
        seed=seed,
        seed_is_chosen=isinstance(options.random_state, Integral),
        rules=(caps, options.policy, options.constraint, rules, len(carried)),
        strict=options.error_score == "raise",
        fit_timeout=options.fit_timeout,
        time_budget=options.time_budget,
        allowed=partial(_allowed, regions=regions),
        known=carried,
    )


def _carry_over(session: Session, carried: list[Record], past: Past) -> None:
    ledger = session.ledger
    session.take_up(carried)
    session.n_carried = len(carried)
    # Fits outside the space count, but must leave room to finish one arm inside it.
    room = session.budget.fits_left - (0 if ledger.finished else ledger.length)
    ledger.count_outside(int(max(min(past.other_fits, room), 0)))
    if past.is_new_space:
        session.planner.renew()


def _merge(session: Session, journal: Resumed, carried: list[Record]) -> None:
    """Give the session what only the journal has, and the journal what only a warm start has."""
    saved, known = ({r.pull.fit for r in records} for records in (journal.records, carried))
    for record in carried:
        if record.pull.fit not in saved:
            journal.save(record)
    records = [record for record in journal.records if record.pull.fit not in known]
    session.resume(_allowed(records, session.ledger.regions))
    if isinstance(session.ledger, StepLedger):
        # The scores outlive their process, but the runs do not.
        session.ledger.release(slice(None))
    session.on_record.append(journal.save)


def _is_true(value: Any) -> bool:
    return value is True or value is np.True_
