"""Where good, cheap settings of well-known estimators tend to lie, and what makes them slow.

The values assume scaled features and are only first guesses: each is moved to the nearest value
in the user's space, and parameters that the user does not search are never touched.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Shape:
    """The size of a training fold."""

    rows: int
    columns: int
    # Zero for a regression.
    classes: int

    @property
    def plenty(self) -> float:
        """From 0 to 1, how near each class comes to having enough rows to be smoothed over."""
        return min(self.rows / max(self.classes, 1) / 200, 1)


@dataclass(frozen=True)
class Knowledge:
    """Starts, best first, and the power of each parameter that a fit's time follows."""

    starts: Callable[[Shape], list[dict[str, Any]]]
    cost_powers: dict[str, float] = field(default_factory=dict)
    is_boosting: bool = False


def _tree_booster(
    rounds: int, rate: float, leaves: float, leaf_rows: float, columns: float, penalty: float
) -> dict[str, Any]:
    """Spell one boosting setting in the words of every library."""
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


def _boosting(shape: Shape) -> list[dict[str, Any]]:
    """A middling setting, then one for noisy data and one for clean data."""
    leaves = min(max(0.25 * shape.rows**0.5, 4), 40)
    columns = min(max(3.3 * shape.columns**-0.5, 0.2), 0.8)
    leaf_rows = min(18 if shape.classes else max(shape.rows / 100, 7), 20, shape.rows / 8)
    # A penalty competes with a leaf's curvature, which is tiny when a class has few rows.
    penalty = max(shape.plenty**2, 0.02)
    rounds = 70 if shape.classes else 140
    return [
        _tree_booster(rounds, 0.15, leaves, leaf_rows, columns, penalty),
        _tree_booster(
            rounds, 0.12, max(leaves / 2.5, 3), min(shape.rows / 6, 65), columns, 4 * penalty
        ),
        _tree_booster(rounds, 0.08, 2.2 * leaves, 0.6 * leaf_rows, 0.8 * columns, 4 * penalty),
    ]


def _forest(shape: Shape) -> list[dict[str, Any]]:
    unlimited = {"max_depth": None, "max_leaf_nodes": None, "min_samples_split": 2}
    common = unlimited | {"n_estimators": 40, "max_samples": 0.8, "ccp_alpha": 0.0}
    return [
        common | {"max_features": 0.35, "min_samples_leaf": 3},
        common
        | {
            "max_features": 0.6,
            "min_samples_leaf": 1 + round(7 * shape.plenty) if shape.classes else 1,
        },
    ]


def _network(shape: Shape) -> list[dict[str, Any]]:
    common = {"hidden_layer_sizes": (64,), "activation": "relu", "solver": "adam"}
    penalty = min(300 / shape.rows, 1.0) * shape.plenty
    return [
        common | {"alpha": penalty, "learning_rate_init": 0.01},
        common | {"alpha": penalty * 8, "learning_rate_init": 0.004},
    ]


def _fixed(*starts: dict[str, Any]) -> Callable[[Shape], list[dict[str, Any]]]:
    return lambda shape: list(starts)


_TREE_COSTS = {
    **dict.fromkeys(("n_estimators", "max_iter"), 0.9),
    **dict.fromkeys(("num_leaves", "max_leaf_nodes", "max_leaves"), 0.55),
    **dict.fromkeys(("min_child_samples", "min_samples_leaf", "min_data_in_leaf"), -0.15),
    **dict.fromkeys(("colsample_bytree", "max_features", "subsample", "max_samples"), 0.3),
    "max_depth": 0.8,
}
_BOOSTING = Knowledge(_boosting, _TREE_COSTS, is_boosting=True)
_FOREST = Knowledge(_forest, _TREE_COSTS)

# By the start of a class name, which covers the classifier and the regressor.
_KNOWLEDGE = {
    "HistGradientBoosting": _BOOSTING,
    "GradientBoosting": _BOOSTING,
    "LGBM": _BOOSTING,
    "XGBRF": _FOREST,
    "XGB": _BOOSTING,
    "RandomForest": _FOREST,
    "ExtraTrees": _FOREST,
    "MLP": Knowledge(_network, {"max_iter": 0.7, "learning_rate_init": -0.2, "batch_size": -0.5}),
    "DecisionTree": Knowledge(_fixed({"max_depth": 8, "min_samples_leaf": 10})),
    "KNeighbors": Knowledge(
        lambda shape: [
            {"n_neighbors": round(shape.rows**0.5) if shape.classes else 8, "weights": "distance"}
        ]
    ),
    "SV": Knowledge(
        lambda shape: [
            {"C": 1.0, "gamma": 1 / shape.columns, "kernel": "rbf"},
            {"C": 10.0, "gamma": 0.25 / shape.columns, "kernel": "rbf"},
        ],
        {"C": 0.15},
    ),
    "LogisticRegression": Knowledge(_fixed({"C": 0.5, "alpha": 2.0}), {"C": 0.1, "alpha": -0.1}),
    "Lasso": Knowledge(_fixed({"alpha": 0.003}), {"alpha": -0.2}),
    "ElasticNet": Knowledge(_fixed({"alpha": 0.003}), {"alpha": -0.2}),
}
_LIBRARIES = ("sklearn", "lightgbm", "xgboost")


def look_up(table: dict[str, Entry], estimator: Any) -> Entry | None:
    """Find an estimator by the start of its class's name, or of a class that it derives from."""
    for cls in type(estimator).__mro__:
        if cls.__module__.partition(".")[0] in _LIBRARIES:
            for stem, entry in table.items():
                if cls.__name__.startswith(stem):
                    return entry
    return None


def knowledge_of(estimator: Any) -> Knowledge | None:
    """Return what is known of an estimator, if anything."""
    return look_up(_KNOWLEDGE, estimator)
