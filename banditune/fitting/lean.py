"""A LightGBM fit that is only scored, and so can skip the steps that make a model fit to keep.

LightGBM ends each fit by writing all trees out as text and parsing them again, which takes a fifth
of a small fit. Its own `fit` still sets the booster up, so the trees are the same.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.metaestimators import available_if

from banditune.fitting.ensembles import library_and_name


class _Started(Exception):
    """Leaves LightGBM's `fit` once the booster has been set up."""


class Trees(BaseEstimator):
    """Predicts as `model` would after a fit, with the first `n_estimators` rounds of a booster."""

    def __init__(self, model: Any, booster: Any, counts: list[int], n_estimators: int) -> None:
        self.model, self.booster, self.n_estimators = model, booster, n_estimators
        # The number of trees after each round.
        self.counts = counts

    def _output(self, X: Any, *, raw: bool = False) -> Any:
        threads = self.booster.params["num_threads"]
        trees = self.counts[self.n_estimators - 1]
        return self.booster.predict(X, num_iteration=trees, raw_score=raw, num_threads=threads)


class _Regressor(RegressorMixin, Trees):
    def predict(self, X: Any) -> Any:
        return self._output(X)


class _Classifier(ClassifierMixin, Trees):
    classes_: np.ndarray

    def predict(self, X: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: Any) -> Any:
        chances = self._output(X)
        return chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: Any) -> Any:
        return self._output(X, raw=True)


def can_fit_lean(model: Any, X: Any) -> bool:
    """Whether a plain ensemble is LightGBM's, whose `predict` would pass such rows on as is."""
    if library_and_name(type(model))[0] != "lightgbm":
        return False
    usual = (None, "binary", "multiclass") if is_classifier(model) else (model.objective,)
    is_array = type(X) is np.ndarray and X.dtype.kind in "fiu"
    is_frame = library_and_name(type(X)) == ("pandas", "DataFrame")
    return model.objective in usual and not callable(model.objective) and (is_array or is_frame)


def fit_lean(model: Any, X: Any, y: Any, params: dict[str, Any]) -> Trees:
    """Grow the trees that ``model.fit`` would, leaving `model` itself unfitted."""
    boosters = []

    def take_over(progress: Any) -> None:
        boosters.append(progress.model)
        raise _Started

    with suppress(_Started):
        model.fit(X, y, callbacks=[take_over], **params)
    counts = [boosters[0].current_iteration()]
    for _ in range(1, model.n_estimators):
        boosters[0].update()
        counts.append(boosters[0].current_iteration())
    if not is_classifier(model):
        return _Regressor(model, boosters[0], counts, model.n_estimators)
    trees = _Classifier(model, boosters[0], counts, model.n_estimators)
    trees.classes_ = np.unique(y)
    return trees
