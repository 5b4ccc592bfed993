"""What a policy may read of the arms."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from banditune.support.arrays import Floats

# A position on the last axis: an integer for one bandit, an array of them for many runs at once.
type Index = Any


class Belief(Protocol):
    """What is known of each arm's mean reward.

    Arrays have shape ``(..., n_arms)``; a leading axis holds the runs of a simulation. A search
    shows only the arms still in its race, so the length and `arms` may change between calls.
    """

    @property
    def mean(self) -> Floats:
        """The estimate of each arm's mean reward."""

    @property
    def spread(self) -> Floats:
        """The standard deviation of the belief about each mean."""

    @property
    def count(self) -> NDArray[Any]:
        """Pulls of each arm, those in flight included."""

    @property
    def scale(self) -> float | Floats:
        """The noise of one reward: positive, and broadcastable against `mean`."""

    @property
    def arms(self) -> NDArray[np.integer]:
        """Stable, non-negative ids of the arms shown, of shape ``(n_arms,)``."""

    @property
    def step(self) -> int:
        """Pulls so far, of all arms."""

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return one plausible mean for each arm."""
