"""Beliefs in which a model predicts each arm's value from a context."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from banditune.beliefs.checks import check_count, check_number
from banditune.beliefs.learner import ON_ARRAYS, Learner
from banditune.beliefs.rare_rewards import POOLED_PULLS, RareRewards
from banditune.beliefs.summaries import length
from banditune.support.arrays import Floats

# The prior standard deviation of an intercept, in units of the noise: flat, for all purposes.
INTERCEPT_SD = 1e4


@dataclass(eq=False)
class Linear(RareRewards):
    """Bayesian ridge regression of each arm's reward on the context, with a free intercept.

    It knows how sure it is in each context, so with `UCB` it gives LinUCB, and with `Thompson`
    linear Thompson sampling. This is the default belief when there are contexts.

    Parameters
    ----------
    ridge : float, default=1
        The penalty on the slopes, as `alpha` in scikit-learn's ``Ridge``. The default suits
        features of about unit size.
    rare_rewards : bool, default=True
        Allow for 0/1 rewards, and for arms that pay rarely but well. If the noise is known to be
        about normal, False saves pulls on arms that are far behind.

    Examples
    --------
    >>> from banditune import Bandit
    >>> bandit = Bandit(["a", "b"], belief=Linear(ridge=2), random_state=0)
    >>> bandit.tell("a", 0.0, context=[-1])
    >>> bandit.tell("a", 4.0, context=[1])
    >>> round(bandit.predict([3])["a"], 3)
    5.0
    """

    contextual: ClassVar[bool] = True
    ridge: float = 1.0
    rare_rewards: bool = True

    def __post_init__(self) -> None:
        check_number("ridge", self.ridge, above=0)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_root" in state and "_context_sum" not in state:
            # Version 0.1 saved no sum of the contexts, but the first row of each precision is one.
            inverse = np.linalg.inv(self._root)
            self._context_sum = np.einsum("aj,aji->i", inverse[..., 0], inverse)
            self._context_sum[0] = self.n_rewards
            self._errors = self.scatter.copy()

    @property
    def overall(self) -> Floats:
        """Each arm's value in the mean of all contexts, or 0 until it has a reward."""
        if not self.n_rewards:
            return self.average
        return np.where(self.seen, self._weights @ (self._context_sum / self.n_rewards), 0)

    @property
    def mean_context(self) -> Floats:
        """The mean of the contexts of all rewards."""
        return self._context_sum[1:] / max(self.n_rewards, 1)

    def add_arm(self, arms: Sequence[Hashable], context_shape: tuple[int, ...] | None) -> None:
        """Make room for one arm, whose intercept starts from the mean reward."""
        super().add_arm(arms, context_shape)
        if context_shape:
            self._weights[-1, 0] = self._total_mean

    def observe(self, context: Floats) -> None:
        """Predict each arm's value in this context."""
        x = np.concatenate([np.ones((*context.shape[:-1], 1)), context], axis=-1)
        self._x = x if self._rows is None else x[:, None]
        if self.n_rewards == 0:
            size = x.shape[-1]
            prior_sd = np.r_[INTERCEPT_SD, np.full(size - 1, self.ridge**-0.5)]
            self._weights = np.zeros((*self.seen.shape, size))
            # The covariance is root @ root.T; updating its root keeps it positive under rounding.
            self._root = np.full((*self.seen.shape, size, size), np.diag(prior_sd))
            self._context_sum, self._errors = np.zeros(self._x.shape), np.zeros(self.seen.shape)
        self.estimate = np.einsum("...ai,...i->...a", self._weights, x)
        projection = np.einsum("...aij,...i->...aj", self._root, x)
        self._leverage = np.einsum("...j,...j->...", projection, projection)

    def _absorb(self, cell: Any, reward: Any, n: int = 1) -> Any:
        if self.n_rewards == 1:
            # Intercepts start from the first reward, so the offset of the rewards plays no part.
            self._weights[..., 0] = reward
        self._context_sum += self._x
        return self._regress(cell, self._x, reward)

    def _absorb_many(self, arm: int, rewards: Floats, contexts: Any) -> float:
        if self.n_rewards == len(rewards):
            self._weights[:, 0] = rewards[0]
        rows = _condensed(contexts, rewards)
        self._context_sum += rows[0, 0] * rows[0, :-1]
        return length(np.array([self._regress(arm, row[:-1], row[-1]) for row in rows]))

    def _regress(self, cell: Any, x: Floats, y: Any) -> Any:
        """Take a row by Potter's square-root form of recursive least squares; return its error."""
        root = self._root[cell]
        projection = np.einsum("...ij,...i->...j", root, x)
        shrink = 1 / (1 + np.einsum("...j,...j->...", projection, projection))
        error = y - np.einsum("...i,...i->...", self._weights[cell], x)
        gain = shrink[..., None] * np.einsum("...ij,...j->...i", root, projection)
        self._weights[cell] += gain * error[..., None]
        step = gain / (1 + np.sqrt(shrink))[..., None]
        self._root[cell] = root - step[..., :, None] * projection[..., None, :]
        residual = np.sqrt(shrink) * error
        self._errors[cell] = np.hypot(self._errors[cell], residual)
        return residual

    def _spread(self, n: Any) -> Floats:
        # A pull in flight may be from any context, so it counts as one more typical reward.
        variance = self._leverage * (self.seen + 1) / (n + 1)
        if not self.rare_rewards:
            return self.scale * np.sqrt(variance)
        noise = ((self._errors / self.scale) ** 2 + POOLED_PULLS) / (self.seen + POOLED_PULLS)
        low, width = self._span
        skew = self._skew(ON_ARRAYS, n, (self.seen, self.average, self.scatter), low, width)
        return np.hypot(self.scale * np.sqrt(noise * variance), width * skew)

    def _doubt(self, n: Any) -> Floats:
        if not self.rare_rewards:
            return self._spread(n)
        gap = self.average - self._total_mean
        steady_from = self._steady_from(ON_ARRAYS, self.seen, self._errors, self._span[1])
        return np.hypot(self._spread(n), self._jackpot(gap, steady_from) * gap / np.maximum(n, 1))


def _condensed(contexts: Floats, rewards: Floats) -> Floats:
    """Return a few rows of (1, context, reward) that least squares cannot tell from all the rows.

    The first is the mean row times ``sqrt(n)``. The others are the principal axes about it.
    """
    n = len(rewards)
    mean = np.append(np.ones(n) @ contexts / n, rewards.mean())
    # Columns are centred and brought to unit size, so that no digits are lost.
    unit = np.ptp(rewards) or 1.0
    x, y = contexts - mean[:-1], (rewards[:, None] - mean[-1]) / unit
    squares = np.block([[x.T @ x, x.T @ y], [y.T @ x, y.T @ y]])
    sizes = np.sqrt(np.where(squares.diagonal(), squares.diagonal(), 1))
    variances, axes = np.linalg.eigh(squares / sizes / sizes[:, None])
    sizes[-1] *= unit
    # The smallest variances are only rounding errors.
    real = variances > len(variances) * np.finfo(float).eps
    rows = (axes[:, real] * np.sqrt(variances[real])).T * sizes
    return np.vstack([n**0.5 * np.append(1, mean), np.pad(rows, ((0, 0), (1, 0)))])


@dataclass(eq=False)
class Regressor(Learner):
    """A copy of any scikit-learn regressor for each arm, for the greedy policies.

    Parameters
    ----------
    estimator : regressor
        Never fitted itself. Seed it for repeatable choices.
    min_pulls : int, default=5
        Each arm is pulled this often before its model is first fitted.
    growth : float, default=0.1
        A model is refitted when its arm's rewards have grown by this share, so all fits together
        cost a small multiple of the last. With 0 it is refitted after every reward.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from banditune import Bandit
    >>> trees = Regressor(DecisionTreeRegressor(random_state=0), min_pulls=2)
    >>> bandit = Bandit(["a", "b"], "epsilon_greedy", belief=trees, random_state=0)
    >>> bandit.tell("a", 0.0, context=[-1])
    >>> bandit.tell("a", 4.0, context=[1])
    >>> bandit.predict([3])["a"]
    4.0
    """

    contextual: ClassVar[bool] = True
    estimator: Any
    min_pulls: int = 5
    growth: float = 0.1

    def __post_init__(self) -> None:
        methods = [getattr(self.estimator, name, None) for name in ("fit", "predict")]
        if isinstance(self.estimator, type) or not all(map(callable, methods)):
            raise TypeError(
                f"estimator must be an instance with fit and predict, got {self.estimator!r}."
            )
        check_count("min_pulls", self.min_pulls)
        check_number("growth", self.growth, at_least=0)

    @cached_property
    def estimate(self) -> Floats:
        """Each arm's value in the context; its average reward until it has a model."""
        # Computed on demand: taking a reward runs no model, so it is quick and cannot fail.
        estimate = self.average.copy()
        for key, rows in self._rows_of.items():
            if len(rows) >= self.min_pulls:
                model, _ = self._fitted[key] = self._current(key)
                estimate[key] = model.predict(self._context[key[:-1]][None])[0]
        return estimate

    @property
    def mean(self) -> Floats:
        """The estimates, and infinity for the arms that still owe their first pulls."""
        return np.where(self.count < self.min_pulls, np.inf, self.estimate)

    @property
    def overall(self) -> Floats:
        """Each arm's mean prediction in all contexts; its average reward until it has a model."""
        values = self.average.copy()
        table = np.array([row for rows in self._rows_of.values() for row in rows])
        for key, rows in self._rows_of.items():
            if len(rows) >= self.min_pulls:
                # A model fitted here is not kept, so that looking at the values changes no choice.
                values[key] = np.mean(self._current(key)[0].predict(table[:, :-1]))
        return values

    def observe(self, context: Floats) -> None:
        """Take the context in which to predict."""
        self._context = context
        vars(self).pop("estimate", None)

    def _reset(self, arms: Sequence[Hashable], runs: tuple[int, ...]) -> None:
        super()._reset(arms, runs)
        self._rows_of: dict[tuple[int, ...], list[Floats]] = defaultdict(list)
        self._fitted: dict[tuple[int, ...], tuple[Any, int]] = {}

    def _absorb(self, cell: Any, reward: Any, n: int = 1) -> None:
        keys = np.column_stack(cell).tolist() if isinstance(cell, tuple) else [[cell]]
        rows = np.column_stack([np.atleast_2d(self._context), np.atleast_1d(reward)])
        for key, row in zip(keys, rows, strict=True):
            self._rows_of[tuple(key)].append(row)

    def _absorb_many(self, arm: int, rewards: Floats, contexts: Any) -> None:
        self._rows_of[arm,].extend(np.column_stack([contexts, rewards]))

    def _current(self, key: tuple[int, ...]) -> tuple[Any, int]:
        """Return one arm's model, refitted if it is out of date, and how many rows it has seen."""
        rows = self._rows_of[key]
        model, n_fitted = self._fitted.get(key, (None, 0))
        if len(rows) <= n_fitted * (1 + self.growth):
            return model, n_fitted
        table, model = np.array(rows), deepcopy(self.estimator)
        model.fit(table[:, :-1], table[:, -1])
        return model, len(rows)
