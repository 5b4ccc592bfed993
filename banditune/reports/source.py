"""All that the reports and plots read from a search, or from anything else that ran arms."""

from dataclasses import dataclass
from typing import Any

from banditune.space.dimensions import Point
from banditune.space.families import Branch


@dataclass(frozen=True)
class Source:
    """What an object's ``_report_source()`` returns. In all its scores, higher is better.

    Attributes
    ----------
    columns : dict
        As `cv_results_`. Read are ``estimator``, ``params``, ``n_folds``, ``mean_fit_time``, and
        for `key` the ``mean_test_``, ``rank_test_`` and ``split<k>_test_`` columns.
    arms : list
        The branch and the point of each row. A branch's estimator may be None.
    history, allocation, stop_reason
        As `history_`, `allocation_` and `stop_reason_`. No score is read from `history`.
    winner : int or None
        The winner's row; None if no arm was finished.
    metric : str
        What the user calls the score.
    minimize : bool
        Whether the scores are the user's own, negated. Reports and plots turn them back.
    test_ratio : float
        Test rows over training rows; 0 if the folds are independent repeats.
    timed : bool
        Whether the budget was in seconds.
    n_features : int or None
        The columns of the data, if known.
    fold, fit : str
        The user's words for a fold and for a fit.
    are_steps : bool
        Whether the folds are the steps of one training, and an arm's score is that of its latest.
    """

    columns: dict[str, Any]
    arms: list[tuple[Branch, Point]]
    history: list[dict[str, Any]]
    allocation: dict[str, dict[str, Any]]
    stop_reason: str
    n_folds: int
    n_fits: int
    winner: int | None
    key: str = "score"
    metric: str = "score"
    minimize: bool = False
    test_ratio: float = 0.0
    timed: bool = False
    n_features: int | None = None
    fold: str = "fold"
    fit: str = "fit"
    are_steps: bool = False
