"""Policies by name."""

from collections.abc import Callable
from copy import deepcopy

from banditune.policies.greedy import EpsilonGreedy, Greedy, SuccessiveEpsilonGreedy, Uniform
from banditune.policies.optimistic import UCB, Thompson
from banditune.policies.protocol import Policy
from banditune.policies.softmax import Softmax
from banditune.support.messages import suggest

_BY_NAME: dict[str, Callable[[], Policy]] = {
    "thompson": Thompson,
    "ucb": UCB,
    "successive_epsilon_greedy": SuccessiveEpsilonGreedy,
    "epsilon_greedy": EpsilonGreedy,
    "greedy": Greedy,
    "softmax": Softmax,
    "uniform": Uniform,
}
NAMES = tuple(_BY_NAME)


def as_policy(policy: str | Policy) -> Policy:
    """Return a policy of the caller's own: a name's default, or a deep copy of an object.

    Examples
    --------
    >>> as_policy("epsilon_greedy")
    EpsilonGreedy(epsilon=0.1, decay=0.0)
    """
    if isinstance(policy, str):
        if policy not in _BY_NAME:
            raise ValueError(f"Unknown policy {policy!r}. {suggest(policy.lower(), NAMES)}")
        return _BY_NAME[policy]()
    if isinstance(policy, type):
        raise TypeError(
            f"policy is the class {policy.__name__}; pass an instance: {policy.__name__}()."
        )
    if not callable(getattr(policy, "choose", None)):
        raise TypeError(
            f"policy must be one of {', '.join(map(repr, NAMES))}, or an object with a method "
            f"choose(belief, rng); got {policy!r}."
        )
    return deepcopy(policy)
