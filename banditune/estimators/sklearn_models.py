"""scikit-learn's other models. The starts assume scaled features."""

from copy import deepcopy
from typing import Any

from banditune.estimators.adapter import Adapter, Params, Sample, Shape, copy_with

# What a network's fit has made of it after some epoch.
_LEARNT = ("coefs_", "intercepts_", "n_iter_", "t_", "loss_", "loss_curve_", "best_loss_")


class Logistic(Adapter):
    ranges = {"C": (1e-4, 1e4), "alpha": (1e-4, 1e4)}
    cost_powers = {"C": 0.1, "alpha": -0.1}

    def space(self, model: Any) -> Params:
        # scikit-learn 1.10 replaces C by alpha = 1 / C, and refuses to be given both.
        unused = "C" if getattr(model, "C", "deprecated") == "deprecated" else "alpha"
        return {name: values for name, values in super().space(model).items() if name != unused}

    def starts(self, shape: Shape) -> list[Params]:
        return [{"C": 0.5, "alpha": 2.0}]


class Network(Adapter):
    ranges = {
        "hidden_layer_sizes": [(32,), (64,), (128,), (64, 64), (128, 128)],
        "alpha": (1e-5, 30),
        "learning_rate_init": (3e-4, 3e-2),
    }
    cost_powers = {"max_iter": 0.7, "learning_rate_init": -0.2, "batch_size": -0.5}
    size_names = ("max_iter",)
    requires = {"solver": ("adam", "sgd"), "early_stopping": (False,)}

    def starts(self, shape: Shape) -> list[Params]:
        common: Params = {"hidden_layer_sizes": (64,), "activation": "relu", "solver": "adam"}
        common["max_iter"] = 40
        penalty = min(300 / shape.rows, 1.0) * shape.plenty
        return [
            common | {"alpha": penalty, "learning_rate_init": 0.01},
            common | {"alpha": penalty * 8, "learning_rate_init": 0.004},
        ]

    def fit(self, model: Any, train: Sample) -> Any:
        if not train.sizes:
            return super().fit(model, train)
        # `partial_fit` shuffles in another way, so only a look into `fit` gives the same weights.
        saved, end_epoch = {}, model._update_no_improvement_count

        def save(*args: Any) -> None:
            end_epoch(*args)
            if model.n_iter_ in train.sizes[:-1]:
                saved[model.n_iter_] = {name: deepcopy(getattr(model, name)) for name in _LEARNT}

        model._update_no_improvement_count = save
        super().fit(model, train)
        del model._update_no_improvement_count
        model._saved_epochs = saved
        return model

    def cut(self, model: Any, size: int) -> Any:
        # A fit that converged sooner is also the fit of any larger size.
        earlier = model._saved_epochs[size] if size < model.n_iter_ else {}
        return copy_with(model, max_iter=size, **earlier)


_SPARSE = {"starts": lambda shape: [{"alpha": 0.003}], "cost_powers": {"alpha": -0.2}}
ADAPTERS = {
    "sklearn.MLP*": Network(),
    "sklearn.LogisticRegression*": Logistic(),
    "sklearn.LinearSV*": Adapter(ranges={"C": (1e-4, 100)}),
    "sklearn.Ridge*": Adapter(ranges={"alpha": (1e-4, 1e4)}),
    "sklearn.SGD*": Adapter(ranges={"alpha": (1e-7, 1)}),
    "sklearn.Lasso*": Adapter(ranges={"alpha": (1e-5, 100)}, **_SPARSE),
    "sklearn.ElasticNet*": Adapter(
        ranges={"alpha": (1e-5, 100), "l1_ratio": (0.05, 1, "linear")}, **_SPARSE
    ),
    "sklearn.DecisionTree*": Adapter(
        ranges={"max_depth": (1, 40), "min_samples_leaf": (1, 100)},
        starts=lambda shape: [{"max_depth": 8, "min_samples_leaf": 10}],
    ),
    "sklearn.KNeighbors*": Adapter(
        ranges={"n_neighbors": (1, 100), "weights": ["uniform", "distance"]},
        starts=lambda shape: [
            {"n_neighbors": round(shape.rows**0.5) if shape.classes else 8, "weights": "distance"}
        ],
    ),
    "sklearn.SV*": Adapter(
        ranges={"C": (0.01, 1000), "gamma": (1e-5, 10)},
        starts=lambda shape: [
            {"C": 1.0, "gamma": 1 / shape.columns, "kernel": "rbf"},
            {"C": 10.0, "gamma": 0.25 / shape.columns, "kernel": "rbf"},
        ],
        cost_powers={"C": 0.15},
    ),
}


def portfolio_models(make: Any, regression: bool) -> Params:
    from sklearn import calibration, compose, linear_model, preprocessing, svm

    # Few epochs without gain, since the search cannot stop a fit halfway.
    mlp = make("sklearn.neural_network.MLP", n_iter_no_change=5, tol=1e-3, max_iter=300)
    if regression:
        wrap, scaler = compose.TransformedTargetRegressor, preprocessing.StandardScaler
        kernel, mlp = (wrap(model, transformer=scaler()) for model in (svm.SVR(), mlp))
        linear = linear_model.Ridge()
    else:
        linear = linear_model.LogisticRegression(max_iter=1000)
        kernel = calibration.CalibratedClassifierCV(svm.SVC(), cv=3, ensemble=False)
    neighbours = make("sklearn.neighbors.KNeighbors")
    return {"linear": linear, "svm": kernel, "mlp": mlp, "neighbours": neighbours}
