"""The learners that boost trees. Each library is imported when first fitted."""

import os
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import joblib
import numpy as np

from banditune.automl.learners import Learner, learner
from banditune.estimators.lightgbm import running_predictions

# Below this rate a booster gains nothing, and beyond this many trees it costs too much to keep.
FINEST_RATE, MOST_TREES = 0.02, 4000
# From this many features on, their bins are what a fit spends its time on.
WIDE = 300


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
        for done, size in zip([0, *sizes], sizes, strict=False):
            for _ in range(size - done):
                booster.update()
            # It leaves a first round without a split out of those predictions.
            rounds = booster.current_iteration()
            is_kept = test is not None and rounds > 1
            yield (booster, rounds), running_predictions(booster) if is_kept else None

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
