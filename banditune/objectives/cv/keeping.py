"""The predictions that come back with a score, and a stand-in model that replays them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.metaestimators import available_if

from banditune.scheduling.pulls import Score

# `Score.kept` is a dict of arrays: the results of these methods by name, and the model's classes.
METHODS = ("predict", "predict_proba", "decision_function")
CLASSES = "classes"
Kept = dict[str, Any]


def kept_by(score: Score) -> Kept:
    """Return what came with a score, which may be nothing."""
    return score.kept if isinstance(score.kept, dict) else {}


def _replayed(name: str) -> Any:
    def method(self: Replay, X: Any) -> Any:
        self.asked_ = name
        return self.responses[name]

    # Scorers tell the methods apart by their names.
    method.__name__ = name
    return available_if(lambda self: name in self.responses)(method)


class Replay(BaseEstimator):
    """Stands in for a model before a scorer, and gives stored `responses` whatever the rows."""

    asked_ = ""
    predict, predict_proba, decision_function = map(_replayed, METHODS)

    def __init__(self, responses: dict[str, Any], classes_: Any = None) -> None:
        self.responses, self.classes_ = responses, classes_

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn nothing. Scorers are made only for objects that have this method."""
        return self


class ReplayClassifier(ClassifierMixin, Replay):
    """A `Replay` that scorers take for a classifier."""


class ReplayRegressor(RegressorMixin, Replay):
    """A `Replay` that scorers take for a regressor."""


def predictions_of(model: Any, load: Callable[[], Any]) -> Kept:
    """Return what a model predicts for some rows, which `load` gives afresh for each method."""
    kept = {}
    for name in METHODS:
        # A method that the scorer does not need must not fail the arm.
        with suppress(Exception):
            if hasattr(model, name) and "predict_proba" not in kept:
                kept[name] = _plain(getattr(model, name)(load()))
                if is_classifier(model) and name != "predict":
                    kept[CLASSES] = _plain(model.classes_)
    return kept


def _plain(values: Any) -> np.ndarray:
    """Return an array that holds no Python objects, if it can, so that a journal can save it."""
    array = np.asarray(values)
    return np.array(array.tolist()) if array.dtype == object else array
