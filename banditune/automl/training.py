"""The objective of an automatic search: fits that are scored as they grow."""

import math
import traceback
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
from banditune.automl.metric import as_signal
from banditune.estimators.adapter import WEIGHTS, Sample, Shape
from banditune.estimators.boosting import TREE_COSTS
from banditune.estimators.learners import Stage, keeping_in, with_all_classes
from banditune.estimators.registry import FAMILIES
from banditune.estimators.wrappers import Unwrapped, around
from banditune.objectives.cv.evaluation import CrossValidation
from banditune.objectives.cv.scoring import SINGLE, ScoringError
from banditune.scheduling.pulls import Outcome, Pull, Score, Start
from banditune.space.families import Branch, takes
from banditune.space.region import Hints, Region
from banditune.support.arrays import Floats, Ints
from banditune.tables.reading import Table

# The key of a pickled `Member` in what is kept with a score.
MODEL = "model"


@dataclass(frozen=True, slots=True)
class Refit(Pull):
    """An order to fit `arm` on all the rows; a net as the mean of some `copies`."""

    fold: int = -1
    arm: int = -1
    copies: int = 1


class Target(NamedTuple):
    """What is known of the target: its classes or None, its rows, and the least to predict."""

    classes: Any
    n_rows: int
    floor: float


@dataclass(frozen=True)
class Member:
    """A fitted model: a built-in one, which starts from a `Table`, or the user's own.

    One that is not whole was caught in training, and can predict only the rows of its fold.
    """

    model: Any
    encoder: Any = None
    is_whole: bool = True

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
    keeps_predictions: bool = True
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

    def opening(self) -> list[Start]:
        """Return the built-in families' opening arms."""
        numbers = {b.family: n for n, b in enumerate(self.branches) if self.is_built_in}
        arms = []
        for name, params in opening(self.shape, numbers):
            axes = self.branches[numbers[name]].dimensions.items()
            point = tuple(d.nearest(params.get(key, 1)) or 0.0 for key, d in axes)
            arms.append(Start(numbers[name], point))
        return arms

    def regions(self) -> list[Region]:
        regions = super().regions()
        if not self.is_built_in:
            return regions
        arms = self.opening()
        for number, branch in enumerate(self.branches):
            axes = {name: axis for axis, name in enumerate(branch.dimensions)}
            hints = partial(
                Hints,
                [arm.point for arm in arms if arm.branch == number],
                trusted=True,
                cost_powers={axes[SIZE]: TREE_COSTS["n_estimators"]} if SIZE in axes else {},
                is_boosting=RATE in axes,
                rate_axis=axes.get(RATE),
                is_open_ended=True,
                pace=FAMILIES[branch.family].pace,
            )
            regions[number] = replace(regions[number], find_hints=hints, size_axis=axes.get(SIZE))
        return regions

    def identity(self) -> tuple[Any, ...]:
        return (*super().identity(), self.metric.weights, self.target, type(self))

    def can_watch(self, branch: Branch) -> bool:
        return Unwrapped(branch.typical, self.problem.adapters).adapter.can_watch

    def afresh(self) -> Training:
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
                return Outcome(
                    (Score(math.nan, kept=self._refit(model, pull)),), perf_counter() - start
                )
            return self._validate(model, pull, start)
        except ScoringError:
            raise
        except Exception:
            seconds = perf_counter() - start
            failure = Score(math.nan, fit_time=seconds, error=traceback.format_exc())
            return Outcome((failure,), seconds)

    def _refit(self, model: Any, pull: Refit) -> Member:
        if pull.copies > 1:
            model[-1].n_nets = pull.copies
        members: list[Member] = []
        rows = np.arange(self.problem.folds.n_rows)
        self._grow(model, pull, rows, None, keeping_in(members))
        return members[-1]

    def _validate(self, model: Any, pull: Pull, start: float) -> Outcome:
        (train, test), sizes = self._rows(pull), self._sizes(pull)
        responses, values, times, best = [], list[float](), list[float](), list[Member]()

        def look(member: Member, response: Floats) -> bool:
            if not np.isfinite(response).all():
                raise ValueError("The model predicted NaN or infinity.")
            responses.append(response)
            values.append(-float(self.metric.losses(as_signal(response), test)))
            times.append(perf_counter() - start)
            if not values[-1] < max(values):
                best[:] = [member]
            return pull.watch is not None and pull.watch.ends(sizes, values, times)

        if not self._grow(model, pull, train, test, look) and sizes:
            # All sizes were cut from one fit, and each is charged its share.
            times[:] = [times[0] * size / sizes[-1] for size in sizes]
        # Levels far below the peak will not be wanted, and are left unscored.
        peak = len(values) - 1 - int(np.argmax(values[::-1]))
        lowest = max(peak - 1, 0) if pull.lazy else 0
        scored = zip(responses[lowest:], times[lowest:], strict=True)
        scores = [self._judge(response, test, seconds) for response, seconds in scored]
        if self.ships and not pull.rows and pull.fold == self.order[0] and best[0].is_whole:
            # Without it the model is refitted, however late.
            with suppress(Exception):
                kept: Any = scores[peak - lowest].kept
                kept[MODEL] = cloudpickle.dumps(best[0])
        return Outcome(tuple(scores), perf_counter() - start, len(pull.points) - len(responses))

    def _judge(self, response: Floats, test: Ints, fit_time: float) -> Score:
        start, metric = perf_counter(), self.metric
        value = metric.score(response, test)
        if not np.isfinite(value):
            return Score(math.nan, fit_time=fit_time, error=f"The score is {value}.")
        kept = (
            {"predict_proba": response.astype(np.float32)}
            if metric.n_classes
            else {"predict": response}
        )
        seconds = perf_counter() - start
        return Score(value, {SINGLE: value}, {}, fit_time, seconds, kept=kept)

    def _grow(self, model: Any, pull: Pull, train: Ints, test: Ints | None, look: Stage) -> bool:
        """Show `look` each size as a `Member`, with its response for the `test` rows.

        Return whether the sizes were reached one by one, and not cut from a whole fit.
        """
        weights, sizes = self.metric.weights, self._sizes(pull)
        whole = Unwrapped(model, self.problem.adapters)
        params = {}
        # A model that takes no weights is fitted without them, and still judged with them.
        if weights is not None and takes(whole.core, WEIGHTS):
            # A built-in model's penalty must mean the same whatever the weights' unit.
            unit = weights.mean() if self.is_built_in else 1
            params = {whole.fit_prefix + WEIGHTS: weights[train] / unit}
        others = {} if test is None else {"rows": test}
        if self.is_built_in:
            # The table has been read already, and the model predicts the encoded rows itself.
            pipeline = model[1:]
            last, (X, y, held), params = self._last_step(
                pipeline, pull, params, (train, None), {}, test
            )

            def show(stage: Any, response: Any) -> bool:
                floored = None if response is None else np.maximum(response, self.target.floor)
                return look(Member(stage, pipeline[0]), floored)

            sizes = sizes or [last.n_estimators]
            last.grow(X, y, params.get(WEIGHTS), sizes, held.get("test"), show)
            return True
        last, (X, y, held), params = self._last_step(
            model, pull, params, (train, None), others, None
        )
        if not sizes:
            last.fit(X, y, **params)
            look(Member(model), held and Member(last).respond(held["rows"], self.target))
            return False
        parts = Unwrapped(last, self.problem.adapters)
        given, seen = parts.fit_wrappers(Sample(X, y, params))._replace(sizes=sizes), []

        def show_core(core: Any, *, is_whole: bool = False) -> bool:
            seen.append(inner := parts.around(core))
            outer = inner if last is model else around(model, inner)
            response = Member(inner).respond(held["rows"], self.target)
            return look(Member(outer, is_whole=is_whole), response)

        if pull.watch:
            parts.adapter.fit_watched(parts.core, given, sizes, show_core)
        if seen:
            return True
        core = parts.adapter.fit(parts.core, given)
        for size in sizes:
            show_core(parts.adapter.cut(core, size), is_whole=True)
        return False
