"""Bandits on their own: a live experiment, simulations, and the replay of a log."""

from banditune.bandit.experiment import Bandit
from banditune.bandit.replaying import replay

__all__ = ["Bandit", "replay"]
