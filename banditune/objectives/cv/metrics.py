"""The commonest metrics without scikit-learn's input checks, which can outlast a small fit.

Each formula gives the scorer's result to the last bit, or None for any input out of the ordinary,
which is then the scorer's to handle or to refuse.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier

from banditune.support.arrays import Floats

# Takes a fitted model, its test rows and their targets.
Formula = Callable[[Any, Any, np.ndarray], float | None]
_EPSILON = np.finfo(float).eps


def _is_floats(values: Any, shape: tuple[int, ...]) -> bool:
    return type(values) is np.ndarray and values.dtype == np.float64 and values.shape == shape


def _log_loss(model: Any, X: Any, y: np.ndarray) -> float | None:
    classes, column = np.unique(y, return_inverse=True)
    if not (len(classes) > 1 and np.array_equal(classes, model.classes_)):
        return None
    chances = model.predict_proba(X)
    if not _is_floats(chances, (len(y), len(classes))):
        return None
    if not (chances.min() >= 0 and chances.max() <= 1 and abs(chances.sum(1) - 1).max() < 1e-9):
        return None
    if len(classes) == 2:
        chances = np.column_stack([1 - chances[:, 1], chances[:, 1]])
    return np.log(chances[np.arange(len(y)), column].clip(_EPSILON, 1 - _EPSILON)).mean()


def _accuracy(model: Any, X: Any, y: np.ndarray) -> float | None:
    labels = model.predict(X)
    alike = type(labels) is np.ndarray and labels.shape == y.shape and labels.dtype == y.dtype
    return (labels == y).mean() if alike and _are_labels(labels) else None


def _of_squared_errors(summary: Callable[[Floats, np.ndarray], float]) -> Formula:
    def formula(model: Any, X: Any, y: np.ndarray) -> float | None:
        if y.dtype != np.float64 or y.min() == y.max():
            return None
        predicted = model.predict(X)
        return summary((y - predicted) ** 2, y) if _is_floats(predicted, y.shape) else None

    return formula


_r2 = _of_squared_errors(lambda errors, y: 1 - errors.sum() / ((y - y.mean()) ** 2).sum())
_FOR_CLASSIFIERS: dict[Any, Formula] = {
    "neg_log_loss": _log_loss,
    "accuracy": _accuracy,
    ClassifierMixin.score: _accuracy,
}
_FOR_OTHERS: dict[Any, Formula] = {
    "neg_mean_squared_error": _of_squared_errors(lambda errors, y: -errors.mean()),
    "neg_root_mean_squared_error": _of_squared_errors(lambda errors, y: -np.sqrt(errors.mean())),
    "r2": _r2,
    RegressorMixin.score: _r2,
}


def quick_score(scoring: str | None, model: Any, load: Callable[[], Any], y: Any) -> float | None:
    """Return what the named scorer, or else the model's own, would give; None if in doubt."""
    classifies = is_classifier(model)
    formulas = _FOR_CLASSIFIERS if classifies else _FOR_OTHERS
    formula = formulas.get(scoring or getattr(type(model), "score", None))
    y = np.asarray(y)
    if formula is None or y.ndim != 1 or (classifies and not _are_labels(y)):
        return None
    score = formula(model, load(), y)
    return float(score) if score is not None and math.isfinite(score) else None


def _are_labels(y: np.ndarray) -> bool:
    if y.dtype.kind == "f":
        return bool((y % 1 == 0).all())
    return y.dtype.kind in "biuU" or all(type(label) is str for label in y)
