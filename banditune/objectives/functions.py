"""The user's own function as an objective: called once, once for each repeat, or step by step."""

import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from banditune.objectives.cv.scoring import SINGLE
from banditune.objectives.runs import LiveRun
from banditune.scheduling.affinity import Errand
from banditune.scheduling.pulls import Outcome, Pull, Score, Status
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
    n_steps: int | None = None
    recheck = True

    @property
    def order(self) -> range:
        return range(self.n_repeats or 1)

    def regions(self) -> list[Region]:
        return [Region(list(branch.axes), partial(_middle, branch)) for branch in self.branches]

    def identity(self) -> tuple[Any, ...]:
        return "function", self.function, self.branches, self.sign, self.n_repeats

    def afresh(self) -> Function:
        return replace(self, strict=False)

    def __call__(self, pull: Pull) -> Outcome:
        return self._timed(partial(self._score, pull))

    def _timed(self, call: Callable[[], Score], failure: Status = Status.FAILED) -> Outcome:
        """Return the outcome of a call. An exception gives a score with the status `failure`."""
        start = perf_counter()
        try:
            score = call()
        except Exception as error:
            if (self.strict and failure is Status.FAILED) or isinstance(error, ObjectiveError):
                raise
            score = Score(math.nan, error=traceback.format_exc(), status=failure)
        seconds = perf_counter() - start
        return Outcome((replace(score, fit_time=seconds),), seconds)

    def _score(self, pull: Pull) -> Score:
        repeat = [] if self.n_repeats is None else [pull.fold]
        return self._read(self.function(self._params(pull), *repeat))

    def _params(self, pull: Pull) -> dict[str, Any]:
        """Return a pull's parameters as copies, which the function may change."""
        params = self.branches[pull.branch].params(pull.point)
        for name, value in params.items():
            # Modules, locks and connections refuse to be copied, and are meant to be shared.
            with suppress(TypeError, RuntimeError):
                params[name] = deepcopy(value)
        return params

    def _read(self, result: Any) -> Score:
        """Take a number, or an array or a tensor that holds one."""
        if isinstance(result, np.ndarray) and result.size == 1:
            result = result.item()
        if not hasattr(result, "__float__") or isinstance(result, str | np.ndarray):
            remedy = " For a generator, pass n_steps." if isinstance(result, Iterator) else ""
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

    A copy in each worker holds the runs that began there.

    Parameters
    ----------
    seed : int
        With an arm, it seeds a run's global generators.
    swaps : bool
        Whether each run keeps its own state of the process, which needs one to be awake at a time.
    concludes : bool
        Whether to run the code after the loop. It is unset once a loop goes on past `n_steps`.
    """

    seed: int = 0
    swaps: bool = True
    concludes: bool = True
    is_over: bool = False
    _runs: dict[tuple[int, Point], LiveRun] = field(default_factory=dict, init=False)

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), self.n_steps

    def train(self, pull: Pull, attempt: int) -> Outcome:
        """Run an arm alone up to the step of `pull`, and return the last score that it gave.

        The first attempt has the seed that the search would give it, and each later one another.
        """
        # The code after the loop is left out, or it would overwrite a saved model.
        job = replace(self, strict=False, seed=self.seed + attempt, concludes=False)
        try:
            latest = job(replace(pull, step=0))
            for step in range(1, (pull.step or 0) + 1):
                if latest.scores[-1].error is not None:
                    break
                outcome = job(replace(pull, step=step))
                if outcome.scores[-1].status is Status.ENDED:
                    break
                latest = outcome
            return latest
        finally:
            job(Errand(None, ()))

    def __call__(self, pull: Pull | Errand) -> Outcome:
        step, closing, alone = pull if isinstance(pull, Errand) else (pull, (), True)
        self.is_over |= step is None
        for key in list(self._runs) if step is None else closing:
            if run := self._runs.pop(key, None):
                run.close()
        if step is None:
            return Outcome((), 0.0)
        # While it is awake it is out of the store, so that no other thread tries to close it.
        run = self._runs.pop((step.branch, step.point), None)
        if not step.step:
            seed = hash((self.seed, step.branch, step.point)) % 2**32 if self.swaps else None
            run = LiveRun(partial(self._begin, step), seed, threaded=not alone)
        if run is None:
            return Outcome((Score(math.nan, status=Status.LOST),), 0.0)
        # A run that fails in its own thread will be tried alone before it is blamed.
        return self._timed(
            partial(self._step, run, step), Status.FAILED if alone else Status.SUSPECT
        )

    def _step(self, run: LiveRun, pull: Pull) -> Score:
        with ExitStack() as stack:
            stack.callback(run.close)
            try:
                score = self._read(run.step())
            except StopIteration:
                if not pull.step:
                    return Score(math.nan, error="The objective ended without yielding a score.")
                return Score(math.nan, status=Status.ENDED)
            if score.error is None and run.steps == self.n_steps:
                self._conclude(run)
            elif score.error is None and not self.is_over:
                self._runs[pull.branch, pull.point] = run
                stack.pop_all()
                if run.programs():
                    return replace(score, status=Status.UNPAUSABLE)
            return score

    def _conclude(self, run: LiveRun) -> None:
        """Run the code after the loop, unless the loop is known to be longer than `n_steps`."""
        if self.concludes and not run.has_more:
            with suppress(StopIteration):
                run.step()
                self.concludes = False

    def _begin(self, pull: Pull) -> Any:
        run = self.function(self._params(pull))
        if isinstance(run, str) or not hasattr(run, "__iter__"):
            raise ObjectiveError(
                f"With n_steps, the objective must yield a score after each step, but it returned "
                f"{run!r}. Yield the scores, or drop n_steps."
            )
        return iter(run)
