"""The arguments of a search that say how it runs."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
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
    n_iter: int | None = None
    max_fits: int | None = None
    time_budget: float | None = None
    n_jobs: int | None = None
    random_state: Any = None
    error_score: float | str = math.nan
    early_stopping_rounds: int | None = None
    fit_timeout: float | None = None
    journal: str | PathLike[str] | None = None
    callback: Callable[[dict[str, Any]], Any] | None = None
    verbose: int = 0
    start_from: Any = None
    constraint: Callable[[dict[str, Any]], Any] | None = None
    patience: int | None = None
    pre_dispatch: int | str | None = None

    def __post_init__(self) -> None:
        for name in ("n_iter", "max_fits", "patience", "early_stopping_rounds"):
            self._require(name, "a whole number of at least 1", Integral, lambda value: value >= 1)
        for name in ("time_budget", "fit_timeout"):
            self._require(name, "a positive number of seconds", Real, lambda value: value > 0)
        self._require("n_jobs", "a whole number other than 0", Integral, lambda value: value != 0)
        self._require("journal", "the path of a folder", str | PathLike)
        self._require("callback", "a function of one row", object, callable)
        self._require("constraint", "a function of an arm's parameters", object, callable)
        self.most_sent(1)
        if not (isinstance(self.error_score, Real) or self.error_score == "raise"):
            raise ValueError(f"error_score must be 'raise' or a number, got {self.error_score!r}.")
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

    def most_sent(self, workers: int) -> int:
        """Return how many fits this many workers may hold at once, under `pre_dispatch`."""
        given = self.pre_dispatch
        if given is None or given == "all":
            return workers
        if isinstance(given, Integral) and not isinstance(given, bool) and given >= 1:
            return min(workers, int(given))
        # Nothing but arithmetic is evaluated.
        if isinstance(given, str) and re.fullmatch(r"(n_jobs|[\d\s.+\-*/%()])+", given):
            with suppress(ArithmeticError, AttributeError, NameError, SyntaxError, TypeError):
                return min(workers, max(int(eval(given, {"n_jobs": float(workers)})), 1))
        raise ValueError(
            "pre_dispatch must be 'all', a whole number of at least 1, or an expression such as "
            f"'2*n_jobs'; got {given!r}."
        )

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
