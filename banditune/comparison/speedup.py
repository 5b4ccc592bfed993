"""Best score so far, averaged over runs, and how soon it gets to a peer's final level."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from banditune.support.arrays import Floats, Ints

# The same fold scores, summed in another order, can differ by about this share.
ROUNDING = 1e-12
# Enough for the ends of an interval to be steady to two digits.
RESAMPLES = 2000
CONFIDENCE = 0.9


@dataclass(frozen=True)
class Progress:
    """The best score so far of several runs, as step functions on shared steps.

    Attributes
    ----------
    spent : ndarray of shape (n_steps,)
        The seconds or fits at which any run improved, rising from 0.
    best : ndarray of shape (n_runs, n_steps)
        Each run's best score from that moment on.
    """

    spent: Floats
    best: Floats

    @classmethod
    def of(
        cls, runs: Sequence[Iterable[tuple[float, float]]], start: float = -math.inf
    ) -> Progress:
        """Build it from each run's (spent, score) pairs. A run with no score yet has `start`."""
        gains = []
        for run in runs:
            when, scores = np.array([(0, start), *run], float).T
            best, first = np.unique(np.fmax.accumulate(scores), return_index=True)
            gains.append((when[first], best))
        spent = np.unique(np.concatenate([when for when, _ in gains]))
        steps = [best[when.searchsorted(spent, "right") - 1] for when, best in gains]
        return cls(spent, np.array(steps))

    @property
    def mean(self) -> Floats:
        """The mean over the runs at each step."""
        return self.best.mean(axis=0)

    def at(self, spent: Floats | float) -> Floats:
        """Return each run's best score once so much is spent; a column for each, if several."""
        return self.best[:, self.spent.searchsorted(spent, "right") - 1]

    def reaches(self, target: float) -> float:
        """Return what is spent when the mean first gets to a target; infinity if never."""
        mean = self.mean
        there = np.isfinite(mean) & (mean >= target - ROUNDING * abs(target))
        return float(self.spent[there.argmax()]) if there.any() else math.inf

    def pick(self, runs: Ints) -> Progress:
        """Return the progress of some of the runs."""
        return Progress(self.spent, self.best[runs])


def speedup(ours: Progress, peer: Progress, budget: float | None = None) -> float:
    """Return what the peer spent for its final mean score, over what we spent to reach it.

    The peer is charged its whole `budget`, or with none, only up to its last gain. The result is
    0 if we never reach that score, and NaN if the peer has none.
    """
    target = float(peer.mean[-1])
    if not math.isfinite(target):
        return math.nan
    spent, needed = ours.reaches(target), peer.reaches(target) if budget is None else budget
    return needed / spent if spent else math.nan


def speedup_interval(
    ours: Progress, peer: Progress, budget: float | None = None
) -> tuple[float, float]:
    """Return a bootstrap interval for `speedup`, resampling the pairs of runs."""
    n_runs = len(ours.best)
    if n_runs < 2 or math.isnan(speedup(ours, peer, budget)):
        return math.nan, math.nan
    samples = np.random.default_rng(0).integers(n_runs, size=(RESAMPLES, n_runs))
    # Few repeats have few distinct resamples, and each is worked out once.
    distinct, which = np.unique(np.sort(samples), axis=0, return_inverse=True)
    ratios = np.array([speedup(ours.pick(runs), peer.pick(runs), budget) for runs in distinct])
    low, high = np.nanquantile(ratios[which], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)
