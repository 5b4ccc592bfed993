"""The bookkeeping that every belief of a `Bandit` or a simulation shares."""

import math
from collections.abc import Hashable, Sequence
from copy import copy, deepcopy
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from banditune.beliefs.checks import check_bernoulli, per_arm
from banditune.beliefs.protocol import Index
from banditune.beliefs.summaries import Summary, pooled, summary
from banditune.support.arrays import Floats, Ints

# The variance of all rewards counts as this many pulls in the estimate of the noise. It errs high,
# so a few rewards that happen to agree do not end exploration.
NOISE_PRIOR_PULLS = 2
# A posterior is tabulated at these normal scores, and all posteriors at about this many points.
# That gives chances to three digits.
SCORES = np.linspace(-6, 6, 161)
MAX_POINTS = 1000
# One bandit computes with Python's numbers, since NumPy's take several times as long.
ON_NUMBERS = SimpleNamespace(
    read=np.ndarray.item,
    hypot=math.hypot,
    minimum=min,
    maximum=max,
    where=lambda condition, a, b: a if condition else b,
)
ON_ARRAYS = SimpleNamespace(
    read=np.ndarray.__getitem__,
    hypot=np.hypot,
    minimum=np.minimum,
    maximum=np.maximum,
    where=np.where,
)


def untried_first(values: Floats, count: NDArray[Any]) -> Floats:
    """Return `values`, with infinity for the arms that were never pulled."""
    return values if np.count_nonzero(count) == count.size else np.where(count, values, np.inf)


class Learner:
    """A belief that learns from rewards, for one bandit or for many runs at once.

    The object a user builds holds only settings; `start` returns a copy with state. A subclass
    keeps `estimate` current in `_absorb`, and says how sure it is in `_spread`. What is a number
    for one bandit, such as `scale`, is a column with a row for each run in a simulation.

    Attributes
    ----------
    estimate : ndarray of shape (..., n_arms)
        Each arm's value.
    seen, average, scatter : ndarray of shape (..., n_arms)
        The `Summary` of each arm's rewards.
    """

    contextual: ClassVar[bool] = False
    _has_prior: ClassVar[bool] = False
    # The settings that may hold a number for each arm.
    _per_arm: ClassVar[tuple[str, ...]] = ()

    def _reset(self, arms: Sequence[Hashable], runs: tuple[int, ...]) -> None:
        shape = (*runs, len(arms))
        self.arms = np.arange(len(arms))
        self.step = self.n_rewards = 0
        self.count, self.pending, self.seen = np.zeros((3, *shape), dtype=int)
        self.estimate, self.average, self.scatter = np.zeros((3, *shape))
        self._rows = np.arange(*runs)[:, None] if runs else None
        zero: Any = np.zeros((*runs, 1)) if runs else 0.0
        self._total_mean = self._total_scatter = self._low = self._high = zero
        # The scatter about the arms' estimates, and its degrees of freedom.
        self._residual = self._dof = zero
        self._scale: Any = None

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
        names = [name for name in self._per_arm if np.iterable(getattr(self, name))]
        return {name: per_arm(name, getattr(self, name), arms).tolist() for name in names}

    def add_arm(self, arms: Sequence[Hashable], context_shape: tuple[int, ...] | None) -> None:
        """Make room for one arm after `arms`, in one bandit."""
        vars(self).update(self._settings_with_newcomer(arms))
        blank = copy(self)
        blank._reset(range(len(arms) + 1), ())
        if context_shape:
            blank.observe(np.zeros(context_shape))
        # What has grown by one holds an entry for each arm, and its last is the newcomer's.
        for name, new in vars(blank).items():
            old = vars(self).get(name)
            if isinstance(old, list) and isinstance(new, list):
                old += new[len(old) :]
            elif isinstance(old, np.ndarray) and np.shape(new)[:1] > old.shape[:1]:
                vars(self)[name] = np.concatenate([old, new[-1:]])

    @property
    def bernoulli(self) -> bool:
        """Whether rewards must lie from 0 to 1."""
        return False

    @property
    def reward_range(self) -> tuple[float, ...]:
        """The lowest and highest reward that one bandit has seen, if it has seen any."""
        return (self._low, self._high) if self.n_rewards else ()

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
            prior = NOISE_PRIOR_PULLS**0.5 * self._or_unit(overall)
            dof = self._dof + NOISE_PRIOR_PULLS
            self._scale = self._xp.hypot(self._residual, prior) / dof**0.5
        return self._scale

    @property
    def overall(self) -> Floats:
        """Each arm's value, averaged over the contexts of all rewards if there are any."""
        return self.estimate

    def sample(self, arms: Sequence[Hashable]) -> Summary:
        """Return `seen`, `average` and `scatter`, with any logged results counted in."""
        return self.seen, self.average, self.scatter

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return one plausible mean for each arm.

        Pulls in flight do not narrow the draws: chance alone spreads a batch over the arms.
        """
        return self.mean + self._doubt(self.seen) * rng.standard_normal(self.seen.shape)

    def posterior(self, index: int) -> Any:
        """Return the belief about one arm's mean as a SciPy distribution."""
        family, a, b = self._posteriors()
        return family(a[index], b[index])

    def tabulate(self, shown: Ints) -> tuple[Floats, Floats, Floats]:
        """Return every arm's posterior mean, some points, and the `shown` arms' CDFs at them.

        The points rise, and cover where the highest mean among those arms may lie.
        """
        family, a, b = self._posteriors()
        if not self._has_prior:
            # Nothing is known of an arm without a reward: its mean might be any of the rewards.
            wide = max(self._total_scatter / max(self.n_rewards, 1) ** 0.5, self.scale)
            a, b = np.where(self.seen, a, self._total_mean), np.where(self.seen, b, wide)
        means, shapes = family.mean(a, b), (a[shown, None], b[shown, None])
        quantiles = family.ppf(ndtr(SCORES), *shapes)
        leading = quantiles[means[shown].argmax()]
        points = np.sort(quantiles[quantiles > leading[0]])
        points = np.union1d(points[:: -1 - len(points) // MAX_POINTS], leading)
        return means, points, family.cdf(points, *shapes)

    def observe(self, context: Floats) -> None:
        """Take the context, of shape ``(..., n_features)``, of the next choice or update."""

    def reserve(self, index: int, pulls: int = 1) -> None:
        """Count pulls of one bandit as in flight, or with a negative number take that back."""
        self.count[index] = self.count.item(index) + pulls
        self.pending[index] = self.pending.item(index) + pulls
        self.step += pulls

    def check(self, index: Index, reward: Any) -> None:
        """Raise if this belief cannot explain the reward, or rewards with this mean."""
        if self.bernoulli:
            check_bernoulli(reward)

    def update(self, index: Index, reward: Any) -> None:
        """Take the reward of a pull that is not, or no longer, counted as in flight."""
        (cell, reward), xp = self._cell(index, reward), self._xp
        read, hypot = xp.read, xp.hypot
        if not self.n_rewards:
            self._low = self._high = reward
        elif xp is ON_ARRAYS or not self._low <= reward <= self._high:
            self._low, self._high = xp.minimum(self._low, reward), xp.maximum(self._high, reward)
        self.step += 1
        self.n_rewards = total = self.n_rewards + 1
        self.count[cell] = read(self.count, cell) + 1
        # Welford's updates are `pooled` for one reward, and take half as long.
        self.seen[cell] = n = read(self.seen, cell) + 1
        average = read(self.average, cell)
        self.average[cell] = average + (reward - average) / n
        added = (reward - average) * (1 - 1 / n) ** 0.5
        self.scatter[cell] = hypot(read(self.scatter, cell), added)
        surprise = reward - self._total_mean
        self._total_mean = self._total_mean + surprise / total
        self._total_scatter = hypot(self._total_scatter, surprise * (1 - 1 / total) ** 0.5)
        self._dof, self._scale = self._dof + (n > 1), None
        residual = self._absorb(cell, reward)
        self._residual = hypot(self._residual, added if residual is None else residual)

    def update_many(self, rows_of: dict[int, Ints], rewards: Floats, contexts: Any) -> None:
        """Take each arm's rows of rewards in one bandit, as `update` would take them in turn."""
        ends = [*self.reward_range, float(rewards.min()), float(rewards.max())]
        self._low, self._high, self._scale = min(ends), max(ends), None
        for arm, rows in rows_of.items():
            told = summary(own := rewards[rows])
            self.step += len(own)
            self.count[arm] += len(own)
            total = self.n_rewards, self._total_mean, self._total_scatter
            (self.n_rewards, self._total_mean, self._total_scatter), _ = pooled(total, told)
            before = self.seen.item(arm), self.average.item(arm), self.scatter.item(arm)
            (self.seen[arm], self.average[arm], self.scatter[arm]), added = pooled(before, told)
            self._dof += len(own) if before[0] else len(own) - 1
            x = contexts.take(rows, axis=0) if self.contextual else None
            residual = self._absorb_many(arm, own, x)
            self._residual = math.hypot(self._residual, added if residual is None else residual)

    def _absorb(self, cell: Any, total: Any, n: int = 1) -> Any:
        """Update `estimate` for `n` rewards of this sum.

        Return the residual, unless it is that about `average`.
        """
        raise NotImplementedError

    def _absorb_many(self, arm: int, rewards: Floats, contexts: Any) -> float | None:
        """Do as `_absorb` for one arm's rewards. A belief that needs each reward overrides this."""
        return self._absorb(arm, rewards.sum(), len(rewards))

    def _settings_with_newcomer(self, arms: Sequence[Hashable]) -> dict[str, Any]:
        """Return `arm_settings` for one more arm, which gets the average of each."""
        settings = self.arm_settings(arms).items()
        return {name: [*values, np.mean(values, axis=0).tolist()] for name, values in settings}

    def _posteriors(self) -> tuple[Any, Floats, Floats]:
        """Return a SciPy distribution, and its two parameters for each arm."""
        from scipy.stats import norm

        return norm, self.estimate, self._spread(self.seen)

    def _spread(self, n: Any) -> Floats:
        """Return the standard deviation of the belief about each mean, given `n` rewards."""
        return self.scale / np.sqrt(np.maximum(n, 1))

    def _doubt(self, n: Any) -> Floats:
        """Return the spread by which policies explore."""
        return self._spread(n)

    def _or_unit(self, width: Any) -> Any:
        """Replace a `width` of 0: while all rewards are equal, their size is the only unit."""
        where = self._xp.where
        return where(width, width, where(self._total_mean, abs(self._total_mean), 1.0))

    @property
    def _xp(self) -> SimpleNamespace:
        return ON_NUMBERS if self._rows is None else ON_ARRAYS

    def _cell(self, index: Index, reward: Any) -> tuple[Any, Any]:
        """Return the key of the arm pulled and its reward; in a simulation, as columns."""
        if self._rows is None:
            return index, reward
        return (self._rows, index[:, None]), np.reshape(reward, (-1, 1))
