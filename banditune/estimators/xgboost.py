"""XGBoost."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from banditune.estimators.adapter import WEIGHTS, Look, Sample, Values, all_among, copy_with
from banditune.estimators.boosting import RATE, ROUNDS, Booster
from banditune.estimators.learners import (
    LEAFWISE,
    Family,
    LeafwiseModel,
    Stage,
    learner,
    threads,
)
from banditune.estimators.sklearn_ensembles import Forest


class XGBoost(Booster):
    requires = {"booster": (None, "gbtree"), "rate_drop": (None, 0), "one_drop": (None, 0)}
    keywords = ("seed", "eta", "alpha", "lambda", "nthread", "verbose")
    own_stopping = {"early_stopping_rounds": None}
    stopping_argument = "eval_set"
    defaults = {"n_estimators": 100, "learning_rate": 0.3, "max_depth": 6, "min_child_weight": 1}
    defaults |= {"gamma": 0, "reg_alpha": 0, "reg_lambda": 1, "max_delta_step": 0, "subsample": 1}
    defaults |= {f"colsample_by{part}": 1 for part in ("tree", "level", "node")}
    ranges = {"n_estimators": ROUNDS, "learning_rate": RATE, "subsample": (0.5, 1, "linear")}
    ranges |= {"max_depth": (2, 12), "min_child_weight": (0.01, 100)}
    ranges |= {"colsample_bytree": (0.1, 1), "reg_lambda": (1e-3, 100)}

    def can_cut(self, values: Values) -> bool:
        unset = dict.fromkeys(("callbacks", "early_stopping_rounds"), (None,))
        return super().can_cut(values) and all_among(values, unset)

    def cut(self, model: Any, size: int) -> Any:
        return copy_with(model, n_estimators=size, _Booster=model.get_booster()[:size])

    def cut_lean(self, model: Any, size: int) -> Any:
        model.get_booster().best_iteration = size - 1
        return model

    def fit_watched(self, model: Any, train: Sample, sizes: Sequence[int], look: Look) -> None:
        from xgboost.callback import TrainingCallback

        class Watcher(TrainingCallback):
            def after_iteration(self, booster: Any, epoch: int, evals_log: Any) -> bool:
                return epoch + 1 in sizes and look(copy_with(model, _Booster=booster[: epoch + 1]))

        self.fit(model.set_params(callbacks=[Watcher()]), train)

    def fit_until_stopped(self, model: Any, train: Sample, stop: Sample, patience: int) -> Any:
        if not callable(model.objective):
            model.set_params(eval_metric=None)
        params = {"verbose": False, **train.params, "eval_set": [(stop.X, stop.y)]}
        for name in stop.params.keys() & {WEIGHTS, "base_margin"}:
            params[f"{name}_eval_set"] = [np.asarray(stop.params[name])]
        model.set_params(early_stopping_rounds=patience).fit(train.X, train.y, **params)
        return int(model.best_iteration) + 1, model.get_booster().num_boosted_rounds()

    def class_weights(self, model: Any, y: np.ndarray) -> np.ndarray:
        scaled = model.objective in ("binary:logistic", "binary:logitraw", "reg:logistic")
        return np.where(y == 1, (scaled and y.max() == 1 and model.scale_pos_weight) or 1.0, 1.0)


@learner
class StagedXGBoost(LeafwiseModel):
    library = "xgboost"

    def _grow(self, train: Sample, test: Any, show: Stage) -> None:
        from xgboost import XGBClassifier, XGBRegressor

        model = self._pick(XGBRegressor, XGBClassifier)(
            n_estimators=train.sizes[-1],
            learning_rate=self.learning_rate,
            max_depth=int(self.num_leaves).bit_length() + 1,
            min_child_weight=self.min_child_samples / self._pick(2, 16, 8 * self.outputs_),
            colsample_bynode=self.colsample_bytree,
            subsample=0.8,
            reg_lambda=self.reg_lambda,
            random_state=self.random_state,
            n_jobs=threads(),
        )
        XGBoost().fit_watched(model, train, train.sizes, lambda m: show(m.get_booster(), None))

    def _respond(self, X: Any) -> Any:
        return self.model_.inplace_predict(X, iteration_range=(0, self.n_estimators))


# All the trees of XGBoost's forest belong to one round, so it cannot be cut.
_FOREST = Forest(size_names=(), ranges={"n_estimators": (30, 500), "max_depth": (2, 14)})
ADAPTERS = {"xgboost.XGBRF*": _FOREST, "xgboost.XGB*": XGBoost()}
FAMILIES = {
    "xgboost": Family(
        lambda make, regression: make("xgboost.XGB", numbered=True),
        StagedXGBoost(),
        {"one_hot": 8},
        LEAFWISE,
        slowness=1,
        pace=1,
        most_effort=4,
    )
}
