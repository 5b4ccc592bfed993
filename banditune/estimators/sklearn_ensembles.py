"""scikit-learn's forests and boosters."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from banditune.estimators.adapter import WEIGHTS, Adapter, Look, Params, Sample, Shape, copy_with
from banditune.estimators.boosting import RATE, ROUNDS, TREE_COSTS, Booster
from banditune.estimators.learners import (
    LEAFWISE,
    Family,
    LeafwiseModel,
    Stage,
    StagedModel,
    learner,
)
from banditune.support.memo import Memo, digest


class Forest(Adapter):
    cost_powers = TREE_COSTS
    slowness = 2
    size_names: tuple[str, ...] = ("n_estimators",)
    requires = {"oob_score": (False,)}
    ranges = {"n_estimators": (30, 500), "max_features": (0.05, 1), "min_samples_leaf": (1, 100)}

    def starts(self, shape: Shape) -> list[Params]:
        unlimited = {"max_depth": None, "max_leaf_nodes": None, "min_samples_split": 2}
        common = unlimited | {"n_estimators": 40, "max_samples": 0.8, "ccp_alpha": 0.0}
        return [
            common | {"max_features": 0.42, "min_samples_leaf": 1 + round(4 * shape.plenty)},
            common | {"max_features": 0.5, "min_samples_leaf": 2 if shape.classes else 1},
            common | {"max_features": 0.3, "min_samples_leaf": 12},
        ]

    def cut(self, model: Any, size: int) -> Any:
        return copy_with(model, n_estimators=size, estimators_=model.estimators_[:size])


class GradientBoosting(Booster):
    ranges = {"n_estimators": ROUNDS, "learning_rate": RATE, "subsample": (0.5, 1, "linear")}
    ranges |= {"max_depth": (1, 10), "min_samples_leaf": (1, 100), "max_features": (0.1, 1)}

    def cut(self, model: Any, size: int) -> Any:
        names = ("estimators_", "train_score_", "oob_improvement_", "oob_scores_")
        smaller = copy_with(model, **{n: v[:size] for n, v in vars(model).items() if n in names})
        smaller.n_estimators, smaller.n_estimators_ = size, len(smaller.estimators_)
        if hasattr(model, "oob_scores_"):
            smaller.oob_score_ = smaller.oob_scores_[-1]
        return smaller


class HistGradientBoosting(Booster):
    size_names = ("max_iter",)
    own_stopping = {"early_stopping": False}
    stopping_argument = "X_val"
    ranges = {"max_iter": ROUNDS, "learning_rate": RATE, "l2_regularization": (1e-3, 100)}
    ranges |= {"max_leaf_nodes": (3, 256), "min_samples_leaf": (2, 200), "max_features": (0.1, 1)}

    def cut(self, model: Any, size: int) -> Any:
        # The public `staged_*` methods give predictions, but a scorer needs a model.
        scores = {n: getattr(model, n)[: size + 1] for n in ("train_score_", "validation_score_")}
        return copy_with(model, max_iter=size, _predictors=model._predictors[:size], **scores)

    def fit_lean(self, model: Any, train: Sample) -> Any:
        with _shared_bins(model, train.memo):
            return self.fit(model, train)

    def fit_watched(self, model: Any, train: Sample, sizes: Sequence[int], look: Look) -> None:
        """It has no callback, and `warm_start` would predict all training rows at each size.

        So the look is taken when a round asks the loss for its gradients.
        """
        ahead, get_loss, losses = deque(sizes), model._get_loss, list[Any]()

        def look_at_next() -> bool:
            stage = self.cut(model, ahead.popleft())
            # The stage may be kept, so it must hold none of the hooks.
            for hook in ("_get_loss", "_bin_data", "_in_fit"):
                vars(stage).pop(hook, None)
            stage._loss = losses[0] if losses else stage._loss
            return look(stage)

        def watched(gradient: Any, **arguments: Any) -> Any:
            if ahead and len(model._predictors) == ahead[0] and look_at_next():
                raise _Ended
            return gradient(**arguments)

        def watched_loss(**arguments: Any) -> Any:
            losses.append(loss := get_loss(**arguments))
            name = "gradient" if loss.constant_hessian else "gradient_hessian"
            return copy_with(loss, **{name: partial(watched, getattr(loss, name))})

        model._get_loss = watched_loss
        with suppress(_Ended):
            self.fit_lean(model, train)
            # A fit that stopped by itself is also the fit of each larger size.
            while ahead and not look_at_next():
                pass

    def fit_until_stopped(self, model: Any, train: Sample, stop: Sample, patience: int) -> Any:
        model.set_params(early_stopping=True, n_iter_no_change=patience, scoring="loss")
        rows = {"X_val": stop.X, "y_val": stop.y, "sample_weight_val": stop.params.get(WEIGHTS)}
        model.fit(train.X, train.y, **train.params, **rows)
        # The first score is that of no trees.
        return int(np.argmax(model.validation_score_[1:])) + 1, model.n_iter_

    def class_weights(self, model: Any, y: np.ndarray) -> np.ndarray:
        # It reads the keys of `class_weight` as class numbers, not as labels.
        numbers = np.unique(y, return_inverse=True)[1]
        return compute_sample_weight(getattr(model, "class_weight", None), numbers)


class _Ended(Exception):
    """Leaves a fit that is being watched."""


@contextmanager
def _shared_bins(model: Any, memo: Memo | None) -> Iterator[None]:
    """Have a histogram booster take its bins from the memo, if it has met the same rows."""
    bin_rows = model._bin_data

    def shared(X: Any, weights: Any, is_training_data: bool) -> Any:
        mapper = model._bin_mapper
        # The seed only picks the rows that set the edges, where there are too many to use all.
        seed = mapper.random_state if len(X) > mapper.subsample else None
        inputs = X, weights, mapper.get_params() | {"random_state": seed}
        if not (memo and is_training_data and (key := digest(inputs))):
            return bin_rows(X, weights, is_training_data)
        if (kept := memo.get(key)) is None:
            kept = mapper, bin_rows(X, weights, is_training_data)
            memo.keep(key, kept, kept[1].nbytes)
        model._bin_mapper, binned = kept
        return binned

    model._bin_data = shared
    try:
        yield
    finally:
        del model._bin_data


@learner
class StagedHistBoosting(LeafwiseModel):
    def _grow(self, train: Sample, test: Any, show: Stage) -> None:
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
        fits = (
            model.set_params(max_iter=n).fit(train.X, train.y, **train.params) for n in train.sizes
        )
        any(show(deepcopy(fitted), None) for fitted in fits)


@learner
class StagedForest(StagedModel):
    randomised: bool = False
    max_features: float = 0.5
    min_samples_leaf: int = 1

    def _grow(self, train: Sample, test: Any, show: Stage) -> None:
        from sklearn import ensemble

        name = "ExtraTrees" if self.randomised else "RandomForest"
        model = getattr(ensemble, name + self._pick("Regressor", "Classifier"))(
            max_features=self.max_features,
            # This bounds the size of a tree.
            min_samples_leaf=max(self.min_samples_leaf, len(train.y) * self.outputs_ // 5000),
            warm_start=True,
            random_state=self.random_state,
        )
        fits = (
            model.set_params(n_estimators=n).fit(train.X, train.y, **train.params)
            for n in train.sizes
        )
        any(show(list(fitted.estimators_), None) for fitted in fits)

    def _respond(self, X: Any) -> Any:
        # The forest's own checks take far longer than one row does.
        X = np.ascontiguousarray(X, np.float32)
        return sum(tree.tree_.predict(X) for tree in self.model_) / len(self.model_)

    def _votes(self) -> int:
        return self.n_estimators


ADAPTERS = {
    "sklearn.RandomForest*": Forest(),
    "sklearn.ExtraTrees*": Forest(),
    "sklearn.GradientBoosting*": GradientBoosting(),
    "sklearn.HistGradientBoosting*": HistGradientBoosting(),
}


def _forest(name: str, *, randomised: bool, slowness: float) -> Family:
    # A regressor's default, all the features, lies in the space and would be a slow first arm.
    return Family(
        lambda make, regression: make(f"sklearn.ensemble.{name}", max_features="sqrt"),
        StagedForest(randomised=randomised),
        {"one_hot": 4},
        {"n_estimators": (1, 62), "max_features": (0.1, 1), "min_samples_leaf": (1, 30)},
        slowness,
    )


FAMILIES = {
    # The search finds the number of rounds, so no rows need be held out to stop on. It predicts
    # tree by tree in Python, so a refit with more of them would make a single row slow.
    "boosting": Family(
        lambda make, regression: make(
            "sklearn.ensemble.HistGradientBoosting", early_stopping=False
        ),
        StagedHistBoosting(),
        {"categories": "native"},
        LEAFWISE,
        slowness=2,
        pace=1.5,
    ),
    "forest": _forest("RandomForest", randomised=False, slowness=3),
    "extra_trees": _forest("ExtraTrees", randomised=True, slowness=2),
}
