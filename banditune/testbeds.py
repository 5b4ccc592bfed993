"""Simulated arms, played in many runs at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from banditune.beliefs.checks import check_count, check_number
from banditune.beliefs.labels import labelled
from banditune.beliefs.protocol import Index
from banditune.support.arrays import Floats

# SciPy takes about as long to draw this many numbers as to start drawing one.
BATCH_SIZE = 4096


class Turn(NamedTuple):
    """The arms at one step of a simulation.

    Attributes
    ----------
    means : ndarray of shape (n_runs, n_arms)
        The true mean rewards.
    pull : callable
        Takes the arm pulled in each run, and returns the rewards, of shape (n_runs,).
    context : ndarray of shape (n_runs, n_features), optional
    """

    means: Floats
    pull: Any
    context: Floats | None = None


@runtime_checkable
class Environment(Protocol):
    """Arms that `simulate` can play."""

    def turns(self, n_runs: int, rng: np.random.Generator) -> Iterator[Turn]:
        """Yield one turn for each step, without end."""


@dataclass(frozen=True)
class GaussianTestbed:
    """The arms that `gaussian_testbed` describes."""

    k: int
    mean: float
    noise: float
    drift: float
    n_features: int | None

    def turns(self, n_runs: int, rng: np.random.Generator) -> Iterator[Turn]:
        """Yield one turn for each step, without end."""
        runs = np.arange(n_runs)
        levels = rng.normal(self.mean, size=(n_runs, self.k))
        if self.n_features:
            slopes = rng.normal(0, self.n_features**-0.5, (n_runs, self.k, self.n_features))

        def pull(means: Floats, index: Index) -> Floats:
            return means[runs, index] + rng.normal(0, self.noise, n_runs)

        while True:
            means, context = levels, None
            if self.n_features:
                context = rng.standard_normal((n_runs, self.n_features))
                means = levels + np.einsum("rai,ri->ra", slopes, context)
            yield Turn(means, partial(pull, means), context)
            if self.drift:
                levels = levels + rng.normal(0, self.drift, levels.shape)


def gaussian_testbed(
    k: int = 10,
    mean: float = 0,
    *,
    noise: float = 1,
    drift: float = 0,
    n_features: int | None = None,
) -> GaussianTestbed:
    """Describe the testbed of Sutton and Barto (2018, section 2.3), for `simulate`.

    Parameters
    ----------
    k : int, default=10
        The number of arms.
    mean : float, default=0
        True values are drawn afresh for each run, around this, with standard deviation 1.
    noise : float, default=1
        The standard deviation of a reward around its arm's true value.
    drift : float, default=0
        The standard deviation of the random step that every true value takes after each pull.
    n_features : int, optional
        Give each step a standard normal context of this size. Every arm's value then gains a
        random linear function of it, with variance 1.

    Examples
    --------
    >>> from banditune import simulate
    >>> simulate("ucb", gaussian_testbed(k=5), n_steps=100, n_runs=50, random_state=0).regret.shape
    (100,)
    """
    check_count("k", k)
    check_number("mean", mean)
    check_number("noise", noise, at_least=0)
    check_number("drift", drift, at_least=0)
    if n_features is not None:
        check_count("n_features", n_features)
    return GaussianTestbed(k, mean, noise, drift, n_features)


class Distributions:
    """Stationary arms, each a SciPy frozen distribution; a dict or Series gives them `names`."""

    def __init__(self, arms: Any) -> None:
        entries = labelled("arms", arms) or dict(enumerate(arms if np.iterable(arms) else []))
        self.names, self._arms = list(entries), list(entries.values())
        # `numargs` counts the shape parameters that a distribution still lacks.
        usable = [hasattr(arm, "rvs") and not getattr(arm, "numargs", 0) for arm in self._arms]
        if not usable or not all(usable):
            raise TypeError(
                "arms must be gaussian_testbed(), or a list of SciPy frozen distributions such as "
                f"[bernoulli(0.1), bernoulli(0.2)]; got {arms!r}."
            )
        self._means = [arm.mean() for arm in self._arms]
        for index, mean in enumerate(self._means):
            if np.ndim(mean) or not np.isfinite(mean):
                raise ValueError(f"Regret needs one finite mean an arm; arm {index} has {mean}.")

    def turns(self, n_runs: int, rng: np.random.Generator) -> Iterator[Turn]:
        """Yield one turn for each step, without end."""
        stocks = [np.zeros(0) for _ in self._arms]

        def pull(index: Index) -> Floats:
            reward = np.empty(n_runs)
            for arm in np.flatnonzero(np.bincount(index)):
                runs = np.flatnonzero(index == arm)
                if len(stocks[arm]) < len(runs):
                    size = len(runs) + BATCH_SIZE
                    stocks[arm] = self._arms[arm].rvs(size=size, random_state=rng)
                reward[runs], stocks[arm] = stocks[arm][: len(runs)], stocks[arm][len(runs) :]
            return reward

        turn = Turn(np.tile(self._means, (n_runs, 1)), pull)
        while True:
            yield turn
