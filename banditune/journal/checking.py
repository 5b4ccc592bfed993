"""Tells whether saved scores still hold, by running a few of their fits again."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection

import numpy as np
from scipy import stats

from banditune.journal.file import Journal
from banditune.journal.reach import Stamp
from banditune.scheduling.records import Pull, Record, Score

# Another number of threads sums in another order, which moves a score by less than this share.
ROUNDING = 1e-7
# A fit is cheap if it took at most twice as long as the quickest, plus these seconds.
CHEAP_SECONDS = 0.05
# The accepted chance of taking an unseeded estimator's noise for an edit.
FALSE_ALARM = 1e-4
# Two unseeded fits often tie on a coarse metric such as accuracy. Before a journal is given up
# for a gap that noise could explain, this many fits must each repeat their score.
TIES = 8

# Returns the score of a fit's last point, or None if the fit ran out of time.
Run = Callable[[Pull], Score | None]
# Whether a pull can be run by itself, as a later step of a generator cannot.
CanRun = Callable[[Pull], bool]


def find_valid(
    journals: list[Journal], now: Stamp, suspects: Collection[int], run: Run, can_run: CanRun
) -> Journal | None:
    """Return the journal whose scores the present code gives, if there is one.

    `suspects` are the branches whose estimators hold code that may have changed.
    """
    journals = [journal for journal in journals if _likeness(journal, now)]
    journals.sort(key=lambda journal: _likeness(journal, now), reverse=True)
    saved = {journal: _sound(journal.records, can_run) for journal in journals}
    holders = Counter(fit for records in saved.values() for fit in {r.pull for r in records})
    reruns = _Reruns(run)
    doubted = []
    for journal in filter(saved.get, journals):
        cheap = _cheap(saved[journal], suspects, holders)
        # Where something has changed, it may have done so for some arms only.
        witnesses = cheap[: 2 if journal.stamps and now not in journal.stamps else 1]
        record = next((r for r in witnesses if not _agree(_last(r), reruns.get(r.pull, 0))), None)
        if record is None:
            return journal
        doubted.append((journal, record, cheap))
    for journal, record, cheap in doubted:
        if _is_noise(record, cheap, saved[journal], reruns):
            return journal
    return next((journal for journal in journals if not saved[journal]), None)


class _Reruns:
    """Each run of a fit is made once, however many journals it is compared with."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._scores: dict[tuple[Pull, int], Score | None] = {}

    def get(self, fit: Pull, turn: int) -> Score | None:
        if (fit, turn) not in self._scores:
            self._scores[fit, turn] = self._run(fit)
        return self._scores[fit, turn]


def _likeness(journal: Journal, now: Stamp) -> int:
    """Rate a journal by its nearest stamp: 0 if a setting was edited since, 1 if it has none."""
    ratings = (
        3 * (s.settings == now.settings) + 2 * (s.source == now.source) for s in journal.stamps
    )
    return max(ratings, default=1)


def _last(record: Record) -> Score:
    return record.outcome.scores[-1]


def _sound(records: list[Record], can_run: CanRun) -> list[Record]:
    return [r for r in records if r.outcome.scores and _last(r).error is None and can_run(r.pull)]


def _cheap(
    records: list[Record], suspects: Collection[int], holders: Counter[Pull]
) -> list[Record]:
    """List the cheap fits: the best first, since a poor model may score the same whatever is
    edited, and then those least like it.
    """

    def merit(record: Record) -> tuple[bool, bool, int]:
        return record.pull.branch in suspects, record.pull.rows is None, holders[record.pull]

    top = max(map(merit, records))
    records = [record for record in records if merit(record) == top]
    most = 2 * min(record.outcome.seconds for record in records) + CHEAP_SECONDS
    records = [record for record in records if record.outcome.seconds <= most]
    best = max(records, key=lambda record: _last(record).value)

    def distance(record: Record) -> float:
        if record.pull.branch != best.pull.branch:
            return math.inf
        return math.dist(record.pull.point, best.pull.point)

    return [best, *sorted((r for r in records if r is not best), key=distance, reverse=True)]


def _agree(one: Score | None, other: Score | None) -> bool:
    """Whether nothing shows two scores to differ."""
    if one is None or other is None:
        return True
    return all(
        a.keys() == b.keys()
        and np.allclose([a[name] for name in b], list(b.values()), ROUNDING, 0, equal_nan=True)
        for a, b in [(one.test, other.test), (one.train, other.train)]
    )


def _is_noise(record: Record, cheap: list[Record], records: list[Record], reruns: _Reruns) -> bool:
    """Whether chance explains why a fit did not give its saved score again."""
    first, second = reruns.get(record.pull, 0), reruns.get(record.pull, 1)
    if first is None or second is None or _agree(_last(record), second):
        return True
    fresh = [score.value for score in (first, second) if score.error is None]
    if not fresh:
        return False
    # An arm's scores differ between folds by its noise and more, which bounds the noise.
    by_arm = defaultdict(list)
    for other in records:
        by_arm[other.pull.branch, other.pull.point, other.pull.rows].append(_last(other).value)
    samples = [fresh, *by_arm.values()]
    freedom = sum(len(sample) - 1 for sample in samples)
    spread = max(max(sample) - min(sample) for sample in samples)
    gap = min(abs(value - _last(record).value) for value in fresh)
    if freedom and gap > stats.t.isf(FALSE_ALARM, freedom) * spread:
        return False
    others = [other.pull for other in cheap if other is not record][: TIES - 1]
    return any(not _agree(reruns.get(fit, 0), reruns.get(fit, 1)) for fit in [record.pull, *others])
