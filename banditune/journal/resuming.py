"""Finds a search's journal, and what of it the search may take up."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from banditune.journal.checking import Check
from banditune.journal.file import Journal, claim
from banditune.journal.hashing import Hasher, fingerprint
from banditune.journal.keys import find_keys
from banditune.journal.rerunning import Run, rerunner
from banditune.journal.restarts import note_search, warn_of_other_key, warn_of_restart
from banditune.journal.sampling import SavedArm, arms_by_folds, arms_by_steps, pull_up_to
from banditune.journal.stamps import Stamp, holds_own_code, may_change, stamp
from banditune.objectives.cv.evaluation import CrossValidation
from banditune.objectives.functions import Function, Generator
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
    folder, hasher, release = Path(folder).expanduser(), Hasher(), fingerprint(_own_source())[:12]
    keys, outline = find_keys(objective, hasher)
    is_users = isinstance(objective, Function) or holds_own_code(hasher)
    now = stamp(hasher) if objective.recheck or may_change(hasher) else None
    with claim(folder, keys) as (journals, new):
        if not journals:
            journal = new
            # A warm start brings its fits along, and so does not start over.
            if not known:
                warn_of_other_key(folder, outline)
        elif now is None and [journal.release for journal in journals] == [release]:
            [journal] = journals
        else:
            arms = {each: _arms(objective, allowed(each.records)) for each in reversed(journals)}
            with rerunner(objective, hire, fit_timeout, time_budget) as run:
                check = Check(run, known, _suspects(objective), all_folds=is_users)
                journal = _find_valid(arms, now, check) or new
        note_search(folder, outline)
        # A plain cross-validation keeps no predictions, and so misses none.
        if journal.lost and type(objective) is not CrossValidation:
            with rerunner(objective, hire, fit_timeout, time_budget) as run:
                wanted = [record for record in journal.lost if allowed([record]) == [record]]
                journal = _restore(journal, wanted, run)
        with journal:
            first_seed = journal.begin(seed, now, release, outline)
            seed = seed if seed_is_chosen else first_seed
            # Code that never gave a score may have been mended in a way that nothing shows.
            retry = strict or (now is not None and all(map(_errors, journal.records)))
            records = still_valid(journal.records, fit_timeout or math.inf, retry=retry)
            # Decisions that saw a failure cannot be retraced without it.
            left_out = len(journal.records) - len(records)
            plan = fingerprint(rules, seed, release, left_out)[:12]
            elapsed = max((record.elapsed for record in journal.records), default=0.0)
            yield Resumed(records, seed, plan, elapsed, journal.append)


def _arms(objective: Objective, records: list[Record]) -> list[SavedArm]:
    records = still_valid([r for r in records if r.outcome.scores], math.inf, retry=False)
    if isinstance(objective, Generator):
        return arms_by_steps(records, objective.n_steps)
    return arms_by_folds(records)


def _find_valid(
    arms: dict[Journal, list[SavedArm]], now: Stamp | None, check: Check
) -> Journal | None:
    """Return the journal whose scores the present code gives, or else say why there is none."""
    alike = [journal for journal in arms if _likeness(journal, now)]
    alike.sort(key=lambda journal: _likeness(journal, now), reverse=True)
    scored, changes = [journal for journal in alike if arms[journal]], {}
    if exact := next((journal for journal in scored if check.is_exact(arms[journal])), None):
        return exact
    for journal in scored:
        if (change := check.find_change(arms[journal])) is None:
            return journal
        changes[journal] = f"{change}, so something that your code reads, or a library, has changed"
    if latest := next(filter(arms.get, arms), None):
        edited = "your source was edited, and so was a value that the search's code names"
        warn_of_restart(latest.path, changes.get(latest, edited))
    return next((journal for journal in alike if not arms[journal]), None)


def _likeness(journal: Journal, now: Stamp | None) -> int:
    """Rate a journal by its nearest stamp: 0 if a setting was edited since, 1 if it has none."""
    if now is None or not journal.stamps:
        return 1
    if now in journal.stamps:
        return 4
    if any(earlier.settings == now.settings for earlier in journal.stamps):
        return 3
    return 2 if any(earlier.source == now.source for earlier in journal.stamps) else 0


def _restore(journal: Journal, lost: list[Record], run: Run) -> Journal:
    """Fit again for the predictions that are lost, and return the journal that has them saved."""
    warn(
        f"The predictions of {len(lost)} fit(s) in {journal.path.with_suffix('.kept')} are damaged "
        "or gone. Those fits are run again, and keep their saved scores."
    )
    pulls = [pull_up_to(r.pull, len(r.pull.points) - r.outcome.unreached) for r in lost]
    with journal:
        for record, outcome in zip(lost, run(pulls), strict=True):
            saved = record.outcome.scores
            fresh = outcome.scores[-len(saved) :] if outcome else ()
            if len(fresh) == len(saved) and fresh[-1].error == saved[-1].error:
                scores = (replace(s, kept=f.kept) for s, f in zip(saved, fresh, strict=True))
                journal.append(replace(record, outcome=replace(record.outcome, scores=(*scores,))))
    restored = Journal(journal.path)
    # A fit that could not be made again counts as never made.
    still_lost = set(map(id, restored.lost))
    restored.records = [record for record in restored.records if id(record) not in still_lost]
    return restored


def _suspects(objective: Objective) -> set[int]:
    hashers = [Hasher() for _ in objective.branches]
    for hasher, branch in zip(hashers, objective.branches, strict=True):
        hasher.digest(branch)
    return {index for index, hasher in enumerate(hashers) if may_change(hasher)}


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
