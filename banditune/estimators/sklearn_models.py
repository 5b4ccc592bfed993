"""scikit-learn's other models. The starts assume scaled features."""

import warnings
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

from banditune.estimators.adapter import WEIGHTS, Adapter, Params, Sample, Shape, copy_with
from banditune.estimators.learners import (
    OPEN_ENDED,
    SCALED,
    Family,
    Stage,
    StagedModel,
    learner,
)
from banditune.estimators.network import Perceptron

# What a network's fit has made of it after some epoch.
_LEARNT = ("coefs_", "intercepts_", "n_iter_", "t_", "loss_", "loss_curve_", "best_loss_")
# The slowness of a model that is fitted in one pass, or in a few.
QUICK = 0.1


class Logistic(Adapter):
    ranges = {"C": (1e-4, 1e4), "alpha": (1e-4, 1e4)}
    cost_powers = {"C": 0.1, "alpha": -0.1}
    slowness = QUICK

    def space(self, model: Any) -> Params:
        # C is the deprecated spelling of 1 / alpha, and scikit-learn refuses to be given both.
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
    slowness = 1.8
    size_names = ("max_iter",)
    requires = {"solver": ("adam", "sgd"), "early_stopping": (False,)}

    def starts(self, shape: Shape) -> list[Params]:
        common: Params = {"hidden_layer_sizes": (64,), "activation": "relu", "solver": "adam"}
        common["max_iter"] = 40
        penalty = min(300 / shape.rows, 1.0) * shape.plenty
        return [
            common | {"alpha": 2 * penalty, "learning_rate_init": 0.02},
            common | {"alpha": 30 * penalty, "learning_rate_init": 0.004},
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


@learner
class LinearModel(StagedModel):
    """Ridge or logistic regression, on at most `most_rows` rows.

    With a `shrinkage`, classes are told apart along their linear discriminants, which suits many
    classes of correlated measurements.
    """

    alpha: float = 1.0
    shrinkage: float = 0.0
    most_rows = 100_000

    def _grow(self, train: Sample, test: Any, show: Stage) -> None:
        X, y, weights = train.X, train.y, train.params[WEIGHTS]
        rows = np.random.default_rng(self.random_state).permutation(len(y))[: self.most_rows]
        if self.classes:
            rows = np.union1d(rows, np.unique(y, return_index=True)[1])
        # A fit that has not converged is judged by its score, like any other.
        with warnings.catch_warnings(action="ignore"):
            given = None if weights is None else weights[rows]
            model = self._fit(X[rows].astype(float), y[rows], given)
        show(model, None)

    def _respond(self, X: Any) -> Any:
        return super()._respond(X.astype(float))

    def _fit(self, X: Any, y: Any, weights: Any) -> Any:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
        from sklearn.linear_model import LogisticRegression, Ridge

        if not self.classes:
            return Ridge(self.alpha).fit(X, y, weights)
        # Dividing the weights sets the penalty.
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
class KernelModel(LinearModel):
    """A linear model on an RBF kernel's features. `gamma` is relative to the data's variance."""

    gamma: float = 0.3
    n_components: int = 600
    most_rows = 20_000

    def _fit(self, X: Any, y: Any, weights: Any) -> Any:
        from sklearn.kernel_approximation import Nystroem

        kernel = Nystroem(
            gamma=float(self.gamma / (X.var(axis=0).sum() or 1)),
            n_components=min(self.n_components, len(y)),
            random_state=self.random_state,
        ).set_output(transform="default")
        return make_pipeline(kernel, super()._fit(kernel.fit_transform(X), y, weights))


@learner
class NeighboursModel(LinearModel):
    """Nearest neighbours. They take no weights, but they are judged with them."""

    n_neighbors: int = 10
    most_rows = 10_000

    def _fit(self, X: Any, y: Any, weights: Any) -> Any:
        from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

        kind = self._pick(KNeighborsRegressor, KNeighborsClassifier)
        return kind(min(self.n_neighbors, len(y)), weights="distance", algorithm="brute").fit(X, y)

    def _votes(self) -> int:
        return self.n_neighbors


_SPARSE = {"starts": lambda shape: [{"alpha": 0.003}], "cost_powers": {"alpha": -0.2}}
_SPARSE |= {"slowness": QUICK}
ADAPTERS = {
    "sklearn.MLP*": Network(),
    "sklearn.LogisticRegression*": Logistic(),
    "sklearn.LinearSV*": Adapter(ranges={"C": (1e-4, 100)}),
    "sklearn.Ridge*": Adapter(ranges={"alpha": (1e-4, 1e4)}, slowness=QUICK),
    "sklearn.SGD*": Adapter(ranges={"alpha": (1e-7, 1)}),
    "sklearn.Lasso*": Adapter(ranges={"alpha": (1e-5, 100)}, **_SPARSE),
    "sklearn.ElasticNet*": Adapter(
        ranges={"alpha": (1e-5, 100), "l1_ratio": (0.05, 1, "linear")}, **_SPARSE
    ),
    "sklearn.DecisionTree*": Adapter(
        ranges={"max_depth": (1, 40), "min_samples_leaf": (1, 100)},
        starts=lambda shape: [{"max_depth": 8, "min_samples_leaf": 10}],
        slowness=QUICK,
    ),
    "sklearn.KNeighbors*": Adapter(
        ranges={"n_neighbors": (1, 100), "weights": ["uniform", "distance"]},
        starts=lambda shape: [
            {"n_neighbors": round(shape.rows**0.5) if shape.classes else 8, "weights": "distance"}
        ],
        slowness=2 * QUICK,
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


def _linear(make: Any, regression: bool) -> Any:
    from sklearn.linear_model import LogisticRegression, Ridge

    return Ridge() if regression else LogisticRegression(max_iter=1000)


def _svm(make: Any, regression: bool) -> Any:
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.svm import SVC, SVR

    return _scaled(SVR()) if regression else CalibratedClassifierCV(SVC(), cv=3, ensemble=False)


def _mlp(make: Any, regression: bool) -> Any:
    # Few epochs without gain, since the search cannot stop a fit halfway.
    mlp = make("sklearn.neural_network.MLP", n_iter_no_change=5, tol=1e-3, max_iter=300)
    return _scaled(mlp) if regression else mlp


def _scaled(regressor: Any) -> Any:
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.preprocessing import StandardScaler

    return TransformedTargetRegressor(regressor, transformer=StandardScaler())


_LINEAR = {"alpha": (0.01, 1000), "shrinkage": [0.0, 0.003, 0.1], "bins": [0, 4, 8, 16]}
_KERNEL = {"alpha": (1e-4, 3), "gamma": (0.02, 5), "bins": [0, 4, 8]}
_NET: Params = OPEN_ENDED | {"learning_rate": (0.002, 0.02), "weight_decay": (0.01, 0.5)}
_NET |= {"width": [64, 96, 128, 192, 256], "depth": [1, 2, 3], "bins": [0, 4, 8, 16, 32, 48]}
_NET |= {"dropout": [0.0, 0.05, 0.12, 0.25, 0.4]}
FAMILIES = {
    "linear": Family(_linear, LinearModel(), SCALED, _LINEAR, slowness=0.2, is_essential=True),
    "svm": Family(_svm, KernelModel(), SCALED, _KERNEL, slowness=2.5),
    "mlp": Family(
        _mlp, Perceptron(), SCALED, _NET, slowness=0.05, most_effort=5, is_essential=True
    ),
    "neighbours": Family(
        lambda make, regression: make("sklearn.neighbors.KNeighbors"),
        NeighboursModel(),
        SCALED,
        {"n_neighbors": (3, 100)},
        slowness=1,
    ),
}
