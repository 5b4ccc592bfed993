"""The arguments of a search that say how it runs."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from banditune.objectives.cv.auto import FOLDS, MOST_REPEATS
from banditune.policies import Policy

# Seeds an unseeded splitter under a journal. Any value does, but changing it orphans old records.
JOURNAL_SPLIT_SEED = 1979


@dataclass(frozen=True)
class Options:
    """The arguments of a search that say how it runs, checked."""

    policy: Policy
    n_iter: int | None
    max_fits: int | None
    time_budget: float | None
    n_jobs: int | None
    random_state: Any
    error_score: float | str
    return_train_score: bool
    early_stopping_rounds: int | None
    fit_timeout: float | None
    journal: str | PathLike[str] | None
    callback: Callable[[dict[str, Any]], Any] | None
    verbose: int

    def __post_init__(self) -> None:
        for name in ("n_iter", "max_fits", "early_stopping_rounds"):
            self._require(name, "a whole number of at least 1", Integral, lambda value: value >= 1)
        for name in ("time_budget", "fit_timeout"):
            self._require(name, "a positive number of seconds", Real, lambda value: value > 0)
        self._require("n_jobs", "a whole number other than 0", Integral, lambda value: value != 0)
        self._require("journal", "the path of a folder", str | PathLike)
        self._require("callback", "a function of one row", object, callable)
        if not (isinstance(self.error_score, Real) or self.error_score == "raise"):
            raise ValueError(f"error_score must be 'raise' or a number, got {self.error_score!r}.")
        if not isinstance(self.return_train_score, bool | np.bool_):
            raise ValueError(f"return_train_score must be a bool, got {self.return_train_score!r}.")
        if not isinstance(self.verbose, Integral):
            raise ValueError(f"verbose must be 0, 1 or 2, got {self.verbose!r}.")

    def _require(
        self, name: str, wanted: str, kind: Any, holds: Callable[[Any], bool] = lambda value: True
    ) -> None:
        value = getattr(self, name)
        if value is not None and (
            isinstance(value, bool) or not (isinstance(value, kind) and holds(value))
        ):
            raise ValueError(f"{name} must be {wanted}, or None; got {value!r}.")

    def repeatable(self, cv: Any) -> Any:
        """Return `cv`; with a journal, a copy that splits the same way when the search resumes."""
        if self.journal is None or not hasattr(cv, "random_state"):
            return cv
        cv = deepcopy(cv)
        if cv.random_state is None:
            cv.random_state = JOURNAL_SPLIT_SEED
        return cv

    def caps_for_splits(self) -> tuple[float, float]:
        """Return the fits and seconds for which ``cv="auto"`` picks its splits.

        A journal must resume under other caps too, so with one they count only where they must.
        """
        fits, seconds = self.max_fits or math.inf, self.time_budget or math.inf
        if self.journal is None:
            return fits, seconds
        return fits if fits < FOLDS * MOST_REPEATS else math.inf, math.inf

    def draw_seed(self) -> int:
        """Return the scheduler's seed."""
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31 - 1))
