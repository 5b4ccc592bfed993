"""Cross-validation that sends each fold's predictions back with its score."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if

from banditune.objectives.cv.evaluation import CrossValidation, _Fitted
from banditune.objectives.cv.folds import Folds, copy_if_possible
from banditune.objectives.cv.scoring import steering_metric
from banditune.scheduling.pulls import Pull, Score
from banditune.support.arrays import Floats, Ints, Mask

# `Score.kept` is a dict of arrays. Beside the results of a model's methods, by their names, it has
# the model's classes and the result of `half_gaps`.
METHODS = ("predict", "predict_proba", "decision_function")
CLASSES, GAPS = "classes", "gaps"
# A few folds are each halved several times, up to this many in all, to even out the cuts' luck.
HALVINGS = 4
Kept = dict[str, Any]


def kept_by(score: Score) -> Kept:
    """Return what came with a score, which may be nothing."""
    return score.kept if isinstance(score.kept, dict) else {}


def _replayed(name: str) -> Any:
    def method(self: "Replay", X: Any) -> Any:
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


def half_gaps(folds: Folds, test: Ints, score: Callable[[Mask], float]) -> Floats:
    """Return by how much one half of the `test` rows outscores the other; NaN if undefined."""
    gaps = np.full(max(HALVINGS // len(folds.splits), 1), np.nan)
    for seed in range(len(gaps) if len(test) > 1 else 0):
        half = folds.sample(test, len(test) // 2, per_class=0, seed=seed)
        # Half a fold may lack a class, on which each metric fails in a way of its own.
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            gaps[seed] = score(half) - score(~half)
    return gaps


class KeepingValidation(CrossValidation):
    """The `Objective` of a search with ``keep_predictions=True``."""

    keeps_predictions = True

    def afresh(self) -> "KeepingValidation":
        return KeepingValidation(self.problem, share=False, train_scores=self.train_scores)

    def _score(self, fitted: _Fitted, pull: Pull, fit_time: float) -> Score:
        if pull.rows:
            return super()._score(fitted, pull, fit_time)
        # This comes first, since a scorer may change the model or the rows.
        kept = self._predictions(fitted)
        kept[GAPS] = half_gaps(
            self.problem.folds, fitted.test, lambda half: self._score_half(fitted, pull, kept, half)
        )
        score = super()._score(fitted, pull, fit_time)
        return score if score.error else replace(score, kept=kept)

    def _predictions(self, fitted: _Fitted) -> Kept:
        model, kept = fitted.model, {}
        for name in METHODS:
            # A method that the scorer does not need must not fail the arm.
            with suppress(Exception):
                if hasattr(model, name) and "predict_proba" not in kept:
                    X = copy_if_possible(fitted.transformed)
                    X = self.problem.folds.take(fitted.test, fitted.columns) if X is None else X
                    kept[name] = _plain(getattr(model, name)(X))
                    if is_classifier(model) and name != "predict":
                        kept[CLASSES] = _plain(model.classes_)
        return kept

    def _score_half(self, fitted: _Fitted, pull: Pull, kept: Kept, half: Mask) -> float:
        scoring, rows = self.problem.scoring, np.flatnonzero(half)
        X = None if fitted.transformed is None else _safe_indexing(fitted.transformed, rows)
        # A lean model may be able to predict only the whole fold.
        if self._may_be_lean(pull) or (scoring.sees_only_predictions and scoring.given is not None):
            kind = ReplayClassifier if is_classifier(fitted.model) else ReplayRegressor
            responses = {name: kept[name][rows] for name in METHODS if name in kept}
            classes = getattr(fitted.model, "classes_", None)
            fitted, X = replace(fitted, model=kind(responses, classes)), rows
        scores, _ = self._metrics(self._guarded(fitted), fitted.test[rows], X, strict=False)
        return scores[steering_metric(list(scores), scoring.refit)]


def _plain(values: Any) -> np.ndarray:
    """Return an array that holds no Python objects, if it can, so that a journal can save it."""
    array = np.asarray(values)
    return np.array(array.tolist()) if array.dtype == object else array
