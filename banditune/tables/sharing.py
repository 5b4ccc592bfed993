"""Makes every fold of a search read a column in the same way."""

from dataclasses import replace
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from banditune.space.families import Branch


def share_formats(branches: list[Branch], X: Any) -> list[Branch]:
    """Give each family that starts with a `TableEncoder` the formats of all the rows.

    One fold alone may lack the day above 12 that shows the order of day and month.
    """
    formats, shared = None, []
    for branch in branches:
        # Known by its method, so that other searches need not import the encoder and pandas.
        if hasattr(_first_step(branch.estimator), "expect_formats"):
            branch = replace(branch, estimator=clone(branch.estimator))
            encoder = _first_step(branch.estimator)
            formats = formats or encoder.find_formats(X)
            encoder.expect_formats(formats)
        shared.append(branch)
    return shared


def _first_step(estimator: Any) -> Any:
    while isinstance(estimator, Pipeline) and estimator.steps:
        estimator = estimator.steps[0][1]
    return estimator
