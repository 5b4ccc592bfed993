"""A search as a tree of tasks, for the callbacks of scikit-learn."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any

from banditune.estimators.adapter import WEIGHTS
from banditune.objectives.cv.folds import Folds
from banditune.scheduling.session import Session


class Tasks:
    """Reports ``fit``, which has the subtasks ``search`` and ``refit-with-best-params``.

    Each fit of the search is a subtask too. It is reported from the caller's process once its
    result is in, and a callback that returns True at its end stops the search.
    """

    def __init__(self, search: Any, X: Any, y: Any, params: dict[str, Any], *, refit: bool) -> None:
        self._refit = refit
        # scikit-learn routes this to the callbacks, and fails if there are none.
        wanted = params.get(WEIGHTS) is not None and getattr(search, "_skl_callbacks", None)
        weights = {WEIGHTS: params[WEIGHTS]} if wanted else None
        self._data = {"estimator": search, "X": X, "y": y, "metadata": weights}
        self._root = search._init_callback_context(max_subtasks=2 if refit else 1)
        self._root.call_on_fit_task_begin(**self._data)

    @contextmanager
    def searching(self, session: Session, folds: Folds) -> Iterator[None]:
        """Report the search, and each fit that the session enters meanwhile."""
        most_fits = session.budget.most_fits
        limit = int(most_fits) if most_fits < math.inf else None
        task = self._root.subcontext("search", max_subtasks=limit)
        reported = 0

        def report(row: dict[str, Any]) -> bool:
            nonlocal reported
            if row["fit"] == reported:
                return False
            reported = row["fit"]
            fit = task.subcontext("candidate-split-evaluation")
            train = folds.splits[row["fold"]][0]
            # The rows are copied only if some callback asks for them.
            X, y = (cache(partial(take, train)) for take in (folds.take, folds.target))
            metadata = self._data["metadata"] and folds.select(self._data["metadata"], train)
            data = self._data | {"X": X, "y": y, "metadata": metadata}
            fit.call_on_fit_task_begin(**data)
            return bool(fit.call_on_fit_task_end(**data))

        task.call_on_fit_task_begin(**self._data)
        session.on_pull.append(report)
        yield
        session.on_pull.remove(report)
        task.call_on_fit_task_end(**self._data)

    @contextmanager
    def refitting(self, model: Any) -> Iterator[None]:
        """Report the refit, and lend the callbacks to a winner that can take them."""
        task = self._root.subcontext("refit-with-best-params")
        able = hasattr(model, "set_callbacks")
        with task.propagate_callback_context(model) if able else nullcontext():
            task.call_on_fit_task_begin(**self._data)
            yield
        task.call_on_fit_task_end(**self._data)

    def end(self) -> None:
        """Report that ``fit`` is over, handing over the search if it can now predict."""
        fitted: dict[str, Any] | None = {} if self._refit else None
        self._root.call_on_fit_task_end(**self._data, reconstruction_attributes=fitted)
