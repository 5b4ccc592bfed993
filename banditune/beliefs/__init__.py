"""Beliefs: what is known of each arm."""

from banditune.beliefs.protocol import Belief

__all__ = ["Belief"]
