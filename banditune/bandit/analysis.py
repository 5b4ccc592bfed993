"""What a bandit can say about its arms."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from banditune.bandit import inputs, stopping
from banditune.bandit.ab_testing import ABTest, compare_arms
from banditune.bandit.odds import chances_of_best, expected_losses
from banditune.bandit.strata import Strata
from banditune.beliefs import Linear, MovingAverage, Regressor
from banditune.beliefs.checks import check_number
from banditune.beliefs.learner import Learner
from banditune.policies import Policy
from banditune.policies.pairing import belief_for
from banditune.support.arrays import Floats, Ints, Mask
from banditune.support.messages import suggest

# Numbers in order, or by label: a dict, a Series or a frame's row.
type Context = ArrayLike | Mapping[Any, float]


class BanditAnalysis:
    """The members of `Bandit` that only read its state."""

    arms: tuple[Hashable, ...]
    policy: Policy
    belief: Learner
    objective: str
    _belief_is_default: bool
    _positions: dict[Hashable, int]
    # The positions of the active arms, and how many of all arms came through `add_arm`.
    _offered: Ints
    _n_added: int
    # The shape of the first context, and the labels of the first that had any.
    _context_shape: tuple[int, ...] | None
    _features: inputs.Labels
    _costs: Floats
    _failures: Ints
    # Whether each arm has had a reward other than 0 and 1.
    _fractional: Mask
    # For `ab_test`: the rewards by source, and whether any came without an ask.
    _strata: dict[str, Strata]
    _has_unasked: bool

    @property
    def best_arm(self) -> Any:
        """Of the active arms with a result, the one with the highest of `values`; else None."""
        known = self._offered[(self.belief.count > self.belief.pending)[self._offered]]
        return self.arms[known[self.belief.overall[known].argmax()]] if len(known) else None

    @property
    def values(self) -> dict[Any, float]:
        """Each arm's estimated mean over all contexts, or under "max" its best reward."""
        return self._by_arm(self.belief.overall)

    @property
    def counts(self) -> dict[Any, int]:
        """The number of rewards told for each arm."""
        return self._by_arm(self.belief.seen)

    @property
    def pending(self) -> dict[Any, int]:
        """The number of each arm's asks that await a `tell` or a `fail`."""
        return self._by_arm(self.belief.pending)

    @property
    def failures(self) -> dict[Any, int]:
        """The number of each arm's failed pulls."""
        return self._by_arm(self._failures)

    @property
    def costs(self) -> dict[Any, float]:
        """The total cost told for each arm, failures included."""
        return self._by_arm(self._costs)

    @property
    def active_arms(self) -> list[Any]:
        """The arms that `ask` may still return."""
        return [self.arms[index] for index in self._offered]

    def predict(self, context: Context) -> dict[Any, float]:
        """Return each arm's estimated mean in a context."""
        return self._by_arm(self._belief_in(context)[0].estimate)

    def posterior(self, arm: Hashable) -> Any:
        """Return the belief about an arm's mean as a frozen SciPy distribution."""
        self._check_one_mean()
        return self.belief.posterior(self._position(arm))

    def probability_best(self, context: Context | None = None) -> dict[Any, float]:
        """Return the belief's chance that each arm has the highest mean of the active arms.

        With `Linear`, that is in the `context` given, or else in the mean context. These chances
        describe the belief; to stop an experiment with a known rate of error, use `decided`.
        """
        chances = np.zeros(len(self.arms))
        chances[self._offered] = chances_of_best(self._posterior_table(context)[2])
        return self._by_arm(chances)

    def expected_loss(self, context: Context | None = None) -> dict[Any, float]:
        """Return how far each arm's mean is expected to lie below the highest of the active arms.

        It is the reward lost on each pull by settling on that arm now. `context` is as in
        `probability_best`.
        """
        return self._by_arm(expected_losses(*self._posterior_table(context), self._offered))

    def decided(
        self,
        alpha: float = 0.05,
        tolerance: float = 0,
        *,
        bounds: tuple[float, float] | None = None,
    ) -> Any:
        """Return the active arm that is best to within `tolerance`, or None if none is so far.

        The chance that it ever names a wrong arm is at most `alpha`, however often it is called,
        under any policy, and as arms come and go. It reads the rewards and logged results, and no
        prior. Each arm's rewards must be independent, with a mean that stays the same.

        Parameters
        ----------
        alpha : float in (0, 1), default=0.05
        tolerance : float, default=0
            A shortfall in mean reward that does not matter. With 0, equal arms are never decided.
        bounds : (float, float), optional
            The lowest and highest reward that is possible, fixed in advance. Required unless no
            reward but 0 and 1 can ever occur, or the belief takes only rewards from 0 to 1. If
            rewards have no limit, cap them before telling them.
        """
        self._check_one_mean()
        if isinstance(self.belief, MovingAverage):
            raise ValueError(
                "MovingAverage is for rewards that drift, where no arm stays the best. Read "
                "probability_best(), or use the default belief if the means do not change."
            )
        check_number("tolerance", tolerance, at_least=0)
        check_number("alpha", alpha, above=0)
        if alpha >= 1:
            raise ValueError(f"alpha is a chance of error and must be below 1, got {alpha!r}.")
        sample = self.belief.sample(self.arms)
        bounds = stopping.reward_bounds(self.belief, sample, not self._fractional.any(), bounds)
        if bounds is None:
            return None
        n_first = len(self.arms) - self._n_added
        winner = stopping.winner(sample, self._offered, n_first, alpha, tolerance, bounds)
        return None if winner is None else self.arms[winner]

    def ab_test(self, a: Hashable, b: Hashable, *, randomized: bool = False) -> ABTest:
        """Test whether two arms differ: Welch's t-test, or chi-square if all rewards are 0 or 1.

        Only under ``policy="uniform"``: where rewards steer the pulls, the means are biased and
        the p-value is wrong. Fix the number of pulls in advance, for the same reason. Logged
        results in the belief count as pulls that were not asked for.

        Only the pulls for which both arms were eligible are compared. That leaves out those from
        before one was added or after it was retired, and those where `among` lacked one.

        Parameters
        ----------
        a, b : arms
            The difference reported is b minus a.
        randomized : bool, default=False
            Vouch that the pulls this bandit did not ask for were assigned at random too, in fixed
            shares, among the arms that were active when their rewards were told.
        """
        pair = [self._position(b), self._position(a)]
        if pair[0] == pair[1]:
            raise ValueError(f"An A/B test needs two different arms, got {a!r} twice.")
        if not self._ignores_rewards:
            raise ValueError(
                f"{self.policy!r} gathers data adaptively, which invalidates a p-value. "
                "Use policy='uniform' for an A/B test, or compare the arms' posteriors."
            )
        if self._has_unasked and not randomized:
            raise ValueError(
                "Some pulls were not asked of this bandit, and may have been gathered adaptively. "
                "If they were assigned at random, pass randomized=True."
            )
        return compare_arms([*self._strata.values()], pair, not self._fractional[pair].any())

    @property
    def _ignores_rewards(self) -> bool:
        return getattr(self.policy, "exhaustive", False)

    def _position(self, arm: Hashable) -> int:
        try:
            return self._positions[arm]
        except KeyError, TypeError:
            names = [name for name in self.arms if isinstance(name, str)]
            hint = suggest(arm, names) if names else f"The arms are {list(self.arms)!r}."
            raise ValueError(f"Unknown arm {arm!r}. {hint}") from None

    def _eligible(self, among: Iterable[Hashable] | None) -> Ints:
        """Return the positions of the active arms, or of those `among` them; raise if none."""
        if not len(self._offered):
            raise RuntimeError("No arm is left: each was retired or failed max_failures times.")
        if among is None:
            return self._offered
        if isinstance(among, str | bytes) or not np.iterable(among):
            raise TypeError(f"among must be a list of arms, got {among!r}.")
        wanted = np.zeros(len(self.arms), dtype=bool)
        wanted[[self._position(arm) for arm in among]] = True
        eligible = self._offered[wanted[self._offered]]
        if not len(eligible):
            raise ValueError(f"among holds no active arm. Those are {self.active_arms!r}.")
        return eligible

    def _check_one_mean(self) -> None:
        if self.objective == "max" or self.belief.contextual:
            raise ValueError(
                "With a context or objective='max', an arm has no one mean, so there is no "
                "posterior and no decision. Read values or predict(context), or tell results that "
                "were assigned at random to a plain Bandit."
            )

    def _posterior_table(self, context: Context | None) -> tuple[Floats, Floats, Floats]:
        """Return what `Learner.tabulate` does for the active arms."""
        if self.objective == "max" or isinstance(self.belief, Regressor):
            raise ValueError(
                "With a Regressor or objective='max' there is no posterior over an arm's mean. "
                "Read values, or use Linear for contexts."
            )
        if context is None and isinstance(self.belief, Linear):
            context = self.belief.mean_context if self._context_shape else [0]
        return self._belief_in(context)[0].tabulate(self._eligible(None))

    def _belief_in(self, context: Context | None) -> tuple[Learner, Any, inputs.Labels]:
        """Return the belief as it stands in a context, and that context's shape and labels.

        The caller adopts them once nothing can go wrong, since the first pull settles them.
        """
        belief = self.belief
        if context is None:
            if belief.contextual:
                raise ValueError("This bandit is contextual: pass context= to ask and to tell.")
            return belief, None, None
        x, features = inputs.context_row(context, self._context_shape, self._features)
        if self._belief_is_default and not belief.contextual and not belief.step:
            belief = belief_for(self.policy, None, has_context=True)
        if not belief.contextual:
            raise ValueError(
                "This bandit takes no context. For one that does, use objective='mean', leave "
                "belief unset or choose Linear or Regressor, and give every pull a context."
            )
        if self._context_shape is None:
            belief = belief.start(self.arms)
        belief.observe(x)
        return belief, x.shape, features

    def _by_arm(self, array: NDArray[Any]) -> dict[Any, Any]:
        return dict(zip(self.arms, array.tolist(), strict=True))
