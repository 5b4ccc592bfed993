"""How far each arm may be from the winner, judged on the folds that both played."""

import numpy as np
from scipy.special import stdtrit

from banditune.space.dimensions import Floats

# Two-sided, because either of two equal arms may end up the loser.
CONFIDENCE = 0.95
# Fewer differences say little about their own spread: two accuracies are often off by the very
# same amount, and a race pauses an arm exactly when its first folds agree that it is behind.
MIN_FOLDS = 3
# Scores that differ by less than this share of their size differ by rounding alone.
ROUNDING = 1e-12


def paired_intervals(scores: Floats, winner: Floats, test_ratio: float) -> tuple[Floats, Floats]:
    """Return each arm's mean difference from the winner, and its interval's half-width.

    Over n folds the half-width is ``t · sqrt((1/n + test_ratio) · s²)``, where s² is the variance
    of the differences and t has n − 1 degrees of freedom.

    Below `MIN_FOLDS`, s² is at least what two unpaired arms as noisy as the winner would give, and
    at least the median s² of the arms that have one; t has the degrees of freedom of the winner's
    folds. If s² is still zero, the half-width is infinite.

    Parameters
    ----------
    scores : ndarray of shape (n_arms, n_splits)
        NaN where unplayed; every arm has at least one score.
    winner : ndarray of shape (n_splits,)
    test_ratio : float
        Test rows over training rows.

    References
    ----------
    Nadeau and Bengio, "Inference for the Generalization Error", Machine Learning 52, 2003.
    """
    dust = ROUNDING * abs(winner).max()
    differences = np.where(abs(scores - winner) <= dust, 0, scores - winner)
    n = np.count_nonzero(~np.isnan(differences), axis=1)
    mean = np.nansum(differences, axis=1) / n
    mean[abs(mean) <= dust] = 0
    variance = np.nansum((differences - mean[:, None]) ** 2, axis=1) / np.maximum(n - 1, 1)
    if len(winner) == 1:
        return mean, np.full(len(mean), np.inf)

    few = n < MIN_FOLDS
    typical = np.median(variance[variance > 0]) if variance.any() else 0
    variance[few] = np.maximum(variance[few], max(2 * winner.var(ddof=1), typical))
    variance[few & (np.sqrt(variance) <= dust)] = np.inf
    t = stdtrit(np.where(few, len(winner), n) - 1, (1 + CONFIDENCE) / 2)
    return mean, t * np.sqrt((1 / n + test_ratio) * variance)
