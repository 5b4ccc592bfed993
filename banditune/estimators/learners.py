"""The models of the automatic estimators: what all do about targets and classes, and a family."""

import os
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from banditune.estimators.adapter import WEIGHTS, Params, Sample, Shape
from banditune.support.arrays import Floats

learner = dataclass(repr=False, eq=False)
# Takes a library's model at some size, and its predictions for the test rows if they come free.
# Returns whether to end the fit.
Stage = Callable[[Any, Any], bool]
# From this many features on, their bins are what a booster's fit spends its time on.
WIDE = 300
# The spaces of the boosters that grow their trees leaf by leaf, and the rounds of any model.
OPEN_ENDED = {"n_estimators": (1, 8000)}
BOOSTED = OPEN_ENDED | {"learning_rate": (0.01, 0.4)}
LEAFWISE = BOOSTED | {"num_leaves": (3, 400), "min_child_samples": (1, 150)}
LEAFWISE |= {"colsample_bytree": (0.1, 1), "reg_lambda": (1e-3, 50)}
SCALED = {"scale": True, "one_hot": 32}


@learner
class StagedModel(BaseEstimator):
    """A model that can be scored as it grows.

    `classes` is their number, or 0 for a regression. That minimises one of the `losses`, or with
    ``loss="log"`` the squared error of the logarithm.
    """

    classes: int = 0
    random_state: int = 0
    n_estimators: int = 1
    loss: str = "squared"
    losses: ClassVar[tuple[str, ...]] = ("squared",)
    library = "sklearn"
    # Its time grows with the rows only up to about this many.
    most_rows = 10**9

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow to the full size, on labels of any type."""
        y = np.asarray(y)
        if self.classes:
            self.classes_, y = np.unique(y, return_inverse=True)
        stages: list[Self] = []
        self.grow(X, y, sample_weight, [self.n_estimators], None, keeping_in(stages))
        self.__dict__.update(vars(stages[-1]))
        return self

    def grow(
        self, X: Any, y: Any, weights: Any, sizes: Sequence[int], test: Any, look: Stage
    ) -> None:
        """Show `look` the model at each of the rising `sizes`, with its response for `test`.

        Classes come numbered from 0, and need not all be there.
        """
        if self.loss == "log":
            self.shift_ = np.median(y[y > 0]) / 10 if y.any() else 1.0
            y = np.log(y + self.shift_)
        self.centre_: float = 0.0 if self.classes else y.mean()
        self.spread_: float = 1.0 if self.classes else y.std() or 1.0
        y = y if self.classes else (y - self.centre_) / self.spread_
        self.seen_ = np.unique(y) if self.classes else np.zeros(0, int)
        y = np.searchsorted(self.seen_, y) if self.classes else y
        # The columns that a model gives, where it gives one for two classes.
        self.outputs_ = len(self.seen_) if len(self.seen_) > 2 else 1
        self.model_: Any = None
        self.rows_ = len(y)
        self.coded_ = list(range(X.shape[1] - getattr(X, "n_codes", 0), X.shape[1]))
        X, test = np.asarray(X), None if test is None else np.asarray(test)
        is_moot = np.ptp(y) == 0 or not (np.fmax.reduce(X) > np.fmin.reduce(X)).any()
        self.prior_ = np.bincount(y, weights) if self.classes else np.zeros(1)
        ahead = iter(sizes)

        def show(model: Any, raw: Any) -> bool:
            stage = copy(self)
            stage.model_, stage.n_estimators = model, next(ahead)
            return look(stage, None if test is None else stage.respond(test, raw))

        if is_moot:
            any(show(None, None) for _ in sizes)
        else:
            self._grow(Sample(X, y, {WEIGHTS: weights}, sizes), test, show)

    def respond(self, X: Any, raw: Any = None) -> Floats:
        """Return the chance of every class, or else the quantity."""
        X = np.asarray(X)
        if self.model_ is None:
            raw = np.tile(self.prior_ / (self.prior_.sum() or 1), (len(X), 1))
        raw = np.asarray(self._respond(X) if raw is None else raw, float).reshape(len(X), -1)
        if not self.classes:
            amounts = raw[:, 0] * self.spread_ + self.centre_
            return np.exp(amounts.clip(max=700)) - self.shift_ if self.loss == "log" else amounts
        raw = raw if raw.shape[1] == len(self.seen_) else np.c_[1 - raw, raw]
        return with_all_classes(raw, self.seen_, self.classes, self._votes())

    def predict(self, X: Any) -> Any:
        """Return each row's class or quantity."""
        return self.classes_[self.respond(X).argmax(axis=1)] if self.classes else self.respond(X)

    @available_if(lambda self: self.classes)
    def predict_proba(self, X: Any) -> Floats:
        """Return the chance of every class."""
        return self.respond(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy or R²."""
        metric = accuracy_score if self.classes else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def _grow(self, train: Sample, test: Any, show: Stage) -> None:
        """Train the library's model, and `show` it at each of the sizes."""
        raise NotImplementedError

    def _respond(self, X: Any) -> Any:
        return self.model_.predict_proba(X) if self.classes else self.model_.predict(X)

    def _own_params(self) -> dict[str, Any]:
        """Return the parameters that go to the library under the same name."""
        params: dict[str, Any] = self.get_params()
        return {k: v for k, v in params.items() if k not in ("classes", "n_estimators", "loss")}

    def _votes(self) -> int:
        """Return the number of rows or trees that a probability rests on."""
        return self.rows_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self.classes else "regressor"
        return tags

    def _pick(self, quantity: Any, two: Any, many: Any = None) -> Any:
        """Return the option for this task."""
        return quantity if not self.classes else two if self.outputs_ == 1 else many or two

    def _link(self, scores: Floats) -> Floats:
        return self._pick(np.asarray, expit, lambda s: softmax(s, axis=1))(scores)


@learner
class LeafwiseModel(StagedModel):
    """A booster whose trees grow leaf by leaf."""

    learning_rate: float = 0.1
    num_leaves: int = 31
    min_child_samples: int = 20
    colsample_bytree: float = 0.5
    reg_lambda: float = 1.0


@dataclass(frozen=True)
class Family:
    """A built-in family.

    Attributes
    ----------
    portfolio : callable
        Builds the family's scikit-learn estimator for `portfolio`, given a function that makes a
        seeded model from the stem of its class's name, and whether the task is a regression.
    learner, encoding, ranges
        For the automatic estimators: the model, its `Encoder`'s settings, and their space.
    slowness : float
        The microseconds that its shortest useful fit takes for each cell of a table.
    pace : float
        If it is a booster, the learning rate that it needs beside LightGBM's; else 0.
    most_effort : float
        How many times as long a refit can take and still gain from it.
    is_essential : bool
        Whether it is tried even where it takes a large share of the time.
    """

    portfolio: Callable[[Any, bool], Any]
    learner: StagedModel
    encoding: Params
    ranges: Params
    slowness: float
    pace: float = 0
    most_effort: float = 1
    is_essential: bool = False

    def least_seconds(self, shape: Shape) -> float:
        """Return about how long its shortest useful fit takes."""
        rows = min(shape.rows, self.learner.most_rows)
        return 1e-6 * self.slowness * rows * (shape.columns + 20) * max(shape.classes - 1, 1) ** 0.5


def keeping_in(models: list[Any]) -> Stage:
    """Return a look that keeps each stage's model, and ends no fit."""

    def keep(model: Any, response: Any) -> bool:
        models.append(model)
        return False

    return keep


def threads() -> int:
    """Return this process's share of the cores."""
    cap = os.environ.get("OMP_NUM_THREADS", "")
    return min(joblib.cpu_count(only_physical_cores=True), int(cap) if cap.isdigit() else 16) or 1


def with_all_classes(chances: Any, places: Any, classes: int, votes: int) -> Floats:
    """Return probabilities for all classes, given those for the classes at `places`.

    Each gets a fraction of one of the `votes`, since no fit can show that a class is impossible.
    """
    padded = np.full((len(chances), classes), 0.2 / classes / votes)
    padded[:, places] += chances
    return padded / padded.sum(axis=1, keepdims=True)
