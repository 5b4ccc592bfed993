"""Cross-validation as an objective: a pull is one fit on one fold, and its scores."""

import math
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils import get_tags

from banditune.estimators.adapter import MANY_ROWS, Params, Sample, Shape
from banditune.estimators.boosting import Booster
from banditune.estimators.hints import find_hints
from banditune.estimators.wrappers import Unwrapped
from banditune.objectives.cv.early_stopping import STOPPING_SHARE, fit_until_stopped
from banditune.objectives.cv.folds import copy_if_possible
from banditune.objectives.cv.keeping import predictions_of
from banditune.objectives.cv.metrics import quick_score
from banditune.objectives.cv.prefixes import Data, fit_prefix, is_divisible
from banditune.objectives.cv.problem import Problem
from banditune.objectives.cv.scoring import SINGLE, ScoringError, steering_metric
from banditune.objectives.cv.sizes import plain_ensemble, size_axis
from banditune.scheduling.pulls import Outcome, Pull, Score, Watch
from banditune.space.families import Branch
from banditune.space.region import Region
from banditune.support.arrays import Ints
from banditune.support.memo import Memo


@dataclass
class _Fitted:
    """A fitted model; or a pipeline's final step, with the test rows as it must be given them."""

    model: Any
    family: str
    train: Ints
    test: Ints
    columns: Ints | None
    transformed: Any = None
    rounds: int | None = None
    # The model's fitted wrappers and the ensemble inside them, if it may have to be cut down.
    parts: Any = None


@dataclass
class CrossValidation:
    """The `Objective` of `BanditSearchCV`.

    Parameters
    ----------
    share : bool
        Whether a pipeline's leading steps, and a booster's bins, are reused between fits.
    lean : bool
        Whether fits and scores skip those steps of their libraries that cannot change a score.
    strict : bool
        Whether a failure is raised, rather than reported in the score.
    keeps_predictions : bool
        Whether each score comes with the predictions behind it.
    """

    problem: Problem
    share: bool = True
    lean: bool = True
    strict: bool = False
    train_scores: bool = False
    keeps_predictions: bool = False
    n_steps = None
    _memo: Memo = field(default_factory=Memo)
    _plain: dict[int, bool] = field(default_factory=dict)

    @property
    def branches(self) -> list[Branch]:
        return self.problem.branches

    @property
    def order(self) -> list[int]:
        return self.problem.folds.order

    @property
    def recheck(self) -> bool:
        """Where a booster stops is this library's decision, which a release may improve."""
        return self.problem.patience is not None

    @property
    def fold_shape(self) -> Shape:
        """The size of a training fold."""
        folds = self.problem.folds
        columns = getattr(folds.X, "shape", ())[1:] or (np.size(folds.take(np.arange(1))),)
        classes = int(folds.classes.max()) + 1 if folds.classify else 0
        return Shape(folds.train_size, max(columns[0], 1), classes)

    def regions(self) -> list[Region]:
        shape = self.fold_shape
        return [
            Region(
                list(b.axes),
                partial(find_hints, b, shape),
                axis := size_axis(self.problem, b),
                shape.rows,
                is_watchable=axis is not None and self.can_watch(b),
            )
            for b in self.branches
        ]

    def can_watch(self, branch: Branch) -> bool:
        """Whether a branch's fits can be scored as they train."""
        adapter = Unwrapped(branch.typical, self.problem.adapters).adapter
        return adapter.can_watch and self._wants_only_predictions(branch)

    def identity(self) -> tuple[Any, ...]:
        problem, folds, scoring = self.problem, self.problem.folds, self.problem.scoring
        return (
            (folds.X, folds.y, folds.splits),
            (scoring.given, scoring.refit if isinstance(scoring.refit, str) else None),
            (problem.fit_params, problem.score_params),
            problem.given,
            bool(self.train_scores),
            problem.patience and (int(problem.patience), folds.groups),
            (problem.routed, get_config()["transform_output"]),
        )

    def afresh(self) -> CrossValidation:
        return replace(self, share=False, strict=False)

    def __call__(self, pull: Pull) -> Outcome:
        start, sizes, watched = perf_counter(), self._sizes(pull), list[Score]()
        times: list[float] = []

        def look(levels: list[int], fitted: _Fitted) -> bool:
            fit_time = perf_counter() - start - sum(score.score_time for score in watched)
            watched.append(self._score(fitted, pull, fit_time))
            times.append(perf_counter() - start)
            values, watch = [score.value for score in watched], pull.watch or Watch()
            return watch.ends(levels, values, times)

        try:
            fitted = self._fit(pull, look)
        except Exception as error:
            if (self.strict and pull.rows is None) or isinstance(error, ScoringError):
                raise
            seconds = perf_counter() - start
            failure = Score(math.nan, fit_time=seconds, error=traceback.format_exc())
            return Outcome((failure,), seconds)
        if watched:
            return Outcome(tuple(watched), perf_counter() - start, len(pull.points) - len(watched))
        fit_time = perf_counter() - start
        shared = len(pull.points) > 1
        scores = [self._score(self._guarded(fitted) if shared else fitted, pull, fit_time)]
        for size in reversed(sizes[:-1]):
            smaller = self._cut(fitted, fitted.parts.core, size)
            scores.append(self._score(smaller, pull, fit_time * (size / sizes[-1])))
            if pull.lazy and not scores[-1].value >= scores[-2].value:
                break
        return Outcome(tuple(reversed(scores)), perf_counter() - start)

    def _cut(self, fitted: _Fitted, core: Any, size: int) -> _Fitted:
        """Return `fitted` with the first `size` members of the ensemble `core` inside."""
        parts = fitted.parts
        # A lean cut may keep the later members, which a subclass or a model's `score` could read.
        lean = parts.exact and self.problem.scoring.only_predicts_with(fitted.model)
        smaller = (parts.adapter.cut_lean if lean else parts.adapter.cut)(core, size)
        return self._guarded(replace(fitted, model=parts.around(smaller)))

    def _guarded(self, fitted: _Fitted) -> _Fitted:
        """A user's own scorer may change the model, so it gets a copy."""
        safe = self.problem.scoring.sees_only_predictions
        return fitted if safe else replace(fitted, model=copy_if_possible(fitted.model))

    def _sizes(self, pull: Pull) -> list[int]:
        """List the sizes of the points that share a fit, rising."""
        if pull.fidelity is None or pull.rows:
            return []
        dimension = list(self.branches[pull.branch].axes)[pull.fidelity.axis]
        return [int(dimension.value(level)) for level in pull.fidelity.levels]

    def _rows(self, pull: Pull) -> tuple[Ints, Ints]:
        folds = self.problem.folds
        train, test = folds.splits[pull.fold]
        if pull.rows is None:
            return train, test
        # Scoring can be the slow part, so a sample shrinks both sides.
        return train[folds.sample(train, pull.rows)], test[folds.sample(test, pull.rows // 2)]

    def _fit(self, pull: Pull, look: Callable[[list[int], _Fitted], bool]) -> _Fitted:
        """Fit the pull's arm. If the fit is watched, only what `look` gets can be scored."""
        problem, folds = self.problem, self.problem.folds
        branch = problem.branches[pull.branch]
        model = branch.build(pull.point)
        train, test = self._rows(pull)
        rows, stop = train, train[:0]
        whole = Unwrapped(model, problem.adapters)
        if problem.patience is not None and whole.adapter.can_stop(whole.core):
            rows, stop = folds.set_aside(train, STOPPING_SHARE)
        columns = rows if get_tags(model).input_tags.pairwise else None
        fitted = _Fitted(model, branch.family, train, test, columns)
        others = {"stop": stop} if len(stop) else {}
        params = problem.params_for(branch.family, model, rows)

        skips = self._final_step_suffices(branch.family)
        learner, (X, y, loaded), params = self._last_step(
            model, pull, params, (rows, columns), others, test if skips else None
        )
        if "test" in loaded:
            fitted.model, fitted.transformed = learner, loaded["test"]

        if not ((lean := self._may_be_lean(pull)) or len(stop) or len(pull.points) > 1):
            # A pipeline hands on its `y` even if that is None.
            learner.fit(*((X,) if y is None and learner is model else (X, y)), **params)
            return fitted
        parts = fitted.parts = Unwrapped(learner, problem.adapters)
        given = parts.fit_wrappers(Sample(X, y, params))
        given = given._replace(memo=self._memo if lean and self.share else None)
        if len(stop):
            stop_params = problem.final_params_for(branch.family, model, stop)
            watched = Sample(copy_if_possible(loaded["stop"]), folds.target(stop), stop_params)
            watched = parts.pass_on(watched)
        if fitted.model is not learner:
            # The leading steps came from the cache, already fitted.
            parts.wrappers.insert(0, model)
        if len(stop) and problem.patience:
            X = None if fitted.transformed is None else loaded["stop"]
            score = partial(self._score_stopping, fitted, stop, X)
            core, fitted.rounds = fit_until_stopped(parts, given, watched, problem.patience, score)
            return self._cut(fitted, core, fitted.rounds)
        # Watching is also the quickest way to score a booster on many rows at every level.
        is_worth_watching = not pull.lazy and len(rows) >= MANY_ROWS
        if lean and (pull.watch or (is_worth_watching and isinstance(parts.adapter, Booster))):
            sizes, looks = self._sizes(pull) or [parts.adapter.rounds(parts.core)], []

            def look_at(core: Any) -> bool:
                looks.append(look(sizes, replace(fitted, model=parts.around(core))))
                return looks[-1]

            parts.adapter.fit_watched(parts.core, given, sizes, look_at)
            if looks:
                return fitted
        given = given._replace(sizes=self._sizes(pull))
        parts.core = (parts.adapter.fit_lean if lean else parts.adapter.fit)(parts.core, given)
        return replace(fitted, model=parts.around(parts.core))

    def _last_step(
        self,
        model: Any,
        pull: Pull,
        params: Params,
        train: tuple[Ints, Ints | None],
        others: dict[str, Ints],
        test: Ints | None,
    ) -> tuple[Any, Data, Params]:
        """Return what is left to fit of a model once the cache has served, its data and its params.

        `train` gives the rows and the columns, and `others` further rows by their purpose. Given
        `test`, a pipeline's last step is scored alone, and gets those rows as ``"test"``.
        """
        folds, (rows, columns) = self.problem.folds, train

        def load() -> Data:
            held = {purpose: folds.take(part, columns) for purpose, part in others.items()}
            return folds.take(rows, columns), folds.target(rows), held

        if not (self.share and is_divisible(model, params, routed=self.problem.routed)):
            return model, load(), params
        others = others if test is None else others | {"test": test}
        *leading, (name, last) = model.steps
        key = pull.fold, pull.rows, columns is None, *others
        steps, data = fit_prefix(
            self._memo, [step for _, step in leading], key, load, lend=test is not None
        )
        model.steps[:-1] = zip((name for name, _ in leading), steps, strict=True)
        return last, data, {key.removeprefix(f"{name}__"): value for key, value in params.items()}

    def _score_stopping(self, fitted: _Fitted, rows: Ints, X: Any, core: Any, size: int) -> float:
        """Score a booster's first rounds on the stopping rows; NaN if that is undefined."""
        smaller = self._cut(fitted, core, size)
        with warnings.catch_warnings(action="ignore"):
            scores, _ = self._metrics(smaller, rows, copy_if_possible(X), strict=False)
        return scores.get(self.problem.scoring.refit, next(iter(scores.values())))

    def _may_be_lean(self, pull: Pull) -> bool:
        """Whether a branch ends in a plain ensemble, of which only predictions are wanted."""
        if pull.branch not in self._plain:
            branch = self.problem.branches[pull.branch]
            unseen = self._wants_only_predictions(branch)
            self._plain[pull.branch] = unseen and plain_ensemble(self.problem, branch) is not None
        return self._plain[pull.branch]

    def _wants_only_predictions(self, branch: Branch) -> bool:
        """Whether anything that predicts alike may stand in for a branch's models."""
        only_predicts = self.problem.scoring.only_predicts_with(branch.typical)
        return self.lean and only_predicts and self._final_step_suffices(branch.family)

    def _final_step_suffices(self, family: str) -> bool:
        """Whether a pipeline can be scored by its final step alone, on transformed test rows."""
        problem = self.problem
        return (
            problem.scoring.sees_only_predictions
            and not self.train_scores
            and not (problem.routed and problem.score_params[family])
        )

    def _score(self, fitted: _Fitted, pull: Pull, fit_time: float) -> Score:
        def load() -> Any:
            X = copy_if_possible(fitted.transformed)
            return self.problem.folds.take(fitted.test, fitted.columns) if X is None else X

        # This comes first, since a scorer may change the model or the rows.
        keeps = self.keeps_predictions and pull.rows is None
        kept = predictions_of(fitted.model, load) if keeps else None
        start = perf_counter()
        strict = self.strict and pull.rows is None
        test, errors = self._metrics(fitted, fitted.test, fitted.transformed, strict)
        metric = steering_metric(list(test), self.problem.scoring.refit)
        seconds = perf_counter() - start
        value, rounds = test[metric], fitted.rounds
        if not np.isfinite(value):
            error = errors.get(metric, f"The score is {value}.")
            return Score(math.nan, test, {}, fit_time, seconds, error, rounds)
        train = self._metrics(fitted, fitted.train, None, strict)[0] if self.train_scores else {}
        return Score(value, test, train, fit_time, seconds, rounds=rounds, kept=kept)

    def _metrics(
        self, fitted: _Fitted, rows: Ints, X: Any, strict: bool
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
