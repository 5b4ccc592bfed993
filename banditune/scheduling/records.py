"""The plain values that pass between the scheduler, the workers and the journal."""

from dataclasses import dataclass, field

# One number for each parameter of a branch: the value itself, or its index in a list.
Point = tuple[float, ...]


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
    """

    branch: int
    points: tuple[Point, ...]
    fold: int
    rows: int | None = None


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
    """The result of a `Fit`: the seconds it took in all, and a score for each of its points.

    `scores` is empty if the fit was cut short to keep the time budget, which is no failure.
    """

    scores: tuple[Score, ...]
    seconds: float


@dataclass(frozen=True, slots=True)
class Record:
    """A finished fit, with the number of the decision that ordered it and the search's clock."""

    ticket: int
    fit: Fit
    outcome: Outcome
    elapsed: float
