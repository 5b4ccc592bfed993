"""The objective of an automatic search: fits that are scored as they grow."""

import math
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from time import perf_counter
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from scipy.special import softmax

from banditune.automl.families import RATE, SIZE, loads, opening
from banditune.automl.learners import with_all_classes
from banditune.automl.metric import Metric, as_signal
from banditune.estimators.adapter import WEIGHTS, Shape
from banditune.estimators.wrappers import Unwrapped
from banditune.objectives.cv.evaluation import CrossValidation
from banditune.objectives.cv.keeping import GAPS, half_gaps
from banditune.objectives.cv.prefixes import is_divisible
from banditune.objectives.cv.scoring import SINGLE, ScoringError
from banditune.scheduling.pulls import Outcome, Pull, Score, Watch
from banditune.space.dimensions import Point
from banditune.space.families import takes
from banditune.space.region import Hints, Region
from banditune.support.arrays import Floats, Ints
from banditune.tables.reading import Table

# The key of a pickled `Member` in what is kept with a score.
MODEL = "model"
# A refit has more rows than a fold, and so peaks this much later.
REFIT_GROWTH = 1.1
# No curve is judged before this many rounds, since some start slowly.
LEAST_ROUNDS = 30
# A level that gains less than the first share of the loss is a plateau. One that gains more than
# the second is worth running late for, if a few more like it would catch up with the best arm.
FLAT, STEEP, CATCH_UP = 2e-4, 6e-3, 4


@dataclass(frozen=True, slots=True)
class UntilPeak(Watch):
    """Ends a fit past its peak or at `seconds`; one that promises much, at `most_seconds`.

    `bar` is minus the least loss so far.
    """

    most_seconds: float = math.inf

    def is_over(self, sizes: Sequence[int], losses: list[float], times: list[float]) -> bool:
        """Whether to end, given the loss and the clock at each level so far."""
        done = len(losses)
        if done in (1, len(sizes)):
            return done == len(sizes) or times[-1] > self.most_seconds
        pace = (times[-1] - times[-2]) / (sizes[done - 1] - sizes[done - 2])
        due = times[-1] + pace * (sizes[done] - sizes[done - 1])
        is_early = sizes[done - 1] < LEAST_ROUNDS
        gain = losses[-2] - losses[-1]
        is_promising = gain > STEEP * abs(losses[-1]) and CATCH_UP * gain - losses[-1] > self.bar
        if due > (self.most_seconds if is_early or is_promising else self.seconds):
            return True
        # A small fold's curve is rough, so where time is ample it gets a second chance.
        patience = 2 if done > 2 and due < self.seconds / 3 else 1
        gain = min(losses[:-patience]) - min(losses[-patience:])
        return not (is_early or gain > FLAT * abs(losses[0]))


@dataclass(frozen=True, slots=True)
class Refit(Pull):
    """An order to fit an arm on all the rows, with `effort` times the work if that steadies it."""

    fold: int = -1
    effort: float = 1.0


class Target(NamedTuple):
    """What is known of the target: its classes or None, its rows, and the least to predict."""

    classes: Any
    n_rows: int
    floor: float


@dataclass(frozen=True)
class Member:
    """A fitted model: a built-in one, which starts from a `Table`, or the user's own."""

    model: Any
    encoder: Any = None

    def respond(self, X: Any, target: Target) -> Floats:
        """Return the chance of each class, or quantities."""
        model, classes = self.model, target.classes
        X = X if self.encoder is None else self.encoder.transform(X)
        if classes is None:
            return np.maximum(np.ravel(model.predict(X)), target.floor, dtype=float)
        if self.encoder is not None:
            return model.respond(X)
        if hasattr(model, "predict_proba"):
            chances = model.predict_proba(X)
        elif hasattr(model, "decision_function"):
            scores = model.decision_function(X)
            chances = softmax(np.c_[-scores, scores] if scores.ndim == 1 else scores, axis=1)
        else:
            chances = np.ravel(model.predict(X))[:, None] == model.classes_
        places = [classes.tolist().index(label) for label in np.asarray(model.classes_).tolist()]
        return with_all_classes(chances, places, len(classes), target.n_rows)


@dataclass
class Training(CrossValidation):
    """The `Objective` of the automatic estimators.

    Parameters
    ----------
    ships : bool
        Whether a first fold also sends its best model, which serves if there is no time to refit.
    """

    metric: Any = None
    target: Any = None
    ships: bool = False
    _loaded: dict[int, bool] = field(default_factory=dict)

    @property
    def is_built_in(self) -> bool:
        """Whether the families are this package's, rather than the user's."""
        return isinstance(self.problem.folds.X, Table)

    @property
    def shape(self) -> Shape:
        """The size of a training fold."""
        folds = self.problem.folds
        return Shape(folds.train_size, max(np.shape(folds.X)[1], 1), self.metric.n_classes)

    def can_load(self, branch: int) -> bool:
        """Whether a built-in family's library can be loaded. It is tried, and reported, once."""
        if branch not in self._loaded:
            self._loaded[branch] = loads(self.branches[branch].family)
        return self._loaded[branch]

    def opening(self) -> list[tuple[int, Point]]:
        """Return the built-in families' opening arms, each with its branch."""
        numbers = {b.family: n for n, b in enumerate(self.branches) if self.is_built_in}
        arms = []
        for name, params in opening(self.shape, numbers):
            axes = self.branches[numbers[name]].dimensions.items()
            arms.append((numbers[name], tuple(d.nearest(params.get(k, 1)) or 0.0 for k, d in axes)))
        return arms

    def regions(self) -> list[Region]:
        regions = super().regions()
        if not self.is_built_in:
            # The user's families are fitted as they are, one size at a time.
            return [replace(region, size_axis=None) for region in regions]
        arms = self.opening()
        for number, branch in enumerate(self.branches):
            axes = {name: axis for axis, name in enumerate(branch.dimensions)}
            hints = partial(
                Hints,
                [point for owner, point in arms if owner == number],
                trusted=True,
                cost_powers={axes[SIZE]: 0.9} if SIZE in axes else {},
                is_boosting=RATE in axes,
                rate_axis=axes.get(RATE),
            )
            regions[number] = replace(regions[number], find_hints=hints, size_axis=axes.get(SIZE))
        return regions

    def identity(self) -> tuple[Any, ...]:
        return (*super().identity(), self.metric.weights, self.target, type(self))

    def afresh(self) -> "Training":
        return replace(self, ships=False)

    def __call__(self, pull: Pull) -> Outcome:
        model = self.branches[pull.branch].build(pull.point)
        if self.is_built_in:
            # A worker pays for this once, so it must not count as the cost of a fit. If it fails,
            # so does the fit.
            with suppress(Exception):
                import_module(model[-1].library)
        start = perf_counter()
        try:
            if isinstance(pull, Refit):
                return Outcome((Score(0.0, kept=self._refit(model, pull)),), perf_counter() - start)
            return self._validate(model, pull, start)
        except ScoringError:
            raise
        except Exception:
            seconds = perf_counter() - start
            failure = Score(math.nan, fit_time=seconds, error=traceback.format_exc())
            return Outcome((failure,), seconds)

    def _refit(self, model: Any, pull: Refit) -> Member:
        rows, sizes = np.arange(self.problem.folds.n_rows), []
        if self.is_built_in:
            model[-1].spend(pull.effort)
            sizes = [round(model[-1].n_estimators * REFIT_GROWTH)]
        [(member, _)] = self._stages(model, pull, rows, None, sizes)
        return member

    def _validate(self, model: Any, pull: Pull, start: float) -> Outcome:
        metric: Metric = self.metric
        train, test = self._rows(pull)
        sizes = self._sizes(pull) or ([model[-1].n_estimators] if self.is_built_in else [])
        stages, losses, times = [], [], []
        for member, response in self._stages(model, pull, train, test, sizes):
            if not np.isfinite(response).all():
                raise ValueError("The model predicted NaN or infinity.")
            stages.append(response)
            losses.append(float(metric.losses(as_signal(response), test)))
            times.append(perf_counter() - start)
            if not losses[-1] > min(losses):
                best = member, len(losses) - 1
            if isinstance(pull.watch, UntilPeak) and pull.watch.is_over(sizes, losses, times):
                break
        # Levels far below the peak will not be wanted, and are left unscored.
        lowest = max(best[1] - 1, 0) if pull.lazy else 0
        scored = zip(stages[lowest:], times[lowest:], strict=True)
        scores = [self._judge(response, test, seconds) for response, seconds in scored]
        if self.ships and not pull.rows and pull.fold == self.order[0]:
            # Without it the model is refitted, however late.
            with suppress(Exception):
                kept: Any = scores[best[1] - lowest].kept
                kept[MODEL] = cloudpickle.dumps(best[0])
        return Outcome(tuple(scores), perf_counter() - start, len(pull.points) - len(stages))

    def _judge(self, response: Floats, test: Ints, fit_time: float) -> Score:
        start, metric = perf_counter(), self.metric
        value = metric.score(response, test)
        if not np.isfinite(value):
            return Score(math.nan, fit_time=fit_time, error=f"The score is {value}.")
        gaps = half_gaps(self.problem.folds, test, lambda h: metric.score(response[h], test[h]))
        kept = (
            {"predict_proba": response.astype(np.float32)}
            if metric.n_classes
            else {"predict": response}
        )
        seconds = perf_counter() - start
        return Score(value, {SINGLE: value}, {}, fit_time, seconds, kept=kept | {GAPS: gaps})

    def _stages(
        self, model: Any, pull: Pull, train: Ints, test: Ints | None, sizes: list[int]
    ) -> Iterator[tuple[Member, Any]]:
        """Yield the model at each size, with its response for the `test` rows."""
        folds, weights = self.problem.folds, self.metric.weights
        # A penalty must mean the same whatever the weights' unit.
        is_relative = weights is not None and self.is_built_in
        weights = None if weights is None else weights[train] / weights.mean() ** is_relative

        def load() -> Any:
            held = {} if test is None else {"test": folds.take(test)}
            return folds.take(train), folds.target(train), held

        transform = partial(self._prefixes.transform, fold=(pull.fold, pull.rows), load=load)
        if self.is_built_in:
            [encoder], (X, y, held) = transform([model["encode"]], lend=True)
            for stage, response in model[-1].stages(X, y, weights, sizes, held.get("test")):
                yield Member(stage, encoder), held and np.maximum(response, self.target.floor)
            return
        parts = Unwrapped(model)
        # A model that takes no weights is fitted without them, and still judged with them.
        takes_weights = weights is not None and takes(parts.core, WEIGHTS)
        params = {parts.fit_prefix + WEIGHTS: weights} if takes_weights else {}
        if is_divisible(model, params, routed=False):
            *leading, (name, last) = model.steps
            steps, (X, y, held) = transform([step for _, step in leading], lend=False)
            model.steps[:-1] = zip((name for name, _ in leading), steps, strict=True)
            params = {key.removeprefix(f"{name}__"): value for key, value in params.items()}
        else:
            last, (X, y, held) = model, load()
        last.fit(X, y, **params)
        response = held and Member(last).respond(held["test"], self.target)
        yield Member(model), response
