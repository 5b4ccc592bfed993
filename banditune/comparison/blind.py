"""The baselines that propose without looking at scores: grid, random and successive halving."""

import math
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from banditune.comparison.runs import Contest
from banditune.comparison.trials import Trial
from banditune.space.dimensions import Dimension, Point, Range

# Each round of halving keeps a third of the arms on thrice the rows, as in scikit-learn.
FACTOR = 3
# On fewer rows than this, most models cannot be told from a constant.
MIN_ROWS = 40


def grid_trials(contest: Contest) -> Iterator[Trial]:
    """Yield every point in the order of ``GridSearchCV``."""
    for index, branch in enumerate(contest.branches):
        for point in branch.points():
            yield Trial(index, point)


def halving_trials(contest: Contest) -> Iterator[Trial | None]:
    """Yield the trials of successive halving over training rows, on random arms.

    One bracket cannot be sized to a budget in seconds, so there is a series of them: 3 arms,
    then 9, and so on while the first round still gets `MIN_ROWS` rows. The last size repeats.
    """
    drawn, rows = random_trials(contest), min(len(train) for train, _ in contest.splits)
    deepest = int(math.log(max(rows / MIN_ROWS, 1), FACTOR))
    for bracket in count(1):
        depth = min(bracket, deepest)
        if not (kept := list(islice(drawn, FACTOR**depth))):
            return
        for level in range(depth, -1, -1):
            trials = [
                Trial(t.branch, t.point, rows // FACTOR**level if level else None) for t in kept
            ]
            yield from trials
            while not all(trial.ended for trial in trials):
                yield None
            trials.sort(key=lambda trial: -trial.mean if math.isfinite(trial.mean) else math.inf)
            kept = trials[: math.ceil(len(trials) / FACTOR)]


def random_trials(contest: Contest) -> Iterator[Trial]:
    """Yield random arms, none twice, until there are none left.

    As in scikit-learn, every point of a grid is as likely as any other. Otherwise every branch is.
    """
    branches, rng = contest.branches, np.random.default_rng(contest.seed)
    left = np.array([branch.size for branch in branches])
    by_size = all(branch.is_grid for branch in branches)
    seen: list[set[Point]] = [set() for _ in branches]
    while left.any():
        weights = left if by_size else (left > 0)
        index = int(rng.choice(len(branches), p=weights / weights.sum()))
        point = tuple(_draw(dimension, rng) for dimension in branches[index].axes)
        # A distribution of unknown size may have few values, so only there are repeats allowed.
        while point in seen[index] and math.isfinite(left[index]):
            point = tuple(_draw(dimension, rng) for dimension in branches[index].axes)
        seen[index].add(point)
        left[index] -= 1
        yield Trial(index, point)


def _draw(dimension: Dimension, rng: np.random.Generator) -> float:
    # Positions put a wide range on a log scale, which is not the distribution that was given.
    if isinstance(dimension, Range) and not dimension.log:
        if dimension.step:
            steps = int(rng.integers(int(dimension.size)))
            return min(dimension.low + steps * dimension.step, dimension.high)
        return rng.uniform(dimension.low, dimension.high)
    return float(dimension.code_at(rng.random(1))[0])
