"""The bookkeeping that every belief of a `Bandit` or a simulation shares."""

import math
from collections.abc import Hashable, Sequence
from copy import copy, deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from banditune.beliefs.batches import Batch, Part, pooled, summary
from banditune.beliefs.checks import per_arm
from banditune.beliefs.protocol import Index
from banditune.support.arrays import Floats, Ints

# The variance of all rewards counts as this many pulls in the estimate of the noise. It errs high,
# so a few rewards that happen to agree do not end exploration.
NOISE_PRIOR_PULLS = 2
# A posterior is tabulated at these normal scores, and all posteriors at about this many points.
# That gives chances to three digits.
SCORES = np.linspace(-6, 6, 161)
MAX_POINTS = 1000
_ON_NUMBERS: Any = np.ndarray.item, math.hypot, math.sqrt
_ON_ARRAYS: Any = np.ndarray.__getitem__, np.hypot, np.sqrt


def untried_first(values: Floats, count: NDArray[Any]) -> Floats:
    """Return `values`, with infinity for the arms that were never pulled."""
    return values if np.count_nonzero(count) == count.size else np.where(count, values, np.inf)


class Learner:
    """A belief that learns from rewards, for one bandit or for many runs at once.

    The object a user builds holds only settings; `start` returns a copy with state. A subclass
    keeps `estimate` current in `_absorb`, and says how sure it is in `_spread`. One that also
    defines `_absorb_many` takes batches in one step.

    Attributes
    ----------
    estimate : ndarray of shape (..., n_arms)
        Each arm's value.
    seen, average, scatter : ndarray of shape (..., n_arms)
        The number of each arm's rewards, their mean, and the root of their sum of squares about
        that mean. Roots are kept because the squares of tiny or huge rewards leave the floats.
    """

    contextual: ClassVar[bool] = False
    _has_prior: ClassVar[bool] = False
    # The settings that may hold a number for each arm.
    _per_arm: ClassVar[tuple[str, ...]] = ()
    step: int
    n_rewards: int
    count: NDArray[np.int_]
    seen: NDArray[np.int_]
    average: Floats
    _rows: NDArray[np.int_] | None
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

    def arm_settings(self, arms: Sequence[Hashable]) -> dict[str, Any]:
        """Return the settings that depend on the arms, as lists in the arms' order."""
        given = {name: getattr(self, name) for name in self._per_arm}
        return {
            name: per_arm(name, value, arms).tolist()
            for name, value in given.items()
            if np.iterable(value) or hasattr(value, "dtype")
        }

    def add_arm(self, arms: Sequence[Hashable], context_shape: tuple[int, ...] | None) -> None:
        """Make room for one arm after `arms`, in one bandit."""
        settings = self._settings_with_newcomer(arms)
        blank = copy(self)
        vars(blank).update(settings)
        blank._reset(range(len(arms) + 1), ())
        if context_shape:
            blank.observe(np.zeros(context_shape))
        # What has grown by one holds an entry for each arm, and its last is the newcomer's.
        for name, old in list(vars(self).items()):
            new = vars(blank)[name]
            if type(old) is type(new) and isinstance(old, list) and len(new) == len(old) + 1:
                vars(self)[name] = old + new[-1:]
            elif isinstance(old, np.ndarray) and np.shape(new)[:1] > old.shape[:1] > ():
                vars(self)[name] = np.concatenate([old, new[-1:]])
        vars(self).update(settings)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The lowest and highest reward that this belief takes, if it has such limits."""
        return None

    @property
    def reward_range(self) -> tuple[float, float]:
        """The lowest and highest reward that one bandit has seen."""
        return self._low, self._high

    @property
    def takes_batches(self) -> bool:
        """Whether `update_many` applies. A subclass may have changed what one reward does."""
        return "_absorb_many" in vars(type(self))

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
            overall = self._total_scatter / math.sqrt(abs(self.n_rewards - 1) or 1)
            weight, dof = math.sqrt(NOISE_PRIOR_PULLS), self._dof + NOISE_PRIOR_PULLS
            if self._rows is None:
                scatter = math.hypot(self._residual, weight * (overall or self._unit))
                self._scale = scatter / math.sqrt(dof)
            else:
                scatters = np.hypot(self._residual, weight * np.where(overall, overall, self._unit))
                self._scale = (scatters / np.sqrt(dof))[:, None]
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

    def tabulate(self, shown: Ints) -> tuple[Floats, Floats, Floats]:
        """Return every arm's posterior mean, some points, and the `shown` arms' CDFs at them.

        The points rise, and cover where the highest mean among those arms may lie.
        """
        family, *shapes = self._posteriors()
        means, shapes = family.mean(*shapes), [shape[shown, None] for shape in shapes]
        quantiles = family.ppf(ndtr(SCORES), *shapes)
        leading = quantiles[means[shown].argmax()]
        points = np.sort(quantiles[quantiles > leading[0]])
        points = np.union1d(points[:: -1 - len(points) // MAX_POINTS], leading)
        return means, points, family.cdf(points, *shapes)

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
        if self._rows is None:
            # One bandit computes with Python's numbers, since NumPy's take several times as long.
            cell, (read, hypot, sqrt) = index, _ON_NUMBERS
            if not self._low <= reward <= self._high:
                self._low, self._high = min(self._low, reward), max(self._high, reward)
        else:
            cell, (read, hypot, sqrt) = (self._rows, index), _ON_ARRAYS
            self._low, self._high = np.minimum(self._low, reward), np.maximum(self._high, reward)
        self.count[cell] = read(self.count, cell) + 1
        # Welford's updates stay exact when the rewards share a large offset.
        self.seen[cell] = n = read(self.seen, cell) + 1
        average = read(self.average, cell)
        error = reward - average
        self.average[cell] = average + error / n
        added = error * sqrt(1.0 - 1 / n)
        self.scatter[cell] = hypot(read(self.scatter, cell), added)
        surprise = reward - self._total_mean
        self._total_mean = self._total_mean + surprise / total
        self._total_scatter = hypot(self._total_scatter, surprise * math.sqrt(1.0 - 1 / total))
        residual = self._absorb(cell, reward)
        self._residual = hypot(self._residual, added if residual is None else residual)
        self._dof = self._dof + (n > 1)
        self._scale = None

    def check_many(self, batch: Batch) -> None:
        """Raise if rewards within `bounds` cannot be explained when taken together."""

    def update_many(self, batch: Batch) -> None:
        """Take rewards for one bandit, with the result that `update` has on each in turn."""
        low, high = float(batch.rewards.min()), float(batch.rewards.max())
        if self.n_rewards:
            low, high = min(low, self._low), max(high, self._high)
        self._low, self._high = low, high
        earlier = self.n_rewards
        for arm, rows in batch.rows_of.items():
            rewards = batch.rewards[rows]
            told = n, mean, _ = summary(rewards)
            seen = self.seen.item(arm)
            self.seen[arm], self.average[arm], self.scatter[arm], added = pooled(
                (seen, self.average.item(arm), self.scatter.item(arm)), told
            )
            self.n_rewards, self._total_mean, self._total_scatter, _ = pooled(
                (self.n_rewards, self._total_mean, self._total_scatter), told
            )
            self.count[arm] += n
            self.step += n
            part = Part(arm, rewards, mean, rows, earlier, batch.contexts)
            residual = self._absorb_many(part)
            self._residual = math.hypot(self._residual, added if residual is None else residual)
            self._dof += n - (seen == 0)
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

    def _absorb_many(self, part: Part) -> float | None:
        """Do as `_absorb` for one arm's rewards, and return the root of the squared residuals."""
        raise NotImplementedError

    def _settings_with_newcomer(self, arms: Sequence[Hashable]) -> dict[str, Any]:
        """Return `arm_settings` for one more arm, which gets the average of each."""
        settings = self.arm_settings(arms).items()
        return {name: [*values, np.mean(values, axis=0).tolist()] for name, values in settings}

    def _posteriors(self) -> tuple[Any, Floats, Floats]:
        """Return a SciPy distribution, and its two parameters for each arm."""
        from scipy.stats import norm

        mean, spread = self.estimate, self._spread(self.seen)
        if not self._has_prior:
            # Nothing is known of an arm without a reward: its mean might be any of the rewards.
            wide = max(self._total_scatter / max(self.n_rewards, 1) ** 0.5, self.scale)
            mean = np.where(self.seen, mean, self._total_mean)
            spread = np.where(self.seen, spread, wide)
        return norm, mean, spread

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
