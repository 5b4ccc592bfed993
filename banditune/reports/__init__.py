"""A fitted search in forms that a person, or Optuna, can read."""

from banditune.space.dimensions import Point
from banditune.space.families import Branch


class Reporting:
    """The methods of a search that only read its results."""

    # The steering metric, the branch and point of each row of `cv_results_`, and the mean ratio
    # of test rows to training rows.
    _metric: str
    _arms: list[tuple[Branch, Point]]
    _test_ratio: float
