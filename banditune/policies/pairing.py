"""Joining a policy to a belief."""

import numpy as np

from banditune.beliefs import Belief, Linear, Regressor, RunningMean
from banditune.beliefs.learner import Learner
from banditune.beliefs.protocol import Index
from banditune.policies.optimistic import UCB, Thompson
from banditune.policies.protocol import Policy
from banditune.policies.softmax import Softmax


def belief_for(policy: Policy, belief: Learner | None, has_context: bool) -> Learner:
    """Return `belief`, or else the default one; raise if the policy cannot use it."""
    if belief is None:
        belief = Linear() if has_context else RunningMean()
    if not isinstance(belief, Learner):
        raise TypeError(
            "belief must be an instance of a class in banditune.beliefs, such as "
            f"BetaBernoulli(); got {belief!r}."
        )
    if belief.contextual and isinstance(policy, Softmax):
        raise ValueError(
            "Softmax keeps one preference for each arm, so it cannot use a context. "
            "Use 'thompson', 'ucb' or 'epsilon_greedy'."
        )
    if isinstance(belief, Regressor) and isinstance(policy, UCB | Thompson):
        raise ValueError(
            f"{type(policy).__name__} needs to know how sure a prediction is, which a regressor "
            "does not say. Use policy='epsilon_greedy', or belief=Linear()."
        )
    return belief


def checked_choice(policy: Policy, belief: Belief, rng: np.random.Generator) -> Index:
    """Return the policy's choice; raise unless it names one arm for each run."""
    choice = policy.choose(belief, rng)
    count = belief.count
    if type(choice) is int and count.ndim == 1 and 0 <= choice < len(count):
        return choice
    runs, n_arms = count.shape[:-1], count.shape[-1]
    index = np.asarray(choice)
    if index.shape != runs or index.dtype.kind not in "iu":
        wanted = f"an integer for each run, of shape {runs}" if runs else "one integer"
        raise TypeError(
            f"{type(policy).__name__}.choose must return {wanted}, got {choice!r}. "
            "Work along the last axis, as in belief.mean.argmax(axis=-1)."
        )
    if index.min() < 0 or index.max() >= n_arms:
        raise ValueError(
            f"{type(policy).__name__}.choose must return a position from 0 to {n_arms - 1}, "
            f"got {choice!r}."
        )
    return index if runs else int(index)
