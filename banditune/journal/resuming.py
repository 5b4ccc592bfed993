"""Finds a search's journal, and what of it the search may take up."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from banditune.journal.checking import Check
from banditune.journal.file import Journal, claim
from banditune.journal.hashing import Hasher, fingerprint, key_of
from banditune.journal.keys import outline_of
from banditune.journal.migration import migrate
from banditune.journal.rerunning import Rerun, rerunner, scored_pulls
from banditune.journal.restarts import used, warn_of_other_key, warn_of_restart
from banditune.journal.sampling import SavedFit, saved_arms
from banditune.journal.stamps import likeness, may_change, own_code, stamp
from banditune.objectives.protocol import Objective
from banditune.scheduling.pulls import Record
from banditune.support.warning import warn
from banditune.workers.protocol import Workers, limit_of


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
    hire: Callable[[Any], Workers],
    *,
    seed: int,
    seed_is_chosen: bool,
    rules: Any,
    strict: bool,
    fit_timeout: float | None,
    time_budget: float | None,
    allowed: Callable[[list[Record]], list[Record]],
    known: list[Record],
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
    allowed : callable
        Leaves out the arms that the user has ruled out, which are neither reported nor run.
    known : list of Record
        Fits that are known to hold, and so need not be run again to check a journal.
    """
    folder, hasher = Path(folder).expanduser().resolve(), Hasher(*objective.identity())
    key, outline = key_of(hasher.digests), outline_of(objective, hasher)
    holds_own_code = hasattr(objective, "function") or bool(own_code(hasher))
    now = stamp(hasher) if objective.recheck or may_change(hasher) else {}
    release, n_steps = fingerprint(_own_source()), objective.n_steps
    limit = fit_timeout * (n_steps or 1) if fit_timeout else time_budget
    take_over = partial(migrate, objective, hasher)
    with claim(folder, key, take_over, are_steps=n_steps is not None) as (journals, new):
        journal = new
        # Only a journal that holds nothing but installed code, of this release, needs no check.
        if not now and [each.release for each in journals] == [release]:
            [journal] = journals
        elif journals:
            standing = {j: still_valid(allowed(j.records), math.inf, retry=False) for j in journals}
            arms = {each: saved_arms(records, n_steps) for each, records in standing.items()}
            suspects = {n for n, each in enumerate(objective.branches) if may_change(Hasher(each))}
            with rerunner(objective, hire, limit) as rerun:
                check = Check(rerun, known, suspects, all_folds=holds_own_code)
                journal = _find_valid(arms, now, check) or new
        elif not known:
            # A warm start brings its fits along, and so does not start over.
            warn_of_other_key(folder, outline)
        used.add(journal.path)
        with journal.opened(seed, {"release": release, **outline, **now}) as first_seed:
            saved, seed = journal.records, seed if seed_is_chosen else first_seed
            if journal.lost and getattr(objective, "keeps_predictions", False):
                wanted = [record for record in journal.lost if allowed([record]) == [record]]
                with rerunner(objective, hire, limit) as rerun:
                    saved = _restore(journal, wanted, rerun)
            # Code that never gave a score may have been mended in a way that nothing shows.
            retry = strict or (bool(now) and all(map(_errors, saved)))
            records = still_valid(saved, fit_timeout or math.inf, retry=retry)
            # Decisions that saw a failure cannot be retraced without it.
            plan = fingerprint(rules, seed, release, len(saved) - len(records))[:12]
            elapsed = max((record.elapsed for record in saved), default=0.0)
            yield Resumed(records, seed, plan, elapsed, journal.append)


def _find_valid(
    arms: dict[Journal, list[list[SavedFit]]], now: dict[str, str], check: Check
) -> Journal | None:
    """Return the journal whose scores the present code gives, or else say why there is none."""
    alike = [journal for journal in arms if any(likeness(now, journal.starts))]
    alike.sort(key=lambda journal: likeness(now, journal.starts), reverse=True)
    if scored := [journal for journal in alike if arms[journal]]:
        exact = next((journal for journal in scored if not check.distance(arms[journal])), None)
        nearest = exact or min(scored, key=lambda journal: check.distance(arms[journal]))
        if not (change := check.find_change(arms[nearest])):
            return nearest
        why = f"{change}, so something that your code reads, or a library, has changed"
        warn_of_restart(nearest.path, why)
    elif latest := next(filter(arms.get, arms), None):
        why = "your source was edited, and so was a value that the search's code names"
        warn_of_restart(latest.path, why)
    return next((journal for journal in alike if not arms[journal]), None)


def _restore(journal: Journal, lost: list[Record], rerun: Rerun) -> list[Record]:
    """Fit again for the predictions that are lost, save them, and return all whole records."""
    warn(
        f"The predictions of {len(lost)} fit(s) in {journal.path.with_suffix('.kept')} are damaged "
        "or gone. Those fits are run again, and keep their saved scores."
    )
    for record, fresh in zip(lost, rerun([(scored_pulls(r)[-1], 0) for r in lost]), strict=True):
        saved = record.outcome.scores
        if len(fresh) >= len(saved) and fresh[-1].error == saved[-1].error:
            pairs = zip(saved, fresh[-len(saved) :], strict=True)
            scores = tuple(replace(old, kept=new.kept) for old, new in pairs)
            journal.append(replace(record, outcome=replace(record.outcome, scores=scores)))
    # Reading again maps the arrays, which may not all fit in memory.
    restored = Journal(journal.path)
    still_lost = set(map(id, restored.lost))
    return [record for record in restored.records if id(record) not in still_lost]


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
