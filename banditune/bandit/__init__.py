"""Bandits on their own: a live experiment, its A/B test, and simulations."""

from banditune.bandit.experiment import Bandit

__all__ = ["Bandit"]
