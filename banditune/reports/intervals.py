"""How far each arm may be from the winner, judged on the folds that both played."""

from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, erf, stdtrit

from banditune.support.arrays import Floats

# The chance that all the intervals of a search hold at once.
CONFIDENCE = 0.95
# Fewer differences say little about their own spread: two accuracies are often off by the very
# same amount, and a race pauses an arm exactly when its first folds agree that it is behind.
MIN_FOLDS = 3
# The noise is pooled over this many arms of about the same score, since poor arms are noisier.
NEIGHBOURS = 24
# A pool with fewer degrees of freedom is filled up from the spread of the winner's own scores.
MIN_FREEDOM = 4
# A race pauses an arm at its worst moment, so a paused arm counts as tested this many times.
LOOKS = 3
# It may have been paused for one freak fold, so the pool counts for at most this many degrees of
# freedom for each fold that it played.
FREEDOM_PER_FOLD = 10
# An arm that is this many times further behind than another is not like it, and lends it no noise.
UNLIKE = 10
# No arm is taken for more than this many times as noisy as its neighbours and the winner. Else an
# arm that diverges would be excused by the spread of its own huge losses.
WILDEST = 30
# Scores that differ by less than this share of their size differ by rounding alone.
ROUNDING = 2e-15


def paired_intervals(scores: Floats, test_ratio: float) -> tuple[Floats, Floats, Floats]:
    """Return each arm's mean difference from the winner, and the two ends of its interval.

    Over n shared folds the half-width is ``c · s · sqrt(1/n + test_ratio)``, where s is the noise
    of one difference. Any arm might have won, so c allows for every pair of arms. Of the
    intervals from the arm's own noise and from the pooled noise, the narrower is taken.

    Parameters
    ----------
    scores : ndarray of shape (n_arms, n_splits)
        The winner first. NaN where unplayed; every arm has at least one score.
    test_ratio : float
        Test rows over training rows.

    References
    ----------
    Nadeau and Bengio, "Inference for the Generalization Error", Machine Learning 52, 2003.
    """
    winner, (n_arms, n_splits) = scores[0], scores.shape
    dust = ROUNDING * abs(winner).max()
    differences = np.where(abs(scores - winner) <= dust, 0, scores - winner)
    n = np.count_nonzero(~np.isnan(differences), axis=1)
    mean = np.nansum(differences / n[:, None], axis=1)
    mean[abs(mean) <= dust] = 0
    if n_splits == 1 or n_arms == 1:
        reach = np.where(np.arange(n_arms), np.inf, 0)
        return mean, mean - reach, mean + reach

    own = _root_mean_square(np.nan_to_num(differences - mean[:, None]), n - 1)
    own[own <= dust] = 0
    tied, paused = (mean == 0) & (own == 0), n < n_splits
    complete = ~paused & (n >= MIN_FOLDS)
    # The noise of a difference between unrelated arms that vary as much as the winner does.
    unpaired = float(_root_mean_square(winner - winner.mean(), (n_splits - 1) / 2))
    # Scores that move in steps can agree by chance, so one step of noise is allowed for.
    grain = _step(scores, dust) / np.sqrt(n)
    tests = n_arms * (n_arms - 1) // 2 * np.where(paused, LOOKS, 1)

    own_freedom = np.where(tied, 0, n - 1)
    lent, lent_freedom = _lent_noise(mean, own, own_freedom, unpaired)
    filled = np.maximum(min(MIN_FREEDOM, n_splits - 1) - own_freedom - lent_freedom, 0)
    freedom = own_freedom + lent_freedom + filled
    parts = [own * np.sqrt(own_freedom), lent * np.sqrt(lent_freedom), unpaired * np.sqrt(filled)]
    pooled = np.maximum(_root_mean_square(np.transpose(parts), freedom), own)
    pooled = np.where(complete, pooled, np.maximum(pooled, grain))
    pooled[(pooled <= dust) & ~complete] = unpaired if unpaired > dust else np.inf
    # All differences share the winner's noise, which no pool measures better (Satterthwaite).
    freedom = np.minimum(freedom, np.round(4 / (3 / freedom + 1 / (n_splits - 1))))
    freedom = np.where(paused, np.minimum(freedom, FREEDOM_PER_FOLD * n), freedom)
    critical = np.array([*map(_critical, tests.tolist(), freedom.tolist(), strict=True)])

    # An arm that follows the winner more closely than its neighbours do is judged alone. That is
    # a second chance to err, so it is held to half the risk.
    alone = -stdtrit(np.maximum(n - 1, 1), (1 - CONFIDENCE) / 4 / tests) * np.maximum(own, grain)
    alone[(n < MIN_FOLDS) | (paused & (own == 0))] = np.inf
    error = np.sqrt(1 / n + test_ratio)
    reach = error * np.minimum(critical * pooled, alone)
    reach[tied & complete] = reach[0] = 0

    usual = np.maximum(np.maximum(lent, unpaired), grain)
    ceiling = np.nanmax(differences, axis=1) + WILDEST * critical * error * usual
    high = np.minimum(mean + reach, np.where(usual > dust, ceiling, np.inf))
    # Folds on which an arm ties the winner may be those that any model gets right.
    return mean, np.where(tied & paused, -np.inf, mean - reach), high


def _root_mean_square(terms: Floats, count: Floats | float) -> Floats:
    """Return ``sqrt(sum(terms²) / count)`` along the last axis, with no square to overflow."""
    return np.hypot.reduce(terms, axis=-1) / np.sqrt(np.where(count, count, 1))


def _lent_noise(
    mean: Floats, own: Floats, freedom: Floats, unpaired: float
) -> tuple[Floats, Floats]:
    """Return the noise of each arm's neighbours in score, and its degrees of freedom."""
    lenders = np.flatnonzero(freedom)
    lenders = lenders[mean[lenders].argsort(kind="stable")]
    size = min(NEIGHBOURS, len(lenders))
    first = np.clip(mean[lenders].searchsorted(mean) - size // 2, 0, len(lenders) - size)
    near = lenders[first[:, None] + np.arange(size)]
    alike = abs(mean[near]) / UNLIKE <= (abs(mean) + own + unpaired)[:, None]
    weights = freedom[near] * alike * (near != np.arange(len(mean))[:, None])
    total = weights.sum(axis=1)
    return _root_mean_square(own[near] * np.sqrt(weights), total), total


def _step(scores: Floats, dust: float) -> float:
    """Return the smallest gap between arms on a fold if ties show steps, as in accuracy; else 0."""
    gaps = np.diff(np.sort(scores, axis=0), axis=0)
    if not (gaps <= dust).any() or not (gaps > dust).any():
        return 0.0
    return min(gaps[gaps > dust].min(), np.ptp(scores[0]) or np.inf)


@cache
def _critical(pairs: int, freedom: float) -> float:
    """Return the bound on the largest of `pairs` t statistics that share one estimate of noise.

    This is the quantile of the studentized maximum modulus, and Student's t for one pair.
    """
    # The chance is averaged over quantiles of the estimate, spaced densely where it is too low.
    grid = (np.arange(400) + 0.5) / 400
    noise = np.sqrt(chdtri(freedom, 1 - grid**2) / freedom)
    return brentq(
        lambda c: np.average(erf(c * noise / 2**0.5) ** pairs, weights=grid) - CONFIDENCE, 1, 1e3
    )
