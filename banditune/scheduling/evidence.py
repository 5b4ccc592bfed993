"""What the ledger says about one branch, in the form that a proposal needs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from banditune.scheduling.ledger import Ledger
from banditune.space.dimensions import Floats

# Only the best and the latest ladders are modelled, so a proposal costs the same after 2,000.
BEST_KEPT, LATEST_KEPT = 40, 20


@dataclass(frozen=True)
class Evidence:
    """One entry for each ladder tried, best first. Without ladders, one for each arm.

    Attributes
    ----------
    best, top : ndarray of int
        The ladder's best arm, and its largest.
    score : ndarray
        The best arm's estimate, plus what growing is expected to add; −∞ if there is none.
    pending : ndarray of bool
        Whether the ladder has a fit in flight.
    total : int
        The number of ladders, those left out included.
    """

    best: NDArray[np.intp]
    top: NDArray[np.intp]
    score: Floats
    spread: Floats
    pending: NDArray[np.bool_]
    total: int


def gather(ledger: Ledger, branch: int, largest: int | None) -> Evidence:
    """Summarise a branch; by ladder if the `largest` size in its space is given."""
    arms = np.flatnonzero((ledger.branch.values == branch) & ledger.tried)
    mean = ledger.belief.mean
    best = top = arms
    score = mean[arms]
    if largest is not None:
        size, ladder = ledger.size.values, ledger.ladder.values
        by_size = arms[np.lexsort((size[arms], ladder[arms]))]
        ends = np.flatnonzero(np.diff(ladder[by_size], append=-1))
        top, below = by_size[ends], by_size[ends - 1]
        best = by_size[np.lexsort((mean[by_size], ladder[by_size]))][ends]
        score = mean[best]
        # A ladder still rising at its top would gain about as much again from growing.
        rising = (best == top) & (ladder[below] == ladder[top]) & (mean[below] > -np.inf)
        last_gain = mean[top[rising]] - mean[below[rising]]
        score[rising] += last_gain * (1 - size[top[rising]] / largest)
    order = np.argsort(-score, kind="stable")
    kept = order[(np.arange(len(order)) < BEST_KEPT) | (order >= len(order) - LATEST_KEPT)]
    best, top = best[kept], top[kept]
    pending = (ledger.claimed.values[top] > ledger.played.values[top]) & ~ledger.failed.values[top]
    return Evidence(best, top, score[kept], ledger.belief.spread[best], pending, len(order))
