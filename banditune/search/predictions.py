"""Out-of-fold predictions of a search, and what is estimated from them."""

from collections.abc import Iterator
from contextlib import contextmanager

from banditune.objectives.cv.evaluation import CrossValidation
from banditune.scheduling.loop import Loop


class KeepsPredictions:
    """The part of `BanditSearchCV` that serves `keep_predictions`."""

    keep_predictions = False

    def _prepare_keeping(self, objective: CrossValidation) -> CrossValidation:
        """Return the objective that the workers get."""
        return objective

    @contextmanager
    def _keeping(self, objective: CrossValidation, loop: Loop) -> Iterator[None]:
        """Surround the search, from before its first pull until its winner is known."""
        yield
