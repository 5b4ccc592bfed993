"""The user's own function as an objective: called once, once for each repeat, or step by step."""

import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from banditune.objectives.cv.scoring import SINGLE
from banditune.scheduling.homes import Errand
from banditune.scheduling.records import Outcome, Pull, Score
from banditune.space.dimensions import Point
from banditune.space.families import Branch
from banditune.space.region import Hints, Region


class ObjectiveError(TypeError):
    """The function does not give what `tune` was told to expect, which is no fault of one arm."""


@dataclass
class Function:
    """Calls ``function(params)``, or with `n_repeats` ``function(params, repeat)``.

    Scores are the function's times `sign`. If `strict`, a failure is raised.
    """

    function: Callable[..., Any]
    branches: list[Branch]
    sign: int
    strict: bool
    n_repeats: int | None = None
    recheck = True

    @property
    def order(self) -> range:
        return range(self.n_repeats or 1)

    def regions(self) -> list[Region]:
        return [Region(list(branch.axes), partial(_middle, branch)) for branch in self.branches]

    def identity(self) -> tuple[Any, ...]:
        return "function", self.function, self.branches, self.sign, self.n_repeats

    def afresh(self) -> "Function":
        return replace(self, strict=False)

    def __call__(self, pull: Pull) -> Outcome:
        start = perf_counter()
        try:
            score = self._score(pull)
        except Exception as error:
            if self.strict or isinstance(error, ObjectiveError):
                raise
            score = Score(math.nan, error=traceback.format_exc())
        seconds = perf_counter() - start
        return Outcome((replace(score, fit_time=seconds),), seconds)

    def _score(self, pull: Pull) -> Score:
        params = self.branches[pull.branch].params(pull.point)
        return self._read(self.function(params, *[pull.fold] * (self.n_repeats is not None)))

    def _read(self, result: Any) -> Score:
        """Take a number, or an array or a tensor that holds one."""
        if isinstance(result, np.ndarray) and result.size == 1:
            result = result.item()
        if not hasattr(result, "__float__") or isinstance(result, str | np.ndarray):
            remedy = " For a generator, pass n_steps." * isinstance(result, Iterator)
            raise ObjectiveError(f"The objective must give one number, got {result!r}.{remedy}")
        if not math.isfinite(value := float(result)):
            return Score(math.nan, error=f"The score is {value}.")
        return Score(self.sign * value, {SINGLE: self.sign * value})


def _middle(branch: Branch) -> Hints:
    codes = (d.code_at(np.array([0.5 if d.ordered else 0.0]))[0] for d in branch.axes)
    return Hints([tuple(map(float, codes))])


@dataclass
class Generator(Function):
    """Takes one step of ``function(params)`` for each pull, and keeps the run for the next.

    A copy in each worker holds the runs that began there, each with the steps that it has made.
    """

    n_steps: int = 1
    is_over: bool = False
    _runs: dict[tuple[int, Point], tuple[Iterator[Any], int]] = field(
        default_factory=dict, init=False
    )

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.n_steps

    def afresh(self) -> "Generator":
        return replace(self, strict=False, is_over=True)

    def is_checkable(self, pull: Pull) -> bool:
        """Whether a saved pull can be run again by itself."""
        return pull.fold == 0

    def __call__(self, pull: Pull | Errand) -> Outcome:
        step, closing = pull if isinstance(pull, Errand) else (pull, ())
        self.is_over |= step is None
        for key in closing:
            _close(self._runs.pop(key, (None, 0))[0])
        if step and step.fold in (0, self._runs.get((step.branch, step.point), (None, 0))[1]):
            return super().__call__(step)
        # There is no step to take, or its run has been lost.
        return Outcome((), 0.0)

    def _score(self, pull: Pull) -> Score:
        key = pull.branch, pull.point
        # While it runs it is out of the store, so that no other thread tries to close it.
        run: Any = self._runs.pop(key)[0] if pull.fold else self._begin(pull)
        try:
            score = self._read(next(run))
            if score.error is None and pull.fold + 1 < self.n_steps and not self.is_over:
                self._runs[key], run = (run, pull.fold + 1), None
            return score
        except StopIteration:
            if not pull.fold:
                return Score(math.nan, error="The objective ended without yielding a score.")
            return Score(0.0, rounds=pull.fold)
        finally:
            _close(run)

    def _begin(self, pull: Pull) -> Any:
        run = self.function(self.branches[pull.branch].params(pull.point))
        if isinstance(run, str) or not hasattr(run, "__iter__"):
            raise ObjectiveError(
                f"With n_steps, the objective must yield a score after each step, but it returned "
                f"{run!r}. Yield the scores, or drop n_steps."
            )
        return iter(run)


def _close(run: Any) -> None:
    # A run that fails to tidy up has still given its scores.
    with suppress(Exception):
        if hasattr(run, "close"):
            run.close()
