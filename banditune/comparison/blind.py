"""The baselines that propose without looking at scores: grid, random and successive halving."""

import math
from collections.abc import Iterator, Sequence
from itertools import count, islice

import numpy as np

from banditune.comparison.runs import Contest
from banditune.comparison.trials import Trial, Tuner
from banditune.scheduling.pulls import Point
from banditune.space.dimensions import Dimension, Range
from banditune.space.families import Branch

# Each round of halving keeps a third of the arms on thrice the rows, as in scikit-learn.
FACTOR = 3
# On fewer rows than this, most models cannot be told from a constant.
MIN_ROWS = 40


class Grid(Tuner):
    """Every point in the order of ``GridSearchCV``."""

    def __init__(self, contest: Contest) -> None:
        self._trials = (
            Trial(index, point)
            for index, branch in enumerate(contest.branches)
            for point in branch.points()
        )

    def ask(self) -> Trial | None:
        return next(self._trials, None)


class Random(Tuner):
    """Draws as ``RandomizedSearchCV`` makes them."""

    def __init__(self, contest: Contest) -> None:
        self._trials = (Trial(*arm) for arm in draw_arms(contest.branches, contest.seed))

    def ask(self) -> Trial | None:
        return next(self._trials, None)


class Halving(Tuner):
    """Successive halving over training rows, on random arms.

    One bracket cannot be sized to a budget in seconds, so there is a series of them: 3 arms,
    then 9, and so on while the first round still gets `MIN_ROWS` rows. The last size repeats.
    """

    def __init__(self, contest: Contest) -> None:
        self._arms = draw_arms(contest.branches, contest.seed)
        self._rows = min(len(train) for train, _ in contest.splits)
        self._rounds = self._brackets()
        self._waiting: list[Trial] = []
        self._open = 0

    def _brackets(self) -> Iterator[list[Trial]]:
        deepest = int(math.log(max(self._rows / MIN_ROWS, 1), FACTOR))
        for bracket in count(1):
            depth = min(bracket, deepest)
            arms = list(islice(self._arms, FACTOR**depth))
            if not arms:
                return
            for level in range(depth, 0, -1):
                trials = [Trial(*arm, rows=self._rows // FACTOR**level) for arm in arms]
                yield trials
                trials.sort(key=lambda trial: -trial.mean if trial.is_sound else math.inf)
                arms = [(t.branch, t.point) for t in trials[: math.ceil(len(trials) / FACTOR)]]
            yield [Trial(*arm) for arm in arms]

    def ask(self) -> Trial | None:
        if not self._waiting and not self._open:
            self._waiting = next(self._rounds, [])[::-1]
        if not self._waiting:
            return None
        self._open += 1
        return self._waiting.pop()

    def tell(self, trial: Trial) -> None:
        self._open -= 1


def draw_arms(branches: Sequence[Branch], seed: int) -> Iterator[tuple[int, Point]]:
    """Yield random arms, none twice, until there are none left.

    As in scikit-learn, every point of a grid is as likely as any other. Otherwise every branch is.
    """
    rng = np.random.default_rng(seed)
    left = np.array([branch.size for branch in branches])
    by_size = all(branch.is_grid for branch in branches)
    seen: list[set[Point]] = [set() for _ in branches]
    while left.any():
        weights = left if by_size else (left > 0)
        index = int(rng.choice(len(branches), p=weights / weights.sum()))
        dimensions = branches[index].dimensions.values()
        point = tuple(_draw(dimension, rng) for dimension in dimensions)
        # A distribution of unknown size may have few values, so only there are repeats allowed.
        while point in seen[index] and math.isfinite(left[index]):
            point = tuple(_draw(dimension, rng) for dimension in dimensions)
        seen[index].add(point)
        left[index] -= 1
        yield index, point


def _draw(dimension: Dimension, rng: np.random.Generator) -> float:
    # Positions put a wide range on a log scale, which is not the distribution that was given.
    if isinstance(dimension, Range) and not dimension.log:
        if dimension.step:
            steps = int(rng.integers(int(dimension.size)))
            return min(dimension.low + steps * dimension.step, dimension.high)
        return rng.uniform(dimension.low, dimension.high)
    return float(dimension.code_at(rng.random(1))[0])
