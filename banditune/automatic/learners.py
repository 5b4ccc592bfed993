"""One model for each family, behind one interface. Libraries are imported when first fitted."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from banditune.space.dimensions import Floats

learner = dataclass(repr=False, eq=False)
# Below this rate a booster gains nothing, and beyond this many trees it costs too much to keep.
FINEST_RATE, MOST_TREES = 0.02, 4000
# From this many features on, their bins are what a fit spends its time on.
WIDE = 300


@learner
class Learner(BaseEstimator):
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
        [(fitted, _)] = self.stages(X, y, sample_weight, [self.n_estimators], None)
        self.__dict__.update(vars(fitted))
        return self

    @property
    def most_effort(self) -> float:
        """How many times as long a fit can take and still gain from it."""
        return 1.0

    def spend(self, effort: float) -> None:
        """Have the next fit take about `effort` times as long, for a steadier model."""

    def stages(
        self, X: Any, y: Any, weights: Any, sizes: Sequence[int], test: Any
    ) -> Iterator[tuple[Self, Any]]:
        """Yield the model at each of the rising `sizes`, with its `respond` for the `test` rows.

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
        grown = ((None, None) for _ in sizes) if is_moot else self._grow(X, y, weights, sizes, test)
        for size, (model, raw) in zip(sizes, grown, strict=True):
            stage = copy(self)
            stage.model_, stage.n_estimators = model, size
            yield stage, None if test is None else stage.respond(test, raw)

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

    def _grow(self, X: Any, y: Any, weights: Any, sizes: Sequence[int], test: Any) -> Iterator[Any]:
        """Yield the library's model at each size, with its test predictions if they come free."""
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


def with_all_classes(chances: Any, places: Any, classes: int, votes: int) -> Floats:
    """Return probabilities for all classes, given those for the classes at `places`.

    Each gets a fraction of one of the `votes`, since no fit can show that a class is impossible.
    """
    padded = np.full((len(chances), classes), 0.2 / classes / votes)
    padded[:, places] += chances
    return padded / padded.sum(axis=1, keepdims=True)


def _threads() -> int:
    """Return this process's share of the cores."""
    cap = os.environ.get("OMP_NUM_THREADS", "")
    return min(joblib.cpu_count(only_physical_cores=True), int(cap) if cap.isdigit() else 16) or 1


@learner
class Booster(Learner):
    """Boosted trees, which gain from smaller steps."""

    learning_rate: float = 0.1

    @property
    def most_effort(self) -> float:
        by_size = MOST_TREES / self.n_estimators / max(self.classes - 1, 1)
        return max(min(self.learning_rate / FINEST_RATE, by_size, 4), 1)

    def spend(self, effort: float) -> None:
        self.learning_rate /= effort
        self.n_estimators = round(self.n_estimators * effort)


@learner
class Boosted(Booster):
    """A booster whose trees grow leaf by leaf."""

    num_leaves: int = 31
    min_child_samples: int = 20
    colsample_bytree: float = 0.5
    reg_lambda: float = 1.0


@learner
class LightGBM(Boosted):
    extra_trees: bool = False
    losses = ("squared", "absolute")
    library = "lightgbm"

    def _grow(self, X: Any, y: Any, weights: Any, sizes: Sequence[int], test: Any) -> Iterator[Any]:
        import lightgbm

        params = self._own_params() | {
            "objective": self._pick(
                "l1" if self.loss == "absolute" else "l2", "binary", "multiclass"
            ),
            "num_class": self.outputs_,
            "metric": "None",
            "min_data_per_group": self.min_child_samples,
            "cat_l2": 1.0,
            "max_bin": 255 if X.shape[1] < WIDE else 31,
            "num_threads": _threads(),
            "force_col_wise": True,
            "feature_pre_filter": False,
            "verbose": -1,
        }
        train = lightgbm.Dataset(
            X, y, weight=weights, categorical_feature=self.coded_, params=params
        )
        booster = lightgbm.Booster(params, train)
        if test is not None:
            # The booster keeps these rows' predictions up to date, so each tree is walked once.
            booster.add_valid(train.create_valid(test, np.zeros(len(test)), params=params), "test")
        found: list[Any] = [None]

        def keep(predictions: Floats, rows: Any) -> list[Any]:
            found.append(predictions.copy())
            return []

        for done, size in zip([0, *sizes], sizes, strict=False):
            for _ in range(size - done):
                booster.update()
            # It leaves a first round without a split out of those predictions.
            if booster.current_iteration() > 1:
                booster.eval_valid(keep)
            yield (booster, booster.current_iteration()), found[-1]

    def _respond(self, X: Any) -> Any:
        booster, rounds = self.model_
        return booster.predict(X, num_iteration=rounds, num_threads=_threads())


@learner
class XGBoost(Boosted):
    library = "xgboost"

    def _grow(self, X: Any, y: Any, weights: Any, sizes: Sequence[int], test: Any) -> Iterator[Any]:
        import xgboost

        params = {
            "objective": self._pick("reg:squarederror", "binary:logistic", "multi:softprob"),
            "num_class": self._pick(0, 0, self.outputs_),
            "eta": self.learning_rate,
            "max_depth": int(self.num_leaves).bit_length() + 1,
            "min_child_weight": self.min_child_samples / self._pick(2, 16, 8 * self.outputs_),
            "colsample_bynode": self.colsample_bytree,
            "subsample": 0.8,
            "lambda": self.reg_lambda,
            "seed": self.random_state,
            "nthread": _threads(),
        }
        train = xgboost.DMatrix(X, y, weight=weights)
        rows = [] if test is None else [xgboost.DMatrix(test)]
        booster = xgboost.Booster(params, [train, *rows])
        for done, size in zip([0, *sizes], sizes, strict=False):
            for number in range(done, size):
                booster.update(train, number)
            yield booster, booster.predict(rows[0]) if rows else None

    def _respond(self, X: Any) -> Any:
        return self.model_.inplace_predict(X, iteration_range=(0, self.n_estimators))


@learner
class HistBoosting(Boosted):
    # It predicts tree by tree in Python, so more of them would make a single row slow.
    most_effort = 1.0

    def _grow(self, X: Any, y: Any, weights: Any, sizes: Sequence[int], test: Any) -> Iterator[Any]:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        model = self._pick(HistGradientBoostingRegressor, HistGradientBoostingClassifier)(
            learning_rate=self.learning_rate,
            max_leaf_nodes=self.num_leaves,
            min_samples_leaf=self.min_child_samples,
            max_features=self.colsample_bytree,
            l2_regularization=self.reg_lambda,
            categorical_features=self.coded_ or None,
            early_stopping=False,
            warm_start=True,
            random_state=self.random_state,
        )
        for size in sizes:
            yield deepcopy(model.set_params(max_iter=size).fit(X, y, weights)), None


@learner
class CatBoost(Booster):
    depth: int = 6
    l2_leaf_reg: float = 3.0
    rsm: float = 1.0
    random_strength: float = 1.0
    library = "catboost"

    def _grow(self, X: Any, y: Any, weights: Any, sizes: Sequence[int], test: Any) -> Iterator[Any]:
        import catboost

        params = self._own_params() | {
            "loss_function": self._pick("RMSE", "Logloss", "MultiClass"),
            "leaf_estimation_iterations": 1,
            "border_count": self._pick(128, 64) if X.shape[1] < WIDE else 16,
            "boost_from_average": False,
            "thread_count": _threads(),
            "logging_level": "Silent",
            "allow_writing_files": False,
        }
        train, model = catboost.Pool(X, y, weight=weights), None
        # It cannot predict while it trains, so each stage is a fit that goes on from the last.
        for done, size in zip([0, *sizes], sizes, strict=False):
            params |= {"iterations": size - done, "random_state": self.random_state + done}
            model = catboost.CatBoost(params).fit(train, init_model=model)
            yield model, None

    def _respond(self, X: Any) -> Any:
        return self._link(self.model_.predict(X, "RawFormulaVal", thread_count=_threads()))


@learner
class Forest(Learner):
    randomised: bool = False
    max_features: float = 0.5
    min_samples_leaf: int = 1

    def _grow(self, X: Any, y: Any, weights: Any, sizes: Sequence[int], test: Any) -> Iterator[Any]:
        from sklearn import ensemble

        name = "ExtraTrees" if self.randomised else "RandomForest"
        model = getattr(ensemble, name + self._pick("Regressor", "Classifier"))(
            max_features=self.max_features,
            # This bounds the size of a tree.
            min_samples_leaf=max(self.min_samples_leaf, len(y) * self.outputs_ // 5000),
            warm_start=True,
            random_state=self.random_state,
        )
        for size in sizes:
            yield list(model.set_params(n_estimators=size).fit(X, y, weights).estimators_), None

    def _respond(self, X: Any) -> Any:
        # The forest's own checks take far longer than one row does.
        X = np.ascontiguousarray(X, np.float32)
        return sum(tree.tree_.predict(X) for tree in self.model_) / len(self.model_)

    def _votes(self) -> int:
        return self.n_estimators


@learner
class Linear(Learner):
    """Ridge or logistic regression, on at most `most_rows` rows.

    With a `shrinkage`, classes are told apart along their linear discriminants, which suits many
    classes of correlated measurements.
    """

    alpha: float = 1.0
    shrinkage: float = 0.0
    most_rows = 100_000

    def _grow(self, X: Any, y: Any, weights: Any, sizes: Sequence[int], test: Any) -> Iterator[Any]:
        rows = np.random.default_rng(self.random_state).permutation(len(y))[: self.most_rows]
        if self.classes:
            rows = np.union1d(rows, np.unique(y, return_index=True)[1])
        # A fit that has not converged is judged by its score, like any other.
        with warnings.catch_warnings(action="ignore"):
            given = None if weights is None else weights[rows]
            model = self._fit(X[rows].astype(float), y[rows], given)
        yield model, None

    def _respond(self, X: Any) -> Any:
        return super()._respond(X.astype(float))

    def _fit(self, X: Any, y: Any, weights: Any) -> Any:
        if not self.classes:
            return Ridge(self.alpha).fit(X, y, weights)
        # Dividing the weights sets the penalty, whose own name differs between versions.
        weights = (np.ones(len(y)) if weights is None else weights) / self.alpha
        model = LogisticRegression(max_iter=200)
        if not self.shrinkage or len(y) < 2 * len(self.seen_):
            return model.fit(X, y, weights)
        axes = LinearDiscriminantAnalysis(solver="eigen", shrinkage=self.shrinkage)
        axes.set_output(transform="default")
        # There are no discriminants if no class varies within itself.
        with suppress(np.linalg.LinAlgError):
            return make_pipeline(axes, model.fit(axes.fit_transform(X, y), y, weights))
        return model.fit(X, y, weights)


@learner
class Kernel(Linear):
    """A linear model on an RBF kernel's features. `gamma` is relative to the data's variance."""

    gamma: float = 0.3
    n_components: int = 600
    most_rows = 20_000

    def _fit(self, X: Any, y: Any, weights: Any) -> Any:
        kernel = Nystroem(
            gamma=float(self.gamma / (X.var(axis=0).sum() or 1)),
            n_components=min(self.n_components, len(y)),
            random_state=self.random_state,
        ).set_output(transform="default")
        return make_pipeline(kernel, super()._fit(kernel.fit_transform(X), y, weights))


@learner
class Neighbours(Linear):
    """Nearest neighbours. They take no weights, but they are judged with them."""

    n_neighbors: int = 10
    most_rows = 10_000

    def _fit(self, X: Any, y: Any, weights: Any) -> Any:
        from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

        kind = self._pick(KNeighborsRegressor, KNeighborsClassifier)
        return kind(min(self.n_neighbors, len(y)), weights="distance", algorithm="brute").fit(X, y)

    def _votes(self) -> int:
        return self.n_neighbors
