"""Estimates a winner's score without the luck of being the best of many arms.

The best of n equal arms lies about ``z(1 - 1 / 2n)`` standard errors above their true score, where
z is the normal quantile. `benchmarks/selection_bias.py` compares this with other estimates.
"""

from math import sqrt
from statistics import NormalDist, median, stdev

from banditune.scheduling.ledger import Ledger


def corrected_score(ledger: Ledger, winner: int, best: float) -> float:
    """Return the `winner`'s mean score, `best`, less the luck to be expected of it."""
    own = ledger.scores[winner]
    # Differences on the same fold leave out how hard the fold is, which favours no arm.
    rivals = [
        [score.value - own[fold].value for fold, score in scores.items()]
        for arm, scores in enumerate(ledger.scores)
        if scores and arm != winner and not ledger.failed.values[arm]
    ]
    spreads = [stdev(differences) for differences in rivals if len(differences) > 1]
    if not spreads:
        return best
    # The median ignores erratic arms. A difference holds the noise of two arms.
    standard_error = median(spreads) / sqrt(2 * len(own))
    n_arms = len(rivals) + 1
    return best - NormalDist().inv_cdf(1 - 1 / (2 * n_arms)) * standard_error
