"""Beliefs: what is known of each arm."""

from banditune.beliefs.averages import MovingAverage, RunningMean
from banditune.beliefs.bayesian import BetaBernoulli, Discrete, Gaussian
from banditune.beliefs.contextual import Linear, Regressor
from banditune.beliefs.protocol import Belief

__all__ = [
    "Belief",
    "BetaBernoulli",
    "Discrete",
    "Gaussian",
    "Linear",
    "MovingAverage",
    "Regressor",
    "RunningMean",
]
