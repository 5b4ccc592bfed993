"""A bandit that is asked for arms and told their rewards."""

from collections.abc import Hashable, Iterable, Mapping
from copy import copy, deepcopy
from types import MappingProxyType
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from banditune.bandit import inputs, saving
from banditune.bandit.ab_testing import ABTest, compare_arms
from banditune.bandit.odds import chances_of_best, expected_losses
from banditune.bandit.stopping import StoppingRule, reward_bounds
from banditune.bandit.strata import Strata, Stratum
from banditune.beliefs import Linear, MovingAverage
from banditune.beliefs.batches import Batch, summary
from banditune.beliefs.checks import Seed, as_generator, check_count, check_number, finite_array
from banditune.beliefs.labels import in_order, labelled
from banditune.beliefs.learner import Learner
from banditune.beliefs.record import RecordChance
from banditune.beliefs.subset import Subset
from banditune.policies import Policy, Uniform, as_policy
from banditune.policies.pairing import belief_for, checked_choice
from banditune.support.arrays import Floats, Ints
from banditune.support.messages import suggest

OBJECTIVES = ("mean", "max")
# Numbers in order, or by label: a dict, a Series or a frame's row.
Context: TypeAlias = ArrayLike | Mapping[Any, float]


class Bandit:
    """Share pulls among arms: `ask` for an arm, pull it, and `tell` its reward.

    Higher rewards are better. Several asks may be outstanding, and rewards may come in any order.
    A bandit can be saved at any point, with `to_json` or pickle. Threads that share one need a
    lock of their own.

    Parameters
    ----------
    arms : iterable of hashables, or int
        The arms' names, or their number.
    policy : str or policy, default="thompson"
        One of ``banditune.policies.NAMES``, or a policy object, which is copied.
    belief : object from `banditune.beliefs`, optional
        Copied too. The default is `RunningMean`, or `Linear` if the first pull has a context.
    objective : {"mean", "max"}, default="mean"
        "mean" seeks the highest mean reward, and only adds up the costs. "max" funds the arm
        likeliest to give the best single reward per unit of cost, and brings its own belief.
    max_failures : int or None, default=10
        An arm is not offered after this many failures in a row, unless a reward arrives for it.
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    arms : tuple
    policy, belief
        The bandit's own copies, with their state.

    Examples
    --------
    >>> rates, rng = {"a": 0.1, "b": 0.2, "c": 0.4}, np.random.default_rng(0)
    >>> bandit = Bandit(rates, random_state=0)
    >>> for _ in range(500):
    ...     arm = bandit.ask()
    ...     bandit.tell(arm, rng.random() < rates[arm])
    >>> bandit.best_arm
    'c'
    """

    # The labels of the first context that had any, in the order in which the belief takes them.
    _features: tuple[Hashable, ...] | None = None
    # How many of the arms came through `add_arm`.
    _n_added = 0
    # By position, the arms that each was last chosen from. It is kept for a policy that learns,
    # once `among` has been used.
    _chosen_from: Mapping[int, list[int]] = MappingProxyType({})
    # Under "uniform", the arms of the current block, and the pulls that each had when it began.
    _block: dict[int, int]

    def __init__(
        self,
        arms: Iterable[Hashable] | int,
        policy: str | Policy = "thompson",
        *,
        belief: Learner | None = None,
        objective: str = "mean",
        max_failures: int | None = 10,
        random_state: Seed = None,
    ) -> None:
        if objective not in OBJECTIVES:
            raise ValueError(f"Unknown objective {objective!r}. {suggest(objective, OBJECTIVES)}")
        if objective == "max":
            if belief is not None:
                raise ValueError("objective='max' brings its own belief; leave belief unset.")
            belief = RecordChance()
        if max_failures is not None:
            check_count("max_failures", max_failures)
        self.arms = inputs.distinct_arms(arms)
        self.policy = as_policy(policy)
        self.belief = belief_for(self.policy, belief, has_context=False).start(self.arms)
        self.objective = objective
        self.max_failures = max_failures
        self._rng = as_generator(random_state)
        self._positions = {arm: index for index, arm in enumerate(self.arms)}
        self._belief_is_default = belief is None
        self._context_shape: tuple[int, ...] | None = None
        self._has_unasked = self.belief.step > 0
        self._costs = np.zeros(len(self.arms))
        self._failures, self._streaks = np.zeros((2, len(self.arms)), dtype=int)
        self._retired, self._fractional = np.zeros((2, len(self.arms)), dtype=bool)
        self._offered: Ints = np.arange(len(self.arms))
        self._start_records()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_strata" not in state:
            self._start_records()

    def __repr__(self) -> str:
        return f"<Bandit: {len(self.arms)} arms, {self.policy!r}, {self.belief.n_rewards} rewards>"

    def ask(
        self, context: Context | None = None, *, among: Iterable[Hashable] | None = None
    ) -> Any:
        """Return the arm to pull next.

        Parameters
        ----------
        context : array-like of shape (n_features,), dict, Series or a frame's row, optional
            Numbers, in order or by label.
        among : iterable of arms, optional
            The arms that are eligible now. Those that are not active are passed over.
        """
        offered = self._offered
        if among is not None or not len(offered):
            offered = self._eligible(among)
        if context is not None or self.belief.contextual:
            self.belief, self._context_shape, self._features = self._belief_in(context)
        belief = self.belief
        if isinstance(self.policy, Uniform):
            index = offered.item(checked_choice(self.policy, self._in_block(offered), self._rng))
        elif len(offered) == len(self.arms):
            index = checked_choice(self.policy, belief, self._rng)
        else:
            index = offered.item(checked_choice(self.policy, Subset(belief, offered), self._rng))
        if self._ignores_rewards:
            self._strata.note_ask(frozenset(offered.tolist()), bool(belief.pending.any()))
        belief.reserve(index)
        if (among is not None or self._chosen_from) and hasattr(self.policy, "learn"):
            self._chosen_from = {**self._chosen_from, index: offered.tolist()}
        return self.arms[index]

    def ask_many(
        self, n: int, contexts: Any = None, *, among: Iterable[Hashable] | None = None
    ) -> list[Any]:
        """Return the arms for `n` pulls, as `n` calls of `ask` would.

        `contexts` has a row for each pull, as in `tell_many`.
        """
        check_count("n", n, at_least=0)
        if not n:
            return []
        if among is not None:
            among = [self.arms[index] for index in self._eligible(among)]
        if contexts is None:
            return [self.ask(among=among) for _ in range(n)]
        table, features = inputs.context_table(contexts, n, self._features)
        arms = [self.ask(row, among=among) for row in table]
        self._features = features
        return arms

    def tell(
        self,
        arm: Hashable,
        reward: float,
        *,
        cost: float | None = None,
        context: Context | None = None,
    ) -> None:
        """Record a reward, with what the pull cost and the context in which it was asked.

        The pull need not have been asked for, so logged results can be replayed.
        """
        index, reward = self._position(arm), inputs.checked_reward(reward)
        if cost is not None:
            check_number("cost", cost, at_least=0)
        belief = self.belief
        belief.check(index, reward)
        if context is not None or belief.contextual:
            belief, self._context_shape, self._features = self._belief_in(context)
            self.belief = belief

        if asked := belief.pending.item(index):
            belief.reserve(index, -1)
        else:
            self._has_unasked = True
        if cost is not None:
            self._spend(index, cost, rewarded=True)
        belief.update(index, reward)
        if reward not in (0.0, 1.0):
            self._fractional[index] = True
        if self._streaks[index]:
            self._streaks[index] = 0
            self._update_offered()
        if self._ignores_rewards:
            self._record({index: (1, reward, 0.0)}, asked=asked > 0)
        if hasattr(self.policy, "learn") and not self._retired[index]:
            # A reward speaks for or against an arm only beside those that could have been chosen.
            rivals = self._offered
            if asked and index in self._chosen_from:
                rivals = np.intersect1d(rivals, self._chosen_from[index], assume_unique=True)
            shown = belief if len(rivals) == len(self.arms) else Subset(belief, rivals)
            self.policy.learn(
                shown, int(rivals.searchsorted(index)), belief.feedback(index, reward)
            )

    def tell_many(self, arms: Iterable[Hashable], rewards: ArrayLike, contexts: Any = None) -> None:
        """Record many rewards, as `tell` would one by one. If any row is bad, none is recorded.

        Parameters
        ----------
        arms, rewards : lists, arrays or a frame's columns, of shape (n_rows,)
            Rows are matched by position.
        contexts : array-like of shape (n_rows, n_features), optional
            A frame, a dict of columns or a list of dicts is read by label.
        """
        index = inputs.positions(arms, self._position)
        numbers = inputs.reward_column(rewards, index, self.belief)
        if not len(index):
            return
        table, features, first = None, self._features, None
        if contexts is not None:
            table, features = inputs.context_table(contexts, len(index), features)
            first = table[0]
        belief, shape, _ = self._belief_in(first)

        if hasattr(self.policy, "learn") or not belief.takes_batches:
            # Each row depends on the one before. A copy takes them, in case one of them fails.
            trial = deepcopy(self, {id(self._rng): self._rng})
            for row, (at, reward) in enumerate(zip(index.tolist(), numbers.tolist(), strict=True)):
                trial.tell(self.arms[at], reward, context=None if table is None else table[row])
            vars(self).update(vars(trial), _features=features)
            return

        batch = Batch(index, numbers, table)
        belief.check_many(batch)
        self.belief, self._context_shape, self._features = belief, shape, features
        answers: Stratum = {}
        unasked: Stratum = {}
        for at, rows in batch.rows_of.items():
            asked = min(len(rows), belief.pending.item(at))
            for stratum, part in (answers, rows[:asked]), (unasked, rows[asked:]):
                if self._ignores_rewards and len(part):
                    stratum[at] = summary(numbers[part])
            belief.reserve(at, -asked)
            self._has_unasked |= asked < len(rows)
            self._streaks[at] = 0
        belief.update_many(batch)
        self._fractional[index[(numbers != 0) & (numbers != 1)]] = True
        self._update_offered()
        self._record(answers, asked=True)
        self._record(unasked, asked=False)

    def fail(self, arm: Hashable, *, cost: float | None = None) -> None:
        """Record a pull that gave no reward. To hold it against the arm, tell a low one instead."""
        index = self._position(arm)
        if cost is not None:
            check_number("cost", cost, at_least=0)
            self._spend(index, cost, rewarded=False)
        if self.belief.pending[index]:
            self.belief.reserve(index, -1)
        self._failures[index] += 1
        self._streaks[index] += 1
        self._update_offered()

    def add_arm(self, arm: Hashable) -> None:
        """Offer a new arm from now on.

        Where the belief has a prior or an initial value for each arm, the newcomer gets their
        average. It has no logged results.
        """
        (arm,) = inputs.distinct_arms([arm])
        if arm in self._positions:
            raise ValueError(
                f"The bandit already has an arm {arm!r}. Give the new one another name."
            )
        self.belief.add_arm(self.arms, self._context_shape)
        self._positions[arm] = len(self.arms)
        self.arms += (arm,)
        self._n_added += 1
        for name in saving.TALLIES:
            setattr(self, name, np.pad(getattr(self, name), (0, 1)))
        self._update_offered()

    def retire(self, arm: Hashable) -> None:
        """Never offer this arm again, nor name it as the best. It stays in `values`."""
        self._retired[self._position(arm)] = True
        self._update_offered()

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
        if self.objective == "max" or self.belief.contextual:
            raise ValueError(
                "With a context or objective='max' there is no posterior over an arm's mean; "
                "read values, or predict(context)."
            )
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
        if self.objective == "max" or self.belief.contextual:
            raise ValueError(
                "With a context or objective='max', an arm has no one mean to decide on. Read "
                "values, or tell results that were assigned at random to a plain Bandit."
            )
        if isinstance(self.belief, MovingAverage):
            raise ValueError(
                "MovingAverage is for rewards that drift, where no arm stays the best. Read "
                "probability_best(), or use the default belief if the means do not change."
            )
        check_number("tolerance", tolerance, at_least=0)
        check_number("alpha", alpha, above=0)
        if alpha >= 1:
            raise ValueError(f"alpha is a chance of error and must be below 1, got {alpha!r}.")
        bounds = reward_bounds(self.belief, self.arms, not self._fractional.any(), bounds)
        if bounds is None:
            return None
        rule = StoppingRule(self.belief, self.arms, tolerance, bounds)
        winner = rule.winner(self._offered, len(self.arms) - self._n_added, alpha)
        return None if winner is None else self.arms[winner]

    def to_json(self) -> str:
        """Return all state as JSON, from which `from_json` makes a copy that goes on alike.

        Arms and the labels of contexts must be strings, numbers, None or tuples of those. A
        policy or belief of your own and `Regressor` raise a TypeError; pickle can save those.
        """
        return saving.dump(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Return the bandit that `to_json` saved. Any other text raises a ValueError."""
        return saving.load(cls, text)

    def reseed(self, random_state: Seed = None) -> None:
        """Start a new stream of random numbers, so that copies of one bandit draw differently.

        By default the seed comes from the operating system. Under "uniform" a new block starts
        too, or every copy would finish the old one with the same arms.
        """
        self._rng = as_generator(random_state)
        self._block = {}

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
        return compare_arms(self._strata, pair, not self._fractional[pair].any())

    @property
    def _ignores_rewards(self) -> bool:
        return getattr(self.policy, "exhaustive", False)

    def _start_records(self) -> None:
        """Set up `_block` and `_strata` from the belief, in a new bandit or one saved without them.

        Earlier rewards count as side by side for the arms that were there from the start, unless
        they dropped out and fell behind, or lack the logged results that others have.
        """
        count, active = self.belief.count, self._offered.tolist()
        self._block = dict.fromkeys(active, min(count[active].tolist(), default=0))
        n, mean, scatter = self.belief.sample(self.arms)
        together = count >= count.max() - 1
        together[active] = True
        together[len(self.arms) - self._n_added :] = False
        if (logged := n > self.belief.seen).any():
            together &= logged
        eligible = frozenset(np.flatnonzero(together).tolist())
        self._strata = Strata(eligible)
        if self._ignores_rewards:
            rewards = {i: (int(n[i]), mean.item(i), scatter.item(i)) for i in eligible if n[i]}
            self._strata.add("logged", eligible, rewards)

    def _in_block(self, offered: Ints) -> Subset:
        """Return a view of the `offered` arms that counts only the pulls of the current block.

        A block gives each arm one pull. It is dropped if the eligible arms change, or if pulls made
        elsewhere upset it: to even those out would give one arm all the traffic for a while.
        """
        view, arms = Subset(self.belief, offered), offered.tolist()
        if list(self._block) == arms:
            pulls = view.count - list(self._block.values())
            if pulls.max() - pulls.min() <= 1:
                view.count = pulls
                return view
        self._block = dict(zip(arms, view.count.tolist(), strict=True))
        view.count = np.zeros_like(view.count)
        return view

    def _record(self, rewards: Stratum, asked: bool) -> None:
        """Keep rewards for `ab_test`, with the arms that were eligible for their pulls."""
        if asked:
            self._strata.add("asked", self._strata.in_flight, rewards)
        else:
            self._strata.add("unasked", frozenset(self._offered.tolist()), rewards)

    def _position(self, arm: Hashable) -> int:
        try:
            return self._positions[arm]
        except (KeyError, TypeError):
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

    def _posterior_table(self, context: Context | None) -> tuple[Floats, Floats, Floats]:
        """Return what `Learner.tabulate` does for the active arms."""
        if self.objective == "max" or (
            self.belief.contextual and not isinstance(self.belief, Linear)
        ):
            raise ValueError(
                "With a Regressor or objective='max' there is no posterior over an arm's mean. "
                "Read values, or use Linear for contexts."
            )
        # Looking must not move the belief to another context.
        viewer = copy(self)
        viewer.belief = copy(self.belief)
        if context is None and isinstance(self.belief, Linear):
            context = self.belief.mean_context if self._context_shape else [0]
        return viewer._belief_in(context)[0].tabulate(self._eligible(None))

    def _belief_in(self, context: Context | None) -> tuple[Learner, Any, Any]:
        """Return the belief as it stands in a context, and that context's shape and labels.

        The caller adopts them once nothing can go wrong, since the first pull settles them.
        """
        belief = self.belief
        if context is None:
            if belief.contextual:
                raise ValueError("This bandit is contextual: pass context= to ask and to tell.")
            return belief, None, None
        features = self._features
        if (entries := labelled("context", context)) is not None:
            features = features or tuple(entries)
            context = in_order("context", entries, features, inputs.FIRST_GIVEN)
        x = finite_array("context", context)
        if x.ndim != 1 or not x.size or self._context_shape not in (None, x.shape):
            wanted = self._context_shape or "(n_features,)"
            raise ValueError(f"context must have shape {wanted}, got shape {x.shape}.")
        if not belief.contextual:
            if not self._belief_is_default or belief.step:
                raise ValueError(
                    "This bandit takes no context. For one that does, use objective='mean', leave "
                    "belief unset or choose Linear or Regressor, and give every pull a context."
                )
            belief = belief_for(self.policy, None, has_context=True).start(self.arms)
        if self._context_shape is None:
            belief = belief.start(self.arms)
        belief.observe(x)
        return belief, x.shape, features

    def _spend(self, index: int, cost: float, rewarded: bool) -> None:
        self._costs[index] += cost
        self.belief.spend(index, cost, rewarded)

    def _update_offered(self) -> None:
        broken = self._streaks >= (self.max_failures or np.inf)
        self._offered = np.flatnonzero(~(self._retired | broken))

    def _by_arm(self, array: NDArray[Any]) -> dict[Any, Any]:
        return dict(zip(self.arms, array.tolist(), strict=True))
