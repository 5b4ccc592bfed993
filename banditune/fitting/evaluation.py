"""One fit on one fold, and its scores."""

import math
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from banditune.fitting.early_stopping import (
    STOPPING_SHARE,
    Sample,
    can_stop,
    ending_in,
    fit_leading_steps,
    fit_until_stopped,
)
from banditune.fitting.ensembles import cut, fit_lightgbm, library_and_name
from banditune.fitting.folds import Rows, copy_if_possible
from banditune.fitting.lean import Trees, can_fit_lean, fit_lean
from banditune.fitting.metrics import quick_score
from banditune.fitting.prefixes import Data, PrefixCache, is_divisible
from banditune.fitting.problem import Problem, fit_model
from banditune.fitting.scoring import SINGLE, steering_metric
from banditune.fitting.sizes import plain_ensemble, size_parameter
from banditune.scheduling.records import Fit, Outcome, Score
from banditune.space.families import final_step


@dataclass
class _Fitted:
    """A fitted model; or a pipeline's final step, with the test rows as it must be given them."""

    model: Any
    family: str
    train: Rows
    test: Rows
    columns: Rows | None
    transformed: Any = None
    rounds: int | None = None


@dataclass
class Evaluator:
    """The job that workers run: maps a `Fit` to its `Outcome`.

    Parameters
    ----------
    share : bool
        Whether a pipeline's leading steps are reused between fits.
    lean : bool
        Whether fits and scores skip those steps of their libraries that cannot change a score.
    strict : bool
        Whether a failure is raised, rather than reported in the score.
    """

    problem: Problem
    share: bool = True
    lean: bool = True
    strict: bool = False
    train_scores: bool = False
    _prefixes: PrefixCache = field(default_factory=PrefixCache)
    _size_names: dict[int, str | None] = field(default_factory=dict)
    _plain: dict[int, bool] = field(default_factory=dict)

    def __call__(self, fit: Fit) -> Outcome:
        start = perf_counter()
        try:
            fitted = self._fit(fit)
        except Exception:
            if self.strict and fit.rows is None:
                raise
            seconds = perf_counter() - start
            failure = Score(math.nan, fit_time=seconds, error=traceback.format_exc())
            return Outcome((failure,), seconds)
        fit_time = perf_counter() - start
        shared = len(fit.points) > 1
        scores = [self._score(self._guarded(fitted) if shared else fitted, fit, fit_time)]
        for size, share in self._smaller_sizes(fit):
            smaller = self._cut(fitted, final_step(fitted.model)[1], size)
            scores.append(self._score(self._guarded(smaller), fit, fit_time * share))
            if fit.lazy and not scores[-1].value >= scores[-2].value:
                break
        return Outcome(tuple(reversed(scores)), perf_counter() - start)

    def _cut(self, fitted: _Fitted, last: Any, size: int) -> _Fitted:
        """Return `fitted` with the first `size` members of the ensemble `last` as its last step."""
        if isinstance(last, Trees):
            last.n_estimators = size
        else:
            last = cut(last, size, inspected=not self.problem.scoring.sees_only_predictions)
        return replace(fitted, model=ending_in(fitted.model, last))

    def _guarded(self, fitted: _Fitted) -> _Fitted:
        """A user's own scorer may change the model, so it gets a copy."""
        if self.problem.scoring.sees_only_predictions:
            return fitted
        return replace(fitted, model=copy_if_possible(fitted.model))

    def _smaller_sizes(self, fit: Fit) -> list[tuple[int, float]]:
        """List the other points' sizes, largest first, each with its share of the fit."""
        if len(fit.points) == 1:
            return []
        branch = self.problem.branches[fit.branch]
        if fit.branch not in self._size_names:
            self._size_names[fit.branch] = size_parameter(self.problem, branch)
        name = self._size_names[fit.branch]
        assert name is not None
        top, *sizes = (int(branch.params(point)[name]) for point in reversed(fit.points))
        return [(size, size / top) for size in sizes]

    def _rows(self, fit: Fit) -> tuple[Rows, Rows]:
        folds = self.problem.folds
        train, test = folds.splits[fit.fold]
        if fit.rows is None:
            return train, test
        # Scoring can be the slow part, so a probe shrinks both sides.
        return train[folds.sample(train, fit.rows)], test[folds.sample(test, fit.rows // 2)]

    def _fit(self, fit: Fit) -> _Fitted:
        problem, folds = self.problem, self.problem.folds
        branch = problem.branches[fit.branch]
        model = branch.build(fit.points[-1])
        train, test = self._rows(fit)
        rows, stop = train, train[:0]
        if problem.patience is not None and can_stop(model):
            rows, stop = folds.set_aside(train, STOPPING_SHARE)
        columns = rows if get_tags(model).input_tags.pairwise else None
        fitted = _Fitted(model, branch.family, train, test, columns)
        others = {"stop": stop} if len(stop) else {}
        params = problem.params_for(branch.family, model, rows)

        def load() -> Data:
            held = {purpose: folds.take(part, columns) for purpose, part in others.items()}
            return folds.take(rows, columns), folds.target(rows), held

        if self.share and is_divisible(model, params, routed=problem.routed):
            skip_leading = self._final_step_suffices(branch.family)
            if skip_leading:
                others["test"] = test
            *leading, (name, learner) = model.steps
            key = fit.fold, fit.rows, columns is None, *others
            steps, (X, y, loaded) = self._prefixes.transform(
                [step for _, step in leading], key, load, lend=skip_leading
            )
            params = {key.removeprefix(f"{name}__"): value for key, value in params.items()}
            if skip_leading:
                fitted.model, fitted.transformed = learner, loaded["test"]
            else:
                model.steps[:-1] = zip((name for name, _ in leading), steps, strict=True)
        else:
            learner, (X, y, loaded) = model, load()

        last = final_step(learner)[1]
        if problem.patience is not None and len(stop):

            def score(booster: Any, rounds: int) -> float:
                scored = self._guarded(self._cut(fitted, booster, rounds))
                X = None if fitted.transformed is None else copy_if_possible(loaded["stop"])
                # A metric may be undefined on so few rows, which leaves the choice to the loss.
                with warnings.catch_warnings(action="ignore"):
                    scores = self._metrics(scored, stop, X, strict=False)[0]
                return scores.get(problem.scoring.refit, next(iter(scores.values())))

            stop_params = problem.final_params_for(branch.family, model, stop)
            stopping = Sample(copy_if_possible(loaded["stop"]), folds.target(stop), stop_params)
            samples = fit_leading_steps(learner, Sample(X, y, params), stopping)
            last, fitted.rounds = fit_until_stopped(last, *samples, problem.patience, score)
            return self._cut(fitted, last, fitted.rounds)
        if fitted.model is learner and self._may_be_lean(fit) and can_fit_lean(learner, X):
            fitted.model = fit_lean(learner, X, y, params)
        elif len(fit.points) > 1 and library_and_name(type(last))[0] == "lightgbm":
            given = fit_leading_steps(learner, Sample(X, y, params), None)[0]
            fit_lightgbm(last, given.X, given.y, given.params)
        elif learner is model:
            fit_model(model, X, y, params)
        else:
            # A pipeline hands on its `y` even if that is None.
            learner.fit(X, y, **params)
        return fitted

    def _may_be_lean(self, fit: Fit) -> bool:
        """Whether a branch ends in a plain ensemble, of which only predictions are wanted."""
        if fit.branch not in self._plain:
            branch = self.problem.branches[fit.branch]
            unseen = self.lean and self._final_step_suffices(branch.family)
            self._plain[fit.branch] = unseen and plain_ensemble(self.problem, branch) is not None
        return self._plain[fit.branch]

    def _final_step_suffices(self, family: str) -> bool:
        """Whether a pipeline can be scored by its final step alone, on transformed test rows."""
        problem = self.problem
        return (
            problem.scoring.sees_only_predictions
            and not self.train_scores
            and not (problem.routed and problem.score_params[family])
        )

    def _score(self, fitted: _Fitted, fit: Fit, fit_time: float) -> Score:
        start = perf_counter()
        strict = self.strict and fit.rows is None
        test, errors = self._metrics(fitted, fitted.test, fitted.transformed, strict)
        metric = steering_metric(list(test), self.problem.scoring.refit)
        seconds = perf_counter() - start
        score = Score(test[metric], test, {}, fit_time, seconds, rounds=fitted.rounds)
        if not np.isfinite(score.value):
            error = errors.get(metric, f"The score is {score.value}.")
            return replace(score, value=math.nan, error=error)
        if self.train_scores:
            return replace(score, train=self._metrics(fitted, fitted.train, None, strict)[0])
        return score

    def _metrics(
        self, fitted: _Fitted, rows: Rows, X: Any, strict: bool
    ) -> tuple[dict[str, float], dict[str, str]]:
        folds = self.problem.folds
        params = folds.select(self.problem.score_params[fitted.family], rows)

        def load() -> Any:
            return folds.take(rows, fitted.columns) if X is None else X

        scoring, y = self.problem.scoring, folds.target(rows)
        if self.lean and not params and isinstance(scoring.given, str | None):
            # The scorer meets any failure again, and reports it in its own words.
            with suppress(Exception):
                if (score := quick_score(scoring.given, fitted.model, load, y)) is not None:
                    return {SINGLE: score}, {}
        return scoring(fitted.model, load, y, params, strict=strict)
