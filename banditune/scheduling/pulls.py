"""The plain values that pass between the scheduler, the workers and the journal."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial

from banditune.scheduling.settings import Settings
from banditune.space.dimensions import Point, with_code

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
    """The rule that ends a fit which is scored in stages as it grows.

    Attributes
    ----------
    limit : float
        No stage may end after this many seconds.
    seconds, bar : float
        After `seconds`, the fit goes on only while it could still reach the score `bar`.
    due : int
        From this size on, it ends at its peak.
    """

    limit: float = math.inf
    seconds: float = 0.0
    bar: float = -math.inf
    due: float = math.inf

    def ends(self, sizes: Sequence[int], values: Sequence[float], times: Sequence[float]) -> bool:
        """Whether to end, given every stage's size, and the score and the clock at those so far."""
        done = len(values)
        if done in (1, len(sizes)):
            return done == len(sizes) or times[-1] > self.limit
        pace = (times[-1] - times[-2]) / (sizes[done - 1] - sizes[done - 2])
        next_time = times[-1] + pace * (sizes[done] - sizes[done - 1])
        hope = values[-1] + Settings.catch_up * max(values[-1] - values[-2], 0)
        if next_time > (self.limit if hope >= self.bar else min(self.seconds, self.limit)):
            return True
        # A small fold's curve is rough, so where time is ample it gets a second chance.
        patience = 2 if done > 2 and 2 * next_time < self.seconds else 1
        gain = max(values[-patience:]) - max(values[:-patience])
        return sizes[done - 1] >= self.due and not gain > Settings.plateau * abs(values[0])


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
    step : int or None
        If the pull is one step of a training loop, the number of steps before it.
    """

    branch: int
    point: Point
    fold: int
    fidelity: Fidelity | None = None
    reason: str = field(default="", compare=False)
    step: int | None = None

    @classmethod
    def of(
        cls,
        branch: int,
        points: Sequence[Point],
        fold: int,
        rows: int | None = None,
        lazy: bool = False,
        watch: Watch | None = None,
    ) -> Pull:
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
    def fit(self) -> tuple[int, Point, int, int | None, int | None]:
        """What is trained, whichever lower levels are scored."""
        return self.branch, self.point, self.fold, self.rows, self.step

    @property
    def lazy(self) -> bool:
        """Whether the first `points` may be left unscored."""
        return self.fidelity is not None and self.fidelity.lazy

    @property
    def watch(self) -> Watch | None:
        """When the fit may end before its last `points`."""
        return self.fidelity.watch if self.fidelity else None


# Stands for a pull where a rule applies but must first see more results.
WAIT = Pull(-1, (), -1)


class Status(StrEnum):
    """How a pull went for an arm. All but the first two are for a step of a training loop."""

    SCORED = "scored"
    FAILED = "failed"
    # It was scored, but has left a child process working, and so cannot be paused.
    UNPAUSABLE = "unpausable"
    # It raised where other runs in its process could be the cause.
    SUSPECT = "suspect"
    # The loop had ended by itself, so the arm's last score is its final one.
    ENDED = "ended"
    # The run was gone, with its worker.
    LOST = "lost"


@dataclass(frozen=True, slots=True)
class Score:
    """What one arm got from a fit.

    Attributes
    ----------
    value : float
        The score that steers the search; NaN if there is none.
    test, train : dict of str to float
        Every value by name. A single metric is named ``"score"``.
    fit_time, score_time : float
        Seconds. Arms that share a fit each get the part that their size accounts for.
    error : str or None
        Why the arm failed.
    rounds : int or None
        The boosting round that early stopping chose.
    kept : object
        Whatever else the objective sends back, such as predictions. The scheduler ignores it.
    status : Status
        By default, `error` decides it.
    """

    value: float
    test: dict[str, float] = field(default_factory=dict)
    train: dict[str, float] = field(default_factory=dict)
    fit_time: float = 0.0
    score_time: float = 0.0
    error: str | None = None
    rounds: int | None = None
    kept: object = field(default=None, compare=False, repr=False)
    status: Status = Status.SCORED

    def __post_init__(self) -> None:
        if self.error is not None and self.status is Status.SCORED:
            object.__setattr__(self, "status", Status.FAILED)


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

    def moved(self, place: Callable[[Point], tuple[int, Point] | None]) -> list[Record]:
        """Return the scores of the points to which `place` gives a new branch and point.

        There is a record for each such branch. None of them belongs to a plan.
        """
        pull, outcome = self.pull, self.outcome
        reached = pull.points[: -outcome.unreached or None]
        scored: dict[int, dict[Point, Score]] = {}
        for point, score in zip(reached[-len(outcome.scores) :], outcome.scores, strict=False):
            if found := place(point):
                scored.setdefault(found[0], {})[found[1]] = score
        order = partial(replace, reason=pull.reason, step=pull.step)
        return [
            Record(
                self.ticket,
                order(Pull.of(branch, list(scores), pull.fold, pull.rows)),
                Outcome(tuple(scores.values()), outcome.seconds),
                self.elapsed,
            )
            for branch, scores in scored.items()
        ]
