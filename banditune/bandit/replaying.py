"""What a policy would have earned on a log that another policy gathered."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from banditune.bandit import inputs
from banditune.beliefs.checks import Seed, as_generator, check_number
from banditune.beliefs.learner import Learner
from banditune.beliefs.summaries import length
from banditune.policies import Policy, as_policy
from banditune.policies.pairing import belief_for, checked_choice
from banditune.support.arrays import Floats, Ints
from banditune.support.warning import warn

# Counts of the arms that uniform logging would give less often than this draw a warning.
UNEVEN_CHANCE = 1e-6
# So does a weighted log that lets the policy learn from fewer rewards than this for each arm.
FEW_STEPS = 5


@dataclass(frozen=True)
class ReplayResult:
    """The outcome of `replay`.

    Attributes
    ----------
    mean_reward : float
        The policy's mean reward over a live run of `n_steps` pulls, learning as it goes.
    mean_reward_se : float
        Its standard error, for the choices made in this run. NaN if only one row matched.
    n_steps : int
        The rewards that the policy learned from.
    n_matched : int
        The rows on which it chose the logged arm.
    """

    mean_reward: float
    mean_reward_se: float
    n_steps: int
    n_matched: int


def replay(
    policy: str | Policy,
    arms: Iterable[Hashable],
    rewards: ArrayLike,
    propensities: ArrayLike | None = None,
    contexts: Any = None,
    *,
    belief: Learner | None = None,
    random_state: Seed = None,
) -> ReplayResult:
    """Estimate what a policy would have earned, from the rows on which it agrees with a log.

    A row that matches counts in inverse proportion to its propensity. The policy learns from it
    with chance ``min(propensities) / propensity``, so it meets arms and contexts as it would live.

    Parameters
    ----------
    policy : str or policy
        One of ``banditune.policies.NAMES``, or a policy object, which is copied. It is shown the
        logged arms in sorted order, or in order of appearance if they cannot be sorted.
    arms, rewards : lists, arrays or a frame's columns, of shape (n_rows,)
        The arm pulled in each row and its reward, in the order of time.
    propensities : array-like of shape (n_rows,), optional
        The chance with which each row's arm was chosen. By default all arms were equally likely.
    contexts : array-like of shape (n_rows, n_features), optional
        As in `Bandit.tell_many`. A belief that is not contextual ignores them.
    belief : object from `banditune.beliefs`, optional
        The default is `RunningMean`, or `Linear` if there are contexts.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    ReplayResult

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> shown = rng.choice(["old", "new"], 2000)
    >>> bought = rng.random(2000) < np.where(shown == "new", 0.5, 0.1)
    >>> round(replay("thompson", shown, bought, random_state=0).mean_reward, 1)
    0.5
    """
    # A made-up log may come from the same seed, and the policy's luck must not repeat the log's.
    policy, rng = as_policy(policy), as_generator(as_generator(random_state).integers(2**63).item())
    names, index = _logged_arms(arms)
    belief = belief_for(policy, belief, has_context=contexts is not None).start(names)
    numbers = inputs.reward_column(rewards, len(index), belief.bernoulli)
    table, _ = inputs.context_table(contexts, len(index), None)
    if belief.contextual and table is None:
        raise ValueError(f"{belief!r} needs contexts. Pass contexts=, or use another belief.")
    weights = _weights(propensities, index)

    # The policy learns whenever the weights of the matches add up to one more. This picks each row
    # as often as a coin would, and gives every step the same weight.
    matched, steps, credit = [], [], rng.random()
    for row, (arm, reward) in enumerate(zip(index.tolist(), numbers.tolist(), strict=True)):
        if table is not None:
            belief.observe(table[row])
        if checked_choice(policy, belief, rng) != arm:
            continue
        matched.append(row)
        steps.append(belief.n_rewards)
        credit += weights[row]
        if credit >= 1:
            credit -= 1
            belief.check(arm, reward)
            belief.update(arm, reward)
            if hasattr(policy, "learn"):
                policy.learn(belief, arm, reward)
    if not matched:
        raise ValueError(
            f"The policy chose the logged arm in none of the {len(index)} rows. Use a longer log."
        )
    if belief.n_rewards < min(FEW_STEPS * len(names), len(matched) / 2):
        warn(
            f"The smallest propensity lets the policy learn from only {belief.n_rewards} rewards, "
            "so the result describes its first pulls. Log with a floor on each arm's chance."
        )
    mean, error = _weighted_mean(numbers[matched], weights[matched], steps)
    return ReplayResult(mean, error, belief.n_rewards, len(matched))


def _logged_arms(arms: Any) -> tuple[list[Any], Ints]:
    """Return the distinct arms, and the position among them of each row's."""
    seen: dict[Any, int] = {}

    def position(arm: Any) -> int:
        # NaN differs from itself, and pandas' NA does not even say.
        if arm is None or not isinstance(same := arm == arm, bool | np.bool_) or not same:
            raise ValueError(f"The arm is missing: {arm!r}. Drop such rows.")
        return seen.setdefault(arm, len(seen))

    index = inputs.positions(arms, position)
    if not len(index):
        raise ValueError("The log is empty. Pass the arm and the reward of each pull.")
    names = list(seen)
    with suppress(TypeError):
        names = sorted(names)
    return names, np.argsort([seen[name] for name in names])[index]


def _weights(propensities: Any, index: Ints) -> Floats:
    """Return the inverse of each row's propensity, scaled so that the largest is 1."""
    if propensities is None:
        counts = np.bincount(index)
        if chdtrc(len(counts) - 1, counts.var() * len(counts) / counts.mean()) < UNEVEN_CHANCE:
            warn(
                f"The arms have from {counts.min()} to {counts.max()} rows, so they were not "
                "equally likely, and the result may be biased. Pass propensities."
            )
        return np.ones(len(index))
    check = partial(check_number, "propensities", above=0, at_most=1)
    chances = inputs.number_column("propensities", propensities, len(index), check)
    return chances.min() / chances


def _weighted_mean(rewards: Floats, weights: Floats, steps: list[int]) -> tuple[float, float]:
    """Return the mean and its standard error."""
    n, shares = len(rewards), weights / weights.sum()
    mean = float(shares @ rewards)
    errors = shares * (rewards - mean)
    # The rows of one step may share the policy's choice, which makes their errors add up.
    error = max(length(errors), length(np.bincount(steps, errors).astype(float)))
    return mean, error * (n / (n - 1)) ** 0.5 if n > 1 else np.nan
