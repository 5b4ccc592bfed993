"""Policies: each reads a belief and picks an arm, for a search, a `Bandit` or a simulation."""

from banditune.policies.greedy import EpsilonGreedy, Greedy, SuccessiveEpsilonGreedy, Uniform
from banditune.policies.names import NAMES, as_policy
from banditune.policies.optimistic import UCB, Thompson
from banditune.policies.protocol import Policy
from banditune.policies.softmax import Softmax

__all__ = [
    "NAMES",
    "UCB",
    "EpsilonGreedy",
    "Greedy",
    "Policy",
    "Softmax",
    "SuccessiveEpsilonGreedy",
    "Thompson",
    "Uniform",
    "as_policy",
]
