"""What the default beliefs add to normal noise, so that rare rewards do not mislead them."""

from typing import Any

import numpy as np

from banditune.beliefs.learner import Learner
from banditune.beliefs.protocol import Floats

# The pooled noise counts as this many pulls in an arm's own: few enough that a wild arm among
# steady ones is soon known as wild, enough to steady the estimate of an arm with two rewards.
POOLED_PULLS = 4
# An arm whose rewards lie at one end of the range is doubted as if this many had come from the
# other. On 0/1 rewards, its 95% interval then reaches as far as that of a Beta posterior.
OPPOSITE_PULLS = 3
# An arm counts as steady from about this many of its standard deviations off the overall mean.
# Arms that are nearer are explored for their noise anyway.
STEADY_GAP = 2.5
# Jackpots are sought less until there have been about this many pulls for each arm: a short
# experiment could hardly gain from one. This keeps UCB at its figures on the ten-armed testbed.
SHORT_ROUNDS = 350
# Turns 0 / 0 into 1, in units of the range of the rewards.
TINY = 1e-30


class Wary(Learner):
    """A belief that estimates the noise, and knows that a sample can miss the rare rewards.

    Both of its allowances are in the rewards' own units, so no scale or offset changes a choice.
    """

    rare_rewards: bool

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An experiment that was saved without this setting goes on under the rules it began with.
        super().__setstate__({"rare_rewards": False} | state)

    @property
    def _misfit(self) -> Floats:
        """The root of each arm's sum of squared residuals."""
        return self.scatter

    def _own_noise(self) -> Floats:
        """Return the variance of one reward of each arm, in units of the pooled variance."""
        return ((self._misfit / self.scale) ** 2 + POOLED_PULLS) / (self.seen + POOLED_PULLS)

    def _with_skew(self, spread: Floats, n: Any) -> Floats:
        """Widen the spread of arms whose rewards pile up at one end of the range seen so far.

        The sample variance of rare successes is too small exactly when their mean is too low.
        """
        if not self.rare_rewards:
            return spread
        width = self._high - self._low
        width = self._column(width + (width == 0) * self._unit)
        place = (self.average - self._column(self._low)) * (self.seen > 0) / width
        # The arm's variance over the largest that its mean allows: 1 for rewards of two values.
        largest = self.seen * abs(place * (1 - place))
        at_ends = np.minimum(((self.scatter / width) ** 2 + TINY) / (largest + TINY), 1)
        return np.hypot(spread, OPPOSITE_PULLS**0.5 * width * at_ends * (1 - 2 * place) / (n + 2))

    def _doubt(self, n: Any) -> Floats:
        """Allow for a jackpot that no pull has shown yet.

        An arm that pays rarely looks steady and poor until it does. Its jackpot is taken as its
        gap to the overall mean times ``sqrt(pulls / arms)``, or less early on, with a chance of
        1 / n. So it keeps a share of the pulls that falls to zero, and any jackpot shows in time.
        """
        spread = self._spread(n)
        if not self.rare_rewards:
            return spread
        gap = (self.average - self._column(self._total_mean)) * (self.seen > 0) / self.scale
        squares = self.seen * gap**2
        steady = (squares / (squares + (STEADY_GAP / self.scale * self._misfit) ** 2 + TINY)) ** 2
        rounds = self.n_rewards / len(self.arms)
        jackpot = rounds**2.5 / (rounds**2 + SHORT_ROUNDS**2) * self.scale * steady * gap
        return np.hypot(spread, jackpot / np.maximum(n, 1))
