"""The learners built on scikit-learn's forests, linear models and neighbours."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from banditune.automl.learners import Learner, learner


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
