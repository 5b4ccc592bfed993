"""What all libraries of boosted trees have in common."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from banditune.estimators.adapter import (
    MANY_ROWS,
    Adapter,
    Params,
    Sample,
    Shape,
    all_among,
    only_listed,
)
from banditune.space.families import takes

TREE_COSTS = {
    **dict.fromkeys(("n_estimators", "max_iter"), 0.9),
    **dict.fromkeys(("num_leaves", "max_leaf_nodes", "max_leaves"), 0.55),
    **dict.fromkeys(("min_child_samples", "min_samples_leaf", "min_data_in_leaf"), -0.15),
    **dict.fromkeys(("colsample_bytree", "max_features", "subsample", "max_samples"), 0.3),
    "max_depth": 0.8,
}
ROUNDS, RATE = (10, 2000), (0.01, 0.5)


class Booster(Adapter):
    """Boosted trees. Libraries borrow each other's parameter names, so they share their starts."""

    cost_powers = TREE_COSTS
    is_boosting = True
    size_names: tuple[str, ...] = ("n_estimators",)
    # The argument of `fit` that early stopping needs; empty without `fit_until_stopped`.
    stopping_argument = ""
    # The values that switch the model's own early stopping off.
    own_stopping: Mapping[str, Any] = {}

    def starts(self, shape: Shape) -> list[Params]:
        """Return a middling setting, then one for noisy data and one for clean data."""
        if shape.rows >= MANY_ROWS:
            leaves, rounds = min(0.3 * shape.rows**0.5, 160), 200 if shape.classes else 400
            columns, penalty = min(max(3.3 * shape.columns**-0.5, 0.3), 0.55), shape.plenty**2
            return [
                _spell(rounds, 0.1, leaves / 1.5, 20, columns, 0.5 * penalty),
                _spell(rounds, 0.1, leaves / 4, 40, 1.3 * columns, 5 * penalty),
                _spell(rounds, 0.1, leaves * 1.6, 10, columns, 0.5 * penalty),
            ]
        leaves = min(max(0.25 * shape.rows**0.5, 4), 40)
        columns = min(max(3.3 * shape.columns**-0.5, 0.2), 0.8)
        leaf_rows = min(18 if shape.classes else max(shape.rows / 100, 7), 20, shape.rows / 8)
        # The penalty is added to a leaf's Hessian, which is tiny when a class has few rows.
        penalty = max(shape.plenty**2, 0.02)
        rounds = 70 if shape.classes else 140
        noisy = max(leaves / 2.4, 3), min(shape.rows / 6, 55)
        return [
            _spell(rounds, 0.15, max(leaves / 1.5, 4), 0.8 * leaf_rows, columns, 0.8 * penalty),
            _spell(round(0.75 * rounds), 0.17, *noisy, columns, 5 * penalty),
            _spell(rounds, 0.12, 1.7 * leaves, 0.5 * leaf_rows, columns, 4 * penalty),
        ]

    def first_cost(self, shape: Shape) -> float:
        """A round grows a tree for each class, but boosting wins so often that it goes early."""
        return max(shape.classes / 3, 1)

    def can_stop(self, model: Any) -> bool:
        values = {name: [value] for name, value in model.get_params(deep=False).items()}
        able = bool(self.stopping_argument) and takes(model, self.stopping_argument)
        predicts = is_classifier(model) or is_regressor(model)
        return able and predicts and all_among(values, self.requires)

    def fit_until_stopped(self, model: Any, train: Sample, stop: Sample, patience: int) -> Any:
        """Fit until the loss on `stop` has not fallen for `patience` rounds, and keep all rounds.

        Return the number of rounds with the least loss, and the number played.
        """
        raise NotImplementedError(f"{type(self).__name__} must define fit_until_stopped.")

    def class_weights(self, model: Any, y: np.ndarray) -> np.ndarray:
        """Return the weight that the model's own parameters give to each target."""
        return np.ones(len(y))

    def rounds(self, model: Any) -> int:
        """Return the number of rounds that a model is set to. The last spelling wins."""
        return int(setting(model, *reversed(self.size_names)) or 100)

    def set_rounds(self, model: Any, rounds: int, load: Callable[[], Sample]) -> None:
        """Make an unfitted model play exactly its first `rounds` on the rows that `load` gives."""
        sizes = only_listed(model, dict.fromkeys(self.size_names, rounds))
        model.set_params(**sizes or {self.size_names[0]: rounds})
        model.set_params(**only_listed(model, self.own_stopping))


def _spell(
    rounds: int, rate: float, leaves: float, leaf_rows: float, columns: float, penalty: float
) -> Params:
    """Give one setting under every name that its parameters go by."""
    names = {
        ("n_estimators", "max_iter"): rounds,
        ("learning_rate",): rate,
        ("num_leaves", "max_leaf_nodes", "max_leaves"): round(leaves),
        ("max_depth",): round(leaves).bit_length() + 1,
        ("min_child_samples", "min_samples_leaf", "min_data_in_leaf"): max(round(leaf_rows), 1),
        ("colsample_bytree", "max_features", "feature_fraction"): columns,
        ("subsample", "bagging_fraction"): 0.85,
        ("reg_lambda", "l2_regularization", "lambda_l2"): penalty,
        ("min_child_weight",): leaf_rows / 8,
        ("reg_alpha", "lambda_l1"): 0.01,
        ("colsample_bylevel", "colsample_bynode"): 1.0,
        ("gamma", "min_split_gain"): 0.0,
    }
    return {name: value for spellings, value in names.items() for name in spellings}


def setting(model: Any, *spellings: str) -> Any:
    """Return the value of the first of a parameter's spellings that is set, or None."""
    params = model.get_params(deep=False)
    return next((params[name] for name in spellings if params.get(name)), None)
