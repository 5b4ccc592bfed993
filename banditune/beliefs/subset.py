"""A view of some of a belief's arms."""

import numpy as np

from banditune.beliefs.protocol import Belief
from banditune.support.arrays import Floats, Ints


class Subset:
    """A belief that shows a policy only the arms at the positions `shown`."""

    def __init__(self, belief: Belief, shown: Ints) -> None:
        self._belief, self._shown = belief, shown
        self.arms, self.count, self.step = belief.arms[shown], belief.count[shown], belief.step
        self.scale = belief.scale

    @property
    def mean(self) -> Floats:
        """The estimate of each arm's mean reward."""
        return self._belief.mean[self._shown]

    @property
    def spread(self) -> Floats:
        """The standard deviation of the belief about each mean."""
        return self._belief.spread[self._shown]

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return one plausible mean for each arm."""
        return self._belief.draw(rng)[self._shown]
