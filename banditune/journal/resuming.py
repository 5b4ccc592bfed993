"""Finds a search's journal, and what of it the search may take up."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from banditune.journal.checking import find_valid
from banditune.journal.file import Journal, claim
from banditune.journal.hashing import Hasher, fingerprint
from banditune.journal.reach import may_change, stamp
from banditune.objectives.protocol import Objective
from banditune.scheduling.records import Pull, Record, Score
from banditune.workers.protocol import Lost, Workers, limit_of

# Not every back end can end a fit. One is left when its limit and this time to start have passed.
START_SECONDS = 10.0


@dataclass(frozen=True)
class Resumed:
    """What a search takes from its journal.

    Attributes
    ----------
    records : list of Record
        The saved fits that still hold.
    seed : int
        The scheduler's seed.
    plan : str
        Identifies all that the scheduler's decisions depend on, apart from the scores.
    elapsed : float
        The seconds that earlier runs spent.
    save : callable
        Appends a record.
    """

    records: list[Record]
    seed: int
    plan: str
    elapsed: float
    save: Callable[[Record], None]


@contextmanager
def resume(
    folder: str | PathLike[str],
    objective: Objective,
    hire: Callable[[Objective], Workers],
    *,
    seed: int,
    seed_is_chosen: bool,
    rules: Any,
    strict: bool,
    fit_timeout: float | None,
    time_budget: float | None,
    known: Sequence[Record] = (),
) -> Iterator[Resumed]:
    """Open the search's journal, or a new one if no saved scores hold, and keep it locked.

    Parameters
    ----------
    hire : callable
        Opens workers for a job as the search would. Saved fits are checked on them.
    seed_is_chosen : bool
        Whether the user fixed `seed`. Otherwise the search goes on with the one that it began with.
    rules : object
        All else that decisions depend on, such as the caps and the policy.
    strict : bool
        Whether failures are to be raised.
    known : list of Record
        Fits that are known to hold, and so need not be run again to check a journal.
    """
    hasher = Hasher()
    key = hasher.key(*objective.identity())
    now = stamp(hasher) if objective.recheck or may_change(hasher) else None
    with claim(folder, key) as (journals, new):
        if now is None or not journals:
            journal: Journal = journals[0] if journals else new
        else:
            with closing(hire(objective.afresh())) as workers:
                scores = {record.pull.fit: record.outcome.scores[-1] for record in known}
                run = partial(_rerun, workers, fit_timeout or time_budget, scores)
                can_run = getattr(objective, "is_checkable", lambda pull: True)
                journal = find_valid(journals, now, _suspects(objective), run, can_run) or new
        with journal:
            first_seed = journal.begin(seed, now)
            seed = seed if seed_is_chosen else first_seed
            # Code that never gave a score may have been mended in a way that nothing shows.
            retry = strict or (now is not None and all(map(_errors, journal.records)))
            records = still_valid(journal.records, fit_timeout or math.inf, retry=retry)
            # Decisions that saw a failure cannot be retraced without it.
            left_out = len(journal.records) - len(records)
            plan = fingerprint(rules, seed, _own_source(), left_out)[:12]
            elapsed = max((record.elapsed for record in journal.records), default=0.0)
            yield Resumed(records, seed, plan, elapsed, journal.append)


def _suspects(objective: Objective) -> set[int]:
    hashers = [Hasher() for _ in objective.branches]
    for hasher, branch in zip(hashers, objective.branches, strict=True):
        hasher.digest(branch)
    return {index for index, hasher in enumerate(hashers) if may_change(hasher)}


def _rerun(
    workers: Workers, limit: float | None, known: dict[Any, Score], pull: Pull
) -> Score | None:
    if pull.fit in known:
        return known[pull.fit]
    workers.submit(0, pull, limit)
    if not (ended := workers.collect(limit and limit + START_SECONDS)):
        workers.cancel(0)
        return None
    [(_, result)] = ended
    if isinstance(result, Lost):
        return None if result.timed_out else Score(math.nan, error=result.reason)
    score: Score = result.scores[-1]
    return score


def _own_source() -> list[bytes]:
    """Another release may decide otherwise, and retracing its decisions would then lose fits."""
    return [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]


def _errors(record: Record) -> list[str]:
    return [score.error for score in record.outcome.scores if score.error is not None]


def still_valid(records: list[Record], fit_timeout: float, *, retry: bool) -> list[Record]:
    """Leave out the failures that were tried again or now have more time; if `retry`, all."""
    latest = {record.pull: record for record in records}

    def stands(record: Record, error: str) -> bool:
        limit = limit_of(error)
        # The saved limit has six digits.
        has_more_time = limit is not None and float(f"{fit_timeout:g}") > limit
        return latest[record.pull] is record and not retry and not has_more_time

    return [record for record in records if all(stands(record, e) for e in _errors(record))]
