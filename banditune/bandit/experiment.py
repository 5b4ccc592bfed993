"""A bandit that is asked for arms and told their rewards."""

from collections.abc import Hashable, Iterable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from banditune.bandit import inputs, saving, strata
from banditune.bandit.analysis import BanditAnalysis, Context
from banditune.beliefs.checks import Seed, as_generator, check_count, check_number
from banditune.beliefs.learner import Learner
from banditune.beliefs.record import RecordChance
from banditune.beliefs.subset import Subset
from banditune.beliefs.summaries import summary
from banditune.policies import Policy, Uniform, as_policy
from banditune.policies.pairing import belief_for, checked_choice
from banditune.support.arrays import Ints
from banditune.support.messages import suggest

OBJECTIVES = ("mean", "max")


class Bandit(BanditAnalysis):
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

    # The arms that were eligible in every ask since none was last outstanding. A reward does not
    # say which ask it answers, so only these are sure to have been eligible for it.
    _in_flight: frozenset[int]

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
        self._belief_is_default = belief is None
        self._context_shape = self._features = None
        self._has_unasked, self._n_added = self.belief.step > 0, 0
        self._costs = np.zeros(len(self.arms))
        self._failures, self._streaks = np.zeros((2, len(self.arms)), dtype=int)
        self._retired, self._fractional = np.zeros((2, len(self.arms)), dtype=bool)
        # The arms that each was last chosen from, for a policy that learns, once `among` is used.
        self._chosen_from: dict[int, list[int]] = {}
        self._positions = {arm: index for index, arm in enumerate(self.arms)}
        self._update_offered()
        self._start_strata()
        # Under `Uniform`, each eligible arm's asks since the eligible arms last changed.
        self._block: dict[int, int] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"version": saving.VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Version 1 may lack these.
        vars(self).update(_features=None, _n_added=0, _chosen_from={}, _block={})
        vars(self).update(state)
        self._update_offered()
        if vars(self).pop("version", 1) == 1:
            self._start_strata()
            count = self.belief.count[self._offered]
            if len(count) and np.ptp(count) == 1:
                # It was saved in the middle of a block.
                self._block = dict(zip(self._offered.tolist(), count.tolist(), strict=True))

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
        if isinstance(self.policy, Uniform):
            index = self._next_in_block(offered)
        else:
            index = offered.item(checked_choice(self.policy, self._view(offered), self._rng))
        if self._ignores_rewards:
            eligible = frozenset(offered.tolist())
            self._in_flight = self._in_flight & eligible if self.belief.pending.any() else eligible
        self.belief.reserve(index)
        if (among is not None or self._chosen_from) and hasattr(self.policy, "learn"):
            self._chosen_from[index] = offered.tolist()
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
        table, features = inputs.context_table(contexts, n, self._features)
        arms = [self.ask(None if table is None else table[row], among=among) for row in range(n)]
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
        self.belief.check(index, reward)
        if context is not None or self.belief.contextual:
            self.belief, self._context_shape, self._features = self._belief_in(context)

        if self._streaks[index]:
            self._streaks[index] = 0
            self._update_offered()
        was_asked = self._answer(index, [reward]) > 0
        if cost is not None:
            self._spend(index, cost, rewarded=True)
        self.belief.update(index, reward)
        if reward not in (0.0, 1.0):
            self._fractional[index] = True
        if hasattr(self.policy, "learn") and not self._retired[index]:
            # A reward speaks for or against an arm only beside those that could have been chosen.
            rivals = self._offered
            if was_asked and index in self._chosen_from:
                rivals = np.intersect1d(rivals, self._chosen_from[index], assume_unique=True)
            if isinstance(self.belief, RecordChance):
                reward = self.belief.lead(index)
            self.policy.learn(self._view(rivals), int(rivals.searchsorted(index)), reward)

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
        numbers = inputs.reward_column(rewards, len(index), self.belief.bernoulli)
        if not len(index):
            return
        table, features = inputs.context_table(contexts, len(index), self._features)
        belief, shape, _ = self._belief_in(None if table is None else table[0])

        # A subclass of the user's may have changed what one reward does.
        if hasattr(self.policy, "learn") or not type(belief).__module__.startswith("banditune."):
            # Each row depends on the one before. A copy takes them, in case one of them fails.
            trial = deepcopy(self, {id(self._rng): self._rng})
            for row, (at, reward) in enumerate(zip(index.tolist(), numbers.tolist(), strict=True)):
                trial.tell(self.arms[at], reward, context=None if table is None else table[row])
            vars(self).update(vars(trial), _features=features)
            return

        rows_of = inputs.rows_by_arm(index)
        rewards_of = {at: numbers[rows] for at, rows in rows_of.items()}
        for at, own in rewards_of.items():
            belief.check(at, own.mean())
        self.belief, self._context_shape, self._features = belief, shape, features
        self._streaks[list(rows_of)] = 0
        self._update_offered()
        for at, own in rewards_of.items():
            self._answer(at, own)
            self._fractional[at] |= ((own != 0) & (own != 1)).any()
        belief.update_many(rows_of, numbers, table)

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

    def to_json(self) -> str:
        """Return all state as JSON, from which `from_json` makes a copy that goes on alike.

        Arms and the labels of contexts must be strings, numbers, None or tuples of those. A
        policy or belief of your own and `Regressor` raise a TypeError; pickle can save those.
        """
        return saving.dump(self.__getstate__())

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

    def _view(self, shown: Ints) -> Learner | Subset:
        return self.belief if len(shown) == len(self.arms) else Subset(self.belief, shown)

    def _next_in_block(self, offered: Ints) -> int:
        """Let `Uniform` choose by this bandit's own asks since the eligible arms last changed.

        To even out all pulls would give an arm that is behind all the traffic for a while.
        """
        if list(self._block) != offered.tolist():
            self._block = dict.fromkeys(offered.tolist(), 0)
        view = Subset(self.belief, offered)
        view.count = np.array([*self._block.values()])
        index = offered.item(checked_choice(self.policy, view, self._rng))
        self._block[index] += 1
        return index

    def _answer(self, index: int, rewards: Any) -> int:
        """Match an arm's rewards to its outstanding asks, and return how many were matched."""
        n_asked = min(len(rewards), self.belief.pending.item(index))
        self.belief.reserve(index, -n_asked)
        self._has_unasked |= n_asked < len(rewards)
        if not self._ignores_rewards:
            return n_asked
        if n_asked:
            strata.record(self._strata["asked"], self._in_flight, index, summary(rewards[:n_asked]))
        if n_asked < len(rewards):
            active = frozenset(self._offered.tolist())
            strata.record(self._strata["unasked"], active, index, summary(rewards[n_asked:]))
        return n_asked

    def _start_strata(self) -> None:
        """Take the belief's results as logged ones, in a new bandit or one saved in version 1.

        They count as side by side for the arms that were there from the start, unless those
        dropped out and fell behind, or lack the logged results that others have.
        """
        n, mean, scatter = self.belief.sample(self.arms)
        together = self.belief.count >= self.belief.count.max() - 1
        together[self._offered] = True
        together[len(self.arms) - self._n_added :] = False
        if (logged := n > self.belief.seen).any():
            together &= logged
        self._in_flight = frozenset(np.flatnonzero(together).tolist())
        self._strata = {source: {} for source in strata.SOURCES}
        self._strata["logged"][self._in_flight] = {
            arm: (int(n[arm]), mean.item(arm), scatter.item(arm)) for arm in self._in_flight
        }

    def _spend(self, index: int, cost: float, rewarded: bool) -> None:
        self._costs[index] += cost
        if isinstance(self.belief, RecordChance):
            self.belief.spend(index, cost, rewarded)

    def _update_offered(self) -> None:
        broken = self._streaks >= (self.max_failures or np.inf)
        self._offered = np.flatnonzero(~(self._retired | broken))
