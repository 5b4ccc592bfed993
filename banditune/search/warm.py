"""What a fitted search keeps for `warm_start`, and how much of it a later fit may take up."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone

from banditune.journal import fingerprint
from banditune.journal.arrays import InMemory
from banditune.journal.lines import from_record, to_record
from banditune.objectives.cv.problem import Drawn, Problem
from banditune.scheduling.pulls import Fidelity, Outcome, Pull, Record, Score
from banditune.search.session import Past
from banditune.space.dimensions import Point
from banditune.space.families import Branch, configure

# Of the state that a `Memory` pickles.
VERSION = 1


def _key(*objects: Any) -> str | None:
    """Return a fingerprint, or None. What cannot be hashed must not stop a search."""
    with suppress(Exception):
        return fingerprint(*objects)
    return None


@dataclass
class _Saved:
    """A branch as it was searched, with its hash at that time, which shows any later edit."""

    branch: Branch
    key: str | None


@dataclass
class Memory:
    """The pulls of a search, with all that their scores depend on.

    Each pull stays in terms of the branch that it was made in, so one that a narrower space has
    no place for is still there when the space is widened again.
    """

    data: str | None = None
    cv: str | None = None
    drawn: Drawn | None = None
    scoring: str | None = None
    train_scores: bool = False
    pulls: list[tuple[_Saved, Record]] = field(default_factory=list)
    # Hashes of the latest branches.
    space: list[str | None] = field(default_factory=list)
    elapsed: float = 0.0

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the records as plain values, so that the scheduler's classes can change."""
        pulls = [(saved, from_record(record, InMemory)) for saved, record in self.pulls]
        return vars(self) | {"pulls": pulls, "version": VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("version", 0)
        if version > VERSION:
            raise ValueError("This search was pickled by a newer banditune. Upgrade to open it.")
        read = partial(to_record, arrays=InMemory) if version else _from_fields
        vars(self).update(state, pulls=[(saved, read(line)) for saved, line in state["pulls"]])

    def on(self, *data: Any) -> Memory:
        """Return what holds for this data, as a memory that the next fit may change."""
        key = _key(*data)
        return replace(self) if key is not None and key == self.data else Memory(key)

    def splits_of(self, cv: Any) -> Drawn | None:
        """Return the earlier splits, if the same `cv` might now draw others."""
        return self.drawn if self.drawn and _key(cv) == self.cv else None

    def recall(self, problem: Problem, train_scores: bool) -> Past:
        """Return the pulls that hold for a problem, in its terms, and forget the stale ones."""
        if not self.pulls or self.scoring != _scoring(problem) or train_scores > self.train_scores:
            self.pulls = []
        if not self.pulls:
            return Past()
        space, records, left_out, kept = _Space(problem.given), [], [], []
        for saved, record in self.pulls:
            moved = record.moved(partial(space.find, saved))
            records += moved
            if moved or space.has_set_aside(saved):
                kept.append((saved, record))
                left_out += [] if moved else [(id(saved), record.pull.point)]
        # Where no family is left as it was, this is another search, with a budget of its own.
        if not (records or any(space.successors(saved) for saved, _ in kept)):
            self.pulls = []
            return Past()
        self.pulls = kept
        is_new = space.keys != self.space
        return Past(records, len(left_out), len(set(left_out)), self.elapsed, is_new)

    def note(self, problem: Problem, cv: Any, records: Sequence[Record], search: Any) -> None:
        """Add the records of a fit that has ended.

        Hashes are taken now, since fitting may have changed a splitter's or a scorer's own state.
        """
        branches = [replace(b, estimator=clone(b.estimator)) for b in problem.given]
        saved = [_Saved(branch, _key(branch)) for branch in branches]
        # Predictions are large, and are kept only for a warm start that is known to be wanted.
        records = records if search.warm_start else [_without_predictions(r) for r in records]
        self.pulls = self.pulls + [(saved[r.pull.branch], r) for r in records if r.outcome.scores]
        self.space = [each.key for each in saved]
        self.elapsed = max((record.elapsed for _, record in self.pulls), default=0.0)
        self.scoring, self.train_scores = _scoring(problem), bool(search.return_train_score)
        # The splits may be as large as the data, so they are kept only if they must be.
        is_seeded = isinstance(getattr(problem.splitter, "random_state", 0), Integral)
        shuffles = not is_seeded and getattr(problem.splitter, "shuffle", True)
        is_foreign = not type(problem.splitter).__module__.startswith(("sklearn.", "banditune."))
        needed = shuffles or (is_foreign and search.warm_start)
        self.cv = _key(cv) if isinstance(cv, str) or hasattr(cv, "split") else None
        self.drawn = Drawn(problem.splitter, problem.folds.splits if needed else None)
        if self.cv is None:
            self.drawn = None
        if self.scoring is None:
            self.pulls = []


class ReleasedFields(list[Any]):
    """Loads the fields of any record that version 0.2 pickled, in their order."""

    def __setstate__(self, state: list[Any]) -> None:
        self[:] = state


def _from_fields(record: Any) -> Record:
    ticket, (branch, point, fold, fidelity, reason), (scores, *outcome), *rest = record
    # A fit that has ended has no more use for its watch, which is the last field.
    pull = Pull(branch, point, fold, fidelity and Fidelity(*fidelity[:-1]), reason)
    return Record(ticket, pull, Outcome(tuple(Score(*score) for score in scores), *outcome), *rest)


def _without_predictions(record: Record) -> Record:
    if all(score.kept is None for score in record.outcome.scores):
        return record
    scores = tuple(replace(score, kept=None) for score in record.outcome.scores)
    return replace(record, outcome=replace(record.outcome, scores=scores))


def _scoring(problem: Problem) -> str | None:
    """Hash what every score depends on, apart from the data and the estimator."""
    scoring, config = problem.scoring, (problem.routed, get_config()["transform_output"])
    steering = scoring.refit if isinstance(scoring.refit, str) else next(iter(scoring.scorers))
    return _key(problem.folds.splits, scoring.given, steering, problem.patience, config)


def _kind(branch: Branch) -> tuple[Any, ...]:
    return type(branch.estimator), *branch.dimensions


class _Space:
    """Finds earlier arms among the present branches: those that build the very same estimator."""

    def __init__(self, branches: Sequence[Branch]) -> None:
        self._branches = branches
        self._named: dict[str, list[int]] = defaultdict(list)
        self._alike: dict[str | None, list[int]] = defaultdict(list)
        self._varied: dict[Any, list[int]] = defaultdict(list)
        self.keys = [_key(branch) for branch in branches]
        for index, branch in enumerate(branches):
            self._varied[_kind(branch)] += [index] if branch.dimensions else []
            self._named[branch.family].append(index)
            self._alike[_key(branch.estimator)].append(index)
        self._moves: dict[int, list[_Move]] = {}
        self._keys: dict[int, str | None] = {}

    def successors(self, saved: _Saved) -> list[int]:
        """List the branches whose estimator is the saved one, under whatever name."""
        if id(saved) not in self._keys:
            is_intact = saved.key is not None and _key(saved.branch) == saved.key
            self._keys[id(saved)] = _key(saved.branch.estimator) if is_intact else None
        key = self._keys[id(saved)]
        return self._alike[key] if key else []

    def has_set_aside(self, saved: _Saved) -> bool:
        """Whether a saved branch was narrowed or removed, rather than changed."""
        if self.successors(saved):
            return True
        return self._keys[id(saved)] is not None and not self._named[saved.branch.family]

    def find(self, saved: _Saved, point: Point) -> tuple[int, Point] | None:
        """Return the branch and the point of an earlier arm, if it still has them."""
        if id(saved) not in self._moves:
            alike = self.successors(saved)
            akin = self._named[saved.branch.family] + alike + self._varied[_kind(saved.branch)]
            indices = list(dict.fromkeys(akin)) if self._keys[id(saved)] else []
            indices.sort(key=lambda index: self.keys[index] != saved.key)
            self._moves[id(saved)] = [_Move(saved.branch, i, self._branches[i]) for i in indices]
        return next(filter(None, (move(point) for move in self._moves[id(saved)])), None)


class _Move:
    """Takes the points of an old branch to a new one."""

    def __init__(self, old: Branch, index: int, new: Branch) -> None:
        self._old, self._index, self._new = old, index, new
        shared = old.dimensions.keys() & new.dimensions.keys()
        self._same = {n for n in shared if _key(old.dimensions[n]) == _key(new.dimensions[n])}
        self._plain = shared - {name for name, _ in old.swaps()}
        self._rest: dict[Point, dict[str, float] | None] = {}

    def __call__(self, point: Point) -> tuple[int, Point] | None:
        old, codes = dict(zip(self._old.dimensions, point, strict=True)), {}
        for name in old.keys() & self._new.dimensions.keys():
            code: float | None = old[name]
            if name not in self._same:
                value = self._old.dimensions[name].value(old[name])
                code = self._new.dimensions[name].code_of(value, exact=True)
            if code is None:
                return None
            codes[name] = code
        # Building an estimator is slow, and arms that differ only in plain values share a verdict.
        kind = tuple(code for name, code in old.items() if name not in self._plain)
        if kind not in self._rest:
            self._rest[kind] = self._complete(point, codes)
        if (rest := self._rest[kind]) is None:
            return None
        codes = rest | codes
        return self._index, tuple(codes[name] for name in self._new.dimensions)

    def _complete(self, point: Point, codes: dict[str, float]) -> dict[str, float] | None:
        """Add the codes of newly searched parameters, if the estimator then comes out the same."""
        # Either branch may hold a combination that cannot be built.
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            model = self._old.build(point)
            params, whole = model.get_params(), {}
            for name, dimension in self._new.dimensions.items():
                code = codes[name] if name in codes else dimension.code_of(params[name], exact=True)
                if code is None:
                    return None
                whole[name] = code
            # A number hashes by its type, which may since have become NumPy's, or Python's.
            plain = {name: params[name] for name in whole if np.isscalar(params.get(name))}
            key = _key(configure(self._new.estimator, self._new.params((*whole.values(),)) | plain))
            return whole if key is not None and key == _key(model) else None
        return None
