"""Many rewards at once: their rows by arm, and the sums that stand in for them."""

import math
from typing import Any, NamedTuple

import numpy as np

from banditune.support.arrays import Floats, Ints

# Contexts are summed this many numbers at a time, which stay in the processor's cache.
BLOCK_SIZE = 2**15

# The number of some rewards, their mean, and the root of their sum of squares about it.
Summary = tuple[int, float, float]


class Batch:
    """Rewards with their contexts, if any. `rows_of` holds the rows of each arm that has some."""

    def __init__(self, index: Ints, rewards: Floats, contexts: Floats | None) -> None:
        self.rewards, self.contexts = rewards, contexts
        ends = np.bincount(index).cumsum()
        # NumPy sorts small integer types in linear time.
        order = index.astype(np.min_scalar_type(len(ends))).argsort(kind="stable")
        self.rows_of = {arm: rows for arm, rows in enumerate(np.split(order, ends)) if len(rows)}


class Part(NamedTuple):
    """One arm's rewards in a batch, which follows `earlier` rewards and has these `contexts`."""

    arm: int
    rewards: Floats
    mean: float
    rows: Ints
    earlier: int
    contexts: Any


def length(values: Floats) -> float:
    """Return the root of the sum of squares, even where the squares leave the floats."""
    unit = float(abs(values).max()) or 1.0
    return unit * float(np.linalg.norm(values / unit))


def summary(rewards: Floats) -> Summary:
    """Summarise rewards, exactly even if they are all equal or share a large offset."""
    shifted = rewards - rewards[0]
    mean = shifted.mean()
    return len(rewards), float(rewards[0] + mean), length(shifted - mean)


def pooled(old: Summary, new: Summary) -> tuple[int, float, float, float]:
    """Return the summary of both samples, and the root of the squares that the new one adds."""
    n, gap = old[0] + new[0], new[1] - old[1]
    added = math.hypot(new[2], gap * (old[0] * new[0] / n) ** 0.5)
    return n, old[1] + gap * (new[0] / n), math.hypot(old[2], added), added


def condensed(part: Part) -> Floats:
    """Return a few rows of (1, context, reward) with the sums of products of all the part's rows.

    Least squares cannot tell the two apart. The first row is the mean times ``sqrt(n)``.
    """
    n, size = len(part.rows), part.contexts.shape[1]
    # Sums are taken about a typical row, and rewards at unit size, so that no digits are lost.
    origin = part.contexts[part.rows[:: n // 100 + 1]].mean(axis=0)
    centred = part.rewards - part.mean
    unit = abs(centred).max() or 1.0
    ends = np.array([np.ones(n), centred / unit])
    squares, sums = np.zeros((size + 1, size + 1)), np.zeros((2, size + 1))
    step = max(BLOCK_SIZE // size, size)
    origins = origin[None].repeat(min(n, step), axis=0)
    for start in range(0, n, step):
        block = part.contexts.take(part.rows[start : start + step], axis=0)
        block -= origins[: len(block)]
        squares[:-1, :-1] += block.T @ block
        sums[:, :-1] += ends[:, start : start + step] @ block
    sums[:, -1] = ends @ ends[1]
    squares[-1] = squares[:, -1] = sums[1]

    mean, sizes = sums[0] / n, np.sqrt(squares.diagonal())
    sizes[sizes == 0] = 1
    variances, directions = np.linalg.eigh(
        (squares - mean * sums[0, :, None]) / sizes / sizes[:, None]
    )
    # The smallest variances are only rounding errors.
    variances[variances < len(variances) * np.finfo(float).eps] = 0
    rows = np.zeros((size + 2, size + 2))
    rows[1:, 1:] = (directions * np.sqrt(variances)).T * sizes
    rows[1:, -1] *= unit
    rows[0] = n**0.5 * np.concatenate([[1], origin + mean[:-1], [part.mean]])
    return rows
