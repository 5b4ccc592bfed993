"""Which arm is best, and by how much, from independent posteriors tabulated at common points."""

import numpy as np

from banditune.support.arrays import Floats, Ints

# Gauss-Legendre nodes within each step of the table: exact for up to twice as many arms.
N_NODES = 8


def chances_of_best(cdfs: Floats) -> Floats:
    """Return ``∫ Π F_j dF_i`` for each arm i, over the other arms j. Ties are shared equally.

    `cdfs` has shape (n_arms, n_points), and each arm's is taken as linear between the points.
    """
    edges = np.pad(cdfs, ((0, 0), (1, 1)), constant_values=(0, 1))
    masses, chances = np.maximum(np.diff(edges), 0), np.zeros(len(cdfs))
    for node, weight in zip(*np.polynomial.legendre.leggauss(N_NODES), strict=True):
        below = np.maximum(edges[:, :-1] + (node + 1) / 2 * masses, np.finfo(float).tiny)
        chances += weight * (masses / below) @ below.prod(axis=0)
    return chances / chances.sum()


def expected_losses(means: Floats, points: Floats, cdfs: Floats, shown: Ints) -> Floats:
    """Return the expected highest mean of the arms `shown`, less each arm's own, or else 0."""
    # The leader's loss is the area between its CDF and that of the maximum. Found directly, it
    # keeps its digits when it is tiny, and every other loss follows from it.
    leader = means[shown].argmax()
    between = cdfs[leader] - cdfs.prod(axis=0)
    loss = np.diff(points) @ (between[1:] + between[:-1]) / 2
    return np.maximum(loss + (means[shown[leader]] - means), 0)
