"""Beliefs that update a prior by Bayes' rule."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax, xlog1py, xlogy

from banditune.beliefs.checks import PerArm, check_number, finite_array, per_arm
from banditune.beliefs.labels import in_order, labelled
from banditune.beliefs.learner import Learner
from banditune.beliefs.protocol import Index
from banditune.beliefs.summaries import Summary
from banditune.support.arrays import Floats, Ints


@dataclass(eq=False)
class BetaBernoulli(Learner):
    """A Beta posterior over each arm's rate of success.

    A reward between 0 and 1 counts as that fraction of a success.

    Parameters
    ----------
    alpha, beta : float, list, dict or Series, default=1
        The prior; the default is flat.
    successes, trials : int, list, dict or Series, default=0
        Logged results to start from.

    Examples
    --------
    >>> from banditune import Bandit
    >>> logged = BetaBernoulli(successes={"a": 1, "b": 4}, trials=8)
    >>> Bandit(["a", "b"], belief=logged, random_state=0).values
    {'a': 0.2, 'b': 0.5}
    """

    alpha: PerArm = 1.0
    beta: PerArm = 1.0
    successes: PerArm = 0
    trials: PerArm = 0
    _per_arm = ("alpha", "beta", "successes", "trials")
    _has_prior = bernoulli = True

    @property
    def scale(self) -> float | Floats:
        """The noise of one reward at the overall rate."""
        wins, losses = self._wins.sum(axis=-1), self._losses.sum(axis=-1)
        scale = (wins * losses) ** 0.5 / (wins + losses)
        return scale if self._rows is None else scale[:, None]

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return one rate for each arm from its posterior."""
        return rng.beta(self._wins, self._losses)

    def sample(self, arms: Sequence[Hashable]) -> Summary:
        """Return `seen`, `average` and `scatter`, with the logged results counted in."""
        wins = per_arm("successes", self.successes, arms)
        trials = per_arm("trials", self.trials, arms)
        n, rate = self.seen + trials, wins / np.maximum(trials, 1)
        mean = (self.seen * self.average + wins) / np.maximum(n, 1)
        between = self.seen * (self.average - mean) ** 2 + trials * (rate - mean) ** 2
        return n, mean, np.sqrt(self.scatter**2 + wins * (1 - rate) + between)

    def _reset(self, arms: Sequence[Hashable], runs: tuple[int, ...]) -> None:
        super()._reset(arms, runs)
        alpha, beta = per_arm("alpha", self.alpha, arms), per_arm("beta", self.beta, arms)
        successes = per_arm("successes", self.successes, arms)
        trials = per_arm("trials", self.trials, arms)
        check_number("alpha", float(alpha.min()), above=0)
        check_number("beta", float(beta.min()), above=0)
        if ((successes < 0) | (successes > trials) | (trials % 1 != 0)).any():
            raise ValueError(
                "trials must be whole numbers, and successes must lie between 0 and trials; got "
                f"successes={self.successes!r} and trials={self.trials!r}."
            )
        self._wins = np.full(self.seen.shape, alpha + successes)
        self._losses = np.full(self.seen.shape, beta + trials - successes)
        self.estimate = self._wins / (self._wins + self._losses)
        self.count += trials.astype(int)
        self.step += int(trials.sum())

    def _absorb(self, cell: Any, total: Any, n: int = 1) -> None:
        self._wins[cell] = wins = self._wins[cell] + total
        self._losses[cell] = losses = self._losses[cell] + (n - total)
        self.estimate[cell] = wins / (wins + losses)

    def _settings_with_newcomer(self, arms: Sequence[Hashable]) -> dict[str, Any]:
        settings = super()._settings_with_newcomer(arms)
        for logged in "successes", "trials":
            settings[logged] = [*per_arm(logged, getattr(self, logged), arms).tolist(), 0]
        return settings

    def _posteriors(self) -> tuple[Any, Floats, Floats]:
        from scipy.stats import beta

        return beta, self._wins, self._losses

    def _spread(self, n: Any) -> Floats:
        weight = self._wins + self._losses + (n - self.seen)
        return np.sqrt(self.estimate * (1 - self.estimate) / (weight + 1))


@dataclass(eq=False)
class Gaussian(Learner):
    """A normal prior over each arm's mean, and normal noise of a known size.

    If the noise is unknown, use `RunningMean`, which estimates it.

    Parameters
    ----------
    prior_mean, prior_sd : float, list, dict or Series, default=0 and 1
        The prior.
    noise : float, default=1
        The standard deviation of one reward.

    Examples
    --------
    >>> from banditune import Bandit
    >>> bandit = Bandit(["a", "b"], belief=Gaussian(0, 1, noise=1), random_state=0)
    >>> bandit.tell("a", 3.0)
    >>> bandit.values
    {'a': 1.5, 'b': 0.0}
    """

    prior_mean: PerArm = 0.0
    prior_sd: PerArm = 1.0
    noise: float = 1.0
    _per_arm = ("prior_mean", "prior_sd")
    _has_prior = True

    def __post_init__(self) -> None:
        check_number("noise", self.noise, above=0)

    @property
    def scale(self) -> float:
        """The noise of one reward."""
        return self.noise

    def _reset(self, arms: Sequence[Hashable], runs: tuple[int, ...]) -> None:
        super()._reset(arms, runs)
        prior_sd = per_arm("prior_sd", self.prior_sd, arms)
        check_number("prior_sd", float(prior_sd.min()), above=0)
        self.estimate += per_arm("prior_mean", self.prior_mean, arms)
        self._prior_pulls = np.full(self.seen.shape, (self.noise / prior_sd) ** 2)

    def _absorb(self, cell: Any, total: Any, n: int = 1) -> None:
        weight = (self.seen[cell] + self._prior_pulls[cell]) / n
        self.estimate[cell] += (total / n - self.estimate[cell]) / weight

    def _spread(self, n: Any) -> Floats:
        return self.noise / np.sqrt(n + self._prior_pulls)


@dataclass(eq=False)
class Discrete(Learner):
    """A prior over a few values that an arm's mean may have.

    Parameters
    ----------
    values : array-like of shape (n_values,)
        The possible means.
    prior : array-like of shape (n_values,) or (n_arms, n_values), optional
        Their weights; equal by default. A dict or Series is read by value, or by arm if it holds
        a row of weights for each. A frame has the arms as its index and the values as its columns.
    noise : float, optional
        The standard deviation of normal rewards. By default rewards are Bernoulli, and `values`
        are rates of success.

    Examples
    --------
    >>> from banditune import Bandit
    >>> bandit = Bandit(["a", "b"], belief=Discrete([0.2, 0.8]), random_state=0)
    >>> bandit.tell("a", 1)
    >>> bandit.posterior("a").pmf([0.2, 0.8]).round(2).tolist()
    [0.2, 0.8]
    """

    values: ArrayLike
    prior: ArrayLike | None = None
    noise: float | None = None

    def __post_init__(self) -> None:
        self._values = values = finite_array("values", self.values)
        if values.ndim != 1 or not 2 <= len(values) == len(np.unique(values)):
            raise ValueError(f"values must list two or more distinct numbers, got {self.values!r}.")
        if self.noise is not None:
            check_number("noise", self.noise, above=0)
        elif values.min() < 0 or values.max() > 1:
            raise ValueError(
                f"values are rates of success and must lie in [0, 1], got {self.values!r}. "
                "For normal rewards, give their standard deviation as noise=."
            )

    def arm_settings(self, arms: Sequence[Hashable]) -> dict[str, Any]:
        """Return the prior as a row of weights for each arm."""
        if self.prior is None:
            return {}
        return {"prior": np.full(self._chances.shape, self._read_prior(arms)).tolist()}

    @property
    def bernoulli(self) -> bool:
        """Whether rewards must lie from 0 to 1."""
        return self.noise is None

    def tabulate(self, shown: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the posterior means, and the `shown` arms' CDFs before and after each value."""
        order = self._values.argsort()
        edges = np.pad(self._chances[shown][:, order].cumsum(axis=1), ((0, 0), (1, 0)))
        return self.estimate, self._values[order].repeat(2), edges.repeat(2, axis=1)[:, 1:-1]

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return one value for each arm from its posterior."""
        edges = self._chances.cumsum(axis=-1)
        total = edges[..., -1:]
        return self._values[(edges > rng.random(total.shape) * total).argmax(axis=-1)]

    def posterior(self, index: int) -> Any:
        """Return one arm's distribution over `values`."""
        from scipy.stats import rv_discrete

        return rv_discrete(values=(self._values, self._chances[index])).freeze()

    def check(self, index: Index, reward: Any) -> None:
        """Raise if no value that the arm may still have could give the reward."""
        super().check(index, reward)
        if np.isneginf(self._evidence_with(*self._cell(index, reward))).all(axis=-1).any():
            raise ValueError(
                f"The reward {reward} is impossible for every value that the arm may still have. "
                "Give the prior some weight on rates strictly between 0 and 1."
            )

    def _reset(self, arms: Sequence[Hashable], runs: tuple[int, ...]) -> None:
        super()._reset(arms, runs)
        size = len(self._values)
        prior = np.ones(size) if self.prior is None else self._read_prior(arms)
        shapes = (size,), (len(arms), size)
        if prior.shape not in shapes or prior.min() < 0 or not prior.any(axis=-1).all():
            raise ValueError(
                f"prior must have shape {shapes[0]} or {shapes[1]}, with weights that are not "
                f"negative and not all zero; got {self.prior!r}."
            )
        # In logs, a long run of bad luck rounds no chance down to zero for good.
        self._evidence = np.full((*self.seen.shape, size), xlogy(1, prior))
        self._chances = softmax(self._evidence, axis=-1)
        self.estimate = self._chances @ self._values

    def _read_prior(self, arms: Sequence[Hashable]) -> Floats:
        def by_value(weights: Any) -> Any:
            return in_order("prior", weights, self._values.tolist(), "values")

        prior: Any = self.prior
        if hasattr(prior, "columns"):
            # Only a pandas frame has labels for its rows.
            prior = prior.to_dict("index") if hasattr(prior, "index") else np.asarray(prior)
        entries = labelled("prior", prior)
        rows = prior if entries is None else entries.values()
        if not np.iterable(rows) or not all(map(np.iterable, rows)):
            return finite_array("prior", by_value(prior))
        return finite_array("prior", [*map(by_value, in_order("prior", prior, arms, "arms"))])

    def _evidence_with(self, cell: Any, reward: Any, n: int = 1) -> Floats:
        """Return the log of prior times likelihood, with `n` more rewards of this mean."""
        reward = np.asarray(reward)[..., None]
        if self.noise is None:
            likelihood = xlogy(reward, self._values) + xlog1py(1 - reward, -self._values)
        else:
            likelihood = -0.5 * ((reward - self._values) / self.noise) ** 2
        return self._evidence[cell] + n * likelihood

    def _absorb(self, cell: Any, total: Any, n: int = 1) -> None:
        self._evidence[cell] = self._evidence_with(cell, total / n, n)
        self._chances[cell] = softmax(self._evidence[cell], axis=-1)
        self.estimate[cell] = self._chances[cell] @ self._values

    def _spread(self, n: Any) -> Floats:
        variance = (self._chances * (self._values - self.estimate[..., None]) ** 2).sum(axis=-1)
        return np.sqrt(variance * (self.seen + 1) / (n + 1))
