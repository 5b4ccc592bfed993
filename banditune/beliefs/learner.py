"""The bookkeeping that every belief of a `Bandit` or a simulation shares."""

import math
from collections.abc import Hashable, Sequence
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from banditune.beliefs.protocol import Floats, Index

# The variance of all rewards counts as this many pulls in the estimate of the noise. It errs high,
# so a few rewards that happen to agree do not end exploration.
NOISE_PRIOR_PULLS = 2


def untried_first(values: Floats, count: NDArray[Any]) -> Floats:
    """Return `values`, with infinity for the arms that were never pulled."""
    return values if np.count_nonzero(count) == count.size else np.where(count, values, np.inf)


class Learner:
    """A belief that learns from rewards, for one bandit or for many runs at once.

    The object a user builds holds only settings; `start` returns a copy with state. A subclass
    keeps `estimate` current in `_absorb`, and says how sure it is in `_spread`.

    Attributes
    ----------
    estimate : ndarray of shape (..., n_arms)
        Each arm's value.
    seen, average, scatter : ndarray of shape (..., n_arms)
        The number of each arm's rewards, their mean, and the root of their sum of squares about
        that mean. Roots are kept because the squares of tiny or huge rewards leave the floats.
    """

    contextual: ClassVar[bool] = False
    _scale: float | Floats | None
    # Scalars for one bandit, and one entry a run in a simulation.
    _total_mean: Any
    _total_scatter: Any
    _residual: Any
    _dof: Any
    _low: Any
    _high: Any

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "squares" in state:
            # Version 0.1 saved the sums of squares themselves, and no range.
            self.scatter = vars(self).pop("squares") ** 0.5
            self._total_scatter = vars(self).pop("_total_squares") ** 0.5
            self._residual = self._residual**0.5
            self._low = self._high = self._total_mean

    def start(self, arms: Sequence[Hashable], n_runs: int | None = None) -> Self:
        """Return a copy that has seen no reward, with a leading axis if `n_runs` is given."""
        fresh = deepcopy(self)
        fresh._reset(arms, () if n_runs is None else (n_runs,))
        return fresh

    @property
    def mean(self) -> Floats:
        """The estimate of each arm's mean reward."""
        return self.estimate

    @property
    def spread(self) -> Floats:
        """The standard deviation of the belief, once the pulls in flight have returned."""
        return self._doubt(self.seen if self.step == self.n_rewards else self.seen + self.pending)

    @property
    def scale(self) -> float | Floats:
        """The noise of one reward, pooled over the arms."""
        if self._scale is None:
            overall = self._total_scatter / (abs(self.n_rewards - 1) or 1) ** 0.5
            hypot: Any
            if self._rows is None:
                hypot, overall = math.hypot, overall or self._unit
            else:
                hypot, overall = np.hypot, np.where(overall, overall, self._unit)
            scatter = hypot(self._residual, NOISE_PRIOR_PULLS**0.5 * overall)
            self._scale = self._column(scatter / (self._dof + NOISE_PRIOR_PULLS) ** 0.5)
        return self._scale

    @property
    def overall(self) -> Floats:
        """Each arm's value, averaged over the contexts of all rewards if there are any."""
        return self.estimate

    def sample(self, arms: Sequence[Hashable]) -> tuple[Any, Floats, Floats]:
        """Return `seen`, `average` and `scatter`, with any logged results counted in."""
        return self.seen, self.average, self.scatter

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return one plausible mean for each arm.

        Pulls in flight do not narrow the draws: chance alone spreads a batch over the arms.
        """
        noise = rng.standard_normal(self.seen.shape)
        return self.mean + self._doubt(self.seen) * noise

    def posterior(self, index: int) -> Any:
        """Return the belief about one arm's mean as a SciPy distribution."""
        from scipy.stats import norm

        return norm(self.estimate[index], self._spread(self.seen)[index])

    def observe(self, context: Floats) -> None:
        """Take the context, of shape ``(..., n_features)``, of the next choice or update."""

    def spend(self, index: Index, cost: float, rewarded: bool) -> None:
        """Take the cost of a pull."""

    def reserve(self, index: int, pulls: int = 1) -> None:
        """Count pulls of one bandit as in flight, or with a negative number take that back."""
        self.count[index] = self.count.item(index) + pulls
        self.pending[index] = self.pending.item(index) + pulls
        self.step += pulls

    def check(self, index: Index, reward: Any) -> None:
        """Raise if this belief cannot explain the reward."""

    def update(self, index: Index, reward: Any) -> None:
        """Take the reward of a pull that is not, or no longer, counted as in flight."""
        self.step += 1
        self.n_rewards = total = self.n_rewards + 1
        if total == 1:
            self._low = self._high = reward
        read: Any
        hypot: Any
        if self._rows is None:
            # One bandit computes with Python's numbers, since NumPy's take several times as long.
            cell, read, hypot = index, np.ndarray.item, math.hypot
            if not self._low <= reward <= self._high:
                self._low, self._high = min(self._low, reward), max(self._high, reward)
        else:
            cell, read, hypot = (self._rows, index), np.ndarray.__getitem__, np.hypot
            self._low, self._high = np.minimum(self._low, reward), np.maximum(self._high, reward)
        self.count[cell] = read(self.count, cell) + 1
        # Welford's updates stay exact when the rewards share a large offset.
        self.seen[cell] = n = read(self.seen, cell) + 1
        average = read(self.average, cell)
        error = reward - average
        self.average[cell] = average + error / n
        added = error * (1 - 1 / n) ** 0.5
        self.scatter[cell] = hypot(read(self.scatter, cell), added)
        surprise = reward - self._total_mean
        self._total_mean = self._total_mean + surprise / total
        self._total_scatter = hypot(self._total_scatter, surprise * (1 - 1 / total) ** 0.5)
        residual = self._absorb(cell, reward)
        self._residual = hypot(self._residual, added if residual is None else residual)
        self._dof = self._dof + (n > 1)
        self._scale = None

    def feedback(self, index: Index, reward: Any) -> Any:
        """Return what a policy that learns should be told of a reward just taken."""
        return reward

    def _reset(self, arms: Sequence[Hashable], runs: tuple[int, ...]) -> None:
        shape = (*runs, len(arms))
        self.arms = np.arange(len(arms))
        self.step = self.n_rewards = 0
        self.count, self.pending, self.seen = (np.zeros(shape, dtype=int) for _ in range(3))
        self.estimate: Floats = np.zeros(shape)
        self.average, self.scatter = np.zeros(shape), np.zeros(shape)
        self._rows = np.arange(*runs) if runs else None
        zero = np.zeros(runs) if runs else 0.0
        self._total_mean = self._total_scatter = self._residual = self._dof = zero
        self._low = self._high = zero
        self._scale = None

    def _absorb(self, cell: Any, reward: Any) -> Any:
        """Update `estimate`. Return the residual, unless it is that about `average`."""
        raise NotImplementedError

    def _spread(self, n: Any) -> Floats:
        """Return the standard deviation of the belief about each mean, given `n` rewards."""
        return self.scale / np.sqrt(np.maximum(n, 1))

    def _doubt(self, n: Any) -> Floats:
        """Return the spread by which policies explore."""
        return self._spread(n)

    @property
    def _unit(self) -> Any:
        """While all rewards are equal, their size is the only unit there is."""
        return abs(self._total_mean) + (self._total_mean == 0)

    def _cell(self, index: Index) -> Any:
        """Return the key of one arm in each run."""
        return index if self._rows is None else (self._rows, index)

    def _column(self, per_run: Any) -> Any:
        """Shape one number for each run to broadcast against the arms."""
        return per_run if self._rows is None else per_run[:, None]
