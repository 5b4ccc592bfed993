"""Tables of scores, arms by folds, of the kinds that can mislead a race."""

import numpy as np


def smooth(rng, n_folds=5):
    """Arms on a hill, folds that differ more than good arms do, and a little noise."""
    n_arms = rng.choice([12, 30, 60])
    arms = -0.08 * rng.exponential(size=(n_arms, 1))
    return 0.8 + arms + rng.normal(0, 0.02, n_folds) + rng.normal(0, 0.01, (n_arms, n_folds))


def by_row(rng, n_arms, n_rows):
    """Whether each arm gets each row right. Arms mostly agree on which rows are hard."""
    skill = 1.5 - 0.6 * rng.exponential(size=(n_arms, 1))
    own = rng.choice([0.1, 0.4]) * rng.normal(size=(n_arms, n_rows))
    return (skill + own > rng.normal(size=n_rows)).astype(float)


def discrete(rng):
    """Accuracy on folds of 10 to 30 rows."""
    return by_row(rng, 20, 5 * rng.integers(10, 31)).reshape(20, 5, -1).mean(axis=2)


def one_row_a_fold(rng):
    """Leave-one-out accuracy, on rows that are shuffled or sorted from easy to hard."""
    table = by_row(rng, 6, 50)
    return table[:, np.argsort(-table.sum(axis=0))] if rng.random() < 0.5 else table


def saturated(rng):
    """Most arms, or all, are perfect or nearly so on the first folds."""
    table = smooth(rng)
    easy = table[:, : rng.integers(1, 4)]
    easy[:] = np.minimum(
        easy + rng.choice([0.3, 9]), 1 - rng.choice([0, 1e-3]) * rng.random(easy.shape)
    )
    return table


def unequal_folds(rng):
    """One or two folds are far noisier than the rest."""
    table = smooth(rng)
    for fold in rng.choice(5, rng.integers(1, 3), replace=False):
        table[:, fold] += rng.normal(0, rng.choice([0.05, 0.3]), len(table))
    return table


def unequal_arms(rng):
    """Some arms are far noisier than the rest."""
    table = smooth(rng)
    return table + rng.lognormal(-4.5, 1, (len(table), 1)) * rng.normal(size=table.shape)


def outlying_fold(rng):
    """One fold holds a wild row, which costs each arm a very different loss."""
    table = smooth(rng)
    table[:, rng.integers(5)] -= rng.lognormal(0, 1, len(table))
    return table


def outlying_scores(rng):
    """One fit in 30 goes badly wrong."""
    table = smooth(rng)
    return table - (rng.random(table.shape) < 1 / 30) * rng.lognormal(0, 2, table.shape)


def diverging_arms(rng):
    """The first arm and some others have astronomical losses, or scores next to zero."""
    table = smooth(rng)
    for arm in (0, *rng.integers(len(table), size=2)):
        table[arm] = -(10.0 ** rng.choice([-300, 12, 150, 300])) * rng.random(5)
    return table


def steady_baseline(rng):
    """An arm that ignores the data scores the same on every fold, and may lead at first."""
    table = smooth(rng)
    table[0] = table[:, 0].max() + 0.001
    return table


def any_scale(rng):
    return smooth(rng) * 10.0 ** rng.choice([-300, -150, -20, 20, 150, 300])


def large_offset(rng):
    return smooth(rng) + rng.choice([-1, 1]) * 10.0 ** rng.choice([6, 9, 12])


def sorted_arms(rng):
    """From worst to best, or from best to worst."""
    table = smooth(rng, n_folds=rng.choice([3, 10]))
    return table[np.argsort(rng.choice([-1, 1]) * table.mean(axis=1))]


def crowded(rng):
    """Arms differ no more than their luck does, and the folds not at all."""
    return rng.normal(0.8, 0.01, (30, 1)) + rng.normal(0, 0.01, (30, 5))


def three_families(rng):
    """Every third arm is of one family, and each family finds other folds hard."""
    table = smooth(rng)
    return table + rng.normal(0, 0.02, (3, 5))[np.arange(len(table)) % 3]


KINDS = [
    *(smooth, discrete, one_row_a_fold, saturated, unequal_folds, unequal_arms, outlying_fold),
    *(outlying_scores, diverging_arms, steady_baseline, any_scale, large_offset, sorted_arms),
    *(crowded, three_families),
]


def shortfall(table, arm):
    """Return how far an arm's mean is below the best arm's, in standard errors of the latter."""
    best = table[table.mean(axis=1).argmax()]
    gap = (best - table[arm]).mean()
    if gap <= 0 or not np.ptp(best):
        return np.inf if gap > 0 else 0.0
    # Dividing first keeps the squares within the range of a float.
    return np.sqrt(len(best)) / ((best - best[0]) / gap).std(ddof=1)
