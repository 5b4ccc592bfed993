"""Tells a scorer that cannot work with the labels from an arm that cannot be scored."""

import warnings
from functools import cache, partial
from typing import Any

import numpy as np

from banditune.objectives.cv.keeping import ReplayClassifier, ReplayRegressor
from banditune.objectives.cv.problem import Problem
from banditune.objectives.cv.scoring import ScoringError, steering_metric


class ScorerCheck:
    """Reads the history, and raises if perfect predictions would fail just as an arm has."""

    def __init__(self, problem: Problem) -> None:
        self._fault_on = cache(partial(_fault_on, problem))

    def __call__(self, row: dict[str, Any]) -> None:
        fault = row["error"] and self._fault_on(row["fold"])
        if fault and (message := f"{type(fault).__name__}: {fault}") in row["error"]:
            raise ScoringError(
                "Scoring failed, and would for any model, since the scorer does not suit these "
                f"labels. Change scoring. {message}"
            ) from fault


def _fault_on(problem: Problem, fold: int) -> Exception | None:
    """Return the error with which the scorer refuses perfect predictions of a fold, if it does."""
    folds, scoring = problem.folds, problem.scoring
    if folds.y is None or scoring.given is None:
        return None
    scorer = scoring.scorers[steering_metric(list(scoring.scorers), scoring.refit)]
    test, oracle = folds.splits[fold][1], None
    try:
        responses = {"predict": np.asarray(folds.target(test))}
        if folds.classes.any():
            is_true = folds.classes[test, None] == np.unique(folds.classes)
            responses["predict_proba"] = is_true.astype(float)
        kind = ReplayClassifier if folds.classify else ReplayRegressor
        oracle = kind(responses, np.unique(folds.y) if folds.classify else None)
        with warnings.catch_warnings(action="ignore"):
            scorer(oracle, folds.take(test), folds.target(test))
    except Exception as error:
        # The user's own scorer may have failed for want of a real model.
        return error if oracle and (scoring.sees_only_predictions or oracle.asked_) else None
    return None
