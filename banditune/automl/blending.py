"""Builds an ensemble from out-of-fold predictions: its weights, calibration and decision rule.

Probabilities are pooled by their logarithms. That beats their plain mean, which is too timid.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from banditune.automl.margins import Margin
from banditune.automl.metric import Metric
from banditune.support.arrays import Floats, Ints

# In a shortlist, being this many places behind counts as much as one better arm of the same family.
PLACES_A_TURN = 10
# Sharpness is expected to lie this near 1, so a few rows move it little.
SHARPNESS_SPREAD = 0.15
# It is searched in this range, and finer steps than this change no score.
SHARPNESS_RANGE, SHARPNESS_STEP = (0.02, 2), 0.01
# A class with no weight counts as this many rows, so that its logarithm is finite.
UNSEEN_ROWS = 0.1
# A decision rule first evens out these shares of the differences between the classes' log odds.
EVENINGS = (0.25, 0.5, 0.75, 1)
# It then takes these steps, for two classes or for more. Coarser ones lose up to 2% of F1.
BINARY_STEPS, STEPS = (3, 1, 0.4, 0.15, 0.06), (1, 0.3)
# It moves the odds of this many of the rarest classes, one by one.
MOVED_CLASSES = 4


@dataclass(frozen=True)
class Blend:
    """How the members' signals become a prediction.

    Attributes
    ----------
    weights : dict
        By member. They sum to 1.
    sharpness : float
        How far the probabilities are moved away from `base`, the logarithms of the classes' shares.
    offsets : ndarray or float
        What is added to each class's log probability before a class is decided on.
    gains : ndarray or None
        What each decision earns for each true class. Without them the likeliest class is taken.
    margin : Margin or None
        What is added to a quantity.
    """

    weights: dict[int, float]
    sharpness: float = 1.0
    base: Any = 0.0
    offsets: Any = 0.0
    gains: Any = None
    margin: Margin | None = None

    def signal(self, signals: Any) -> NDArray[Any]:
        """Return the ensemble's signal, given each member's by its key."""
        mean = sum(weight * signals[member] for member, weight in self.weights.items())
        return self.sharpness * mean + (1 - self.sharpness) * self.base

    def respond(self, signals: Any, X: Any = None) -> Floats:
        """Return probabilities or quantities. A margin needs the rows, as the members got them."""
        signal = self.signal(signals).astype(float)
        if self.margin:
            return self.margin.predict(X, signal)
        return signal if signal.ndim == 1 else softmax(signal.T, axis=1)

    def decide(self, chances: Floats) -> Ints:
        """Return the class to predict for each row."""
        chances = chances * np.exp(self.offsets)
        return (chances if self.gains is None else chances @ self.gains).argmax(axis=1)


def shortlist(losses: Floats, curves: Ints, families: Ints, size: int) -> Ints:
    """Return the best arms of some curves: each family's first, then its second, and so on."""
    order = np.argsort(losses, kind="stable")
    order = order[np.sort(np.unique(curves[order], return_index=True)[1])]
    places = [np.count_nonzero(families[order[:n]] == families[a]) for n, a in enumerate(order)]
    # A family that is far behind gives way to further arms of the good ones.
    return order[np.argsort(places + np.arange(len(order)) / PLACES_A_TURN, kind="stable")[:size]]


def select(metric: Metric, signals: Sequence[Any], rows: Ints, picks: int) -> dict[int, float]:
    """Return weights by position, from adding again and again the signal that helps most."""
    stack = np.array(signals)
    total, counts, best = np.zeros_like(stack[0]), np.zeros(len(stack)), np.inf
    for number in range(1, (picks if len(stack) > 1 else 1) + 1):
        losses = metric.losses((total + stack) / number, rows)
        total += stack[pick := losses.argmin()]
        counts[pick] += 1
        if number == 1 or losses[pick] < best:
            best, weights = losses[pick], counts / number
    return {int(n): float(weights[n]) for n in np.flatnonzero(weights)}


def adjust(metric: Metric, weights: dict[int, float], signals: Any, rows: Ints) -> Blend:
    """Return the blend of these weights, calibrated, with the rule that serves the metric."""
    blend = Blend(weights)
    if not metric.n_classes:
        return blend
    shares = np.bincount(metric.y, metric.weights, metric.n_classes) + UNSEEN_ROWS
    mean, base = blend.signal(signals), np.log(shares / shares.sum(), dtype=np.float32)[:, None]

    def cost(sharpness: float) -> float:
        loss = metric.losses(base + np.float32(sharpness) * (mean - base), rows)
        return float(len(rows) * loss + ((sharpness - 1) / SHARPNESS_SPREAD) ** 2 / 2)

    sharpness = minimize_scalar(cost, bounds=SHARPNESS_RANGE, options={"xatol": SHARPNESS_STEP}).x
    blend = replace(blend, sharpness=float(sharpness), base=base)
    return _with_rule(metric, blend, blend.respond(signals), rows) if metric.on_labels else blend


def _with_rule(metric: Metric, blend: Blend, chances: Floats, rows: Ints) -> Blend:
    """Start from the likeliest class or the greatest expected gain, whichever scores better.

    Then search for offsets, along a few directions and in shrinking steps.
    """
    unit = np.eye(metric.n_classes)
    # Each row counts half as its class and half as its probabilities. With the class alone, the
    # best threshold would follow a few lucky rows.
    truths = (unit[metric.y[rows]] + chances) / 2
    if metric.weights is not None:
        truths *= metric.weights[rows, None]

    def score(rule: Blend) -> float:
        decided = rule.decide(chances)
        if not metric.needs_only_counts:
            return metric.score(chances, rows, decided)
        return metric.score_counts(np.array([np.bincount(decided, t, len(unit)) for t in truths.T]))

    rarity = blend.base.max() - blend.base[:, 0]
    rarest = unit[np.argsort(-rarity)[: min(MOVED_CLASSES, len(unit) - 1)]]
    steps = BINARY_STEPS if len(unit) == 2 else STEPS
    moves = [[share * rarity for share in EVENINGS]]
    moves += [[step * one, -step * one] for step in steps for one in rarest]
    with warnings.catch_warnings(action="ignore"):
        blend = max(replace(blend, gains=metric.gains), blend, key=score)
        best = score(blend)
        for options in moves:
            for candidate in [replace(blend, offsets=blend.offsets + move) for move in options]:
                if (value := score(candidate)) > best:
                    best, blend = value, candidate
    return blend
