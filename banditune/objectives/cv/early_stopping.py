"""Stopping a boosting model on rows set aside from its own training fold."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from banditune.estimators.adapter import WEIGHTS, Sample
from banditune.objectives.cv.folds import copy_if_possible

# Histogram boosting's own default. It is enough rows to see where the loss turns.
STOPPING_SHARE = 0.1
# Where classes are weighted, the loss turns long before most scores peak, so it is given this many
# times the patience. With 5% positives, F1 then comes to 0.51 and not 0.41.
WEIGHTED_PATIENCE = 5
# While the user's score is best at the last round, the model is fitted again this much longer.
GROWTH = 3
# The fit parameters with which users pass stopping rows of their own.
VALIDATION_PARAMS = ("eval_set", "eval_X", "X_val")


def fit_until_stopped(
    parts: Any, train: Sample, stop: Sample, patience: int, score: Callable[[Any, int], float]
) -> tuple[Any, int]:
    """Return a fitted copy of the booster in `parts`, and the number of its rounds to keep.

    The loss on `stop` sets the fewest rounds, since most scores are too coarse to follow round by
    round. More are kept where `score`, given the booster and a number of rounds, prefers them.
    """
    adapter, model = parts.adapter, parts.core
    if np.size(train.y) == len(train.y):
        y = np.concatenate([np.ravel(stop.y), np.ravel(train.y)])
        if np.ptp(by_class := adapter.class_weights(model, y)):
            patience *= WEIGHTED_PATIENCE
            weights = by_class[: len(stop.y)] * np.asarray(stop.params.get(WEIGHTS, 1))
            stop = Sample(stop.X, stop.y, stop.params | {WEIGHTS: weights})
    size = limit = adapter.rounds(model)
    best = 0
    while True:
        adapter.set_rounds(fitted := copy_if_possible(model), size, lambda: train)
        by_loss, played = adapter.fit_until_stopped(fitted, train, stop, patience)
        least = min(best or by_loss, played)
        sizes = sorted({least, round(math.sqrt(least * played)), played})
        best = max(sizes, key=partial(score, fitted)) if least < played else played
        if not least < best == played < limit:
            return fitted, best
        size = patience = min(GROWTH * played, limit)
