"""Tells a scorer that cannot work with the labels from an arm that cannot be scored."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from banditune.objectives.cv.problem import Problem
from banditune.objectives.cv.scoring import ScoringError, steering_metric


class _Oracle(BaseEstimator):
    """Predicts the true labels of one fold."""

    def __init__(self, truth: Any, classes: Any) -> None:
        self.truth, self.classes_, self.was_asked = np.asarray(truth), classes, False

    def predict(self, X: Any) -> Any:
        self.was_asked = True
        return self.truth

    def predict_proba(self, X: Any) -> Any:
        return (self.predict(X).reshape(-1, 1) == self.classes_).astype(float)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes_ is None else "classifier"
        return tags


class ScorerCheck:
    """Reads the history, and raises if perfect predictions would fail just as an arm has."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._faults: dict[int, Exception | None] = {}

    def __call__(self, row: dict[str, Any]) -> None:
        if row["error"] is None or self._problem.folds.y is None:
            return
        if row["fold"] not in self._faults:
            self._faults[row["fold"]] = self._fault_on(row["fold"])
        fault = self._faults[row["fold"]]
        if fault is not None and f"{type(fault).__name__}: {fault}" in row["error"]:
            raise ScoringError(
                f"Scoring failed, and would for any model, since the scorer does not suit these "
                f"labels. Change scoring. {type(fault).__name__}: {fault}"
            ) from fault

    def _fault_on(self, fold: int) -> Exception | None:
        folds, scoring = self._problem.folds, self._problem.scoring
        scorer = scoring.scorers[steering_metric(list(scoring.scorers), scoring.refit)]
        test, oracle = folds.splits[fold][1], None
        try:
            oracle = _Oracle(folds.target(test), np.unique(folds.y) if folds.classify else None)
            with warnings.catch_warnings(action="ignore"):
                scorer(oracle, folds.take(test), folds.target(test))
        except Exception as error:
            # The user's own scorer may have failed for want of a real model.
            is_about_labels = oracle and (scoring.sees_only_predictions or oracle.was_asked)
            return error if is_about_labels and scoring.given is not None else None
        return None
