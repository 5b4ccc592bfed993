"""The plain values that pass between the scheduler, the workers and the journal."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from banditune.space.dimensions import Point

# The axis of a fidelity that counts training rows, which are no parameter of an arm.
ROWS = -1


@dataclass(frozen=True, slots=True)
class Start:
    """An arm to try first: one that the user asked for, or an estimator as it was configured."""

    branch: int
    point: Point
    is_asked_for: bool = field(default=True, compare=False)


@dataclass(frozen=True, slots=True)
class Watch:
    """Lets a pull end below its top level: if it cannot reach the score `bar`, or if its next
    level would take it past `seconds`. An objective that cannot score as it trains ignores this.
    """

    bar: float = -math.inf
    seconds: float = math.inf

    def ends(self, sizes: Sequence[int], values: Sequence[float], seconds: float) -> bool:
        """Whether to end, given all the levels' `sizes`, the scores so far and the time spent."""
        done = len(values)
        if done == len(sizes) or seconds * sizes[done] / sizes[done - 1] > self.seconds:
            return True
        # Gains mostly shrink from level to level, but a curve can pick up again.
        gain = max(values[-1] - values[-2], 0) if done > 1 else math.inf
        return values[-1] + 2 * gain * (len(sizes) - done) < self.bar


@dataclass(frozen=True, slots=True)
class WhileRising(Watch):
    """Lets a pull go past the size `due` only for as long as its score rises."""

    due: int = 0

    def ends(self, sizes: Sequence[int], values: Sequence[float], seconds: float) -> bool:
        if sizes[len(values) - 1] < self.due:
            return False
        has_peaked = len(values) > 1 and not values[-1] > values[-2]
        return has_peaked or Watch.ends(self, sizes, values, seconds)


@dataclass(frozen=True, slots=True)
class Fidelity:
    """How much of an arm's training a pull pays for.

    Attributes
    ----------
    axis : int
        What is counted: `ROWS`, or the axis of the parameter that sets the rounds or epochs.
    levels : tuple of float
        The amounts at which to score, rising: numbers of rows, or codes on that axis.
    lazy : bool
        Whether scoring, which begins at the top, may stop once the score has begun to fall.
    watch : Watch or None
        When training may end early.
    """

    axis: int
    levels: tuple[float, ...]
    lazy: bool = False
    watch: Watch | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Pull:
    """An order to train one arm on one fold.

    Attributes
    ----------
    branch, point
        The arm: one family with one dict of its space, and a point in that.
    fold : int
    fidelity : Fidelity or None
        None to train and score the arm just as it is.
    reason : str
        The rule that ordered the pull.
    """

    branch: int
    point: Point
    fold: int
    fidelity: Fidelity | None = None
    reason: str = field(default="", compare=False)

    @classmethod
    def of(
        cls,
        branch: int,
        points: Sequence[Point],
        fold: int,
        rows: int | None = None,
        lazy: bool = False,
        watch: Watch | None = None,
    ) -> "Pull":
        """Return the pull that has these `points`, `rows`, `lazy` and `watch`."""
        fidelity = None if rows is None else Fidelity(ROWS, (rows,))
        if len(points) > 1:
            axis = next(a for a, code in enumerate(points[0]) if code != points[-1][a])
            fidelity = Fidelity(axis, tuple(point[axis] for point in points), lazy, watch)
        return cls(branch, points[-1], fold, fidelity)

    @property
    def points(self) -> tuple[Point, ...]:
        """The arms that are scored: those with fewer rounds or epochs, then the one trained."""
        if self.fidelity is None or (axis := self.fidelity.axis) == ROWS:
            return (self.point,)
        return tuple(with_code(self.point, axis, level) for level in self.fidelity.levels)

    @property
    def rows(self) -> int | None:
        """The training rows to use, if not all. A score on fewer is no fold score."""
        on_sample = self.fidelity is not None and self.fidelity.axis == ROWS
        return int(self.fidelity.levels[-1]) if self.fidelity and on_sample else None

    @property
    def fit(self) -> tuple[int, Point, int, int | None]:
        """What is trained, whichever lower levels are scored."""
        return self.branch, self.point, self.fold, self.rows

    @property
    def lazy(self) -> bool:
        """Whether the first `points` may be left unscored."""
        return self.fidelity is not None and self.fidelity.lazy

    @property
    def watch(self) -> Watch | None:
        """When the fit may end before its last `points`."""
        return self.fidelity.watch if self.fidelity else None


def with_code(point: Point, axis: int, code: float) -> Point:
    """Return a point with one code replaced."""
    return (*point[:axis], code, *point[axis + 1 :])


@dataclass(frozen=True, slots=True)
class Score:
    """What one arm got from a fit.

    Attributes
    ----------
    value : float
        The score that steers the search; NaN if `error` is set.
    test, train : dict of str to float
        Every metric by name. A single metric is named ``"score"``.
    fit_time, score_time : float
        Seconds. Arms that share a fit each get the part that their size accounts for.
    error : str or None
        Why the arm failed.
    rounds : int or None
        The boosting round that early stopping chose.
    kept : object
        Whatever else the objective sends back, such as predictions. The scheduler ignores it.
    """

    value: float
    test: dict[str, float] = field(default_factory=dict)
    train: dict[str, float] = field(default_factory=dict)
    fit_time: float = 0.0
    score_time: float = 0.0
    error: str | None = None
    rounds: int | None = None
    kept: object = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of a `Pull`: the seconds it took in all, and the scores of its last points.

    A failed fit scores only its last point, and a lazy one may leave out the first few.
    `scores` is empty if the fit was cut short to keep the time budget, which is no failure.
    If a `Watch` ended the fit, its last `unreached` points count as never ordered.
    """

    scores: tuple[Score, ...]
    seconds: float
    unreached: int = 0


@dataclass(frozen=True, slots=True)
class Record:
    """A finished pull, with what is needed to retrace the decision that ordered it.

    Attributes
    ----------
    ticket : int
        The number of the decision, or -1 for a fit that finishes a winner after the search.
    elapsed : float
        The search's clock when the result arrived.
    seen : int
        How many results the decision saw.
    plan : str
        Identifies the caps, policy and seed under which it was taken.
    """

    ticket: int
    pull: Pull
    outcome: Outcome
    elapsed: float
    seen: int = 0
    plan: str = ""

    def moved(self, place: Callable[[Point], tuple[int, Point] | None]) -> list["Record"]:
        """Return the scores of the points to which `place` gives a new branch and point.

        There is a record for each such branch. None of them belongs to a plan.
        """
        pull, outcome = self.pull, self.outcome
        reached = pull.points[: -outcome.unreached or None]
        scored: dict[int, dict[Point, Score]] = {}
        for point, score in zip(reached[-len(outcome.scores) :], outcome.scores, strict=False):
            if found := place(point):
                scored.setdefault(found[0], {})[found[1]] = score
        return [
            Record(
                self.ticket,
                replace(Pull.of(branch, list(scores), pull.fold, pull.rows), reason=pull.reason),
                Outcome(tuple(scores.values()), outcome.seconds),
                self.elapsed,
            )
            for branch, scores in scored.items()
        ]
