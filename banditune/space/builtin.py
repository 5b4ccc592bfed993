"""Built-in spaces, for ``param_distributions="auto"`` and the portfolio."""

from typing import Any

from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from banditune.space.known import look_up


def _spaces() -> dict[str, dict[str, Any]]:
    # SciPy has no integers on a log scale.
    from optuna.distributions import FloatDistribution, IntDistribution

    def whole(low: int, high: int) -> Any:
        return IntDistribution(low, high, log=True)

    def log(low: float, high: float) -> Any:
        return FloatDistribution(low, high, log=True)

    rounds, rate, leaves = whole(10, 2000), log(0.01, 0.5), whole(3, 256)
    penalty, columns, rows = log(1e-3, 100), log(0.1, 1), FloatDistribution(0.5, 1)
    forest = {
        "n_estimators": whole(30, 500),
        "max_features": log(0.05, 1),
        "min_samples_leaf": whole(1, 100),
    }
    boosting = {"n_estimators": rounds, "learning_rate": rate}
    return {
        "HistGradientBoosting": {
            "max_iter": rounds,
            "learning_rate": rate,
            "max_leaf_nodes": leaves,
            "min_samples_leaf": whole(2, 200),
            "max_features": columns,
            "l2_regularization": penalty,
        },
        "GradientBoosting": boosting
        | {
            "max_depth": whole(1, 10),
            "min_samples_leaf": whole(1, 100),
            "max_features": columns,
            "subsample": rows,
        },
        "LGBM": boosting
        | {
            "num_leaves": leaves,
            "min_child_samples": whole(2, 200),
            "colsample_bytree": columns,
            "reg_lambda": penalty,
        },
        "XGBRF": {"n_estimators": forest["n_estimators"], "max_depth": whole(2, 14)},
        "XGB": boosting
        | {
            "max_depth": whole(2, 12),
            "min_child_weight": log(0.01, 100),
            "colsample_bytree": columns,
            "subsample": rows,
            "reg_lambda": penalty,
        },
        "RandomForest": forest,
        "ExtraTrees": forest,
        "DecisionTree": {"max_depth": whole(1, 40), "min_samples_leaf": whole(1, 100)},
        "KNeighbors": {"n_neighbors": whole(1, 100), "weights": ["uniform", "distance"]},
        "SV": {"C": log(0.01, 1000), "gamma": log(1e-5, 10)},
        "LinearSV": {"C": log(1e-4, 100)},
        "LogisticRegression": {"C": log(1e-4, 1e4), "alpha": log(1e-4, 1e4)},
        "Ridge": {"alpha": log(1e-4, 1e4)},
        "Lasso": {"alpha": log(1e-5, 100)},
        "ElasticNet": {"alpha": log(1e-5, 100), "l1_ratio": FloatDistribution(0.05, 1)},
        "SGD": {"alpha": log(1e-7, 1)},
        "MLP": {
            "hidden_layer_sizes": [(32,), (64,), (128,), (64, 64), (128, 128)],
            "alpha": log(1e-5, 30),
            "learning_rate_init": log(3e-4, 3e-2),
        },
    }


def auto_space(estimator: Any) -> dict[str, Any]:
    """Return the built-in space of an estimator, a pipeline's final step or a wrapped model.

    The space is empty if there is none.
    """
    if isinstance(estimator, Pipeline):
        name, inner = estimator.steps[-1]
    elif not hasattr(estimator, "get_params"):
        return {}
    else:
        params = estimator.get_params(deep=False)
        if space := look_up(_spaces(), estimator):
            if isinstance(estimator, LogisticRegression) and "alpha" in params:
                # scikit-learn 1.10 replaces C by alpha = 1 / C, and refuses to be given both.
                params.pop("C" if params.get("C", "deprecated") == "deprecated" else "alpha", None)
            return {name: values for name, values in space.items() if name in params}
        name = "regressor" if "regressor" in params else "estimator"
        inner = params.get(name)
    return {f"{name}__{key}": values for key, values in auto_space(inner).items()}
