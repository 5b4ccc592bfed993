"""The log loss without scikit-learn's input checks, which take as long as a small fit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sklearn
from scipy.special import xlogy
from sklearn.base import is_classifier

_EPSILON = np.finfo(float).eps
# Probabilities whose sum is this near to 1 get no warning from scikit-learn.
_SUM_TOLERANCE = 1e-9
# scikit-learn 1.9 went from SciPy's logarithm to NumPy's, which can differ in the last bit.
_log: Any = (
    np.log if tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 9) else partial(xlogy, 1)
)


def quick_score(scoring: str | None, model: Any, load: Callable[[], Any], y: Any) -> float | None:
    """Return what the scorer ``"neg_log_loss"`` would give, to the last bit.

    Any other scorer, and any input out of the ordinary, gets None and is left to scikit-learn.
    """
    if scoring != "neg_log_loss" or not is_classifier(model) or np.ndim(y) != 1:
        return None
    classes, column = np.unique(y, return_inverse=True)
    if not (len(classes) > 1 and _are_labels(classes) and np.array_equal(classes, model.classes_)):
        return None
    chances = model.predict_proba(load())
    if not _are_probabilities(chances, (len(y), len(classes))):
        return None
    if len(classes) == 2:
        chances = np.column_stack([1 - chances[:, 1], chances[:, 1]])
    return float(_log(chances[np.arange(len(y)), column].clip(_EPSILON, 1 - _EPSILON)).mean())


def _are_labels(y: np.ndarray) -> bool:
    if y.dtype.kind == "f":
        return bool((y % 1 == 0).all())
    return y.dtype.kind in "biuU" or all(type(label) is str for label in y)


def _are_probabilities(values: Any, shape: tuple[int, int]) -> bool:
    if type(values) is not np.ndarray or values.dtype != np.float64 or values.shape != shape:
        return False
    excess = abs(values.sum(axis=1) - 1).max()
    return bool(values.min() >= 0 and values.max() <= 1 and excess < _SUM_TOLERANCE)
