"""The plain values that pass between the scheduler, the workers and the journal."""

from dataclasses import dataclass, field

from banditune.space.dimensions import Point


@dataclass(frozen=True, slots=True)
class Fit:
    """An order for one fit on one fold.

    Attributes
    ----------
    branch : int
        Index of the branch, that is, of one family with one dict of its space.
    points : tuple of Point
        The arms to score. The last is fitted; any others are smaller sizes of that model.
    fold : int
        Index of the split.
    rows : int or None
        For a probe, the number of training rows to use. A probe's score is no fold score.
    lazy : bool
        Whether to leave smaller sizes unscored once the score has begun to fall.
    """

    branch: int
    points: tuple[Point, ...]
    fold: int
    rows: int | None = None
    lazy: bool = False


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
    """

    value: float
    test: dict[str, float] = field(default_factory=dict)
    train: dict[str, float] = field(default_factory=dict)
    fit_time: float = 0.0
    score_time: float = 0.0
    error: str | None = None
    rounds: int | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of a `Fit`: the seconds it took in all, and the scores of its last points.

    A failed fit scores only its last point, and a lazy one may leave out the first few.
    `scores` is empty if the fit was cut short to keep the time budget, which is no failure.
    """

    scores: tuple[Score, ...]
    seconds: float


@dataclass(frozen=True, slots=True)
class Record:
    """A finished fit, with what is needed to retrace the decision that ordered it.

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
    fit: Fit
    outcome: Outcome
    elapsed: float
    seen: int = 0
    plan: str = ""
