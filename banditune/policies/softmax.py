"""The gradient bandit."""

from dataclasses import dataclass, field

import numpy as np

from banditune.beliefs.checks import check_number
from banditune.beliefs.protocol import Belief, Index
from banditune.policies.picking import largest
from banditune.support.arrays import Floats

# A scale taken from a few rewards can be far too small, and one huge step is never undone. So the
# advantage is capped at this many units of noise for each reward seen, which binds only at first.
LIMIT_PER_REWARD = 0.6


@dataclass
class Softmax:
    """Pull arms with probabilities ``π = softmax(H / temperature)``, and learn the preferences H.

    After a reward R from arm A, ``H += learning_rate · (R − R̄) / scale · (1[A] − π)``, where R̄ is
    the mean reward so far and scale the noise of one reward (Sutton and Barto, 2018, section 2.8).

    Parameters
    ----------
    learning_rate : float, default=0.1
        The size of each step.
    temperature : float, default=1
        Higher is closer to uniform, lower to greedy.
    baseline : bool, default=True
        Whether to subtract R̄. Without it, learning depends on the offset of the rewards.
    decay : float, default=0
        After t pulls the temperature is ``temperature / (1 + decay·t)``.

    Examples
    --------
    >>> from banditune import gaussian_testbed, simulate
    >>> result = simulate(Softmax(0.1), gaussian_testbed(mean=4), n_runs=200, random_state=0)
    >>> bool(result.optimal_share[-100:].mean() > 0.75)
    True
    """

    learning_rate: float = 0.1
    temperature: float = 1.0
    baseline: bool = True
    decay: float = 0.0
    _preferences: Floats = field(
        init=False, repr=False, compare=False, default_factory=lambda: np.zeros(0)
    )
    _mean_reward: float | Floats = field(init=False, repr=False, compare=False, default=0.0)
    _n_rewards: int = field(init=False, repr=False, compare=False, default=0)

    def __post_init__(self) -> None:
        check_number("learning_rate", self.learning_rate, above=0)
        check_number("temperature", self.temperature, above=0)
        check_number("decay", self.decay, at_least=0)
        if self.baseline not in (True, False):
            raise TypeError(f"baseline must be True or False, got {self.baseline!r}.")

    def choose(self, belief: Belief, rng: np.random.Generator) -> Index:
        """Draw an arm from π."""
        edges = self._weights(belief).cumsum(axis=-1)
        if edges.ndim == 1:
            return int(edges.searchsorted(rng.random() * edges[-1]))
        total = edges[..., -1:]
        return (edges >= rng.random(total.shape) * total).argmax(axis=-1)

    def learn(self, belief: Belief, index: Index, reward: float | Floats) -> None:
        """Take one step up the gradient of the expected reward."""
        weights = self._weights(belief)
        self._n_rewards += 1
        if self.baseline:
            self._mean_reward += (reward - self._mean_reward) / self._n_rewards
        advantage = np.asarray(reward - self._mean_reward)[..., None] / belief.scale
        limit = LIMIT_PER_REWARD * self._n_rewards
        advantage = np.minimum(np.maximum(advantage, -limit), limit)
        pulled = np.arange(weights.shape[-1]) == np.asarray(index)[..., None]
        gradient = pulled - weights / weights.sum(axis=-1, keepdims=True)
        self._preferences[..., belief.arms] += self.learning_rate * advantage * gradient

    def _weights(self, belief: Belief) -> Floats:
        """Return π up to a factor."""
        arms = belief.arms
        known, needed = self._preferences.shape[-1], largest(arms) + 1
        if needed > known:
            # Steps sum to zero over the arms, so a newcomer at zero starts as an average arm.
            grown = np.zeros((*belief.mean.shape[:-1], max(needed, 2 * known)))
            grown[..., :known] = self._preferences
            self._preferences = grown
        preferences = self._preferences.take(arms, axis=-1)
        temperature = self.temperature / (1 + self.decay * belief.step)
        return np.exp((preferences - largest(preferences)) / temperature)
